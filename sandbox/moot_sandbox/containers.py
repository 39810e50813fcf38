"""One Docker container as a supervised process, and the removal of those whose owner died."""

import fcntl
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from docker import APIClient
from docker.errors import APIError, DockerException, NotFound
from docker.utils.socket import STDERR, frames_iter

from moot_sandbox.supervisor import CHUNK, pipe, start_guard

OWNER = "moot.owner"
"""The label that names a file, which the container's owner keeps locked while it lives."""
HOST = "moot.host"


class Container:
    def __init__(self, api: Any, name: str) -> None:
        self._api, self._name = api, name
        self._ended = False
        self._done = threading.Event()
        self._outcome: int | Exception = 0
        self.out_of_memory = False
        # Attached before the start, so that no output is missed.
        self._attachment = api.attach_socket(
            name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        )
        self._socket: socket.socket = self._attachment._sock
        try:
            self._socket.settimeout(None)
            api.start(name)
        except BaseException:
            self._detach()
            raise
        source, self.stdin = pipe()
        self.stdout, out = pipe()
        self.stderr, err = pipe()
        # Each thread has its own descriptor, as it may outlast this object's.
        for job, ends in ((self._send, [source]), (self._receive, [out, err])):
            threading.Thread(target=job, args=(self._socket.dup(), *ends), daemon=True).start()

    def _send(self, connection: socket.socket, source: IO[bytes]) -> None:
        with connection, source, suppress(OSError):
            while chunk := source.read(CHUNK):
                connection.sendall(chunk)
            connection.shutdown(socket.SHUT_WR)

    def _receive(self, connection: socket.socket, out: IO[bytes], err: IO[bytes]) -> None:
        with connection, out, err, suppress(OSError):
            for stream, chunk in frames_iter(connection, tty=False):
                (err if stream == STDERR else out).write(chunk)
        if self._ended:
            return
        try:
            self._outcome = self._api.wait(self._name, timeout=None)["StatusCode"]
            if self._outcome:
                self.out_of_memory = self._api.inspect_container(self._name)["State"]["OOMKilled"]
        except Exception as error:
            self._outcome = error
        self._done.set()

    def wait(self, seconds: float) -> int | None:
        if not self._done.wait(seconds):
            return None
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def end(self) -> None:
        if not self._ended:
            self._ended = True
            # The engine does not remove a container while its output waits to be read.
            self._detach()
            remove(self._api, self._name)

    def _detach(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._attachment._response.close()
        self._socket.close()


def remove(api: Any, name: str) -> None:
    try:
        api.remove_container(name, force=True, v=True)
    except NotFound:
        pass
    except APIError as error:
        if error.status_code != 409:  # Somebody else is removing it.
            raise


@contextmanager
def ownership(lock: Path) -> Iterator[dict[str, str]]:
    """The labels for containers that are orphans once this block or its process ends.

    Unlike a process id, a lock is never reused, and means the same in every container.
    """
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield {OWNER: str(lock), HOST: socket.gethostname()}


@contextmanager
def guarded(host: str, labels: dict[str, str]) -> Iterator[None]:
    """If this process is killed within the block, its containers are removed at once."""
    command = [sys.executable, "-P", "-m", __name__, host, labels[OWNER]]
    with start_guard('read -r _; exec "$@"', *command, env=os.environ) as guard:
        try:
            yield
        finally:
            guard.kill()


def remove_orphans(api: Any) -> None:
    for container in api.containers(all=True, filters={"label": OWNER}):
        if _orphaned(container["Labels"]):
            # A container that cannot be removed must not fail this turn; the next tries again.
            with suppress(DockerException):
                remove(api, container["Id"])


def _orphaned(labels: dict[str, str]) -> bool:
    try:
        with Path(labels[OWNER]).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        # An owner on another host may be alive, with files that are not visible from here.
        return labels.get(HOST) == socket.gethostname()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    with APIClient(sys.argv[1]) as engine:
        for orphan in engine.containers(all=True, filters={"label": f"{OWNER}={sys.argv[2]}"}):
            remove(engine, orphan["Id"])
