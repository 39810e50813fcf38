"""This machine's agents, keys and sandbox. A run names an agent; only the host defines one."""

import contextlib
import functools
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from moot_orchestrator.config import allow_list
from moot_orchestrator.config.providers import PLATFORMS, PROVIDER_NAMES, PROVIDERS, split_model
from moot_orchestrator.config.schema import AgentConfig, Config
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Offer, Question, digest
from moot_sandbox.backends import select
from moot_sandbox.interface import Backend, SandboxError
from moot_worker import agents
from moot_worker.agents.base import Output, Task
from moot_worker.gateway.endpoints import Endpoint, endpoint_of

RUFF = AgentConfig(kind="analyser")


class Host:
    def __init__(self, config: Config, keys: Mapping[str, str], *, shared: bool = False) -> None:
        """A `shared` host serves other people's runs, as a cluster's worker does."""
        self.config = config
        self.keys = keys
        self.shared = shared
        self._whose = allow_list.WORKERS if shared else allow_list.YOURS
        self._agents = {"ruff": RUFF} | config.agents
        self._probing = threading.Lock()

    @property
    def backend(self) -> Backend:
        with self._probing:
            return self._sandbox[0]

    @property
    def runs_scripts(self) -> bool:
        """A model's script never runs on the host, not even with `--sandbox none`."""
        return self.backend.name != "none"

    @functools.cached_property
    def _sandbox(self) -> tuple[Backend, str]:
        """The backend and, if no sandbox works and it fell back to `none`, the reason."""
        wanted = self.config.sandbox
        try:
            return select(
                wanted.backend,
                image=wanted.image,
                memory_mb=wanted.memory_mb,
                processes=wanted.processes,
            ), ""
        except SandboxError as error:
            if wanted.backend != "auto":
                raise ConfigError(str(error)) from error
            why = f"{error}\nTo run agents with no isolation, pass --sandbox none."
            if self.shared:
                raise ConfigError(why) from error
            return select("none"), why

    def agent(self, name: str) -> AgentConfig | None:
        """A configured agent, or any model of a known provider."""
        if name in self._agents:
            return self._agents[name]
        return AgentConfig(model=name) if split_model(name)[0] else None

    def offers(self) -> list[Offer]:
        wildcards = [
            allow_list.restricted_provider(self._offer(f"{name}:*"), self.config.allow, self._whose)
            for name in PROVIDER_NAMES
        ]
        return [*map(self.offer, self._agents), *wildcards]

    def offer(self, name: str) -> Offer:
        """Each step's agent is looked up here, so this host's `allow` holds for any submitter."""
        return allow_list.restricted(self._offer(name), self.config.allow, self._whose)

    def _offer(self, name: str) -> Offer:
        agent = self.agent(name)
        if agent is None:
            return Offer(name=name, problem=f"no agent is named {name!r}; define [agents.{name}]")
        vendor, provider = agents.describe(agent)
        endpoint = endpoint_of(agent, self.keys)
        return Offer(
            name=name,
            kind=agent.kind,
            model=agent.model,
            vendor=vendor,
            provider=provider,
            queue=name if name in self._agents else f"{split_model(name)[0]}:*",
            definition=self._definition(agent),
            sandbox=self.backend.name,
            context_tokens=agents.window(agent),
            problem=self._withheld(name, endpoint) or self._problem(agent),
            remote=bool(endpoint.url or endpoint.provider) and not endpoint.local,
            price=agent.price,
            login=agent.auth == "login",
            known_model=agent.known_model,
            recipient=_recipient(name, agent, endpoint),
            reaches=f"{endpoint.provider}:{endpoint.model}" if _bound(agent, endpoint) else "",
            suffixes=agents.suffixes(agent),
        )

    def capped(self, question: Question) -> tuple[Question, tuple[str, ...]]:
        """On a shared host, a seat cannot hold a slot without end. Also says what was cut."""
        seat, most, notes = question.seat, self.config.cluster, []
        if not self.shared:
            return question, ()
        if not seat.timeout <= most.max_timeout:
            seat = seat.but(timeout=most.max_timeout)
            notes.append(f"The cluster's max_timeout ends a turn after {most.max_timeout:g} s.")
        if seat.retries > most.max_retries:
            notes.append(f"The cluster's max_retries holds a seat's retries to {most.max_retries}.")
        seat = seat.but(retries=min(max(seat.retries, 0), most.max_retries))
        return question.but(seat=seat), tuple(notes)

    def answer(self, task: Task) -> Output:
        return agents.load(task.agent.kind).answer(task)

    def _withheld(self, name: str, endpoint: Endpoint) -> str:
        """A machine's cloud role or its Ollama is not lent to submitters unless it is named."""
        keyless = endpoint.provider in PLATFORMS and not endpoint.key
        if self.shared and keyless and name not in self._agents:
            return f"without a key, a worker offers only the {endpoint.provider} agents it defines"
        return ""

    def _problem(self, agent: AgentConfig) -> str:
        no_sandbox = self._sandbox[1]
        if no_sandbox and agent.kind != "api" and not agents.is_ruff(agent):
            return no_sandbox
        if self.shared and agent.auth == "login":
            return 'auth = "login" is for your own runs; give a worker an API key'
        return agents.load(agent.kind).problem(agent, self.keys)

    def _definition(self, agent: AgentConfig) -> str:
        """A hash of the agent and the files in its command, so an edited script changes it."""
        stamps = []
        for argument in filter(os.path.isabs, agent.command):
            with contextlib.suppress(OSError, ValueError):
                if Path(argument).is_file():
                    stat = Path(argument).stat()
                    stamps.append((stat.st_size, stat.st_mtime_ns))
        provider = None if agent.base_url else PROVIDERS.get(split_model(agent.model or "")[0])
        endpoint = provider.endpoint(self.keys) if provider else ""
        if (reached := endpoint_of(agent, self.keys)).provider in PLATFORMS:
            endpoint = " ".join([reached.url, reached.location.region, reached.location.project])
        # A price changes no answer, so setting one keeps the stored results.
        settings = agent.model_dump(mode="json", exclude_defaults=True, exclude={"price"})
        return digest(settings, stamps, endpoint)[:16]


def _bound(agent: AgentConfig, endpoint: Endpoint) -> bool:
    """Whether its provider is all that the agent can reach."""
    return bool(endpoint.provider) and not (endpoint.custom or agent.network)


def _recipient(name: str, agent: AgentConfig, endpoint: Endpoint) -> str:
    """It names no address, since submitters read offers, and reports get posted."""
    if agent.network:
        return f"whatever agent {name} reaches on the network"
    if endpoint.custom:
        return f"the server of agent {name}"
    if not endpoint.provider:
        return "" if agent.kind == "analyser" else f"the program of agent {name}"
    if allow_list.is_relayed(f"{endpoint.provider}:{endpoint.model}"):
        return allow_list.OLLAMA_CLOUD
    usual = PROVIDERS.get(endpoint.provider)
    if usual and endpoint.url != usual.url and agent.auth == "key":
        return f"{endpoint.provider} (through {usual.url_name})"
    return endpoint.provider
