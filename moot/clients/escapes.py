"""The defects that got past an approval, as they are stored for the dashboard."""

from typing import Literal

from pydantic import Field

from moot_orchestrator.records import Record

TABLE = "escapes"
Why = Literal["unclaimed", "refuted", "rated_low", "unproved", "dismissed", "overridden", "skipped"]


class Escape(Record):
    cause: str
    title: str = ""
    source: Literal["proved", "named"]
    run: str
    fix: str
    file: str = ""
    line: int = 0
    test: str = ""
    """The command that fails on the cause and passes on its parent. Empty for a named cause."""
    why: Why
    finding: str = ""
    claim: str = ""
    by: str = ""
    """Who dismissed or overrode it."""


class Escapes(Record):
    repository: str = ""
    user: str = ""
    created: float = 0.0
    escapes: tuple[Escape, ...] = ()
    approvals: int = Field(default=0, ge=0, le=10**9)
    """Those of one change count once."""
    escaped: int = Field(default=0, ge=0, le=10**9)
    notes: tuple[str, ...] = ()
