"""Who reviewed what: a row for each seat and each changed path, and the work left undone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.flows.common.sizing import SeatDecision
from moot_orchestrator.records import Seat, Step
from moot_orchestrator.results import CoverageRow, SeatRow, seat_row

ONLY_ANALYSED = "only an analyser read it; seat a model that sits on every change"


class Part(NamedTuple):
    """One seat's work on some files. Its step is None while it is only planned."""

    seat: Seat
    files: Sequence[FileChange]
    step: Step | None = None


def seat_rows(decisions: Iterable[SeatDecision], parts: Sequence[Part]) -> list[SeatRow]:
    """A seat counts as sitting if it sat on any shard."""
    best: dict[str, SeatDecision] = {}
    for decision in decisions:
        if decision.seat.name not in best or decision.sits > best[decision.seat.name].sits:
            best[decision.seat.name] = decision
    steps = defaultdict(list)
    for part in parts:
        steps[part.seat.name].append(part.step)
    rows = []
    for seat, sits, why in best.values():
        row = seat_row(seat, steps[seat.name], why)
        rows.append(row if sits else row.but(state="skipped", detail=why, why="", effort=None))
    return rows


def coverage(
    files: Sequence[FileChange], parts: Sequence[Part], quorum: int | None, panel: Iterable[Seat]
) -> list[CoverageRow]:
    needs_model = any(seat.agent.kind != "analyser" for seat in panel)
    # A large file is spread over shards, and each piece needs its reviewers.
    steps: dict[str, list[tuple[Part, FileChange]]] = defaultdict(list)
    for part in parts:
        for piece in part.files:
            if part.seat.agent.reads(piece.path):
                steps[piece.path].append((part, piece))
    return [_covered(file, steps[file.path], quorum, needs_model) for file in files]


def _covered(
    file: FileChange, work: Sequence[tuple[Part, FileChange]], quorum: int | None, needs_model: bool
) -> CoverageRow:
    row = CoverageRow(
        state="failed", **file.model_dump(include={"path", "old_path", "added", "removed"})
    )
    if file.skipped:
        return row.but(state="skipped", reason=file.skipped)
    if file.unreadable or not work:
        return row.but(reason=file.unreadable or "no seat that sat can read it")
    if any(part.step is None for part, _ in work):
        return row.but(state="planned", reason=file.note)
    done = [(part, piece) for part, piece in work if part.step and part.step.state == "done"]
    absent = {part.seat.name for part, _ in work if part.step and part.step.state != "done"}
    row = row.but(
        seats=tuple(dict.fromkeys(p.seat.name for p, _ in done if p.seat.name not in absent))
    )
    # An analyser checks for a few patterns, so it stands in for no model, absent or failed.
    counted = [piece for part, piece in done if part.seat.agent.kind != "analyser"]
    fewest = _fewest_reviewers(file, counted if needs_model else [piece for _, piece in done])
    if fewest and (not absent or (quorum and _fewest_reviewers(file, counted) >= quorum)):
        return row.but(state="reviewed", reason=file.note)
    if not absent:
        return row.but(reason="no seat sat on a part of it" if counted else ONLY_ANALYSED)
    too_long = any(part.step and part.step.failure == "too_long" for part, _ in work)
    advice = " (too long for the model; seat a larger one, or use --exclude)" if too_long else ""
    return row.but(reason=f"{', '.join(sorted(absent))} did not deliver{advice}")


def _fewest_reviewers(file: FileChange, pieces: Sequence[FileChange]) -> int:
    """For each changed line, count the pieces that contain it. Return the lowest count."""
    if all(piece.added == file.added and piece.removed == file.removed for piece in pieces):
        return len(pieces)
    # In a notebook many lines can share a number, so their text and count tell them apart.
    seen = Counter(row for piece in pieces for row in piece.rows("+-"))
    return min(seen[row] // count for row, count in Counter(file.rows("+-")).items())


def gaps(rows: Sequence[CoverageRow], parts: Sequence[Part]) -> list[str]:
    """The reasons why the review is incomplete, if there are any."""
    by_reason = defaultdict(list)
    for row in rows:
        if row.state == "failed":
            by_reason[row.reason].append(row.path)
    found = [f"{reason}: {', '.join(paths)}" for reason, paths in by_reason.items()]
    return found + [
        f"the pass across shards failed: {part.step.detail}"
        for part in parts
        if not part.files and part.step and part.step.state != "done"
    ]
