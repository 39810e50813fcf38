"""Disputes, dismissals that lapse, which findings apply to a review, and what has landed."""

import threading
import time

import pytest

from moot_orchestrator.changes import lineage
from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.findings import relevance
from tests.support.reviews import (
    CONFIRMED,
    MEAN,
    MENDED,
    REFUTED,
    TOTAL,
    Reviews,
    blocked,
    claims,
    function,
    review,
)

GUARDED = MEAN.replace("    n = len", "    xs = xs or [0]\n    n = len")


@pytest.fixture
def moot(tmp_path, store):
    with Reviews(tmp_path, store, {"app.py": TOTAL, "lib.py": "import app\n"}) as moot:
        moot.repo.commit("Add mean", {"app.py": MEAN})
        yield moot


def prompts(asked):
    return [step.prompt for step in asked if step.role == "verify"]


def in_turn(*answers):
    left = list(answers)
    return lambda step: left.pop(0)


def dispute(moot, report, *answers, fact="lib.py never passes an empty list"):
    moot.driver.replies, moot.driver.asked = in_turn(*answers), []
    return moot.driver.dispute(report, report.findings[0], fact)


def merge(moot, *how):
    """Merge the branch, and start another from main."""
    branch = moot.repo.git("branch", "--show-current")
    moot.repo.git("switch", "--quiet", "main")
    moot.repo.git("merge", *how, branch)
    moot.repo.commit("Merged")
    moot.repo.git("switch", "--quiet", "--create", f"after-{branch}")


def test_a_dispute_lifts_a_block_for_as_long_as_the_file_that_it_names_stands(moot):
    first = blocked(moot)
    heard = dispute(moot, first, REFUTED, REFUTED)
    assert (heard.exit_code, heard.verdict) == (0, None)
    assert ["never passes" in prompt for prompt in prompts(moot.driver.asked)] == [True, True]
    assert (review(moot, claims(moot), CONFIRMED).verdict, prompts(moot.asked)) == ("APPROVED", [])
    moot.repo.write({"other.py": "x = 1\n"})
    assert (review(moot, verifier=CONFIRMED).verdict, prompts(moot.asked)) == ("APPROVED", [])
    moot.repo.write({"lib.py": "import app\napp.mean([])\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


@pytest.mark.parametrize("answers", [[CONFIRMED], [REFUTED, CONFIRMED]], ids=["first", "second"])
def test_a_dispute_that_was_lost_is_not_heard_again_on_the_same_snapshot(moot, answers):
    first = blocked(moot)
    assert dispute(moot, first, *answers).exit_code == 1
    again = dispute(moot, first, fact="Please")
    assert (again.exit_code, again.steps) == (1, ())
    assert review(moot).exit_code == 1
    moot.repo.write({"other.py": "x = 1\n"})
    assert dispute(moot, first, REFUTED, REFUTED).exit_code == 0


def test_a_dispute_that_got_no_answer_is_taken_up_by_the_next_review(moot):
    assert dispute(moot, blocked(moot), REFUTED, None, None).exit_code == 3
    assert (review(moot).verdict, len(prompts(moot.asked))) == ("APPROVED", 1)


def test_a_mend_in_a_file_that_nobody_named_is_watched_after_its_dispute(moot):
    first = blocked(moot)
    moot.repo.write({"guard.py": "empty = False\n"})
    assert review(moot).verdict == "REVISE"
    dispute(moot, first, REFUTED, REFUTED, fact="It is guarded now")
    moot.repo.write({"guard.py": None, "other.py": "x = 1\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_mend_costs_nothing_more_until_its_own_lines_are_edited(moot):
    blocked(moot)
    moot.repo.write({"app.py": GUARDED})
    assert review(moot).verdict == "APPROVED"
    moot.repo.write({"app.py": "import os\n" + GUARDED})
    assert (review(moot, verifier=CONFIRMED).verdict, prompts(moot.asked)) == ("APPROVED", [])
    moot.repo.write({"app.py": "import os\n" + MEAN})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_mended_finding_whose_line_is_added_anew_goes_to_verifiers(moot):
    blocked(moot)
    moot.repo.write({"app.py": GUARDED})
    review(moot)
    moot.repo.write({"copy.py": function("copy")})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_skipping_the_debate_does_not_let_one_verifier_lift_an_earlier_blocker(moot):
    blocked(moot)
    moot.repo.write({"app.py": MENDED})
    assert review(moot, verifier=in_turn(REFUTED, CONFIRMED), skip_debate=True).verdict == "SPLIT"


def test_a_claim_that_a_model_merges_into_a_refuted_one_gets_its_own_verifier(moot):
    assert review(moot, claims(moot)).verdict == "APPROVED"
    other = claims(moot, words="Divides the wrong sum")
    assert review(moot, other, CONFIRMED, same=True).verdict == "REVISE"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (CONFIRMED, "APPROVED"),
        (CONFIRMED | {"lapsed": "none"}, "APPROVED"),
        (CONFIRMED | {"lapsed": "The list now comes from the request"}, "REVISE"),
        (None, "INCOMPLETE"),
    ],
)
def test_a_dismissal_on_edited_code_ends_only_if_a_verifier_names_the_edit(moot, answer, verdict):
    first = blocked(moot)
    moot.driver.dismiss(first, first.findings[0], "The list is a constant")
    assert (review(moot, claims(moot), None).verdict, prompts(moot.asked)) == ("APPROVED", [])
    moot.repo.write({"app.py": "import web\n" + MEAN})
    assert review(moot, claims(moot), answer).verdict == verdict
    [prompt] = {step.key: step.prompt for step in moot.asked if step.role == "verify"}.values()
    assert all(text in prompt for text in ("The list is a constant", "+import web"))
    moot.repo.write({"other.py": "x = 1\n"})
    assert review(moot, verifier=None).verdict == verdict


@pytest.mark.parametrize("how", [["--ff-only"], ["--squash"], ["--no-ff", "--no-edit"]], ids=str)
def test_a_blocker_that_has_landed_is_listed_and_blocks_no_later_work(moot, how):
    [finding] = blocked(moot).findings
    merge(moot, *how)
    moot.repo.commit("Edit", {"app.py": "import os\n" + MEAN})
    for made in ([], claims(moot)):
        report = review(moot, made, CONFIRMED)
        assert (report.verdict, [old.id for old in report.earlier]) == ("APPROVED", [finding.id])
    merge(moot, *how)
    moot.repo.write({"app.py": "import os, sys\n" + MEAN})
    assert (review(moot, verifier=CONFIRMED).verdict, prompts(moot.asked)) == ("APPROVED", [])
    moot.repo.write({"copy.py": function("copy")})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_landing_outlasts_the_history_that_a_run_is_shown(moot, monkeypatch):
    for module in (lineage, relevance):
        monkeypatch.setattr(module, "HISTORY", 2)
    blocked(moot)
    merge(moot, "--ff-only")
    moot.repo.commit("Edit", {"app.py": "import os\n" + MEAN})
    review(moot)
    time.sleep(1)  # Git's times are in whole seconds.
    moot.repo.commit("More", {"app.py": "import re\n" + MEAN})
    merge(moot, "--ff-only")
    moot.repo.write({"app.py": "import sys\n" + MEAN})
    assert review(moot, verifier=CONFIRMED).verdict == "APPROVED"


def test_undoing_an_old_mend_has_not_landed_although_the_history_holds_that_content(moot):
    moot.repo.commit("Guard", {"app.py": GUARDED})
    merge(moot, "--ff-only")
    moot.repo.commit("Simplify", {"app.py": MEAN})
    blocked(moot)
    moot.repo.commit("Note", {"app.py": MEAN + "# The end.\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_reverting_a_merged_mend_brings_the_blocker_back_for_anybody(moot):
    blocked(moot)
    moot.repo.commit("Guard", {"app.py": GUARDED})
    review(moot)
    merge(moot, "--squash")
    moot.repo.write({"app.py": GUARDED.replace("[0]", "[0.0]")})
    assert (review(moot, verifier=CONFIRMED).verdict, prompts(moot.asked)) == ("APPROVED", [])
    moot.repo.write({"app.py": MEAN})
    assert review(moot, user="teammate").verdict == "REVISE"


def test_other_work_that_lands_takes_no_blocker_off_its_own_branch(moot):
    blocked(moot)
    moot.repo.git("switch", "--quiet", "--create", "other", "main")
    moot.repo.commit("Other", {"app.py": "import os\n" + TOTAL})
    assert review(moot).verdict == "APPROVED"
    merge(moot, "--ff-only")
    moot.repo.git("rebase", "--quiet", "main", "feature")
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


@pytest.mark.parametrize("narrowed", [{"staged": True}, {"base": "HEAD"}], ids=str)
def test_a_narrow_review_of_rewritten_history_under_a_new_name_sheds_nothing(moot, narrowed):
    blocked(moot)
    moot.repo.git("switch", "--quiet", "--create", "other")
    moot.repo.write({"app.py": "import os\n" + MEAN})
    moot.repo.git("commit", "--quiet", "--all", "--amend", "--message", "Other words")
    moot.repo.write({"other.py": "x = 1\n"})
    moot.repo.git("add", "other.py")
    assert review(moot, verifier=CONFIRMED, user="teammate", **narrowed).verdict == "REVISE"


def test_pruning_every_run_leaves_blockers_and_dismissals(moot, store):
    moot.repo.write({"app.py": MEAN + function("other")})
    first = blocked(moot)
    moot.driver.dismiss(first, first.findings[0], "Never empty")
    remove_old(store, time.time() + 1)
    report = review(moot)
    assert [finding.status for finding in report.findings] == ["dismissed", "confirmed"]


def test_a_resumed_run_heeds_what_was_confirmed_while_it_lay_still(moot):
    moot.driver.replies = lambda step: {"findings": []} if step.seat == "executor" else None
    stopped = moot.driver.run("changeset", seats="executor,auditor")
    blocked(moot, user="teammate")
    moot.driver.replies = {"review": {"findings": []}}
    assert moot.driver.resume(stopped).verdict == "REVISE"


def test_two_runs_that_append_at_once_make_one_finding_and_share_no_second_verifier(moot):
    first = blocked(moot)
    moot.repo.write({"app.py": MENDED})
    both = threading.Barrier(2, timeout=60)

    def reply(step):
        if step.role == "review":
            return {"findings": []}
        both.wait()
        return None if "dispute so far" in step.prompt else REFUTED

    moot.driver.replies = reply
    runs = [moot.driver.start("changeset", seats="executor", no_cache=True) for _ in range(2)]
    assert [run.wait().verdict for run in runs] == ["REVISE"] * 2
    [finding] = review(moot, verifier=CONFIRMED).findings
    assert (finding.id, len(prompts(moot.asked))) == (first.findings[0].id, 1)


def test_an_analysers_pass_lifts_its_own_finding_and_leaving_the_file_out_does_not(moot):
    moot.repo.write({"app.py": MEAN + "print(missing)\n"})
    assert review(moot, verifier=CONFIRMED, seats="ruff").verdict == "REVISE"
    moot.repo.write({"app.py": MEAN, "new.py": "print(missing)\n", "other.py": "x = 1\n"})
    assert review(moot, verifier=None, seats="ruff", exclude=["new.py"]).verdict == "REVISE"
    moot.repo.write({"new.py": None})
    assert (review(moot, seats="ruff").verdict, prompts(moot.asked)) == ("APPROVED", [])


def unguarded(moot):
    """A blocker whose cause is a removed line, so that no added line gives it away."""
    moot.repo.commit("Guard", {"app.py": GUARDED})
    merge(moot, "--ff-only")
    moot.repo.write({"app.py": MEAN})


def test_a_blocker_that_was_put_aside_while_other_work_landed_is_not_shed(moot):
    unguarded(moot)
    blocked(moot)
    moot.repo.write({"app.py": "import os\n" + GUARDED})
    assert review(moot).verdict == "APPROVED"
    moot.repo.commit("Other work")
    moot.repo.git("branch", "--force", "main")
    moot.repo.write({"app.py": "import os\n" + MEAN})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


@pytest.mark.parametrize("place", [{}, {"file": "lib.py", "line": 1}], ids=["inside", "outside"])
def test_a_blocker_that_a_verifier_raised_is_not_shed_by_a_new_name_and_other_lines(moot, place):
    moot.repo.git("reset", "--quiet", "main")
    made = [claims(moot, "minor")[0] | place]
    assert review(moot, made, CONFIRMED | {"severity": "critical"}).verdict == "REVISE"
    moot.repo.git("branch", "--move", "other")
    moot.repo.write({"app.py": TOTAL + "def mean(ys):\n    return total(ys) / len(ys)\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_rating_that_lifts_under_a_lax_gate_is_a_confirmation_under_the_usual_one(moot):
    review(moot, claims(moot, "critical"), CONFIRMED)
    moot.repo.write({"app.py": "import os\n" + MEAN})
    answers = in_turn(CONFIRMED | {"severity": "major"}, REFUTED)
    assert review(moot, verifier=answers, fail_on="critical").verdict == "APPROVED"
    moot.repo.write({"app.py": "import os\n" + MEAN + "# The end.\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_mend_that_removes_a_files_last_line_lapses_when_that_is_back(moot):
    moot.repo.write({"app.py": MEAN + "\n" * 9 + "x = 1\nmean([])\n"})
    blocked(moot)
    moot.repo.write({"app.py": MEAN + "\n" * 9 + "x = 1\n"})
    assert review(moot).verdict == "APPROVED"
    moot.repo.write({"app.py": MEAN + "\n" * 9 + "x = 1\nmean([])  # Again.\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_new_remote_changes_the_projects_id_and_sheds_nothing(moot):
    blocked(moot)
    moot.repo.git("remote", "add", "origin", "https://forge.invalid/acme/shop.git")
    report = review(moot, base="main")
    assert report.verdict == "REVISE"
    assert moot.driver.dismiss(report, report.findings[0], "Meant so").verdict == "APPROVED"


@pytest.mark.parametrize("target", [{"staged": True}, {"head": "feature"}], ids=str)
def test_a_dispute_is_about_the_index_or_the_commit_that_was_reviewed(moot, target):
    moot.repo.write({"other.py": "x = 1\n"})
    moot.repo.git("add", "other.py")
    first = blocked(moot, **target)
    moot.repo.write({"app.py": "import os\n" + MEAN})
    assert dispute(moot, first, REFUTED, REFUTED).target.digest == first.target.digest
    assert review(moot, verifier=CONFIRMED, **target).verdict == "APPROVED"


def test_a_blocker_of_a_revision_applies_once_that_is_the_users_work_and_not_before(moot):
    worse = MENDED + "\n\ndef half(x):\n    return x / 0\n"

    def reply(step):
        if step.role == "fix":
            (step.folder / "app.py").write_text(worse)
            return {"summary": "Guarded it"}
        revised = step.key.startswith("round-2")
        if step.role == "review":
            half = {"file": "app.py", "line": 12, "severity": "major", "claim": "Always fails"}
            return {"findings": [half] if revised else claims(moot)}
        if step.role == "collapse":
            return {"groups": []}
        return REFUTED if revised and step.data["claims"][0]["line"] < 12 else CONFIRMED

    moot.driver.replies = reply
    moot.driver.run("fix", seats="executor", rounds=2)
    assert [finding.claim for finding in review(moot).findings] == ["Divides by zero"]
    moot.repo.write({"app.py": worse.replace("/ 0", "/ 0  # Later.")})
    assert "Always fails" in [f.claim for f in review(moot, verifier=CONFIRMED).findings]
