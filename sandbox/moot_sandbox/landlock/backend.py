"""Finding out whether Landlock works here, and turning a policy into orders for the warden."""

import errno
import marshal
import os
import platform
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

from moot_sandbox import folders, mounts
from moot_sandbox.base import Supervise
from moot_sandbox.host import HostSandbox
from moot_sandbox.interface import CommandResult, Policy, SandboxError
from moot_sandbox.landlock import kernel, seccomp
from moot_sandbox.layout import with_note
from moot_sandbox.limits import Meter
from moot_sandbox.supervisor import KILLED

NEEDS = "Landlock needs Linux 5.19 or newer, on x86-64 or 64-bit Arm."
_UNAVAILABLE = {
    errno.ENOSYS: "This kernel was built without Landlock, or a container's seccomp profile hides "
    "it, as Docker's does before version 23. Use a newer kernel or engine.",
    errno.EPERM: "A container's seccomp profile refuses Landlock. Use a newer engine.",
    errno.EOPNOTSUPP: "Landlock is switched off. Add it to `lsm=` on the kernel's command line.",
}
_START = (
    "import sys; sys.path.append(sys.argv[1]); from moot_sandbox.landlock.warden import main; "
    "main(*map(int, sys.argv[2:]))"
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")

# A command can see that these exist, and the tools that have seen one insist on reading it.
_SETTINGS_IN_ETC = ("gitconfig", "gitattributes", "httpd/mime.types", "apache2/mime.types")
_SETTINGS_ABOVE = (
    *("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "uv.toml", "ruff.toml"),
    *(".editorconfig", ".cargo/config.toml"),
)


@dataclass(frozen=True)
class Landlock:
    version: int
    memory_mb: int
    processes: int
    name = "landlock"
    moves_paths = False

    def open(self, policy: Policy) -> "LandlockSandbox":
        return LandlockSandbox(self, policy)


def find(image: str | None, memory_mb: int, processes: int) -> Landlock:
    if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES or sys.maxsize < 2**32:
        raise SandboxError(NEEDS)
    try:
        version = kernel.landlock_version()
    except OSError as error:
        raise SandboxError(_UNAVAILABLE.get(error.errno or 0, f"{error}. {NEEDS}")) from None
    if version < kernel.OLDEST:
        raise SandboxError(f"{NEEDS} This is {platform.release()}.")
    if not Path("/proc/thread-self/children").exists():
        raise SandboxError("/proc does not list a process's children here, so none could be ended.")
    return Landlock(version, memory_mb, processes)


class LandlockSandbox(HostSandbox):
    def __init__(self, backend: Landlock, policy: Policy) -> None:
        super().__init__(policy)
        self.backend = backend

    def prepare(self) -> None:
        super().prepare()
        policy = self.policy
        self._given = [*self.mounts.paths, *map(Path, filter(None, [self.files, self.beside]))]
        system = [
            rule
            for top in {folder.resolve() for folder in mounts.SYSTEM}
            for rule in _readable(top, [*policy.hidden, *mounts.PROJECTS])
        ]
        self._rules = [
            # To list /usr would be to list a checkout in /usr/src too.
            *(rule for rule in system if rule[1] != kernel.LIST),
            *(rule for top in self._given for rule in _readable(top, policy.hidden)),
            *((str(path), kernel.READ) for path in mounts.in_etc(policy.network)),
            *((f"/dev/{name}", kernel.DEVICE) for name in _DEVICES),
            ("/proc", kernel.LIST),
            (self.workdir, kernel.READ),
        ]

    def _stand_ins(self, home: str) -> dict[str, bytes]:
        above = {*Path(self.workdir).parents, *Path(home).parents}
        settings = [Path("/etc", name) for name in _SETTINGS_IN_ETC]
        settings += [folder / name for folder in above for name in _SETTINGS_ABOVE]
        texts = {str(path): "" for path in settings if os.path.isfile(path)}
        texts["/etc/passwd"] = f"moot:x:{os.getuid()}:{os.getgid()}::{home}:/bin/sh\n"
        texts["/etc/group"] = f"moot:x:{os.getgid()}:\n"
        if not self.policy.network:
            texts["/etc/hosts"] = f"127.0.0.1 localhost {platform.node()}\n::1 localhost\n"
        return {path: os.fsencode(text) for path, text in texts.items()}

    def start(
        self, argv: list[str], env: dict[str, str], home: str, tmp: str, supervise: Supervise
    ) -> CommandResult:
        writable = [home, tmp, *([self.workdir] if self.policy.writable else [])]
        machine, scoped = platform.machine(), self.backend.version >= kernel.SCOPES_SIGNALS
        with ExitStack() as cleanup:
            shared_memory = tempfile.mkdtemp(dir=self.root)
            cleanup.callback(folders.remove, Path(shared_memory))
            orders = {
                "argv": argv,
                "env": env,
                "workdir": self.workdir,
                "rules": [*self._rules, *((folder, kernel.WRITE) for folder in writable)],
                "writable": writable,
                "given": [*writable, self.workdir, *map(str, self._given)],
                "shared_memory": shared_memory,
                "stand_ins": self._stand_ins(home),
                "gateway": int(self.gateway.rpartition(":")[2] or 0),
                "network": self.policy.network,
                "scope_signals": scoped,
                "filter": seccomp.program(machine, scoped),
                "numbers": seccomp.numbers(machine),
            }
            line, far_end = map(cleanup.enter_context, socket.socketpair())
            with far_end:
                warden = _Warden(self.backend, marshal.dumps(orders), line, far_end)
            result = supervise(warden)
            lacked, _, failure = line.recv(2000).decode(errors="replace").partition("\n")
            if failure:
                raise SandboxError(f"Landlock failed: {failure}. Choose another with --sandbox.")
        result = replace(result, lacked=tuple(filter(None, lacked.split(","))))
        return with_note(result, warden.meter.excess)


def _readable(top: Path, hidden: Sequence[Path]) -> Iterator[tuple[str, int]]:
    """Landlock has no rule that denies, so all that lies beside a hidden path is named."""
    within = [path for path in hidden if path.is_relative_to(top)]
    if not within:
        yield str(top), kernel.READ
    elif top not in within:
        yield str(top), kernel.LIST
        on_the_way = {path.relative_to(top).parts[0] for path in within}
        for child in os.scandir(top):
            if child.name in on_the_way:
                yield from _readable(Path(child.path), within)
            elif not child.is_symlink():  # A rule would apply to where it leads.
                yield child.path, kernel.READ


class _Warden:
    """It ends the command once its line closes, which that does even if Moot is killed."""

    def __init__(
        self, backend: Landlock, orders: bytes, line: socket.socket, far_end: socket.socket
    ) -> None:
        # Through a file, the command's environment does not show in `ps`.
        with tempfile.TemporaryFile() as file:
            file.write(orders)
            file.seek(0)
            fds = [file.fileno(), far_end.fileno()]
            package = Path(__file__).parents[2]
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, package, *map(str, fds)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={"LC_ALL": "C.UTF-8"},
                cwd="/",
                pass_fds=fds,
                start_new_session=True,
            )
        self._line = line
        self.meter = Meter(backend.memory_mb, backend.processes)
        self.stdin = cast(IO[bytes], self._process.stdin)
        self.stdout = cast(IO[bytes], self._process.stdout)
        self.stderr = cast(IO[bytes], self._process.stderr)

    def wait(self, seconds: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            code = self._process.wait(seconds)
            return code if code >= 0 else KILLED
        if self.meter.is_over(self._process.pid):
            self.end()
            return KILLED
        return None

    def end(self) -> None:
        self._line.shutdown(socket.SHUT_WR)
        self._process.wait()
