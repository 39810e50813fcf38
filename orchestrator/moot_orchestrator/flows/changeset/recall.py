"""Reading from the ledger what a review must heed, and knowing its claims again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from moot_orchestrator.engine import ledger_access
from moot_orchestrator.engine.ledger_access import Find, Reading
from moot_orchestrator.findings import gate, identity
from moot_orchestrator.findings.grouping import related
from moot_orchestrator.findings.identity import Known
from moot_orchestrator.findings.ledger import (
    DISMISSALS,
    NO_ROOM,
    UNKNOWN,
    Claimed,
    Dismissed,
    Entry,
    Restored,
    Sighted,
    by_finding,
    opening,
    stamp,
    tag,
)
from moot_orchestrator.findings.relevance import Work
from moot_orchestrator.findings.state import dismissal, last_states
from moot_orchestrator.findings.verdict import reaches
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.common.run_ledger import Reviewed, RunLedger
from moot_orchestrator.flows.common.verification import ClaimChecker
from moot_orchestrator.records import Run, digest
from moot_orchestrator.results import Claim, Finding


@dataclass(frozen=True)
class Recall:
    request: ChangesetRequest
    content: Reviewed
    prefix: str = ""

    def ledger(self, entries: Iterable[Entry] = ()) -> RunLedger:
        request, source = self.request, stamp(self._run)
        if self.content.tree is not self.content.snapshot:
            # A revision is nobody's work until it is applied. It is then known by its content.
            source |= {"user": "", "scope": self._revisions}
        ledger = RunLedger(
            self.content,
            request.fail_on,
            request.debate,
            request.require_proof,
            source,
            ledger_access.append,
        )
        ledger.heed(entries)
        return ledger

    def at_start(self) -> Reading:
        return self._read(f"{self.prefix}start", ())

    def for_claims(self, claims: Sequence[Claim]) -> Reading:
        """Read once the seats have answered, since other runs may have ended meanwhile."""
        key = f"{self.prefix}{digest([claim.model_dump() for claim in claims])[:16]}"
        return self._read(key, claims)

    def catch_up(self, ledger: RunLedger, claims: Sequence[Claim]) -> None:
        """A resumed run heeds what other runs have found since it stopped."""
        if generation := self._run.generation:
            key = f"{self.prefix}resume-{generation}"
            later = self._read(key, claims)
            for name, entries in by_finding(later.applying).items():
                others = [entry for entry in entries if entry.run != self._run.id]
                ledger.heed(others if name in ledger.entries or others == entries else ())

    def named(self, name: str) -> list[Entry]:
        def choose(find: Find) -> Reading:
            entries = ledger_access.entries_named(find, name)
            return Reading(applying=tuple(self._fit_to_post(list(self._counting(entries)))))

        return list(ledger_access.read("named", choose).applying)

    def gaps(self, reading: Reading) -> list[str]:
        missing = self.request.noted.missing
        known = (entry.id for entry in (*reading.applying, *reading.landed, *reading.others))
        return [NO_ROOM] if missing and missing not in known else []

    def record(
        self, checker: ClaimChecker, reading: Reading, claims: Sequence[Claim]
    ) -> frozenset[str]:
        """Enter the claims, each under its finding. Returns the ids of those findings.

        Only a model may say that other words mean the same defect: a shared place proves nothing.
        """
        ledger, places = checker.ledger, self.content.places
        recalled = by_finding([*reading.applying, *reading.landed, *reading.others])
        known = {name: self._known(entries, ledger) for name, entries in recalled.items()}
        # A finding that does not apply is known again only where its line is.
        candidates = [k for n, k in known.items() if n in ledger.entries or k.dismissed]
        exact = [k for n, k in known.items() if k.finding.anchored and k not in candidates]

        apart = identity.as_findings(identity.identical(claims), places)
        repeats = identity.repeats(apart, [*candidates, *exact])
        fresh = checker.merge(c for new in apart if new.id not in repeats for c in new.claims)
        reworded = _reworded(checker, fresh, candidates)

        made: set[str] = set()
        for new in [*(new for new in apart if new.id in repeats), *fresh]:
            name = reworded.get(new.id) if new in fresh else repeats[new.id]
            if name and name not in ledger.entries:
                if new not in fresh and self._stands_in_base(recalled[name], new):
                    continue
                ledger.heed(recalled[name])
            place = known[name].finding if name and new in fresh else None
            name = name or identity.unused_id(new, recalled.keys() | made, self._run.id)
            ledger.claim(new.but(id=name), place if place and place.anchored else None)
            made.add(name)
        return frozenset(made)

    def _known(self, entries: Sequence[Entry], ledger: RunLedger) -> Known:
        finding, dismissed = identity.as_made(entries), dismissal(entries)
        finder = self.content.finder
        if dismissed:
            return Known(finder.same_line(finding), dismissed.dismissal.finding)
        here = finder.same_line(finding)
        moved = finder.likeliest(finding) if finding.id in ledger.entries else here
        # After an edit, its definition is known better than its line.
        return Known(here if here.anchored else moved.but(anchored=False))

    def _stands_in_base(self, entries: Sequence[Entry], new: Finding) -> bool:
        """Whether it landed as a blocker, and the base still has the files that it was ruled on."""
        return self._work.has_landed_open(entries) and any(
            reaches(found.finding.severity, new.severity)
            and all(self._work.base_blob(path) == blob for path, blob in at.files.items())
            for found in last_states(entries, self.request.fail_on).values()
            for at in found.confirmed
        )

    def _read(self, key: str, claims: Sequence[Claim]) -> Reading:
        former = self.content.lineage.former_projects
        return ledger_access.read(key, lambda find: self._choose(find, claims), former)

    def _choose(self, find: Find, claims: Sequence[Claim]) -> Reading:
        work = self._work
        words = (tag("words", claim.file, opening(claim)) for claim in claims)
        files = {*self.content.changes, *work.lineage.before, *(claim.file for claim in claims)}
        hits = find([*work.tags(), *words])
        hits += [e for e in find([DISMISSALS]) if isinstance(e, Dismissed) and e.at.file in files]
        hits += self.request.noted.entries
        stored = find({tag("finding", entry.finding) for entry in hits})
        found = by_finding(self._counting(stored))
        found = {n: own for n, own in found.items() if any(isinstance(e, Claimed) for e in own)}
        applying = set(work.applying(found))
        groups: dict[str, list[Entry]] = defaultdict(list)
        said = {opening(claim) for claim in claims}
        for name, entries in found.items():
            for landing in work.landings(entries, self._run.created):
                ledger_access.append(landing.but(**stamp(self._run)))
            if name in applying:
                groups["applying"] += entries
            elif work.has_landed_open(entries):
                groups["landed"] += entries
            elif dismissal(entries) or not said.isdisjoint(_wordings(entries)):
                groups["others"] += entries
        return Reading.model_validate(
            {name: self._fit_to_post(own) for name, own in groups.items()}
        )

    def _counting(self, stored: Sequence[Entry]) -> Iterator[Entry]:
        """The entries that count in this run: the store's, and those of a pull request's note."""
        run, known = self._run, {entry.id for entry in stored}
        own = {name: stamp(run)[name] for name in ("user", "scope")}
        noted = [entry.but(**own, noted=True) for entry in self.request.noted.entries]
        commented = [e for e in noted if isinstance(e, Dismissed) and e.by_comment]
        # A client writes the note's entries, so no dismissal may enter the store in this way.
        new = [e for e in noted if e.id not in known and not isinstance(e, Dismissed | Restored)]
        # A note without Moot's seal may tell of other findings, and adds nothing to stored ones.
        held = {entry.finding for entry in stored if not entry.noted}
        new = [e for e in new if e.target != gate.NO_TARGET or e.finding not in held]
        entries = [*new, *stored]
        if run.pull_request is not None:
            entries = gate.counting(entries, run, self.request.fail_on)
            # Another run's proof could never be seen to pass in a gate that runs no code.
            entries = [
                e for e in entries if run.environment or e.user == run.user or e.kind != "tried"
            ]
        counted = {entry.id: entry for entry in entries}
        for name in (entry.id for entry in new if entry.id in counted):
            ledger_access.append(counted[name])
        return map(self._completed, (*entries, *commented))

    def _fit_to_post(self, entries: list[Entry]) -> list[Entry]:
        if self._run.pull_request is None:
            return entries
        content = self.content
        return gate.fit_to_post(
            entries,
            self._run.user,
            {content.id},
            lambda at: bool(self._work.adds(at.code) or content.places.find(at.file, at.code)),
        )

    def _completed(self, entry: Entry) -> Entry:
        """Formats 1 and 2 recorded no blobs. Their snapshots tell, while those are kept."""
        if not (isinstance(entry, Sighted) and UNKNOWN in entry.at.files.values()):
            return entry
        at = entry.at
        tree = ledger_access.earlier_tree(at)
        if tree is None:
            return entry
        changed = [file.path for file in tree.changes()]
        cited = [*at.files, *(() if at.file in changed else changed)]
        files = {path: tree.blob(path) for path in cited}
        at = at.but(files=files, edited=tuple(path for path in files if path in changed))
        ledger_access.append(entry := entry.but(at=at, complete=True))
        return entry

    @cached_property
    def _work(self) -> Work:
        tree, run = self.content.snapshot, self._run
        assert tree is not None, "a change is always frozen first"
        scopes = {stamp(run)["scope"]} - {""}
        scopes |= {self._revisions} if self.content.tree is not tree else set()
        return Work(tree, self.content.lineage, run.user, frozenset(scopes), self.request.fail_on)

    @property
    def _run(self) -> Run:
        return ledger_access.this_run()

    @property
    def _revisions(self) -> str:
        return f"revisions of {self._run.id}"


def _wordings(entries: Iterable[Entry]) -> Iterator[str]:
    return (
        opening(c) for entry in entries if isinstance(entry, Claimed) for c in entry.said.claims
    )


def _reworded(
    checker: ClaimChecker, fresh: Sequence[Finding], known: Sequence[Known]
) -> dict[str, str]:
    """By a fresh finding's id, that of the known one which a model takes for the same defect."""
    by_file = defaultdict(list)
    for finding in (*fresh, *(old.finding for old in known)):
        by_file[finding.file].append(finding)
    # By identity, as a fresh finding and a known one can have the same id.
    olds = {id(old.finding): old for old in known}
    files = dict.fromkeys(new.file for new in fresh)
    groups = ([by_file[f][n] for n in group] for f in files for group in related(by_file[f]))
    mixed = [group for group in groups if id(group[0]) not in olds and id(group[-1]) in olds]
    matches = {}
    for same in checker.collapse(mixed, "recognise"):
        # On a model's word alone, an open finding does not become a dismissed one.
        ranked = sorted(
            (olds[id(f)] for f in same if id(f) in olds), key=lambda k: bool(k.dismissed)
        )
        for new in (finding for finding in same if id(finding) not in olds):
            if old := next((old for old in ranked if old.may_be(new)), None):
                matches[new.id] = old.finding.id
    return matches
