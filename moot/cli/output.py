"""Reports go to standard output; everything else, to standard error."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from moot.reports import Format, render, text
from moot.reports.blocks import Block, clean
from moot.reports.views import ending, view
from moot_orchestrator.errors import InputError
from moot_orchestrator.results import Report


def say(message: str) -> None:
    # A closed terminal must not stop a run from being wound up.
    with contextlib.suppress(OSError):
        print(text.for_logs(clean(message)), file=sys.stderr, flush=True)


def write(content: str) -> None:
    try:
        sys.stdout.write(content)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left early, as `head` does. The exit code must still be the verdict's.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def display(blocks: Iterable[Block]) -> None:
    if sys.stdout.isatty():
        text.show(blocks, Console())
    else:
        write(text.plain(blocks))


def check_writable(path: Path | None) -> None:
    """Before anything is paid for."""
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise InputError(f"Cannot write the report to {path}. Name a file in a writable folder.")


def emit(report: Report, format: Format, path: Path | None) -> None:
    if path:
        try:
            path.write_text(render(report, format), "utf-8")
        except OSError as error:
            raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from error
        say(f"{text.plain(ending(report))}The report is in {path}")
    elif format == "text":
        display(view(report))
    else:
        write(render(report, format))
