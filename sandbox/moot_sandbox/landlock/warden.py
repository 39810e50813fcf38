"""The process that starts a command, answers its system calls, and ends all that is left of it."""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import fcntl
import marshal
import os
import resource
import select
import struct
from contextlib import closing, suppress

from moot_sandbox.landlock import kernel, processes
from moot_sandbox.landlock.calls import Call, Handler, lacked
from moot_sandbox.landlock.files import Files
from moot_sandbox.landlock.sockets import Sockets

KILLED = 137
_SET_FLAGS, _WAKE_ON_THIS_CORE = 0x40082104, 1


class Orders:
    """What Moot sends the warden."""

    argv: list[str]
    env: dict[str, str]
    workdir: str
    rules: list[tuple[str, int]]
    writable: list[str]
    given: list[str]
    """The folders that the command can read or write."""
    shared_memory: str
    stand_ins: dict[str, bytes]
    """Files that a command reads in place of the machine's."""
    gateway: int
    network: bool
    scope_signals: bool
    filter: bytes
    numbers: dict[str, int]


def main(orders_file: int, line: int) -> None:
    """`line` is a socket. Moot closes it to end the command.

    On it Moot hears what the command lacked and, on a second line, why it could not be run.
    """
    orders = Orders()
    with open(orders_file, "rb") as file:
        vars(orders).update(marshal.loads(file.read()))
    os.set_inheritable(line, False)
    segments, code, problem = processes.Segments(), KILLED, ""
    try:
        code = _run(orders, line, segments)
    except Exception as failure:
        problem = str(failure) or repr(failure)
    finally:
        processes.end_all()
        segments.remove()
        with suppress(OSError):
            os.write(line, f"{','.join(sorted(lacked))}\n{problem}".encode(errors="replace"))
        os._exit(code)


def _run(orders: Orders, line: int, segments: processes.Segments) -> int:
    kernel.drop_privileges()
    kernel.adopt_orphans()
    # What the warden does for a command is held to the command's own rules, and little more.
    own = [(orders.shared_memory, kernel.WRITE), ("/proc", kernel.READ | kernel.DEVICE)]
    own += [("/dev/ptmx", kernel.DEVICE), ("/dev/pts", kernel.DEVICE)]
    kernel.restrict([*orders.rules, *own])
    command, listener = _start(orders)
    wakeup, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with suppress(OSError):  # Since Linux 6.6.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)
    named = {
        **Files(orders.writable, orders.given, orders.shared_memory, orders.stand_ins).handlers(),
        **Sockets(
            orders.writable, orders.given, orders.shared_memory, orders.gateway, orders.network
        ).handlers(),
        **processes.handlers(),
        **segments.handlers(),
    }
    handlers = {number: named[name] for name, number in orders.numbers.items() if name in named}
    os.write(waker, bytes([signal.SIGCHLD]))  # It may have ended already.
    return _serve(command, listener, handlers, wakeup, line)


def _start(orders: Orders) -> tuple[int, int]:
    """The command's process, and the descriptor at which its calls arrive."""
    here, there = socket.socketpair()
    if not (command := os.fork()):
        try:
            os.setsid()
            kernel.die_with_parent()
            os.chdir(orders.workdir)
            # Short of memory, the kernel should kill the command and not its warden.
            with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
                file.write("1000")
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                signal.signal(number, signal.SIG_DFL)
            kernel.restrict(orders.rules, scope_signals=orders.scope_signals)
            listener = kernel.install_filter(orders.numbers["seccomp"], orders.filter)
            there.sendmsg(
                [b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))]
            )
            there.recv(1)
            os.execve(orders.argv[0], orders.argv, orders.env)
        except Exception as failure:
            os.write(2, f"{failure}\n".encode())  # If it is the command that fails.
            there.send(f"the command could not be confined: {failure}".encode())
        finally:
            os._exit(126)
    there.close()
    with closing(here):
        message, received, _, _ = here.recvmsg(1000, socket.CMSG_LEN(4))
        if not received:
            raise RuntimeError(message.decode(errors="replace"))
        try:
            os.close(os.open(f"/proc/{command}/mem", os.O_RDONLY))
        except OSError:
            raise RuntimeError(
                "a process may not read its child's memory here. "
                "The setting kernel.yama.ptrace_scope must be 0 or 1"
            ) from None
        here.send(b".")
    # The command's streams must end when it closes them.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    return command, struct.unpack("i", received[0][2])[0]


def _serve(
    command: int, listener: int, handlers: dict[int, Handler], wakeup: int, line: int
) -> int:
    waiting = select.poll()
    for descriptor in (listener, wakeup, line):
        waiting.register(descriptor, select.POLLIN)
    while True:
        for descriptor, event in waiting.poll():
            if descriptor == line:
                return KILLED
            if descriptor == wakeup:
                if set(os.read(wakeup, 4096)) != {signal.SIGCHLD}:
                    return KILLED
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == command:
                        code = os.waitstatus_to_exitcode(ended[1])
                        return code if code >= 0 else 128 - code
            elif event & select.POLLIN:
                try:
                    call = Call(listener)
                except (FileNotFoundError, InterruptedError):  # The caller was interrupted.
                    continue
                call.answer(handlers[call.number])
