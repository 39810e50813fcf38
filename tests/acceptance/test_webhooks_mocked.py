"""The server's way from a delivery to a status, on the mocks of GitHub and GitLab."""

import hmac
import json

import pytest

from tests.support.cli import BASE
from tests.support.cluster import until
from tests.support.github import MockGitHub
from tests.support.gitlab import MockGitLab
from tests.support.server import Server
from tests.support.webhooks import AGENT, BUGGY


def signed(event, sent):
    body = json.dumps(sent)
    signature = "sha256=" + hmac.new(b"dummy-secret", body.encode(), "sha256").hexdigest()
    return {"content": body, "headers": {"X-GitHub-Event": event, "X-Hub-Signature-256": signature}}


def delivery(kind, repository, number):
    if kind == "gitlab":
        sent = {"object_kind": "merge_request", "user": {"id": 2, "username": "maintainer"}}
        sent["project"] = {"path_with_namespace": repository}
        sent["object_attributes"] = {"iid": number, "action": "update"}
        return {"content": json.dumps(sent), "headers": {"X-Gitlab-Token": "dummy-secret"}}
    sent = {"action": "synchronize", "sender": {}, "repository": {"full_name": repository}}
    return signed("pull_request", sent | {"pull_request": {"number": number}})


def configure(local, kind, forge):
    local.configure(
        f'[forges.home]\nkind = "{kind}"\nurl = "{forge.url}"\ntoken_env = "TOKEN"\n'
        'secret_env = "SECRET"\nrepositories = ["*"]\ndashboard_url = "https://moot.invalid"'
    )
    local.keys |= {"TOKEN": forge.tokens["moot"], "SECRET": "dummy-secret"}


def test_a_bots_request_is_skipped_and_stays_pending(local):
    with MockGitHub() as forge:
        forge.author = {"login": "updater[bot]", "id": 9, "type": "Bot"}
        project = forge.project(local.folder / "work", BASE)
        number = project.open(BUGGY, user="author")
        head = project.head(number)
        configure(local, "github", forge)
        with Server(local) as server:
            server.http.post("/hooks/home", **delivery("github", project.name, number))
            until(lambda: project.status(head), 30)
            assert server.api("GET", "/runs").json()["runs"] == []
        status = project.status(head)
    assert (status["status"], "a bot opened it" in status["description"]) == ("pending", True)


@pytest.mark.parametrize(("kind", "mock"), [("github", MockGitHub), ("gitlab", MockGitLab)])
def test_a_request_is_gated_and_obeys_commands_in_a_thread(local, kind, mock):
    with mock() as forge:
        project = forge.project(local.folder / "work", BASE)
        number = project.open(BUGGY, user="author")
        head = project.head(number)
        local.script(AGENT, top='default_seats = ["a"]')
        configure(local, kind, forge)

        def deliver_until(*states):
            sent = server.http.post("/hooks/home", **delivery(kind, project.name, number))
            assert sent.json() == {"outcome": "accepted"}
            until(lambda: project.status(head) and project.status(head)["status"] in states, 30)

        with Server(local) as server:
            deliver_until("failure", "failed")
            project.say(number, "/moot ask Which input?", "maintainer", at=("app.py", 6))
            project.say(number, "/moot dismiss Never empty", "maintainer", at=("app.py", 6))
            deliver_until("success")
            until(lambda: '"replies":[]' in "".join(server.store.items("hook-open").values()), 30)
            origin = {"repository": project.name, "pull_request": number}
            flows = [
                run["flow"] for run in server.api("GET", "/runs", params=origin).json()["runs"]
            ]
        assert flows == ["explain", "changeset"]
        assert kind != "gitlab" or not forge.quick_actions
        assert "tried again" not in server.log.read_text()


def test_a_success_that_rests_on_a_dismissal_does_not_outlast_its_run(local):
    def deliver(state):
        server.http.post("/hooks/home", **delivery("github", project.name, number))
        until(lambda: project.status(head) and project.status(head)["status"] == state)

    with MockGitHub() as forge:
        project = forge.project(local.folder / "work", BASE)
        head = project.head(number := project.open(BUGGY, user="author"))
        local.script(AGENT, top='default_seats = ["a"]')
        configure(local, "github", forge)
        with Server(local) as server:
            deliver("failure")
            project.say(number, "/moot dismiss Never empty", "maintainer", at=("app.py", 6))
            deliver("success")
            assert "deleted: 1" in server.command("prune", "--days", "0").stdout
            deliver("error")


def test_a_merge_group_gets_the_worst_status_of_the_requests_that_it_holds(local):
    def reaches(commit, state):
        until(lambda: project.status(commit) and project.status(commit)["status"] == state)

    with MockGitHub() as forge:
        project = forge.project(local.folder / "work", BASE)
        good, bad, behind = (project.open(f) for f in ({"a.py": "a = 1\n"}, BUGGY, {"b.py": "\n"}))
        local.script(AGENT, top='default_seats = ["a"]')
        configure(local, "github", forge)
        with Server(local) as server:
            reaches(project.head(good), "success")
            sent = {"action": "checks_requested", "repository": {"full_name": project.name}}
            sent |= {"sender": {}, "merge_group": (group := forge.enqueue(good))}
            server.http.post("/hooks/home", **signed("merge_group", sent))
            reaches(group["head_sha"], "success")

            server.stop()
            *_, last = (forge.enqueue(number)["head_sha"] for number in (bad, behind))
            server.start()
            reaches(last, "failure")
        assert "success" not in [status["state"] for status in forge.statuses[last]]


def test_a_new_pipeline_on_gitlab_gets_the_failed_status_again(local):
    def fails():
        until(lambda: project.status(head) and project.status(head)["status"] == "failed")

    with MockGitLab() as forge:
        project = forge.project(local.folder / "work", BASE)
        head = project.head(number := project.open(BUGGY))
        project.pipeline(number)
        local.script(AGENT, top='default_seats = ["a"]')
        configure(local, "gitlab", forge)
        with Server(local) as server:
            fails()
            server.stop()
            project.pipeline(number)
            assert project.status(head) is None
            server.start()
            fails()
