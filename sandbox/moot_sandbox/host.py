"""The `none` backend: commands run as the user, with no isolation of files or network."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from moot_sandbox.base import BaseSandbox, Supervise
from moot_sandbox.interface import CommandResult, Policy
from moot_sandbox.supervisor import ProcessGroup


class HostSandbox(BaseSandbox):
    def prepare(self) -> None:
        scratch = (self.policy.scratch or self.root / "scratch").resolve()
        self.workdir, self.files = str(self.host_workdir), str(self.host_files)
        self.home, self.tmp = str(scratch / "home"), str(scratch / "tmp")
        self.beside = str(self.policy.beside.resolve()) if self.policy.beside else ""
        # A read-only working directory may be shared, so it is left as it is.
        for name, source in self.inside.items() if self.policy.writable else ():
            with suppress(OSError):
                (self.host_workdir / name).rmdir()
                (self.host_workdir / name).symlink_to(source)
        if self.policy.gateway:
            self.relay_from_host()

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
            return supervise(ProcessGroup(self.confine(launch, home, tmp), env, self.workdir))

    def _empty_folders(self, cleanup: ExitStack) -> tuple[str, str]:
        """Make an empty HOME and TMPDIR, at the usual paths unless a running command has those."""
        folder = Path(self.home).parent
        try:
            folder.mkdir()
        except FileExistsError:
            folder = Path(tempfile.mkdtemp(dir=self.root))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        (folder / "home").mkdir()
        (folder / "tmp").mkdir()
        return str(folder / "home"), str(folder / "tmp")


class NoSandbox:
    name = "none"
    moves_paths = False

    def open(self, policy: Policy) -> HostSandbox:
        return HostSandbox(policy)
