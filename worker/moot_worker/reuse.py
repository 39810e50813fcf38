"""Sharing a step's result between runs, so that an unchanged question is paid for once."""

from typing import Any

from pydantic import TypeAdapter

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.records import Offer, Question, Record, Run, digest
from moot_orchestrator.store.base import Store

TABLE = "results"
Hunks = list[tuple[str, int, int]]
"""Where the diff that a seat reviewed stands: each hunk's path, first line and end."""


class Shared(Record):
    reply: dict[str, Any]
    detail: str
    source: str
    """The run and step that paid for it."""
    tree: str
    reads: dict[str, str] | None
    """The hash of each file that the agent read. None: it may have read any."""
    hunks: Hunks = []  # noqa: RUF012


class Reuse:
    def __init__(
        self,
        store: Store,
        run: Run,
        question: Question,
        schema: dict[str, Any],
        agent: Offer,
        tree: Tree | None,
    ) -> None:
        self._store, self._run, self._question, self._tree = store, run, question, tree
        self._hunks: Hunks = [tuple(hunk) for hunk in question.data.get("hunks", ())]
        seat = question.seat
        self._key = digest(
            run.snapshot and run.snapshot.project,
            [question.reuse, question.role, schema],
            [seat.name, seat.persona, seat.effort, seat.repo_access, agent.definition],
        )
        # An analyser is free to run, and its version is not part of its definition.
        self._applies = bool(question.reuse) and not question.writable and agent.kind != "analyser"

    def recall(self) -> Shared | None:
        stored = self._store.get(TABLE, self._key) if self._applies and self._run.cache else None
        if stored is None:
            return None
        shared = Shared.model_validate_json(stored)
        if shared.hunks != self._hunks:
            return _shifted(shared, self._hunks)
        if not self._question.reuse_checks_code or not self._tree or shared.tree == self._tree.id:
            return shared
        unchanged = shared.reads is not None and shared.reads == self._hashes(set(shared.reads))
        return shared if unchanged else None

    def remember(self, reply: dict[str, Any], detail: str, reads: frozenset[str] | None) -> None:
        if not self._applies:
            return
        if not self._question.seat.repo_access:
            reads = frozenset()
        known = self._question.reuse_checks_code and reads is not None
        shared = Shared(
            reply=reply,
            detail=detail,
            source=f"{self._run.id} {self._question.key}",
            tree=self._tree.id if self._tree else "",
            reads=self._hashes({*(reads or ()), *self._question.files}) if known else None,
            hunks=self._hunks,
        )
        self._store.put(TABLE, self._key, shared.model_dump_json(), expires=True)

    def _hashes(self, paths: set[str]) -> dict[str, str]:
        return {path: digest(self._tree and self._tree.read(path)) for path in paths}


def _shifted(shared: Shared, hunks: Hunks) -> Shared | None:
    """A review of the same diff at other line numbers. None if a claim's new line is unknown."""
    findings = []
    for said in shared.reply["findings"]:
        line = TypeAdapter(int).validate_python(said["line"])
        shifts = [
            now - start
            for (path, start, end), (_, now, _) in zip(shared.hunks, hunks, strict=True)
            if path == said["file"] and start <= line < end
        ]
        if line and not shifts:
            return None
        findings.append(said | {"line": line and line + shifts[0]})
    return shared.but(reply={"findings": findings})
