"""Putting untrusted text into a prompt."""

import functools
from pathlib import Path
from string import Template

from moot_orchestrator.records import digest

FOLDER = Path(__file__).parent / "flows" / "prompts"


def fence(label: str, text: str) -> str:
    """Mark text as data.

    The marker is the text's own hash, which the text cannot contain, and which is the same on
    every replay.
    """
    marker = f"{label.upper().replace(' ', '-')}-{digest(text)[:20]}"
    return f"<<<DATA {marker}\n{text}\nEND {marker}>>>"


@functools.cache
def _template(name: str) -> Template:
    return Template((FOLDER / f"{name}.md").read_text("utf-8"))


def prompt(name: str, /, **values: object) -> str:
    """A bundled prompt, with its `$placeholders` filled in."""
    return _template(name).substitute(values).strip()
