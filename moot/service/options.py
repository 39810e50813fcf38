"""The options that are no flow's own: of the process, of every run, and of its report."""

import os
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from moot.clients.connect import JOBS
from moot.reports.formats import Format, render, text
from moot.reports.views.document import Detail
from moot_orchestrator.config.schema import SandboxName
from moot_orchestrator.config.sections import AnyCase
from moot_orchestrator.errors import InputError
from moot_orchestrator.flows.common.options import Options, option
from moot_orchestrator.records import Budget
from moot_orchestrator.results import Report

STANDARD_OUTPUT = Path("-")

_HOURS = {"h": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168, "month": 730, "year": 8766}


def _names(given: object) -> object:
    names = given.split(",") if isinstance(given, str) else given
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(filter(None, map(str.strip, names)))
    return names


def _seconds(given: object) -> object:
    if not isinstance(given, str):
        return given
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([smh]?)", given.strip().lower())
    if not found:
        raise ValueError("write it as 90s, 20m or 2h")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Hosting(Options):
    """How this process runs agents."""

    config: Path | None = option(None, "Use in place of your own file.", "FILE")
    sandbox: Annotated[SandboxName | None, AnyCase] = option(
        None, "By default, auto.", heading="Running"
    )
    jobs: int = option(JOBS, "Local steps at once.", "N", heading="Running", ge=1)


class Setup(Hosting):
    """With the agents that the command line defines."""

    models: Names = option(
        (), "Seat the built-in agent. Repeatable.", "PROVIDER:NAME", name="model", heading="Panel"
    )
    base_url: str | None = option(
        None, "An OpenAI-compatible server for --model.", "URL", heading="Panel"
    )


class Detach(Options):
    detach: bool = option(False, "On a cluster: print the run's id and return.", heading="Running")


class Limits(Options):
    max_cost: float | None = option(
        None, "Send no request past this cost.", "USD", heading="Budget", ge=0
    )
    max_tokens: int | None = option(
        None, "Send no request past these tokens.", "N", heading="Budget", ge=0
    )
    deadline: Annotated[float | None, BeforeValidator(_seconds)] = option(
        None, "Stop after 90s, 20m, 2h.", "TIME", heading="Budget", ge=0
    )

    def budget(self) -> Budget:
        deadline = None if self.deadline is None else time.time() + self.deadline
        return Budget(max_cost=self.max_cost, max_tokens=self.max_tokens, deadline=deadline)


class Panel(Options):
    seats: Names = option((), "Seats, personas or agents, by name.", "A,B", heading="Panel")
    preset: str | None = option(
        None, "A configured preset, or `untrusted`.", "NAME", heading="Panel"
    )
    everyone: bool = option(False, "Add the seats marked extra.", name="all", heading="Panel")


class RunOptions(Panel, Limits, Detach):
    """What every flow takes."""

    dry_run: bool = option(False, "Show the first round's plan; call no agent.", heading="Running")
    no_cache: bool = option(False, "Reuse no result of an earlier run.", heading="Running")
    no_net: bool = option(False, "Let no agent reach any network.", heading="Running")


class ReportOptions(Options):
    format: Annotated[Format, AnyCase] = option("text", "The report's form.", heading="Report")
    output: Path | None = option(None, "Write it here.", "FILE", short="-o", heading="Report")
    nits: bool = option(False, "Show nits, which the text only counts.", heading="Report")
    verbose: bool = option(False, "Show nits and every seat.", short="-v", heading="Report")

    @property
    def detail(self) -> Detail:
        return "all" if self.verbose else "nits" if self.nits else "brief"

    def rendered(self, report: Report) -> str:
        if self.format == "text":
            return text.render(report, self.detail)
        return render(report, self.format)


def check_writable(path: Path | None) -> None:
    """Call it before anything is paid for."""
    if path is None or path == STANDARD_OUTPUT:
        return
    # With its slash, a parent that is no folder fails too.
    if path.is_dir() or not os.access(path if path.exists() else f"{path.parent}/", os.W_OK):
        raise InputError(f"Cannot write the report to {path}. Name a file in a writable folder.")


def save_text(report: str, path: Path) -> None:
    try:
        path.write_text(report, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from error


def moment(given: str | None) -> float:
    """`--since` as a Unix time; 0 for None. A date without a zone is in local time."""
    if given is None:
        return 0.0
    ago = re.fullmatch(r"(\d{1,6})[ .]*([a-z]+?)s?(?:[ .]+ago)?", given.strip().lower())
    if ago and ago[2] in _HOURS:
        return time.time() - int(ago[1]) * _HOURS[ago[2]] * 3600
    try:
        return datetime.fromisoformat(given.strip()).timestamp()
    except (ValueError, OverflowError):
        raise InputError(
            f"--since: {given!r} is no date. Write it as 2026-01-31, 30d or '6 months ago'."
        ) from None
