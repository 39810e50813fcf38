"""An advocate, a skeptic and a judge."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.mock_model import MockModel

EXAMPLES = Path(__file__).parents[2] / "examples" / "decisions"
JUDGMENT = {
    "stronger_argument": "SKEPTIC",
    "advocate_score": 6,
    "skeptic_score": 7.5,
    "key_uncalled_risks": ["The lease ends in May."],
    "rationale": "The cost was never answered.",
    "decision_recommendation": "WAIT",
}
AGENT = f"""
import re
JUDGMENT = {JUDGMENT}
def reply(step, prompt):
    role = step["role"]
    if role == "judge":
        return judge(prompt)
    number = re.findall(r"This is round (\\d)", prompt)[-1]
    if flag(f"fail-{{role}}-{{number}}"):
        sys.exit("out of order")
    while flag(f"hang-{{role}}-{{number}}"):
        time.sleep(0.1)
    return dict(argument=f"Said by the {{role}} in {{number}}.")
def judge(prompt):
    return JUDGMENT | (dict(decision_recommendation="reject") if flag("reject") else {{}})
"""


def debate(moot, more="", seats=("first", "second", "third"), **options):
    moot.script(AGENT + more, seats=seats, **options)
    path = moot.folder / "office.md"
    path.write_text("# Move to a larger office\n\nThe rent doubles.\n")
    return path


def asked(moot, done, key):
    return (moot.state / "runs" / done.report["run"] / "steps" / key / "prompt.md").read_text()


def spoken(done):
    return [(said["round"], said["role"]) for said in done.report["outcome"]["transcript"]]


def test_three_rounds_are_argued_and_judged(moot):
    done = moot.json("decide", debate(moot), "--seats", "third,first,second")
    report = done.report
    assert (done.code, report["verdict"], report["title"]) == (0, None, "Move to a larger office")
    assert JUDGMENT.items() <= report["outcome"].items()
    assert [role for _, role in spoken(done)] == [
        *("advocate", "skeptic", "skeptic", "advocate", "advocate", "skeptic")
    ]
    assert {step["role"]: step["seat"] for step in report["steps"]} == {
        "advocate": "third",
        "skeptic": "first",
        "judge": "second",
    }
    assert "Said by" not in asked(moot, done, "round-1/skeptic")
    assert asked(moot, done, "round-2/advocate").count("Said by") == 3
    judged = asked(moot, done, "judge")
    assert judged.count("<<<DATA ARGUMENT") == 6
    assert "The rent doubles." in judged
    assert not any(name in judged for name in ("third", "second", "mine", "reviewer"))

    for format in ("text", "markdown"):
        shown = moot("show", "--format", format).out
        assert all(part in shown for part in ("skeptic in 3.", "WAIT", "The lease", "not advice"))


def test_a_side_lost_in_round_2_is_not_judged_and_resume_goes_on_from_there(moot):
    path = debate(moot, retries=0)
    moot.flag("fail-advocate-2")
    done = moot.json("decide", path)
    assert (done.code, done.report["verdict"]) == (3, "INCOMPLETE")
    assert spoken(done) == [(1, "advocate"), (1, "skeptic"), (2, "skeptic")]
    assert "decision_recommendation" not in done.report["outcome"]
    assert done.seat("first")["state"] == "failed"

    moot.flag("fail-advocate-2", on=False)
    done = moot.json("resume")
    assert (done.code, len(spoken(done))) == (0, 6)
    assert [step["key"] for step in done.report["steps"] if step["attempts"] != 1] == [
        "round-2/advocate"
    ]


def test_a_run_killed_in_round_2_repeats_no_finished_step(moot):
    path = debate(moot)
    moot.flag("hang-advocate-2")
    process = moot.start("decide", path)
    before = moot.until_steps(done=3, running=1)["steps"][:3]
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    moot.flag("hang-advocate-2", on=False)
    done = moot.json("resume")
    assert (done.code, len(spoken(done))) == (0, 6)
    assert done.report["steps"][:3] == before


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("advocate_score", "8/10", "valid number"),
        ("skeptic_score", 99, "less than or equal to 10"),
        ("key_uncalled_risks", "Rent, and the lease", "valid array"),
    ],
)
def test_a_bad_judgment_is_sent_back_with_the_reason(local, field, value, reason):
    more = f"""
def judge(prompt):
    told = re.search("{field}: .*{reason}", prompt)
    return JUDGMENT if told else JUDGMENT | {{"{field}": {value!r}}}
"""
    done = local.json("decide", debate(local, more), "-r", "1")
    assert (done.code, done.steps("judge")[0]["attempts"]) == (0, 2)
    assert JUDGMENT.items() <= done.report["outcome"].items()


def test_a_judge_that_never_answers_well_leaves_the_run_incomplete(local):
    more = "def judge(prompt): return JUDGMENT | dict(advocate_score=True)"
    done = local.json("decide", debate(local, more), "-r", "1")
    assert (done.code, len(spoken(done))) == (3, 2)
    assert "advocate_score" not in done.report["outcome"]


def test_a_session_seat_remembers_its_own_part_and_no_other(local):
    done = local.json("decide", debate(local, seats=["only"], mode="session"), "-r", "2")
    remembered = asked(local, done, "round-2/skeptic").partition("# This round")[0]
    assert "Said by the skeptic in 1." in remembered
    assert "Said by the advocate" not in remembered
    assert "Your earlier rounds" not in asked(local, done, "judge")


def test_roles_take_their_own_briefs_and_seats(local):
    path = debate(local, seats=["judge", "first", "second"])
    roles = local.folder / "roles"
    roles.mkdir()
    assert "needs one of advocate.txt" in local("decide", path, "--roles", roles).err
    (roles / "Skeptic.txt").write_bytes(b"\xef\xbb\xbfYou are the treasurer: $5 is a lot.\r\n")
    done = local.json("decide", path, "-r", "1", "--roles", roles, "--advocate", "second")
    assert [step["seat"] for step in done.report["steps"]] == ["second", "first", "judge"]
    assert asked(local, done, "round-1/skeptic").startswith("You are the treasurer: $5 is a lot.\n")
    assert asked(local, done, "round-1/advocate").startswith("You are the advocate")


def test_each_role_has_its_own_model_outside_any_repository(local):
    def script(request):
        return JUDGMENT if request.model == "c" else {"argument": f"Model {request.model}."}

    models = [flag for name in "abc" for flag in ("--model", name)]
    with MockModel(script) as mock:
        done = local.json(
            *("decide", "-", "-r", "1", *models, "--base-url", f"{mock.url}/v1"),
            stdin=(EXAMPLES / "hiring.md").read_text(),
            cwd=local.agents,
        )
    assert done.code == 0
    assert [s["argument"] for s in done.report["outcome"]["transcript"]] == ["Model a.", "Model b."]


def test_a_seat_that_cannot_run_is_listed_and_stops_the_run_only_if_named(local):
    path = debate(local)
    local.configure('[seats.paid]\nagent = "openai:gpt-5.5"')
    done = local.json("decide", path, "-r", "1")
    assert (done.code, done.seat("paid")["state"]) == (0, "unconfigured")
    assert local.json("diff", "last", "last").report[0]["models"] == ["mine"]
    assert local("decide", path, "--judge", "paid").code == 2
    assert "cannot argue" in local("decide", path, "--seats", "ruff").err


def test_a_budget_stops_the_debate_and_a_higher_one_finishes_it(local):
    path = debate(local)
    done = local.json("decide", path, "-r", "1", "--max-tokens", "0")
    assert (done.code, spoken(done)) == (3, [])
    assert local.json("resume", "--max-tokens", "1000").code == 0


def test_a_dry_run_plans_the_openings_even_with_no_model(local):
    done = local.json("decide", EXAMPLES / "policy.md", "--dry-run")
    assert (done.code, done.report["verdict"]) == (0, None)
    assert [step["key"] for step in done.report["steps"]] == ["round-1/advocate", "round-1/skeptic"]
    assert {seat["state"] for seat in done.report["seats"]} == {"unconfigured"}
    refused = local("decide", EXAMPLES / "policy.md")
    assert (refused.code, "No model is configured" in refused.err) == (2, True)


def test_diff_sets_a_run_beside_a_saved_report(local):
    path, saved = debate(local), local.folder / "saved.json"
    saved.write_text("\ufeff" + local.json("decide", path, "-r", "1").out)
    local.flag("reject")
    local("decide", path, "-r", "1")
    rows = [line.split() for line in local("diff", saved, "last").out.splitlines()]
    assert ["recommendation", "WAIT", "REJECT"] in rows
    listed = local.json("diff", "last", saved).report
    assert [run["decision_recommendation"] for run in listed] == ["REJECT", "WAIT"]

    for content, why in [("[]", "is no report"), (json.dumps({"schema": 2}), "newer format")]:
        saved.write_text(content)
        done = local("diff", saved, "last")
        assert (done.code, why in done.err) == (2, True)
