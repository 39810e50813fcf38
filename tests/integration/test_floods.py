"""What a server does with input that is built to cost much, and with senders who take too much."""

import asyncio
import contextlib
import json
import socket
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi.routing import iter_route_contexts
from hypothesis import given, seed
from hypothesis import strategies as st
from pydantic import SecretStr

import moot
from moot.clients import remote, wire
from moot.clients.base import Submission
from moot.clients.connect import JOBS, connect, open_runner, open_vault
from moot.clients.direct import DirectClient
from moot.server import api, bodies, shares
from moot.server.app import ApiServer, create_app, listen
from moot.server.state import ServerState
from moot_orchestrator import VERSION
from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.config.schema import Config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine import inputs, local, registry
from moot_orchestrator.errors import Conflict, InputError
from moot_orchestrator.flows.common.replies import Defence
from moot_orchestrator.records import Run
from tests.support.cluster import until
from tests.support.repos import Repo

POST = "POST /api/v1/runs HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"


class Site:
    """A real server in a thread, so that a test can lower its limits."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        settings = Settings(state_dir=folder / "server", user="owner")
        self.state = ServerState(open_runner(settings, Config()), open_vault(settings), 8 << 20)
        self.store = self.state.runner.store
        self.tokens = {name: self.state.tokens.create(name) for name in ("ann", "bob")}
        listener = stack.enter_context(listen("127.0.0.1", 0))
        self.address = listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self.server = ApiServer(self.state)
        thread = threading.Thread(target=self.server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, self.server, "should_exit", True)
        self.http = stack.enter_context(httpx2.Client(timeout=60, trust_env=False))
        until(lambda: self.server.started)

    def api(self, method, path, user="ann", **options):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        headers["Content-Type"] = "application/json"
        return self.http.request(method, f"{self.url}/api/v1{path}", headers=headers, **options)

    def sent(self, head="", body=b"", whole=True):
        """A connection on which ann has sent this much."""
        connection = self._stack.enter_context(socket.create_connection(self.address, 60))
        rest = f"Authorization: Bearer {self.tokens['ann']}\r\n\r\n" if head and whole else ""
        connection.sendall(f"{head}{rest}".encode() + body)
        return connection

    def client(self):
        token = SecretStr(self.tokens["ann"])
        self.settings = Settings(state_dir=self.folder / "client", url=self.url, token=token)
        return self._stack.enter_context(contextlib.closing(connect(self.settings)))


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path, stack)


@contextlib.contextmanager
def within(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


def asking(request):
    moot.ask(request.seats[0], "Is it so?", Defence, key="one")


def closed(connection):
    with contextlib.suppress(ConnectionError):
        while connection.recv(1 << 20):
            pass
    return True


def test_every_route_that_takes_json_counts_its_values_and_limits_its_size():
    routes = [
        r for r in iter_route_contexts(create_app(None).routes) if getattr(r, "body_field", 0)
    ]
    assert len(routes) > 5
    for route in routes:
        assert isinstance(route.original_route, bodies.CountingRoute), route.path
        assert route.max_body_size, route.path


@pytest.mark.parametrize("item", ["1", "[]", '{"":[1]}'])
def test_a_body_of_many_values_is_refused_in_a_small_multiple_of_its_size(site, item):
    many = f"[{','.join([item] * (600_000 // (len(item) + 1)))}]"
    assert site.api("POST", "/runs", content="{}").status_code == 422
    for path, body in [
        ("/runs", f'{{"flow": "plan", "input": "{{}}", "notes": {many}}}'),
        ("/runs", f'{{"flow": "plan", "input": "{{}}", "ignored": {many}}}'),
        ("/runs", json.dumps({"flow": "plan", "input": many})),
        *((f"/runs/last/{verb}", many) for verb in ("answer", "resume", "applied", "dismiss")),
    ]:
        content = body.encode()
        with within(10 * len(content)):
            answer = site.api("POST", path, content=content)
        assert (answer.status_code, "JSON values" in answer.json()["error"]) == (422, True)
    assert not list(site.store.runs())


def test_json_is_read_as_users_save_it_or_the_cause_is_named(site):
    body = json.dumps({"flow": "decide", "input": "{}"})
    assert site.api("POST", "/runs", content=body.encode("utf-8-sig")).status_code == 201
    for content in (body.encode("utf-16"), "[" * 400, '{"budget": {"max_cost": NaN}}'):
        assert "not JSON in UTF-8" in site.api("POST", "/runs", content=content).json()["error"]


def test_nothing_large_gets_into_the_record_that_every_list_shows(site):
    large = "x" * api.MAX_RECORD
    for fields in ({"allow": [large]}, {"environment": {"setup": large}}):
        answer = site.api("POST", "/runs", json={"flow": "plan", "input": "{}"} | fields)
        assert "Beside its input" in answer.json()["error"]


@seed(1)
@given(
    st.recursive(
        st.none() | st.text('\\",[{a'),
        lambda inner: st.lists(inner) | st.dictionaries(st.text('\\",[{a'), inner),
    ),
    st.integers(0, 40),
)
def test_values_are_counted_outside_strings_wherever_a_chunk_ends(value, shift):
    def weight(part):
        if not isinstance(part, list | dict):
            return 0
        inner = part.values() if isinstance(part, dict) else part
        own = bodies.OBJECT_WEIGHT if isinstance(part, dict) else bodies.LIST_WEIGHT
        return own + max(len(part) - 1, 0) + sum(map(weight, inner))

    text = b" " * (bodies._CHUNK - shift) + json.dumps(value).encode()
    assert bodies.count_values(text) == weight(value)


def test_the_densest_diff_is_not_too_dense():
    blank = Hunk(old_start=1, new_start=1, lines=("+",) * 200_000)
    tiny, short = (blank.but(lines=(*[row] * 3, "+", *[row] * 3)) for row in (" ", " x = f(y, z)"))
    for hunks in ([blank], [tiny] * 3000, [short] * 20_000):
        bodies.check_document(FileChange(path="a", hunks=hunks).model_dump_json().encode(), "It")


def test_a_flow_stops_reading_its_input_at_the_first_bad_item():
    hunk = {"old_start": 1, "new_start": 1, "lines": [1] * 10_000}
    change = {"files": [{"path": "a", "hunks": [hunk] * 2}], "snapshot": {}}
    request = {"change": change, "panel": [{}] * 10_000}
    with pytest.raises(InputError, match=r"does not fit its flow \(change.snapshot.tree: Field"):
        registry.load("changeset").call(json.dumps(request))
    with pytest.raises(InputError, match="it has 10,002 faults"):
        inputs.read(registry.Request, json.dumps(dict.fromkeys(range(10_000))))


def test_a_request_that_stalls_or_trickles_is_ended(site, monkeypatch):
    monkeypatch.setattr(shares, "PATIENCE_SECONDS", 0.5)
    site.server.config.timeout_keep_alive = 0.5
    silent, half = site.sent(), site.sent(POST, whole=False)
    again = site.sent("GET /healthz HTTP/1.1\r\nHost: a\r\n")
    assert b" 200 " in again.recv(1000)
    again.sendall(b"G")
    stalled, slow = (site.sent(f"{POST}Content-Length: 100000\r\n", b"{") for _ in range(2))
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(600):
            slow.sendall(b" ")
            time.sleep(0.1)
    assert b" 408 " in stalled.recv(1000)
    assert all(map(closed, (silent, half, again, stalled)))


def test_an_answer_that_is_not_read_is_given_up_but_a_quiet_stream_is_not(site, monkeypatch):
    monkeypatch.setattr(shares, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(shares, "MAX_WORKING", 1)
    monkeypatch.setattr(site.state.runner, "abandoned", lambda run: False)
    run, large = Run(id="a", flow="plan", created=0, version=VERSION), "0123456789" * 3_000_000
    site.store.create(run, large)
    stream = site.sent("GET /api/v1/runs/a/events HTTP/1.1\r\nHost: a\r\nConnection: close\r\n")
    until(lambda: site.state.feeds.watchers)
    unread = site.sent("GET /api/v1/runs/a/input HTTP/1.1\r\nHost: a\r\n")
    assert b" 200 " in unread.recv(100)
    assert site.api("GET", "/me").status_code == 200  # It had to wait for the one before.
    with unread.makefile("rb") as rest, contextlib.suppress(ConnectionError):
        assert len(rest.read()) < len(large)
    monkeypatch.setattr(shares, "PATIENCE_SECONDS", 30)
    assert site.api("GET", "/runs/a/input").text == large
    site.store.update(run.but(state="finished"))
    with stream.makefile("rb") as events:
        assert b"event: end" in events.read()


def test_a_member_past_the_rate_is_refused_and_others_are_not(site, monkeypatch):
    monkeypatch.setattr(shares, "BURST", 3)
    monkeypatch.setattr(shares, "RATE", 0.001)
    answers = [site.api("GET", "/me") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert answers[-1].headers["retry-after"] == "1"
    assert site.api("GET", "/me", "bob").status_code == 200
    assert {site.http.get(f"{site.url}/healthz").status_code for _ in range(5)} == {200}
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0)
    with pytest.raises(wire.TooMany, match="ann sends more than"):
        site.client().runs()


def test_open_requests_are_limited_and_a_slow_body_holds_no_thread(site, monkeypatch):
    monkeypatch.setattr(shares, "MAX_OPEN", 3)
    monkeypatch.setattr(shares, "MAX_WORKING", 1)
    head = f"{POST}Content-Length: 9\r\nExpect: 100-continue\r\n"
    held = [site.sent(head) for _ in range(3)]
    assert all(b" 100 " in connection.recv(1000) for connection in held)
    assert "ann has 3 requests open" in site.api("GET", "/me").json()["error"]
    assert site.api("GET", "/me", "bob").status_code == 200
    held[0].close()
    until(lambda: site.api("GET", "/me").status_code == 200)


def test_a_members_slow_requests_leave_threads_for_the_others(site, monkeypatch):
    go, inside = threading.Event(), []
    monkeypatch.setattr(site.state.runner, "offers", lambda: [inside.append(1), go.wait(60)][:0])
    with ThreadPoolExecutor(50) as pool:
        slow = [pool.submit(site.api, "GET", "/offers") for _ in range(50)]
        until(lambda: len(site.server.server_state.tasks) == 50)
        until(lambda: len(inside) >= shares.MAX_WORKING)
        assert site.api("GET", "/runs", "bob").status_code == 200
        assert len(inside) == shares.MAX_WORKING
        go.set()
    assert {request.result().status_code for request in slow} == {200}


def test_large_bodies_are_read_two_at_a_time():
    async def flood():
        share, read, go = shares.Share(), [0] * 5, asyncio.Event()

        async def app(scope, receive, send):
            while read[scope["n"]] < 4:
                await receive()
                read[scope["n"]] += 1
            await go.wait()

        async def receive():
            return {"body": bytes(shares.LARGE_BYTES + 1), "more_body": True}

        scopes = [{"method": "POST", "n": n} for n in range(5)]
        done = asyncio.gather(
            *(shares.Exchange(share, receive, None).serve(app, s) for s in scopes)
        )
        await asyncio.sleep(0.01)
        assert read == [4, 4, 1, 1, 1]
        go.set()
        await done
        assert read == [4] * 5

    with ThreadPoolExecutor(1) as pool:  # This thread may have a browser's event loop.
        pool.submit(asyncio.run, flood()).result()


def test_one_members_200_runs_do_not_starve_another(site, monkeypatch):
    runner, order, ends = site.state.runner, [], threading.Semaphore(0)

    def perform(run, step, stop):
        order.append(run.user)
        while not (ends.acquire(timeout=0.05) or stop.is_set()):
            pass
        return step.failed("refused", "No."), []

    def submission():
        seat = {"name": "a", "agent": {"name": "a"}}
        return {"flow": "asking", "input": json.dumps({"text": "", "seats": [seat]})}

    monkeypatch.setattr(runner._performer, "perform", perform)
    monkeypatch.setattr(local, "MAX_RUNS", 200)
    monkeypatch.setattr(registry, "names", lambda: ["asking"])
    monkeypatch.setattr(registry, "load", lambda name: registry.Flow.of(name, asking))
    client = DirectClient(runner, "ann")
    for _ in range(200):
        client.submit(Submission(**submission()))
    with pytest.raises(Conflict, match="ann has 200 runs going"):
        client.submit(Submission(**submission()))
    until(lambda: len(order) == JOBS)
    assert site.api("POST", "/runs", "bob", json=submission()).status_code == 201
    until(lambda: "bob" in runner._slots._waiting)
    ends.release()
    until(lambda: len(order) > JOBS)
    assert order == ["ann"] * JOBS + ["bob"]


def test_a_client_waits_out_a_refusal_and_starts_its_run_once(site, tmp_path, monkeypatch):
    opened, seen = shares.Shares.opened, []

    def every_other(self, sender):
        seen.append(sender)
        if len(seen) % 2:
            raise wire.TooMany("Not now.")
        return opened(self, sender)

    monkeypatch.setattr(shares.Shares, "opened", every_other)
    monkeypatch.setattr(remote, "RETRY_SECONDS", 0.01)
    client, repo = site.client(), Repo(tmp_path / "repo")
    repo.commit("Start", {"a.py": "a = 1\n"})
    repo.write({"a.py": "a = 2\n"})
    snapshot = freeze(open_vault(site.settings), repo.path).snapshot
    run = client.submit(Submission(flow="changeset", input="{}", snapshot=snapshot))
    assert ([stored.id for stored in site.store.runs()], len(seen)) == ([run.id], 6)
