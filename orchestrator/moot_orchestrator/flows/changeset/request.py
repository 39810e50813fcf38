"""What the review of a change is given."""

from moot_orchestrator.changes.records import Change, FileChange, Origin
from moot_orchestrator.findings.ledger import Noted
from moot_orchestrator.flows.changeset.options import ChangesetOptions
from moot_orchestrator.records import Record, Seat, digest
from moot_orchestrator.results import CoverageRow


class BackgroundFacts(Record):
    """What is gathered where a review starts."""

    share: float = 1.0
    """How much of the full room the smallest window on the panel allows."""
    origins: tuple[Origin, ...] = ()


class SecondLook(Record):
    run: str
    """The complete review that this one builds on."""
    files: tuple[FileChange, ...]
    """How the whole repository differs from what that review saw."""
    seen: tuple[CoverageRow, ...]
    """For each file of the change that was reviewed before, by whom and in which runs."""
    summary: str = ""


class ChangesetRequest(ChangesetOptions):
    change: Change
    panel: tuple[Seat, ...]
    by_table: bool
    """The user chose no seats, so the sizing table says which of the panel sit."""
    verifiers: tuple[Seat, ...]
    notes: tuple[str, ...] = ()
    background: BackgroundFacts = BackgroundFacts()
    second_look: SecondLook | None = None
    reviewed_before: bool = False
    noted: Noted = Noted()
    described: bool = False
    """Whether the intent is only what a pull request says of itself."""

    @property
    def told(self) -> tuple[str, ...]:
        """A hash of each thing that the author says of the change."""
        return tuple(digest(text)[:12] for text in (self.intent, *self.change.messages) if text)
