"""What a flow's `prepare` is given, and what it returns.

`prepare` runs once, where the run is submitted. It picks seats and refuses bad input, so that the
flow itself needs nothing but its request.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from pydantic import BaseModel

from moot_orchestrator.changes.guidance import gather, sets_rules
from moot_orchestrator.changes.records import Blame, Change, FileChange, Files
from moot_orchestrator.changes.selection import is_harmless, select
from moot_orchestrator.config.seating import Seating
from moot_orchestrator.errors import InputError
from moot_orchestrator.findings.ledger import Noted
from moot_orchestrator.flows.common import guidance
from moot_orchestrator.flows.common.documents import Document
from moot_orchestrator.flows.common.options import GateOptions
from moot_orchestrator.records import Seat, Snapshot
from moot_orchestrator.results import CoverageRow, Finding, Report

T = TypeVar("T", bound=GateOptions)


class LastReview(NamedTuple):
    """The last complete review of the branch. It has no report if there is none to build on."""

    report: Report | None = None
    input: str = ""
    edits: Callable[[], Sequence[FileChange]] = tuple
    """How the repository differs from what it saw."""


@dataclass(frozen=True)
class Content:
    """A target, frozen."""

    snapshot: Snapshot | None
    notes: tuple[str, ...] = ()
    """What the report should say about the configuration and the snapshot."""
    document: Document = field(default_factory=lambda: Document(title="", text="", body=""))
    path: str = ""
    """What seats and findings call the document."""
    change: Change | None = None
    noted: Noted = field(default_factory=Noted)
    left_open: Callable[[], Sequence[Finding]] = tuple
    """Asks what stood in the branch's last review. A review itself reads the ledger as it runs."""
    intent: str = ""
    """What the target itself says that the change is for, as a pull request does."""
    target_files: Files | None = None
    """The tip of the target branch. Guidance comes from there alone."""
    blame: Callable[[Sequence[FileChange]], Blame] = lambda files: Blame()
    """Looks up who wrote the lines that these files of the change lose."""


@dataclass(frozen=True, kw_only=True)
class Start(Content):
    """The content, and who can sit on it."""

    seating: Seating
    last_review: Callable[[], LastReview | None] = lambda: None
    gates: bool = False
    """Whether the result is posted on a pull request, which cannot merge without one."""

    def may_be_empty(self, allowed: bool) -> bool:
        """Whether the change may pass unread. A mistyped flag must not make it harmless."""
        review, files = self.seating.config.review, self.change.files if self.change else ()
        harmless = (
            is_harmless(f, review.include, review.exclude) and not _sets_rules(f) for f in files
        )
        return allowed or (self.gates and all(harmless))

    def configured(self, options: T) -> T:
        """The options, with the configuration's [review] in place of those that were not given."""
        unset = type(options).model_fields.keys() - options.model_fields_set
        review = self.seating.config.review
        return options.but(**{name: value for name, value in review if name in unset})

    def selected(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> Change:
        """The change, without the files that these globs leave out. It must leave something."""
        assert self.change is not None, "the flow was started on a change"
        pairs = zip(self.change.files, select(self.change.files, include, exclude), strict=True)
        # No glob hides from a gate what would change the gate itself.
        files = (file if self.gates and _sets_rules(file) else chosen for file, chosen in pairs)
        change = self.change.but(files=tuple(files))
        if all(file.skipped for file in change.files):
            raise NothingToReview(change)
        return self.guided(change)

    def guided(self, change: Change) -> Change:
        """The change, with the guidance for the files that will be read."""
        if self.target_files is None:
            return change
        read = [file for file in change.files if not file.skipped]
        paths = [path for file in read for path in (file.path, file.old_path) if path]
        found = gather(self.target_files, paths, self.seating.config.review.guidance)
        notes = (*change.notes, *guidance.notes(found, self.target_files.name))
        return change.but(guidance=found.texts, guidance_scopes=found.scopes, notes=notes)

    def document_guidance(self, seats: Sequence[Seat]) -> tuple[dict[str, str], tuple[str, ...]]:
        """The guidance for the paths that the document names, cut to fit, and notes on it."""
        if self.target_files is None:
            return {}, ()
        paths = guidance.named_paths(self.document.text, self.target_files.paths)
        found = gather(self.target_files, paths, self.seating.config.review.guidance)
        texts = guidance.fitted(found.texts, int(guidance.GUIDANCE_BYTES * guidance.share(seats)))
        cut = [name for name, text in found.texts.items() if texts.get(name) != text]
        return texts, (*guidance.notes(found, self.target_files.name), *guidance.cut_note(cut))


def _sets_rules(file: FileChange) -> bool:
    return sets_rules(file.path) or sets_rules(file.old_path or "")


class NothingToReview(InputError):
    def __init__(self, change: Change) -> None:
        rows = tuple(
            CoverageRow(path=f.path, old_path=f.old_path, state="skipped", reason=f.skipped)
            for f in change.files
        )
        self.change = change
        self.report = Report(
            run="", flow="changeset", title="Nothing to review", coverage=rows, notes=change.notes
        )
        skipped = [f"  skipped {row.path}: {row.reason}" for row in rows]
        against = f" against {change.base[:12]}" if change.base else ""
        remedy = "Compare with another commit by --base, or accept this with --allow-empty."
        headline = f"There is no change to review{against}."
        super().__init__("\n".join([headline, *skipped, *change.notes, remedy]))


class Prepared(NamedTuple):
    request: BaseModel
    title: str
