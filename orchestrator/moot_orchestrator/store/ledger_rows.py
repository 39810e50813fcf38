"""The ledger's entries as each store writes them, for the store itself and for its migrations."""

import json
import sqlite3
from collections.abc import Iterable
from importlib import resources

from moot_orchestrator.findings.ledger import Entry, tags

SQLITE_TABLES = (
    """CREATE TABLE ledger (number INTEGER PRIMARY KEY, project TEXT, key TEXT, record TEXT,
    UNIQUE (project, key))""",
    """CREATE TABLE ledger_tags (project TEXT, tag TEXT, number INTEGER,
    PRIMARY KEY (project, tag, number)) WITHOUT ROWID""",
)
LUA = resources.files(__package__).joinpath("ledger.lua").read_text()


def insert(db: sqlite3.Connection, project: str, entries: Iterable[Entry]) -> None:
    for entry in entries:
        added = db.execute(
            "INSERT OR IGNORE INTO ledger (project, key, record) VALUES (?, ?, ?)",
            (project, entry.key, entry.model_dump_json()),
        )
        rows = ((project, tag, added.lastrowid) for tag in set(tags(entry)) if added.rowcount)
        db.executemany("INSERT INTO ledger_tags VALUES (?, ?, ?)", rows)


def lua_arguments(project: str, entries: Iterable[Entry]) -> list[str]:
    return [
        value
        for entry in entries
        for value in (
            project,
            json.dumps([f"key:{entry.key}", *set(tags(entry))]),
            entry.model_dump_json(),
        )
    ]
