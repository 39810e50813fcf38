"""Checking the places that agents name against the snapshot."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache

from moot_orchestrator.changes.records import FileChange, Hunk, Row, line_mark
from moot_orchestrator.findings.outline import Outline
from moot_orchestrator.masking import MARK, mask, stands_for
from moot_orchestrator.records import digest
from moot_orchestrator.results import DiffLine, Excerpt, Finding, Locator, Place

_PREFIXES = ("./", "/work/", "a/", "b/")
WIDTH = 240
AROUND = 2
"""So many lines of the file are shown on each side of a finding's."""
DIFF_AROUND = 6
"""With the removed lines among them, at most so many."""


class Places:
    def __init__(self, read: Callable[[str], str | None]) -> None:
        self._read = read
        self._files: dict[str, list[str] | None] = {}
        self._numbers: dict[str, dict[str, list[int]]] = {}
        self._outlines: dict[str, Outline] = {}
        self._twins: dict[tuple[str, str], dict[str, list[int]]] = {}

    def lines(self, path: str) -> list[str] | None:
        """As git counts them; None if the snapshot has no such file."""
        if path not in self._files:
            text = self._read(path)
            self._files[path] = None if text is None else text.removesuffix("\n").split("\n")
        return self._files[path]

    def path(self, named: str) -> str:
        """The snapshot's name for a file, if an agent only put a usual prefix before it."""
        return next((path for path in _readings(named) if self.lines(path) is not None), named)

    def has(self, path: str, line: int) -> bool:
        lines = self.lines(path)
        return lines is not None and line <= len(lines)

    def excerpt(self, path: str, line: int, around: int = AROUND) -> Excerpt | None:
        if not line or not self.has(path, line):
            return None
        start = max(line - around, 1)
        lines = (self.lines(path) or [])[start - 1 : line + around]
        return Excerpt(start=start, lines=tuple(map(clipped, lines)))

    def place(self, path: str, line: int) -> Place:
        return Place(
            file=path,
            line=line,
            anchored=self.has(path, line),
            excerpt=self.excerpt(path, line),
            position=self.position(path, line),
        )

    def find(self, path: str, code: str) -> list[int]:
        """The lines that hold this line of an excerpt, however they are indented."""
        found = self.marked(path, line_mark(code))
        if found or MARK not in code:
            return found
        # It was read from a pull request's note, which is masked.
        lines = enumerate((clipped(text).strip() for text in self.lines(path) or ()), 1)
        alike = {number: text for number, text in lines if stands_for(code, text)}
        return [number for number, text in alike.items() if mask(text) == code] or list(alike)

    def marked(self, path: str, mark: str) -> list[int]:
        if path not in self._numbers:
            self._numbers[path] = defaultdict(list)
            for number, text in enumerate(self.lines(path) or (), 1):
                self._numbers[path][line_mark(text)].append(number)
        return self._numbers[path].get(mark, [])

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            self._outlines[path] = Outline(self.lines(path) or ())
        return self._outlines[path]

    def position(self, path: str, line: int) -> Locator | None:
        if not line or not self.has(path, line):
            return None
        outline = self.outline(path)
        scope = outline.scopes[line - 1]
        code = clipped((self.lines(path) or [])[line - 1]).strip()
        if (path, code) not in self._twins:
            self._twins[path, code] = defaultdict(list)
            for number in self.find(path, code):
                self._twins[path, code][outline.scopes[number - 1]].append(number)
        twins = self._twins[path, code][scope]
        if len(twins) == 1:
            return Locator(scope=scope)
        twin = digest(twins.index(line), len(twins), outline.block(line))[:12]
        return Locator(scope=scope, twin=twin)


def _readings(named: str) -> list[str]:
    """Where a sandbox moves no paths, an agent works in a folder named `tree`, at any path."""
    parts = named.split("/tree/") if named.startswith("/") else []
    within = ["/tree/".join(parts[n:]) for n in range(1, min(len(parts), 4))]
    return [*(named.removeprefix(prefix) for prefix in ("", *_PREFIXES)), *within]


def diff_at(finding: Finding, files: Mapping[str, FileChange]) -> tuple[DiffLine, ...]:
    """The lines of the change around a finding. Empty if nothing has changed there."""
    file = next((files[name] for name in _readings(finding.file) if name in files), None)
    if file is None:
        return ()
    hunks = file.hunks
    if finding.anchored and finding.line:
        hunks = tuple(h for h in hunks if 0 <= finding.line - h.new_start < len(h.lines))
    # Seats are shown no numbers for removed lines, so a quote says more than a number does.
    quotes = {
        claim.quote.strip().removeprefix(sign).strip()
        for claim in finding.claims
        for sign in ("", "-")
        if claim.file == finding.file
    } - {""}

    def fit(line: Row) -> int:
        quoted = line.text.strip() in quotes
        if finding.anchored and line.new == finding.line:
            return 4 if quoted else 2
        if line.new is not None:
            return 0
        named = not finding.anchored and line.old == finding.line
        return 3 + named if quoted else int(named)

    spots = (
        (lines, n)
        for lines, by_new, removed in map(_indexed, hunks)
        for n in sorted({0, by_new.get(finding.line, 0), *removed})
    )
    lines, at = max(spots, key=lambda spot: fit(spot[0][spot[1]]), default=([], 0))
    if not lines or not (fit(lines[at]) or file.kind == "deleted"):
        return ()
    first = at - _reach(lines[max(at - DIFF_AROUND, 0) : at][::-1])
    shown = lines[first : at + 1 + _reach(lines[at + 1 : at + 1 + DIFF_AROUND])]
    if all(line.old and line.new for line in shown):
        return ()
    return tuple(
        DiffLine(old=old, new=new, text=clipped(text), flagged=n == at and fit(lines[at]) > 0)
        for n, (old, new, text) in enumerate(shown, first)
    )


@lru_cache(maxsize=64)
def _indexed(hunk: Hunk) -> tuple[list[Row], dict[int | None, int], list[int]]:
    """Its rows, where each new line is among them, and where the removed ones are.

    One hunk may have many thousands of lines, and hundreds of findings.
    """
    rows = list(hunk.rows())
    by_new = {row.new: n for n, row in enumerate(rows)}
    return rows, by_new, [n for n, row in enumerate(rows) if row.new is None]


def _reach(beside: list[Row]) -> int:
    """How many of these lines to show, which are listed from the finding's line outwards."""
    kept = [n for n, line in enumerate(beside) if line.new is not None]
    return kept[AROUND] if len(kept) > AROUND else len(beside)


def clipped(text: str) -> str:
    text = text.rstrip("\r")
    return text if len(text) <= WIDTH else f"{text[:WIDTH]} [...]"
