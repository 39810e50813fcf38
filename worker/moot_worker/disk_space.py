"""Room in the state folder. On a full disk caches go first, and paid work never."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.disk import allocate, ran_out
from moot_orchestrator.errors import DiskFull
from moot_worker.checkouts import Checkouts

T = TypeVar("T")
REPLY_BYTES = 1 << 20
RESERVE_BYTES = 2 << 20
"""Even reading the database takes some room. This keeps `moot runs` and `moot prune` working."""
PIECE_BYTES = 128 << 10
"""The reserve goes in pieces, since whatever filled the disk may take what is left of each."""


class DiskSpace:
    def __init__(self, state: Path, vault: Vault) -> None:
        self.checkouts = Checkouts(vault, state / "checkouts")
        self._state, self._reserve = state, state / "reserve"

    def refill(self) -> None:
        with suppress(OSError), self._reserve.open("a") as file:
            allocate(file.fileno(), RESERVE_BYTES)

    def give_way(self) -> Iterator[None]:
        """Free more of the disk before each yield, the least useful first."""
        self.checkouts.prune()
        yield
        for _ in range(RESERVE_BYTES // PIECE_BYTES):
            with suppress(OSError):
                os.truncate(self._reserve, max(self._reserve.stat().st_size - PIECE_BYTES, 0))
            yield

    def attempt(self, action: Callable[[], T]) -> T:
        """For what is not paid for yet. It may cost the caches, but not the reserve."""
        try:
            return self.checkouts.with_room(action)
        except Exception as error:
            if ran_out(error):
                raise DiskFull(self._state) from error
            raise

    def require(self) -> None:
        """Refuse a run that has no room for one reply, before it uses up the reserve."""
        with self.set_aside():
            pass

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Hold room for a reply while it is paid for. Without that room, nothing is asked."""
        with ExitStack() as stack:

            def take() -> None:
                file = stack.enter_context(tempfile.TemporaryFile(dir=self._state))
                allocate(file.fileno(), REPLY_BYTES)

            with suppress(OSError):  # Not every file system can set room aside.
                self.attempt(take)
            yield
