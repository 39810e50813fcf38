"""The format of what is stored, and the steps that bring each older format to the next."""

import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from moot_orchestrator.errors import StoreError
from moot_orchestrator.findings import old_formats
from moot_orchestrator.records import Run
from moot_orchestrator.store import ledger_rows
from moot_orchestrator.store.base import POSITION_STEP
from moot_orchestrator.store.listing import label

LABELS_TABLE = """CREATE TABLE labels (position REAL PRIMARY KEY,
    run TEXT UNIQUE REFERENCES runs ON DELETE CASCADE, tags TEXT, text TEXT) WITHOUT ROWID"""

# One script, so that of several processes only the first migrates, and no worker joins meanwhile.
_REDIS_SCRIPT = """
if tonumber(redis.call('GET', 'moot:format')) >= {to} then return 0 end
local workers = redis.call('ZCOUNT', 'moot:seen', redis.call('TIME')[1], '+inf')
if workers > 0 then return workers end
{body}
redis.call('SET', 'moot:format', {to})
return 0
"""


@dataclass(frozen=True)
class Migration:
    """The changes from one format to the next. The new format is recorded after each."""

    to: int
    sqlite: Callable[[sqlite3.Connection], None]
    """Runs in the same transaction that records the new format."""
    redis: str
    """Lua. Redis undoes nothing of a script that fails, so it must be safe to run again."""
    redis_arguments: Callable[[Any], list[str]] = lambda client: []
    """Works out with a Redis client what Lua cannot. The script gets it as ARGV."""

    @property
    def redis_script(self) -> str:
        """The whole script. If workers are alive, it changes nothing and returns their number."""
        return _REDIS_SCRIPT.format(to=self.to, body=self.redis)


def _index_sqlite_runs(db: sqlite3.Connection) -> None:
    """Format 1 ordered runs by their submitter's clock. Row ids tell the true order."""
    db.execute("ALTER TABLE runs RENAME COLUMN created TO position")
    now, last = time.time(), 0.0
    for row, created in db.execute("SELECT rowid, position FROM runs ORDER BY rowid").fetchall():
        last = max(min(created, now), last + POSITION_STEP)
        db.execute("UPDATE runs SET position = ? WHERE rowid = ?", (last, row))
    db.execute(LABELS_TABLE)
    for position, record in db.execute("SELECT position, record FROM runs"):
        run = Run.model_validate_json(record)
        db.execute("INSERT INTO labels VALUES (?, ?, ?, ?)", (position, run.id, *label(run)))


def _redis_labels(client: Any) -> list[str]:
    """Each run's id, revision and label."""
    with client.pipeline(transaction=False) as pipeline:
        for run_id in client.zrange("moot:runs", 0, -1):
            pipeline.hget(b"moot:run:" + run_id, "record")
        runs = map(Run.model_validate_json, filter(None, pipeline.execute()))
    return [part for run in runs for part in (run.id, str(run.revision), label(run).lines)]


# The id of a run's first event starts with the millisecond in which Redis stored the run.
# If a run was written since its label was made, the script gives up, and is then tried again.
_INDEX_REDIS_RUNS = f"""
local runs, revisions = {{}}, {{}}
for i = 1, #ARGV, 3 do
  revisions[ARGV[i]] = ARGV[i + 1]
  redis.call('HSET', 'moot:labels', ARGV[i], ARGV[i + 2])
end
for rank, id in ipairs(redis.call('ZRANGE', 'moot:runs', 0, -1)) do
  local record, revision = unpack(redis.call('HMGET', 'moot:run:' .. id, 'record', 'revision'))
  if record and revision ~= revisions[id] then return 0 end
  local first = redis.call('XRANGE', 'moot:run:' .. id .. ':events', '-', '+', 'COUNT', 1)[1]
  runs[rank] = {{ id = id, rank = rank, time = first and first[1]:match('%d+') / 1000 or 0 }}
end
table.sort(runs, function(a, b) return a.time < b.time or a.time == b.time and a.rank < b.rank end)
local last = 0
for _, run in ipairs(runs) do
  last = math.max(run.time, last + {POSITION_STEP})
  redis.call('ZADD', 'moot:runs', string.format('%.6f', last), run.id)
end
"""


def _sqlite_ledger(db: sqlite3.Connection) -> None:
    """Formats 1 and 2 knew findings only from the runs that had made them."""
    for table in ledger_rows.SQLITE_TABLES:
        db.execute(table)
    results = db.execute(
        "SELECT record, zipped FROM runs JOIN documents ON run = id AND name = 'result' "
        "ORDER BY position"
    )
    found = old_formats.of_store(
        ((Run.model_validate_json(run), _unzipped(result)) for run, result in results),
        dict(db.execute("SELECT key, value FROM items WHERE name = 'applied'")),
        db.execute("SELECT name, value FROM items WHERE name GLOB 'dismissals:*'").fetchall(),
    )
    for project, entries in found.items():
        ledger_rows.insert(db, project, entries)
    db.execute("DELETE FROM items WHERE name GLOB 'dismissals:*' OR name = 'branches'")


def _redis_ledger(client: Any) -> list[str]:
    def results() -> Iterator[tuple[Run, str | None]]:
        for key in (b"moot:run:" + run_id for run_id in client.zrange("moot:runs", 0, -1)):
            if record := client.hget(key, "record"):
                result = client.hget(key + b":documents", "result")
                yield Run.model_validate_json(record), result and _unzipped(result)

    applied = {run.decode(): v.decode() for run, v in client.hgetall("moot:table:applied").items()}
    dismissals = [
        (key.decode().removeprefix("moot:table:"), value.decode())
        for key in set(client.scan_iter("moot:table:dismissals:*", 1000))
        for value in client.hvals(key)
    ]
    found = old_formats.of_store(results(), applied, dismissals)
    return [value for pair in found.items() for value in ledger_rows.lua_arguments(*pair)]


def _unzipped(document: bytes) -> str:
    return zlib.decompress(document).decode()


MIGRATIONS = (
    Migration(2, _index_sqlite_runs, _INDEX_REDIS_RUNS, _redis_labels),
    Migration(3, _sqlite_ledger, f"{ledger_rows.LUA}append_entries(1)", _redis_ledger),
)
FORMAT = MIGRATIONS[-1].to


def pending(found: int, where: str) -> list[Migration]:
    """The migrations that bring this format up to date, in order. A newer format is refused."""
    if found > FORMAT:
        raise StoreError(
            f"{where} has format {found}, written by a newer Moot; this one reads format "
            f"{FORMAT}. Upgrade Moot."
        )
    return [migration for migration in MIGRATIONS if migration.to > found]
