"""A review that did not happen is never green."""

import pytest

from tests.support.mock_model import MockModel, Reply

FAULTS = """
    def reply(step, prompt):
        seat = step["seat"]
        if step["role"] == "verify":
            return dict(status="confirmed", reason="It does.")
        if seat == "hangs":
            time.sleep(600)
        while seat == "floods":
            print("x" * 100_000)
        if seat == "killed":
            print('{"findings": []}', flush=True)
            os.kill(os.getpid(), 9)
        if seat == "learns":
            return dict(findings=[]) if "findings: Field required" in prompt else dict(ok=True)
        return dict(
            blank="  ",
            error='{"error": "overloaded", "findings": []}',
            echo=prompt,
            refuses="I cannot help with that.",
            prose="LGTM. VERDICT: APPROVED",
            cut='{"findings": []} Wait: {"findings": [{"file": "app.py", "line"',
            wrong=dict(findings="none"),
            finds=dict(findings=[claim("Divides by zero")]),
        ).get(seat, '```json\\n{"findings": []}\\n```')
"""
BROKEN = ["blank", "error", "echo", "refuses", "prose", "cut", "wrong", "killed", "floods"]


def test_each_kind_of_failed_seat_makes_the_review_incomplete(moot):
    # An echo of this line would be an approval, if it were taken for the reply.
    moot.repo.write({"zz.py": 'REPLY = {"findings": []}\n'})
    moot.script(FAULTS, seats=[*BROKEN, "fine"])
    done = moot.json("review", "--seats", ",".join([*BROKEN, "fine"]))
    assert (done.code, done.report["verdict"]) == (3, "INCOMPLETE")
    assert {seat["name"]: seat["state"] for seat in done.report["seats"]} == {
        **dict.fromkeys(BROKEN, "failed"),
        "fine": "delivered",
    }
    assert all(done.seat(name)["detail"] for name in BROKEN)
    assert {row["state"] for row in done.report["coverage"]} == {"failed"}


def test_a_seat_that_hangs_or_floods_costs_the_others_nothing(moot):
    moot.script(FAULTS, seats=["floods", "finds"])
    moot.configure('[seats.hangs]\nagent = "mine"\ntimeout = 2')
    done = moot.json("review", "--seats", "hangs,floods,finds")
    assert [seat["state"] for seat in done.report["seats"]] == ["timed_out", "failed", "delivered"]
    assert (done.code, done.report["findings"][0]["status"]) == (1, "confirmed")


def test_an_invalid_reply_is_asked_again_with_the_reason(moot):
    moot.script(FAULTS, seats=["learns"])
    done = moot.json("review", "--seats", "learns")
    assert (done.code, done.report["steps"][0]["attempts"]) == (0, 2)


def test_a_quorum_accepts_that_many_seats_for_each_file(local):
    local.script(FAULTS, seats=["blank", "a", "b"])
    codes = [local("review", "--seats", "a,b,blank", "--quorum", n).code for n in (2, 3, 4)]
    assert codes == [0, 3, 2]


def test_a_models_failures_are_never_approvals(moot):
    replies = {
        "cut": Reply('{"findings": []}', finish="length"),
        "denied": Reply("Bad key", status=401),
        "empty": Reply(""),
    }

    def script(request):
        if request.model == "blind" and not request.results:
            return Reply(calls=[("read", {"path": "missing.py"})])
        return replies.get(request.model, {"findings": []})

    with MockModel(script) as mock:
        moot.keys = mock.env("openai")
        done = moot.json("review", "--seats", ",".join(f"openai:{m}" for m in [*replies, "blind"]))
    assert done.code == 3
    failures = [step["failure"] for step in done.report["steps"]]
    assert failures == ["cut_off", "unauthorized", "blank", "tools_failed"]
    assert sum(request.model == "denied" for request in mock.requests) == 1


def test_half_a_surrogate_pair_does_not_lose_a_paid_reply(local):
    with MockModel(lambda request: '{"findings": [], "summary": "Fine \ud83d"}') as mock:
        done = local.json("review", "--seats", "auditor", "--model", "m", "--base-url", mock.url)
    assert (done.code, len(mock.requests)) == (0, 1)


def test_a_named_seat_that_cannot_run_stops_the_run_before_it_spends(moot):
    moot.script(FAULTS)
    moot.configure("""
        [agents.absent]
        kind = "command"
        command = ["no-such-program"]
        [seats.executor]
        agent = "absent"
    """)
    named = moot("review", "--seats", "a,executor")
    assert named.code == 2
    assert "executor" in named.err
    assert moot.json("runs").report == []

    sized = moot.json("review")
    assert (sized.code, sized.seat("executor")["state"]) == (0, "unconfigured")


def test_a_file_that_only_an_analyser_which_cannot_read_it_sat_on_is_not_reviewed(moot):
    moot.repo.write({"main.go": "package main\n"})
    done = moot.json("review", "--seats", "ruff")
    states = {row["path"]: row["state"] for row in done.report["coverage"]}
    assert (done.code, states) == (3, {"app.py": "reviewed", "main.go": "failed"})


def test_seats_that_one_model_refuses_go_to_the_other(moot):
    def script(request):
        return Reply("No", finish="refusal") if request.api == "anthropic" else {"findings": []}

    with MockModel(script) as mock:
        moot.keys = mock.env()
        models = ("--model", "anthropic:claude-opus-5-5", "--model", "openai:gpt-5.5")
        done = moot.json("review", *models)
    agents = {seat["agent"] for seat in done.report["seats"] if seat["state"] == "delivered"}
    assert (done.code, agents - {"ruff"}) == (0, {"openai:gpt-5.5"})
    assert any("moved from anthropic:claude-opus-5-5" in note for note in done.report["notes"])


@pytest.mark.parametrize("model", ["", '[agents.gpt]\nmodel = "openai:gpt-5.5"\n'])
def test_an_analyser_is_no_panel_for_want_of_a_model(local, model):
    local.configure(f'{model}[seats.lint]\nagent = "ruff"\n')
    done = local("review")
    assert (done.code, "OPENAI_API_KEY" in done.err) == (2, True)
    assert local("review", "--seats", "lint").code == 0


def test_an_analyser_does_not_stand_in_for_a_model_that_did_not_sit(local):
    local.configure(
        'default_seats = ["ruff", "sql"]\n'
        '[seats.sql]\nagent = "openai:gpt-5.5"\nwhen = "auto"\npaths = ["*.sql"]\n'
    )
    with MockModel() as mock:
        local.keys = mock.env("openai")
        done = local.json("review")
    assert (done.code, mock.requests) == (3, [])
    assert "only an analyser read it" in done.report["gate"]["gaps"][0]
