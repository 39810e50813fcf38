"""A generated panel of experts."""

import os
import pty

import pytest

TOPIC = "Should the town close its centre to cars?"
AGENT = """
import re
def expert(title, *archetypes, outsider=False):
    return dict(title=title, domain=title, archetypes=archetypes, outlook="x", outsider=outsider)
DIVERSE = [expert("Planner", "specialist", "optimist"), expert("Grocer", "contrarian", "skeptic"),
           expert("Resident", "synthesizer", outsider=True)]
def reply(step, prompt):
    role = step["role"]
    who = (re.findall(r"You are Expert (.)", prompt) or [""])[-1]
    number = int((re.findall(r"(?m)^# Round (\\d)", prompt) or [0])[-1])
    if flag(f"fail-{role}-{who}-{number}"):
        sys.exit("out of order")
    if role == "complexity":
        scales = [name for name in step["schema"]["required"] if name != "thesis"]
        return dict.fromkeys(scales, 1) | dict(thesis="Close it.") | (
            {} if flag("simple") else dict(stakeholders=3, domains=2))
    if role == "experts":
        alike = flag("alike") or (flag("alike-at-first") and "lacked: a contrarian" not in prompt)
        return dict(experts=[expert("Planner", "specialist")] * 3 if alike else DIVERSE)
    if role == "position":
        stance = "disagree" if flag("split") and who == "B" else "agree"
        return dict(position=f"{who} holds this in {number}.", stance=stance, confidence="high",
                    moved=flag("moving"))
    if role == "vote":
        def vote(stance, **more):
            return dict(stance=stance, confidence="high", relevance="high",
                        reason=f"The words of {who}.") | more
        return dict(point_1=vote("agree"),
                    point_2=vote("disagree", relevance="low") if who == "B" else vote("agree"),
                    point_3=vote("depends", deciding_factor="The bus service"))
    if role == "stall":
        action = next(name for name in ("add", "swap", "reframe") if flag(name))
        return dict(reason="Stuck.", action=action, thesis="Try Sundays.", replaces="A",
                    expert=expert("Courier", "pragmatist"))
    tensions = [dict(issue="Trade against air.", major=True)] * flag("split")
    return dict(
        direct=dict(answer="Yes, do.", caveats=[]),
        examine=dict(challenges=[dict(to="a", challenge="On what evidence?")], concessions=[]),
        contrarian=dict(missed="Deliveries.", tensions=[]),
        synthesis=dict(agreements=["Air matters."], tensions=tensions, open_questions=[],
                       new_points=[], thesis=f"The thesis from {number}."),
        thesis=dict(thesis="Buses come first."),
        points=dict(points=["Close it.", "Start in May.", "For good."] * (not flag("pointless"))),
        summary=dict(answer="Close it in May.", trade_offs=["Air for parking."],
                     next_actions=["Count the cars."], open_questions=["Who pays?"]),
    )[role]
"""


def convene(moot, *flags):
    moot.script(AGENT, seats=["one", "two"], retries=0)
    for flag in flags:
        moot.flag(flag)


def asked(moot, done, key):
    return (moot.state / "runs" / done.report["run"] / "steps" / key / "prompt.md").read_text()


def test_a_panel_converges_and_its_points_are_weighed(moot):
    convene(moot)
    done = moot.json("panel", TOPIC, "--style", "academic")
    outcome = done.report["outcome"]
    assert (done.code, done.report["verdict"], outcome["ended"]) == (0, None, "converged")
    assert (outcome["complexity"]["score"], outcome["diversity"]["score"]) == (8, 85)
    assert [held["thesis"] for held in outcome["rounds"]] == ["Close it.", "The thesis from 1."]
    labels = [point["label"] for point in outcome["points"]]
    assert labels == ["UNANIMOUS", "STRONG", "CONTEXT-DEPENDENT"]
    assert [step["seat"] for step in done.steps("position")[:3]] == ["two", "one", "two"]
    assert [step["key"] for step in done.steps("contrarian")[:2]] == [
        "round-1/contrarian/B",
        "round-1/contrarian-again/B",
    ]
    opening = asked(moot, done, "round-1/position/C")
    assert "style is academic" in opening
    assert "holds this" not in opening
    assert asked(moot, done, "round-1/examine/C").count("<<<DATA POSITION") == 3

    for format in ("text", "markdown"):
        shown = moot("show", "--format", format).out
        parts = ("C holds this in 2.", "On what evidence?", "The words of B.", "The bus service")
        assert all(part in shown for part in (*parts, "Count the cars.", "Who pays?", "83%"))


def test_a_simple_topic_is_answered_directly_unless_a_panel_is_wanted(local):
    convene(local, "simple")
    done = local.json("panel", TOPIC)
    assert (done.code, done.report["outcome"]["direct"]["answer"]) == (0, "Yes, do.")
    assert "--force" in done.report["notes"][0]
    assert local.json("panel", TOPIC, "--force", "--depth", "quick").report["outcome"]["points"]
    assert local.json("panel", TOPIC, "--pause").report["pause"]["choices"] == ["direct", "panel"]
    assert len(local.json("answer", "last", "panel").report["outcome"]["rounds"]) == 1


@pytest.mark.parametrize(("flag", "tries", "score"), [("alike-at-first", 2, 85), ("alike", 4, 0)])
def test_a_panel_of_like_experts_is_regenerated_up_to_three_times(local, flag, tries, score):
    convene(local, flag)
    done = local.json("panel", TOPIC, "--depth", "quick")
    assert (done.code, len(done.steps("experts"))) == (0, tries)
    assert done.report["outcome"]["diversity"]["score"] == score
    assert any("less diverse" in note for note in done.report["notes"]) == (score < 60)


@pytest.mark.parametrize(
    ("remedy", "seated"), [("reframe", "ABC"), ("add", "ABCD"), ("swap", "BCD")]
)
def test_a_stalled_panel_is_helped_once(local, remedy, seated):
    convene(local, "split", remedy)
    done = local.json("panel", TOPIC, "--depth", "deep" if remedy == "reframe" else "standard")
    outcome = done.report["outcome"]
    assert (done.code, outcome["ended"], len(done.steps("stall"))) == (0, "stalled", 1)
    assert len(outcome["rounds"]) == len(done.steps("contrarian")) == 3 + (remedy == "reframe")
    assert outcome["rounds"][2]["thesis"] == "Try Sundays."
    assert "".join(outcome["rounds"][2]["positions"]) == seated
    assert "".join(outcome["points"][0]["votes"]) == seated


def test_an_expert_lost_in_round_2_is_absent_from_it(moot):
    convene(moot, "fail-position-A-2", "fail-vote-C-3", "split", "moving")
    done = moot.json("panel", TOPIC)
    outcome = done.report["outcome"]
    assert (done.code, done.report["verdict"], outcome["ended"]) == (3, "INCOMPLETE", "rounds")
    assert ["".join(held["positions"]) for held in outcome["rounds"]] == ["ABC", "BC", "ABC"]
    assert "A holds" not in asked(moot, done, "round-2/synthesis").partition("# Round 2")[2]
    assert (outcome["points"][0]["label"], outcome["points"][0]["absent"]) == ("STRONG", ["C"])
    assert done.seat("two")["state"] == "failed"


def test_a_panel_stops_without_its_moderator_and_resumes_there(local):
    convene(local, "fail-synthesis--1")
    done = local.json("panel", TOPIC, "--depth", "quick")
    assert (done.code, done.seat("one")["state"]) == (3, "failed")
    assert "C holds this in 1." in local("show").out
    local.flag("fail-synthesis--1", on=False)
    done = local.json("resume")
    assert done.code == 0
    assert [s["key"] for s in done.report["steps"] if s["attempts"] > 1] == ["round-1/synthesis"]


def test_a_panel_without_a_vote_is_incomplete_and_no_seat_goes_unmentioned(local):
    convene(local, "pointless")
    done = local.json("panel", TOPIC, "--depth", "quick", "--seats", "one,two,mine,state,auditor")
    assert (done.code, done.steps("points")[0]["failure"]) == (3, "invalid")
    assert "left over: auditor" in done.report["notes"][0]


def test_a_paused_panel_holds_no_worker_and_takes_a_follow_up_and_a_redirect(moot):
    convene(moot, "split", "moving")
    done = moot.json("panel", TOPIC, "--pause", "--depth", "deep")
    assert (done.code, done.report["state"]) == (3, "paused")
    assert {step["state"] for step in done.report["steps"]} == {"done"}
    if moot.cluster:
        moot.cluster.stop_workers()
        moot.cluster.start_worker(moot.config, args=["--concurrency", "4"])
    assert moot("answer", "last").code == moot("answer", "last", "conclud").code == 2
    for answer in ("Follow-up", "What of ambulances?", "redirect", "Talk about buses."):
        assert moot.json("answer", "last", answer).report["state"] == "paused"
    done = moot.json("answer", "last", "conclude")
    outcome = done.report["outcome"]
    assert (done.code, outcome["ended"]) == (0, "user")
    assert "What of ambulances?" in asked(moot, done, "round-2/position/A")
    assert "Talk about buses." in asked(moot, done, "round-3/position/A")
    assert outcome["rounds"][2]["thesis"] == "Buses come first."


def test_on_a_terminal_the_menu_is_asked_and_the_run_outlives_it(local):
    convene(local)
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as user:
        process = local.start("panel", TOPIC, stdin=terminal, stderr=terminal)
        os.close(terminal)
        for typed in (b"continue\n", None):
            seen = b""
            while b"Your answer" not in seen:
                seen += user.read(65536)
            if typed:
                user.write(typed)
    process.communicate(timeout=60)
    assert "After round 2 the panel has converged" in local.json("show").report["pause"]["question"]
    assert local("answer", "last", "conclude").code == 0


def test_a_dry_run_plans_the_first_step_and_a_blank_topic_is_refused(local):
    convene(local)
    local.repo.write({"my topic.md": f"---\nowner: council\n---\n# {TOPIC}\n"})
    done = local.json("panel", "my topic.md", "--dry-run")
    assert done.report["title"] == TOPIC
    assert (done.code, [step["key"] for step in done.report["steps"]]) == (0, ["complexity"])
    assert local("panel", " ").code == local("panel", "missing.md").code == 2
