"""The real Claude Code and Codex, led by the scripted model, use `moot mcp` and find the skill."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from moot.service.skill import SOURCE
from moot_worker.agents.programs.codex import FEATURES_OFF
from tests.support.launch import MOOT
from tests.support.mock_model import MockModel, Reply
from tests.support.programs import install

AGENT = """
    def reply(step, prompt):
        while flag("slow"):
            time.sleep(0.02)
        if step["role"] == "review":
            return dict(findings=[claim("Divides by zero")])
        return dict(status="confirmed", reason="Nothing guards it")
"""
TIMEOUT = 4


def claude(moot, url):
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "MCP_TIMEOUT": "60000",
        "MCP_TOOL_TIMEOUT": str(TIMEOUT * 1000),
    }
    allowed = ["--permission-mode", "dontAsk", "--allowed-tools", "mcp__moot"]
    return env, ["--print", "Review my change.", "--model", "claude-opus-4-7", *allowed]


def codex(moot, url):
    settings = {
        "model": "gpt-5.5",
        "model_provider": "mock",
        "model_providers.mock.name": "Mock",
        "model_providers.mock.base_url": f"{url}/v1",
        "analytics.enabled": False,
        **{f"features.{feature}": False for feature in FEATURES_OFF},
        "mcp_servers.moot.env_vars": list(moot.env),
        "mcp_servers.moot.default_tools_approval_mode": "approve",
        "mcp_servers.moot.required": True,
        "mcp_servers.moot.startup_timeout_sec": 60,
        "mcp_servers.moot.tool_timeout_sec": TIMEOUT,
    }
    flags = [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
    return {}, ["exec", *flags, "Review my change."]


@pytest.mark.agent_program
@pytest.mark.parametrize("program", [claude, codex])
def test_a_program_gets_a_review_that_outlasts_its_timeout(local, program):
    name = program.__name__
    install(name)
    local.script(AGENT)
    local.flag("slow")
    assert local("skill", "install").code == 0

    def model(request):
        def call(tool, **arguments):
            if name == "codex":
                return Reply(calls=[(tool, arguments)], namespace="mcp__moot")
            return Reply(calls=[(f"mcp__moot__{tool}", arguments)])

        if not request.results:
            return call("review")
        if len(request.results) == 1:
            local.flag("slow", False)
        last = request.results[-1]
        if "Nothing guards it" in last or len(request.results) > 30:
            return "It divides by zero."
        if found := re.search(r'"blockers":.*?"id":"(\w+)"', last):
            return call("finding", finding=found[1])
        return call("wait")

    with MockModel(model) as mock:
        own, arguments = program(local, mock.url)
        # Whatever the program would send elsewhere ends at the mock, which is no proxy.
        env = os.environ | local.env | own | {"HTTPS_PROXY": mock.url, "NO_PROXY": "127.0.0.1"}
        for command in (["mcp", "add", "moot", "--", *MOOT, "mcp", "--seats", "a"], arguments):
            done = subprocess.run(
                [name, *command],
                cwd=local.repo.path,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=200,
            )
            assert done.returncode == 0, done.stderr
    last = mock.requests[-1]
    assert "timed out" in last.results[0], last.results
    assert '"approved":false,"verdict":"REVISE"' in "".join(last.results)
    assert "Nothing guards it" in last.results[-1]
    assert re.search(r"(?m)^- moot: ", last.prompt), "the skill is listed"
    assert len(local.json("runs").report) == 1


def test_the_skill_is_installed_and_an_edited_copy_is_kept(local):
    copies = [Path.home() / folder / "skills/moot/SKILL.md" for folder in (".claude", ".agents")]
    for _ in range(2):
        assert local("skill", "install").code == 0
    assert {copy.read_text() for copy in copies} == {SOURCE.read_text()}
    copies[1].write_text("Mine")
    assert "--force" in local("skill", "install").err
    assert copies[1].read_text() == "Mine"
    assert local("skill", "install", "--force").code == 0
    assert copies[1].read_text() == SOURCE.read_text()

    (local.repo.path / ".claude").symlink_to(local.agents)
    assert "out of the repository" in local("skill", "install", "--project").err
    assert local("skill", "install", "--project", "--agent", "Codex").code == 0
    assert (local.repo.path / ".agents/skills/moot/SKILL.md").exists()
    assert not any(local.agents.iterdir())
