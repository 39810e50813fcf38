"""`moot show`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from moot.cli.flags import with_flags
from moot.cli.output import display, emit, say, write
from moot.clients.connect import connect, open_vault
from moot.reports.blocks import for_logs
from moot.reports.folder import export as write_folder
from moot.reports.formats import as_json, markdown, text
from moot.reports.views.document import finding_view
from moot.service.findings import look_up
from moot.service.freezing import warn_if_differs
from moot.service.options import STANDARD_OUTPUT, ReportOptions, save_text
from moot.service.runs import Surroundings
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Finding, Report


@with_flags(ReportOptions)
def show(
    given: dict[str, Any],
    name: Annotated[
        str, typer.Argument(metavar="[RUN|FINDING]", help="An id, a unique prefix, or `last`.")
    ] = "last",
    run: Annotated[
        str | None, typer.Option(help="A finding's run; by default, the latest that has it.")
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write its input, prompts and replies there."),
    ] = None,
) -> None:
    """Print a run's report, or one finding in full."""
    shown = ReportOptions.take(given)
    settings = Settings.load()
    with closing(connect(settings)) as client:
        report, finding = masked(look_up(client, name, run))
        if export:
            write_folder(client, report, export)
            say(f"The run's folder is {export}")
        if finding:
            _emit_finding(report, finding, shown)
        else:
            emit(report, shown)
        # Last, or a long report would push the warning off the screen.
        where = Surroundings(settings, open_vault(settings), client, say)
        warn_if_differs(where, client.run(report.run), Path.cwd())


def _emit_finding(report: Report, finding: Finding, shown: ReportOptions) -> None:
    blocks = list(finding_view(report, finding))
    if shown.format == "json":
        content = as_json({"run": report.run} | finding.model_dump(mode="json"))
    elif shown.format == "markdown":
        content = for_logs(markdown.write(blocks))
    elif shown.format == "text":
        content = text.plain(blocks)
    else:
        raise ConfigError(
            "A finding is shown as text, markdown or json. For its whole run: "
            f"moot show {report.run} --format {shown.format}"
        )
    if shown.output and shown.output != STANDARD_OUTPUT:
        save_text(content, shown.output)
    elif shown.format == "text":
        display(blocks)
    else:
        write(content)
