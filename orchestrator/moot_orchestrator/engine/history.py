"""Which of a run's recorded steps and answers still hold for what its flow asks now."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot_orchestrator.engine import registry
from moot_orchestrator.engine.replies import names as reply_names
from moot_orchestrator.engine.store_reader import StoreReader
from moot_orchestrator.prompts import fences
from moot_orchestrator.records import Event, Failure, Pause, Question, Run, Step, digest

EARLIER_QUESTION = "EARLIER-QUESTION"
"""The label under which a session quotes a prompt, and so Moot's own words."""
FORMAT_1_SESSION = ("# Your earlier rounds\n", "\n\n# This round\n\n")
"""What format 1 put before a session's earlier rounds, and between those and the question."""
MAX_ASKS = 5
"""How often one key may be asked in a generation, so that an unstable flow stops spending."""


@dataclass(frozen=True)
class Material:
    """What a question is about, apart from the words in which Moot puts it.

    It is worked out from the stored question and from the new one by the same code, so a field that
    records have gained since, or a change to these rules, applies to both.
    """

    facts: str
    """A hash of who is asked, for which reply, on which files and patch, and so on."""
    quotes: tuple[tuple[str, str], ...]
    """The label and hash of each fenced text."""
    data: dict[str, str]
    """A hash of each value of the question's data."""

    @classmethod
    def of_built_in(cls, question: Question, answers: Iterable[str]) -> "Material":
        """Moot's flows fence all content, except a person's answer, which has its own lines."""
        options = {name for name in Question.model_fields if name.startswith("reuse")}
        facts = _fields(question, *options, "key", "confirms")
        data = {name: digest(value) for name, value in facts.pop("data").items()}
        del facts["seat"]["timeout"], facts["seat"]["retries"]
        shown_answers = sorted(
            {answer for answer in answers if f"\n{answer}\n" in f"{question.prompt}\n"}
        )
        return cls(digest(facts, shown_answers), tuple(_quotes(question.prompt)), data)

    @classmethod
    def of_custom(cls, question: Question) -> "Material":
        """In a user's flow every word counts, except those that Moot adds for a session."""
        facts = digest(_fields(question), _flow_prompt(question))
        return cls(facts, tuple(_quotes(question.prompt)), {})

    def matches(self, other: "Material") -> bool:
        """A prompt may have its sections reordered, or its fences relabelled, but not both."""
        return (
            self.facts == other.facts
            and (self._texts == other._texts or self._by_label == other._by_label)
            and all(other.data.get(name, value) == value for name, value in self.data.items())
        )

    @property
    def _texts(self) -> list[str]:
        return [text for _, text in self.quotes]

    @property
    def _by_label(self) -> dict[str, list[str]]:
        texts = defaultdict(list)
        for label, text in self.quotes:
            texts[label].append(text)
        return texts


def _fields(question: Question, *without: str) -> dict[str, Any]:
    fields = question.model_dump(mode="json", exclude={"prompt", "flow_prompt", *without})
    return fields | {"reply": reply_names.current(question.reply)}


def _quotes(prompt: str) -> Iterator[tuple[str, str]]:
    for label, text, _ in fences(prompt):
        if label == EARLIER_QUESTION:
            yield from _quotes(text)
        else:
            yield label, digest(text)


def _flow_prompt(question: Question) -> str:
    """The hash of the prompt as the flow wrote it."""
    if question.flow_prompt:
        return question.flow_prompt
    text, (opening, divider) = question.prompt, FORMAT_1_SESSION
    if question.seat.mode == "session" and text.startswith(opening):
        # The divider can also occur inside the quoted rounds, so look for it between fences.
        for _, _, end in fences(text):
            if text.startswith(divider, end):
                return digest(text[end + len(divider) :].rstrip())
    return digest(text.rstrip())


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
