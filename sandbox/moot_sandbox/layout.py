"""The file system as commands see it under bwrap and Docker."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from moot_sandbox import relay
from moot_sandbox.base import BaseSandbox, is_real_folder
from moot_sandbox.interface import Backend, CommandResult, Policy, SandboxError
from moot_sandbox.mounts import Mounts

TMPFS_BYTES = 512 * 2**20
EMPTY_FOLDER = "empty-folder"
GATEWAY_PORT = 18731
BESIDE = "/moot/base"

_SETUP_FAILED = "the sandbox could not be set up"


@dataclass(frozen=True)
class Bind:
    source: Path
    target: str
    writable: bool = False


class MountedSandbox(BaseSandbox):
    home = "/moot/home"
    files = "/moot/files"

    def lay_out(self, uid: int, gid: int) -> None:
        policy = self.policy
        # No mount point may lie in a folder that a change or a command controls: a link planted
        # there would send the next command's mount somewhere else.
        self.workdir = "/moot/work" if self.mounts.any_under("/work") else "/work"
        if policy.workdir_at:
            self._move_workdir(policy.workdir_at)
        crowded = self.mounts.any_under("/tmp") or Path(self.workdir).is_relative_to("/tmp")
        self.tmp = "/moot/tmp" if policy.scratch and crowded else "/tmp"
        self.setup: list[list[str]] = []
        """Commands that run inside, before each of the caller's."""
        self.tmpfs = [] if policy.scratch and self.tmp == "/tmp" else ["/tmp"]
        self.binds = [
            Bind(self.host_workdir, self.workdir, policy.writable),
            Bind(self.host_files, self.files),
        ]
        self.inner_binds = [
            Bind(source, f"{self.workdir}/{name}") for name, source in self.inside.items()
        ]
        if policy.beside:
            self.beside = BESIDE
            top = policy.beside.resolve()
            self.binds.append(Bind(top, self.beside))
            self.inner_binds += [
                Bind(source, f"{self.beside}/{name}")
                for name, source in policy.inside_beside.items()
                if is_real_folder(top / name)
            ]
        self.inner_binds += self._covers()
        if policy.scratch:
            self.binds += [
                Bind(policy.scratch.resolve() / "home", self.home, writable=True),
                Bind(policy.scratch.resolve() / "tmp", self.tmp, writable=True),
            ]
        else:
            self.tmpfs.append(self.home)
        self.add_file("/etc/passwd", f"moot:x:{uid}:{gid}::{self.home}:/bin/sh\n")
        self.add_file("/etc/group", f"moot:x:{gid}:\n")

    def _covers(self) -> list[Bind]:
        """An empty file or folder over each hidden path, wherever that shows."""
        if not self.policy.hidden:
            return []
        file, folder = self.root / "empty-file", self.root / EMPTY_FOLDER
        file.touch()
        folder.mkdir()
        shown = [*self.inner_binds, *(Bind(path, str(path)) for path in self.mounts.paths)]
        return [
            Bind(folder if path.is_dir() else file, f"{top.target}/{path.relative_to(top.source)}")
            for path in self.policy.hidden
            for top in shown
            if path.is_relative_to(top.source)
        ]

    def _move_workdir(self, to: Path) -> None:
        """Mounts below that path are dropped, since the working directory would hide them."""
        self.workdir = str(to)
        self.mounts = Mounts(
            tuple(path for path in self.mounts.paths if not path.is_relative_to(to)),
            {link: end for link, end in self.mounts.links.items() if not link.is_relative_to(to)},
        )

    def check_places(self) -> None:
        """An earlier command may have put a link in the way of a mount."""
        for name in self.inside:
            if not self.is_place(name):
                raise SandboxError(f"A command moved {name}, so no other can run in this sandbox.")

    def add_file(self, target: str, content: str) -> None:
        source = self.root / Path(target).name
        source.write_text(content)
        source.chmod(0o444)
        self.binds.append(Bind(source, target))

    def relay_inside(self, python: str, socket: Path) -> None:
        self.gateway = f"127.0.0.1:{GATEWAY_PORT}"
        self.add_file("/moot/relay.py", Path(relay.__file__).read_text())
        self.binds.append(Bind(socket.resolve(), "/moot/gateway"))
        self.setup.append(
            [python, "-I", "-S", "/moot/relay.py", str(GATEWAY_PORT), "/moot/gateway"]
        )

    def launcher(self, argv: Sequence[str]) -> list[str]:
        """A shell that stays as the command's parent, and reaps what the command orphans."""
        failed = f"{{ echo {_SETUP_FAILED} >&2; exit 125; }}"
        setup = "".join(f"{shlex.join(step)} </dev/null || {failed}\n" for step in self.setup)
        return ["/bin/sh", "-c", setup + '(exec "$@"); exit $?', "sandbox", *argv]


def takes_layers(backend: Backend, folder: Path) -> bool:
    """Try it in this folder. It takes bubblewrap 0.11, and a kernel and disk that allow it."""
    lower = folder / "lower"
    (lower / "old").mkdir(parents=True)
    (lower / "old" / "file").touch()
    try:
        with backend.open(Policy(lower, layers=folder)) as sandbox:
            result = sandbox.run(["/bin/sh", "-c", "rm -r old && mkdir old new"], timeout=60)
    except SandboxError:
        return False
    return result.code == 0 and (lower / "old" / "file").exists()


def check_setup(result: CommandResult, remedy: str) -> None:
    if result.code == 125 and result.stderr.endswith(f"{_SETUP_FAILED}\n".encode()):
        raise SandboxError(f"{stderr_tail(result)}. {remedy}")


def stderr_tail(result: CommandResult) -> str:
    return "; ".join(result.stderr[-500:].decode(errors="replace").splitlines()).rstrip(".")


def with_note(result: CommandResult, note: str) -> CommandResult:
    return replace(result, stderr=result.stderr + f"\n{note}\n".encode()) if note else result
