"""What lifts a block, and what does not."""

import threading

import pytest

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
    open_store,
    review,
)


@pytest.fixture
def moot(tmp_path):
    base = {"app.py": TOTAL, "lib.py": "import app\napp.total([])\n"}
    with open_store("sqlite", tmp_path) as store, Reviews(tmp_path, store, base) as moot:
        moot.repo.commit("Add mean", {"app.py": MEAN})
        yield moot


def verifications(moot):
    return [question for question in moot.asked if question.role == "verify"]


@pytest.mark.parametrize(
    "edit",
    [
        {},
        {"CHANGES.md": "A line\n"},
        {"other.py": "x = 1\n"},
    ],
    ids=["nothing", "docs", "other code"],
)
@pytest.mark.parametrize("repeated", [None, "major", "nit"])
def test_no_reply_lifts_a_block_on_files_that_have_not_changed(moot, edit, repeated):
    [first] = blocked(moot).findings
    moot.repo.write(edit)
    report = review(moot, claims(moot, repeated) if repeated else [])
    [finding] = report.findings
    assert (report.verdict, verifications(moot)) == ("REVISE", [])
    assert (finding.id, finding.status, finding.severity) == (first.id, "confirmed", "major")
    assert (finding.history, finding.line) == ("still_open", claims(moot)[0]["line"])


@pytest.mark.parametrize(
    "edit",
    [
        {"app.py": "# Prices.\nimport os\n" + MEAN + "\n\ndef other():\n    pass\n# The end.\n"},
        {"app.py": MEAN.replace("\n", "\r\n")},
        {"app.py": TOTAL, "moved.py": MEAN},
    ],
    ids=["around it", "line ends", "moved"],
)
@pytest.mark.parametrize("repeated", [False, True])
def test_a_finding_keeps_its_id_and_follows_its_line(moot, edit, repeated):
    [first] = blocked(moot).findings
    moot.repo.write(edit)
    [finding] = review(moot, claims(moot) * repeated, CONFIRMED).findings
    [place] = claims(moot)
    assert (finding.id, finding.file, finding.line) == (first.id, place["file"], place["line"])
    assert (finding.history, len(verifications(moot))) == ("still_open", 1)


@pytest.mark.parametrize(
    "edit",
    [
        MENDED,
        MEAN.replace("/ n", "/ max(n, 1)"),
        MEAN.replace("def mean", "@not_empty\ndef mean"),
        MEAN.replace("sum(prices)", "sum(prices) or fail()"),
        MEAN + "\n\ndef report(xs):\n    return xs and mean(xs)\n",
        MEAN.replace("mean", "average").replace("xs", "values").replace(" n", " count"),
    ],
    ids=["guard", "its line", "decorator", "what it calls", "a caller", "renamed"],
)
def test_edited_code_is_resolved_only_when_two_verifiers_find_it_mended(moot, edit):
    [first] = blocked(moot).findings
    moot.repo.write({"app.py": edit})
    assert review(moot, verifier=None).verdict == "REVISE"
    report = review(moot)
    [question, _], [resolved] = verifications(moot), report.earlier
    assert all(text in question.prompt for text in ("8     return total(xs) / n", "It is so"))
    assert (report.verdict, resolved.id, resolved.history) == ("APPROVED", first.id, "resolved")
    assert review(moot).earlier == ()


@pytest.mark.parametrize("answer", [CONFIRMED, REFUTED | {"status": "unverifiable"}])
def test_an_edit_that_was_not_found_to_mend_it_gets_no_second_verifier(moot, answer):
    blocked(moot)
    moot.repo.write({"app.py": MEAN.replace("total(xs) / n", "float(total(xs)) / n")})
    assert review(moot, verifier=answer).verdict == "REVISE"
    assert (review(moot).verdict, verifications(moot)) == ("REVISE", [])


def test_a_mend_in_a_file_that_the_finding_names_is_examined(moot):
    review(moot, claims(moot, words="lib.py passes an empty list."), CONFIRMED)
    moot.repo.write({"lib.py": "import app\n"})
    assert (review(moot).verdict, len(verifications(moot))) == ("APPROVED", 2)


@pytest.mark.parametrize("place", [{"file": "lib.py", "line": 2}, {"file": "", "line": 0}])
def test_a_finding_outside_the_changed_files_rests_on_the_changed_code(moot, place):
    review(moot, [claims(moot)[0] | place], CONFIRMED)
    moot.repo.write({"CHANGES.md": "A line\n"})
    assert review(moot).verdict == "REVISE"
    moot.repo.write({"app.py": MENDED})
    assert review(moot).verdict == "APPROVED"


@pytest.mark.parametrize(
    "narrowed", [{"base": "HEAD~1"}, {"staged": True}, {"exclude": ["app.py"]}]
)
def test_a_review_of_a_part_of_the_branch_resolves_nothing_outside_it(moot, narrowed):
    blocked(moot)
    moot.repo.commit("Docs", {"CHANGES.md": "A line\n"})
    moot.repo.write({"other.py": "x = 1\n"})
    moot.repo.git("add", "other.py")
    report = review(moot, **narrowed)
    assert (report.verdict, report.findings[0].history) == ("REVISE", "not_reexamined")
    assert review(moot).verdict == "REVISE"


@pytest.mark.parametrize("app", [TOTAL, TOTAL + "LIMIT = 3\n"], ids=["reverted", "removed"])
def test_code_that_has_left_the_change_blocks_again_only_if_it_comes_back(moot, app):
    blocked(moot)
    moot.repo.write({"app.py": app, "other.py": "x = 1\n"})
    assert review(moot, verifier=None).verdict == "REVISE"
    report = review(moot)
    assert (report.verdict, report.earlier[0].history) == ("APPROVED", "resolved")
    assert review(moot).verdict == "APPROVED"
    moot.repo.write({"app.py": MEAN})
    assert review(moot).verdict == "REVISE"


@pytest.mark.parametrize("switch", [("--detach",), ("--create", "other"), ("feature",)])
def test_another_branch_or_user_does_not_shed_a_block(moot, switch):
    blocked(moot)
    moot.repo.git("switch", "--quiet", *switch)
    assert review(moot, user="teammate").verdict == "REVISE"


def test_a_blocker_that_was_merged_does_not_block_other_work_in_its_file(moot):
    blocked(moot)
    moot.repo.git("branch", "--force", "main")
    moot.repo.git("switch", "--quiet", "--create", "other")
    moot.repo.write({"app.py": "import os\n" + MEAN})
    assert review(moot).findings == ()


def test_a_laxer_gate_in_between_resolves_nothing(moot):
    review(moot, claims(moot, "minor"), CONFIRMED, fail_on="minor")
    moot.repo.write({"app.py": MEAN.replace("list(xs)", "tuple(xs)")})
    assert (review(moot).verdict, verifications(moot)) == ("APPROVED", [])
    assert review(moot, verifier=None, fail_on="minor").verdict == "REVISE"


def test_a_claim_that_no_verifier_ruled_on_is_put_to_one_and_outlives_silence(moot):
    assert review(moot, claims(moot), None).verdict == "REVISE"
    assert review(moot, verifier=None).verdict == "REVISE"
    report = review(moot)
    assert (report.verdict, report.findings[0].status) == ("APPROVED", "refuted")


def test_a_small_finding_is_resolved_by_an_edit_and_not_by_silence(moot):
    review(moot, claims(moot, "minor"), CONFIRMED)
    assert [finding.history for finding in review(moot).earlier] == ["not_reexamined"]
    moot.repo.write({"app.py": MENDED})
    assert [finding.history for finding in review(moot).earlier] == ["resolved"]
    assert verifications(moot) == []


def test_a_claim_wrongly_taken_for_a_blocker_does_not_take_it_down(moot):
    blocked(moot)
    moot.repo.write({"app.py": MEAN.replace("list(xs)", "tuple(xs)")})

    def verifier(question):
        return CONFIRMED if "Divides by zero" in question.prompt else REFUTED

    report = review(moot, claims(moot, words="Returns a float"), verifier, same=True)
    assert (report.verdict, report.findings[0].claim) == ("REVISE", "Divides by zero")


@pytest.mark.parametrize("user", ["me", "teammate"])
@pytest.mark.parametrize("same", [False, True], ids=["apart", "the model says they are one"])
@pytest.mark.parametrize("mend", [("/ n", "/ max(n, 1)"), ("n = len(xs)", "n = len(xs) or 1")])
def test_a_dismissal_does_not_pass_to_a_copy(moot, mend, same, user):
    copies = (
        TOTAL + function("one") + function("two") + function("three") + function("last", " or 1")
    )
    moot.repo.write({"app.py": copies})
    first = blocked(moot)
    moot.client.dismiss(first.run, first.findings[0].id, "Mended")
    moot.repo.write({"app.py": copies.replace(*mend, 1)})
    report = review(moot, claims(moot), CONFIRMED, same, user=user)
    standing = [finding for finding in report.findings if finding.status == "confirmed"]
    assert {claim.line for finding in standing for claim in finding.claims} == {14, 20}
    assert first.findings[0].id not in {n for f in standing for n in (f.id, *f.aliases)}


def test_a_dismissal_does_not_pass_to_a_copy_in_the_same_function(moot):
    body = "    xs = list(xs)\n    n = len(xs)\n    yield total(xs) / n\n"
    moot.repo.write({"app.py": TOTAL + "\n\ndef means(xs):\n" + body * 3})
    first = blocked(moot)
    for finding in first.findings[:2]:
        moot.client.dismiss(first.run, finding.id, "Removed")
    moot.repo.write({"app.py": TOTAL + "\n\ndef means(xs):\n" + body})
    assert review(moot, claims(moot), CONFIRMED, same=True).verdict == "REVISE"


def test_every_run_is_listed_with_its_reports_verdict_through_a_dismissal_and_its_undoing(moot):
    def listed():
        runs = moot.client.runs()
        assert [run.verdict for run in runs] == [moot.client.report(r.id).verdict for r in runs]
        assert moot.client.runs(status=runs[0].verdict) == runs
        return {moot.client.run(run.id).verdict for run in runs}

    first = blocked(moot)
    blocked(moot)
    moot.client.dismiss(first.run, first.findings[0].id, "Never empty")
    review(moot)
    assert listed() == {"APPROVED"}
    moot.client.dismiss(first.run, first.findings[0].id, None)
    assert listed() == {"REVISE"}
    assert review(moot).verdict == "REVISE"


@pytest.mark.parametrize(
    ("second", "status", "severity", "verdict"),
    [
        (CONFIRMED, "contested", "critical", "SPLIT"),
        (CONFIRMED | {"severity": "major"}, "contested", "critical", "SPLIT"),
        (REFUTED | {"status": "unverifiable"}, "contested", "critical", "SPLIT"),
        (None, "unverified", "critical", "REVISE"),
        (CONFIRMED | {"severity": "nit"}, "confirmed", "minor", "APPROVED"),
        (REFUTED, "contested", "minor", "APPROVED"),
    ],
)
def test_a_downgrade_below_the_gate_is_disputed(moot, second, status, severity, verdict):
    def verifier(question):
        if "only minor" in question.prompt:
            return second
        return CONFIRMED | {"severity": "minor"}

    seats = ("executor", "auditor", "architect")
    report = review(moot, claims(moot, "critical"), verifier, seats=seats)
    [finding] = report.findings
    assert (finding.status, finding.severity, report.verdict) == (status, severity, verdict)
    assert len(finding.rebuttals) == 3


GUARDED = (
    "def mean(xs):\n    if not xs:\n        return 0\n    n = len(xs)\n    return sum(xs) / n\n"
)


@pytest.mark.parametrize("head", ["def average(xs):", "async def mean(xs):"])
def test_renaming_a_function_does_not_take_its_old_line_out_of_the_change(moot, head):
    moot.repo.git("branch", "--force", "main", moot.repo.commit("Guard", {"app.py": GUARDED}))
    unguarded = GUARDED.replace("    if not xs:\n        return 0\n", "")
    moot.repo.write({"app.py": unguarded})
    blocked(moot)
    moot.repo.write({"app.py": unguarded.replace("def mean(xs):", head)})
    report = review(moot, verifier=CONFIRMED)
    assert (report.verdict, report.findings[0].line) == ("REVISE", 3)


def test_a_confirmation_outlives_the_interrupt_of_its_run(moot):
    moot.repo.write({"app.py": MEAN + function("other")})
    waiting, stopped = threading.Event(), threading.Event()

    def reply(step):
        if step.role == "verify" and step.data["claims"][0]["line"] > 8:
            waiting.set()
            stopped.wait(60)
            return None
        return {"findings": claims(moot), "groups": []} if step.role != "verify" else CONFIRMED

    moot.driver.replies = reply
    run = moot.driver.start("changeset", seats="executor")
    next(step for step in run.watch() if step.role == "verify" and step.state == "done")
    waiting.wait(60)
    run.cancel()
    stopped.set()
    statuses = {finding.line: finding.status for finding in review(moot).findings}
    assert statuses == {8: "confirmed", 14: "refuted"}


@pytest.mark.parametrize("away", ["another branch", "a stash"])
def test_an_edit_on_the_way_back_is_put_to_a_verifier_once(moot, away):
    blocked(moot)
    if away == "a stash":
        moot.repo.write({"app.py": TOTAL, "other.py": "x = 1\n"})
        review(moot)
    else:
        moot.repo.git("switch", "--quiet", "--create", "other")
    moot.repo.write({"app.py": MEAN.replace("list(xs)", "tuple(xs)")})
    assert review(moot, verifier=None).verdict == "REVISE"
    assert review(moot).verdict == "APPROVED"
    review(moot)
    assert (review(moot, verifier=CONFIRMED).verdict, verifications(moot)) == ("APPROVED", [])


def test_undoing_a_dismissal_restores_a_finding_whose_line_was_edited_meanwhile(moot):
    first = blocked(moot)
    moot.driver.dismiss(first, first.findings[0], "Never empty")
    moot.repo.write({"app.py": MEAN.replace("/ n", "/ n  # Never empty.")})
    assert review(moot).verdict == "APPROVED"
    moot.driver.dismiss(first, first.findings[0], None)
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_broken_caller_has_not_left_the_change_while_its_cause_is_in_it(moot):
    moot.repo.write({"lib.py": "import app\napp.total([])\n# To do.\n"})
    caller = {"file": "lib.py", "line": 2, "claim": "app.py no longer takes an empty list"}
    review(moot, [claims(moot)[0] | caller], CONFIRMED)
    moot.repo.git("restore", "lib.py")
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"


def test_a_finding_on_a_whole_new_file_is_not_shed_by_another_name(moot):
    moot.repo.write({"new.py": "x = 1\n"})
    review(moot, [claims(moot)[0] | {"file": "new.py", "line": 0}], CONFIRMED)
    moot.repo.write({"new.py": None, "newer.py": "x = 1\n"})
    assert review(moot, verifier=CONFIRMED).verdict == "REVISE"
    assert "renamed from new.py" in verifications(moot)[0].prompt


def test_a_mend_is_seen_in_a_file_named_without_its_folder(moot):
    moot.repo.write({"pkg/util.py": "x = 1\n"})
    review(moot, claims(moot, words="Nothing in util.py guards it"), CONFIRMED)
    moot.repo.write({"pkg/util.py": "x = 2\n"})
    assert review(moot).verdict == "APPROVED"


def test_a_mend_of_an_outside_findings_cause_is_seen_after_a_rebase_with_a_named_base(moot):
    review(moot, [claims(moot)[0] | {"file": "lib.py", "line": 2}], CONFIRMED, base="main")
    moot.repo.git("switch", "--quiet", "main")
    moot.repo.commit("Upstream", {"upstream.txt": "x\n"})
    moot.repo.git("rebase", "--quiet", "main", "feature")
    moot.repo.write({"app.py": MENDED})
    assert review(moot, base="main").verdict == "APPROVED"


def test_a_mended_finding_that_a_seat_repeats_costs_no_third_verifier(moot):
    made = claims(moot)
    blocked(moot)
    moot.repo.write({"app.py": MENDED})
    assert (review(moot, made).verdict, len(verifications(moot))) == ("APPROVED", 2)


def test_a_verifiers_severity_is_read_from_among_other_words(moot):
    report = review(moot, claims(moot), CONFIRMED | {"severity": "Minor (style)"})
    assert (report.verdict, report.findings[0].severity) == ("APPROVED", "minor")
