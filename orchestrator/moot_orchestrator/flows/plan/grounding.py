"""The Grounder's part of a plan review: each fact that the plan states, checked in the code."""

from collections.abc import Sequence

from moot_orchestrator.engine.api import Asked, ask
from moot_orchestrator.findings.identity import as_findings
from moot_orchestrator.findings.places import Places
from moot_orchestrator.findings.verdict import SEVERITIES
from moot_orchestrator.flows.plan.replies import Checked, FactReply, Statements, Truth
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import Record, Seat, Severity, digest
from moot_orchestrator.results import Claim, Finding

prompt = Prompts(__file__)


class Fact(Record):
    seat: str
    statement: str
    plan_line: int
    status: Truth
    reason: str
    file: str = ""
    """Empty unless the snapshot has this place."""
    line: int = 0


def check_facts(
    lists: Sequence[Asked[Statements]], checker: Seat, code: Places, prefix: str
) -> tuple[list[Fact], list[str]]:
    """The facts, and the work that was not done."""
    stated = {
        listed.statement: (step.seat.name, listed)
        for step in lists
        for listed in (step.reply.facts if step.reply else ())
    }
    checks = [_ask_check(checker, statement, prefix) for statement in stated]
    facts = [_fact(*made, step, code) for made, step in zip(stated.values(), checks, strict=True)]
    failed = sum(step.reply is None for step in checks)
    return facts, [f"{failed} of {len(checks)} facts were not checked"] if failed else []


def wrong(facts: Sequence[Fact], path: str, places: Places, fail_on: Severity) -> list[Finding]:
    """A finding for each wrong fact, severe enough to block."""
    severity = min("major", fail_on, key=SEVERITIES.index)
    findings = []
    for fact in facts:
        if fact.status == "WRONG":
            text = f"The plan is wrong about the code: {fact.statement}"
            claim = Claim(
                seat=fact.seat, file=path, line=fact.plan_line, severity=severity, claim=text
            )
            [finding] = as_findings([[claim]], places)
            where = f" ({fact.file}:{fact.line})" if fact.file and fact.line else ""
            findings.append(finding.but(status="confirmed", reason=fact.reason + where))
    return findings


def _ask_check(checker: Seat, statement: str, prefix: str) -> Asked[Checked]:
    text = prompt("fact", fact=fence("statement", statement))
    key = f"{prefix}fact/{digest(statement)[:10]}"
    return ask(
        checker, text, Checked, key=key, role="fact", reuse=digest(text), reuse_checks_code=True
    )


def _fact(seat: str, listed: FactReply, step: Asked[Checked], code: Places) -> Fact:
    fact = Fact(
        seat=seat,
        statement=listed.statement,
        plan_line=listed.line,
        status="UNVERIFIABLE",
        reason=f"The check gave no answer: {step.step.detail}",
    )
    if (reply := step.reply) is None:
        return fact
    path = code.path(reply.file)
    if code.has(path, reply.line):
        return fact.but(status=reply.status, reason=reply.reason, file=path, line=reply.line)
    if reply.status == "CONFIRMED":
        return fact.but(reason=f"The check cites no place in the repository: {reply.reason}")
    # A check that finds something missing cannot cite a line for it.
    return fact.but(status=reply.status, reason=reply.reason)
