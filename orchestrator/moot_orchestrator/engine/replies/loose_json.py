"""Finding the JSON values in an agent's text, however loosely it wrote them."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 50
"""The deepest reply. Records add levels to it, and JSON deeper than 200 cannot be read back."""
MAX_VALUES = 2000
MAX_REPAIRED = 16_000
"""The most characters to repair in one text, since repairing can take quadratic time."""

_START = re.compile(r"""\{\s*+(?:["']|\w++\s*+:|/[/*])|\[\s*+\{""")
# A string opens and closes only where JSON allows one, so a stray quote cannot invert the rest.
_TOKEN = re.compile(
    r"""(?<=[{\[,:])\s*+(["'])(?:\\.|[^\\"']++|["'])*?(?:\1(?=\s*+(?:[,:}\]]|//))|\\?\Z)|[][{}]""",
    re.DOTALL,
)
_WITHIN = re.compile(r"""(?:["']\s*+:|\{\s*+\w++\s*+:|\[|[}\]]\s*+,)\s*+\Z""")
_CLOSERS = {"{": "}", "[": "]"}
_COMMENT = re.compile(r"(?<=\s)//.*")
_KEY = re.compile(r"""[{,]\s*+["'](\w++)["']\s*+:""")
_SPELLING = re.compile(r"""\\(?:u[0-9a-f]{4}|[bfnrt])|[\\"',:]|[^!-~]""")
_REASONING_START = re.compile(r"(?m)^ *+<(think|thinking|reasoning)>")
_REASONING_END = re.compile(r"""(?<![`"'])</(think|thinking|reasoning)>""")
_CODE_BEFORE = re.compile(
    r"""(?:[=(\[]|["']\s*+:|\breturn|```(?!json)\w++)\s*+\Z|(?m:^) *+(?:[>#+]|//).*+\Z""",
    re.IGNORECASE,
)
_CODE_AFTER = re.compile(r"""\s*+[,;)\]]|["']|`?+ *+[a-z]""")
_OPEN_SENTENCE = re.compile(r"\w[ `]*+\Z")
_DIFF_MARGIN = re.compile(r"(?m)^[-+|\d \t]++|[\s\\]")
_NEARBY = 200
_FILLER_WORDS = 3
"""Up to this many words around an object, as in "Here: ... Done.", are ignored."""


class UnsearchableText(Exception):
    """The text is too deep or too broken to search."""


class Repeated(list[Any]):
    """The different values that one object gave one key."""


@dataclass(frozen=True)
class JsonSpan:
    start: int
    end: int
    value: Any
    fragment: bool
    """It is part of a larger value that could not be read."""


@dataclass(frozen=True)
class Scan:
    spans: list[JsonSpan]
    unclosed: list[int]
    """Where each value starts that never ends."""
    prose: str
    """The text with every span blanked, so that positions in both are the same."""


def _scan(text: str, wanted: re.Pattern[str]) -> Scan:
    """Each outermost value that can be read. Only those that contain `wanted` are repaired."""
    spans: list[JsonSpan] = []
    unclosed: list[int] = []
    prose = []
    position = broken_until = 0
    scan_budget, repair_budget = 1_000_000 + 4 * len(text), MAX_REPAIRED
    while found := _START.search(text, position):
        start = found.start()
        end = _end(text, start)
        source = text[start:end]
        scan_budget -= len(source)
        if scan_budget < 0 or len(spans) == MAX_VALUES:
            raise UnsearchableText("the reply holds too many pieces of JSON")
        value, valid_length = _read(source)
        blank = " " * len(source)
        if value is None and end and len(source) <= repair_budget and wanted.search(source):
            repair_budget -= len(source)
            value, blank = _repaired(source)
        if value is None or end is None:
            broken_until = max(broken_until, start + valid_length)
            if end is None:
                unclosed.append(start)
            prose.append(text[position : start + 1])
            position = start + 1
        else:
            within = bool(unclosed and _WITHIN.search(text, max(start - 200, 0), start))
            spans.append(JsonSpan(start, end, value, fragment=within or end <= broken_until))
            prose += [text[position:start], blank]
            position = end
    return Scan(spans, unclosed, "".join([*prose, text[position:]]))


def objects(value: object) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, itself included."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from objects(item)


def strings(value: object) -> Iterator[str]:
    """Every string in a JSON value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from strings(item)


def guessed(source: str) -> Any:
    """What broken JSON may have meant, or None. A guess can open a finding, but is no answer."""
    import json_repair

    try:
        return json_repair.loads(source)
    except (ValueError, RecursionError):
        return None


def is_copy(text: str, prompt: str) -> bool:
    """Whether the prompt holds this text, whatever its spacing and its margin in a diff."""
    return _DIFF_MARGIN.sub("", text) in _DIFF_MARGIN.sub("", prompt)


def _end(text: str, start: int) -> int | None:
    expected = []
    for token in _TOKEN.finditer(text, start):
        if token[0] in _CLOSERS:
            expected.append(_CLOSERS[token[0]])
            if len(expected) > MAX_DEPTH:
                raise UnsearchableText(f"the reply is nested more than {MAX_DEPTH} levels deep")
        elif not token[1]:
            if token[0] != expected.pop():
                return None
            if not expected:
                return token.end()
    return None


def _read(source: str) -> tuple[Any, int]:
    """The value or None, and the number of characters that are valid JSON."""
    try:
        return json.loads(source, strict=False, object_pairs_hook=_keep_repeats), len(source)
    except json.JSONDecodeError as error:
        return None, error.pos
    except (ValueError, RecursionError):  # As for a number of 5,000 digits.
        return None, len(source)


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keep every value of a repeated key, or a second `findings` would replace the first."""
    given: dict[str, list[Any]] = {}
    for key, value in pairs:
        given.setdefault(key, []).append(value)
    return {
        key: first if all(other == first for other in others) else Repeated([first, *others])
        for key, (first, *others) in given.items()
    }


def _repaired(source: str) -> tuple[Any, str]:
    """The value, if the repair changed only its punctuation, and the source with that blanked.

    The library guesses. It reads `[...]` as an empty list, keeps the last of two equal keys, and
    can take the next finding for the rest of a string.
    """
    import json_repair

    try:
        value = json_repair.loads(source, skip_json_loads=True)
        written = json.dumps(value)
    except (ValueError, RecursionError):
        return None, source
    keys = Counter(key for part in objects(value) for key in part)
    # A comment is no part of the value, but may hold an objection or a finding.
    comments = re.sub(rf"({_COMMENT.pattern})|(?s:.)", lambda found: found[1] or " ", source)
    for meant, rest in ((source, " " * len(source)), (_COMMENT.sub("", source), comments)):
        if _content(meant) == _content(written) and Counter(_KEY.findall(meant)) <= keys:
            return value, rest
    return None, source


def _content(source: str) -> str:
    return _SPELLING.sub("", source.lower()).replace("none", "null")


@dataclass(frozen=True)
class FoundJson:
    value: Any
    draft: bool
    """It is part of the model's reasoning, or of something unreadable."""
    embedded: bool
    """It is part of some code, or in the middle of a sentence."""
    copied: bool
    """The prompt holds it too, and the reply has more to say than this."""

    @property
    def meant(self) -> bool:
        return not (self.draft or self.embedded or self.copied)


@dataclass(frozen=True)
class ScannedReply:
    values: list[FoundJson]
    prose: str
    """The text after the reasoning, with the JSON values blanked."""
    unclosed: bool
    """Some value in the prose never ends."""
    cut: bool
    """The text ends inside reasoning, or inside a value that it does not just quote."""


def read(text: str, prompt: str, wanted: re.Pattern[str]) -> ScannedReply:
    """Which JSON values in a reply the agent meant, and which it only drafted or quoted."""
    scan = _scan(text, wanted)
    ends = [tag.end() for tag in _REASONING_END.finditer(scan.prose)]
    reasoning_end = ends[-1] if ends else 0
    # A closing tag alone may be one that the reply mentions, so what precedes it is not dropped.
    begin = ends[0] if ends and _REASONING_START.match(text.lstrip()) else 0
    prose = scan.prose[reasoning_end:]
    words = itertools.islice(re.finditer(r"\b(?!json\b)\w+", prose), _FILLER_WORDS, None)
    shown = _DIFF_MARGIN.sub("", prompt) if any(words) else ""
    values = [
        FoundJson(
            span.value,
            draft=span.fragment or span.start < reasoning_end,
            embedded=_embedded(text, span),
            copied=_DIFF_MARGIN.sub("", text[span.start : span.end]) in shown,
        )
        for span in scan.spans
        if span.start >= begin
    ]
    last = max((span.end for span in scan.spans if not span.fragment), default=0)
    unclosed = [start for start in scan.unclosed if start >= reasoning_end]
    cut = (
        any(start >= last and not _CODE_BEFORE.search(_before(text, start)) for start in unclosed)
        or text.rstrip().endswith(("{", "["))
        or bool(_REASONING_START.search(prose))
    )
    return ScannedReply(values, prose, bool(unclosed), cut)


def _embedded(text: str, span: JsonSpan) -> bool:
    before, after = _before(text, span.start), text[span.end : span.end + _NEARBY]
    if _CODE_BEFORE.search(before) or _CODE_AFTER.match(after):
        return True
    in_sentence = _OPEN_SENTENCE.search(before.replace("```json", ""))
    return bool(in_sentence and re.search(r"\w", after))


def _before(text: str, position: int) -> str:
    return text[max(position - _NEARBY, 0) : position]
