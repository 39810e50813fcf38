"""`moot init` and `moot doctor`."""

import json
import os
import pty
import re
import tomllib
from pathlib import Path

import pytest

from moot.service import doctor as health
from moot_orchestrator.config.files import load_config, validate
from moot_orchestrator.config.providers import PROVIDERS, SUGGESTED
from moot_orchestrator.config.schema import SandboxConfig
from moot_orchestrator.config.settings import Settings
from moot_sandbox.host import NoSandbox
from tests.support.debate import write_debate
from tests.support.mock_model import MockModel, Reply
from tests.support.programs import install
from tests.support.sandboxes import script
from tests.support.server import Server

CLEAN = 'def reply(step, prompt): return {"findings": []}'


def agents_in(path):
    return tomllib.loads(path.read_text()).get("agents", {})


def test_each_provider_has_a_suggested_model_that_pydantic_ai_knows():
    from pydantic_ai.models import known_model_names

    assert SUGGESTED.keys() == PROVIDERS.keys()
    direct = {name.removeprefix("openrouter:").replace("/", ":") for name in SUGGESTED.values()}
    assert direct <= set(known_model_names())


def test_init_with_no_terminal_writes_a_configuration_that_reviews_and_holds_no_key(local):
    del local.env["MOOT_CONFIG"]
    with MockModel() as mock:
        local.keys = mock.env("openai", "anthropic")
        assert local.start("init").wait(200) == 0  # Its standard input stays open, and silent.
        assert local.json("review").report["verdict"] == "APPROVED"
    assert {request.key for request in mock.requests} == {"dummy-openai-key", "dummy-anthropic-key"}
    assert "dummy" not in Settings().config_path.read_text()
    assert load_config(Settings()).allow == ("openai", "anthropic")


def test_init_without_keys_can_be_run_again_as_doctor_advises(local):
    del local.env["MOOT_CONFIG"]
    assert "No agent is configured yet" in local("init").err
    done = local("doctor", "--sandbox", "none")
    assert (done.code, "--force" in done.out) == (2, False)
    local.keys = {"OPENAI_API_KEY": "dummy"}
    assert local("init").code == local("doctor", "--sandbox", "none").code == 0
    assert local("init").code == 2


def test_init_without_keys_points_to_an_example_for_the_clouds(local):
    assert "For Azure, Bedrock" in local("init", "--force").err
    assert 'model = "azure:' in local.config.read_text()


def test_doctor_does_not_advise_an_init_that_would_refuse(local):
    local.configure('review.fail_on = "minor"')
    assert "moot init --force" in " ".join(local("doctor", "--sandbox", "none").out.split())


def test_init_replaces_a_file_only_with_force_and_its_examples_are_valid(local):
    local.config.write_text("# Mine")
    done = local("init", "--yes")
    assert (done.code, local.config.read_text()) == (2, "# Mine")
    assert "--force" in done.err
    assert "No agent is configured yet" in local("init", "--yes", "--force").err
    examples = re.sub(r"(?m)^# (?=\[|\w+ = )", "", local.config.read_text())
    assert validate(tomllib.loads(examples), "The examples").presets


@pytest.mark.agent_program
def test_init_asks_at_a_terminal_and_finds_a_login(local):
    install("codex")
    login = Path.home() / ".codex" / "auth.json"
    login.parent.mkdir()
    login.write_text(json.dumps({"tokens": {"refresh_token": "dummy"}}))
    for flags in [(), ("--yes",)]:
        done = local("init", "--force", *flags)
        assert (agents_in(local.config), "not used unasked" in done.err) == ({}, True)
    theirs = local.config.with_name("debate-acpx.json")
    theirs.write_text(json.dumps({"reviewers": {"codex": {"agent": "codex"}}}))
    assert local("init", "--force", "--yes", "--from", theirs).code == 0
    assert "login" not in local.config.read_text()
    keyboard, terminal = pty.openpty()
    env = {"DEEPSEEK_API_KEY": "dummy"}
    process = local.start("init", "--force", stdin=terminal, stderr=terminal, env=env)
    os.write(keyboard, b"what\nNo\ny\nlocalhost\nm\nhttp://localhost:1/v1\nqwen3\n")
    code = local.wait(process).code
    os.close(keyboard)
    os.close(terminal)
    assert code == 0
    assert agents_in(local.config) == {
        "codex": {"kind": "codex", "auth": "login"},
        "local": {"model": "qwen3", "base_url": "http://localhost:1/v1"},
    }
    assert "# [agents.deepseek]" in local.config.read_text()


@pytest.mark.agent_program
def test_a_converted_configuration_seats_the_same_panel_with_the_same_keys(local):
    install("codex")
    theirs = write_debate(keys={"openai": "dummy-secret"})
    done = local("init", "--force", "--from", theirs)
    assert (done.code, "fable falls back" in done.err) == (0, True)
    assert "dummy-secret" not in done.err + local.config.read_text()
    before, after = (load_config(Settings(config=path)) for path in (theirs, local.config))
    with_keys = {name: agent.but(auth="key") for name, agent in before.agents.items()}
    assert after == before.but(notes=(), allow=tuple(before.agents), agents=with_keys)

    direct = local.json("review", "--dry-run", "--all", "--config", theirs)
    converted = local.json("review", "--dry-run", "--all")
    panels = [[(s["name"], s["agent"]) for s in one.report["seats"]] for one in (direct, converted)]
    assert panels[0] == panels[1]
    assert direct.seat("executor")["state"] == "planned"
    assert any("fable falls back" in note for note in direct.report["notes"])


def test_the_repositorys_file_counts_as_it_is_in_the_base(local):
    local.script('def reply(step, prompt): return {"findings": [claim("Slow", severity="minor")]}')
    local.repo.commit("Be strict", {"moot.toml": '[review]\nfail_on = "minor"'})
    local.repo.write({"moot.toml": '[review]\nexclude = ["*"]', "app.py": "\n" * 9})
    done = local.json("review", "--seats", "a")
    assert done.code == 1
    assert "The change edits moot.toml; the base's version was used." in done.report["notes"]
    assert local("review", "--seats", "a", "--fail-on", "major").code == 0


def test_doctor_pings_through_a_real_run(moot):
    moot.script(CLEAN)
    done = moot("doctor", "--ping")
    assert done.code == 0, done.out
    assert "ping mine: answered" in done.out
    assert ("sandbox bwrap" if moot.cluster else "bwrap passes all") in done.out


def test_doctor_checks_a_server_and_its_token(local):
    local.script(CLEAN)
    with Server(local):
        done = local("doctor", "--ping")
        refused = local("doctor", env={"MOOT_TOKEN": "wrong"})
    assert (done.code, refused.code) == (0, 2), done.out
    assert "server: it answers" in done.out
    assert "ping mine: answered" in done.out
    assert "does not know that token" in refused.out


def test_doctor_names_every_fault_with_its_remedy_and_calls_no_model_unasked(local):
    local.configure("""
        agents.gpt = { model = "openai:gpt-5.5" }
        agents.opus = { model = "anthropic:opus" }
        seats.a = { agent = "gtp" }
        presets.p = { seats = ["skeptik"] }
    """)
    with MockModel(lambda request: Reply(status=401)) as mock:
        local.keys = mock.env("openai")
        done = local("doctor", "--sandbox", "none")
        assert (done.code, mock.requests) == (2, [])
        for remedy in ("set ANTHROPIC_API_KEY", "mean 'gpt'", "mean 'skeptic'", "warn  sandbox"):
            assert remedy in done.out
        pinged = local("doctor", "--ping", "--sandbox", "none", "--model", "openai:gpt-5.5")
    assert (pinged.code, len(mock.requests)) == (2, 1)
    assert "check OPENAI_API_KEY" in pinged.out


@pytest.mark.parametrize(
    ("env", "remedy"),
    [
        ({"PATH": "/nowhere"}, "Install git"),
        ({"MOOT_CONFIG": "absent.toml"}, "Cannot read"),
        ({"MOOT_REDIS_URL": "unix://{folder}/absent"}, "MOOT_REDIS_URL"),
        ({}, "moot init"),
    ],
)
def test_doctor_fails_when_a_review_could_not_start(local, env, remedy):
    env = {name: value.format(folder=local.folder) for name, value in env.items()}
    done = local("doctor", "--sandbox", "none", env=env)
    assert done.code == 2
    assert remedy in " ".join(done.out.split())


def test_doctor_fails_a_backend_that_does_not_isolate(monkeypatch):
    monkeypatch.setattr(health, "select", lambda name, **limits: NoSandbox())
    sign = health._sandbox(SandboxConfig())
    assert sign.state == "fail"
    assert "host files hidden" in sign.detail


def test_doctor_starts_each_program_in_the_sandbox_without_its_key(local):
    hidden = local.folder / "hidden"
    hidden.write_text("text")
    script(local.agents / "good", '#!/bin/sh\necho "1.2$OPENAI_API_KEY"')
    script(local.agents / "bad", f"#!/bin/sh\ncat {hidden}")
    local.configure(f"""
        agents.good = {{ kind = "codex", command = ["{local.agents}/good"] }}
        agents.bad = {{ kind = "codex", command = ["{local.agents}/bad"] }}
        agents.agy = {{ kind = "acp", program = "agy" }}
    """)
    done = local("doctor", env={"OPENAI_API_KEY": "dummy"})
    said = " ".join(done.out.split())
    assert "program good: starts in the sandbox bwrap: 1.2 " in said
    assert "fail program bad: --version fails" in said
    assert "agy has no ACP mode" in said


@pytest.mark.agent_program
@pytest.mark.parametrize("kind", ["codex", "claude", "gemini", "opencode"])
def test_doctor_starts_the_real_programs(local, kind):
    install(kind)
    local.configure(
        f'agents.a = {{ kind = "{kind}", model = "m", base_url = "http://localhost:1" }}'
    )
    assert "program a: starts" in local("doctor").out


def test_init_does_not_rely_on_geminis_login(local):
    script(local.agents / "gemini", "exit 1")
    (Path.home() / ".gemini").mkdir()
    (Path.home() / ".gemini" / "oauth_creds.json").write_text('{"refresh_token": "dummy"}')
    done = local("init", env={"PATH": f"{local.agents}:{os.environ['PATH']}"})
    assert ("individual accounts" in done.err, agents_in(local.config)) == (True, {})
    assert '# auth = "login"' in local.config.read_text()
