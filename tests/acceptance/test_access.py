"""What a token that is held to some repositories can learn of another, which is nothing."""

import json
import re
import time

import pytest
from fastapi.routing import iter_route_contexts

from moot.clients.projects import Projects
from moot.server.app import create_app
from moot_orchestrator.changes.edits import patch_between
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.errors import InputError
from moot_orchestrator.findings.gate import may_lift
from moot_orchestrator.records import Account, Snapshot
from tests.support.cli import BASE, CHANGE
from tests.support.repos import Repo
from tests.support.server import Server

AGENT = """
    def reply(step, prompt):
        if step["role"] == "review":
            return dict(findings=[claim("Confidential defect")] * ("Confidential" in prompt))
        return dict(status="confirmed", reason="Confidential reason")
"""
PUBLIC = {"/healthz", "/signin", "/signout", "/hooks/{name}"}
PUBLIC |= {f"/signin/{{forge}}{rest}" for rest in ("", "/callback", "/token")}


class Team:
    """ann has reviewed acme/secret. The harness's commands then go on as eve, in acme/open."""

    def __init__(self, moot, server):
        self.server = server
        moot.repo.git("remote", "add", "origin", "git@forge.invalid:acme/secret.git")
        moot.repo.write({"app.py": CHANGE["app.py"] + "# Confidential code\n"})
        self.report = moot.json("review", "--seats", "a").report
        self.run = server.api("GET", f"/runs/{self.report['run']}").json()
        self.snapshot, self.finding = self.run["snapshot"], self.report["findings"][0]["id"]
        assert moot("dismiss", self.finding, "--reason", "Confidential excuse").code == 0

        made = server.command("token", "create", "eve", "--repository", "Acme/op*")
        moot.env["MOOT_TOKEN"] = server.tokens["eve"] = made.stdout.strip()
        self.theirs, self.ann_state = moot.repo, moot.state
        moot.env["MOOT_STATE_DIR"] = str(moot.folder / "eve")
        moot.repo = Repo(moot.folder / "open")
        moot.repo.commit("Start", BASE)
        moot.repo.write(CHANGE)
        moot.repo.git("remote", "add", "origin", "https://forge.invalid/acme/open")
        self.own = server.api(
            "GET", f"/runs/{moot.json('review', '--seats', 'a').report['run']}"
        ).json()


@pytest.fixture
def team(local):
    local.script(AGENT)
    with Server(local) as server:
        yield Team(local, server)


def every_route():
    """Pages are in no OpenAPI document, so the application itself is asked."""
    routes = iter_route_contexts(create_app(None).routes)
    return [(method, route.path) for route in routes for method in route.methods - {"HEAD"}]


def test_no_route_and_no_page_shows_an_outsider_anything(team):
    server, run, project = team.server, team.run["id"], team.snapshot["project"]
    values = {"name": run, "finding_id": team.finding, "forge": "home", **team.snapshot}
    query = {"path": "app.py", "branch": team.run["branch"], "evaluation": "*"}
    body = {"finding": team.finding, "reason": "Mine", "text": "Yes", "digest": "x", "token": "x"}
    body |= {"flow": "changeset", "input": "{}", "snapshot": team.snapshot}
    routes = every_route()
    documented = server.api("GET", "/openapi.json").json()["paths"]
    assert {path for _, path in routes} >= {*documented, "/", "/runs/{name}/diff"}

    for method, path in routes:
        url, options = path.format(**values), {"params": query, "json": body}
        if path not in PUBLIC:
            assert server.http.request(method, url, **options).status_code == 401, path
        answer = server.http.request(method, url, headers=server.auth("eve"), **options)
        if re.search("{(name|project)}", path):
            assert answer.status_code in (403, 404), (path, answer.text)
        shown = answer.text.replace(run, "") if run in url else answer.text
        assert not re.search(f"Confidential|acme/secret|{run}|{project}|>ann<", shown), path
    assert server.api("GET", f"/runs/{run}/report").json()["verdict"] == "APPROVED"
    assert server.api("GET", f"/runs/{run[:1]}", "eve").text.count(run) == 0


def test_a_clients_word_opens_no_other_repository(local, team):
    server, theirs, own = team.server, team.snapshot, team.own["snapshot"]
    assert [run["id"] for run in local.json("runs").report] == [team.own["id"]]
    assert local("show", team.run["id"]).code == 2
    refused = local("review", "--seats", "a", cwd=team.theirs.path)
    assert (refused.code, "--repository" in refused.err) == (2, True)

    def submit(snapshot, given=None, **fields):
        request = json.loads(server.api("GET", f"/runs/{team.own['id']}/input").text) | (
            given or {}
        )
        fields |= {"flow": "changeset", "snapshot": snapshot, "input": json.dumps(request)}
        return server.api("POST", "/runs", "eve", json={"repository": "acme/open", **fields})

    assert submit(theirs, remote=team.own["remote"]).status_code == 403
    assert submit(own | {"tree": theirs["tree"]}).status_code == 422
    assert submit(own, {"more": [{"tree": theirs["tree"]}]}).status_code == 403
    adopting = submit(own, {"more": {"former_projects": [theirs["project"]]}}).json()["id"]
    assert theirs["project"] not in server.api("GET", f"/runs/{adopting}/input").text

    # A pack that names the tree, and leaves all or some of its content to the server's vault.
    vault, snapshot = Vault(team.ann_state / "snapshots"), Snapshot(**theirs)
    with vault.workspace() as git:
        packs = [
            git.run("pack-objects", "--stdout", feed=f"{t}".encode())
            for t in ("", f"{snapshot.tree}\n")
        ]
    for pack in packs:
        path = f"/projects/{own['project']}/snapshots/{snapshot.tree}/{own['base_tree']}"
        assert server.api("PUT", path, "eve", content=pack).status_code == 422


def test_a_plain_token_loses_what_an_earlier_server_fetched_and_a_token_expires(local, team):
    server = team.server
    assert server.api("GET", f"/runs/{team.run['id']}", "bob").status_code == 200
    stored = server.store.run(team.run["id"])
    server.store.create(stored.but(id="0123456789ab", user="home:acme/secret"), "{}")
    for key in ("*", team.snapshot["project"]):
        server.store.remove("projects", key)
    Projects(server.store).adopt_earlier_runs()
    listed = server.api("GET", "/runs", "bob").json()["runs"]
    assert [run["repository"] for run in listed] == ["acme/open"]
    dismissals = f"/projects/{team.snapshot['project']}/dismissals"
    assert server.api("GET", dismissals, "bob").status_code == 403

    assert "30d" in server.command("token", "create", "ci", "--expires", "soon").stderr
    server.tokens["ci"] = server.command("token", "create", "ci", "--expires", "1s").stdout.strip()
    time.sleep(1)
    assert "expired" in server.api("GET", "/me", "ci").text


def test_a_binary_patch_gets_no_object_but_its_own_trees(local):
    vault = Vault(local.state / "snapshots")
    local.repo.write({"logo.png": "\0\0Confidential"})
    theirs = vault.tree(freeze(vault, local.repo.path).snapshot)
    own = vault.base(freeze(vault, local.repo.path).snapshot)
    with vault.workspace() as git:
        honest = patch_between(git, own.id, theirs.id)
    assert own.patched(honest).id == theirs.id
    blob = theirs.files["logo.png"].id
    start = f"diff --git a/got b/got\nnew file mode 100644\nindex {'0' * 40}..{blob}\n"
    for body in (
        "Binary files /dev/null and b/got differ\n",
        "GIT binary patch\nliteral 0\nHcmV?d00001\n\n",
    ):
        for apply in (own.patched, own.patched_leniently):
            with pytest.raises(InputError):
                apply(start + body)


def test_an_author_is_known_under_another_name():
    author = Account(name="ann", id=7)
    assert not may_lift("write", Account(name="renamed", id=7), author)
    assert may_lift("write", Account(name="bob", id=8), author)
