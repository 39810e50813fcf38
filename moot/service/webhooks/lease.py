"""Of the servers that share a store, one at a time acts on a forge."""

from moot.service.webhooks.tracking import new_id
from moot_orchestrator.errors import StoreError
from moot_orchestrator.store.base import Store

TABLE = "hook-leases"
SECONDS = 10


class Lease:
    """Each time that it is taken anew, it has a new term. Work of an ended term must stop."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name.lower()
        self.term = ""
        """Empty while another server has it."""

    def take(self) -> None:
        """Renew it, or take it if it has run out."""

        def taken(stored: str | None, now: float) -> tuple[str | None, str]:
            term, _, until = (stored or "none 0").partition(" ")
            if term != self.term:
                # One that ends too far ahead was written before the clock was set back.
                if now < float(until) <= now + 2 * SECONDS:
                    return None, ""
                term = new_id()
            return f"{term} {now + SECONDS}", term

        self.term = self._store.change(TABLE, self._name, taken)

    def require(self, term: str) -> None:
        """Ask the store itself, as this process may have been paused for a long time."""
        if not self._extend(term, SECONDS):
            raise StoreError("Another server has taken over.")

    def release(self) -> None:
        self._extend(self.term, 0)

    def _extend(self, term: str, seconds: float) -> bool:
        def extended(stored: str | None, now: float) -> tuple[str | None, bool]:
            own = (stored or "").startswith(f"{term} ")
            return f"{term} {now + seconds}" if own else None, own

        return self._store.change(TABLE, self._name, extended)
