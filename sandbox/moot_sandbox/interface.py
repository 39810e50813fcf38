"""What every backend provides.

A command that fails gives a `CommandResult`. A sandbox that cannot start is a `SandboxError`.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

MAX_OUTPUT = 4 * 2**20
SHARED_TMP = "/tmp"

Ending = Literal["exited", "timed_out", "flooded", "stopped"]


class SandboxError(Exception):
    """The sandbox does not work here. The message gives the remedy."""


@dataclass(frozen=True)
class Policy:
    """All that a sandbox can reach, beyond the system's programs and libraries."""

    workdir: Path | None = None
    """The working directory's content. None: an empty folder."""
    writable: bool = False
    mounts: Sequence[Path] = ()
    """Files and folders, read-only, at the same path."""
    scratch: Path | None = None
    """A folder of the caller's whose `home` and `tmp` serve as HOME and the temporary folder, so
    that they outlive a command. None: each command gets empty ones of a bounded size."""
    gateway: Path | None = None
    """A unix socket, which commands reach as TCP at `Sandbox.gateway`."""
    network: bool = False
    checks_certificates: bool = False
    """Commands speak TLS through the gateway, which on macOS takes a service of the system's."""
    workdir_at: Path | None = None
    """The path at which commands see the working directory, if the backend `moves_paths`."""
    inside: Mapping[str, Path] = field(default_factory=dict)
    """Read-only folders, each shown over the working directory's empty one of its name, if the
    backend `moves_paths`."""
    hidden: Sequence[Path] = ()
    """Real paths within `mounts` or `inside`, whose content no command can read."""
    layers: Path | None = None
    """A folder of the caller's. Each command then writes to a layer of its own in it, over
    the folders `inside` and a working directory that is not `writable`. They stay as they are.
    `layout.takes_layers` says where that works."""
    beside: Path | None = None
    """A read-only folder, which commands see at `Sandbox.beside`."""
    inside_beside: Mapping[str, Path] = field(default_factory=dict)
    """As `inside`, for that folder."""


@dataclass(frozen=True)
class CommandResult:
    code: int
    stdout: bytes
    stderr: bytes
    ended: Ending = "exited"
    """`flooded`: the output passed its cap, and the command was killed."""
    lacked: tuple[str, ...] = ()
    """What it asked for in vain that the other sandboxes have, such as `SHARED_TMP` or UDP."""


class StopWhen(threading.Event):
    """A `stop` for those who poll it, as a sandbox does: it is set while its condition holds."""

    def __init__(self, condition: Callable[[], bool]) -> None:
        super().__init__()
        self._condition = condition

    def is_set(self) -> bool:
        return self._condition()


class Conversation(Protocol):
    def __call__(self, stdin: BinaryIO, stdout: BinaryIO, /) -> None:
        """Talk to a running command, which is ended, with code 0, when this returns."""


class Sandbox(Protocol):
    @property
    def workdir(self) -> str:
        """The working directory, as commands see it."""

    @property
    def home(self) -> str:
        """HOME, as commands see it."""

    @property
    def tmp(self) -> str:
        """The temporary folder, as commands see it."""

    @property
    def beside(self) -> str:
        """The policy's second folder, as commands see it."""

    @property
    def gateway(self) -> str:
        """`127.0.0.1:PORT`, at which commands reach the policy's socket."""

    def put(self, name: str, content: bytes) -> str:
        """Give commands a read-only file, and return its path as they see it."""

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes | Conversation = b"",
        env: Mapping[str, str] | None = None,
        max_output: int = MAX_OUTPUT,
        stop: threading.Event | None = None,
    ) -> CommandResult:
        """Run a command to its end. No process of it is left when this returns."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def moves_paths(self) -> bool:
        """Whether it can show a folder at another path."""

    def open(self, policy: Policy) -> AbstractContextManager[Sandbox]: ...
