"""A change as the text that seats read. Flows may import this module: it does not call git."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from moot_orchestrator.changes.kinds import is_test
from moot_orchestrator.changes.records import FileChange, Hunk

BYTES_PER_TOKEN = 4
HUNK_MARK = "@@\n"
LEGEND = (
    "Each file starts with a `===` line, and `@@` marks a jump within it. `12+` starts an added "
    "line and `12 ` an unchanged one, where 12 is its number in the new file. `-` starts a removed "
    "line. Invisible characters and bytes that are not UTF-8 are shown as escapes, such as \\x00."
)
"""How to read `render`, for prompts."""

# Controls, line separators, and the characters that reorder or hide text.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_PLAIN_NAME = re.compile(r"[\w./@+\[\]-]+")
_DEFINITION = re.compile(
    r"[-+]\s{0,8}(?:(?:export|default|public|private|protected|static|abstract|final|async|"
    r"pub(?:\(\w+\))?) +){0,4}"
    r"(?:def|class|function|func(?: \([^)]{0,80}\))?|fn|fun|interface|struct|enum|trait|type|"
    r"module) +(\w{1,80})"
    r"|[-+](?:export )?(?:const (\w{1,80})|([A-Z][A-Z0-9_]{1,80})(?= ?[:=]))"
)


def estimate_tokens(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def render(files: Iterable[FileChange]) -> str:
    """The diff. Content always follows a number or a `-`, so it cannot pass for a header."""
    parts = []
    for file in files:
        parts.append(header(file))
        for hunk in file.hunks:
            parts.append(HUNK_MARK + "".join(numbered(hunk)))
    return "".join(parts)


def source_first(files: Iterable[FileChange]) -> list[FileChange]:
    """Tests go last: read first, they pass off what the change does as what it should do."""
    return sorted(files, key=lambda file: is_test(file.path))


def header(file: FileChange) -> str:
    return f"=== {_summary(file)}\n"


def numbered(hunk: Hunk) -> Iterator[str]:
    """One rendered line for each line of the hunk."""
    return (f"{row.new or ''}{_visible(row.sign + row.text)}\n" for row in hunk.rows())


def quoted(path: str) -> str:
    """The path on one line: as it is if it is plain, else as a JSON string."""
    if _PLAIN_NAME.fullmatch(path):
        return path
    return json.dumps(path, ensure_ascii=bool(_INVISIBLE.search(path)))


def listed(paths: Sequence[str], most: int = 20) -> str:
    """The first few of these paths, joined for use in a sentence."""
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(map(quoted, paths[:most])) + more


def outline(files: Sequence[FileChange], tokens: int) -> str:
    """The whole change in about this many tokens at most, in as much detail as fits."""
    total = f"{_totals(files)}.\n"
    for text in _outlines(files):
        if estimate_tokens(total + text) <= tokens:
            return total + text
    return f"{total}Summarised: the paths do not fit here.\n"


def _outlines(files: Sequence[FileChange]) -> Iterator[str]:
    """Outlines of the change, each shorter than the one before."""
    rows = [(_summary(file), _definitions(file)) for file in files]
    yield "".join(_row(summary, names, len(names)) for summary, names in rows)
    for most in (20, 8, 3, 1):
        notice = f"Summarised: at most {most} of each file's definitions are named.\n"
        yield notice + "".join(_row(summary, names, most) for summary, names in rows)
    yield "Summarised: definitions are left out.\n" + "".join(f"{row}\n" for row, _ in rows)
    for depth in (6, 4, 3, 2, 1):
        folders = defaultdict(list)
        for file in files:
            folders["/".join(posixpath.dirname(file.path).split("/")[:depth]) or "."].append(file)
        yield "Summarised: folders stand for their files.\n" + "".join(
            f"{quoted(folder + '/')} {_totals(inside)}\n" for folder, inside in folders.items()
        )


def _row(summary: str, names: list[str], most: int) -> str:
    more = [f"and {len(names) - most} more"] if len(names) > most else []
    return f"{summary}\n" + (f"  {', '.join(names[:most] + more)}\n" if names else "")


def _definitions(file: FileChange) -> list[str]:
    """The definitions touched, with those first that can break a caller: removed or changed."""
    found: dict[str, dict[str, None]] = {"+": {}, "-": {}}
    for hunk in file.hunks:
        for line in hunk.lines:
            if match := _DEFINITION.match(line):
                found[line[0]][match[1] or match[2] or match[3]] = None
    old, new = found["-"], found["+"]
    return [
        *(f"removed {name}" for name in old if name not in new),
        *(f"changed {name}" for name in old if name in new),
        *(f"added {name}" for name in new if name not in old),
    ]


def _totals(files: Sequence[FileChange]) -> str:
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return f"{len(files)} {'file' if len(files) == 1 else 'files'}, +{added} -{removed}"


def _summary(file: FileChange) -> str:
    kind = f"renamed from {quoted(file.old_path)}" if file.old_path else file.kind
    hidden = file.skipped or file.unreadable
    facts = [f"{kind}, +{file.added} -{file.removed}", file.note, hidden and f"not shown: {hidden}"]
    return f"{quoted(file.path)} ({_visible('; '.join(filter(None, facts)))})"


def _visible(text: str) -> str:
    if text.isascii() and text.isprintable():  # Nearly every line, and far quicker to tell.
        return text
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
