"""How every view words a state, a number, a duration and a cost."""

from rich.cells import cell_len, set_cell_size

from moot.clients.base import ListedRun
from moot.reports.blocks import Span, Style, one_line
from moot_orchestrator.records import Usage
from moot_orchestrator.results import Report

QUESTION, ANSWER = 130, 600
"""The lengths at which these still leave a screen of 80 by 24 room for the rest of the ending."""

STYLES: dict[str | None, Style] = {
    **dict.fromkeys(("APPROVED", "delivered", "done", "finished", "resolved"), "good"),
    **dict.fromkeys(("REVISE", "failed", "timed_out", "crashed", "critical", "major"), "bad"),
    **dict.fromkeys(("SPLIT", "INCOMPLETE", "unconfigured", "paused", "minor"), "warn"),
    **dict.fromkeys(("unverified", "contested", "interrupted", "cancelled"), "warn"),
    **dict.fromkeys(("skipped", "queued", "refuted", "dismissed"), "dim"),
}


def badge(word: str) -> Span:
    return Span(word.replace("_", " "), STYLES.get(word, ""))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, columns: int) -> str:
    """For a summary of what the report has in full."""
    line = one_line(text)
    return line if cell_len(line) <= columns else f"{set_cell_size(line, columns - 1).rstrip()}…"


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def cost(usage: Usage) -> str:
    amount = f"${usage.priced_usd:.{4 if 0 < usage.priced_usd < 0.1 else 2}f}"
    if usage.cost_usd is not None:
        return amount
    return f"at least {amount}" if usage.priced_usd else "cost unknown"


def qualifier(report: Report | ListedRun) -> str:
    """The words that follow a verdict which does not cover the whole change."""
    return ", with exceptions" if report.caveats else ""
