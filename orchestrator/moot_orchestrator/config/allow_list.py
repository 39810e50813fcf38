"""Where the code may go: the `allow` list of a user's or a worker's configuration."""

import contextlib
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pydantic import ValidationError

from moot_orchestrator.config.providers import PROVIDER_NAMES, split_model
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Offer, Seat

YOURS = "your configuration"
WORKERS = "the worker's configuration"
OLLAMA_CLOUD = "ollama's cloud"


def restricted(offer: Offer, allow: Sequence[str] | None, where: str) -> Offer:
    """The offer, with a problem if this list does not cover it. None covers everything."""
    if allow is None or (offer.kind == "analyser" and not offer.recipient):
        return offer
    entries = _entries_for(offer)
    if {entry.lower() for entry in entries} & {entry.lower() for entry in allow}:
        return offer
    if entries:
        remedy = f"choose an allowed agent, or add {' or '.join(map(json.dumps, entries))} to it"
    else:
        remedy = "there its name means a provider that it does not use, so rename it and add that"
    problem = f"`allow` in {where} does not cover {offer.name}; {remedy}"
    return offer.but(forbidden=True, problem=problem)


def restricted_provider(offer: Offer, allow: Sequence[str] | None, where: str) -> Offer:
    """For an offer such as `openai:*`, which stays open while any of its models is allowed."""
    if allow is None:
        return offer
    provider = split_model(offer.name)[0]
    own = tuple(entry for entry in allow if entry.lower().partition(":")[0] == provider)
    return (offer if own else restricted(offer, own, where)).but(allow=own)


def _entries_for(offer: Offer) -> list[str]:
    """The entries that would cover an agent, the narrowest first."""
    provider, _, model = offer.reaches.partition(":")
    name = offer.name.lower()
    # A provider's or a model's name covers only what goes there, whatever an agent is called.
    entries = [] if name in PROVIDER_NAMES or split_model(name)[0] else [offer.name]
    if model:
        entries.append(offer.reaches)
    if provider and not is_relayed(offer.reaches):
        entries.append(provider)
    return entries


def is_relayed(model: str) -> bool:
    """Whether an Ollama server passes this model's requests on to Ollama's cloud."""
    return model.startswith("ollama:") and model.lower().endswith(("-cloud", ":cloud"))


def covers_relay(offer: Offer, allow: Sequence[str] | None) -> bool:
    """Whether the list still covers an agent whose Ollama turns out to pass its model on."""
    named = allow and [entry for entry in allow if entry.lower() != "ollama"]
    return not restricted(offer, named, YOURS).forbidden


def seats_in(request: str) -> list[Seat]:
    """Every seat in a flow's request, whichever fields that flow keeps them in."""
    seats = []

    def note(table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(table.get("agent"), dict):
            with contextlib.suppress(ValidationError):
                seats.append(Seat.model_validate(table))
        return table

    json.loads(request, object_hook=note)
    return seats


def require(seats: Iterable[Seat], offer: Callable[[str], Offer]) -> None:
    """Stop if a seat's agent is forbidden, as `offer` gives it today."""
    names = {(seat.name, agent.name): None for seat in seats for agent in _agents(seat)}
    offers = {name: offer(name) for name in {name for _, name in names}}
    if problems := [f"Seat {s}: {offers[n].problem}." for s, n in names if offers[n].forbidden]:
        raise ConfigError("\n".join([*problems, "Nothing was sent."]))


def recipients(seats: Iterable[Seat]) -> tuple[str, ...]:
    """Who gets the code if all of these seats are asked."""
    able = (agent for seat in seats for agent in _agents(seat) if not agent.problem)
    return tuple(sorted({agent.recipient for agent in able} - {""}))


def _agents(seat: Seat) -> tuple[Offer, ...]:
    return (seat.agent, *seat.spares)
