"""What a sandbox may ask of a provider, and what the provider's errors mean."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from moot_orchestrator.records import Failure

_PATHS = {
    "anthropic": r"/v1/messages(/count_tokens)?(\?beta=true)?",
    "google": r"/v1beta/models/(?P<model>[\w.-]+)"
    r":(generateContent|streamGenerateContent|countTokens)(\?alt=sse)?",
}
_OPENAI_PATHS = r"/v1/(responses|responses/compact|chat/completions)"
# Each of these has the provider call out, use another model, or work on after the turn.
_FORBIDDEN_FIELDS = {
    *("mcp_servers", "container", "web_search_options", "search_parameters", "plugins"),
    *("models", "fallbacks", "preset", "background", "prompt", "generateContentRequest"),
}
_CLIENT_TOOLS = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|(bash|text_editor)_\d+"
)
_ERRORS: list[tuple[Failure, str]] = [
    # First, because a moderation error quotes the prompt, which may hold any of the words below.
    ("refused", r"(?s)^403.*(flagged|moderation|content_policy|Request blocked)"),
    ("refused", r"(?s)^400.*(ResponsibleAIPolicyViolation|cyber_policy|invalid_prompt)"),
    ("rejected", r"(?s)^403.*(model_not_found|have access to (the )?model)"),
    # One request is larger than the limit for a whole minute, so no wait lets it pass.
    ("too_long", r"(?s)^429.*Request too large"),
    # OpenRouter reserves credit for the requests in flight, and has it back when they end.
    ("unavailable", r"(?s)^402.*in_flight_budget_exhausted"),
    ("quota", r"^402|insufficient_quota|credit balance|usage.limit|PerDay|exhausted your daily"),
    ("quota", r"(?s)^429.*Too many tokens per day"),
    ("unauthorized", r"^40[13]|API_KEY_INVALID|API key not valid"),
    ("too_long", r"exceeds? the available context size|[Cc]ontext size has been exceeded"),
    ("unavailable", r"^(408|429|5\d\d)"),
    ("too_long", r"^413|context.(length|window)|prompt is too long|maximum number of tokens"),
]


class Refusal(Exception):
    """The request is not passed on. The message says why."""


def prefix(provider: str) -> str:
    """The part of a path that this provider's clients expect in the base URL."""
    return "" if provider in _PATHS else "/v1"


def model_of(provider: str, path: str, body: dict[str, Any]) -> str:
    """The model that the request asks for, if its path is one of this provider's."""
    match = re.fullmatch(_PATHS.get(provider, _OPENAI_PATHS), unquote(path), re.ASCII)
    if not match:
        raise Refusal(f"the path {path[:100]!r} is not allowed")
    return str(match.groupdict().get("model") or body.get("model"))


def confined(body: dict[str, Any]) -> dict[str, Any]:
    """The request, without anything that the provider would do on the web."""
    body = {name: value for name, value in body.items() if name not in _FORBIDDEN_FIELDS}
    for part in _objects(body):
        if any(isinstance(url, str) and re.match(r"(?!data:)\s*\w+:", url) for url in _urls(part)):
            raise Refusal("the provider may not be asked to fetch a URL")
    items = body.get("input")
    for holder in [body, *(items if isinstance(items, list) else ())]:
        if isinstance(holder, dict) and "tools" in holder:
            holder["tools"] = _client_tools(holder["tools"])
    return body


def failure_of(status: int, body: str) -> Failure:
    text = f"{status} {body}"
    return next((name for name, pattern in _ERRORS if re.search(pattern, text)), "rejected")


def is_rate_limit(status: int, body: str) -> bool:
    """Whether the provider is up, and will take the same request later."""
    return status in (402, 429) and failure_of(status, body) == "unavailable"


def refuses_xhigh(status: int, body: str) -> bool:
    """Whether the error is about the highest effort, which only some models have."""
    return status in (400, 422) and "xhigh" in body


def lower_effort(body: dict[str, Any]) -> bool:
    """Turn a request's `xhigh` into `high`. False if it did not ask for that."""
    for holder in (body, body.get("reasoning"), body.get("output_config")):
        for name in ("effort", "reasoning_effort"):
            if isinstance(holder, dict) and holder.get(name) == "xhigh":
                holder[name] = "high"
                return True
    return False


def _client_tools(tools: object) -> list[dict[str, Any]]:
    kept = []
    for tool in tools if isinstance(tools, list) else ():
        if not isinstance(tool, dict):
            continue
        if declared := tool.get("functionDeclarations") or tool.get("function_declarations"):
            kept.append({"functionDeclarations": declared})
        elif "tools" in tool and tool.get("type") == "namespace":
            kept.append(tool | {"tools": _client_tools(tool["tools"])})
        elif (
            _CLIENT_TOOLS.fullmatch(str(tool.get("type")))
            or ("type" not in tool and "input_schema" in tool)
            or (tool.get("type"), tool.get("execution")) == ("tool_search", "client")
        ):
            kept.append(tool)
    return kept


def _objects(value: object) -> Iterator[dict[str, Any]]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _urls(part: dict[str, Any]) -> Iterator[object]:
    for name in ("image_url", "video_url", "file_url", "file_data", "fileUri", "file_uri"):
        value = part.get(name)
        yield value.get("url") if isinstance(value, dict) else value
    if part.get("type") == "url":
        yield part.get("url")
