"""The JSON and the webhook signature that GitHub and Gitea have in common."""

import hmac
import re
from datetime import datetime
from typing import Any, Literal

from pydantic import ValidationError

from moot.forges.base import BadSignature, Comment, Event, Level, Request
from moot_orchestrator.records import Account, Record, Role

_CHANGES = (
    *("opened", "reopened", "edited", "ready_for_review", "converted_to_draft"),
    *("synchronize", "labeled", "unlabeled"),
    *("synchronized", "label_updated", "label_cleared"),
    "closed",
)
_QUEUE = "refs/heads/gh-readonly-queue/"
_QUEUED = re.compile(rf"{_QUEUE}.+/pr-([0-9]{{1,10}})-[0-9a-f]+")
_ROLES: dict[str, Role] = {"owner": "admin", "admin": "admin", "write": "write"}


class User(Record):
    login: str = ""
    id: int = 0
    type: str = ""

    def account(self) -> Account:
        # Gitea gives its own accounts, such as that of Actions, ids below -1.
        return Account(name=self.login, id=self.id, bot=self.type == "Bot" or self.id < -1)


class Permission(Record):
    permission: str
    """GitHub gives its role `maintain` as write, and `triage` as read."""

    def role(self) -> Role:
        return _ROLES.get(self.permission, "read")


class Repository(Record):
    full_name: str
    clone_url: str = ""
    archived: bool = False
    default_branch: str = ""
    id: int = 0
    private: bool = False
    internal: bool = False
    """On Gitea, it is open to the members of a private organisation."""
    permissions: dict[str, bool] | None = None

    def level(self) -> Level:
        may = self.permissions or {}
        if may.get("admin") or may.get("push"):
            return Level.ADMIN if may.get("admin") else Level.WRITE
        if not (self.private or self.internal):
            return Level.PUBLIC
        return Level.READ if may.get("pull") else Level.NONE


class Branch(Record):
    protected: bool = False


class _Head(Record):
    sha: str
    ref: str = ""


class _Base(_Head):
    repo: Repository


class _Label(Record):
    name: str


class Pull(Record):
    number: int
    title: str
    html_url: str
    base: _Base
    head: _Head
    body: str | None = None
    user: User | None = None
    state: str = "open"
    draft: bool = False
    labels: tuple[_Label, ...] | None = None
    updated_at: datetime | None = None
    comments: int = 0
    review_comments: int = 0
    """GitHub's list has neither count."""

    def request(self) -> Request:
        updated = self.updated_at.timestamp() if self.updated_at else 0.0
        return Request(
            repository=self.base.repo.full_name,
            repository_id=self.base.repo.id,
            number=self.number,
            url=self.html_url,
            title=self.title,
            text=self.body or "",
            base=self.base.sha,
            target=self.base.ref,
            default_branch=self.base.repo.default_branch,
            head=self.head.sha,
            source=self.head.ref,
            author=(self.user or User()).account(),
            open=self.state == "open",
            draft=self.draft,
            labels=tuple(label.name for label in self.labels or ()),
            clone_url=self.base.repo.clone_url,
            updated=updated,
            revision=f"{updated} {self.comments} {self.review_comments}",
        )


class Post(Record):
    """A comment or a review."""

    id: int
    html_url: str
    body: str | None = None
    user: User | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    submitted_at: datetime | None = None
    state: str = ""

    def comment(
        self, kind: Literal["conversation", "inline", "review"], thread: str = ""
    ) -> Comment:
        when = self.created_at or self.submitted_at
        return Comment(
            id=self.id,
            kind=kind,
            author=(self.user or User()).account(),
            body=self.body or "",
            url=self.html_url,
            created=when.timestamp() if when else 0.0,
            edited=self.updated_at not in (None, when),
            thread=thread,
        )


class _Numbered(Record):
    number: int
    pull_request: dict[str, Any] | None = None


class _Group(Record):
    head_sha: str
    head_ref: str


class _Identified(Record):
    id: int


class _Delivery(Record):
    repository: Repository
    action: str = ""
    ref: str = ""
    pull_request: _Numbered | None = None
    issue: _Numbered | None = None
    merge_group: _Group | None = None
    comment: _Identified | None = None


def check_signature(given: str, prefix: str, body: bytes, secret: str) -> None:
    expected = prefix + hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not secret or not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise BadSignature("The delivery's signature does not match the webhook's secret.")


def event(name: str | None, body: bytes) -> Event | None:
    """`name` is what the delivery's header calls the event."""
    try:
        sent = _Delivery.model_validate_json(body)
    except ValidationError:
        return None
    repository = sent.repository.full_name
    if name == "push":
        moved = sent.ref.startswith("refs/heads/") and not sent.ref.startswith(_QUEUE)
        return Event(repository=repository) if moved else None
    if sent.merge_group and sent.action == "checks_requested":
        queued = _QUEUED.fullmatch(sent.merge_group.head_ref)
        number = int(queued[1]) if queued else None
        return Event(repository=repository, number=number, group=sent.merge_group.head_sha)
    about = sent.pull_request or (sent.issue if sent.issue and sent.issue.pull_request else None)
    if about and sent.comment and sent.action == "edited":
        return Event(repository=repository, number=about.number, edited=sent.comment.id)
    wanted = _CHANGES if name == "pull_request" else ("created", "submitted", "reviewed")
    if about is None or sent.action not in wanted:
        return None
    return Event(repository=repository, number=about.number)
