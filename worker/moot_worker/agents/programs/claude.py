"""Anthropic's Claude Code."""

from moot_worker.agents.processes import option
from moot_worker.agents.programs.logins import Login
from moot_worker.agents.programs.program import Event, Launch, Program, ProgramOutput, ProgramTurn

INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Claude(Program):
    name = "claude"
    login = Login(
        ".claude",
        ".credentials.json",
        hosts=("api.anthropic.com", "platform.claude.com"),
        folder_env="CLAUDE_CONFIG_DIR",
        section="claudeAiOauth",
        refresh="refreshToken",
        renewed=("accessToken", "expiresAt"),
        expiry=lambda tokens: tokens["expiresAt"] / 1000,
    )

    def launch(self, turn: ProgramTurn) -> Launch:
        tools = ",".join(turn.tools("Read Grep Glob", "Edit Write", "Bash"))
        arguments = [
            *("--print", "--safe-mode", "--restricted", "--strict-mcp-config"),
            *("--no-session-persistence", "--disable-slash-commands"),
            *("--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk"),
            *("--tools", tools, *option("--allowed-tools", tools)),
            *option("--model", turn.endpoint.model),
            *option("--effort", turn.effort),
        ]
        env = {
            "CLAUDE_CODE_MAX_RETRIES": "4",
            "CLAUDE_CODE_TMPDIR": turn.tmp,  # On macOS it ignores TMPDIR, and would write to /tmp.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # Else an @name in the diff would attach that file to the prompt.
            "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
        }
        if turn.url:
            env |= {"ANTHROPIC_BASE_URL": turn.url, "ANTHROPIC_API_KEY": turn.key}
        return Launch(arguments, turn.prompt.encode(errors="replace"), env)

    def read_event(self, event: Event, output: ProgramOutput) -> None:
        match event:
            case {"type": "assistant", "message": {"content": [*parts]}}:
                for part in parts:
                    if part["type"] == "text":
                        output.add_message(part["text"])
                    elif part["type"] == "tool_use":
                        output.set_text_aside()
                        output.add_arguments(part.get("input"))
            case {"type": "user", "message": {"content": [*parts]}}:
                results = [part for part in parts if part["type"] == "tool_result"]
                output.calls += [not result.get("is_error") for result in results]
            case {"type": "result"}:
                text = str(event.get("result") or "")
                if event.get("is_error"):  # Its subtype says "success" even then.
                    output.error = text or str(event.get("errors") or event["subtype"])
                    output.set_text_aside()
                elif text.strip() not in output.text:
                    output.add_message(text)
                if event.get("stop_reason") == "refusal":
                    output.failure, output.error = "refused", "the model refused to answer"
                elif event.get("stop_reason") == "max_tokens":
                    output.failure, output.error = "cut_off", "the reply reached the token limit"
                usage = event["usage"]
                given = sum(int(usage.get(name) or 0) for name in INPUT_COUNTS)
                output.tokens = given, int(usage["output_tokens"])


PROGRAM = Claude()
problem, answer = PROGRAM.problem, PROGRAM.answer
