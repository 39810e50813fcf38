"""The local store: one SQLite file that several Moot processes share."""

import fcntl
import functools
import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from moot_orchestrator.disk import is_full, ran_out
from moot_orchestrator.errors import DiskFull, StoreError
from moot_orchestrator.findings.ledger import Entry, parsed
from moot_orchestrator.records import Event, Question, Run, Step, Turn, Usage
from moot_orchestrator.store import ledger_rows
from moot_orchestrator.store.base import POSITION_STEP, Change, Counts, Documents, T, tracing
from moot_orchestrator.store.listing import EVERY_RUN, RunFilter, label
from moot_orchestrator.store.migrations import FORMAT, LABELS_TABLE, pending

P = ParamSpec("P")
PAGE = 100
POLL_SECONDS = 0.1
SCHEMA = f"""
BEGIN;
CREATE TABLE runs (id TEXT PRIMARY KEY, position REAL, revision INTEGER, record TEXT,
    input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0, priced_usd REAL DEFAULT 0);
CREATE INDEX runs_by_age ON runs (position);
{LABELS_TABLE};
CREATE TABLE steps (run TEXT REFERENCES runs ON DELETE CASCADE, id TEXT, ended INTEGER, record TEXT,
    UNIQUE (run, id));
CREATE TABLE documents (run TEXT REFERENCES runs ON DELETE CASCADE, name TEXT, zipped BLOB,
    UNIQUE (run, name));
CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT REFERENCES runs ON DELETE CASCADE, record TEXT);
CREATE INDEX events_by_run ON events (run, id);
CREATE TABLE items (name TEXT, key TEXT, value TEXT, written REAL, UNIQUE (name, key));
{";".join(ledger_rows.SQLITE_TABLES)};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def _making_room(
    method: Callable[Concatenate["SqliteStore", P], T],
) -> Callable[Concatenate["SqliteStore", P], T]:
    """On a full disk, have room made, and do the whole transaction again."""

    @functools.wraps(method)
    def patient(store: "SqliteStore", /, *args: P.args, **options: P.kwargs) -> T:
        with store._changed:
            if store._within:
                return method(store, *args, **options)
            store._within = True
            try:
                with suppress(DiskFull):
                    return method(store, *args, **options)
                for _ in store._give_way():
                    with suppress(DiskFull):
                        return method(store, *args, **options)
                raise DiskFull(store._path.parent)
            finally:
                store._within = False

    return patient


class SqliteStore(Documents):
    def __init__(self, path: Path, give_way: Callable[[], Iterable[None]] = tuple) -> None:
        """`give_way` frees more of the disk for each item that it yields."""
        self._path, self._give_way = path, give_way
        self._changed = threading.Condition()
        self._within = False
        self._open()
        self.observers = tracing()

    @_making_room
    def _open(self) -> None:
        path = self._path
        with self._guarded(), path.with_suffix(".lock").open("w") as lock:
            # SQLite's busy timeout does not cover two processes that both switch to WAL.
            # The lock also leaves a migration to the first of them.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                path.touch(0o600)  # It holds code, and its folder may be open to others.
            self._db = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
            try:
                (found,) = self._db.execute("PRAGMA user_version").fetchone()
                migrations = pending(found or FORMAT, str(path))
                self._db.executescript(
                    "PRAGMA auto_vacuum=INCREMENTAL; PRAGMA journal_mode=WAL;"
                    # Overwriting what is deleted would take as much room again.
                    "PRAGMA secure_delete=FAST;"
                    "PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON;" + ("" if found else SCHEMA)
                )
                for migration in migrations:
                    with self._transaction():
                        migration.sqlite(self._db)
                        self._db.execute(f"PRAGMA user_version = {migration.to}")
            except BaseException:
                self._db.close()
                raise

    def now(self) -> float:
        return time.time()

    @_making_room
    def create(self, run: Run, input: str) -> None:
        with self._transaction():
            (last,) = self._db.execute("SELECT max(position) FROM runs").fetchone()
            position = max(time.time(), (last or 0) + POSITION_STEP)
            self._db.execute(
                "INSERT INTO runs (id, position, revision, record) VALUES (?, ?, ?, ?)",
                (run.id, position, run.revision, run.model_dump_json()),
            )
            self._db.execute(
                "INSERT INTO labels VALUES (?, ?, ?, ?)", (position, run.id, *label(run))
            )
            self._write(run.id, "input", input)
            self._append_event(run.id, Event(run=run))

    def run(self, run_id: str) -> Run | None:
        rows = self._rows("SELECT record FROM runs WHERE id = ?", run_id)
        return Run.model_validate_json(rows[0][0]) if rows else None

    def find(self, prefix: str) -> list[str]:
        query = "SELECT id FROM runs WHERE id >= ? AND id < ? LIMIT 10"
        return [run_id for (run_id,) in self._rows(query, prefix, prefix + "~")]

    def runs(self, before: float | None = None, wanted: RunFilter = EVERY_RUN) -> Iterator[Run]:
        tags, words = wanted.tags, wanted.words
        tests = " AND instr(tags, ?)" * len(tags) + " AND instr(text, ?)" * len(words)
        query = (
            "SELECT position, (SELECT record FROM runs WHERE id = run) FROM labels "
            f"WHERE position < ?{tests} ORDER BY position DESC LIMIT ?"
        )
        before = float("inf") if before is None else before
        while rows := self._rows(query, before, *tags, *words, PAGE):
            yield from (Run.model_validate_json(record) for _, record in rows)
            before = rows[-1][0]

    def position(self, run_id: str) -> float | None:
        rows = self._rows("SELECT position FROM runs WHERE id = ?", run_id)
        return float(rows[0][0]) if rows else None

    def update(
        self, run: Run, ask: Iterable[tuple[Step, Question]] = (), result: str | None = None
    ) -> Run | None:
        new = self._update(run, list(ask), result)
        if new and new.is_over:
            for observer in self.observers:
                observer.run_ended(new)
        return new

    @_making_room
    def _update(self, run: Run, ask: list[tuple[Step, Question]], result: str | None) -> Run | None:
        new = run.but(revision=run.revision + 1)
        with self._transaction():
            if not self._db.execute(
                "UPDATE runs SET revision = ?, record = ? WHERE id = ? AND revision = ?",
                (new.revision, new.model_dump_json(), run.id, run.revision),
            ).rowcount:
                return None
            self._db.execute(
                "UPDATE labels SET tags = ?, text = ? WHERE run = ?", (*label(new), run.id)
            )
            for step, question in ask:
                self._db.execute(
                    "INSERT INTO steps VALUES (?, ?, 0, ?)",
                    (run.id, step.id, step.model_dump_json()),
                )
                self._write(run.id, f"question/{step.id}", question.model_dump_json())
                self._append_event(run.id, Event(step=step))
            if result is not None:
                self._write(run.id, "result", result)
            self._append_event(run.id, Event(run=new))
        return new

    @_making_room
    def delete(self, run_id: str) -> None:
        self._rows("DELETE FROM runs WHERE id = ?", run_id)

    def steps(self, run_id: str) -> list[Step]:
        rows = self._rows("SELECT record FROM steps WHERE run = ? ORDER BY rowid", run_id)
        return [Step.model_validate_json(record) for (record,) in rows]

    def record(self, run_id: str, step: Step, turns: Sequence[Turn] = ()) -> bool:
        recorded = self._record(run_id, step, turns)
        for observer in self.observers if recorded and step.ended else ():
            observer.step_ended(run_id, step, turns)
        return recorded

    @_making_room
    def _record(self, run_id: str, step: Step, turns: Sequence[Turn]) -> bool:
        with self._transaction():
            query = "SELECT record FROM steps WHERE run = ? AND id = ? AND NOT ended"
            if not (rows := self._rows(query, run_id, step.id)):
                return False
            self._db.execute(
                "UPDATE steps SET ended = ?, record = ? WHERE run = ? AND id = ?",
                (step.ended, step.model_dump_json(), run_id, step.id),
            )
            counted = Step.model_validate_json(rows[0][0]).usage
            for name in ("input_tokens", "output_tokens", "priced_usd"):
                if (more := getattr(step.usage, name) - getattr(counted, name)) > 0:
                    query = f"UPDATE runs SET {name} = {name} + ? WHERE id = ?"
                    self._db.execute(query, (more, run_id))
            if step.ended:
                dumped = ",".join(turn.model_dump_json() for turn in turns)
                self._write(run_id, f"turns/{step.id}", f"[{dumped}]")
            self._append_event(run_id, Event(step=step))
        return True

    def spent(self, run_id: str) -> Usage:
        query = "SELECT input_tokens, output_tokens, round(priced_usd, 9) FROM runs WHERE id = ?"
        return Usage.measured(*next(iter(self._rows(query, run_id)), ()))

    def events(self, run_id: str, after: str = "", wait: float = 0) -> list[Event]:
        query = "SELECT id, record FROM events WHERE run = ? AND id > ? ORDER BY id LIMIT 1000"
        until = time.monotonic() + wait
        with self._changed:
            while not (rows := self._rows(query, run_id, after or 0)) and time.monotonic() < until:
                # Only this process's writes notify, so poll for the others'.
                self._changed.wait(POLL_SECONDS)
        return [Event.model_validate_json(record).but(id=str(number)) for number, record in rows]

    @_making_room
    def append(self, project: str, entries: Sequence[Entry]) -> None:
        if entries:
            with self._transaction():
                ledger_rows.insert(self._db, project, entries)

    def entries(self, project: str, tags: Iterable[str]) -> list[Entry]:
        query = """SELECT record FROM ledger WHERE number IN (SELECT number FROM ledger_tags
            WHERE project = ? AND tag IN (SELECT value FROM json_each(?))) ORDER BY number"""
        return parsed([record for (record,) in self._rows(query, project, json.dumps([*tags]))])

    def get(self, table: str, key: str) -> str | None:
        rows = self._rows("SELECT value FROM items WHERE name = ? AND key = ?", table, key)
        return str(rows[0][0]) if rows else None

    @_making_room
    def put(self, table: str, key: str, value: str, expires: bool = False) -> None:
        written = time.time() if expires else None
        self._rows("REPLACE INTO items VALUES (?, ?, ?, ?)", table, key, value, written)

    @_making_room
    def change(self, table: str, key: str, change: Change[T]) -> T:
        with self._transaction():
            value, answer = change(self.get(table, key), time.time())
            if value is not None:
                self.put(table, key, value, expires=True)
        return answer

    @_making_room
    def remove(self, table: str, key: str) -> None:
        self._rows("DELETE FROM items WHERE name = ? AND key = ?", table, key)

    def items(self, table: str) -> dict[str, str]:
        return dict(self._rows("SELECT key, value FROM items WHERE name = ?", table))

    @_making_room
    def count(self, owner: str, more: Counts) -> None:
        # Only a server counts, so a review on a laptop does not import this.
        from moot_orchestrator.store import counts

        scope = counts.scope(owner, more)
        with self._transaction():
            if self.get(counts.SCOPES, scope) is None:
                [(known,)] = self._rows("SELECT count(*) FROM items WHERE name = ?", counts.SCOPES)
                if len(scope) <= counts.MAX_SCOPE_LENGTH and known < counts.MAX_SCOPES:
                    self.put(counts.SCOPES, scope, "")
                else:
                    scope = counts.OVERFLOW
            self._db.executemany(
                "INSERT INTO items VALUES (?, ?, ?, NULL) "
                "ON CONFLICT (name, key) DO UPDATE SET value = value + excluded.value",
                [(counts.TABLE, f"{scope}\t{name}", n) for name, n in more.amounts.items()],
            )

    @_making_room
    def expire(self, before: float) -> None:
        """Drop the expiring values written before that time, and give back free space."""
        self._rows("DELETE FROM items WHERE written < ?", before)
        with self._guarded():
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint")

    def close(self) -> None:
        for observer in self.observers:
            observer.close()
        with self._changed:
            self._db.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._changed:
                yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            unclear = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
            folder = self._path.parent
            if code == sqlite3.SQLITE_FULL or ran_out(error) or (unclear and is_full(folder)):
                raise DiskFull(folder) from error
            raise StoreError(
                f"Cannot use {self._path}: {error}. Check the disk and the folder's permissions, "
                "or set MOOT_STATE_DIR to another folder."
            ) from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._guarded():
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
            self._changed.notify_all()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(query, values).fetchall()

    def _append_event(self, run_id: str, event: Event) -> None:
        self._db.execute(
            "INSERT INTO events (run, record) VALUES (?, ?)", (run_id, event.model_dump_json())
        )

    def _write(self, run_id: str, name: str, text: str) -> None:
        self._db.execute(
            "REPLACE INTO documents VALUES (?, ?, ?)",
            (run_id, name, zlib.compress(text.encode(), 1)),
        )

    def _read(self, run_id: str, name: str) -> str | None:
        rows = self._rows("SELECT zipped FROM documents WHERE run = ? AND name = ?", run_id, name)
        return zlib.decompress(rows[0][0]).decode() if rows else None
