"""A run as a folder that a person can read: its input, every prompt and reply, and the report."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from moot.clients.base import Client
from moot.reports.formats import as_json, render
from moot_orchestrator.errors import InputError
from moot_orchestrator.masking import learned, mask, masked
from moot_orchestrator.records import digest
from moot_orchestrator.results import Report
from moot_orchestrator.store.migrations import FORMAT, pending


def export(client: Client, report: Report, folder: Path, *, private: bool = False) -> None:
    """In a `private` folder, which stays beside the store, only the report is masked."""
    known = {} if private else learned(report)

    def write(name: str, whole: str) -> None:
        if text := whole if private else _masked(name, whole, known):
            # Nobody must apply a patch that has a marker in place of a secret.
            name += ".masked" if name.endswith(".patch") and text != whole else ""
            path = folder.joinpath(*map(_safe, name.split("/")))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8", errors="replace", newline="")

    try:
        # The folder is private because it holds the user's code.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _stamp(folder)
        write("input.json", client.input(report.run))
        write("report.json", render(report, "json"))
        write("report.md", render(report, "markdown"))
        for name, text in report.documents.items():
            write(name, text)
        asked: Counter[str] = Counter()
        for exchange in client.exchanges(report.run):
            step = exchange.step
            step_folder = f"steps/{step.key}" + (
                f"/resume-{step.generation}" if step.generation else ""
            )
            asked[step_folder] += 1
            if asked[step_folder] > 1:  # The step was asked again after an upgrade.
                step_folder += f"/again-{asked[step_folder] - 1}"
            write(f"{step_folder}/prompt.md", exchange.question.prompt)
            write(f"{step_folder}/change.patch", step.patch)
            for number, turn in enumerate(exchange.turns, 1):
                suffix = f"-{number}" if len(exchange.turns) > 1 else ""
                write(f"{step_folder}/reply{suffix}.txt", turn.text)
                write(f"{step_folder}/transcript{suffix}.txt", turn.transcript)
                write(f"{step_folder}/error{suffix}.txt", turn.error)
            if not exchange.turns and step.failure:
                write(f"{step_folder}/error.txt", step.detail)
    except OSError as error:
        raise InputError(f"Cannot write the run's folder {folder}: {error.strerror}.") from error


def _masked(name: str, text: str, known: Mapping[str, str]) -> str:
    """JSON is masked as data, since its escapes would hide a secret."""
    if name.endswith(".json"):
        with contextlib.suppress(ValueError):
            data = json.loads(text)
            return text if (shown := masked(data)) == data else as_json(shown)
    return mask(text, known)


def _stamp(folder: Path) -> None:
    """Refuse a newer format. The files have the same names and places in all formats so far."""
    stamp = folder / "FORMAT"
    found = stamp.read_bytes().strip() if stamp.exists() else b""
    if not found.isdigit() or pending(int(found), str(folder)):
        stamp.write_text(f"{FORMAT}\n")


def _safe(name: str) -> str:
    """The name made safe as one part of a path, since a key can hold words that an agent chose."""
    safe = re.sub(r"[^\w.+-]|^\.", "_", mask(name)) or "_"
    return safe if len(safe) <= 60 else f"{safe[:50]}-{digest(name)[:9]}"
