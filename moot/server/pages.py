"""The dashboard's pages about many runs. Pages only read: their forms post to `actions`."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response

from moot.clients.base import Client, Filters, read_reports
from moot.clients.direct import STATUSES
from moot.reports.views import escapes as escape_words
from moot.reports.views import outline
from moot.reports.views.findings import progress
from moot.server import actions, api, run_pages
from moot.server.layout import page
from moot.server.state import SignedIn
from moot.service.stats import STATS_RUNS, Score, recent, reports_of, scorecard
from moot_orchestrator.engine import registry
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Run, Usage
from moot_orchestrator.store.listing import MAX_SEARCH, folded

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
    exact: bool = False,
) -> Response:
    """What is typed matches any part of a name. A link to a name's runs is `exact`."""
    names = {"repository": repository.strip(), "branch": branch.strip(), "user": user.strip()}
    wanted = Filters(search=search.strip(), flow=flow, status=status, evaluation=evaluation)
    filters = {**names, **wanted, "pull_request": pull_request.strip()}
    wanted["pull_request"] = _number(pull_request)
    parts = {name: folded(text) for name, text in names.items() if text}
    if exact:
        wanted |= Filters(repository=repository, branch=branch, user=user)
    elif len(words := f"{search} {repository} {branch}") <= MAX_SEARCH:
        wanted["search"] = words  # So that the store's index passes over most runs.

    def keep(run: Run) -> bool:
        if exact:
            return branch in ("", run.branch)
        return all(part in folded(getattr(run, name)) for name, part in parts.items())

    listed = api.paged(caller, caller.client.runs(RUNS + 1, before, keep, **wanted), RUNS)
    flows = [*registry.names(), *(run.flow for run in listed.runs), flow]
    decisions = [run for run in listed.runs if (run.flow, run.state) == ("decide", "finished")]
    return page(
        "runs.html",
        caller.member,
        runs=listed.runs,
        judged={
            report.run: outline.result(report) for report in read_reports(caller.client, decisions)
        },
        older=listed.next and urlencode({**filters, "exact": int(exact), "before": listed.next}),
        filters=filters,
        flows=dict.fromkeys(filter(None, flows)),
        statuses=STATUSES.values(),
    )


@router.get("/history")
def history(caller: SignedIn, branch: str, repository: str = "", before: Before = None) -> Response:
    def keep(run: Run) -> bool:
        # The index ignores letter case, which git does not.
        return run.branch == branch and run.flow in ("changeset", "fix")

    found = caller.client.runs(HISTORY + 1, before, keep, repository=repository, branch=branch)
    listed = api.paged(caller, found, HISTORY)
    histories = defaultdict(list)
    for report in read_reports(caller.client, listed.runs):
        histories[report.repository.casefold()].append((report, progress(report)))
    place = {"repository": repository, "branch": branch}
    return page(
        "history.html",
        caller.member,
        histories=histories,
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


@dataclass(frozen=True)
class Spending:
    """What recent runs found and cost."""

    runs: int
    cut: bool
    """Whether these days had more runs than were counted."""
    scored: int
    """How many runs `scores` counts: those that `moot stats` does."""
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
    latest = recent(client, STATS_RUNS)
    scores = scorecard(reports_of(client, latest))
    counted, cut = min(len(runs), MAX_RUNS), len(runs) > MAX_RUNS
    return Spending(counted, cut, len(latest), scores, days, dict(users), dict(repositories))


def _day(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).date()
