"""A report's layout, as data. Views write plain text into it; each format does its own escaping."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moot_orchestrator.masking import mask

Style = Literal["", "strong", "dim", "code", "good", "warn", "bad"]

# Control characters, and those that reorder or hide the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Span(NamedTuple):
    text: str
    style: Style = ""


Line = str | Span | list[str | Span]


@dataclass(frozen=True)
class Heading:
    text: Line
    level: int = 2
    nits: bool = False
    """Whether its section holds only nits, which a terminal shows on request."""


@dataclass(frozen=True)
class Paragraph:
    text: Line


@dataclass(frozen=True)
class Fields:
    """Labelled passages. Those without text are left out."""

    rows: Sequence[tuple[str, Line]]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Line]


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[Line]]
    shrink: Sequence[str] = ()
    """The columns that a terminal may cut short, so that each row stays on one line."""


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""
    start: int | None = None
    """The first line's number, if lines are to be numbered."""
    mark: int | None = None
    labels: Sequence[str] = ()
    """What to show in place of each line's number."""
    exact: bool = False
    """Whether it is there to be copied, so that no format may wrap or indent it, or lose a tab."""
    whole_in: str = ""
    """The command that shows all of it, if a short report may give only its end."""

    def lines(self) -> list[tuple[str, str, bool]]:
        """Each line's gutter, its text, and whether it is the marked one."""
        texts = (clean(self.text) if self.exact else clean(self.text).expandtabs(4)).split("\n")
        if self.start is None:
            return [("", text, False) for text in texts]
        width = len(str(self.start + len(texts)))
        labels = dict(enumerate(self.labels, self.start))
        return [
            (
                f"{'>' if n == self.mark else ' '} {labels.get(n, n):>{width}} | ",
                text,
                n == self.mark,
            )
            for n, text in enumerate(texts, self.start)
        ]


Block = Heading | Paragraph | Fields | Bullets | Table | Code


def clean(text: str) -> str:
    """The text with its secrets masked, and whatever a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], mask(text).replace("\r\n", "\n"))


def for_logs(text: str) -> str:
    """CI systems obey a log line that starts with `::`, or holds `##[` or `##vso[`."""
    return re.sub(r"(?m)^([^\S\n]*:)(?=:)|(##)(?=\w*\[)", r"\1\2 ", text)


def for_margin(text: str) -> str:
    """A terminal's margin is where the verdict stands, so no other line there may read like it."""
    return re.sub(r"(?m)^(?=APPROVED\b)", "  ", text)


def can_be_copied(text: str) -> bool:
    """Whether every format can show it unchanged. Markdown breaks up a long run of backticks."""
    return for_margin(for_logs(clean(text))) == text and "`" * 100 not in text


def one_line(text: str) -> str:
    return " ".join(clean(text).split())


def spans(line: Line) -> list[Span]:
    """Cleaned, and without empty ones."""
    parts = [
        Span(p) if isinstance(p, str) else p for p in (line if isinstance(line, list) else [line])
    ]
    return [Span(clean(part.text), part.style) for part in parts if part.text]
