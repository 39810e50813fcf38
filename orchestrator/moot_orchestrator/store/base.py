"""What the engine asks of a store."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from moot_orchestrator.errors import NotFound
from moot_orchestrator.findings.ledger import Entry
from moot_orchestrator.records import Event, Question, Run, Step, Turn, Usage
from moot_orchestrator.store.listing import EVERY_RUN, RunFilter

log = logging.getLogger(__name__)
T = TypeVar("T")
Change = Callable[[str | None, float], tuple[str | None, T]]
"""From a value and the store's time to the new value, or None to keep it, and an answer."""

POSITION_STEP = 0.001
"""The smallest difference between the positions of two runs."""


class Counts(NamedTuple):
    """What to add to the totals of one model, flow or forge, by name."""

    subject: str
    amounts: Mapping[str, float]


class Observer(Protocol):
    """Is told of each end that this process has stored. It must neither wait long nor raise."""

    def step_ended(self, run_id: str, step: Step, turns: Sequence[Turn]) -> None: ...

    def run_ended(self, run: Run) -> None: ...

    def close(self) -> None: ...


def tracing() -> list[Observer]:
    """What sends traces, if the standard variables ask for them. Else nothing is imported."""
    said = os.environ.get
    endpoint = said("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or said("OTEL_EXPORTER_OTLP_ENDPOINT")
    disabled = said("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if not endpoint or disabled or said("OTEL_TRACES_EXPORTER", "").strip().lower() == "none":
        return []
    # Only warnings, since the variables may be meant for another program.
    try:
        from moot_orchestrator.store.traces import Traces

        return [Traces()]
    except ImportError:
        log.warning(
            "An OTLP endpoint is set, but Moot sends no traces without its extra. Install "
            "moot[traces], or set OTEL_SDK_DISABLED=true."
        )
    except Exception as error:
        log.warning("No traces are sent: %s. Check the OTEL_ variables.", str(error).rstrip("."))
    return []


class Store(Protocol):
    """Safe to share between threads. Each write of a run or a step also appends an event."""

    observers: list[Observer]

    def now(self) -> float:
        """The store's time. Every stored time is by this clock, since a machine's may be wrong."""

    def create(self, run: Run, input: str) -> None: ...

    def run(self, run_id: str) -> Run | None: ...

    def find(self, prefix: str) -> list[str]:
        """The ids of up to ten runs that start with the prefix."""

    def runs(self, before: float | None = None, wanted: RunFilter = EVERY_RUN) -> Iterator[Run]:
        """The wanted runs below that position, the last stored first, a page at a time.

        Only the index is searched: the record of a run that does not match is never read.
        """

    def position(self, run_id: str) -> float | None:
        """The Unix time at which the run was stored, by the store's clock, and never going back.

        A run's `created` comes from its submitter's clock, so nothing is ordered by that.
        """

    def update(
        self, run: Run, ask: Iterable[tuple[Step, Question]] = (), result: str | None = None
    ) -> Run | None:
        """Write the run with its next revision, its new steps and its result, all or nothing.

        Returns None, and writes nothing, if the stored run's revision is no longer this one's.
        """

    def delete(self, run_id: str) -> None: ...

    def input(self, run_id: str) -> str: ...

    def result(self, run_id: str) -> str | None: ...

    def steps(self, run_id: str) -> list[Step]:
        """The run's steps, in the order in which they were asked."""

    def question(self, run_id: str, step_id: str) -> Question: ...

    def record(self, run_id: str, step: Step, turns: Sequence[Turn] = ()) -> bool:
        """Write a step that started, has spent more, or ended. False if it had ended before."""

    def turns(self, run_id: str, step_id: str) -> list[Turn]: ...

    def spent(self, run_id: str) -> Usage:
        """The tokens and priced cost of the run's steps, running ones too, without reading them."""

    def events(self, run_id: str, after: str = "", wait: float = 0) -> list[Event]:
        """The next events, in order; if there are none, waits that many seconds for one."""

    def append(self, project: str, entries: Sequence[Entry]) -> None:
        """Add to a project's ledger those that it lacks. Nothing ever leaves it."""

    def entries(self, project: str, tags: Iterable[str]) -> list[Entry]:
        """The ledger's entries that have any of these tags, in the order of their arrival."""

    def get(self, table: str, key: str) -> str | None:
        """Read a small record that outlives runs, such as a shared result or a token."""

    def put(self, table: str, key: str, value: str, expires: bool = False) -> None:
        """Write a record. If it `expires`, retention removes it, and `items` may omit it."""

    def change(self, table: str, key: str, change: Change[T]) -> T:
        """Read and write an expiring record atomically. `change` may be called more than once."""

    def remove(self, table: str, key: str) -> None: ...

    def items(self, table: str) -> dict[str, str]: ...

    def count(self, owner: str, more: Counts) -> None:
        """Add to the totals that `counts.py` describes. Retention leaves them alone."""

    def expire(self, before: float) -> None:
        """Drop the expiring values that were written before that time."""

    def close(self) -> None: ...


class Documents(ABC):
    """Reads a run's large texts, which both stores keep compressed under the same names."""

    def input(self, run_id: str) -> str:
        return self._required(run_id, "input")

    def result(self, run_id: str) -> str | None:
        return self._read(run_id, "result")

    def question(self, run_id: str, step_id: str) -> Question:
        return Question.model_validate_json(self._required(run_id, f"question/{step_id}"))

    def turns(self, run_id: str, step_id: str) -> list[Turn]:
        return TypeAdapter(list[Turn]).validate_json(self._read(run_id, f"turns/{step_id}") or "[]")

    @abstractmethod
    def _read(self, run_id: str, name: str) -> str | None: ...

    def _required(self, run_id: str, name: str) -> str:
        text = self._read(run_id, name)
        if text is None:
            raise NotFound(f"Run {run_id} is gone; `moot runs` lists those that are kept.")
        return text
