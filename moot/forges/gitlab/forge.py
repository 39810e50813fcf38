"""A project on GitLab, and the parts of its JSON that Moot reads."""

import hmac
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import cache, cached_property
from urllib.parse import quote

from pydantic import ValidationError

from moot.forges.base import (
    BadSignature,
    Comment,
    Event,
    Forge,
    ForgeError,
    Host,
    Inline,
    Level,
    Missing,
    Request,
    Status,
    Unprocessable,
)
from moot.forges.gitlab.pipelines import Gate, newest_pipelines
from moot.forges.http import Api
from moot.forges.patches import hunks
from moot.reports.formats.markdown import JOINER
from moot_orchestrator.records import Account, Record, Role

_BOT = re.compile(r"(project|group)_\d+_bot|service_account_")

DEVELOPER, MAINTAINER = 30, 40


class User(Record):
    id: int
    username: str
    bot: bool = False

    def account(self) -> Account:
        bot = self.bot or bool(_BOT.match(self.username))
        return Account(name=self.username, id=self.id, bot=bot)


class Member(Record):
    access_level: int
    state: str = "active"


class _Commit(Record):
    id: str


class Branch(Record):
    commit: _Commit


class _DiffRefs(Record):
    base_sha: str | None
    start_sha: str | None
    head_sha: str | None


class MergeRequest(Record):
    iid: int
    title: str
    description: str | None = None
    web_url: str
    state: str
    draft: bool = False
    labels: tuple[str, ...] = ()
    author: User
    target_branch: str
    target_project_id: int = 0
    source_branch: str
    sha: str | None
    updated_at: datetime
    user_notes_count: int = 0
    diff_refs: _DiffRefs | None = None
    """GitLab fills it in some time after the request is opened, and leaves it out of a list."""

    @property
    def open(self) -> bool:
        return self.state in ("opened", "locked")


class Diff(Record):
    old_path: str
    new_path: str
    diff: str = ""


class Note(Record):
    id: int
    type: str | None = None
    body: str
    author: User
    created_at: datetime
    system: bool = False
    resolved: bool | None = None

    def comment(self, request: Request, thread: str) -> Comment:
        return Comment(
            id=self.id,
            kind="inline" if thread else "conversation",
            author=self.author.account(),
            body=self.body,
            url=f"{request.url}#note_{self.id}",
            created=self.created_at.timestamp(),
            thread=thread,
            resolved=self.resolved,
        )


class Discussion(Record):
    id: str
    notes: tuple[Note, ...]


class _Project(Record):
    path_with_namespace: str
    id: int = 0
    visibility: str = "public"


class _Subject(Record):
    iid: int | None = None
    action: str = ""
    tag: bool = False


class Delivery(Record):
    object_kind: str
    project: _Project
    object_attributes: _Subject = _Subject()
    merge_request: _Subject | None = None

    def event(self) -> Event | None:
        number = self.merge_request.iid if self.merge_request else None
        match self.object_kind, self.object_attributes.action:
            case "merge_request", "open" | "reopen" | "update" | "close" | "merge":
                number = self.object_attributes.iid
            case "note", "create" | "" if number:
                pass
            # Moot's own status causes one too. The look that follows finds it there, and ends that.
            case "push" | "pipeline", _ if not self.object_attributes.tag:
                pass
            case _:
                return None
        return Event(repository=self.project.path_with_namespace, number=number)


class GitLab(Forge):
    name = "GitLab"
    git_user = "oauth2"
    head_ref = "refs/merge-requests/{number}/head"
    suggestion = "suggestion:-{above}+0"

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        super().__init__(host, repository, notify)
        self._api = Api(self.name, host, notify, self.token, {}, lambda: self.before_write())
        self._path = f"/projects/{quote(repository, safe='')}"

    def close(self) -> None:
        self._api.close()

    @classmethod
    def event(cls, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        """GitLab sends the secret itself, and no signature of the body."""
        given = headers.get("x-gitlab-token", "").encode(errors="replace")
        if not secret or not hmac.compare_digest(given, secret.encode()):
            raise BadSignature("The delivery's token is not the webhook's secret.")
        try:
            sent = Delivery.model_validate_json(body)
        except ValidationError:
            return None
        return sent.event()

    def me(self) -> str:
        return self._login

    @cached_property
    def _login(self) -> str:
        return self._api.get("/user", User).username

    @classmethod
    def repositories(cls, host: Host, notify: Callable[[str], None]) -> list[str]:
        with closing(Api(cls.name, host, notify, lambda: host.token)) as api:
            found = api.pages("/projects?membership=true&archived=false&simple=true", _Project)
            return [project.path_with_namespace for project in found]

    @property
    def calls(self) -> int:
        return self._api.calls

    def role(self, account: Account) -> Role:
        try:
            member = self._api.get(f"{self._path}/members/all/{account.id}", Member)
        except Missing:
            return "read"
        if member.state != "active" or member.access_level < DEVELOPER:
            return "read"
        return "admin" if member.access_level >= MAINTAINER else "write"

    def own_account(self) -> Account:
        return self._api.get("/user", User).account()

    def own_level(self) -> tuple[Level, int]:
        # A guest sees the project and not its code.
        self._api.request("GET", f"{self._path}/repository/branches?per_page=1")
        found, role = self._api.get(self._path, _Project), self.role(self.own_account())
        reads = Level.PUBLIC if found.visibility == "public" else Level.READ
        return {"admin": Level.ADMIN, "write": Level.WRITE}.get(role, reads), found.id

    def request(self, number: int) -> Request:
        if found := self._request(self._api.get(self._of(number), MergeRequest), self._tip):
            return found
        raise ForgeError(f"GitLab has no commits for merge request {number}. Check its branches.")

    def requests(self) -> list[Request]:
        listed = list(self._api.pages(f"{self._path}/merge_requests?state=opened", MergeRequest))
        pipelines = newest_pipelines(self._api, self._path) if listed else {}
        tip, found = cache(self._tip), []
        for each in listed:
            whole = (
                each if tip(each.target_branch) else self._api.get(self._of(each.iid), MergeRequest)
            )
            if request := self._request(whole, tip):
                marks = (pipelines.get(name) for name in (each.iid, each.source_branch))
                revision = " ".join(map(str, (request.updated, each.user_notes_count, *marks)))
                found.append(request.but(revision=revision))
        return found

    def comments(self, request: Request) -> list[Comment]:
        threads = self._api.pages(f"{self._of(request.number)}/discussions", Discussion)
        found = [
            note.comment(request, thread.id if thread.notes[0].type == "DiffNote" else "")
            for thread in threads
            for note in thread.notes
            if not note.system
        ]
        return sorted(found, key=lambda comment: (comment.created, comment.id))

    def commentable(self, request: Request) -> Mapping[str, Sequence[range]]:
        diffs = self._diffs(request)
        return {path: [hunk.new_range for hunk in hunks(diffs[path].diff)] for path in diffs}

    def comment(self, request: Request, body: str) -> Comment:
        path = f"{self._of(request.number)}/notes"
        return self._api.send("POST", path, _text(body), Note).comment(request, "")

    def annotate(self, request: Request, comments: Sequence[Inline], heading: str) -> None:
        diffs = self._diffs(request)
        refs = self._api.get(self._of(request.number), MergeRequest).diff_refs
        if refs is None or refs.head_sha != request.head or {c.file for c in comments} - {*diffs}:
            raise Unprocessable("GitLab shows the diff of another commit.")
        for comment in comments:
            file = diffs[comment.file]
            position = refs.model_dump() | file.model_dump(include={"old_path", "new_path"})
            position |= {"position_type": "text", "new_line": comment.line}
            # An unchanged line is named by both of its numbers.
            for hunk in hunks(file.diff):
                if old := hunk.unchanged.get(comment.line):
                    position["old_line"] = old
            path = f"{self._of(request.number)}/discussions"
            self._api.request("POST", path, {**_text(comment.body), "position": position})

    def edit(self, request: Request, comment: Comment, body: str) -> None:
        self._api.request("PUT", f"{self._of(request.number)}/notes/{comment.id}", _text(body))

    def reply(self, request: Request, to: Comment, body: str) -> Comment:
        if to.thread:
            with suppress(Missing):
                path = f"{self._thread(request, to)}/notes"
                note = self._api.send("POST", path, _text(body), Note)
                return note.comment(request, to.thread)
        return self.comment(request, body)

    def resolve(self, request: Request, comment: Comment, resolved: bool = True) -> None:
        self._api.request("PUT", self._thread(request, comment), {"resolved": resolved})

    def has_status(self, request: Request, commit: str, status: Status) -> bool:
        return Gate(self._api, self._of(request.number), commit).has(status)

    def set_status(self, request: Request, commit: str, status: Status) -> None:
        Gate(self._api, self._of(request.number), commit).set(status)

    def _tip(self, branch: str) -> str | None:
        with suppress(Missing):
            path = f"{self._path}/repository/branches/{quote(branch, safe='')}"
            return self._api.get(path, Branch).commit.id
        return None

    def _request(self, found: MergeRequest, tip: Callable[[str], str | None]) -> Request | None:
        """None if it lacks a commit, as when one of its branches was never pushed."""
        # `start_sha` lags behind the target branch, whose latest moot.toml is the one that counts.
        base = found.diff_refs.start_sha if found.diff_refs else None
        if found.open or not base:
            base = tip(found.target_branch) or base
        if not base or not found.sha:
            return None
        return Request(
            repository=self.repository,
            repository_id=found.target_project_id,
            number=found.iid,
            url=found.web_url,
            title=found.title,
            text=found.description or "",
            base=base,
            target=found.target_branch,
            head=found.sha,
            source=found.source_branch,
            author=found.author.account(),
            open=found.open,
            draft=found.draft,
            labels=found.labels,
            clone_url=f"{self.host.url}/{self.repository}.git",
            updated=found.updated_at.timestamp(),
        )

    def _of(self, number: int) -> str:
        return f"{self._path}/merge_requests/{number}"

    def _thread(self, request: Request, comment: Comment) -> str:
        return f"{self._of(request.number)}/discussions/{quote(comment.thread, safe='')}"

    def _diffs(self, request: Request) -> dict[str, Diff]:
        # Some versions answer 500 to a larger page.
        diffs = self._api.pages(f"{self._of(request.number)}/diffs", Diff, size=30)
        return {diff.new_path: diff for diff in diffs}


def _text(body: str) -> dict[str, str]:
    """GitLab would carry out a line such as `/approve` in Moot's name."""
    return {"body": re.sub(r"(?m)^([ \t]*)/(?=\w+(?!\S))", rf"\1{JOINER}/", body)}
