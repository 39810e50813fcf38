"""What an agent wrote for the user to apply, and whose verdict a run gives before and after."""

from pydantic import ValidationError

from moot_orchestrator.records import Record, Verdict
from moot_orchestrator.results import Gate, Result

REVISES = "it revises"
"""Why the author's seat sat. It is none of the reviewers."""


class Revision(Record):
    """`outcome.revision` of a plan review, a fix or a diagnosis."""

    verdict: Verdict
    digest: str
    """Of the content as it is once this is applied."""
    diff: str
    text: str = ""
    """A revised plan, whole."""
    applied: bool = False


def revision_of(result: Result) -> Revision | None:
    try:
        return Revision.model_validate(result.outcome.get("revision"))
    except ValidationError:  # There is none, or a user's flow means something else by the word.
        return None


def rounds_of(result: Result) -> list[Result]:
    """Each round's own review, in a run that may revise what it reviews."""
    return [Result.model_validate(stored) for stored in result.outcome.get("reviews", ())]


def gate_in(result: Result, flow: str) -> Gate | None:
    """A run that may revise what it reviews keeps a gate for each round."""
    if result.gate or flow not in ("plan", "fix"):
        return result.gate
    revision, reviews = revision_of(result), rounds_of(result)
    return reviews[-1 if revision and revision.applied else 0].gate if reviews else None


def as_applied(result: Result, digest: str | None) -> Result:
    """The result as it stands if the revision with this digest has become the user's content."""
    revision = revision_of(result) if digest else None
    if revision is None or revision.digest != digest:
        return result
    outcome = result.outcome | {"revision": revision.but(applied=True).model_dump()}
    if not (rounds := rounds_of(result)):
        return result.but(outcome=outcome)
    last = rounds[-1]
    return result.but(
        verdict="INCOMPLETE" if result.verdict == "INCOMPLETE" else last.verdict,
        target=last.target,
        findings=last.findings,
        earlier=last.earlier,
        coverage=last.coverage,
        outcome=outcome | last.outcome,
    )
