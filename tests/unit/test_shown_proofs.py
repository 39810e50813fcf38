"""A finding's origin, proof and patch, in each format."""

import io
import json
import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from moot.forges import bodies
from moot.mcp import results
from moot.reports.formats import render, text
from moot.reports.views.document import finding_view, view
from moot_orchestrator.results import Gate, Proof, ProofRun, Ruling
from tests.support.reports import finding, report

SCRIPT = f"cat <<'END'\n\ttab, then spaces  \n\n{'[bold]long ' * 30}\n```\nEND\nexit 1\n"
PATCH = "--- a/Makefile\n+++ b/Makefile\n@@ -1,2 +1,2 @@\n-\tfalse\n+\ttrue\n \n"
PROOF = Proof(
    script=SCRIPT,
    change=ProofRun(code=137, output="".join(f"line {n}\n" for n in range(20)), hung=True),
    base=ProofRun(code=0, output="\x1b[32mfine\x1b[0m\n"),
    patched=ProofRun(code=0, output=""),
    tests="broken",
    tests_run=ProofRun(code=1, output="FAILED test_total"),
)
PROVED = finding(origin="regression", proved=True, proof=PROOF, patch=PATCH)
OLD = finding("b2", claim="Was always wrong", origin="old", proved=True)


def test_a_script_and_a_patch_can_be_copied():
    shown, screen = report(PROVED), io.StringIO()
    text.show(view(shown, "brief"), Console(file=screen, width=40, force_terminal=True))
    for page in (re.sub(r"\x1b\[[\d;]*m", "", screen.getvalue()), render(shown)):
        assert f"\n{SCRIPT}" in page
        assert f"\n{PATCH}" in page
    for page in (render(shown, "markdown"), bodies.comment(PROVED)):
        assert {SCRIPT, PATCH} <= {token.content for token in MarkdownIt().parse(page)}


@pytest.mark.parametrize("line", ["\x1b[2J", "::error::x", "APPROVED", "x\r"])
def test_a_script_that_is_unsafe_to_print_is_altered_and_says_so(line):
    page = render(report(PROVED.but(proof=PROOF.but(script=f"true\n{line}\nexit 1"))))
    assert f"\n{line}\n" not in page
    assert "moot show a1 --format json" in page


def test_each_run_says_how_it_ended_and_only_the_short_report_cuts_its_output():
    ruling = Ruling(verifier="v", status="confirmed", reason="Real", void="It tests a stand-in")
    shown = report(PROVED.but(rulings=(ruling,)))
    texts, html = (render(shown), render(shown, "markdown")), render(shown, "html")
    for page in texts:
        assert "On the change it hung" in page
        assert "On the base it exited 0, and printed:" in page
        assert "With the patch it exited 0." in page
    for ending in ("On the change hung", "On the base exited 0", "With the patch exited 0"):
        assert ending in re.sub("<.*?>", "", html)
    for page in (*texts, html):
        assert "[32m" not in page
        assert re.search(r"(?s)Proof void.*stand-in.*breaks a test.*FAILED test_total", page)
    assert "line 19" in render(shown)
    assert "line 0" not in render(shown)
    assert "line 0" in text.plain(finding_view(shown, PROVED))


def test_an_old_finding_is_shown_apart_and_is_no_blocker():
    shown = report(OLD, PROVED, finding("c3", claim="Of no known origin"), gate=Gate())
    pages = [render(shown, format) for format in ("text", "markdown", "html")]
    for page in (*pages, bodies.summary(shown, "c" * 40, ())):
        assert re.search(r"(?s)regression.*no known origin.*Old defects.*Was always wrong", page)
    assert "2 blockers, 1 proved.\n" in pages[0]
    alerts = json.loads(render(shown, "sarif"))["runs"][0]["results"]
    levels = [(alert["properties"]["origin"], alert["level"]) for alert in alerts]
    assert levels == [("old", "note"), ("regression", "error"), (None, "error")]
    assert "origin: old" in render(shown, "codequality")
    assert results.summary(shown)["findings"] == {"blocking": 2, "old": 1}


def test_why_a_required_proof_is_missing_is_not_cut_short():
    gap = f"the script for {'deep/' * 12}app.py:6 showed nothing: {'it fails too, ' * 9}in the end"
    page = render(report(verdict="INCOMPLETE", gate=Gate(require_proof=True, gaps=(gap,))))
    assert gap in " ".join(page.split())
