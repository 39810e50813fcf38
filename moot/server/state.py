"""What every request shares, and how a route asks for it."""

import asyncio
import functools
import math
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from moot.clients.direct import DirectClient
from moot.clients.projects import Projects
from moot.clients.wire import Member, Unauthorized
from moot.server.accounts import Accounts, Provider
from moot.server.feeds import Feeds
from moot.server.rights import Access, GuardedClient
from moot.server.tokens import Tokens
from moot.service.webhooks.core import Webhooks
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import MootError, StoreError

T = TypeVar("T")
UNKNOWN_TOKEN = "The server does not know that token: it is mistyped, expired or was revoked."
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
        self,
        runner: Runner,
        vault: Vault,
        max_upload: int,
        webhooks: Webhooks | None = None,
        providers: Sequence[Provider] = (),
    ) -> None:
        self.runner = runner
        self.vault = vault
        self.max_upload = max_upload
        self.webhooks = webhooks
        self.tokens = Tokens(runner.store)
        self.feeds = Feeds(DirectClient(runner, ""), self.tokens)
        self._projects, self._adopted = Projects(runner.store), False
        self.accounts = Accounts(self.tokens, self._projects, {p.name: p for p in providers})
        self.memo = Memo()

    def caller(self, token: str) -> "Caller":
        try:
            # Not at the start, when the store may be away, but before anything is shown.
            if not self._adopted:
                self._projects.adopt_earlier_runs()
                self._adopted = True
            member = self.tokens.member(token := token.strip())
        except StoreError:
            # The original message has the store's address, and this caller is not yet known.
            raise StoreError("The server cannot reach its store. Try again shortly.") from None
        if member is None:
            raise Unauthorized(UNKNOWN_TOKEN)
        if not member.forge:
            return Caller(self, member, token, Access(self._projects, member))
        self.accounts.check(member, token)
        ask = functools.partial(self.accounts.level, member, token)
        return Caller(self, member, token, Access(self._projects, member, ask))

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
    token: str = field(repr=False)
    access: Access

    @property
    def client(self) -> GuardedClient:
        return GuardedClient(self.server.runner, self.member, self.access)

    def still_sees(self, run_id: str) -> bool:
        """For a stream, which outlasts what was known when it began."""
        with suppress(MootError):
            return bool(self.server.caller(self.token).client.stored(run_id))
        return False


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


SignedIn = Annotated[Caller, Depends(_caller)]
