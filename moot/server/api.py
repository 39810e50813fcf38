"""The HTTP API: the client's methods as routes, with the token's name as the user."""

import json
import re
import tempfile
from collections.abc import Iterator
from typing import IO, Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import field_validator
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from moot.clients import wire
from moot.clients.base import ListedRun, Submission
from moot.clients.escapes import Escapes
from moot.server import bodies
from moot.server.state import Caller, ServerState, SignedIn
from moot.server.tokens import fingerprint
from moot_orchestrator.changes.git import CHUNK
from moot_orchestrator.engine import registry
from moot_orchestrator.engine.receipts import Receipt
from moot_orchestrator.engine.status import Status
from moot_orchestrator.errors import InputError
from moot_orchestrator.findings.ledger import Entry
from moot_orchestrator.records import Budget, Environment, Offer, Run, Snapshot, digest
from moot_orchestrator.results import Dismissal, Finding, Report
from moot_orchestrator.store.migrations import FORMAT

MAX_BODY = 1 << 20
MAX_SUBMISSION = 64 << 20
MAX_LABEL = 1000
MAX_NOTES = 20_000
MAX_RECORD = 200_000
"""Characters of a submission beside its input. They are in every list and event of the run."""
OLD_REVIEW = '"dismissed":['
REMEMBERED_TREES = 100
PROJECT = "^[0-9a-zA-Z]{1,64}$"
STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}

Project = Annotated[str, Path(pattern=PROJECT)]
TreeId = Annotated[str, Path(pattern="^[0-9a-f]{40}$")]
Name = Annotated[str, Path(description="A run's id, a unique prefix of it, or `last`.")]

router = APIRouter(
    prefix=wire.PREFIX,
    responses={"4XX": {"model": wire.Problem}, "503": {"model": wire.Problem}},
    route_class=bodies.CountingRoute,
)


class NewRun(Submission, wire.Body):
    model_config = wire.Body.model_config

    @field_validator("environment")
    @classmethod
    def _borrows_nothing(cls, environment: Environment | None) -> Environment | None:
        """A path from a client would name a folder of this machine."""
        return environment and environment.but(checkout="")


class FoundEscapes(Escapes, wire.Body):
    model_config = wire.Body.model_config


@router.get("/me")
def me(caller: SignedIn) -> wire.Member:
    """Whom the token stands for."""
    return caller.member


@router.get("/offers")
def offers(caller: SignedIn) -> list[Offer]:
    """The agents that a run may name."""
    return caller.client.offers()


@router.get("/status")
def status(caller: SignedIn) -> Status:
    """The workers and their queues."""
    return caller.client.status()


@router.get("/runs")
def runs(
    caller: SignedIn,
    limit: Annotated[int, Query(ge=1, le=wire.MAX_PAGE)] = 20,
    before: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    user: str = "",
    flow: str = "",
    status: Annotated[str, Query(description="A state or a verdict.")] = "",
    project: str = "",
    repository: Annotated[str, Query(description="Such as `acme/shop`, in any case.")] = "",
    branch: Annotated[str, Query(description="In any case.")] = "",
    pull_request: int | None = None,
    search: Annotated[str, Query(description="Words of its title, id, repository or branch.")] = "",
    evaluation: Annotated[str, Query(description="List its runs. `*` lists every run.")] = "",
) -> wire.Page:
    """Runs, newest first, each with what it cost. Those of evaluations are left out."""
    found = caller.client.runs(
        limit + 1,
        before,
        user=user,
        flow=flow,
        status=status,
        project=project,
        repository=repository,
        branch=branch,
        pull_request=pull_request,
        search=search,
        evaluation=evaluation,
    )
    return paged(caller, found, limit)


def paged(caller: Caller, found: list[ListedRun], limit: int) -> wire.Page:
    """`found` has one run more than the limit if there is a further page."""
    if len(found) <= limit:
        return wire.Page(runs=found)
    last = found[limit - 1]
    # It has no position only if it was deleted just now.
    position = caller.server.runner.store.position(last.id)
    return wire.Page(runs=found[:limit], next=position or last.created)


@router.post("/runs", status_code=201, max_body_size=MAX_SUBMISSION)
def submit(caller: SignedIn, request: Request, submission: NewRun) -> Run:
    """Start a run. Upload its snapshot first. Requests with one `Idempotency-Key` start one run."""
    key = request.headers.get(wire.KEY_HEADER)
    run_id = digest(caller.token, key)[:12] if key else ""
    if run_id and caller.server.runner.store.run(run_id):
        return caller.client.run(run_id)
    # A script may name no format. Nor does an old client, which sends its own idea of the findings.
    if wire.FORMAT_HEADER not in request.headers and OLD_REVIEW in submission.input:
        wire.check_fit("", str(FORMAT))
    _check_submission(caller, submission)
    return caller.client.submit(submission, run_id)


@router.get("/runs/{name}")
def run(caller: SignedIn, name: Name) -> Run:
    return caller.client.run(name)


@router.get("/runs/{name}/report")
def report(caller: SignedIn, name: Name) -> Report:
    """The JSON report, with the documents of the run's folder."""
    return caller.client.report(name)


@router.get("/runs/{name}/input")
def input(caller: SignedIn, name: Name) -> Response:
    """The flow's argument."""
    return Response(caller.client.input(caller.client.run(name).id), media_type="application/json")


@router.get("/runs/{name}/entries")
def entries(caller: SignedIn, name: Name) -> list[Entry]:
    """The ledger's entries for the run's pull request, as its hidden note keeps them."""
    return caller.client.entries(name)


@router.get("/runs/{name}/exchanges", response_class=Response, responses=STREAM)
def exchanges(caller: SignedIn, name: Name) -> Response:
    """Each step with its question and its turns, one a server-sent event."""
    found = caller.client.exchanges(caller.client.run(name).id)
    return EventSourceResponse(format_sse_event(data_str=each.model_dump_json()) for each in found)


@router.get("/runs/{name}/events", response_class=Response, responses=STREAM)
def events(caller: SignedIn, name: Name, last_event_id: Annotated[str, Header()] = "") -> Response:
    """The run's events from its first, or after `Last-Event-ID`, then `end` once it is at rest."""
    run_id = caller.client.run(name).id
    frames = caller.server.feeds.watch(
        run_id, last_event_id, fingerprint(caller.token), lambda: caller.still_sees(run_id)
    )
    return EventSourceResponse(frames, headers={"X-Accel-Buffering": "no"})


@router.post("/runs/{name}/answer", max_body_size=MAX_BODY)
def answer(caller: SignedIn, name: Name, given: wire.Answer) -> Run:
    return caller.client.answer(_controlled_run_id(caller, name), given.text, given.pause)


@router.post("/runs/{name}/cancel")
def cancel(caller: SignedIn, name: Name) -> Run:
    return caller.client.cancel(_controlled_run_id(caller, name))


@router.post("/runs/{name}/resume", max_body_size=MAX_BODY)
def resume(caller: SignedIn, name: Name, budget: Budget | None = None) -> Run:
    """Ask again what failed or never ran. Limits given here replace the run's own."""
    return caller.client.resume(_controlled_run_id(caller, name), budget)


@router.post("/runs/{name}/applied", max_body_size=MAX_BODY)
def mark_applied(caller: SignedIn, name: Name, applied: wire.Applied) -> Run:
    """Record that you applied the run's revision, so that the verdict is now that of its result."""
    run_id = _controlled_run_id(caller, name)
    caller.client.mark_applied(run_id, applied.digest)
    return caller.client.run(run_id)


@router.post("/runs/{name}/dismiss", max_body_size=MAX_BODY)
def dismiss(caller: SignedIn, name: Name, dismissal: wire.Dismiss) -> Finding:
    """Dismiss a finding of anyone's run, in your name. For a pull request, it takes an admin."""
    return caller.client.dismiss(name, dismissal.finding, dismissal.reason)


@router.get("/projects/{project}/dismissals")
def dismissals(caller: SignedIn, project: Project) -> list[Dismissal]:
    return caller.client.dismissals(project)


@router.get("/projects/{project}/findings")
def open_findings(caller: SignedIn, project: Project, branch: str) -> wire.LeftOpen:
    """What your reviews of the branch left open."""
    return wire.LeftOpen(findings=caller.client.left_open(project, branch))


@router.get("/projects/{project}/receipts")
def receipts(caller: SignedIn, project: Project) -> list[Receipt]:
    """What is kept for good of each review of a change, oldest first."""
    return caller.client.receipts(project)


@router.post("/projects/{project}/escapes", max_body_size=MAX_BODY)
def keep_escapes(caller: SignedIn, project: Project, found: FoundEscapes) -> Escapes:
    """Replace what the dashboard shows of the project's escapes."""
    return caller.client.keep_escapes(project, found)


@router.get("/projects/{project}/snapshots")
def held_trees(caller: SignedIn, project: Project) -> list[str]:
    """The git trees that an upload may build on, latest first."""
    projects = caller.client.projects
    if not (caller.access.opens(project) or projects.get(project)):
        return []  # Its first upload says which repository it is.
    caller.client.require(project)
    sent = json.loads(caller.server.runner.store.get("uploads", project) or "[]")
    return [t for t in sent if caller.server.vault.holds(t) and project in projects.owners(t)]


@router.put("/projects/{project}/snapshots/{tree}/{base_tree}", status_code=204)
async def upload(
    caller: SignedIn,
    request: Request,
    project: Project,
    tree: TreeId,
    base_tree: TreeId,
    remote: Annotated[
        str, Query(description="`HOST/OWNER/NAME`, of which the id is the hash.")
    ] = "",
) -> None:
    """The body is a git pack of what the server lacks of the two trees. It may be thin."""
    await run_in_threadpool(caller.client.require, project, remote)
    _check_upload(caller.server, int(request.headers.get("content-length", 0)))
    # The file has no name, so nothing is left behind even if the process is killed.
    with tempfile.TemporaryFile(dir=caller.server.vault.path) as pack:
        async for chunk in request.stream():
            _check_upload(caller.server, pack.tell() + len(chunk))
            pack.write(chunk)
        snapshot = Snapshot(tree=tree, base_tree=base_tree, project=project)
        await run_in_threadpool(_receive, caller, snapshot, pack)


def _receive(caller: Caller, snapshot: Snapshot, pack: IO[bytes]) -> None:
    pack.seek(0)
    chunks: Iterator[bytes] = iter(lambda: pack.read(CHUNK), b"")
    held = held_trees(caller, snapshot.project)
    caller.server.vault.receive(snapshot, chunks, only=held)
    caller.server.runner.share(snapshot)
    caller.client.projects.own(snapshot)
    trees = [snapshot.tree, snapshot.base_tree, *held]
    latest = json.dumps(list(dict.fromkeys(trees))[:REMEMBERED_TREES])
    caller.server.runner.store.put("uploads", snapshot.project, latest, expires=True)


def _check_upload(server: ServerState, size: int) -> None:
    if size > server.max_upload:
        raise wire.TooLarge(
            f"The snapshot is larger than the {server.max_upload >> 20} MiB that this server "
            "takes. Review it locally, or have the server started with a higher --max-upload."
        )


def _check_submission(caller: Caller, submission: Submission) -> None:
    server = caller.server
    # A cluster's workers say which flows they have, when the run is admitted.
    installed = server.runner.detached or submission.flow in registry.names()
    if not (installed and re.fullmatch(r"[\w.-]{1,100}", submission.flow, re.ASCII)):
        raise InputError(
            f"{submission.flow[:80]!r} is not a flow that is installed here. A server loads no "
            "file or module: install the flow where the steps run, and give its name."
        )
    labels = submission.title, submission.repository, submission.branch, submission.evaluation
    if max(map(len, labels)) > MAX_LABEL:
        raise InputError(f"A title or a name has at most {MAX_LABEL:,} characters.")
    if len("\n".join(submission.notes)) > MAX_NOTES:
        raise InputError(f"A run's notes have at most {MAX_NOTES:,} characters in all.")
    if len(submission.model_dump_json(exclude={"input"})) > MAX_RECORD:
        raise InputError(f"Beside its input, a run has at most {MAX_RECORD:,} characters.")
    document = submission.input.encode()
    bodies.check_document(document, "The flow's input")
    try:
        from_json(document)
    except ValueError as error:
        raise InputError(f"The flow's input must be JSON: {error}.") from error
    if snapshot := submission.snapshot:
        if not re.fullmatch(PROJECT, snapshot.project):
            raise InputError("A project's id is up to 64 letters and digits.")
        owners = map(caller.client.projects.owners, (snapshot.tree, snapshot.base_tree))
        held = server.runner.detached or server.vault.has(snapshot)
        if not (held and all(snapshot.project in each for each in owners)):
            raise InputError("The server lacks this run's snapshot. Upload it, and submit again.")


def _controlled_run_id(caller: Caller, name: str) -> str:
    found = caller.client.run(name)
    if not caller.member.controls(found):
        raise wire.Forbidden(f"Run {found.id} is {found.user}'s. Ask them, or an admin.")
    return found.id
