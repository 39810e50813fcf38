"""Staying with a run until it ends, showing its progress, and exiting as it does."""

import contextlib
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import NoReturn

import typer
from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from moot.cli.output import emit, say, write
from moot.clients.base import Client
from moot.reports.blocks import Block, one_line
from moot.reports.formats import text
from moot.reports.views.frame import account, question
from moot.reports.views.words import badge, cost, duration
from moot.service.options import ReportOptions
from moot.service.runs import NotDelivered, RunHandle
from moot_orchestrator.errors import Conflict, InputError, MootError, NotFound
from moot_orchestrator.masking import masked
from moot_orchestrator.records import Event, Run, Step, Usage
from moot_orchestrator.results import Report


def attend(
    run: RunHandle, shown: ReportOptions, *, own: bool = True, detach: bool = False
) -> NoReturn:
    """`own`: this command set the run going, so Ctrl-C stops it and its questions come here."""
    if detach and not run.ready:
        write(f"{run.id}\n")
        raise typer.Exit
    report = run.ready or _follow(run, own)
    code, problem = None, ""
    try:
        report = run.deliver(report)
    except NotDelivered as error:
        report, code, problem = error.report, error.exit_code, f"moot: {error}"
    keep_folder(run, report)
    try:
        emit(report, shown)
    except MootError as error:
        say(f"moot: {error}\nThe run is kept: moot show {report.run}")
        code = 3
    if problem:
        say(problem)
    raise typer.Exit(code or report.exit_code)


def keep_folder(run: RunHandle, report: Report) -> None:
    try:
        run.keep_folder(report)
    except MootError as error:
        say(f"moot: {error}")


def _follow(run: RunHandle, own: bool) -> Report:
    client = run.where.client
    shown: list[Block] = []
    try:
        while True:
            with signals_interrupt(own and not client.detached):
                show_progress(client.run(run.id), client.follow(run.id))
            report = run.report()
            if not (own and _answer_at_terminal(client, report, shown)):
                return report
    except KeyboardInterrupt:
        _interrupted(run, own)
    except NotFound:
        why = "It was deleted"
        if client.detached:
            why += ", or Redis restarted without its data, which `appendonly yes` prevents"
        say(f"moot: Run {run.id} is gone. {why}. Start a new run.")
        raise typer.Exit(3) from None
    except MootError as error:
        say(f"moot: {error}\nWhen that is mended: moot resume {run.id}")
        raise typer.Exit(3) from None


def _answer_at_terminal(client: Client, report: Report, shown: list[Block]) -> bool:
    """False if nobody is there, or the answer is put off."""
    if not (report.pause and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    # Each question is preceded by what is new since the last.
    body = list(account(masked(report)))
    same = next(
        (n for n, (a, b) in enumerate(zip(body, shown, strict=False)) if a != b), len(shown)
    )
    shown[:] = body
    text.show([*body[same:], *question(report.pause)], Console(stderr=True))
    while True:
        print("Your answer (Enter to answer later): ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip()
        try:
            return bool(answer and client.answer(report.run, answer, report.pause.id))
        except InputError as error:
            say(str(error))
        except Conflict:
            return True  # Someone else answered first.


def ignore_signals() -> None:
    """A second signal must not cut short the recording of what was paid for."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)


def _interrupted(run: RunHandle, own: bool) -> NoReturn:
    ignore_signals()
    client = run.where.client
    if not own:
        say(f"\nThe run goes on. To watch again: moot watch {run.id}")
    elif client.run(run.id).state == "paused":
        say(f"\nThe run waits for you: moot answer {run.id}")
    else:
        client.interrupt(run.id)
        keep_folder(run, run.report())
        say(f"\nInterrupted. Finished steps are kept; to go on: moot resume {run.id}")
    raise typer.Exit(130)


@contextlib.contextmanager
def signals_interrupt(wanted: bool) -> Iterator[None]:
    """A local run dies with its process, so a hang-up or SIGTERM winds it up as Ctrl-C does."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise KeyboardInterrupt

    heeded = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in heeded if wanted else ():
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)


def show_progress(run: Run, events: Iterable[Event]) -> None:
    """A live table on a terminal, and plain lines elsewhere."""
    console = Console(stderr=True)
    if sys.stderr.isatty() and not console.is_dumb_terminal:
        board = ProgressTable(run, console)
        with Live(board, console=console, refresh_per_second=8, transient=True):
            for event in events:
                board.update(event)
        return
    say(f"run {run.id}: {one_line(run.title)}")
    detail = ""
    said: set[tuple[str, str, str]] = set()
    first_with: dict[str, str] = {}
    for event in events:
        if (step := event.step) and step.state != "queued" and step.generation >= run.generation:
            if step.failure and (first := first_with.setdefault(step.detail, step.key)) != step.key:
                step = step.but(detail=f"the same as {first}")
            # A running step is recorded again at each change, and may wait many times.
            if (news := (step.id, step.worker, line := _line(step))) not in said:
                said.add(news)
                say(line)
        elif event.run and event.run.state == "running" and event.run.detail != detail:
            detail = event.run.detail
            say(detail or "the run goes on")


def _state(step: Step) -> str:
    return "reused" if step.cached else step.failure or step.state


def _line(step: Step) -> str:
    if not step.ended and step.detail:
        return one_line(f"{step.key}: {step.detail}")
    if not step.ended:
        return one_line(f"{step.key}: started ({step.model or step.agent})")
    spent = f", {cost(step.usage)}" if step.usage.priced_usd else ""
    why = f": {step.detail}" if step.failure else ""
    return one_line(
        f"{step.key}: {_state(step).replace('_', ' ')} in {duration(step.seconds)}{spent}{why}"
    )


class ProgressTable:
    def __init__(self, run: Run, console: Console) -> None:
        self._run = run
        self._console = console
        self._steps: dict[str, Step] = {}
        self._usage = Usage()
        self._spinner = Spinner("dots", style="cyan")
        self._lock = threading.Lock()  # Live draws from a thread of its own.

    def update(self, event: Event) -> None:
        with self._lock:
            self._run = event.run or self._run
            if step := event.step:
                self._steps[step.key] = step
                self._usage += step.usage if step.ended else Usage()

    def __rich__(self) -> Group:
        with self._lock:
            steps = list(self._steps.values())
        # When not all fit, what is running or has failed matters most.
        order = {"running": 0, "failed": 1, "queued": 2, "done": 3}
        room = max(self._console.height - 6, 3)
        shown = {step.key for step in sorted(steps, key=lambda step: order[step.state])[:room]}
        table = Table.grid("", "", "", "", "", "", padding=(0, 2))
        # Only the other columns shrink on a narrow terminal, so the figures stay whole.
        for index in (0, 4, 5):
            table.columns[index].no_wrap = True
        table.columns[4].justify = table.columns[5].justify = "right"
        for step in steps:
            if step.key in shown:
                self._add_row(table, step)
        usage = sum((step.usage for step in steps if not step.ended), self._usage)
        states = Counter[str](step.state for step in steps)
        summary = [
            *(f"{states[state]} {state}" for state in order if states[state]),
            duration(time.time() - self._run.created),
            f"{usage.tokens:,} tokens",
            cost(usage),
        ]
        title = Text.assemble((one_line(self._run.title), "bold"), (f"  run {self._run.id}", "dim"))
        waiting = [Text(one_line(self._run.detail), "yellow")] if self._run.detail else []
        return Group(title, table, Text(", ".join(summary), "dim"), *waiting)

    def _add_row(self, table: Table, step: Step) -> None:
        running = step.state == "running"
        seconds = max(time.time() - (step.started or 0), 0) if running else step.seconds
        marks = {"done": Text("✓", "green"), "failed": Text("✗", "red")}
        state = text.styled(badge(_state(step)))
        if step.failure:
            state = Text(_state(step).replace("_", " "), "red")
        elif running and step.detail:
            state = Text(one_line(step.detail), "yellow")
        words = [Text(one_line(step.key)), Text(one_line(step.model or step.agent), "dim"), state]
        for cell in words:
            cell.no_wrap = True
        table.add_row(
            self._spinner if running else marks.get(step.state, Text("·", "dim")),
            *words,
            duration(seconds) if step.started else "",
            cost(step.usage) if step.usage.priced_usd else "",
        )
