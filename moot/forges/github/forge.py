"""A repository on GitHub or an Enterprise Server, and signing in there as an app."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field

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
from moot.forges.patches import hunks
from moot.forges.payloads import Post, Pull
from moot_orchestrator.changes.git import object_id
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Record

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
    }
  } }
}"""

RENEW_SECONDS = 50 * 60
"""GitHub's tokens last an hour."""


class _LineComment(Post):
    in_reply_to_id: int | None = None

    def inline(self) -> Comment:
        return self.comment("inline", thread=str(self.in_reply_to_id or self.id))


class _File(BaseModel):
    filename: str
    patch: str = ""
    """GitHub leaves it out for a binary or a very large file."""


class _Permission(BaseModel):
    permission: str


class _Answer(BaseModel):
    errors: list[dict[str, Any]] = []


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
        self.api = Api(self.name, host, notify, self.token, HEADERS)
        self._app = Installation(host, repository, notify, HEADERS) if host.app_key else None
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
        return self.api.parse(self._graphql("{viewer{login}}"), _Viewer).login

    def may_write(self, account: Account) -> bool:
        path = f"{self._path}/collaborators/{quote(account.name, safe='')}/permission"
        with suppress(Missing):
            # This field gives the role `maintain` as write, and `triage` as read.
            allowed = ("write", "admin")
            return bool(account.name) and self.api.get(path, _Permission).permission in allowed
        return False

    def request(self, number: int) -> Request:
        return self.api.get(f"{self._path}/pulls/{number}", Pull).request()

    def comments(self, request: Request) -> list[Comment]:
        reviews = self.api.pages(f"{self._of(request)}/reviews", Post)
        found = [post.comment("review") for post in reviews if post.state != "PENDING"]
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
                self._graphql(mutation, id=thread.id)

    def set_status(self, commit: str, state: CommitState, text: str, url: str = "") -> None:
        status = {"context": STATUS_NAME, "state": state, "description": text[:140]}
        path = f"{self._path}/statuses/{object_id(commit)}"
        self.api.request("POST", path, status | ({"target_url": url} if url else {}))

    def _of(self, request: Request) -> str:
        return f"{self._path}/pulls/{request.number}"

    def _threads(self, request: Request) -> Iterator[_Thread]:
        owner, _, name = self.repository.partition("/")
        page: dict[str, Any] = {"hasNextPage": True}
        while page.get("hasNextPage"):
            wanted = {"number": request.number, "after": page.get("endCursor")}
            answer = self._graphql(_THREADS, owner=owner, name=name, **wanted)
            found = self.api.parse(answer, _Threads)
            yield from found.threads
            page = found.page

    def _graphql(self, query: str, **variables: object) -> Any:
        url = f"{self.host.api.removesuffix('/v3')}/graphql"
        response = self.api.request("POST", url, {"query": query, "variables": variables})
        if errors := self.api.parse(response, _Answer).errors:
            raise Denied(f"GitHub refused a query: {errors[0].get('message')}.")
        return response


class _Installed(Record):
    id: int


class _Granted(Record):
    token: str


class Installation:
    """The app on one repository. Its token is good for no other."""

    def __init__(
        self, host: Host, repository: str, notify: Callable[[str], None], headers: Mapping[str, str]
    ) -> None:
        self._host, self._repository = host, repository
        self._connect = partial(Api, "GitHub", host, notify, self._signed, headers)
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if time.time() >= self._renew_at:
            with closing(self._connect()) as api:
                installed = api.get(f"/repos/{self._repository}/installation", _Installed)
                path = f"/app/installations/{installed.id}/access_tokens"
                scope = {"repositories": [self._repository.partition("/")[2]]}
                self._token = api.send("POST", path, scope, _Granted).token
            self._renew_at = time.time() + RENEW_SECONDS
        return self._token

    def _signed(self) -> str:
        import jwt

        # Dated a minute back, in case the clocks differ.
        now = int(time.time())
        claims = {"iss": self._host.app_id, "iat": now - 60, "exp": now + 8 * 60}
        try:
            return jwt.encode(claims, self._host.app_key.replace("\\n", "\n"), "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ConfigError(
                "The variable that app_key_env names must hold the text of the app's .pem file."
            ) from None
