"""A cc-debate configuration that uses every key."""

import json
from pathlib import Path

DEBATE = {
    "_comment": ["Any key that starts with an underscore."],
    "default_reviewers": ["Executor", "second"],
    "claude_reviewers": {
        "skeptic": ["fable", "opus"],
        "operator": "sonnet",
        "pentester": "auto",
        "simplifier": False,
        "~/modeller.md": "opus",
    },
    "reviewers": {
        "executor": {
            "_why": "cheap",
            "agent": "codex",
            "model": "gpt-6-luna",
            "timeout": 900,
            "retries": 2,
            "mode": "exec",
            "effort": "max",
            "system_prompt": 'Trace "what" runs — all of it.\nC:\\temp 🙂',
        },
        "second": {"agent": "antigravity", "model": "Gemini 3.1 Pro (High)"},
        "auditor": {"agent": "opus"},
        "spare one": {"agent": "mercury", "model_id": "deepseek/deepseek-v4-pro"},
    },
    "presets": {
        "tight": {"description": "Cheap", "reviewers": ["executor"], "claude_reviewers": {}},
        "second": {"reviewers": ["spare one"]},
        "security": {"claude_reviewers": {"pentester": "sonnet"}},
        "untrusted": {"reviewers": ["second"], "claude_reviewers": {}},
    },
}


def write_debate(content=DEBATE, keys=None):
    """Under the test's HOME, where cc-debate keeps it."""
    (Path.home() / "modeller.md").write_text("You model data.\n")
    path = Path.home() / ".claude" / "debate-acpx.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))
    if keys is not None:
        path.with_name("debate-keys.json").write_text(json.dumps(keys))
        path.with_name("debate-keys.json").chmod(0o600)
    return path
