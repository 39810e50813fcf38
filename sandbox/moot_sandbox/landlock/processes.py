"""The warden's answers about processes and their shared memory. Its descendants are the command."""

import errno
import os
import time
from contextlib import suppress

from moot_sandbox.landlock import kernel
from moot_sandbox.landlock.calls import PROCEED, Call, Handler, error

_IPC_CREAT, _IPC_EXCL, _IPC_RMID = 0o1000, 0o2000, 0
_MAX_SEGMENTS = 64


def status(process: int, field: bytes) -> int:
    with open(f"/proc/{process}/status", "rb") as file:
        # The first line is the process's name, in which the kernel escapes line breaks.
        return int(file.read().partition(b"\n%s:" % field)[2].split(None, 1)[0])


def is_own(process: int) -> bool:
    with suppress(OSError):
        while process > 1:
            if (process := status(process, b"PPid")) == os.getpid():
                return True
    return False


def children(process: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{process}/task"):
            with suppress(OSError), open(f"/proc/{process}/task/{thread}/children") as file:
                found += map(int, file.read().split())
    return found


def _groups() -> set[int]:
    found, queue = set(), children(os.getpid())
    while queue:
        process = queue.pop()
        with suppress(ProcessLookupError):
            found.add(os.getpgid(process))
        queue += children(process)
    return found - {os.getpgrp()}


def end_all() -> None:
    """No fork escapes a signal to its group, and no group is made without the warden's answer."""
    with suppress(ChildProcessError):
        while True:
            for target in (*children(os.getpid()), *(-group for group in _groups())):
                with suppress(ProcessLookupError):
                    os.kill(target, kernel.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.001)


def _aimed_at(index: int) -> Handler:
    """For a call that names a process by its number, where 0 means the caller."""

    def handle(call: Call) -> int:
        if (process := call.integer(index)) and not is_own(process):
            raise error(errno.ESRCH)
        return PROCEED

    return handle


def _kill(call: Call) -> int:
    target = call.integer(0) or -os.getpgid(call.thread)
    if not (is_own(target) if target > 0 else target < -1 and -target in _groups()):
        raise error(errno.ESRCH)
    os.kill(target, call.integer(1))
    # A child's end would else interrupt its parent's next call, as in `kill $first $second`.
    time.sleep(0.002)
    return 0


def _set_priority(call: Call) -> int | None:
    if call.integer(0) != os.PRIO_PROCESS:
        raise error(errno.EPERM)
    return _aimed_at(1)(call)


def handlers() -> dict[str, Handler]:
    aimed = "tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo prlimit64 sched_setaffinity"
    aimed += " sched_setparam sched_setscheduler sched_setattr"
    return {
        **dict.fromkeys(aimed.split(), _aimed_at(0)),
        **dict.fromkeys(("setsid", "setpgid"), lambda call: PROCEED),
        "kill": _kill,
        "fcntl": _aimed_at(2),
        "setpriority": _set_priority,
    }


class Segments:
    """System V's shared memory, without which PostgreSQL does not start. Its keys are private."""

    def __init__(self) -> None:
        self._keys: dict[int, int] = {}

    def handlers(self) -> dict[str, Handler]:
        return {"shmget": self._get, "shmat": self._use, "shmctl": self._control}

    def _get(self, call: Call) -> int:
        key, flags = call.integer(0), call.integer(2)
        for segment, known in self._keys.items():
            if key and key == known:
                if flags & _IPC_CREAT and flags & _IPC_EXCL:
                    raise error(errno.EEXIST)
                return segment
        if key and not flags & _IPC_CREAT:
            raise error(errno.ENOENT)
        if len(self._keys) == _MAX_SEGMENTS:
            raise error(errno.ENOSPC)
        segment = kernel.call("shmget", 0, call.arguments[1], 0o600)
        self._keys[segment] = key
        return segment

    def _use(self, call: Call) -> int:
        if call.integer(0) not in self._keys:
            raise error(errno.EINVAL)
        return PROCEED

    def _control(self, call: Call) -> int:
        if (command := call.integer(1) & 0xFF) not in (_IPC_RMID, 2):  # 2 asks for its state.
            raise error(errno.EPERM)
        self._use(call)
        if command == _IPC_RMID:
            del self._keys[call.integer(0)]
        return PROCEED

    def remove(self) -> None:
        for segment in self._keys:
            with suppress(OSError):
                kernel.call("shmctl", segment, _IPC_RMID, 0)
