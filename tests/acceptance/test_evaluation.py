import json
import re
import signal

import pytest

from tests.support.cluster import until
from tests.support.evaluations import AGENT, BROKEN, counts, evaluate, plant, runs_of, seat_panels
from tests.support.github import MockGitHub
from tests.support.mock_model import MockModel

PRICED = """
[agents.dear]
model = "openai:gpt-5.5"
price = { input = 2000, output = 0 }
[agents.cheap]
model = "openai:gpt-5.4-mini"
price = { input = 100, output = 0 }
[seats.dear]
agent = "dear"
[seats.cheap]
agent = "cheap"
[presets.both]
seats = ["dear", "cheap"]
[presets.dear]
seats = ["dear"]
"""
"""For the mock's 100 input tokens, a request costs 20 cents or one."""


def model(request):
    if "A code change is known to have had the defect" in request.prompt:
        return {"ids": ["c1"]}
    if "disprove the claim" in request.prompt:
        return {"status": "confirmed", "reason": "Nothing guards it"}
    added = re.search(r"Add (bug\d\.py)", request.prompt)
    claim = {"line": 2, "severity": "major", "claim": "It divides by zero"}
    return {"findings": [claim | {"file": added[1]}] if added else []}


def test_panels_that_find_all_none_or_only_noise_score_exactly_so(moot):
    plant(moot, defects=2, controls=2)
    seat_panels(moot)
    cases = moot.folder / "mined.json"
    assert moot("eval", "mine", "--output", cases).code == 0
    done = evaluate(moot, cases, "all none noise")
    assert (done.code, done.report["defects"], done.report["controls"]) == (0, 2, 2)
    scores = [(p["name"], p["recall"], p["false_alarm_rate"]) for p in done.report["panels"]]
    assert scores == [("all", 1, 0), ("none", 0, 0), ("noise", 0, 1)]
    noise = done.report["panels"][2]
    assert {case["verdict"] for case in noise["cases"]} == {"REVISE"}
    assert {comparison["better"] for comparison in done.report["comparisons"]} == {None}

    again = evaluate(moot, cases, "all none noise")
    assert again.report == done.report
    assert "12 of 12 reviews are already done" in again.err
    assert not moot.json("runs").report


def test_it_says_what_verification_did_and_which_seats_would_do(local):
    cases = plant(local)
    seat_panels(local, shaky=["doubted", "wild"], team=["even", "odd", "none"])
    done = evaluate(local, cases, "slight shaky team")
    slight, shaky, team = done.report["panels"]
    outcomes = [{d["outcome"] for c in p["cases"] for d in c["defects"]} for p in (slight, shaky)]
    assert outcomes == [{"reported"}, {"lost"}]
    assert {name: counts(share) for name, share in shaky["verification"].items()} == {
        "false_removed": (3, 3),
        "true_lost": (2, 2),
        "false_alarms_before": (1, 1),
    }
    alone = {subset["members"][0]: counts(subset["caught"]) for subset in team["alone"]}
    assert alone == {"even": (1, 2), "odd": (1, 2), "none": (0, 2)}
    assert team["cheapest"]["members"] == ["even", "odd"]

    command = "eval", "run", cases, "--preset", "shaky", "--preset", "team"
    text = " ".join(local(*command).out.split())
    assert "This sample cannot tell shaky from team on recall." in text
    assert "chosen on these same cases" in text
    page = local(*command, "--format", "html").out
    for run in (case["run"] for case in shaky["cases"][:2]):
        assert f'href="#run-{run}"' in page
        assert f'id="run-{run}"' in page
    assert local("show", run).code == 0


def test_an_incomplete_review_is_in_no_rate_and_only_it_is_asked_again(moot):
    cases = plant(moot, defects=1)
    seat_panels(moot)
    moot.flag("fail-fine0.py")
    moot.flag("fail-match")
    first = evaluate(moot, cases, "all")
    [panel] = first.report["panels"]
    assert (first.code, panel["incomplete"]) == (3, 2)
    assert (panel["recall"], panel["false_alarm_rate"]) == (None, None)
    assert "not judged" in panel["cases"][0]["problem"]
    assert "out of order" in panel["cases"][1]["problem"]

    moot.flag("fail-fine0.py", False)
    moot.flag("fail-match", False)
    moot.flag("fail-bug0.py")
    second = evaluate(moot, cases, "all")
    [panel] = second.report["panels"]
    assert (second.code, panel["recall"], panel["false_alarm_rate"]) == (0, 1, 0)
    assert runs_of(second) == runs_of(first)


def test_ctrl_c_keeps_what_was_paid_for(moot):
    cases = plant(moot, defects=1)
    seat_panels(moot)
    moot.flag("hold-match")
    process = moot.start("eval", "run", cases, "--preset", "all", "--no-cache", "--parallel", 3)
    until(lambda: "fine0.py: a clean control" in process.stderr.readline())
    until(lambda: len(list((moot.state / "runs").iterdir())) == 2)
    process.send_signal(signal.SIGINT)
    stopped = moot.wait(process)
    assert stopped.code == 130
    assert f"to go on: moot eval run {cases} --preset all --parallel 3" in stopped.err

    moot.flag("hold-match", False)
    moot.flag("fail-review")
    moot.flag("fail-verify")
    done = evaluate(moot, cases, "all")
    assert (done.code, done.report["panels"][0]["recall"]) == (0, 1)


def test_a_case_sees_nothing_later_and_leaves_no_trace(moot):
    repo = moot.repo
    repo.commit(
        "Old rules", {"AGENTS.md": "OLDEN rules\n", "moot.toml": '[presets.one]\nseats = ["none"]'}
    )
    cases = plant(moot, defects=1, controls=0)
    [case] = json.loads(cases.read_text())["cases"]
    repo.commit("New rules", {"AGENTS.md": "LATER rules\n", "moot.toml": None})
    seat_panels(moot, one=["all"])
    repo.git("branch", "past", case["head"])
    review = "review", "--base", case["base"], "--head", "past", "--seats", "all"

    first = evaluate(moot, cases, "one")
    [scored] = first.report["panels"][0]["cases"]
    [finding] = scored["findings"]
    refused = moot("dismiss", "--run", scored["run"], finding["id"], "--reason", "No")
    assert (refused.code, "evaluation" in refused.err) == (2, True)
    assert not moot.json("stats").report["runs"]
    real = moot.json(*review).report
    assert [f["history"] for f in real["findings"]] == [None]
    assert not any(step["cached"] for step in real["steps"])
    assert moot("dismiss", finding["id"], "--reason", "LATER excuse").code == 0

    assert evaluate(moot, cases, "one").report == first.report
    [panel] = evaluate(moot, cases, "one", "--no-cache").report["panels"]
    [again] = panel["cases"]
    assert (panel["recall"], again["verdict"]) == (1, "REVISE")
    assert again["run"] != scored["run"]
    folder = moot.state / "runs" / again["run"]
    request = json.loads((folder / "input.json").read_text())
    assert (request["second_look"], request["change"]["lineage"]["history"]) == (None, [])
    seen = "".join(file.read_text() for file in folder.rglob("*") if file.is_file())
    assert "OLDEN" in seen
    assert not re.search("LATER|Mend the empty", seen)
    [judged] = (moot.state / "runs" / again["match_run"]).rglob("prompt.md")
    assert not re.search(r"\b(all|major|confirmed)\b", judged.read_text())


def test_no_agent_sees_the_test_that_proved_a_case(local):
    cases = plant(local, defects=1, controls=0)
    local.repo.commit("Test the empty list", {"test_SECRET.py": "assert SECRET\n"})
    [case] = json.loads(cases.read_text())["cases"]
    test = {"files": ["test_SECRET.py"], "command": "pytest SECRET", "output": "SECRET failed"}
    case |= {"source": "proved", "defects": [case["defects"][0] | {"test": test}]}
    cases.write_text(json.dumps({"cases": [case]}))
    # An agent that comes upon the test, in its step, its prompt or its tree, fails its run.
    spy = """
from pathlib import Path
honest = reply
def reply(step, prompt):
    tree = {str(file): file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    assert "bug0.py" in tree or step["role"] == "match"
    assert "secret".upper() not in repr([step, prompt, tree])
    return honest(step, prompt)
"""
    local.script(AGENT + spy, seats=["all"], retries=0)
    local.configure('[presets.all]\nseats = ["all"]')
    [panel] = evaluate(local, cases, "all").report["panels"]
    assert counts(panel["proved_cases"]["caught"]) == (1, 1)
    kept = [file for file in (local.state / "runs").rglob("*") if file.is_file()]
    assert sum(file.name == "prompt.md" for file in kept) == 3
    assert not any("SECRET" in file.read_text() for file in kept)


def test_a_dry_run_prices_it_and_one_budget_holds_for_all_runs(moot):
    cases = plant(moot, defects=2, controls=2)
    moot.configure(PRICED)
    with MockModel(model) as mock:
        moot.keys = mock.env("openai")
        plan = evaluate(moot, cases, "both", "--dry-run").report
        assert (plan["panels"][0]["reviews"], plan["panels"][0]["calls"]) == (4, 8)
        assert (plan["total_cost_usd"] > 0, mock.requests) == (True, [])

        first = evaluate(moot, cases, "both", "--max-cost", 0.3)
        spent = first.report["panels"][0]["usage"]["cost_usd"]
        assert (first.code, "higher --max-cost" in first.report["stopped"]) == (3, True)
        assert 0 < spent + first.report["judge_usage"]["cost_usd"] <= 0.3 + 0.2 + 0.01

        done = evaluate(moot, cases, "both")
        assert evaluate(moot, cases, "both", "--dry-run").report["total_cost_usd"] == 0
    [panel] = done.report["panels"]
    assert (done.code, panel["recall"], len(mock.requests)) == (0, 1, 8 + 2 + 2)
    paid = sum(0.2 if request.model == "gpt-5.5" else 0.01 for request in mock.requests)
    total = panel["usage"]["cost_usd"]
    assert total + done.report["judge_usage"]["cost_usd"] == pytest.approx(paid)
    assert (panel["per_review"]["usd"], panel["per_defect_caught"]["usd"]) == (total / 4, total / 2)
    assert panel["cheapest"]["members"] == ["openai:gpt-5.4-mini"]


def test_each_model_is_a_panel_that_no_other_model_helps(local):
    cases = plant(local, defects=1, controls=0)
    with MockModel(model) as mock:
        flags = "--model", "a", "--model", "b", "--base-url", f"{mock.url}/v1"
        done = evaluate(local, cases, "", *flags)
    assert [(p["name"], p["recall"]) for p in done.report["panels"]] == [("a", 1), ("b", 1)]
    for name, (run, _) in zip("ab", runs_of(done), strict=True):
        steps = local.json("show", run).report["steps"]
        assert {step["agent"] for step in steps} == {name}


def test_golden_comments_are_reviewed_from_their_pull_requests(local):
    seat_panels(local, loud=["all", "noise", "wild"])
    with MockGitHub() as github:
        project = github.project(local.folder / "shop", {"README.md": "A shop\n"})
        url = f"{project.url}/pull/{project.open({'bug0.py': BROKEN})}"
        github.add_comment(5, "maintainer", "SPOILER")
        comments = [{"comment": text, "severity": "Low"} for text in ("bug0.py fails", "A typo")]
        golden = local.folder / "benchmark" / "offline" / "golden_comments" / "shop.json"
        golden.parent.mkdir(parents=True)
        golden.write_text(json.dumps([{"pr_title": "Add", "url": url, "comments": comments}]))
        local.keys = github.keys("actions-token")
        command = "eval", "run", local.folder / "benchmark", "--preset", "loud"
        done = local.json(*command, cwd=local.folder)
    assert (done.code, github.writes()) == (0, []), done.err
    assert done.report["panels"][0]["martian"] == {
        "true_positives": 1,
        "false_positives": 1,
        "false_negatives": 1,
        "precision": 0.5,
        "recall": 0.5,
        "f1": 0.5,
        "f2": 0.5,
    }
    assert not any("SPOILER" in file.read_text() for file in local.state.rglob("prompt.md"))


def test_bad_input_stops_it_before_anything_is_paid_for(local):
    cases = plant(local, defects=1, controls=0)
    seat_panels(local)
    [case] = json.loads(cases.read_text())["cases"]
    foreign, swapped = local.folder / "foreign.json", local.folder / "swapped.json"
    foreign.write_text(json.dumps({"cases": [case | {"head": "1" * 40}]}))
    swapped.write_text(json.dumps({"cases": [case | {"base": case["head"], "head": case["base"]}]}))
    for arguments, words in [
        ((cases, "--preset", "all", "--preset", "nois"), "noise"),
        ((cases, "--preset", "all", "--preset", "ALL"), "named twice"),
        ((cases, "--judge", "nobody"), "nobody"),
        ((cases, "--output", cases), "overwrite the cases"),
        ((foreign,), "lacks the commit 111111111111"),
        ((swapped, "--preset", "all"), "changes no file"),
    ]:
        done = local("eval", "run", *arguments)
        assert (done.code, words in done.err) == (2, True), done.err
    assert not (local.state / "runs").exists()


def test_a_review_whose_verifier_failed_is_in_no_rate(local):
    cases = plant(local, defects=1)
    seat_panels(local)
    local.flag("fail-verify")
    done = evaluate(local, cases, "wild")
    assert (done.code, done.report["panels"][0]["incomplete"]) == (3, 2)


def test_a_catch_that_needed_a_debate_is_no_single_seats(local):
    cases = plant(local, defects=1, controls=0)
    agent = AGENT.replace('"perhaps" in step["claims"][0]["claim"]', '"Granted" not in prompt')
    local.script(agent, seats=["all", "even"], retries=0)
    local.configure('[presets.pair]\nseats = ["all", "even"]')
    [pair] = evaluate(local, cases, "pair").report["panels"]
    assert [counts(subset["caught"]) for subset in pair["alone"]] == [(0, 1), (0, 1)]
    assert (pair["recall"], pair["cheapest"]["members"]) == (1, ["all", "even"])
