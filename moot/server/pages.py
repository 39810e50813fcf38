"""The dashboard's pages about many runs. Pages only read: their forms post to `actions`."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response

from moot.clients.base import Client, read_reports
from moot.clients.direct import STATUSES
from moot.reports.views import escapes as escape_words
from moot.reports.views import outline
from moot.reports.views.findings import against_change
from moot.server import actions, api, run_pages
from moot.server.layout import page
from moot.server.state import SignedIn
from moot.service.stats import Score, reports_of, scorecard
from moot_orchestrator.engine import registry
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Usage
from moot_orchestrator.results import Report

RUNS = 50
HISTORY = 20
Before = Annotated[float | None, Query(allow_inf_nan=False)]

router = APIRouter(include_in_schema=False)
router.include_router(run_pages.router)
router.include_router(actions.router)

DAYS = 30
MAX_RUNS = 500


@router.get("/")
def runs(
    caller: SignedIn,
    before: Before = None,
    search: str = "",
    repository: str = "",
    branch: str = "",
    pull_request: str = "",
    user: str = "",
    flow: str = "",
    status: str = "",
    evaluation: str = "",
) -> Response:
    typed = {"search": search, "repository": repository, "branch": branch, "user": user}
    filters = {name: value.strip() for name, value in typed.items()}
    filters |= {"flow": flow, "status": status, "evaluation": evaluation}
    listed = api.runs(caller, RUNS, before, pull_request=_number(pull_request), **filters)
    filters["pull_request"] = pull_request.strip()
    flows = [*registry.names(), *(run.flow for run in listed.runs), flow]
    decisions = [run for run in listed.runs if (run.flow, run.state) == ("decide", "finished")]
    return page(
        "runs.html",
        caller.member,
        runs=listed.runs,
        judged={
            report.run: outline.result(report) for report in read_reports(caller.client, decisions)
        },
        older=listed.next and urlencode({**filters, "before": listed.next}),
        filters=filters,
        flows=dict.fromkeys(filter(None, flows)),
        statuses=STATUSES.values(),
    )


@router.get("/history")
def history(caller: SignedIn, branch: str, repository: str = "", before: Before = None) -> Response:
    listed = api.runs(caller, HISTORY, before, repository=repository, branch=branch)
    reviews = [run for run in listed.runs if run.flow in ("changeset", "fix")]
    place = {"repository": repository, "branch": branch}
    return page(
        "history.html",
        caller.member,
        reviews=[(report, _counts(report)) for report in read_reports(caller.client, reviews)],
        older=listed.next and urlencode({**place, "before": listed.next}),
        **place,
    )


@router.get("/workers")
def workers(caller: SignedIn) -> Response:
    client = caller.client
    return page("workers.html", caller.member, status=client.status(), cluster=client.detached)


@router.get("/seats")
async def seats(caller: SignedIn) -> Response:
    summary = await caller.server.memo.get(
        ("seats", caller.access.key), lambda: summarise(caller.client), 2
    )
    return page("seats.html", caller.member, summary=summary)


@router.get("/escapes")
def escapes(caller: SignedIn) -> Response:
    listed, store = caller.client.all_escapes(), caller.server.runner.store
    runs = (store.run(escape.run) for found in listed for escape in found.escapes)
    stored = {run.id for run in runs if run and caller.client.sees(run)}
    return page("escapes.html", caller.member, listed=listed, stored=stored, words=escape_words)


def _number(pull_request: str) -> int | None:
    if not pull_request.strip():
        return None
    if not (found := re.fullmatch(r"[#!]?(\d{1,12})", pull_request.strip())):
        raise InputError("Give a pull request by its number, such as 12.")
    return int(found[1])


def _counts(report: Report) -> Counter[str]:
    standing = against_change(report.findings)
    return Counter(
        standing=len(standing),
        new=sum(finding.history == "new" for finding in standing),
        resolved=sum(finding.history == "resolved" for finding in report.earlier),
    )


@dataclass(frozen=True)
class Spending:
    """What recent runs found and cost."""

    runs: int
    cut: bool
    """Whether these days had more runs than were counted."""
    scores: list[Score]
    days: dict[date, Usage]
    users: dict[str, Usage]
    repositories: dict[str, Usage]
    """Runs outside a repository, and those of format 1, are under the empty name."""

    @property
    def total(self) -> Usage:
        return sum(self.users.values(), Usage())


def summarise(client: Client) -> Spending:
    today = datetime.now(UTC).date()
    days = {today - timedelta(ago): Usage() for ago in reversed(range(DAYS))}
    users: dict[str, Usage] = defaultdict(Usage)
    repositories: dict[str, Usage] = defaultdict(Usage)
    names: dict[str, str] = {}
    runs = [run for run in client.runs(MAX_RUNS + 1, evaluation="*") if _day(run.created) in days]
    for run in runs[:MAX_RUNS]:
        days[_day(run.created)] += run.usage
        users[run.user] += run.usage
        repositories[names.setdefault(run.repository.casefold(), run.repository)] += run.usage
    scores = scorecard(reports_of(client, runs[:MAX_RUNS]))
    counted, cut = min(len(runs), MAX_RUNS), len(runs) > MAX_RUNS
    return Spending(counted, cut, scores, days, dict(users), dict(repositories))


def _day(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).date()
