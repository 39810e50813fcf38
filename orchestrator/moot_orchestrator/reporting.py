"""Joining a run, its flow's result and its steps into a report."""

import time
from collections.abc import Sequence

from moot_orchestrator import catalogue
from moot_orchestrator.changes.render import estimate_tokens
from moot_orchestrator.engine.replay import OpenTree, replay
from moot_orchestrator.findings.verdict import verdict
from moot_orchestrator.records import Question, Run, Step, Usage
from moot_orchestrator.results import Dismissal, Estimate, Finding, Report, Result, StepRow

ASSUMED_OUTPUT_TOKENS = 2000


def build_report(
    run: Run, result: Result, steps: Sequence[Step], dismissals: Sequence[Dismissal] = ()
) -> Report:
    result = result.but(notes=(*run.notes, *result.notes))
    rows = _rows(run, steps)
    if run.flow == "changeset":
        by_id = {dismissal.finding.id: dismissal for dismissal in dismissals}
        result = result.but(
            findings=tuple(_dismissed(finding, by_id) for finding in result.findings),
            earlier=tuple(_dismissed(finding, by_id) for finding in result.earlier),
        )
    if run.state != "finished":
        # The result is a draft: nothing in it may pass for an approval.
        result = result.but(verdict=run.verdict or "INCOMPLETE")
    elif result.gate:
        result = result.but(verdict=verdict(result.findings, result.gate))
    return Report(
        **dict(result),
        **run.model_dump(include={"flow", "title", "user", "created", "state", "detail", "pause"}),
        run=run.id,
        seconds=round((run.ended or time.time()) - run.created, 3),
        steps=rows,
        usage=sum((row.usage for row in rows), Usage()),
    )


def dry_report(run: Run, input: str, open_tree: OpenTree) -> Report:
    """The first round's plan. Nothing is stored, and no agent is called."""
    state, result = replay(run, input, (), open_tree)
    report = build_report(run, result or state.draft or Result(), state.missing)
    return report.but(
        verdict=None,
        state="planned",
        seconds=0.0,
        steps=tuple(row.but(state="planned") for row in report.steps),
        coverage=tuple(
            row if row.state == "skipped" else row.but(state="planned") for row in report.coverage
        ),
        estimate=_estimate([question for _, question in state.questions()]),
    )


def _dismissed(finding: Finding, dismissals: dict[str, Dismissal]) -> Finding:
    known = [dismissals[i] for i in (finding.id, *finding.aliases) if i in dismissals]
    if not known:
        return finding
    return finding.but(status="dismissed", reason=known[0].reason, dismissed_by=known[0].user)


def _rows(run: Run, steps: Sequence[Step]) -> tuple[StepRow, ...]:
    """One row a key. A step that was asked again carries what its earlier tries cost."""
    rows: dict[str, StepRow] = {}
    for step in steps:
        if not step.ended and (run.state != "running" or step.generation < run.generation):
            step = step.failed("stopped", "the run was stopped before this step ended")
            # Its process was killed before it could say what it had spent.
            step = step.but(usage=Usage.measured()) if step.started else step
        row = StepRow(**{name: getattr(step, name) for name in StepRow.model_fields})
        if earlier := rows.get(step.key):
            row = row.but(usage=earlier.usage + row.usage, attempts=earlier.attempts + row.attempts)
        rows[step.key] = row
    return tuple(rows.values())


def _estimate(questions: Sequence[Question]) -> Estimate:
    paid = [question for question in questions if question.seat.agent.kind != "analyser"]
    tokens = [estimate_tokens(question.prompt) for question in paid]
    prices = [
        catalogue.price(q.seat.agent.model, count, ASSUMED_OUTPUT_TOKENS)
        for q, count in zip(paid, tokens, strict=True)
    ]
    known = [price for price in prices if price is not None]
    cost = round(sum(known), 4) if len(known) == len(prices) else None
    return Estimate(calls=len(paid), input_tokens=sum(tokens), cost_usd=cost)
