"""The cluster's store. Writing a run also queues its work, so no crash falls between the two."""

import json
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence

from moot_orchestrator.findings.ledger import Entry, parsed
from moot_orchestrator.records import Event, Offer, Question, Run, Step, Turn, Usage
from moot_orchestrator.store import counts, ledger_rows
from moot_orchestrator.store.base import POSITION_STEP, Change, Counts, Documents, T, tracing
from moot_orchestrator.store.listing import EVERY_RUN, RunFilter, label
from moot_orchestrator.store.redis_link import Link

PAGE = 100
SCAN = 1000
"""The labels or entries that one command looks through, while Redis can do nothing else."""
ANY_WORKER = "*"


def queue_name(flow: str, agent: str) -> str:
    """A step needs a worker with its agent, and with its flow, which defines the reply."""
    return f"{flow}/{agent}"


def queue_agent(queue: str) -> str:
    return queue.partition("/")[2]


class RedisStore(Documents):
    def __init__(self, url: str, patience: float = 0) -> None:
        self.link = Link(url, patience)
        self.observers = tracing()

    def now(self) -> float:
        return self.link.now()

    def create(self, run: Run, input: str) -> None:
        fields = _fields(run) | {"position_step": POSITION_STEP}
        self.link.script("create", fields, run.model_dump_json(), _zip(input))

    def run(self, run_id: str) -> Run | None:
        record = self.link.call("HGET", f"run:{run_id}", "record")
        return Run.model_validate_json(record) if record else None

    def find(self, prefix: str) -> list[str]:
        found = self.link.call("ZRANGEBYLEX", "ids", f"[{prefix}", f"({prefix}~", "LIMIT", 0, 10)
        return [run_id.decode() for run_id in found]

    def runs(self, before: float | None = None, wanted: RunFilter = EVERY_RUN) -> Iterator[Run]:
        query = {"tags": wanted.tags, "words": wanted.words, "most": PAGE, "scan": SCAN}
        newest: str | None = "+inf" if before is None else f"({before!r}"
        while newest:
            records, reached = self.link.script("list", query | {"newest": newest})
            yield from map(Run.model_validate_json, records)
            newest = reached and f"({reached.decode()}"

    def position(self, run_id: str) -> float | None:
        score = self.link.call("ZSCORE", "runs", run_id)
        return None if score is None else float(score)

    def update(
        self, run: Run, ask: Iterable[tuple[Step, Question]] = (), result: str | None = None
    ) -> Run | None:
        # Retention goes by this time, so it must not come from the clock of whoever ended the run.
        new = run.but(revision=run.revision + 1, ended=run.ended and self.now())
        values: list[str | bytes] = [new.model_dump_json(), b"" if result is None else _zip(result)]
        for step, question in ask:
            queue = queue_name(run.flow, _destination(question.seat.agent))
            values += [step.id, queue, step.model_dump_json(), _zip(question.model_dump_json())]
        if not self.link.script("update", _fields(new), *values):
            return None
        for observer in self.observers if new.is_over else ():
            observer.run_ended(new)
        return new

    def delete(self, run_id: str) -> None:
        self.link.script("delete", run_id)

    def steps(self, run_id: str) -> list[Step]:
        ids = self.link.call("LRANGE", f"run:{run_id}:order", 0, -1)
        records = self.link.call("HMGET", f"run:{run_id}:steps", *ids) if ids else []
        return [Step.model_validate_json(record) for record in records if record]

    def record(self, run_id: str, step: Step, turns: Sequence[Turn] = (), token: str = "") -> bool:
        """While a worker holds the step, only the token of its claim may write it."""
        fields = {"run": run_id, "id": step.id, "ended": step.ended, "token": token}
        dumped = _zip(f"[{','.join(turn.model_dump_json() for turn in turns)}]")
        fields |= step.usage.model_dump()
        if step.ended:
            fields["counts"] = counts.for_lua(counts.of_step(step, turns))
        recorded = bool(self.link.script("record", fields, step.model_dump_json(), dumped))
        for observer in self.observers if recorded and step.ended else ():
            observer.step_ended(run_id, step, turns)
        return recorded

    def spent(self, run_id: str) -> Usage:
        read, written, priced = self.link.call(
            "HMGET", f"run:{run_id}", "input_tokens", "output_tokens", "priced_usd"
        )
        return Usage.measured(int(read or 0), int(written or 0), round(float(priced or 0), 9))

    def events(self, run_id: str, after: str = "", wait: float = 0) -> list[Event]:
        until = time.monotonic() + wait
        while True:
            entries = self.link.stream(f"run:{run_id}:events", after, wait)
            if entries or (wait := until - time.monotonic()) < 0.001:
                return [
                    Event.model_validate_json(fields[b"event"]).but(id=number.decode())
                    for number, fields in entries
                ]

    def append(self, project: str, entries: Sequence[Entry]) -> None:
        if entries:
            self.link.script("append", None, *ledger_rows.lua_arguments(project, entries))

    def entries(self, project: str, tags: Iterable[str]) -> list[Entry]:
        listed = self._fields(f"ledger:{project}:tags", list(tags))
        numbers = sorted({int(number) for numbers in listed for number in numbers.split()})
        return parsed(self._fields(f"ledger:{project}", numbers))

    def get(self, table: str, key: str) -> str | None:
        value = self.link.call("HGET", f"table:{table}", key)
        return None if value is None else str(value.decode())

    def put(self, table: str, key: str, value: str, expires: bool = False) -> None:
        # A paid reply is cached before it is spooled, so that must not wait for a replica.
        entry = _entry(table, key) | {"expires": expires}
        self.link.script("put", entry, value, vital=not expires)

    def change(self, table: str, key: str, change: Change[T]) -> T:
        entry = _entry(table, key)
        while True:
            old, now = self.link.script("look", entry)
            value, answer = change(old.decode() if old else None, float(now))
            if value is None or self.link.script("swap", entry, old or "", value):
                return answer

    def remove(self, table: str, key: str) -> None:
        self.link.script("remove", _entry(table, key))

    def items(self, table: str) -> dict[str, str]:
        stored = self.link.call("HGETALL", f"table:{table}")
        return {key.decode(): value.decode() for key, value in stored.items()}

    def count(self, owner: str, more: Counts) -> None:
        self.link.script("count", counts.for_lua(more), owner, vital=False)

    def expire(self, before: float) -> None:
        while self.link.script("expire", before):
            pass

    def close(self) -> None:
        for observer in self.observers:
            observer.close()
        self.link.close()

    def _fields(self, key: str, names: Sequence[object]) -> list[str]:
        pages = (names[start : start + SCAN] for start in range(0, len(names), SCAN))
        return [v.decode() for page in pages for v in self.link.call("HMGET", key, *page) if v]

    def _read(self, run_id: str, name: str) -> str | None:
        zipped = self.link.call("HGET", f"run:{run_id}:documents", name)
        return zlib.decompress(zipped).decode() if zipped else None


def _destination(agent: Offer) -> str:
    """The step's queue. If its agent cannot run, any worker takes the step and fails it."""
    return ANY_WORKER if agent.problem else agent.queue


def _fields(run: Run) -> dict[str, object]:
    """What Lua needs to know of a run. It keeps only 14 digits of a number, so times are text."""
    fields = run.model_dump(include={"id", "flow", "user", "state", "revision", "generation"})
    fields["owner"] = counts.owner_of(run)
    if run.is_over:
        fields["counts"] = counts.for_lua(counts.of_run(run))
    deadline = run.budget.deadline
    return fields | {"deadline": deadline and repr(deadline), "label": label(run).lines}


def _entry(table: str, key: str) -> dict[str, object]:
    return {"table": table, "key": key, "expiring": json.dumps([table, key])}


def _zip(text: str) -> bytes:
    return zlib.compress(text.encode(), 1)
