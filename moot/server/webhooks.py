"""`POST /hooks/NAME`. A delivery needs no token: the forge's signature takes its place."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from moot.clients import wire
from moot.forges.base import BadSignature
from moot.server import access, bodies
from moot.server.state import ServerState
from moot_orchestrator.errors import NotFound, StoreError

MAX_DELIVERY = 25 << 20

router = APIRouter(include_in_schema=False, max_body_size=MAX_DELIVERY)


@router.post("/hooks/{name}", status_code=202)
async def deliver(request: Request, name: str) -> dict[str, str]:
    server: ServerState = request.app.state.server
    if server.webhooks is None:
        raise NotFound("This server takes no webhooks: no [forges] table has a secret_env.")
    site, body = access.site(request), await request.body()
    await run_in_threadpool(bodies.check_document, body, "The delivery")
    try:
        outcome = await run_in_threadpool(
            server.webhooks.receive, name, request.headers, body, site
        )
    except BadSignature as error:
        raise wire.Unauthorized(str(error)) from None
    except StoreError:
        # The original message has the store's address.
        raise StoreError("The server cannot reach its store. Deliver this again.") from None
    return {"outcome": outcome}
