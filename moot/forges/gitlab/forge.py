"""A project on GitLab, and the parts of its JSON that Moot reads."""

import hmac
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Literal
from urllib.parse import quote

from pydantic import ValidationError

from moot.forges.base import (
    STATUS_NAME,
    Account,
    BadSignature,
    Comment,
    CommitState,
    Event,
    Forge,
    Host,
    Inline,
    Missing,
    Request,
    Unprocessable,
)
from moot.forges.http import Api
from moot.forges.patches import hunks
from moot.reports.formats.markdown import JOINER
from moot_orchestrator.changes.git import object_id
from moot_orchestrator.records import Record

_BOT = re.compile(r"(project|group)_\d+_bot|service_account_")

DEVELOPER = 30
_STATES = {"pending": "pending", "success": "success", "failure": "failed", "error": "failed"}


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
    sha: str
    diff_refs: _DiffRefs | None = None
    """GitLab fills it in some time after the request is opened."""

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


class _Subject(Record):
    iid: int | None = None
    action: str = ""


class Delivery(Record):
    object_kind: str
    user: User
    project: _Project
    object_attributes: _Subject
    merge_request: _Subject | None = None

    def event(self) -> Event | None:
        kind: Literal["changed", "closed", "comment"]
        match self.object_kind, self.object_attributes.action:
            case "merge_request", "open" | "reopen" | "update":
                kind, number = "changed", self.object_attributes.iid
            case "merge_request", "close" | "merge":
                kind, number = "closed", self.object_attributes.iid
            case "note", "create" | "" if self.merge_request:
                kind, number = "comment", self.merge_request.iid
            case _:
                return None
        if number is None:
            return None
        return Event(kind=kind, repository=self.project.path_with_namespace, number=number)


class GitLab(Forge):
    name = "GitLab"
    git_user = "oauth2"
    head_ref = "refs/merge-requests/{number}/head"
    suggestion = "suggestion:-{above}+0"

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        super().__init__(host, repository, notify)
        self._api = Api(self.name, host, notify, self.token)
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

    def may_write(self, account: Account) -> bool:
        try:
            member = self._api.get(f"{self._path}/members/all/{account.id}", Member)
        except Missing:
            return False
        return member.state == "active" and member.access_level >= DEVELOPER

    def request(self, number: int) -> Request:
        found = self._api.get(self._of(number), MergeRequest)
        # `start_sha` lags behind the target branch, whose latest moot.toml is the one that counts.
        base = found.diff_refs.start_sha if found.diff_refs else None
        if found.open or not base:
            branch = f"{self._path}/repository/branches/{quote(found.target_branch, safe='')}"
            base = self._api.get(branch, Branch).commit.id
        return Request(
            repository=self.repository,
            number=found.iid,
            url=found.web_url,
            title=found.title,
            text=found.description or "",
            base=base,
            target=found.target_branch,
            head=found.sha,
            author=found.author.account(),
            open=found.open,
            draft=found.draft,
            labels=found.labels,
            clone_url=f"{self.host.url}/{self.repository}.git",
        )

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

    def set_status(self, commit: str, state: CommitState, text: str, url: str = "") -> None:
        status = {"name": STATUS_NAME, "state": _STATES[state], "description": text[:255]}
        path = f"{self._path}/statuses/{object_id(commit)}"
        try:
            self._api.request("POST", path, status | ({"target_url": url} if url else {}))
        except Unprocessable as error:
            # GitLab refuses to make a pending status pending again.
            if state != "pending" or "Cannot transition" not in str(error):
                raise

    def _of(self, number: int) -> str:
        return f"{self._path}/merge_requests/{number}"

    def _thread(self, request: Request, comment: Comment) -> str:
        return f"{self._of(request.number)}/discussions/{quote(comment.thread, safe='')}"

    def _diffs(self, request: Request) -> dict[str, Diff]:
        diffs = self._api.pages(f"{self._of(request.number)}/diffs", Diff)
        return {diff.new_path: diff for diff in diffs}


def _text(body: str) -> dict[str, str]:
    """GitLab would carry out a line such as `/approve` in Moot's name."""
    return {"body": re.sub(r"(?m)^([ \t]*)/(?=\w+(?!\S))", rf"\1{JOINER}/", body)}
