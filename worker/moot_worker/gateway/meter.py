"""What a provider's reply cost and how it ended, read from the bytes as they pass.

Programs report usage late, in part or not at all, and some hide a reply that was cut off.
"""

import json
import re
from contextlib import suppress
from typing import Any

import genai_prices
from genai_prices.types import AbstractUsage

from moot_orchestrator.config import catalogue
from moot_orchestrator.records import Failure, Usage
from moot_worker.gateway.endpoints import Endpoint

_ENDING = re.compile(
    rb'"(?:(?:finish|stop)_reason|finishReason|blockReason|incomplete_details":\s*\{\s*"reason)"'
    rb':\s*"(\w+)"'
)
_LAST_EVENT = re.compile(rb'"type":\s*"response\.(completed|failed)"|(?m:^data: ?\[DONE\])')
_CALL = re.compile(rb'"type":\s*"(function_call|custom_tool_call)"|"functionCall":')
_PROMPT_FIELDS = (
    *("system", "instructions", "systemInstruction", "messages", "input", "contents"),
    *("content", "parts", "text", "functionResponse", "response", "output"),
)
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_REFUSED = {"refusal", "content_filter", "safety", "recitation", "prohibited_content", "blocklist"}


def ending(reply: bytes) -> tuple[Failure | None, str]:
    reason = (_ENDING.findall(reply) or [b""])[-1].decode().lower()
    if reason in _CUT_OFF:
        return "cut_off", "the reply was cut off at the model's token limit"
    if reason in _REFUSED:
        return "refused", f"the model refused to answer ({reason})"
    return None, ""


def calls_tools(reply: bytes) -> bool:
    """Whether the reply calls a tool. Codex and Gemini CLI do not report a call that never ran."""
    return bool(_CALL.search(reply))


def prompt_text(request: dict[str, Any]) -> str:
    """What the model must read of a request, in order: no tools, images or earlier reasoning."""
    texts, pending = [], [request]
    while pending:
        part: Any = pending.pop()
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, list):
            pending += reversed(part)
        elif isinstance(part, dict) and part.get("type") != "reasoning":
            pending += [part[key] for key in reversed(_PROMPT_FIELDS) if key in part]
    return "\n".join(texts)


def usage(endpoint: Endpoint, model: str, path: str, reply: bytes) -> Usage:
    provider = endpoint.provider
    field = "usageMetadata" if provider == "google" else "usage"
    counts: dict[str, Any] = {}
    for event in re.findall(rb"(?m)^data:(.*)", reply) or [reply]:
        with suppress(ValueError, AttributeError):
            if field.encode() in event:
                data = json.loads(event)
                found = (data.get("response") or data.get("message") or data).get(field) or {}
                counts |= {name: count for name, count in found.items() if count is not None}
    flavor = "responses" if "/responses" in path else "chat" if "/chat/" in path else "default"
    try:
        # Without the model's name, which the library refuses if it has no price for it.
        used = genai_prices.extract_usage(
            {field: counts},
            provider_id=provider if flavor == "default" else "openai",
            api_flavor=flavor,
        ).usage
    except (ValueError, LookupError):
        return priced(endpoint, model, genai_prices.Usage())
    counted = priced(endpoint, model, used)
    streamed = re.search(rb"(?m)^data:", reply)
    if streamed and not (_ENDING.search(reply) or _LAST_EVENT.search(reply)):
        # The provider bills what it generated, of which these counts are only the start.
        return counted.but(cost_usd=None)
    return counted


def priced(
    endpoint: Endpoint, model: str, used: AbstractUsage, reported: float | None = None
) -> Usage:
    """What one response cost. The built-in agent and the gateway both ask here.

    The first known of: the agent's price, its known model's, `reported`, and the model's.
    """
    tokens = [int(getattr(used, name, 0) or 0) for name in ("input_tokens", "output_tokens")]
    price = endpoint.price
    free = price is not None and not (price.input or price.output)
    cost = None
    if tokens[0] or free:  # A server that counts nothing has not said that it charges nothing.
        cost = catalogue.cost(used, endpoint.known_model, price)
        if cost is None:
            cost = reported
        if cost is None:
            cost = catalogue.cost(used, f"{endpoint.provider or 'openai'}:{model}")
    cached = int(getattr(used, "cache_read_tokens", 0) or 0)
    return Usage.measured(tokens[0], tokens[1], cost).but(cached_tokens=cached)
