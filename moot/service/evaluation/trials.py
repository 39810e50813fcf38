"""One panel on one case: its review, and the judge's run that follows it.

`Trials` gets all their runs done, a few at a time, within one budget.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from moot.service.core import Service
from moot.service.evaluation import budget
from moot.service.evaluation.aacr import LabelledCase
from moot.service.evaluation.budget import Allowance
from moot.service.evaluation.cases import Case, Defect
from moot.service.evaluation.panels import Panel
from moot.service.evaluation.pulls import NotFetched, PullRequestCase, Pulls
from moot.service.runs import RunHandle
from moot.service.targets import Changes, Text
from moot_orchestrator.errors import MootError, NotFound, StoreError
from moot_orchestrator.flows.common.start import NothingToReview
from moot_orchestrator.flows.match.flow import MatchOutcome
from moot_orchestrator.flows.match.options import BlindClaim, KnownDefect
from moot_orchestrator.records import Budget, Usage, digest
from moot_orchestrator.results import Claim, Report, place

TITLE_CHARS = 80
CUT_SHORT = "budget", "stopped"
OUTAGES = "unavailable", "unauthorized", "quota", "unconfigured"

POLL_SECONDS = 0.05, 1.0
"""The first wait after any news, and the longest."""


@dataclass(eq=False)
class Task:
    """A run that the evaluation needs."""

    key: str
    """A hash of what is asked. The run has it as its `evaluation`, and is found again by it."""
    start: Callable[[Mapping[str, Any]], RunHandle]
    report: Report | None = None
    error: str = ""
    """Why it could not be started or resumed."""
    not_fetched: bool = False

    @property
    def usage(self) -> Usage:
        return self.report.usage if self.report else Usage()

    @property
    def problem(self) -> str:
        """Empty once all its work is done. A block can stand while part of a review is missing."""
        report = self.report
        if self.error or report is None:
            return self.error or "it was not started"
        if report.state != "finished":
            return f"its run is {report.state}"
        # A claim that a budget or an outage kept from being verified says nothing of the panel.
        failed = [step for step in report.steps if step.failure]
        if any(step.failure in CUT_SHORT for step in failed):
            return "a budget or deadline cut it short"
        outage = any(s.failure in OUTAGES or s.role == "verify" for s in report.failed_steps)
        gaps = report.gate.gaps if report.gate else ()
        if outage or gaps or report.verdict == "INCOMPLETE":
            causes = (f"{step.key} failed: {step.detail}" for step in failed)
            return next(iter([*causes, *gaps]), "part of its work was not done")
        return ""


@dataclass(eq=False)
class Trial:
    case: Case
    panel: Panel
    review: Task
    match: Task | None = None
    """None until the review is complete, and if there is no defect or no claim to match."""

    @property
    def problem(self) -> str:
        if self.review.problem:
            return f"The review is incomplete: {self.review.problem}"
        if self.match is None:
            return "The claims were not judged" if self.case.defects and self.claims else ""
        return self.match.problem and f"The claims were not judged: {self.match.problem}"

    @property
    def claims(self) -> list[BlindClaim]:
        """Those of refuted findings too, in an order that says nothing of who made them."""
        findings = self.review.report.findings if self.review.report else ()
        distinct = {blind(claim) for finding in findings for claim in finding.claims}
        return sorted(distinct, key=lambda claim: tuple(claim.model_dump().values()))

    def matches(self) -> list[set[BlindClaim]]:
        """For each defect, the claims that describe it. Empty for a trial with a problem."""
        if self.problem or not (self.match and self.match.report):
            return [set() for _ in self.case.defects]
        claims, outcome = self.claims, MatchOutcome.model_validate(self.match.report.outcome)
        return [{claims[position] for position in found or ()} for found in outcome.matches]


@dataclass(eq=False)
class VerifierTrial(Trial):
    """A panel's verifiers alone on a case's labelled comments. Their run is its `review`."""

    case: LabelledCase

    @property
    def problem(self) -> str:
        return self.review.problem and f"The comments were not verified: {self.review.problem}"


def blind(claim: Claim) -> BlindClaim:
    return BlindClaim(file=claim.file, line=claim.line, claim=claim.claim, failure=claim.failure)


def place_of(defect: Defect) -> str:
    return place(defect.file, defect.line) if defect.file else ""


def _review_task(case: Case, panel: Panel, folder: Path, pulls: Pulls) -> Task:
    """Its key leaves the defects out, so that editing them costs no new review."""
    url = case.url if isinstance(case, PullRequestCase) else ""
    key = digest(panel.definition, case.base, case.head, url)[:24]
    title = f"Evaluation of {panel.name[:TITLE_CHARS]} on {case.id[:TITLE_CHARS]}"

    def start(options: Mapping[str, Any]) -> RunHandle:
        service = replace(panel.service, evaluation=key)
        target, intent = Changes(folder, case.base, case.head), None
        if isinstance(case, PullRequestCase):
            target, intent = pulls.get(service, case)
        given = {**panel.options, **options, "intent": intent}
        return service.start("changeset", replace(target, title=title), given)

    return Task(key, start)


def _verifier_task(case: LabelledCase, panel: Panel, pulls: Pulls) -> Task:
    """The labels are in neither its key nor its run, so no agent can come upon them."""
    claims = [claim.model_dump() for claim in case.claims]
    key = digest(panel.verification, case.base, case.head, case.url, claims)[:24]
    title = f"Verifying the comments on {case.id[:TITLE_CHARS]}"

    def start(options: Mapping[str, Any]) -> RunHandle:
        service = replace(panel.service, evaluation=key)
        target, intent = pulls.get(service, case)
        given = {**panel.options, **options, "intent": intent, "claims": claims}
        return service.start("verify", replace(target, title=title), given)

    return Task(key, start)


def _match_task(trial: Trial, judge: Panel) -> Task:
    """Two panels that make the same claims have the same key, and so get the same judgement."""
    case, claims = trial.case, trial.claims
    defects = [KnownDefect(description=d.description, place=place_of(d)) for d in case.defects]
    key = digest(judge.definition, [record.model_dump() for record in (*defects, *claims)])[:24]

    def start(options: Mapping[str, Any]) -> RunHandle:
        target = Text.of(f"Matching the claims on {case.id[:TITLE_CHARS]}", None)
        given = {**judge.options, **options, "defects": defects, "claims": claims}
        return replace(judge.service, evaluation=key).start("match", target, given)

    return Task(key, start)


class Trials:
    """Nothing is kept but the runs themselves, so an evaluation goes on wherever they are."""

    def __init__(
        self,
        service: Service,
        cases: Sequence[Case],
        panels: Sequence[Panel],
        judge: Panel | None,
        folder: Path,
        afresh: bool,
    ) -> None:
        self._service, self._client = service, service.client
        self._judge = judge
        self._afresh = afresh
        self._tasks: dict[str, Task] = {}
        self._running: dict[Task, Allowance] = {}
        pulls = Pulls()
        self.reviews = [
            Trial(case, panel, self._known(_review_task(case, panel, folder, pulls)))
            for case in cases
            for panel in panels
        ]
        self.verifications = [
            VerifierTrial(case, panel, self._known(_verifier_task(case, panel, pulls)))
            for case in cases
            if isinstance(case, LabelledCase)
            for panel in panels
        ]
        self.all = [*self.reviews, *self.verifications]
        for trial in self.reviews:
            self._add_match(trial)

    @property
    def spent(self) -> Usage:
        """By every run that the evaluation rests on, whenever it was made."""
        return sum((task.usage for task in self._tasks.values()), Usage())

    @property
    def begun(self) -> bool:
        return any(task.report for task in self._tasks.values())

    def perform(self, limit: Budget, at_once: int) -> Iterator[Trial]:
        """Do what is missing, and yield each such trial once no more will be done for it."""
        # Case by case in a fixed shuffle, so that what a budget allows is a fair, paired sample.
        todo = sorted((t for t in self.all if t.problem), key=lambda trial: digest(trial.case.id))
        waiting: deque[Task] = deque()
        for task in dict.fromkeys(trial.match or trial.review for trial in todo):
            if task.report and task.report.state == "running":
                self._running[task] = budget.left(limit, self.spent)
            else:
                waiting.append(task)
        outgrown: set[Task] = set()
        while True:
            while waiting and (room := at_once - len(self._running)) > 0:
                known = [t.review.usage for t in self.all if not t.review.problem]
                known = [] if waiting[0] in outgrown else known
                held = list(self._running.values())
                if (allowance := budget.grant(limit, self.spent, held, known, room)) is None:
                    break
                self._launch(task := waiting.popleft(), limit, allowance)
                if task.error:
                    yield from (trial for trial in todo if task in (trial.review, trial.match))
            if not self._running:
                return
            task = self._next_ended()
            cut = task.report and any(step.failure == "budget" for step in task.report.steps)
            if cut and task not in outgrown and not budget.why_stopped(limit, self.spent):
                outgrown.add(task)  # Its share was too small. It goes on with all that is left.
                waiting.appendleft(task)
                continue
            for trial in [trial for trial in todo if task in (trial.review, trial.match)]:
                is_new = task is trial.review and self._add_match(trial)
                if is_new and trial.match and trial.match.problem:
                    waiting.appendleft(trial.match)
                elif trial.match not in (*waiting, *self._running):
                    yield trial

    def interrupt(self) -> None:
        for task in self._running:
            if task.report:
                self._client.interrupt(task.report.run)

    def _known(self, task: Task) -> Task:
        """The one task of that key, with its earlier run if there is one."""
        if not (self._afresh or task.key in self._tasks):
            for run in self._client.runs(1, user=self._client.user, evaluation=task.key):
                with contextlib.suppress(NotFound):  # It was pruned just now.
                    task.report = self._client.report(run.id)
        return self._tasks.setdefault(task.key, task)

    def _add_match(self, trial: Trial) -> bool:
        """Whether that gave the evaluation a task which no other trial had."""
        if isinstance(trial, VerifierTrial):
            return False
        count = len(self._tasks)
        if self._judge and trial.case.defects and not trial.review.problem and trial.claims:
            trial.match = self._known(_match_task(trial, self._judge))
        return len(self._tasks) > count

    def _launch(self, task: Task, limit: Budget, allowance: Allowance) -> None:
        """What is wrong with one case must not keep the others from being reviewed."""
        try:
            if task.report:
                run = self._service.attach(task.report.run)
                own = self._client.run(run.id).budget
                run.resume(**budget.limits(limit, allowance, task.usage, own))
            else:
                run = task.start(budget.limits(limit, allowance, Usage(), Budget()))
        except StoreError:
            raise
        except MootError as error:
            task.error, task.not_fetched = why_not_started(error), isinstance(error, NotFetched)
            return
        self._running[task] = allowance
        task.report = task.report or run.report()

    def _next_ended(self) -> Task:
        wait, longest = POLL_SECONDS
        while True:
            for task in self._running:
                assert task.report is not None
                run = self._client.run(task.report.run)
                if run.state == "running" and run.detail:  # Such as that it waits for a worker.
                    self._service.tell(run.detail)
                if run.state != "running":
                    del self._running[task]
                    task.report = self._client.report(task.report.run)
                    try:
                        RunHandle(self._service, task.report.run).keep_folder(task.report)
                    except MootError as error:
                        self._service.tell(str(error))
                    return task
            time.sleep(wait)
            wait = min(wait * 1.2, longest)


def why_not_started(error: MootError) -> str:
    """A review's own remedies name flags that an evaluation does not have."""
    if isinstance(error, NothingToReview):
        return "the case changes no file that Moot reviews; take it out of the file"
    return " ".join(str(error).split())
