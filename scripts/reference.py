"""Writes the pages of the reference that come from the code: `python -m scripts.reference`."""

import ast
import inspect
import itertools
import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import typer

from moot.cli.app import build
from moot_orchestrator.config import schema
from moot_orchestrator.config.forges import ForgeConfig
from moot_orchestrator.config.settings import Settings

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
GENERATED = "<!-- Written by `python -m scripts.reference`. Edit the code, not this page. -->"
TABLES = {
    "agents": ("[agents.NAME]", schema.AgentConfig, "A way to reach a [model](agents.md)."),
    "seats": ("[seats.NAME]", schema.SeatConfig, "An agent with a persona."),
    "presets": ("[presets.NAME]", schema.PresetConfig, "A panel that `--preset` can name."),
    "review": ("[review]", schema.ReviewConfig, "How a change is [reviewed](review.md)."),
    "environment": (
        "[environment]",
        schema.EnvironmentConfig,
        "How the project is [set up and run](environments.md).",
    ),
    "environments": (
        '[environments."FOLDER"]',
        None,
        "The same keys, for the project in that folder. Its commands start there.",
    ),
    "sandbox": ("[sandbox]", schema.SandboxConfig, "Where [commands run](sandboxes.md)."),
    "cluster": ("[cluster]", schema.ClusterConfig, "Read only by [workers](cluster.md)."),
    "forges": ("[forges.NAME]", ForgeConfig, "A host of [pull requests](pull-requests.md)."),
}
BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most"}
COMMON = 3
"""Flags that so many commands share are listed once."""


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def commands(group, path="moot"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def flags(command):
    """Each flag's heading in the help, its spelling and its meaning."""
    for option in command.get_params(typer.Context(command)):
        if option.param_type_name == "option" and "--help" not in option.opts:
            names = ", ".join([*option.opts, *option.secondary_opts])
            default = f" By default, {option.default}." if option.default else ""
            spelling = f"`{f'{names} {option.metavar}'.strip()}`"
            yield option.rich_help_panel, spelling, f"{option.help or ''}{default}"


def commands_page():
    every = dict(commands(typer.main.get_command(build())))
    own = {name: list(flags(command)) for name, command in every.items()}
    uses = Counter(itertools.chain(*own.values()))
    common = [flag for flag, count in uses.items() if flag[0] and count >= COMMON]
    parts = [
        "# Commands and flags",
        GENERATED,
        "`moot COMMAND --help` says the same. [Runs](runs.md#exit-codes) explains the exit codes.",
    ]
    for name, command in every.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        rows = [[f"`{p.metavar or p.name.upper()}`", p.help or ""] for p in arguments]
        rows += [flag[1:] for flag in own[name] if flag not in common]
        shared = [flag[1].split()[0].strip("`,") for flag in own[name] if flag in common]
        parts += [f"## {name}", inspect.cleandoc(command.help)]
        if rows:
            parts.append(table(["Argument or flag", "Meaning"], rows))
        if shared:
            listed = ", ".join(f"`{flag}`" for flag in shared)
            parts.append(f"It takes these [shared flags](#shared-flags): {listed}.")
    rows = [flag[1:] for flag in sorted(common, key=lambda flag: flag[0])]
    return [*parts, "## Shared flags", table(["Flag", "Meaning"], rows)]


def choices(annotation):
    if get_origin(annotation) is Literal:
        # Python caches types, and takes two Literals with the same values for one, in any order.
        return sorted(get_args(annotation))
    inner = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    return [choice for part in inner for choice in choices(part)]


def keys(model, spelled=str):
    """A row for each field that is no table. Its meaning is the docstring below the field."""
    body = ast.parse(inspect.getsource(model)).body[0].body
    meanings = {
        field.target.id: below.value.value
        for field, below in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }
    for name, field in model.model_fields.items():
        if model is schema.ConfigFile and name in TABLES:
            continue
        default = "required" if field.is_required() else ""
        if isinstance(field.default, str | int | float):
            default = f"`{json.dumps(field.default)}`"
        bounds = [
            f"{words} {getattr(limit, bound):g}"
            for limit in field.metadata
            for bound, words in BOUNDS.items()
            if hasattr(limit, bound)
        ]
        allowed = ", ".join([*(f"`{choice}`" for choice in choices(field.annotation)), *bounds])
        yield f"`{spelled(name)}`", default, allowed, meanings[name]


def keys_page():
    head = ["Key", "Default", "Values", "Meaning"]
    parts = [
        "# Keys and variables",
        GENERATED,
        "[Configuration](configuration.md) says where these go, and which file may set which.",
        "## The top level of moot.toml",
        table(head, keys(schema.ConfigFile)),
    ]
    for title, model, about in TABLES.values():
        parts += [f"## `{title}`", about, *([table(head, keys(model))] if model else [])]
    variables = keys(Settings, lambda name: f"MOOT_{name.upper()}")
    return [
        *parts,
        "## Environment variables",
        "These are not read from `keys.env`. `NO_COLOR` turns colour off, and `MOOT_DEBUG=1`\n"
        "shows logs and the traceback of an internal error.",
        table(["Variable", *head[1:]], variables),
    ]


def pages():
    made = {"commands.md": commands_page(), "keys.md": keys_page()}
    return {FOLDER / name: "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
