"""The part of a sandbox that is the same on every backend."""

import errno
import os
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from moot_sandbox import folders, mounts, relay
from moot_sandbox.interface import MAX_OUTPUT, CommandResult, Conversation, Policy, SandboxError
from moot_sandbox.programs import SYSTEM_PATH
from moot_sandbox.supervisor import KILLED, ConversationError, Process, supervise

Supervise = Callable[[Process], CommandResult]

CANNOT_RUN = 126
LONGEST_ARGUMENT = 2**17 - 1
"""Linux's limit in bytes, held on every backend."""
TOO_LONG = "The command line is too long. Pass long text on standard input or in a file.\n"


class BaseSandbox(ABC):
    workdir: str
    home: str
    tmp: str
    files: str
    """Where commands find what `put` gave them."""
    gateway = ""
    beside = ""
    has_layers = False

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.cleanup = ExitStack()

    def __enter__(self) -> Self:
        policy = self.policy
        self.mounts = mounts.plan(policy.mounts)
        if policy.workdir and not policy.workdir.is_dir():
            raise SandboxError(f"The working directory {policy.workdir} is not a folder.")
        if policy.layers and not self.has_layers:
            raise SandboxError("Only bwrap can put a layer over the working directory.")
        if policy.gateway and not policy.gateway.is_socket():
            raise SandboxError(f"The gateway {policy.gateway} is not a unix socket.")
        try:
            self.root = self.cleanup.enter_context(folders.scratch())
            self.host_files = _folder(self.root / "files")
            self.host_workdir = (policy.workdir or _folder(self.root / "work")).resolve()
            self.inside = {
                name: source for name, source in policy.inside.items() if self.is_place(name)
            }
            if policy.scratch:
                _folder(policy.scratch / "home")
                _folder(policy.scratch / "tmp")
            self.prepare()
        except BaseException as error:
            self.cleanup.close()
            if isinstance(error, OSError):
                raise SandboxError(f"Cannot set up the sandbox: {error}") from error
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def is_place(self, name: str) -> bool:
        """Whether this is a folder of the working directory, with no link on the way to it."""
        return is_real_folder(self.host_workdir / name)

    @abstractmethod
    def prepare(self) -> None:
        """Set the paths that commands see, and the gateway."""

    @abstractmethod
    def execute(
        self, argv: Sequence[str], env: dict[str, str], supervise: Supervise
    ) -> CommandResult:
        """Start the command, and hand it to `supervise`."""

    def put(self, name: str, content: bytes) -> str:
        path = self.host_files / name
        if not name or Path(name).is_absolute() or ".." in path.parts:
            raise ValueError(f"{name!r} is not a relative file name")
        _folder(path.parent)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        path.chmod(0o444)
        return f"{self.files}/{name}"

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
        deadline = time.monotonic() + timeout
        stop = stop or threading.Event()
        if stop.is_set():
            return CommandResult(KILLED, b"", b"", "stopped")
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": self.home,
            "TMPDIR": self.tmp,
            "LANG": "C.UTF-8",
            **(env or {}),
        }
        if problem := _malformed(argv, env):
            return CommandResult(CANNOT_RUN, b"", problem.encode())
        try:
            return self.execute(
                argv, env, lambda process: supervise(process, stdin, deadline, max_output, stop)
            )
        except ConversationError as wrapper:
            raise wrapper.args[0] from wrapper.args[0].__cause__
        except OSError as error:
            if error.errno == errno.E2BIG:
                return CommandResult(CANNOT_RUN, b"", TOO_LONG.encode())
            raise SandboxError(f"Cannot start a command in the sandbox: {error}") from error

    def relay_from_host(self) -> None:
        """Open the gateway for commands that share this machine's loopback."""
        listener = self.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.gateway = f"127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(
            target=relay.serve, args=(listener, str(self.policy.gateway)), daemon=True
        ).start()

        @self.cleanup.callback
        def wake() -> None:
            # Linux wakes `accept` on shutdown; macOS refuses that, and wakes it on close.
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def is_real_folder(path: Path) -> bool:
    return os.path.realpath(path) == str(path) and path.is_dir()


def _folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    return path


def _malformed(argv: Sequence[str], env: Mapping[str, str]) -> str:
    if not argv or not argv[0]:
        return "The command is empty.\n"
    texts = [*argv, *(f"{name}={value}" for name, value in env.items())]
    try:
        if max(len(os.fsencode(text)) for text in texts) > LONGEST_ARGUMENT:
            return TOO_LONG
    except UnicodeEncodeError:
        return "A command and its environment must be valid Unicode.\n"
    if any("\0" in text for text in texts):
        return "A command and its environment cannot hold a NUL character.\n"
    if any(not name or "=" in name for name in env):
        return "The name of an environment variable cannot be empty or hold `=`.\n"
    return ""
