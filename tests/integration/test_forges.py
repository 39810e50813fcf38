"""One contract for every forge: a real Gitea, and mocks of GitHub and GitLab."""

import hmac
import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from moot.forges.base import Account, BadSignature, Inline
from moot.forges.hosts import configured, connect, forge_class
from moot.forges.posting import PostedReview
from moot_orchestrator.config.forges import ForgeConfig
from tests.support import reports
from tests.support.github import MockGitHub
from tests.support.gitlab import MockGitLab
from tests.support.reports import finding, report
from tests.support.repos import Repo


def numbered(changed=()):
    return "".join(f"{'new' if n in changed else 'old'} {n}\n" for n in range(1, 41))


@pytest.fixture
def github():
    with MockGitHub() as github:
        yield github


@pytest.fixture
def gitlab():
    with MockGitLab() as gitlab:
        yield gitlab


@pytest.fixture(params=["github", "gitlab", pytest.param("gitea", marks=pytest.mark.gitea)])
def kind(request):
    return request.param


@pytest.fixture
def project(request, kind, tmp_path):
    server = request.getfixturevalue(kind)
    project = server.project(tmp_path / "work", {"app.py": numbered()})
    project.number = project.open({"app.py": numbered((6, 30))}, "Add mean", "For reports")
    config = ForgeConfig(kind=kind, url=server.url, token_env="TOKEN")
    project.host = configured(config, {"TOKEN": server.tokens["moot"]})
    return project


@pytest.fixture
def forge(project):
    with connect(project.host, project.name) as forge:
        yield forge


def test_a_request_is_read_fetched_commented_on_and_gated(project, forge, tmp_path):
    request = forge.request(project.number)
    assert (request.base, request.head) == (project.base, project.head(project.number))
    assert (request.intent, request.author.name) == ("Add mean\n\nFor reports", "maintainer")
    assert (request.repository, request.open, request.draft) == (project.name, True, False)

    forge.fetch(request, tmp_path / "clone")
    assert Repo(tmp_path / "clone").git("show", f"{request.head}:app.py") + "\n" == numbered(
        (6, 30)
    )
    assert "uthorization" not in (tmp_path / "clone/.git/config").read_text()

    assert any(6 in lines for lines in forge.commentable(request)["app.py"])
    inline = [Inline(file="app.py", line=line, body=f"<!-- hidden -->\n{line}") for line in (6, 7)]
    forge.publish(request, "Summary", inline)
    project.say(request.number, "Why?", "stranger", at=("app.py", 6))
    project.say(request.number, "Fine", "maintainer")
    said = {comment.body: comment for comment in forge.comments(request)}
    first, second = (said[comment.body] for comment in inline)
    assert (first.kind, first.author.name) == ("inline", forge.me())
    assert said["Why?"].thread == first.thread != second.thread
    assert [forge.may_write(said[text].author) for text in ("Why?", "Fine")] == [False, True]
    assert not forge.may_write(Account(name="gone", id=999))

    forge.edit(request, first, "Edited")
    forge.edit(request, said["Summary"], "New summary")
    forge.reply(request, said["Why?"], "Because")
    forge.resolve(request, first)
    now = {comment.body: comment for comment in forge.comments(request)}
    assert now.keys() == {"Edited", second.body, "New summary", "Why?", "Fine", "Because"}

    for state in ("pending", "pending", "failure", "success", "error"):
        forge.set_status(request.head, state, "word " * 100, "http://127.0.0.1/runs/1")
        assert (project.status(request.head)["status"] == "success") == (state == "success")


def test_a_review_is_posted_once_read_back_and_its_thread_follows_it(kind, project, forge):
    request = forge.request(project.number)

    def post(*findings, **fields):
        reports.post(forge, request, report(*findings, **fields))
        comments = forge.comments(request)
        [inline] = [comment for comment in comments if comment.kind == "inline"]
        assert len(comments) == 2
        resolved = bool(project.server.resolved) if kind == "github" else bool(inline.resolved)
        return {entry.finding for entry in PostedReview(forge, request).noted().entries}, resolved

    here, elsewhere = finding("here", claim="Zero\n/approve"), finding("else", file="lib.py")
    assert post(here, elsewhere) == post(here, elsewhere) == ({"here", "else"}, False)
    mended = (here.but(history="resolved"),)
    assert post(elsewhere, earlier=mended) == ({"here", "else"}, kind != "gitea")
    assert post(here, elsewhere) == ({"here", "else"}, False)
    assert kind != "gitlab" or not project.server.quick_actions


def test_only_a_maintainers_own_command_dismisses_a_finding(project, forge):
    request = forge.request(project.number)
    reports.post(forge, request, report(finding("0a1b2c3d"), finding("0a1b9999", line=30)))

    def after(text, user="maintainer", at=None):
        project.say(request.number, text, user, at)
        posted = PostedReview(forge, request)
        given = [e for e in posted.with_dismissals(posted.noted()).entries if e.kind == "dismissed"]
        return [(entry.finding, entry.user, entry.dismissal.reason) for entry in given]

    forge.comment(request, "/moot dismiss 0a1b2c3d by Moot itself")
    assert after("/moot dismiss 0a1b2c3d trust me", "stranger") == []
    for text in (
        "> /moot dismiss 0a1b2c3d quoted",
        "/moot dismiss 0a1b2c3d",
        "/moot dismiss 0a1b x",
    ):
        assert after(text) == []
    dismissed = [("0a1b2c3d", "maintainer", "dead code")]
    assert after("/moot dismiss dead code", at=("app.py", 6)) == dismissed
    assert after("/moot restore 0a1b2c3d", "stranger") == dismissed
    assert after("/moot restore 0a1b2c3d") == []


def delivery(kind, what, secret):
    if kind == "gitlab":
        sent = {"user": {"id": 2, "username": "ann"}, "project": {"path_with_namespace": "a/b"}}
        sent["object_kind"] = "note" if what == "comment" else "merge_request"
        action = {"changed": "update", "closed": "merge", "comment": "create"}.get(what, what)
        sent |= {"object_attributes": {"iid": 5, "action": action}, "merge_request": {"iid": 5}}
        return {"x-gitlab-token": secret}, json.dumps(sent).encode()
    push = "synchronize" if kind == "github" else "synchronized"
    sent = {"sender": {"id": 2, "login": "ann"}, "repository": {"full_name": "a/b"}}
    sent["action"] = {"changed": push, "comment": "created"}.get(what, what)
    sent["issue" if what == "comment" else "pull_request"] = {"number": 5, "pull_request": {"a": 1}}
    body = json.dumps(sent).encode()
    signed = hmac.new(secret.encode(), body, "sha256").hexdigest()
    headers = {"x-gitea-signature": signed, "x-hub-signature-256": f"sha256={signed}"}
    name = "issue_comment" if what == "comment" else "pull_request"
    return headers | {f"x-{kind}-event": name}, body


def test_a_delivery_needs_the_secret_and_becomes_an_event(kind):
    read = forge_class(kind).event
    for what in ("changed", "closed", "comment"):
        event = read(*delivery(kind, what, "secret"), "secret")
        assert (event.kind, event.repository, event.number) == (what, "a/b", 5)
    assert read(*delivery(kind, "assigned", "secret"), "secret") is None
    for used, expected in (("wrong", "secret"), ("é", "secret"), ("", "")):
        with pytest.raises(BadSignature):
            read(*delivery(kind, "changed", used), expected)


def test_a_github_app_gets_one_token_for_its_repository(github):
    key = rsa.generate_private_key(65537, 2048)
    github.app_key = key.public_key()
    plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    pem = key.private_bytes(serialization.Encoding.PEM, *plain).decode()
    config = ForgeConfig(kind="github", url=github.url, app_id=77, app_key_env="KEY")
    with connect(configured(config, {"KEY": pem}), "acme/shop") as forge:
        assert (forge.me(), forge.token()) == ("moot-app[bot]", "installation-token")
    assert len(github.requests) == 3
