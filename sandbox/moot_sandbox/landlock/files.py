"""The warden's answers about files.

Landlock does not govern a file's mode, owner or times, so the warden changes those, and only in
the scratch space. It also opens what Landlock could only give whole: a process's own part of
/proc, its own terminals, and a /dev/shm of its own.
"""

import errno
import fcntl
import os
import struct
from collections.abc import Callable

from moot_sandbox.landlock import kernel
from moot_sandbox.landlock.calls import AT_FDCWD, PROCEED, Call, Handler, Lacking, OwnFile, error
from moot_sandbox.landlock.processes import is_own, status

SHARED_MEMORY = "/dev/shm/"
_POSTGRES = ("/tmp", "/run/postgresql", "/var/run/postgresql")
"""Its builds do not start unless they can make a socket in one of these."""
_AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH, _TIOCGPTN = 0x100, 0x1000, 0x80045430

_OF_A_PROCESS = {
    *("auxv", "cmdline", "comm", "environ", "limits", "maps", "smaps", "smaps_rollup"),
    *("stat", "statm", "status"),
}
_OF_THE_MACHINE = {
    *("cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "uptime", "version"),
    *("sys/kernel/osrelease", "sys/kernel/pid_max", "sys/kernel/random/uuid"),
    *("sys/net/core/somaxconn", "sys/vm/mmap_min_addr", "sys/vm/overcommit_memory"),
}


class Files:
    def __init__(
        self, writable: list[str], given: list[str], shared_memory: str, stand_ins: dict[str, bytes]
    ) -> None:
        self._given = given
        self._writable, self._shared_memory = [*writable, shared_memory], shared_memory
        self._stand_ins = stand_ins
        self._usual = ("/usr/", "/lib", "/dev/", "/proc/", *(f"{top}/" for top in writable))
        self._terminals: dict[str, int] = {}

    def handlers(self) -> dict[str, Handler]:
        def mode(index: int) -> Callable[[Call, str], object]:
            return lambda call, path: os.chmod(path, call.arguments[index] & 0o7777)

        def owner(index: int) -> Callable[[Call, str], object]:
            return lambda call, path: os.chown(path, call.integer(index), call.integer(index + 1))

        def times(index: int, layout: str, unit: int) -> Callable[[Call, str], object]:
            return lambda call, path: _set_times(call, path, index, layout, unit)

        change = self._change
        return {
            "open": lambda call: self._open(call, 0),
            "openat": lambda call: self._open(call, 1),
            "mkdir": lambda call: self._make_folder(call, 0),
            "mkdirat": lambda call: self._make_folder(call, 1),
            **dict.fromkeys(
                ("setxattr", "lsetxattr", "fsetxattr"),
                _lacks("extended attributes", errno.EOPNOTSUPP),
            ),
            **dict.fromkeys(("inotify_init", "inotify_init1"), _lacks("inotify", errno.ENOSYS)),
            **dict.fromkeys(
                ("semget", "msgget", "mq_open"),
                _lacks("semaphore sets and message queues", errno.ENOSYS),
            ),
            "link": lambda call: self._in_shared_memory(call, os.link, 0, 1),
            "linkat": lambda call: self._in_shared_memory(call, os.link, 1, 3),
            "unlink": lambda call: self._in_shared_memory(call, os.unlink, 0),
            "unlinkat": lambda call: self._in_shared_memory(call, os.unlink, 1),
            "truncate": change(lambda call, path: os.truncate(path, call.arguments[1]), path=0),
            "chmod": change(mode(1), path=0),
            "fchmod": change(mode(1)),
            "fchmodat": change(mode(2), path=1),
            "chown": change(owner(1), path=0),
            "lchown": change(owner(1), path=0, follow=False),
            "fchown": change(owner(1)),
            "fchownat": change(owner(2), path=1, flags=4),
            "utime": change(times(1, "2q", 0), path=0),
            "utimes": change(times(1, "4q", 1000), path=0),
            "futimesat": change(times(2, "4q", 1000), path=1),
            "utimensat": change(times(2, "4q", 1), path=1, flags=3),
        }

    def _change(
        self,
        action: Callable[[Call, str], object],
        path: int | None = None,
        flags: int | None = None,
        follow: bool = True,
    ) -> Handler:
        """`path` and `flags` say which arguments those are. Before them stands a descriptor."""

        def handle(call: Call) -> int:
            folder = AT_FDCWD if path == 0 else call.integer(0)
            given = 0 if flags is None else call.arguments[flags]
            name = call.path(path) if path is not None and call.arguments[path] else None
            if name:
                target = moved(name, self._shared_memory) or call.located(name, folder)
                follows = follow and not given & _AT_SYMLINK_NOFOLLOW
            elif folder != AT_FDCWD and (name is None or given & _AT_EMPTY_PATH):
                target, follows = call.descriptor(folder), True
            else:
                raise error(errno.ENOENT)
            with OwnFile(target, self._writable, follow=follows) as pinned:
                action(call, pinned)
            return 0

        return handle

    def _open(self, call: Call, index: int) -> int:
        try:
            path = call.path(index)
        except OSError:
            return PROCEED
        flags = call.integer(index + 1)
        reading = not flags & (os.O_WRONLY | os.O_RDWR | kernel.O_PATH)
        if reading and path in self._stand_ins:
            file = kernel.call("memfd_create", b"stand-in", 0)
            os.pwrite(file, self._stand_ins[path], 0)
        elif reading and (served := _in_proc(call, path)):
            file = os.open(served, os.O_RDONLY)
        elif real := moved(path, self._shared_memory):
            file = _without_waiting(real, flags | os.O_NOFOLLOW)
        elif path == "/dev/ptmx":
            file = self._new_terminal(flags)
        elif path in self._terminals:
            file = _without_waiting(f"/proc/self/fd/{self._terminals[path]}", flags)
        elif reading and not path.startswith(self._usual) and _is_closed(path):
            # Tools look for settings in each folder above their own, and stop at a refusal.
            raise error(errno.ENOENT)
        else:
            if flags & os.O_CREAT:
                check_temporary(path, self._given)
            return PROCEED
        try:
            return call.give(file, flags)
        finally:
            os.close(file)

    def _make_folder(self, call: Call, index: int) -> int:
        # `mkdir -p` tries each folder on the way.
        if not os.path.isdir(call.located(path := call.path(index))):
            check_temporary(path, self._given)
        return PROCEED

    def _in_shared_memory(self, call: Call, action: Callable[..., None], *indexes: int) -> int:
        try:
            paths = [moved(call.path(index), self._shared_memory) for index in indexes]
        except OSError:
            return PROCEED
        if not all(paths):
            return PROCEED
        action(*paths)
        return 0

    def _new_terminal(self, flags: int) -> int:
        """Its other end is held by its inode, since a user's terminal may get the number later."""
        master = _without_waiting("/dev/ptmx", flags)
        name = f"/dev/pts/{struct.unpack('I', fcntl.ioctl(master, _TIOCGPTN, bytes(4)))[0]}"
        if name in self._terminals:
            os.close(self._terminals[name])
        self._terminals[name] = os.open(name, kernel.O_PATH)
        return master


def moved(path: str, shared_memory: str) -> str:
    """Where a file of /dev/shm, or PostgreSQL's socket, really lies. Empty for any other."""
    folder, _, name = path.rpartition("/")
    postgres = folder in _POSTGRES and name.startswith(".s.PGSQL.")
    shared = f"{folder}/" == SHARED_MEMORY and name not in ("", ".", "..")
    return f"{shared_memory}/{name}" if postgres or shared else ""


def check_temporary(path: str, given: list[str]) -> None:
    """Landlock would refuse to make this file too, but Moot would not hear of it."""
    path = os.path.normpath(path)
    if not path.startswith(tuple(f"{top}/" for top in given)):
        if path.startswith(("/tmp/", "/var/tmp/")):
            raise Lacking("/tmp")
        if path.startswith(SHARED_MEMORY):
            raise Lacking("folders in /dev/shm")


def _lacks(what: str, number: int) -> Handler:
    def handle(call: Call) -> int:
        raise Lacking(what, number)

    return handle


def _without_waiting(path: str, flags: int) -> int:
    """No file may hold the warden up, or become its terminal."""
    file = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o600)
    if not flags & (os.O_NONBLOCK | kernel.O_PATH):
        os.set_blocking(file, True)
    return file


def _is_closed(path: str) -> bool:
    try:
        if path.startswith("/") and os.path.isfile(path):
            os.close(_without_waiting(path, os.O_RDONLY))
    except PermissionError:
        return True
    return False


def _in_proc(call: Call, path: str) -> str:
    """The file of /proc that the caller means, if it may read that."""
    if not path.startswith("/proc/"):
        return ""
    if path.removeprefix("/proc/") in _OF_THE_MACHINE:
        return path
    match path.split("/")[2:]:
        case [process, name] if name in _OF_A_PROCESS:
            pass
        case [process, "task", thread, name] if name in _OF_A_PROCESS and thread.isdecimal():
            name = f"task/{thread}/{name}"
        case _:
            return ""
    if process == "self":
        return f"/proc/{status(call.thread, b'Tgid')}/{name}"
    if process == "thread-self":
        return f"/proc/{call.thread}/{name}"
    return path if process.isdecimal() and is_own(int(process)) else ""


def _set_times(call: Call, path: str, index: int, layout: str, unit: int) -> None:
    """`unit` is that of the fraction after each time's seconds, in nanoseconds. 0: it has none."""
    times: int | bytes = 0
    if call.arguments[index]:
        given = struct.unpack(layout, call.read(index, struct.calcsize(layout)))
        read, read_part, written, written_part = given if unit else (given[0], 0, given[1], 0)
        times = struct.pack("4q", read, read_part * unit, written, written_part * unit)
    kernel.call("utimensat", AT_FDCWD, path.encode(), times, 0)
