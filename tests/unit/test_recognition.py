"""What code alone may take for a dismissed finding."""

from moot_orchestrator.findings.identity import Finder, Known, as_findings, repeats
from moot_orchestrator.findings.places import Places
from moot_orchestrator.results import Claim

BEFORE = "def mean(xs):\n    n = len(xs)\n    return 1 / n\n"
OTHER = "def share(us):\n    n = count(us)\n    return 1 / n\n"


def finding(text, *places):
    claims = [
        Claim(seat="s", file=file, line=line, severity="major", claim="Divides by zero")
        for file, line in places
    ]
    return as_findings([claims], Places(lambda path: text))[0]


def hidden(text, *places):
    old = finding(BEFORE, ("a.py", 3))
    known = Known(Finder(Places(lambda path: text), {}).same_line(old), dismissed=old)
    return bool(repeats([finding(text, *places)], [known]))


def test_a_dismissal_follows_its_own_line_and_not_one_that_reads_the_same():
    assert hidden(OTHER + BEFORE + "more\n", ("a.py", 6))
    assert not hidden(OTHER + BEFORE + "more\n", ("a.py", 3))


def test_a_dismissal_outlives_an_edit_of_its_line_but_not_the_removal_of_its_code():
    assert hidden(BEFORE.replace("1 / n", "1.0 / n"), ("a.py", 3))
    assert not hidden(OTHER.replace("1 / n", "2 / n"), ("a.py", 3))


def test_a_dismissal_does_not_spread_to_another_file_through_a_merge():
    assert hidden(BEFORE, ("a.py", 3))
    assert not hidden(BEFORE, ("a.py", 3), ("b.py", 3))
