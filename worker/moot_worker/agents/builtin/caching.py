"""What a conversation asks of its provider's prompt cache."""

from typing import Any, cast

from pydantic_ai.messages import CachePoint, UserContent
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from moot_orchestrator.records import SharedPrefix
from moot_worker.agents.base import Task
from moot_worker.gateway.endpoints import Endpoint


def shared_prefix(task: Task, endpoint: Endpoint) -> SharedPrefix | None:
    """A server of one's own has no known discount, and may not take a prompt in parts."""
    cache_order = task.limits.cache_order
    return cache_order.prefix if cache_order and not endpoint.self_hosted else None


def first_message(text: str, prefix: SharedPrefix | None) -> str | list[UserContent]:
    return [text[: prefix.length], CachePoint(), text[prefix.length :]] if prefix else text


def settings(
    model: Model, endpoint: Endpoint, prefix: SharedPrefix | None, *, has_tools: bool
) -> ModelSettings:
    # Writing the cache costs extra, and only a conversation with tools reads all of it again.
    chosen: dict[str, Any] = {"cache": has_tools}
    if endpoint.provider in ("openai", "azure") and not endpoint.self_hosted:
        if prefix:
            chosen["openai_prompt_cache_key"] = prefix.key
        if not has_tools and model.profile.get("openai_supports_prompt_cache_breakpoints"):
            chosen["openai_prompt_cache_options"] = {"mode": "explicit"}
    return cast(ModelSettings, chosen)
