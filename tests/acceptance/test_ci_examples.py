"""The Action and the example jobs: linted, and their review steps run against the mocks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cli import BASE, CHANGE
from tests.support.gitea import TOOLS
from tests.support.github import MockGitHub
from tests.support.gitlab import MockGitLab
from tests.support.mock_model import MockModel
from tests.support.needs import require
from tests.support.repos import Repo

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
PROGRAMS = Path(sys.executable).parent


def model(request):
    claim = {"file": "app.py", "line": 6, "severity": "major", "claim": "@team: zero"}
    return {"findings": [claim], "groups": [], "status": "confirmed", "reason": "It is so"}


def run_job(local, script, env):
    """Returns what the model was asked."""
    env = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "OPENAI_API_KEY": "dummy-secret"} | env
    with MockModel(model) as mock:
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=local.repo.path,
            env=os.environ | local.env | mock.env("openai") | env,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 1, done.stderr
    return mock.requests


@pytest.mark.gitea
def test_the_workflows_pass_actionlint_and_the_action_shellcheck(tmp_path):
    require((TOOLS / "actionlint").exists(), "actionlint is missing; run scripts/install-forge")
    workflows = {
        f".github/workflows/{path.name}": path.read_text().replace("OWNER/moot@COMMIT", "./")
        for path in (ROOT / "examples").glob("github-*.yml")
    }
    Repo(tmp_path).write(workflows)
    shutil.copy(ROOT / "action.yml", tmp_path)
    subprocess.run([TOOLS / "actionlint"], cwd=tmp_path, check=True)
    for step in ACTION["runs"]["steps"]:
        assert "${{" not in step["run"]
        lint = [TOOLS / "shellcheck", "--shell=bash", "-"]
        subprocess.run(lint, input=step["run"], text=True, check=True)


def test_the_action_reviews_a_fork_without_running_it(local):
    ran, temp = local.folder / "ran", local.folder / "runner"
    traps = ("sitecustomize.py", "moot/__init__.py", "conftest.py")
    (temp / "moot").mkdir(parents=True)
    (temp / "moot" / "bin").symlink_to(PROGRAMS)
    inputs = {name: each["default"] for name, each in ACTION["inputs"].items()}
    inputs |= {"models": "openai:gpt-5.5", "token": "actions-token"}
    review = ACTION["runs"]["steps"][-1]
    env = {name: inputs[value.strip("${} ").split(".")[1]] for name, value in review["env"].items()}
    env |= {"RUNNER_TEMP": str(temp), "GITHUB_EVENT_NAME": "pull_request_target"}
    env |= {"GITHUB_REPOSITORY": "acme/shop", "GITHUB_EVENT_PATH": str(temp / "event.json")}
    with MockGitHub() as github:
        project = github.project(local.folder / "work", BASE)
        number = project.open(CHANGE | dict.fromkeys(traps, f"open({str(ran)!r}, 'w')\n"))
        (temp / "event.json").write_text(json.dumps({"pull_request": {"number": number}}))
        asked = run_job(local, review["run"], github.keys(None) | env)
    [comment] = github.comments
    assert "@team" not in comment["body"] + github.reviews[0]["body"]
    assert not ran.exists()
    assert not (local.repo.path / "conftest.py").exists()
    for request in asked:
        assert not {"read", "search", "list", "run"} & set(request.tools)
        assert not any(secret in request.prompt for secret in ("actions-token", "dummy-secret"))


@pytest.mark.parametrize("name", ["github-workflow.yml", "github-private-workflow.yml"])
def test_a_workflows_job_is_never_skipped_for_an_edit_or_a_merge_group(name):
    workflow = yaml.safe_load((ROOT / "examples" / name).read_text())
    events = workflow[True]  # YAML reads `on` as true.
    assert events.pop("merge_group") is None
    assert ["edited" in event["types"] for event in events.values()] == [True]
    job = workflow["jobs"]["moot-review"]
    assert "if" not in job.keys() | job["steps"][-1].keys()


def test_the_action_repeats_a_result_only_for_the_same_commit_and_target(tmp_path):
    require(shutil.which("jq") and shutil.which("curl"), "jq or curl is missing")
    event, output = tmp_path / "event.json", tmp_path / "output"
    run = {"workflow_id": 1, "head_sha": "c0ffee", "event": "pull_request_target"}

    def outcome(*earlier, action="edited", changed="title", **variables):
        """`earlier` has the other runs, oldest first."""
        github.runs = [
            run | {"id": n, "run_started_at": f"2026-01-0{n}"} | each
            for n, each in enumerate([{"id": 99, "conclusion": None}, *earlier], 1)
        ]
        sent = {"action": action, "changes": {changed: {"from": "old"}}}
        event.write_text(json.dumps(sent | {"pull_request": {"head": {"sha": "c0ffee"}}}))
        output.write_text("")
        env = {"PATH": os.environ["PATH"], "INPUT_KEEP": "true", "GITHUB_REPOSITORY": "acme/shop"}
        env |= {"GITHUB_EVENT_NAME": run["event"], "GITHUB_RUN_ID": "99", "GITHUB_RUN_ATTEMPT": "1"}
        env |= {"GITHUB_EVENT_PATH": str(event), "GITHUB_OUTPUT": str(output)}
        command = ["bash", "-eo", "pipefail", "-c", ACTION["runs"]["steps"][0]["run"]]
        done = subprocess.run(command, env=env | github.keys("actions-token") | variables)
        endings = {(0, ""): "review", (0, "holds=true\n"): "pass", (1, ""): "fail"}
        return endings[done.returncode, output.read_text()]

    passed, failed = {"conclusion": "success"}, {"conclusion": "failure"}
    with MockGitHub() as github:
        assert outcome(failed, passed) == outcome(GITHUB_EVENT_NAME="merge_group") == "pass"
        assert outcome(passed, failed) == "fail"
        assert outcome(failed | {"run_started_at": "2026-02-01"}, passed) == "fail"
        for other in ({"workflow_id": 2}, {"head_sha": "decaf"}, {"event": "pull_request"}):
            assert outcome(passed | other) == "review"
        for unfinished in ("cancelled", None):
            assert outcome(passed, {"conclusion": unfinished}) == "review"
        assert outcome(passed, changed="base") == outcome(passed, action="reopened") == "review"
        for variable in ("GITHUB_RUN_ATTEMPT", "GITHUB_RUN_ID", "GITHUB_TOKEN", "INPUT_KEEP"):
            assert outcome(passed, **{variable: "7"}) == "review"


def test_the_gitlab_baseline_is_an_empty_report(tmp_path):
    job = yaml.safe_load((ROOT / "examples" / "gitlab-ci.yml").read_text())["moot-baseline"]
    subprocess.run(["/bin/sh", "-ec", "\n".join(job["script"])], cwd=tmp_path, env={}, check=True)
    assert json.loads((tmp_path / job["artifacts"]["reports"]["codequality"]).read_text()) == []


def test_the_gitlab_job_posts_and_writes_its_report(local):
    job = yaml.safe_load((ROOT / "examples" / "gitlab-ci.yml").read_text())["moot"]
    with MockGitLab() as gitlab:
        project = gitlab.project(local.folder / "work", BASE)
        env = {"CI_MERGE_REQUEST_IID": str(project.open(CHANGE)), "CI_SERVER_URL": gitlab.url}
        env |= {"CI_MERGE_REQUEST_PROJECT_PATH": project.name, "MOOT_MODEL": "openai:gpt-5.5"}
        run_job(local, "\n".join(job["script"]), env | {"GITLAB_TOKEN": gitlab.tokens["moot"]})
    assert [thread["notes"][0]["type"] for thread in gitlab.threads] == ["DiffNote", None]
    [issue] = json.loads((local.repo.path / job["artifacts"]["reports"]["codequality"]).read_text())
    assert (issue["severity"], issue["location"]["lines"]) == ("blocker", {"begin": 6})
