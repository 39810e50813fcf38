import itertools
from types import SimpleNamespace

from moot.service.stats import PING_TITLE, recent, scorecard
from moot_orchestrator.records import Run, Usage
from moot_orchestrator.results import StepRow
from tests.support.reports import finding, report


def step(seat, model="m", cost=0.5, **fields):
    fields = {"state": "done", "seconds": 2, "usage": Usage.measured(10, 1, cost)} | fields
    return StepRow(key=seat, role="review", seat=seat, model=model, agent="agent", **fields)


def run(created, *findings, steps=None, **fields):
    return report(*findings, created=created, steps=steps or (step("a"), step("b", "n")), **fields)


def counts(reports):
    return {s.seat: (s.alone, s.shared, s.refuted, s.dismissed) for s in scorecard(reports)}


def test_each_finding_is_in_one_count_of_each_seat_that_made_it():
    findings = [
        finding("1", "a"),
        finding("2", "aa", status="unverified"),
        finding("3", "ab"),
        finding("4", "ab", status="refuted"),
        finding("5", "b", status="dismissed"),
        finding("6", "b", origin="old"),
    ]
    assert [score.old for score in scorecard([run(1, *findings)])] == [0, 1]
    assert counts([run(1, *findings)]) == {"a": (2, 1, 1, 0), "b": (0, 1, 1, 1)}


def test_a_finding_counts_once_under_all_its_ids_and_with_its_latest_status():
    runs = [
        run(1, finding("1")),
        run(2, finding("2")),
        run(3, finding("3", aliases=("1", "2"), status="refuted")),
        run(4, finding("1", status="unverified"), state="interrupted"),
    ]
    for order in itertools.permutations(runs):
        assert counts(order) == {"a": (0, 0, 1, 0), "b": (0, 0, 0, 0)}


def test_a_seat_has_a_row_for_each_model_and_one_unknown_cost_stays_unknown():
    first = run(1, finding(), steps=(step("a"), step("a", cost=None, state="failed")))
    second = run(2, finding(), steps=(step("a", model=None),))
    agent, model = scorecard([first, second, run(3, state="planned")])
    assert (agent.model, agent.alone, agent.usage.cost_usd) == ("agent", 1, 0.5)
    assert (model.runs, model.steps, model.failed, model.seconds) == (1, 2, 1, 4)
    assert (model.alone, model.usage.cost_usd, model.usage.priced_usd) == (1, None, 0.5)


def rows(reports, by, *names):
    return [tuple(getattr(score, name) for name in names) for score in scorecard(reports, by)]


def test_the_personas_of_one_model_do_not_share_with_each_other():
    steps = (step("a"), step("b"), step("c", "n"), step("d", "n"))
    made = {"1": "ab", "2": "cd", "3": "a", "4": "abc"}
    reports = [run(1, *(finding(id, seats) for id, seats in made.items()), steps=steps)]
    assert rows(reports, "seat", "seat", "alone", "unique", "shared") == [
        ("a", 2, 1, 1),
        ("b", 1, 0, 1),
        ("c", 1, 0, 1),
        ("d", 1, 0, 0),
    ]
    assert rows(reports, "model", "model", "runs", "steps", "alone", "shared") == [
        ("m", 1, 2, 2, 1),
        ("n", 1, 2, 1, 1),
    ]


def test_a_repository_or_user_counts_each_finding_once():
    reports = [
        run(1, finding("1", "ab"), finding("2"), repository="Acme/Shop", user="ci"),
        run(2, finding("1", "ab"), repository="acme/shop", user="dev"),
        run(3, finding("3", status="refuted"), user="dev"),
    ]
    names = ("runs", "alone", "shared", "refuted", "seconds")
    assert rows(reports, "repository", "repository", *names) == [
        ("Acme/Shop", 2, 1, 1, 0, 8),
        ("", 1, 0, 0, 1, 4),
    ]
    assert rows(reports, "user", "user", *names) == [("ci", 1, 1, 1, 0, 4), ("dev", 2, 0, 1, 1, 8)]


def test_a_step_that_was_cancelled_or_over_budget_is_no_failure():
    steps = [step("a", state="failed", failure=why) for why in ("stopped", "budget", "timed_out")]
    assert rows([run(1, steps=steps, state="cancelled")], "seat", "failed", "stopped") == [(1, 2)]


def test_a_finding_goes_to_the_spare_that_answered():
    steps = (step("a", state="failed", failure="unavailable"), step("a", "spare"))
    for order in itertools.permutations(steps):
        found = rows([run(1, finding(), steps=order)], "model", "model", "alone")
        assert found == [("spare", 1), ("m", 0)]


def test_a_finding_that_is_handed_on_stays_with_the_model_that_made_it():
    reports = [run(1, finding()), run(2, finding(history="still_open"), steps=(step("a", "new"),))]
    for order in itertools.permutations(reports):
        assert rows(order, "model", "model", "alone") == [("m", 1), ("n", 0), ("new", 0)]


def test_pings_and_evaluations_take_no_place_among_the_latest_runs():
    kinds = [{}, {"title": PING_TITLE}, {"evaluation": "e"}]
    stored = [
        Run(id=str(n), flow="changeset", created=n, version="1", **kinds[n % 3])
        for n in reversed(range(900))
    ]
    client = SimpleNamespace(runs=lambda limit: stored[:limit])
    assert [run.created for run in recent(client, 3)] == [897, 894, 891]
    assert [run.created for run in recent(client, 10**9, since=300)] == [*range(897, 299, -3)]
