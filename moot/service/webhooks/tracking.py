"""What is stored about the pull requests that a server follows, and the status that gates each."""

import secrets
from collections.abc import Iterable
from typing import Literal, TypeVar

from pydantic import ValidationError

from moot.forges.base import CommitState
from moot.reports.views.words import count
from moot_orchestrator.errors import StoreError
from moot_orchestrator.findings.verdict import can_block
from moot_orchestrator.records import Record
from moot_orchestrator.results import Report
from moot_orchestrator.store.base import Store

INBOX, OPEN, CLOSED, SENT = "hook-inbox", "hook-open", "hook-closed", "hook-statuses"

_WORST_FIRST = ("failure", "error", "pending", "success")


class Address(Record):
    forge: str
    """The name of its table in the configuration."""
    repository: str
    number: int

    @property
    def user(self) -> str:
        """Whose runs the repository's are. No token can have this name."""
        return f"{self.forge}:{self.repository}".lower()

    def __str__(self) -> str:
        return f"{self.user}#{self.number}"


class Stamped(Record):
    format: Literal[1] = 1


class Notice(Stamped):
    """A delivery that was accepted, and is yet to be acted on."""

    address: Address
    site: str
    """The dashboard's address, for links."""


class Status(Record):
    state: CommitState
    text: str
    url: str = ""
    by_dismissal: bool = False
    """Such a success cannot outlast its run, without which a restore would go unseen."""


class Reply(Record):
    """What is owed to one command."""

    to: str
    text: str = ""
    finding: str = ""
    question: str = ""
    review: str = ""
    """The run that has the finding."""
    run: str = ""
    """The run that answers the question. Like a review's, its id is stored before it starts."""


class Tracked(Notice):
    """One pull request: what was decided, and how much of that the forge has."""

    head: str = ""
    base: str = ""
    subject: str = ""
    """A hash of what a verdict depends on: the head, the merge base and the target's moot.toml."""
    demanded: bool = False
    """Whether a maintainer asked for a review of this head."""
    run: str = ""
    """Stored before the run starts, so that no crash can make Moot start a second one."""
    started: bool = False
    status: Status | None = None
    posted: str = ""
    """A hash of the report that the comments show."""
    posted_run: str = ""
    handled: tuple[str, ...] = ()
    replies: tuple[Reply, ...] = ()


T = TypeVar("T", bound=Stamped)


def new_id() -> str:
    return secrets.token_hex(6)


class Tracker:
    def __init__(self, store: Store) -> None:
        self._store = store

    def note(self, notice: Notice) -> None:
        self._store.put(INBOX, new_id(), notice.model_dump_json())

    def notices(self) -> dict[str, Notice]:
        return {key: _read(Notice, text) for key, text in self._store.items(INBOX).items()}

    def settle(self, notice: str) -> None:
        self._store.remove(INBOX, notice)

    def open(self) -> list[Tracked]:
        return [_read(Tracked, text) for text in self._store.items(OPEN).values()]

    def get(self, address: Address) -> Tracked | None:
        text = self._store.get(OPEN, str(address)) or self._store.get(CLOSED, str(address))
        return _read(Tracked, text) if text else None

    def save(self, tracked: Tracked) -> None:
        self._store.put(OPEN, str(tracked.address), tracked.model_dump_json())

    def close(self, tracked: Tracked) -> None:
        """It is kept for a while, so that reopening it repeats no command."""
        self._store.put(CLOSED, str(tracked.address), tracked.model_dump_json(), expires=True)
        self._store.remove(OPEN, str(tracked.address))

    def sent(self, address: Address, commit: str) -> Status | None:
        """The status that the commit is known to have."""
        text = self._store.get(SENT, f"{address.user}@{commit}")
        return _read(_Sent, text).status if text else None

    def note_sent(self, address: Address, commit: str, status: Status | None) -> None:
        text = _Sent(status=status).model_dump_json()
        self._store.put(SENT, f"{address.user}@{commit}", text, expires=True)


class _Sent(Stamped):
    status: Status | None


def _read(model: type[T], text: str) -> T:
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise StoreError("A newer Moot wrote the records of webhooks. Upgrade Moot.") from None


def status_of(report: Report, site: str) -> Status:
    """Only a finished, approving review is a success. No agent's words are in it."""
    url, gate = f"{site}/runs/{report.run}", report.gate
    if report.state == "running":
        return Status(state="pending", text="The review is under way.", url=url)
    if report.state == "finished" and report.verdict == "APPROVED":
        dismissed = sum(finding.status == "dismissed" for finding in report.findings)
        buts = ["exceptions"] if report.caveats else []
        buts += [f"{count(dismissed, 'finding')} dismissed"] if dismissed else []
        text = f"APPROVED, with {' and '.join(buts)}" if buts else "APPROVED"
        return Status(state="success", text=text, url=url, by_dismissal=bool(dismissed))
    if gate and report.verdict in ("REVISE", "SPLIT"):
        standing = (f for f in report.findings if f.stands)
        blockers = count(sum(can_block(finding, gate) for finding in standing), "blocker")
        return Status(state="failure", text=f"{report.verdict}: {blockers}", url=url)
    text = "INCOMPLETE: part of the review was not done. Comment /moot review to try again."
    return Status(state="error", text=text, url=url)


def shared_status(tracked: Tracked, others: Iterable[Tracked]) -> Status | None:
    """A status belongs to a commit, so of the open requests that end in it, the worst counts.

    Otherwise a second request, with a smaller diff, would turn the first one green.
    """
    commit = tracked.address.user, tracked.head
    found = [
        (_WORST_FIRST.index(each.status.state), each.address.number, each.status)
        for each in {str(each.address): each for each in (*others, tracked)}.values()
        if each.status and (each.address.user, each.head) == commit
    ]
    return min(found)[2] if found else None
