"""One client's runs. They belong to the process and not to a call, so a call may end first."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from moot.mcp import results
from moot.mcp.results import Json
from moot.mcp.tools import TOOLS
from moot.reports.formats import text
from moot.reports.views.findings import detail
from moot.service.core import Service
from moot.service.findings import run_with
from moot.service.options import Limits, Setup
from moot.service.questions import ask_about
from moot.service.runs import RunHandle
from moot.service.targets import Changes, Text
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.snapshot import changed_since
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.errors import Conflict, InputError, MootError, NotFound
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Report


class Session:
    def __init__(
        self, folder: Path, setup: Setup, options: Mapping[str, Any], tell: Callable[[str], None]
    ) -> None:
        """`options` are the user's, and hold for every run."""
        self._folder, self._setup, self._options, self._tell = folder, setup, options, tell
        self._limits = {name: options[name] for name in Limits.keywords() if name in options}
        self._opened: Service | None = None
        self._opening, self._starting = threading.Lock(), threading.RLock()
        self._folders: dict[str, Path] = {}
        """Where each run of this session was started. The latest is last."""
        self._unanswered: dict[str, RunHandle] = {}
        """The runs whose end the client has not been told of, by the call that started each."""

    @property
    def _service(self) -> Service:
        # Opened by the first call, because a client shows a tool's error and hides a server's.
        with self._opening:
            self._opened = self._opened or Service.open(self._setup, self._tell)
            return self._opened

    def close(self) -> None:
        """Local runs are interrupted, resumably. Those on a cluster go on."""
        with self._starting:
            service, self._opened = self._opened, None
            if service:
                service.client.close()

    def call(self, tool: str, arguments: dict[str, Any]) -> RunHandle | Json:
        """The run to wait for, or else the whole answer."""
        if tool == "ask" or TOOLS[tool].flow:
            return self._start_once(tool, arguments)
        if tool == "finding":
            report = masked(self._review_with(arguments).report())
            finding = report.only(arguments["finding"])
            head = f"{finding.id}: {finding.severity}, {finding.status}, at {finding.place}\n"
            return results.page(report, head + text.plain(detail(finding)), arguments["offset"])
        run = self._attach(arguments["run"])
        if tool == "report":
            report = run.report()
            return results.page(report, text.render(report, "all"), arguments["offset"])
        if tool == "resume":
            self._require_own(run)
            if run.report().state != "running":
                run.resume(**self._limits)
        elif tool == "cancel":
            self._require_own(run)
            run.cancel()
        return run

    def result(self, run: RunHandle, report: Report) -> Json:
        if run.ready or report.state == "running":
            return results.summary(report)
        try:
            run.keep_folder(report)
        except MootError as error:
            self._tell(str(error))
        # A run that was started elsewhere may have had a narrower scope, or a weaker gate.
        if run.id not in self._folders or self._superseded(report):
            return results.summary(report, None)
        return results.summary(report, self._edited(run) if report.flow == "changeset" else ())

    def answered(self, run: RunHandle) -> None:
        """From now on, the call that started this run starts another."""
        for call, started in list(self._unanswered.items()):
            if started.id == run.id:
                self._unanswered.pop(call, None)

    def _start_once(self, tool: str, arguments: dict[str, Any]) -> RunHandle:
        """A client that timed out tends to repeat its call, which must not be paid for again."""
        folder = self._worktree(arguments.pop("worktree", ""))
        # A folder has one review at a time, so that the caller cannot pick the kinder of two.
        reviews = tool == "review" and not arguments["dry_run"]
        about = Repository(folder).root if reviews else (folder, arguments)
        call = json.dumps([tool, about], sort_keys=True, default=str)
        with self._starting:
            run = self._unanswered.get(call)
            if run and reviews and run.report().state == "running":
                return run
            if run and (tool not in ("review", "recheck") or self._edited(run) == []):
                return run
            run = self._start(tool, arguments, folder)
            if not run.ready:
                self._unanswered[call], self._folders[run.id] = run, folder
            return run

    def _start(self, name: str, arguments: dict[str, Any], folder: Path) -> RunHandle:
        if name == "ask":
            about = (self._review_with(arguments).id, arguments["finding"], arguments["question"])
            return ask_about(self._service, *about, self._limits)
        tool = TOOLS[name]
        target = Text.of(arguments.pop(tool.subject), folder) if tool.subject else Changes(folder)
        return self._service.start(tool.flow, target, {**arguments, **tool.fixed, **self._options})

    def _worktree(self, name: str) -> Path:
        """No other repository on this machine may be sent to models."""
        if not name:
            return self._folder
        folder = (self._folder / name).resolve()
        shared = Repository(self._folder).shared_folder
        with suppress(InputError):
            if Repository(folder).shared_folder == shared:
                return folder
        raise InputError(f"{name} is no worktree of this repository: see `git worktree list`.")

    def _attach(self, name: str) -> RunHandle:
        """Another repository's run holds code that the caller's model may not be meant to see."""
        client = self._service.client
        if name.strip().lower() in ("", "last"):
            with self._starting:  # The call that timed out may still be taking its snapshot.
                ids = list(self._folders)
            ids = ids or [
                run.id for run in client.runs(1, user=client.user, project=self._project())
            ]
            if not ids:
                raise NotFound("You have no run in this repository yet. `review` starts one.")
            name = ids[-1]
        run = client.run(name)
        if run.id in self._folders or (run.snapshot and run.snapshot.project == self._project()):
            return RunHandle(self._service, run.id)
        raise NotFound(f"Run {run.id} is not about this repository.")

    def _review_with(self, arguments: dict[str, Any]) -> RunHandle:
        """This session's runs come first, since `run_with` passes over the reviews of plans."""
        client, finding = self._service.client, arguments["finding"]
        own = (run for run in reversed(list(self._folders)) if client.report(run).named(finding))
        return self._attach(arguments["run"] or next(own, "") or run_with(client, finding))

    def _require_own(self, run: RunHandle) -> None:
        # To resume a flow in a file would run that file, which the caller may have edited.
        client = self._service.client
        stored = client.run(run.id)
        if stored.user != client.user or stored.flow not in BUILT_IN:
            raise Conflict(f"Run {run.id} is another user's, or of a flow that is not built in.")

    def _superseded(self, report: Report) -> bool:
        """A later review of the branch may have found what this one missed."""
        if report.flow != "changeset":
            return False
        client, project = self._service.client, self._project()
        later = client.runs(
            1, user=client.user, flow=report.flow, project=project, branch=report.branch
        )
        return any(run.id != report.run for run in later)

    def _edited(self, run: RunHandle) -> list[str] | None:
        """The paths edited since the run's snapshot. None if the two cannot be compared."""
        snapshot, folder = self._service.client.run(run.id).snapshot, self._folders[run.id]
        try:
            if snapshot:
                return changed_since(self._service.vault, folder, snapshot, staged=False)
        except (MootError, OSError) as error:
            self._tell(f"Cannot compare run {run.id} with {folder}: {error}")
        return None

    def _project(self) -> str:
        repository = Repository(self._folder)
        return repository.project(*repository.resolve("HEAD^{commit}"))
