"""This machine's disks: whether they let it work, and the replies that wait on them."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from moot_orchestrator.records import Record, Step, Turn
from moot_worker.cluster.logs import note

LEAST_FREE_BYTES = 16 * 2**20
"""Room for the sandboxes and replies of the steps in hand."""


class Health:
    def __init__(self, state: Path, make_room: Callable[[], None]) -> None:
        self.problem = ""
        """As of the last check. Submitters read it, so it names no path."""
        self._folders = {"state folder": state, "temporary folder": Path(tempfile.gettempdir())}
        self._make_room = make_room
        self._checking = threading.Lock()

    def check(self) -> str:
        """Why the worker cannot work, even without its caches; empty if it can."""
        with self._checking:
            problem = self._find()
            if problem:
                self._make_room()
                problem = self._find()
            if problem and problem != self.problem:
                folders = [str(folder) for folder in self._folders.values()]
                note("worker stepped aside", logging.ERROR, reason=problem, folders=folders)
            elif self.problem and not problem:
                note("worker is well again")
            self.problem = problem
            return problem

    def _find(self) -> str:
        for name, folder in self._folders.items():
            try:
                if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
                    return f"the disk of its {name} is full"
                # Only a write shows a quota, a lack of inodes or a read-only file system.
                with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                    probe.write(b"?")
            except OSError as error:
                return f"it cannot write to its {name} ({error.strerror})"
        return ""


class FinishedStep(Record):
    run: str
    token: str
    step: Step
    turns: tuple[Turn, ...] = ()


class Spool:
    """Finished steps on disk until Redis has them, so that a crash does not pay twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def holding(self, finished: FinishedStep) -> Iterator[None]:
        """Keep the step on disk during the block. The file stays if the block fails."""
        path = self._folder / f"{finished.token}.json"
        # A full disk must not keep the reply from Redis.
        with suppress(OSError):
            path.write_text(finished.model_dump_json(), "utf-8")
        yield
        path.unlink(missing_ok=True)

    def left_over(self) -> Iterator[FinishedStep]:
        """The steps that an earlier worker could not commit. Each is deleted after its use."""
        for path in self._folder.glob("*.json"):
            # Half a file is of no use: its step is asked again.
            with suppress(FileNotFoundError, ValidationError):
                yield FinishedStep.model_validate_json(path.read_bytes())
            path.unlink(missing_ok=True)
