"""What a turn gives an agent, and what it gets back."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from moot_orchestrator.config.schema import AgentConfig
from moot_orchestrator.records import Environment, Failure, Question, Usage
from moot_sandbox.interface import Backend
from moot_worker.agents.reads import Read
from moot_worker.environments.workspace import Workspace
from moot_worker.gateway.endpoints import Endpoint
from moot_worker.gateway.limits import TurnLimits

VERIFY = "verify"
"""The role in which a program gets a throwaway copy, and not a read-only tree."""
NO_NET = "--no-net allows only an agent whose base_url is on this machine"
TOOLS_FAILED = "every tool call failed, so the model saw nothing"


@dataclass(frozen=True)
class Task:
    """One turn's work."""

    question: Question
    prompt: str
    """The question's prompt, the reply's schema and, on a retry, what was wrong."""
    schema: dict[str, Any]
    agent: AgentConfig
    keys: Mapping[str, str]
    """The environment and keys.env. None of it may enter the sandbox."""
    backend: Backend
    workdir: Path | None
    """A shared checkout, or a copy if the question is writable. None: the prompt alone."""
    deadline: float
    """When the turn must end, as a `time.monotonic` value."""
    stop: threading.Event
    no_net: bool = False
    may_relay: bool = True
    """Whether `allow` lets Ollama pass this agent's model on to its cloud."""
    limits: TurnLimits = field(default_factory=TurnLimits)
    """Ask it before each request to the model."""
    last_failure: Failure | None = None
    """On a retry, why the turn before it failed."""
    environment: Environment | None = None
    workspace: Workspace | None = None
    """The place for a program's commands. None: the workdir."""
    open_tree: Callable[[bool, float], AbstractContextManager[Workspace]] | None = None
    """The built-in agent's way to such a place, given whether it wants the base, and how many
    seconds it can wait for a set-up. None: the workdir."""

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    def place(self, mounts: Sequence[Path]) -> Workspace:
        """Where the commands of an agent with these mounts run."""
        if self.workspace:
            return self.workspace.for_mounts(mounts)
        return Workspace(self.workdir, self.question.writable)


@dataclass(frozen=True)
class Output:
    """An agent's final message, not yet validated. A failed turn still has usage and transcript."""

    text: str = ""
    transcript: str = ""
    usage: Usage = field(default_factory=Usage.measured)
    failure: Failure | None = None
    detail: str = ""
    """Why the turn failed, with the remedy. After a success, a note for the user."""
    reads: frozenset[Read] | None = None
    """All that the agent saw of the repository. None: it may have seen anything."""
    asides: tuple[str, ...] = ()
    """All else that the model wrote: its earlier messages, and the arguments of its tool calls."""
    draft: str = ""
    """An answer that the model was asked to restate."""
    tools_worked: bool | None = None
    """Whether any tool call succeeded. None: it made none, or that is not known."""

    def __post_init__(self) -> None:
        # An agent's JSON can hold half a surrogate pair, which no store could write.
        for name in ("text", "transcript", "detail", "draft"):
            object.__setattr__(self, name, getattr(self, name).encode(errors="replace").decode())

    @classmethod
    def unconfigured(cls, detail: str) -> "Output":
        return cls(usage=Usage(), failure="unconfigured", detail=detail)

    def explained(self, endpoint: Endpoint) -> "Output":
        """Add a failure's remedy, and remove the key, which some servers repeat in errors."""
        remedy = endpoint.remedy(self.failure, self.detail)
        detail = endpoint.hide(f"{self.detail.rstrip('.')}; {remedy}" if remedy else self.detail)
        return replace(self, detail=detail, transcript=endpoint.hide(self.transcript))


def runs_commands(agent: AgentConfig) -> bool:
    """A program that holds a login gets no shell, since a command could read the token."""
    return agent.auth == "key" and agent.kind not in ("acp", "analyser")


class Agent(Protocol):
    """What the module of an agent kind defines. `AGENT_KINDS` in config/schema.py names it."""

    def problem(self, agent: AgentConfig, keys: Mapping[str, str]) -> str:
        """Why this agent cannot run here, with the remedy; empty if it can. Must be quick."""

    def answer(self, task: Task) -> Output: ...
