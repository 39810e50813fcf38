"""Putting a project's guidance into a prompt, and saying in the report what was used."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from moot_orchestrator.changes.guidance import Guidance
from moot_orchestrator.changes.render import BYTES_PER_TOKEN, listed
from moot_orchestrator.config import catalogue
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import Seat

prompt = Prompts(__file__)
GUIDANCE_BYTES = 40_000
FULL_WINDOW = 128_000
"""A model with a smaller window, in tokens, gets less in proportion."""
FRAME_BYTES = 30 * BYTES_PER_TOKEN
"""What a fence and the notice of a cut take."""
LEAST_BYTES = 200
"""Less than this of a file says nothing."""
LISTED = 40


def share(seats: Iterable[Seat]) -> float:
    """How much of a full briefing fits the smallest window among these seats, up to 1."""
    agents = [seat.agent for seat in seats if not seat.agent.problem]
    windows = (
        agent.context_tokens
        or (catalogue.window(agent.listed_model) if agent.kind == "api" else None)
        for agent in agents
    )
    return min([FULL_WINDOW, *filter(None, windows)]) / FULL_WINDOW


def cut(text: str, size: int) -> str:
    """The first `size` bytes. Tokens follow bytes more closely than they do characters."""
    kept = text.encode()[:size].decode(errors="ignore")
    return text if kept == text else f"{kept}\n[{len(text) - len(kept):,} more characters]"


def fitted(texts: Mapping[str, str], size: int) -> dict[str, str]:
    """The texts in about `size` bytes. Short ones stay whole, and long ones share the rest."""
    sizes = {name: len(text.encode()) for name, text in texts.items()}
    names, least = [], 0
    for name in texts:
        least += FRAME_BYTES + len(name) + min(sizes[name], LEAST_BYTES)
        if least <= size:
            names.append(name)
    left = size - sum(FRAME_BYTES + len(name) for name in names)
    kept = {}
    for done, name in enumerate(sorted(names, key=sizes.__getitem__)):
        allowed = min(sizes[name], left // (len(names) - done))
        kept[name] = cut(texts[name], allowed)
        left -= allowed
    return {name: kept[name] for name in names}


def fenced(texts: Mapping[str, str]) -> str:
    return "\n\n".join(fence("guidance", f"{name}\n\n{text}") for name, text in texts.items())


def section(texts: Mapping[str, str]) -> str:
    return prompt("guidance", files=fenced(texts)) if texts else ""


def notes(found: Guidance, source: str) -> tuple[str, ...]:
    said = []
    if found.texts:
        said.append(f"Guidance from {source}: {listed(list(found.texts), LISTED)}.")
    if problems := found.problems:
        more = f"; and {len(problems) - LISTED:,} more" if len(problems) > LISTED else ""
        said.append(f"Guidance that could not be read: {'; '.join(problems[:LISTED])}{more}.")
    return tuple(said)


def cut_note(names: Collection[str]) -> tuple[str, ...]:
    if not names:
        return ()
    return (f"Guidance that was cut or left out to fit a prompt: {listed(sorted(names), LISTED)}.",)


def named_paths(text: str, known: Iterable[str]) -> Sequence[str]:
    """The paths that a plan or a problem names: whole, by their end, or as a traceback does."""
    words = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", text)}
    words = {word for word in words if "." in word or "/" in word}
    endings = {ending for word in words for ending in _endings(word)}
    meant = {path for path in known if path in endings or not words.isdisjoint(_endings(path))}
    # A path that is yet to be made counts too, as its folder may have rules.
    return sorted(meant | words)


def _endings(path: str) -> list[str]:
    parts = path.split("/")[-20:]
    return ["/".join(parts[start:]) for start in range(len(parts))]
