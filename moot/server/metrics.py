"""The metrics that one caller may see, from the store's totals and the cluster's status."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import NamedTuple, get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from moot.server.state import Caller
from moot_orchestrator.records import RunState, Verdict
from moot_orchestrator.store import counts
from moot_orchestrator.store.base import Store

DAY = 86400
COUNTERS = {
    "steps": ("steps", "Steps that ended.", ("model", "outcome")),
    "failures": ("step_failures", "Steps that failed.", ("model", "cause")),
    "tokens": ("tokens", "Tokens of the steps that ended.", ("model", "kind")),
    "dollars": ("cost_dollars", "The known cost of the steps that ended.", ("model",)),
    "runs": ("runs_ended", "Runs that ended.", ("flow", "state", "verdict")),
    "deliveries": ("deliveries", "Webhook deliveries.", ("forge", "outcome")),
}
"""By a total's name: its metric, its meaning, and its labels after `repository`."""
HISTOGRAMS = {
    "wait": ("step_wait_seconds", "From a step's being asked until a worker began it."),
    "turn": ("turn_seconds", "How long an agent took over one turn."),
}


class RecentRun(NamedTuple):
    project: str
    repository: str
    state: str
    verdict: str | None


class Reading(NamedTuple):
    """Everybody's figures, read once for all who scrape at that moment."""

    totals: list[counts.Total]
    recent: Counter[RecentRun]


class Reader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._highest: dict[str, float] = {}
        """A fail-over can lose the last writes, and Prometheus takes any drop for a new start."""

    def read(self) -> Reading:
        with self._lock:
            for key, value in self._store.items(counts.TABLE).items():
                self._highest[key] = max(float(value), self._highest.get(key, 0))
            totals = list(counts.parsed(self._highest.items()))
        older = next((run.id for run in self._store.runs(time.time() - DAY)), None)
        recent = Counter(
            RecentRun(r.snapshot.project if r.snapshot else "", r.repository, r.state, r.verdict)
            for r in takewhile(lambda run: run.id != older, self._store.runs())
        )
        return Reading(totals, recent)


@dataclass(frozen=True)
class Scrape:
    """A collector, in the Prometheus client's sense."""

    caller: Caller
    reading: Reading

    def collect(self) -> Iterator[Metric]:
        yield from self._gauges()
        by_name = defaultdict(list)
        for total in self.reading.totals:
            if self.caller.access.reads(*total.owner) if total.owner else self.caller.member.admin:
                by_name[total.name].append(total)
        for name, (metric, meaning, labels) in COUNTERS.items():
            yield _counter(metric, meaning, labels, by_name[name])
        for name, (metric, meaning) in HISTOGRAMS.items():
            yield _histogram(metric, meaning, by_name[name])

    def _gauges(self) -> Iterator[Metric]:
        states = dict.fromkeys(get_args(RunState), 0)
        verdicts = dict.fromkeys(get_args(Verdict), 0)
        for run, number in self.reading.recent.items():
            if self.caller.access.reads(run.project, run.repository):
                states[run.state] += number
                if run.verdict:
                    verdicts[run.verdict] += number
        yield _gauge("runs", "Runs started in the last 24 hours.", "state", states)
        yield _gauge("verdicts", "Runs started in the last 24 hours.", "verdict", verdicts)
        if self.caller.member.admin:  # The streams are of everybody's runs.
            watchers = self.caller.server.feeds.watchers
            yield GaugeMetricFamily("moot_watchers", "Open event streams.", watchers)
        status = self.caller.client.status()
        slots, queues = sum(worker.slots for worker in status.workers), status.queues
        yield GaugeMetricFamily("moot_workers", "Workers that are alive.", len(status.workers))
        yield GaugeMetricFamily("moot_slots", "Steps that the workers can hold.", slots)
        yield _gauge(
            "steps_running", "Steps in hand.", "agent", {q.agent: q.running for q in queues}
        )
        yield _gauge(
            "steps_waiting", "Steps queued.", "agent", {q.agent: q.waiting for q in queues}
        )
        yield _gauge("throttled_seconds", "What is left of a pause.", "provider", status.throttled)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"moot_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([_printable(key)], value)
    return family


def _counter(
    name: str, meaning: str, labels: Iterable[str], totals: Iterable[counts.Total]
) -> Metric:
    """Several projects can go by one repository's name, and then share a series."""
    sums: dict[tuple[str, ...], float] = defaultdict(float)
    for total in totals:
        repository = total.owner[1] if total.owner else "other"
        sums[_printable(repository), _printable(total.subject), *total.labels] += total.value
    family = CounterMetricFamily(f"moot_{name}", meaning, labels=["repository", *labels])
    for values, amount in sorted(sums.items()):
        family.add_metric(values, round(amount, 9))
    return family


def _histogram(name: str, meaning: str, totals: Iterable[counts.Total]) -> Metric:
    """By model only: each repository would add a series for every bucket."""
    models: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for total in totals:
        models[_printable(total.subject)][total.labels[0]] += total.value
    family = HistogramMetricFamily(f"moot_{name}", meaning, labels=["model"])
    for model, parts in sorted(models.items()):
        reached = accumulate(parts[bound] for bound in counts.BUCKETS)
        buckets = list(zip(counts.BUCKETS, reached, strict=True))
        family.add_metric([model], buckets, round(parts["sum"], 3))
    return family


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(filter(str.isprintable, text))
