"""`moot demo`: a review of a bundled faulty change."""

import shlex
from contextlib import ExitStack
from typing import Any

import typer

from moot.cli.attend import attend
from moot.cli.flags import with_flags
from moot.cli.output import say
from moot.service.core import Service
from moot.service.demo import faulty_change, without_models
from moot.service.options import ReportOptions, RunOptions, Setup, check_writable
from moot_orchestrator.config.seating import Choice, Seating


@with_flags(Setup, RunOptions, ReportOptions)
def demo(given: dict[str, Any]) -> None:
    """Review a bundled faulty change: by your models, else by scripted agents."""
    chosen = given.keys() & {"model", "seats", "preset"}
    shown, setup = ReportOptions.take(given), Setup.take(given)
    check_writable(shown.output)
    with ExitStack() as stack:
        service = stack.enter_context(Service.open(setup, say))
        if not (chosen or Seating(service.config, service.client.offers(), Choice()).pool):
            service = stack.enter_context(without_models(service, setup.jobs))
            say(service.config.notes[0])
        change = faulty_change()
        run = service.start("changeset", change, given)
        try:
            attend(run, shown, detach="detach" in given)
        except typer.Exit as end:
            findings = run.report().findings if end.exit_code == 1 else ()
            if patched := [finding for finding in findings if finding.patch]:
                say(
                    f"To see the proof pass: cd {shlex.quote(str(change.folder))} && "
                    f"moot apply --finding {patched[0].id} && moot recheck"
                )
            raise
