"""What all the runs of one user may spend in a UTC day. Turns reserve money before they spend."""

import contextlib
import itertools
import secrets
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from moot_orchestrator.config import catalogue
from moot_orchestrator.errors import StoreError
from moot_orchestrator.records import Offer, Record, Usage, digest
from moot_orchestrator.store.base import Store
from moot_orchestrator.store.listing import RunFilter

TABLE = "daily-spending"
DAY = 86400
LEASE_SECONDS = 15
"""How long the reservation of a process that was killed is still believed."""
LONG_REPLY = 16_000
LARGEST_REQUEST = (1_000_000, 128_000)
"""About the most input and output tokens that any model takes."""
REQUESTS_TO_FINISH = 3
"""A new turn leaves each begun one money for this many, or the last dollars would finish none."""


class DailyCap(NamedTuple):
    dollars: float
    setting: str
    """What to raise, as the user knows it."""


class Reservation(Record):
    """Money set aside for one turn's next request."""

    model: str
    guess: float
    """Going by the size of the conversation."""
    ceiling: float
    """What it counts as until a reply of this model has shown what its requests really cost."""
    waiting: bool = False
    until: float = 0


class Spending(Record):
    """One user's record, shared through the store and timed by its clock."""

    day: int = -1
    spent: float = 0
    reservations: dict[str, Reservation] = Field(default_factory=dict)
    dearest: dict[str, tuple[int, float]] = Field(default_factory=dict)
    """For each model: the last day on which it was used, and its dearest request of that day."""

    def worth(self, reservation: Reservation, requests: int = 1) -> float:
        seen = self.dearest.get(reservation.model)
        return requests * max(reservation.guess, seen[1]) if seen else reservation.ceiling

    def after(self, model: str, costs: list[float]) -> "Spending":
        if not costs:
            return self
        day, earlier = self.dearest.get(model, (self.day, 0.0))
        most = max(*costs, earlier if day == self.day else 0.0)
        spent = round(self.spent + sum(costs), 9)
        return self.but(spent=spent, dearest=self.dearest | {model: (self.day, most)})


class DailyBudget:
    """One step's part in its user's day. While the store is away, it holds nothing back.

    A turn keeps its reservation from one request to the next, so that the turns which have been
    paid for finish before new ones begin. It must send one request at a time.
    """

    def __init__(self, store: Store, user: str, cap: DailyCap, agent: Offer, tokens: int) -> None:
        self._store, self._user, self._cap, self._agent = store, user, cap, agent
        self._id = secrets.token_hex(8)
        self._lock = threading.Lock()
        ceiling = _ceiling(agent, cap)
        self._next = Reservation(
            model=digest(agent.name, agent.listed_model, repr(agent.price))[:16],
            guess=ceiling and (_estimate(agent, tokens, LONG_REPLY) or 0),
            ceiling=ceiling,
        )
        self._holds = False
        self._unsettled: list[float] = []
        """The costs that the store has not yet been told."""

    @property
    def priced(self) -> bool:
        return self._next.ceiling > 0

    def exceeded(self) -> str:
        """That the day's money is spent, with the remedy; empty if it is not."""

        def looked(stored: str | None, now: float) -> tuple[str | None, float]:
            before = Spending.model_validate_json(stored or "{}")
            today = self._today(before, now)
            return (None if today.day == before.day else today.model_dump_json()), today.spent

        with contextlib.suppress(StoreError):
            if self._store.change(TABLE, self._user, looked) >= self._cap.dollars:
                return (
                    f"{self._user} has spent the daily cap of ${self._cap.dollars:g}; "
                    f"resume after midnight UTC, or raise {self._cap.setting}"
                )
        return ""

    def reserve(self) -> bool:
        """Set money aside for the next request. False if it must wait for the others'."""
        with contextlib.suppress(StoreError):
            return self._update(reserving=True)
        return True

    def settle(self, usage: Usage) -> None:
        guess = _estimate(self._agent, usage.tokens, LONG_REPLY) if usage.tokens else None
        with self._lock:
            self._unsettled.append(usage.priced_usd)
            self._next = self._next.but(guess=guess or self._next.guess)
        self._renew()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Keep alive what `reserve` sets aside, and give it back at the end."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 3):
                self._renew()
            while self._unsettled:  # The step need not wait for the store to come back.
                time.sleep(LEASE_SECONDS / 3)
                self._renew()

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._holds = False
            self._renew()
            done.set()

    def _renew(self) -> None:
        with contextlib.suppress(StoreError):
            self._update(reserving=False)

    def _update(self, *, reserving: bool) -> bool:
        """Write this step's costs and reservation. Returns whether its request may go."""

        def updated(stored: str | None, now: float) -> tuple[str | None, bool]:
            before = Spending.model_validate_json(stored or "{}")
            today = self._today(before, now).after(self._next.model, self._unsettled)
            others = {
                name: other
                for name, other in today.reservations.items()
                # A time too far ahead means that the clock was set back.
                if name != self._id and now < other.until <= now + LEASE_SECONDS
            }
            today = today.but(reservations=others)
            goes = self._fits(today) if reserving else not self._next.waiting
            if (self._holds or (reserving and goes)) and today.worth(self._next):
                own = self._next.but(waiting=not goes, until=now + LEASE_SECONDS)
                today = today.but(reservations=others | {self._id: own})
            return (None if today == before else today.model_dump_json()), goes

        with self._lock:
            goes = self._store.change(TABLE, self._user, updated)
            self._unsettled.clear()
            self._holds |= reserving and goes
            self._next = self._next.but(waiting=not goes)
            return goes

    def _fits(self, others: Spending) -> bool:
        """Its own cost is left out, so that the last dollar can be spent, by one request."""
        # A turn that waits halfway holds back only new turns, or two would wait for each other.
        ahead = (r for r in others.reservations.values() if not (self._holds and r.waiting))
        requests = 1 if self._holds else REQUESTS_TO_FINISH
        promised = others.spent + sum(others.worth(r, requests) for r in ahead)
        return promised < self._cap.dollars or not others.worth(self._next)

    def _today(self, spending: Spending, now: float) -> Spending:
        """A new day starts from what its runs have cost, since the cap may be newer than they."""
        day, store = int(now // DAY), self._store
        if spending.day == day:
            return spending
        runs = itertools.takewhile(
            lambda run: (store.position(run.id) or now) >= day * DAY,
            store.runs(wanted=RunFilter(user=self._user)),
        )
        return spending.but(day=day, spent=sum(store.spent(run.id).priced_usd for run in runs))


def _ceiling(agent: Offer, cap: DailyCap) -> float:
    if agent.login or agent.kind in ("command", "analyser"):
        return 0
    cost = _estimate(agent, *LARGEST_REQUEST)
    if cost is None:  # A program that is given no model names one only when it asks.
        return 0 if agent.model else cap.dollars
    return cost


def _estimate(agent: Offer, input_tokens: int, output_tokens: int) -> float | None:
    # A model behind a base_url is looked up among OpenAI's.
    names = (agent, agent.but(model=f"openai:{agent.model}"))
    costs = (catalogue.estimate(named, input_tokens, output_tokens) for named in names)
    return next((cost for cost in costs if cost is not None), None)
