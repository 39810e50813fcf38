"""Google's Antigravity CLI. Written from descriptions of its headless mode, and not yet run."""

import json

from moot_worker.agents.processes import option
from moot_worker.agents.programs.program import Event, Launch, Program, ProgramOutput, ProgramTurn
from moot_worker.gateway.endpoints import AGY_LEVEL


class Agy(Program):
    name = "agy"

    def launch(self, turn: ProgramTurn) -> Launch:
        model, effort = turn.endpoint.model, turn.effort and turn.effort.removeprefix("x")
        # It refuses a model with no effort, and one whose id names another effort.
        if level := AGY_LEVEL.search(turn.task.agent.model or ""):
            if effort and effort != level[1]:
                turn.output.note = f"it ran at the effort in its model's id, {level[1]}"
            effort = level[1]
        elif model:
            effort = effort or "high"
        # No -p: it would take the next argument for the prompt.
        arguments = [
            *("--input-format", "stream-json", "--output-format", "stream-json"),
            *("--print-timeout", f"{int(turn.task.seconds_left) + 10}s"),
            *("--add-dir", turn.workdir, "--disable-slash-commands"),
            *option("--model", model),
            *option("--effort", effort),
        ]
        if turn.tools("", "", "run"):
            # Else a refused command ends the turn with no answer. The sandbox is the limit.
            arguments.append("--dangerously-skip-permissions")
        message = {"event": "user", "message": {"role": "user", "content": turn.prompt}}
        settings = {"modelProvider": "gemini", "trustedWorkspaces": [turn.workdir]}
        return Launch(
            arguments,
            json.dumps(message).encode() + b"\n",
            {
                "GOOGLE_GEMINI_BASE_URL": turn.url,
                "GEMINI_API_KEY": turn.key,
                "AGY_CLI_DISABLE_AUTO_UPDATE": "true",
            },
            {".gemini/antigravity-cli/settings.json": json.dumps(settings)},
        )

    def read_event(self, event: Event, output: ProgramOutput) -> None:
        match event:
            case {"step_update": {"step_type": "agent_response", "text_delta": str(text)}}:
                output.text += text
            case {"step_update": {"step_type": "tool", "state": state} as step}:
                output.set_text_aside()
                if state in ("DONE", "ERROR"):
                    output.calls.append(state == "DONE")
                output.add_arguments(step.get("tool_info", {}).get("parameters"))
            case {"result": {"status": "SUCCESS", "response": str(text)}}:
                # The response may repeat what was said beside the tool calls.
                output.asides.append(text)
                output.text = output.text if output.text.strip() else text
            case {"result": {"status": status} as result} if status != "SUCCESS":
                output.error = str(result.get("error") or status)


PROGRAM = Agy()
problem, answer = PROGRAM.problem, PROGRAM.answer
