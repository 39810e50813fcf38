"""The findings that one run heeds, as they stand in its snapshot, and the entries that it adds."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypeVar

from moot_orchestrator.changes.kinds import is_docs
from moot_orchestrator.changes.records import (
    WHOLE_TREE,
    FileChange,
    Lineage,
    Tree,
    edit_mark,
    line_mark,
)
from moot_orchestrator.findings.identity import Finder
from moot_orchestrator.findings.ledger import (
    Applied,
    Claimed,
    Entry,
    Event,
    Grounds,
    Offered,
    Passage,
    Ruled,
    Sighting,
    by_finding,
    claim_mark,
    entry_id,
    said,
)
from moot_orchestrator.findings.places import Places, diff_at
from moot_orchestrator.findings.state import Now, State, state
from moot_orchestrator.findings.verdict import highest
from moot_orchestrator.records import Severity, digest
from moot_orchestrator.results import Finding, Ruling

E = TypeVar("E", bound=Event)
CITED_FILES = 100
"""A mend in a file past these is not noticed, and takes a dispute."""
PASSAGES = 200
EDITS = 10
_PATH = re.compile(r"[\w./-]+")


@dataclass(frozen=True)
class Reviewed:
    """The content under review, and what its agents are told of it."""

    places: Places
    tree: Tree | None = None
    snapshot: Tree | None = None
    """The run's snapshot, which `tree` is a revision of in a later round."""
    base_tree: str = ""
    changes: Mapping[str, FileChange] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)
    told: tuple[str, ...] = ()
    """A hash of the intent, of each commit message and of each file of guidance."""

    @property
    def id(self) -> str:
        return self.tree.id if self.tree else ""

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.places, self.changes)

    def blob(self, path: str) -> str:
        return self.tree.blob(path) if self.tree else ""

    def has(self, files: Mapping[str, str]) -> bool:
        return all(self.blob(path) == blob for path, blob in files.items())

    def bears(self, grounds: Grounds) -> bool:
        return (
            set(grounds.told) <= set(self.told)
            and self.has(grounds.files)
            and all(self.added[mark] <= count for mark, count in grounds.added.items())
            and all(map(self._holds, grounds.passages))
        )

    def sighting(self, finding: Finding, *rulings: Ruling, more: Iterable[str] = ()) -> Sighting:
        texts = [f"{c.claim} {c.failure} {c.fix}" for c in finding.claims]
        cited = [finding.file, *(claim.file for claim in finding.claims), *more]
        cited += self.named([*texts, *map(_words, (*finding.rulings, *rulings))])
        if not (self.blob(finding.file) and self.is_edited(finding.file)):
            cited += sorted(self.lineage.before or self.changes, key=is_docs)
        files = {path: self.blob(path) for path in list(dict.fromkeys(cited))[:CITED_FILES]}
        edited = tuple(filter(self.is_edited, files))
        # The edits at the finding, if there are any, are the likeliest to be its cause.
        near = [edit_mark(finding.file, r.sign, r.text) for r in diff_at(finding, self.changes)]
        marks = (self._edits.get(path, {}) for path in edited)
        own = [mark for mark in near if mark in self._edits.get(finding.file, ())]
        edits = own or list(islice(chain.from_iterable(marks), EDITS))
        return Sighting(
            **finding.spot,
            severity=finding.severity,
            tree=self.id,
            base_tree=self.base_tree,
            fork=self.lineage.fork,
            head=next(iter(self.lineage.commits), ""),
            files=files,
            edited=edited,
            edits=tuple(edits),
            added=any(map(self._is_added, {finding.file, *(c.file for c in finding.claims)})),
        )

    def grounds(
        self,
        finding: Finding,
        rulings: Sequence[Ruling],
        facts: Sequence[str],
        stood: Sequence[Sighting],
        mend: Sequence[FileChange] | None,
    ) -> Grounds:
        """`mend` leads here from where it stood. If that is unknown, any edit may undo it."""
        opened = {path for ruling in rulings for path in ruling.opened} - {finding.file}
        paths = {*opened, *self.named([*map(_words, rulings), *facts])}
        spans = [(f.path, h.new_lines) for f in mend or () for h in f.hunks if h.new_lines]
        for file in mend or ():
            # Where lines cannot show that the mend is in place, the whole file does.
            paths |= {file.old_path} if file.old_path else set()
            plain = file.kind == "modified" and not file.note and self.places.lines(file.path)
            # At a file's edge, no line on the other side shows that a removed one is still gone.
            edge = file.removed and any(h.lines[0][0] + h.lines[-1][0] != "  " for h in file.hunks)
            paths |= set() if plain and file.hunks and not edge else {file.path}
        if finding.anchored and (excerpt := finding.excerpt):
            spans.append((finding.file, range(excerpt.start, excerpt.start + len(excerpt.lines))))
        else:
            paths.add(finding.file)
        if mend is None or len(spans) + len(paths) > PASSAGES:
            paths, spans = {WHOLE_TREE}, []
        marks = {line_mark(at.code) for at in stood if at.code}
        return Grounds(
            files={path: self.blob(path) for path in sorted(paths)},
            passages=tuple(
                dict.fromkeys(
                    self._passage(path, span) for path, span in spans if path not in paths
                )
            ),
            told=self.told,
            added={mark: self.added[mark] for mark in sorted(marks)},
        )

    def named(self, texts: Iterable[str]) -> list[str]:
        """The files that these texts name, with or without their folders."""
        words = {w.rstrip(".").removeprefix("./") for w in _PATH.findall(" ".join(texts))}
        return [
            path
            for word in sorted(words)
            for path in self._by_name.get(posixpath.basename(word), ())
            if f"/{word}".endswith(f"/{path}") or ("." in word and path.endswith(f"/{word}"))
        ]

    def is_edited(self, path: str) -> bool:
        unchanged = self.snapshot.blob(path) if self.snapshot else ""
        return self.blob(path) != self.lineage.before.get(path, unchanged)

    def _is_added(self, path: str) -> bool:
        change = self.changes.get(path)
        if change and change.kind == "renamed":
            return False
        return (change is not None and change.kind == "added") or self.lineage.before.get(
            path
        ) == ""

    def _passage(self, path: str, span: range) -> Passage:
        lines = (self.places.lines(path) or [])[span.start - 1 : span.stop - 1]
        first = line_mark(lines[0]) if lines else ""
        return Passage(path=path, first=first, length=len(lines), digest=digest(lines)[:20])

    def _holds(self, passage: Passage) -> bool:
        lines = self.places.lines(passage.path) or []
        return any(
            digest(lines[start - 1 : start - 1 + passage.length]).startswith(passage.digest)
            for start in self.places.marked(passage.path, passage.first)
        )

    @cached_property
    def added(self) -> Counter[str]:
        return Counter(self.lineage.added.split())

    @cached_property
    def _edits(self) -> dict[str, dict[str, None]]:
        return {path: dict.fromkeys(marks.split()) for path, marks in self.lineage.edits.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in sorted(self.tree.paths() if self.tree else ()):
            found[posixpath.basename(path)].append(path)
        return found


@dataclass
class RunLedger:
    """Without `keep`, it starts empty and is forgotten, as for a plan."""

    content: Reviewed
    fail_on: Severity = "major"
    debate: bool = True
    require_proof: bool = False
    source: Mapping[str, Any] = field(default_factory=dict)
    """The run, user and scope of the entries that it adds."""
    keep: Callable[[Entry], None] = lambda entry: None
    entries: dict[str, list[Entry]] = field(default_factory=dict)
    """By finding."""
    _states: dict[str, State] = field(default_factory=dict)

    @property
    def run(self) -> str:
        return str(self.source.get("run", ""))

    def state(self, name: str) -> State:
        """With the finding at its likeliest place in this content."""
        if name not in self._states:
            content = self.content
            now = Now(
                content.id,
                content.base_tree,
                content.has,
                content.bears,
                self.fail_on,
                self.debate,
                self.run if self.require_proof else "",
            )
            found = state(self.entries[name], now)
            finding = found.finding if content.tree is None else self._located(found.finding)
            self._states[name] = found._replace(finding=finding)
        return self._states[name]

    def states(self) -> list[State]:
        return list(map(self.state, self.entries))

    def heed(self, entries: Iterable[Entry]) -> None:
        for name, own in by_finding(entries).items():
            self.entries[name] = by_finding([*self.entries.get(name, ()), *own])[name]
            self._states.pop(name, None)

    def entry(self, kind: type[E], name: str, cause: object, **fields: Any) -> E:
        """`cause` tells it from the finding's other entries of that kind."""
        own = entry_id(kind.__name__, name, cause)
        return kind(id=own, finding=name, **self.source, **fields)

    def add(self, entry: Entry) -> None:
        self.heed([entry])
        self.keep(entry)

    def claim(self, finding: Finding, place: Finding | None = None) -> None:
        """`place` is the known finding, if a model took these claims for it."""
        at = self.content.sighting(finding.but(**place.spot) if place else finding)
        cause = self._cause(at), [claim.model_dump() for claim in finding.claims]
        self.add(self.entry(Claimed, finding.id, cause, at=at, said=said(finding)))
        for claim in (claim for claim in finding.claims if claim.proof):
            given = {"tree": at.tree, "script": claim.proof, "patch": claim.patch}
            fields = given | {"step": "review", "verifier": claim.seat}
            self.add(self.entry(Offered, finding.id, [self._cause(at), given], **fields))

    def apply(self, finding: Finding, gone: bool = False) -> None:
        at = self.content.sighting(finding)
        cause = self.source.get("scope"), self.source.get("user"), at.head, at.files, gone
        self.add(self.entry(Applied, finding.id, cause, at=at, gone=gone))

    def ruling(self, finding: Finding, key: str, ruling: Ruling, **fields: Any) -> Ruled:
        """A ruling on all that seats have claimed of the finding so far."""
        made = [entry for entry in self.entries[finding.id] if isinstance(entry, Claimed)]
        return self.entry(
            Ruled,
            finding.id,
            [self.run, self.content.id, key],
            at=self.content.sighting(finding, more=(claimed.at.file for claimed in made)),
            ruling=ruling,
            claimed=highest(*(claimed.said.severity for claimed in made)),
            covers=sorted({claim_mark(c) for claimed in made for c in claimed.said.claims}),
            **fields,
        )

    def claimed_here(self, name: str) -> bool:
        claims = (entry for entry in self.entries[name] if isinstance(entry, Claimed))
        return any(claimed.at.tree == self.content.id for claimed in claims)

    def _cause(self, at: Sighting) -> object:
        return self.source.get("scope"), self.source.get("user"), at.tree, at.base_tree, at.head

    def _located(self, finding: Finding) -> Finding:
        finding = self.content.finder.likeliest(finding)
        return finding.but(diff=diff_at(finding, self.content.changes))


def _words(ruling: Ruling) -> str:
    return f"{ruling.reason} {ruling.evidence} {ruling.void}"
