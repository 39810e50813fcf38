"""What the stores count, and when they trace."""

import sys
from collections import Counter
from contextlib import closing

import pytest
from opentelemetry import trace

from moot.server.metrics import Reader
from moot_orchestrator.records import Snapshot, Turn, Usage
from moot_orchestrator.store import counts
from moot_orchestrator.store.base import tracing
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.sqlite import SqliteStore
from tests.integration.test_store import AWKWARD, asked, new_run
from tests.support.collector import Collector


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "redis":
        store = RedisStore(request.getfixturevalue("cluster").url)
    else:
        store = SqliteStore(tmp_path / "moot.db")
        store.observers.append(counts.Tally(store))
    with closing(store):
        yield store


def totals(reader):
    return {(t.owner, t.subject, t.name, *t.labels): t.value for t in reader.read().totals}


def test_a_step_and_a_run_are_counted_once_and_for_good(store):
    snapshot = Snapshot(tree="t", base_tree="b", project="p")
    step, question = asked("s")
    run = store.update(new_run(store, snapshot=snapshot, repository=AWKWARD), [(step, question)])
    step = step.but(state="running", model="m", asked=10, started=12)
    store.record(run.id, step.but(usage=Usage.measured(5, 1, 0.1)))
    for _ in range(2):
        ended = step.but(state="done", usage=Usage.measured(70, 3, 0.25))
        store.record(run.id, ended, [Turn(started=12, seconds=4000)])
        store.update(run.stopped("cancelled", ""))
    store.delete(run.id)
    store.expire(store.now() + 1)

    reader, owner = Reader(store), ("p", AWKWARD)
    expected = {
        (owner, "m", "steps", "done"): 1,
        (owner, "m", "tokens", "input"): 70,
        (owner, "m", "tokens", "output"): 3,
        (owner, "m", "dollars"): 0.25,
        (owner, "m", "wait", "5.0"): 1,
        (owner, "m", "wait", "sum"): 2,
        (owner, "m", "turn", "+Inf"): 1,
        (owner, "m", "turn", "sum"): 4000,
        (owner, "changeset", "runs", "cancelled", "INCOMPLETE"): 1,
    }
    assert totals(reader) == expected
    for key in store.items(counts.TABLE):  # As after a fail-over that lost writes.
        store.put(counts.TABLE, key, "0")
    assert totals(reader) == expected


def test_names_beyond_the_limit_share_one_total(store, monkeypatch):
    monkeypatch.setattr(counts, "MAX_SCOPES", 2)
    for repository in ("x" * 1000, "a", "b", "c", "d", "a"):
        store.count(counts.owner("", repository), counts.of_delivery("home", "accepted"))
    found = {owner: value for (owner, *_), value in totals(Reader(store)).items()}
    assert found == {("", "a"): 2, ("", "b"): 1, None: 3}


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OTEL_SDK_DISABLED", "TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        ("", "", "moot[traces]"),
    ],
)
def test_traces_that_cannot_be_sent_stop_nothing(name, value, said, monkeypatch, caplog):
    with Collector() as collector:
        monkeypatch.setenv(
            "OTEL_EXPORTER_OTLP_ENDPOINT", collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
        )
        if name:
            monkeypatch.setenv(name, value)
        else:
            monkeypatch.delitem(sys.modules, "moot_orchestrator.store.traces", raising=False)
            monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
        assert tracing() == []
    assert said in caplog.text if said else not caplog.text


def test_a_sampled_trace_is_whole_and_no_library_gets_the_provider(tmp_path, monkeypatch):
    with Collector() as collector:
        url = collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{url}/own")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
        monkeypatch.setattr("moot_orchestrator.store.traces.CLOSING_SECONDS", 60)
        with closing(SqliteStore(tmp_path / "moot.db")) as store:
            assert not trace.get_tracer("a library").start_span("its own").is_recording()
            for number in range(12):
                step, question = asked("s")
                run = store.update(new_run(store, f"run{number}"), [(step, question)])
                store.record(run.id, step.but(state="done", started=1), [Turn(started=1)])
                store.update(run.stopped("cancelled", ""))
    sizes = Counter(span.trace_id for span in collector.spans())
    assert (0 < len(sizes) < 12, set(sizes.values())) == (True, {3})
    assert {path for path, _ in collector.requests} == {"/own"}
