"""The system calls that Python lacks."""

import ctypes
import os
import struct
from collections.abc import Iterable

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

O_PATH = 0o10000000
"""Some of conda's builds of Python lack it."""
SIGKILL = 9
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38

# Landlock's rights. Only those of its second version are used, so that all kernels act alike.
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ALL = (1 << 14) - 1
LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _READ_DIR
DEVICE = _READ_FILE | _WRITE_FILE
WRITE = _ALL & ~_MAKE_DEVICES
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE
_SCOPE_SIGNAL = 2

OLDEST = 2
"""The version of Landlock in Linux 5.19. The first lets no file move between folders."""
SCOPES_SIGNALS = 6


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def _words(arguments: Iterable[int | bytes]) -> list[ctypes.c_long | bytes]:
    return [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]


def syscall(*arguments: int | bytes) -> int:
    return _checked(_libc.syscall(*_words(arguments)))


def call(name: str, *arguments: int | bytes) -> int:
    """A function of the C library's."""
    return _checked(getattr(_libc, name)(*_words(arguments)))


def landlock_version() -> int:
    return syscall(_CREATE_RULESET, 0, 0, 1)


def restrict(rules: Iterable[tuple[str, int]], *, scope_signals: bool = False) -> None:
    """Leave this process, and all that it starts, only these rights to these paths."""
    handled = struct.pack("QQQ", _ALL, 0, _SCOPE_SIGNAL * scope_signals)
    ruleset = syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in rules:
        try:
            target = os.open(path, O_PATH)
        except OSError:
            continue
        if granted := rights if os.path.isdir(target) else rights & _FOR_FILES:
            syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", granted, target), 0)
        os.close(target)
    syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def drop_privileges() -> None:
    """Not even root has a capability after this, whatever it runs."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)


def install_filter(seccomp: int, program: bytes) -> int:
    """Returns the descriptor at which the calls arrive that the filter hands over."""
    new_listener, no_interruption_once_received = 8, 32
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    return syscall(seccomp, 1, new_listener | no_interruption_once_received, header)
