"""When a turn may send its next request. The built-in agent and the gateway both ask here."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from moot_orchestrator.errors import StoreError
from moot_orchestrator.records import Failure, Usage
from moot_worker.gateway.cache_order import CacheOrder
from moot_worker.gateway.throttle import LONGEST_PAUSE, SHORTEST_PAUSE, Throttle

POLL_SECONDS = 0.1
RATE_LIMIT = "waits for its provider's rate limit"
CACHE = "waits for another seat to warm the prompt cache"


class Halted(Exception):
    """The model cannot be asked, as past a limit or without credentials, so the turn ends."""

    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(detail)
        self.failure: Failure = failure


@dataclass
class TurnLimits:
    """While the store is away, a turn goes on by what it knows itself."""

    deadline: float = float("inf")
    """A `time.monotonic` value."""
    stop: threading.Event = field(default_factory=threading.Event)
    throttle: Throttle | None = None
    throttled: Callable[[float], None] = lambda seconds: None
    """Tells the runner of a pause, in which it need start no turn for this provider."""
    show: Callable[[str], None] = lambda waiting: None
    """Tells the run's watchers what the turn waits for, or with "" that it goes on."""
    spend: Callable[[Usage], None] = lambda usage: None
    """Counts one response against the run's budget."""
    over_budget: Callable[[], str] = lambda: ""
    capped: bool = False
    cache_order: CacheOrder | None = None
    halted: bool = False
    _refusal: str = ""
    _not_before: float = 0

    def admit(self, abandoned: Callable[[], bool] = lambda: False) -> None:
        """Wait until a request may be sent, or raise `Halted`."""
        while True:
            if over := self.over_budget():
                self.halted = True
                raise Halted("budget", over)
            if (wait := self._wait()) <= 0:
                break
            until = time.monotonic() + wait
            if until >= self.deadline:
                self.halted = True
                why = "the provider's rate limit outlasts the seat's timeout"
                raise Halted("unavailable", f"{why} ({self._refusal})" if self._refusal else why)
            self.show(RATE_LIMIT)
            self._sleep(until, abandoned)
        self.show("")

    def wait_for_cache(self) -> None:
        """Unless this turn is the first with its prefix, give that one a head start."""
        latest = time.monotonic() + (self.deadline - time.monotonic()) / 10
        with suppress(StoreError):
            while self.cache_order and self.cache_order.must_wait() and time.monotonic() < latest:
                self.show(CACHE)
                self._sleep(time.monotonic() + 2 * POLL_SECONDS, lambda: False)

    def cache_written(self) -> None:
        if self.cache_order:
            with suppress(StoreError):
                self.cache_order.answered()

    def refused(self, seconds: float | None, refusal: str) -> None:
        """The provider refused a request for now, and may have said for how long."""
        seconds = 1.0 if seconds is None else seconds
        self._refusal = refusal
        self._not_before = time.monotonic() + max(seconds, SHORTEST_PAUSE)
        # The others would sit out the longest pause only to be refused too, one after another.
        if seconds > LONGEST_PAUSE:
            return
        if self.throttle:
            with suppress(StoreError):
                self.throttle.narrow(seconds)
        self.throttled(seconds)

    def _wait(self) -> float:
        own = self._not_before - time.monotonic()
        if own <= 0 and self.throttle:
            with suppress(StoreError):
                return self.throttle.take()
        return own

    def _sleep(self, until: float, abandoned: Callable[[], bool]) -> None:
        while (left := until - time.monotonic()) > 0:
            if self.stop.wait(min(left, POLL_SECONDS)) or abandoned():
                raise Halted("stopped", "it was stopped")
