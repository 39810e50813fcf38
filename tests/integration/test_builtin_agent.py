import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import mock_model
from tests.support.mock_model import MockModel, Reply
from tests.support.programs import ask, plant

GPT = {"model": "openai:gpt-5.5"}
MODELS = [
    "openai:gpt-5.5",
    "anthropic:claude-opus-4-7",
    "google:gemini-3.1-pro-preview",
    "openrouter:openai/gpt-5.5",
    "deepseek:deepseek-v4-pro",
]
DONE = '{"findings": []}'


@pytest.fixture
def repo(tmp_path):
    return plant(tmp_path / "repo", {"app.py": "one\ntwo\n", "lib/util.py": "needle\n"})


def calling(*calls):
    """A model that makes these calls, one at a time, and then answers."""

    def script(request):
        done = len(request.results)
        return Reply(calls=[calls[done]]) if done < len(calls) else DONE

    return script


def turn(script, workdir=None, agent=GPT, **more):
    with MockModel(script) as mock:
        return ask(agent, workdir, mock.env(), **more), mock.requests


@pytest.mark.parametrize("model", MODELS)
def test_each_provider_gets_its_model_effort_and_key_and_reads_a_file(model, repo):
    script = calling(("read", {"path": "app.py"}))
    output, requests = turn(script, repo, {"model": model}, effort="high")
    provider, name = model.split(":")
    assert (output.failure, output.detail, output.text) == (None, "", DONE)
    assert {(r.model, r.effort, r.key) for r in requests} == {
        (name, "high", f"dummy-{provider}-key")
    }
    assert requests[0].tools == ["read", "search", "list", "run"]
    assert requests[1].results == ["1\tone\n2\ttwo"]
    assert (output.usage.input_tokens, output.usage.output_tokens) == (200, 40)
    assert output.usage.cost_usd > 0
    assert [read.path for read in output.reads] == ["app.py"]
    assert "[call read]" in output.transcript


def test_anthropic_is_asked_to_cache_and_openai_not_to_store(repo):
    _, [request] = turn(lambda request: DONE, repo, {"model": MODELS[1]})
    assert "cache_control" in str(request.body)
    _, [request] = turn(lambda request: DONE, repo)
    assert request.body["store"] is False


def test_a_base_url_gets_the_whole_model_name_and_nothing_of_an_openai_account():
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        os.environ[f"OPENAI_{name}"] = "private"
    os.environ["OPENAI_CUSTOM_HEADERS"] = "X-Token: private"
    with MockModel() as mock:
        local = {"model": "openai:local", "base_url": mock.url + "/v1"}
        output = ask(local, effort="high", no_net=True)
        ask(local | {"key_env": "MINE"}, keys={"MINE": "my-key\r\n"})
    bare, keyed = mock.requests
    assert (bare.api, bare.model, bare.key, bare.tools) == ("chat", "openai:local", "", [])
    assert keyed.key == "my-key"
    assert "private" not in str([bare.headers, keyed.headers])
    assert (output.failure, output.usage.cost_usd, output.usage.tokens) == (None, None, 120)
    assert "effort cannot be set" in output.detail


def test_no_net_calls_no_provider():
    output, requests = turn(lambda request: DONE, no_net=True)
    assert (output.failure, requests, output.usage.cost_usd) == ("unconfigured", [], 0)


def own_server(script, workdir=None, prompt="Review this.", **agent):
    with MockModel(script) as mock:
        agent |= {"model": "qwen3", "base_url": mock.url + "/v1"}
        return ask(agent, workdir, prompt=prompt, effort="high"), mock.requests


@pytest.mark.parametrize("more", [{}, {"usage": {"prompt_tokens": 7}}])
def test_a_server_may_answer_with_nothing_but_the_message(more, monkeypatch):
    bare = {"choices": [{"message": {"role": "assistant", "content": DONE}}]} | more
    monkeypatch.setitem(mock_model.WRITERS, "chat", lambda request, reply: (bare, []))
    output, _ = own_server(lambda request: DONE)
    assert (output.failure, output.text, output.usage.cost_usd) == (None, DONE, None)


def test_a_reply_that_is_no_completion_is_shown_and_its_cost_is_unknown(monkeypatch):
    error = {"error": "Unexpected endpoint"}
    monkeypatch.setitem(mock_model.WRITERS, "chat", lambda request, reply: (error, []))
    output, _ = own_server(lambda request: DONE)
    assert (output.failure, output.usage.cost_usd) == ("invalid", None)
    assert "Unexpected endpoint" in output.detail


@pytest.mark.parametrize(("status", "remedy"), [(401, "no key was sent"), (404, "ends in /v1")])
def test_a_servers_refusal_comes_with_its_remedy(status, remedy):
    assert remedy in own_server(lambda request: Reply(status=status))[0].detail


def test_a_server_without_tools_is_told_of_the_remedy_and_then_gets_a_plain_request(repo):
    def script(request):
        return Reply("qwen3 does not support tools", status=400) if request.tools else DONE

    assert "max_tool_calls = 0" in own_server(script, repo)[0].detail
    output, [request] = own_server(script, repo, max_tool_calls=0)
    assert (output.failure, request.body["stream"]) == (None, False)
    assert set(request.body) == {"model", "messages", "stream"}


@pytest.mark.parametrize(
    ("read", "failure"),
    [(2051, "too_long"), (4095, "too_long"), (1500, "too_long"), (8192, None), (0, None)],
)
def test_a_server_that_cuts_the_prompt_to_its_window_gives_no_review(read, failure):
    output, _ = own_server(lambda request: Reply(DONE, tokens=(read, 5)), prompt="+ab\n" * 8000)
    assert output.failure == failure


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Reply(DONE, finish="length"), "cut_off"),
        (Reply(finish="length"), "cut_off"),
        (Reply(DONE, finish="refusal"), "refused"),
        (Reply(finish="refusal"), "refused"),
        (Reply(), "blank"),
        (Reply("bad key", status=401), "unauthorized"),
        (Reply("no such model", status=404), "rejected"),
    ],
)
def test_a_failure_has_its_name_and_is_not_paid_for_again(model, reply, failure):
    output, requests = turn(lambda request: reply, agent={"model": model})
    assert (output.failure, len(requests)) == (failure, 1), output.detail
    assert output.usage.tokens == (120 if reply.status == 200 else 0)


@pytest.mark.parametrize(
    ("model", "reply", "failure"),
    [
        (MODELS[0], Reply(status=429, code="insufficient_quota"), "quota"),
        (MODELS[0], Reply(status=400, code="cyber_policy"), "refused"),
        (MODELS[0], Reply(status=400, code="invalid_prompt"), "refused"),
        (MODELS[0], Reply(status=400, code="context_length_exceeded"), "too_long"),
        (MODELS[1], Reply("Your credit balance is too low to access", status=400), "quota"),
        (MODELS[1], Reply("prompt is too long: 300000 tokens > 200000", status=400), "too_long"),
        (MODELS[2], Reply("GenerateRequestsPerDayPerProject", status=429), "quota"),
        (MODELS[2], Reply("API key not valid.", status=400), "unauthorized"),
        (MODELS[3], Reply("Insufficient credits", status=402), "quota"),
        (MODELS[4], Reply("Insufficient Balance", status=402), "quota"),
    ],
)
def test_key_quota_and_window_errors_fail_at_once(model, reply, failure):
    output, requests = turn(lambda request: reply, agent={"model": model})
    assert (output.failure, len(requests)) == (failure, 1), output.detail


def test_a_key_that_the_server_repeats_is_hidden():
    output, _ = turn(lambda request: Reply(f"Wrong key {request.key}.", status=401))
    assert output.detail == "HTTP 401: Wrong key [key]; check OPENAI_API_KEY"


@pytest.mark.parametrize("model", MODELS[:3])
def test_a_rate_limit_is_waited_out_and_passed_on(model):
    wait = {"retry-after": "0"}
    replies = iter([Reply(status=429, headers=wait), Reply(status=503, headers=wait), DONE])
    waits = []
    limits = {"throttled": waits.append}
    output, _ = turn(lambda request: next(replies), agent={"model": model}, limits=limits)
    assert (output.failure, output.text, waits) == (None, DONE, [0])


@pytest.mark.parametrize(
    ("model", "status", "code"),
    [(MODELS[0], 429, ""), (MODELS[3], 402, "in_flight_budget_exhausted")],
)
def test_a_passing_refusal_is_retried_without_losing_the_conversation(model, status, code, repo):
    refusals = [Reply(status=status, code=code, headers={"retry-after": "0"})] * 6
    reading = calling(("read", {"path": "app.py"}))

    def script(request):
        return refusals.pop() if request.results and refusals else reading(request)

    output, requests = turn(script, repo, {"model": model})
    assert (output.failure, output.usage.input_tokens) == (None, 200)
    assert [len(request.results) for request in requests] == [0] + [1] * 7


def test_a_rate_limit_that_outlasts_the_turn_ends_it_at_once():
    limited = Reply("Slow down", status=429, headers={"retry-after": "3600"})
    output, requests = turn(lambda request: limited)
    assert (output.failure, len(requests), output.usage.cost_usd) == ("unavailable", 1, 0)
    assert "Slow down" in output.detail


def test_a_provider_that_stays_down_is_unavailable():
    output, requests = turn(lambda request: Reply(status=500, headers={"retry-after": "0"}))
    assert (output.failure, len(requests)) == ("unavailable", 5)


def test_a_stop_ends_the_wait_and_keeps_what_was_spent(repo):
    stop = threading.Event()

    def script(request):
        if not request.results:
            return Reply(calls=[("list", {})])
        stop.set()
        return Reply(DONE, delay=600)

    output, _ = turn(script, repo, stop=stop)
    assert (output.failure, output.usage.tokens, output.usage.cost_usd) == ("stopped", 120, None)
    assert output.usage.priced_usd > 0
    assert "app.py" in output.transcript


@pytest.mark.parametrize(
    "reply", [Reply(DONE, delay=600), Reply(calls=[("run", {"command": "sleep 600"})])]
)
def test_the_deadline_ends_a_slow_model_or_tool(reply, repo):
    assert turn(lambda request: reply, repo, seconds=1)[0].failure == "timed_out"


@pytest.mark.parametrize(
    "call",
    [("read", {"path": "gone"}), ("read", {"file": 1}), ("read", {"path": "\0"}), ("fetch", {})],
)
def test_an_answer_after_only_failed_calls_is_a_failure(call, repo):
    assert turn(calling(call), repo)[0].failure == "tools_failed"


@pytest.mark.parametrize("model", MODELS)
def test_at_the_tool_limit_the_model_is_made_to_answer(model, repo):
    def script(request):
        return Reply(calls=[("list", {})] * 2) if request.tools else DONE

    output, requests = turn(script, repo, {"model": model, "max_tool_calls": 3})
    assert (output.failure, output.text, len(output.reads)) == (None, DONE, 1)
    assert "max_tool_calls = 3" in output.detail
    assert ["app.py" in result for result in requests[-1].results] == [True, True, True, False]


def test_a_model_that_ignores_the_tool_limit_is_cut_off(repo):
    output, _ = turn(lambda request: Reply(calls=[("list", {})]), repo, GPT | {"max_tool_calls": 1})
    assert output.failure == "cut_off"


def test_tools_search_list_and_share_their_scratch_space(repo):
    output, requests = turn(
        calling(
            ("search", {"pattern": "ne+dle"}),
            ("list", {"name": "u*.py"}),
            ("run", {"command": "echo kept > ~/note; echo x > app.py"}),
            ("run", {"command": "cat ~/note; env"}),
        ),
        repo,
    )
    found, listed, refused, kept = requests[-1].results
    assert (output.failure, found, listed) == (None, "lib/util.py:1:needle", "lib/util.py")
    assert "Read-only" in refused
    assert kept.startswith("kept\n")
    assert "dummy" not in kept


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "shift_jis", "euc_jp", "utf-8"])
def test_read_and_search_show_text_in_any_encoding(repo, encoding):
    text = "// 設定ファイルを読み込む\nneedle();"
    (repo / "a.c").write_bytes(text.encode(encoding))
    (repo / "nul.py").write_bytes(b"# \0\n\nneedle('Gr\xf6\xdfe')\n")
    calls = [("search", {"pattern": pattern}) for pattern in ("ne+dle", "設定", "absent", "(")]
    calls += [("read", {"path": "a.c"}), ("search", {"pattern": "needle", "path": "a.c"})]
    _, requests = turn(calling(*calls), repo)
    found, japanese, absent, invalid, read, one = requests[-1].results
    expected = ["a.c:2:needle();", "lib/util.py:1:needle", "nul.py:3:needle('Größe')"]
    assert sorted(found.split("\n")) == expected
    assert (japanese, absent) == ("a.c:1:// 設定ファイルを読み込む", "[No match.]")
    assert "grep" in invalid
    assert (read, one) == ("1\t// 設定ファイルを読み込む\n2\tneedle();", expected[0])


@pytest.mark.parametrize(
    ("command", "code"), [("no-such-program", 127), ("./app.py", 126), ("no-such | head", 0)]
)
def test_a_command_that_cannot_run_is_a_failed_call_whose_output_is_shown(repo, command, code):
    output, requests = turn(calling(("run", {"command": command})), repo)
    assert f"[exit {code}]" in requests[1].results[0]
    assert output.failure


def test_clipped_results_say_so(repo):
    plant(repo, {"long.txt": "line\n" * 9000, "wide.txt": "w" * 99_000})
    calls = [("read", {"path": "long.txt"}), ("read", {"path": "wide.txt"})]
    calls += [("search", {"pattern": "line"}), ("run", {"command": "yes"})]
    results = turn(calling(*calls), repo)[1][-1].results
    assert all(
        re.search(r"\[(Clipped|More)", result) and len(result) < 41_000 for result in results
    )
    assert results[0].endswith("800\tline\n[More follows. Read on with start=801.]")


def test_without_a_sandbox_nothing_runs_and_tools_stay_in_the_workdir(repo):
    plant(repo.parent, {"secret": "canary"})
    (repo / "link").symlink_to(repo.parent)
    calls = [("read", {"path": p}) for p in ("../secret", "link/secret", f"{repo.parent}/secret")]
    calls += [("search", {"pattern": "canar.", "path": path}) for path in (".", "link", "..")]
    calls += [("write", {"path": "link/secret", "content": ""}), ("list", {"path": ".."})]
    _, requests = turn(calling(*calls), repo, sandbox="none", writable=True)
    assert requests[0].tools == ["read", "search", "list", "edit", "write"]
    assert [("outside" in result) for result in requests[-1].results].count(False) == 1
    assert "canary" not in str(requests[-1].results)
    assert (repo.parent / "secret").read_text() == "canary"


def test_an_author_edits_and_writes_and_keeps_line_endings(repo):
    plant(repo, {"dos.txt": "a\r\nb\r\nc\r\n"})
    script = calling(
        ("edit", {"path": "dos.txt", "old": "a\nb", "new": "x\ny"}),
        ("edit", {"path": "app.py", "old": "o", "new": "0"}),
        ("write", {"path": "new/-f.txt", "content": "é"}),
    )
    _, requests = turn(script, repo, writable=True)
    assert (repo / "dos.txt").read_bytes() == b"x\r\ny\r\nc\r\n"
    assert "occurs 2 times" in requests[-1].results[1]
    assert (repo / "new/-f.txt").read_text() == "é"


def test_turns_on_many_threads_keep_their_own_replies():
    with MockModel(lambda request: request.prompt) as mock, ThreadPoolExecutor(15) as pool:

        def one(number):
            return ask({"model": MODELS[number % 5]}, keys=mock.env(), prompt=str(number))

        outputs = list(pool.map(one, range(15)))
    assert [output.text for output in outputs] == [str(number) for number in range(15)]


def test_checking_agents_imports_no_heavy_library():
    code = """
import sys
from moot_orchestrator.config.schema import AGENT_KINDS, AgentConfig
from moot_worker import agents
for kind in AGENT_KINDS:
    command = () if kind == "api" else ("true",)
    agents.load(kind).problem(AgentConfig(kind=kind, model="openai:m", command=command), {})
print(sorted({"pydantic_ai", "httpx2", "acp"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_whole_guidance_is_a_file_for_an_agent_with_tools_and_text_for_one_without(repo):
    given, path = {"guidance": {"AGENTS.md": "Pay once."}}, "/moot/files/guidance.md"
    script = calling(("read", {"path": path}), ("run", {"command": f"cat {path}"}))
    _, requests = turn(script, repo, **given)
    assert path in requests[0].prompt
    assert "Pay once." not in requests[0].prompt
    assert ["Pay once." in result for result in requests[-1].results] == [True, True]
    _, [request] = turn(calling(), **given)
    assert "Pay once." in request.prompt
    command = {"kind": "command", "command": ["sh", "-c", "cat $(grep -o '/[a-z/]*guidance.md')"]}
    assert "Pay once." in ask(command, repo, **given).text
