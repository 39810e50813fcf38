"""A repository on Gitea. Its API can neither reply in a thread nor resolve one."""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote

from moot.forges import payloads
from moot.forges.base import (
    STATUS_NAME,
    Account,
    Comment,
    CommitState,
    Denied,
    Event,
    Forge,
    Host,
    Inline,
    Missing,
    Request,
)
from moot.forges.http import Api
from moot.forges.payloads import Post, Pull, User
from moot_orchestrator.changes.git import object_id
from moot_orchestrator.records import Record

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


class _Permission(Record):
    permission: str


class Gitea(Forge):
    name = "Gitea"
    git_user = "moot"

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        super().__init__(host, repository, notify)
        self._api = Api(self.name, host, notify, self.token)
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

    def may_write(self, account: Account) -> bool:
        if not account.name or account.id < 0:
            return False
        path = f"{self._path}/collaborators/{quote(account.name, safe='')}/permission"
        try:
            return self._api.get(path, _Permission).permission in ("write", "admin", "owner")
        except Missing:
            return False
        except Denied as error:
            raise Denied(
                f"Gitea does not say who may write to {self.repository}. Make Moot's account an "
                "administrator of that repository."
            ) from error

    def request(self, number: int) -> Request:
        return self._api.get(f"{self._path}/pulls/{number}", Pull).request()

    def comments(self, request: Request) -> list[Comment]:
        posts = self._api.get(f"{self._path}/issues/{request.number}/comments", list[Post])
        found = [post.comment("conversation") for post in posts]
        path = f"{self._path}/pulls/{request.number}/reviews"
        for review in self._pages(path, _Review):
            if review.state == "PENDING":
                continue
            if review.body:
                found.append(review.comment("review"))
            if review.comments_count:
                # Gitea shows all comments on one line as one thread.
                found += [
                    c.comment("inline", thread=f"{c.path}:{c.position or -c.original_position}")
                    for c in self._api.get(f"{path}/{review.id}/comments", list[_LineComment])
                ]
        return sorted(found, key=lambda comment: (comment.created, comment.id))

    def commentable(self, request: Request) -> Mapping[str, Sequence[range]]:
        """Gitea takes a comment on any line of a changed file."""
        files = self._pages(f"{self._path}/pulls/{request.number}/files", _File)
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

    def set_status(self, commit: str, state: CommitState, text: str, url: str = "") -> None:
        status = {"context": STATUS_NAME, "state": state, "description": text[:255]}
        path = f"{self._path}/statuses/{object_id(commit)}"
        self._api.request("POST", path, status | {"target_url": url})

    def _pages(self, path: str, shape: type[T]) -> Iterator[T]:
        """Not every list has a Link header, and a page may be empty for what it hides."""
        for page in itertools.count(1):
            response = self._api.request("GET", f"{path}?limit={PAGE_SIZE}&page={page}")
            items = self._api.parse(response, list[shape])  # type: ignore[valid-type]
            yield from items
            total = response.headers.get("x-total-count", "")
            if not items and page * PAGE_SIZE >= (int(total) if total.isdecimal() else 0):
                return
