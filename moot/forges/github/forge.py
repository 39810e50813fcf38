"""A repository on GitHub or an Enterprise Server."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field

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
from moot.forges.github.app import HEADERS, Installation, installed_on
from moot.forges.http import Api
from moot.forges.patches import hunks
from moot.forges.payloads import Permission, Post, Pull, Repository
from moot_orchestrator.changes.git import object_id
from moot_orchestrator.records import Account, Role

_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
    }
  } }
}"""
_QUEUE = """
query($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) {
    entries(first: 100) { nodes { position headCommit { oid } pullRequest { number } } }
  } }
}"""
"""GitHub builds at most 100 groups at a time."""


class _LineComment(Post):
    in_reply_to_id: int | None = None

    def inline(self) -> Comment:
        return self.comment("inline", thread=str(self.in_reply_to_id or self.id))


class _File(BaseModel):
    filename: str
    patch: str = ""
    """GitHub leaves it out for a binary or a very large file."""


class _Ref(BaseModel):
    sha: str = Field(validation_alias=AliasPath("object", "sha"))


class _Status(BaseModel):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _Entry(BaseModel):
    position: int
    commit: str = Field("", validation_alias=AliasPath("headCommit", "oid"))
    """Empty until the queue has made the group."""
    number: int = Field(0, validation_alias=AliasPath("pullRequest", "number"))


class _Queue(BaseModel):
    entries: list[_Entry] = Field(
        [], validation_alias=AliasPath("data", "repository", "mergeQueue", "entries", "nodes")
    )


class _Viewer(BaseModel):
    login: str = Field(validation_alias=AliasPath("data", "viewer", "login"))


class _Thread(BaseModel):
    id: str
    resolved: bool = Field(validation_alias="isResolved")
    opener: int = Field(0, validation_alias=AliasPath("comments", "nodes", 0, "fullDatabaseId"))


_PAGE = ("repository", "pullRequest", "reviewThreads")


class _Threads(BaseModel):
    threads: list[_Thread] = Field(validation_alias=AliasPath("data", *_PAGE, "nodes"))
    page: dict[str, Any] = Field(validation_alias=AliasPath("data", *_PAGE, "pageInfo"))


class GitHub(Forge):
    name = "GitHub"
    git_user = "x-access-token"
    suggestion = "suggestion"

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        super().__init__(host, repository, notify)
        self.api = Api(self.name, host, notify, self.token, HEADERS, lambda: self.before_write())
        self._app = Installation(host, repository, notify) if host.app_key else None
        self._path = f"/repos/{repository}"

    def close(self) -> None:
        self.api.close()

    @classmethod
    def event(cls, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        payloads.check_signature(headers.get("x-hub-signature-256", ""), "sha256=", body, secret)
        return payloads.event(headers.get("x-github-event"), body)

    def token(self) -> str:
        return self._app.token() if self._app else self.host.token

    def me(self) -> str:
        return self._login

    @cached_property
    def _login(self) -> str:
        """REST's /user will not say for an Actions or app token."""
        return self.api.parse(self.api.graphql("{viewer{login}}"), _Viewer).login

    @classmethod
    def repositories(cls, host: Host, notify: Callable[[str], None]) -> list[str]:
        if host.app_key:
            found = list(installed_on(host, notify))
        else:
            with closing(Api(cls.name, host, notify, lambda: host.token, HEADERS)) as api:
                found = list(api.pages("/user/repos", Repository))
        return [repository.full_name for repository in found if not repository.archived]

    @property
    def calls(self) -> int:
        return self.api.calls

    def role(self, account: Account) -> Role:
        path = f"{self._path}/collaborators/{quote(account.name, safe='')}/permission"
        with suppress(Missing):
            return self.api.get(path, Permission).role() if account.name else "read"
        return "read"

    def own_account(self) -> Account:
        return self.api.get("/user", payloads.User).account()

    def own_level(self) -> tuple[Level, int]:
        found = self.api.get(self._path, Repository)
        return found.level(), found.id

    def request(self, number: int) -> Request:
        return self._at_tips([self.api.get(f"{self._path}/pulls/{number}", Pull).request()])[0]

    def requests(self) -> list[Request]:
        pulls = self.api.pages(f"{self._path}/pulls?state=open", Pull)
        return self._at_tips([pull.request() for pull in pulls])

    def groups(self, requests: Sequence[Request]) -> dict[str, list[int]]:
        """Asks the queue itself, as any writer can push a branch that is named like a group's."""
        known, found = {request.number for request in requests}, {}
        for branch in sorted({request.target for request in requests}):
            # An older Enterprise Server does not know the field.
            with suppress(Denied):
                queue = self.api.parse(self._query(_QUEUE, branch=branch), _Queue)
                held: list[int] = []
                for entry in sorted(queue.entries, key=lambda entry: entry.position):
                    if entry.number in known:
                        held = [*held, entry.number]
                    if entry.commit and held:
                        found[entry.commit] = held
        return found

    def comments(self, request: Request) -> list[Comment]:
        reviews = self.api.pages(f"{self._of(request)}/reviews", Post)
        # REST does not say whether a review's text was edited.
        found = [r.comment("review").but(edited=True) for r in reviews if r.state != "PENDING"]
        found += [c.inline() for c in self.api.pages(f"{self._of(request)}/comments", _LineComment)]
        with suppress(Missing):  # Moot's own notes are not there, so no blocker is lost.
            posts = self.api.pages(f"{self._path}/issues/{request.number}/comments", Post)
            found += [post.comment("conversation") for post in posts]
        return sorted(found, key=lambda comment: (comment.created, comment.id))

    def commentable(self, request: Request) -> Mapping[str, Sequence[range]]:
        files = self.api.pages(f"{self._of(request)}/files", _File)
        return {file.filename: [hunk.new_range for hunk in hunks(file.patch)] for file in files}

    def comment(self, request: Request, body: str) -> Comment:
        path = f"{self._path}/issues/{request.number}/comments"
        return self.api.send("POST", path, {"body": body}, Post).comment("conversation")

    def annotate(self, request: Request, comments: Sequence[Inline], heading: str) -> None:
        self.publish(request, heading, comments)

    def publish(self, request: Request, summary: str, comments: Sequence[Inline]) -> Comment:
        placed = [
            {"path": c.file, "line": c.line, "side": "RIGHT", "body": c.body}
            | ({"start_line": c.first_line, "start_side": "RIGHT"} if c.first_line else {})
            for c in comments
        ]
        review = {"commit_id": request.head, "event": "COMMENT", "body": summary}
        path = f"{self._of(request)}/reviews"
        return self.api.send("POST", path, {**review, "comments": placed}, Post).comment("review")

    def edit(self, request: Request, comment: Comment, body: str) -> None:
        method, path = {
            "review": ("PUT", f"{self._of(request)}/reviews"),
            "inline": ("PATCH", f"{self._path}/pulls/comments"),
            "conversation": ("PATCH", f"{self._path}/issues/comments"),
        }[comment.kind]
        self.api.request(method, f"{path}/{comment.id}", {"body": body})

    def reply(self, request: Request, to: Comment, body: str) -> Comment:
        if to.thread:
            with suppress(Missing):
                path = f"{self._of(request)}/comments/{to.thread}/replies"
                return self.api.send("POST", path, {"body": body}, _LineComment).inline()
        return self.comment(request, body)

    def resolve(self, request: Request, comment: Comment, resolved: bool = True) -> None:
        verb = "resolveReviewThread" if resolved else "unresolveReviewThread"
        mutation = (
            f"mutation($id: ID!) {{ {verb}(input: {{threadId: $id}}) {{ thread {{ id }} }} }}"
        )
        for thread in self._threads(request):
            if str(thread.opener) == comment.thread and thread.resolved != resolved:
                self.api.graphql(mutation, id=thread.id)

    def protects(self, branch: str) -> bool:
        return self.api.get(f"{self._path}/branches/{quote(branch)}", payloads.Branch).protected

    def has_status(self, request: Request, commit: str, status: Status) -> bool:
        newest_first = self.api.pages(f"{self._path}/commits/{object_id(commit)}/statuses", _Status)
        # GitHub ignores the case of a status's name.
        shown = next((each for each in newest_first if each.context.lower() == status.name), None)
        return shown == _stored(status)

    def set_status(self, request: Request, commit: str, status: Status) -> None:
        body = _stored(status).model_dump(exclude_none=True)
        self.api.request("POST", f"{self._path}/statuses/{object_id(commit)}", body)

    def _at_tips(self, requests: Sequence[Request]) -> list[Request]:
        """`base.sha` lags behind the branch. A closed request keeps it, as it may be merged."""
        tips = {}
        for branch in {request.target for request in requests if request.open}:
            with suppress(Missing):
                tips[branch] = self.api.get(f"{self._path}/git/ref/heads/{quote(branch)}", _Ref).sha
        return [request.but(base=tips.get(request.target, request.base)) for request in requests]

    def _of(self, request: Request) -> str:
        return f"{self._path}/pulls/{request.number}"

    def _threads(self, request: Request) -> Iterator[_Thread]:
        page: dict[str, Any] = {"hasNextPage": True}
        while page.get("hasNextPage"):
            answer = self._query(_THREADS, number=request.number, after=page.get("endCursor"))
            found = self.api.parse(answer, _Threads)
            yield from found.threads
            page = found.page

    def _query(self, query: str, **variables: object) -> Any:
        owner, _, name = self.repository.partition("/")
        return self.api.graphql(query, owner=owner, name=name, **variables)


def _stored(status: Status) -> _Status:
    return _Status(
        context=status.name,
        state=status.state,
        description=status.description(140) or None,
        target_url=status.url or None,
    )
