"""Letting one of the turns that share a prefix go first, so that the others find it cached."""

from dataclasses import dataclass

from moot_orchestrator.records import SharedPrefix
from moot_orchestrator.store.base import Store

TABLE = "warming"
READING_SECONDS = 10
"""A cache is ready once a reply begins, which an unstreamed request cannot see."""
KEPT_SECONDS = 240
"""Just short of the shortest time for which providers keep a cache."""


@dataclass
class CacheOrder:
    """The store holds the time from which the prefix counts as cached."""

    store: Store
    prefix: SharedPrefix
    _first: bool = False

    def must_wait(self) -> bool:
        def looked(stored: str | None, now: float) -> tuple[str | None, bool]:
            age = now - float(stored or 0)
            self._first = not -READING_SECONDS - 1 < age < KEPT_SECONDS
            return (repr(now + READING_SECONDS), False) if self._first else (None, age < 0)

        return self.store.change(TABLE, self.prefix.key, looked)

    def answered(self) -> None:
        if self._first:
            self._first = False
            self.store.change(TABLE, self.prefix.key, lambda stored, now: (repr(now), None))
