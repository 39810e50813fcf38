"""Set-ups and builds on disk. Each is made once, however many threads and processes wait for it."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from moot_sandbox.folders import remove, walk
from moot_worker.checkouts import evict, held_folder, record_size, recorded_size

MAX_TREES = 32
TREE = "tree"
"""Starts the keys of entries that each review adds more of, and that are cheap to make again."""
SETUP = "setup-"
"""Starts the keys of set-ups, which can take minutes to make again."""
POLL_SECONDS = 0.02


class NotReady(Exception):
    """A set-up or a build failed. The message is for the report."""


class Abandoned(Exception):
    """The step was stopped, or could wait no longer. Another step may try again."""


class EnvironmentCache:
    """An entry holds `content`, which is complete once `size` is there."""

    def __init__(self, folder: Path, limit: int) -> None:
        """`limit` is in bytes. Entries in use, and the latest review's set-ups, stay past it."""
        self._folder, self._limit = folder, limit

    @contextmanager
    def entry(
        self, key: str, make: Callable[[Path], None], attempt: str, stop: threading.Event
    ) -> Iterator[Path]:
        """A failure holds for one `attempt`: its other steps hear of it; the next tries anew."""
        try:
            with held_folder(self._folder / key) as entry:
                with (entry / "lock").open("w") as lock:
                    _wait_for(lock, stop)
                    if not (entry / "size").exists():
                        _fill(entry, make, entry / f"failed-{attempt}")
                    if key.startswith(SETUP):
                        _record_use(entry, attempt)
                yield entry / "content"
        finally:
            self.sweep()

    def exceeds(self, key: str) -> int:
        """The entry's bytes if it alone is larger than the limit, else 0."""
        size = recorded_size(self._folder / key)
        return size if size > self._limit else 0

    def sweep(self) -> None:
        """Remove idle entries past the limits, the longest unused first."""
        entries = []
        for entry in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime_ns, recorded_size(entry), entry))
        # They do not count either, or a large one would push out every build as soon as it is idle.
        kept = _latest_setups([entry for _, size, entry in sorted(entries) if size])
        entries = [row for row in entries if row[2] not in kept]
        total = sum(size for _, size, _ in entries)
        counted = {entry for _, size, entry in entries if entry.name.startswith(TREE) or not size}
        for _, size, entry in sorted(entries):
            # What a killed process left half made, or half removed, has no size to count.
            leftover = not size and not any(entry.glob("failed-*"))
            excess = total > self._limit or (entry in counted and len(counted) > MAX_TREES)
            if (leftover or excess) and evict(entry):
                total -= size
                counted.discard(entry)


def _record_use(entry: Path, attempt: str) -> None:
    with suppress(OSError):  # On a full disk, the set-up still serves.
        (entry / "attempt.new").write_text(attempt)
        (entry / "attempt.new").replace(entry / "attempt")


def _latest_setups(entries: list[Path]) -> set[Path]:
    """Of entries in the order of their use. A review has a set-up for each of its projects."""
    attempts, latest = {}, ""
    for entry in entries:
        with suppress(FileNotFoundError):
            attempts[entry] = latest = (entry / "attempt").read_text()
    return {entry for entry, attempt in attempts.items() if attempt == latest}


def _wait_for(lock: IO[str], stop: threading.Event) -> None:
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if stop.is_set():
            raise Abandoned
        time.sleep(POLL_SECONDS)


def _fill(entry: Path, make: Callable[[Path], None], failure: Path) -> None:
    if failure.exists():
        raise NotReady(failure.read_text("utf-8"))
    content = entry / "content"
    remove(content)
    content.mkdir()
    try:
        make(content)
    except BaseException as error:
        remove(content)
        if isinstance(error, NotReady):
            failure.write_text(str(error), "utf-8", "replace")
        raise
    record_size(entry, _disk_size(content))


def _disk_size(root: Path) -> int:
    blocks = 0
    for found in walk(root):
        with suppress(OSError):
            blocks += found.stat(follow_symlinks=False).st_blocks
    return blocks * 512
