"""When a turn may send its next request. The built-in agent and the gateway both ask here."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from moot_orchestrator.config import catalogue
from moot_orchestrator.errors import StoreError
from moot_orchestrator.records import Failure, Record, Run, SharedPrefix, Step, Usage
from moot_orchestrator.store.base import Store
from moot_worker.gateway.daily_budget import DailyBudget

PACE_TABLE = "throttles"
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 300
FIRST_GAP_AT_MOST = 5
"""A long pause may be a window that opens all at once, so it says little about the rate."""
LONGEST_GAP = 30
NARROWING = 1.25
MARGIN = 1.1
HALVING_SECONDS = 45
CACHE_TABLE = "warming"
READING_SECONDS = 10
"""A cache is ready once a reply begins, which an unstreamed request cannot see."""
KEPT_SECONDS = 240
"""Just short of the shortest time for which providers keep a cache."""
MAX_UNCOUNTED = 3
POLL_SECONDS = 0.1
RATE_LIMIT = "waits for its provider's rate limit"
CACHE = "waits for another seat to warm the prompt cache"
MONEY = "waits for other turns, which have reserved the rest of the daily cap"


class Pace(Record):
    """One pace for all requests to a provider, shared through the store and timed by its clock."""

    gap: float = 0
    """The seconds between two requests when the pause ends."""
    narrowed: float = 0
    paused_until: float = 0
    next_request: float = 0

    def gap_at(self, now: float) -> float:
        """It shrinks slowly at first, near the rate that was refused, and then ever faster."""
        calm = max(now - self.paused_until, 0) / HALVING_SECONDS
        return float(self.gap * 0.5 ** (calm * calm)) if calm < 3 else 0


@dataclass
class Throttle:
    """One turn's use of its provider's pace."""

    store: Store
    provider: str
    _sent: float = 0

    def take(self) -> float:
        """Take the place of the next request and return 0, or return the seconds until it."""

        def taken(stored: str | None, now: float) -> tuple[str | None, float]:
            pace = _pace(stored, now)
            if (wait := max(pace.paused_until, pace.next_request) - now) > 0:
                return None, wait
            self._sent, gap = now, pace.gap_at(now)
            return (pace.but(next_request=now + gap).model_dump_json() if gap else None), 0

        return self.store.change(PACE_TABLE, self.provider, taken)

    def narrow(self, seconds: float) -> None:
        """The provider refused this turn's request, and asked for that wait."""
        seconds = min(max(seconds, SHORTEST_PAUSE), LONGEST_PAUSE)

        def narrowed(stored: str | None, now: float) -> tuple[str, None]:
            pace = _pace(stored, now)
            # Requests that were sent together are refused together, and count once.
            if self._sent >= pace.narrowed:
                gap = max(pace.gap_at(now) * NARROWING, min(seconds, FIRST_GAP_AT_MOST) * MARGIN)
                pace = pace.but(gap=min(gap, LONGEST_GAP), narrowed=now)
            until = max(pace.paused_until, now + seconds)
            return pace.but(paused_until=until).model_dump_json(), None

        self.store.change(PACE_TABLE, self.provider, narrowed)


def _pace(stored: str | None, now: float) -> Pace:
    pace = Pace.model_validate_json(stored or "{}")
    return pace if pace.narrowed <= now else Pace()  # The clock was set back.


@dataclass
class CacheOrder:
    """Lets one of the turns that share a prefix go first, so that the others find it cached.

    The store holds the time from which the prefix counts as cached.
    """

    store: Store
    prefix: SharedPrefix
    _first: bool = False

    def must_wait(self) -> bool:
        def looked(stored: str | None, now: float) -> tuple[str | None, bool]:
            age = now - float(stored or 0)
            self._first = not -READING_SECONDS - 1 < age < KEPT_SECONDS
            return (repr(now + READING_SECONDS), False) if self._first else (None, age < 0)

        return self.store.change(CACHE_TABLE, self.prefix.key, looked)

    def answered(self) -> None:
        if self._first:
            self._first = False
            self.store.change(CACHE_TABLE, self.prefix.key, lambda stored, now: (repr(now), None))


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
    reserve: Callable[[], bool] = lambda: True
    """Sets money aside for the next request. False if it must wait for other turns."""
    cache_order: CacheOrder | None = None
    halted: bool = False
    _refusal: str = ""
    _not_before: float = 0

    def admit(self, abandoned: Callable[[], bool] = lambda: False) -> None:
        """Wait until a request may be sent, or raise `Halted`."""
        while True:
            self.wait_for_money(abandoned)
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

    def wait_for_money(self, abandoned: Callable[[], bool] = lambda: False) -> None:
        """Wait until the next request is reserved for, or raise `Halted`."""
        while not (over := self.over_budget()):
            if self.reserve():
                return
            if time.monotonic() >= self.deadline:
                raise Halted("timed_out", f"it ran out of time, as it still {MONEY}")
            self.show(MONEY)
            self._sleep(time.monotonic() + 2 * POLL_SECONDS, abandoned)
        self.halted = True
        raise Halted("budget", over)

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


class RunningStep:
    """What a step tells its run between its start and its end, and what is left of the budget.

    The gateway calls it from many threads. A store that is away never stops the turn.
    """

    def __init__(
        self, store: Store, run: Run, step: Step, record: Callable[[Step], object]
    ) -> None:
        self._store, self._run = store, run
        self._spent = Usage()
        self._uncounted = 0
        self._unpriced = False
        self._step = self._recorded = step
        self._record = record
        self._lock = threading.Lock()
        self.daily: DailyBudget | None = None
        """Set once the step's agent is known, if its user has a daily cap."""

    def show(self, waiting: str) -> None:
        with self._lock, suppress(StoreError):
            self._step = self._step.but(detail=waiting)
            self._flush()

    def reserve(self) -> bool:
        return self.daily is None or self.daily.reserve()

    def spend(self, usage: Usage) -> None:
        # First, since a new day's record starts from its runs' costs, and would count this twice.
        if self.daily:
            self.daily.settle(usage)
        with self._lock, suppress(StoreError):
            self._spent += usage
            if usage.cost_usd is None and not usage.priced_usd:
                # A stream that breaks off counts nothing either, so one such reply proves nothing.
                self._uncounted += 1
                self._unpriced |= bool(usage.tokens) or self._uncounted >= MAX_UNCOUNTED
            self._step = self._step.but(usage=self._step.usage + usage)
            self._flush()

    @property
    def capped(self) -> bool:
        budget, reserves = self._run.budget, self.daily is not None and self.daily.priced
        return reserves or budget.max_cost is not None or budget.max_tokens is not None

    def over_budget(self) -> str:
        """Which of the run's limits is reached, counting every running step; empty if none is."""
        # Before the run's own cap, since raising that one would not help.
        if self.daily and (over := self.daily.exceeded()):
            return over
        with self._lock:
            budget = self._run.budget
            # A program can choose a model of its own, whose price nobody could check at the start.
            if self._unpriced and budget.max_cost is not None and not budget.allows_unpriced:
                return (
                    "its model has no price, or its server counts no tokens, so no cap on cost "
                    f"holds; drop the cap, or {catalogue.GIVE_A_PRICE}"
                )
            if self.capped:
                with suppress(StoreError):
                    self._flush()
                    self._spent = self._store.spent(self._run.id)
                    # On a cluster, `moot resume` can raise the cap of a run that is running.
                    if self._run.budget.exceeded(self._spent, time.time()):
                        self._reread()
            return self._run.budget.exceeded(self._spent, time.time())

    def _reread(self) -> None:
        if run := self._store.run(self._run.id):
            self._run = run.but(budget=run.budget.for_clock(time.time() - self._store.now()))

    def _flush(self) -> None:
        if self._step != self._recorded:
            self._record(self._step)
            self._recorded = self._step
