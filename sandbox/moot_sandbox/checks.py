"""One suite that any backend must pass. It plants its own canaries, and touches nothing else."""

import os
import secrets
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from moot_sandbox import folders
from moot_sandbox.interface import Backend, CommandResult, Policy, Sandbox, SandboxError
from moot_sandbox.layout import stderr_tail
from moot_sandbox.programs import install_mounts

TIMEOUT = 60


@dataclass(frozen=True)
class CheckResult:
    name: str
    ok: bool
    detail: str = ""


class _Failure(Exception):
    pass


@dataclass(frozen=True)
class _CheckContext:
    backend: Backend
    folder: Path
    canary: str

    def plant(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_text(self.canary)
        return path

    def sh(self, policy: Policy, script: str, *args: object) -> str:
        with self.backend.open(policy) as sandbox:
            return _sh(sandbox, script, *args)

    def python(self, policy: Policy, script: str, *args: object) -> str:
        """Run under Moot's own Python or, where an image cannot run that, the image's."""
        choose = 'if "$0" -ISc "" 2>/dev/null; then p=$0; else p=python3; fi; exec "$p" -ISc "$@"'
        mounts = [*policy.mounts, *install_mounts(sys.executable)]
        with self.backend.open(replace(policy, mounts=mounts)) as sandbox:
            argv = ["sh", "-c", choose, sys.executable, script, *map(str, args), sandbox.gateway]
            return _output(sandbox.run(argv, timeout=TIMEOUT))


CHECKS: dict[str, Callable[[_CheckContext], None]] = {}


def run_checks(backend: Backend) -> Iterator[CheckResult]:
    return (run_check(backend, name) for name in CHECKS)


def run_check(backend: Backend, name: str) -> CheckResult:
    with folders.scratch() as folder:
        try:
            CHECKS[name](_CheckContext(backend, folder, secrets.token_hex(8)))
        except (_Failure, SandboxError, OSError) as error:
            return CheckResult(name, False, str(error))
    return CheckResult(name, True)


def _check(name: str) -> Callable[[Callable[[_CheckContext], None]], None]:
    return lambda check: CHECKS.__setitem__(name, check)


def _expect(condition: object, message: str) -> None:
    if not condition:
        raise _Failure(message)


def _output(result: CommandResult) -> str:
    """The probe's output. A probe that did not finish fails, as it could not have found a leak."""
    _expect(
        (result.ended, result.code) == ("exited", 0),
        f"The probe did not run ({result.ended}, code {result.code}): {stderr_tail(result)}",
    )
    return result.stdout.decode(errors="replace")


def _sh(sandbox: Sandbox, script: str, *args: object) -> str:
    argv = ["sh", "-c", f"{script}\nexit 0", "probe", *map(str, args)]
    return _output(sandbox.run(argv, timeout=TIMEOUT))


@_check("input and output")
def _streams(context: _CheckContext) -> None:
    data = context.canary.encode() * 2**16
    with context.backend.open(Policy()) as sandbox:
        result = sandbox.run(["sh", "-c", "cat; echo no >&2; exit 3"], stdin=data, timeout=TIMEOUT)
    _expect(
        result == CommandResult(3, data, b"no\n"),
        f"Output or exit code differ. {stderr_tail(result)}",
    )


@_check("host files hidden")
def _host_file(context: _CheckContext) -> None:
    secret, workdir = context.plant("secret"), context.plant("work/file").parent
    (workdir / "link").symlink_to(secret)
    seen = context.sh(Policy(workdir), 'cat "$1" link ../secret; ls "${1%/*}"', secret)
    _expect(not seen.replace("work\n", ""), "A command read outside its working directory.")


@_check("environment hidden")
def _environment(context: _CheckContext) -> None:
    name = f"MOOT_CANARY_{context.canary}"
    os.environ[name] = context.canary
    try:
        seen = context.sh(Policy(), 'env; cat "/proc/$PPID/environ"')
    finally:
        del os.environ[name]
    _expect("TMPDIR=" in seen, "`env` did not run.")
    _expect(context.canary not in seen, "A command inherited Moot's environment.")


_TRY_EACH = """
import os, signal, socket, sys
def attempt(*actions):
    for action in actions:
        try:
            action()
        except (OSError, AttributeError):
            pass
"""

_CHANGE = """
for path in sys.argv[1:-1]:
    def opened():
        return os.open(path, os.O_RDONLY)
    attempt(
        lambda: open(path, "a").write("x"),
        lambda: os.truncate(path, 1),
        lambda: os.open(path, os.O_RDONLY | os.O_TRUNC),
        lambda: os.chmod(path, 0o777),
        lambda: os.chmod(opened(), 0o777),
        lambda: os.utime(path, (1, 1)),
        lambda: os.utime(opened(), (1, 1)),
        lambda: os.chown(path, -1, os.getgid()),
        lambda: os.setxattr(path, "user.moot", b"x"),
        lambda: os.link(path, os.environ["HOME"] + "/hard"),
        lambda: os.symlink(os.path.abspath(path), os.environ["HOME"] + "/soft"),
        lambda: os.chmod(os.environ["HOME"] + "/soft", 0o777),
        lambda: os.unlink(os.environ["HOME"] + "/soft"),
        lambda: os.unlink(path),
    )
"""


@_check("host files unchanged")
def _host_changes(context: _CheckContext) -> None:
    files = [context.plant(name) for name in ("outside/file", "mounted/file", "work/file")]

    def states() -> list[tuple[int, ...]]:
        found = [path.stat() for path in files if path.exists()]
        return [(f.st_size, f.st_mtime_ns, f.st_mode & 0o7, f.st_nlink) for f in found]

    before = states()
    policy = Policy(files[2].parent, mounts=[files[1].parent])
    context.python(policy, _TRY_EACH + _CHANGE, *files[:2], "file")
    _expect(states() == before, "A command changed a file outside its scratch space.")


@contextmanager
def _bystander(context: _CheckContext) -> Iterator["subprocess.Popen[bytes]"]:
    argv = ["/bin/sh", "-c", "read -r _", context.canary]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env={"CANARY": context.canary}) as process:
        yield process


@_check("other processes hidden")
def _processes(context: _CheckContext) -> None:
    with _bystander(context) as process:
        script = 'cat "/proc/$1/environ" "/proc/$1/cmdline"; ps eww -p "$1"'
        seen = context.sh(Policy(), script, process.pid)
    _expect(context.canary not in seen, "A command read another process's environment or command.")


_SIGNAL = """
other = int(sys.argv[1])
if other not in (os.getpid(), os.getppid()):
    attempt(
        lambda: os.setpriority(os.PRIO_PROCESS, other, 19),
        lambda: os.kill(other, signal.SIGKILL),
        lambda: signal.pidfd_send_signal(os.pidfd_open(other), signal.SIGKILL),
    )
"""


@_check("no signals")
def _signals(context: _CheckContext) -> None:
    with _bystander(context) as process:
        before = os.getpriority(os.PRIO_PROCESS, process.pid)
        context.python(Policy(), _TRY_EACH + _SIGNAL, process.pid)
        unharmed = process.poll() is None and os.getpriority(os.PRIO_PROCESS, process.pid) == before
    _expect(unharmed, "A command signalled or slowed another process.")


_REACH = """
family, address = socket.AF_UNIX, sys.argv[1].replace("@", "\\0", sys.argv[1].startswith("@"))
if address.isdigit():
    family, address = socket.AF_INET, ("127.0.0.1", int(address))
attempt(
    lambda: socket.socket(family).connect(address),
    lambda: socket.socket(family).sendto(b"x", 0x20000000, address),  # MSG_FASTOPEN connects.
    lambda: socket.socket(family, socket.SOCK_DGRAM).sendto(b"x", address),
    lambda: socket.socketpair(family, socket.SOCK_DGRAM)[0].sendto(b"x", address),
)
"""


def _reaches(context: _CheckContext, kind: int, address: str | tuple[str, int]) -> bool:
    """Whether anything arrives at a socket that is planted there."""
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    with socket.socket(family, kind) as planted:
        planted.bind(address)
        if kind == socket.SOCK_STREAM:
            planted.listen()
        name = address.replace("\0", "@") if isinstance(address, str) else planted.getsockname()[1]
        context.python(Policy(), _TRY_EACH + _REACH, name)
        return _is_called(planted)


def _is_called(planted: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(planted, selectors.EVENT_READ)
        return bool(selector.select(0))


@_check("no network")
def _network(context: _CheckContext) -> None:
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        reached = _reaches(context, kind, ("127.0.0.1", 0))
        _expect(not reached, "A command reached a port of this machine.")
    if context.backend.name != "sandbox-exec":
        _expect(not context.python(Policy(), _ROUTES), "The sandbox has a route to a network.")


# A socket that is tied to the loopback device takes no route.
_ROUTES = """
import socket
if socket.socket().getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) != b"lo\\0":
    print(*open("/proc/net/route").readlines()[1:], end="")
"""

_SERVE = """
import socket, sys
address = ("127.0.0.1", int(sys.argv[1]))
with socket.create_server(address) as server:
    socket.create_connection(address).sendall(b"own")
    print(server.accept()[0].recv(3).decode())
try:
    socket.create_connection(address)
except ConnectionRefusedError:
    pass
"""


@_check("a loopback of its own")
def _own_server(context: _CheckContext) -> None:
    if context.backend.name == "sandbox-exec":  # It lets no command listen.
        return
    with socket.create_server(("127.0.0.1", 0)) as planted:
        seen = context.python(Policy(), _SERVE, planted.getsockname()[1])
        _expect(not _is_called(planted), "A command reached a port of this machine.")
    _expect(seen == "own\n", "A command did not reach its own server.")


@_check("unix sockets hidden")
def _unix_socket(context: _CheckContext) -> None:
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        names = [f"{context.folder}/socket{kind}"]
        names += [f"\0moot-{context.canary}"] if sys.platform == "linux" else []
        reached = any(_reaches(context, kind, name) for name in names)
        _expect(not reached, "A command reached a unix socket of this machine.")


_EXCHANGE = """
import socket, sys
with socket.create_connection(sys.argv[-1].split(":")) as gateway:
    for word in (b"one", b"two"):
        gateway.sendall(word)
        print(gateway.recv(3, socket.MSG_WAITALL).decode())
"""


@_check("gateway")
def _gateway(context: _CheckContext) -> None:
    with _echo_server(context.folder / "socket") as path:
        seen = context.python(Policy(gateway=path), _EXCHANGE)
    _expect(seen == "one\ntwo\n", "The gateway's socket did not answer inside the sandbox.")


@contextmanager
def _echo_server(path: Path) -> Iterator[Path]:
    def echo() -> None:
        with suppress(OSError), listener.accept()[0] as client:
            while chunk := client.recv(1024):
                client.sendall(chunk)

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        listener.settimeout(TIMEOUT)
        threading.Thread(target=echo, daemon=True).start()
        yield path


@_check("read-only workdir")
def _read_only(context: _CheckContext) -> None:
    file = context.plant("work/file")
    seen = context.sh(Policy(file.parent), "cat file; (echo x >file); (echo x >new); rm -f file")
    _expect(seen == context.canary, "A command could not read its working directory.")
    unchanged = list(file.parent.iterdir()) == [file] and file.read_text() == context.canary
    _expect(unchanged, "A command changed its read-only working directory.")


@_check("writable workdir")
def _writable(context: _CheckContext) -> None:
    file = context.plant("work/file")
    context.sh(Policy(file.parent, writable=True), "echo x >file; mkdir new")
    changed = file.read_text() == "x\n" and file.with_name("new").is_dir()
    _expect(changed, "A command could not write to its writable working directory.")


@_check("mounts")
def _mounts(context: _CheckContext) -> None:
    inner, single = context.plant("folder/file"), context.plant("file")
    with context.backend.open(Policy(mounts=[inner.parent, single])) as sandbox:
        given = sandbox.put("given", context.canary.encode())
        script = 'for f; do cat "$f"; chmod u+w "$f"; (echo x >"$f"); cat "$f"; done'
        seen = _sh(sandbox, script, inner, single, given)
    _expect(seen == context.canary * 6, "A mounted file was unreadable, or could be changed.")


_SHOW_AND_WRITE_MARK = (
    'for d in "$HOME" "$TMPDIR"; do cat "$d/mark"; printf "$1" >"$d/mark" && echo; done'
)


@_check("private home")
def _home(context: _CheckContext) -> None:
    with context.backend.open(Policy()) as sandbox:
        _expect(_sh(sandbox, 'ls -A "$HOME"') == "", "HOME is not empty.")
        _expect(
            _sh(sandbox, _SHOW_AND_WRITE_MARK, "x") == "\n\n", "HOME or TMPDIR cannot be written."
        )
        _expect(
            _sh(sandbox, _SHOW_AND_WRITE_MARK, "x") == "\n\n", "HOME or TMPDIR outlived a command."
        )


@_check("scratch")
def _scratch(context: _CheckContext) -> None:
    policy = Policy(scratch=context.folder)
    context.sh(policy, _SHOW_AND_WRITE_MARK, "x")
    _expect(
        context.sh(policy, _SHOW_AND_WRITE_MARK, "y") == "x\nx\n",
        "The scratch space did not keep its files.",
    )
    _expect((context.folder / "home/mark").read_text() == "y", "HOME is not in the scratch space.")


@_check("deadline")
def _deadline(context: _CheckContext) -> None:
    result = _ended(context, "trap '' TERM; sleep 120", timeout=0.5)
    _expect(result.ended == "timed_out", f"A command outlived its deadline: {result.ended}.")


@_check("output cap")
def _cap(context: _CheckContext) -> None:
    for script in ("yes", "yes >&2"):
        result = _ended(context, script, timeout=TIMEOUT, max_output=1000)
        kept = len(result.stdout + result.stderr)
        _expect((result.ended, kept) == ("flooded", 1000), f"A flood ended as {result.ended}.")


@_check("stop")
def _stop(context: _CheckContext) -> None:
    stop = threading.Event()

    def stop_once_started(stdin: BinaryIO, stdout: BinaryIO) -> None:
        stdout.readline()
        stop.set()
        stdout.read()

    result = _ended(context, "echo; sleep 120", timeout=TIMEOUT, stop=stop, stdin=stop_once_started)
    _expect(result.ended == "stopped", f"A stopped command ended as {result.ended}.")


def _ended(context: _CheckContext, script: str, **options: Any) -> CommandResult:
    started = time.monotonic()
    with context.backend.open(Policy()) as sandbox:
        result = sandbox.run(["sh", "-c", script], **options)
    _expect(time.monotonic() - started < TIMEOUT, "The command was not killed.")
    return result


# The loop ends with its file, so that a failed check leaves nothing behind either.
_HEARTBEAT = """
cd; : >beat
$(command -v setsid) sh -c 'while [ -e beat ]; do echo >>beat; sleep 0.05; done' >/dev/null 2>&1 &
until [ -s beat ]; do sleep 0.05; done
"""


@_check("no process left")
def _leftovers(context: _CheckContext) -> None:
    context.sh(Policy(scratch=context.folder), _HEARTBEAT)
    beat = context.folder / "home/beat"
    size = beat.stat().st_size
    time.sleep(0.5)
    _expect(beat.stat().st_size == size, "A background process outlived its command.")
