"""Handing an agent the whole of the guidance that its prompt has only parts of."""

from moot_orchestrator.flows.common import guidance
from moot_orchestrator.prompts import Prompts
from moot_orchestrator.records import Question
from moot_sandbox.interface import Sandbox

prompt = Prompts(__file__)


def put(question: Question, sandbox: Sandbox) -> str:
    """The file's path in the sandbox. Empty if the prompt leaves nothing out."""
    text = guidance.fenced(question.guidance)
    return text and sandbox.put("guidance.md", text.encode(errors="replace"))


def note(question: Question, path: str) -> str:
    """What ends the prompt. An agent that can open no such file gets as much text as a seat."""
    if not question.guidance:
        return ""
    if path:
        return f"\n\n{prompt('guidance-file', path=path)}"
    size = int(guidance.GUIDANCE_BYTES * guidance.share([question.seat]))
    files = guidance.fenced(guidance.fitted(question.guidance, size))
    return f"\n\n{prompt('guidance-text', files=files)}"
