"""Answers a supervisor's probes from what the heartbeat last saw, so that they cost nothing."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from moot_orchestrator.engine.status import WorkerStatus
from moot_orchestrator.errors import ConfigError

STUCK_SECONDS = 180
"""Far longer than a beat takes to give up on a Redis that does not answer."""


class Pulse:
    def __init__(self) -> None:
        self._tried: float | None = None
        self._renewed: tuple[float, WorkerStatus] | None = None

    def tried(self) -> None:
        self._tried = time.monotonic()

    def renewed(self, status: WorkerStatus) -> None:
        self._renewed = time.monotonic(), status

    def why_dead(self) -> str:
        """A restart would end paid turns and not bring Redis back, so a failed beat counts too."""
        stuck = self._tried is not None and time.monotonic() - self._tried > STUCK_SECONDS
        return "its heartbeat has stopped" if stuck else ""

    def why_unready(self) -> str:
        if self._renewed is None:
            return "it has not joined the cluster yet"
        when, status = self._renewed
        if time.monotonic() - when > status.lease_seconds:
            return "it has not reached Redis for a whole lease"
        return "it is draining" if status.draining else status.problem


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


@contextmanager
def serving_probes(pulse: Pulse, host: str, port: int) -> Iterator[None]:
    checks = {"/livez": pulse.why_dead, "/readyz": pulse.why_unready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def handle(self) -> None:
            # A prober that gave up must not put a traceback into a log of JSON lines.
            with suppress(OSError):
                super().handle()

        def do_GET(self) -> None:
            if self.path not in checks:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            why = checks[self.path]()
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if why else HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(f"{why or 'ok'}\n".encode())

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and would drown the log."""

    try:
        server = _Server((host, port), Handler)
    except OSError as error:
        raise ConfigError(
            f"Cannot answer probes on {host}, port {port}: {error.strerror}. "
            "Choose another with --probe-host or --probe-port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
