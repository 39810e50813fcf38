"""What a flow calls.

A flow is run again from its top whenever the steps that it waits for have ended, so it must
depend on nothing but its input, its steps' replies and the snapshot.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.engine import spares
from moot_orchestrator.engine.history import StepHistory, build
from moot_orchestrator.engine.replies.names import reference
from moot_orchestrator.engine.store_reader import StoreReader
from moot_orchestrator.errors import MootError
from moot_orchestrator.findings.ledger import Entry
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import (
    Environment,
    Failure,
    Moved,
    Offer,
    Pause,
    Question,
    Run,
    ScriptRun,
    Seat,
    Snapshot,
    Step,
    digest,
)
from moot_orchestrator.results import Result

bundled_prompt = Prompts(__file__)
T = TypeVar("T", bound=BaseModel)
SCRIPT_SEAT = Seat(name="moot", agent=Offer(name="moot", kind="script", queue="*"), retries=0)
"""Any worker takes its steps."""


class Waiting(BaseException):
    """Ends a replay. It is no `Exception`, so that a flow's own handlers let it pass."""


class StepFailed(MootError):
    """A step has no reply. Left uncaught, it ends the run as INCOMPLETE."""


@dataclass
class Replay:
    """One pass of a flow over a run's recorded steps."""

    run: Run
    history: StepHistory
    open_tree: Callable[[Snapshot], Tree]
    store: StoreReader | None = None
    entries: list[Entry] = field(default_factory=list)
    """What the flow has added to its project's ledger."""
    missing: list[Step] = field(default_factory=list)
    _zipped: list[bytes] = field(default_factory=list)
    """The missing steps' questions, compressed: a large change has hundreds of megabytes."""
    used: dict[str, Step] = field(default_factory=dict)
    seats: dict[str, Seat] = field(default_factory=dict)
    draft: Result | None = None
    pause: Pause | None = None
    settled: int = 0
    """How many of the used steps the flow has waited for."""
    sessions: dict[str, list[tuple[int, Question]]] = field(default_factory=dict)

    def step_for(self, question: Question, model: type[BaseModel], final: Failure | None) -> Step:
        key, seat = question.key, question.seat
        if key in self.used:
            raise ValueError(f"Two steps have the key {key!r}; give each ask() its own key=.")
        choices = spares.alternatives(question)
        # What a spare has answered stands on a resume, even if the seat's own agent is back.
        choices = [q for q in choices[1:] if self.history.settles(q.key, final)][:1] or choices
        while True:
            chosen, *choices = choices
            step = self._recorded_or_new(chosen, model, final)
            failed = chosen.seat.agent
            choices = [q for q in choices if spares.may_do_better(q.seat.agent, failed, step)]
            if not (choices and spares.passes_on(step)):
                break
        if seat.mode == "session":
            self.sessions.setdefault(seat.name, []).append((len(self.used), question))
        self.used[key] = step
        self.seats.setdefault(seat.name, seat)
        return step

    def _recorded_or_new(
        self, question: Question, model: type[BaseModel], final: Failure | None
    ) -> Step:
        asked = digest(question.model_dump(mode="json", exclude_defaults=True))
        step = self.history.step(
            question, asked, lambda step: _fits(step, model, question.data), final
        )
        if step is None:
            step = Step(
                id=self.history.new_id(question.key, asked),
                key=question.key,
                digest=asked,
                build=build(),
                generation=self.run.generation,
                role=question.role,
                seat=question.seat.name,
                agent=question.seat.agent.name,
                model=question.seat.agent.model,
                recipient=question.seat.agent.recipient,
            )
            self.missing.append(step)
            self._zipped.append(zlib.compress(question.model_dump_json().encode(), 1))
        return step

    def questions(self) -> Iterator[tuple[Step, Question]]:
        """Each missing step with its question, one at a time."""
        for step, zipped in zip(self.missing, self._zipped, strict=True):
            yield step, Question.model_validate_json(zlib.decompress(zipped))

    def settle(self) -> None:
        """Wait for every step asked so far."""
        for step in list(self.used.values())[self.settled :]:
            if not step.ended:
                raise Waiting
            self.history.waited_for(step)
        self.settled = len(self.used)

    def session(self, seat: Seat) -> str:
        """What this seat was asked, and answered, before the flow last waited."""
        return "\n\n".join(
            f"{fence('earlier question', question.prompt)}\n"
            f"{fence('your reply', json.dumps(self.used[question.key].reply, ensure_ascii=False))}"
            for position, question in self.sessions.get(seat.name, ())
            if position < self.settled and self.used[question.key].state == "done"
        )


def _validated(step: Step, model: type[T], data: Mapping[str, Any]) -> T:
    return model.model_validate_json(json.dumps(step.reply), context=data)


def _fits(step: Step, model: type[BaseModel], data: Mapping[str, Any]) -> bool:
    """Whether the stored reply is still valid. Its model may have changed since."""
    try:
        _validated(step, model, data)
    except ValidationError:
        return False
    return True


current: ContextVar[Replay] = ContextVar("replay")


def this_replay() -> Replay:
    try:
        return current.get()
    except LookupError:
        raise MootError("This works only inside a flow that Moot runs: use `moot run`.") from None


@dataclass(frozen=True)
class Asked(Generic[T]):
    """A step that was asked. Reading from it waits for every step asked so far."""

    seat: Seat
    _step: Step
    _position: int
    _model: type[T]
    _data: Mapping[str, Any]

    @property
    def step(self) -> Step:
        """Its record: why it failed, its usage, and the patch of a writable step."""
        if self._position >= this_replay().settled:
            this_replay().settle()
        return self._step

    @property
    def reply(self) -> T | None:
        """The validated reply, or None if the step failed."""
        if self.step.state != "done":
            return None
        return _validated(self.step, self._model, self._data)

    def result(self) -> T:
        """The validated reply. If the step failed, raises `StepFailed`."""
        reply = self.reply
        if reply is None:
            raise StepFailed(f"Step {self._step.key} failed: {self._step.detail}")
        return reply


def ask(
    seat: Seat,
    prompt: str,
    reply: type[T],
    *,
    key: str,
    role: str = "ask",
    files: Iterable[str] = (),
    data: Mapping[str, Any] | None = None,
    guidance: Mapping[str, str] | None = None,
    patch: str = "",
    writable: bool = False,
    test: str = "",
    reuse: str = "",
    reuse_checks_code: bool = False,
    reuse_stale: bool = False,
    reuse_told: Iterable[str] = (),
    reuse_prompts: Iterable[str] = (),
    confirms: str = "",
    moved: Moved | None = None,
    final: Failure | None = None,
) -> Asked[T]:
    """Put one question to one seat, without waiting. `Question` describes the options.

    `final` is a failure that the flow answers with other steps. A resume does not ask again after
    it: a success would then discard what those steps found.
    """
    replay = this_replay()
    flow_prompt = ""
    if earlier := replay.session(seat):
        flow_prompt = digest(prompt.rstrip())
        prompt, reuse = bundled_prompt("session", earlier=earlier, question=prompt), ""
    question = Question(
        key=key,
        role=role,
        seat=seat,
        prompt=prompt,
        flow_prompt=flow_prompt,
        reply=reference(reply),
        files=tuple(files),
        data=dict(data or {}),
        guidance=dict(guidance or {}),
        patch=patch,
        writable=writable,
        test=test,
        reuse=reuse,
        reuse_checks_code=reuse_checks_code,
        reuse_stale=reuse_stale,
        reuse_told=tuple(reuse_told),
        reuse_prompts=tuple(reuse_prompts),
        confirms=confirms,
        moved=moved,
    )
    position = len(replay.used)
    return Asked(seat, replay.step_for(question, reply, final), position, reply, question.data)


def run_script(script: str, *, key: str, patch: str = "", base: bool = False) -> Asked[ScriptRun]:
    """Have Moot run a script on the snapshot, with a patch, or on its base. No model is used.

    The step fails if the script cannot be run at all, as without a sandbox.
    """
    return _run(SCRIPT_SEAT, script, key, patch=patch, on_base=base)


def run_test(seat: Seat, command: str, *, key: str) -> Asked[ScriptRun]:
    """Run the user's test on the snapshot, as it is run before this seat's edits, with no model."""
    return _run(seat.but(mode="exec", spares=()), command, key)


def _run(seat: Seat, script: str, key: str, **where: Any) -> Asked[ScriptRun]:
    replay = this_replay()
    question = Question(
        key=key,
        role="proof",
        seat=seat,
        prompt=fence("script", script),
        reply=reference(ScriptRun),
        script=script,
        **where,
    )
    position = len(replay.used)
    return Asked(seat, replay.step_for(question, ScriptRun, None), position, ScriptRun, {})


def environment() -> Environment | None:
    """How the run's project is made ready, or None if nothing of it may be run."""
    return this_replay().run.environment


def gather(steps: Iterable[Asked[T]]) -> list[T | None]:
    """Wait for steps that run side by side. A failed one's reply is None."""
    asked = list(steps)  # A generator must ask them all before the first is waited for.
    return [step.reply for step in asked]


def pause(question: str, choices: Sequence[str] = (), *, key: str, free_text: bool = True) -> str:
    """Wait for a person's answer. Until it comes, the run holds no worker and no terminal."""
    replay = this_replay()
    replay.settle()
    asked = Pause(
        id=digest(key, question)[:16],
        key=key,
        question=question,
        choices=tuple(choices),
        free_text=free_text or not choices,
    )
    if (answer := replay.history.answer(asked)) is not None:
        return answer
    replay.pause = asked
    raise Waiting


def draft(result: Result) -> None:
    """Record the result so far, which becomes the report of a dry, paused or stopped run."""
    this_replay().draft = result


def snapshot() -> Tree | None:
    """The content that the run's agents see, or None if it was started outside a repository."""
    replay = this_replay()
    return replay.open_tree(replay.run.snapshot) if replay.run.snapshot else None
