"""The functions around a diff's hunks."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from moot_orchestrator.changes.kinds import is_lock
from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.render import HUNK_MARK, numbered, quoted
from moot_orchestrator.findings.outline import Outline
from moot_orchestrator.findings.places import clipped

MAX_FILES = 40
"""For one shard. Each file is read and outlined again on every replay."""
REACH = 80
"""Of a long function, so many lines before and after a changed one are shown, and its first."""
NUMBER_BYTES = 6

_NO_FUNCTIONS = (".md", ".mdx", ".rst", ".txt", ".ipynb", ".json", ".csv")
_CONTAINER = re.compile(r"\b(class|module|namespace|impl|interface|trait|object|mod|describe) ")
_C_LIKE = (".c", ".h", ".cc", ".cpp", ".hpp", ".m", ".cs", ".go")
# These stand at the margin in the middle of a function, and would seem to end it.
_DIRECTIVE_OR_LABEL = re.compile(r"#|\w+:\s*$")


class Passage(NamedTuple):
    path: str
    start: int
    lines: tuple[str, ...]


def around(
    files: Sequence[FileChange], read: Callable[[str], str | None], size: int
) -> list[Passage]:
    """As many as fit in `size` bytes. What is chosen does not depend on line numbers."""
    edited = [
        file
        for file in files
        if file.kind in ("modified", "renamed")
        and file.hunks
        and not is_lock(file.path)
        and not file.path.endswith(_NO_FUNCTIONS)
    ]
    passages = []
    for file in edited[:MAX_FILES] if size else ():
        for passage in _passages(file, (read(file.path) or "").removesuffix("\n").split("\n")):
            needed = len(file.path) + sum(len(s.encode()) + NUMBER_BYTES for s in passage.lines)
            if needed <= size:
                passages.append(passage)
                size -= needed
    return passages


def render(passages: Sequence[Passage]) -> str:
    parts, last = [], None
    for path, start, lines in passages:
        parts.append(HUNK_MARK if path == last else f"=== {quoted(path)}\n")
        parts += numbered(Hunk(old_start=0, new_start=start, lines=tuple(f" {s}" for s in lines)))
        last = path
    return "".join(parts)


def _passages(file: FileChange, lines: Sequence[str]) -> Iterator[Passage]:
    """Lines are counted from 0 here."""
    code = lines
    if file.path.endswith(_C_LIKE):
        code = ["" if _DIRECTIVE_OR_LABEL.match(line) else line for line in lines]
    scopes = Outline(code).scopes
    functions = [_function(scope) for scope in scopes]
    shown, changed = _hunk_lines(file.hunks)
    wanted: set[int] = set()
    span = range(0)
    for line in changed:
        if not (0 <= line < len(lines) and functions[line]):
            continue
        if line not in span:
            span = _span(functions, lines, line)
        near = range(max(span.start, line - REACH), min(span.stop, line + REACH + 1))
        if not shown.issuperset(near):
            wanted.update((span.start, *near))
    for start in sorted(line for line in wanted if line - 1 not in wanted):
        stop = start
        while stop in wanted:
            stop += 1
        yield Passage(file.path, start + 1, tuple(map(clipped, lines[start:stop])))


def _function(scope: str) -> str:
    """The outermost of these definitions that is no class or the like; empty if all are."""
    names = scope.split("/")
    for depth, name in enumerate(names, 1):
        if not _CONTAINER.search(f"{name} "):
            return "/".join(names[:depth])
    return ""


def _span(functions: Sequence[str], lines: Sequence[str], line: int) -> range:
    start, stop = line, line + 1
    while start and functions[start - 1] == functions[line]:
        start -= 1
    while stop < len(lines) and functions[stop] == functions[line]:
        stop += 1
    while stop > start + 1 and not lines[stop - 1].strip():
        stop -= 1
    return range(start, stop)


def _hunk_lines(hunks: Sequence[Hunk]) -> tuple[set[int], list[int]]:
    """The lines that the hunks show, and those that they add or that precede a removed one."""
    shown, changed = set(), set()
    for hunk in hunks:
        number = hunk.new_start - 2
        for row in hunk.rows():
            if row.new is not None:
                shown.add(number := row.new - 1)
            if row.sign != " ":
                changed.add(number)
    return shown, sorted(changed)
