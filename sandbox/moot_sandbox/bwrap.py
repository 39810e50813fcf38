"""The bubblewrap backend, for Linux."""

import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from moot_sandbox import mounts
from moot_sandbox.base import Supervise
from moot_sandbox.interface import CommandResult, Policy, SandboxError
from moot_sandbox.layout import (
    EMPTY_FOLDER,
    TMPFS_BYTES,
    MountedSandbox,
    check_setup,
    stderr_tail,
    with_note,
)
from moot_sandbox.limits import Meter
from moot_sandbox.programs import install_mounts
from moot_sandbox.supervisor import ProcessGroup, pipe

INSTALL = (
    "Install bubblewrap 0.8 or newer: `sudo apt-get install bubblewrap` or "
    "`sudo dnf install bubblewrap`."
)
PERMIT = (
    "bwrap needs user namespaces, which `--sandbox landlock` does not. On Ubuntu 24.04 and newer, "
    "load its AppArmor profile: "
    "`sudo apt-get install apparmor-profiles && sudo install -m 644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`. Inside a container, start it "
    "with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`."
)

USER = 1000
"""Whoever runs Moot has this id inside, as some agents refuse to work as root."""


@dataclass(frozen=True)
class Bwrap:
    program: str
    memory_mb: int
    processes: int
    name = "bwrap"
    moves_paths = True

    def open(self, policy: Policy) -> "BwrapSandbox":
        return BwrapSandbox(self, policy)


def find(image: str | None, memory_mb: int, processes: int) -> Bwrap:
    if sys.platform != "linux":
        raise SandboxError("bwrap runs only on Linux.")
    program = shutil.which("bwrap")
    if not program:
        raise SandboxError(f"bwrap is not installed. {INSTALL}")
    return Bwrap(os.fspath(Path(program).absolute()), memory_mb, processes)


class BwrapSandbox(MountedSandbox):
    has_layers = True

    def __init__(self, backend: Bwrap, policy: Policy) -> None:
        super().__init__(policy)
        self.backend = backend
        self._added_files: dict[str, bytes] = {}

    def add_file(self, target: str, content: str) -> None:
        """bwrap writes it into its own root, which is quicker than a file here and a mount."""
        self._added_files[target] = content.encode()

    def prepare(self) -> None:
        policy = self.policy
        python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        if policy.gateway and not policy.network:
            self.mounts = mounts.plan([*policy.mounts, *install_mounts(python)])
        self.lay_out(USER, USER)
        if not policy.network:
            self.add_file("/etc/hosts", "127.0.0.1 localhost moot\n::1 localhost\n")
        if policy.gateway and policy.network:
            self.relay_from_host()
        elif policy.gateway:
            self.relay_inside(python, policy.gateway)

    @property
    def _in_memory(self) -> list[str]:
        # Debian's PostgreSQL does not start without a place for its socket.
        return ["/dev/shm", "/var/run/postgresql", *self.tmpfs]

    def _describe(self) -> list[str]:
        # No --new-session: the group has its own already, and must stay whole to be killed.
        options = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
        options += ["--uid", str(USER), "--gid", str(USER), "--hostname", "moot"]
        options += ["--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
        if self.policy.network:
            options.append("--share-net")
        for folder in mounts.SYSTEM:
            if folder.is_symlink():
                options += ["--symlink", str(folder.readlink()), str(folder)]
            else:
                options += ["--ro-bind-try", str(folder), str(folder)]
        for path in mounts.in_etc(self.policy.network):
            options += ["--ro-bind-try", str(path), str(path)]
        for folder in filter(Path.is_dir, mounts.PROJECTS):
            options += ["--size", "4096", "--tmpfs", str(folder)]
        for target in self._in_memory:
            size = min(TMPFS_BYTES, self.backend.memory_mb * 2**20)
            options += ["--size", str(size), "--tmpfs", target]
        for path in self.mounts.paths:
            if not mounts.in_system(path):
                options += ["--ro-bind", str(path), str(path)]
        for link, destination in self.mounts.links.items():
            options += ["--symlink", str(destination), str(link)]
        layered = {f"{self.workdir}/{name}" for name in self.inside}
        layered |= set() if self.policy.writable else {self.workdir}
        for bind in (*self.binds, *self.inner_binds):
            if self.policy.layers and bind.target in layered:
                upper, work = (tempfile.mkdtemp(dir=self.policy.layers) for _ in range(2))
                options += ["--overlay-src", str(bind.source)]
                options += ["--overlay", upper, work, bind.target]
            elif self.policy.layers and bind.source == self.root / EMPTY_FOLDER:
                # Tools write to the caches that are hidden from them.
                options += ["--bind", tempfile.mkdtemp(dir=self.policy.layers), bind.target]
            else:
                kind = "--bind" if bind.writable else "--ro-bind"
                options += [kind, str(bind.source), bind.target]
        return options

    def execute(
        self, argv: Sequence[str], env: dict[str, str], supervise: Supervise
    ) -> CommandResult:
        self.check_places()
        status, status_writer = pipe()
        with status, status_writer, ExitStack() as opened:
            fds = [status_writer.fileno()]

            def passed(content: bytes) -> str:
                file = opened.enter_context(tempfile.TemporaryFile())
                file.write(content)
                file.seek(0)
                fds.append(file.fileno())
                return str(file.fileno())

            options = [*self._describe(), "--json-status-fd", str(status_writer.fileno())]
            for target, content in self._added_files.items():
                options += ["--perms", "0444", "--file", passed(content), target]
            for name, value in env.items():
                options += ["--setenv", name, value]
            options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", self.workdir]
            # Through a file, the environment neither shows in `ps` nor applies to bwrap itself.
            arguments = passed(b"".join(os.fsencode(option) + b"\0" for option in options))
            command = ["--args", arguments, "--", *self.launcher(argv)]
            process = _Namespace(self.backend, command, fds, status, self._in_memory)
            opened.close()
            status_writer.close()
            result = supervise(process)
            # bwrap reports an exit code only for a command that it started.
            started = b"exit-code" in status.read()
        if result.ended == "exited" and result.code in (1, 126, 127) and not started:
            raise SandboxError(_explain(stderr_tail(result)))
        check_setup(result, "The gateway needs Moot's own Python to run inside the sandbox.")
        return with_note(result, process.meter.excess)


def _explain(message: str) -> str:
    if "Unknown option" in message:
        return f"{message}. {INSTALL}"
    if re.search("namespace|uid map|RTM_NEW|not permitted|Failed to make / slave", message):
        return f"{message}. {PERMIT}"
    return f"{message}. Check that the working directory and each of `mounts` can be read."


class _Namespace(ProcessGroup):
    """bwrap and the process namespace under it, held to the limits by measuring it."""

    def __init__(
        self,
        backend: Bwrap,
        arguments: list[str],
        fds: Sequence[int],
        status: IO[bytes],
        in_memory: Sequence[str],
    ) -> None:
        super().__init__([backend.program, *arguments], {}, pass_fds=fds)
        self._status = status
        self.meter = Meter(backend.memory_mb, backend.processes, in_memory)

    def wait(self, seconds: float) -> int | None:
        code = super().wait(seconds)
        if code is None and self.meter.is_over(self.leader.pid):
            self.end()
            return super().wait(0)
        return code

    def end(self) -> None:
        # Kill the namespace's first process, which bwrap waits for and which dies last. Killing
        # bwrap first would return while commands still run.
        if self.leader.poll() is None:
            with suppress(ValueError, KeyError, ProcessLookupError):
                os.kill(json.loads(self._status.readline())["child-pid"], signal.SIGKILL)
                super().wait(5)
        super().end()
