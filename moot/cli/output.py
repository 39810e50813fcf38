"""Reports go to standard output; everything else, to standard error."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from rich.console import Console

from moot.reports.blocks import Block, clean, for_logs
from moot.reports.formats import text
from moot.reports.views.document import last_screen, view
from moot.service.options import STANDARD_OUTPUT, ReportOptions, save_text
from moot_orchestrator.errors import InputError
from moot_orchestrator.masking import mask
from moot_orchestrator.results import Report


def say(message: str) -> None:
    try:
        print(for_logs(clean(message)), file=sys.stderr, flush=True)
    except OSError:
        # A closed terminal must not stop a run from being wound up.
        _give_up(sys.stderr)


def mask_logs() -> None:
    """Mask each record as it is made, since libraries such as uvicorn bring their own handlers."""
    make = logging.getLogRecordFactory()

    def make_masked(*args: Any, **fields: Any) -> logging.LogRecord:
        record = make(*args, **fields)
        # A message that does not fit its arguments is for the handler to report.
        with contextlib.suppress(TypeError, ValueError, KeyError):
            if (shown := mask(message := record.getMessage())) != message:
                record.msg, record.args = shown, ()
        if record.exc_info and record.exc_info[0]:
            record.exc_text = mask(logging.Formatter().formatException(record.exc_info))
        return record

    logging.setLogRecordFactory(make_masked)


def write(content: str) -> None:
    try:
        sys.stdout.write(content)
        sys.stdout.flush()
    except OSError as error:
        _give_up(sys.stdout)
        # A reader may leave early, as `head` does. The exit code is then still the verdict's.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def _give_up(stream: TextIO) -> None:
    """Python would try what is left in the buffer again at exit, and then exit 120."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def display(blocks: Iterable[Block]) -> None:
    if sys.stdout.isatty():
        text.show(blocks, Console())
    else:
        write(text.plain(blocks))


def emit(report: Report, shown: ReportOptions) -> None:
    if (path := shown.output) and path != STANDARD_OUTPUT:
        save_text(shown.rendered(report), path)
        say(f"{text.plain(last_screen(report))}The report is in {path}")
    elif shown.format == "text":
        display(view(report, shown.detail))
    else:
        write(shown.rendered(report))
