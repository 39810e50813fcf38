"""Moot runs a verifier's script itself, and what that shows outranks any model's word."""

import difflib
from typing import get_args

import pytest

from moot import MootError
from moot.reports.formats import Format, render
from moot.service.findings import apply_finding
from moot_worker import proofs

SOUND = "half() {\n    echo $(($1 / 2))\n}\n"
BROKEN = SOUND.replace("/ 2", "/ 3")
PROOF = '. ./half.sh\necho "half of 6 is $(half 6)"\n[ "$(half 6)" = 3 ]\n'
PATCH = "".join(
    difflib.unified_diff(BROKEN.splitlines(True), SOUND.splitlines(True), "a/half.sh", "b/half.sh")
)
MENDED = SOUND.replace("/ 2", ">> 1")
CLAIM = {"file": "half.sh", "line": 2, "severity": "major", "claim": "Gives a third"}
CONFIRMED = {"status": "confirmed", "reason": "It is so"}
REFUTED = {"status": "refuted", "reason": "It cannot happen"}


@pytest.fixture
def review(repo, drive):
    repo.commit("Add half", {"half.sh": SOUND})
    repo.write({"half.sh": BROKEN})
    driver = drive({}, seats="ab", repo=repo, retries=0, config="[environment]\ntimeout = 2\n")

    def review(verifier, findings=(CLAIM,), seats="a", **options):
        def reply(step):
            if step.role == "review":
                return {"findings": findings}
            if step.role == "rebuttal":
                return {"stands": True, "argument": "It stands"}
            return verifier(step) if callable(verifier) else verifier

        driver.replies, driver.asked = reply, []
        report = driver.run("changeset", seats=seats, no_cache=True, **options)
        review.verifiers = [step for step in driver.asked if step.role == "verify"]
        return report

    review.driver = driver
    return review


def proved(review, **options):
    report = review(CONFIRMED | {"proof": PROOF, "patch": PATCH}, **options)
    assert report.findings[0].proved, report.findings[0].proof
    return report


def test_a_script_that_fails_on_the_change_and_passes_without_it_proves_a_finding(review):
    [finding] = proved(review).findings
    proof = finding.proof
    assert (proof.change.code, proof.base.code, proof.patched.code) == (1, 0, 0)
    assert (proof.script, proof.change.output) == (PROOF, "half of 6 is 2\n")
    assert "+    echo $(($1 / 2))" in finding.patch
    assert "One that searches the text" in review.verifiers[0].prompt


def test_new_code_is_proved_by_its_patch_and_a_patch_that_does_not_help_is_not_offered(
    review, repo
):
    useless = PATCH.replace("/ 2", "/ 4")
    [finding] = review(CONFIRMED | {"proof": PROOF, "patch": useless}).findings
    assert (finding.proved, finding.patch) == (True, None)
    assert finding.proof.patch_problem == "it still fails"
    repo.commit("Remove half", {"half.sh": None})
    repo.write({"half.sh": BROKEN, "new.sh": BROKEN})
    answer = {
        "proof": PROOF.replace("half.sh", "new.sh"),
        "patch": PATCH.replace("half.sh", "new.sh"),
    }
    report = review(CONFIRMED | answer, [CLAIM | {"file": "new.sh"}])
    [finding] = [finding for finding in report.findings if finding.file == "new.sh"]
    assert (finding.proved, bool(finding.proof.base.code)) == (True, True)


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("exit 1", "on the base, it fails too"),
        ("exit 0", "it passes on the change"),
        ("grep -q '/ 2' half.sh || no-such-program", "could not start"),
    ],
    ids=["always fails", "never fails", "cannot start"],
)
def test_a_script_that_shows_nothing_gets_one_more_try_and_drops_no_finding(review, script, why):
    def verifier(step):
        again = "Your proof showed nothing" in step.prompt
        return REFUTED if again else CONFIRMED | {"proof": script}

    report = review(verifier)
    [finding], [_, second] = report.findings, review.verifiers
    assert (report.verdict, finding.status, finding.proved) == ("REVISE", "confirmed", False)
    assert why in finding.proof.problem
    assert why in second.prompt


@pytest.mark.parametrize(
    ("tree", "first"), [("/ 2", 0), ("/ 3", 1)], ids=["on the base", "on the change"]
)
def test_a_flaky_script_proves_nothing(review, tmp_path, tree, first):
    # The driver has no sandbox, so the first run on that tree can leave a mark for the second.
    once = f"mkdir {tmp_path}/ran && exit {first}; exit {1 - first}"
    flaky = f"if grep -q '{tree}' half.sh; then {once}; fi\n{PROOF}"

    def verifier(step):
        return CONFIRMED | ({} if "showed nothing" in step.prompt else {"proof": flaky})

    [finding] = review(verifier).findings
    assert not finding.proved
    assert finding.proof.problem.endswith("it does not give the same result twice")


@pytest.mark.parametrize(("on_both", "verdict"), [(True, "REVISE"), (False, "INCOMPLETE")])
def test_a_failure_proves_nothing_if_only_it_met_a_gap_of_the_sandbox(
    review, monkeypatch, on_both, verdict
):
    def lacking(*arguments, run=proofs._outcome):
        done = run(*arguments)
        return done.but(lacked=("inotify",)) if done.code or on_both else done

    monkeypatch.setattr(proofs, "_outcome", lacking)
    report = review(CONFIRMED | {"proof": PROOF}, require_proof=True)
    assert (report.verdict, report.findings[0].proved) == (verdict, on_both)


def test_a_script_that_failed_everywhere_is_tried_again_once_the_environment_is_mended(
    review, tmp_path
):
    answer = CONFIRMED | {"proof": f"test -e {tmp_path}/installed || exit 1\n{PROOF}"}
    assert not review(answer).findings[0].proved
    (tmp_path / "installed").touch()
    assert (review(answer).findings[0].proved, review.verifiers) == (True, [])


def test_the_second_script_may_prove_it(review):
    def verifier(step):
        return CONFIRMED | {"proof": PROOF if "showed nothing" in step.prompt else "exit 1"}

    assert review(verifier).findings[0].proved


@pytest.mark.parametrize("first", [REFUTED, CONFIRMED | {"severity": "nit"}])
def test_no_models_word_refutes_a_proved_finding(review, first):
    def verifier(step):
        return REFUTED if "dispute so far" in step.prompt else first | {"proof": PROOF}

    [finding] = review(verifier, seats="a,b").findings
    assert (finding.status, finding.proved) == ("confirmed", True)


@pytest.mark.parametrize(("second", "verdict"), [("major", "REVISE"), ("nit", "APPROVED")])
def test_one_verifier_cannot_rate_a_proved_blocker_down(review, second, verdict):
    def verifier(step):
        severity = second if "dispute so far" in step.prompt else "nit"
        return CONFIRMED | {"severity": severity, "proof": PROOF.replace("\n", "\r\n")}

    report = review(verifier)
    assert (report.verdict, report.findings[0].proved) == (verdict, True)


@pytest.mark.parametrize("script", ["echo cannot open the fixture; exit 2", "sleep 60"])
def test_require_proof_is_incomplete_if_a_script_fails_on_every_tree(review, script):
    def verifier(step):
        return CONFIRMED | ({} if "showed nothing" in step.prompt else {"proof": script})

    report = review(verifier, require_proof=True)
    assert (report.verdict, report.gate.gaps) == (
        "INCOMPLETE",
        ("the script for half.sh:2 showed nothing: on the base, it fails too",),
    )


@pytest.mark.parametrize("codes", [(1, 0), (0, 1)], ids=["starts to pass", "starts to fail"])
def test_the_clock_proves_nothing(review, tmp_path, codes):
    # Whichever runs come first get one result, and all later runs the other.
    for early in range(1, 4):
        script = f"echo >>{tmp_path}/{early}; [ $(wc -l <{tmp_path}/{early}) -le {early} ]"
        script += f" && exit {codes[0]}; exit {codes[1]}"
        claim = CLAIM | {"claim": f"Wrong in way {early}", "proof": script, "patch": PATCH}
        assert not any(f.proved for f in review(CONFIRMED | {"groups": []}, [claim]).findings)


def test_a_later_review_runs_the_proof_and_pays_verifiers_only_once_it_passes(review, repo):
    proved(review)
    repo.write({"half.sh": SOUND.replace("/ 2", "/ 6")})
    report = review(REFUTED, [])
    [finding] = report.findings
    assert (report.verdict, finding.proof.change.output) == ("REVISE", "half of 6 is 1\n")
    assert review.verifiers == []
    repo.write({"half.sh": MENDED})
    report = review(REFUTED, [])
    assert (report.verdict, report.earlier[0].history) == ("APPROVED", "resolved")
    assert ["Now the proof exits 0" in step.prompt for step in review.verifiers] == [True, True]


@pytest.mark.parametrize(("answer", "code", "calls"), [(CONFIRMED, 1, 1), (REFUTED, 0, 2)])
def test_a_proof_that_passes_on_untouched_code_needs_verifiers(review, repo, answer, code, calls):
    review(CONFIRMED | {"proof": f"[ -e skip ] && exit 0\n{PROOF}"})
    repo.write({"skip": "yes\n"})
    assert (review(answer, []).exit_code, len(review.verifiers)) == (code, calls)


def test_a_proof_that_cannot_run_now_leaves_its_finding_standing(review, repo):
    proved(review)
    repo.write({"half.sh": MENDED})
    report = review(REFUTED, [], preset="untrusted")
    assert (report.verdict, [step for step in report.steps if step.role == "proof"]) == (
        "REVISE",
        [],
    )


def test_with_require_proof_only_proved_findings_block(review, repo):
    report = review(CONFIRMED, require_proof=True)
    assert (report.verdict, report.caveats) == (
        "APPROVED",
        ('Findings that stand without a proof (1): "half.sh:2". Read them before you merge.',),
    )
    assert review(REFUTED, []).verdict == "REVISE"
    # It stands unproved from the earlier reviews, and a verifier is asked for a proof alone.
    assert review(REFUTED | {"proof": PROOF}, [], require_proof=True).verdict == "REVISE"


@pytest.mark.parametrize(
    ("answer", "options"), [(None, {}), (CONFIRMED | {"proof": PROOF}, {"preset": "untrusted"})]
)
def test_require_proof_is_incomplete_where_no_proof_could_be_had(review, answer, options):
    assert review(answer, require_proof=True, **options).verdict == "INCOMPLETE"


def test_require_proof_is_incomplete_if_the_script_lacks_a_program(review):
    report = review(CONFIRMED | {"proof": "no-such-test-runner"}, require_proof=True)
    assert (report.verdict, len(review.verifiers)) == ("INCOMPLETE", 2)


@pytest.mark.parametrize(("script", "verdict"), [(PROOF, "INCOMPLETE"), ("exit 0", "APPROVED")])
def test_require_proof_is_incomplete_if_only_a_base_that_cannot_be_built_could_prove_it(
    repo, drive, script, verdict
):
    repo.commit("Add half", {"half.sh": SOUND})
    repo.write({"half.sh": BROKEN, "Makefile": "all:\n"})

    def reply(step):
        return {"findings": [CLAIM]} if step.role == "review" else CONFIRMED | {"proof": script}

    driver = drive(reply, seats="a", repo=repo, config='[environment]\nbuild = "ls Makefile"\n')
    assert driver.run("changeset", seats="a", require_proof=True).verdict == verdict


@pytest.mark.parametrize("lost", ["/base-1", "/base-2"])
def test_require_proof_is_incomplete_if_a_run_on_the_base_was_lost(review, monkeypatch, lost):
    def run_script(preparation, question, step, run=proofs.run_script):
        if question.key.endswith(lost):
            return step.failed("budget", "The deadline passed.")
        return run(preparation, question, step)

    monkeypatch.setattr(proofs, "run_script", run_script)
    report = review(CONFIRMED | {"proof": PROOF}, require_proof=True)
    assert (report.verdict, report.findings[0].proof.ran) == ("INCOMPLETE", False)


@pytest.mark.parametrize(
    ("stored", "patch"),
    [
        (lambda text: text.replace("\n", "\r\n"), PATCH),
        (lambda text: text, PATCH.replace("\n", "\r\n")),
        (lambda text: text.removesuffix("\n"), PATCH),
    ],
    ids=["CRLF in the file", "CRLF in the patch", "no final newline"],
)
def test_a_patch_takes_the_line_ends_of_its_file(review, repo, stored, patch):
    (repo.path / "half.sh").write_bytes(stored(BROKEN).encode())
    [finding] = review(CONFIRMED | {"proof": "grep -q '/ 2' half.sh", "patch": patch}).findings
    apply_finding(review.driver.start("recheck").where, "last", finding.id, repo.path)
    assert (repo.path / "half.sh").read_bytes() == stored(SOUND).encode()


def test_a_patch_that_adds_an_ignored_file_is_not_applied(review, repo):
    repo.write({".gitignore": ".venv\n"})
    hidden = "--- /dev/null\n+++ b/.venv/start.pth\n@@ -0,0 +1 @@\n+import this\n"
    [finding] = review(CONFIRMED | {"proof": PROOF, "patch": PATCH + hidden}).findings
    where = review.driver.start("recheck").where
    with pytest.raises(MootError, match="which git ignores"):
        apply_finding(where, None, finding.id, repo.path, force=True)
    assert (repo.path / "half.sh").read_text() == BROKEN
    assert not (repo.path / ".venv").exists()


def test_a_recheck_runs_the_proofs_with_no_model_and_approves_nothing(review, repo):
    driver = review.driver
    with pytest.raises(MootError, match="no open finding with a proof"):
        driver.run("recheck")
    proved(review)
    driver.asked = []
    assert driver.run("recheck").exit_code == 1
    repo.write({"half.sh": MENDED})
    report = driver.run("recheck")
    assert (report.exit_code, report.verdict, driver.asked) == (0, None, [])


def test_a_patch_is_applied_to_the_files_that_it_was_tested_on(review, repo):
    [finding] = proved(review).findings
    where = review.driver.start("recheck").where
    repo.write({"half.sh": BROKEN + "\n\n\n\n# More.\n"})
    with pytest.raises(MootError, match="--force"):
        apply_finding(where, None, finding.id, repo.path)
    repo.write({"half.sh": BROKEN, "other.txt": "Unrelated\n"})
    apply_finding(where, None, finding.id[:6], repo.path)
    assert (repo.path / "half.sh").read_text() == SOUND


def test_every_format_shows_the_proof_and_proved_findings_come_first(review):
    def verifier(step):
        return CONFIRMED | ({"proof": PROOF, "patch": PATCH} if "third" in step.prompt else {})

    other = {"file": "app.py", "line": 6, "severity": "critical", "claim": "Divides by zero"}
    review.driver.replies = {}
    report = review(lambda step: {"groups": []} | verifier(step), [other, CLAIM])
    assert [finding.proved for finding in report.findings] == [True, False]
    for format in set(get_args(Format)) - {"codequality"}:  # That one has a line for a finding.
        text = render(report, format)
        assert all(part in text for part in ("./half.sh", "half of 6 is 2", "1 / 2))")), format
        assert format == "json" or "only read" in text, format


def test_a_proof_that_passed_while_the_defect_stood_is_not_run_again(review, repo):
    review(CONFIRMED | {"proof": f"[ -e skip ] && exit 0\n{PROOF}"})
    repo.write({"skip": "yes\n"})
    review(CONFIRMED, [])
    repo.write({"other.txt": "More\n"})
    report = review(REFUTED, [], require_proof=True)
    assert (report.verdict, report.steps[1:]) == ("REVISE", ())


def test_a_proof_that_fails_in_another_way_goes_to_verifiers(review, repo):
    proved(review)
    repo.write({"half.sh": SOUND.replace("half", "halve")})
    assert (review(REFUTED, []).verdict, len(review.verifiers)) == ("APPROVED", 2)


def test_a_dispute_that_is_won_voids_a_proof_that_still_fails(review, repo):
    report = proved(review)
    review.driver.replies = {"verify": REFUTED}
    assert review.driver.dispute(report, report.findings[0], "A third is meant").exit_code == 0
    repo.write({"other.txt": "More\n"})
    assert (review(CONFIRMED, []).verdict, review.verifiers) == ("APPROVED", [])
