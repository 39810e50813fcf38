"""Usage, errors and start-up."""

import contextlib
import json
import os
import pty
import re
from pathlib import Path

import jsonschema
import pytest

CLEAN = "def reply(step, prompt): return dict(findings=[])"


def test_with_no_model_it_says_which_keys_it_looked_for(local):
    done = local("review")
    assert (done.code, done.out) == (2, "")
    assert all(word in done.err for word in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "--model"))


@pytest.mark.parametrize(
    ("args", "remedy"),
    [
        (["review", "--model", "openai:gpt-5.5"], "OPENAI_API_KEY"),
        (["review", "--model", "m", "--base-url", "http://models.invalid", "--no-net"], "--no-net"),
        (["review", "--model", "gpt-5.5"], "PROVIDER:NAME"),
        (["review", "--base", "nowhere"], "no commit"),
        (["review", "--seats", "auditer"], "auditor"),
        (["review", "--config", "missing.toml"], "missing.toml"),
        (["review", "--output", "no/such/report.md"], "writable folder"),
        (["review", "--output", "app.py/report.md"], "writable folder"),
        (["review", "--detach"], "MOOT_REDIS_URL"),
        (["review", "--fail-on", "huge"], "critical"),
        (["show", "abc"], "moot runs"),
    ],
)
def test_bad_usage_exits_2_with_the_remedy(local, args, remedy):
    local.script(CLEAN)
    done = local(*args)
    assert (done.code, done.out) == (2, "")
    assert remedy in done.err


def test_no_change_is_an_error_unless_allowed(local):
    local.script(CLEAN)
    local.repo.commit("All of it")
    assert local("review").code == 2
    local.repo.write({"logo.png": b"\x89PNG\0"})
    assert "skipped logo.png" in local("review").err
    allowed = local.json("review", "--allow-empty")
    assert (allowed.code, allowed.report["verdict"]) == (0, None)
    assert allowed.report["coverage"][0]["state"] == "skipped"


def test_a_dry_run_plans_the_first_round_and_calls_no_agent(moot):
    moot.script("def reply(step, prompt): sys.exit(1)")
    moot.configure('[agents.gpt]\nmodel = "openai:gpt-5.5"\n[seats.executor]\nagent = "gpt"')
    done = moot.json("review", "--dry-run")
    assert (done.code, done.report["verdict"]) == (0, None)
    assert [done.seat(name)["state"] for name in ("auditor", "executor")] == [
        "planned",
        "unconfigured",
    ]
    assert {row["state"] for row in done.report["coverage"] + done.report["steps"]} == {"planned"}
    assert done.report["estimate"]["calls"] == 2
    assert moot.json("runs").report == []


def test_the_report_fits_its_schema_and_goes_where_it_is_sent(local):
    local.script(CLEAN)
    done = local("review", "--format", "json", "--output", local.folder / "report.json")
    assert (done.code, done.out) == (0, "")
    report = json.loads((local.folder / "report.json").read_text())
    jsonschema.validate(report, local("schema").report)
    assert report["schema"] == 1
    assert local.json("show", "last", "--output", "-").report == report


def test_the_version_and_command_agents_import_neither_celery_nor_pydantic_ai(local):
    local.script(CLEAN)
    for args in (["--version"], ["review"]):
        done = local(*args, env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = set(re.findall(r"(?m)\| +(\w+)", done.err))
        assert done.code == 0
        assert "moot" in imported
        assert not imported & {"celery", "pydantic_ai", "redis", "docker", "fastapi"}


def test_a_terminal_gets_a_live_table(local):
    local.script("def reply(step, prompt): time.sleep(0.5); return dict(findings=[])")
    ours, theirs = pty.openpty()
    process = local.start("review", "--seats", "a", stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    # Reading fails once the command has closed its side.
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            screen += chunk
    assert local.wait(process).code == 0
    assert b"review/a" in screen
    assert b"1 running" in screen


def test_the_shell_completes_commands_and_flags(local):
    def completions(words):
        env = {"_MOOT_COMPLETE": "complete_bash", "COMP_WORDS": words}
        return local(env=env | {"COMP_CWORD": str(words.count(" "))}).out.split()

    assert completions("moot rev") == ["review"]
    assert completions("moot review --quo") == ["--quorum"]


def test_the_demo_needs_no_key_and_its_proof_and_patch_really_run(local):
    shim = local.folder / "shims" / "python3"
    shim.parent.mkdir()
    shim.write_text("#!/bin/sh\nexit 127\n")
    shim.chmod(0o755)
    env = {"TMPDIR": str(local.folder), "PATH": f"{shim.parent}:{os.environ['PATH']}"}
    done = local.json("demo", cwd=local.folder, fresh=True, env=env)
    proved, *others = done.report["findings"]
    assert (done.code, len(done.report["seats"]), len(proved["claims"])) == (1, 3, 2)
    assert [proved["proof"][run]["code"] for run in ("change", "base", "patched")] == [1, 0, 0]
    assert "refuted" in [finding["status"] for finding in others]
    assert all("bundled scripts" in text for text in (done.err, done.report["notes"][0]))
    [folder] = local.folder.glob("moot-demo-*")
    assert local("recheck", cwd=folder).code == 1
    assert local("apply", "--finding", proved["id"], cwd=folder).code == 0
    assert local("recheck", cwd=folder).code == 0


def test_without_a_sandbox_only_the_analyser_and_the_built_in_agent_sit(local):
    tools = local.folder / "bin"
    tools.mkdir()
    (tools / "git").symlink_to("/usr/bin/git")
    bare = {"PATH": str(tools), "DOCKER_HOST": f"unix://{local.folder}/no.sock"}
    # A machine for which Moot has no Landlock.
    (tools / "sitecustomize.py").write_text("import platform; platform.machine = lambda: 'mips'")
    bare["PYTHONPATH"] = str(tools)
    demo = local("demo", env=bare)
    assert demo.code == 1
    assert "No sandbox was used" in demo.out

    local.script(CLEAN)
    refused = local("review", "--seats", "a", env=bare)
    assert refused.code == 2
    assert "--sandbox none" in refused.err
    assert local("review", "--seats", "a", "--sandbox", "none", env=bare).code == 0


def test_readers_that_leave_early_do_not_change_the_exit_code(local):
    local.script(CLEAN)
    reading, writing = os.pipe()
    os.close(reading)
    process = local.start("review", "--seats", "a", stdout=writing, stderr=writing, fresh=True)
    os.close(writing)
    assert local.wait(process).code == 0
    closed = local.json("review", "--seats", "a", preexec_fn=lambda: os.close(2))
    assert (closed.code, closed.report["verdict"]) == (0, "APPROVED")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_report_that_cannot_be_printed_is_kept(local):
    local.script(CLEAN)
    with Path("/dev/full").open("w") as full:
        done = local("review", "--seats", "a", stdout=full, fresh=True)
    assert done.code == 3
    assert "No space left on device.\nThe run is kept: moot show" in done.err
