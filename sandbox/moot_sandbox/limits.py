"""Limits on memory and processes, for backends whose kernel holds none: measured through /proc."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MEASURE_EVERY = 1


class Meter:
    def __init__(self, memory_mb: int, processes: int, in_memory: Sequence[str] = ()) -> None:
        """`in_memory` are the sandbox's own file systems, as its commands see them."""
        self._memory_mb, self._processes, self._in_memory = memory_mb, processes, in_memory
        self._measured = time.monotonic()
        self.excess = ""
        """The note for a command that was over a limit."""

    def is_over(self, top: int) -> bool:
        """Whether this process and its descendants are, if it is time to measure again."""
        if time.monotonic() > self._measured + MEASURE_EVERY:
            self.excess = self._measure(top)
            self._measured = time.monotonic()
        return bool(self.excess)

    def _measure(self, top: int) -> str:
        count, private, mapped, files = 0, 0, 0, dict[tuple[int, int], int]()
        queue = [str(top)]
        while queue:
            folder = Path("/proc", queue.pop())
            with suppress(OSError):
                for line in (folder / "status").read_bytes().splitlines():
                    if line.startswith(b"RssAnon:"):
                        private += int(line.split()[1]) * 1024
                    elif line.startswith(b"RssShmem:"):
                        mapped += int(line.split()[1]) * 1024
                for thread in (folder / "task").iterdir():
                    count += 1
                    queue += (thread / "children").read_text().split()
                self._add_files(folder, files)
            if count > self._processes:
                return f"Killed: more than {self._processes} processes and threads."
            # A file in memory that a process has mapped is in both figures.
            if private + max(mapped, sum(files.values())) > self._memory_mb * 2**20:
                return f"Killed: more than {self._memory_mb} MB of memory."
        return ""

    def _add_files(self, process: Path, sizes: dict[tuple[int, int], int]) -> None:
        """Note the bytes that this process can keep in memory as files, by device and inode."""
        # bwrap itself is not, or not yet, inside.
        for target in () if (process / "root").samefile("/") else self._in_memory:
            path = f"{process}/root{target}"
            disk = os.statvfs(path)
            sizes[Path(path).stat().st_dev, 0] = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
        for descriptor in (process / "fd").iterdir():
            if str(descriptor.readlink()).startswith("/memfd:"):
                file = descriptor.stat()
                sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
