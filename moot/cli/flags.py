"""A command's flags, made from the models in which options are declared, and their help."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand, TyperGroup, TyperOption

from moot_orchestrator.flows.common.options import Flag, Options

Command = Callable[..., None]


def with_flags(*models: type[Options], first: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command these models' flags. Its parameter `given` gets those that the user gave.

    Its help leads with the flags named `first`.
    """

    def decorate(command: Command) -> Command:
        flags = {parameter.name: parameter for parameter in _parameters(models, first)}
        own = [p for name, p in inspect.signature(command).parameters.items() if name != "given"]

        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            given = {name: values.pop(name) for name in flags}
            changed = {name: value for name, value in given.items() if value != flags[name].default}
            command(given=changed, **values)

        every = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in (*own, *flags.values())]
        gathered.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return gathered

    return decorate


def _parameters(
    models: Iterable[type[Options]], first: Collection[str]
) -> Iterator[inspect.Parameter]:
    for model in models:
        for name, flag in model.flags().items():
            field = model.model_fields[name]
            if flag.name in first:
                flag = flag._replace(heading="Options")
            elif first and flag.heading == "Options":
                flag = flag._replace(heading="More options")
            switch = field.annotation is bool
            yield inspect.Parameter(
                flag.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if switch else None,
                annotation=_annotation(field, flag),
            )


def _annotation(field: FieldInfo, flag: Flag) -> Any:
    kinds = [field.annotation, *get_args(field.annotation)]
    name = f"--{flag.name.replace('_', '-')}"
    settings: dict[str, Any] = {"metavar": flag.metavar or None}
    help = field.description or ""
    if field.default and field.annotation is not bool:
        help = f"{help} By default, {field.default}.".strip()
    kind: Any
    if field.annotation is bool:
        kind = bool
    elif bool in kinds:
        kind, name = bool | None, f"{name}/--no-{name[2:]}"
    elif choices := next((kind for kind in kinds if get_origin(kind) is Literal), None):
        kind, settings["case_sensitive"] = choices | None, False
    elif get_origin(field.annotation) is tuple and "," not in flag.metavar:
        kind = list[str] | None
    elif Path in kinds:
        kind = Path | None
    elif number := flag.metavar in ("N", "USD") and next(k for k in kinds if k in (int, float)):
        kind = number | None
        for bound, setting in (("ge", "min"), ("le", "max")):
            settings[setting] = next(
                (getattr(m, bound) for m in field.metadata if hasattr(m, bound)), None
            )
    else:
        kind = str | None
    names = filter(None, (name, flag.short))
    heading = None if flag.heading == "Options" else flag.heading
    return Annotated[kind, typer.Option(*names, help=help, rich_help_panel=heading, **settings)]


def _tidied(parameters: list[Any]) -> list[Any]:
    """To fit 80 columns, a switch shows no type, and choices stand in the flag's text."""
    for option in parameters:
        if not isinstance(option, TyperOption) or hasattr(option, "tidied"):
            continue
        option.tidied = True  # type: ignore[attr-defined]
        if choices := option.type_descriptor.choices:
            listed = f"One of: {', '.join(map(str, choices))}."
            option.help = f"{option.help or ''} {listed}".strip()
        if option.is_flag:
            option.metavar = ""
        elif option.metavar is None:
            number = option.type_descriptor.annotation in (int, float)
            option.metavar = "N" if number else str(option.name).upper()
    return parameters


class PlainCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _tidied(super().get_params(ctx))


class PlainGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _tidied(super().get_params(ctx))
