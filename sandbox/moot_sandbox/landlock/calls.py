"""A system call of the command's, which waits for the warden's answer.

The command's other threads can change its memory and its descriptors at any moment. So a call may
only `PROCEED` if that is safe whatever those hold, and the warden makes any other itself, from
what it has read once.
"""

import errno
import fcntl
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from moot_sandbox.landlock import kernel

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTICE = struct.Struct("QIIiIQ6Q")
_PATH_MAX = 4096

AT_FDCWD = -100
PROCEED = -1
"""The answer with which the kernel makes the call, under Landlock."""

Handler = Callable[["Call"], int | None]
"""Gives the call's result or `PROCEED`, raises its error, or gives None and answers by itself."""

lacked: set[str] = set()
"""What the command has been `Lacking`. A warden serves only one."""


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Lacking(OSError):
    """A refusal that a command would not meet in a sandbox with namespaces."""

    def __init__(self, what: str, number: int = errno.EACCES) -> None:
        super().__init__(number, what)


class Call:
    def __init__(self, listener: int) -> None:
        """Take the next one."""
        notice = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size))
        fields: tuple[int, ...] = _NOTICE.unpack(notice)
        self._listener, self._id = listener, fields[0]
        self.thread, self.number, self.arguments = fields[1], fields[3], fields[6:]

    def answer(self, handler: Handler) -> None:
        try:
            result = handler(self)
        except OSError as failure:
            if isinstance(failure, Lacking):
                lacked.add(str(failure.strerror))
            self._send(0, -(failure.errno or errno.EINVAL), 0)
        except (ValueError, OverflowError, struct.error):
            self._send(0, -errno.EINVAL, 0)
        else:
            if result == PROCEED:
                self._send(0, 0, 1)
            elif result is not None:
                self._send(result, 0, 0)

    def _send(self, result: int, failure: int, flags: int) -> None:
        with suppress(FileNotFoundError):  # The caller was killed.
            fcntl.ioctl(
                self._listener, _SEND, struct.pack("QqiI", self._id, result, failure, flags)
            )

    def give(self, descriptor: int, flags: int) -> int:
        """Copy a descriptor to the caller. Returns its number there."""
        request = struct.pack("QIIII", self._id, 0, descriptor, 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request)))

    def integer(self, index: int) -> int:
        """An argument of C's type `int`."""
        return (self.arguments[index] + 2**31) % 2**32 - 2**31

    def read(self, index: int, size: int) -> bytes:
        """What an argument points to, up to the end of the memory there."""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self.arguments[index])
        except OSError:
            raise error(errno.EFAULT) from None
        finally:
            os.close(memory)

    def write(self, index: int, content: bytes) -> None:
        with open(f"/proc/{self.thread}/mem", "r+b", 0) as memory:
            os.pwrite(memory.fileno(), content, self.arguments[index])

    def path(self, index: int) -> str:
        return os.fsdecode(self.read(index, _PATH_MAX).partition(b"\0")[0])

    def descriptor(self, number: int) -> str:
        """A path by which the warden reaches one of the caller's."""
        return f"/proc/{self.thread}/" + ("cwd" if number == AT_FDCWD else f"fd/{number}")

    def located(self, path: str, folder: int = AT_FDCWD) -> str:
        """A path by which the warden reaches what the caller means by this one."""
        for own, there in (("/proc/self/", ""), ("/dev/fd/", "fd/")):
            if path.startswith(own):
                return f"/proc/{self.thread}/{there}{path.removeprefix(own)}"
        return os.path.join(self.descriptor(folder), path)


class OwnFile:
    """A file in the command's scratch space, under a path that no rename or link can redirect."""

    def __init__(self, path: str, folders: list[str], *, follow: bool = True) -> None:
        self._descriptor = os.open(path, kernel.O_PATH | (0 if follow else os.O_NOFOLLOW))
        self._folders = tuple(f"{folder}/" for folder in folders)

    def __enter__(self) -> str:
        pinned = f"/proc/self/fd/{self._descriptor}"
        with suppress(OSError):
            if f"{os.readlink(pinned)}/".startswith(self._folders):
                return pinned
        self.__exit__()
        raise error(errno.EACCES)

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
