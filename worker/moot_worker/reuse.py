"""Sharing a step's result between runs. A result vouches only for what its agent saw."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.findings.places import Places
from moot_orchestrator.records import Offer, Question, Record, Run, Snapshot, digest
from moot_orchestrator.store.base import Store
from moot_worker.agents.base import VERIFY
from moot_worker.agents.reads import Read

TABLE = "results"
Hunks = list[tuple[str, int, int]]
"""Where the diff that a seat reviewed stands: each hunk's path, first line and end."""


class SharedResult(Record):
    reply: dict[str, Any]
    detail: str
    source: str
    """The run and step that paid for it."""
    tree: str
    base_tree: str = ""
    hunks: Hunks = []  # noqa: RUF012
    calls: tuple[Read, ...] | None = None
    """All that the agent saw beyond its prompt. None: it may have seen anything."""
    opened: dict[str, str] = {}  # noqa: RUF012
    """The blob of each file that it read. While that is the same, so is the read."""
    subjects: dict[str, str] = {}  # noqa: RUF012
    """The blob of each file that the reply is about, and which must stay as it is."""
    told: tuple[str, ...] | None = None
    """Hashes of the commit messages and the intent that it saw. Format 2 did not record them."""
    remarks: tuple[str, ...] = ()
    """What its agent said in answers that listed no finding, before the one that counted."""


class Reuse:
    def __init__(
        self,
        store: Store,
        run: Run,
        question: Question,
        schema: dict[str, Any],
        agent: Offer,
        tree: StoredTree | None,
    ) -> None:
        self._store, self._run, self._question, self._tree = store, run, question, tree
        self._hunks: Hunks = [tuple(hunk) for hunk in question.data.get("hunks", ())]
        self._reviews_diff = question.role == "review" and "hunks" in question.data
        self._checks_code = question.reuse_checks_code or self._reviews_diff
        seat = question.seat
        project, environment = run.snapshot and run.snapshot.project, run.environment
        asked = [seat.name, seat.persona, seat.effort, seat.repo_access, agent.definition]
        key = digest(project, [question.reuse, question.role, schema], asked)
        if run.pull_request is not None:
            # Another run may have been steered by what the key leaves out, or asked until it liked
            # the answer. So a gate keeps its results apart, and of others takes only a seat's first
            # answer to the very same question.
            key = digest(key, run.user, run.target_branch)
        same = digest(
            [project, tree and tree.id, run.snapshot and run.snapshot.base_tree],
            [asked, seat.timeout, schema, question.files, question.data],
            environment and environment.written,
        )
        prompts = (digest(question.prompt), *question.reuse_prompts)
        whole = question.role == "review" and not question.moved
        self._firsts = [digest(same, prompt) for prompt in prompts] if whole else []
        if question.role == VERIFY and environment and environment.written:
            # What a verifier could not run before, it may be able to now.
            key = digest(key, environment.written)
        # A result is kept for its own tree too, so that one for another tree does not displace it.
        self._keys = [digest(key, tree.id), key] if tree and self._checks_code else [key]
        # An analyser is free to run, and its version is not part of its definition.
        free = agent.kind == "analyser"
        self._applies = bool(question.reuse) and not (free or question.writable or run.evaluation)

    @property
    def key(self) -> str:
        """Equal for steps that are sure to share a result. Empty if this one takes none."""
        return self._keys[0] if self._applies and self._run.cache else ""

    def recall(
        self, repeats: Callable[[Sequence[Read]], bool], obtain: Callable[[Snapshot], bool]
    ) -> tuple[SharedResult, Snapshot | None] | None:
        """A result that may be reused and, if it is stale, the earlier snapshot that it saw.

        `repeats` says whether calls give what they gave, `obtain` whether a snapshot is to be had.
        """
        shared = self._stored(self._keys) if self.key else None
        if shared and not self._was_told_the_same(shared):
            shared = None
        if shared is None and self.key and self._run.pull_request is not None:
            shared = self._stored(self._firsts)
            if shared:  # As its own, it lasts through the request's later pushes.
                self._keep(shared)
        if shared and shared.hunks != self._hunks:
            shared = _shifted(shared, self._hunks)
        if shared is None:
            return None
        tree, snapshot = self._tree, self._run.snapshot
        if not (self._checks_code and tree and snapshot) or shared.tree == tree.id:
            return shared, None
        if shared.subjects != self._blobs(shared.subjects):
            return None
        calls = shared.calls if self._question.seat.repo_access else ()
        if calls is not None:
            same = shared.opened.items() & self._opened(calls).items()
            unchanged = {path for path, _ in same}
            to_repeat = [
                call for call in calls if call.tool != "read" or call.path not in unchanged
            ]
            return (shared, None) if not to_repeat or repeats(to_repeat) else None
        saw = snapshot.but(tree=shared.tree, base_tree=shared.base_tree or snapshot.base_tree)
        return (shared, saw) if self._question.reuse_stale and obtain(saw) else None

    def remember(
        self,
        reply: dict[str, Any],
        detail: str,
        remarks: Sequence[str],
        reads: frozenset[Read] | None,
    ) -> None:
        if not self._applies:
            return
        shared = SharedResult(
            reply=reply,
            detail=detail,
            remarks=tuple(remarks),
            source=f"{self._run.id} {self._question.key}",
            tree=self._tree.id if self._tree else "",
            base_tree=self._run.snapshot.base_tree if self._run.snapshot else "",
            hunks=self._hunks,
            told=self._question.reuse_told,
        )
        if self._checks_code:
            shared = shared.but(
                calls=None if reads is None else tuple(reads),
                opened=self._opened(reads or ()),
                subjects=self._blobs(self._subjects(reply)),
            )
        self._keep(shared)
        if self._firsts:
            text = shared.model_dump_json()
            self._store.change(
                TABLE, self._firsts[0], lambda old, now: (None if old else text, None)
            )

    def _keep(self, shared: SharedResult) -> None:
        for key in self._keys:
            self._store.put(TABLE, key, shared.model_dump_json(), expires=True)

    def _was_told_the_same(self, shared: SharedResult) -> bool:
        """A message that is gone may have misled it. New ones do not matter."""
        if shared.told is None:
            return self._question.role not in ("review", VERIFY)
        return set(shared.told) <= set(self._question.reuse_told)

    def _stored(self, keys: Iterable[str]) -> SharedResult | None:
        for key in keys:
            if stored := self._store.get(TABLE, key):
                return SharedResult.model_validate_json(stored)
        return None

    def _subjects(self, reply: dict[str, Any]) -> Iterable[str]:
        """The files that must not change. A claim inside a hunk moves with it, so needs none."""
        if not self._reviews_diff or self._tree is None:
            return self._question.files
        places = Places(self._tree.read)
        return [
            places.path(str(claim.get("file")))
            for claim in reply.get("findings", ())
            if _moved_line(claim, self._hunks, self._hunks) is None
        ]

    def _blobs(self, paths: Iterable[str]) -> dict[str, str]:
        found = {path: self._tree and self._tree.files.get(path) for path in paths}
        return {path: entry.id if entry else "" for path, entry in found.items()}

    def _opened(self, calls: Iterable[Read]) -> dict[str, str]:
        return {
            call.path: entry.id
            for call in calls
            if call.tool == "read"
            and (entry := self._tree and self._tree.entries.get(os.fsencode(call.path)))
        }


def _shifted(shared: SharedResult, hunks: Hunks) -> SharedResult | None:
    """Move a review's claims to the hunks' new lines. None if a claim's new line is unknown."""
    findings = []
    for claim in shared.reply["findings"]:
        line = _moved_line(claim, shared.hunks, hunks)
        if line is None:
            return None
        findings.append(claim | {"line": line})
    return shared.but(reply={"findings": findings})


def _moved_line(claim: dict[str, Any], before: Hunks, after: Hunks) -> int | None:
    """Where a claim's line is now; None if it lies in no hunk, or is no plain number."""
    text = str(claim.get("line"))
    if not text.isdecimal() or len(text) > 18:
        return None
    line = int(text)
    for (path, start, end), (_, now, _) in zip(before, after, strict=True):
        if line and path == claim.get("file") and start <= line < end:
            return line + now - start
    return None if line else 0
