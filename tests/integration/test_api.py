"""What the HTTP API refuses, and what it costs, against a real server."""

import contextlib
import json
import os
import re
import time

import httpx2
import pytest
from fastapi.routing import iter_route_contexts
from pydantic import SecretStr

from moot.clients import wire
from moot.clients.base import Submission
from moot.clients.connect import connect, open_vault
from moot.server.app import create_app
from moot.server.tokens import Tokens
from moot_orchestrator import VERSION
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError, Conflict, InputError, NotFound
from moot_orchestrator.records import Offer, Pause, Question, Run, Seat, Step, Usage
from moot_orchestrator.store.sqlite import SqliteStore
from tests.support.cli import Moot
from tests.support.cluster import until
from tests.support.server import Server

AGENT = "def reply(step, prompt): time.sleep(100)"
JSON = {"Content-Type": "application/json"}
TREES = f"{'a' * 40}/{'b' * 40}"


@pytest.fixture
def moot(tmp_path):
    with contextlib.closing(Moot(tmp_path)) as moot:
        yield moot


@pytest.fixture
def server(moot):
    moot.script(AGENT)
    with Server(moot, "--max-upload", "1", "--sandbox", "none") as server:
        yield server


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """One server for the tests that leave nothing on it."""
    with (
        contextlib.closing(Moot(tmp_path_factory.mktemp("idle"))) as moot,
        Server(moot, "--max-upload", "1", fresh=True) as server,
    ):
        yield server


@pytest.fixture
def settings(moot, server):
    return Settings(state_dir=moot.state, url=server.url, token=SecretStr(server.tokens["ann"]))


@pytest.fixture
def client(settings):
    with contextlib.closing(connect(settings)) as client:
        yield client


def files(server):
    return {p: p.stat().st_size for p in (server.state / "snapshots").rglob("*") if p.is_file()}


def test_every_route_but_health_and_sign_in_needs_a_token(idle):
    server = idle
    routes = [
        (method, re.sub(r"\{\w+\}", "last", route.path))
        for route in iter_route_contexts(create_app(None).routes)
        for method in route.methods
    ]
    assert {("GET", "/metrics"), ("GET", "/api/v1/openapi.json"), ("GET", "/")} < set(routes)
    wrong = [{}, {"Authorization": "Bearer moot_0"}, {"Cookie": "moot_token=moot_0"}]
    wrong += [{"Authorization": server.tokens["ann"]}, {"Accept": "text/html"}]
    let_in = {
        path
        for method, path in routes
        for headers in wrong
        if server.http.request(method, path, headers=headers, content="{").status_code != 401
    }
    signing = {
        "/signin",
        "/signout",
        *(f"/signin/last{rest}" for rest in ("", "/callback", "/token")),
    }
    assert let_in == {"/healthz", "/hooks/last", *signing}  # A webhook has its signature.
    assert server.http.get("/healthz").text == "ok\n"
    document = server.api("GET", "/openapi.json").json()
    assert document["paths"]["/api/v1/runs"]["post"]["security"] == [{"HTTPBearer": []}]


def test_the_link_signs_in_with_a_cookie_that_other_sites_cannot_use(idle, request):
    server = idle
    request.addfinalizer(server.http.cookies.clear)
    assert server.http.get("/signin?token=moot_0").status_code == 401
    answer = server.http.get(server.link)
    assert (answer.status_code, answer.headers["location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=lax"} < set(answer.headers["set-cookie"].split("; "))
    me = server.http.get("/api/v1/me")
    assert (me.json()["name"], me.json()["admin"]) == ("owner", True)
    assert "default-src 'none'" in me.headers["content-security-policy"]
    assert "unsafe" not in me.headers["content-security-policy"]

    def cancel(**headers):
        return server.http.post("/api/v1/runs/last/cancel", headers=headers).status_code

    assert [cancel(), cancel(Origin="null"), cancel(Origin="http://127.0.0.1:1")] == [403] * 3
    assert cancel(Origin=server.url) == 404
    assert server.link.partition("=")[2] not in server.log.read_text()

    proxied = {"Host": "moot.invalid", "Origin": "https://moot.invalid"}
    answer = server.http.post("/signin", json={"token": server.tokens["ann"]}, headers=proxied)
    assert "Secure" in answer.headers["set-cookie"].split("; ")


def test_an_upload_holds_only_what_the_server_lacks(moot, server, settings, client):
    def submit():
        snapshot = freeze(open_vault(settings), moot.repo.path).snapshot
        before = sum(files(server).values())
        client.submit(Submission(flow="changeset", input="{}", snapshot=snapshot))
        return sum(files(server).values()) - before

    moot.repo.commit("Add data", {"data.bin": os.urandom(600_000)})
    moot.repo.write({"new.py": "x = 1\n"})
    assert submit() > 600_000
    assert submit() == 0
    moot.repo.write({"new.py": "x = 2\n"})
    assert 0 < submit() < 5_000

    before = files(server)
    moot.repo.commit("Add more", {"more.bin": os.urandom(3_000_000)})
    with pytest.raises(wire.TooLarge, match=r"1 MiB.*--max-upload"):
        submit()
    assert (files(server), len(client.runs())) == (before, 3)


def test_a_malformed_or_oversized_upload_is_refused_and_leaves_nothing(moot, idle):
    server, vault = idle, open_vault(Settings(state_dir=moot.state))
    snapshot = freeze(vault, moot.repo.path).snapshot
    pack, named = b"".join(vault.pack(snapshot)), f"{snapshot.tree}/{snapshot.base_tree}"
    before = files(server)
    for trees, content, code in [
        (named, b"", 422),
        (named, b"not a pack", 422),
        (named, pack[:-30], 422),
        (TREES, pack, 422),
        (f"--help/{snapshot.base_tree}", pack, 422),
        (named, bytes(2 << 20), 413),
        (named, (bytes(1 << 16) for _ in range(32)), 413),
    ]:
        answer = server.api("PUT", f"/projects/p/snapshots/{trees}", content=content)
        assert (answer.status_code, bool(answer.json()["error"])) == (code, True)
    assert files(server) == before
    assert not list((server.state / "snapshots/tmp").iterdir())
    assert server.api("GET", "/projects/p/snapshots").json() == []


def test_a_submission_names_neither_its_user_nor_code_nor_a_path(moot, server):
    ran = moot.folder / "ran"
    flow = moot.folder / "flow.py"
    flow.write_text(f"open({str(ran)!r}, 'w')\ndef flow(request): pass\n")
    unsent = {"tree": "a" * 40, "base_tree": "a" * 40, "project": "p"}
    for fields in [
        *({"flow": name} for name in (str(flow), f"{flow}:flow", "os:system", "unknown", "")),
        {"input": "not JSON"},
        {"title": "x" * 2000},
        {"snapshot": unsent},
        {"snapshot": unsent | {"tree": "../format"}},
        {"snapshot": unsent | {"project": "../p"}},
        {"budget": "much"},
        {"notes": ["x" * 1000] * 21},
        {"title": "\ud800"},
        {"input": '"\ud800"'},
    ]:
        body = json.dumps({"flow": "decide", "input": "{}"} | fields)
        answer = server.api("POST", "/runs", content=body, headers=JSON)
        assert (answer.status_code, bool(answer.json()["error"])) == (422, True), fields
    for body, headers in [("{", JSON), ("{}", {"Content-Type": "text/plain"})]:
        answer = server.api("POST", "/runs", content=body, headers=headers)
        assert "Content-Type: application/json" in answer.json()["error"]
    assert (ran.exists(), list(server.store.runs())) == (False, [])

    body = {"flow": "changeset", "input": "{}", "user": "root", "id": "../x"}
    run = server.api("POST", "/runs", json=body).json()
    assert (run["user"], run["id"].isalnum()) == ("ann", True)
    until(lambda: server.store.run(run["id"]).state == "crashed")
    assert "crashed" in server.http.get("/runs/last", headers=server.auth()).text
    assert server.api("POST", "/runs/last/answer", json={"text": "x" * 2**20}).status_code == 413


def test_runs_are_paged_and_filtered_without_loss(server, client):
    now = time.time()
    for n in reversed(range(450)):
        wrong_clock = now + (n % 3 - 1) * 1e7
        facts = {"user": "ab"[n % 2], "created": wrong_clock, "state": "finished"}
        server.store.create(Run(id=f"{n:012x}", flow="plan", version=VERSION, **facts), "{}")
    assert [int(run.id, 16) for run in client.runs(1000)] == list(range(450))
    assert [int(run.id, 16) for run in client.runs(210, user="b")] == list(range(1, 420, 2))
    assert (client.runs(status="running"), len(client.runs(3, status="Finished"))) == ([], 3)
    with pytest.raises(InputError, match="APPROVED"):
        client.runs(status="green")
    assert server.api("GET", "/runs?limit=201").status_code == 422
    for name in ("last", "0", "../me", ""):
        with pytest.raises(NotFound):
            client.run(name)
    metrics = server.http.get("/metrics", headers=server.auth()).text
    assert 'moot_runs{state="finished"} 450.0\n' in metrics


def test_more_watchers_than_threads_all_see_the_same_events(moot, server):
    run = moot("review", "--seats", "a", "--detach").out.strip()
    path = f"/api/v1/runs/{run}/events"
    with contextlib.ExitStack() as stack:
        streams = [
            stack.enter_context(server.http.stream("GET", path, headers=server.auth()))
            for _ in range(60)
        ]
        until(lambda: server.watchers() == 60)
        streams.pop().close()
        until(lambda: server.watchers() == 59)
        assert server.api("POST", f"/runs/{run}/cancel").status_code == 200
        seen = [[e for e in httpx2.EventSource(s) if e.event != "heartbeat"] for s in streams]
    assert all(events == seen[0] for events in seen)
    assert seen[0][-1].event == "end"
    until(lambda: not server.watchers())
    rest = server.api("GET", f"/runs/{run}/events", headers={"Last-Event-ID": seen[0][0].id})
    assert next(iter(httpx2.EventSource(rest))) == seen[0][1]


def test_an_answer_to_a_question_that_has_passed_is_refused(server, client):
    pause = Pause(id="second", key="k", question="Go on?")
    facts = {"user": "ann", "created": time.time(), "state": "paused", "pause": pause}
    server.store.create(Run(id="a", flow="panel", version=VERSION, **facts), "{}")
    with pytest.raises(Conflict, match="asks another"):
        client.answer("a", "yes", "first")


def test_the_page_of_a_run_whose_process_died_says_so(server):
    server.store.create(Run(id="a", flow="plan", created=time.time(), version=VERSION), "{}")
    assert (
        "The process that ran it is gone" in server.http.get("/runs/a", headers=server.auth()).text
    )


def test_a_name_has_one_token_and_is_plain(tmp_path):
    with contextlib.closing(SqliteStore(tmp_path / "moot.db")) as store:
        tokens = Tokens(store)
        tokens.create("ann")
        with pytest.raises(Conflict, match="revoke"):
            tokens.create("ANN")
        with pytest.raises(InputError, match="letters"):
            tokens.create("ann\x1b[2J")
        with pytest.raises(NotFound, match="token list"):
            tokens.revoke("nobody")


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("http://127.0.0.1:8700", "", "MOOT_TOKEN must hold a token"),
        ("127.0.0.1:8700", "moot_0", "MOOT_URL must look like"),
        ("http://127.0.0.1:8700/signin?token=moot_0", "moot_0", "MOOT_URL must look like"),
    ],
)
def test_a_malformed_address_or_token_names_the_cause(tmp_path, url, token, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        connect(Settings(state_dir=tmp_path, url=url, token=SecretStr(token)))
    assert "moot_0" not in str(raised.value)


def test_spend_is_charted_by_day_and_user_and_an_unknown_price_is_not_guessed(server):
    for days_ago, user, price in [(0, "ann", 2.5), (0, "bob", None), (3, "ann", 1), (40, "bob", 9)]:
        created = time.time() - days_ago * 86400
        run = Run(id=f"{user}{days_ago}", flow="plan", user=user, created=created, version=VERSION)
        server.store.create(run.but(state="finished"), "{}")
        facts = dict.fromkeys(("id", "key", "digest", "role", "seat", "agent"), "a")
        step = Step(**facts, generation=0, state="done", usage=Usage.measured(10, 0, price))
        question = Question(
            key="a", role="a", seat=Seat(name="a", agent=Offer(name="a")), prompt="", reply=""
        )
        server.store.update(run.but(state="finished"), [(step, question)])
    page = server.http.get("/seats", headers=server.auth()).text
    assert re.findall(r"<title>[\d-]+: (.*?)<", page) == ["$1.00", "at least $2.50"]
    assert re.findall(r'(?s)user=(\w+)&.*?"number">(.*?)<', page) == [
        ("ann", "$3.50"),
        ("bob", "cost unknown"),
    ]


def test_a_client_and_a_server_that_do_not_fit_say_which_to_upgrade(moot, server):
    for theirs, older in (("2", "client"), ("10", "server")):
        answer = server.api("GET", "/me", headers={wire.FORMAT_HEADER: theirs})
        assert f"upgrade the {older}" in answer.json()["error"]
    review = {"flow": "changeset", "input": '{"dismissed":[],"earlier":null}'}
    assert "upgrade the client" in server.api("POST", "/runs", json=review).json()["error"]
    with pytest.raises(ConfigError, match="upgrade the server"):
        wire.check_fit("3", "")
