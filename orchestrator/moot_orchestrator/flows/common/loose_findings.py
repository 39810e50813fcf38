"""Reading findings out of JSON that does not fit the schema, so that none is lost."""

import json
import re
from collections.abc import Iterator
from typing import Any

from moot_orchestrator.engine.replies.loose_json import Repeated
from moot_orchestrator.flows.common.fields import MAX_TEXT
from moot_orchestrator.records import Severity

# Where a word could mean either of two severities, it is the higher: a verifier can lower it.
_WORDS: dict[Severity, str] = {
    "critical": "critical blocker blocking fatal severe p0",
    "major": "major high important serious error medium moderate p1 p2",
    "minor": "minor low warning p3",
    "nit": "nit nitpick trivial info informational note style suggestion",
}
_UNRATED = "The reviewer gave no known severity, so this counts as critical until it is rated."
MAX_CODE = 100_000
_UNUSABLE = f"echo 'A proof must be one string of at most {MAX_CODE:,} characters.'; exit 126"

_LISTS = {"findings", "issues", "defects", "bugs", "problems"}
_NAMES = {
    "claim": (
        "claim",
        "description",
        "message",
        "issue",
        "problem",
        "summary",
        "title",
        "body",
        "comment",
    ),
    "file": ("file", "path", "filename", "file_path"),
    "line": ("line", "lines", "line_number", "start_line"),
    "severity": ("severity", "priority", "level"),
    "failure": ("failure",),
    "fix": ("fix", "suggestion"),
    "quote": ("quote",),
}


def items(value: Any, listed: bool = False) -> Iterator[Any]:
    """Every item of a list of findings, and any other object that looks like a finding."""
    if isinstance(value, list):
        for item in value:
            yield from items(item, listed)
    elif isinstance(value, dict):
        if value.get("type") == "array" and "items" in value:  # The schema, repeated back.
            yield from items(list(value.values()))
            return
        own = _looks_like_finding(value) or (listed and understood(value))
        nested = all(isinstance(inner, list | dict) for inner in value.values())
        groups = listed and nested and not own  # As in {"a.py": [...]}, or {"critical": [...]}.
        if own or (listed and not groups and not any(map(_is_list_name, value))):
            yield value
        for key, inner in value.items():
            is_list = _is_list_name(key) and (key == "findings" or isinstance(inner, list | dict))
            yield from items(inner, is_list or groups)
    elif listed and value:
        yield value


def understood(item: Any) -> bool:
    return isinstance(item, dict) and any(
        isinstance(claim, str) and re.search(r"\w", claim)
        for claim in _each(_fields(item).get("claim"))
    )


def findings(item: Any) -> Iterator[dict[str, Any]]:
    """The item in the schema's form: several, if it repeats a key as run-together objects do."""
    fields = _fields(item) if isinstance(item, dict) else {}
    if not understood(item):
        fields["claim"] = f"The reviewer reported this, in no known form: {as_text(item)}"
    given = {name: [as_text(one) for one in _each(fields.get(name))] for name in _NAMES}
    own = item if isinstance(item, dict) else {}
    extras = {"proof": as_script(own.get("proof")), "patch": as_code(own.get("patch"))}
    fullest = max(given["claim"], key=len)
    for index in range(max(map(len, given.values()))):
        finding = {name: texts[min(index, len(texts) - 1)] for name, texts in given.items()}
        finding["claim"] = finding["claim"] or fullest
        severity = severity_in(finding["severity"])
        if not severity:
            finding["failure"] = as_text(f"{finding['failure']}\n{_UNRATED}")
        line = re.search(r"\d{1,9}", finding["line"])
        finding |= {name: code for name, code in extras.items() if code}
        yield finding | {"line": int(line[0]) if line else 0, "severity": severity or "critical"}


def severity_in(text: str) -> Severity | None:
    """The highest severity that a text such as "Minor (style)" names."""
    words = set(re.findall(r"\w+", text.lower()))
    return next((name for name, known in _WORDS.items() if words & set(known.split())), None)


def as_text(value: object) -> str:
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    return value.strip()[:MAX_TEXT]


def says_none(text: str) -> bool:
    """As in "None. The proof shows the claim."."""
    return bool(re.match(r"(?i)\s*(null|none|n/a|no|false|not void|valid)\s*([.,;:]|$)", text))


def as_code(value: object) -> str | None:
    """A script or a patch, without a code fence. One that is unusable must not cost the ruling."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "".join(line.removesuffix("\n") + "\n" for line in value)
    if not isinstance(value, str) or not value.strip() or len(value) > MAX_CODE or "\0" in value:
        return None
    fenced = re.fullmatch(r"\s*```\w*\n(.*\n)```\s*", value, re.DOTALL)
    return fenced[1] if fenced else value


def as_script(value: object) -> str | None:
    """One that cannot be used was offered all the same, and shows nothing."""
    text = as_text(value or "")
    if not text or (says_none(text) and "\n" not in text):
        return None
    return as_code(value) or _UNUSABLE


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    plain = {key.strip().lower(): value for key, value in item.items() if value not in (None, "")}
    named = {field: [plain[n] for n in names if n in plain] for field, names in _NAMES.items()}
    return {field: values[0] for field, values in named.items() if values}


def _looks_like_finding(value: dict[str, Any]) -> bool:
    """Stricter than inside a list, because a reply also quotes the objects of reviewed code."""
    has = _fields(value).keys()
    placed = has >= {"file", "line"} or has >= {"file", "severity"}
    if understood(value):
        return placed or "claim" in map(str.lower, value) or "severity" in map(str.lower, value)
    return placed and isinstance(_fields(value).get("severity"), str)


def _is_list_name(key: str) -> bool:
    return key.strip().lower().rpartition("_")[2] in _LISTS


def _each(value: object) -> list[Any]:
    return value if isinstance(value, Repeated) else [value]
