"""The command line and the Python API, through `moot serve`."""

import json
import os
import socket
import subprocess
import sys

import pytest

from moot.clients.base import Submission
from moot.clients.remote import RemoteClient
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config.settings import Settings
from tests.acceptance import test_diagnose
from tests.support.cluster import until
from tests.support.gate_faults import beside
from tests.support.server import Server

AGENT = """
def reply(step, prompt):
    while flag("hold"):
        time.sleep(0.1)
    if flag("fail"):
        sys.exit("out of order")
    if step["role"] == "review":
        assert "def mean" in open("app.py").read()
        return dict(findings=[claim("Divides by zero")])
    return dict(status="confirmed", reason="It does", groups=[])
"""
REVIEW = ("review", "--seats", "a")


def until_started(watcher):
    said = ""
    while "review/a: started" not in said:
        line = watcher.stderr.readline()
        assert line, said
        said += line


def test_a_review_is_run_read_and_dismissed_by_someone_who_has_only_a_token(moot):
    moot.script(AGENT)
    moot.env["MOOT_USER"] = "mallory"
    with Server(moot) as server:
        done = moot.json(*REVIEW)
        [finding] = done.report["findings"]
        assert (done.code, done.report["user"], finding["status"]) == (1, "ann", "confirmed")
        assert "review/a: done" in done.err
        assert not (moot.state / "moot.db").exists()

        moot("show", done.report["run"][:6], "--export", moot.folder / "out")
        assert "Divides by zero" in (moot.folder / "out/steps/review/a/reply.txt").read_text()
        assert moot.json("stats").report["seats"][0]["alone"] == 1
        assert len(moot.json("workers").report["workers"]) == bool(moot.cluster)

        bob = {"MOOT_TOKEN": server.tokens["bob"]}
        assert moot("dismiss", finding["id"], "--reason", "Never empty", env=bob).code == 0
        again = moot.json(*REVIEW)
        assert (again.code, again.report["findings"][0]["dismissed_by"]) == (0, "bob")
        assert [run["verdict"] for run in moot.json("runs").report] == ["APPROVED"] * 2


@pytest.mark.parametrize("moot", ["local"], indirect=True)
def test_only_its_owner_or_an_admin_controls_a_run(moot):
    moot.script(AGENT)
    moot.flag("hold")
    with Server(moot) as server:
        run = moot(*REVIEW, "--detach").out.strip()
        refused = moot("cancel", run, env={"MOOT_TOKEN": server.tokens["bob"]})
        assert (refused.code, "is ann's" in refused.err) == (2, True)
        for verb in ("resume", "answer", "applied"):
            body = {"text": "yes", "digest": "0"}
            assert server.api("POST", f"/runs/{run}/{verb}", "bob", json=body).status_code == 403
        assert server.api("GET", f"/runs/{run}", "bob").json()["state"] == "running"

        cancelled = server.api("POST", f"/runs/{run}/cancel", "root").json()
        assert cancelled["detail"] == "It was cancelled by root."
        moot.flag("hold", False)
        assert moot.json("resume", "last").report["verdict"] == "REVISE"


def test_a_paused_run_is_answered_and_its_patch_applied(local):
    file = test_diagnose.table(local, critique=test_diagnose.STUBBORN)
    with Server(local) as server:
        paused = local.json("diagnose", test_diagnose.PROBLEM, "--rounds", "1").report
        assert paused["state"] == "paused"
        stale = server.api("POST", "/runs/last/answer", json={"text": "A", "pause": "another"})
        assert stale.status_code == 409
        assert local("answer", "last", "b").code == 0
        assert (local("apply", "last").code, file.read_text()) == (0, test_diagnose.MENDED)
        assert local.json("show").report["outcome"]["revision"]["applied"]


def test_a_member_runs_no_command_on_a_server_that_has_no_sandbox(local):
    test_diagnose.table(local)
    ran = local.folder / "ran"
    with Server(local, "--sandbox", "none"):
        done = local("diagnose", test_diagnose.PROBLEM, "--test", f"touch {ran}")
    assert (done.code, "needs a sandbox" in done.out, ran.exists()) == (3, True, False)


def test_the_python_api_works_through_the_server(local):
    local.script(AGENT)
    program = """
import moot
with moot.start("changeset", seats="a") as run:
    print([step.state for step in run.watch() if step.role == "review"], run.wait().user)
"""
    with Server(local) as server:
        done = subprocess.run(
            [sys.executable, "-c", program],
            cwd=local.repo.path,
            env=local.env | {"PATH": server.env["PATH"]},
            capture_output=True,
            text=True,
        )
    assert done.stdout == "['queued', 'running', 'done'] ann\n", done.stderr


@pytest.mark.parametrize("moot", ["cluster"], indirect=True)
def test_a_watcher_sees_each_event_once_across_a_restart_which_drops_old_uploads(moot):
    moot.script(AGENT)
    moot.flag("hold")
    with Server(moot) as server:
        watcher = moot.start(*REVIEW)
        until_started(watcher)
        server.process.kill()
        server.stop()
        moot.flag("hold", False)
        until(lambda: next(server.store.runs()).state == "finished")
        old, recent = (server.state / "server/snapshots/trees").iterdir()
        os.utime(old, (0, 0))
        server.start()
        done = moot.wait(watcher)
        until(lambda: not old.exists())
        assert recent.exists()
    assert (done.code, "Divides by zero" in done.out) == (1, True)
    assert [done.err.count(f"review/a: {word}") for word in ("started", "done")] == [0, 1]


def test_stopping_a_local_server_leaves_its_runs_resumable(local):
    local.script(AGENT)
    local.flag("hold")
    with Server(local) as server:
        watcher = local.start(*REVIEW, "--format", "json")
        until_started(watcher)
        server.stop()
        assert next(server.store.runs()).detail == "It was interrupted."
        local.flag("hold", False)
        server.start()
        assert local.wait(watcher).report["state"] == "interrupted"
        assert local("resume", "last").code == 1


def test_a_token_is_printed_once_kept_hashed_and_stops_at_once_when_revoked(moot):
    moot.script(AGENT)
    moot.flag("hold")
    with Server(moot) as server:
        [token] = server.command("token", "create", "eve").stdout.splitlines()
        assert token[5:] not in json.dumps(server.store.items("tokens"))
        listed = server.command("token", "list").stdout
        assert (listed.split().count("admin"), "eve" in listed, token in listed) == (1, True, False)

        moot(*REVIEW, "--detach")
        run = next(server.store.runs()).id
        watcher = moot.start("watch", run, env={"MOOT_TOKEN": f"{token}\r\n"})
        until(server.watchers)
        assert server.command("token", "revoke", "Eve").returncode == 0
        server.tokens["eve"] = token
        assert server.api("GET", "/runs", "eve").status_code == 401
        stopped = moot.wait(watcher)
        assert (stopped.code, "revoked" in stopped.err) == (3, True)
        assert server.store.run(run).state == "running"


def test_an_address_where_no_server_runs_names_the_cause(local):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = local("runs", env={"MOOT_URL": url, "MOOT_TOKEN": "moot_0"})
    assert (done.code, "`moot serve` is running" in done.err) == (2, True)


def test_a_port_that_is_taken_is_reported(local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = local("serve", "--port", taken.getsockname()[1])
    assert (done.code, "--port" in done.err, done.out) == (2, True, "")


@pytest.mark.parametrize("moot", ["cluster"], indirect=True)
def test_a_clients_requests_may_each_reach_another_server(moot, monkeypatch):
    moot.script(AGENT)
    with Server(moot) as first:
        run = moot.json(*REVIEW).report["run"]
        second = beside(first, moot)
        settings = Settings(url=first.url, token=first.tokens["ann"])
        client = RemoteClient(settings, Vault(moot.state / "snapshots"))
        stored, send = client.run(run), client._request

        def spread(method, path, **options):
            return send(
                method, path if method == "GET" else f"{second.url}/api/v1{path}", **options
            )

        monkeypatch.setattr(client, "_request", spread)
        moot.repo.write({"notes.txt": "More\n"})
        snapshot = freeze(Vault(moot.state / "snapshots"), moot.repo.path).snapshot
        for each in (stored.snapshot, snapshot):
            again = Submission(flow="changeset", input=client.input(run), snapshot=each)
            assert client.submit(again).snapshot == each
        client.close()
        second.http.close()
        second.stop()
