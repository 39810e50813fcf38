"""The daily cap, with many turns at once, on both stores."""

import threading
from contextlib import closing

import pytest

from moot.clients.connect import connect
from moot_orchestrator.config.files import load_config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.records import Budget, Offer, Price, Usage
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.sqlite import SqliteStore
from moot_worker.gateway import daily_budget
from moot_worker.gateway.daily_budget import DailyBudget, DailyCap
from moot_worker.gateway.limits import MONEY, Halted, TurnLimits
from tests.support.cluster import until
from tests.support.cluster_runs import Rig, Submitter
from tests.support.mock_model import MockModel, Reply

GPT = '[agents.gpt]\nmodel = "openai:gpt-4o"\nprice = { input = 2, output = 0 }\n'
DOLLAR = Reply('{"findings": []}', tokens=(500_000, 0))
"""Over a hundred times what its prompt suggests."""
AGENT = Offer(name="gpt", kind="api", model="openai:gpt-4o", price=Price(input=2, output=0))


@pytest.fixture
def mock():
    with MockModel(lambda request: DOLLAR) as mock:
        yield mock


@pytest.fixture
def local(tmp_path, mock, monkeypatch):
    for name, value in mock.env("openai").items():
        monkeypatch.setenv(name, value)
    (tmp_path / "moot.toml").write_text(GPT)
    settings = Settings(config=tmp_path / "moot.toml", state_dir=tmp_path / "state", user="ann")
    with Submitter(None, tmp_path) as ann:
        ann.client.close()
        ann.client = connect(settings, load_config(settings))
        yield ann


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    on_redis = request.param == "redis"
    url = request.getfixturevalue("cluster").url if on_redis else ""
    with closing(RedisStore(url) if on_redis else SqliteStore(tmp_path / "moot.db")) as store:
        yield store


def submit(user, runs, daily_cost=None):
    submission = user.submission(1, "gpt", budget=Budget(daily_cost=daily_cost))
    return [user.client.submit(submission).id for _ in range(runs)]


def crowd(user, mock, daily_cost=None):
    """The failures of six runs under a cap of $2.50. No reply comes until all ask or wait."""
    replying = threading.Event()
    mock.script = lambda request: replying.wait(60) and DOLLAR
    runs = submit(user, 6, daily_cost)

    def waiting():
        return sum(any(step.detail == MONEY for step in user.history(run)) for run in runs)

    until(lambda: len(mock.requests) + waiting() >= 6)
    replying.set()
    assert sorted(user.finish(run).verdict for run in runs) == ["APPROVED"] * 3 + ["INCOMPLETE"] * 3
    assert len(mock.requests) == 3
    return {(s.failure, s.detail) for run in runs for s in user.ended(run) if s.failure}


def spent(setting):
    return f"ann has spent the daily cap of $2.5; resume after midnight UTC, or raise {setting}"


def test_runs_that_start_together_pass_the_cap_by_less_than_one_request(local, mock):
    assert crowd(local, mock, 2.5) == {("budget", spent("daily_cost"))}


def test_a_worker_keeps_to_the_lower_of_its_own_cap_and_the_runs(tmp_path, shared_redis, mock):
    config = GPT + "[cluster]\ndaily_cost_per_user = 2.5\n"
    with Rig(tmp_path, shared=shared_redis) as rig:
        rig.worker(slots=6, config=config, env=mock.env("openai"))
        assert crowd(rig.ann, mock, 100) == {("budget", spent("daily_cost_per_user"))}


def test_runs_go_together_while_there_is_plenty_left(local, mock):
    together = threading.Barrier(4, timeout=60)
    mock.script = lambda request: (together.wait(), DOLLAR)[1]
    assert {local.finish(run).verdict for run in submit(local, 4, 25)} == {"APPROVED"}


def test_what_was_spent_before_there_was_a_cap_counts_and_a_higher_cap_goes_on(local, mock):
    local.finish(*submit(local, 1))
    (run,) = submit(local, 1, 1)
    assert (local.finish(run).verdict, len(mock.requests)) == ("INCOMPLETE", 1)
    local.client.resume(run, Budget(daily_cost=2))
    assert local.finish(run).verdict == "APPROVED"


def budget(store, agent=AGENT, user="ann", cap=2.0):
    return DailyBudget(store, user, DailyCap(cap, "daily_cost"), agent, 1000)


def test_a_turn_that_ends_unpaid_leaves_its_money_to_the_next(store):
    first, second = budget(store), budget(store)
    with first.turn():
        assert (first.reserve(), second.reserve(), second.exceeded()) == (True, False, "")
        assert budget(store, user="bob").reserve()
    assert second.reserve()


def test_a_turn_that_was_paid_for_goes_before_a_new_one(store):
    paid, other, new = budget(store, cap=3), budget(store, cap=3), budget(store, cap=3)
    with other.turn():
        assert (paid.reserve(), other.reserve()) == (True, True)
        paid.settle(Usage.measured(100, 0, 1.5))
        assert not paid.reserve()
    assert (new.reserve(), paid.reserve()) == (False, True)


def test_a_new_turn_leaves_the_begun_ones_money_to_finish(store):
    turns = [budget(store, cap=5) for _ in range(3)]
    turns[0].settle(Usage.measured(100, 0, 1))
    assert [turn.reserve() for turn in turns] == [True, True, False]


def test_only_a_reservation_that_is_not_renewed_lapses(store, monkeypatch):
    monkeypatch.setattr(daily_budget, "LEASE_SECONDS", 0.3)
    dead, living = budget(store), budget(store)
    assert dead.reserve()
    with living.turn():
        until(living.reserve)
        written = store.get(daily_budget.TABLE, "ann")
        until(lambda: store.get(daily_budget.TABLE, "ann") != written)


@pytest.mark.parametrize(
    "changes",
    [
        {"price": None, "model": "openai:unheard-of"},
        {"price": Price(input=0, output=0)},
        {"kind": "codex", "login": True},
        {"kind": "command", "model": None},
    ],
)
def test_an_agent_without_a_cost_neither_waits_nor_holds_back(tmp_path, changes):
    with closing(SqliteStore(tmp_path / "moot.db")) as store:
        free = budget(store, AGENT.but(**changes))
        assert [free.reserve(), budget(store).reserve(), free.reserve()] == [True] * 3
    assert not free.priced


def test_a_new_day_has_new_money_and_remembers_what_requests_cost(store):
    budget(store).settle(Usage.measured(100, 0, 1))
    budget(store).settle(Usage.measured(100, 0, 1))
    assert budget(store).exceeded()
    today = daily_budget.Spending.model_validate_json(store.get(daily_budget.TABLE, "ann"))
    store.put(daily_budget.TABLE, "ann", today.but(day=today.day - 1).model_dump_json())
    assert [budget(store, cap=2.5).reserve() for _ in range(2)] == [True, False]


def test_a_store_that_is_away_stops_no_turn_and_hears_of_the_cost_later(tmp_path, monkeypatch):
    monkeypatch.setattr(daily_budget, "LEASE_SECONDS", 0.3)
    store = SqliteStore(tmp_path / "moot.db")
    store.close()
    step = budget(store)
    with step.turn():
        assert step.reserve()
        step.settle(Usage.measured(100, 0, 2))
        assert (step.exceeded(), step.reserve()) == ("", True)
    store.__init__(tmp_path / "moot.db")
    with closing(store):
        until(budget(store).exceeded)


def test_a_wait_for_money_ends_with_the_turn():
    stopped = threading.Event()
    stopped.set()
    for ending, failure in (({"deadline": 0}, "timed_out"), ({"stop": stopped}, "stopped")):
        with pytest.raises(Halted) as halt:
            TurnLimits(reserve=lambda: False, **ending).admit()
        assert halt.value.failure == failure
