"""`moot escapes`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from moot.cli.attend import signals_interrupt
from moot.cli.flags import with_flags
from moot.cli.listing import TextOrJson
from moot.cli.output import display, say, write
from moot.reports.formats import as_json
from moot.reports.views.escapes import share, view
from moot.reports.views.words import count
from moot.service.core import Service
from moot.service.escapes import find
from moot.service.evaluation.cases import check_replaceable, write_cases
from moot.service.options import Hosting, check_writable


@with_flags(Hosting)
def escapes(
    given: dict[str, Any],
    format: TextOrJson = "text",
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write them here, for `moot eval run`.")
    ] = None,
) -> None:
    """List the defects that Moot approved and a later commit fixed. It calls no model."""
    if cases:
        check_replaceable(cases)
        check_writable(cases)
    with (
        Service.open(Hosting.take(given), say) as service,
        signals_interrupt(not service.client.detached),
    ):
        found, as_cases = find(service, Path.cwd())
    if format == "json":
        write(
            as_json(
                {"schema": 1, **found.model_dump(mode="json"), "share": share(found).model_dump()}
            )
        )
    else:
        display(list(view(found)))
    if cases and as_cases:
        write_cases(as_cases, cases)
        say(f"Wrote {count(len(as_cases), 'case')} to {cases}.")
    elif cases:
        say(f"There is no escape, so {cases} was not written.")
