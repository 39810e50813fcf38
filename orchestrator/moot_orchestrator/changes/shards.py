"""Splitting a change to a token budget. Flows may import this module: it does not call git.

Files stand in path order, each test beside its subject. The gaps between them are closed one by
one, wherever the two sides fit in a shard together. The order of closing depends on paths alone:
the closest relatives first, then by a hash. So an edit can only move the boundaries near it,
where filling shards from the first file on would move every later one. A file that is too large is
cut in the same way, by a hash of its lines.
"""

import hashlib
import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.render import BYTES_PER_TOKEN, HUNK_MARK, header, numbered, render
from moot_orchestrator.records import Record

STRETCH = 1.2
"""Neighbours that together exceed the budget by no more than this still share a shard. Otherwise
folders of just over half the budget would leave every shard half empty."""
PART = "only a part of this file's diff"
_TEST = re.compile(r"test_(.+)|(.+?)(?:[._-](?:tests?|spec)|Tests?|Spec)")


class Shard(Record):
    id: str
    """A hash of the content, so it survives an amend or a rebase."""
    files: tuple[FileChange, ...]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(file.path for file in self.files))


class _FilePart(NamedTuple):
    folder: list[str]
    subject: str
    file: FileChange
    size: int


def split(files: Iterable[FileChange], tokens: int) -> list[Shard]:
    """Shards that hold every file that is neither skipped nor unreadable.

    Each renders within STRETCH times the budget, unless one line is larger: that is kept whole.
    """
    budget = tokens * BYTES_PER_TOKEN
    wanted = {file.path: file for file in files if not (file.skipped or file.unreadable)}
    subjects = _subjects(list(wanted))
    pieces = [
        _FilePart(subjects[path].split("/")[:-1], subjects[path], part, size)
        for path, file in wanted.items()
        for part, size in _fitted(file, budget)
    ]
    pieces.sort(key=lambda p: (p.folder, p.subject, p.file.path != p.subject, p.file.path))
    gaps = sorted(range(1, len(pieces)), key=lambda at: _distance(pieces[at - 1], pieces[at]))
    groups = _groups([piece.size for piece in pieces], gaps, int(budget * STRETCH))
    return [_shard([pieces[at].file for at in group]) for group in groups]


def halve(shard: Shard) -> list[Shard]:
    """Two smaller shards with the same lines, or none if there is only one line to show."""
    files = list(shard.files)
    if len(files) > 1:
        middle = _middle([_size(file) for file in files])
        return [_shard(files[:middle]), _shard(files[middle:])]
    hunks = list(files[0].hunks)
    if len(hunks) > 1:
        middle = _middle([_hunk_size(hunk) for hunk in hunks])
        halves = [hunks[:middle], hunks[middle:]]
    elif hunks and len(hunks[0].lines) > 1:
        halves = [[half] for half in _cut(hunks[0], [_middle(_line_sizes(hunks[0]))])]
    else:
        return []
    return [_shard([_part(files[0], half)]) for half in halves]


def _shard(files: Sequence[FileChange]) -> Shard:
    content = hashlib.sha256()
    for file in files:
        content.update(file.model_dump_json().encode())
    return Shard(id=content.hexdigest()[:12], files=tuple(files))


def _subjects(paths: list[str]) -> dict[str, str]:
    """For each test, the changed file that it is named after. Any other file is its own subject."""
    named: dict[tuple[str, ...], list[str]] = defaultdict(list)
    tests = {}
    for path in paths:
        folder, name = posixpath.split(path)
        stem, suffix = posixpath.splitext(name)
        test = _TEST.fullmatch(stem)
        stem = (test[1] or test[2]) if test else stem
        keys = [(stem, suffix, folder, ""), (stem, suffix, posixpath.basename(folder))]
        keys += [(stem, suffix), (stem,)]
        if test:
            tests[path] = keys
        else:
            for key in keys:
                named[key].append(path)
    return {
        path: next((named[key][0] for key in tests.get(path, ()) if len(named[key]) == 1), path)
        for path in paths
    }


def _groups(sizes: Sequence[int], gaps: Iterable[int], room: int) -> Iterator[range]:
    """Group neighbours by closing each gap, in the given order, if both sides fit in `room`."""
    # Each group's size and far end are kept at both of its ends.
    far, size = list(range(len(sizes))), list(sizes)
    for gap in gaps:
        if (joined := size[gap - 1] + size[gap]) <= room:
            first, last = far[gap - 1], far[gap]
            far[first], far[last] = last, first
            size[first] = size[last] = joined
    start = 0
    while start < len(sizes):
        yield range(start, far[start] + 1)
        start = far[start] + 1


def _distance(left: _FilePart, right: _FilePart) -> tuple[bool, int, bool, bytes]:
    shared = len(posixpath.commonprefix([left.folder, right.folder]))
    apart = left.folder != right.folder
    # Between folders the folder's name decides, so that a new first file in it moves nothing.
    name = "/".join(right.folder[: shared + 1]) if apart else right.file.path
    return left.subject != right.subject, -shared, apart, hashlib.sha256(name.encode()).digest()


def _fitted(file: FileChange, budget: int) -> list[tuple[FileChange, int]]:
    """The file and its size or, if it exceeds the budget, its parts and their sizes."""
    size = _size(file)
    if size <= budget or not file.hunks:
        return [(file, size)]
    room = budget - len(header(_part(file, file.hunks)).encode())
    hunks = [small for hunk in file.hunks for small in _fitted_hunk(hunk, room - len(HUNK_MARK))]
    gaps = _gaps_by_content(["".join(hunk.lines[:4]) for hunk in hunks])
    groups = list(_groups([_hunk_size(hunk) for hunk in hunks], gaps, room))
    if len(groups) == 1:
        return [(file, size)]
    parts = [_part(file, hunks[group.start : group.stop]) for group in groups]
    return [(part, _size(part)) for part in parts]


def _fitted_hunk(hunk: Hunk, room: int) -> Iterator[Hunk]:
    groups = _groups(_line_sizes(hunk), _gaps_by_content(hunk.lines), room)
    return _cut(hunk, [group.start for group in groups][1:])


def _gaps_by_content(texts: Sequence[str]) -> list[int]:
    return sorted(range(1, len(texts)), key=lambda at: zlib.crc32(texts[at].encode()))


def _middle(sizes: list[int]) -> int:
    """The index that splits the sizes into two non-empty parts of about equal total."""
    left, total = 0, sum(sizes)
    for index, size in enumerate(sizes):
        if index and 2 * left + size > total:
            return index
        left += size
    return len(sizes) - 1


def _cut(hunk: Hunk, breaks: list[int]) -> Iterator[Hunk]:
    old, new = hunk.old_start, hunk.new_start
    for start, end in pairwise([0, *breaks, len(hunk.lines)]):
        part = Hunk(old_start=old, new_start=new, lines=hunk.lines[start:end])
        yield part
        old, new = old + sum(row.sign != "+" for row in part.rows()), part.new_lines.stop


def _part(file: FileChange, hunks: Sequence[Hunk]) -> FileChange:
    signs = [line[0] for hunk in hunks for line in hunk.lines]
    note = file.note if file.note.endswith(PART) else "; ".join(filter(None, [file.note, PART]))
    return file.but(hunks=tuple(hunks), added=signs.count("+"), removed=signs.count("-"), note=note)


def _size(file: FileChange) -> int:
    return len(render([file]).encode())


def _hunk_size(hunk: Hunk) -> int:
    return len(HUNK_MARK) + sum(_line_sizes(hunk))


def _line_sizes(hunk: Hunk) -> list[int]:
    return [len(line.encode()) for line in numbered(hunk)]
