"""Reviews side by side."""

from hypothesis import given, settings
from hypothesis import strategies as st

from moot.reports.formats import text
from moot.reports.views import comparison
from moot.reports.views.comparison import paired
from moot_orchestrator.records import Usage
from moot_orchestrator.results import Excerpt, Gate, StepRow
from tests.support.reports import finding, report


def pairs(*runs):
    found = paired([report(*findings) for findings in runs])
    return [("".join(f.id for f in p.findings.values()), p.certain) for p in found]


def shown(*reports):
    return [" ".join(line.split()) for line in text.plain(comparison.view(reports)).splitlines()]


def test_a_finding_is_known_by_its_id_or_by_its_words_and_code_wherever_that_moved():
    renamed = finding("b", claim="Other words", file="new.py", aliases=("a",))
    assert pairs([finding("a")], [renamed], [finding("c", line=90)]) == [("abc", True)]


def test_like_words_nearby_are_paired_with_a_doubt_and_the_best_match_wins():
    old = finding("a", claim="Divides by zero when the list is empty")
    like = finding("b", claim="An empty list makes it divide by zero", line=7, code="y")
    assert pairs([old], [like]) == [("ab", False)]
    assert pairs([old], [like, old.but(id="c")]) == [("ac", True), ("b", True)]
    assert f"{old.claim} ~ {like.claim}" in " ".join(shown(report(old), report(like)))


def test_other_words_on_the_line_and_the_same_words_elsewhere_are_other_findings():
    for other in ({"claim": "Too slow"}, {"file": "b.py"}, {"line": 90, "code": "y"}):
        assert len(pairs([finding("a")], [finding("b", **other)])) == 2


def test_a_saved_report_may_have_an_excerpt_that_lacks_its_line():
    edited = finding("b", excerpt=Excerpt(start=1, lines=()))
    assert pairs([finding("a")], [edited]) == [("ab", False)]


findings = st.builds(
    finding,
    id=st.sampled_from("abc"),
    claim=st.sampled_from(["Divides by zero", "Divides badly", "Too slow"]),
    line=st.sampled_from([0, 6, 7, 90]),
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(findings, max_size=4), min_size=2, max_size=3))
def test_each_finding_is_shown_once(runs):
    pairings = paired([report(*run) for run in runs])
    for position, run in enumerate(runs):
        kept = [p.findings[position] for p in pairings if position in p.findings]
        assert sorted(map(repr, kept)) == sorted(map(repr, run))


def test_it_says_why_a_run_may_be_cheaper_or_lack_a_finding():
    first = report(finding(), finding("b2", claim="Too slow"), usage=Usage.measured(90, 10, 1.5))
    second = report(
        run="second",
        gate=Gate(gaps=("A seat failed",)),
        earlier=(finding(history="resolved"),),
        steps=(StepRow(key="a", role="review", seat="a", state="done", cached=True),),
    )
    lines = shown(first, second)
    assert {"findings that stand 2 0", "cost $1.50 $0.00", "reused - 1 of 1 step"} <= set(lines)
    assert "major confirmed resolved app.py:6 Divides by zero" in lines
    assert "major confirmed - app.py:6 Too slow" in lines
    assert any(line.startswith("Run second left work undone") for line in lines)
