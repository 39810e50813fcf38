"""The files of a stored tree, and what its own rules say about paths."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from moot_orchestrator.changes.git import SUBMODULE, SYMLINK, Blobs, Git, terminated
from moot_orchestrator.changes.nesting import make_folders, remove_folder
from moot_orchestrator.errors import InputError

MAX_LISTING = 128 << 20


class TreeEntry(NamedTuple):
    mode: str
    id: str
    size: int


def entries(git: Git, tree: str) -> dict[bytes, TreeEntry]:
    return dict(each_entry(git, tree))


def each_entry(git: Git, tree: str) -> Iterator[tuple[bytes, TreeEntry]]:
    # Small trees that refer to each other many times can expand to a huge listing. Folders are
    # listed too, so that the size limit catches this even if they hold no file.
    listed, rest = 0, b""
    for chunk in git.stream("ls-tree", "-r", "-t", "-l", "-z", tree):
        listed += len(chunk)
        if listed > MAX_LISTING:
            raise InputError("The snapshot has too many files: Moot handles about a million.")
        *rows, rest = (rest + chunk).split(b"\0")
        for row in rows:
            facts, _, name = row.partition(b"\t")
            mode, kind, blob, size = facts.decode().split()
            if kind != "tree":
                yield name, TreeEntry(mode, blob, int(size) if size.isdigit() else 0)


def attributes(git: Git, names: Iterable[bytes], *query: str) -> dict[tuple[bytes, str], str]:
    """The value of each attribute in the query, for each name."""
    rows = git.fields("check-attr", "-z", "--stdin", *query, feed=terminated(names))
    return {
        (name, key.decode()): os.fsdecode(value)
        for name, key, value in zip(rows[::3], rows[1::3], rows[2::3], strict=True)
    }


@contextmanager
def own_rules(git: Git, rules: bytes) -> Iterator[None]:
    """For a while, replace the workspace's attributes, which override those of every tree."""
    file = Path(git.env["GIT_DIR"], "info", "attributes")
    before = file.read_bytes()
    file.write_bytes(rules)
    try:
        yield
    finally:
        file.write_bytes(before)


def ignored(git: Git, files: dict[bytes, TreeEntry], names: list[bytes]) -> set[bytes]:
    """The names that the .gitignore files among these stored files ignore."""
    if not names:
        return set()
    blobs = Blobs(git)
    scratch = tempfile.mkdtemp(dir=git.env["GIT_DIR"])
    try:
        for name, entry in files.items():
            parts = name.split(b"/")
            plain = entry.mode not in (SYMLINK, SUBMODULE) and not {b"", b".."} & set(parts)
            if parts[-1] == b".gitignore" and plain:
                rules = Path(scratch, os.fsdecode(name))
                make_folders(rules.parent)
                rules.write_bytes(blobs.read(entry.id))
        return set(check_ignore(git.within(Path(scratch)), names))
    finally:
        remove_folder(scratch)


def check_ignore(git: Git, names: Iterable[bytes]) -> list[bytes]:
    """The names that the rules of git's working tree ignore."""
    # The ./ keeps git from reading a name that starts with a colon as pathspec magic.
    feed = terminated(b"./" + name for name in names)
    found = git.fields("check-ignore", "--no-index", "-z", "--stdin", feed=feed, ok=(0, 1))
    return [name.removeprefix(b"./") for name in found]
