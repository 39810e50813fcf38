"""From a patch as a model writes it to one that git takes.

A hunk is placed by its lines. Its header only chooses among the places where those fit, and its
counts are ignored. A model sees neither line ends nor a byte-order mark, so a file keeps its own.
"""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from moot_orchestrator.errors import InputError

_BOM = "\ufeff"
_SIGNS = (" ", "+", "-", "\\")
_NO_FILE = "/dev/null"
_ACTION = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.+?)\s*")
_MOVE = re.compile(r"(?:\*\*\* Move to:|(rename|copy) to) *(.+?)\s*")
_MODE = re.compile(r"(old|new|new file) mode \d+")
_HEADER = re.compile(r"@@+(?: *-(\d{1,9})(,0\b)?[^@]*)?(?:[^@]*@@+(?= |$))?(.*)")

Read = Callable[[str], bytes | None]
"""The content of a file, or None if there is none."""


class _Misfit(Exception):
    pass


@dataclass
class _Hunk:
    start: int | None = None
    """The index that its header gives for its first line."""
    heading: str = ""
    lines: list[str] = field(default_factory=list)
    shows_ends: bool = False
    """Some of its lines have a CR that its header lacks, so its line ends are meant."""
    at_end: bool = False

    def rows(self) -> list[tuple[str, str]]:
        """Each line's sign and text. One without a sign is context, unless it trails the hunk."""
        signed = [n for n, line in enumerate(self.lines) if line.startswith(_SIGNS)]
        lines = self.lines[: signed[-1] + 1] if signed else []
        return [(t[0], t[1:]) if t.startswith(_SIGNS) else (" ", t) for t in lines]


@dataclass
class _File:
    old: str = ""
    new: str = ""
    prefixed: bool = True
    """Whether its names may start with `a/` and `b/`."""
    move: str = ""
    """`rename` or `copy`, if it is either."""
    header: list[str] = field(default_factory=list)
    hunks: list[_Hunk] = field(default_factory=list)


def exact(patch: str, read: Read) -> bytes:
    """Git still judges the paths and modes, and applies what has no hunks, as binary files do."""
    edited: dict[str, bytes | None] = {}

    def current(name: str) -> bytes | None:
        return edited[name] if name in edited else read(name)

    sections = []
    for file in _parse(patch):
        if file.header and not file.hunks:
            sections.append(_bytes("\n".join(file.header) + "\n"))
            continue
        old, new = _names(file, current)
        before = current(old) if old else b""
        try:
            if before is None:
                raise _Misfit("there is no such file")
            after = _patched(before, file.hunks) if new or file.hunks else b""
            if not new and after.removeprefix(codecs.BOM_UTF8):
                raise _Misfit("it is deleted, but has more lines than the patch removes")
        except _Misfit as why:
            raise InputError(f"The patch does not apply to {old or new}: {why}.") from None
        sections.append(_section(file, old, new, before, after if new else b""))
        edited |= ({} if file.move == "copy" else {old: None}) | {new: after}
    if not any(sections):
        why_not = "changes nothing" if sections else "does not apply, as it names no file"
        raise InputError(f"The patch {why_not}.")
    return b"".join(sections)


def _parse(patch: str) -> list[_File]:
    raw = patch.removeprefix(_BOM).split("\n")
    lines = [line.removesuffix("\r") for line in raw]
    files: list[_File] = []
    file, header_has_cr = _File(), False
    for number, line in enumerate(lines):
        following, third = [*lines[number + 1 : number + 3], "", ""][:2]
        if line.startswith("diff --git "):
            files.append(file := _File(header=[line]))
            if names := re.fullmatch(r"diff --git (\S+) (\S+)", line):
                file.old, file.new = map(_name, names.groups())
        elif action := _ACTION.fullmatch(line):
            old = _NO_FILE if action[1] == "Add" else action[2]
            new = _NO_FILE if action[1] == "Delete" else action[2]
            files.append(file := _File(old, new, prefixed=False))
        # Within a hunk, these could also be a removed and an added line.
        elif (
            line.startswith("--- ")
            and following.startswith("+++ ")
            and (not file.hunks or third.startswith("@@") or following.startswith("+++ b/"))
        ):
            if file.hunks or not file.header:
                files.append(file := _File())
            file.old, file.new = _name(line[4:]), _name(following[4:])
            lines[number + 1] = "*** "
        elif line.startswith("@@") and (header := _HEADER.fullmatch(line)):
            start = max(int(header[1]) - (not header[2]), 0) if header[1] else None
            file.hunks.append(_Hunk(start, header[3].strip()))
            header_has_cr = raw[number] != line
        elif not file.hunks and (move := _MOVE.fullmatch(line)):
            file.move = move[1] or "rename"
            file.new = file.new if file.header else move[2]
            file.header += [line] if file.header else []
        elif line.startswith(("*** ", "```")):
            if file.hunks and line.startswith("*** End of File"):
                file.hunks[-1].at_end = True
        elif file.hunks or line.startswith(_SIGNS):
            file.hunks = file.hunks or [_Hunk()]
            shows_end = raw[number] != line and not header_has_cr and raw[0] == lines[0]
            file.hunks[-1].shows_ends |= shows_end
            file.hunks[-1].lines.append(raw[number] if shows_end else line)
        elif file.header:
            file.header.append(line)
            file.old = _NO_FILE if line.startswith("new file mode") else file.old
    return files


def _name(text: str) -> str:
    name = text.partition("\t")[0].strip()
    if not re.fullmatch(r'"([^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"', name):
        return name
    return _text(_bytes(name[1:-1]).decode("unicode_escape").encode("latin-1"))


def _names(file: _File, read: Read) -> tuple[str, str]:
    """The file's name before and after. One is empty if the file is added or deleted."""
    old, new = ("" if n == _NO_FILE else n.removeprefix("./") for n in (file.old, file.new))
    if file.prefixed:
        short = old.partition("/")[2] or old, new.partition("/")[2] or new
        usual = (not old or old.startswith("a/")) and (not new or new.startswith("b/"))
        # The project may have a folder that is named like a prefix.
        if old and read(short[0]) is not None:
            old, new = short if usual or (read(old) is None and old[:2] == "a/") else (old, new)
        elif usual and (not old or read(old) is None):
            old, new = short
    if old and new and not file.move:
        old = new = next((n for n in (new, old) if read(n) is not None), new)
        if read(old) is None and all(sign == "+" for h in file.hunks for sign, _ in h.rows()):
            old = ""
    return old, new


def _patched(content: bytes, hunks: list[_Hunk]) -> bytes:
    wide = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2])
    try:
        text = content.decode(wide) if wide else _text(content)
    except UnicodeDecodeError:
        wide, text = None, _text(content)
    bom, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    unended = bool(lines) and not text.endswith("\n")
    if unended:
        lines[-1] += _end(lines[-2]) if len(lines) > 1 else "\n"
    bare = [line.removesuffix(_end(line)) for line in lines]
    edits: list[tuple[int, int, list[str]]] = []
    drift = 0
    for number, hunk in enumerate((hunk for hunk in hunks if hunk.rows()), 1):
        rows = hunk.rows()
        signs = "".join(sign for sign, _ in rows)
        if not set(signs) & set("+-"):
            continue
        if not lines:  # There is no context to be had, so an empty line is a new one.
            rows = [("+" if row == (" ", "") else row[0], row[1]) for row in rows]
        old = [t.removeprefix(_BOM).removesuffix("\r") for sign, t in rows if sign in " -"]
        hunk.at_end |= "\\" in signs
        start = _place(hunk, number, old, bare, edits, drift)
        drift = drift if hunk.start is None else start - hunk.start
        edits.append((start, start + len(old), _replacement(rows, lines, start, hunk.shows_ends)))
        if start + len(old) == len(lines) and re.search(r"[-+]\\", signs):
            unended = "+\\" in signs
        if start == 0 and any(sign == "-" and t.startswith(_BOM) for sign, t in rows):
            bom = ""
    for start, end, new in sorted(edits, key=lambda edit: edit[:2])[::-1]:
        lines[start:end] = new
    if unended and lines:
        lines[-1] = lines[-1].removesuffix(_end(lines[-1]))
    text = "".join(lines)
    text = text if text.startswith(_BOM) else bom + text
    return text.encode(wide) if wide else _bytes(text)


def _place(
    hunk: _Hunk,
    number: int,
    old: list[str],
    lines: list[str],
    edits: list[tuple[int, int, list[str]]],
    drift: int,
) -> int:
    """`drift` is by how much the header of the hunk before it was wrong."""
    fits = _fits(old, lines) or _fits([t.rstrip() for t in old], [t.rstrip() for t in lines])
    if not fits:
        present = {line.rstrip() for line in lines}
        absent = next((line for line in old if line.rstrip() not in present), None)
        why = "its lines are not in that order" if absent is None else f"no line is {absent[:80]!r}"
        raise _Misfit(f"hunk {number} fits nowhere, as {why}")
    fits = [n for n in fits if not any(n < end and start < n + len(old) for start, end, _ in edits)]
    if not fits:
        raise _Misfit(f"hunk {number} overlaps another")
    block = _block(hunk.heading, lines)
    clues: list[Callable[[int], bool]] = [
        lambda n: hunk.at_end and n + len(old) == len(lines),
        lambda n: bool(old) and n in block,
        lambda n: n - drift == hunk.start,
        lambda n: n == hunk.start,
        lambda n: bool(old and edits) and n >= edits[-1][1],
    ]
    for clue in clues:
        fits = [*filter(clue, fits)] or fits
    if len(fits) > 1:
        places = ", ".join(str(n + 1) for n in fits[:5]) + ", and more" * (len(fits) > 5)
        raise _Misfit(f"hunk {number} fits in several places (lines {places}); add context")
    return fits[0]


def _fits(old: list[str], lines: list[str]) -> list[int]:
    starts = range(len(lines) - len(old) + 1)
    return [n for n in starts if not old or (lines[n] == old[0] and lines[n : n + len(old)] == old)]


def _block(heading: str, lines: list[str]) -> range:
    """The one line that starts like this, and those indented under it."""
    found = [n for n, line in enumerate(lines) if heading and line.strip().startswith(heading)]
    if len(found) != 1:
        return range(0)
    deeper = re.compile(rf"\s*$|\s{{{len(lines[found[0]]) - len(lines[found[0]].lstrip()) + 1}}}")
    after = (n for n in range(found[0] + 1, len(lines)) if not deeper.match(lines[n]))
    return range(found[0], next(after, len(lines)))


def _replacement(rows: list[tuple[str, str]], lines: list[str], at: int, exact: bool) -> list[str]:
    """A new line ends like the one that it replaces, or else like its neighbour."""
    new, removed = list[str](), list[str]()
    for sign, text in rows:
        if sign == "+":
            like = removed.pop(0) if removed else "".join(lines[max(at - 1, 0) : max(at, 1)])
            new.append(text + ("\n" if exact else _end(like)))
        elif sign == "-":
            removed.append(lines[at])
        elif sign == " ":
            new.append(lines[at])
            removed.clear()
        at += sign in " -"
    return new


def _end(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n"


def _section(file: _File, old: str, new: str, before: bytes, after: bytes) -> bytes:
    """It replaces the whole file, which leaves git nothing to choose."""
    modes = [line for line in file.header if _MODE.fullmatch(line)]
    if not old:
        modes = modes or ["new file mode 100644"]
    elif not new:
        modes = ["deleted file mode 100644"]
    elif old != new:
        modes += [f"{file.move} from {_quoted(old)}", f"{file.move} to {_quoted(new)}"]
    elif before == after and not modes:
        return b""
    a, b = _quoted(f"a/{old or new}"), _quoted(f"b/{new or old}")
    header, body = [f"diff --git {a} {b}", *modes], b""
    if before != after:
        gone, come = (re.findall(rb"[^\n]*\n|[^\n]+", content) for content in (before, after))
        header += [f"--- {a if old else _NO_FILE}", f"+++ {b if new else _NO_FILE}"]
        header.append(f"@@ -{min(len(gone), 1)},{len(gone)} +{min(len(come), 1)},{len(come)} @@")
        rows = [*(b"-" + line for line in gone), *(b"+" + line for line in come)]
        unended = b"\n\\ No newline at end of file\n"
        body = b"".join(row if row.endswith(b"\n") else row + unended for row in rows)
    return _bytes("\n".join(header) + "\n") + body


def _quoted(name: str) -> str:
    plain = (chr(b) if 31 < b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in _bytes(name))
    return f'"{"".join(plain)}"'


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
