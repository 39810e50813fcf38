"""Tokens and sessions. Only their hashes are kept; they are random enough for a plain hash."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence

from moot.clients.wire import Member
from moot_orchestrator.errors import Conflict, InputError, NotFound
from moot_orchestrator.store.base import Store

TABLE, SESSIONS, GRANTS = "tokens", "sessions", "grants"
SESSION_SECONDS = 30 * 86400


def fingerprint(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lent: dict[str, Member] = {}

    def create(
        self,
        name: str,
        admin: bool = False,
        repositories: Sequence[str] = (),
        seconds: float | None = None,
    ) -> str:
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
            raise InputError(
                f"{name!r} cannot name a token. Use up to 64 letters, digits and . _ @ -"
            )
        if admin and repositories:
            raise InputError("An admin reads every repository. Give --admin or --repository.")
        for glob in repositories:
            if not re.fullmatch(r"\*|[\w.*?\[\]!-]+(/[\w.*?\[\]!-]+)+(?<!\.git)", glob, re.ASCII):
                raise InputError(f"Write {glob!r} as OWNER/NAME, such as acme/shop or 'acme/*'.")
        if self._named(name):
            raise Conflict(f"{name} has a token. To replace it, first: moot token revoke {name}")
        expires = None if seconds is None else time.time() + seconds
        member = Member(name=name, admin=admin, repositories=tuple(repositories), expires=expires)
        return self._stored(TABLE, member)

    def lend(self, name: str) -> str:
        """An admin's token that is never stored, and so ends with this process."""
        token = _new()
        self._lent[fingerprint(token)] = Member(name=name, admin=True, created=time.time())
        return token

    def open_session(self, member: Member) -> str:
        self.members()  # It clears away those that have expired.
        return self._stored(SESSIONS, member)

    def close_session(self, token: str) -> None:
        for table in (SESSIONS, GRANTS):
            self._store.remove(table, fingerprint(token))

    def keep_grant(self, token: str, sealed: str) -> None:
        self._store.put(GRANTS, fingerprint(token), sealed)

    def grant(self, token: str) -> str | None:
        return self._store.get(GRANTS, fingerprint(token))

    def member(self, token: str) -> Member | None:
        return self.holder(fingerprint(token))

    def holder(self, key: str) -> Member | None:
        """Whom the token with this fingerprint stands for."""
        stored = self._store.get(TABLE, key) or self._store.get(SESSIONS, key)
        member = Member.model_validate_json(stored) if stored else self._lent.get(key)
        return None if member and _has_expired(member) else member

    def members(self) -> dict[str, Member]:
        """Every member, by the fingerprint of their token."""
        stored = self._store.items(TABLE) | self._store.items(SESSIONS)
        found = {key: Member.model_validate_json(stored[key]) for key in stored}
        for key in [key for key in found if _has_expired(found[key])]:
            self._remove(key)
            del found[key]
        return self._lent | found

    def revoke(self, name: str) -> None:
        keys = self._named(name)
        if not keys:
            raise NotFound(f"No token is named {name!r}; `moot token list` lists them.")
        for key in keys:
            self._remove(key)

    def _stored(self, table: str, member: Member) -> str:
        token = _new()
        self._store.put(
            table, fingerprint(token), member.but(created=time.time()).model_dump_json()
        )
        return token

    def _remove(self, key: str) -> None:
        for table in (TABLE, SESSIONS, GRANTS):
            self._store.remove(table, key)

    def _named(self, name: str) -> list[str]:
        return [key for key, each in self.members().items() if each.name.lower() == name.lower()]


def _has_expired(member: Member) -> bool:
    return member.expires is not None and member.expires <= time.time()


def _new() -> str:
    return f"moot_{secrets.token_hex(24)}"
