"""Lends a program's subscription login to a sandbox.

A refresh token works once. So a turn that cannot outlive the access token gets none, and of the
other turns one at a time holds it, until the refreshed login is back in the user's file.
"""

import fcntl
import json
import os
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot_orchestrator.masking import hold
from moot_orchestrator.records import Failure
from moot_worker.agents.base import Task
from moot_worker.gateway.limits import Halted

MARGIN = 600
"""How many seconds before a token expires a program may already refresh it."""
POLL = 0.2
MAX_BYTES = 2**20


@dataclass(frozen=True)
class Login:
    folder: str
    file: str
    hosts: tuple[str, ...]
    folder_env: str = ""
    section: str = ""
    """The JSON object that holds the tokens; empty if the refresh token can be used repeatedly."""
    refresh: str = ""
    renewed: tuple[str, ...] = ()
    """The section's other fields that a refresh changes. Nothing else is written back."""
    other_fields: tuple[str, ...] = ()
    """The fields outside the section that the program needs. The rest may be other secrets."""
    expiry: Callable[[dict[str, Any]], float] = lambda tokens: 0

    def path(self, keys: Mapping[str, str]) -> Path:
        folder = keys.get(self.folder_env) or Path(keys.get("HOME") or Path.home(), self.folder)
        return Path(folder, self.file).resolve()

    def present(self, keys: Mapping[str, str]) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads(self.path(keys).read_bytes())
            return bool(content[self.section][self.refresh] if self.section else content)
        return False

    @contextmanager
    def lend(self, task: Task, home: Path) -> Iterator[None]:
        path, copy = self.path(task.keys), home / self.folder / self.file
        copy.parent.mkdir(exist_ok=True)
        with ExitStack() as cleanup:
            lock = os.open(path.parent, os.O_RDONLY)
            cleanup.callback(os.close, lock)
            content, held = self._wait_for_login(task, path, lock)
            lent = content[self.section] if self.section else content
            hold({name: value for name, value in lent.items() if isinstance(value, str)})
            if self.section:
                tokens = content[self.section] | ({} if held else {self.refresh: ""})
                content = {k: content[k] for k in self.other_fields if k in content}
                content[self.section] = tokens
            copy.write_text(json.dumps(content))
            if held:
                ended = threading.Event()
                watcher = threading.Thread(target=self._watch, args=(path, copy, tokens, ended))
                watcher.start()
                cleanup.callback(watcher.join)
                cleanup.callback(ended.set)
            yield

    def _wait_for_login(self, task: Task, path: Path, lock: int) -> tuple[dict[str, Any], bool]:
        """The login, and whether this turn is the one that may refresh it."""
        held = False
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
            content = json.loads(path.read_bytes())
            if not self.section or self._valid_for(content[self.section], task.seconds_left):
                fcntl.flock(lock, fcntl.LOCK_UN)
                return content, False
            if held:
                return content, True
            if task.stop.wait(POLL) or not task.seconds_left:
                ending: Failure = "stopped" if task.stop.is_set() else "timed_out"
                raise Halted(ending, "another seat was refreshing the login; resume the run")

    def _valid_for(self, tokens: dict[str, Any], seconds: float) -> bool:
        with suppress(ValueError, LookupError, TypeError):
            return self.expiry(tokens) > time.time() + seconds + MARGIN
        return False

    def _watch(self, path: Path, copy: Path, lent: dict[str, Any], ended: threading.Event) -> None:
        """Write a refresh back at once: other seats wait for it, and Moot may be killed."""
        last = False
        while not last:
            last = ended.wait(POLL)
            with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
                tokens = json.loads(_read_untrusted(copy))[self.section]
                new = {name: tokens[name] for name in (self.refresh, *self.renewed)}
                sound = all(value and isinstance(value, str | int) for value in new.values())
                if sound and lent | new != lent:
                    content = json.loads(path.read_bytes())
                    # If it differs, the user has signed in again since, and that login stays.
                    if content[self.section][self.refresh] == lent[self.refresh]:
                        _replace(path, content | {self.section: content[self.section] | new})
                        lent = lent | new


def _read_untrusted(path: Path) -> bytes:
    """Read only a regular file: the sandbox can replace it, or its folder, with a link or pipe."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    with ExitStack() as cleanup:
        cleanup.callback(os.close, folder)
        file = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        cleanup.callback(os.close, file)
        return os.read(file, MAX_BYTES) if stat.S_ISREG(os.fstat(file).st_mode) else b""


def _replace(path: Path, content: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(content, file)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
