"""What real models answer, from the command line to the verdict."""

import json
import random

import pytest

from tests.support.mock_model import MockModel, Reply

BUG = {"file": "app.py", "line": 6, "severity": "critical", "claim": "Divides by zero"}
FOUND = json.dumps({"findings": [BUG]})
EMPTY = '{"findings": []}'


def review(moot, seat, *options, ruling="confirmed"):
    def script(request):
        if "disprove the claim" in request.prompt:
            return {"status": ruling, "reason": "I looked."}
        return seat(request)

    with MockModel(script) as mock:
        server = ("--model", "m", "--base-url", mock.url)
        return moot.json("review", "--seats", "auditor", *server, *options)


def test_a_second_empty_object_drops_no_finding(local):
    done = review(local, lambda request: f"{FOUND}\nFor the other files: {EMPTY}")
    assert (done.code, done.report["findings"][0]["claim"]) == (1, BUG["claim"])


def test_a_silent_retry_drops_no_finding_of_a_reply_that_was_cut_off(local):
    replies = iter([Reply(FOUND[:-2] + ', {"file', finish="length"), EMPTY])
    done = review(local, lambda request: next(replies))
    assert (done.code, done.report["findings"][0]["claim"]) == (1, BUG["claim"])


@pytest.mark.parametrize(("ruling", "code"), [("unverifiable", 1), ("refuted", 0)])
def test_an_unknown_severity_blocks_until_a_verifier_rules(local, ruling, code):
    odd = {"findings": [BUG | {"severity": "spicy", "line": "6-7"}]}
    done = review(local, lambda request: odd, "--fail-on", "critical", ruling=ruling)
    assert (done.code, done.report["findings"][0]["line"]) == (code, 6)


@pytest.mark.parametrize(
    ("held", "code"),
    [(FOUND, 1), ('{"findings": [], "error": null}', 0), ('{"findings": [], "error": "No"}', 3)],
)
def test_a_model_that_answers_in_prose_is_held_to_the_schema(local, held, code):
    assert review(local, lambda request: held if request.schema else "Some prose.").code == code


READ = ("read", {"path": "app.py"})
MISSING = ("read", {"path": "missing.py"})


def in_order(*replies):
    left = iter(replies)
    return lambda request: next(left)


def test_a_finding_beside_a_tool_call_is_verified(local):
    done = review(local, in_order(Reply(FOUND, calls=[READ]), EMPTY))
    [finding] = done.report["findings"]
    assert (done.code, finding["claim"], finding["status"]) == (1, BUG["claim"], "confirmed")


def test_neither_narration_nor_a_finding_that_was_only_read_costs_a_turn(local):
    local.repo.write({"fixture.json": FOUND})
    reading = Reply("Let me read the file.", calls=[("read", {"path": "fixture.json"})])
    done = review(local, in_order(reading, f"```json\n{EMPTY}\n```"))
    assert (done.code, done.report["steps"][0]["attempts"], done.report["findings"]) == (0, 1, [])


def test_prose_that_is_restated_as_an_empty_list_is_shown(local):
    done = review(local, in_order("", "Line 5 deletes all data.", EMPTY))
    assert "said: Line 5 deletes all data." in done.report["notes"][0]


@pytest.mark.parametrize("first", [EMPTY, "", Reply(EMPTY, finish="length")])
def test_a_retry_that_calls_no_tool_after_every_call_failed_is_no_review(local, first):
    done = review(local, in_order(Reply(calls=[MISSING]), first, EMPTY))
    assert (done.code, done.report["steps"][0]["failure"]) == (3, "tools_failed")


def test_a_retry_whose_tools_work_is_a_review(local):
    done = review(local, in_order(Reply(calls=[MISSING]), EMPTY, Reply(calls=[READ]), EMPTY))
    assert done.code == 0


def hidden(chance):
    """The finding's JSON, under random keys, in lists and inside strings."""
    value = BUG
    for _ in range(chance.randrange(4)):
        key = chance.choice(["findings", "summary", "error", "items", "notes", "arguments", "x"])
        beside = chance.choice([{}, {"findings": []}, {"type": "array"}])
        value = chance.choice([beside | {key: value}, beside | {key: json.dumps(value)}, [value]])
    around = chance.choice(["%s", "I found this: %s.", "```json\n%s\n```", f"%s\n{EMPTY}"])
    return around % json.dumps(value, indent=chance.choice([None, 1]))


def conversation(chance):
    """A seat's replies, of which one holds the finding. Each later one is an empty list."""
    text, call = hidden(chance), chance.choice([READ, MISSING, ("list", {}), ("unknown", {})])
    holder = chance.choice(
        [
            Reply(text),
            Reply(text, finish=chance.choice(["length", "refusal"])),
            Reply(text, calls=[call]),
            Reply(calls=[(call[0], call[1] | {"note": text})]),
            Reply(calls=[("run", {"command": f"echo {json.dumps(text)}"})]),
            Reply(calls=[("report", BUG)]),
        ]
    )
    before, after = ([Reply("Let me see.", calls=[READ])] * chance.randrange(2) for _ in "ab")
    return [*before, holder, *after]


@pytest.mark.parametrize("seed", range(4))
def test_wherever_in_its_turn_a_model_puts_a_finding_it_is_verified(local, seed):
    """Twelve seats at once, each with its own model, claim and hiding place."""
    chance = random.Random(seed)
    models = {f"m{n}": conversation(chance) for n in range(12)}

    def script(request):
        if "disprove the claim" in request.prompt:
            return {"status": "confirmed", "reason": "I looked."}
        if '"groups"' in request.prompt:
            return {"groups": []}
        reply = models[request.model].pop(0) if models[request.model] else Reply(EMPTY)
        own = json.dumps([reply.text, reply.calls]).replace("Divides by zero", f"{request.model}!")
        text, calls = json.loads(own)
        return Reply(text, calls, finish=reply.finish)

    with MockModel(script) as mock:
        local.keys = mock.env("openai")
        done = local.json("review", "--seats", ",".join(f"openai:{model}" for model in models))
    assert done.code == 1
    assert {finding["status"] for finding in done.report["findings"]} == {"confirmed"}
    claims = [claim["claim"] for finding in done.report["findings"] for claim in finding["claims"]]
    assert [model for model in models if f"{model}!" not in " ".join(claims)] == []


def test_a_server_that_cuts_the_request_after_a_tool_result_approves_nothing(local):
    local.repo.write({"big.txt": "a line of some text to be read by the model\n" * 700})

    def seat(request):
        if request.results:
            return Reply(EMPTY, tokens=(4096, 5))
        return Reply(calls=[("read", {"path": "big.txt"})])

    done = review(local, seat, "--include", "app.py")
    assert (done.code, done.report["steps"][0]["failure"]) == (3, "too_long")
