"""The view of one run of a past fix's test."""

from collections.abc import Iterator

from moot.reports.blocks import Block, Code
from moot_orchestrator.results import Report


def body(report: Report) -> Iterator[Block]:
    if output := report.outcome.get("output"):
        yield Code(output)
