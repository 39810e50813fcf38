"""A repository on Gitea. Its API can neither reply in a thread nor resolve one."""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote

from moot.forges import payloads
from moot.forges.base import (
    Comment,
    Denied,
    Event,
    Forge,
    Host,
    Inline,
    Level,
    Missing,
    Request,
    Status,
)
from moot.forges.http import Api
from moot.forges.payloads import Permission, Post, Pull, Repository, User
from moot_orchestrator.changes.git import object_id
from moot_orchestrator.records import Account, Record, Role

PAGE_SIZE = 50
T = TypeVar("T")


class _Review(Post):
    comments_count: int = 0


class _LineComment(Post):
    path: str
    position: int = 0
    original_position: int = 0


class _File(Record):
    filename: str


class _Status(Record):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class _Statuses(Record):
    statuses: tuple[_Status, ...] | None = None


class Gitea(Forge):
    name = "Gitea"
    git_user = "moot"

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        super().__init__(host, repository, notify)
        self._api = Api(self.name, host, notify, self.token, {}, lambda: self.before_write())
        self._path = f"/repos/{repository}"

    def close(self) -> None:
        self._api.close()

    @classmethod
    def event(cls, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        payloads.check_signature(headers.get("x-gitea-signature", ""), "", body, secret)
        return payloads.event(headers.get("x-gitea-event"), body)

    def me(self) -> str:
        return self._login

    @cached_property
    def _login(self) -> str:
        return self._api.get("/user", User).login

    @classmethod
    def repositories(cls, host: Host, notify: Callable[[str], None]) -> list[str]:
        with closing(Api(cls.name, host, notify, lambda: host.token)) as api:
            return [r.full_name for r in _pages(api, "/user/repos", Repository) if not r.archived]

    @property
    def calls(self) -> int:
        return self._api.calls

    def role(self, account: Account) -> Role:
        if not account.name or account.id < 0:
            return "read"
        path = f"{self._path}/collaborators/{quote(account.name, safe='')}/permission"
        try:
            return self._api.get(path, Permission).role()
        except Missing:
            return "read"
        except Denied as error:
            raise Denied(
                f"Gitea does not say who may write to {self.repository}. Make Moot's account an "
                "administrator of that repository."
            ) from error

    def own_account(self) -> Account:
        return self._api.get("/user", User).account()

    def own_level(self) -> tuple[Level, int]:
        found = self._api.get(self._path, payloads.Repository)
        return found.level(), found.id

    def request(self, number: int) -> Request:
        return self._api.get(f"{self._path}/pulls/{number}", Pull).request()

    def requests(self) -> list[Request]:
        """Gitea's `base.sha` is the target's tip, also right after a rewind."""
        pulls = _pages(self._api, f"{self._path}/pulls", Pull, "&state=open")
        return [pull.request() for pull in pulls]

    def comments(self, request: Request) -> list[Comment]:
        posts = self._api.get(f"{self._path}/issues/{request.number}/comments", list[Post])
        found = [post.comment("conversation") for post in posts]
        path = f"{self._path}/pulls/{request.number}/reviews"
        for review in _pages(self._api, path, _Review):
            if review.state == "PENDING":
                continue
            if review.body:
                # An edit changes what the page shows, but the API keeps giving the first text.
                found.append(review.comment("review").but(edited=False))
            if review.comments_count:
                # Gitea shows all comments on one line as one thread.
                found += [
                    c.comment("inline", thread=f"{c.path}:{c.position or -c.original_position}")
                    for c in self._api.get(f"{path}/{review.id}/comments", list[_LineComment])
                ]
        return sorted(found, key=lambda comment: (comment.created, comment.id))

    def commentable(self, request: Request) -> Mapping[str, Sequence[range]]:
        """Gitea takes a comment on any line of a changed file."""
        files = _pages(self._api, f"{self._path}/pulls/{request.number}/files", _File)
        return {file.filename: [range(1, sys.maxsize)] for file in files}

    def comment(self, request: Request, body: str) -> Comment:
        path = f"{self._path}/issues/{request.number}/comments"
        return self._api.send("POST", path, {"body": body}, Post).comment("conversation")

    def annotate(self, request: Request, comments: Sequence[Inline], heading: str) -> None:
        placed = [{"path": c.file, "new_position": c.line, "body": c.body} for c in comments]
        review = {"commit_id": request.head, "event": "COMMENT", "body": heading}
        path = f"{self._path}/pulls/{request.number}/reviews"
        self._api.request("POST", path, {**review, "comments": placed})

    def edit(self, request: Request, comment: Comment, body: str) -> None:
        self._api.request("PATCH", f"{self._path}/issues/comments/{comment.id}", {"body": body})

    def protects(self, branch: str) -> bool:
        return self._api.get(f"{self._path}/branches/{quote(branch)}", payloads.Branch).protected

    def has_status(self, request: Request, commit: str, status: Status) -> bool:
        """It reads the latest of each name, newest first. One that is further back is set again."""
        path = f"{self._path}/commits/{object_id(commit)}/status?limit={PAGE_SIZE}"
        return _stored(status) in (self._api.get(path, _Statuses).statuses or ())

    def set_status(self, request: Request, commit: str, status: Status) -> None:
        body = _stored(status).model_dump(exclude={"status"}) | {"state": status.state}
        self._api.request("POST", f"{self._path}/statuses/{object_id(commit)}", body)


def _stored(status: Status) -> _Status:
    text = status.description(255)
    return _Status(
        context=status.name, status=status.state, description=text, target_url=status.url
    )


def _pages(api: Api, path: str, shape: type[T], query: str = "") -> Iterator[T]:
    """Not every list has a Link header, and a page may be short or empty for what it hides."""
    seen = 0
    for page in itertools.count(1):
        response = api.request("GET", f"{path}?limit={PAGE_SIZE}&page={page}{query}")
        items = api.parse(response, list[shape])  # type: ignore[valid-type]
        yield from items
        seen += len(items)
        counted = response.headers.get("x-total-count", "")
        total = int(counted) if counted.isdecimal() else 0
        if 0 < total <= seen or (not items and page * PAGE_SIZE >= total):
            return
