"""The totals behind the server's counters and histograms. They outlive the runs that they count.

A total's key has three parts, joined by tabs: its owner (a project and a repository), its subject
(a model, a flow or a forge), and a name made of Moot's own words. A client chooses the first two,
so they are JSON, and only `MAX_SCOPES` pairs of them are kept apart.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from moot_orchestrator.errors import StoreError
from moot_orchestrator.records import Run, Step, Turn
from moot_orchestrator.store.base import Counts, Store

TABLE = "counts"
SCOPES = "counted_scopes"
MAX_SCOPES = 2000
MAX_SCOPE_LENGTH = 600
OVERFLOW = 'null\t"other"'
BUCKETS = ("0.1", "1.0", "5.0", "15.0", "60.0", "180.0", "600.0", "1800.0", "+Inf")
ABSURD = 1e15
"""A provider can report any figure, and one that is infinite would spoil its total for ever."""


class Total(NamedTuple):
    owner: tuple[str, str] | None
    """The project and the repository. None for the sum of all that was beyond `MAX_SCOPES`."""
    subject: str
    name: str
    labels: list[str]
    value: float


def owner(project: str, repository: str) -> str:
    return json.dumps([project, repository])


def owner_of(run: Run) -> str:
    return owner(run.snapshot.project if run.snapshot else "", run.repository)


def scope(owner: str, counts: Counts) -> str:
    return f"{owner}\t{json.dumps(counts.subject)}"


def for_lua(counts: Counts) -> dict[str, object]:
    return {
        "subject": json.dumps(counts.subject),
        # As text, since Lua keeps only 14 digits of a number.
        "amounts": {name: repr(amount) for name, amount in counts.amounts.items()},
        "most": MAX_SCOPES,
        "longest": MAX_SCOPE_LENGTH,
        "overflow": OVERFLOW,
    }


def of_step(step: Step, turns: Sequence[Turn]) -> Counts:
    """For a step that has ended."""
    amounts: dict[str, float] = defaultdict(float)
    amounts[f"steps {'reused' if step.cached else step.state}"] = 1
    if step.failure:
        amounts[f"failures {step.failure}"] = 1
    amounts["tokens input"] = step.usage.input_tokens
    amounts["tokens output"] = step.usage.output_tokens
    amounts["tokens cached"] = step.usage.cached_tokens
    amounts["dollars"] = step.usage.priced_usd
    times = [("turn", turn.seconds) for turn in turns if turn.started]
    if step.asked and step.started:
        times.append(("wait", max(step.started - step.asked, 0)))
    for name, seconds in times:
        amounts[f"{name} {next(bound for bound in BUCKETS if seconds <= float(bound))}"] += 1
        amounts[f"{name} sum"] += round(seconds, 3)
    usable = {name: amount for name, amount in amounts.items() if 0 < amount < ABSURD}
    return Counts(step.model or step.agent, usable)


def of_run(run: Run) -> Counts:
    """For a run that has ended."""
    return Counts(run.flow, {f"runs {run.state} {run.verdict or 'none'}": 1})


def of_delivery(forge: str, outcome: str) -> Counts:
    return Counts(forge, {f"deliveries {outcome}": 1})


def parsed(stored: Iterable[tuple[str, float]]) -> Iterator[Total]:
    for key, value in stored:
        whose, subject, words = key.split("\t")
        pair, (name, *labels) = json.loads(whose), words.split()
        yield Total(pair and tuple(pair), json.loads(subject), name, labels, value)


class Tally:
    """Counts for a server without a cluster. Redis counts by itself, within each write."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def step_ended(self, run_id: str, step: Step, turns: Sequence[Turn]) -> None:
        with suppress(StoreError):
            if run := self._store.run(run_id):
                self._store.count(owner_of(run), of_step(step, turns))

    def run_ended(self, run: Run) -> None:
        with suppress(StoreError):
            self._store.count(owner_of(run), of_run(run))

    def close(self) -> None:
        """It holds nothing back."""
