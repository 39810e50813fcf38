"""`moot run`."""

from typing import Annotated

import typer

from moot.cli.attend import execute, finish
from moot.cli.options import FlowOptions, spread
from moot.cli.subject import NoRepo, surroundings, text_of
from moot.flows import flow_submission
from moot.session import Session
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.errors import InputError


@spread
def run(
    options: FlowOptions,
    flow: Annotated[
        str, typer.Argument(help="FILE.py, FILE.py:FUNCTION, or an installed flow's name.")
    ],
    text: Annotated[
        list[str] | None, typer.Argument(help="What the flow is given; - reads stdin.")
    ] = None,
    no_repo: NoRepo = False,
) -> None:
    """Run a flow of your own."""
    if flow in BUILT_IN:
        raise InputError(f"The flow {flow} has a command of its own; `moot --help` lists them.")
    given = text_of(text)
    with Session(options.setup()) as session:
        submission = flow_submission(session, surroundings(session, no_repo), flow, given, {})
        report = execute(session, submission, options)
    finish(report, options)
