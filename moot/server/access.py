"""Checking each request's token and share. As middleware, a new route cannot forget it."""

from collections.abc import Mapping
from contextlib import ExitStack
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.clients import wire
from moot.server import layout
from moot.server.shares import Exchange, Shares
from moot.server.state import Caller, ServerState
from moot_orchestrator.errors import MootError
from moot_orchestrator.store.migrations import FORMAT

PUBLIC_PATHS = ("/healthz", "/signin", "/signout")
PUBLIC_PREFIXES = ("/signin/", "/hooks/")
COOKIE = "moot_token"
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
        caller = await run_in_threadpool(self._server.caller, token)
        if by_cookie and request.method not in ("GET", "HEAD"):
            check_origin(request)
        return caller


def _is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_PREFIXES)


def error_response(request: Request, error: MootError, code: int | None = None) -> Response:
    """A page for a browser, and JSON for anything else."""
    code = code or next((wire.STATUS[k] for k in type(error).__mro__ if k in wire.STATUS), 400)
    headers = REFUSAL_HEADERS.get(code, {})
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse(wire.Problem(error=str(error)).model_dump(), code, headers)
    if code == 401:
        tried = COOKIE in request.cookies
        signing_in = request.url.path.startswith("/signin")
        wanted = "/" if signing_in else f"{request.url.path}?{request.url.query}".rstrip("?")
        response = sign_in_page(
            request, str(error) if tried or signing_in else "", {"next": wanted}
        )
    else:
        caller = getattr(request.state, "caller", None)
        response = layout.problem(error, caller and caller.member, COOKIE in request.cookies)
    response.status_code = code
    response.headers.update(headers)
    return response


def sign_in_page(request: Request, problem: str, query: Mapping[str, object]) -> Response:
    return layout.page("signin.html", None, problem=problem, forges=forge_links(request, query))


def forge_links(request: Request, query: Mapping[str, object]) -> dict[str, str]:
    names = request.app.state.server.accounts.providers
    return {name: f"/signin/{quote(name)}?{urlencode(query)}" for name in names}


def site(request: Request) -> str:
    """The address that the request was sent to, before any proxy."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
    return f"{scheme}://{request.url.netloc}"


def check_origin(request: Request) -> None:
    """SameSite alone would let in a page from another port, or a sibling host."""
    host = request.headers.get("host")
    if request.headers.get("origin") not in (f"http://{host}", f"https://{host}"):
        raise wire.Forbidden(
            "The request did not come from the dashboard. Behind a proxy, pass on the Host header."
        )
