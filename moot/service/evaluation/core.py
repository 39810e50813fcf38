"""`moot eval run`: review known cases with each panel, and score the panels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from moot.reports.scorecard import DryRun, PanelEstimate, Scorecard
from moot.service.core import Service
from moot.service.evaluation import aacr, budget, martian, panels, refutations, scoring
from moot.service.evaluation.cases import Case, read_cases
from moot.service.evaluation.panels import EvaluationOptions, Panel
from moot.service.evaluation.trials import Trial, Trials, VerifierTrial, why_not_started
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.config import catalogue
from moot_orchestrator.errors import InputError, MootError, StoreError
from moot_orchestrator.records import Budget, Usage
from moot_orchestrator.results import Estimate

MATCH_TOKENS = 3000, 500
"""A guess at one match step's input and output."""


def load_cases(path: Path, folder: Path) -> Sequence[Case]:
    """A file of cases from the repository at `folder`, or a public benchmark."""
    if samples := aacr.dataset(path):
        return aacr.read_samples(samples)
    if martian.is_golden(path):
        return martian.read_golden(path)
    cases = read_cases(path)
    wanted = [(case.id, commit) for case in cases for commit in (case.base, case.head)]
    found = Repository(folder).resolve(*(f"{commit}^{{commit}}" for _, commit in wanted))
    for (name, commit), present in zip(wanted, found, strict=True):
        if not present:
            raise InputError(
                f"This repository lacks the commit {commit[:12]} of the case {name!r}. Run this in "
                "a full clone of the repository that the cases come from."
            )
    return cases


class Evaluation:
    """Making one checks every panel, and finds the runs that are already paid for."""

    def __init__(
        self, service: Service, cases: Sequence[Case], folder: Path, options: EvaluationOptions
    ) -> None:
        service = _saying_each_once(service)
        self._cases, self._panels = cases, panels.panels(service, options)
        self._service, self._parallel = service, options.parallel
        judge, self._judge = None, None
        if any(case.defects for case in cases):
            judge, self._judge = panels.judging(service, options)
        self.trials = Trials(service, cases, self._panels, judge, folder, options.no_cache)

    def perform(self, limit: Budget) -> Iterator[Trial]:
        """Yield each trial that was not done yet, once no more will be done for it."""
        yield from self.trials.perform(limit, self._parallel)
        errors = [trial.review.error for trial in self.trials.all if trial.review.error]
        if errors and not self.trials.begun:
            raise InputError(f"No review could be started: {errors[0]}")

    def scorecard(self, limit: Budget) -> Scorecard:
        scores = [
            scoring.score_panel(panel.name, self._of(panel)).but(
                verifiers_alone=refutations.score_verifiers(self._verifications_of(panel))
            )
            for panel in self._panels
        ]
        matches = {trial.match for trial in self.trials.all if trial.match}
        incomplete = any(trial.problem for trial in self.trials.all)
        url = self._service.settings.url
        return Scorecard(
            **self._facts(),
            panels=tuple(scores),
            comparisons=tuple(scoring.compare(scores)),
            judge_usage=sum((task.usage for task in matches), Usage()),
            stopped=budget.why_stopped(limit, self.trials.spent) if incomplete else "",
            dashboard=url and url.rstrip("/"),
        )

    def dry_run(self) -> DryRun:
        """A review that was begun is priced in full."""
        planned = [self._plan(panel.name, self._of(panel)) for panel in self._panels]
        # Panels that have the same verifiers share those runs, which are paid for once.
        for panel in {panel.verification: panel for panel in reversed(self._panels)}.values():
            if alone := self._verifications_of(panel):
                planned.append(self._plan(f"the verifiers of {panel.name}, alone", alone))
        calls = sum(len(trial.case.defects) for trial in self.trials.reviews if trial.problem)
        each = catalogue.estimate(self._judge, *MATCH_TOKENS) if self._judge and calls else 0
        return DryRun(
            **self._facts(),
            panels=tuple(row for row, _ in planned),
            judge_calls=calls,
            judge_cost_usd=None if each is None else round(each * calls, 4),
            measured=all(one.past_runs for _, estimates in planned for one in estimates),
        )

    def _plan(self, name: str, trials: Sequence[Trial]) -> tuple[PanelEstimate, list[Estimate]]:
        todo = [trial for trial in trials if trial.review.problem]
        estimates, problems = list[Estimate](), list[str]()
        for trial in todo:
            try:
                report = trial.review.start({"dry_run": True}).report()
            except StoreError:
                raise
            except MootError as error:
                problems.append(f"{trial.case.id}: {why_not_started(error)}")
                continue
            estimates += filter(None, [report.estimate])
            problems += [f"{s.name}: {s.detail}" for s in report.seats if s.state == "unconfigured"]
        costs = [estimate.total_cost_usd for estimate in estimates]
        row = PanelEstimate(
            name=name,
            done=len(trials) - len(todo),
            reviews=len(estimates),
            calls=sum(estimate.calls for estimate in estimates),
            total_tokens=sum(estimate.total_tokens for estimate in estimates),
            total_cost_usd=None if None in costs else round(sum(filter(None, costs)), 4),
            problems=tuple(dict.fromkeys(problems)),
        )
        return row, estimates

    def _of(self, panel: Panel) -> list[Trial]:
        return [trial for trial in self.trials.reviews if trial.panel is panel]

    def _verifications_of(self, panel: Panel) -> list[VerifierTrial]:
        return [trial for trial in self.trials.verifications if trial.panel is panel]

    def _facts(self) -> dict[str, Any]:
        return {
            "cases": len(self._cases),
            "defects": sum(len(case.defects) for case in self._cases),
            "controls": sum(case.is_control for case in self._cases),
            "judge": self._judge and (self._judge.model or self._judge.name),
        }


def _saying_each_once(service: Service) -> Service:
    """Each of hundreds of runs would say where the code goes."""
    said: set[str] = set()

    def tell(text: str) -> None:
        if text not in said:
            said.add(text)
            service.tell(text)

    return replace(service, tell=tell)
