"""Performing one step, the same way on both runners."""

import contextlib
import dataclasses
import functools
import itertools
import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.changes.render import estimate_tokens
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.config import allow_list
from moot_orchestrator.disk import ran_out
from moot_orchestrator.engine import registry
from moot_orchestrator.engine.replies import names as reply_names
from moot_orchestrator.engine.replies import parsing as replies
from moot_orchestrator.errors import MootError, StoreError
from moot_orchestrator.findings.ledger import Ruled
from moot_orchestrator.findings.verdict import reaches
from moot_orchestrator.flows.common.replies import Verification
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import OVERDUE, Check, Question, Run, ScriptRun, Step, Turn
from moot_orchestrator.store.base import Store
from moot_sandbox.interface import SandboxError
from moot_worker import moved, proofs
from moot_worker.agents.base import VERIFY, Output, Task
from moot_worker.agents.builtin.agent import load_meanwhile
from moot_worker.agents.builtin.tools import toolbox
from moot_worker.agents.equipment import equipped
from moot_worker.agents.reads import Read
from moot_worker.checkouts import Checkouts
from moot_worker.environments.preparation import Preparation
from moot_worker.gateway.daily_budget import DailyBudget, DailyCap
from moot_worker.gateway.limits import CacheOrder, Halted, RunningStep, Throttle, TurnLimits
from moot_worker.host import Host
from moot_worker.in_flight import POLL_SECONDS, InFlight
from moot_worker.reuse import Reuse

prompt = Prompts(__file__)
log = logging.getLogger(__name__)

WORTH_RETRYING = {
    "blank",
    "invalid",
    "refused",
    "cut_off",
    "tools_failed",
    "crashed",
    "unavailable",
}
ASKED_ELSEWHERE = {"refused", "unavailable", "too_long"}
"""After these a flow puts the question to a spare agent, or in halves, and forgets the step."""
NOT_LOOKED = "every tool call failed, and the retry made none, so the model saw nothing"
NO_ROOM = "the disk had no room for its files, even without Moot's caches; free some, then resume"


@dataclasses.dataclass
class StepExecution:
    """One step on one host. The run's snapshot must be in the vault."""

    host: Host
    store: Store
    vault: Vault
    checkouts: Checkouts
    run: Run
    step: Step
    stop: threading.Event
    record: Callable[[Step], object]
    """Writes the step to the store while it runs."""
    throttled: Callable[[float], None] = lambda seconds: None
    refusal: str = ""
    """Why the runner forbids spending, such as a model without a price; empty if it does not."""
    daily_cost_per_user: float | None = None
    """The runner's own daily cap, which holds beside the run's."""
    fetch: moved.Fetch = lambda snapshot: None
    turns: list[Turn] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    """What went wrong with the project's environment."""

    def __post_init__(self) -> None:
        self._running = RunningStep(self.store, self.run, self.step, self.record)
        self._halted = False
        self._caps: tuple[str, ...] = ()
        self._written: list[str] = []
        """Every message and every tool call's arguments, of all turns."""
        self._remarks: list[str] = []
        """The words of each answer that listed no finding."""
        self._lent: list[str] = []
        """What the report should say of the environment, though nothing went wrong."""
        self._unclear = 0
        """How many answers were valid but for such words."""
        self._tools_failed = False
        """Whether every call failed in the latest turn that called a tool."""

    def perform(self) -> tuple[Step, list[Turn]]:
        """The ended step. Raises only `StoreError`, and only before anything was spent."""
        started = time.monotonic()
        try:
            self._perform()
        except StoreError:
            raise
        except Exception as error:
            log.debug("step %s crashed", self.step.key, exc_info=True)
            known = isinstance(error, MootError | SandboxError)
            why = str(error) if known else repr(error)
            self.step = self.step.failed("crashed", NO_ROOM if ran_out(error) else why)
        seconds = round(time.monotonic() - started, 3)
        said = [
            f"In an answer with no findings, seat {self.step.seat} said: {words}"
            for words in dict.fromkeys(self._remarks)
        ]
        return self.step.but(
            seconds=seconds, notes=(*self.notes, *self._caps, *self._lent, *said)
        ), self.turns

    def _perform(self) -> None:
        question, self._caps = self.host.capped(self.store.question(self.run.id, self.step.id))
        if question.seat.agent.kind == "script":
            self.step = self._script(question)
            return
        offer = self.host.offer(question.seat.agent.name)
        offer = allow_list.restricted(
            offer, self.run.allow, "the configuration that started the run"
        )
        self.step = self.step.but(recipient=offer.recipient)
        if offer.problem:
            self.step = self.step.failed("unconfigured", offer.problem)
            return
        size = estimate_tokens(question.prompt)
        self.step = self.step.but(model=offer.model, sandbox=offer.sandbox, prompt_tokens=size)
        if cap := self._daily_cap():
            self._running.daily = DailyBudget(self.store, self.run.user, cap, offer, size)
        snapshot = self.run.snapshot
        tree = self.vault.tree(snapshot).patched(question.patch) if snapshot else None
        if question.script and tree:
            self._test_alone(question, tree)
            return
        registry.load(self.run.flow)  # It defines the reply's model.
        model = reply_names.resolve(question.reply)
        reuse = Reuse(self.store, self.run, question, _schema(model), offer, tree)
        self._answer(reuse, question, model, tree)
        if question.confirms and self.step.reply and snapshot and not self.run.evaluation:
            self._record_confirmation(snapshot.project, question.confirms)

    def _daily_cap(self) -> DailyCap | None:
        caps = {
            "daily_cost_per_user": self.daily_cost_per_user,
            "daily_cost": self.run.budget.daily_cost,
        }
        return min((DailyCap(c, name) for name, c in caps.items() if c is not None), default=None)

    def _record_confirmation(self, project: str, blank: str) -> None:
        """The flow records rulings when the round ends, which a stopped run never comes to."""
        reply = Verification.model_validate(self.step.reply)
        ruled = reply.ruled(Ruled.model_validate_json(blank), self.step)
        if reply.status == "confirmed" and reaches(ruled.severity, ruled.at.severity):
            with contextlib.suppress(StoreError):
                self.store.append(project, [ruled.but(complete=False)])

    def _answer(
        self, reuse: Reuse, question: Question, model: type[BaseModel], tree: StoredTree | None
    ) -> None:
        if self._ends_unasked(reuse, question, tree):
            return
        with ExitStack() as stack:
            if reuse.key:
                flight = InFlight(self.store, reuse.key, f"{self.run.id} {self.step.id}")
                waited = self._wait_for_twin(flight, question, stack)
                if waited and self._ends_unasked(reuse, question, tree):
                    return
            self._ask(reuse, question, model, tree)

    def _ends_unasked(self, reuse: Reuse, question: Question, tree: StoredTree | None) -> bool:
        """End the step if there is a result to reuse, or if it may not spend."""
        if recalled := reuse.recall(
            functools.partial(self._repeats, question, tree),
            functools.partial(moved.obtain, self.vault, self.fetch),
        ):
            shared, saw = recalled
            self.step = self.step.but(
                state="done", cached=True, saw=saw, reply=shared.reply, detail=shared.detail
            )
            self._remarks += shared.remarks
            self._note_opened(shared.calls)
            self.turns.append(
                Turn(text=json.dumps(shared.reply), transcript=f"Reused from {shared.source}")
            )
            return True
        spent, daily = self.store.spent(self.run.id), self._running.daily
        refusal = self.refusal or (daily.exceeded() if daily else "")
        if over := refusal or self.run.budget.exceeded(spent, time.time()):
            self.step = self.step.failed("budget", over)
        elif self.stop.is_set():
            self.step = self.step.failed("stopped", "stopped")
        else:
            return False
        return True

    def _wait_for_twin(self, flight: InFlight, question: Question, stack: ExitStack) -> bool:
        """Whether another run was asking the same. It is given the time of one turn."""
        deadline, waited = self._deadline(question), False
        while holder := flight.take():
            waited = True
            self._running.show(f"waiting for run {holder.split()[0]}, which asks the same")
            if self.stop.wait(POLL_SECONDS) or time.monotonic() >= deadline:
                break
        else:
            stack.enter_context(flight.held())
        if waited:
            self._running.show("")
        return waited

    def _ask(
        self, reuse: Reuse, question: Question, model: type[BaseModel], tree: StoredTree | None
    ) -> None:
        if (agent := self.host.agent(question.seat.agent.name)) and agent.kind == "api":
            load_meanwhile(agent, self.host.keys)
        try:
            shown = self._what_moved(question, tree)
        except moved.CannotShow as reason:
            self.step = self.step.failed("too_long", f"{reason}, so the shards are asked again")
            return
        reads = self._attempts(question.but(prompt=question.prompt + shown), model, tree)
        self._note_opened(reads)
        if self.step.failure:
            self._salvage(model, question.prompt)
        if shown:  # The stored question lacks it.
            first = self.turns[0]
            self.turns[0] = first.but(transcript=f"[what moved]{shown}\n\n{first.transcript}")
        # A verifier that could not run the code is asked again once the environment is mended.
        if self.step.reply is not None and not (self.notes and question.role == VERIFY):
            # The reply is paid for, so a failure to cache it must not lose it.
            with contextlib.suppress(StoreError):
                reuse.remember(self.step.reply, self.step.detail, self._remarks, reads)

    def _salvage(self, model: type[BaseModel], asked: str) -> None:
        """Keep a failed step's findings, since a quorum or another agent may make up for it."""
        if salvaged := replies.salvage(self._written, model, asked):
            failure = "cut_off" if self.step.failure in ASKED_ELSEWHERE else self.step.failure
            self.step = self.step.but(salvaged=salvaged, failure=failure)

    def _note_opened(self, reads: Iterable[Read] | None) -> None:
        if self.step.role == VERIFY:
            paths = {read.path for read in reads or () if read.tool == "read"}
            self.step = self.step.but(opened=tuple(sorted(paths)))

    def _script(self, question: Question) -> Step:
        step = self.step.but(sandbox=self.host.backend.name)
        if not self.host.runs_scripts:
            why = "a model's script runs only in a sandbox; `moot doctor` says how to get one"
            return step.failed("unconfigured", why)
        if preparation := self._preparation():
            return proofs.run_script(preparation, question, step)
        return step.failed("unconfigured", "this run may not execute the project's code")

    def _preparation(self) -> Preparation | None:
        run, host = self.run, self.host
        if run.environment is None or run.snapshot is None or not host.runs_scripts:
            return None
        # Only a user's own run may name a folder of this machine.
        environment = run.environment.but(checkout="") if host.shared else run.environment
        return Preparation(
            run,
            run.snapshot,
            environment,
            host.backend,
            host.config.sandbox,
            self.vault,
            self.checkouts,
            self.stop,
            self.notes,
            self._lent,
        )

    def _repeats(self, question: Question, tree: Tree | None, reads: Sequence[Read]) -> bool:
        with (
            self._workdir(question, tree) as workdir,
            toolbox(self._task(question, "", {}, workdir)) as tools,
        ):
            return tools is not None and all(map(tools.repeats, reads))

    def _what_moved(self, question: Question, tree: StoredTree | None) -> str:
        if question.moved is None or tree is None:
            return ""
        return "\n\n" + fence("moved", moved.show(self.vault, self.fetch, tree, question.moved))

    def _attempts(
        self, question: Question, model: type[BaseModel], tree: StoredTree | None
    ) -> frozenset[Read] | None:
        """Run the turns, and return the reads of all, since a retry is told of the one before."""
        reads: frozenset[Read] | None = frozenset()
        schema = _schema(model)
        first = prompt("reply", question=question.prompt, schema=json.dumps(schema))
        text = first
        for attempt in itertools.count():
            # Each turn starts from a clean copy, so that a failed one leaves no half-made edit.
            with self._workdir(question, tree) as workdir:
                output = self._turn(self._task(question, text, schema, workdir), model, tree)
            reads = None if reads is None or output.reads is None else reads | output.reads
            if self.step.failure not in WORTH_RETRYING or self._unclear > 1:
                break
            # An unclear answer earns one turn of its own, whatever the seat's retries.
            if attempt == question.seat.retries + self._unclear:
                break
            if self.stop.is_set() or self._halted:
                break
            if over := self._running.over_budget():
                self.step = self.step.failed("budget", over)
                break
            text = prompt("retry", question=first, reason=fence("reason", self.step.detail))
        return reads

    def _turn(self, task: Task, model: type[BaseModel], tree: StoredTree | None) -> Output:
        question = task.question
        before = self.step.before or self._test(task, tree, question.test)
        with ExitStack() as cleanup:
            task = equipped(task, self._preparation(), tree, cleanup)
            self._reserve(question, cleanup)
            limits = self._limits(question)
            task = dataclasses.replace(task, deadline=limits.deadline, limits=limits)
            began, clock = self.store.now(), time.monotonic()
            output = self.host.answer(task)
            turn = Turn(started=began, seconds=round(time.monotonic() - clock, 3))
        self._halted = limits.halted
        self.step = self.step.but(
            attempts=self.step.attempts + 1, usage=self.step.usage + output.usage, before=before
        )
        self.turns.append(turn.but(text=output.text, transcript=output.transcript))
        try:
            reply = self._reply(output, task, model)
        except replies.BadReply as bad:
            self.step = self.step.failed(bad.failure, str(bad))
            if bad.failure == "timed_out" and (self.run.budget.deadline or 1e99) <= time.time():
                self.step = self.step.failed("budget", OVERDUE)
            self.turns[-1] = self.turns[-1].but(error=self.step.detail)
            return output
        if question.writable and tree and self.run.snapshot and task.workdir:
            patch = self.vault.diff(self.run.snapshot.tree, task.workdir)
            edited = self.vault.tree(self.run.snapshot).patched(patch)
            self.step = self.step.but(patch=patch, after=self._test(task, edited, question.test))
        self.step = self.step.but(state="done", failure=None, detail=output.detail, reply=reply)
        return output

    def _reserve(self, question: Question, cleanup: ExitStack) -> None:
        """Wait for the first request's money here, where the seat's time does not yet run."""
        if daily := self._running.daily:
            cleanup.enter_context(daily.turn())
            with contextlib.suppress(Halted):  # The first request meets the same, and reports it.
                dataclasses.replace(self._limits(question), deadline=float("inf")).wait_for_money()
            self._running.show("")

    def _reply(self, output: Output, task: Task, model: type[BaseModel]) -> dict[str, Any]:
        """The turn's reply, with the findings of all turns. Raises `BadReply` if it has none."""
        earlier = [*self._written, *output.asides]
        self._written = [*earlier, output.text]
        drafted, words = (
            replies.remarks(t, model, task.prompt) for t in (output.draft, output.text)
        )
        self._remarks += filter(None, (drafted, words))
        if output.tools_worked is not None:
            self._tools_failed = not output.tools_worked
        if output.failure:
            raise replies.BadReply(output.failure, output.detail)
        if self._tools_failed:
            raise replies.BadReply("tools_failed", NOT_LOOKED)
        data, asked = task.question.data, task.question.prompt
        _, reply = replies.parse(output.text, model, task.prompt, data, earlier, asked)
        if words:
            self._unclear += 1
            why = f"an empty list of findings came with other words, which may object: {words}"
            raise replies.BadReply("invalid", why)
        return reply

    def _workdir(
        self, question: Question, tree: Tree | None
    ) -> AbstractContextManager[Path | None]:
        if tree is None or not question.seat.repo_access:
            return contextlib.nullcontext()
        return (self.checkouts.copy if question.writable else self.checkouts.shared)(tree.id)

    def _task(
        self, question: Question, text: str, schema: dict[str, Any], workdir: Path | None
    ) -> Task:
        agent = self.host.agent(question.seat.agent.name)
        assert agent is not None, "its offer had no problem"
        offer = self.host.offer(question.seat.agent.name)
        lists = (self.host.config.allow, self.run.allow)
        return Task(
            question=question,
            prompt=text,
            schema=schema,
            agent=agent,
            keys=self.host.keys,
            backend=self.host.backend,
            workdir=workdir,
            deadline=self._deadline(question),
            stop=self.stop,
            no_net=self.run.no_net,
            may_relay=all(allow_list.covers_relay(offer, allow) for allow in lists),
            last_failure=self.step.failure,
        )

    def _limits(self, question: Question) -> TurnLimits:
        offer = self.host.offer(question.seat.agent.name)
        return TurnLimits(
            deadline=self._deadline(question),
            stop=self.stop,
            throttle=Throttle(self.store, offer.provider or offer.queue),
            throttled=self.throttled,
            show=self._running.show,
            spend=self._running.spend,
            over_budget=self._running.over_budget,
            capped=self._running.capped,
            reserve=self._running.reserve,
            cache_order=CacheOrder(self.store, self.step.shared) if self.step.shared else None,
        )

    def _deadline(self, question: Question) -> float:
        seconds = question.seat.timeout
        if self.run.budget.deadline is not None:
            seconds = min(seconds, self.run.budget.deadline - time.time())
        return time.monotonic() + seconds

    def _test_alone(self, question: Question, tree: StoredTree) -> None:
        run = self._run_test(self._task(question, "", {}, None), tree, question.script)
        done = self.step.but(state="done", attempts=1, reply=run.model_dump())
        self.step = self.step.failed("stopped", "stopped") if self.stop.is_set() else done

    def _test(self, task: Task, tree: StoredTree | None, command: str) -> Check | None:
        if not command or tree is None:
            return None
        run = self._run_test(task, tree, command)
        return Check(passed=run.ended == "exited" and run.code == 0, output=run.output)

    def _run_test(self, task: Task, tree: StoredTree, command: str) -> ScriptRun:
        return proofs.run_test(self.host, self.checkouts, self._preparation(), task, tree, command)


@functools.cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()
