"""The seccomp filter: which system calls are refused, and which go to the warden.

Any other is allowed: it needs a capability, is governed by Landlock, or stays in the process.
"""

import errno
import os
import socket
import struct
from dataclasses import dataclass
from functools import cache

MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""Each one's column in `NUMBERS`, and the kernel's name for it."""

# fmt: off
NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "openat": (257, 56), "truncate": (76, 45), "ioctl": (16, 29),
    "mkdir": (83, None), "mkdirat": (258, 34),
    "link": (86, None), "linkat": (265, 37), "unlink": (87, None), "unlinkat": (263, 35),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "getxattr": (191, 8), "lgetxattr": (192, 9), "fgetxattr": (193, 10),
    "listxattr": (194, 11), "llistxattr": (195, 12), "flistxattr": (196, 13),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "inotify_init": (253, None), "inotify_init1": (294, 26), "fanotify_init": (300, 262),
    "name_to_handle_at": (303, 264), "open_by_handle_at": (304, 265), "uselib": (134, None),
    "socket": (41, 198), "socketpair": (53, 199), "bind": (49, 200), "listen": (50, 201),
    "connect": (42, 203), "getsockname": (51, 204), "getpeername": (52, 205),
    "setsockopt": (54, 208),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "fcntl": (72, 25),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "setsid": (112, 157), "setpgid": (109, 154), "prlimit64": (302, 261),
    "setpriority": (141, 140), "ioprio_set": (251, 30), "sched_setaffinity": (203, 122),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "sched_setattr": (314, 274),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "clone": (56, 220), "unshare": (272, 97), "setns": (308, 268),
    "prctl": (157, 167), "seccomp": (317, 277), "bpf": (321, 280), "syslog": (103, 116),
    "perf_event_open": (298, 241), "userfaultfd": (323, 282), "quotactl": (179, 60),
}
# fmt: on
FIRST_SHARED = 424
"""From here on all machines use the same numbers, and a call that is not listed is refused."""
SHARED = {
    "pidfd_open": 434,
    "close_range": 436,
    "faccessat2": 439,
    "epoll_pwait2": 441,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}

ALLOW, ASK = 0x7FFF0000, 0x7FC00000
_WHOLE = 0xFFFFFFFF
_NEW_NAMESPACE = 0x7E020000
_NEW_LISTENER, _SET_DUMPABLE, _TCP_FASTOPEN_CONNECT, _MSG_FASTOPEN = 8, 4, 30, 0x20000000
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE = 8, 15, 1024
_TIOCSTI, _TIOCLINUX, _TIOCSETD, _FICLONE = 0x5412, 0x541C, 0x5423, 0x40049409


def _fail(number: int) -> int:
    return 0x50000 | number


DENY, ABSENT, PRETEND = _fail(errno.EPERM), _fail(errno.ENOSYS), _fail(0)


@dataclass(frozen=True)
class When:
    """Gives the action if the argument, with only the bits of the mask, has the value."""

    argument: int
    value: int
    action: int
    mask: int = _WHOLE


Rule = list[When | int]
"""The first that fits decides."""


def _opening(flags: int) -> Rule:
    # Before Linux 6.2, the right to read a file is enough to truncate it.
    truncating = [os.O_TRUNC | mode for mode in (os.O_RDONLY, os.O_WRONLY | os.O_RDWR)]
    return [
        *(When(flags, each, _fail(errno.EACCES), os.O_TRUNC | 3) for each in truncating),
        When(flags, os.O_DIRECTORY, ALLOW, os.O_DIRECTORY),
        ASK,
    ]


def _sending(flags: int) -> Rule:
    """With this flag, sending connects."""
    return [When(flags, _MSG_FASTOPEN, _fail(errno.EOPNOTSUPP), _MSG_FASTOPEN), ALLOW]


def _rules(signals_are_scoped: bool) -> dict[str, Rule]:
    def each(names: str, *rule: When | int) -> dict[str, Rule]:
        return {name: list(rule) for name in names.split()}

    signals = ALLOW if signals_are_scoped else ASK
    return {
        **{name: [_fail(errno.EOPNOTSUPP)] if "xattr" in name else [ABSENT] for name in NUMBERS},
        "open": _opening(1),
        "openat": _opening(2),
        **each("link linkat unlink unlinkat truncate utime utimes futimesat utimensat", ASK),
        **each("mkdir mkdirat setxattr lsetxattr fsetxattr", ASK),
        **each("inotify_init inotify_init1 semget msgget mq_open", ASK),
        **each("chmod fchmod fchmodat chown fchown lchown fchownat", ASK),
        # Those of terminals and pipes. Others set a file's flags, or name a process to signal.
        "ioctl": [
            *(When(1, request, DENY) for request in (_TIOCSTI, _TIOCLINUX, _TIOCSETD)),
            When(1, 0x5400, ALLOW, 0xFF00),
            When(1, _FICLONE, ALLOW),
            _fail(errno.ENOTTY),
        ],
        **each("socket bind listen connect getsockname getpeername", ASK),
        # Of a pair of datagram sockets, each could also send to any other.
        "socketpair": [
            *(When(1, kind, ALLOW, 0xF) for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)),
            _fail(errno.EACCES),
        ],
        "setsockopt": [
            When(1, socket.SOL_SOCKET, ALLOW),
            When(1, socket.IPPROTO_IPV6, ALLOW),
            When(2, _TCP_FASTOPEN_CONNECT, _fail(errno.ENOPROTOOPT)),
            ALLOW,
        ],
        "sendto": _sending(3),
        "sendmsg": _sending(2),
        "sendmmsg": _sending(3),
        **each("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", signals),
        "fcntl": [
            When(1, _F_SETOWN, ASK),
            *(When(1, command, DENY) for command in (_F_SETOWN_EX, _F_SETLEASE)),
            ALLOW,
        ],
        **each("setsid setpgid setpriority shmget shmat shmctl", ASK),
        **each("sched_setaffinity sched_setparam sched_setscheduler", When(0, 0, ALLOW), ASK),
        **each("sched_setattr prlimit64", When(0, 0, ALLOW), ASK),
        "ioprio_set": [PRETEND],
        **each("clone unshare", When(0, 0, ALLOW, _NEW_NAMESPACE), DENY),
        # The warden could not read the arguments of a process that is not dumpable.
        "prctl": [When(0, _SET_DUMPABLE, PRETEND), ALLOW],
        # A listener of the command's own would answer in place of a warden that has died.
        "seccomp": [When(1, 0, ALLOW, _NEW_LISTENER), DENY],
    }


def numbers(machine: str) -> dict[str, int]:
    column = MACHINES[machine][0]
    return {name: number for name, pair in NUMBERS.items() if (number := pair[column])}


@cache
def program(machine: str, signals_are_scoped: bool) -> bytes:
    """The filter in classic BPF. An instruction is a code, two jumps and a value."""
    load, mask, equals, at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    # A 64-bit process can also make the calls of a 32-bit one, which have other numbers.
    code = [(load, 0, 0, 4), (equals, 1, 0, MACHINES[machine][1]), (give, 0, 0, ABSENT)]
    code.append((load, 0, 0, 0))
    rules = _rules(signals_are_scoped)
    for name, number in numbers(machine).items():
        body = []
        for step in rules[name]:
            if isinstance(step, When):
                body += [(load, 0, 0, 16 + 8 * step.argument), (mask, 0, 0, step.mask)]
                body += [(equals, 0, 1, step.value), (give, 0, 0, step.action)]
            else:
                body.append((give, 0, 0, step))
        code += [(equals, 0, len(body), number), *body]
    for number in SHARED.values():
        code += [(equals, 0, 1, number), (give, 0, 0, ALLOW)]
    code += [(at_least, 0, 1, FIRST_SHARED), (give, 0, 0, ABSENT), (give, 0, 0, ALLOW)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)
