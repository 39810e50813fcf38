"""Signing in and out: with a token, or through a forge, for a browser and for `moot login`."""

import re
import secrets
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from moot.clients import wire
from moot.server import access, layout
from moot.server.accounts import Provider
from moot.server.bodies import CountingRoute
from moot.server.state import ServerState
from moot.server.tokens import SESSION_SECONDS, fingerprint
from moot_orchestrator.errors import ConfigError, NotFound, StoreError

BEGUN = "moot_signin"
BEGUN_SECONDS, CODE_SECONDS = 900, 300
Port = Annotated[int, Query(ge=0, le=65535)]
Challenge = Annotated[str, Query(pattern="^[0-9a-f]{0,64}$")]

router = APIRouter(include_in_schema=False, max_body_size=16384, route_class=CountingRoute)


class SignIn(wire.Body):
    token: str


@router.get("/signin")
def page(request: Request, token: str = "", port: Port = 0, challenge: Challenge = "") -> Response:
    """`moot login` gives the port that it listens on, and the hash of a secret of its own."""
    if token:
        return _signed_in(request, token, RedirectResponse("/", 303))
    names, query = list(_server(request).accounts.providers), {"port": port, "challenge": challenge}
    if port and not names:
        raise ConfigError(
            "This server signs nobody in through a forge. Ask for a token, and set MOOT_TOKEN."
        )
    if port and len(names) == 1:
        return RedirectResponse(access.forge_links(request, query)[names[0]], 303)
    return access.sign_in_page(request, "", query if port else {})


@router.post("/signin")
def with_token(request: Request, form: SignIn) -> Response:
    access.check_origin(request)
    return _signed_in(request, form.token, Response(status_code=204))


@router.get("/signin/{forge}")
def begin(
    request: Request, forge: str, next: str = "", port: Port = 0, challenge: Challenge = ""
) -> Response:
    provider = _provider(request, forge)
    # Only a page of this server, or a link could lead someone who trusts it elsewhere.
    begun = {"next": next if re.fullmatch(r"/(?![/\\])[!-~]{0,1000}", next) else "/"}
    begun |= {"state": secrets.token_urlsafe(), "verifier": secrets.token_urlsafe(48)}
    url = provider.authorization_url(
        _callback(request, provider), begun["state"], begun["verifier"]
    )
    response = RedirectResponse(url, 303)
    sealed = provider.seal({**begun, "port": port, "challenge": challenge})
    _set_cookie(request, response, BEGUN, sealed, BEGUN_SECONDS)
    return response


@router.get("/signin/{forge}/callback")
def finish(request: Request, forge: str, state: str = "", code: str = "") -> Response:
    provider = _provider(request, forge)
    begun = provider.unseal(request.cookies.get(BEGUN, ""), BEGUN_SECONDS)
    if not (code and secrets.compare_digest(state.encode(), begun.get("state", "").encode())):
        raise wire.Unauthorized("The forge did not sign you in.")
    grant = provider.exchange(_callback(request, provider), code, begun["verifier"])
    token = _server(request).accounts.sign_in(provider, grant)
    if begun["port"]:
        sealed = provider.seal({"token": token, "challenge": begun["challenge"]})
        query = urlencode({"forge": forge, "code": sealed})
        link = f"http://127.0.0.1:{begun['port']}/?{query}"
        # It asks first, as anyone can send a link that begins this.
        name = _server(request).caller(token).member.name
        response: Response = layout.page("terminal.html", None, link=link, name=name)
    else:
        response = _signed_in(request, token, RedirectResponse(begun["next"], 303))
    response.delete_cookie(BEGUN)
    return response


@router.post("/signin/{forge}/token")
def redeem(request: Request, forge: str, given: wire.Redeem) -> wire.Login:
    facts = _provider(request, forge).unseal(given.code, CODE_SECONDS)
    if "token" not in facts or facts["challenge"] != fingerprint(given.verifier):
        raise wire.Unauthorized("That sign-in was begun by another command.")
    return wire.Login(
        token=facts["token"], name=_server(request).caller(facts["token"]).member.name
    )


@router.post("/signout")
def sign_out(request: Request) -> Response:
    """It needs no store, so that nobody has to leave a browser signed in."""
    access.check_origin(request)
    with suppress(StoreError):
        _server(request).tokens.close_session(request.cookies.get(access.COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(access.COOKIE)
    return response


def _signed_in(request: Request, token: str, response: Response) -> Response:
    _server(request).caller(token)
    _set_cookie(request, response, access.COOKIE, token.strip(), SESSION_SECONDS)
    return response


def _set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    secure = any(
        u.startswith("https:") for u in (access.site(request), request.headers.get("origin", ""))
    )
    # Lax, so that a link to a run from a pull request or a chat opens it. No GET changes a run.
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")


def _callback(request: Request, provider: Provider) -> str:
    site = provider.config.dashboard_url or access.site(request)
    return f"{site}/signin/{provider.name}/callback"


def _provider(request: Request, name: str) -> Provider:
    if provider := _server(request).accounts.providers.get(name):
        return provider
    raise NotFound("No forge of that name signs people in here.")


def _server(request: Request) -> ServerState:
    server: ServerState = request.app.state.server
    return server
