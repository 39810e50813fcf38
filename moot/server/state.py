"""What every request shares, and how a route asks for it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from moot.clients.direct import DirectClient
from moot.clients.wire import Member
from moot.server.feeds import Feeds
from moot.server.memo import Memo
from moot.server.tokens import Tokens
from moot.service.webhooks.core import Webhooks
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.engine.runner import Runner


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
            self.webhooks.loop.close()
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
        return DirectClient(self.server.runner, self.member.name)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


SignedIn = Annotated[Caller, Depends(_caller)]
