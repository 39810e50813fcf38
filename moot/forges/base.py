"""What Moot needs of a forge. GitHub, GitLab and Gitea each implement `Forge`."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Self

from moot_orchestrator.changes.working import ensure_clone, fetch_pull
from moot_orchestrator.errors import MootError
from moot_orchestrator.masking import hold
from moot_orchestrator.records import Record, Severity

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


class Account(Record):
    name: str = ""
    """Empty for a deleted user."""
    id: int = 0
    bot: bool = False


class Request(Record):
    """A pull request, or GitLab's merge request, as it was when it was read."""

    repository: str
    number: int
    url: str
    title: str
    text: str = ""
    base: str
    """The tip of the target branch."""
    target: str = ""
    """That branch's name."""
    head: str
    author: Account = Account()
    open: bool = True
    draft: bool = False
    labels: tuple[str, ...] = ()
    clone_url: str = ""
    """As the forge's API gives it. The token is never sent there."""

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

    kind: Literal["changed", "closed", "comment"]
    """`changed`: opened, reopened, pushed to, retargeted, relabelled or made ready."""
    repository: str
    number: int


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

    @abstractmethod
    def may_write(self, account: Account) -> bool:
        """Whether the account may push to the repository. Raises `Denied` if Moot may not ask."""

    @abstractmethod
    def request(self, number: int) -> Request: ...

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
    def set_status(self, commit: str, state: CommitState, text: str, url: str = "") -> None:
        """Set the commit status `moot`. `text` is plain, and is cut to what the forge takes."""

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
