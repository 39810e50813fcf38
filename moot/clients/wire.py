"""What the server and its client agree on, beyond the stored records."""

from pydantic import ConfigDict

from moot.clients.base import ListedRun
from moot_orchestrator.errors import (
    ConfigError,
    Conflict,
    InputError,
    MootError,
    NotFound,
    StoreError,
)
from moot_orchestrator.records import Account, Record, Run
from moot_orchestrator.results import Finding

PREFIX = "/api/v1"
FORMAT_HEADER = "Moot-Format"
KEY_HEADER = "Idempotency-Key"
MAX_PAGE = 200
HEARTBEAT_SECONDS = 10
NOT_JSON = "The body must be a JSON object, sent with `Content-Type: application/json`."


class Unauthorized(ConfigError):
    """The request has no token that the server knows."""


class Forbidden(MootError):
    """The token's owner may not do this."""


class ForgeAway(StoreError):
    """The forge cannot say what someone who signed in through it may see."""


class TooLarge(InputError):
    """The request is past one of the server's limits."""


class TooMany(MootError):
    """The sender is past their share of the server. The request had no effect."""


STATUS: dict[type[MootError], int] = {
    ConfigError: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    InputError: 422,
    TooMany: 429,
    StoreError: 503,
}


def check_fit(client: str, server: str) -> None:
    """Each side names its format. Before format 3, neither did."""
    if client != server:
        older = "client" if (len(client), client) < (len(server), server) else "server"
        raise ConfigError(
            f"The {older} runs an older Moot than the other side, and they do not fit: "
            f"upgrade the {older}."
        )


class LeftOpen(Record):
    findings: list[Finding]


class Problem(Record):
    error: str


class Member(Record):
    """Whom a token stands for."""

    name: str
    admin: bool = False
    created: float = 0.0
    expires: float | None = None
    repositories: tuple[str, ...] = ()
    """Globs for the only ones that it reads. Empty: all but those that a server has fetched."""
    forge: str = ""
    """Where the person signed in. Their name is then `FORGE:LOGIN`, which no token can have."""
    account: Account | None = None

    def controls(self, run: Run) -> bool:
        return self.admin or self.name == run.user


class Page(Record):
    runs: list[ListedRun]
    next: float | None = None
    """Pass it as `before` for the next page. None on the last."""


class Body(Record):
    # Not deferred as other records are: pydantic would warn about FastAPI's use of it.
    # Any limit on strings makes it refuse half a surrogate pair, which no store could write.
    model_config = ConfigDict(defer_build=False, use_attribute_docstrings=True, str_min_length=0)


class Answer(Body):
    text: str
    pause: str = ""
    """The id of the question that is meant. If given, no other question gets this answer."""


class Redeem(Body):
    code: str
    verifier: str


class Login(Record):
    token: str
    name: str


class Applied(Body):
    digest: str


class Dismiss(Body):
    finding: str
    reason: str | None
    """Null lets the finding count again."""
