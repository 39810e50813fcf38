"""The commands that read many runs: `runs`, `diff` and `stats`."""

import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import ValidationError

from moot.cli.output import display, say, write
from moot.clients.base import Filters, ListedRun
from moot.clients.connect import connect
from moot.reports.blocks import Line, Paragraph, Span, Table, one_line
from moot.reports.formats import as_json, markdown, text
from moot.reports.views import comparison
from moot.reports.views.words import badge, cost, count, duration, qualifier
from moot.service.options import moment
from moot.service.stats import LABELS, STATS_RUNS, Grouping, Score, recent, reports_of, scorecard
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import InputError
from moot_orchestrator.flows.common.documents import read_text
from moot_orchestrator.results import Report

ROOMY = 140
"""A terminal of fewer columns gets a run's age for its date, and no column of flows."""
UNCUT = 10_000

MAX_REPORT_BYTES = 100_000_000

COUNTS = ("runs", "alone", "unique", "shared", "old", "refuted", "dismissed")
PLURALS = {"seat": "seats", "model": "models", "repository": "repositories", "user": "users"}
NO_RUNS = "There are no runs yet. `moot review` starts one."

TextOrJson = Annotated[Literal["text", "json"], typer.Option(case_sensitive=False)]


def _filter(help: str, metavar: str, *names: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="Filters"
    )
    return option


def runs(
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    format: TextOrJson = "text",
    repository: Annotated[
        str, _filter("As listed; . is this one.", "NAME", "--repository", "--repo")
    ] = "",
    branch: Annotated[str, _filter("HEAD is the one checked out.", "NAME")] = "",
    pr: Annotated[int | None, _filter("A pull request's number.", "N")] = None,
    status: Annotated[str, _filter("A verdict or a state.", "WORD")] = "",
    flow: Annotated[str, _filter("Such as changeset or decide.", "NAME")] = "",
    user: Annotated[str, _filter("Who started it.", "NAME")] = "",
    search: Annotated[str, _filter("In the title, id, repository or branch.", "WORDS")] = "",
    evaluation: Annotated[str, _filter("An evaluation's runs; * adds all.", "ID")] = "",
) -> None:
    """List runs, newest first."""
    filters = Filters(
        repository=Repository(Path.cwd()).name if repository == "." else repository,
        branch=_checked_out() if branch == "HEAD" else branch,
        pull_request=pr,
        status=status,
        flow=flow,
        user=user,
        search=search,
        evaluation=evaluation,
    )
    with closing(connect(Settings.load())) as client:
        found = client.runs(limit, **filters)
    if format == "json":
        listed = [{"run": run.id} | run.model_dump(mode="json") for run in found]
        write(as_json(listed))
    elif not found and any(filters.values()):
        say("No run matches. `moot runs` lists them all.")
    elif not found:
        say(NO_RUNS)
    elif sys.stdout.isatty():
        display([table(found, roomy=shutil.get_terminal_size().columns >= ROOMY)])
    else:
        write(text.plain([table(found, roomy=True)], UNCUT))


def _checked_out() -> str:
    if branch := Repository(Path.cwd()).branch:
        return branch
    raise InputError("No branch is checked out. Give --branch a name.")


def table(found: Sequence[ListedRun], roomy: bool) -> Table:
    head = ["run", "started" if roomy else "age", "user", "flow", "result", "cost"]
    users = roomy or len({run.user for run in found}) > 1
    rows: list[list[Line]] = [
        [
            run.id,
            _date(run.created) if roomy else _age(time.time() - run.created),
            run.user if users else "",
            run.flow.rpartition("/")[2] if roomy else "",
            [
                badge(run.verdict if run.verdict and run.state == "finished" else run.state),
                qualifier(run),
            ],
            cost(run.usage).replace("at least ", ">").replace("cost unknown", "?"),
            run.repository,
            f"#{run.pull_request} {run.branch}" if run.pull_request else run.branch,
            one_line(run.title),
        ]
        for run in found
    ]
    names = ["repository", "branch", "title"]
    return Table([*head, *names], rows, shrink=["user", *names])


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(when))


def _age(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size:.0f}{unit}" for unit, size in units if seconds >= size), "now")


def diff(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN RUN...", help="Runs' ids, or saved JSON reports.")
    ],
    format: Annotated[
        Literal["text", "json", "markdown"], typer.Option(case_sensitive=False)
    ] = "text",
) -> None:
    """Set the verdicts, findings and cost of several runs side by side."""
    if len(runs) < 2:
        raise InputError("Name at least two runs to compare; `moot runs` lists them.")
    reports = [_report(name) for name in runs]
    if format == "json":
        write(as_json(comparison.summaries(reports)))
    elif format == "markdown":
        write(markdown.write(comparison.view(reports)))
    else:
        display(comparison.view(reports))


def _report(name: str) -> Report:
    if name.isalnum() and not Path(name).is_file():
        with closing(connect(Settings.load())) as client:
            return client.report(name)
    try:
        return Report.model_validate_json(read_text(name, MAX_REPORT_BYTES))
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("schema",):
            raise InputError(
                f"{name} is in a newer format than this Moot reads. Upgrade."
            ) from None
        why = ": ".join([*map(str, problem["loc"][:1]), problem["msg"]])
        raise InputError(f"{name} is no report ({why}). Save one with --format json.") from None


def stats(
    by: Annotated[
        Grouping, typer.Option(case_sensitive=False, help="What each row stands for.")
    ] = "seat",
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only runs since 2026-01-31, or 30d.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"How many of the latest runs to count: {STATS_RUNS}, or with --since all."
        ),
    ] = None,
    format: TextOrJson = "text",
) -> None:
    """Show what each seat and model found over past runs, and what it cost."""
    start, limit = moment(since), limit or (sys.maxsize if since else STATS_RUNS)
    with closing(connect(Settings.load())) as client:
        runs = recent(client, limit + 1, start)
        more, runs = len(runs) > limit, runs[:limit]
        scores = scorecard(reports_of(client, runs), by)
    if format == "json":
        unused = {label for labels in LABELS.values() for label in labels} - {*LABELS[by]}
        rows = [score.model_dump(mode="json", exclude=unused) for score in scores]
        document = {"schema": 1, "runs": len(runs), "older_runs": more, PLURALS[by]: rows}
        write(as_json(document))
    elif not runs and since:
        say(f"There are no runs in that time (--since {since}).")
    elif not runs:
        say(NO_RUNS)
    else:
        counts = [name for name in COUNTS if by == "seat" or name != "unique"]
        if not any(score.old for score in scores):
            counts.remove("old")
        head = [*LABELS[by], *counts, "time", "cost"]
        scope = f"Over {count(len(runs), 'run')}."
        if more:
            scope += " A higher --limit takes in older ones."
        legend = "Alone: only one model found it."
        if by == "seat":
            legend += " Unique: only this seat did."
        table = Table(head, [_row(score, by, counts) for score in scores])
        display([table, Paragraph(Span(f"{scope}\n{legend}", "dim"))])


def _row(score: Score, by: Grouping, counts: list[str]) -> list[Line]:
    labels = [one_line(getattr(score, label)) or "(none)" for label in LABELS[by]]
    numbers = [f"{getattr(score, name):,}" for name in counts]
    return [*labels, *numbers, duration(score.seconds), cost(score.usage)]
