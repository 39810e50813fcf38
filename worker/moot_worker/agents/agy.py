"""Google's Antigravity CLI. Written from descriptions of its headless mode, and not yet run."""

import json

from moot_worker.agents.program import Event, Heard, Launch, Program, Setting, option


class Agy(Program):
    name = "agy"

    def launch(self, setting: Setting) -> Launch:
        # No -p: it would take the next argument for the prompt.
        arguments = [
            *("--input-format", "stream-json", "--output-format", "stream-json"),
            *("--print-timeout", f"{int(setting.task.seconds_left) + 10}s"),
            *("--add-dir", setting.workdir, "--disable-slash-commands"),
            *option("--model", setting.endpoint.model),
            *option("--effort", setting.effort and setting.effort.removeprefix("x")),
        ]
        if setting.tools("", "", "run"):
            # Else a refused command ends the turn with no answer. The sandbox is the limit.
            arguments.append("--dangerously-skip-permissions")
        message = {"event": "user", "message": {"role": "user", "content": setting.prompt}}
        settings = {"modelProvider": "gemini", "trustedWorkspaces": [setting.workdir]}
        return Launch(
            arguments,
            json.dumps(message).encode() + b"\n",
            {
                "GOOGLE_GEMINI_BASE_URL": setting.url,
                "GEMINI_API_KEY": setting.key,
                "AGY_CLI_DISABLE_AUTO_UPDATE": "true",
            },
            {".gemini/antigravity-cli/settings.json": json.dumps(settings)},
        )

    def hear(self, event: Event, heard: Heard) -> None:
        match event:
            case {"step_update": {"step_type": "tool", "state": "DONE" | "ERROR" as state}}:
                heard.calls.append(state == "DONE")
            case {"result": {"status": "SUCCESS", "response": str(text)}}:
                heard.text = text
            case {"result": {"status": status} as result} if status != "SUCCESS":
                heard.error = str(result.get("error") or status)


PROGRAM = Agy()
problem, answer = PROGRAM.problem, PROGRAM.answer
