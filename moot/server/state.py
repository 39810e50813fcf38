"""What every request shares, and how a route asks for it."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from moot.clients.direct import DirectClient
from moot.clients.wire import Member
from moot.server.feeds import Feeds
from moot.server.tokens import Tokens
from moot.service.webhooks.core import Webhooks
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.records import Role

T = TypeVar("T")
KEEP_FACTOR = 10
"""An answer is kept this many times as long as it took to make, which caps the load."""


class Memo:
    """Costly answers that many requests share for a moment."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}
        self._expiry: dict[Hashable, float] = {}

    async def get(self, key: Hashable, make: Callable[[], T], seconds: float) -> T:
        """One thread makes the answer. The other requests wait for it without using a thread."""
        now = time.monotonic()
        self._answers = {
            known: task for known, task in self._answers.items() if self._expiry[known] > now
        }
        self._expiry = {known: self._expiry[known] for known in self._answers}
        if key not in self._answers:
            self._expiry[key] = math.inf
            self._answers[key] = asyncio.create_task(self._make(key, make, seconds))
        answer: T = await asyncio.shield(self._answers[key])
        return answer

    async def _make(self, key: Hashable, make: Callable[[], T], seconds: float) -> T:
        def timed() -> tuple[T, float]:
            began = time.thread_time()
            return make(), time.thread_time() - began

        try:
            answer, cost = await run_in_threadpool(timed)
        except BaseException:
            self._expiry[key] = 0
            raise
        self._expiry[key] = time.monotonic() + max(seconds, KEEP_FACTOR * cost)
        return answer


class ServerState:
    def __init__(
        self, runner: Runner, vault: Vault, max_upload: int, webhooks: Webhooks | None = None
    ) -> None:
        self.runner = runner
        self.vault = vault
        self.max_upload = max_upload
        self.webhooks = webhooks
        self.tokens = Tokens(runner.store)
        self.feeds = Feeds(DirectClient(runner, ""), self.tokens)
        self.memo = Memo()

    def close(self) -> None:
        if self.webhooks:  # First, or it would resume the runs that the runner interrupts.
            self.webhooks.close()
        self.runner.close()
        self.runner.store.close()


@dataclass(frozen=True)
class Caller:
    """Who made a request whose token was accepted."""

    server: ServerState
    member: Member
    fingerprint: str

    @property
    def client(self) -> DirectClient:
        role: Role = "admin" if self.member.admin else "read"
        return DirectClient(self.server.runner, self.member.name, role=role)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


SignedIn = Annotated[Caller, Depends(_caller)]
