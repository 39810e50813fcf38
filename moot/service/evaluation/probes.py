"""Running a script on a past commit, with a fix's test files laid over it.

Each such probe is a run of its own. Nothing else is kept, so a later call finds it by its key.
"""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from moot.clients.base import Submission
from moot.service import environments
from moot.service.core import Service
from moot.service.evaluation.locating import is_test
from moot_orchestrator.changes.dependencies import key_files
from moot_orchestrator.changes.git import SUBMODULE, terminated
from moot_orchestrator.changes.log import Commit
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.config.files import with_repository
from moot_orchestrator.errors import InputError, MootError, NotFound
from moot_orchestrator.flows.probe.options import ProbeOptions
from moot_orchestrator.records import ScriptRun, Snapshot, digest
from moot_orchestrator.results import Report

POLL_SECONDS = 0.02, 0.25
"""The first wait for a run, and the longest."""

Overlay = Mapping[bytes, tuple[str, str]]
"""For each file, its mode and its blob."""


class NoSandbox(InputError):
    def __init__(self) -> None:
        super().__init__("Tests run only in a sandbox, and none works. `moot doctor` says why.")


class ProbeFailed(MootError):
    """A run broke down or was stopped. The next call tries it again."""


class Probes:
    """Any number of threads may use it."""

    def __init__(self, service: Service, cwd: Path, afresh: bool = False) -> None:
        self._service, self._client, self._afresh = service, service.client, afresh
        self._repository = repository = Repository(cwd)
        self._git = repository.git.within(repository.root).using(GIT_LITERAL_PATHSPECS="1")
        [self._head] = repository.resolve("HEAD^{commit}")
        self._project = repository.project(self._head)
        # Today's configuration goes with today's packages, which old commits borrow.
        config, _ = with_repository(service.config, lambda n: self.read(self._head, n) or None)
        nothing = Snapshot(tree="", base_tree="", project=self._project)
        self.environment = environments.for_run(config, nothing, None).but(
            checkout="" if self._client.detached else str(repository.root)
        )
        self._todays_manifests = self._manifests(self._head)
        self._installed = _last_installation(repository.root)
        self._stopped = threading.Event()
        self.made: list[str] = []
        """The ids of the runs that this call started."""
        self.doubts: list[str] = []

    def read(self, commit: str, path: str) -> str:
        found = self._git.run("cat-file", "blob", f"{commit}:{path}", ok=(0, 128))
        return found.decode(errors="replace")

    def tests_of(self, fix: Commit) -> Overlay:
        """The tests and their data that the fix adds or edits, binary files among them."""
        fields = self._git.fields(
            "diff-tree", "-r", "-z", "--raw", "--no-renames", fix.parents[0], fix.id
        )
        rows = zip((facts.decode().split() for facts in fields[::2]), fields[1::2], strict=True)
        return {
            name: (mode, blob)
            for (_, mode, _, blob, status), name in rows
            if status != "D" and mode != SUBMODULE and is_test(path_text(name))
        }

    def run(self, commit: str, tests: Overlay, script: str, repeat: int = 0) -> ScriptRun:
        """Each `repeat` is a run apart."""
        environment = self.environment
        asked = commit, sorted(map(repr, tests.items())), script, repeat
        # A new environment may let a test run that could not.
        where = environment.written, environment.timeout, environment.checkout, self._installed
        key = digest("probe", asked, where)[:24]
        if self._stopped.is_set():
            raise ProbeFailed("it was stopped")
        report = self._earlier(key) or self._ended(self._start(key, commit, tests, script))
        if any(step.failure == "unconfigured" for step in report.steps):
            raise NoSandbox
        if not _has_result(report):
            raise ProbeFailed(next((s.detail for s in report.steps if s.failure), report.state))
        run = ScriptRun.model_validate(report.outcome)
        self.doubts += filter(None, [run.doubt])
        return run

    def stop(self) -> None:
        """Each thread interrupts the run that it waits for, and starts no other."""
        self._stopped.set()

    def _earlier(self, key: str) -> Report | None:
        client = self._client
        for run in [] if self._afresh else client.runs(1, user=client.user, evaluation=key):
            with suppress(NotFound):  # It was pruned just now.
                report = self._ended(run.id)
                return report if _has_result(report) else None
        return None

    def _start(self, key: str, commit: str, tests: Overlay, script: str) -> str:
        base = self._base(commit)
        submission = Submission(
            flow="probe",
            title=f"A fix's test on {commit[:12]}",
            input=ProbeOptions(script=script).model_dump_json(),
            snapshot=self._snapshot(commit, base, tests),
            repository=self._repository.name,
            remote=self._repository.remote,
            evaluation=key,
            environment=self.environment.but(base_commit=base, head_commit=commit),
        )
        run = self._client.submit(submission)
        self.made.append(run.id)
        return run.id

    def _base(self, commit: str) -> str:
        """A commit with the same manifests, which as many others as possible have as their base.

        They then share its set-up and its compiler's cache. And since none of them seems to edit
        the dependencies, each may try the packages that are installed.
        """
        files = sorted(self._todays_manifests | self._manifests(commit))
        if not (files and self._git.run("diff-tree", "-r", self._head, commit, "--", *files)):
            return self._head
        return self._git.text("rev-list", "-1", commit, "--", *files) or commit

    def _manifests(self, commit: str) -> set[str]:
        names = self._git.fields("ls-tree", "-r", "-z", "--name-only", commit)
        paths, recipes = list(map(path_text, names)), self.environment.recipes.values()
        return {path for recipe in recipes for path in key_files(recipe, paths)}

    def _snapshot(self, commit: str, base: str, tests: Overlay) -> Snapshot:
        vault, repository = self._service.vault, self._repository
        tree, base_tree = repository.resolve(f"{commit}^{{tree}}", f"{base}^{{tree}}")
        with vault.workspace() as git:
            lacking = [each for each in (tree, base_tree) if not vault.holds(each)]
            repository.copy_objects(git, lacking, [blob for _, blob in tests.values()])
            rows = (f"{mode} {blob}\t".encode() + name for name, (mode, blob) in tests.items())
            git.run("read-tree", tree)
            git.run("update-index", "-z", "--index-info", feed=terminated(rows))
            tree = git.text("write-tree")
            vault.mark_complete(tree, base_tree)
        return Snapshot(tree=tree, base_tree=base_tree, project=self._project)

    def _ended(self, run_id: str) -> Report:
        (wait, longest), said = POLL_SECONDS, ""
        while (run := self._client.run(run_id)).state == "running":
            if self._stopped.is_set():
                self._client.interrupt(run_id)
                raise ProbeFailed("it was stopped")
            if run.detail not in ("", said):  # Such as that it waits for a worker.
                self._service.tell(said := run.detail)
            time.sleep(wait)
            wait = min(wait * 1.2, longest)
        return self._client.report(run_id)


def _has_result(report: Report) -> bool:
    return report.state == "finished" and "code" in report.outcome


def _last_installation(checkout: Path) -> float:
    """When a package was last added to the checkout's virtual environments or `node_modules`."""
    kinds = "*/lib/python*/site-packages/*.dist-info", "node_modules/[!.]*"
    folders = (path for kind in kinds for top in ("", "*/") for path in checkout.glob(top + kind))
    return max((folder.lstat().st_mtime for folder in folders), default=0)
