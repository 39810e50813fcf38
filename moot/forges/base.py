"""What Moot needs of a forge. GitHub, GitLab and Gitea each implement `Forge`."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import ClassVar, Literal, Self

from moot_orchestrator.changes.clones import ensure_clone
from moot_orchestrator.changes.working import fetch_pull
from moot_orchestrator.errors import MootError
from moot_orchestrator.masking import hold
from moot_orchestrator.records import Account, Record, Role, Severity

STATUS_NAME = "moot"
CommitState = Literal["pending", "success", "failure", "error"]
_HTML_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)


class ForgeError(MootError):
    """The forge cannot be reached, or it refused."""


class Unavailable(ForgeError):
    """The forge is down or busy, so the same call may work later. A write may have taken effect."""


class Denied(ForgeError):
    """The token may not do this."""


class Missing(Denied):
    """It is not there, or the token may not see it."""


class Unprocessable(ForgeError):
    """The forge will not take this content."""


class BadSignature(ForgeError):
    """A delivery does not come from whoever knows the webhook's secret."""


@dataclass(frozen=True)
class Host:
    """One forge, and the credentials that belong to it."""

    kind: str
    url: str
    """Where its pages and repositories are, without a slash at the end."""
    api: str
    token: str = field(default="", repr=False)
    token_env: str = ""
    """The variable that a message tells the user to set."""
    app_id: str = ""
    app_key: str = field(default="", repr=False)
    inline_from: Severity = "minor"
    api_setting: str = "the forge's url"
    """What a message tells the user to check if the API is not there."""

    @property
    def signs_in(self) -> bool:
        return bool(self.token or self.app_key)


class Level(IntEnum):
    """What an account may do in a repository, for a server that shows it that repository's runs."""

    NONE = 0
    PUBLIC = 1
    """No more than anyone may."""
    READ = 2
    WRITE = 3
    ADMIN = 4


class Request(Record):
    """A pull request, or GitLab's merge request, as it was when it was read."""

    repository: str
    repository_id: int = 0
    number: int
    url: str
    title: str
    text: str = ""
    base: str
    """The tip of the target branch."""
    target: str = ""
    """That branch's name."""
    default_branch: str = ""
    """The repository's. Empty where the name of a status has no bearing on a merge."""
    head: str
    source: str = ""
    """The name of the branch that it would merge."""
    author: Account = Account()
    open: bool = True
    draft: bool = False
    labels: tuple[str, ...] = ()
    clone_url: str = ""
    """As the forge's API gives it. The token is never sent there."""
    updated: float = 0.0
    """When somebody last did something to it, by the forge's clock. 0 if that is not known."""
    revision: str = ""
    """In a list of requests: differs from the last list's if a comment was added, or if the
    status has to be sent again."""

    @property
    def intent(self) -> str:
        """Without HTML comments, which hold a template's hints and which no person is shown."""
        text = _HTML_COMMENT.sub("", self.text).replace("\r\n", "\n")
        return f"{self.title}\n\n{text.strip()}".strip()


class Comment(Record):
    id: int
    kind: Literal["conversation", "inline", "review"]
    """`review` is the text at the top of a review."""
    author: Account
    body: str
    url: str
    created: float = 0.0
    edited: bool = False
    """Whether its text may be other than its author wrote: writers can edit anyone's comment."""
    thread: str = ""
    """The same for all comments of one thread on a line; empty for others."""
    resolved: bool | None = None
    """None where the forge does not say."""


class Inline(Record):
    """A comment to be put on a line of the new version of a file."""

    file: str
    line: int
    body: str
    first_line: int | None = None
    """Where it starts, if it covers several lines for the sake of a suggestion."""


class Event(Record):
    """A webhook's delivery. It only says where to look: read the request and comments anew."""

    repository: str
    number: int | None = None
    """None if any request may be concerned, as when a branch has moved."""
    group: str = ""
    """The commit of a merge group that holds the request, and waits for a status."""
    edited: int = 0
    """The id of a comment that was edited. Its times do not show an edit within a second."""


class Status(Record):
    """A commit status of Moot's."""

    state: CommitState
    text: str
    """Plain text, which is cut to what the forge takes."""
    url: str = ""
    name: str = STATUS_NAME

    def description(self, length: int) -> str:
        """The text as a forge keeps it. GitHub refuses characters of four bytes, such as emoji."""
        plain = re.sub("[\U00010000-\U0010ffff]", "?", self.text)
        return " ".join(plain.split())[:length].rstrip()


class Forge(ABC):
    """One repository on a forge. Close it, or use it in a `with` block."""

    name: ClassVar[str]
    git_user: ClassVar[str]
    """The user name that goes with the token in git's requests."""
    head_ref: ClassVar[str] = "refs/pull/{number}/head"
    suggestion: ClassVar[str] = ""
    """The info string of a code block that replaces the comment's line and `above` lines before it
    with a click. Empty if the forge has none."""

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        self.host, self.repository, self.notify = host, repository, notify
        self.before_write: Callable[[], None] = lambda: None
        """Runs before each attempt at a call that changes something, and may raise to stop it."""
        if host.token_env:  # People's own tokens come and go, and reach no text.
            hold({"the forge's token": host.token})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    @abstractmethod
    def event(cls, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        """Check and read a delivery, whose header names are in lower case.

        Raises `BadSignature`, also for an empty secret. None stands for an event of no interest.
        """

    @abstractmethod
    def me(self) -> str:
        """The name of the account that Moot posts as."""

    @classmethod
    @abstractmethod
    def repositories(cls, host: Host, notify: Callable[[str], None]) -> list[str]:
        """Those in which Moot's account takes part, without the archived ones."""

    @property
    @abstractmethod
    def calls(self) -> int:
        """How many calls it has made to the API."""

    @abstractmethod
    def role(self, account: Account) -> Role:
        """What the account may do in the repository. Raises `Denied` if Moot may not ask."""

    @abstractmethod
    def own_account(self) -> Account:
        """That of a person's token."""

    @abstractmethod
    def own_level(self) -> tuple[Level, int]:
        """What it may do, and the repository's id. Raises `Denied` if it cannot see that."""

    @abstractmethod
    def request(self, number: int) -> Request: ...

    @abstractmethod
    def requests(self) -> list[Request]:
        """All that are open, in few calls: one for each page, and one for each target branch."""

    def protects(self, branch: str) -> bool:
        return False

    def status_name(self, request: Request) -> str:
        """Protected branches require `moot`, so a request into any other must not earn that.

        Its author could else retarget it, and merge before Moot has heard of that.
        """
        if request.default_branch in ("", request.target) or self.protects(request.target):
            return STATUS_NAME
        apart = self.protects(request.default_branch)
        return f"{STATUS_NAME}-unprotected" if apart else STATUS_NAME

    def groups(self, requests: Sequence[Request]) -> dict[str, list[int]]:
        """Each commit that a merge queue waits for, with those of these requests that it holds."""
        return {}

    @abstractmethod
    def comments(self, request: Request) -> list[Comment]:
        """Everyone's comments of every kind, oldest first."""

    @abstractmethod
    def commentable(self, request: Request) -> Mapping[str, Sequence[range]]:
        """For each file, the lines that can take a comment. The forge's diff decides."""

    @abstractmethod
    def comment(self, request: Request, body: str) -> Comment:
        """Post on the conversation."""

    @abstractmethod
    def annotate(self, request: Request, comments: Sequence[Inline], heading: str) -> None:
        """Post on lines of `request.head`. After an error, some of them may be there.

        `heading` stands above them where the forge groups them into a review.
        """

    @abstractmethod
    def edit(self, request: Request, comment: Comment, body: str) -> None: ...

    @abstractmethod
    def has_status(self, request: Request, commit: str, status: Status) -> bool:
        """Whether the forge now shows this status where it gates, so that it need not be set."""

    @abstractmethod
    def set_status(self, request: Request, commit: str, status: Status) -> None:
        """`commit` is the request's head, or that of a merge group which holds it."""

    def publish(self, request: Request, summary: str, comments: Sequence[Inline]) -> Comment:
        """Post a first review. The summary comes last, as it says that the comments are there."""
        if comments:
            self.annotate(request, comments, "")
        return self.comment(request, summary)

    def reply(self, request: Request, to: Comment, body: str) -> Comment:
        """Post in a comment's thread, or on the conversation where that is not possible."""
        return self.comment(request, body)

    def resolve(self, request: Request, comment: Comment, resolved: bool = True) -> None:  # noqa: B027
        """Resolve or reopen a comment's thread, where the forge has a way to."""

    def token(self) -> str:
        return self.host.token

    def fetch(self, request: Request, folder: Path) -> None:
        """Fetch both commits from the configured address, with the token, which is not stored.

        A folder that is not there yet becomes an empty clone of the repository.
        """
        url = f"{self.host.url}/{self.repository}.git"
        ensure_clone(folder, url)
        login = base64.b64encode(f"{self.git_user}:{self.token()}".encode()).decode()
        fetch_pull(
            folder,
            url,
            request.number,
            request.base,
            request.head,
            ref=self.head_ref,
            authorization=f"Basic {login}" if self.host.signs_in else "",
        )
