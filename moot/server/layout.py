"""The frame around the dashboard's pages, and their words for what a terminal would be told."""

import re
from typing import NamedTuple

from fastapi.responses import HTMLResponse

from moot.clients.wire import ForgeAway, Member
from moot.reports.formats import html
from moot_orchestrator.errors import MootError, NotFound, StoreError
from moot_orchestrator.records import Budget, Usage
from moot_orchestrator.results import Report

SCRIPT = html.Asset("moot.server", "patch.js", "dashboard.js")
POLICY = (
    f"{html.POLICY}; script-src {SCRIPT.source}; connect-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'"
)
TEMPLATES = html.environment("moot.server")

STORE_AWAY = "The server cannot use its store just now."
_RAISE_THE_FLAG = re.compile(r"; resume with a higher --max-(cost|tokens)")
_COMMAND = re.compile(r"[;:] `moot [^`]*`.*")


def page(template: str, member: Member | None, /, **values: object) -> HTMLResponse:
    return HTMLResponse(
        TEMPLATES.get_template(template).render(values, member=member, script=SCRIPT.text)
    )


def problem(error: MootError, member: Member | None, has_cookie: bool) -> HTMLResponse:
    passing = isinstance(error, StoreError)
    return page(
        "problem.html", member, problem=explained(error), passing=passing, has_cookie=has_cookie
    )


class SpentLimit(NamedTuple):
    name: str
    reason: str
    label: str


def explained(error: MootError) -> str:
    """A store's message holds its address, which is for whoever runs the server."""
    if isinstance(error, StoreError) and not isinstance(error, ForgeAway):
        return STORE_AWAY
    return _COMMAND.sub(".", str(error)) if isinstance(error, NotFound) else str(error)


def spent_limits(budget: Budget, usage: Usage) -> list[SpentLimit]:
    """The limits that would stop a resumed run at once. A resume drops the deadline by itself."""
    spent = []
    if Budget(max_cost=budget.max_cost).exceeded(usage, 0):
        reason = f"It has cost ${usage.priced_usd:g}, and its limit is ${budget.max_cost:g}."
        spent.append(SpentLimit("max_cost", reason, "New limit for the whole run, in dollars"))
    if Budget(max_tokens=budget.max_tokens).exceeded(usage, 0):
        reason = f"It has used {usage.tokens:,} tokens, and its limit is {budget.max_tokens:,}."
        spent.append(SpentLimit("max_tokens", reason, "New limit for the whole run, in tokens"))
    return spent


def without_flags(report: Report) -> Report:
    """The page has a form to raise a limit, so it drops the advice to pass a flag."""

    def plain(text: str) -> str:
        return _RAISE_THE_FLAG.sub("", text)

    return report.but(
        detail=plain(report.detail),
        notes=tuple(map(plain, report.notes)),
        gate=report.gate and report.gate.but(gaps=tuple(map(plain, report.gate.gaps))),
        seats=tuple(seat.but(detail=plain(seat.detail)) for seat in report.seats),
        steps=tuple(s.but(detail=plain(s.detail)) if s.failure else s for s in report.steps),
        findings=tuple(f.but(reason=plain(f.reason)) for f in report.findings),
    )
