"""Stores that an earlier release wrote open whole, and their runs go on."""

import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from moot.clients.connect import open_runner
from moot.clients.direct import DirectClient
from moot.server.tokens import Tokens
from moot_orchestrator.config.files import load_config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine import registry
from moot_orchestrator.engine.replay import replay
from moot_orchestrator.engine.replies import names as reply_names
from moot_orchestrator.records import Budget
from tests.support import releases
from tests.support.cluster import Cluster
from tests.support.mock_model import MockModel

FINISHED = ("changeset", "fix", "plan", "diagnose", "decide", "panel")


@pytest.fixture(scope="module")
def model():
    with MockModel(lambda request: {"status": "confirmed", "reason": "It is so"}) as mock:
        yield mock


@pytest.fixture(
    scope="module",
    params=[(release, store) for release in releases.RELEASES for store in ("sqlite", "redis")],
    ids=lambda param: f"{param[0].name}-{param[1]}",
)
def stored(request, tmp_path_factory, model):
    """One restored store for all tests. Each run is changed by one test at most."""
    (release, store), folder = request.param, tmp_path_factory.mktemp("upgrade")
    (folder / "moot.toml").write_text(releases.CONFIG)
    with ExitStack() as stack:
        if store == "redis":
            cluster = stack.enter_context(Cluster(folder, ["--appendfsync", "no"]))
            facts = releases.restore_redis(release, cluster.url)
            cluster.start_worker(folder / "moot.toml", env=model.env("openai"))
        else:
            cluster, facts = None, releases.restore_state(release, folder / "state")
        # Seats of format 1 were told less of a change than they are now, and so are asked again.
        facts["told_less"] = release.name == "format-1"
        yield SimpleNamespace(folder=folder, url=cluster and cluster.url, facts=facts)


@pytest.fixture
def old(stored, model, monkeypatch):
    for name, value in model.env("openai").items():
        monkeypatch.setenv(name, value)
    folder = stored.folder
    settings = Settings(
        state_dir=folder / "state", config=folder / "moot.toml", redis_url=stored.url, user="ann"
    )
    runner = open_runner(settings, load_config(settings))
    with closing(DirectClient(runner, "ann")) as client:
        reports = stored.facts["reports"]
        ids = {name: report["run"] for name, report in reports.items()}
        yield SimpleNamespace(client=client, runner=runner, ids=ids, **stored.facts)


def go_on(old, name, action, *arguments):
    """The run's report once it is at rest, and the roles and seats that were asked for that."""
    run, store = old.ids[name], old.runner.store
    before = len(store.steps(run))
    action(run, *arguments)
    list(old.client.follow(run))
    return old.client.report(run), [(step.role, step.seat) for step in store.steps(run)[before:]]


def holds(now, then):
    """Whether a JSON value has all that it had. Objects may have gained fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_opens_whole_and_its_replies_still_answer_its_flow(old, name):
    run, store = old.client.run(old.ids[name]), old.runner.store
    report = json.loads(old.client.report(run.id).model_dump_json())
    assert [key for key, then in old.reports[name].items() if not holds(report[key], then)] == []

    registry.load(run.flow)
    for exchange in old.client.exchanges(run.id):
        assert exchange.turns
        assert reply_names.resolve(exchange.question.reply)
    steps = store.steps(run.id)
    if name in ("changeset", "fix"):  # What these ask now depends on the ledger.
        return
    state, _ = replay(run, store.input(run.id), steps, old.runner.tree, store)
    # Today's flow may go on to steps that the release did not have.
    assert [step.key for step in steps if step not in state.used.values()] == []


def test_the_order_of_runs_a_dismissal_and_a_token_are_kept(old):
    assert [run.id for run in old.client.runs()] == list(old.ids.values())[::-1]
    (dismissal,) = old.client.dismissals(old.client.run(old.ids["changeset"]).snapshot.project)
    assert (dismissal.reason, dismissal.user) == ("Callers check", "ann")
    assert Tokens(old.runner.store).member(old.token).name == "bob"


def test_a_paused_run_takes_its_answer_and_asks_only_what_follows(old):
    report, asked = go_on(old, "paused", old.client.answer, "B")
    assert (report.verdict, asked) == ("APPROVED", [("implement", "b"), ("check", "a")])


def test_a_run_that_was_answered_twice_does_not_ask_its_person_again(old):
    assert old.client.run(old.ids["answered"]).pause.key == "round-2/menu"
    report, asked = go_on(old, "answered", old.client.answer, "conclude")
    assert (report.state, {role for role, _ in asked}) == (
        "finished",
        {"points", "vote", "summary"},
    )


def test_a_run_that_its_budget_stopped_pays_only_for_the_rest(old):
    report, asked = go_on(old, "budget", old.client.resume, Budget(max_tokens=10**6))
    assert (report.verdict, report.findings[0].status) == ("REVISE", "confirmed")
    assert [role for role, _ in asked] == ["review"] * old.told_less + ["verify"]


def test_after_a_failed_seat_has_answered_the_rulings_on_the_others_claims_stand(old):
    report, asked = go_on(old, "failed seat", old.client.resume)
    again = [("review", "a"), ("review", "b")] * old.told_less
    assert (report.gate.gaps, asked) == ((), [*again, ("review", "late")])


def test_new_workers_take_up_a_run_whose_steps_the_old_ones_left_in_the_queue(old):
    if "running" not in old.ids:
        pytest.skip("only a cluster has a queue")
    assert [step["state"] for step in old.reports["running"]["steps"]] == ["done", "queued"]
    report, _ = go_on(old, "running", old.client.run)
    assert report.outcome["decision_recommendation"] == "WAIT"
    assert {step.attempts for step in report.steps} == {1}
