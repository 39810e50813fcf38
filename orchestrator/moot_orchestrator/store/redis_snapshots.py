"""Snapshots in Redis: each is a git pack of what an earlier one of its project lacks."""

import json
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator

from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.errors import InputError, StoreError
from moot_orchestrator.records import Run, Snapshot
from moot_orchestrator.store.redis_link import Link, RedisFull

MAX_BYTES = 512 * 2**20
MAX_CHAIN = 50
"""A new worker needs every pack of a chain, so after this many the next is sent whole."""
CANDIDATES = 500


class Snapshots:
    def __init__(self, link: Link, vault: Vault) -> None:
        self._link = link
        self._vault = vault
        self._fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def send(self, snapshot: Snapshot) -> None:
        if self.use(snapshot):
            return
        size = self._vault.size(snapshot)
        if size > MAX_BYTES:
            raise InputError(
                f"The snapshot has {size / 2**20:,.0f} MiB of files, and a cluster takes at most "
                f"{MAX_BYTES / 2**20:,.0f} MiB. "
                "Unset MOOT_REDIS_URL and MOOT_URL to run on this machine."
            )
        chain = self._base_chain(snapshot.project)
        since = _named(chain[-1], snapshot.project) if chain else None
        upload, chunks = secrets.token_hex(8), 0
        try:
            # Redis syncs its log to disk for each chunk, so they must stay as large as these are.
            for chunks, chunk in enumerate(self._vault.pack(snapshot, since), 1):
                self._link.script("add_chunk", {"upload": upload, "number": chunks}, chunk)
        except RedisFull:
            # Or its first chunks would keep Redis full for everybody, until they expire.
            self._link.call("DEL", f"upload:{upload}")
            raise
        name = _name(snapshot)
        fields = {"name": name, "project": snapshot.project, "upload": upload, "chunks": chunks}
        if not self._link.script("add_snapshot", fields, json.dumps([*chain, name])):
            raise StoreError("Redis lost a part of the snapshot on its way. Submit the run again.")

    def fetch(self, snapshot: Snapshot) -> None:
        """Bring the snapshot into this machine's vault."""
        if self._vault.has(snapshot):
            return
        with self._fetching[snapshot.project]:
            chain = [_named(name, snapshot.project) for name in self.use(snapshot)]
            if not chain:
                raise InputError("The cluster no longer has this run's snapshot. Start a new run.")
            known = max((i for i, link in enumerate(chain) if self._vault.has(link)), default=-1)
            for missing in chain[known + 1 :]:
                self._vault.receive(missing, self._chunks(missing))

    def tree(self, snapshot: Snapshot) -> StoredTree:
        self.fetch(snapshot)
        return self._vault.tree(snapshot)

    def use(self, snapshot: Snapshot, when: float | None = None) -> list[str]:
        """Delay the snapshot's expiry. Returns its chain, itself last, or [] if it is gone."""
        fields = {"name": _name(snapshot)} | ({"time": repr(when)} if when else {})
        return [name.decode() for name in self._link.script("use_snapshot", fields)]

    def expire(self, before: float, kept: Iterable[Run] = ()) -> None:
        """Drop the snapshots that were last used before that time, but not those of these runs."""
        for run in kept:
            if run.snapshot:
                self.use(run.snapshot, run.ended)
        self._link.script("expire_snapshots", before)

    def _base_chain(self, project: str) -> list[str]:
        """The chain of the project's latest snapshot that both sides have."""
        for name in self._link.call("ZREVRANGE", f"project:{project}", 0, CANDIDATES):
            if self._vault.has(earlier := _named(name.decode(), project)):
                chain = self.use(earlier)
                return chain if len(chain) < MAX_CHAIN else []
        return []

    def _chunks(self, snapshot: Snapshot) -> Iterator[bytes]:
        # Read every chunk first, so that an outage is not reported as a damaged pack.
        key = f"snapshot:{_name(snapshot)}"
        count = int(self._link.call("HGET", key, "chunks") or 0)
        return iter([self._link.call("HGET", key, n) or b"" for n in range(1, count + 1)])


def _name(snapshot: Snapshot) -> str:
    return f"{snapshot.tree}-{snapshot.base_tree}"


def _named(name: str, project: str) -> Snapshot:
    tree, _, base_tree = name.partition("-")
    return Snapshot(tree=tree, base_tree=base_tree, project=project)
