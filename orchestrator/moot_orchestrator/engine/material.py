"""What a question is about, apart from the words in which Moot puts it.

It is worked out from the stored question and from the new one by the same code, so a field that
records have gained since, or a change to these rules, applies to both.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from moot_orchestrator.engine.replies import names as reply_names
from moot_orchestrator.prompts import fences
from moot_orchestrator.records import Question, digest

EARLIER_QUESTION = "EARLIER-QUESTION"
"""The label under which a session quotes a prompt, and so Moot's own words."""
FORMAT_1_SESSION = ("# Your earlier rounds\n", "\n\n# This round\n\n")
"""What format 1 put before a session's earlier rounds, and between those and the question."""


@dataclass(frozen=True)
class Material:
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
