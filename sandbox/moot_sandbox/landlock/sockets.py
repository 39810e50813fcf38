"""The warden's answers about sockets: a loopback of the command's own, without a namespace.

The warden makes each socket and keeps a copy, on which it binds, listens and connects. A port that
the command binds is really a free one of the machine's. It reaches only those and the gateway, so
its own server on 6379 neither meets the machine's Redis nor leads there.
"""

import _socket as socket
import _thread
import errno
import os
import resource
import struct
from contextlib import closing, suppress

from moot_sandbox.landlock import kernel
from moot_sandbox.landlock.calls import AT_FDCWD, PROCEED, Call, Handler, Lacking, OwnFile, error
from moot_sandbox.landlock.files import check_temporary, moved

_MAX_PORTS = 512
_MAX_ADDRESS = 128


class Sockets:
    def __init__(
        self, writable: list[str], given: list[str], shared_memory: str, gateway: int, network: bool
    ) -> None:
        self._writable, self._gateway, self._network = writable, gateway, network
        self._given, self._shared_memory = given, shared_memory
        self._unused: dict[int, socket.socket] = {}
        """By inode, those that neither listen nor are connected, closed ones among them."""
        self._most_unused = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, 4096)
        self._names: dict[int, bytes] = {}
        """By inode, the address that a socket was given, where it really has another."""
        self._peers: dict[int, bytes] = {}
        """The same for the address that it was connected to. Empty if that is the real one."""
        self._asked_for: dict[int, int] = {}
        """For a real port, the other one that the command asked for."""
        self._ports: dict[int, socket.socket] = {}
        """For each port of the command's, a socket that keeps the real one from other programs."""
        self._prefix = b"\0" + os.urandom(6).hex().encode()

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": self._make,
            "bind": self._bind,
            "listen": self._listen,
            "connect": self._connect,
            "getsockname": self._name,
            "getpeername": lambda call: _tell(call, self._peers.get(_inode(call))),
        }

    def _make(self, call: Call) -> int:
        family, flags, protocol = map(call.integer, range(3))
        kind = flags & 0xF
        if family == socket.AF_UNIX:
            allowed = kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
        elif family in (socket.AF_INET, socket.AF_INET6):
            allowed = (kind, protocol or socket.IPPROTO_TCP) == (socket.SOCK_STREAM, 6)
            allowed |= self._network and kind == socket.SOCK_DGRAM
        else:
            raise Lacking("other kinds of socket", errno.EAFNOSUPPORT)
        if not allowed:  # A datagram can be sent anywhere, with no call that the warden sees.
            raise Lacking("datagram sockets")
        made = socket.socket(family, kind | flags & socket.SOCK_NONBLOCK, protocol)
        if family != socket.AF_UNIX and not self._network:
            # Only root can undo this, so no packet leaves the machine or comes from outside it.
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        self._unused[os.fstat(made.fileno()).st_ino] = made
        if len(self._unused) > self._most_unused:
            self._unused.pop(next(iter(self._unused))).close()
        return call.give(made.fileno(), flags)

    def _find(self, call: Call, otherwise: int) -> tuple[int, socket.socket, bytes]:
        """The inode and the warden's copy of a call's socket, and the address that it names."""
        inode = _inode(call)
        if inode not in self._unused:
            raise error(otherwise)
        return inode, self._unused[inode], call.read(1, min(call.arguments[2], _MAX_ADDRESS))

    def _bind(self, call: Call) -> int:
        inode, copy, address = self._find(call, errno.EINVAL)
        real = address
        if copy.family == socket.AF_UNIX:
            real = self._private(address)
            check_temporary(_path(real), [*self._given, self._shared_memory])
            os.chdir(call.descriptor(AT_FDCWD))  # The warden's own Landlock says where it may be.
            _with_address("bind", copy, real)
        elif self._network:
            _with_address("bind", copy, address)
        else:
            keeper = self._keeper(_port(address))
            real = _with_port(address, keeper.getsockname()[1])
            copy.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with _Shared(keeper):
                _with_address("bind", copy, real)
        if real != address and (copy.family == socket.AF_UNIX or _port(address)):
            self._names[inode] = address
        return 0

    def _listen(self, call: Call) -> int:
        copy = self._unused.get(inode := _inode(call))
        if not copy:  # It listens already, or cannot.
            return 0
        if copy.family == socket.AF_UNIX or self._network:
            copy.listen(call.integer(1))
        else:
            port = copy.getsockname()[1]
            keeper = self._keeper(port) if not port else self._keeper_of(port)
            with _Shared(keeper):
                if not port:
                    copy.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    copy.bind(("", keeper.getsockname()[1]))
                copy.listen(call.integer(1))
        self._unused.pop(inode).close()
        return 0

    def _connect(self, call: Call) -> None:
        inode, copy, address = self._find(call, errno.EISCONN)
        path, given = "", address
        if copy.family != socket.AF_UNIX:
            address = address if self._network else self._reachable(copy.family, address)
        elif name := _path(address := self._private(address)):
            path = call.located(name)
        del self._unused[inode]
        self._peers[inode] = given if path or given != address else b""

        def connect(_: Call) -> int:
            try:
                if path:
                    with OwnFile(path, [*self._writable, self._shared_memory]) as pinned:
                        _with_address("connect", copy, address[:2] + pinned.encode())
                else:
                    _with_address("connect", copy, address)
            except OSError as failure:
                if failure.errno == errno.EINPROGRESS:
                    copy.close()
                else:
                    self._unused[inode] = copy  # The command may try it again.
                raise
            copy.close()
            return 0

        # It waits while the server's queue is full, and the server may be waiting for the warden.
        _thread.start_new_thread(call.answer, (connect,))

    def _name(self, call: Call) -> int:
        inode = _inode(call)
        known = (self._names, self._peers, self._unused)
        if self._asked_for and not any(inode in each for each in known):  # It was accepted.
            real = _local_address(inode)
            port = self._asked_for.get(_port(real))
            self._names[inode] = _with_port(real, port) if port else b""
        return _tell(call, self._names.get(inode))

    def _private(self, address: bytes) -> bytes:
        """A unix socket's name that is no file gets a prefix, which the machine's own lack."""
        if real := moved(_path(address), self._shared_memory):
            return address[:2] + os.fsencode(real)
        return address[:2] + self._prefix + address[3:] if address[2:3] == b"\0" else address

    def _reachable(self, family: int, address: bytes) -> bytes:
        host = address[4:8] if family == socket.AF_INET else address[8:24]
        host = host.removeprefix(bytes(10) + b"\xff\xff")
        if any(host[:-1]) and (len(host), host[0]) != (4, 127):
            raise error(errno.ENETUNREACH)
        port = _port(address)
        if port and port == self._gateway:
            # Another program could have the same port at any other address.
            if host != b"\x7f\0\0\1":
                raise error(errno.ECONNREFUSED)
            return address
        if port not in self._ports:
            raise error(errno.ECONNREFUSED)
        return _with_port(address, self._ports[port].getsockname()[1])

    def _keeper(self, port: int) -> socket.socket:
        """For a port of the command's, or for a new one if that is 0."""
        if port and port == self._gateway:
            raise error(errno.EADDRINUSE)
        if port in self._ports:
            return self._ports[port]
        if len(self._ports) >= _MAX_PORTS:
            self._release_one()
        while (real := (keeper := _keep_free_port()).getsockname()[1]) in self._ports:
            keeper.close()
        self._ports[port or real] = keeper
        if port:
            self._asked_for[real] = port
        return keeper

    def _keeper_of(self, real: int) -> socket.socket:
        for keeper in self._ports.values():
            if keeper.getsockname()[1] == real:
                return keeper
        raise error(errno.EADDRINUSE)

    def _release_one(self) -> None:
        """The oldest port on which nothing listens."""
        for port, keeper in self._ports.items():
            with suppress(OSError), _Shared(keeper), closing(_on_both_families()) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("", keeper.getsockname()[1]))
                idle = port
                break
        else:
            raise error(errno.EADDRINUSE)
        self._asked_for.pop(keeper.getsockname()[1], None)
        self._ports.pop(idle).close()


class _Shared:
    """Meanwhile a kept port can be bound again, as long as nothing listens on it."""

    def __init__(self, keeper: socket.socket) -> None:
        self._keeper = keeper

    def __enter__(self) -> None:
        self._keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)

    def __exit__(self, *_: object) -> None:
        self._keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)


def _on_both_families() -> socket.socket:
    try:
        made = socket.socket(socket.AF_INET6)
    except OSError:
        return socket.socket()
    made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return made


def _keep_free_port() -> socket.socket:
    keeper = _on_both_families()
    keeper.bind(("", 0))
    return keeper


def _inode(call: Call) -> int:
    name = ""
    with suppress(FileNotFoundError):
        name = os.readlink(call.descriptor(call.integer(0)))
    if not name.startswith("socket:["):
        raise error(errno.ENOTSOCK if name else errno.EBADF)
    return int(name[8:-1])


def _tell(call: Call, address: bytes | None) -> int:
    if not address:
        return PROCEED
    call.write(1, address[: struct.unpack("I", call.read(2, 4))[0]])
    call.write(2, struct.pack("I", len(address)))
    return 0


def _local_address(inode: int) -> bytes:
    """Of a TCP socket that the warden has no copy of. Empty for any other socket."""
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
            for row in map(str.split, rows):
                if row[9] == str(inode):
                    digits, port = row[1].split(":")
                    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
                    start = struct.pack("H", family) + bytes.fromhex(port)
                    return start + struct.pack("I8x" if table == "tcp" else "4x4I4x", *words)
    return b""


def _path(address: bytes) -> str:
    return os.fsdecode(address[2:].partition(b"\0")[0])


def _port(address: bytes) -> int:
    return int.from_bytes(address[2:4])


def _with_port(address: bytes, port: int) -> bytes:
    return address[:2] + port.to_bytes(2) + address[4:]


def _with_address(action: str, copy: socket.socket, address: bytes) -> None:
    """Python's own methods would parse the address, and wait where the command does not."""
    kernel.call(action, copy.fileno(), address, len(address))
