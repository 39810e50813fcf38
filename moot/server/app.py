"""The application, and serving it."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import AsyncIterator

import uvicorn
from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from moot.clients import wire
from moot.server import access, api, monitoring, pages, shares, signin, webhooks
from moot.server.state import ServerState
from moot_orchestrator import VERSION
from moot_orchestrator.changes import clones
from moot_orchestrator.errors import ConfigError, InputError, MootError

log = logging.getLogger(__name__)
GRACE_SECONDS = 10
PRUNE_SECONDS = 3600
UNUSED_SECONDS = 7 * 86400
EXPLANATIONS = {
    404: "There is nothing at this address. For a client, check MOOT_URL.",
    408: "The request's body stalled, or came too slowly. Send it again.",
    413: f"The request is too large: a run may have {api.MAX_SUBMISSION >> 20} MiB beside its "
    f"snapshot, and anything else {api.MAX_BODY >> 20} MiB.",
}


def create_app(server: ServerState) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        pruning = asyncio.create_task(_prune(server))
        if server.webhooks:
            server.webhooks.start()
        yield
        pruning.cancel()
        await run_in_threadpool(server.close)

    # No stock documentation pages: they load their scripts from a CDN.
    app = FastAPI(
        title="Moot",
        version=VERSION,
        openapi_url=f"{wire.PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False},  # Its spans would hold addresses, and so tokens.
        lifespan=lifespan,
    )
    app.state.server = server
    # AccessControl checks the token. This dependency only declares it in the OpenAPI document.
    app.include_router(api.router, dependencies=[Security(HTTPBearer(auto_error=False))])
    for router in (monitoring.router, signin.router, webhooks.router, pages.router):
        app.include_router(router)
    for kind in (MootError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _handle_error)
    app.add_middleware(access.AccessControl, server=server)
    return app


async def _prune(server: ServerState) -> None:
    """Delete what only saves time: unused clones, and uploads of which a cluster has copies."""
    while True:
        try:
            before = time.time() - UNUSED_SECONDS
            await run_in_threadpool(clones.remove_unused, server.vault.path.parent, before)
            if server.runner.detached:
                await run_in_threadpool(server.vault.prune, (), grace=UNUSED_SECONDS)
        except (MootError, OSError) as error:
            log.warning("Old clones and uploads were not deleted: %s", error)
        await asyncio.sleep(PRUNE_SECONDS)


async def _handle_error(request: Request, error: Exception) -> Response:
    code = error.status_code if isinstance(error, HTTPException) else None
    return access.error_response(request, _explained(error), code)


def _explained(error: Exception) -> MootError:
    match error:
        case MootError():
            return error
        case RequestValidationError():
            first = error.errors()[0]
            if first["loc"] == ("body",):
                return InputError(wire.NOT_JSON)
            place = ".".join(map(str, first["loc"]))
            return InputError(f"{place[:200]!a}: {first['msg']}.")
        case HTTPException(status_code=code):
            return MootError(EXPLANATIONS.get(code, error.detail))
    return InputError("The request was cut short. Send it again.")


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
    # Connections inherit it. Without it, each answer on a kept connection waits for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class ApiServer(uvicorn.Server):
    def __init__(self, server: ServerState) -> None:
        shares.allow_many_files()
        # No access log: the sign-in link holds a token.
        super().__init__(
            uvicorn.Config(
                create_app(server),
                http=shares.ImpatientProtocol,
                ws="none",
                access_log=False,
                log_level="warning",
                server_header=False,
                timeout_keep_alive=shares.KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
        )
        self._server = server

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Uvicorn waits for open responses, and a stream would not end by itself."""
        self._server.feeds.closing = True
        await super().shutdown(sockets)
