"""Which of a project's findings apply to a review, and which have landed on its target branch."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from moot_orchestrator.changes.records import HISTORY, Lineage, Tree, line_mark, version_mark
from moot_orchestrator.findings.ledger import (
    Applied,
    Claimed,
    Entry,
    Landed,
    Ruled,
    Sighting,
    entry_id,
    tag,
)
from moot_orchestrator.findings.state import State, last_states
from moot_orchestrator.findings.verdict import SEVERITIES, blocks, reaches
from moot_orchestrator.records import Severity

Seen = Claimed | Applied | Ruled


@dataclass(frozen=True)
class Work:
    """All the work that the target branch lacks, however little of it a review shows its seats."""

    tree: Tree
    lineage: Lineage
    user: str
    scopes: frozenset[str]
    fail_on: Severity

    def tags(self) -> Iterator[str]:
        """Every finding that applies has an entry with one of these."""
        serious = [severity for severity in SEVERITIES if reaches(severity, self.fail_on)]
        yield from (tag("scope", scope) for scope in self.scopes)
        yield from (tag("commit", commit) for commit in self.lineage.commits)
        yield from (tag("line", mark) for mark in self.added)
        yield from (tag("edit", mark) for mark in self._edits)
        for path in self.lineage.before:
            yield tag("version", version_mark(path, self.tree.blob(path)))
            yield from (tag("file", self.user, path, severity) for severity in serious)

    def applying(self, findings: Mapping[str, Sequence[Entry]]) -> list[str]:
        found = {name for name, entries in findings.items() if self._applies(entries)}
        lines = {
            name: {at.code for at in self._serious(entries) if self.adds(at.code)}
            for name, entries in findings.items()
            if name not in found
        }
        # A line that the snapshot holds only as often as the work adds it is nowhere in the base.
        counts = self.tree.count({code for codes in lines.values() for code in codes})
        found |= {n for n, codes in lines.items() if any(counts[c] <= self.adds(c) for c in codes)}
        return [name for name in findings if name in found]

    def has_landed_open(self, entries: Sequence[Entry]) -> bool:
        """Whether it is a blocker that was merged unmended, in a file that this work edits."""
        states = last_states(entries, self.fail_on)
        return any(
            entry.at.file in self.lineage.before and self._is_open(states[entry.scope])
            for entry in self._landed(entries)
        )

    def landings(self, entries: Sequence[Entry], now: float) -> Iterator[Landed]:
        """Entries for what has landed since the ledger last heard."""
        known = {entry.entry for entry in entries if isinstance(entry, Landed)}
        for entry in self._landed(entries) if self.lineage.history else ():
            if entry.id not in known:
                yield Landed(
                    id=entry_id("landed", entry.id),
                    finding=entry.finding,
                    entry=entry.id,
                    commit=self.lineage.fork,
                    time=now,
                )

    def base_blob(self, path: str) -> str:
        return self.lineage.before.get(path, self.tree.blob(path))

    def adds(self, code: str) -> int:
        return self.added[line_mark(code)] if code else 0

    @cached_property
    def added(self) -> Counter[str]:
        return Counter(self.lineage.added.split())

    def _applies(self, entries: Sequence[Entry]) -> bool:
        # What a branch has seen of a finding is behind it once a later sight of it has landed.
        landed, live = self._landed(entries), list[Seen]()
        for entry in (entry for entry in entries if isinstance(entry, Seen)):
            live.append(entry)
            if entry in landed:
                live = [e for e in live if (e.scope, e.user) != (entry.scope, entry.user)]
        if any(e.scope in self.scopes or e.at.head in self._commits for e in live):
            return True
        serious = self._serious(entries)
        if any(map(self._is_back, serious)):
            return True
        unmerged = (at for at in serious if not any(entry.at is at for entry in landed))
        if any(map(self._is_carried_on, unmerged)):
            return True
        if landed:
            again = any(self.adds(at.code) for at in serious)
            return again and self.has_landed_open(entries)
        edited = self.lineage.before.keys()
        own = {e.scope for e in live if e.user == self.user and not edited.isdisjoint(e.at.homes)}
        states = last_states(entries, self.fail_on) if own and serious else {}
        return any(self._is_open(found) for scope, found in states.items() if scope in own)

    def _is_open(self, found: State) -> bool:
        return blocks(found.finding, self.fail_on) and not found.dismissed

    def _serious(self, entries: Sequence[Entry]) -> list[Sighting]:
        """Where it was claimed or confirmed as blocking."""
        return [
            entry.at
            for entry in entries
            if (isinstance(entry, Claimed) and reaches(entry.at.severity, self.fail_on))
            or (
                isinstance(entry, Ruled)
                and entry.ruling.status == "confirmed"
                and reaches(entry.severity, self.fail_on)
            )
        ]

    def _is_back(self, at: Sighting) -> bool:
        """Whether the work brings the very content, as it does by reverting a merged mend."""
        same = all(self.tree.blob(path) == at.files[path] for path in at.edited)
        return same and any(path in self.lineage.before for path in at.edited)

    def _is_carried_on(self, at: Sighting) -> bool:
        """Whether the work makes half of the same edits, as after a stash or a cherry-pick."""
        return bool(at.edits) and 2 * len(self._edits.intersection(at.edits)) >= len(at.edits)

    @cached_property
    def _edits(self) -> set[str]:
        return {mark for marks in self.lineage.edits.values() for mark in marks.split()}

    def _landed(self, entries: Sequence[Entry]) -> list[Seen]:
        history = self.lineage.history
        noted = {
            entry.entry
            for entry in entries
            if isinstance(entry, Landed)
            if entry.commit in self._parents
            or (len(history) == HISTORY and entry.time < history[-1].time)
        }
        seen = (entry for entry in entries if isinstance(entry, Seen))
        return [entry for entry in seen if entry.id in noted or self._holds(entry.at)]

    def _holds(self, at: Sighting) -> bool:
        """Whether the target branch has taken that content in.

        Only later commits count: work that undoes a mend brings content that earlier ones held.
        """
        return bool(at.edited and self.lineage.history) and all(
            self.base_blob(path) == at.files[path]
            or version_mark(path, at.files[path]) in self._versions_since(at.fork)
            for path in at.edited
        )

    @cached_property
    def _versions_since(self) -> Callable[[str], set[str]]:
        @cache
        def since(fork: str) -> set[str]:
            if fork not in self._parents:
                return set()
            older, next_ones = set(), [fork]
            while next_ones:
                if (commit := next_ones.pop()) not in older:
                    older.add(commit)
                    next_ones += self._parents.get(commit, ())
            newer = (commit for commit in self.lineage.history if commit.id not in older)
            return {mark for commit in newer for mark in commit.versions.split()}

        return since

    @cached_property
    def _parents(self) -> dict[str, tuple[str, ...]]:
        return {commit.id: commit.parents for commit in self.lineage.history}

    @cached_property
    def _commits(self) -> frozenset[str]:
        return frozenset(self.lineage.commits)
