"""The built-in agent. It calls its model from the worker; its tools run in the sandbox."""

import importlib
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from moot_orchestrator.config import catalogue
from moot_orchestrator.config.providers import PLATFORMS
from moot_orchestrator.config.schema import AgentConfig
from moot_orchestrator.masking import opening
from moot_orchestrator.records import Usage
from moot_worker import guidance
from moot_worker.agents.base import NO_NET, Output, Task
from moot_worker.agents.builtin.tools import toolbox
from moot_worker.gateway.endpoints import NEEDS_RESPONSES, Endpoint, endpoint_of
from moot_worker.gateway.limits import Halted

# Threads that import one package by different routes can meet its modules half-initialised.
_importing = threading.Lock()


def problem(agent: AgentConfig, keys: Mapping[str, str]) -> str:
    if agent.auth == "login":
        return 'the built-in agent has no login; remove auth = "login" and set a key'
    return endpoint_of(agent, keys).problem


def answer(task: Task) -> Output:
    endpoint = endpoint_of(task.agent, task.keys)
    if task.no_net and not endpoint.local:
        return Output.unconfigured(NO_NET)
    if endpoint.problem:
        return Output.unconfigured(endpoint.problem)
    output = _converse(task, endpoint)
    may_switch = not endpoint.api and (endpoint.custom or endpoint.provider == "azure")
    if may_switch and output.failure == "rejected" and NEEDS_RESPONSES in output.detail:
        again = _converse(task, replace(endpoint, api="responses"))
        output = replace(again, usage=output.usage + again.usage)
    return output.explained(endpoint)


def load_meanwhile(agent: AgentConfig, keys: Mapping[str, str]) -> None:
    """Begin to import the SDK, which takes over a second, while the caller waits for git."""
    endpoint = endpoint_of(agent, keys)
    if _module_for(endpoint) not in sys.modules and not _importing.locked():
        threading.Thread(target=_load, args=(endpoint,), name="import").start()


def _load(endpoint: Endpoint) -> None:
    with _importing, suppress(ImportError):  # The turn itself meets that error, and reports it.
        importlib.import_module(f"{__package__}.loop")
        importlib.import_module(_module_for(endpoint))


def _module_for(endpoint: Endpoint) -> str:
    """SDKs are slow to import, so only this provider's is loaded."""
    own = endpoint.provider in (*PLATFORMS, "anthropic", "google")
    return f"{__package__}.providers.{endpoint.provider if own else 'openai'}"


def _converse(task: Task, endpoint: Endpoint) -> Output:
    agent = task.agent
    listed = agent.known_model or (None if agent.base_url else agent.model)
    with ExitStack() as resources:
        with _importing:
            from moot_worker.agents.builtin import loop
            from moot_worker.agents.builtin.connection import Connection

            provider = importlib.import_module(_module_for(endpoint))
            on_ollama = endpoint.provider == "ollama"
            window = agent.context_tokens or (None if on_ollama else catalogue.window(listed))
            connection = Connection(
                endpoint, task.seconds_left, window, task.no_net, resources, task.may_relay
            )
            # A platform may wait for its server here, which must not hold up other turns.
            model = None if endpoint.provider in PLATFORMS else provider.connect(connection)
        try:
            model = model or provider.connect(connection)
        except Halted as error:
            detail = opening(endpoint.hide(str(error)), 600)
            return Output(usage=Usage(), failure=error.failure, detail=detail)
        with toolbox(task) as tools:
            note = guidance.note(task.question, tools.guidance if tools else "")
            return loop.converse(replace(task, prompt=task.prompt + note), connection, model, tools)
