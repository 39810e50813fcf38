"""Deciding which pull requests need a look, and looking again until each look succeeds.

A delivery is stored before it is answered, and removed only after a look that began later has
succeeded. Everything else is derived from the store, so a server may be killed at any point.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from moot.service.webhooks import statuses
from moot.service.webhooks.tracking import Address, Notice, Tracked, Tracker
from moot_orchestrator.errors import MootError
from moot_orchestrator.findings.ledger import DISMISSALS
from moot_orchestrator.store.base import Store

log = logging.getLogger(__name__)
TICK_SECONDS = 1.0
MAX_WAIT_SECONDS = 120
REPOSITORIES_AT_ONCE = 8
CLOSING_SECONDS = 5


@dataclass
class _Memory:
    """Lost in a restart, after which each open request gets one look."""

    mark: Hashable = None
    looked: float = 0.0
    wait: float = 0.0
    """How long to wait, after a look that failed."""


class Loop:
    """One look at a time for each repository, so a late result cannot pass a newer one."""

    def __init__(self, store: Store, look: Callable[[Address, str], None]) -> None:
        self._store, self._tracker, self._look = store, Tracker(store), look
        self._memory: dict[str, _Memory] = defaultdict(_Memory)
        self._busy: dict[str, threading.Thread] = {}
        self._wake, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="webhooks", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def notice(self, notice: Notice) -> None:
        self._tracker.note(notice)
        self._memory[str(notice.address)].wait = 0.0
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        deadline = time.monotonic() + CLOSING_SECONDS
        self._thread.join(CLOSING_SECONDS)
        for thread in list(self._busy.values()):
            thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                self._tick()
            except Exception as error:
                _report("Webhooks wait", error)
            self._wake.wait(TICK_SECONDS)

    def _tick(self) -> None:
        # Taken before the store is read: a look that ends meanwhile would make that reading stale.
        busy = set(self._busy)
        due = self._due()
        for key in sorted(due, key=lambda key: self._memory[key].looked):
            memory, (notice, *rest) = self._memory[key], due[key]
            user, ready = notice.address.user, time.monotonic() >= memory.looked + memory.wait
            if ready and user not in busy and len(busy) < REPOSITORIES_AT_ONCE:
                busy.add(user)
                thread = threading.Thread(target=self._visit, args=(notice, *rest), daemon=True)
                self._busy[user] = thread
                thread.start()

    def _due(self) -> dict[str, tuple[Notice, Hashable, list[str]]]:
        """Each request with a delivery or a new mark: that mark, and the deliveries' keys."""
        commits: dict[str, list[Tracked]] = defaultdict(list)
        for tracked in self._tracker.open():
            commits[tracked.head].append(tracked)
        dismissals: dict[str, int] = {}
        marks: dict[str, Hashable] = {}
        due: dict[str, tuple[Notice, Hashable, list[str]]] = {}
        for sharing in commits.values():
            for tracked in sharing:
                key = str(tracked.address)
                marks[key] = self._mark(tracked, sharing, dismissals)
                if marks[key] != self._memory[key].mark:
                    due[key] = tracked, marks[key], []
        for name, notice in self._tracker.notices().items():
            key = str(notice.address)
            due[key] = notice, marks.get(key), [*(due[key][2] if key in due else ()), name]
        return due

    def _mark(
        self, tracked: Tracked, sharing: Sequence[Tracked], dismissals: dict[str, int]
    ) -> Hashable:
        """Changes with all that can change a status or a reply, and that no webhook announces."""
        review, *answers = map(self._store.run, (tracked.run, *(r.run for r in tracked.replies)))
        project = review.snapshot.project if review and review.snapshot else ""
        if project not in dismissals:
            dismissals[project] = len(self._store.entries(project, [DISMISSALS]))
        return (
            tuple(run and (run.id, run.state, run.generation) for run in (review, *answers)),
            dismissals[project],
            # So a look that changed the status is followed by one more, which sees any undoing.
            statuses.shared(tracked, sharing),
            None if tracked.started else time.gmtime().tm_yday,  # A new day has a new budget.
        )

    def _visit(self, notice: Notice, mark: Hashable, deliveries: Sequence[str]) -> None:
        memory = self._memory[str(notice.address)]
        try:
            self._look(notice.address, notice.site)
            for name in deliveries:
                self._tracker.settle(name)
            memory.mark, memory.wait = mark, 0.0
        except Exception as error:
            memory.mark = None
            memory.wait = min(memory.wait * 2 or TICK_SECONDS, MAX_WAIT_SECONDS)
            _report(f"{notice.address} is tried again in {memory.wait:g} s", error)
        finally:
            memory.looked = time.monotonic()
            del self._busy[notice.address.user]
            self._wake.set()


def _report(what: str, error: Exception) -> None:
    log.warning("%s: %s", what, error, exc_info=not isinstance(error, MootError))
