"""Finding a flow by its name. Code never travels with a run.

`load` takes its name from a stored run, so it finds only what is built in, what is installed, and
what this process registered itself. No name makes it read a file or import a module.
"""

import functools
import importlib
import inspect
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from moot_orchestrator.engine import inputs
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Record, Seat

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "moot.flows"
BUILT_IN = {
    name: f"moot_orchestrator.flows.{name}"
    for name in (
        *("changeset", "fix", "plan", "diagnose", "decide", "panel"),
        *("recheck", "dispute", "explain", "match", "probe", "verify"),
    )
}
"""Each built-in flow's folder. It has `options.NameOptions`, `start.prepare` and `flow.name`."""


class Request(Record):
    """What a flow is given. A subclass adds options of its own."""

    model_config = ConfigDict(extra="forbid")

    text: str
    seats: tuple[Seat, ...]
    """Those that the user named, in order, else the configured ones. Never empty."""


@dataclass(frozen=True)
class Flow:
    """A function of one argument, which is stored as JSON."""

    function: Callable[[Any], object]
    request: type[BaseModel]

    @classmethod
    def of(cls, name: str, function: object) -> "Flow":
        if inspect.isfunction(function) and not inspect.iscoroutinefunction(function):
            parameters = list(inspect.signature(function).parameters)
            try:
                hints = typing.get_type_hints(function)
            except (NameError, AttributeError) as error:
                raise ConfigError(
                    f"An annotation of the flow {name} is unknown: {error}."
                ) from None
            request = hints.get(parameters[0], Request) if len(parameters) == 1 else None
            if isinstance(request, type) and issubclass(request, BaseModel):
                return cls(function, request)
        raise ConfigError(f"Write the flow {name} as a plain `def NAME(request: moot.Request)`.")

    def call(self, input: str) -> object:
        return self.function(inputs.read(self.request, input))


_registered: dict[str, Flow] = {}


def names() -> list[str]:
    """The flows that a worker on this machine can advance."""
    return list(dict.fromkeys([*BUILT_IN, *_installed()]))


def is_local(name: str) -> bool:
    """Whether the name is `FILE:FUNCTION` or `MODULE:FUNCTION`, which no installed flow has."""
    return ":" in name


def register(name: str, function: object) -> None:
    """Let this process, and no other, advance runs of a local flow."""
    _registered[name] = Flow.of(name, function)


def load(name: str) -> Flow:
    if not is_local(name):
        return _import(name)
    if name not in _registered:
        raise ConfigError(
            f"The flow {name} is not installed, and is not loaded here. Go on where it started: "
            "with `moot resume` or `moot answer` for a file, else `moot.attach(RUN, FUNCTION)`."
        )
    return _registered[name]


@functools.cache
def _import(name: str) -> Flow:
    if name in BUILT_IN:
        return Flow.of(name, getattr(importlib.import_module(f"{BUILT_IN[name]}.flow"), name))
    if name not in _installed():
        raise ConfigError(f"No flow named {name!r} is installed here, only: {', '.join(names())}.")
    try:
        function = _installed()[name].load()
    except Exception as error:
        why = f"{type(error).__name__}: {error}"
        raise ConfigError(f"The flow {name} does not load: {why}. Mend or reinstall it.") from error
    return Flow.of(name, function)


@functools.cache
def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    # A flow's name is part of its queues' names.
    return {e.name: e for e in entry_points(group=GROUP) if re.fullmatch(r"[\w.-]+", e.name)}
