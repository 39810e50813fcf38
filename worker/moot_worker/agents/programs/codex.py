"""OpenAI's Codex CLI."""

import base64
import json
from typing import Any

from moot_worker.agents.programs.logins import Login
from moot_worker.agents.programs.program import Event, Launch, Program, ProgramOutput, ProgramTurn

FEATURES_OFF = (
    *("apps", "plugins", "hooks", "sleep_tool", "goals", "image_generation", "browser_use"),
    *("computer_use", "shell_snapshot", "enable_request_compression"),
    "unbounded_connection_retries",
)


def _expiry(tokens: dict[str, Any]) -> float:
    claims = tokens["access_token"].split(".")[1]
    return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])


class Codex(Program):
    name = "codex"
    login = Login(
        ".codex",
        "auth.json",
        hosts=("chatgpt.com", "auth.openai.com"),
        folder_env="CODEX_HOME",
        section="tokens",
        refresh="refresh_token",
        renewed=("access_token", "id_token"),
        other_fields=("auth_mode", "last_refresh"),
        expiry=_expiry,
    )

    def launch(self, turn: ProgramTurn) -> Launch:
        task = turn.task
        config: dict[str, object] = {
            "approval_policy": "never",
            "web_search": "disabled",
            "project_doc_max_bytes": 0,
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "agents.enabled": False,
            "features.shell_tool": task.workdir is not None,
            **{f"features.{feature}": False for feature in FEATURES_OFF},
        }
        # Codex's own sandbox cannot start inside another.
        own = "workspace-write" if task.question.writable else "read-only"
        config["sandbox_mode"] = own if task.backend.name == "none" else "danger-full-access"
        if turn.effort:
            config["model_reasoning_effort"] = turn.effort
        if turn.endpoint.model:
            config["model"] = turn.endpoint.model
        if turn.url:
            provider = {"name": "Moot", "base_url": turn.url, "env_key": "MOOT_KEY"}
            config["model_provider"] = "moot"
            config |= {f"model_providers.moot.{name}": value for name, value in provider.items()}
        toml = "".join(f"{name} = {json.dumps(value)}\n" for name, value in config.items())
        return Launch(
            ["exec", "--ephemeral", "--skip-git-repo-check", "--ignore-rules", "--json", "-"],
            turn.prompt.encode(errors="replace"),
            {"MOOT_KEY": turn.key},
            {".codex/config.toml": toml},
        )

    def read_event(self, event: Event, output: ProgramOutput) -> None:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                output.add_message(text)
            case {"type": "item.completed", "item": {"type": "command_execution"} as item}:
                output.set_text_aside()
                output.add_arguments(item.get("command"))
                output.calls.append(item["status"] == "completed")
            case {"type": "item.completed", "item": {"type": "file_change", "status": status}}:
                output.set_text_aside()
                output.calls.append(status == "completed")
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                output.add_arguments(item.get("command"))  # It may never complete.
            case {"type": "item.started" | "item.updated", "item": {"type": "todo_list"} as item}:
                output.set_text_aside()
                output.add_arguments(item.get("items"))
            case {"type": "turn.completed", "usage": usage}:
                output.tokens = int(usage["input_tokens"]), int(usage["output_tokens"])
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                output.error = message


PROGRAM = Codex()
problem, answer = PROGRAM.problem, PROGRAM.answer
