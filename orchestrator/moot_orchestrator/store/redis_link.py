"""The connection to Redis. `redis.lua` describes every key."""

import functools
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any, TypeVar

import redis
from redis.backoff import ConstantBackoff, NoBackoff
from redis.exceptions import ClusterError, MovedError, NoPermissionError, OutOfMemoryError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from moot_orchestrator.errors import StoreError
from moot_orchestrator.store import ledger_rows
from moot_orchestrator.store.migrations import FORMAT, pending
from moot_orchestrator.store.redis_sentinel import SCHEME, Primary

FULL = (
    "Redis is full, so no run or step can start. Raise its maxmemory, or delete old runs with "
    "`moot prune --cluster --days N`."
)
_CLUSTER_MODE = re.compile("in cluster mode|no-cluster")
_NO_RIGHT = re.compile("ACL failure|The user executing the script")
_PASSING = ("BUSY", "MISCONF", "NOREPLICAS")
T = TypeVar("T")
PREFIX = "moot:"
TIMEOUT_SECONDS = 10
RETRY_SECONDS = 0.5
NEW_WORK = {"create", "add_chunk", "admit", "room"}
"""The operations that a full Redis refuses. All others go on, so that replies are recorded, workers
stay alive, and runs can be cancelled and deleted."""
UNREPLICATED = {
    *("clock", "room", "list", "look", "status", "queues", "overdue", "use_snapshot"),
    *("beat", "reap", "resend", "admit", "take_due", "release_due", "throttle", "add_chunk"),
}
"""The operations that wait for no replica: they only read, or a fail-over may safely undo them."""
_PATIENT = Retry(ConstantBackoff(RETRY_SECONDS), -1)


class RedisAway(StoreError):
    """Redis is down or refuses everybody. The same command may work later."""


class RedisFull(RedisAway):
    """Redis is at its maxmemory. Only new work is refused."""


class RedisRefused(StoreError):
    """This command is at fault, or the keys that it met. Repeating it will not help."""


def _explained(error: Exception, where: str) -> StoreError:
    """What a refusal means, and whether waiting can help."""
    it, said = f"The Redis at {where}", str(error).rstrip(".")
    if isinstance(error, OutOfMemoryError):
        return RedisFull(FULL)
    if isinstance(error, MasterNotFoundError):
        # Its own message prints whole clients.
        return RedisAway(
            f"No Sentinel at {where} names a working primary. Unless a fail-over is under way, "
            "check MOOT_REDIS_URL, and that the Sentinels have Redis's password or none."
        )
    if isinstance(error, redis.AuthenticationError):
        return RedisAway(f"{it} refused the password. Check MOOT_REDIS_URL.")
    if isinstance(error, ClusterError | MovedError) or _CLUSTER_MODE.search(said):
        return RedisAway(
            f"{it} runs in cluster mode, which Moot does not support. Use a single server, with "
            "cluster-enabled no."
        )
    if isinstance(error, NoPermissionError) or _NO_RIGHT.search(said):
        return RedisAway(
            f"{it} refused a command by its ACL: {said}. Give Moot's user the rights "
            "`~moot:* &moot:* +@all -@dangerous`."
        )
    if "unexpected symbol near '#'" in said:  # The script's first line holds its flags.
        return RedisAway(f"{it} is too old. Use Redis 7 or newer, or Valkey.")
    if type(error) is redis.ResponseError and not said.startswith(_PASSING):
        return RedisRefused(
            f"Redis refused one of Moot's commands: {said}. If nothing else writes to keys that "
            "start with moot:, this is a bug in Moot."
        )
    if isinstance(error, redis.ResponseError):
        return RedisAway(f"{it} takes no commands for now: {said}.")
    return RedisAway(
        f"Cannot use the Redis at {where}: {said}. Check that it is running, and that "
        "MOOT_REDIS_URL is right."
    )


class Link:
    def __init__(self, url: str, patience: float = 0) -> None:
        """Once Redis has answered, commands wait out an outage of up to `patience` seconds."""
        self._timeout = min(patience or TIMEOUT_SECONDS, TIMEOUT_SECONDS)
        self._patience = self._offset = 0.0
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": self._timeout,
            "socket_connect_timeout": self._timeout / 2,
            "max_connections": 10_000,
            "retry": Retry(NoBackoff(), 0),
        }
        try:
            self.primary = Primary(url, **options) if url.startswith(SCHEME) else None
            self._redis = (
                self.primary.client if self.primary else redis.Redis.from_url(url, **options)
            )
            self._redis.connection_pool.make_connection()
        except (ValueError, TypeError, redis.RedisError):
            # The parser's own message can quote a part of the password.
            raise StoreError(
                "MOOT_REDIS_URL must look like redis://:PASSWORD@HOST:PORT/0, rediss://..., "
                "unix:///PATH or redis+sentinel://:PASSWORD@HOST:PORT,HOST:PORT/MASTER/0, with any "
                "of @ : / ? # in the password percent-encoded."
            ) from None
        self._subscription: Any = self._redis.pubsub()
        self.options: dict[str, Any] = self._redis.get_connection_kwargs()
        host, port = self.options.get("host", "localhost"), self.options.get("port", 6379)
        self.where: str = self.options.get("path") or f"{host}:{port}"
        if self.primary:
            self.where = self.primary.where
        source = resources.files(__package__).joinpath("redis.lua").read_text()
        self._needs_room, self._goes_on = (
            self._redis.register_script(f"#!lua flags={flags}\n{ledger_rows.LUA}{source}")
            for flags in ("no-cluster", "no-cluster,allow-oom")
        )
        try:
            self.script("clock")
            self._migrate()
        except StoreError:
            self.close()
            raise
        self._patience = patience

    def now(self) -> float:
        """Redis's time, as of its last answer to a script. This machine's clock may be wrong."""
        return time.monotonic() + self._offset

    def call(self, command: str, key: str, *arguments: object) -> Any:
        return self._send(lambda: self._redis.execute_command(command, PREFIX + key, *arguments))  # type: ignore[no-untyped-call]

    def script(
        self, operation: str, argument: object = None, *values: str | bytes, vital: bool = True
    ) -> Any:
        """Run one of the operations of `redis.lua`. A fail-over may undo what is not `vital`."""
        script = self._needs_room if operation in NEW_WORK else self._goes_on
        run = functools.partial(script, [], [operation, json.dumps(argument), *values])
        if self.primary and vital and operation not in UNREPLICATED:
            run = functools.partial(self.primary.replicated, run)
        now, answer = self._send(run)
        self._offset = float(now) - time.monotonic()
        return answer

    def stream(self, key: str, after: str, wait: float) -> list[tuple[bytes, dict[bytes, bytes]]]:
        """The entries after `after`. Waits for the first, but less than the socket's timeout."""
        block = int(min(wait, self._timeout / 2) * 1000) or None
        found: Any = self._send(
            lambda: self._redis.xread({PREFIX + key: after or "0"}, count=1000, block=block)
        )
        return list(found[0][1]) if found else []

    def stay_subscribed(self, channel: str) -> bool:
        """Keep one connection on this channel, and return False if that was lost. Call it often."""
        subscription = self._subscription
        with suppress(redis.RedisError, OSError):
            # If the ACL gives no channels, it counts as subscribed, and so is not asked again.
            with suppress(NoPermissionError):
                if not subscription.subscribed:
                    subscription.subscribe(PREFIX + channel)
                subscription.get_message()
            # After a fail-over, the pool no longer owns a connection to the old primary.
            if self._redis.connection_pool.owns_connection(subscription.connection):
                return True
        subscription.close()
        return False

    def info(self) -> dict[str, Any]:
        """Empty if an ACL forbids INFO, so nothing may depend on it."""

        def asked() -> dict[str, Any]:
            try:
                return dict(self._redis.info())
            except NoPermissionError:
                return {}

        return self._send(asked)

    def close(self) -> None:
        self._subscription.close()
        self._redis.close()
        if self.primary:
            self.primary.close()

    def _send(self, command: Callable[[], T]) -> T:
        until = time.monotonic() + self._patience
        if self.primary:
            self.primary.follow()
        with self.guarded():
            return _PATIENT.call_with_retry(
                command, fail=lambda _: None, is_retryable=lambda _: time.monotonic() < until
            )

    def _migrate(self) -> None:
        if not self.call("EXISTS", "format"):
            self.call("SET", "format", FORMAT, "NX")
        where = f"The Redis at {self.where}"
        while migrations := pending(found := int(self.call("GET", "format")), where):
            with self.guarded() as client:
                arguments = migrations[0].redis_arguments(client)
                workers = client.eval(migrations[0].redis_script, 0, *arguments)
            if workers:
                raise StoreError(
                    f"{where} has format {found}, and workers of an older Moot still use it. Stop "
                    "them and `moot serve` first, or use their version here. A worker that was "
                    "killed counts until its lease ends."
                )

    @contextmanager
    def guarded(self) -> Iterator[redis.Redis]:
        try:
            yield self._redis
        except (redis.RedisError, OSError) as error:
            raise _explained(error, self.where) from None
