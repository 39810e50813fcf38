"""What each request to the model keeps to: the turn's limits, the cache, effort and schema."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, cast

from pydantic_ai import RunContext, exceptions
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import CachePoint, ModelMessage, ModelResponse, UserContent
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from moot_orchestrator.records import SharedPrefix, Usage
from moot_worker.agents.base import Task
from moot_worker.gateway import rules
from moot_worker.gateway.endpoints import NEEDS_RESPONSES, Endpoint, error_text
from moot_worker.gateway.limits import TurnLimits
from moot_worker.gateway.meter import priced
from moot_worker.gateway.rules import failure_of, refuses_xhigh

LARGEST_BOUND = 50
"""A server unrolls a bound into its grammar, and `maxLength: 20000` crashes Ollama's runner."""
_CRASHES = (500, 501)
_ERROR = {
    "anyOf": [{"type": "null"}, {"type": "string"}],
    "description": "Null, unless you could not do the work: then why",
}


class LimitedModel(WrapperModel):
    """It waits out rate limits below the agent, which gives up on a request after 100 attempts."""

    def __init__(self, model: Model, endpoint: Endpoint, limits: TurnLimits) -> None:
        super().__init__(model)
        self.endpoint, self._limits = endpoint, limits
        self.waiting = False
        """No request is out, so a turn that ends now leaves none unmetered."""

    async def count(self, response: ModelResponse) -> None:
        await asyncio.to_thread(self._limits.spend, usage_of(response, self.endpoint))
        await asyncio.to_thread(self._limits.cache_written)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        while True:
            self.waiting = True
            await asyncio.to_thread(self._limits.admit)
            self.waiting = False
            try:
                return await super().request(messages, model_settings, model_request_parameters)
            except exceptions.ModelHTTPError as error:
                if not _passes(error):
                    raise
                self.waiting = True
                refusal = error_text(error.status_code, error.body, self.endpoint.hide)
                await asyncio.to_thread(self._limits.refused, error.retry_after, refusal)


def usage_of(response: ModelResponse, endpoint: Endpoint) -> Usage:
    used = response.usage
    return priced(endpoint, endpoint.model, used, None if used.cost is None else float(used.cost))


def _passes(error: exceptions.ModelHTTPError) -> bool:
    spent = error.status_code == 429 and isinstance(error, exceptions.ModelQuotaExceededError)
    if spent or error.in_stream or error.provider_retry_hint is False:
        return False
    return rules.is_rate_limit(error.status_code, str(error.body))


def shared_prefix(task: Task, endpoint: Endpoint) -> SharedPrefix | None:
    """A server of one's own has no known discount, and may not take a prompt in parts."""
    cache_order = task.limits.cache_order
    return cache_order.prefix if cache_order and not endpoint.self_hosted else None


def first_message(text: str, prefix: SharedPrefix | None) -> str | list[UserContent]:
    return [text[: prefix.length], CachePoint(), text[prefix.length :]] if prefix else text


def cache_settings(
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


@dataclass
class EffortFallback(AbstractCapability[None]):
    """Asks again at a lower effort when a model refuses the highest.

    No list says which models take `xhigh`, least of all behind a deployment's own name.
    """

    lowered: bool = False

    async def prepare_model_request(
        self, ctx: RunContext[None], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self.lowered:
            request_context.model_settings = {
                **(request_context.model_settings or {}),
                "thinking": "high",
            }
        return request_context

    async def on_model_request_error(
        self, ctx: RunContext[None], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        asked = (request_context.model_settings or {}).get("thinking") == "xhigh"
        if self.lowered or not (asked and _is_about_effort(error)):
            raise error
        self.lowered = True
        raise exceptions.RetryModelRequest


def _is_about_effort(error: Exception) -> bool:
    return isinstance(error, exceptions.ModelHTTPError) and refuses_xhigh(
        error.status_code, str(error.body)
    )


def portable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema as servers can take it; the rest of it is checked on arrival.

    None for one with an object of free keys, which some providers would force to be empty.
    """
    try:
        sent: dict[str, Any] = _plain(schema)
    except ValueError:
        return None
    if "properties" not in sent:
        return None
    # Without an error field, a model that could not read the change would have to approve it.
    sent["properties"].setdefault("error", _ERROR)
    return sent


def _plain(part: Any) -> Any:
    if isinstance(part, list):
        return [_plain(item) for item in part]
    if not isinstance(part, dict):
        return part
    if part.get("type") == "object" and "properties" not in part:
        raise ValueError("an object of free keys")
    return {key: _plain(value) for key, value in part.items() if not _unsupported(key, value)}


def _unsupported(key: str, value: object) -> bool:
    if key in ("minLength", "maxLength", "minItems", "maxItems"):
        return isinstance(value, int) and value > LARGEST_BOUND
    return key == "pattern" and isinstance(value, str)


@dataclass
class StructuredOutput(AbstractCapability[None]):
    """Sends the schema until the server rejects it. The reply is still parsed as text."""

    schema: dict[str, Any] | None
    strict: bool | None
    wanted: bool
    """False while the model may call tools: on many servers a schema rules out a call."""

    async def prepare_model_request(
        self, ctx: RunContext[None], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if not request_context.model.profile.get("supports_json_schema_output"):
            self.schema = None
        if not (self.wanted and self.schema):
            return request_context
        parameters = replace(
            request_context.model_request_parameters,
            output_mode="native",
            output_object=OutputObjectDefinition(self.schema, "reply", strict=self.strict),
        )
        return replace(request_context, model_request_parameters=parameters)

    async def on_model_request_error(
        self, ctx: RunContext[None], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if not self.may_have_caused(error):
            raise error
        self.schema = None
        raise exceptions.RetryModelRequest

    def may_have_caused(self, error: Exception) -> bool:
        """Whether the schema may have caused the error. A refused request is free to retry."""
        if not (self.wanted and self.schema):
            return False
        if not isinstance(error, exceptions.ModelHTTPError):
            return isinstance(error, exceptions.UserError)
        if (
            error.status_code == 403
            or _is_about_effort(error)
            or NEEDS_RESPONSES in str(error.body)
        ):
            return False
        failure = failure_of(error.status_code, str(error.body))
        return failure == "rejected" or (failure == "unavailable" and error.status_code in _CRASHES)
