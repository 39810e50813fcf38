"""From what an agent printed to a validated reply."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from moot_orchestrator.engine.replies import loose_json
from moot_orchestrator.engine.replies.loose_json import (
    FoundJson,
    Repeated,
    ScannedReply,
    UnsearchableText,
    objects,
)
from moot_orchestrator.masking import mask, opening
from moot_orchestrator.records import Failure

T = TypeVar("T", bound=BaseModel)
Context = Mapping[str, Any] | None

_ECHO_WORDS = 40
_CALL_MARKUP = re.compile(r"(?m)^ *+(<tool_call>|<function=|<invoke |\[TOOL_CALLS\])")
_FENCE = re.compile(r"(?:```|~~~)(?:json[c5]?\b)?", re.I)
_WORD = re.compile(r"\w|[^\s!-~]")
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)\\++(["'])""")
_PIECE = re.compile(r"\{[^{]*+")
_MAX_GUESSES, _MAX_GUESSED = 20, 2000
"""How many broken objects of one text to repair, and how much of each: repairing is slow."""
_MAX_REMARK = 2000
_QUOTED = "the JSON object is only quoted, or part of the reasoning; reply with the object alone"


class BadReply(Exception):
    """The message goes back to the agent as the reason to try again."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(reason)
        self.failure = failure


class PrintedCall(BadReply):
    def __init__(self) -> None:
        super().__init__(
            "invalid",
            "the model printed a tool call as text, so no tool ran; give the server a chat "
            "template with tool calls, or set max_tool_calls = 0",
        )


class Pooled(BaseModel):
    """A reply that lists items, of which none may be lost wherever in the text it stands."""

    item_keys: ClassVar[tuple[str, ...]]
    """Keys by which an item is known in text that cannot be read. The first holds its words."""

    @classmethod
    def holds_item(cls, value: Any) -> bool:
        """Whether this JSON value has an item that can be understood."""
        raise NotImplementedError

    @classmethod
    def pool(cls, values: Iterable[Any]) -> dict[str, Any]:
        """One reply with the items of all these JSON values."""
        raise NotImplementedError

    @classmethod
    def unasked(cls, value: Any) -> Any:
        """What a JSON value without items says that the reply has no place for."""
        raise NotImplementedError


def parse(
    text: str,
    model: type[T],
    prompt: str,
    context: Context = None,
    earlier: Iterable[str] = (),
    question: str = "",
) -> tuple[T, dict[str, Any]]:
    """The reply, and the JSON that it was validated from.

    `earlier` holds all else that the agent wrote in this step: a silent reply undoes no item there.
    `question` is the prompt without the reason for a retry, which quotes the agent's own words.
    """
    required, wanted = _required(model), _wanted(model)
    scanned = _read(text, prompt, wanted)
    _check_whole(scanned, model, wanted)
    answers = [
        value
        for found in scanned.values
        if found.meant
        for value in (found.value if isinstance(found.value, list) else [found.value])
        if isinstance(value, dict) and value.keys() >= set(required)
    ]
    if issubclass(model, Pooled):
        own_values = (found.value for found in scanned.values if not (found.draft or found.copied))
        if not any(map(model.holds_item, own_values)):
            _first(answers, scanned, model, context)
        texts = [text.replace(prompt.strip(), ""), *earlier]
        return _validated(
            model.pool(_all_written(texts, model, question or prompt)), model, context
        )
    reply, value = _first(answers, scanned, model, context)
    differ = any(_validated(other, model, context)[0] != reply for other in answers[1:])
    if differ or _contradicted(value, scanned.values, model, context):
        raise BadReply("invalid", "the reply holds JSON objects that differ; give exactly one")
    return reply, value


def salvage(texts: Iterable[str], model: type[BaseModel], prompt: str) -> dict[str, Any] | None:
    """The items that an agent wrote in a step that failed, as a reply. None if there are none."""
    if not issubclass(model, Pooled):
        return None
    values = _all_written(texts, model, prompt)
    try:
        return _validated(model.pool(values), model, None)[1] if model.holds_item(values) else None
    except BadReply:  # A model that loops has written more items than a reply may hold.
        return None


def remarks(text: str, model: type[BaseModel], prompt: str) -> str:
    """What an answer that lists no item says instead. It may object, but only its author knows."""
    if not issubclass(model, Pooled):
        return ""
    try:
        scanned = _read(text, prompt, _wanted(model))
    except BadReply:
        return ""
    values = [found for found in scanned.values if scanned.cut or not found.draft]
    if any(model.holds_item(found.value) for found in values if not found.copied):
        return ""
    prose = _FENCE.sub(" ", scanned.prose)
    said = [prose] if _WORD.search(prose) else []
    unasked = (model.unasked(found.value) for found in values)
    said += [_source(value).decode() for value in unasked if value]
    words, half = " ".join(mask(" ".join(said)).split()), _MAX_REMARK // 2
    return words if len(words) <= _MAX_REMARK else f"{words[:half]} … {words[-half:]}"


def _all_written(texts: Iterable[str], model: type[Pooled], prompt: str) -> list[Any]:
    return [value for text in texts for value in _written(text, model, prompt)]


def _written(text: str, model: type[Pooled], prompt: str) -> Iterator[Any]:
    """Every JSON value in a text, also one that is broken, escaped or inside another's string."""
    wanted, echo = _wanted(model), _echoes(text, prompt)
    try:
        scanned = loose_json.read(text, prompt, wanted)
        values = [found.value for found in scanned.values if not (echo and found.copied)]
        prose = scanned.prose
    except UnsearchableText:
        values, prose = [], text
    yield from values
    for inner in loose_json.strings(values):
        # A finding's `quote` may be reviewed code that looks like a finding.
        if wanted.search(_ESCAPED_QUOTE.sub(r"\1", inner)) and not loose_json.is_copy(
            inner, prompt
        ):
            yield from _written(inner, model, prompt)
    plain = _ESCAPED_QUOTE.sub(r"\1", prose)
    if not echo and len(wanted.findall(plain)) > len(wanted.findall(prose)):
        yield from _written(plain, model, prompt)
        return
    keyed = (piece[0] for piece in _PIECE.finditer(prose) if wanted.search(piece[0]))
    broken = (piece for piece in keyed if not (echo and loose_json.is_copy(piece, prompt)))
    key = model.item_keys[0]
    for count, piece in enumerate(broken):
        guess = loose_json.guessed(piece[:_MAX_GUESSED]) if count < _MAX_GUESSES else None
        if model.holds_item(guess):
            yield guess
        elif re.search(rf"""\b{key}["']?\s*+:\s*+["'][^"']""", piece, re.I):
            yield {key: piece}


def _wanted(model: type[BaseModel]) -> re.Pattern[str]:
    return _key_pattern(
        [*_required(model), *(model.item_keys if issubclass(model, Pooled) else ())]
    )


@functools.cache
def _required(model: type[BaseModel]) -> tuple[str, ...]:
    schema = model.model_json_schema()
    if "$ref" in schema:  # A model that refers to itself.
        schema = schema["$defs"][schema["$ref"].rpartition("/")[2]]
    return tuple(schema.get("required", ()))


def _key_pattern(keys: Sequence[str]) -> re.Pattern[str]:
    key = "|".join(map(re.escape, keys)) or r"\w++"
    return re.compile(rf"""(?:["'](?:{key})["']|\{{\s*+(?:{key}))\s*+:(\s*+\[\s*+\])?""", re.I)


def _read(text: str, prompt: str, wanted: re.Pattern[str]) -> ScannedReply:
    if not text.strip():
        raise BadReply("blank", "the reply is blank")
    # The prompt quotes reviewed code, which can hold an object that looks like an approval.
    text = text.rpartition(prompt.strip())[2]
    if not text.strip() or _echoes(text, prompt):
        raise BadReply("invalid", "the reply is an echo of the prompt")
    try:
        return loose_json.read(text, prompt, wanted)
    except UnsearchableText as error:
        raise BadReply("invalid", str(error)) from None


def _echoes(text: str, prompt: str) -> bool:
    """Whether the text holds the prompt's first words, however it wraps or quotes them."""
    first = [word[0] for word in itertools.islice(re.finditer(r"\w+", prompt), _ECHO_WORDS)]
    return len(first) == _ECHO_WORDS and bool(re.search(r"\W++".join(first), text))


def _check_whole(scanned: ScannedReply, model: type[BaseModel], wanted: re.Pattern[str]) -> None:
    """Refuse a reply that is cut off, partly unreadable, an error message or a tool call."""
    if _CALL_MARKUP.search(scanned.prose):
        raise PrintedCall
    for value in (found.value for found in scanned.values if found.meant):
        fields = value if isinstance(value, dict) else {}
        if not fields.keys() & model.model_fields.keys() and _is_call(value):
            raise PrintedCall
        if (error := fields.get("error")) and "error" not in model.model_fields:
            raise BadReply("invalid", f"the reply is an error message: {opening(str(error), 200)}")
    unread = next((key for key in wanted.finditer(scanned.prose) if not key[1]), None)
    if scanned.cut or (unread and scanned.unclosed):
        raise BadReply("cut_off", "the reply is cut off before its JSON object is complete")
    if unread:
        near = opening(scanned.prose[unread.start() :], 200)
        raise BadReply("invalid", f"the reply is not valid JSON, from {near!r} on")


def _is_call(value: Any) -> bool:
    return any(
        isinstance(part.get("name"), str) and ("arguments" in part or "parameters" in part)
        for part in objects(value)
    )


def _first(
    answers: Sequence[dict[str, Any]], scanned: ScannedReply, model: type[T], context: Context
) -> tuple[T, dict[str, Any]]:
    """The first answer, validated. If there is none, the error says what was found instead."""
    meant = [p.value for p in scanned.values if p.meant and isinstance(p.value, dict)]
    if answers or meant:
        return _validated(answers[0] if answers else meant[-1], model, context)
    if any(not found.meant for found in scanned.values):
        raise BadReply("invalid", _QUOTED)
    raise BadReply(
        "invalid", f"the reply holds no JSON object: {opening(scanned.prose.strip(), 200)!r}"
    )


def _validated(value: dict[str, Any], model: type[T], context: Context) -> tuple[T, dict[str, Any]]:
    if any(isinstance(item, Repeated) for part in objects(value) for item in part.values()):
        raise BadReply("invalid", "an object gives one key two values")
    if "error" not in model.model_fields:  # Structured output offers it to every reply.
        value = {key: item for key, item in value.items() if key != "error"}
    source = _source(value)
    try:
        stored = from_json(source, allow_inf_nan=False)
        return model.model_validate_json(source, context=context), stored
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'reply'}: {problem['msg']}"
            for problem in error.errors()[:8]
        ]
        raise BadReply("invalid", "; ".join(problems)) from None
    except ValueError as error:
        raise BadReply("invalid", f"the reply is not valid JSON: {error}") from None


def _contradicted(
    answer: dict[str, Any], values: Sequence[FoundJson], model: type[BaseModel], context: Context
) -> bool:
    """Whether a draft, a quotation or part of an answer decides a required field otherwise."""
    required = _required(model)
    for found in values:
        value = found.value
        if isinstance(value, dict) and value.keys() >= set(required):
            # Its own fields may hold objects of its own shape.
            extra = [item for key, item in value.items() if key not in model.model_fields]
            others = [value, *objects(extra)]
        else:
            others = list(objects(value))
        for other, key in itertools.product(others, required):
            given = other.get(key, answer[key])
            for choice in given if isinstance(given, Repeated) else [given]:
                differs = _decision(choice) != _decision(answer[key])
                if differs and _fits(key, choice, model, context):
                    return True
    return False


def _decision(value: object) -> object:
    """The part of a value that is a decision, such as a single word, and not just wording."""
    if isinstance(value, str):
        return "" if len(value.split()) > 1 else value.strip().lower()
    return bool(value) if isinstance(value, list | dict) else value


def _fits(key: str, value: object, model: type[BaseModel], context: Context) -> bool:
    """Whether the value is valid for the field. Quoted code such as `{"status": 404}` is not."""
    try:
        model.model_validate_json(_source({key: value}), context=context)
    except ValidationError as error:
        return all(problem["loc"][:1] != (key,) for problem in error.errors())
    except LookupError:  # A validator that counts on the fields before its own.
        pass
    return True


def _source(value: object) -> bytes:
    # JSON can hold half a surrogate pair, which no store could write.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
