"""Carries TCP connections on loopback to a unix socket.

Also a script, `relay.py PORT SOCKET`, that runs inside a sandbox under any Python 3. It returns
once it listens, and goes on in the background.
"""

import os
import socket
import sys
import threading
from contextlib import suppress


def serve(listener: socket.socket, path: str) -> None:
    """Relay connections until the listener is shut."""
    with suppress(OSError):
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_connect, args=(client, path), daemon=True).start()


def _connect(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as upstream, suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream.connect(path)
        sending = threading.Thread(target=_copy, args=(client, upstream), daemon=True)
        sending.start()
        _copy(upstream, client)
        sending.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        for chunk in iter(lambda: source.recv(2**16), b""):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    if os.fork() == 0:
        serve(server, sys.argv[2])
