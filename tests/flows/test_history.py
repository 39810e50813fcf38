"""Findings from one review to the next: dismissed, still open, resolved."""

from tests.flows.helpers import by_role, claim, found, read, ruling
from tests.support.cli import CHANGE


def seeing(*words):
    """A seat that says these words of every line that divides."""

    def review(step):
        lines = enumerate(read(step, "app.py").splitlines(), 1)
        return found(*(claim(text, n) for n, line in lines if "/ len" in line for text in words))

    return by_role(review=review, collapse={"groups": []}, verify=ruling("confirmed"))


def test_the_same_words_about_other_code_are_not_dismissed(drive, repo):
    driver = drive(seeing("Divides by zero"), "a", repo)
    first = driver.run("changeset", seats="a")
    driver.dismiss(first, first.findings[0], "Never empty")
    repo.write({"app.py": "share = 1 / len(users)\n" + CHANGE["app.py"]})
    report = driver.run("changeset", seats="a")
    statuses = {finding.line: finding.status for finding in report.findings}
    assert (report.exit_code, statuses) == (1, {1: "confirmed", 7: "dismissed"})


def test_findings_are_new_still_open_not_re_examined_or_resolved(store, drive, repo):
    driver = drive({}, "a", repo, store=store, retries=0)

    def review(replies):
        driver.replies = replies
        report = driver.run("changeset", seats="a", no_cache=True)
        return sorted(finding.history or "" for finding in (*report.findings, *report.earlier))

    both = seeing("Divides by zero", "Returns a float for cents")
    assert review(seeing("Divides by zero")) == [""]
    assert review(both) == ["new", "still_open"]
    assert review({"review": None, "verify": ruling("confirmed")}) == ["not_reexamined"] * 2
    repo.write({"app.py": "mended = True\n"})
    mended = {"review": found(), "verify": ruling("refuted")}
    assert review(mended) == ["resolved"] * 2
    assert review(mended) == []
