"""Joining a run, its flow's result and its steps into a report."""

import time
from collections import defaultdict
from collections.abc import Sequence

from moot.clients.base import Client, Submission
from moot.clients.estimate import estimate, past_reports
from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.render import listed
from moot_orchestrator.config import allow_list
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.engine.replay import OpenTree, replay
from moot_orchestrator.engine.spares import moves
from moot_orchestrator.errors import InputError, MootError
from moot_orchestrator.findings.revisions import gate_in
from moot_orchestrator.findings.verdict import only_read, verdict, with_dismissals
from moot_orchestrator.records import Run, Step, Usage
from moot_orchestrator.results import Dismissal, Report, Result, StepRow

REMEDIES = {
    "exclude glob": "To have that reviewed, take it out of --exclude or moot.toml's excludes.",
    "include glob": "To have that reviewed, widen --include or moot.toml's includes.",
    ".gitattributes": "To have that reviewed, take its mark out of the target's .gitattributes.",
    "untracked": "If that belongs to the change, stage it and review again.",
}
"""For a skipped file, by words of its reason."""
BY_EYE = "Read that yourself before you merge."


def build_report(run: Run, result: Result, steps: Sequence[Step]) -> Report:
    """`result` has been through `judged`."""
    notes = (*run.notes, *_environment_notes(steps), *result.notes, *moves(steps))
    result = result.but(notes=(*notes, *_uncounted(run, steps)))
    rows = _rows(run, steps)
    return Report(
        **dict(result),
        **run.model_dump(include={"flow", "title", "user", "created", "state", "detail", "pause"}),
        **run.model_dump(include={"repository", "branch", "pull_request", "url", "evaluation"}),
        run=run.id,
        answered=run.answered,
        seconds=round((run.ended or time.time()) - run.created, 3),
        steps=rows,
        usage=sum((row.usage for row in rows), Usage()),
        caveats=caveats(result, run.flow),
        providers=tuple(sorted({step.recipient for step in steps if _was_sent(step)} - {""})),
    )


def usage_of(run: Run, steps: Sequence[Step]) -> Usage:
    return sum((row.usage for row in _rows(run, steps)), Usage())


def judged_again(report: Report, dismissals: Sequence[Dismissal], gaps: Sequence[str]) -> Report:
    """The report, with dismissals and gaps that the store does not have."""
    report = report.but(
        findings=tuple(with_dismissals(report.findings, dismissals)),
        earlier=tuple(with_dismissals(report.earlier, dismissals)),
    )
    if report.state == "finished" and (gate := report.gate):
        gate = gate.but(gaps=tuple(dict.fromkeys([*gate.gaps, *gaps])))
        report = report.but(gate=gate, verdict=verdict(report.findings, gate))
        report = report.but(caveats=caveats(report, report.flow))
    return report


def dry_report(submission: Submission, client: Client, open_tree: OpenTree) -> Report:
    """The first round's plan. Nothing is stored, and no agent is called."""
    run = submission.as_run(client.user)
    try:
        state, result = replay(run, submission.input, (), open_tree)
    except Exception as error:
        if isinstance(error, MootError) or run.flow in BUILT_IN:
            raise
        raise InputError(f"The flow raised {type(error).__name__}: {error}") from error
    report = build_report(run, (result or state.draft or Result()).but(earlier=()), state.missing)
    questions = [question for _, question in state.questions()]
    return report.but(
        verdict=None,
        caveats=(),
        providers=allow_list.recipients(allow_list.seats_in(submission.input)),
        state="planned",
        seconds=0.0,
        steps=tuple(row.but(state="planned") for row in report.steps),
        coverage=tuple(
            row if row.state == "skipped" else row.but(state="planned") for row in report.coverage
        ),
        estimate=estimate(questions, past_reports(client, submission)),
    )


def _uncounted(run: Run, steps: Sequence[Step]) -> list[str]:
    """A cap must not seem to have held where nothing was counted."""
    capped = run.budget.max_cost is not None or run.budget.max_tokens is not None
    paid = (step for step in steps if step.model and step.state == "done")
    silent = {s.agent for s in paid if s.usage.cost_usd is None and not s.usage.tokens}
    if not (capped and silent):
        return []
    return [f"No tokens were counted for {listed(sorted(silent))}, so no cap held for that."]


def _environment_notes(steps: Sequence[Step]) -> list[str]:
    """Each once, though many steps met it, and each worker's set-up printed something else."""
    latest = {step.key: step for step in steps}
    notes = {note.partition("\n")[0]: note for step in latest.values() for note in step.notes}
    return [" ".join(note.split()) for note in notes.values()]


def _was_sent(step: Step) -> bool:
    """A step that started and never ended, or crashed, may have been sent, and so counts."""
    held_back = step.failure in ("unconfigured", "budget") and not step.attempts
    return step.started is not None and not (step.cached or held_back)


def caveats(result: Result, flow: str) -> tuple[str, ...]:
    """What an approval does not cover, and what to do about it."""
    if result.verdict != "APPROVED":
        return ()
    skipped: dict[str, list[str]] = defaultdict(list)
    for row in result.coverage:
        if row.state == "skipped" and not (kinds.is_binary(row.path) or kinds.is_data(row.path)):
            remedy = next((text for word, text in REMEDIES.items() if word in row.reason), "")
            skipped[remedy].append(row.path)
    failed = [seat.name for seat in result.seats if seat.state in ("failed", "timed_out")]
    unproved = only_read(result.findings, gate) if (gate := gate_in(result, flow)) else []
    found = [
        *(("Skipped, and so not reviewed", paths, how or BY_EYE) for how, paths in skipped.items()),
        ("Seats that did not deliver", failed, "Resume the run to ask them again."),
        (
            f"Findings that stand without a proof ({len(unproved)})",
            [finding.place for finding in unproved],
            "Read them before you merge.",
        ),
    ]
    return tuple(f"{what}: {listed(names)}. {remedy}" for what, names, remedy in found if names)


def _rows(run: Run, steps: Sequence[Step]) -> tuple[StepRow, ...]:
    """One row a key. A step that was asked again carries what its earlier tries cost."""
    rows: dict[str, StepRow] = {}
    for step in steps:
        if not step.ended and (run.state != "running" or step.generation < run.generation):
            step = step.failed("stopped", "the run was stopped before this step ended")
            # Its process was killed before it could say what its last request cost.
            step = step.but(usage=step.usage + Usage.measured()) if step.started else step
        row = StepRow(**{name: getattr(step, name) for name in StepRow.model_fields})
        if earlier := rows.get(step.key):
            row = row.but(usage=earlier.usage + row.usage, attempts=earlier.attempts + row.attempts)
        rows[step.key] = row
    return tuple(rows.values())
