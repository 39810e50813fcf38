"""An approval says what it does not cover."""

from typing import get_args

import pytest

from moot.clients.reporting import build_report
from moot.forges import bodies
from moot.reports.formats import Format, render
from moot_orchestrator.records import Run
from moot_orchestrator.results import CoverageRow, Gate, Result, SeatRow
from tests.support.reports import finding


def approval(*skipped, seat="delivered"):
    result = Result(
        verdict="APPROVED",
        seats=[SeatRow(name="second", agent="m", state=seat)],
        coverage=[
            CoverageRow(path="app.py", state="reviewed"),
            *(CoverageRow(path=path, state="skipped", reason="excluded") for path in skipped),
        ],
    )
    run = Run(id="r", flow="changeset", created=0, version="", state="finished")
    return build_report(run, result, [])


@pytest.mark.parametrize("format", [*get_args(Format), "pull request"])
def test_every_format_names_skipped_source_files_and_failed_seats(format):
    report = approval("pay.py", seat="timed_out")
    text = bodies.summary(report, "c", ()) if format == "pull request" else render(report, format)
    assert "Skipped, and so not reviewed: pay.py." in text
    assert "Seats that did not deliver: second." in text
    assert format == "json" or "with exceptions" in text


def test_images_and_data_are_no_exception():
    report = approval("logo.png", "rows.csv")
    assert (report.caveats, "exceptions" in render(report)) == ((), False)


def test_a_finding_without_a_proof_is_an_exception_under_fix_too():
    first = Result(verdict="APPROVED", findings=[finding()], gate=Gate(require_proof=True))
    result = first.but(gate=None, outcome={"reviews": [first.model_dump(mode="json")]})
    run = Run(id="r", flow="fix", created=0, version="", state="finished")
    assert "without a proof (1)" in build_report(run, result, []).caveats[0]
