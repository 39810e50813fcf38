"""Ollama, with a window that holds a review.

Its OpenAI API cannot set the window, and its default is often too small. The documented way is a
model derived with `num_ctx`, which shares the weights of the original.
"""

import re
import threading
from datetime import datetime
from functools import partial
from typing import Any

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.ollama import OllamaProvider

from moot_worker.agents.base import NO_NET
from moot_worker.agents.builtin.connection import Connection
from moot_worker.gateway.limits import Halted
from moot_worker.gateway.platforms import OLLAMA_WINDOW

SETUP_SECONDS = 20
NOT_SET = "Ollama did not let Moot set the window; set OLLAMA_CONTEXT_LENGTH and context_tokens"
RELAYED = "Ollama passes this model on to its cloud"
# Seats start together, and none may read the derived model while another writes it.
_deriving = threading.Lock()


def connect(connection: Connection) -> Model:
    endpoint = connection.endpoint
    root, name = endpoint.url.removesuffix("/v1"), endpoint.model
    bearer = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    http = connection.blocking_client(
        base_url=root,
        params=endpoint.query,
        headers={**bearer, **endpoint.headers},
        timeout=min(SETUP_SECONDS, connection.timeout + 1),
    )
    shown: dict[str, Any] = {}
    try:
        shown = _show(http, name)
        if not shown.get("remote_host"):
            name = _with_window(connection, http, shown)
        elif connection.no_net:
            raise Halted("unconfigured", NO_NET)
        elif not connection.may_relay:
            remedy = f'`allow` covers it only by name, so add "ollama:{name}"'
            raise Halted("unconfigured", f"{RELAYED}; {remedy}")
        else:
            connection.notes.append(RELAYED)
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise Halted(
            "unavailable", f"cannot reach Ollama ({error}); run `ollama serve`, or set OLLAMA_HOST"
        ) from None
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        # A proxy may pass on the chat API alone. If more is wrong, the request itself will say.
        connection.notes.append(NOT_SET)
    connection.send_only()
    provider = OllamaProvider(f"{root}/v1", endpoint.key or "none", http_client=connection.http)
    if isinstance(abilities := shown.get("capabilities"), list) and not shown.get("remote_host"):
        profile = ModelProfile(supports_thinking="thinking" in abilities)
        return OllamaModel(name, provider=provider, profile=profile)
    return connection.model(partial(OllamaModel, provider=provider), name)


def _with_window(connection: Connection, http: httpx2.Client, shown: dict[str, Any]) -> str:
    """The name of the model that has the window, which is made if need be."""
    name, facts = connection.endpoint.model, shown.get("model_info") or {}
    wanted = connection.window or OLLAMA_WINDOW
    trained = facts.get(f"{facts.get('general.architecture')}.context_length")
    connection.window = size = min(wanted, trained or wanted)
    own = re.search(r"(?m)^num_ctx\s+(\d+)", shown.get("parameters") or "")
    if own and int(own[1]) >= size:
        return name
    tagged = name if ":" in name.rpartition("/")[2] else f"{name}:latest"
    derived = f"{tagged}-moot-{size}"
    with _deriving:
        if not _is_current(http, derived, shown):
            order = {"model": derived, "from": name, "parameters": {"num_ctx": size}}
            http.post("/api/create", json=order | {"stream": False}).raise_for_status()
    return derived


def _is_current(http: httpx2.Client, derived: str, original: dict[str, Any]) -> bool:
    """False if it is missing, or the original has been pulled again since."""
    try:
        made, pulled = _show(http, derived)["modified_at"], original["modified_at"]
    except (httpx2.HTTPStatusError, KeyError):
        return False
    return datetime.fromisoformat(made) >= datetime.fromisoformat(pulled)


def _show(http: httpx2.Client, name: str) -> dict[str, Any]:
    return dict(http.post("/api/show", json={"model": name}).raise_for_status().json())
