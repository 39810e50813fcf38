"""The view of the verifiers' rulings on a benchmark's comments."""

from collections.abc import Iterator

from moot.reports.blocks import Block
from moot.reports.views.findings import detail, title
from moot_orchestrator.results import Report


def body(report: Report) -> Iterator[Block]:
    for finding in report.findings:
        yield title(finding)
        yield from detail(finding)
