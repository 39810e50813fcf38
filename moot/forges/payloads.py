"""The JSON and the webhook signature that GitHub and Gitea have in common."""

import hmac
from datetime import datetime
from typing import Any, Literal

from pydantic import ValidationError

from moot.forges.base import Account, BadSignature, Comment, Event, Request
from moot_orchestrator.records import Record

_CHANGES = (
    *("opened", "reopened", "edited", "ready_for_review", "converted_to_draft"),
    *("synchronize", "labeled", "unlabeled"),
    *("synchronized", "label_updated", "label_cleared"),
)


class User(Record):
    login: str = ""
    id: int = 0
    type: str = ""

    def account(self) -> Account:
        # Gitea gives its own accounts, such as that of Actions, ids below -1.
        return Account(name=self.login, id=self.id, bot=self.type == "Bot" or self.id < -1)


class _Repository(Record):
    full_name: str
    clone_url: str = ""


class _Head(Record):
    sha: str


class _Base(_Head):
    repo: _Repository
    ref: str = ""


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

    def request(self) -> Request:
        return Request(
            repository=self.base.repo.full_name,
            number=self.number,
            url=self.html_url,
            title=self.title,
            text=self.body or "",
            base=self.base.sha,
            target=self.base.ref,
            head=self.head.sha,
            author=(self.user or User()).account(),
            open=self.state == "open",
            draft=self.draft,
            labels=tuple(label.name for label in self.labels or ()),
            clone_url=self.base.repo.clone_url,
        )


class Post(Record):
    """A comment or a review."""

    id: int
    html_url: str
    body: str | None = None
    user: User | None = None
    created_at: datetime | None = None
    submitted_at: datetime | None = None
    state: str = ""

    def comment(self, kind: Literal["conversation", "inline", "review"], **more: Any) -> Comment:
        when = self.created_at or self.submitted_at
        return Comment(
            id=self.id,
            kind=kind,
            author=(self.user or User()).account(),
            body=self.body or "",
            url=self.html_url,
            created=when.timestamp() if when else 0.0,
            **more,
        )


class _Numbered(Record):
    number: int
    pull_request: dict[str, Any] | None = None


class _Delivery(Record):
    action: str
    repository: _Repository
    sender: User
    pull_request: _Numbered | None = None
    issue: _Numbered | None = None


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
    about = sent.pull_request or (sent.issue if sent.issue and sent.issue.pull_request else None)
    kind: Literal["changed", "closed", "comment"]
    if about is None:
        return None
    if name != "pull_request":
        if sent.action not in ("created", "submitted", "reviewed"):
            return None
        kind = "comment"
    elif sent.action in ("closed", *_CHANGES):
        kind = "closed" if sent.action == "closed" else "changed"
    else:
        return None
    return Event(kind=kind, repository=sent.repository.full_name, number=about.number)
