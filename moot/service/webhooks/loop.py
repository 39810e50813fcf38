"""Deciding when to look at what, on one forge, while this server has its lease.

The forge is the source of truth. A delivery only brings a look forward: rounds, in which the open
requests of every repository are listed, find all that no delivery announced.
"""

import heapq
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

from moot.service.webhooks import looks, reviews
from moot.service.webhooks.lease import Lease
from moot.service.webhooks.looks import Due
from moot.service.webhooks.served import Served
from moot.service.webhooks.tracking import ALL, Address, Notice, Tracked, Tracker
from moot_orchestrator.errors import MootError, StoreError
from moot_orchestrator.store.base import Store

log = logging.getLogger(__name__)
ALLOWANCES = "hook-allowances"
TICK_SECONDS = 1.0
RENEW_SECONDS = 2.0
MAX_WAIT_SECONDS = 120
CLOSING_SECONDS = 5
REPOSITORIES_AT_ONCE = 8
VISIT_SECONDS = 3
"""After so long at one repository, what is due there is worked out anew, so that news go first."""

ROUND_SECONDS = 30
# GitHub's limits are the lowest: 5,000 calls an hour, and 900 points a minute, or about 500 calls.
SECONDS_PER_CALL = 6
"""Rounds keep to this pace, which is 600 calls an hour."""
REVIEW_CALLS = 30
"""About what it takes, in later looks, to see a review through."""
AUDITS, AUDIT_SECONDS = 5, 3600
"""A round looks again at a few requests that seem unchanged: no list shows a status set by hand."""


class Source(Protocol):
    """One forge of the configuration."""

    name: str

    def serves(self, repository: str) -> bool: ...

    def repositories(self) -> list[str]: ...

    def visit(
        self, address: Address, before_write: Callable[[], None]
    ) -> AbstractContextManager[Served]: ...


class _Allowance:
    """Calls for the looks that can wait. It fills up again with time, and not with a restart."""

    def __init__(self, store: Store, forge: str, size: int, seconds_per_call: float) -> None:
        self._store, self._key, self._full_at = store, f"{forge} {size}", 0.0
        self._size, self._seconds_per_call = size, seconds_per_call

    @property
    def share_left(self) -> float:
        return 1 - max(self._full_at - time.monotonic(), 0) / self._seconds_per_call / self._size

    def use(self, calls: int) -> None:
        def used(stored: str | None, now: float) -> tuple[str, float]:
            owed = max(float(stored or 0) - now, 0) + calls * self._seconds_per_call
            return repr(now + owed), owed

        self._full_at = time.monotonic() + self._store.change(ALLOWANCES, self._key, used)


class _Failed(NamedTuple):
    until: float
    wait: float


class Loop:
    """One look at a time for each repository, so a late result cannot pass a newer one."""

    def __init__(self, store: Store, source: Source) -> None:
        self._store, self._tracker, self._source = store, Tracker(store), source
        self._lease, self._term = Lease(store, source.name), ""
        # None of these need outlast the process: whoever takes the lease begins with a round.
        self._found: dict[str, Due] = {}
        self._failed: dict[str, _Failed] = {}
        self._looked: dict[str, float] = {}
        self._round_began, self._round_calls = -float("inf"), 0
        self._allowances = [
            _Allowance(store, source.name, size, seconds)
            for size, seconds in ((3600, SECONDS_PER_CALL), (200, 0.2))
        ]
        self._busy: dict[str, threading.Thread] = {}
        self._wake, self._closed = threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=work, name="webhooks", daemon=True)
            for work in (self._keep_lease, self._run)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def notice(self, notice: Notice) -> None:
        self._tracker.note(notice)
        self._failed.pop(str(notice.address), None)
        self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        deadline = time.monotonic() + CLOSING_SECONDS
        for threads in (self._threads, self._busy.values()):
            for thread in list(threads):
                thread.join(max(deadline - time.monotonic(), 0))
        if not self._busy:  # A post that is on its way must arrive before another server looks.
            with suppress(StoreError):
                self._lease.release()

    def _keep_lease(self) -> None:
        while not self._closed.is_set():
            with suppress(StoreError):
                self._lease.take()
            if self._lease.term != self._term:
                self._wake.set()
            self._closed.wait(RENEW_SECONDS)

    def _run(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            began = time.thread_time()
            try:
                self._tick()
            except Exception as error:
                _report("Webhooks wait", error)
            # With many open requests a tick is dear, and must leave time for all else.
            self._closed.wait(4 * (time.thread_time() - began))
            self._wake.wait(TICK_SECONDS)

    def _tick(self) -> None:
        if self._term != self._lease.term:
            for allowance in self._allowances:
                allowance.use(0)  # To learn what other servers have used.
            self._term, self._round_began = self._lease.term, -float("inf")
        if not self._term:
            return
        # Taken before the store is read: a look that ends meanwhile would make that reading stale.
        busy, now = set(self._busy), time.monotonic()
        known = self._tracker.open(f"{self._source.name}:")
        known = [each for each in known if self._source.serves(each.address.repository)]
        pause = max(ROUND_SECONDS, self._round_calls * SECONDS_PER_CALL)
        if now >= self._round_began + pause and "" not in busy:
            self._round_began, self._round_calls = now, 0
            self._spawn("", self._round, known)
        wanted, ready = self._due(known), defaultdict(list)
        self._failed = {key: each for key, each in list(self._failed.items()) if key in wanted}
        for key, due in sorted(wanted.items(), key=lambda pair: self._order(pair[1])):
            waits = key in self._failed and now < self._failed[key].until
            if not waits and (due.urgent or self._room() > 0):
                ready[due.address.user].append(due)
        for user, dues in ready.items():
            if user not in busy and len(self._busy) < REPOSITORIES_AT_ONCE:
                self._spawn(user, self._visit, dues, self._term)

    def _order(self, due: Due) -> tuple[bool, bool, bool, float, int]:
        """What somebody waits for goes first, then what has waited longest, then the newest."""
        awaited = bool(due.notices) or due.by_mark
        return (
            not awaited,
            not due.urgent,
            due.skipped,
            self._looked.get(str(due.address), 0),
            -due.address.number,
        )

    def _due(self, known: Sequence[Tracked]) -> dict[str, Due]:
        wanted = dict(self._found)
        for name, notice in self._tracker.notices().items():
            # What this server does not serve stays: it may only have been started without it.
            address = notice.address
            if address.forge == self._source.name and self._source.serves(address.repository):
                due = Due(address, groups=(notice.group,) if notice.group else (), notices=(name,))
                key = str(address)
                wanted[key] = wanted[key].joined(due) if key in wanted else due
        for tracked in self._stirred(known):
            due, key = Due(tracked.address, by_mark=True), str(tracked.address)
            wanted[key] = wanted[key].joined(due) if key in wanted else due
        return wanted

    def _stirred(self, known: Sequence[Tracked]) -> Iterator[Tracked]:
        """Those for which something has happened in the store, or that wait for no process."""
        mark = reviews.marker(self._store)
        for tracked in known:
            answers = [self._store.run(reply.run) for reply in tracked.replies]
            if tracked.mark != mark(tracked) or any(not r or r.state != "running" for r in answers):
                yield tracked

    def _round(self, known: Sequence[Tracked]) -> None:
        names = {each.address.repository for each in known}
        try:
            listed = self._source.repositories()
            self._round_calls += 1 + len(listed) // 50
            names.update(filter(self._source.serves, listed))
        except Exception as error:
            _report(f"The repositories of {self._source.name} were not listed", error)
        for name in names:
            self._want(Due(Address(forge=self._source.name, repository=name)))
        keys = {str(each.address): each for each in known}
        self._looked = {key: self._looked.get(key, -float("inf")) for key in keys}
        for key in heapq.nsmallest(AUDITS, keys, key=lambda key: self._looked[key]):
            old = self._looked[key] < time.monotonic() - AUDIT_SECONDS
            if old and self._room() > 0.5:
                self._want(Due(keys[key].address, urgent=False))

    def _want(self, due: Due) -> None:
        earlier = self._found.get(key := str(due.address))
        self._found[key] = replace(due.joined(earlier), groups=due.groups) if earlier else due

    def _room(self) -> float:
        return min(allowance.share_left for allowance in self._allowances)

    def _visit(self, dues: Sequence[Due], term: str) -> None:
        until = time.monotonic() + VISIT_SECONDS
        with self._source.visit(dues[0].address, lambda: self._lease.require(term)) as served:
            for due in dues:
                if due.urgent or self._room() > 0:
                    self._attend(replace(served, address=due.address), due)
                if self._closed.is_set() or time.monotonic() > until or due.address.number == ALL:
                    return

    def _attend(self, served: Served, due: Due) -> None:
        key, calls = str(due.address), served.forge.calls
        found = self._found.pop(key, None)
        try:
            if due.address.number == ALL:
                for other in looks.sweep(served):
                    self._want(other)
            else:
                looks.look(served, due)
            for name in due.notices:
                self._tracker.settle(name)
            self._failed.pop(key, None)
        except Exception as error:
            if found:
                self._want(found)
            wait = min(
                self._failed.get(key, _Failed(0, TICK_SECONDS / 2)).wait * 2, MAX_WAIT_SECONDS
            )
            self._failed[key] = _Failed(time.monotonic() + wait, wait)
            _report(f"{key} is tried again in {wait:g} s", error)
        self._looked[key], calls = time.monotonic(), served.forge.calls - calls
        if due.address.number == ALL and not due.notices:
            self._round_calls += calls
        elif not due.urgent:
            tracked = self._tracker.get(due.address)
            for allowance in self._allowances:
                allowance.use(calls + REVIEW_CALLS * (tracked.started and not tracked.posted))

    def _spawn(self, name: str, work: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Exception as error:
                _report(f"{name} waits", error)
                self._closed.wait(TICK_SECONDS)
            finally:
                del self._busy[name]
                self._wake.set()

        self._busy[name] = thread = threading.Thread(target=run, daemon=True)
        thread.start()


def _report(what: str, error: Exception) -> None:
    log.warning("%s: %s", what, error, exc_info=not isinstance(error, MootError))
