"""Snapshots as folders. Threads and processes share one cache, through file locks."""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from moot_orchestrator.changes.git import GitError, object_id
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.disk import ran_out
from moot_sandbox.folders import copy_tree, locked, remove

T = TypeVar("T")
MAX_BYTES = 2 << 30
MAX_TREES = 8
_BLOCK = 4096
_COPY = "copy-"
_ENTRY = re.compile(_COPY + "[0-9a-f]{16}|[0-9a-f]{40}")


class Checkouts:
    """Each entry is a folder that its users hold a shared lock on, with the files in `tree`.

    Beside that is git's `index` of them. The entry is complete once `size` is there. A lock dies
    with its process, so whatever a killed worker left is removed by the next sweep.
    """

    def __init__(self, vault: Vault, folder: Path | str, limit: int = MAX_BYTES) -> None:
        """`limit` is in bytes. Entries in use, and the latest, stay even past it."""
        self._vault, self._folder, self._limit = vault, Path(folder).absolute(), limit
        self.environments = self._folder.resolve().with_name("environments")
        """Where set-ups and builds are kept."""

    @contextmanager
    def shared(self, tree_id: str) -> Iterator[Path]:
        """The one checkout of this tree. Nobody may write to it."""
        entry = self._folder / object_id(tree_id)
        try:
            self.with_room(lambda: _make(entry))
            with held_folder(entry):
                self.with_room(lambda: self._fill(entry))
                yield entry / "tree"
        finally:
            self._sweep()

    @contextmanager
    def copy(self, tree_id: str) -> Iterator[Path]:
        """A checkout for one turn to edit."""
        with self.vacant() as folder:
            self.write(tree_id, folder)
            yield folder

    def write(self, tree_id: str, folder: Path) -> None:
        """Check the tree out into a folder of the caller's. No file is shared with another."""
        self.with_room(lambda: self._vault.checkout(tree_id, folder))

    @contextmanager
    def vacant(self) -> Iterator[Path]:
        """A path for the caller to make a folder at. It is removed afterwards."""
        with held_folder(self._folder / (_COPY + secrets.token_hex(8))) as entry:
            try:
                yield entry / "tree"
            finally:
                remove(entry)

    def with_room(self, action: Callable[[], T]) -> T:
        """If the disk is full, give up the idle caches and try once more."""
        try:
            return action()
        except Exception as error:
            if not ran_out(error):
                raise
        self.prune()
        return action()

    def prune(self) -> None:
        """Remove every checkout, set-up and build that is not in use."""
        for entry in [*self._entries(), *self.environments.glob("*")]:
            evict(entry)

    def _fill(self, entry: Path) -> None:
        with (entry / "lock").open("w") as building:
            fcntl.flock(building, fcntl.LOCK_EX)
            if recorded_size(entry):
                return
            try:
                _clear(entry)
                if not self._derive(entry):
                    _clear(entry)
                    self._vault.checkout(entry.name, entry / "tree", entry / "index")
                files = self._vault.listing(entry.name).values()
                record_size(entry, sum(-(-file.size // _BLOCK) * _BLOCK for file in files))
            except BaseException:
                _clear(entry)
                raise

    def _derive(self, entry: Path) -> bool:
        """Make the entry from the latest checkout that is like it, by writing only what differs."""
        with suppress(GitError):
            for _, _, other in self._trees():
                if self._vault.resembles(entry.name, other / "index") and _take(other, entry):
                    return self._vault.update(entry.name, entry / "tree", entry / "index")
        return False

    def _entries(self) -> list[Path]:
        found = self._folder.glob("*")
        return [entry for entry in found if _ENTRY.fullmatch(entry.name)]

    def _trees(self) -> list[tuple[int, int, Path]]:
        """The time of use and the size of each complete checkout, the latest first."""
        trees = []
        for entry in self._entries():
            with suppress(FileNotFoundError):
                if not entry.name.startswith(_COPY) and (size := recorded_size(entry)):
                    trees.append((entry.stat().st_mtime_ns, size, entry))
        return sorted(trees, reverse=True)

    def _sweep(self) -> None:
        """Remove what was abandoned, and idle trees past the limits, the longest unused first."""
        for entry in self._entries():
            if entry.name.startswith(_COPY) or not recorded_size(entry):
                evict(entry)
        trees = self._trees()
        total, count = sum(size for _, size, _ in trees), len(trees)
        for _, size, entry in reversed(trees[1:]):
            if (total > self._limit or count > MAX_TREES) and evict(entry):
                total, count = total - size, count - 1


def _clear(entry: Path) -> None:
    remove(entry / "tree")
    for name in ("index", "index.lock"):
        (entry / name).unlink(missing_ok=True)


def _take(source: Path, entry: Path) -> bool:
    """Move an idle checkout's files to this entry, or link those of one that is in use.

    Git replaces a file and never writes into it, so a link keeps its content.
    """
    with suppress(FileNotFoundError):
        with locked(source, fcntl.LOCK_EX | fcntl.LOCK_NB) as idle:
            if idle:
                (source / "size").unlink()
                (source / "tree").rename(entry / "tree")
                (source / "index").rename(entry / "index")
                return True
        with locked(source, fcntl.LOCK_SH | fcntl.LOCK_NB) as held:
            if held and recorded_size(source) and link(source / "tree", entry / "tree"):
                # With its time, from which git tells which files it must read again.
                shutil.copy2(source / "index", entry / "index")
                return True
    remove(entry / "tree")
    return False


def link(source: Path, target: Path) -> bool:
    """Copy a folder as hard links. False, with nothing left behind, where that does not work."""
    try:
        copy_tree(source, target, os.link)
    except OSError:
        remove(target)
        return False
    return True


def record_size(entry: Path, size: int) -> None:
    """Mark the entry as complete. A file that two entries share counts for both."""
    (entry / "size.new").write_text(str(max(size, 1)))
    (entry / "size.new").replace(entry / "size")


def recorded_size(entry: Path) -> int:
    try:
        return int((entry / "size").read_text() or 0)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _make(entry: Path) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # With `exist_ok`, this fails if the folder is evicted at the same moment.
    with suppress(FileExistsError):
        entry.mkdir()


@contextmanager
def held_folder(entry: Path) -> Iterator[Path]:
    """Make the folder if need be, and keep it from being evicted."""
    while True:
        _make(entry)
        with locked(entry, fcntl.LOCK_SH) as held:
            if held:
                os.utime(entry)
                yield entry
                return


def evict(entry: Path) -> bool:
    with locked(entry, fcntl.LOCK_EX | fcntl.LOCK_NB) as held:
        if held:
            # This goes first, so that an interrupted removal leaves no partial tree to be used.
            with suppress(FileNotFoundError, NotADirectoryError):
                (entry / "size").unlink()
            remove(entry)
        return held
