"""Reading the hunks of one file's diff, and making a suggestion of a tested patch."""

import re
from dataclasses import dataclass

from moot.reports.blocks import clean
from moot_orchestrator.masking import MARK
from moot_orchestrator.records import digest
from moot_orchestrator.results import Finding

_HEADER = re.compile(r"(?m)^@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})(?:,(\d{1,12}))? @@.*\n?")
_FILE_HEADER = re.compile(r"(?:diff --git .*\n)?(?:index .*\n)?--- a/(.*)\n\+\+\+ b/\1\n")


@dataclass(frozen=True)
class Hunk:
    old_start: int
    new_range: range
    rows: list[str]

    def side(self, without: str) -> list[str]:
        """The old lines if `without` is "+", and the new ones if it is "-"."""
        return [row[1:] for row in self.rows if row[:1] not in (without, "\\")]

    @property
    def unchanged(self) -> dict[int, int]:
        """The old number of each unchanged line, by its new one."""
        old, new, found = self.old_start, self.new_range.start, {}
        for sign in (row[:1] or " " for row in self.rows):
            if sign == " ":
                found[new] = old
            old, new = old + (sign in " -"), new + (sign in " +")
        return found


def hunks(diff: str) -> list[Hunk]:
    _, *parts = _HEADER.split(diff)
    return [
        Hunk(
            int(old),
            range(int(new), int(new) + int(length or 1)),
            rows.removesuffix("\n").split("\n"),
        )
        for old, new, length, rows in zip(*[iter(parts)] * 4, strict=True)
    ]


@dataclass(frozen=True)
class Suggestion:
    first: int
    last: int
    lines: list[str]
    replaces: str
    """A hash of the lines from `first` to `last`."""


def suggestion(finding: Finding, tree: str) -> Suggestion | None:
    """The finding's patch as one run of lines, if that is exactly what was tested on this tree."""
    patch, excerpt = finding.patch or "", finding.excerpt
    header = _FILE_HEADER.match(patch)
    if not (header and excerpt and finding.proof and finding.proof.tree == tree):
        return None
    found = hunks(patch[header.end() :])
    # A fence would end the block early, and GitLab's comments cannot hold a line like a command.
    unfit = clean(patch) != patch or re.search(r"(?m)```|^.[ \t]*/\w|^[^-+ @di\n]", patch)
    if header[1] != finding.file or len(found) != 1 or unfit or MARK in patch:
        return None
    [hunk] = found
    old, new, at = hunk.side("+"), hunk.side("-"), finding.line - hunk.old_start
    changed = [n for n, row in enumerate(hunk.rows) if row[:1] in ("+", "-")]
    # Git also applies a hunk whose numbers are off, so the code must be where they say.
    known = dict(enumerate(excerpt.lines, excerpt.start))
    fits = all(known.get(n, text) == text for n, text in enumerate(old, hunk.old_start))
    if not (changed and fits and 0 <= at < len(old)):
        return None
    before = min(changed[0], at)
    after = min(len(hunk.rows) - 1 - changed[-1], len(old) - 1 - at)
    replaced = old[before : len(old) - after]
    first = hunk.old_start + before
    lines = new[before : len(new) - after]
    return Suggestion(first, first + len(replaced) - 1, lines, digest(*replaced)[:16])
