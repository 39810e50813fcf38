"""The `none` backend: commands run as the user, with no isolation of files or network."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from moot_sandbox import folders
from moot_sandbox.base import BaseSandbox, Supervise
from moot_sandbox.interface import CommandResult, Policy
from moot_sandbox.supervisor import ProcessGroup


class HostSandbox(BaseSandbox):
    def prepare(self) -> None:
        scratch = (self.policy.scratch or self.root / "scratch").resolve()
        self.workdir, self.files = str(self.host_workdir), str(self.host_files)
        self.home, self.tmp = str(scratch / "home"), str(scratch / "tmp")
        self.beside = str(self.policy.beside.resolve()) if self.policy.beside else ""
        if self.policy.gateway:
            self.relay_from_host()

    def start(
        self, argv: list[str], env: dict[str, str], home: str, tmp: str, supervise: Supervise
    ) -> CommandResult:
        return supervise(ProcessGroup(self.confine(argv, home, tmp), env, self.workdir))

    def confine(self, argv: list[str], home: str, tmp: str) -> list[str]:
        return argv

    def execute(
        self, argv: Sequence[str], env: dict[str, str], supervise: Supervise
    ) -> CommandResult:
        with ExitStack() as cleanup:
            home, tmp = self.home, self.tmp
            if not self.policy.scratch:
                home, tmp = self._empty_folders(cleanup)
                fresh = {self.home: home, self.tmp: tmp}
                env = env | {name: fresh.get(env[name], env[name]) for name in ("HOME", "TMPDIR")}
            # The shell looks the program up on the command's PATH, and says so if it is missing.
            launch = ["/bin/sh", "-c", 'exec "$@"', "sandbox", *argv]
            return self.start(launch, env, home, tmp, supervise)

    def _empty_folders(self, cleanup: ExitStack) -> tuple[str, str]:
        """Make an empty HOME and TMPDIR, at the usual paths unless a running command has those."""
        folder = Path(self.home).parent
        try:
            folder.mkdir()
        except FileExistsError:
            folder = Path(tempfile.mkdtemp(dir=self.root))
        cleanup.callback(folders.remove, folder)
        (folder / "home").mkdir()
        (folder / "tmp").mkdir()
        return str(folder / "home"), str(folder / "tmp")


class NoSandbox:
    name = "none"
    moves_paths = False

    def open(self, policy: Policy) -> HostSandbox:
        return HostSandbox(policy)
