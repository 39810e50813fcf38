"""The commands that act on one stored run, or on one of its findings."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from moot.cli.attend import attend, keep_folder
from moot.cli.flags import with_flags
from moot.cli.output import say, write
from moot.clients.connect import connect
from moot.reports.blocks import one_line
from moot.service.apply import apply_revision
from moot.service.core import Service
from moot.service.findings import apply_finding, review_named, run_with
from moot.service.freezing import warn_if_differs
from moot.service.options import (
    Detach,
    Hosting,
    Limits,
    ReportOptions,
    Setup,
    check_writable,
)
from moot.service.questions import ask_about, dispute_finding
from moot.service.runs import RunHandle
from moot.service.targets import Changes
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError, Conflict, InputError
from moot_orchestrator.results import Report

FindingName = Annotated[str, typer.Argument(metavar="FINDING", help="Its id, or a prefix of it.")]
ItsReview = Annotated[
    str | None, typer.Option(help="Its review; by default, the latest that has it.")
]
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `last`.")
]


@with_flags(ReportOptions)
def watch(given: dict[str, Any], run: RunName = "last") -> None:
    """Follow a run to its end, and exit as it does."""
    with _attached(run, given) as (found, shown):
        attend(found, shown, own=False)


@with_flags(ReportOptions, Limits, Hosting, Detach)
def resume(given: dict[str, Any], run: RunName = "last") -> None:
    """Go on with a run, paying only for steps that failed or never ran."""
    limits = Limits.take(given)
    with _attached(run, given) as (found, shown):
        found.resume(**dict(limits))
        attend(found, shown, detach="detach" in given)


@with_flags(ReportOptions, Hosting, Detach)
def answer(
    given: dict[str, Any],
    run: RunName,
    text: Annotated[
        list[str] | None, typer.Argument(help="A choice or your own words; - reads standard input.")
    ] = None,
) -> None:
    """Answer a paused run's question, and follow the run from there."""
    with _attached(run, given) as (found, shown):
        waiting = found.where.client.run(found.id)
        if text:
            found.answer(sys.stdin.read() if text == ["-"] else " ".join(text))
        elif waiting.pause is None:
            raise Conflict(f"Run {waiting.id} is {waiting.state}, and waits for no answer.")
        elif not sys.stdin.isatty():
            raise InputError(f"{waiting.pause.question}\nGive the answer after the run's id.")
        else:
            found.ready_to_go_on()
        attend(found, shown, detach="detach" in given)


@contextmanager
def _attached(run: str, given: dict[str, Any]) -> Iterator[tuple[RunHandle, ReportOptions]]:
    shown = ReportOptions.take(given)
    check_writable(shown.output)
    with Service.open(Hosting.take(given), say) as service:
        service.check_detach("detach" in given)
        found = service.attach(run)

        def warn(report: Report) -> Report:
            warn_if_differs(service, service.client.run(found.id), Path.cwd())
            return report

        yield RunHandle(service, found.id, after=[warn]), shown


def cancel(run: RunName) -> None:
    """Stop a run. Its finished steps are kept."""
    with closing(connect(Settings.load())) as client:
        stopped = client.cancel(run)
    if stopped.state == "cancelled":
        say(f"Run {stopped.id} is cancelled. To go on: moot resume {stopped.id}")
    else:
        say(f"Run {stopped.id} had already ended: it is {stopped.state}.")


def dismiss(
    finding: Annotated[str, typer.Argument(help="Its id in a report, or a unique prefix.")],
    reason: Annotated[str, typer.Option(help="Why it should not block.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Let it count again.")] = False,
    run: Annotated[
        str | None, typer.Option(help="The run that made it; by default the latest that did.")
    ] = None,
) -> None:
    """Set a finding aside, in this and every later review of its repository."""
    with closing(connect(Settings.load())) as client:
        done = client.dismiss(run or run_with(client, finding), finding, None if undo else reason)
    say(one_line(f"{'Restored' if undo else 'Dismissed'} {done.id} at {done.place}: {done.claim}"))


def schema() -> None:
    """Print the JSON Schema of a report."""
    document = Report.model_json_schema(mode="serialization")
    del document["properties"]["documents"]
    write(json.dumps(document, indent=2) + "\n")


@with_flags(Setup, Limits, ReportOptions)
def ask(
    given: dict[str, Any],
    finding: FindingName,
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help="What you ask.")],
    run: ItsReview = None,
) -> None:
    """Ask an agent about one finding. Its answer changes no verdict."""
    shown = ReportOptions.take(given)
    check_writable(shown.output)
    with Service.open(Setup.take(given), say) as service:
        attend(ask_about(service, run, finding, " ".join(question), given), shown)


@with_flags(Setup, Limits, ReportOptions)
def dispute(
    given: dict[str, Any],
    finding: FindingName,
    fact: Annotated[list[str], typer.Argument(metavar="FACT", help="What they should check.")],
    run: ItsReview = None,
) -> None:
    """Have a finding verified again on the working tree, with a fact that the verifiers lacked."""
    shown = ReportOptions.take(given)
    check_writable(shown.output)
    with Service.open(Setup.take(given), say) as service:
        attend(dispute_finding(service, run, finding, " ".join(fact), Path.cwd(), given), shown)


def apply(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id or prefix; by default `last`.")
    ] = None,
    finding: Annotated[
        str | None, typer.Option(metavar="ID", help="Apply this finding's tested patch.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Where the reviewed plan is now.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Apply what was not approved, or tested on these files.")
    ] = False,
) -> None:
    """Apply a run's revised plan or patch, unless those files have changed since."""
    if finding is not None and file:
        raise ConfigError("--file names a plan, and --finding a patch. Give one of them.")
    with Service.open(Hosting(), say) as service:
        if finding is not None:
            apply_finding(service, run, finding, Path.cwd(), force=force)
        else:
            found = service.attach(run or "last")
            report = apply_revision(service, found.id, Path.cwd(), file=file, force=force)
            keep_folder(found, report)


@with_flags(Hosting, ReportOptions)
def recheck(
    given: dict[str, Any],
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Take this review's findings instead.")
    ] = None,
) -> None:
    """Run the proofs of the branch's open findings on the working tree. It calls no model."""
    shown = ReportOptions.take(given)
    check_writable(shown.output)
    with Service.open(Hosting.take(given), say) as service:
        client = service.client
        findings = client.report(review_named(client, run)).findings if run else None
        attend(service.start("recheck", Changes(Path.cwd()), {"findings": findings}), shown)
