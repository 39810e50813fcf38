"""No secret reaches a forge or an artefact, and masking costs no block."""

import shutil

import pytest

from moot.forges.notes import read_note
from tests.acceptance.test_pull_requests import POST, Forge
from tests.support.cli import CHANGE
from tests.support.github import MockGitHub
from tests.support.secrets import dummies, leaks

AWS, TOKEN, URL = (dummies()[name] for name in ("aws", "github", "url"))
AGENT = f"""
    def reply(step, prompt):
        there = "KEY" in open("app.py").read()
        if step["role"] == "review":
            found = [claim("The key {AWS.text} is in the code", 7), claim("Bad", 1, file="lib.py")]
            return dict(findings=found if there and not flag("silent") else [])
        if step["role"] == "collapse":
            return dict(groups=[])
        return dict(status="confirmed" if there and not flag("lenient") else "refuted", reason="So")
"""


@pytest.fixture
def forge(local):
    with MockGitHub() as github:
        local.script(AGENT, retries=0)
        forge = Forge(local, github)
        forge.base = forge.server.commit(
            "Before", {"app.py": "", "lib.py": f"import app\nt = '{TOKEN.text}'\n"}
        )
        forge.push({"app.py": f"{CHANGE['app.py']}KEY = '{AWS.text}'\n"})
        yield forge


def on_fresh_machine(local):
    shutil.rmtree(local.state, ignore_errors=True)
    done = local.json(*POST)
    assert not any(leaks(dummy, done.out, done.err) for dummy in (AWS, TOKEN))
    return done


def posted(forge):
    texts = [post["body"] for post in (*forge.github.reviews, *forge.github.comments)]
    assert not any(leaks(dummy, texts) for dummy in (AWS, TOKEN, URL))
    return texts


def test_a_masked_blocker_stays_on_a_fresh_machine_and_is_posted_once(local, forge):
    ids = {finding["id"] for finding in on_fresh_machine(local).report["findings"]}
    summary, comment = posted(forge)
    assert "masked: GitHub Token" in summary
    assert "masked: AWS Access Key" in comment

    local.flag("lenient")
    for flag in ("repeating", "silent"):
        local.flag(flag)
        done = on_fresh_machine(local)
        assert (done.code, done.steps("verify")) == (1, [])
        assert {f["id"] for f in done.report["findings"] if f["anchored"]} == ids
        assert len(posted(forge)) == 2

    forge.push(CHANGE)
    assert on_fresh_machine(local).code == 0
    assert "no longer found" in posted(forge)[1]


def test_a_masked_claim_that_was_refuted_is_not_verified_again(local, forge):
    local.flag("lenient")
    assert on_fresh_machine(local).code == 0
    for flag in ("repeating", "silent"):
        local.flag(flag)
        done = on_fresh_machine(local)
        assert (done.code, done.steps("verify")) == (0, [])


def test_a_dismissal_of_a_masked_finding_holds(local, forge):
    for finding in on_fresh_machine(local).report["findings"]:
        forge.github.add_comment(5, "maintainer", f"/moot dismiss {finding['id']} It is revoked")
    assert [on_fresh_machine(local).code for _ in range(2)] == [0, 0]
    assert read_note(posted(forge)[0]).ledger.entries


def test_files_for_ci_are_masked_and_the_private_folder_is_whole(local, forge):
    out = local.folder / "out"
    run = on_fresh_machine(local).report["run"]
    shown = local("show", "--export", str(out), "--output", str(local.folder / "report.txt"))
    files = [local.folder / "report.txt", *(path for path in out.rglob("*") if path.is_file())]
    texts = [shown.err, local("runs", "--format", "json").out, *(f.read_text() for f in files)]
    assert not any(leaks(dummy, texts) for dummy in (AWS, TOKEN))
    assert leaks(AWS, [f.read_text() for f in (local.state / "runs" / run).rglob("prompt.md")])


@pytest.mark.gitea
def test_no_secret_reaches_a_real_gitea(local, gitea):
    local.script(AGENT, retries=0)
    files = {"app.py": "", "lib.py": f"import app\nt = '{TOKEN.text}'\n"}
    project = gitea.project(local.folder / "work", files)
    number = project.open({"app.py": f"{CHANGE['app.py']}KEY = '{AWS.text}'\n"})
    local.env |= {"GITEA_URL": gitea.url, "GITEA_TOKEN": gitea.tokens["moot"]}
    done = local("review", "--seats", "a", "--pr", f"{project.url}/pulls/{number}", "--post")
    texts = [post["body"] for post in (*project.conversation(number), *project.inline(number))]
    assert (done.code, "masked: AWS Access Key" in texts[1]) == (1, True)
    assert not any(leaks(dummy, texts) for dummy in (AWS, TOKEN))
