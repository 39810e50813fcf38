"""Which of a run's recorded steps and answers still hold for what its flow asks now."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from moot_orchestrator.engine import registry
from moot_orchestrator.engine.material import Material
from moot_orchestrator.engine.store_reader import StoreReader
from moot_orchestrator.records import Event, Failure, Pause, Question, Run, Step

MAX_ASKS = 5
"""How often one key may be asked in a generation, so that an unstable flow stops spending."""


class Diverged(BaseException):
    """The flow asks something else than it did when the step was recorded."""


@functools.cache
def build() -> str:
    """A hash of the installed code and prompts that decide what is asked."""
    hashed = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".md"):
            hashed.update(path.read_bytes())
    return hashed.hexdigest()[:12]


class StepHistory:
    """The recorded steps for one replay. Without a store, only identical questions match."""

    def __init__(self, run: Run, steps: Sequence[Step], store: StoreReader | None = None) -> None:
        self._run, self._store = run, store
        self._built_in = run.flow in registry.BUILT_IN
        self._order = {step.id: number for number, step in enumerate(steps)}
        self._by_key: dict[str, list[Step]] = defaultdict(list)
        for step in reversed(steps):
            self._by_key[step.key].append(step)
        self._materials: dict[str, Material] = {}
        self._taken: set[str] = set()
        self._generation = 0
        """The latest generation among the steps that the flow has waited for."""
        self._last_replaced = -1
        """The position of the newest awaited step that replaces another with the same key."""
        self._last_reply = -1
        """The position of the newest awaited step that has a reply."""

    def step(
        self, question: Question, asked: str, fits: Callable[[Step], bool], final: Failure | None
    ) -> Step | None:
        """The step that answers the question with the hash `asked`; None if it must be asked."""
        recorded = self._by_key.get(question.key, [])
        counting = [step for step in recorded if self._still_counts(step, final)]
        unfit = False
        for step in self._matching(question, asked, counting):
            if step.state != "done" or fits(step):
                self._taken.add(step.id)
                return step
            unfit = True
        # A user's question may change with a reply that was asked again, and for no other reason.
        if counting and not (self._built_in or unfit or self._predates_replies(counting[0])):
            raise Diverged(
                f"Step {question.key} is not the question that was recorded: the flow or its "
                "prompts have changed. Resume with the flow as it was, or start anew."
            )
        if self._times_asked(question.key) >= MAX_ASKS:
            raise Diverged(
                f"Step {question.key} was asked {MAX_ASKS} times, and no reply fits what the flow "
                "asks now. A flow and its replies' validators must do the same on every replay."
            )
        return None

    def settles(self, key: str, final: Failure | None) -> bool:
        """Whether a step with this key has a reply, or a failure that the flow takes as final."""
        return any(
            step.state == "done" or (final and step.failure == final)
            for step in self._by_key.get(key, ())
        )

    def new_id(self, key: str, asked: str) -> str:
        again = self._times_asked(key)
        return f"{self._run.generation}-{asked[:16]}" + (f"-{again}" if again else "")

    def waited_for(self, step: Step) -> None:
        position = self._order[step.id]
        self._generation = max(self._generation, step.generation)
        if step.id != self._by_key[step.key][-1].id:
            self._last_replaced = max(self._last_replaced, position)
        if step.state == "done":
            self._last_reply = max(self._last_reply, position)

    def answer(self, pause: Pause) -> str | None:
        """What a person answered to this pause, if that still holds.

        It holds if Moot reworded the question, but not if a reply has come in since.
        """
        answers = self._run.answers
        if pause.id in answers or not (answers and self._built_in):
            return answers.get(pause.id)
        for earlier, steps_before in reversed(self._pauses):
            if earlier.key == pause.key and (answer := answers.get(earlier.id)):
                chosen = answer in earlier.choices
                allowed = answer in pause.choices or (pause.free_text and not chosen)
                return answer if allowed and self._last_reply < steps_before else None
        return None

    def _matching(self, question: Question, asked: str, counting: list[Step]) -> Iterator[Step]:
        """Matching steps, the best first. Stored questions are read only if no hash is equal."""
        unused = [step for step in counting if step.id not in self._taken]
        yield from (step for step in unused if step.digest == asked)
        # If the same build asks differently after new replies, that is no mere rewording.
        reworded = [s for s in unused if s.build != build() or not self._predates_replies(s)]
        if self._store and reworded:
            wanted = self._material_of(question)
            yield from (step for step in reworded if self._material(step).matches(wanted))

    @functools.cached_property
    def _pauses(self) -> list[tuple[Pause, int]]:
        """Each pause so far, with the number of steps that were recorded before it."""
        pauses, steps = [], set()
        for event in self._events():
            if event.step:
                steps.add(event.step.id)
            elif event.run and event.run.pause:
                pauses.append((event.run.pause, len(steps)))
        return pauses

    def _events(self) -> Iterator[Event]:
        after = ""
        while self._store and (events := self._store.events(self._run.id, after)):
            yield from events
            after = events[-1].id

    def _material(self, step: Step) -> Material:
        assert self._store is not None
        if step.id not in self._materials:
            question = self._store.question(self._run.id, step.id)
            self._materials[step.id] = self._material_of(question)
        return self._materials[step.id]

    def _material_of(self, question: Question) -> Material:
        if self._built_in:
            return Material.of_built_in(question, self._run.answers.values())
        return Material.of_custom(question)

    def _still_counts(self, step: Step, final: Failure | None) -> bool:
        """A resume asks again after a failure, unless the flow takes that failure as final."""
        if step.state == "done" or step.generation == self._run.generation:
            return True
        return final is not None and step.failure == final

    def _times_asked(self, key: str) -> int:
        return [step.generation for step in self._by_key.get(key, ())].count(self._run.generation)

    def _predates_replies(self, step: Step) -> bool:
        """Whether a step that the flow has waited for was asked again after this one."""
        return step.generation < self._generation or self._order[step.id] < self._last_replaced
