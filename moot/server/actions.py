"""Where the dashboard's forms post. Each does what the API does, unless the page was stale."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter
from pydantic import Field

from moot.clients import wire
from moot.reports.views import evidence
from moot.server import api, layout
from moot.server.bodies import CountingRoute
from moot.server.state import Caller, SignedIn
from moot_orchestrator.errors import ConfigError, Conflict, InputError, NotFound, StoreError
from moot_orchestrator.masking import masked
from moot_orchestrator.records import Budget

NO_WORKER = "No worker is taking work, so the run cannot go on. Try again once one is."

router = APIRouter(
    prefix="/runs/{name}",
    include_in_schema=False,
    route_class=CountingRoute,
    max_body_size=api.MAX_BODY,
)
_dismissing = threading.Lock()


class Dismissal(wire.Body):
    finding: str
    reason: str | None = None
    """Without one, the finding is restored."""
    seen: str = ""
    """The dismissal that the page showed, if any."""


class Limits(wire.Body):
    max_cost: float | None = Field(default=None, allow_inf_nan=False)
    max_tokens: int | None = None


@router.post("/dismiss", status_code=204)
def dismiss(caller: SignedIn, name: str, form: Dismissal) -> None:
    if form.reason is not None and not form.reason.strip():
        raise InputError("Say why the finding should not block.")
    with _in_page_words(caller), _dismissing:
        client = caller.client
        finding = masked(client.report(name)).only(form.finding)  # As the page showed it.
        if (current := evidence.dismissal(finding)) != form.seen:
            meanwhile = f"{finding.dismissed_by} has dismissed this finding: {finding.reason}"
            if not current:
                story = reversed(client.story(client.stored(name), finding.id))
                who = next((e.user for e, _ in story if e.kind == "restored"), "someone")
                meanwhile = f"{who} has restored this finding."
            raise Conflict(f"Nothing was changed. Meanwhile, {meanwhile}")
        api.dismiss(caller, name, wire.Dismiss(finding=finding.id, reason=form.reason))


@router.post("/answer", status_code=204)
def answer(caller: SignedIn, name: str, form: wire.Answer) -> None:
    with _in_page_words(caller):
        api.answer(caller, name, form)


@router.post("/cancel", status_code=204)
def cancel(caller: SignedIn, name: str) -> None:
    with _in_page_words(caller):
        if (run := api.cancel(caller, name)).state != "cancelled":
            raise Conflict(f"There is nothing to cancel: the run is {run.state}.")


@router.post("/resume", status_code=204)
def resume(caller: SignedIn, name: str, form: Limits) -> None:
    with _in_page_words(caller):
        run, limits = caller.client.run(name), form.model_dump(exclude_none=True)
        if run.state in ("running", "paused"):
            raise Conflict("Nothing was changed: someone has resumed this run already.")
        usage = caller.client.report(run.id).usage
        if spent := layout.spent_limits(run.budget.but(**limits), usage):
            raise InputError(f"{spent[0].reason} Give a limit above what is spent.")
        api.resume(caller, run.id, Budget(**limits))


@contextmanager
def _in_page_words(caller: Caller) -> Iterator[None]:
    try:
        try:
            yield
        except ConfigError:
            client = caller.client
            if client.detached and not any(w.takes_work for w in client.status().workers):
                raise Conflict(NO_WORKER) from None
            raise
    except StoreError as error:
        raise StoreError(layout.explained(error)) from None
    except NotFound as error:
        raise NotFound(layout.explained(error)) from None
