"""What a replay uses of a store. Flows import this module, and may import no store."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from moot_orchestrator.findings.ledger import Entry
from moot_orchestrator.records import Event, Question

T = TypeVar("T")


class StoreReader(Protocol):
    def question(self, run_id: str, step_id: str) -> Question: ...

    def events(self, run_id: str, after: str = "") -> list[Event]: ...

    def entries(self, project: str, tags: Iterable[str]) -> list[Entry]: ...

    def append(self, project: str, entries: Sequence[Entry]) -> None: ...

    def get(self, table: str, key: str) -> str | None: ...

    def change(
        self, table: str, key: str, change: Callable[[str | None, float], tuple[str | None, T]]
    ) -> T: ...
