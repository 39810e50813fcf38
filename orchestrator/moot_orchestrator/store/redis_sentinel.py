"""A Redis behind Sentinel: finding its primary, and making a write outlive that."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import unquote

import redis
from redis.sentinel import Sentinel

T = TypeVar("T")
SCHEME = "redis+sentinel:"
PORT = 26379
LOOK_SECONDS = 1
"""How long Sentinel's word is believed, and how long one Sentinel has to give it."""
_URL = re.compile(
    r"redis\+sentinel://(?:(?P<username>[^:@/]*):(?P<password>[^@/]*)@)?"
    r"(?P<hosts>[^@/?#]+)/(?P<name>[^@/?#]+)(?:/(?P<db>\d*))?"
)
_HOST = re.compile(r"(\[[^]]+\]|[^:]+)(?::(\d{1,5}))?")
# WAIT covers only its own connection's writes, and a repeated operation may have made none.
_WRITE = "#!lua flags=allow-oom\nreturn redis.call('INCR', 'moot:clock')"


class Primary:
    def __init__(self, url: str, **options: Any) -> None:
        """Raises ValueError if the URL has another form."""
        if not (parts := _URL.fullmatch(url)):
            raise ValueError
        self.name = unquote(parts["name"])
        self.sentinels = [_address(host) for host in parts["hosts"].split(",")]
        self.where = f"{parts['hosts']}/{self.name}"
        username, password = (unquote(parts[p] or "") or None for p in ("username", "password"))
        self.sentinel_options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": LOOK_SECONDS,
            "socket_connect_timeout": LOOK_SECONDS,
            # With the user named, a Sentinel that has no password accepts any.
            "username": password and "default",
            "password": password,
        }
        self._sentinel: Any = Sentinel(self.sentinels, sentinel_kwargs=self.sentinel_options)
        self.client: redis.Redis = self._sentinel.master_for(
            self.name, db=int(parts["db"] or 0), username=username, password=password, **options
        )
        self._pool: Any = self.client.connection_pool
        self._seconds: float = options["socket_timeout"]
        self._replicas, self._looked = 1, -math.inf

    def follow(self) -> None:
        """Leave a primary that was replaced. It may go on answering, with what it knew then."""
        if time.monotonic() - self._looked < LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        try:
            self._pool.get_master_address()  # If that has changed, it closes the connections.
            self._replicas = self._count_replicas()
        except redis.RedisError:
            # Without Sentinel's word, only a replica shows that this is still the primary.
            self._replicas = max(self._replicas, 1)
        self._looked = time.monotonic()

    def replicated(self, write: Callable[[redis.Redis], T]) -> T:
        """Return only once every replica that follows the primary has the write.

        One would not do: Sentinel may already have promoted another.
        """
        until = time.monotonic() + self._seconds
        with self.client.client() as client:  # type: ignore[no-untyped-call]
            answer = write(client)
            client.eval(_WRITE, 0)
            while self._pool.owns_connection(client.connection) and time.monotonic() < until:
                needed = self._replicas
                if client.wait(needed, int(min(LOOK_SECONDS, self._seconds / 2) * 1000)) >= needed:
                    return answer
                self.follow()
        raise redis.ConnectionError("its replicas did not confirm a write")

    def close(self) -> None:
        with suppress(redis.RedisError):
            self._sentinel.close()

    def _count_replicas(self) -> int:
        sentinel = self._sentinel.sentinels[0]  # The one that has just named the primary.
        count = sum(
            not replica["is_sdown"] and replica["master-link-status"] == "ok"
            for replica in sentinel.sentinel_slaves(self.name)
        )
        if not count:
            # This raises on the smaller side of a partition, where the replicas only seem gone.
            sentinel.sentinel_ckquorum(self.name)
        return count


def _address(text: str) -> tuple[str, int]:
    if not (found := _HOST.fullmatch(text)) or (port := int(found[2] or PORT)) > 65535:
        raise ValueError
    return found[1].strip("[]"), port
