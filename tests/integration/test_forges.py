"""One contract for every forge: a real Gitea, and mocks of GitHub and GitLab."""

import hmac
import json
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from moot.forges.base import BadSignature, Denied, Event, Inline, Status
from moot.forges.hosts import configured, connect, forge_class
from moot.forges.posting import PostedReview
from moot_orchestrator.config.forges import ForgeConfig
from moot_orchestrator.records import Account
from tests.support import reports
from tests.support.github import MockGitHub
from tests.support.gitlab import HOME, MockGitLab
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


def test_a_request_is_read_fetched_and_commented_on(kind, project, forge, tmp_path):
    request = forge.request(project.number)
    assert (request.base, request.head) == (project.base, project.head(project.number))
    assert (request.intent, request.author.name) == ("Add mean\n\nFor reports", "author")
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
    writer = "admin" if kind == "gitlab" else "write"
    assert [forge.role(said[text].author) for text in ("Why?", "Fine")] == ["read", writer]
    assert forge.role(Account(name="gone", id=999)) == "read"
    other = {"github": Account(name="owner"), "gitea": Account(name="acme")}
    assert forge.role(other.get(kind, Account(id=4))) == ("write" if kind == "gitlab" else "admin")
    assert [c.kind for c in said.values() if c.edited] == ["review"] * (kind == "github")

    forge.edit(request, first, "Edited")
    forge.edit(request, said["Summary"], "New summary")
    forge.reply(request, said["Why?"], "Because")
    forge.resolve(request, first)
    now = {comment.body: comment for comment in forge.comments(request)}
    assert now.keys() == {"Edited", second.body, "New summary", "Why?", "Fine", "Because"}


def test_a_status_is_read_back_as_the_forge_keeps_it(kind, project, forge):
    request, last = forge.request(project.number), None
    for state, text, url in (
        ("pending", "Waiting", ""),
        ("pending", " Reviewing\n\N{OWL} ", "http://127.0.0.1/runs/1"),
        ("failure", "word " * 100, "http://127.0.0.1/runs/1"),
        ("failure", "word " * 100, "http://127.0.0.1/runs/2"),
        ("success", "Approved", ""),
        ("error", "Approved", ""),
    ):
        status = Status(state=state, text=text, url=url)
        assert not forge.has_status(request, request.head, status)
        forge.set_status(request, request.head, status)
        assert forge.has_status(request, request.head, status)
        assert not (last and forge.has_status(request, request.head, last))
        shown, last = project.status(request.head), status
        assert shown["status"][:4] == (
            "fail" if (kind, state) == ("gitlab", "error") else state[:4]
        )
        assert shown["description"].startswith(text.split()[0])
    assert forge.has_status(request, request.head, last.but(state="failure")) == (kind == "gitlab")


def test_the_list_agrees_with_each_request_and_follows_the_target_and_the_comments(
    kind, project, forge
):
    def listed():
        [found] = forge.requests()
        assert found.but(revision="") == forge.request(project.number).but(revision="")
        return found

    def move_target(commit):
        project.repo.git("update-ref", "refs/heads/main", commit)
        if kind == "gitea":
            project.publish("main")

    first = listed()
    assert (first.source[:6], first.updated > 0) == ("change", True)
    assert forge.calls == {"gitea": 1 + 1, "github": 2 + 2, "gitlab": 3 + 2}[kind]
    tip = project.repo.git("commit-tree", "main^{tree}", "-p", "main", "-m", "Move on")
    for commit in (tip, project.base):
        move_target(commit)
        assert listed().base == commit
    project.say(project.number, "Hello")
    assert listed().revision != first.revision
    assert project.name in type(forge).repositories(project.host, print)


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_a_long_list_takes_few_calls_and_outlasts_a_deleted_target(kind, project, forge):
    project.server.page_size = 100
    numbers = project.open_many(150)
    project.change(project.number, state="closed")
    assert sorted(request.number for request in forge.requests()) == numbers
    assert forge.calls == len(project.server.calls) == (3 if kind == "github" else 4)
    for number in numbers[1:]:
        project.change(number, state="closed")
    project.repo.git("branch", "--delete", "--force", "main")
    assert [request.base for request in forge.requests()] == [project.base]
    project.server.repositories |= {"acme/old": True}
    assert type(forge).repositories(project.host, print) == [project.name]


def test_every_write_can_be_stopped_and_no_read(kind, project, forge):
    def stop():
        raise InterruptedError

    request, status = forge.request(project.number), Status(state="success", text="Fine")
    forge.annotate(request, [Inline(file="app.py", line=6, body="Here")], "Heading")
    forge.before_write = stop
    before = forge.comments(request)
    [inline] = [comment for comment in before if comment.thread]
    assert (forge.me(), forge.groups([request])) == (inline.author.name, {})
    writes = [
        lambda: forge.comment(request, "Text"),
        lambda: forge.edit(request, inline, "Text"),
        lambda: forge.set_status(request, request.head, status),
        lambda: forge.resolve(request, inline),
    ]
    for write in writes[: 3 if kind == "gitea" else 4]:
        with pytest.raises(InterruptedError):
            write()
    assert (forge.comments(request), project.status(request.head)) == (before, None)


@pytest.mark.parametrize("kind", ["github", pytest.param("gitea", marks=pytest.mark.gitea)])
def test_a_comment_that_a_writer_has_edited_says_so(kind, project, forge):
    said = project.say(project.number, "Mine", "stranger")
    project.say(project.number, "Untouched")
    if kind == "gitea":
        project.call("POST", f"/pulls/{project.number}/reviews", event="COMMENT", body="Review")
        time.sleep(1)  # Its times are whole seconds.
        project.call("PATCH", f"/issues/comments/{said['id']}", "maintainer", body="Forged")
    else:
        project.server.rewrite(said, "Forged")
    comments = forge.comments(forge.request(project.number))
    assert [(c.author.name, c.body) for c in comments if c.edited] == [("stranger", "Forged")]


@pytest.mark.parametrize("kind", ["github"])
def test_a_merge_group_holds_its_request_and_those_ahead_of_it(project, forge):
    github, numbers = project.server, [project.number, *project.open_many(2)]
    requests = forge.requests()
    assert forge.groups(requests) == {}
    first, second = (github.enqueue(number)["head_sha"] for number in numbers[:2])
    github.queue.append((numbers[2], None))
    calls = forge.calls
    assert forge.groups(requests) == {first: numbers[:1], second: numbers[:2]}
    assert forge.calls == calls + 1
    github.queue = None
    assert forge.groups(requests) == {}


@pytest.mark.parametrize("kind", ["gitlab"])
class TestGitLabsPipelines:
    PASSED, FAILED = Status(state="success", text="Fine"), Status(state="failure", text="Faulty")

    @pytest.mark.parametrize("sort", ["branch", "head", "merge"])
    def test_a_status_joins_the_head_pipeline_and_each_new_one(self, project, forge, sort):
        for _ in range(2):
            [before] = forge.requests()
            pipeline = project.pipeline(project.number, kind=sort)
            [request] = forge.requests()
            assert request.revision != before.revision
            assert not forge.has_status(request, request.head, self.FAILED)
            forge.set_status(request, request.head, self.FAILED)
            assert forge.has_status(request, request.head, self.FAILED)
            assert (pipeline["status"], project.server.pipelines[-1]) == ("failed", pipeline)

        project.push(project.number, {"more.py": "1\n"})
        newer = project.pipeline(project.number, "running", sort)
        forge.set_status(request, request.head, self.PASSED)
        assert (project.status(project.head(project.number)), newer["status"]) == (None, "running")

    def test_a_success_hides_no_failed_pipeline(self, project, forge):
        request = forge.request(project.number)
        forge.set_status(request, request.head, self.FAILED)
        own = project.pipeline(project.number, "failed")
        external = project.server.pipelines[0]

        project.change(project.number, head_pipeline=None)
        forge.set_status(request, request.head, self.PASSED)
        assert (project.status(request.head)["pipeline_id"], own["status"]) == (own["id"], "failed")

        project.change(project.number, head_pipeline=external)
        forge.set_status(request, request.head, self.PASSED)
        assert (external["source"], external["status"]) == ("external", "pending")
        assert forge.has_status(request, request.head, self.PASSED)
        own["status"] = "success"
        assert not forge.has_status(request, request.head, self.PASSED)

    def test_a_refusal_in_a_fork_or_on_a_protected_branch_gives_the_remedy(self, project, forge):
        request = forge.request(project.number)
        project.server.protected.add("change")
        with pytest.raises(Denied, match="if change is protected, the right to merge"):
            forge.set_status(request, request.head, self.PASSED)
        project.server.protected.clear()

        project.fork(project.number)
        for _ in ("without a pipeline", "with one"):
            with pytest.raises(Denied, match=r"not gated.*run a pipeline for it in this project"):
                forge.set_status(request, request.head, self.PASSED)
            assert not forge.has_status(request, request.head, self.PASSED)
            in_fork = project.pipeline(project.number)
        assert project.server.statuses == {}

        project.server.writes_to_fork = True
        forge.set_status(request, request.head, self.FAILED)
        at_home = project.pipeline(project.number, project=HOME)
        forge.set_status(request, request.head, self.FAILED)
        assert in_fork["status"] == at_home["status"] == "failed"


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
        return signed(kind, "", sent, secret)
    push = "synchronize" if kind == "github" else "synchronized"
    sent = {"sender": {"id": 2, "login": "ann"}, "repository": {"full_name": "a/b"}}
    sent["action"] = {"changed": push, "comment": "created"}.get(what, what)
    sent["issue" if what == "comment" else "pull_request"] = {"number": 5, "pull_request": {"a": 1}}
    return signed(kind, "issue_comment" if what == "comment" else "pull_request", sent, secret)


def signed(kind, name, sent, secret="secret"):
    body = json.dumps(sent).encode()
    digest = hmac.new(secret.encode(), body, "sha256").hexdigest()
    headers = {"x-gitea-signature": digest, "x-hub-signature-256": f"sha256={digest}"}
    return headers | {f"x-{kind}-event": name, "x-gitlab-token": secret}, body


def test_a_delivery_needs_the_secret_and_becomes_an_event(kind):
    read = forge_class(kind).event
    for what in ("changed", "closed", "comment"):
        event = read(*delivery(kind, what, "secret"), "secret")
        assert event == Event(repository="a/b", number=5)
    assert read(*delivery(kind, "assigned", "secret"), "secret") is None
    for used, expected in (("wrong", "secret"), ("é", "secret"), ("", "")):
        with pytest.raises(BadSignature):
            read(*delivery(kind, "changed", used), expected)


def test_a_push_a_pipeline_and_a_merge_group_become_events(kind):
    def read(name, **sent):
        sent["project"] = {"path_with_namespace": "a/b"}
        sent |= {"repository": {"full_name": "a/b"}, "object_kind": name}
        return forge_class(kind).event(*signed(kind, name, sent), "secret")

    anywhere = Event(repository="a/b")
    assert read("push", ref="refs/heads/main") == anywhere
    assert read("tag_push" if kind == "gitlab" else "push", ref="refs/tags/v1") is None
    if kind == "gitlab":
        assert read("pipeline", object_attributes={"iid": 9}, merge_request=None) == anywhere
        assert read("pipeline", merge_request={"iid": 5}) == anywhere.but(number=5)
        assert read("pipeline", object_attributes={"tag": True}) is None
    if kind == "github":
        ref = "refs/heads/gh-readonly-queue/release/pr-1-a/pr-5-0a1b"
        group = {"head_ref": ref, "head_sha": "c0ffee"}
        assert read("push", ref=ref) is None
        assert read("merge_group", action="destroyed", merge_group=group) is None
        wanted = anywhere.but(number=5, group="c0ffee")
        assert read("merge_group", action="checks_requested", merge_group=group) == wanted


def test_a_github_app_gets_one_token_for_its_repository_and_lists_the_others(github):
    key = rsa.generate_private_key(65537, 2048)
    github.app_key = key.public_key()
    plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    pem = key.private_bytes(serialization.Encoding.PEM, *plain).decode()
    config = ForgeConfig(kind="github", url=github.url, app_id=77, app_key_env="KEY")
    with connect(configured(config, {"KEY": pem}), "acme/shop") as forge:
        forge.before_write = pytest.fail
        assert (forge.me(), forge.token()) == ("moot-app[bot]", "installation-token")
    assert len(github.requests) == 3
    github.repositories = {f"acme/{n}": n == 0 for n in range(150)}
    assert type(forge).repositories(forge.host, print) == list(github.repositories)[1:]
