"""One turn's way to its model: the HTTP client, and what each provider's module returns."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai.models import Model

from moot_orchestrator.config.providers import split_model
from moot_worker.gateway.endpoints import Endpoint, tls

_PLAIN_HEADERS = {
    "accept",
    "accept-encoding",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}


@dataclass
class Connection:
    endpoint: Endpoint
    timeout: float
    window: int | None
    """The model's window. Ollama's module lowers it to what the model has."""
    no_net: bool
    resources: ExitStack
    """Closed when the turn ends."""
    may_relay: bool = True
    notes: list[str] = field(default_factory=list)
    http: httpx2.AsyncClient = field(init=False)
    """Closed by the conversation, in whose event loop it runs."""

    def __post_init__(self) -> None:
        self.http = httpx2.AsyncClient(**self._options(), event_hooks={"request": [self._complete]})

    def blocking_client(self, **options: Any) -> httpx2.Client:
        return self.resources.enter_context(httpx2.Client(**self._options() | options))

    def send_only(self, *kept: str) -> None:
        """Drop the headers of an OpenAI account, which its SDK adds whoever the server is."""

        async def drop(request: httpx2.Request) -> None:
            for header in set(request.headers) - _PLAIN_HEADERS - set(kept):
                del request.headers[header]
            if self.endpoint.key and not kept:
                request.headers["authorization"] = f"Bearer {self.endpoint.key}"

        self.http.event_hooks["request"].insert(0, drop)

    def model(self, build: Callable[..., Model], name: str = "") -> Model:
        """Build the model, with the abilities of the known model behind its name."""
        name, known = name or self.endpoint.model, self.endpoint.known_model
        if not known:
            return build(name)
        profile = build(split_model(known)[1]).profile
        return build(name, profile=lambda default: profile)

    def _options(self) -> dict[str, Any]:
        return {
            "verify": tls(),
            "timeout": httpx2.Timeout(self.timeout + 10, connect=10),
            "trust_env": not self.endpoint.loopback,
        }

    async def _complete(self, request: httpx2.Request) -> None:
        """The SDKs join paths to a base URL as text, so its query is added only here."""
        query = httpx2.QueryParams(self.endpoint.query)
        if query:
            request.url = request.url.copy_merge_params(query)
        request.headers.update(self.endpoint.headers)
        self.endpoint.secrets.add(request.headers.get("authorization", "").rpartition(" ")[2])
