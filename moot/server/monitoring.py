"""`/healthz` and `/metrics`."""

import contextlib
from collections.abc import AsyncIterator

import anyio
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from moot.server.metrics import Reader, Scrape
from moot.server.state import ServerState, SignedIn
from moot_orchestrator.errors import StoreError
from moot_orchestrator.store.counts import Tally

HEALTH_SECONDS = 3


@contextlib.asynccontextmanager
async def _counting(app: FastAPI) -> AsyncIterator[None]:
    runner = app.state.server.runner
    if not runner.detached:
        runner.store.observers.append(Tally(runner.store))
    app.state.metrics = Reader(runner.store)
    yield


router = APIRouter(lifespan=_counting)


@router.get("/healthz", response_class=PlainTextResponse)
async def health(request: Request) -> Response:
    """200 while the store answers, else 503. It needs no token."""
    server: ServerState = request.app.state.server
    try:
        with anyio.fail_after(HEALTH_SECONDS):
            await server.memo.get("health", lambda: server.runner.store.get("tokens", ""), 1)
    except (StoreError, TimeoutError):
        return PlainTextResponse("the store does not answer\n", 503)
    return PlainTextResponse("ok\n")


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(caller: SignedIn, request: Request) -> Response:
    """In Prometheus's text format, of the repositories that the caller may read."""
    memo = caller.server.memo
    scrape = Scrape(caller, await memo.get("metrics", request.app.state.metrics.read, 1))
    text = await memo.get(("metrics", caller.access.key), lambda: generate_latest(scrape), 0)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
