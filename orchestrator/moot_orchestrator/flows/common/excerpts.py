"""Choosing the parts of long guidance that bear on a claim."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from moot_orchestrator.flows.common import guidance
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.results import Finding

prompt = Prompts(__file__)
SHORT_BYTES = 4_000
"""Guidance up to this size is given whole."""
RELATED_BYTES = 1_000
HEADINGS_BYTES = 400
PIECE_BYTES = 600
"""A longer paragraph is split between lines. A file up to this size is one piece."""
QUOTED_WORDS = 5
"""A claim cites a rule if it has so many of its words in a row."""

_HEADING = re.compile(r"#{1,6} +\S")
_ITEM = re.compile(r"([-*+]|\d+[.)]) ")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]+")


class Piece(NamedTuple):
    """A paragraph, or an item of a list."""

    file: str
    heading: str
    text: str
    stems: frozenset[str]
    phrases: frozenset[str]

    @property
    def size(self) -> int:
        return len(f"{self.heading}\n{self.text}".encode())


def for_finding(
    texts: Mapping[str, str], finding: Finding, most: int = guidance.GUIDANCE_BYTES
) -> tuple[str, Mapping[str, str]]:
    """The prompt's section, and the whole texts if it leaves something out."""
    if sum(len(text.encode()) for text in texts.values()) <= min(SHORT_BYTES, most):
        return guidance.section(texts), {}
    pieces = [piece for name, text in texts.items() for piece in _pieces(name, text)]
    said = "\n".join(f"{c.file} {c.claim} {c.failure} {c.fix} {c.quote}" for c in finding.claims)
    kept = _chosen(pieces, _words(said), most)
    shown: dict[str, list[str]] = {}
    for piece in (pieces[at] for at in sorted(kept)):
        lines = shown.setdefault(piece.file, [])
        lines += [piece.text] if piece.heading in ("", *lines) else [piece.heading, piece.text]
    left: dict[str, dict[str, None]] = {}
    for piece in (piece for at, piece in enumerate(pieces) if at not in kept):
        left.setdefault(piece.file, {})[piece.heading.lstrip("# ") or "(no heading)"] = None
    rows = "\n".join(f"{name}: {'; '.join(headings)}" for name, headings in left.items())
    section = prompt(
        "excerpts",
        files=guidance.fenced({name: "\n".join(lines) for name, lines in shown.items()}),
        headings=fence("headings", guidance.cut(rows, HEADINGS_BYTES)),
    )
    return section, texts


def _chosen(pieces: Sequence[Piece], words: Sequence[str], most: int) -> set[int]:
    """What the claim cites, in `most` bytes; then what has most of its rarer words."""
    stems, phrases = _stems(words), _phrases(words)
    counts = Counter(stem for piece in pieces for stem in piece.stems & stems)
    scores = [
        # fsum, since a set's order differs between replays and must not move the rounding.
        math.fsum(math.log(len(pieces) / counts[stem]) for stem in piece.stems & stems)
        for piece in pieces
    ]
    kept, room = set(), RELATED_BYTES
    for at in sorted(range(len(pieces)), key=lambda at: -scores[at]):
        piece = pieces[at]
        cited = not piece.phrases.isdisjoint(phrases)
        if piece.size <= most and (cited or (scores[at] and piece.size <= room)):
            kept.add(at)
            most -= piece.size
            room -= 0 if cited else piece.size
    return kept


@functools.lru_cache(maxsize=32)
def _pieces(name: str, text: str) -> tuple[Piece, ...]:
    short = len(text.encode()) <= PIECE_BYTES
    return tuple(
        Piece(name, heading, part, _stems(_words(f"{heading} {part}")), _phrases(_words(part)))
        for heading, part in ([("", text)] if short else _paragraphs(text))
    )


def _paragraphs(text: str) -> Iterator[tuple[str, str]]:
    heading, in_code = "", False
    lines: list[str] = []
    for line in text.splitlines():
        titled = not in_code and _HEADING.match(line)
        ends = titled or (not in_code and (not line.strip() or _ITEM.match(line)))
        if lines and (ends or sum(map(len, lines)) > PIECE_BYTES):
            yield heading, "\n".join(lines)
            lines = []
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        if titled:
            heading = line
        elif line.strip():
            lines.append(line)
    if lines:
        yield heading, "\n".join(lines)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _stems(words: Sequence[str]) -> frozenset[str]:
    return frozenset(word.removesuffix("s")[:5] for word in words if len(word) > 2)


def _phrases(words: Sequence[str]) -> frozenset[str]:
    starts = range(len(words) - QUOTED_WORDS + 1)
    return frozenset(" ".join(words[at : at + QUOTED_WORDS]) for at in starts)
