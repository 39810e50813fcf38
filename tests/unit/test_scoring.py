import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.martian import main as replay_martian
from moot.reports.formats.scorecard import HEIGHT, WIDTH, plot, render
from moot.reports.scorecard import Scorecard, Share
from moot.service.evaluation import budget, martian
from moot.service.evaluation.scoring import compare, score_panel, sign_test, working_seconds
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Budget, Usage
from moot_orchestrator.results import Gate
from tests.support.trials import finding, step, trial


def caught(**more):
    return trial([finding("bug")], [["bug"]], **more)


def missed(**more):
    return trial([], [[]], **more)


def card(*panels):
    facts = {"cases": len(panels[0].cases), "defects": 1, "controls": 0, "judge": "j"}
    comparisons = tuple(compare(panels))
    return Scorecard(**facts, panels=panels, comparisons=comparisons, judge_usage=Usage())


@pytest.mark.parametrize(
    ("count", "total", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (0, 0, None)],
)
def test_intervals_are_wilsons(count, total, interval):
    assert Share(count=count, total=total).interval == interval


def test_the_sign_test_is_exact_and_two_sided():
    assert [sign_test(*wins) for wins in [(0, 0), (5, 0), (0, 6), (8, 2)]] == [
        *(1, 2 / 32, 2 / 64, 112 / 1024)
    ]


@pytest.mark.parametrize(
    ("found", "gate", "outcome"),
    [
        (finding("bug"), Gate(), "caught"),
        (finding("bug", status="contested"), Gate(), "caught"),
        (finding("bug", status="refuted"), Gate(), "lost"),
        (finding("bug").but(severity="minor"), Gate(), "lost"),
        (finding("bug", severity="minor"), Gate(), "reported"),
        (finding("bug", severity="minor"), Gate(fail_on="minor"), "caught"),
        (finding("bug"), Gate(require_proof=True), "lost"),
        (finding("bug", proved=True), Gate(require_proof=True), "caught"),
    ],
)
def test_only_a_blocker_that_describes_the_defect_is_a_catch(found, gate, outcome):
    other = finding("another reason", proved=True)
    score = score_panel("p", [trial([other, found], [["bug"], []], gate=gate)])
    assert [defect.outcome for defect in score.cases[0].defects] == [outcome, "missed"]
    blockers = 1 + (outcome == "caught")
    assert score.proved == Share(count=1 + found.proved, total=blockers)


@pytest.mark.parametrize(
    "fault",
    [
        {"state": "cancelled"},
        {"verdict": "INCOMPLETE"},
        {"gate": Gate(gaps=("app.py was not reviewed",))},
        {"steps": [step("verify/1", state="failed", failure="budget")]},
        {"steps": [step("verify/1", state="failed", failure="quota")]},
    ],
)
def test_a_review_with_missing_work_is_in_no_rate_but_its_cost_is_counted(fault):
    score = score_panel("p", [trial(**fault), caught(**fault), missed()])
    assert (score.caught, score.false_alarms) == (Share(total=1), Share())
    assert (score.incomplete, score.usage.cost_usd, card(score).exit_code) == (2, 3, 3)
    assert "INCOMPLETE: the rates leave out 2 of 3 reviews" in render(card(score), "text")


def test_a_step_that_another_agent_took_over_leaves_the_review_complete():
    steps = [step("verify/1", state="failed", failure="unavailable"), step("verify/1/instead/b")]
    assert score_panel("p", [caught(steps=steps)]).recall == 1


def test_panels_are_compared_on_the_cases_that_both_completed():
    good = score_panel("good", [caught() for _ in range(6)])
    poor = score_panel("poor", [missed() for _ in range(6)])
    down = score_panel("down", [missed(state="crashed"), *(missed() for _ in range(5))])
    [clear], [unclear] = compare([poor, good]), compare([good, down])
    assert (clear.cases, clear.wins, clear.better) == (6, (0, 6), "good")
    assert (unclear.cases, unclear.wins, unclear.better) == (5, (5, 0), None)
    assert {comparison.better for comparison in compare([good, poor, down])} == {None}
    assert "good catches more than poor." in render(card(poor, good), "text")


def test_the_panel_with_fewer_false_alarms_is_the_better_one():
    loud = score_panel("loud", [trial([finding("noise")]) for _ in range(6)])
    [comparison] = compare([loud, score_panel("calm", [trial() for _ in range(6)])])
    assert (comparison.measure, comparison.better) == ("false_alarms", "calm")


@given(
    st.lists(st.sets(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=6),
    st.lists(st.integers(0, 9), min_size=5, max_size=5),
)
def test_no_subset_that_catches_as_much_is_cheaper(finders, amounts):
    prices = dict(zip("abcde", amounts, strict=True))
    trials = [trial([finding("bug", sorted(seats))], [["bug"]], prices) for seats in finders]
    cheapest = score_panel("p", trials).cheapest
    subsets = (set(some) for n in range(6) for some in itertools.combinations(prices, n))
    covers = (some for some in subsets if all(some & seats for seats in finders))
    assert cheapest.caught.rate == 1
    assert cheapest.per_review.usd == min(sum(prices[seat] for seat in some) for some in covers)


def test_a_model_alone_pays_for_verifying_its_own_claims():
    noise = finding("noise", "b")
    steps = [step(f"verify/{noise.id}", price=10), step("collapse/1", price=100)]
    score = score_panel("p", [trial([noise], prices={"a": 1, "b": 2}, steps=steps)])
    assert [(s.per_review.usd, s.false_alarms.count) for s in score.alone] == [(101, 0), (112, 1)]


def test_time_leaves_out_overlaps_and_pauses():
    times = [(10, 5), (12, 1), (14, 3), (100, 2)]
    assert working_seconds(step("k", started=at, seconds=long) for at, long in times) == 9


def test_runs_under_way_never_hold_more_than_the_budget():
    limit, spent, reviews = (
        Budget(max_cost=10),
        Usage.measured(cost_usd=2),
        [Usage.measured(0, 0, 1)],
    )
    assert budget.grant(limit, spent, [], [], 4) == {"max_cost": 8}
    assert budget.grant(limit, spent, [{"max_cost": 8}], [], 3) is None
    held = []
    while len(held) < 4:
        held.append(budget.grant(limit, spent, held, reviews, 4 - len(held)))
    assert held == [{"max_cost": 2}] * 4
    assert budget.grant(limit, Usage.measured(cost_usd=10), [], reviews, 4) is None


@pytest.mark.parametrize(("price", "axis"), [(0, "dollars"), (0.003, "dollars"), (None, "tokens")])
def test_the_plot_holds_every_point_and_guesses_no_price(price, axis):
    prices = {"a": price, "b": price}
    drawn = plot([score_panel("p", [caught(prices=prices)]), score_panel("q", [missed()])])
    assert drawn.axis == f"{axis} for a review"
    assert {mark.point.label for mark in drawn.marks} == {"p", "q", "a alone", "b alone"}
    assert all(0 <= mark.x <= WIDTH and 0 <= mark.y <= HEIGHT for mark in drawn.marks)


def test_words_of_agents_and_users_stay_text():
    words = "<script>x</script> \x1b[2J ##[error] [link](http://x)"
    scored = card(score_panel(words, [trial([finding(words)]), trial([finding(words)], [[]])]))
    for format in ("text", "json", "markdown", "html"):
        assert "\x1b" not in render(scored, format)
    assert "<script>" not in render(scored, "html")
    assert "##[" not in render(scored, "text") + render(scored, "json")
    assert "[link](" not in render(scored, "markdown")


def golden(*categories):
    defects = trial(matches=[[] for _ in categories]).case.defects
    facts = {"id": "1", "source": martian.SOURCE, "url": "u"}
    return martian.GoldenCase(**facts, defects=defects, categories=categories)


def tally(score):
    return score.true_positives, score.false_positives, score.false_negatives


def test_by_martians_method_a_duplicate_is_not_false_and_a_refuted_finding_is_unsaid():
    findings = [finding("both", severity="nit"), finding("again"), finding("no", status="refuted")]
    matches = [["both", "again"], ["both"], ["no"]]
    score = score_panel("p", [trial([*findings, finding("odd")], matches, case=golden("", "", ""))])
    assert (tally(score.martian), list(score.martian_profiles)) == ((2, 1, 1), ["all"])


def test_a_golden_comment_outside_a_profile_counts_neither_way():
    findings = [finding(words) for words in ("crash", "slow", "ugly", "odd")]
    case = golden("bug", "security", "perf", "style", "speculative")
    score = score_panel("p", [trial(findings, [["crash"], [], ["slow"], ["ugly"], []], case=case)])
    tallies = {name: tally(one) for name, one in score.martian_profiles.items()}
    assert tallies == {"strict": (1, 1, 1), "core": (2, 1, 1), "all": (3, 1, 2)}
    assert score.martian == score.martian_profiles["core"]
    assert "| p | all | 75.0% | 60.0% | 66.7% | 62.5% |" in render(card(score), "markdown")


def test_recorded_matches_are_checked_against_the_figures_of_each_profile(tmp_path):
    def write(name, data):
        (file := tmp_path / "offline" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(data))

    comments = [{"comment": "Leaks", "category": "bug"}, {"comment": "Slow", "category": "perf"}]
    write("golden_comments/shop.json", [{"url": "u", "comments": comments}])
    record = {
        "true_positives": [{"golden_comment": "Leaks", "matched_candidate": "Never closed"}],
        "false_positives": [{"candidate": "Rename it"}],
        "total_candidates": 3,
    }
    write("results/judge/evaluations.json", {"u": {"tool": record}})
    half = {"precision": 50, "recall": 50, "f1": 50, "f2": 50}
    for strict, wrong in [(half | {"recall": 100, "f1": 66.7, "f2": 83.3}, False), (half, True)]:
        figures = {"overall_metrics": {"tool": {"strict": strict, "core": half, "all": half}}}
        write("analysis/benchmark_dashboard.json", {"models": {"judge": figures}})
        assert replay_martian(tmp_path) is wrong


def test_proved_cases_are_scored_apart_in_every_format():
    proved = caught().case.but(source="proved")
    unjudged = caught(case=proved, verdict="INCOMPLETE")
    scored = card(score_panel("p", [caught(case=proved), unjudged, missed(), missed()]))
    apart = json.loads(render(scored, "json"))["panels"][0]["proved_cases"]
    assert (apart["caught"]["count"], apart["caught"]["total"], apart["incomplete"]) == (1, 1, 1)
    for form in ("text", "markdown", "html"):
        assert "(21% to 100%)" in render(scored, form).partition("On the proved cases alone")[2]
        assert "proved cases" not in render(card(score_panel("p", [caught()])), form)


def test_golden_comments_are_read_as_editors_save_them(tmp_path):
    entry = {"url": "https://github.com/acme/shop/pull/7", "comments": [{"comment": "Leaks"}]}
    file = tmp_path / "shop.json"
    file.write_text("\n" + json.dumps([entry], indent=1), "utf-8-sig", newline="\r\n")
    assert martian.is_golden(file)
    assert [case.id for case in martian.read_golden(tmp_path)] == ["acme/shop#7"]
    for entries, words in [([entry, entry], "twice"), ([{"comments": []}], "entry 1, 'url'")]:
        file.write_text(json.dumps(entries))
        with pytest.raises(InputError, match=words):
            martian.read_golden(file)
