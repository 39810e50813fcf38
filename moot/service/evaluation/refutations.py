"""The score of a panel's verifiers alone, on comments that people labelled correct or wrong."""

from collections.abc import Sequence

from moot.reports.scorecard import CommentScore, Refutations, Share, VerifierCase, VerifierScore
from moot.service.evaluation.trials import VerifierTrial
from moot_orchestrator.records import Usage
from moot_orchestrator.results import place


def score_verifiers(trials: Sequence[VerifierTrial]) -> VerifierScore | None:
    if not trials:
        return None
    cases = [score_comments(trial) for trial in trials]
    comments = [comment for case in cases for comment in case.comments]
    return VerifierScore(
        **dict(_refutations(comments)),
        by_category={
            name: _refutations([comment for comment in comments if comment.category == name])
            for name in sorted({comment.category for comment in comments} - {""})
        },
        incomplete=sum(bool(case.problem) for case in cases),
        not_fetched=sum(trial.review.not_fetched for trial in trials),
        usage=sum((trial.review.usage for trial in trials), Usage()),
        cases=tuple(cases),
    )


def score_comments(trial: VerifierTrial) -> VerifierCase:
    case, report, comments = trial.case, trial.review.report, []
    if report and not trial.problem:
        ids = dict(zip(case.claims, report.outcome["findings"], strict=True))
        statuses = {finding.id: finding.status for finding in report.findings}
        comments = [
            CommentScore(
                finding=ids[comment.claim],
                place=place(comment.claim.file, comment.claim.line),
                category=comment.category,
                correct=comment.correct,
                status=statuses[ids[comment.claim]],
            )
            for comment in case.comments
        ]
    run = report.run if report else None
    return VerifierCase(case=case.id, run=run, problem=trial.problem, comments=tuple(comments))


def _refutations(comments: Sequence[CommentScore]) -> Refutations:
    """A lower rating is no refutation, since the comments have no rating of their own."""
    return Refutations(
        wrong_refuted=Share.of(c.status == "refuted" for c in comments if not c.correct),
        correct_lost=Share.of(c.status == "refuted" for c in comments if c.correct),
    )
