"""The built-in agent's conversation with its model, on pydantic-ai."""

import asyncio
import functools
import warnings
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx2
import pydantic_ai
from pydantic_ai import Agent, RunContext, Tool, exceptions
from pydantic_ai.capabilities import AbstractCapability, RetryOnModelErrors
from pydantic_ai.messages import ModelMessage, ModelResponse, UserContent
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import UsageLimits

from moot_orchestrator.engine.replies import names as reply_names
from moot_orchestrator.engine.replies import parsing as replies
from moot_orchestrator.masking import opening
from moot_orchestrator.records import Failure, SharedPrefix, Usage
from moot_worker.agents.base import TOOLS_FAILED, Output, Task
from moot_worker.agents.builtin.connection import Connection
from moot_worker.agents.builtin.model_requests import (
    EffortFallback,
    LimitedModel,
    StructuredOutput,
    cache_settings,
    first_message,
    portable,
    shared_prefix,
    usage_of,
)
from moot_worker.agents.builtin.tools import MAX_RESULT, Toolbox, ToolError
from moot_worker.agents.processes import ENDINGS
from moot_worker.gateway import window
from moot_worker.gateway.endpoints import NO_EFFORT, NO_XHIGH, Endpoint, error_text
from moot_worker.gateway.limits import Halted
from moot_worker.gateway.rules import failure_of

pydantic_ai.BANNER_ENABLED = False  # The banner also starts a version check over the network.

ATTEMPTS = 5
LONGEST_WAIT = 120
ANSWER_NOW = "No tool calls are left. Give your final answer now, from what you have seen."
RESTATE = (
    "Now give that answer as one JSON object that fits the schema, and leave out nothing that you "
    "found. If you could not do the work, say why under the key `error`."
)
SMALLEST_RESULT = 400
"""With room for fewer characters than this in the window, the model must answer."""


class RequestCut(Exception):
    """The server answered from part of the request."""


# The first match counts.
FAILURES: dict[type[Exception], Failure] = {
    RequestCut: "too_long",
    exceptions.ModelAuthenticationError: "unauthorized",
    exceptions.ModelQuotaExceededError: "quota",
    exceptions.ModelContextWindowExceededError: "too_long",
    exceptions.ModelRequestRejectedError: "rejected",
    exceptions.ContentFilterError: "refused",
    exceptions.OutputTokenLimitExceeded: "cut_off",
    exceptions.UsageLimitExceeded: "cut_off",
    exceptions.ToolRetriesExceeded: "tools_failed",
    exceptions.OutputRetriesExceeded: "blank",
    exceptions.ModelEmptyResponseError: "blank",
    exceptions.UnexpectedModelBehavior: "invalid",
    exceptions.ModelAPIError: "unavailable",
    exceptions.UserError: "rejected",
    Exception: "crashed",
}


@dataclass
class LoopState:
    """What has happened in the conversation so far. It is reported even if the turn fails."""

    messages: list[ModelMessage] = field(default_factory=list)
    responses: list[ModelResponse] = field(default_factory=list)
    unmetered: bool = False
    """A request was abandoned, or its reply broken: it may be billed, at an unknown price."""
    served: int = 0
    succeeded: int = 0
    tokens: int = 0
    """The size of the conversation: counted by the server where it does, else estimated."""
    full: bool = False
    """The window has no room for another tool result."""
    draft: str = ""
    """An unusable answer, which the model is asked to restate without tools."""

    @property
    def calls(self) -> int:
        return sum(len(response.tool_calls) for response in self.responses)

    @property
    def asides(self) -> tuple[str, ...]:
        calls = (call for response in self.responses for call in response.tool_calls)
        earlier = (response.text or "" for response in self.responses[:-1])
        # As they came, since arguments that are no valid JSON may still hold a finding.
        given = (c.args if isinstance(c.args, str) else c.args_as_json_str() for c in calls)
        return (*earlier, *given)

    def usage(self, endpoint: Endpoint) -> Usage:
        total = Usage.measured() if self.unmetered else Usage()
        return sum((usage_of(response, endpoint) for response in self.responses), total)


@dataclass
class ResponseRecorder(AbstractCapability[None]):
    state: LoopState
    model: LimitedModel
    cuts: window.CutDetector | None

    async def wrap_model_request(
        self, ctx: RunContext[None], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        try:
            response: ModelResponse = await handler(request_context)
        except (asyncio.CancelledError, exceptions.UnexpectedModelBehavior):
            self.state.unmetered = self.state.unmetered or not self.model.waiting
            raise
        except Exception as error:
            self.state.unmetered = self.state.unmetered or _broke_off(error)
            raise
        self.state.responses.append(response)
        await self.model.count(response)
        sent, used = _sent(request_context.messages), response.usage
        estimate = len(sent) // window.CHARS_PER_TOKEN
        self.state.tokens = (used.input_tokens or estimate) + used.output_tokens
        if self.cuts:
            if (request_context.model_settings or {}).get("tool_choice") == "none":
                self.cuts.forget()
            if cut := self.cuts.check(sent, used.input_tokens):
                raise RequestCut(cut)
        return response


def converse(task: Task, connection: Connection, model: Model, tools: Toolbox | None) -> Output:
    # The turn's note says this, in the report and not in the middle of the progress display.
    warnings.filterwarnings("ignore", category=exceptions.DeprecatedModelWarning)
    warnings.filterwarnings("ignore", "The model .* is deprecated", DeprecationWarning)
    endpoint, state, effort = connection.endpoint, LoopState(), EffortFallback()
    # Providers refuse a request that is too long, but a self-hosted server may cut it.
    cuts = window.CutDetector() if endpoint.self_hosted else None
    recorder = ResponseRecorder(state, LimitedModel(model, endpoint, task.limits), cuts)
    strict = endpoint.provider in ("openai", "azure") or None
    output = StructuredOutput(portable(task.schema), strict, wanted=tools is None)
    agent = _agent(task, connection.window, tools, recorder, output, effort)
    conversation = _run_agent(task, agent, output, state, shared_prefix(task, endpoint))
    failure, detail = asyncio.run(_supervise(task, conversation, connection))
    task.limits.cache_written()  # Even if it failed, nobody need wait for this turn.
    last = state.responses[-1] if state.responses else None
    text = (last and last.text) or ""
    if state.draft:  # Marked as reasoning, the draft is not the answer, but its findings are kept.
        text = f"{state.draft}\n</think>\n{text}"
    if last and last.finish_reason == "length" and failure != "too_long":
        failure, detail = "cut_off", "the reply was cut off at the model's token limit"
    elif last and last.finish_reason == "content_filter":
        failure, detail = "refused", detail or "the model refused to answer"
    elif last and last.finish_reason == "error" and not failure:
        failure, detail = "unavailable", "the provider ended the reply with an error"
    elif not failure and state.full and not state.succeeded:
        failure, detail = "too_long", "the prompt leaves no room in the window for a tool's result"
    elif not failure and state.calls and not state.succeeded:
        failure, detail = "tools_failed", TOOLS_FAILED
    elif not failure:
        detail = "; ".join([*connection.notes, *_notes(task, model, state, effort)])
    reads = tools.reads if tools else frozenset()
    usage = state.usage(endpoint)
    return Output(
        text,
        _transcript(state.messages),
        usage,
        failure,
        detail,
        reads,
        asides=state.asides,
        draft=state.draft,
        tools_worked=bool(state.succeeded) if state.calls else None,
    )


async def _run_agent(
    task: Task,
    agent: Agent[None, str],
    output: StructuredOutput,
    state: LoopState,
    prefix: SharedPrefix | None,
) -> None:
    async def run(prompt: str | list[UserContent]) -> str:
        with pydantic_ai.capture_run_messages() as messages:
            try:
                result = await agent.run(
                    prompt,
                    message_history=state.messages,
                    usage_limits=UsageLimits(request_limit=task.agent.max_tool_calls + 4),
                )
            finally:
                state.messages = list(messages)
        return result.output

    if prefix:
        await asyncio.to_thread(task.limits.wait_for_cache)
    text = await run(first_message(task.prompt, prefix))
    whole = state.responses[-1].finish_reason in ("stop", None)
    if task.last_failure and whole and not output.wanted and _needs_restating(task, text):
        state.draft, output.wanted = text, True
        await run(RESTATE)


def _needs_restating(task: Task, text: str) -> bool:
    question = task.question
    try:
        replies.parse(text, reply_names.resolve(question.reply), task.prompt, question.data)
    except replies.BadReply as bad:
        # A model that still waits for a tool's result has no answer to restate.
        return not isinstance(bad, replies.PrintedCall)
    return False


def _agent(
    task: Task,
    size: int | None,
    tools: Toolbox | None,
    recorder: ResponseRecorder,
    output: StructuredOutput,
    fallback: EffortFallback,
) -> Agent[None, str]:
    limit, state = task.agent.max_tool_calls, recorder.state
    model = recorder.model
    prefix = shared_prefix(task, model.endpoint)

    def settings(ctx: RunContext[None]) -> ModelSettings:
        chosen = cache_settings(model, model.endpoint, prefix, has_tools=tools is not None)
        if effort := task.question.seat.effort:
            chosen["thinking"] = effort
        if tools and (state.calls >= limit or state.full or state.draft):
            chosen["tool_choice"] = "none"
        return chosen

    def counted(tool: Callable[..., str]) -> Callable[..., str]:
        @functools.wraps(tool)
        def call(*arguments: Any, **named: Any) -> str:
            state.served += 1
            room = window.room(size, state.tokens) if size else MAX_RESULT
            state.full = state.full or room < SMALLEST_RESULT
            if state.served > limit or state.full or state.draft:
                raise exceptions.ToolFailed(ANSWER_NOW)
            assert tools is not None
            tools.room = min(room, MAX_RESULT)
            try:
                result = tool(*arguments, **named)
            except (ToolError, ValueError, OSError) as error:  # As for a NUL byte in a path.
                raise exceptions.ToolFailed(str(error)) from error
            state.succeeded += 1
            state.tokens += len(result) // window.CHARS_PER_TOKEN
            return f"{result}\n[{ANSWER_NOW}]" if state.served == limit else result

        return call

    def transient(error: Exception) -> bool:
        state.unmetered = state.unmetered or _broke_off(error)
        if _failure(error) in ("quota", "too_long") or output.may_have_caused(error):
            return False
        return isinstance(error, pydantic_ai.capabilities.TRANSIENT_MODEL_ERRORS)

    offered = tools.offered() if tools else {}
    return Agent(
        model,
        name="moot",
        deps_type=type(None),
        model_settings=settings,
        tools=[Tool(counted(tool), name=name, sequential=True) for name, tool in offered.items()],
        retries={"tools": limit, "output": 0},
        capabilities=[
            recorder,
            output,
            fallback,
            RetryOnModelErrors(retry_on=transient, max_attempts=ATTEMPTS, max_delay=LONGEST_WAIT),
        ],
    )


async def _supervise(
    task: Task, conversation: Coroutine[Any, Any, None], connection: Connection
) -> tuple[Failure | None, str]:
    async with connection.http:
        run = asyncio.create_task(conversation)
        while not (run.done() or task.stop.is_set()) and task.seconds_left:
            await asyncio.wait([run], timeout=0.1)
        run.cancel()
        try:
            await run
        except asyncio.CancelledError:
            return ENDINGS["stopped" if task.stop.is_set() else "timed_out"]
        except Exception as error:  # Whatever it is, what was spent must be reported.
            return _failure(error), _reason(error, connection.endpoint.hide)
    return None, ""


def _broke_off(error: BaseException | None) -> bool:
    """Whether the request failed after the provider had it, and so may have been billed."""
    while error:
        lost = (httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError)
        if isinstance(error, lost) or getattr(error, "in_stream", False):
            return True
        error = error.__cause__
    return False


def _failure(error: Exception) -> Failure:
    if isinstance(error, Halted):
        return error.failure
    if isinstance(error, exceptions.ModelHTTPError) and error.status_code == 403:
        # Beside a bad key, this may be moderation, or a model that the account lacks.
        return failure_of(403, str(error.body))
    failure = next(name for kind, name in FAILURES.items() if isinstance(error, kind))
    if isinstance(error, exceptions.ModelHTTPError) and failure in ("rejected", "unavailable"):
        # Some servers tell a bad key or a spent quota only in words.
        return failure_of(error.status_code, str(error.body))
    return failure


def _reason(error: Exception, hide: Callable[[str], str]) -> str:
    if isinstance(error, RequestCut | Halted):
        return opening(hide(str(error)), 600)
    if isinstance(error, exceptions.OutputRetriesExceeded):
        return "the model's reply was empty"
    if isinstance(error, exceptions.UsageLimitExceeded):
        return "the model went on calling tools past max_tool_calls, and gave no answer"
    if isinstance(error, exceptions.ModelHTTPError):
        return error_text(error.status_code, error.body, hide)
    if isinstance(error, exceptions.ModelInvalidResponseError):
        body = opening(hide(str(error.body)), 600)
        return f"the server's reply is no completion ({body}); check the base URL"
    message = opening(hide(str(getattr(error, "message", None) or repr(error))), 600)
    if isinstance(error, exceptions.ModelConnectionError):
        return f"cannot reach the model's server ({message}); check the network and the base URL"
    return message


def _notes(task: Task, model: Model, state: LoopState, effort: EffortFallback) -> list[str]:
    notes = []
    thinks = model.profile.get("supports_thinking") or model.profile.get("thinking_always_enabled")
    if task.question.seat.effort and not thinks:
        notes.append(NO_EFFORT)
    if effort.lowered:
        notes.append(NO_XHIGH)
    if deprecation := model.profile.get("deprecation"):
        ends = f", to end on {deprecation.retirement_date}" if deprecation.retirement_date else ""
        successor = deprecation.replacement or "another model"
        notes.append(f"the provider has deprecated this model{ends}; move to {successor}")
    if state.calls >= task.agent.max_tool_calls > 0:
        notes.append(f"it had to answer at max_tool_calls = {task.agent.max_tool_calls}")
    elif state.full:
        notes.append("it had to answer when its window was full")
    return notes


def _sent(messages: Sequence[ModelMessage]) -> str:
    """The text that every server reads, which leaves out earlier reasoning."""
    parts = [part for message in messages for part in message.parts]
    kinds = ("user-prompt", "text", "tool-return")
    return "\n".join(str(getattr(part, "content", "")) for part in parts if part.part_kind in kinds)


def _transcript(messages: list[ModelMessage]) -> str:
    entries = []
    for part in (part for message in messages for part in message.parts):
        if part.part_kind == "tool-call":
            entries.append(f"[call {part.tool_name}] {part.args_as_json_str()}")
        elif part.part_kind != "user-prompt" and (content := getattr(part, "content", "")):
            entries.append(f"[{part.part_kind}]\n{content}")
    return "\n\n".join(entries)
