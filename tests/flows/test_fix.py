"""An author who mends a copy of the change, and the reviews of that copy."""

import pytest

from moot import MootError, NotDelivered
from moot.service.stats import scorecard
from tests.flows.helpers import claim, found, read, ruling, steps
from tests.support.cli import BASE, CHANGE

MENDED = {"app.py": CHANGE["app.py"].replace("len(prices)", "max(len(prices), 1)")}
SUMMARY = {"summary": "Guarded the division"}


@pytest.fixture
def panel(drive, repo):
    def panel(edits=MENDED, author=SUMMARY):
        def reply(step):
            mended = "max(len" in read(step, "app.py")
            if step.role == "review":
                silent = mended or "Since the last review" in step.prompt
                return found() if silent else found(claim("Divides by zero"))
            if step.role == "fix":
                assert "Divides by zero" in step.prompt
                for path, text in edits.items():
                    (step.folder / path).write_text(text)
                return author
            return ruling("refuted" if mended else "confirmed", groups=[])

        return drive(reply, "a", repo)

    return panel


@pytest.mark.parametrize(
    ("edits", "author", "note"),
    [
        ({}, SUMMARY, "changed nothing"),
        (MENDED, None, "made no revision"),
        (BASE, SUMMARY, "undid the whole change"),
    ],
    ids=["unchanged", "failed", "reverted"],
)
def test_an_author_that_mends_nothing_is_reported(panel, repo, edits, author, note):
    with pytest.raises(NotDelivered) as refused:
        panel(edits, author).run("fix", apply=True, seats="a")
    report = refused.value.report
    assert (refused.value.exit_code, report.outcome["revision"]) == (1, None)
    assert note in report.notes[-1]
    assert (repo.path / "app.py").read_text() == CHANGE["app.py"]


def test_an_edit_that_mends_nothing_is_not_approved_on_the_seats_silence(panel):
    driver = panel({"app.py": CHANGE["app.py"].replace("/ len", "/  len")})
    assert driver.run("fix", rounds=2, seats="a").outcome["revision"]["verdict"] == "REVISE"


def test_no_glob_hides_the_authors_edits_from_the_panel(panel, repo):
    repo.write({"old.sh": "true\n"})
    report = panel(MENDED | {"new.sh": "true"}).run("fix", apply=True, seats="a", exclude=["*.sh"])
    assert (report.exit_code, (repo.path / "app.py").read_text()) == (0, MENDED["app.py"])
    assert {row.path: row.state for row in report.coverage} == {
        "app.py": "reviewed",
        "new.sh": "reviewed",
        "old.sh": "skipped",
    }


def test_a_dismissed_finding_is_not_mended(panel):
    driver = panel()
    first = driver.run("changeset", seats="a")
    [finding] = first.findings
    driver.dismiss(first, finding, "Never empty")
    report = driver.run("fix", apply=True, seats="a")
    assert (report.exit_code, steps(report, "fix")) == (0, [])
    assert [finding.status for finding in report.findings] == ["dismissed"]


def test_untrusted_code_gets_no_author(panel):
    with pytest.raises(MootError, match="--fix"):
        panel().run("fix", preset="untrusted")


def test_a_mended_finding_is_resolved_and_stays_to_its_seats_credit(panel):
    report = panel().run("fix", apply=True, seats="a")
    assert (report.findings, [past.history for past in report.earlier]) == ((), ["resolved"])
    assert [(row.alone, row.refuted) for row in scorecard([report]) if row.seat == "a"] == [(1, 0)]
