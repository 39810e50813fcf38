"""opencode, with a model of any provider."""

import json
from collections.abc import Mapping
from typing import Any

from moot_orchestrator.config.schema import AgentConfig
from moot_worker.agents.processes import option
from moot_worker.agents.programs.program import Event, Launch, Program, ProgramOutput, ProgramTurn
from moot_worker.gateway.endpoints import endpoint_of

OFF = (
    *("AUTOUPDATE", "MODELS_FETCH", "PROJECT_CONFIG", "CLAUDE_CODE", "DEFAULT_PLUGINS"),
    *("EXTERNAL_SKILLS", "LSP_DOWNLOAD"),
)
NEEDS_MODEL = 'opencode needs model = "PROVIDER:NAME"'
VERSIONS = {"anthropic": "/v1", "google": "/v1beta"}


class Opencode(Program):
    name = "opencode"

    def problem(self, agent: AgentConfig, keys: Mapping[str, str]) -> str:
        endpoint = endpoint_of(agent, keys)
        no_model = "" if endpoint.url and endpoint.model else NEEDS_MODEL
        return super().problem(agent, keys) or no_model

    def launch(self, turn: ProgramTurn) -> Launch:
        endpoint = turn.endpoint
        url = turn.url + VERSIONS.get(endpoint.provider, "")
        provider: dict[str, Any] = {
            "options": {"baseURL": url, "apiKey": turn.key},
            "models": {endpoint.model: {}},
        }
        if not endpoint.provider:
            provider["npm"] = "@ai-sdk/openai-compatible"
        name = endpoint.provider or "moot"
        tools = turn.tools("read grep glob list", "edit", "bash external_directory")
        config = {
            "provider": {name: provider},
            "model": f"{name}/{endpoint.model}",
            "small_model": f"{name}/{endpoint.model}",
            "permission": {"*": "deny"} | dict.fromkeys(tools, "allow"),
            "agent": {"title": {"disable": True}},
            "share": "disabled",
            **dict.fromkeys(("snapshot", "lsp", "formatter"), False),
        }
        return Launch(
            ["run", "--pure", "--format", "json", *option("--variant", turn.effort)],
            turn.prompt.encode(errors="replace"),
            {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
            | {f"OPENCODE_DISABLE_{feature}": "1" for feature in OFF},
        )

    def read_event(self, event: Event, output: ProgramOutput) -> None:
        match event:
            case {"type": "step_start"}:
                output.set_text_aside()
            case {"type": "text", "part": {"text": str(text)}}:
                output.text += text
            case {"type": "tool_use", "part": {"tool": tool, "state": {"status": status} as state}}:
                output.add_arguments(state.get("input"))
                output.calls.append(status == "completed" and tool != "invalid")
            case {"type": "error", "error": error}:
                output.error = str(error.get("data", {}).get("message") or error)


PROGRAM = Opencode()
problem, answer = PROGRAM.problem, PROGRAM.answer
