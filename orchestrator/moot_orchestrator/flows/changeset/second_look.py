"""Whether a review may show its seats only what is new since the branch's last complete review.

Every doubt ends in a full review, which can still reuse results. This decides only what seats read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from moot_orchestrator.changes.kinds import is_lock
from moot_orchestrator.changes.records import Change, FileChange
from moot_orchestrator.changes.render import render
from moot_orchestrator.changes.selection import select
from moot_orchestrator.flows.changeset.background import guidance_for
from moot_orchestrator.flows.changeset.request import ChangesetRequest, SecondLook
from moot_orchestrator.flows.common.start import LastReview
from moot_orchestrator.records import Seat
from moot_orchestrator.results import CoverageRow

TERMS = {"panel", "by_table", "verifiers", "intent", "fail_on", "quorum", "debate", "require_proof"}
"""The fields of a request under which the earlier review's work counts."""
OUTSIDE = "not a part of the change: it came with the base, or has left the change"


def chosen(request: ChangesetRequest, last: LastReview) -> SecondLook | None:
    if last.report is None:
        return None
    before = ChangesetRequest.model_validate_json(last.input)
    was, now = before.change, request.change
    if not (_same_terms(before, request) and any(map(_always_sits, request.panel))):
        return None
    if _content(was) == _content(now):
        # Asking the same questions again costs nothing while their results can be reused.
        if before.second_look is None:
            return None
        if was.snapshot.tree == now.snapshot.tree:
            return before.second_look

    edits = last.edits()
    inside = {file.path: file for file in now.files}
    news = [file for file in edits if not file.has_no_lines]
    selected = (
        file
        for edit in select(news, request.include, request.exclude)
        for file in (edit, inside.get(edit.path, edit))
    )
    read = [file for file in now.files if not file.skipped]
    if not news or any(f.skipped or f.unreadable for f in (*selected, *read)):
        return None
    # An edit is in lines, which cannot account for the list of what a lock file changes.
    if any(is_lock(file.path) and file.path in inside for file in news):
        return None
    if len(render(news)) >= len(render(read)):
        return None

    by_path = {file.path: file for file in news}
    reviewed = {file.path: file for file in was.files if not file.skipped}
    rows = {row.path: row for row in last.report.coverage}
    shown = {path for shard in last.report.outcome["shards"] for path in shard["files"]}
    seen = []
    for file in read:
        edit = by_path.get(file.path)
        old = reviewed.get((edit and edit.old_path) or file.path)
        if not _is_accounted_for(file, old, edit):
            return None
        if old and _guidance(was, old) != _guidance(now, file):
            return None
        if old:
            row = rows[old.path]
            runs = (*row.runs, last.report.run) if old.path in shown else row.runs
            seen.append(row.but(path=file.path, runs=runs))
    return SecondLook(
        run=last.report.run,
        files=tuple(
            f if f.path in inside else f.but(note="; ".join(filter(None, (OUTSIDE, f.note))))
            for f in news
        ),
        seen=tuple(seen),
        summary=last.report.outcome.get("summary", ""),
    )


def note(look: SecondLook) -> str:
    lines = sum(file.added + file.removed for file in look.files)
    return (
        f"Seats were shown what is new since run {look.run} ({lines:,} changed "
        f"{'line' if lines == 1 else 'lines'}); earlier runs read the rest. "
        "--no-cache reviews it all again."
    )


def coverage(
    look: SecondLook, files: Sequence[FileChange], news: Sequence[CoverageRow]
) -> list[CoverageRow]:
    """One row for each file of the change, from the rows for what is new."""
    before, now = {row.path: row for row in look.seen}, {row.path: row for row in news}
    # An edit that nobody read may break any other file.
    state = next((row.state for row in news if row.state != "reviewed"), "reviewed")
    rows = []
    for file in files:
        facts = file.model_dump(include={"path", "old_path", "added", "removed"})
        old, new = before.get(file.path), now.get(file.path)
        if file.skipped:
            rows.append(CoverageRow(state="skipped", reason=file.skipped, **facts))
        elif new:
            rows.append(new.but(runs=old.runs if old else (), **facts))
        else:
            assert old is not None, "a file that is neither seen nor new means a full review"
            why = "the edits since its review went unread" if state == "failed" else file.note
            rows.append(old.but(state=state, reason=why, **facts))
    return rows


def _same_terms(before: ChangesetRequest, request: ChangesetRequest) -> bool:
    was, now = before.change, request.change
    same_reach = was.whole == now.whole and (now.whole or was.base == now.base)
    same = all(getattr(before, name) == getattr(request, name) for name in TERMS)
    # A commit message that is gone may have misled the earlier seats.
    return same_reach and same and set(before.told) <= set(request.told)


def _always_sits(seat: Seat) -> bool:
    """With no such seat, an edit outside every seat's field would go unread."""
    agent = seat.agent
    return seat.when == "always" and agent.kind != "analyser" and not agent.suffixes


def _content(change: Change) -> list[object]:
    """Without line numbers, which a rebase moves."""
    files = [(f.but(hunks=()), [hunk.lines for hunk in f.hunks]) for f in change.files]
    return [files, change.guidance, change.guidance_scopes]


def _guidance(change: Change, file: FileChange) -> dict[str, str]:
    return guidance_for(change, {file.path, file.old_path or file.path})


def _is_accounted_for(file: FileChange, old: FileChange | None, edit: FileChange | None) -> bool:
    """Whether all that a file's diff shows was in its reviewed diff, or is in the edit since.

    It is not where the base has moved under the change, or the file was left out before.
    """
    sources = [source for source in (old, edit) if source]
    notes = {"", *(part for source in sources for part in source.note.split("; "))}
    if not sources or not notes.issuperset(file.note.split("; ")):
        return False
    if file.kind != "modified" and all(file.kind != source.kind for source in sources):
        return False
    if file.old_path and all(file.old_path != source.old_path for source in sources):
        return False
    was_added = set(_added(old)) if old else set()
    places = _carried_over(sorted(was_added), edit) if edit else was_added
    if not set(_added(file)) <= {*places, *(_added(edit) if edit else ())}:
        return False
    more = Counter(_removed(file)) - Counter(_removed(old) if old else ())
    return Counter(line for _, line in more.elements()) <= Counter(
        line for _, line in (_removed(edit) if edit else ())
    )


def _added(file: FileChange) -> Iterator[tuple[int, str]]:
    return _numbered(file, "+")


def _numbered(file: FileChange, sign: str) -> Iterator[tuple[int, str]]:
    """The added lines by their new numbers, or the removed ones by their old numbers."""
    return ((row.new or row.old or 0, row.text) for row in file.rows(sign))


def _removed(file: FileChange) -> Iterator[tuple[str, str]]:
    """Each with the line before it, which tells like lines apart wherever a rebase puts them."""
    for hunk in file.hunks:
        side = [line for line in hunk.lines if line[0] != "+"]
        pairs = zip(["", *side], side, strict=False)
        yield from ((above[1:], line) for above, line in pairs if line[0] == "-")


def _carried_over(lines: Sequence[tuple[int, str]], edit: FileChange) -> set[tuple[int, str]]:
    """Where an edit leaves those of these numbered lines that it does not remove."""
    gone = {number for number, _ in _numbered(edit, "-")}
    inserted = {number for number, _ in _added(edit)}
    texts, places, new = dict(lines), set(), 0
    for old in range(1, lines[-1][0] + 1 if lines else 0):
        if old not in gone:
            new += 1
            while new in inserted:
                new += 1
            if old in texts:
                places.add((new, texts[old]))
    return places
