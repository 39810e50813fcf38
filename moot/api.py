"""Starting, watching, answering and reading runs from Python."""

import contextlib
import sys
from pathlib import Path
from typing import Any, Self

from moot.service import own_flows
from moot.service.arguments import parse
from moot.service.core import Service
from moot.service.options import STANDARD_OUTPUT, Hosting, ReportOptions, save_text
from moot.service.own_flows import FlowSource
from moot.service.runs import RunHandle
from moot_orchestrator.results import Report


class OwnedRun(RunHandle):
    """A handle on a run, from `start` or `attach`. Use it in a `with` block, or close it."""

    def __init__(self, run: RunHandle, shown: ReportOptions) -> None:
        super().__init__(run.where, run.id, run.ready, run.after)
        self._shown = shown

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def wait(self) -> Report:
        report, shown = super().wait(), self._shown
        if shown.output == STANDARD_OUTPUT:
            sys.stdout.write(shown.rendered(report))
        elif shown.output:
            save_text(shown.rendered(report), shown.output)
        return report

    def close(self) -> None:
        """A run on a cluster goes on. One that this handle drives is interrupted, resumably."""
        self.where.client.close()


Run = OwnedRun


def start(
    flow: FlowSource, subject: str | Path = "", *, repo: str | Path | None = ".", **options: Any
) -> Run:
    """Start a flow, given by its name, its file or its function, and return without waiting.

    `subject` is the text to work on, or the `Path` of a file that holds it. `repo` is a folder of
    the repository that agents may read, or None for none. `options` are the flags of the flow's
    command, such as `no_cache=True` or `deadline="5m"`.
    """
    arguments = parse(flow, subject, None if repo is None else Path(repo).absolute(), options)
    with contextlib.ExitStack() as on_error:
        service = on_error.enter_context(Service.open(arguments.setup))
        run = service.start(arguments.flow, arguments.target, arguments.options)
        on_error.pop_all()
    return Run(run, arguments.shown)


def attach(run: str = "last", flow: FlowSource | None = None) -> Run:
    """A stored run, by its id or a prefix. One started from a function needs that to go on."""
    with contextlib.ExitStack() as on_error:
        service = on_error.enter_context(Service.open(Hosting()))
        found = service.attach(run)
        if flow is not None:
            own_flows.check_runnable(own_flows.register(flow), service.client.detached)
        on_error.pop_all()
    return Run(found, ReportOptions())
