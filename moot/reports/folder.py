"""A run as a folder that a person can read: its input, every prompt and reply, and the report."""

import re
from pathlib import Path

from moot.client import Client
from moot.reports import render
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import digest
from moot_orchestrator.results import Report
from moot_orchestrator.store.base import FORMAT


def export(client: Client, report: Report, folder: Path) -> None:
    def write(name: str, text: str) -> None:
        if text:
            path = folder.joinpath(*map(_safe, name.split("/")))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8", errors="replace", newline="")

    try:
        # It holds the user's code.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write("FORMAT", f"{FORMAT}\n")
        write("input.json", client.input(report.run))
        write("report.json", render(report, "json"))
        write("report.md", render(report, "markdown"))
        for name, text in report.documents.items():
            write(name, text)
        for exchange in client.exchanges(report.run):
            step = exchange.step
            home = f"steps/{step.key}" + (f"/resume-{step.generation}" if step.generation else "")
            write(f"{home}/prompt.md", exchange.question.prompt)
            write(f"{home}/change.patch", step.patch)
            for number, turn in enumerate(exchange.turns, 1):
                suffix = f"-{number}" if len(exchange.turns) > 1 else ""
                write(f"{home}/reply{suffix}.txt", turn.text)
                write(f"{home}/transcript{suffix}.txt", turn.transcript)
                write(f"{home}/error{suffix}.txt", turn.error)
            if not exchange.turns and step.failure:
                write(f"{home}/error.txt", step.detail)
    except OSError as error:
        raise InputError(f"Cannot write the run's folder {folder}: {error.strerror}.") from error


def _safe(name: str) -> str:
    """One folder or file name. Keys can hold words that an agent chose."""
    safe = re.sub(r"[^\w.+-]|^\.", "_", name) or "_"
    return safe if len(safe) <= 60 else f"{safe[:50]}-{digest(name)[:9]}"
