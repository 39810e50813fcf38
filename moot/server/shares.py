"""Each sender's share of the server, so that one who floods or stalls holds up only themselves."""

import asyncio
import contextlib
import math
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from moot.clients import wire

RATE = 50
"""A member's requests in a second, once the burst is used up."""
BURST = 1000
MAX_OPEN = 500
MAX_WORKING = 8
"""Of one sender's open requests, those that are worked on. All senders share 40 threads."""
MAX_LARGE = 2
LARGE_BYTES = 1 << 20
SLOWEST_BYTES_PER_SECOND = 1000
_PIECE = 1 << 16

PATIENCE_SECONDS = 30
KEEP_ALIVE_SECONDS = 75
OPEN_FILES = 10_240
"""The most that macOS grants by default."""


@dataclass
class Share:
    open: int = 0
    rested: float = -math.inf
    """When the whole burst is available again."""
    working: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_WORKING))
    large: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_LARGE))


class Shares:
    """Used only on the event loop."""

    def __init__(self, *, rated: bool) -> None:
        self._rated = rated
        self._shares: dict[str, Share] = {}

    @contextmanager
    def opened(self, sender: str) -> Iterator[Share]:
        share, now = self._shares.setdefault(sender, Share()), time.monotonic()
        if share.open >= MAX_OPEN:
            raise wire.TooMany(
                f"{sender} has {MAX_OPEN} requests open, which is the limit. Close some first."
            )
        if self._rated:
            if share.rested - now > (BURST - 1) / RATE:
                raise wire.TooMany(
                    f"{sender} sends more than {RATE} requests a second. Try again shortly."
                )
            share.rested = max(share.rested, now) + 1 / RATE
        share.open += 1
        try:
            yield share
        finally:
            share.open -= 1
            if not (share.open or self._rated):  # Members are few, but addresses are not.
                del self._shares[sender]


class Exchange:
    """One request, and what it holds of its sender's share."""

    def __init__(self, share: Share, receive: Receive, send: Send) -> None:
        self._share, self._receive, self._send = share, receive, send
        self._held: set[asyncio.Semaphore] = set()
        self._received = 0
        self._patience: float = PATIENCE_SECONDS

    async def serve(self, app: ASGIApp, scope: Scope) -> None:
        # No GET reads a body. A stream calls `receive` only to learn that its watcher has left.
        receive = self._receive if scope["method"] == "GET" else self._read
        try:
            await self._take(self._share.working)
            await app(scope, receive, self._write)
        finally:
            self._give_back(self._share.working)
            self._give_back(self._share.large)

    async def _read(self) -> Message:
        self._give_back(self._share.working)
        if self._received > LARGE_BYTES:
            await self._take(self._share.large)  # Meanwhile the rest stays with its sender.
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408) from None
        size = len(message.get("body", b""))
        self._received += size
        # Each byte earns time, so that a trickle runs out of it as silence does.
        earned = size / SLOWEST_BYTES_PER_SECOND - (time.monotonic() - began)
        self._patience = min(self._patience + earned, PATIENCE_SECONDS)
        if not message.get("more_body"):
            await self._take(self._share.working)
        return message

    async def _write(self, message: Message) -> None:
        headers = dict(message.get("headers", ()))
        if headers.get(b"content-type", b"").startswith(b"text/event-stream"):
            self._give_back(self._share.working)
        body = message.get("body", b"")
        # In pieces, so that a request whose answer is not read stays open, and is counted.
        last = max(len(body) - 1, 0) // _PIECE * _PIECE
        for start in range(0, last, _PIECE):
            await self._send({**message, "body": body[start : start + _PIECE], "more_body": True})
        await self._send({**message, "body": body[last:]} if last else message)

    async def _take(self, place: asyncio.Semaphore) -> None:
        if place not in self._held:
            await place.acquire()
            self._held.add(place)

    def _give_back(self, place: asyncio.Semaphore) -> None:
        if place in self._held:
            self._held.remove(place)
            place.release()


class ImpatientProtocol(H11Protocol):
    """Ends connections that stall. Uvicorn waits for ever for a request, and for a reader."""

    _awaiting_request: asyncio.TimerHandle | None = None
    _awaiting_reader: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request(PATIENCE_SECONDS)

    def on_response_complete(self) -> None:
        # One byte would stop uvicorn's timer for an idle connection.
        self._await_request(self.timeout_keep_alive + PATIENCE_SECONDS)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._awaiting_reader = self.loop.call_later(PATIENCE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._awaiting_reader)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        _cancel(self._awaiting_request)
        _cancel(self._awaiting_reader)

    def _await_request(self, seconds: float) -> None:
        def end_if_idle() -> None:
            if self.cycle is None or self.cycle.response_complete:
                self.transport.abort()

        _cancel(self._awaiting_request)
        self._awaiting_request = self.loop.call_later(seconds, end_if_idle)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()


def allow_many_files() -> None:
    """Each connection and each local run takes one. The usual 1,024 would not serve two members."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
