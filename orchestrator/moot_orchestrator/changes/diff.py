"""How two stored trees differ, and which of the differences a seat should read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.git import EXECUTABLE, SUBMODULE, SYMLINK, Blobs, Git, lines
from moot_orchestrator.changes.listing import Entry, attributes
from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.text import file_text, is_utf16, path_text

MAX_FILE = 8 << 20
MAX_DATA_DIFF = 100_000

_ABSENT = "000000"
_KINDS: dict[str, Literal["added", "deleted", "renamed"]] = {
    "A": "added",
    "D": "deleted",
    "R": "renamed",
}
_MARKS = {"linguist-vendored": "vendored", "linguist-generated": "generated"}
_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])
_TEXT = re.compile(rb"[ -~\t\r\n]{8,200}\n")
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


@dataclass
class _Side:
    name: bytes
    mode: str
    blob: str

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
    unreadable: str = ""
    hunks: list[Hunk] = field(default_factory=list)


def compare(git: Git, base: str, tree: str, base_files: dict[bytes, Entry]) -> list[FileChange]:
    """One record for each changed path. `git` is a workspace, whose index this overwrites."""
    pairs = list(_pairs(git, base, tree))
    marks = {}
    if pairs and any(name.endswith(b".gitattributes") for name in base_files):
        git.run("read-tree", base)
        names = {side.name for pair in pairs for side in (pair.old, pair.new)}
        marks = attributes(git, names, "--cached", *_MARKS)
    blobs = Blobs(git)
    shown, recoded = [], []
    for pair in pairs:
        pair.notes += _mode_notes(pair.old, pair.new)
        # Moving a file to where nobody looks does not take it out of review.
        pair.skipped = _excuse(pair.old.name, marks) and _excuse(pair.new.name, marks)
        if pair.skipped or pair.old.blob == pair.new.blob:
            continue
        old, new = (
            blobs.read(side.blob, MAX_FILE + 1) if side.has_content else b""
            for side in (pair.old, pair.new)
        )
        if _admit(pair, old, new):
            shown.append(pair)
            pair.notes += _content_notes(old, new)
            recoded += [side for side, data in ((pair.old, old), (pair.new, new)) if is_utf16(data)]
    texts = (file_text(blobs.read(side.blob)).encode() for side in recoded)
    for side, blob in zip(recoded, git.store(texts), strict=True):
        side.blob = blob
    _add_hunks(git, shown)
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


def _excuse(name: bytes, marks: dict[tuple[bytes, str], str]) -> str:
    """Why a file of this name needs no review."""
    for attribute, word in _MARKS.items():
        if marks.get((name, attribute)) in ("set", "true"):
            return f"{word}, says the base commit's .gitattributes"
    wanted = marks.get((name, "linguist-generated")) in ("unset", "false")
    return "lock file" if kinds.is_lock(path_text(name)) and not wanted else ""


def _admit(pair: _Pair, old: bytes, new: bytes) -> bool:
    """Whether the lines can be shown. If they cannot, the pair is given the reason."""
    path, old_path = path_text(pair.new.name), path_text(pair.old.name)
    source = kinds.is_source(path) or kinds.is_source(old_path) or new.startswith(b"#!")
    was_text = bool(old) and not kinds.is_binary(old_path) and not _is_binary(old_path, old)
    deleted = pair.new.mode == _ABSENT
    # Padding a small file of settings does not turn it into data.
    was_settings = kinds.may_configure(old_path) and 0 < len(old) < MAX_DATA_DIFF
    pair.data = kinds.is_data(path) and not (source or was_settings)
    if _is_binary(path, old if deleted else new):
        if deleted or not (source or was_text or _could_run(path, new)):
            pair.skipped = "binary file"
        else:
            pair.unreadable = (
                "it should be text, but holds binary data; exclude it if that is meant"
            )
    elif max(len(old), len(new)) > MAX_FILE:
        size = f"larger than {MAX_FILE >> 20} MiB"
        if deleted or pair.data:
            pair.skipped = f"deleted file, {size}" if deleted else f"data file {size}"
        else:
            pair.unreadable = (
                f"{size}; exclude it, or mark it linguist-generated on the base branch"
            )
    elif source and new.startswith(b"version https://git-lfs.github.com/spec/"):
        pair.unreadable = "its content is in Git LFS; exclude it if that is meant"
    elif _is_binary(old_path, old):
        pair.old.mode = _ABSENT
        pair.notes.append("the old version was binary")
    return not (pair.skipped or pair.unreadable)


def _is_binary(path: str, content: bytes) -> bool:
    """One NUL byte is enough for git. Here it takes many, or the name of a binary format."""
    controls = len(content) - len(content.translate(None, _CONTROLS))
    if not controls or is_utf16(content):
        return False
    if kinds.is_source(path) or _could_run(path, content):
        return controls > max(len(content) // 20, 64)
    return kinds.is_binary(path) or controls > max(len(content) // 20, 1)


def _could_run(path: str, content: bytes) -> bool:
    """A shell runs a file that starts with a line of text, whatever comes after it."""
    return content.startswith(b"#!") or (not kinds.is_binary(path) and bool(_TEXT.match(content)))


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


def _content_notes(old: bytes, new: bytes) -> Iterator[str]:
    if is_utf16(new):
        yield "UTF-16"
    elif new and is_utf16(old):
        yield "no longer UTF-16"
    elif new.decode(errors="ignore").encode() != new:
        yield r"not UTF-8; other bytes are shown as \xNN"
    before, after = _line_ends(old), _line_ends(new)
    if before and after and before != after:
        yield f"line ends changed from {before} to {after}"
    elif "CRLF" in after:
        yield f"{after} line ends"


def _line_ends(content: bytes) -> str:
    text = file_text(content)
    every, crlf = text.count("\n"), text.count("\r\n")
    return " and ".join(["CRLF"] * (crlf > 0) + ["LF"] * (every > crlf))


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
    )
