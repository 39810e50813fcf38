"""Listing, watching, stopping and resuming runs."""

import shutil
import signal
import subprocess

import pytest

from tests.support.cluster import until
from tests.support.mock_model import MockModel, Reply

SLOW = """
    def reply(step, prompt):
        if step["role"] == "verify":
            return dict(status="refuted", reason="Callers check")
        if step["seat"] == "flaky" and not flag("mended"):
            sys.exit("down")
        while step["seat"] == "slow" and not flag("go"):
            time.sleep(0.05)
        return dict(findings=[claim("Divides by zero")] if step["seat"] == "a" else [])
"""


def agents_alive(moot):
    found = subprocess.run(["pgrep", "-f", str(moot.agents)], capture_output=True, check=False)
    return bool(found.stdout)


def by_seat(report):
    return {step["seat"]: (step["started"], step["attempts"]) for step in report["steps"]}


def test_resume_pays_only_for_what_failed_and_needs_no_repository(moot):
    moot.script(SLOW, seats=["a", "flaky"], retries=0)
    first = moot.json("review", "--seats", "a,flaky", "--no-cache")
    assert first.code == 3
    shutil.rmtree(moot.repo.path)
    moot.flag("mended")
    second = moot.json("resume", first.report["run"][:6], cwd=moot.folder)
    assert (second.code, second.report["run"]) == (0, first.report["run"])
    before, after = by_seat(first.report), by_seat(second.report)
    assert [seat for seat in after if after[seat] != before[seat]] == ["flaky"]
    assert moot.json("resume", "last", cwd=moot.folder).report["steps"] == second.report["steps"]


def test_ctrl_c_stops_every_agent_and_says_how_to_resume(moot):
    moot.script(SLOW, seats=["a", "slow"])
    process = moot.start("review", "--seats", "a,slow", "--no-cache", fresh=True)
    before = moot.until_steps(done=1, running=1)
    process.send_signal(signal.SIGINT)
    done = moot.wait(process)
    assert done.code == 130
    assert f"moot resume {before['run']}" in done.err
    until(lambda: not agents_alive(moot))
    assert moot.json("show", "last").report["verdict"] == "INCOMPLETE"

    moot.flag("go")
    resumed = moot.json("resume", "last", fresh=True)
    assert resumed.code == 0
    assert by_seat(resumed.report)["a"] == by_seat(before)["a"]


def test_cancel_and_watch_work_from_another_terminal(moot):
    moot.script(SLOW, seats=["slow"])
    process = moot.start("review", "--seats", "slow")
    moot.until_steps(running=1)
    watcher = moot.start("watch", "last", "--format", "json")
    assert moot("cancel", "last").code == 0
    assert moot.wait(process).code == 3
    watched = moot.wait(watcher)
    assert (watched.code, watched.report["state"]) == (3, "cancelled")
    until(lambda: not agents_alive(moot))


def test_a_killed_local_run_is_seen_as_interrupted_and_resumes_without_its_flags(local):
    local.script(SLOW, seats=["a", "slow"])
    del local.env["MOOT_CONFIG"]
    process = local.start("review", "--config", local.config, "--seats", "a,slow", "--no-cache")
    before = local.until_steps(done=1, running=1)
    assert local("resume", "last").code == 2
    process.kill()
    process.wait()
    until(lambda: not agents_alive(local))
    assert local.json("runs").report[0]["state"] == "interrupted"
    assert [step["usage"]["cost_usd"] for step in local.json("show").report["steps"]] == [None] * 2
    local.flag("go")
    resumed = local.json("resume", "last")
    assert (resumed.code, by_seat(resumed.report)["a"]) == (0, by_seat(before)["a"])


def test_two_local_runs_at_once_do_not_disturb_each_other(local):
    local.script(SLOW, seats=["a", "slow"])
    both = [local.start("review", "--seats", s, "--format", "json") for s in ("slow", "a,slow")]
    until(lambda: len(local.json("runs").report) == 2)
    local.flag("go")
    done = [local.wait(process) for process in both]
    assert [(each.code, len(each.steps("review"))) for each in done] == [(0, 1), (0, 2)]
    assert len(done[1].report["findings"]) == 1


def test_a_run_leaves_a_readable_folder(moot):
    moot.script(SLOW)
    run = moot.json("review", "--seats", "a").report["run"]
    moot("show", run, "--export", moot.folder / "out")
    for folder in (moot.folder / "out", moot.state / "runs" / run):
        assert "def mean" in (folder / "steps/review/a/prompt.md").read_text()
        assert "Divides by zero" in (folder / "steps/review/a/reply.txt").read_text()
        assert "APPROVED" in (folder / "report.md").read_text()


@pytest.mark.parametrize("limit", [("--max-tokens", 100, 10**6), ("--max-cost", 0.0001, 10)])
def test_a_run_that_hits_its_budget_is_incomplete_and_resumes_with_more(moot, limit):
    def script(request):
        if "disprove the claim" in request.prompt:
            return {"status": "refuted", "reason": "Callers check"}
        return {"findings": [{"file": "app.py", "line": 6, "severity": "major", "claim": "Zero"}]}

    flag, little, more = limit
    with MockModel(script) as mock:
        moot.keys = mock.env("openai")
        first = moot.json("review", "--model", "openai:gpt-5.5", "--seats", "auditor", flag, little)
        assert (first.code, len(first.report["findings"]), len(mock.requests)) == (3, 1, 1)
        second = moot.json("resume", "last", flag, more)
    assert (second.code, len(mock.requests)) == (0, 2)
    assert second.report["usage"]["input_tokens"] == 200


def test_a_deadline_ends_a_run_that_can_then_go_on(moot):
    moot.script(SLOW, seats=["slow"])
    first = moot.json("review", "--seats", "slow", "--deadline", "2s")
    assert (first.code, first.report["steps"][0]["failure"]) == (3, "budget")
    moot.flag("go")
    assert moot("resume", "last").code == 0


def test_two_vendors_share_the_panel_and_verify_each_other(moot):
    def script(request):
        if not request.results:
            return Reply(calls=[("read", {"path": "app.py"})])
        assert "def mean" in request.results[0]
        if "disprove the claim" in request.prompt:
            return {"status": "confirmed", "reason": f"checked by {request.api}"}
        found = [{"file": "app.py", "line": 6, "severity": "major", "claim": "Divides by zero"}]
        return {"findings": found if "You are the Auditor" in request.prompt else []}

    models = ["openai:gpt-5.5", "anthropic:claude-sonnet-4-6"]
    with MockModel(script) as mock:
        moot.keys = mock.env("openai", "anthropic")
        done = moot.json("review", "--model", models[0], "--model", models[1], fresh=True)
    assert [step["model"] for step in done.steps("review")] == [*models, models[0]]
    assert (done.code, done.report["findings"][0]["reason"]) == (1, "checked by anthropic")
    assert done.report["usage"]["cost_usd"] > 0
    assert "dummy-" not in done.out + done.err


def test_a_run_resumed_without_a_sandbox_says_so(local):
    local.script(SLOW, seats=["a", "flaky"], retries=0)
    assert local("review", "--seats", "a,flaky").code == 3
    local.flag("mended")
    resumed = local.json("resume", "last", "--sandbox", "none")
    assert [seat["sandbox"] for seat in resumed.report["seats"]] == ["bwrap", "none"]


def test_a_state_folder_made_beforehand_stays_private_and_out_of_the_change(local):
    state = local.repo.path / "state"
    state.mkdir(mode=0o755)
    seats = ["x" * 60 + end for end in "ab"]
    local.script(SLOW, seats=seats)
    env = {"MOOT_STATE_DIR": str(state), "GIT_CONFIG_COUNT": ""}
    report = local.json("review", "--seats", ",".join(seats), env=env).report
    assert [row["path"] for row in report["coverage"]] == ["app.py"]
    folder = state / "runs" / report["run"]
    assert [path.stat().st_mode & 0o077 for path in (state / "moot.db", folder)] == [0, 0]
    assert len(list(folder.glob("steps/review/*/reply.txt"))) == 2


def test_sigterm_winds_a_local_run_up_as_ctrl_c_does(local):
    local.script(SLOW, seats=["slow"])
    process = local.start("review", "--seats", "slow", fresh=True)
    run = local.until_steps(running=1)["run"]
    process.terminate()
    done = local.wait(process)
    assert (done.code, f"moot resume {run}" in done.err) == (130, True)
    assert (local.state / "runs" / run / "report.json").exists()


def test_a_stored_approval_says_when_the_working_tree_has_moved_on(local):
    local.script('def reply(step, prompt): return {"findings": []}')
    local("review", "--seats", "a")
    assert "has changed" not in local("show").err
    local.repo.write({"app.py": "broken\n"})
    for command in ("show", "watch"):
        assert "has changed since the snapshot" in local(command).err
