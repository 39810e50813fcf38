"""Checking each request's token and share. As middleware, a new route cannot forget it."""

from contextlib import ExitStack

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.clients import wire
from moot.server import layout, webhooks
from moot.server.bodies import CountingRoute
from moot.server.shares import Exchange, Shares
from moot.server.state import Caller, ServerState
from moot.server.tokens import fingerprint
from moot_orchestrator.errors import MootError, StoreError
from moot_orchestrator.store.migrations import FORMAT

PUBLIC_PATHS = ("/healthz", "/signin")
COOKIE = "moot_token"
COOKIE_SECONDS = 30 * 86400
HEADERS = {
    "Content-Security-Policy": layout.POLICY,
    wire.FORMAT_HEADER: str(FORMAT),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
REFUSAL_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
}
UNKNOWN_TOKEN = "The server does not know that token: it is mistyped, or was revoked."

router = APIRouter(include_in_schema=False, max_body_size=4096, route_class=CountingRoute)


class AccessControl:
    def __init__(self, app: ASGIApp, server: ServerState) -> None:
        self._app = app
        self._server = server
        self._members = Shares(rated=True)
        # These have no rate, since a forge does not send a refused delivery again.
        self._addresses = Shares(rated=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        with ExitStack() as stack:
            try:
                if _is_public(scope["path"]):
                    opened = self._addresses.opened(request.client.host if request.client else "")
                else:
                    request.state.caller = caller = await self._authenticate(request)
                    wire.check_fit(
                        request.headers.get(wire.FORMAT_HEADER, str(FORMAT)), str(FORMAT)
                    )
                    opened = self._members.opened(caller.member.name)
                share = stack.enter_context(opened)
            except MootError as error:
                await error_response(request, error)(scope, receive, send_with_headers)
            else:
                await Exchange(share, receive, send_with_headers).serve(self._app, scope)

    async def _authenticate(self, request: Request) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        by_cookie = scheme.lower() != "bearer"
        if by_cookie:
            token = request.cookies.get(COOKIE, "")
        if not token:
            raise wire.Unauthorized("This needs a token, as `Authorization: Bearer TOKEN`.")
        member = await run_in_threadpool(_member, self._server, token)
        if by_cookie and request.method not in ("GET", "HEAD"):
            _check_origin(request)
        return Caller(self._server, member, fingerprint(token))


def _is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(webhooks.PREFIX)


def error_response(request: Request, error: MootError, code: int | None = None) -> Response:
    """A page for a browser, and JSON for anything else."""
    code = code or next((wire.STATUS[k] for k in type(error).__mro__ if k in wire.STATUS), 400)
    headers = REFUSAL_HEADERS.get(code, {})
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse(wire.Problem(error=str(error)).model_dump(), code, headers)
    if code == 401:
        tried = "token" in request.query_params or COOKIE in request.cookies
        response = layout.page("signin.html", None, problem=UNKNOWN_TOKEN if tried else "")
    else:
        caller = getattr(request.state, "caller", None)
        response = layout.problem(error, caller.member if caller else None)
    response.status_code = code
    response.headers.update(headers)
    return response


class SignIn(wire.Body):
    token: str


@router.get("/signin")
def sign_in_by_link(request: Request, token: str = "") -> Response:
    if not token:
        return layout.page("signin.html", None, problem="")
    return _signed_in(request, token, RedirectResponse("/", 303))


@router.post("/signin")
def sign_in(request: Request, form: SignIn) -> Response:
    _check_origin(request)
    return _signed_in(request, form.token, Response(status_code=204))


@router.post("/signout")
def sign_out() -> Response:
    response = Response(status_code=204)
    response.delete_cookie(COOKIE)
    return response


def _signed_in(request: Request, token: str, response: Response) -> Response:
    _member(request.app.state.server, token)
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    # Lax, so that a link to a run from a pull request or a chat opens it. No GET changes a run.
    response.set_cookie(
        COOKIE, token.strip(), COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


def _member(server: ServerState, token: str) -> wire.Member:
    try:
        member = server.tokens.member(token)
    except StoreError:
        # The original message has the store's address, and this caller is not yet known.
        raise StoreError("The server cannot reach its store. Try again shortly.") from None
    if member is None:
        raise wire.Unauthorized(UNKNOWN_TOKEN)
    return member


def _check_origin(request: Request) -> None:
    """SameSite alone would let in a page from another port, or a sibling host."""
    host = request.headers.get("host")
    if request.headers.get("origin") not in (f"http://{host}", f"https://{host}"):
        raise wire.Forbidden(
            "The request did not come from the dashboard. Behind a proxy, pass on the Host header."
        )
