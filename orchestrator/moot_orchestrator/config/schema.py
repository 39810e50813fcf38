"""The shape of moot.toml."""

import posixpath
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from moot_orchestrator.config.forges import ForgeConfig
from moot_orchestrator.config.providers import PLATFORMS, PROVIDER_NAMES, split_model
from moot_orchestrator.config.sections import MAX_VERIFIED, AnyCase, Section, variable_name
from moot_orchestrator.records import Effort, Price, Severity
from moot_sandbox import SANDBOX_NAMES

UNTRUSTED = "untrusted"

PROGRAMS = {
    "codex": "openai",
    "claude": "anthropic",
    "gemini": "google",
    "opencode": "",
    "agy": "google",
}
"""Each coding-agent program, with the only provider whose API it speaks, or "" for any."""
AGENT_KINDS = {
    "api": "builtin.agent",
    "command": "command",
    "analyser": "analyser",
    **{name: f"programs.{name}" for name in (*PROGRAMS, "acp")},
}
"""Each kind of agent, with its module in `moot_worker.agents`."""

if TYPE_CHECKING:  # mypy cannot follow a Literal that is built from a table.
    Kind: TypeAlias = str
    SandboxName: TypeAlias = str
else:
    Kind, SandboxName = Literal[*AGENT_KINDS], Literal[*SANDBOX_NAMES]


class HeaderVariable(Section):
    """A header's value that is secret, and so comes from the environment or keys.env."""

    env: Annotated[str, AfterValidator(variable_name)]


def _header_value(value: object) -> object:
    if isinstance(value, dict) and set(value) == {"env"}:
        return HeaderVariable(env=variable_name(str(value["env"])))
    if isinstance(value, HeaderVariable) or (
        isinstance(value, str) and value.isascii() and value.isprintable()
    ):
        return value
    raise ValueError('give a line of ASCII text, or { env = "VARIABLE" } for a secret')


def _header_names(headers: dict[str, Any]) -> dict[str, Any]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ValueError("a header's name holds only letters, digits and hyphens")
        if name.lower() in ("host", "content-length", "content-type", "transfer-encoding"):
            raise ValueError(f"Moot sets {name} itself; remove it")
        secret = re.search(r"(authorization|key|token|secret|password|cookie)$", name.lower())
        if secret and isinstance(value, str):
            raise ValueError(f'keys never go here; write {name} = {{ env = "VARIABLE" }}')
    return headers


def _price_table(value: object) -> object:
    if isinstance(value, Price) or (
        isinstance(value, dict) and {"input", "output"} <= set(value) <= set(Price.model_fields)
    ):
        return value
    raise ValueError(
        "write { input = 1.25, output = 10.0 }, in dollars for a million tokens; "
        "cache_read and cache_write are optional"
    )


def url_problem(text: str, what: str) -> str:
    """Why a model cannot be reached at this URL, which is not repeated: it may hold a secret."""
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return f"{what} has a host or a port that cannot be read"
    if not usable:
        return f"{what} must start with http:// or https://, and a host"
    return f"{what} must hold no password; name a key with key_env" if url.password else ""


class AgentConfig(Section):
    kind: Annotated[Kind, AnyCase] = "api"
    """`api` is the built-in agent."""
    model: str | None = None
    """`PROVIDER:NAME` or, with `base_url`, the server's name for it. `codex`, `claude`, `gemini`
    and `agy` take a bare name, or none."""
    base_url: str | None = None
    """The server that has the model. For the built-in agent, it must be OpenAI-compatible."""
    key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    """The variable that holds the key; if unset, the provider's usual one. A `base_url` is sent no
    key unless this names one."""
    auth: Annotated[Literal["key", "login"], AnyCase] = "key"
    """`login` uses the subscription of `codex`, `claude` or `gemini`."""
    command: tuple[str, ...] = ()
    """The program and its arguments, as a list. If unset, the usual one of its kind."""
    program: str | None = None
    """An ACP agent's well-known or acpx name, in place of `command`."""
    mounts: tuple[Path, ...] = ()
    """Absolute paths that its sandbox may read."""
    network: bool = False
    """Gives the program's sandbox the network."""
    vendor: str | None = None
    """Who made the model, for mixing vendors. If unset, Moot goes by the model's name."""
    provider: str | None = None
    """Whose rate limit it counts against. If unset, that of the model's provider."""
    context_tokens: int | None = Field(default=None, ge=2000)
    """The model's window; if unset, its published one. Shards are cut to a third of it."""
    max_tool_calls: int = Field(default=40, ge=0)
    """For one turn of the built-in agent. With 0, it gets no tools."""
    endpoint: str | None = None
    """The address of an Azure resource, an Ollama server, or a private way into a cloud."""
    region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """The region on Bedrock or Vertex. If unset, it comes from the environment."""
    project: str | None = None
    """The Google Cloud project. If unset, it comes from the environment."""
    profile: str | None = None
    """The AWS profile. If unset, it comes from the environment."""
    api: Annotated[Literal["chat", "responses"] | None, AnyCase] = None
    """Which of OpenAI's two APIs the built-in agent speaks to Azure or a `base_url`."""
    headers: Annotated[
        dict[str, Annotated[str | HeaderVariable, BeforeValidator(_header_value)]],
        AfterValidator(_header_names),
    ] = Field(default_factory=dict)
    """Sent with each request. A value is text, or `{ env = "VARIABLE" }` for a secret."""
    price: Annotated[Price, BeforeValidator(_price_table)] | None = None
    """`{ input = 1.25, output = 10.0 }`, in dollars for a million tokens, and optionally
    `cache_read` and `cache_write`. If unset, the published price."""
    known_model: str | None = None
    """The `PROVIDER:NAME` behind a deployment's name, for its price, window, vendor and effort."""
    zero_retention: bool = False
    """On OpenRouter, routes only to hosts that keep no data."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError('a command agent needs command = ["program", "argument"]')
        if self.kind == "api" and self.command:
            raise ValueError('an agent with a command needs kind = "command"')
        if self.kind == "api" and not self.model:
            raise ValueError('the built-in agent needs model = "PROVIDER:NAME"')
        if self.kind == "api" and not self.base_url and not split_model(self.model or "")[0]:
            raise ValueError(
                f"write the model {self.model!r} as PROVIDER:NAME, with one of "
                f"{', '.join(PROVIDER_NAMES)}, or give the base URL of the server that has it"
            )
        for url, what in ((self.base_url, "the base URL"), (self.endpoint, "the endpoint")):
            if url and (problem := url_problem(url, what)):
                raise ValueError(problem)
        if not all(mount.is_absolute() for mount in self.mounts):
            raise ValueError("mounts must be absolute paths")
        return self

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        """A setting that did nothing could leave the user wrong about where the code goes."""
        provider = "" if self.base_url else re.split("[:/]", self.model or "")[0]
        for key in ("endpoint", "region", "project", "profile"):
            takers = [name for name, p in PLATFORMS.items() if key in ("endpoint", *p.settings)]
            if getattr(self, key) and (provider not in takers or self.kind != "api"):
                raise ValueError(
                    f"{key} is for the built-in agent with no base_url, on a model of "
                    f"{' or '.join(takers)}; remove it"
                )
        if self.api and (self.kind != "api" or not (self.base_url or provider == "azure")):
            raise ValueError("api is for the built-in agent, on azure or a base_url; remove it")
        unseen = self.auth == "login" or self.kind in ("command", "analyser")
        if self.headers and unseen:
            raise ValueError("Moot does not send this agent's requests, so remove its headers")
        if self.zero_retention and (provider != "openrouter" or unseen):
            raise ValueError('zero_retention needs model = "openrouter:NAME", and no base_url')
        if self.known_model and not split_model(self.known_model)[0]:
            raise ValueError('write known_model as PROVIDER:NAME, such as "openai:gpt-5.5"')
        return self


class SeatConfig(Section):
    agent: str | None = None
    """An agent's name, or `PROVIDER:NAME`. If unset, the seat gets one from the pool."""
    persona: str | None = None
    """A built-in name, or a file relative to this one. If unset, the persona of the seat's name, or
    else a general reviewer."""
    prompt: str | None = None
    """The persona's text, in place of `persona`."""
    effort: Annotated[Effort | None, AnyCase] = None
    """If unset, it follows the size of the change."""
    timeout: float = Field(default=900, gt=0, le=6 * 3600)
    """Seconds for one turn."""
    retries: int = Field(default=1, ge=0, le=10)
    """Further turns after a bad reply or a passing fault."""
    repo_access: bool = True
    """With `false`, it gets the prompt alone. If all of an agent's seats say so, that agent does
    not get the repository as a verifier either."""
    mode: Annotated[Literal["exec", "session"], AnyCase] = "exec"
    """With `session`, it is shown its earlier questions and replies in the run. The review of a
    change ignores this."""
    when: Annotated[Literal["always", "auto"], AnyCase] = "always"
    """With `auto`, it sits only if the change or plan touches its `paths`, has one of its `words`,
    or has a keyword of its built-in persona, such as `password` for `pentester`."""
    paths: tuple[str, ...] = ()
    """Globs, as in `.gitignore`."""
    words: tuple[str, ...] = ()
    """Whole words, in any letter case."""
    extra: bool = False
    """It sits only when it is named, or with `--all`."""
    reserve: bool = False
    """It sits only when it is named."""

    @model_validator(mode="after")
    def _one_persona(self) -> Self:
        if self.persona and self.prompt:
            raise ValueError("give a persona or a prompt, not both")
        return self


class PresetConfig(Section):
    seats: tuple[str, ...]
    """A whole panel, to which `--all` adds nothing."""
    description: str = ""
    """For whoever reads the file."""


class ReviewConfig(Section):
    fail_on: Annotated[Severity, AnyCase] = "major"
    """The least severity that blocks."""
    quorum: int | None = Field(default=None, ge=1)
    """How many seats must have reviewed each file. If unset, every seat must."""
    require_proof: bool = False
    """Only proved findings block."""
    max_verified: int = Field(default=MAX_VERIFIED, ge=1)
    """The most findings that a review verifies. The others stand as unverified."""
    include: tuple[str, ...] = ()
    """Globs for the only files to review. `--include` replaces them."""
    exclude: tuple[str, ...] = ()
    """Globs for files to skip. `--exclude` adds to them."""
    shard_tokens: int = Field(default=15_000, ge=500)
    """About how much of the diff one step reads."""
    guidance: tuple[str, ...] = ()
    """Globs for files that agents get besides the usual guidance."""


def _setup_host(entry: str) -> str:
    found = re.fullmatch(r"(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?", entry.lower())
    if not found or not 0 < int(found[1] or 443) < 2**16:
        raise ValueError(
            'give a host alone, such as "packages.example.com" or "mirror.example.com:8080"'
        )
    return entry.lower()


def _in_repository(path: str) -> str:
    if not path or path.startswith("/") or ".." in path.split("/"):
        raise ValueError("give a path from the top of the repository, such as pyproject.toml")
    return path.removeprefix("./")


def _folder(path: str) -> str:
    folder = posixpath.normpath(path.replace("\\", "/"))
    if folder == "." or folder.startswith("/") or ".." in folder.split("/"):
        raise ValueError('name a folder of the repository, as in [environments."web"]')
    return folder


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a variable's name has only letters, digits and underscores")
    if name in ("HOME", "PATH", "TMPDIR"):
        raise ValueError(f"Moot sets {name} itself; leave it out")
    return name


def _value(given: object) -> object:
    """People write `PORT = 5432` and `DEBUG = true`."""
    return str(given).lower() if isinstance(given, int | float) else given


class EnvironmentConfig(Section):
    setup: str = ""
    """The command that installs the project's dependencies."""
    key: tuple[Annotated[str, AfterValidator(_in_repository)], ...] = ()
    """The files or folders whose change calls for a new set-up. If unset, the usual manifests."""
    build: str = ""
    """A command that runs once for each tree, with no network."""
    test: str = ""
    """The test command that agents are told of."""
    timeout: float = Field(default=120, gt=0, le=3600)
    """Seconds for one call of the `run` tool, or one run of a proof."""
    variables: dict[
        Annotated[str, AfterValidator(_variable)], Annotated[str, BeforeValidator(_value)]
    ] = Field(default_factory=dict)
    """Set for every command, as in `{ DATABASE_URL = "postgresql://127.0.0.1/test" }`. Agents
    can read them."""
    services: tuple[str, ...] = ()
    """Commands that start a server in the sandbox, and return once it is ready. They run before
    each proof and test."""


class SandboxConfig(Section):
    backend: Annotated[SandboxName, AnyCase] = "auto"
    """`--sandbox` overrides it."""
    image: str | None = None
    """Docker's image. If unset, `node:24-bookworm`."""
    memory_mb: int = Field(default=4096, ge=64)
    """For one sandbox, where the backend can limit it."""
    processes: int = Field(default=512, ge=16)
    """For one sandbox, where the backend can limit them."""
    setup_hosts: tuple[Annotated[str, AfterValidator(_setup_host)], ...] = ()
    """All that `setup` may reach: `HOST`, for ports 80 and 443, or `HOST:PORT`."""
    cache_mb: int = Field(default=10_240, ge=0)
    """The most disk space for set-ups and builds that are not in use."""


class ClusterConfig(Section):
    """Settings that only workers read."""

    provider_limits: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """Turns at once for each provider on all workers together, as in `{ openai = 16 }`."""
    daily_cost_per_user: float | None = Field(default=None, gt=0)
    """In dollars, for a UTC day."""
    retention_days: float = Field(default=30, gt=0)
    """How long runs are kept after they end."""
    max_timeout: float = Field(default=3600, gt=0)
    """The most seconds that a submitter's seat gets for one turn."""
    max_retries: int = Field(default=5, ge=0)
    """The most retries that a submitter's seat gets."""


class ConfigFile(Section):
    allow: tuple[str, ...] | None = None
    """The agents, providers and models that may get the code. If unset, all may."""
    default_seats: tuple[str, ...] = ()
    """The seats, when no flag chooses them. If unset, a change gets a panel for its size."""
    plan_seats: tuple[str, ...] = ()
    """Used instead of `default_seats` for a plan."""
    pool: tuple[str, ...] = ()
    """The agents that verify, and that take the seats with no agent of their own. If unset, these
    are all agents and the models that seats name. The agents of seats that a flag asks for join
    it."""
    verifier: str | None = None
    """The agent that merges and verifies claims, or a seat that names it. If unset, one of the
    pool."""
    agents: dict[str, AgentConfig] = Field(default_factory=dict)
    seats: dict[str, SeatConfig] = Field(default_factory=dict)
    presets: dict[str, PresetConfig] = Field(default_factory=dict)
    review: ReviewConfig = Field(default_factory=ReviewConfig)
    environment: EnvironmentConfig = Field(default_factory=EnvironmentConfig)
    environments: dict[Annotated[str, AfterValidator(_folder)], EnvironmentConfig] = Field(
        default_factory=dict
    )
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    cluster: ClusterConfig = Field(default_factory=ClusterConfig)
    forges: dict[str, ForgeConfig] = Field(default_factory=dict)


class Config(ConfigFile):
    notes: tuple[str, ...] = ()
    """Warnings from reading it, for the report. No file can set them."""

    def seats_on(self, agent: str) -> list[SeatConfig]:
        return [s for s in self.seats.values() if s.agent and s.agent.lower() == agent.lower()]

    def may_read(self, agent: str) -> bool:
        """False if the agent has seats and none has repository access. That holds in every role."""
        access = [seat.repo_access for seat in self.seats_on(agent)]
        return any(access) or not access


def overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Merge two parsed files. A seat or preset is replaced whole, other tables key by key."""
    return under | {
        key: under.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in over.items()
    }
