"""Where a defect stood in the commit that brought it in.

The fix's diff is laid over that commit's, by the text of their lines. That needs no walk through
the history between them, and it follows code that has since moved to another line or file.
"""

import difflib
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.log import FileDiff, Row

MAX_LINES = 2000
"""A larger commit is mostly an import or a move, and would cost as much as many other cases."""
QUOTED_CHARS = 300
MAX_TOKENS = 100
MAX_TWINS = 20
"""A line that a change holds more often than this says nothing about a place."""

_TEST = re.compile(
    r"(?:^|/)(?:tests?|testdata|testutils?|__tests__|__snapshots__|spec|e2e|fixtures)/"
    r"|(?:^|/)(?:test_[^/]*|(?:conftest|tests?)\.\w+)$"
    r"|(?:[._-](?:tests?|testutils?|spec)|[a-z]Tests?)\.\w+$"
)
_ASIDE = re.compile(
    r"(?:^|/)(?:docs?|examples?|vendor|node_modules|\.github|\.circleci)/"
    rf"|(?:^|/)(?:RELEASE-NOTES|NEWS|VERSION)$|{_TEST.pattern}"
)
_COMMENT = re.compile(r"//|/\*|\*(?:\s|/|$)|#(?:\s|$)|--\s|<!--|dnl\s")
# A diff does not show whether a line is inside a docstring, so that is told by its looks.
_PROSE = re.compile(
    r''':[a-z]+[ :]|\.\. |>>> |"""|.*``\w|'''
    r"""(?!(?:if|elif|else|for|while|with|return|raise|yield|assert|await"""
    r"|from|import|and|or|not|except|case)\b)(?:[A-Za-z][\w'-]*[,.]? +){4}[^=;{}]*$"
)
_NAME = re.compile(r"[^\W\d]\w{2,}")
_TOKEN = re.compile(r"\w+|\S")


class Place(NamedTuple):
    file: str
    line: int = 0
    mending: str = ""
    """What the fix did there, in a sentence."""


def product(files: Sequence[FileDiff]) -> list[FileDiff]:
    """Without documents, tests, examples, CI, lock files and other people's code."""
    return [
        file
        for file in files
        if not (_ASIDE.search(file.path) or kinds.is_docs(file.path) or kinds.is_lock(file.path))
    ]


def is_test(path: str) -> bool:
    """Whether the file is a test, or a helper or data of tests."""
    return bool(_TEST.search(path))


def size(files: Sequence[FileDiff]) -> int:
    return sum(file.size for file in files)


def says_something(row: Row) -> bool:
    """Whether the line is more than a comment, a bracket or a blank."""
    text = row.text
    return any(map(str.isalnum, text)) and not (_COMMENT.match(text) or _PROSE.match(text))


def changes_code(files: Sequence[FileDiff]) -> bool:
    return any(edits(hunk) for file in files for hunk in file.hunks())


def edits(hunk: Sequence[Row]) -> list[Row]:
    """The lines that it adds or removes, apart from comments and changes of white space."""
    changed = [row for row in hunk if row.sign != " " and says_something(row)]
    old, new = (
        ["".join(row.text.split()) for row in changed if row.sign == sign] for sign in ("-", "+")
    )
    if "".join(old) == "".join(new):
        return []
    kept = set(old) & set(new)
    # If every line is kept, their order is the change.
    return [row for row in changed if "".join(row.text.split()) not in kept] or changed


def only_passed_on(guilty: Sequence[FileDiff], fix: Sequence[FileDiff]) -> bool:
    """Whether all that the fix replaced was there before the commit which last touched it.

    Blame also names whoever moved a faulty line, or changed another part of it.
    """
    before = [row for file in guilty for hunk in file.hunks() for row in hunk]
    added = {row.text for row in before if row.sign == "+"}
    removed = [row.text for row in before if row.sign == "-"]
    for hunk in (edits(hunk) for file in fix for hunk in file.hunks()):
        mended = [row.text for row in hunk if row.sign == "+"]
        for row in hunk:
            shared = row.sign == "-" and row.text in added
            if shared and _differing(row.text, removed) & _differing(row.text, mended):
                return False
    return True


def _differing(line: str, others: Sequence[str]) -> set[int]:
    """The gaps between the line's tokens at which it differs from the most similar other line."""
    tokens = _TOKEN.findall(line)[:MAX_TOKENS]
    closest = max(
        (difflib.SequenceMatcher(None, tokens, _TOKEN.findall(o)[:MAX_TOKENS]) for o in others),
        key=difflib.SequenceMatcher.ratio,
        default=None,
    )
    if closest is None or closest.ratio() < 0.6:
        return set(range(len(tokens) + 1))
    changes = (change for change in closest.get_opcodes() if change[0] != "equal")
    return {gap for _, first, last, _, _ in changes for gap in range(first, last + 1)}


def locate(guilty: Sequence[FileDiff], fix: Sequence[FileDiff]) -> Place | None:
    """None if the two have neither a line nor a file in common."""
    if best := max(_overlaps(guilty, fix), key=lambda found: found[0], default=None):
        return best[1]
    mended = {posixpath.basename(file.path) for file in fix}
    shared = [file for file in guilty if posixpath.basename(file.path) in mended]
    return Place(max(shared, key=lambda file: file.size).path) if shared else None


def likeliest(guilty: Sequence[FileDiff], fix: Sequence[FileDiff]) -> Place:
    """For a cause that is certain, though the fix may have mended it from somewhere else."""
    place = locate(guilty, fix)
    if place and place.line:
        return place
    hunks = [hunk for file in fix for hunk in file.hunks()]
    names = {word for hunk in hunks for row in hunk for word in _NAME.findall(row.text)}
    ranked = [
        (
            kinds.is_code(file.path),
            sum(map(len, names.intersection(_NAME.findall(row.text)))),
            row.sign == "+",
            file.size,
            Place(file.path, max(1, row.new)),
        )
        for file in guilty
        for hunk in file.hunks()
        for row in edits(hunk)
    ]
    best = max(ranked, key=lambda found: found[:-1], default=None)
    if best is None:
        return place or Place(guilty[0].path if guilty else "")
    mending = next(([r for r in hunk if r.sign != " "] for hunk in hunks if edits(hunk)), [])
    return best[-1]._replace(mending=_quoted(mending))


def _overlaps(
    guilty: Sequence[FileDiff], fix: Sequence[FileDiff]
) -> Iterator[tuple[tuple[int, ...], Place]]:
    """For each hunk of the fix that meets the guilty commit's: how well it does, and where."""
    left: dict[str, list[tuple[str, int]]] = defaultdict(list)
    changed: dict[str, list[Row]] = defaultdict(list)
    for file in guilty:
        for row in (row for hunk in file.hunks() for row in hunk):
            if row.sign != "-" and says_something(row):
                left[row.text].append((file.path, row.new))
            if row.sign != " ":
                changed[file.path].append(row)
    for file in fix:
        name = posixpath.basename(file.path)
        for hunk in file.hunks():
            # Each line in common votes for a file, and for how far the code has moved in it.
            votes: Counter[tuple[str, int]] = Counter()
            for row in hunk:
                if row.sign != "+" and len(twins := left.get(row.text, ())) <= MAX_TWINS:
                    for path, number in twins:
                        votes[path, number - row.old] += len(row.text) * (1 + (row.sign == "-"))
            mending = [row for row in hunk if row.sign != " "]
            code = edits(hunk)
            for (path, shift), weight in votes.most_common(3):
                same_file = posixpath.basename(path) == name
                if same_file or weight >= 60:
                    exact, line = _nearest(changed[path], code or mending, shift)
                    yield (
                        (bool(code), exact, same_file, weight),
                        Place(path, line, _quoted(mending)),
                    )


def _nearest(changed: Sequence[Row], mending: Sequence[Row], shift: int) -> tuple[bool, int]:
    """The guilty line that the fix replaced, if there is one; else the nearest to the fix."""
    added = {(row.new, row.text) for row in changed if row.sign == "+"}
    for row in mending:
        if row.sign == "-" and (row.old + shift, row.text) in added:
            return True, row.old + shift
    wanted = mending[0].old + shift
    lines = [row.new for row in changed if says_something(row)] or [row.new for row in changed]
    return False, max(1, min(lines, key=lambda line: abs(line - wanted)))


def _quoted(mending: Sequence[Row]) -> str:
    old, new = (
        " ".join(
            r.text for r in mending if r.sign == sign and r.text and not _COMMENT.match(r.text)
        )
        for sign in ("-", "+")
    )
    if max(len(old), len(new)) > QUOTED_CHARS or old == new:
        return ""
    if old and new:
        return f"The fix replaced `{old}` with `{new}`."
    return f"The fix removed `{old}`." if old else f"The fix added `{new}`."
