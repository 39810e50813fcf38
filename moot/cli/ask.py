"""`moot ask` and `moot dispute`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from moot.cli.attend import attend
from moot.cli.flags import with_flags
from moot.cli.output import say
from moot.service.core import Service
from moot.service.options import Limits, ReportOptions, Setup
from moot.service.output import check_writable
from moot.service.questions import ask_about, dispute_finding


@with_flags(Setup, Limits, ReportOptions)
def ask(
    given: dict[str, Any],
    finding: Annotated[str, typer.Argument(metavar="FINDING", help="Its id, or a prefix of it.")],
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help="What you ask.")],
    run: Annotated[
        str | None, typer.Option(help="Its review; by default, the latest that has it.")
    ] = None,
) -> None:
    """Ask an agent about one finding. Its answer changes no verdict."""
    shown = ReportOptions.take(given)
    check_writable(shown.output)
    with Service.open(Setup.take(given), say) as service:
        attend(ask_about(service, run, finding, " ".join(question), given), shown)


@with_flags(Setup, Limits, ReportOptions)
def dispute(
    given: dict[str, Any],
    finding: Annotated[str, typer.Argument(metavar="FINDING", help="Its id, or a prefix of it.")],
    fact: Annotated[list[str], typer.Argument(metavar="FACT", help="What they should check.")],
    run: Annotated[
        str | None, typer.Option(help="Its review; by default, the latest that has it.")
    ] = None,
) -> None:
    """Have a finding verified again on the working tree, with a fact that the verifiers lacked."""
    shown = ReportOptions.take(given)
    check_writable(shown.output)
    with Service.open(Setup.take(given), say) as service:
        attend(dispute_finding(service, run, finding, " ".join(fact), Path.cwd(), given), shown)
