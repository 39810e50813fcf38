"""Folders that are locked while in use. A lock dies with its process, so leftovers can be told."""

import fcntl
import functools
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SCRATCH = "moot-tmp-"
MAX_DEPTH = 16


@contextmanager
def scratch() -> Iterator[Path]:
    """A private temporary folder. If this process is killed, the next one removes it."""
    parent = Path(tempfile.gettempdir()).resolve()
    _sweep_once(parent)
    while True:
        folder = parent / (SCRATCH + secrets.token_hex(6))
        folder.mkdir(0o700)
        with locked(folder, fcntl.LOCK_SH) as held:
            if held:  # Else a sweep took it before it was locked.
                try:
                    yield folder
                finally:
                    remove(folder)
                return


def sweep_scratch(parent: Path) -> None:
    """Remove this user's scratch folders whose process is gone."""
    for folder in parent.glob(f"{SCRATCH}*"):
        with suppress(OSError):
            if _is_scratch(folder):
                with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as held:
                    if held:
                        remove(folder)


def _is_scratch(folder: Path) -> bool:
    """Anybody may make a link or a folder of a similar name in /tmp."""
    found = folder.lstat()
    private = stat.S_ISDIR(found.st_mode) and found.st_mode & 0o777 == 0o700
    named = re.fullmatch(SCRATCH + "[0-9a-f]{12}", folder.name)
    return bool(named) and private and found.st_uid == os.getuid()


_sweep_once = functools.cache(sweep_scratch)


@contextmanager
def locked(folder: Path, how: int) -> Iterator[bool]:
    """Yields False if another holds the lock, or if the folder was removed in the meantime."""
    descriptor = None
    try:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, how)
            held = os.path.samestat(os.fstat(descriptor), folder.stat())
        except (FileNotFoundError, BlockingIOError):
            held = False
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)


def walk(top: Path | str) -> Iterator[os.DirEntry[str]]:
    """All that lies under a folder, each folder before what it holds. No link is followed.

    `os.walk` calls itself for each level, and a change can nest folders deeper than Python allows.
    """
    pending = [os.fspath(top)]
    while pending:
        with suppress(OSError):
            for child in list(os.scandir(pending.pop())):
                yield child
                if child.is_dir(follow_symlinks=False):
                    pending.append(child.path)


def copy_tree(source: Path, target: Path, copy_file: Callable[[str, str], object]) -> None:
    """As `shutil.copytree` with links kept, but for any depth."""
    pending, made = [(str(source), str(target))], []
    target.parent.mkdir(parents=True, exist_ok=True)
    while pending:
        old, new = pending.pop()
        os.mkdir(new)  # noqa: PTH102 (Path is slow)
        made.append((old, new))
        for child in list(os.scandir(old)):
            copy = f"{new}/{child.name}"
            if child.is_symlink():
                shutil.copy2(child.path, copy, follow_symlinks=False)
            elif child.is_dir():
                pending.append((child.path, copy))
            else:
                copy_file(child.path, copy)
    # Only now, since a folder's mode may forbid filling it.
    for old, new in reversed(made):
        shutil.copystat(old, new)


def remove(root: Path) -> None:
    """Remove a folder, whatever modes and depth an agent gave it.

    No link is followed, not even one that appears meanwhile. What cannot be removed now waits for
    a later sweep: it must not cost a finished turn.
    """
    with suppress(OSError), _opened(root) as top:
        while list(os.scandir(top)):
            _empty(top, top, 0)
        root.rmdir()


def _empty(folder: int, top: int, depth: int) -> None:
    """Deep folders are moved up to `top` for a later pass, so that few are open at once."""
    for child in list(os.scandir(folder)):
        if not child.is_dir(follow_symlinks=False):
            os.unlink(child.name, dir_fd=folder)
            continue
        if child.stat(follow_symlinks=False).st_mode & 0o700 != 0o700:
            os.chmod(child.name, 0o700, dir_fd=folder)
        if depth == MAX_DEPTH:
            os.rename(child.name, secrets.token_hex(8), src_dir_fd=folder, dst_dir_fd=top)
        else:
            with _opened(child.name, folder) as inner:
                _empty(inner, top, depth + 1)
            os.rmdir(child.name, dir_fd=folder)


@contextmanager
def _opened(path: Path | str, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
