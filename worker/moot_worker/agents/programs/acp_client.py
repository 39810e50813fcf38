"""The client's side of one ACP session: one prompt, reads allowed, all else refused."""

import asyncio
from typing import Any, BinaryIO, cast

import acp
from acp import schema
from pydantic import ValidationError

from moot_orchestrator.records import Failure
from moot_worker.agents.programs.program import ProgramTurn
from moot_worker.gateway.endpoints import NO_EFFORT

READING = {"read", "search", "think"}
WRITING = {"edit", "delete", "move"}
STOPS: dict[str, Failure] = {
    "max_tokens": "cut_off",
    "max_turn_requests": "cut_off",
    "refusal": "refused",
    "cancelled": "crashed",
}


class AcpSession:
    """The client offers no files or terminal, since the agent has those of the sandbox."""

    def __init__(self, turn: ProgramTurn, *, configured: bool) -> None:
        """`configured` says that the command line has already chosen the model and the effort."""
        self.turn, self.output, self.configured = turn, turn.output, configured
        self.kinds: dict[str, str] = {}

    def talk(self, stdin: BinaryIO, stdout: BinaryIO, /) -> None:
        try:
            asyncio.run(self._connect(stdin, stdout))
        except acp.RequestError as error:
            self.output.error = f"{error} {error.data or ''}".strip()
        except (ConnectionError, ValidationError) as error:
            self.output.error = f"the agent did not complete the protocol: {error}"

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **more: Any,
    ) -> schema.RequestPermissionResponse:
        allowed = READING | (WRITING if self.turn.task.question.writable else set())
        kind = tool_call.kind or self.kinds.get(tool_call.tool_call_id)
        self.output.add_arguments(tool_call.title, tool_call.raw_input)
        if kind not in allowed:
            self.output.calls.append(False)
        wanted = "allow_once" if kind in allowed else "reject_once"
        chosen = next((option.option_id for option in options if option.kind == wanted), None)
        outcome = schema.AllowedOutcome(option_id=chosen) if chosen else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, session_id: str, update: Any, **more: Any) -> None:
        if update.session_update == "agent_message_chunk" and update.content.type == "text":
            self.output.text += update.content.text
        elif update.session_update in ("tool_call", "tool_call_update"):
            if update.session_update == "tool_call":
                self.output.set_text_aside()
            self.output.add_arguments(update.title, update.raw_input)
            if update.kind:
                self.kinds[update.tool_call_id] = update.kind
            if update.status in ("completed", "failed"):
                self.output.calls.append(update.status == "completed")

    async def _connect(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        source, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), stdout
        )
        sink, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), stdin
        )
        writer = asyncio.StreamWriter(sink, protocol, None, loop)
        try:
            async with acp.connect_to_agent(cast(acp.Client, self), writer, reader) as agent:
                await self._ask(agent)
        finally:
            source.close()
            writer.close()

    async def _ask(self, agent: Any) -> None:
        turn, output = self.turn, self.output
        await agent.initialize(acp.PROTOCOL_VERSION, schema.ClientCapabilities())
        session = await agent.new_session(cwd=turn.workdir, mcp_servers=[])
        session_id, options = session.session_id, session.config_options
        for category, wanted in (
            ("model", turn.endpoint.model),
            ("thought_level", turn.effort),
        ):
            if self.configured or not wanted:
                continue
            if choice := _choice(options, category, wanted):
                # The levels of effort on offer depend on the model.
                reply = await agent.set_config_option(session_id=session_id, **choice)
                options = reply.config_options
            elif turn.url:
                continue  # The gateway sees what is really asked for.
            elif category == "model":
                output.failure, output.error = "rejected", f"the agent does not offer {wanted}"
                return
            else:
                output.note = NO_EFFORT
        reply = await agent.prompt(
            session_id=session_id,
            prompt=[schema.TextContentBlock(type="text", text=turn.prompt)],
        )
        if reply.usage:
            output.tokens = reply.usage.input_tokens, reply.usage.output_tokens
        if reply.stop_reason in STOPS:
            output.failure = STOPS[reply.stop_reason]
            output.error = f"the agent stopped with {reply.stop_reason}"


def _choice(options: list[Any] | None, category: str, wanted: str) -> dict[str, str] | None:
    for option in options or ():
        if option.category == category and option.type == "select":
            for entry in option.options:
                for choice in getattr(entry, "options", [entry]):
                    if wanted in (choice.value, choice.value.partition("/")[2]):
                        return {"config_id": option.id, "value": choice.value}
    return None
