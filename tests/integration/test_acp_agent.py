"""The client's rules, against an agent that asks for everything. Real agents are tested too."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.programs import ask, plant

AGENT = """
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def update(kind, /, **fields):
    fields["sessionUpdate"] = kind
    send(method="session/update", params={"sessionId": "s", "update": fields})

def permitted(kind):
    answers = "allow_always", "allow_once", "reject_once"
    options = [{"optionId": k, "name": k, "kind": k} for k in answers]
    update("tool_call", toolCallId=kind, title=kind, kind=kind)
    call = {"sessionId": "s", "toolCall": {"toolCallId": kind}, "options": options}
    send(id=kind, method="session/request_permission", params=call)
    allowed = json.loads(input())["result"]["outcome"]["optionId"] == "allow_once"
    update("tool_call_update", toolCallId=kind, status="completed" if allowed else "failed")
    return allowed

for line in sys.stdin:
    request = json.loads(line)
    result = {"protocolVersion": 1, "sessionId": "s"}
    if request["method"] == "session/prompt":
        stop, *kinds = request["params"]["prompt"][0]["text"].split()
        if stop == "exit":
            sys.exit("gone")
        update("agent_message_chunk", content={"type": "text", "text": "Let me see."})
        allowed = [kind for kind in kinds if permitted(kind)]
        send(id="file", method="fs/read_text_file", params={"sessionId": "s", "path": __file__})
        assert "error" in json.loads(input())
        update("agent_message_chunk", content={"type": "text", "text": " ".join(allowed)})
        result = {"stopReason": stop}
    send(id=request["id"], result=result)
"""
EVERYTHING = "end_turn read search edit delete execute fetch other"


@pytest.fixture
def agent(tmp_path):
    script = plant(tmp_path, {"agent.py": AGENT}) / "agent.py"
    return {"kind": "acp", "command": [sys.executable, str(script)], "mounts": [script]}


def test_reads_are_allowed_and_an_author_may_also_edit(agent):
    output = ask(agent, prompt=EVERYTHING, effort="high")
    assert (output.failure, output.text) == (None, "read search")
    assert "effort cannot be set" in output.detail
    assert ask(agent, prompt=EVERYTHING, writable=True).text == "read search edit delete"


@pytest.mark.parametrize(
    ("prompt", "failure"),
    [
        ("max_tokens read", "cut_off"),
        ("refusal read", "refused"),
        ("end_turn execute", "blank"),
        ("nonsense read", "crashed"),
    ],
)
def test_a_session_that_ends_badly_fails(agent, prompt, failure):
    assert ask(agent, prompt=prompt).failure == failure


def test_an_agent_that_dies_fails_with_its_last_words(agent):
    output = ask(agent, prompt="exit")
    assert output.failure == "crashed"
    assert "gone" in output.detail


def test_an_agent_that_never_answers_times_out():
    assert ask({"kind": "acp", "command": ["sleep", "600"]}, seconds=1).failure == "timed_out"


def test_a_model_that_the_agent_does_not_offer_is_not_replaced_silently(agent):
    assert ask(agent | {"model": "large"}, prompt=EVERYTHING).failure == "rejected"


def test_the_users_acpx_agents_are_found_by_name(agent):
    config = json.dumps({"agents": {"Mine": {"command": " ".join(agent.pop("command"))}}})
    plant(Path.home(), {".acpx/config.json": "\ufeff" + config})
    assert ask(agent | {"program": "mine"}, prompt="end_turn read").text == "read"
    plant(Path.home(), {".acpx/config.json": "{"})
    assert "config.json" in ask(agent | {"program": "mine"}).detail
