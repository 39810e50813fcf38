"""The pages of one run: its report, a finding, and a file's diff."""

import contextlib
import functools
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool

from moot.clients.direct import DirectClient
from moot.reports.formats import Format, html, render
from moot.reports.views import evidence, listing
from moot.reports.views.findings import current
from moot.reports.views.story import story_of
from moot.server import layout
from moot.server.layout import TEMPLATES, page
from moot.server.state import Caller, ServerState, SignedIn
from moot_orchestrator.changes.records import Change
from moot_orchestrator.engine import inputs
from moot_orchestrator.engine.receipts import OVERRIDES, change_in
from moot_orchestrator.errors import InputError, NotFound
from moot_orchestrator.findings.ledger import DISMISSALS
from moot_orchestrator.masking import masked
from moot_orchestrator.records import Record, Run, digest
from moot_orchestrator.results import Finding, Report

QUESTIONS = 20
Everything = Annotated[bool, Query(alias="all")]
Shown = Annotated[str | None, Header(alias="If-None-Match")]
"""The version of the page that the browser has."""

router = APIRouter(prefix="/runs/{name}", include_in_schema=False)


@router.get("")
async def run(
    caller: SignedIn,
    name: str,
    wanted: Annotated[listing.Wanted, Depends()],
    everything: Everything = False,
    shown: Shown = None,
) -> Response:
    found = await run_in_threadpool(caller.client.stored, name)
    version = await run_in_threadpool(_version, caller, found)
    if version and version == shown:
        return Response(status_code=304)
    controls = caller.member.controls(found)

    def body_of() -> Markup:
        report = _shown(caller.client.report(found.id))
        values = html.run_page(report, _change(caller.server, found), not everything, wanted)
        if asked := _asked(caller.server, found):
            values["question"] = ("The question", asked.question)
        values |= {"served": True, "controls": controls, "about": asked and asked.finding}
        values["spent"] = layout.spent_limits(found.budget, report.usage)
        return Markup(TEMPLATES.get_template("run.html").render(values))

    if version:
        body = await run_in_threadpool(body_of)
    else:
        # Every browser that shows a running run polls this page, so they share one rendering.
        key = (found.id, found.revision, controls, everything, wanted)
        body = await caller.server.memo.get(key, body_of, 1)
    return page("served.html", caller.member, run=found, version=version, body=body)


@router.get("/findings/{finding_id}")
def finding(caller: SignedIn, name: str, finding_id: str, shown: Shown = None) -> Response:
    found = caller.client.stored(name)
    project = found.snapshot.project if found.snapshot else ""
    # A question's title holds the id of its finding.
    asked = caller.client.runs(QUESTIONS, flow="explain", project=project, search=finding_id[:64])
    story = caller.client.story(found, finding_id[:64])
    later = (*(f"{run.id}:{run.revision}" for run in asked), *(entry.key for entry, _ in story))
    version = _version(caller, found, *later)
    if version and version == shown:
        return Response(status_code=304)
    unmasked = caller.client.report(found.id)
    report = _shown(unmasked)
    entries = [entry for entry in listing.entries(report) if entry.finding.id == finding_id]
    entries = entries or [listing.Entry(report.only(finding_id), 0, {})]
    if entries[0].finding.id != finding_id:  # It was named by the start of its id, or an old id.
        return RedirectResponse(f"/runs/{found.id}/findings/{quote(entries[0].finding.id)}")
    change = _change(caller.server, found)
    questions = [
        (run, question.question, caller.client.report(run.id).outcome.get("answer"))
        for run in reversed(asked)
        if (question := _asked(caller.server, run)) and question.finding.id == finding_id
    ]
    # Together, so that a password which the finding's code shows is masked wherever it is quoted.
    story, questions, _ = masked((story, questions, unmasked))
    return page(
        "finding_page.html",
        caller.member,
        version=version,
        report=report,
        entries=entries,
        story=story_of(found, story),
        files={file.path: file for file in change.files} if change else {},
        questions=questions,
    )


@router.get("/diff")
def diff(
    caller: SignedIn, name: str, path: str, everything: Everything = False, shown: Shown = None
) -> Response:
    found = caller.client.stored(name)
    version = _version(caller, found)
    if version and version == shown:
        return Response(status_code=304)
    report, change = _shown(caller.client.report(found.id)), _change(caller.server, found)
    file = next((file for file in (change.files if change else ()) if file.path == path), None)
    if file is None:
        raise NotFound(f"Run {report.run} has no change to that file.")
    rows, limit = evidence.diff(file), None if everything else html.LIMITS["lines"]
    findings = [finding for finding in current(report) if finding.file == path]
    return page(
        "diff.html",
        caller.member,
        version=version,
        report=report,
        file=file,
        covered=next((row for row in report.coverage if row.path == path), None),
        rows=rows,
        limit=limit,
        findings=findings,
        inline=evidence.inline(rows[:limit], findings),
    )


@router.get("/report.html")
def as_html(caller: SignedIn, name: str) -> Response:
    return _download(caller.client.report(name), "html", "text/html")


@router.get("/report.json")
def as_json(caller: SignedIn, name: str) -> Response:
    """Masked, unlike the API's, from which `moot apply` takes its patches."""
    return _download(caller.client.report(name), "json", "application/json")


def _download(report: Report, format: Format, kind: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="moot-{report.run}.{format}"'}
    return Response(render(report, format), headers=headers, media_type=kind)


def _shown(report: Report) -> Report:
    return masked(layout.without_flags(report))


def _version(caller: Caller, run: Run, *more: str) -> str:
    """Changes whenever the page of a run at rest would, and costs far less. Empty while it runs."""
    if run.state == "running":
        return ""
    store = caller.server.runner.store
    given = store.entries(run.snapshot.project, [DISMISSALS]) if run.snapshot else []
    dismissals = [entry.id for entry in given]
    later = store.get("applied", run.id), store.get(OVERRIDES, run.id)
    return f'"{digest(run.id, run.revision, dismissals, later, more)[:32]}"'


class _Asked(Record):
    finding: Finding
    question: str


def _change(server: ServerState, run: Run) -> Change | None:
    return _stored_change(server, run.id) if html.shows_diff(run.flow) else None


@functools.lru_cache(maxsize=8)
def _stored_change(server: ServerState, run_id: str) -> Change | None:
    """Cached, because a run's input never changes and can be tens of megabytes."""
    with contextlib.suppress(InputError):  # The run crashed on this input, and its page says so.
        return change_in(DirectClient(server.runner, "").input(run_id))
    return None


def _asked(server: ServerState, run: Run) -> _Asked | None:
    if run.flow == "explain":
        with contextlib.suppress(InputError):
            return inputs.read(_Asked, DirectClient(server.runner, "").input(run.id))
    return None
