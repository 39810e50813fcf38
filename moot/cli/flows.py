"""The commands that start a flow. Each only parses, calls the service, and shows the run."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from moot.cli.attend import attend
from moot.cli.flags import Command, with_flags
from moot.cli.output import say
from moot.service.arguments import parse
from moot.service.core import Service, options_of
from moot.service.options import ReportOptions, RunOptions, Setup
from moot.service.targets import ChangeFlags, Issue, RepoFlags, ReviewFlags
from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.ranges import glob_for, is_commit
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.flows.common.documents import read_or_take, read_text
from moot_orchestrator.flows.common.options import Options

COMMON: tuple[type[Options], ...] = (Setup, RunOptions, ReportOptions)
FIRST_WEEK = ("base", "staged", "pr", "intent", "model", "max_cost", "dry_run", "format")


@with_flags(ReviewFlags, options_of("fix"), options_of("plan"), *COMMON, first=FIRST_WEEK)
def review(
    given: dict[str, Any],
    what: Annotated[
        str | None,
        typer.Argument(
            metavar="[REV|A..B|PLAN.md]",
            help="A commit, a range or a plan; - reads a plan from standard input.",
        ),
    ] = None,
) -> None:
    """Review the working tree against the default branch, or some commits, or a plan."""
    if what is not None and _is_plan(what):
        _explain_if_code(what)
        _allow_only(given, "with a plan", options_of("plan"))
        if what == "-" and "apply" in given:  # Said before the user has typed a whole plan.
            raise ConfigError(
                "--apply makes no sense with standard input, as there is no file to write."
            )
        _start("plan", Path(what), given)
    if what is not None and not what.strip():  # An unset variable must not widen the review.
        raise InputError("The argument is empty. Name a commit, a range or a plan, or nothing.")
    if what and os.path.isdir(what) and not is_commit(Path.cwd(), what):  # noqa: PTH112
        raise InputError(f"{what} is a folder. To review its changes: {_only_changes_in(what)}")
    if "fix" not in given:
        _allow_only(given, "without a plan or --fix", options_of("changeset"), ReviewFlags)
    elif given.get("rounds") == 1:
        raise ConfigError("--fix makes no sense with --rounds 1, which revises nothing.")
    if given.get("intent") == "-":
        given["intent"] = read_text("-")
    _start("changeset", what or "", given)


def _is_plan(name: str) -> bool:
    """A file wins over a commit of its name. A missing PLAN.md is still meant as a file."""
    if os.path.exists(name):  # noqa: PTH110 (Path raises for a name that is too long)
        return not Path(name).is_dir()
    return name == "-" or name.lower().endswith((".md", ".markdown", ".txt"))


def _explain_if_code(name: str) -> None:
    if kinds.is_source(name) and not kinds.is_docs(name):
        say(
            f"{name} is a file, so it is reviewed as a plan: as a text, with no diff.\n"
            f"To review its change instead: {_only_changes_in(name)}"
        )


def _only_changes_in(name: str) -> str:
    return shlex.join(["moot", "review", "--include", glob_for(Path(name))])


@with_flags(RepoFlags, ChangeFlags, *COMMON)
def run(
    given: dict[str, Any],
    flow: Annotated[
        str, typer.Argument(help="FILE.py, FILE.py:FUNCTION, or an installed flow's name.")
    ],
    text: Annotated[
        list[str] | None, typer.Argument(help="What the flow is given; - reads stdin.")
    ] = None,
) -> None:
    """Run a flow of your own."""
    if flow in BUILT_IN:
        raise InputError(f"The flow {flow} has a command of its own; `moot --help` lists them.")
    _start(flow, read_text("-") if text == ["-"] else " ".join(text or ()), given)


def command_of(flow: str) -> Command:
    """The command of a built-in flow that works on a text."""
    options = options_of(flow)
    assert options.subject is not None, "`moot review` starts the flows that work on a change"
    metavar, help, kind = options.subject
    argument = typer.Argument(metavar=metavar, help=help)

    def command(given: dict[str, Any], subject: Any) -> None:
        if "pause" in options.model_fields:
            terminal = sys.stdin.isatty() and sys.stderr.isatty()
            given.setdefault("pause", terminal and "detach" not in given)
        _start(flow, Path(subject) if kind == "file" else _read(" ".join(subject), kind), given)

    command.__doc__ = options.__doc__
    words = str if kind == "file" else list[str]
    command.__annotations__["subject"] = Annotated[words, argument]
    repository = () if kind == "problem" else (RepoFlags,)
    return with_flags(options, *repository, *COMMON)(command)


def _read(words: str, kind: str) -> str | Issue:
    if kind == "problem" and re.fullmatch(r"\s*https?://\S+\s*", words, re.IGNORECASE):
        from moot.forges.locating import is_issue_url

        if not is_issue_url(words):
            raise InputError(
                "Only a GitHub issue can be fetched. Give the problem in words or a file."
            )
        return Issue(words, Path.cwd())
    return read_or_take(words)


def _allow_only(given: dict[str, Any], when: str, *models: type[Options]) -> None:
    for name in given:
        if not any(name in model.keywords() for model in (*models, *COMMON)):
            raise ConfigError(f"--{name.replace('_', '-')} makes no sense {when}. Leave it out.")


def _start(flow: str, subject: str | Path | Issue, given: dict[str, Any]) -> NoReturn:
    arguments = parse(flow, subject, Path.cwd(), given, flags=True)
    with Service.open(arguments.setup, say) as service:
        started = service.start(arguments.flow, arguments.target, arguments.options)
        attend(started, arguments.shown, detach="detach" in given)
