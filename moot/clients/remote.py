"""The client that goes through `moot serve`."""

import functools
import re
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, Unpack
from urllib.parse import quote

import httpx2
import tenacity
from pydantic import TypeAdapter, ValidationError

from moot.clients import logins, wire
from moot.clients.base import Exchange, Filters, ListedRun, Submission, at_rest, last_run
from moot.clients.escapes import Escapes
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.receipts import Receipt
from moot_orchestrator.engine.status import Status
from moot_orchestrator.errors import ConfigError, InputError, MootError, NotFound, StoreError
from moot_orchestrator.findings.ledger import Entry
from moot_orchestrator.records import Budget, Event, Offer, Record, Run, Snapshot
from moot_orchestrator.results import Dismissal, Finding, Report
from moot_orchestrator.store.migrations import FORMAT

T = TypeVar("T")
PATIENCE_SECONDS = 120
RETRY_SECONDS = 0.5
TIMEOUT = httpx2.Timeout(300, connect=5)
STREAM_TIMEOUT = httpx2.Timeout(3 * wire.HEARTBEAT_SECONDS, connect=5)


class ServerUnavailable(StoreError):
    """The server, or its store, does not answer. That may pass."""


class RemoteClient:
    detached = True

    def __init__(self, settings: Settings, vault: Vault, here: Callable[[], str] = str) -> None:
        self._here = here
        self._where = _address(settings.url or "")
        given = settings.token.get_secret_value().strip() if settings.token else ""
        token = given or logins.kept(self._where)
        if not re.fullmatch(r"[\w-]+", token, re.ASCII):
            raise ConfigError(
                "MOOT_URL is set, so run `moot login`, or MOOT_TOKEN must hold a token. "
                "`moot token create NAME` makes one, where the server runs."
            )
        self._vault = vault
        self._http = httpx2.Client(
            base_url=self._where + wire.PREFIX,
            headers={"Authorization": f"Bearer {token}", wire.FORMAT_HEADER: str(FORMAT)},
            timeout=TIMEOUT,
        )
        self._met = False
        self._heard = 0.0

    @functools.cached_property
    def user(self) -> str:
        return self._get(wire.Member, "/me").name

    def offers(self) -> list[Offer]:
        return self._get(list[Offer], "/offers")

    def status(self) -> Status:
        return self._get(Status, "/status")

    def submit(self, submission: Submission) -> Run:
        key = secrets.token_hex(16)
        if snapshot := submission.snapshot:
            theirs = self._get(list[str], f"{_project(snapshot.project)}/snapshots")
            try:
                self._upload(snapshot, submission.remote, theirs)
                return self._post(Run, "/runs", submission, key)
            except InputError as error:
                # Of several servers, the one that was asked may hold trees that the next lacks.
                if isinstance(error, wire.TooLarge):
                    raise
                self._upload(snapshot, submission.remote, [])
        return self._post(Run, "/runs", submission, key)

    def run(self, name: str) -> Run:
        return self._get(Run, self._path(name))

    def runs(
        self, limit: int = 20, before: float | None = None, **filters: Unpack[Filters]
    ) -> list[ListedRun]:
        found: list[ListedRun] = []
        while len(found) < limit:
            count = min(limit - len(found), wire.MAX_PAGE)
            page = self._get(wire.Page, "/runs", limit=count, before=before, **filters)
            found += page.runs
            if (before := page.next) is None:
                break
        return found

    def follow(self, run_id: str) -> Iterator[Event]:
        after, seen = "", None
        while True:
            for attempt in self._patiently():
                with attempt:
                    for event in self._stream(run_id, after):
                        after, seen = event.id, event.run or seen
                        yield event
            if at_rest(self.run(run_id), seen):
                return

    def report(self, name: str) -> Report:
        return self._get(Report, f"{self._path(name)}/report")

    def input(self, run_id: str) -> str:
        return self._fetch(f"{self._path(run_id)}/input").text

    def exchanges(self, run_id: str) -> Iterator[Exchange]:
        with self._request("GET", f"{self._path(run_id)}/exchanges") as response:
            for event in httpx2.EventSource(response, max_event_size=None):
                yield self._parse(Exchange, event.data)

    def resume(self, name: str, budget: Budget | None = None) -> Run:
        return self._post(Run, f"{self._path(name)}/resume", budget or Budget())

    def answer(self, name: str, text: str, pause: str = "") -> Run:
        return self._post(Run, f"{self._path(name)}/answer", wire.Answer(text=text, pause=pause))

    def cancel(self, name: str) -> Run:
        return self._post(Run, f"{self._path(name)}/cancel")

    def interrupt(self, name: str) -> None:
        self.cancel(name)

    def left_open(self, project: str, branch: str) -> list[Finding]:
        return self._get(wire.LeftOpen, f"{_project(project)}/findings", branch=branch).findings

    def entries(self, name: str) -> list[Entry]:
        return self._get(list[Entry], f"{self._path(name)}/entries")

    def dismissals(self, project: str) -> list[Dismissal]:
        return self._get(list[Dismissal], f"{_project(project)}/dismissals")

    def dismiss(self, name: str, finding_id: str, reason: str | None) -> Finding:
        wish = wire.Dismiss(finding=finding_id, reason=reason)
        return self._post(Finding, f"{self._path(name)}/dismiss", wish)

    def receipts(self, project: str) -> list[Receipt]:
        return self._get(list[Receipt], f"{_project(project)}/receipts")

    def keep_escapes(self, project: str, found: Escapes) -> Escapes:
        return self._post(Escapes, f"{_project(project)}/escapes", found)

    def mark_applied(self, name: str, digest: str) -> None:
        self._post(Run, f"{self._path(name)}/applied", wire.Applied(digest=digest))

    def close(self) -> None:
        self._http.close()

    def _path(self, name: str) -> str:
        name = name.strip()
        if name.lower() == "last":
            name = next((run.id for run in last_run(self, self._here())), name)
        if not (name.isascii() and name.isalnum()):
            raise NotFound(f"There is no run {name!r}; `moot runs` lists them.")
        return f"/runs/{name}"

    def _upload(self, snapshot: Snapshot, remote: str, theirs: list[str]) -> None:
        home = f"{_project(snapshot.project)}/snapshots"
        if {snapshot.tree, snapshot.base_tree} <= set(theirs):
            return
        since = None
        if shared := [tree for tree in theirs if self._vault.holds(tree)]:
            base = snapshot.base_tree if snapshot.base_tree in shared else shared[0]
            since = snapshot.but(tree=shared[0], base_tree=base)
        # Through a file, so that its size is known and the server can refuse it unread.
        with tempfile.TemporaryFile() as pack:
            pack.writelines(self._vault.pack(snapshot, since))
            path = f"{home}/{snapshot.tree}/{snapshot.base_tree}"
            for attempt in self._patiently():
                pack.seek(0)
                with attempt, self._request("PUT", path, content=pack, params={"remote": remote}):
                    pass

    def _stream(self, run_id: str, after: str) -> Iterator[Event]:
        path, headers = f"{self._path(run_id)}/events", {"Last-Event-ID": after}
        with self._request("GET", path, headers=headers, timeout=STREAM_TIMEOUT) as response:
            for event in httpx2.EventSource(response, max_event_size=None):
                self._heard = time.monotonic()
                if event.event == "end":
                    return
                if event.event == "message":
                    yield self._parse(Event, event.data)
        raise ServerUnavailable(f"The server at {self._where} broke off the run's events.")

    def _get(self, shape: type[T], path: str, **query: Any) -> T:
        given = {name: value for name, value in query.items() if value is not None}
        return self._parse(shape, self._fetch(path, params=given).content)

    def _fetch(self, path: str, **options: Any) -> httpx2.Response:
        for attempt in self._patiently():
            with attempt, self._request("GET", path, **options) as response:
                response.read()
        return response

    def _post(self, shape: type[T], path: str, body: Record | None = None, key: str = "") -> T:
        """Sent again only if it surely had no effect, or if the server knows it by its `key`."""
        content = body.model_dump_json() if body else ""
        headers = {"Content-Type": "application/json"} | ({wire.KEY_HEADER: key} if key else {})
        try:
            for attempt in self._patiently() if key else self._patiently(wire.TooMany):
                with attempt, self._request("POST", path, content=content, headers=headers) as sent:
                    answer = sent.read()
        except ServerUnavailable as error:
            raise ServerUnavailable(
                f"{error} `moot runs` shows whether the request took effect."
            ) from error
        return self._parse(shape, answer)

    def _patiently(self, *passing: type[MootError]) -> tenacity.Retrying:
        """Wait out a break. A server that has never answered is a wrong address, not a break."""

        def hopeless(state: tenacity.RetryCallState) -> bool:
            silence = time.monotonic() - max(state.start_time, self._heard)
            return not self._met or silence > PATIENCE_SECONDS

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(passing or (ServerUnavailable, wire.TooMany)),
            wait=tenacity.wait_random(RETRY_SECONDS, 2 * RETRY_SECONDS),
            stop=hopeless,
            reraise=True,
        )

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        with _reaching(self._where), self._http.stream(method, path, **options) as response:
            self._met |= response.is_success or response.status_code == 429
            if not response.is_success:
                raise _refusal(self._where, response)
            wire.check_fit(str(FORMAT), response.headers.get(wire.FORMAT_HEADER, ""))
            yield response

    def _parse(self, shape: type[T], content: bytes | str) -> T:
        try:
            return TypeAdapter(shape).validate_json(content)
        except ValidationError:
            raise ConfigError(
                f"The answer from {self._where} is not one that this Moot can read. Check "
                "MOOT_URL, and that both sides run the same release."
            ) from None


class SigningIn:
    """The two calls that need no token."""

    def __init__(self, url: str) -> None:
        self.where = _address(url)

    def link(self, port: int, challenge: str) -> str:
        """It is tried first, so that a server which signs nobody in says so in the terminal."""
        path = f"/signin?port={port}&challenge={challenge}"
        self._call("GET", path)
        return self.where + path

    def redeem(self, forge: str, code: str, verifier: str) -> wire.Login:
        body = wire.Redeem(code=code, verifier=verifier).model_dump()
        answer = self._call("POST", f"/signin/{quote(forge, safe='')}/token", json=body)
        return wire.Login.model_validate_json(answer.content)

    def _call(self, method: str, path: str, **options: Any) -> httpx2.Response:
        with _reaching(self.where):
            response = httpx2.request(method, self.where + path, timeout=TIMEOUT, **options)
        if response.is_error:
            raise _refusal(self.where, response)
        wire.check_fit(str(FORMAT), response.headers.get(wire.FORMAT_HEADER, ""))
        return response


@contextmanager
def _reaching(where: str) -> Iterator[None]:
    try:
        yield
    except httpx2.RequestError as error:
        raise ServerUnavailable(
            f"Cannot reach the server at {where}: {str(error).rstrip('.') or 'timed out'}"
            ". Check that `moot serve` is running, and that MOOT_URL is right."
        ) from error


def _refusal(where: str, response: httpx2.Response) -> MootError:
    code = response.status_code
    try:
        detail = wire.Problem.model_validate_json(response.read()).error
    except ValidationError:
        remedy = "See the server's log." if code >= 500 else "Check MOOT_URL."
        detail = f"{where} answered {code} {response.reason_phrase}. {remedy}"
    if code in (502, 503, 504):
        return ServerUnavailable(detail)
    return {status: kind for kind, status in wire.STATUS.items()}.get(code, MootError)(detail)


def _address(text: str) -> str:
    try:
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not (url.userinfo or url.query):
            return str(url).rstrip("/")
    except httpx2.InvalidURL:
        pass
    # The text is not quoted: it may be the sign-in link, which holds a token.
    raise ConfigError(
        "MOOT_URL must look like https://HOST or http://127.0.0.1:8700, with the token in "
        "MOOT_TOKEN."
    )


def _project(project: str) -> str:
    return f"/projects/{quote(project, safe='')}"
