"""People who sign in through a forge: the OAuth exchange, and what the forge lets them do."""

import base64
import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from cryptography.fernet import Fernet, InvalidToken

from moot.clients import wire
from moot.clients.projects import Project, Projects
from moot.forges import hosts
from moot.forges.base import Denied, Forge, ForgeError, Level
from moot.server.tokens import SESSION_SECONDS, Tokens, fingerprint
from moot_orchestrator.changes.repository import remote_name
from moot_orchestrator.config.forges import ForgeConfig
from moot_orchestrator.errors import ConfigError, StoreError

T = TypeVar("T")
TRUST_SECONDS = 60
"""How long the forge's word holds, and so how soon someone who is removed there loses access."""
SIGNED_OUT = "The forge no longer knows your sign-in. Sign in again, or run `moot login`."
_PATHS = {"gitlab": ("/oauth/authorize", "/oauth/token")}
_GITHUB_PATHS = "/login/oauth/authorize", "/login/oauth/access_token"
_SCOPES = {"gitea": "read:user read:repository", "gitlab": "read_api", "github": "repo"}


def sealer(secret: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"seal {secret}".encode()).digest()))


class Provider:
    """One forge, as the place where people sign in."""

    def __init__(self, name: str, config: ForgeConfig, keys: Mapping[str, str]) -> None:
        self.name, self.config = name, config
        self._secret = keys.get(config.client_secret_env or "", "").strip()
        if not self._secret:
            raise ConfigError(f"[forges.{name}] signs nobody in: set {config.client_secret_env}.")
        if not config.repositories:
            raise ConfigError(f'[forges.{name}] needs a list, as repositories = ["acme/*"].')
        self._host = replace(hosts.configured(config, {}), token_env="")
        self._authorize, self._token = (
            config.url + p for p in _PATHS.get(config.kind, _GITHUB_PATHS)
        )
        self._sealer = sealer(self._secret)

    def seal(self, facts: Mapping[str, Any]) -> str:
        """What a browser carries between two requests, which may reach different servers."""
        return self._sealer.encrypt(json.dumps(facts).encode()).decode().rstrip("=")

    def unseal(self, text: str, seconds: int) -> dict[str, Any]:
        try:
            return dict(json.loads(self._sealer.decrypt(text + "=" * (-len(text) % 4), seconds)))
        except (InvalidToken, ValueError):
            raise wire.Unauthorized("That sign-in has expired, or began elsewhere.") from None

    def authorization_url(self, callback: str, state: str, verifier: str) -> str:
        with self._client(callback) as client:
            return str(client.create_authorization_url(self._authorize, state, verifier)[0])

    def exchange(self, callback: str, code: str, verifier: str) -> dict[str, Any]:
        with self._client(callback) as client:
            return dict(client.fetch_token(self._token, code=code, code_verifier=verifier))

    def refresh(self, grant: Mapping[str, Any]) -> dict[str, Any]:
        with self._client(None) as client:
            return dict(client.refresh_token(self._token, grant["refresh_token"]))

    def ask(
        self, grant: Mapping[str, Any], repository: str, question: Callable[[Forge], T]
    ) -> T | None:
        """With the person's own token, so that a blocked account gets nothing. None: refused."""
        host = replace(self._host, token=grant["access_token"])
        try:
            with hosts.connect(host, repository or "any/any") as forge:
                return question(forge)
        except Denied:
            return None
        except ForgeError:
            raise self._away() from None

    def repository(self, known: Project, fetched_from: str) -> str:
        """Its name here; empty if it is not one of those that this forge's table lists."""
        if known.remote:
            prefix = remote_name(f"{self.config.url}/x").removesuffix("x")
            name = known.remote.removeprefix(prefix) if known.remote.startswith(prefix) else ""
        else:
            name = known.repository if fetched_from.lower() == self.name.lower() else ""
        return name if hosts.serves(self.config, name) else ""

    @contextmanager
    def _client(self, callback: str | None) -> Iterator[OAuth2Client]:
        try:
            with OAuth2Client(
                self.config.client_id,
                self._secret,
                token_endpoint_auth_method="client_secret_post",
                scope=_SCOPES[self.config.kind],
                redirect_uri=callback,
                code_challenge_method="S256",
                timeout=30,
            ) as client:
                yield client
        except AuthlibBaseError as error:
            raise wire.Unauthorized(f"The forge refused the sign-in: {error}") from None
        except (httpx2.HTTPError, ValueError):
            raise self._away() from None

    def _away(self) -> StoreError:
        return wire.ForgeAway(
            f"{self.config.url} does not answer, so Moot cannot tell what you may see."
        )


class Accounts:
    def __init__(
        self, tokens: Tokens, projects: Projects, providers: Mapping[str, Provider]
    ) -> None:
        self._tokens, self._projects, self.providers = tokens, projects, providers
        self._answers: dict[tuple[str, str], tuple[float, Any]] = {}
        self._refreshing = threading.Lock()

    def sign_in(self, provider: Provider, grant: Mapping[str, Any]) -> str:
        """Returns the session's token. The forge's is stored sealed with it."""
        if not (account := provider.ask(grant, "", lambda forge: forge.own_account())):
            raise wire.Unauthorized("The forge does not say who you are.")
        name = f"{provider.name}:{account.name}"
        name += "" if self._projects.is_same(name, account.id) else f"#{account.id}"
        member = wire.Member(name=name, forge=provider.name, account=account)
        token = self._tokens.open_session(member.but(expires=time.time() + SESSION_SECONDS))
        self._keep(token, grant)
        return token

    def check(self, member: wire.Member, token: str) -> None:
        if not self._asked(member, token, "", lambda forge: forge.own_account()):
            raise wire.Unauthorized(SIGNED_OUT)

    def level(self, member: wire.Member, token: str, known: Project, fetched_from: str) -> Level:
        name = self.providers[member.forge].repository(known, fetched_from)
        answer = self._asked(member, token, name, lambda forge: forge.own_level()) if name else None
        same = answer and self._projects.is_same(f"{member.forge}:{name}", answer[1])
        return answer[0] if answer and same else Level.NONE

    def _asked(
        self, member: wire.Member, token: str, repository: str, question: Callable[[Forge], T]
    ) -> T | None:
        if (provider := self.providers.get(member.forge)) is None:
            return None
        key, now = (fingerprint(token), repository), time.monotonic()
        answer: T | None
        until, answer = self._answers.get(key, (0, None))
        if until <= now:
            answer = provider.ask(self._grant(provider, token), repository, question)
            self._answers = {k: kept for k, kept in list(self._answers.items()) if kept[0] > now}
            self._answers[key] = now + TRUST_SECONDS, answer
        return answer

    def _grant(self, provider: Provider, token: str) -> dict[str, Any]:
        if not _is_stale(grant := self._kept(token)):
            return grant
        # A forge may take each refresh token only once.
        with self._refreshing:
            if _is_stale(grant := self._kept(token)):
                try:
                    self._keep(token, provider.refresh(grant))
                except wire.Unauthorized:
                    time.sleep(1)  # Another server may have been first.
        return self._kept(token)

    def _keep(self, token: str, grant: Mapping[str, Any]) -> None:
        self._tokens.keep_grant(token, sealer(token).encrypt(json.dumps(grant).encode()).decode())

    def _kept(self, token: str) -> dict[str, Any]:
        if not (sealed := self._tokens.grant(token)):
            raise wire.Unauthorized(SIGNED_OUT)
        return dict(json.loads(sealer(token).decrypt(sealed)))


def _is_stale(grant: Mapping[str, Any]) -> bool:
    return "refresh_token" in grant and grant.get("expires_at", float("inf")) < time.time() + 60
