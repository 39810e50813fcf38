"""The client that works on a runner and its store itself."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Unpack, get_args

from moot.clients import escapes, ledger
from moot.clients.base import Exchange, Filters, ListedRun, Submission, at_rest, indexed, last_run
from moot.clients.projects import Projects
from moot.clients.reporting import build_report, caveats, usage_of
from moot.clients.unpriced import require_prices, uncovered
from moot_orchestrator.config.checks import nearest
from moot_orchestrator.engine import receipts
from moot_orchestrator.engine.receipts import Receipt
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.engine.status import Status
from moot_orchestrator.errors import Conflict, InputError, NotFound
from moot_orchestrator.findings.ledger import Entry, scope_of
from moot_orchestrator.findings.revisions import revision_of
from moot_orchestrator.findings.verdict import judged
from moot_orchestrator.records import (
    Account,
    AnsweredPause,
    Budget,
    Event,
    Offer,
    Role,
    Run,
    RunState,
    Verdict,
)
from moot_orchestrator.results import Dismissal, Finding, Gate, Report, Result

STATUSES = {word.lower(): word for word in (*get_args(Verdict), *get_args(RunState))}


class DirectClient:
    def __init__(
        self, runner: Runner, user: str, here: Callable[[], str] = str, role: Role | None = None
    ) -> None:
        """`here` gives the project of the user's folder, whose runs `last` prefers."""
        self._here = here
        # Whoever has a machine's own store administers it. A cluster's may be shared by a team.
        self._role: Role | None = role or (None if runner.detached else "admin")
        self._runner = runner
        self._store = runner.store
        self.user = user

    @property
    def detached(self) -> bool:
        return self._runner.detached

    def offers(self) -> list[Offer]:
        return self._runner.offers()

    def status(self) -> Status:
        return self._runner.status()

    def submit(self, submission: Submission, run_id: str = "") -> Run:
        run = submission.as_run(self.user)
        run = run.but(id=run_id or run.id)
        require_prices(run.budget, submission.input)
        self._runner.admit(run)
        if run.snapshot:
            Projects(self._store).name(run.snapshot.project, run.remote)
            Projects(self._store).own(run.snapshot)
        run = run.but(created=self._store.now(), budget=self._by_the_stores_clock(run.budget))
        self._store.create(run, submission.input)
        self._runner.launch(run)
        return run

    def sees(self, run: Run) -> bool:
        """Whoever has the store sees all. A server's clients see less."""
        return True

    def run(self, name: str) -> Run:
        return self._with_verdict(self._checked(self.stored(name)))

    def stored(self, name: str) -> Run:
        """As `run`, without the cost of asking whether anything still drives it."""
        name = name.strip().lower()
        if name == "last":
            ids = [run.id for run in last_run(self, self._here())]
        else:
            ids = self._store.find(name) if name.isascii() and name.isalnum() else []
        found = [run for run in map(self._store.run, ids) if run and self.sees(run)]
        if len(found) > 1:
            several = ", ".join(run.id for run in found)
            raise NotFound(f"Several runs start with {name!r}: {several}. Give more of it.")
        if not found:
            raise NotFound(f"There is no run {name!r}; `moot runs` lists them.")
        return found[0]

    def runs(
        self,
        limit: int = 20,
        before: float | None = None,
        keep: Callable[[Run], bool] | None = None,
        **filters: Unpack[Filters],
    ) -> list[ListedRun]:
        """`keep` narrows them further than the store's index can."""
        status, wanted = filters.get("status", ""), indexed(filters)
        if status and status.lower() not in STATUSES:
            raise InputError(f"{status!r} is no state or verdict: {', '.join(STATUSES.values())}.")
        status = STATUSES.get(status.lower(), "")
        # An interrupted run may still be stored as running, and dismissals move a verdict.
        if status in get_args(RunState) and status != "interrupted":
            wanted = replace(wanted, state=status)
        stored = filter(self.sees, filter(keep, self._store.runs(before, wanted)))
        runs: Iterator[Run] = map(self._checked, stored)
        if status == "interrupted":
            runs = (run for run in runs if run.state == status)
        listed = map(self._listed, runs)
        matching = (run for run in listed if status in ("", run.state, run.verdict))
        return [
            run.but(usage=usage_of(run, self._store.steps(run.id)))
            for run in itertools.islice(matching, limit)
        ]

    def events(self, run_id: str, after: str = "", wait: float = 0) -> list[Event]:
        return self._store.events(run_id, after, wait)

    def follow(self, run_id: str) -> Iterator[Event]:
        after, seen = "", None
        while True:
            idle = seen is None or seen.state != "running"
            events = self.events(run_id, after, wait=0 if idle else 1)
            for event in events:
                after, seen = event.id, event.run or seen
                yield event
            if not events:
                latest = self.run(run_id)
                if at_rest(latest, seen):
                    return
                seen = seen or latest

    def report(self, name: str) -> Report:
        run = self._checked(self.stored(name))
        result, steps = self._judged(run), self._store.steps(run.id)
        if run.budget.max_cost is not None:
            result = result.but(notes=result.notes + uncovered(steps))
        if given := receipts.override_of(self._store, run):
            result = result.but(notes=(given.sentence, *result.notes))
        return build_report(run, result, steps).but(override=given)

    def input(self, run_id: str) -> str:
        return self._store.input(run_id)

    def exchanges(self, run_id: str) -> Iterator[Exchange]:
        for step in self._store.steps(run_id):
            yield Exchange(
                step=step,
                question=self._store.question(run_id, step.id),
                turns=tuple(self._store.turns(run_id, step.id)),
            )

    def resume(self, name: str, budget: Budget | None = None) -> Run:
        budget = self._by_the_stores_clock(budget or Budget())
        limits = budget.model_dump(exclude_defaults=True)
        if budget.max_cost is not None:
            require_prices(budget, self.input(self.stored(name).id))
            limits["allows_unpriced"] = budget.allows_unpriced

        def resumed(run: Run) -> Run | None:
            if run.state == "running" and not self.detached:
                raise Conflict(f"Run {run.id} is still running: `moot watch {run.id}`.")
            if run.state in ("running", "paused"):
                return run.but(budget=run.budget.but(**limits)) if limits else None
            if run.state == "finished" and not self.report(run.id).has_failed_steps:
                return None
            return _revived(run, generation=run.generation + 1).but(
                budget=run.budget.but(**{"deadline": None} | limits)
            )

        return self._change(name, resumed)

    def answer(self, name: str, text: str, pause: str = "") -> Run:
        def answered(run: Run) -> Run:
            for given in (given for given in run.answered if given.id == pause):
                raise Conflict(f"{given.user} has answered that question: {given.answer}")
            if run.state != "paused" or run.pause is None:
                said = f"Run {run.id} is {run.state}, and waits for no answer. {run.detail}"
                raise Conflict(said.strip())
            if pause not in ("", run.pause.id):
                raise Conflict(f"Run {run.id} has moved on, and now asks another question.")
            choices = {choice.lower(): choice for choice in run.pause.choices}
            reply = choices.get(text.strip().lower(), text.strip() if run.pause.free_text else "")
            if not reply:
                hint = nearest(text, run.pause.choices) if choices else "It must not be blank."
                raise InputError(f"That is no answer to the question. {hint}")
            given = AnsweredPause(**dict(run.pause), answer=reply, user=self.user)
            answers = run.answers | {run.pause.id: reply}
            return _revived(run, answers=answers, answered=(*run.answered, given))

        return self._change(name, answered)

    def cancel(self, name: str) -> Run:
        def cancelled(run: Run) -> Run | None:
            if run.state not in ("running", "paused"):
                return None
            return run.stopped("cancelled", f"It was cancelled by {self.user}.")

        return self._change(name, cancelled)

    def interrupt(self, name: str) -> None:
        if self.detached:
            self.cancel(name)
        else:
            self._runner.interrupt(self.stored(name).id)

    def left_open(self, project: str, branch: str) -> list[Finding]:
        return ledger.left_open(self._store, project, scope_of(self.user, branch))

    def entries(self, name: str) -> list[Entry]:
        run = self.stored(name)
        return ledger.for_note(self._store, run, (self._judged(run).gate or Gate()).fail_on)

    def dismissals(self, project: str) -> list[Dismissal]:
        return ledger.dismissals(self._store, project)

    def dismiss(self, name: str, finding_id: str, reason: str | None) -> Finding:
        return self.dismiss_as(Account(name=self.user), self._role, name, finding_id, reason)

    def dismiss_as(
        self, user: Account, role: Role | None, name: str, finding_id: str, reason: str | None
    ) -> Finding:
        run = self.run(name)
        finding = self.report(run.id).only(finding_id)
        ledger.dismiss(self._store, run, finding, user, role, reason)
        return finding

    def receipts(self, project: str) -> list[Receipt]:
        return receipts.of_project(self._store, project)

    def keep_escapes(self, project: str, found: escapes.Escapes) -> escapes.Escapes:
        found = found.but(user=self.user, created=self._store.now())
        self._store.put(escapes.TABLE, project, found.model_dump_json())
        return found

    def mark_applied(self, name: str, digest: str) -> None:
        run = self.run(name)
        revision = revision_of(self.report(run.id))
        if revision and revision.digest == digest:
            self._store.put("applied", run.id, digest, expires=True)

    def close(self) -> None:
        self._runner.close()
        self._store.close()

    def _by_the_stores_clock(self, budget: Budget) -> Budget:
        return budget.for_clock(self._store.now() - time.time())

    def _judged(self, run: Run) -> Result:
        real = None if run.evaluation else run.snapshot
        dismissals = ledger.dismissals(self._store, real.project, run) if real else []
        result = Result.model_validate_json(self._store.result(run.id) or "{}")
        return judged(run, result, dismissals, self._store.get("applied", run.id))

    def _with_verdict(self, run: Run) -> Run:
        """The stored verdict is that of the run's end, before later dismissals and `moot apply`."""
        return run.but(verdict=self._judged(run).verdict) if run.state == "finished" else run

    def _listed(self, run: Run) -> ListedRun:
        if run.state != "finished":
            return ListedRun(**dict(run))
        result = self._judged(run)
        listed = ListedRun(**dict(run), caveats=caveats(result, run.flow))
        return listed.but(verdict=result.verdict)

    def _checked(self, run: Run) -> Run:
        """Notice a run whose process died without a word."""
        if run.state == "running" and self._runner.abandoned(run):
            self._store.update(run.stopped("interrupted", "The process that ran it is gone."))
            return self._store.run(run.id) or run
        return run

    def _change(self, name: str, change: Callable[[Run], Run | None]) -> Run:
        """Update a run, again if someone else was first. None leaves it as it is."""
        while True:
            run = self.run(name)
            wanted = change(run)
            if wanted is None:
                return run
            starts = wanted.state == "running" and run.state != "running"
            if starts:
                self._runner.admit(wanted)
            if stored := self._store.update(wanted):
                if stored.state == "running":
                    self._runner.launch(stored)
                return stored


def _revived(run: Run, **changes: object) -> Run:
    return run.but(state="running", detail="", verdict=None, ended=None, pause=None, **changes)
