"""A Jupyter notebook as the lines that a seat should read, each with its place in the file."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from moot_orchestrator.changes.records import Hunk

MAX_SCRIPT = 20_000
"""An output that can run is shown up to this size. A plotting library embeds megabytes."""
NOTE = (
    "notebook, shown as cells: `|` starts a line of a cell, and numbers are lines of the JSON file"
)

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_SCRIPT = re.compile(
    r"<(script|iframe|object|embed)\b|javascript:|[\s/\"']on[a-z]{3,30}\s*+=", re.IGNORECASE
)
_CODE = re.compile("javascript|ecmascript|bokehjs_load|^_esm$")
_MARKUP = re.compile("html|svg|markdown")
_COUNTERS = {"execution_count", "id"}
_TIMINGS = {"execution", "ExecuteTime", "executionInfo", "outputId"}

_Path = tuple[str | int, ...]


class _Leaf(NamedTuple):
    path: _Path
    line: int
    value: object


@dataclass
class Notebook:
    lines: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """For each of the lines, its number in the file."""
    has_outputs: bool = False
    unread_scripts: set[str] = field(default_factory=set)
    """A hash of each output that can run and is too large to show."""

    def content(self) -> bytes:
        return "".join(f"{line}\n" for line in self.lines).encode(errors="backslashreplace")

    def add(self, place: int, line: str) -> None:
        self.places.append(place)
        self.lines.append(line)


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read(content: bytes) -> Notebook | None:
    """Parse a notebook of format 4. For anything else return None, and it is shown as text."""
    try:
        text = content.decode("utf-8-sig")
        leaves = list(_leaves(json.loads(text, object_pairs_hook=_unique), (), 1, _places(text)))
    except (ValueError, RecursionError):
        return None
    if not any(leaf.path[:1] == ("cells",) for leaf in leaves):
        return None
    notebook = Notebook()
    for path, group in groupby(leaves, _field):
        same = list(group)
        match path:
            case ("cells", int(), "cell_type"):
                notebook.add(same[0].line, f"cell: {json.dumps(same[0].value)}")
            case ("cells", int(), "source"):
                _add_text(notebook, same)
            case ("cells", int(), "outputs" | "attachments", *_) | ("metadata", "widgets", *_):
                _add_output(notebook, path, same)
            case ("cells", int(), key) if key in _COUNTERS:
                pass
            case ("cells", int(), "metadata", key, *_) if key in _TIMINGS:
                pass
            case _:
                for leaf in same:
                    notebook.add(leaf.line, f"{_label(path)}: {json.dumps(leaf.value)}")
    return notebook


def placed(hunks: Iterable[Hunk], old: Notebook | None, new: Notebook | None) -> Iterator[Hunk]:
    """Renumber hunks by the lines of the JSON file, and split them where the numbers jump."""
    for hunk in hunks:
        next_old = hunk.old_start
        start = _place(old, next_old), _place(new, hunk.new_start)
        expected = start[1]
        lines: list[str] = []
        for row in hunk.rows():
            if row.new is not None:
                if (place := _place(new, row.new)) != expected:
                    yield Hunk(old_start=start[0], new_start=start[1], lines=tuple(lines))
                    start, lines = (_place(old, next_old), place), []
                expected = place + 1
            if row.old is not None:
                next_old = row.old + 1
            lines.append(row.sign + row.text)
        yield Hunk(old_start=start[0], new_start=start[1], lines=tuple(lines))


def _place(notebook: Notebook | None, number: int) -> int:
    if not (notebook and notebook.places and number):
        return number
    return notebook.places[min(number, len(notebook.places)) - 1]


def _places(text: str) -> Iterator[int]:
    """The line of each string in a JSON text. The parser keeps their order, but not their place."""
    line, counted = 1, 0
    for string in _STRING.finditer(text):
        line += text.count("\n", counted, string.start())
        counted = string.end()
        yield line


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) != len(pairs):
        raise ValueError("A key is given twice, and readers differ on which value counts.")
    return found


def _leaves(value: object, path: _Path, line: int, places: Iterator[int]) -> Iterator[_Leaf]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key), next(places), places)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _leaves(inner, (*path, index), line, places)
    else:
        yield _Leaf(path, next(places) if isinstance(value, str) else line, value)


def _field(leaf: _Leaf) -> _Path:
    """The path of a leaf's field. A notebook stores a text as one string or as a list."""
    return leaf.path[:-1] if isinstance(leaf.path[-1], int) else leaf.path


def _label(path: _Path) -> str:
    """Leave out the cell's number, or one new cell would change every later line."""
    keys = ".".join(key for key in path if isinstance(key, str))
    return json.dumps(keys)[1:-1]


def _add_text(notebook: Notebook, pieces: list[_Leaf]) -> None:
    line, place = "", 0
    for piece in pieces:
        *ended, rest = str(piece.value).split("\n")
        for end in ended:
            notebook.add(place if line else piece.line, f"|{line}{end}")
            line = ""
        place = place if line else piece.line
        line += rest
    if line:
        notebook.add(place, f"|{line}")


def _add_output(notebook: Notebook, path: _Path, pieces: list[_Leaf]) -> None:
    """Add an output only if a browser would run it."""
    notebook.has_outputs = True
    kind, text = str(path[-1]).lower(), "".join(str(piece.value) for piece in pieces)
    markup = path[0] == "metadata" or _MARKUP.search(kind)
    if not (_CODE.search(kind) or (markup and _SCRIPT.search(text))):
        return
    title = f"{_label(path)}, which can run in a browser"
    if len(text) <= MAX_SCRIPT:
        notebook.add(pieces[0].line, f"{title}:")
        _add_text(notebook, pieces)
    else:
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
        notebook.unread_scripts.add(digest)
        notebook.add(pieces[0].line, f"{title}: {len(text):,} characters, not shown ({digest})")
