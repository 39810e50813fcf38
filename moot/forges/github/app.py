"""Signing in to GitHub as an app."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from moot.forges.base import Host
from moot.forges.http import Api
from moot.forges.payloads import Repository
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Record

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
RENEW_SECONDS = 50 * 60
"""GitHub's tokens last an hour."""


class _Installed(Record):
    id: int
    suspended_at: str | None = None

    def token(self, api: Api, **scope: object) -> str:
        return api.send(
            "POST", f"/app/installations/{self.id}/access_tokens", scope, _Granted
        ).token


class _Granted(Record):
    token: str


class _Repositories(Record):
    repositories: tuple[Repository, ...]


class Installation:
    """The app on one repository. Its token is good for no other."""

    def __init__(self, host: Host, repository: str, notify: Callable[[str], None]) -> None:
        self._host, self._repository, self._notify = host, repository, notify
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if time.time() >= self._renew_at:
            with _connect(self._host, self._notify) as api:
                installed = api.get(f"/repos/{self._repository}/installation", _Installed)
                self._token = installed.token(api, repositories=[self._repository.split("/")[1]])
            self._renew_at = time.time() + RENEW_SECONDS
        return self._token


def installed_on(host: Host, notify: Callable[[str], None]) -> Iterator[Repository]:
    with _connect(host, notify) as app:
        for installed in app.pages("/app/installations", _Installed):
            if installed.suspended_at:
                continue
            with _connect(
                host, notify, installed.token(app, permissions={"metadata": "read"})
            ) as api:
                for page in api.responses("/installation/repositories"):
                    yield from api.parse(page, _Repositories).repositories


def _connect(host: Host, notify: Callable[[str], None], token: str = "") -> closing[Api]:
    """Without an installation's token, it signs in as the app itself."""
    return closing(Api("GitHub", host, notify, lambda: token or _signed(host), HEADERS))


def _signed(host: Host) -> str:
    import jwt

    # Dated a minute back, in case the clocks differ.
    now = int(time.time())
    claims = {"iss": host.app_id, "iat": now - 60, "exp": now + 8 * 60}
    try:
        return jwt.encode(claims, host.app_key.replace("\\n", "\n"), "RS256")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise ConfigError(
            "The variable that app_key_env names must hold the text of the app's .pem file."
        ) from None
