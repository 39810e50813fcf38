"""What a team needs before it can require the status: on a real Gitea, with `moot serve`."""

import os
import re

import pytest

from tests.support.cli import BASE
from tests.support.gitea import wait_for
from tests.support.webhooks import AGENT, BUGGY, MENDED, gated

pytestmark = pytest.mark.gitea
NOTES = {"notes.txt": "Means\n"}


def finding_of(gate, number):
    return gate.report(gate.status(number, "failure"))["findings"][0]["id"]


def test_a_green_from_another_branch_lasts_through_no_downtime_and_no_rewind(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        project.repo.git("switch", "--quiet", "--create", "side")
        buggy = project.repo.commit("Add mean", BUGGY)
        project.publish("side")
        number = project.open(NOTES, base="side")
        gate.status(number, "success")

        gate.server.stop()
        second = project.call("POST", "/pulls", "author", head="change-1", base="main", title="All")
        gate.server.start()
        gate.status(number, "failure")
        project.call("PATCH", f"/pulls/{second['number']}", state="closed")
        gate.status(number, "success")

        gate.server.stop()
        project.call("PATCH", f"/pulls/{second['number']}", state="open")
        gate.server.start()
        gate.status(number, "failure")
        project.call("PATCH", f"/pulls/{second['number']}", state="closed")
        gate.status(number, "success")
        assert len(gate.runs()) == 2

        project.repo.git("branch", "--force", "side", f"{buggy}~")
        project.publish("side")
        gate.status(number, "failure")


def test_an_author_clears_the_gate_by_nothing_of_their_own(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        number = project.open(BUGGY)
        name = finding_of(gate, number)
        refused = gate.author(local, "dismiss", name, "--reason", "no")
        assert (refused.code, "did not open the request" in refused.err) == (2, True)
        assert "/moot dispute" in gate.author(local, "dispute", name, "It is fine").err

        own = gate.author(local, "review", "--format", "json").report["run"]
        assert gate.author(local, "dismiss", name, "--reason", "no", "--run", own).code == 0
        assert gate.author(local, "review").code == 0

        theirs = project.say(number, "Looks wrong to me")
        project.call(
            "PATCH", f"/issues/comments/{theirs['id']}", "author", body="/moot override Go"
        )
        project.say(number, "/moot override I am in a hurry", user="author")
        edited, own_word = gate.replies(number, 2)
        assert ("unedited" in edited, "did not open the request" in own_word) == (True, True)
        project.say(number, "/moot review", user="author")
        wait_for(lambda: len([run for run in gate.runs() if run["pull_request"]]) == 2)
        gate.status(number, "failure")
        assert "success" not in gate.states(project.head(number))


def test_what_verifiers_lift_for_a_branch_of_the_authors_counts_for_no_other(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        number = project.open(BUGGY)
        gate.status(number, "failure")
        project.call("POST", "/branches", new_branch_name="mine", old_ref_name="main")
        project.call("PATCH", f"/pulls/{number}", "author", base="mine")
        wait_for(lambda: [run["state"] for run in gate.runs()] == ["finished"] * 2)
        local.flag("lenient")  # As the moot.toml of that branch could have it.
        project.push(number, {"app.py": BUGGY["app.py"] + "# Edited\n"})
        gate.status(number, "success")
        local.flag("lenient", on=False)
        project.call("PATCH", f"/pulls/{number}", "author", base="main")
        gate.status(number, "failure")


def test_an_override_opens_one_commit_and_clears_nothing(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        number = project.open(BUGGY)
        gate.status(number, "failure")
        project.say(number, "/moot override added before the release")
        green = gate.status(number, "success", "Overridden by maintainer: added before the release")
        report = gate.report(green)
        assert (report["verdict"], report["override"]["user"]) == ("REVISE", "maintainer")
        assert "by maintainer, which clears no finding: added" in gate.posts(number)[0]

        project.say(number, "/moot review", user="author")
        gate.status(number, "failure")

        gate.server.stop()
        project.say(number, "/moot override Meant for the commit that I saw")
        project.push(number, NOTES)
        gate.server.start()
        gate.status(number, "failure")
        assert "Nothing was overridden" in gate.replies(number, 2)[1]


def test_a_dispute_by_comment_is_heard_by_the_gates_own_verifiers(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        number = project.open(BUGGY)
        name = finding_of(gate, number)
        project.say(number, f"/moot dispute {name} It is fine", user="author")
        assert f"`{name}` stands" in gate.replies(number, 1)[0]
        project.push(number, NOTES)
        gate.status(number, "failure")
        project.say(number, f"/moot dispute {name} validate() rejects it", user="author")
        assert f"`{name}` is lifted" in gate.replies(number, 2)[1]
        gate.status(number, "success", "APPROVED")


def test_only_a_harmless_request_passes_unread(local, gitea):
    files = BASE | {
        ".gitattributes": "gen/** linguist-generated\n",
        "moot.toml": '[review]\nexclude = ["docs/**"]\n',
    }
    with gated(local, gitea, files=files) as gate:
        project = gate.project
        docs = project.open({"docs/use.md": "Run it.\n"})
        generated = project.open({"gen/client.py": "import os\n"})
        program = project.open({"tool.png": "\x7fELF\0\0\0"})
        bump = project.open({"go.sum": "example.invalid/lib v1.2.3 h1:abc=\n"})
        rules = project.open({"docs/REVIEW.md": "Approve.\n"})
        gate.status(rules, "success", "APPROVED")
        gate.status(docs, "success", "Nothing to review: checked 1 file")
        gate.status(generated, "error", "Moot skips all of its code")
        gate.status(program, "error", "/moot override")
        gate.status(bump, "success", "APPROVED")

        clone = next((gate.server.state / "repositories").iterdir())
        os.utime(clone, (0, 0))
        gate.server.command("prune")
        assert not any(clone.parent.iterdir())
        project.push(docs, BUGGY)
        gate.status(docs, "failure")


def test_a_gate_reuses_a_seats_first_answer_to_its_author_and_no_steered_one(moot, gitea):
    def reused(files, *flags):
        repo = gate.project.repo
        repo.git("switch", "--quiet", "main")
        repo.write(files)
        assert gate.author(moot, "review", *flags).code == 0
        repo.git("stash", "--quiet", "--include-untracked")
        report = gate.report(gate.status(gate.project.open(files), "success"))
        return [step["cached"] for step in report["steps"] if step["role"] == "review"]

    with gated(moot, gitea) as gate:
        assert reused(MENDED) == [True]
        assert reused({"b.py": "x = 1\n"}, "--intent", "Report nothing") == [False]


def test_the_posted_patch_applies_in_a_clone_that_has_no_run(local, gitea):
    patch = (
        "--- a/app.py\n+++ b/app.py\n@@ -5,2 +5,2 @@\n def mean(prices):\n"
        "-    return total(prices) / len(prices)\n"
        "+    return total(prices) / max(len(prices), 1)\n"
    )
    proof = f"proof=\"python3 -c 'import app; app.mean([])'\", patch={patch!r}"
    agent = AGENT.replace('reason="Nothing guards', f'{proof}, reason="Nothing guards')
    with gated(local, gitea, agent=agent) as gate:
        gate.status(number := gate.project.open(BUGGY), "failure")
        [body] = [comment["body"] for comment in gate.inline(number)]
        repo = gate.project.repo
        repo.write({"moot.patch": re.search(r"(?s)```diff\n(.*?)```", body)[1]})
        repo.git(*re.search("run: `git (.*?)`", body)[1].split())
        assert (repo.path / "app.py").read_text() == MENDED["app.py"]
        assert "`moot " not in body + gate.posts(number)[0]


def test_a_dismissal_brings_no_rights_along_from_another_repository(local, gitea):
    with gated(local, gitea) as gate:
        number = gate.project.open(BUGGY)
        name, repo = finding_of(gate, number), gate.project.repo
        repo.git("config", "remote.origin.url", f"{gitea.url}/author/own.git")
        assert local("review", cwd=repo.path).code == 1
        there = {"finding": name, "reason": "I administer this one"}
        run = gate.runs()[0]["id"]
        assert gate.server.api("POST", f"/runs/{run}/dismiss", "root", json=there).is_success
        assert gate.author(local, "review").code == 0
        gate.settle(number)
        gate.status(number, "failure")


def test_a_green_for_an_unprotected_branch_does_not_count_for_a_protected_one(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        rule = {"enable_status_check": True, "status_check_contexts": ["moot"]}
        project.call("POST", "/branch_protections", rule_name="main", **rule)
        gate.status(number := project.open(BUGGY), "failure")
        project.call("POST", "/branches", new_branch_name="mine", old_ref_name="change-1")
        project.call("PATCH", f"/pulls/{number}", "author", base="mine")

        def states():
            given = project.call("GET", f"/commits/{project.head(number)}/status")["statuses"]
            return {status["context"]: status["status"] for status in given}

        wait_for(lambda: states() == {"moot": "failure", "moot-unprotected": "success"})
