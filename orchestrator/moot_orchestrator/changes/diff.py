"""How two stored trees differ, and which of the differences a seat should read."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from moot_orchestrator.changes import archives, kinds, locks, notebooks
from moot_orchestrator.changes.git import EXECUTABLE, SUBMODULE, SYMLINK, Blobs, Git, lines
from moot_orchestrator.changes.listing import TreeEntry, attributes, own_rules
from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.text import (
    byte_order,
    encoding_of,
    file_text,
    hidden_ascii,
    is_wide,
    path_text,
)

MAX_FILE = 8 << 20
MAX_NOTEBOOK = 64 << 20
MAX_DATA_DIFF = 100_000
NOT_SHOWN = "seats were not shown "
"""Starts each part of a file's note that the report must repeat."""

AS_BYTES = "[this line, to a program that reads single bytes] "

_ABSENT = "000000"
_LFS = b"version https://git-lfs.github.com/spec/"
_KINDS: dict[str, Literal["added", "deleted", "renamed"]] = {
    "A": "added",
    "D": "deleted",
    "R": "renamed",
}
_MARKS = {"linguist-vendored": "vendored", "linguist-generated": "generated"}
_LEAVE_OUT = "leave it out with --exclude, or mark it linguist-generated on the base branch"
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
MAX_LINE = 250_000
MAX_CONTEXT_LINE = 10_000
_KEPT = 200
# PNG, JPEG, GIF and WebP, by their first bytes. SVG is not among them, since it can hold a script.
_IMAGE = re.compile(
    r"(data:image/\w+;base64,(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR))([A-Za-z0-9+/]{2000,}+=*)"
)


@dataclass
class _Side:
    name: bytes
    mode: str
    blob: str
    notebook: notebooks.Notebook | None = None
    encoding: str = "utf-8"

    @property
    def has_content(self) -> bool:
        return self.mode not in (_ABSENT, SUBMODULE)


@dataclass
class _Pair:
    status: str
    old: _Side
    new: _Side
    notes: list[str] = field(default_factory=list)
    data: bool = False
    skipped: str = ""
    has_no_lines: bool = False
    unreadable: str = ""
    hunks: list[Hunk] = field(default_factory=list)


def compare(
    git: Git,
    base: str,
    tree: str,
    marking_files: dict[bytes, TreeEntry],
    *,
    marking_tree: str = "",
    skip_generated: bool = True,
) -> list[FileChange]:
    """One record for each changed path. `git` is a workspace, whose index this overwrites.

    `skip_generated` leaves out generated or vendored files, and lists what a lock file changes.
    The marks come from `marking_tree`, or else the base, whose files `marking_files` lists.
    """
    pairs = list(_pairs(git, base, tree))
    marks = {}
    if pairs and any(name.endswith(b".gitattributes") for name in marking_files):
        git.run("read-tree", marking_tree or base)
        names = {side.name for pair in pairs for side in (pair.old, pair.new)}
        marks = attributes(git, names, "--cached", *_MARKS)
    blobs = Blobs(git)
    shown, recoded = [], []
    for pair in pairs:
        pair.notes += _mode_notes(pair.old, pair.new)
        if skip_generated:
            # A file that is moved to a skipped path is still reviewed: both names must be skipped.
            pair.skipped = _skip_reason(pair.old.name, marks) and _skip_reason(pair.new.name, marks)
        if pair.skipped or _is_submodule(pair):
            continue
        new = _content(blobs, pair.new)
        # An archive may hold code further in than any file is shown.
        longer = blobs.read(pair.new.blob, archives.MAX_SIZE + 1) if len(new) > MAX_FILE else new
        # A program that is only moved, or made executable, may run where it did not before.
        if _is_program(pair, longer):
            continue
        if pair.old.blob == pair.new.blob:
            if not _becomes_lock(pair):
                continue
            pair.old.mode = _ABSENT
        old = _content(blobs, pair.old)
        if not _can_show(pair, old, new):
            continue
        before, after = _decoded(pair.old, old), _decoded(pair.new, new)
        pair.notes += _content_notes(pair, before, after)
        if skip_generated and _list_lock(pair, before, after):
            continue
        shown.append(pair)
        sides = (side for side in (pair.old, pair.new) if side.has_content)
        recoded += [side for side in sides if side.notebook or side.encoding != "utf-8"]
    texts = (
        side.notebook.content()
        if side.notebook
        else file_text(blobs.read(side.blob), side.encoding).removeprefix("\ufeff").encode()
        for side in recoded
    )
    for side, blob in zip(recoded, git.store(texts), strict=True):
        side.blob = blob
    _add_hunks(git, shown)
    checked_out = _checkout_encodings(git, tree, shown)
    for pair in shown:
        _place_cells(pair)
        _reveal_bytes(pair, checked_out.get(pair.new.name, pair.new.encoding))
    for pair in pairs:
        _fit_lines(pair)
    return sorted(map(_record, pairs), key=lambda file: file.path)


def _pairs(git: Git, base: str, tree: str) -> Iterator[_Pair]:
    # Past this many candidates only exact renames are found: the search is quadratic.
    fields = iter(git.fields("diff-tree", "-r", "-z", "-M", "-l1000", base, tree))
    for facts in fields:
        old_mode, new_mode, old_blob, new_blob, status = facts.decode()[1:].split()
        old_name = next(fields)
        new_name = next(fields) if status[0] == "R" else old_name
        old, new = _Side(old_name, old_mode, old_blob), _Side(new_name, new_mode, new_blob)
        yield _Pair(status[0], old, new)


def _content(blobs: Blobs, side: _Side) -> bytes:
    """The bytes to compare: the file's content, or the cells of a notebook."""
    if not side.has_content:
        return b""
    if not notebooks.is_notebook(path_text(side.name)):
        return blobs.read(side.blob, MAX_FILE + 1)
    content = blobs.read(side.blob, MAX_NOTEBOOK + 1)
    side.notebook = notebooks.read(content) if len(content) <= MAX_NOTEBOOK else None
    return side.notebook.content() if side.notebook else content


def _skip_reason(name: bytes, marks: dict[tuple[bytes, str], str]) -> str:
    """Why a file of this name needs no review."""
    for attribute, word in _MARKS.items():
        # Many projects mark a lock file as generated, only to fold it away on their forge.
        if word == "generated" and kinds.is_lock(path_text(name)):
            continue
        if marks.get((name, attribute)) in ("set", "true"):
            return f"{word}, says the base's .gitattributes"
    return ""


def _is_submodule(pair: _Pair) -> bool:
    """Whether the new version is a submodule, which no seat reads. If so, the pair records that."""
    if pair.new.mode != SUBMODULE:
        return False
    path = path_text(pair.new.name)
    pair.has_no_lines = not pair.old.has_content
    # Skipping would hide the lines that it replaces, or pass it off as a harmless picture or table.
    if pair.old.has_content or kinds.is_binary(path) or kinds.is_data(path):
        pair.unreadable = "it is a submodule with a file's place or name; exclude it to accept that"
    else:
        pair.skipped = f"submodule, now at {pair.new.blob[:12]}"
    return True


def _is_program(pair: _Pair, new: bytes) -> bool:
    """Whether the new version may be code that no seat can read. If so, the pair records that."""
    path = path_text(pair.new.name)
    if kinds.holds_program(path, new) or (kinds.names_program(path) and new.startswith(_LFS)):
        kind = "a binary lock file" if kinds.is_lock(path) else "program code"
        what = f"{kind} that no seat can read"
    elif archives.is_partly_listed(new):
        what = "an archive that Moot cannot search to its end for code"
    else:
        return False
    glob = json.dumps("/" + re.sub(r"[][*?\\]| $", r"\\\g<0>", path), ensure_ascii=False)
    pair.has_no_lines = True
    pair.unreadable = (
        f"it is {what}; to accept that, add `exclude = [{glob}]` "
        "under [review] in the base branch's moot.toml"
    )
    return True


def _becomes_lock(pair: _Pair) -> bool:
    return kinds.is_lock(path_text(pair.new.name)) and not kinds.is_lock(path_text(pair.old.name))


def _decoded(side: _Side, content: bytes) -> str:
    encoding = encoding_of(content)
    side.encoding = byte_order(content, encoding)
    return file_text(content, encoding)


def _list_lock(pair: _Pair, old: str, new: str) -> bool:
    """Whether a list of what a lock file changes stands in for its lines."""
    path = path_text(pair.new.name)
    if not kinds.is_lock(path) or _becomes_lock(pair):
        return False
    pair.hunks = locks.new_sources(old, new)
    plain = all(s.encoding == "utf-8" and s.mode != SYMLINK for s in (pair.old, pair.new))
    entries = locks.listed(path, old, new) if plain else None
    if entries is not None:
        pair.hunks = sorted([*pair.hunks, *entries], key=lambda hunk: hunk.new_start)
        pair.notes.append(locks.NOTE)
    return entries is not None


def _checkout_encodings(git: Git, tree: str, pairs: list[_Pair]) -> dict[bytes, str]:
    """Git writes these files in another encoding, in which their characters may spell commands."""
    names = [
        pair.new.name
        for pair in pairs
        if not all(line.isascii() for hunk in pair.hunks for line in hunk.lines)
    ]
    if not names:
        return {}
    git.run("read-tree", tree)
    with own_rules(git, b""):
        found = attributes(git, names, "--cached", "working-tree-encoding")
    return {
        name: value.lower().removesuffix("-bom")
        for (name, _), value in found.items()
        if value not in ("unspecified", "unset", "set")
    }


def _reveal_bytes(pair: _Pair, encoding: str) -> None:
    """An interpreter need not read a file in the encoding that was guessed, so show both ways."""
    if encoding == "utf-8":
        return
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        pair.unreadable = f"its working-tree-encoding is unknown; {_LEAVE_OUT}"
        return
    encoding = byte_order(codecs.BOM_UTF16_LE, encoding)
    pair.hunks += [
        Hunk(old_start=0, new_start=row.new or 0, lines=(f"+{AS_BYTES}{hidden}",))
        for hunk in pair.hunks
        for row in hunk.rows()
        if row.sign == "+" and (hidden := hidden_ascii(row.text, encoding))
    ]


def _can_show(pair: _Pair, old: bytes, new: bytes) -> bool:
    """Whether the lines can be shown. If not, the reason is recorded on the pair."""
    path, old_path = path_text(pair.new.name), path_text(pair.old.name)
    source = kinds.is_source(path) or kinds.is_source(old_path) or new.startswith(b"#!")
    was_text = bool(old) and not kinds.is_binary(old_path) and not kinds.holds_binary(old_path, old)
    deleted = pair.new.mode == _ABSENT
    # A small settings file must not escape review by being padded to the size of data.
    was_settings = kinds.may_configure(old_path) and 0 < len(old) < MAX_DATA_DIFF
    pair.data = kinds.is_data(path) and not (source or was_settings)
    if kinds.holds_binary(path, old if deleted else new):
        if deleted or not (source or was_text or kinds.could_run(path, new)):
            pair.skipped, pair.has_no_lines = "binary file", True
        else:
            pair.unreadable = (
                "it should be text, but holds binary data; exclude it if that is meant"
            )
    elif max(len(old), len(new)) > MAX_FILE:
        size = f"larger than {MAX_FILE >> 20} MiB"
        if deleted or pair.data:
            pair.skipped = f"deleted file, {size}" if deleted else f"data file {size}"
        else:
            pair.unreadable = f"{size}; {_LEAVE_OUT}"
    elif source and new.startswith(_LFS):
        pair.unreadable = "its content is in Git LFS; exclude it if that is meant"
    elif kinds.holds_binary(old_path, old):
        pair.old.mode = _ABSENT
        pair.notes.append("the old version was binary")
    return not (pair.skipped or pair.unreadable)


def _mode_notes(old: _Side, new: _Side) -> Iterator[str]:
    if SUBMODULE in (old.mode, new.mode):
        before, after = (s.blob[:12] if s.mode == SUBMODULE else "none" for s in (old, new))
        yield f"submodule, from {before} to {after}; its files are not in the snapshot"
    if new.mode == SYMLINK or (old.mode, new.mode) == (SYMLINK, _ABSENT):
        yield "symbolic link; its line is the target"
    if old.mode != new.mode and _ABSENT not in (old.mode, new.mode):
        yield f"mode changed from {old.mode} to {new.mode}"
    elif (old.mode, new.mode) == (_ABSENT, EXECUTABLE):
        yield "executable"


def _content_notes(pair: _Pair, old: str, new: str) -> Iterator[str]:
    was, now = pair.old.encoding.upper(), pair.new.encoding.upper()
    if now != "UTF-8":
        yield now if is_wide(pair.new.encoding) else f"not UTF-8, and read as {now}"
    if old and new and was != now and pair.old.has_content:
        yield f"the old version was read as {was}"
    before, after = _line_ends(old), _line_ends(new)
    if before and after and before != after:
        yield f"line ends changed from {before} to {after}"
    elif "CRLF" in after:
        yield f"{after} line ends"


def _line_ends(text: str) -> str:
    every, crlf = text.count("\n"), text.count("\r\n")
    return " and ".join(name for name, count in (("CRLF", crlf), ("LF", every - crlf)) if count)


def _add_hunks(git: Git, pairs: list[_Pair]) -> None:
    """Diff two made-up trees whose files are numbered, so that no name has to be parsed."""
    if not pairs:
        return
    rows = []
    for sides in ([pair.old for pair in pairs], [pair.new for pair in pairs]):
        rows += [f"100644 blob {s.blob}\t{n}" for n, s in enumerate(sides) if s.has_content]
        rows.append("")
    old, new = git.text("mktree", "--batch", feed=lines(rows)).split()
    patch = b"\n" + git.run("diff-tree", "-p", "--text", "--no-renames", old, new)
    for section in patch.split(b"\ndiff --git a/")[1:]:
        pair = pairs[int(section[: section.index(b" ")])]
        if pair.data and len(section) > MAX_DATA_DIFF:
            pair.skipped = f"data file with more than {MAX_DATA_DIFF // 1000} kB of changes"
        else:
            _parse(pair, section.decode(errors="backslashreplace"))


def _parse(pair: _Pair, section: str) -> None:
    for block in re.split(r"\n(?=@@ )", section.removesuffix("\n"))[1:]:
        head, *body = block.split("\n")
        start = _HUNK.match(head)
        assert start
        kept: list[str] = []
        for line in body:
            if not line.startswith("\\"):
                kept.append(line.removesuffix("\r"))
            elif kept[-1][0] != " " and SYMLINK not in (pair.old.mode, pair.new.mode):
                version = "new" if kept[-1][0] == "+" else "old"
                pair.notes.append(f"the {version} version has no final newline")
        pair.hunks.append(Hunk(old_start=int(start[1]), new_start=int(start[2]), lines=tuple(kept)))


def _place_cells(pair: _Pair) -> None:
    old, new = pair.old.notebook, pair.new.notebook
    if not (old or new):
        return
    pair.hunks = list(notebooks.placed(pair.hunks, old, new))
    if not pair.hunks and pair.status == "M" and pair.old.mode == pair.new.mode:
        pair.skipped = "notebook whose cells are unchanged; only outputs, counters or layout differ"
        pair.has_no_lines = True
        return
    pair.notes.append(notebooks.NOTE)
    if new and new.has_outputs:
        pair.notes.append(f"{NOT_SHOWN}its outputs, attachments and widget state, except scripts")
    if new and new.unread_scripts - (old.unread_scripts if old else set()):
        pair.hunks = []
        pair.unreadable = (
            f"it has a new output of more than {notebooks.MAX_SCRIPT:,} characters that can run "
            f"in a browser; clear the outputs, {_LEAVE_OUT}"
        )


def _fit_lines(pair: _Pair) -> None:
    """Handle lines that are too long for a model. Sharding cannot, as it cuts between lines."""
    short = [hunk.but(lines=tuple(map(_shortened, hunk.lines))) for hunk in pair.hunks]
    if any(len(line) > MAX_LINE for hunk in short for line in hunk.lines):
        pair.hunks = []
        pair.unreadable = (
            f"it has a line of more than {MAX_LINE:,} characters, too long to send "
            f"to a model; break the line up, {_LEAVE_OUT}"
        )
    elif short != pair.hunks:
        pair.hunks = short
        pair.notes.append(f"{NOT_SHOWN}embedded images, or the rest of very long old lines")


def _record(pair: _Pair) -> FileChange:
    signs = [line[0] for hunk in pair.hunks for line in hunk.lines]
    return FileChange(
        path=path_text(pair.new.name),
        old_path=path_text(pair.old.name) if pair.status == "R" else None,
        kind=_KINDS.get(pair.status, "modified"),
        note="; ".join(pair.notes),
        added=signs.count("+"),
        removed=signs.count("-"),
        hunks=tuple(pair.hunks),
        skipped=pair.skipped,
        unreadable=pair.unreadable,
        has_no_lines=pair.has_no_lines,
    )


def _shortened(line: str) -> str:
    """Remove embedded images, and keep only the start of a huge line that is not new."""
    line = _IMAGE.sub(lambda image: image[1] + _gap(len(image[2])), line)
    if line[0] != "+" and len(line) > (MAX_LINE if line[0] == "-" else MAX_CONTEXT_LINE):
        return line[:_KEPT] + _gap(len(line) - _KEPT)
    return line


def _gap(size: int) -> str:
    return f"[{size:,} characters not shown]"
