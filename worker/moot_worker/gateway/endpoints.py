"""Where an agent's model is, and which key may be sent there."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import parse_qsl, quote_plus, urlsplit

from moot_orchestrator.config.allow_list import is_relayed
from moot_orchestrator.config.providers import PLATFORMS, PROVIDERS, split_model
from moot_orchestrator.config.schema import PROGRAMS, AgentConfig
from moot_orchestrator.masking import opening
from moot_orchestrator.records import Failure, Price
from moot_worker.gateway import platforms

NO_EFFORT = "effort cannot be set for this model, so it ran at its default"
NO_XHIGH = "this model has no effort xhigh, so it ran at high"
AGY_LEVEL = re.compile(r"-(low|medium|high)$")
"""Antigravity's ids can end in an effort, which the provider's name for the model lacks."""
_MESSAGE_FIELDS = ("error", "message", "Error", "Message")
NEEDS_RESPONSES = "use /v1/responses"
"""From GPT-5.4 on, chat completions refuse tools together with reasoning, in these words."""
_NOT_FOUND = {
    "azure": "check the endpoint, and that the model is named after its deployment",
    "bedrock": "check the model's id and the region",
    "vertex": "check the model's name, the project, and that the region serves it: a preview "
    'model needs region = "global"',
    "ollama": "check the model's name, or fetch it with `ollama pull`",
}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    """The provider whose API it speaks; empty for another server with OpenAI's chat API."""
    model: str
    url: str
    """Without its query. For Bedrock and Vertex it is empty, unless the user gave one."""
    key_names: tuple[str, ...]
    key: str = field(repr=False)
    custom: bool = False
    """The URL is the agent's `base_url`."""
    query: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    location: platforms.Location = field(default_factory=platforms.Location, repr=False)
    api: str | None = None
    known_model: str | None = None
    price: Price | None = None
    zero_retention: bool = False
    lack: str = ""
    """What is missing or wrong, apart from the key."""
    secrets: set[str] = field(default_factory=set, repr=False)
    """What `hide` removes beside the key. A cloud's tokens are added as they are issued."""

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def local(self) -> bool:
        relayed = is_relayed(f"{self.provider}:{self.model}")
        return self.self_hosted and self.loopback and not relayed

    @property
    def self_hosted(self) -> bool:
        return self.custom or self.provider == "ollama"

    @property
    def problem(self) -> str:
        if self.lack:
            return self.lack
        names = " or ".join(self.key_names)
        if names and not self.key:
            return f"no key: set {names} in the environment or in keys.env"
        if not (self.key.isascii() and self.key.isprintable()):
            return f"{names} holds characters that no key has; copy the key again"
        return "" if self.loopback else _proxy_problem()

    def with_query(self, url: str) -> str:
        if not self.query:
            return url
        return f"{url}{'&' if '?' in url else '?'}{self.query}"

    def remedy(self, failure: Failure | None, detail: str) -> str:
        """What the user can do about a turn that failed in this way; empty if nothing is known."""
        match failure:
            case "unauthorized" if self.key_names:
                rights = ", and that it may use this model" if detail.startswith("HTTP 403") else ""
                return f"check {' or '.join(self.key_names)}{rights}"
            case "unauthorized" if self.provider in PLATFORMS:
                return platforms.SIGN_IN[self.provider]
            case "unauthorized" if self.headers:
                return "check this agent's headers, or name a key with key_env"
            case "unauthorized" if self.custom:
                return "no key was sent; define the agent in moot.toml, and name one with key_env"
            case "unauthorized":
                return "sign in to the program again"
            case "quota":
                return "add credit or wait for the quota, then resume the run"
            case "too_long" if detail.startswith("HTTP 429"):
                return "set context_tokens below the account's limit of tokens for a minute"
            case "too_long":
                return "set context_tokens for this agent, or choose a model with a larger window"
            case "rejected" if detail.startswith("HTTP 403"):
                return "have this model enabled for the account, or choose another"
            case "rejected" if NEEDS_RESPONSES in detail:
                return 'this model needs the built-in agent, with api = "responses"'
            case "rejected" if self.zero_retention and "data policy" in detail:
                return "no host of this model offers zero retention; choose another model"
            case "rejected" if self.custom and split_model(self.model)[0] in PLATFORMS:
                return "a base_url is sent the model's whole name; write endpoint in its place"
            case "rejected" if self.provider in _NOT_FOUND and detail.startswith("HTTP 404"):
                return _NOT_FOUND[self.provider]
            case "rejected" if self.custom and detail.startswith("HTTP 404"):
                return "check the model's name and the base URL, which usually ends in /v1"
            case "rejected" if self.self_hosted and "tool" in detail.lower():
                return "a model without tools needs the built-in agent, with max_tool_calls = 0"
        return ""

    def hide(self, text: str) -> str:
        # Local servers take any word as their key, and hiding a short one would garble the text.
        for secret in sorted({self.key, *self.secrets}, key=len, reverse=True):
            if len(secret) >= 8:
                text = text.replace(secret, "[key]")
        return text


def endpoint_of(agent: AgentConfig, keys: Mapping[str, str]) -> Endpoint:
    model = agent.model or ""
    program = (agent.program or "").lower() if agent.kind == "acp" else agent.kind
    if program == "agy":
        model = AGY_LEVEL.sub("", model)
    provider = PROGRAMS.get(program, "")
    url, location, lack = agent.base_url or "", platforms.Location(), ""
    names: tuple[str, ...] = ()
    if not url:
        if program == "opencode" and not split_model(model)[0]:
            model = model.replace("/", ":", 1)
        named, name = split_model(model)
        if named not in PLATFORMS:
            provider, model = named or provider, name
            if provider:
                url, names = PROVIDERS[provider].endpoint(keys), PROVIDERS[provider].key_names
        elif agent.kind == "api":
            provider, model, location = named, name, platforms.locate(named, agent, keys)
            url, names = location.url, tuple(filter(keys.get, PLATFORMS[named].key_names))
        elif program in PROGRAMS:
            lack = f"only the built-in agent reaches {named}; remove kind, or give a base_url"
    if agent.key_env:
        names = (agent.key_env,)
    key = next((keys[name].strip() for name in names if keys.get(name)), "")
    if provider in PLATFORMS:
        lack = platforms.problem(provider, location, keys, bool(names))
    url, _, query = url.partition("?")
    headers, secrets, header_problem = _headers(agent, keys)
    values = {value for name, value in parse_qsl(query) if name != "api-version"}
    # A server that repeats the URL repeats it encoded: as written, or as the client wrote it.
    written = {p.partition("=")[2] for p in query.split("&") if not p.startswith("api-version=")}
    secrets |= values | written | set(map(quote_plus, values))
    return Endpoint(
        provider,
        model,
        url.rstrip("/"),
        names,
        key,
        custom=bool(agent.base_url),
        query=query,
        headers=headers,
        location=location,
        api=agent.api,
        known_model=agent.known_model,
        price=agent.price,
        zero_retention=agent.zero_retention,
        lack=lack or header_problem,
        secrets=secrets,
    )


def _headers(agent: AgentConfig, keys: Mapping[str, str]) -> tuple[dict[str, str], set[str], str]:
    """The agent's headers, the secrets among their values, and why one cannot be sent."""
    headers, secrets, problem = {}, set(), ""
    for name, source in agent.headers.items():
        if isinstance(source, str):
            headers[name.lower()] = source.strip()
            continue
        headers[name.lower()] = value = keys.get(source.env, "").strip()
        secrets |= {value, value.rpartition(" ")[2]}  # A server may leave out `Bearer`.
        if not value:
            problem = f"a header has no value: set {source.env} in the environment or in keys.env"
        elif not (value.isascii() and value.isprintable()):
            problem = f"{source.env} holds characters that no header has; copy it again"
    return headers, secrets, problem


def _proxy_problem() -> str:
    """The proxy's URL is not repeated, as it may hold a password."""
    for kind in ("http", "https", "all"):
        name = f"{kind}_proxy"
        scheme, given, _ = os.environ.get(name, os.environ.get(name.upper(), "")).partition("://")
        if given and scheme.lower() not in ("http", "https", "socks5", "socks5h"):
            return f"{name.upper()} must start with http://, https://, socks5:// or socks5h://"
    return ""


def error_text(status: int, body: object, hide: Callable[[str], str]) -> str:
    """A provider's error in a line. All of them nest a `message`, each at its own depth."""
    causes: list[object] = []
    while isinstance(body, dict):
        # OpenRouter's message is a general one, and the reason is in its metadata.
        if isinstance(metadata := body.get("metadata"), dict):
            causes += filter(None, map(metadata.get, ("reasons", "raw")))
        if not (inner := next(filter(None, map(body.get, _MESSAGE_FIELDS)), None)):
            break
        body = inner
    text = ": ".join(map(str, [body or "no reason given", *causes]))
    # A secret that was clipped first would no longer be recognised.
    return f"HTTP {status}: {opening(hide(text), 600)}"


@cache
def tls() -> ssl.SSLContext:
    """One context for all turns, because loading the trusted certificates is slow."""
    import httpx2

    return httpx2.create_ssl_context()
