"""Streaming a run's events. They are read and encoded once, and no watcher needs a thread."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field

from fastapi.sse import format_sse_event
from starlette.concurrency import run_in_threadpool

from moot.clients.direct import DirectClient
from moot.clients.wire import HEARTBEAT_SECONDS
from moot.server.tokens import Tokens
from moot_orchestrator.errors import MootError

TICK_SECONDS = 0.4
RECHECK_SECONDS = 30
BATCH = 200
END = format_sse_event(event="end", data_str="{}")
HEARTBEAT = format_sse_event(event="heartbeat", data_str="{}")


@dataclass
class Feed:
    frames: list[bytes] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)
    """By event id, the index of the next frame. An id from a watcher never reaches the store."""
    tokens: Counter[str] = field(default_factory=Counter)
    """The fingerprint of each watcher's."""
    revoked: Collection[str] = ()
    ended: bool = False
    closed: bool = False
    tick: asyncio.Event = field(default_factory=asyncio.Event)
    poller: asyncio.Task[None] | None = None

    def wake_watchers(self) -> None:
        tick, self.tick = self.tick, asyncio.Event()
        tick.set()


class Feeds:
    def __init__(self, client: DirectClient, tokens: Tokens) -> None:
        self._client = client
        self._tokens = tokens
        self._feeds: dict[str, Feed] = {}
        self.closing = False

    @property
    def watchers(self) -> int:
        return sum(feed.tokens.total() for feed in list(self._feeds.values()))

    async def watch(
        self, run_id: str, after: str, fingerprint: str, still_sees: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """The last frame is END if the run has stopped. Otherwise the watcher must reconnect."""
        if run_id not in self._feeds:
            feed = self._feeds[run_id] = Feed()
            feed.poller = asyncio.create_task(self._poll(run_id, feed))
        feed = self._feeds[run_id]
        feed.tokens[fingerprint] += 1
        try:
            await feed.tick.wait()
            position, last_sent = feed.positions.get(after, 0), 0.0
            checked = time.monotonic()
            while fingerprint not in feed.revoked:
                if time.monotonic() - checked > RECHECK_SECONDS:
                    if not await run_in_threadpool(still_sees):
                        return
                    checked = time.monotonic()
                if frames := feed.frames[position : position + BATCH]:
                    position, last_sent = position + len(frames), time.monotonic()
                    yield b"".join(frames)
                elif feed.closed:
                    yield END if feed.ended else b""
                    return
                elif time.monotonic() - last_sent > HEARTBEAT_SECONDS:
                    last_sent = time.monotonic()
                    yield HEARTBEAT
                else:
                    await feed.tick.wait()
        finally:
            feed.tokens -= Counter([fingerprint])

    async def _poll(self, run_id: str, feed: Feed) -> None:
        try:
            while feed.tokens and not self.closing:
                after = next(reversed(feed.positions), "")
                frames, feed.revoked, feed.ended = await run_in_threadpool(
                    self._read, run_id, after, list(feed.tokens)
                )
                for event_id, frame in frames.items():
                    feed.frames.append(frame)
                    feed.positions[event_id] = len(feed.frames)
                if feed.ended:
                    break
                feed.wake_watchers()
                await asyncio.sleep(TICK_SECONDS)
        except MootError:
            pass  # The watchers connect again, and are told then what is wrong.
        finally:
            del self._feeds[run_id]
            feed.closed = True
            feed.wake_watchers()

    def _read(
        self, run_id: str, after: str, tokens: list[str]
    ) -> tuple[dict[str, bytes], Collection[str], bool]:
        # Read the run before its events: if it has ended by then, no event can be missed.
        ended = self._client.run(run_id).state != "running"
        frames: dict[str, bytes] = {}
        while events := self._client.events(run_id, after):
            after = events[-1].id
            frames |= {
                e.id: format_sse_event(id=e.id, data_str=e.model_dump_json()) for e in events
            }
        return frames, [key for key in tokens if not self._tokens.holder(key)], ended
