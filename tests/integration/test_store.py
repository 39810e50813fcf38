"""One contract, on SQLite, Redis and Valkey."""

import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.errors import NotFound, StoreError
from moot_orchestrator.records import Budget, Offer, Question, Run, Seat, Step, Turn, Usage
from moot_orchestrator.store.migrations import FORMAT
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.sqlite import SqliteStore
from tests.support.cluster import VALKEY_SERVER, Cluster, RedisServer
from tests.support.needs import require

AWKWARD = 'naïve "quoted" \\ \x00 \u2028 🙂 {}[]'


@pytest.fixture
def redis_store(cluster):
    with closing(RedisStore(cluster.url)) as store:
        yield store


@pytest.fixture(scope="module")
def valkey(tmp_path_factory):
    require(VALKEY_SERVER.exists(), "Valkey is not installed; run scripts/install-valkey")
    folder = tmp_path_factory.mktemp("valkey")
    with closing(RedisServer(folder, ["--appendfsync", "no"], VALKEY_SERVER)) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis", "valkey"])
def store(request, tmp_path):
    if request.param == "redis":
        yield request.getfixturevalue("redis_store")
    elif request.param == "valkey":
        server = request.getfixturevalue("valkey")
        server.empty()
        with closing(RedisStore(server.url)) as store:
            yield store
    else:
        with closing(SqliteStore(tmp_path / "moot.db")) as store:
            yield store


def new_run(store, id="abc", **fields):
    run = Run(**{"id": id, "flow": "changeset", "created": time.time(), "version": "0"} | fields)
    store.create(run, AWKWARD)
    return run


def asked(id):
    step = Step(id=id, key=f"k/{id}", digest="d", generation=0, role="r", seat="s", agent="a")
    seat = Seat(name="s", agent=Offer(name="a", queue="a"))
    return step, Question(key=step.key, role="r", seat=seat, prompt=AWKWARD, reply="m:R")


def test_a_run_comes_back_as_it_was_stored(store):
    run = new_run(store, title=AWKWARD, user=AWKWARD, budget=Budget(deadline=1.5e9))
    assert store.run("abc") == run
    assert store.input("abc") == AWKWARD
    assert (store.result("abc"), store.steps("abc")) == (None, [])
    assert store.spent("abc") == Usage()


def test_changes_of_one_record_from_many_threads_all_count(store):
    def counted(value, now):
        assert abs(now - time.time()) < 60
        return str(int(value or 0) + 1), int(value or 0)

    with ThreadPoolExecutor(8) as pool:
        seen = pool.map(lambda _: store.change("t", AWKWARD, counted), range(40))
    assert sorted(seen) == list(range(40))
    assert store.change("t", AWKWARD, lambda value, now: (None, value)) == "40"
    store.expire(time.time() + 60)
    assert store.get("t", AWKWARD) is None


def test_what_a_running_step_has_spent_counts_at_once_and_only_once(store):
    step, question = asked("1")
    store.update(new_run(store), [(step, question)])
    one = Usage.measured(100, 10, 0.1)
    running = step.but(state="running", usage=one)
    for _ in range(2):
        store.record("abc", running)
        assert store.spent("abc") == one
    store.record("abc", running.but(state="done", usage=one + one + one))
    assert store.spent("abc") == one + one + one


def test_an_unknown_run_is_none_and_its_documents_are_not_found(store):
    assert store.run("abc") is None
    assert store.update(Run(id="abc", flow="f", created=1, version="0")) is None
    assert not store.record("abc", asked("1")[0])
    assert store.events("abc") == store.steps("abc") == store.turns("abc", "1") == []
    with pytest.raises(NotFound):
        store.input("abc")


def test_runs_are_found_by_prefix_and_listed_as_stored_whatever_their_submitters_clocks(store):
    runs = [new_run(store, f"r{n:03}", created=[4e9, 1, 1.8e9][n % 3]) for n in range(230)]
    assert list(store.runs()) == runs[::-1]
    assert list(store.runs(before=store.position("r002"))) == [runs[1], runs[0]]
    assert store.position("r000") == pytest.approx(time.time(), abs=300)
    assert store.position("none") is None
    assert store.find("r229") == ["r229"]
    assert len(store.find("r")) == 10
    assert store.find("s") == store.find("r*") == []


def test_an_update_of_an_old_revision_writes_nothing(store):
    run = new_run(store)
    first = store.update(run.but(title="first"), [asked("1")], "one")
    assert first == store.run("abc") == run.but(title="first", revision=1)
    assert store.update(run.but(title="second"), [asked("2")], "two") is None
    assert ([step.id for step in store.steps("abc")], store.result("abc")) == (["1"], "one")
    store.update(first)
    assert store.result("abc") == "one"


def test_of_racing_writes_exactly_one_takes_effect(store):
    run = new_run(store)
    with ThreadPoolExecutor(8) as pool:
        updates = list(pool.map(lambda n: store.update(run, [asked(str(n))]), range(8)))
        (step,) = store.steps("abc")
        done = step.but(state="done", usage=Usage.measured(1, 2, 0.25))
        records = list(pool.map(lambda _: store.record("abc", done), range(8)))
    assert sum(map(bool, updates)) == sum(records) == 1
    assert store.spent("abc") == Usage.measured(1, 2, 0.25)


def test_steps_keep_their_order_and_end_once(store):
    questions = [asked(id) for id in "zam"]
    store.update(new_run(store), questions)
    step, question = questions[1]
    done = step.but(state="done", reply={"findings": [], "big": 2**60, "text": AWKWARD})
    turns = [Turn(text=AWKWARD), Turn(error="blank")]
    assert store.record("abc", step.but(state="running"))
    assert store.record("abc", done, turns)
    assert not store.record("abc", step.failed("crashed", "late"))
    assert not store.record("abc", step.but(state="running"))
    assert store.steps("abc") == [questions[0][0], done, questions[2][0]]
    assert (store.question("abc", "a"), store.turns("abc", "a")) == (question, turns)


def test_spending_adds_up_even_after_the_run_was_cancelled(store):
    run = store.update(new_run(store), [asked(id) for id in "123"])
    one, two, three = store.steps("abc")
    store.record("abc", one.but(state="done", usage=Usage.measured(10, 1, 0.00001)))
    store.record("abc", two.but(state="running", usage=Usage.measured(500, 500, 9)))
    store.update(run.stopped("cancelled", ""))
    store.record("abc", three.but(usage=Usage.measured(20, 2)).failed("stopped", ""))
    assert store.spent("abc") == Usage.measured(530, 503, 9.00001)


def test_every_write_is_an_event_and_reading_goes_on_from_any(store):
    run = new_run(store)
    step, question = asked("1")
    updated = store.update(run, [(step, question)])
    store.record("abc", step.but(state="done"))
    events = store.events("abc")
    assert [e.run or e.step for e in events] == [run, step, updated, step.but(state="done")]
    assert store.events("abc", events[1].id) == events[2:]
    assert store.events("abc", events[-1].id, wait=0.05) == []


def test_a_waiting_reader_gets_the_next_event(store):
    run = new_run(store)
    writer = threading.Timer(0.1, store.update, [run.but(title="later")])
    last = store.events("abc")[-1].id
    writer.start()
    assert [event.run.title for event in store.events("abc", last, wait=60)] == ["later"]
    writer.join()


def test_deleting_a_run_leaves_nothing_of_it(store):
    other = new_run(store, "abd")
    store.update(new_run(store), [asked("1")], "result")
    store.delete("abc")
    store.delete("abc")
    assert (list(store.runs()), store.find("ab")) == ([other], ["abd"])
    assert store.steps("abc") == store.events("abc") == []
    assert store.result("abc") is None


def test_tables_keep_their_values_apart_and_only_marked_ones_expire(store):
    store.put("a", AWKWARD, AWKWARD, expires=True)
    store.put("a", "kept", "0", expires=True)
    store.put("a", "kept", "1")
    store.put("b", "kept", "")
    store.expire(time.time() - 60)
    assert store.get("a", AWKWARD) == AWKWARD
    store.expire(time.time() + 1)
    assert (store.items("a"), store.get("b", "kept")) == ({"kept": "1"}, "")
    store.remove("a", "kept")
    assert store.get("a", "kept") is None


def test_retention_spares_running_paused_and_recent_runs(store):
    for state in ("running", "paused", "finished", "cancelled"):
        new_run(store, state, state=state, created=1 + len(list(store.runs())))
    new_run(store, "resumed", state="finished", created=9, ended=200)
    kept, deleted = remove_old(store, before=100)
    assert {run.id for run in deleted} == {"finished", "cancelled"}
    assert kept == list(store.runs())
    assert {run.id for run in kept} == {"running", "paused", "resumed"}


def test_a_newer_format_is_refused(cluster, redis_store, tmp_path):
    redis_store.link.call("SET", "format", FORMAT + 1)
    with pytest.raises(StoreError, match="Upgrade Moot"):
        RedisStore(cluster.url)
    with closing(sqlite3.connect(tmp_path / "moot.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(StoreError, match="Upgrade Moot"):
        SqliteStore(tmp_path / "moot.db")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://:s3cret@127.0.0.1:{open}", "refused the password"),
        ("redis://127.0.0.1:{open}", "refused the password"),
        ("redis://:s3cret@127.0.0.1:{closed}", "Check that it is running"),
        ("unix://:s3cret@{folder}/none.sock", "Check that it is running"),
        ("redis://:s3cret/x@127.0.0.1:{open}", "percent-encoded"),
        ("redis://:s3cret@127.0.0.1:{open}?colour=red", "must look like"),
        ("http://:s3cret@127.0.0.1:{open}", "must look like"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(cluster, tmp_path, url, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError, match=message) as caught:
            RedisStore(
                url.format(open=cluster.port, closed=closed.getsockname()[1], folder=tmp_path)
            )
    assert "s3cret" not in str(caught.value)


def test_a_watcher_rides_out_a_restart_of_redis(tmp_path):
    with Cluster(tmp_path) as cluster, closing(RedisStore(cluster.url, patience=60)) as store:
        run = new_run(store)
        last = store.events("abc")[-1].id
        cluster.kill_redis()
        with ThreadPoolExecutor() as pool:
            watching = pool.submit(store.events, "abc", last, 60)
            time.sleep(1)
            cluster.start_redis()
            store.update(run.but(title="later"))
            assert [event.run.title for event in watching.result()] == ["later"]
