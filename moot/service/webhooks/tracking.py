"""What is stored about the pull requests that a server follows."""

import secrets
from collections.abc import Callable
from typing import Literal, TypeVar

from pydantic import ValidationError

from moot.forges.base import STATUS_NAME, Request, Status
from moot_orchestrator.errors import StoreError
from moot_orchestrator.records import Record
from moot_orchestrator.results import Override
from moot_orchestrator.store.base import Store

INBOX, OPEN, CLOSED, SITES = "hook-inbox", "hook-open", "hook-closed", "hook-sites"
EDITS = "hook-edits"
ALL = 0
"""In place of a request's number: every request of the repository."""


class Address(Record):
    forge: str
    """The name of its table in the configuration."""
    repository: str
    number: int = ALL

    @property
    def user(self) -> str:
        """Whose runs the repository's are. No token can have this name."""
        return f"{self.forge}:{self.repository}".lower()

    def __str__(self) -> str:
        return f"{self.user}#{self.number}" if self.number else self.user


class Stamped(Record):
    format: Literal[1, 2] = 2
    """A server that knows only format 1 would post without taking the lease."""
    address: Address


class Notice(Stamped):
    """A reason to look, such as a delivery, that is yet to be acted on."""

    group: str = ""
    """The commit of a merge group that holds the request."""


class ReviewStatus(Status):
    by_dismissal: bool = False
    """Such a success cannot outlast its run, without which a restore would go unseen."""


class Reply(Record):
    """What is owed to one command."""

    to: str
    text: str = ""
    """Empty while its run is at work."""
    finding: str = ""
    question: str = ""
    fact: str = ""
    """A dispute has this in place of a question."""
    review: str = ""
    """The run that has the finding."""
    run: str = ""
    """The run that answers. Like a review's, its id is stored before it starts."""


class Mark(Record):
    """What can change a status though nothing happens on the forge."""

    run: str = ""
    """The review's id, state and generation."""
    dismissals: int = 0
    day: int = 0
    """Set while the request waits for the next day's budget."""


class Tracked(Stamped):
    """One pull request: what was decided, and how much of that the forge has."""

    site: str = ""
    """The dashboard's address, for links."""
    head: str = ""
    base: str = ""
    target: str = ""
    subject: str = ""
    """A hash of what a verdict depends on: the head, the merge base and the target's moot.toml.

    It is empty until a review or an override needs it, as it takes a fetch.
    """
    groups: tuple[str, ...] = ()
    """The commits of the latest merge groups that hold it."""
    status_name: str = STATUS_NAME
    demanded: bool = False
    """Whether a maintainer asked for a review of this head."""
    run: str = ""
    """Stored before the run starts, so that no crash can make Moot start a second one."""
    started: bool = False
    status: ReviewStatus | None = None
    override: Override | None = None
    outdated: tuple[str, ...] = ()
    """The commands that were there when Moot first saw this content, and so may be about other."""
    posted: str = ""
    """A hash of the report that the comments show."""
    posted_run: str = ""
    handled: tuple[str, ...] = ()
    replies: tuple[Reply, ...] = ()
    mark: Mark | None = None
    listed: str = ""
    """A hash of its row in the forge's list. The last look that ended saw this, and that mark."""

    @property
    def commits(self) -> tuple[str, ...]:
        """Those that get its status."""
        return self.head, *self.groups

    def is_about(self, request: Request) -> bool:
        return (self.head, self.base, self.target) == (request.head, request.base, request.target)


T = TypeVar("T", bound=Stamped)


def new_id() -> str:
    return secrets.token_hex(6)


class Tracker:
    def __init__(self, store: Store, before_write: Callable[[], None] = lambda: None) -> None:
        self._store, self._before_write = store, before_write

    def note(self, notice: Notice) -> None:
        self._store.put(INBOX, new_id(), notice.model_dump_json())

    def notices(self) -> dict[str, Notice]:
        return {key: _read(Notice, text) for key, text in self._store.items(INBOX).items()}

    def settle(self, notice: str) -> None:
        self._store.remove(INBOX, notice)

    def note_edit(self, address: Address, comment: int) -> None:
        """Unlike an expiring `put`, this outlasts a fail-over of Redis."""
        self._store.change(EDITS, f"{address} {comment}", lambda stored, now: ("edited", None))

    def was_edited(self, address: Address, comment: int) -> bool:
        return self._store.get(EDITS, f"{address} {comment}") is not None

    def open(self, prefix: str) -> list[Tracked]:
        """The open requests whose address starts so."""
        stored = self._store.items(OPEN)
        return [_read(Tracked, stored[key]) for key in stored if key.startswith(prefix.lower())]

    def beside(self, address: Address) -> list[Tracked]:
        """The other open requests of its repository."""
        found = self.open(f"{address.user}#")
        return [other for other in found if other.address.number != address.number]

    def get(self, address: Address) -> Tracked:
        text = self._store.get(OPEN, str(address)) or self._store.get(CLOSED, str(address))
        return _read(Tracked, text) if text else Tracked(address=address)

    def save(self, tracked: Tracked) -> Tracked:
        self._put(OPEN, tracked)
        return tracked

    def close(self, tracked: Tracked) -> None:
        """It is kept for a while, so that reopening it repeats no command."""
        self._put(CLOSED, tracked)
        self._store.remove(OPEN, str(tracked.address))

    def _put(self, table: str, tracked: Tracked) -> None:
        self._before_write()
        text = tracked.but(format=2).model_dump_json()
        self._store.put(table, str(tracked.address), text, expires=table == CLOSED)


def _read(model: type[T], text: str) -> T:
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise StoreError("A newer Moot wrote the records of webhooks. Upgrade Moot.") from None
