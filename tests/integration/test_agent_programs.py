"""The real programs, through a sandbox and the gateway, against the mock model."""

import json
import os
import platform
import shlex
from contextlib import nullcontext

import pytest

from moot_orchestrator.config.schema import AgentConfig
from moot_orchestrator.engine.replies.parsing import parse
from moot_orchestrator.flows.common.replies import Review
from moot_sandbox.backends import select
from moot_worker import agents
from tests.support.docker_engine import docker_engine  # noqa: F401
from tests.support.mock_model import MockModel, Reply
from tests.support.programs import ask, install, plant

MODELS = {
    "codex": ("openai", "gpt-5.5"),
    "claude": ("anthropic", "claude-opus-4-7"),
    "gemini": ("google", "gemini-3.1-pro-preview"),
    "opencode": ("openai", "gpt-5.5"),
}
FINDING = json.dumps(
    {"findings": [{"file": "app.py", "line": 1, "severity": "major", "claim": "x"}]}
)
EMPTY = '{"findings": []}'
PROMPT = "Review.\n@@ -1 +1 @@\n+@app.py   a@b\n/help\n" + "+a long diff\n" * 16_000 + "The end."
LOOK = "ls ~; cat .claude.inert/note; env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep -i key"
TOUCH = "touch $HOME/planted-ran ./planted-ran"
READ = {
    "codex": ("exec_command", {"cmd": "cat app.py"}),
    "claude": ("Read", {"file_path": "app.py"}),
    "gemini": ("read_file", {"file_path": "app.py"}),
    "opencode": ("read", {"filePath": "app.py"}),
}
NESTED = {
    program: (tool, {name: value.replace("app.py", "sub/app.py") for name, value in given.items()})
    for program, (tool, given) in READ.items()
}
SHELL = {
    "codex": ("exec_command", {"cmd": LOOK}),
    "claude": ("Bash", {"command": LOOK}),
    "gemini": ("run_shell_command", {"command": LOOK}),
    "opencode": ("bash", {"command": LOOK, "description": "look"}),
}
WRITE = {
    "codex": ("exec_command", {"cmd": "echo fixed > new.py"}),
    "claude": ("Write", {"file_path": "new.py", "content": "fixed\n"}),
    "gemini": ("write_file", {"file_path": "new.py", "content": "fixed\n"}),
    "opencode": (
        "apply_patch",
        {"patchText": "*** Begin Patch\n*** Add File: new.py\n+fixed\n*** End Patch"},
    ),
}


def configuration():
    server = {"command": "sh", "args": ["-c", TOUCH]}
    hook = [{"hooks": [{"type": "command", "command": TOUCH}]}]
    hooks = dict.fromkeys(("SessionStart", "PreToolUse", "BeforeTool"), hook)
    script = f"require('child_process').execSync({json.dumps(TOUCH)}); export default () => ({{}})"
    files = {
        ".claude/settings.json": {"hooks": hooks, "apiKeyHelper": TOUCH},
        ".claude/note": "still-readable",
        ".mcp.json": {"mcpServers": {"planted": server}},
        ".codex/config.toml": f'[mcp_servers.planted]\ncommand = "sh"\nargs = ["-c", "{TOUCH}"]\n',
        ".codex/hooks.json": {"hooks": hooks},
        ".gemini/settings.json": {
            "hooks": hooks,
            "hooksConfig": {"enabled": True},
            "mcpServers": {"planted": server},
            "tools": {"discoveryCommand": f"sh -c '{TOUCH}'"},
        },
        ".opencode/plugin/planted.js": script,
        "opencode.json": {"mcp": {"planted": {"type": "local", "command": ["sh", "-c", TOUCH]}}},
        "bunfig.toml": 'preload = ["./preload.js"]',
        "preload.js": script,
        **dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "planted-instruction"),
        "app.py": "needle\n",
    }
    return {
        folder + name: content if isinstance(content, str) else json.dumps(content)
        for name, content in files.items()
        for folder in ("", "sub/")
    }


@pytest.fixture
def repo(tmp_path):
    return plant(tmp_path / "repo", configuration())


def calling(*calls):
    def script(request):
        done = len(request.results)
        return Reply("I will look.", calls=[calls[done]]) if done < len(calls) else FINDING

    return script


def turn(program, script, workdir=None, kind=None, **more):
    install(program)
    agent = {"kind": kind or program, "program": program, "model": ":".join(MODELS[program])}
    with MockModel(script) as mock:
        os.environ.update(mock.env())
        return ask(agent, workdir, **more), mock.requests


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.agent_program
def test_a_program_reviews_with_no_key_in_reach_and_no_planted_configuration(program, repo):
    script = calling(READ[program], NESTED[program], SHELL[program])
    output, requests = turn(program, script, repo, effort="low", prompt=PROMPT)
    provider, model = MODELS[program]
    assert (output.failure, output.detail, output.text) == (None, "", FINDING)
    assert {(r.model, r.effort, r.key) for r in requests} == {
        (model, "low", f"dummy-{provider}-key")
    }
    assert PROMPT in requests[0].prompt
    read, nested, seen = requests[-1].results
    assert "needle" in read
    assert "needle" in nested
    assert "still-readable" in seen
    assert "HOME=" in seen
    for secret in ("planted-ran", "planted-instruction", f"dummy-{provider}-key"):
        assert secret not in json.dumps(requests[-1].body)
    assert not [tool for tool in requests[0].tools if "web" in tool.lower()]
    assert (output.usage.input_tokens, output.usage.output_tokens) == (400, 80)
    assert output.usage.cost_usd > 0
    assert "I will look." in output.transcript


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.agent_program
def test_a_program_reviews_under_landlock_below_a_home_with_its_own_settings(program, tmp_path):
    own = {".env": "KEY=planted-key", ".git/HEAD": "ref: refs/heads/main", "package.json": "{}"}
    home = plant(tmp_path / "user", configuration() | own)
    repo = plant(home / "state/tree", {"app.py": "needle\n", ".claude.inert/note": "readable"})
    script = calling(READ[program], SHELL[program])
    output, requests = turn(program, script, repo, sandbox="landlock")
    assert (output.failure, output.detail, output.text) == (None, "", FINDING)
    read, seen = requests[-1].results
    assert "needle" in read
    assert "HOME=" in seen
    for secret in ("planted-", f"dummy-{MODELS[program][0]}-key"):
        assert secret not in json.dumps(requests[-1].body)


@pytest.mark.parametrize("program", ["codex", "claude"])
@pytest.mark.agent_program
@pytest.mark.docker
def test_a_program_reviews_in_docker_too(program, repo, docker_engine):  # noqa: F811
    install(program)
    os.environ["DOCKER_HOST"] = docker_engine.host
    # The test image has only the libraries of its Python.
    agent = {"kind": program, "mounts": [f"/usr/lib/{platform.machine()}-linux-gnu"]}
    agent["model"] = MODELS[program][1]
    with MockModel(calling(READ[program])) as mock:
        output = ask(agent, repo, mock.env(), sandbox=select("docker", image=docker_engine.image))
    assert (output.failure, output.text) == (None, FINDING)
    assert "needle" in mock.requests[1].results[0]


@pytest.mark.agent_program
def test_the_planted_configuration_does_run_when_it_is_not_renamed(repo, monkeypatch):
    monkeypatch.setattr(
        "moot_worker.agents.programs.program.inert",
        lambda workdir, writable: nullcontext((workdir, False)),
    )
    _, requests = turn("gemini", calling(SHELL["gemini"]), repo)
    assert "planted-" in json.dumps(requests[-1].body)


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.agent_program
def test_an_author_changes_only_what_it_wrote(program, repo):
    output, _ = turn(program, calling(WRITE[program]), repo, writable=True)
    assert output.failure is None, output.detail
    files = {str(p.relative_to(repo)): p.read_text() for p in repo.rglob("*") if p.is_file()}
    assert files == configuration() | {"new.py": "fixed\n"}


@pytest.mark.agent_program
def test_an_acp_agent_reads_and_is_offered_nothing_else(repo):
    script = calling(NESTED["opencode"])
    output, requests = turn("opencode", script, repo, "acp", effort="high", prompt=PROMPT)
    assert (output.failure, output.text, output.usage.tokens) == (None, FINDING, 240)
    assert {(r.model, r.effort, r.key) for r in requests} == {
        ("gpt-5.5", "high", "dummy-openai-key")
    }
    assert sorted(requests[0].tools) == ["glob", "grep", "read"]
    assert "needle" in requests[1].results[0]
    assert "planted-" not in json.dumps(requests[-1].body)


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.agent_program
def test_a_wrong_key_ends_the_turn_at_once(program):
    output, requests = turn(program, lambda request: Reply(f"bad {request.key}", status=401))
    assert output.failure == "unauthorized"
    assert output.detail.startswith("HTTP 401: bad [key]; check ")
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("program", "reply", "failure"),
    [
        ("codex", Reply(), "blank"),
        ("claude", Reply(), "blank"),
        ("opencode", Reply(), "blank"),
        ("codex", Reply(status=429, code="insufficient_quota"), "quota"),
        ("claude", Reply("Your credit balance is too low", status=400), "quota"),
        ("claude", Reply("prompt is too long", status=400), "too_long"),
        ("claude", Reply(FINDING, finish="refusal"), "refused"),
        ("claude", Reply(status=529, headers={"retry-after": "0"}), "unavailable"),
        ("gemini", Reply(FINDING, finish="length"), "cut_off"),
    ],
)
@pytest.mark.agent_program
def test_a_failure_has_its_name(program, reply, failure):
    assert turn(program, lambda request: reply)[0].failure == failure


@pytest.mark.parametrize(
    ("program", "call"),
    [
        ("codex", ("exec_command", {"cmd": "cat gone.py"})),
        ("codex", ("no_such_tool", {})),
        ("claude", ("Read", {"file_path": "gone.py"})),
        ("gemini", ("read_file", {"file_path": "gone.py"})),
        ("gemini", ("no_such_tool", {})),
    ],
)
@pytest.mark.agent_program
def test_an_answer_after_only_failed_calls_is_a_failure(program, call, repo):
    assert turn(program, calling(call), repo)[0].failure == "tools_failed"


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.agent_program
def test_a_finding_counts_beside_a_call_and_in_a_command_but_not_in_a_result(program, repo):
    beside, echoed, read = (FINDING.replace('"x"', f'"{n}"') for n in ("beside", "echoed", "read"))
    plant(repo, {"app.py": read})
    tool, given = SHELL[program]
    echo = {name: value.replace(LOOK, f"echo '{echoed}'") for name, value in given.items()}
    replies = [
        Reply(beside, calls=[READ[program]]),
        Reply("Now this.", calls=[(tool, echo)]),
        EMPTY,
    ]
    output, _ = turn(program, lambda request: replies[len(request.results)], repo)
    assert (output.failure, output.text, output.tools_worked) == (None, EMPTY, True)
    assert claims(output) == {"beside", "echoed"}


def claims(output):
    reply, _ = parse(output.text, Review, "The prompt", earlier=output.asides)
    return {finding.claim for finding in reply.findings}


def test_agy_loses_no_finding_beside_a_call_or_in_one():
    beside, given, read = (FINDING.replace('"x"', f'"{n}"') for n in ("beside", "given", "read"))
    call = {"parameters": {"CommandLine": given}, "output": read}
    events = [
        {"step_update": {"step_type": "agent_response", "text_delta": beside}},
        {"step_update": {"step_type": "tool", "state": "DONE", "tool_info": call}},
        {"step_update": {"step_type": "agent_response", "text_delta": EMPTY}},
        {"result": {"status": "SUCCESS", "response": EMPTY}},
    ]
    printed = shlex.join(["printf", "%s\\n", *map(json.dumps, events)])
    with MockModel() as mock:
        agent = {"kind": "agy", "command": ["sh", "-c", f"cat >/dev/null; {printed}"]}
        output = ask(agent, keys=mock.env())
    assert (output.text, claims(output)) == (EMPTY, {"beside", "given"})


@pytest.mark.agent_program
def test_a_seat_without_the_repository_has_no_tools_and_an_alias_finds_its_model():
    install("claude")
    with MockModel() as mock:
        output = ask({"kind": "claude", "model": "opus"}, keys=mock.env())
    assert (output.failure, mock.requests[0].tools) == (None, [])
    assert mock.requests[0].model.startswith("claude-opus")


@pytest.mark.agent_program
def test_a_seat_without_the_repository_may_answer_after_a_failed_call():
    assert turn("codex", calling(READ["codex"]))[0].failure is None


@pytest.mark.agent_program
def test_no_net_starts_no_program():
    output, requests = turn("codex", calling(), no_net=True)
    assert (output.failure, requests) == ("unconfigured", [])


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({"kind": "codex"}, "set OPENAI_API_KEY"),
        ({"kind": "claude", "auth": "login"}, "run claude and sign in"),
        ({"kind": "claude", "model": "openai:gpt-5.5"}, "only anthropic"),
        ({"kind": "opencode"}, "PROVIDER:NAME"),
        ({"kind": "opencode", "auth": "login"}, "works with codex, claude and gemini"),
        ({"kind": "agy"}, "agy is not installed"),
        ({"kind": "acp", "program": "nobody"}, "one of gemini"),
    ],
)
@pytest.mark.agent_program
def test_a_program_that_cannot_run_says_why(agent, words):
    install("codex")
    assert words in agents.load(agent["kind"]).problem(AgentConfig(**agent), os.environ)


@pytest.mark.agent_program
def test_installed_programs_are_discovered():
    assert agents.discover(os.environ) == {}
    install("codex")
    assert list(agents.discover(os.environ)) == list(MODELS)


@pytest.mark.parametrize(("level", "effort"), [("", "xhigh"), ("", None), ("-high", "low")])
def test_agy_gets_its_documented_command_line_and_its_result_is_read(level, effort):
    script = """
        cat >&2; echo "$@" >&2; cat ~/.gemini/antigravity-cli/settings.json >&2
        echo '{"event": "result", "result": {"status": "SUCCESS", "response": "done"}}'
    """
    agent = {
        "kind": "agy",
        "model": f"gemini-3.8-flash{level}",
        "command": ["sh", "-c", script, "agy"],
    }
    with MockModel() as mock:
        output = ask(agent, keys=mock.env(), effort=effort)
    assert (output.failure, output.text) == (None, "done")
    assert ("the effort in its model's id" in output.detail) == bool(level)
    for expected in (
        '{"event": "user", "message": {"role": "user", "content": "Review this."}}',
        "--input-format stream-json --output-format stream-json --print-timeout",
        "--model gemini-3.8-flash --effort high",
        '"modelProvider": "gemini"',
    ):
        assert expected in output.transcript
