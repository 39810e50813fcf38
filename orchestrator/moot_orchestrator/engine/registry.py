"""Finding a flow by its name. Code never travels with a run."""

import importlib
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from moot_orchestrator.errors import ConfigError

BUILT_IN = {
    name: f"moot_orchestrator.flows.{name}:{name}"
    for name in ("changeset", "fix", "plan", "diagnose", "decide", "panel")
}


@dataclass(frozen=True)
class Flow:
    """A function of one annotated argument, which is stored as JSON."""

    function: Callable[[Any], object]

    def call(self, input: str) -> object:
        hints = typing.get_type_hints(self.function)
        annotation = next((hint for name, hint in hints.items() if name != "return"), Any)
        return self.function(TypeAdapter(annotation).validate_json(input))


def names() -> list[str]:
    """The flows that a worker on this machine can advance."""
    return list(BUILT_IN)


def load(name: str) -> Flow:
    if name not in BUILT_IN:
        raise ConfigError(f"No flow is named {name!r}; there are: {', '.join(names())}.")
    module, _, function = BUILT_IN[name].partition(":")
    return Flow(getattr(importlib.import_module(module), function))
