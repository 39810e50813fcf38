"""The built-in agent and the gateway, against what small servers really do."""

import json

import pytest

from moot_orchestrator.engine.replies.names import reference
from moot_orchestrator.engine.replies.parsing import parse
from moot_orchestrator.flows.common.replies import Review
from moot_worker.agents.builtin.model_requests import portable
from tests.integration.test_builtin_agent import DONE, MODELS, calling
from tests.integration.test_gateway import ASK, CHAT, gateway
from tests.support import mock_model
from tests.support.mock_model import MockModel, Reply
from tests.support.programs import ask, plant

REVIEW = {"schema": Review.model_json_schema(), "reply": reference(Review)}
READ = ("read", {"path": "big.py"})
BIG = "total = price * count + 1000  # a line\n" * 750
LLAMA = "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it"


@pytest.fixture
def repo(tmp_path):
    return plant(tmp_path / "repo", {"big.py": BIG})


def served(script, workdir=None, agent=(), **more):
    with MockModel(script) as mock:
        local = {"model": "qwen3", "base_url": mock.url + "/v1"} | dict(agent)
        return ask(local, workdir, **REVIEW | more), mock.requests


def hosted(model, script, workdir=None, **more):
    with MockModel(script) as mock:
        return ask({"model": model}, workdir, mock.env(), **REVIEW | more), mock.requests


@pytest.mark.parametrize("model", MODELS[:4])
def test_a_request_without_tools_carries_the_schema_without_its_large_bounds(model):
    output, [request] = hosted(model, lambda request: DONE)
    assert (output.failure, output.text) == (None, DONE)
    assert set(request.schema["properties"]) == {"findings", "summary", "error"}
    assert "20000" not in str(request.schema)
    assert "maxItems" not in str(request.schema)


def test_a_model_without_structured_output_is_asked_plainly():
    output, [request] = hosted(MODELS[4], lambda request: DONE)
    assert (output.failure, request.schema) == (None, None)


def test_fields_keep_their_names_and_free_keys_get_no_schema():
    named = {"pattern": {"type": "string", "pattern": "a"}, "maxItems": {"type": "integer"}}
    sent = portable({"type": "object", "properties": named})["properties"]
    assert (sent["pattern"], sent["maxItems"]) == ({"type": "string"}, {"type": "integer"})
    assert portable({"type": "object", "properties": {"scores": {"type": "object"}}}) is None


@pytest.mark.parametrize("status", [400, 422, 500])
def test_a_server_that_rejects_the_schema_is_asked_without_it(status):
    output, requests = served(lambda request: Reply(status=status) if request.schema else DONE)
    assert (output.failure, output.text, len(requests)) == (None, DONE, 2)


@pytest.mark.parametrize("model", MODELS[:4])
def test_a_retry_keeps_its_tools_and_then_has_prose_restated_under_the_schema(model, repo):
    def script(request):
        if request.schema:
            return DONE
        return "Looks fine." if request.results else Reply(calls=[READ])

    output, requests = hosted(model, script, repo, last_failure="invalid")
    offered = [(bool(request.tools), bool(request.schema)) for request in requests]
    assert offered == [(True, False), (True, False), (False, True)]
    assert (output.failure, output.usage.tokens) == (None, 360)
    assert parse(output.text, Review, "The prompt")[1] == {"findings": []}
    assert output.transcript.count("[call read]") == 1


def test_restating_loses_no_finding(repo):
    draft = '{"findings": [{"claim": "A bug"}, {"claim": '
    output, _ = served(lambda r: DONE if r.schema else draft, repo, last_failure="invalid")
    assert [said.claim for said in parse(output.text, Review, "The prompt")[0].findings] == [
        "A bug"
    ]


@pytest.mark.parametrize("text", [DONE, '{"name": "read", "arguments": {"path": "big.py"}}'])
def test_neither_a_valid_reply_nor_a_printed_call_is_restated(text, repo):
    output, requests = served(lambda request: text, repo, last_failure="invalid")
    assert (output.text, len(requests)) == (text, 1)


def test_tool_arguments_may_come_as_an_object(repo, monkeypatch):
    def chat(request, reply):
        whole, events = mock_model.chat(request, reply)
        for call in whole["choices"][0]["message"].get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
            del call["id"], call["type"]
        return whole, events

    monkeypatch.setitem(mock_model.WRITERS, "chat", chat)
    output, requests = served(calling(READ), repo)
    assert output.failure is None
    assert requests[1].results[0].startswith("1\ttotal")


@pytest.mark.parametrize("reply", [Reply(LLAMA, status=400), Reply(LLAMA, status=500)])
def test_llama_cpp_says_too_long_in_its_own_words(reply):
    output, requests = served(lambda request: reply)
    assert (output.failure, len(requests)) == ("too_long", 1)


COUNTS = [
    (1500, 4096, "too_long"),
    (1500, 5000, "too_long"),
    (9000, 12_000, "too_long"),
    (900, 300, "too_long"),
    (1500, 13_000, None),
    (0, 0, None),
]
"""The server's count before and after a result of 30,000 characters."""


@pytest.mark.parametrize(("first", "later", "failure"), COUNTS)
def test_a_server_that_cuts_a_later_request_gives_no_review(first, later, failure, repo):
    def script(request):
        if request.results:
            return Reply(DONE, tokens=(later, 5))
        return Reply(calls=[READ], tokens=(first, 5))

    assert served(script, repo)[0].failure == failure


@pytest.mark.parametrize(("first", "later", "failure"), COUNTS)
def test_the_gateway_sees_such_a_cut_and_no_later_answer_undoes_it(first, later, failure):
    longer = ASK | {"messages": [*ASK["messages"], {"role": "tool", "content": BIG}]}
    title = ASK | {"messages": [{"role": "user", "content": "Name this session"}]}
    replies = (Reply(DONE, tokens=(count, 5)) for count in (first, 20, later, 20))
    with MockModel(lambda request: next(replies)) as mock, gateway(mock.url) as (proxy, client):
        for body in (ASK, title, longer, title):
            client.post(CHAT, json=body)
    assert (proxy.fault[0], proxy.gave_up.is_set()) == (failure, bool(failure))


def counting(request):
    """A model that reads for as long as it may, two calls at a time."""
    tokens = (len(request.prompt + "".join(request.results)) // 2, 5)
    return Reply(calls=[READ] * 2, tokens=tokens) if request.tools else Reply(DONE, tokens=tokens)


def test_tool_results_are_fitted_to_the_window(repo):
    output, requests = served(counting, repo, {"context_tokens": 4096})
    assert (output.failure, output.text) == (None, DONE)
    assert "its window was full" in output.detail
    assert "[More follows" in requests[-1].results[0]
    assert counting(requests[-1]).tokens[0] < 3300


def test_a_prompt_that_leaves_no_room_for_a_result_is_too_long(repo):
    output, _ = served(counting, repo, {"context_tokens": 4096}, prompt="word " * 1250)
    assert output.failure == "too_long"
