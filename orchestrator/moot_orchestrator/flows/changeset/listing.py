"""Where a report lists each finding, and what it shows that no seat has made one again."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moot_orchestrator.changes.records import line_mark
from moot_orchestrator.findings import gate
from moot_orchestrator.findings.identity import as_made
from moot_orchestrator.findings.ledger import Entry, Grounds, Ruled, Sighted, by_finding
from moot_orchestrator.findings.state import State, Step, last_states
from moot_orchestrator.findings.verdict import blocks, rank
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.common.verification import ClaimChecker
from moot_orchestrator.results import CoverageRow, Finding, Result, Ruling

GONE = "Its code has changed, and the review of that did not make it again."
PASSES = "The analyser passes the edited code."
LANDED = "It was merged into the target branch, and blocks no later work."


@dataclass
class Listing:
    request: ChangesetRequest
    checker: ClaimChecker
    coverage: Sequence[CoverageRow]
    landed: Iterable[Entry] = ()
    made: Collection[str] = ()
    """The ids of the findings that seats have made in this review."""
    _gone: list[Finding] = field(default_factory=list)

    def note_silence(self, read: Sequence[CoverageRow]) -> None:
        """Record what it shows that nobody made a finding again. `read` is what seats just read."""
        ledger = self.checker.ledger
        for found in ledger.states():
            finding = found.finding
            if finding.id in self.made:
                continue
            if self._analyser_passes(found, read):
                ruling = Ruling(verifier=finding.seats[0], status="refuted", reason=PASSES)
                grounds = Grounds(files={finding.file: ledger.content.blob(finding.file)})
                ledger.add(ledger.ruling(finding, "analyser", ruling, final=True, grounds=grounds))
            elif self._is_gone(found):
                self._gone.append(self._resolved(finding).but(reason=GONE))
                ledger.apply(finding, gone=True)
            ledger.apply(finding)

    def filled(self, result: Result) -> Result:
        ledger = self.checker.ledger
        findings, earlier = [], [*self._gone, *self._landed()]
        known = {name for name, own in ledger.entries.items() if any(map(self._is_earlier, own))}
        first = not (known or self.request.reviewed_before)
        for found in (found for found in ledger.states() if not found.gone):
            name, finding = found.finding.id, self.checker.finding(found.finding.id)
            looked = name in self.made or finding.file in self._reviewed
            finding = finding.but(history="still_open" if looked else "not_reexamined")
            rulings = [entry for entry in ledger.entries[name] if isinstance(entry, Ruled)]
            ruled = bool(rulings) and rulings[-1].run == ledger.run
            outdated = len(rulings) == 1 and not ledger.claimed_here(name)
            if name not in known:
                findings.append(finding.but(history=None if first else "new"))
            elif name in self.made or blocks(finding, ledger.fail_on):
                findings.append(finding)
            elif not finding.stands and gate.is_private(ledger.entries[name]):
                continue  # It came from other work, and this pull request never had it.
            elif ruled and not finding.stands and (found.confirmed or outdated):
                # It was no false alarm, so it keeps the status that it had.
                was = "confirmed" if found.confirmed else "unverified"
                earlier.append(self._resolved(finding).but(status=was))
            elif ruled or (finding.stands and self.request.second_look):
                findings.append(finding)
            elif finding.stands:
                earlier.append(finding.but(history="not_reexamined"))
        return result.but(findings=tuple(rank(findings)), earlier=tuple(rank(earlier)))

    def _is_earlier(self, entry: Entry) -> bool:
        """Whether it is from another run, or from an earlier round of this one."""
        ledger = self.checker.ledger
        elsewhere = isinstance(entry, Sighted) and entry.at.tree != ledger.content.id
        return elsewhere or entry.run != ledger.run

    def _resolved(self, finding: Finding) -> Finding:
        """If its line is gone, a guess at its new place would point at sound code."""
        ledger = self.checker.ledger
        finder, made = ledger.content.finder, as_made(ledger.entries[finding.id])
        if made.anchored and not finder.same_line(made).anchored:
            was = finder.as_it_was(made)
            finding = finding.but(**was.spot, claims=was.claims, diff=())
        return finding.but(history="resolved")

    def _landed(self) -> Iterator[Finding]:
        ledger = self.checker.ledger
        for name, entries in by_finding(self.landed).items():
            if name not in ledger.entries:
                finding = ledger.content.finder.likeliest(
                    [*last_states(entries).values()][-1].finding
                )
                yield finding.but(history="not_reexamined", reason=LANDED)

    def _analyser_passes(self, found: State, read: Sequence[CoverageRow]) -> bool:
        """An analyser's silence is evidence: it ran on the edited code, and it is not erratic."""
        finding, ledger = found.finding, self.checker.ledger
        analysers = {seat.name for seat in self.checker.seats if seat.agent.kind == "analyser"}
        waits = any(need.step is Step.VERIFIER and not need.about for need in found.needs)
        if not (waits and set(finding.seats) <= analysers) or ledger.claimed_here(finding.id):
            return False
        made, content = as_made(ledger.entries[finding.id]), ledger.content
        there = bool(content.places.find(finding.file, made.code))
        if not there and content.added[line_mark(made.code)]:
            return False  # Its line has moved to a file that this review leaves out.
        ran = any(row.path == finding.file and set(finding.seats) <= set(row.seats) for row in read)
        # An analyser speaks only of the lines that it is given.
        return (ran and (self.request.change.whole or not there)) or self._has_left(finding)

    def _is_gone(self, found: State) -> bool:
        """Only for what never blocked, which is not worth a verifier."""
        finding, ledger = found.finding, self.checker.ledger
        if found.gone or found.confirmed or not finding.stands or blocks(finding, ledger.fail_on):
            return False
        was, now = as_made(ledger.entries[finding.id]), finding.anchored and finding.excerpt
        edited = was.anchored > finding.anchored or bool(
            was.excerpt and now and was.excerpt.lines != now.lines
        )
        return edited and (finding.file in self._reviewed or self._has_left(finding))

    def _has_left(self, finding: Finding) -> bool:
        content = self.checker.ledger.content
        # Where the target branch is unknown, a narrow review cannot tell what the work has changed.
        known = self.request.change.whole or bool(content.lineage.history)
        return not content.blob(finding.file) or (known and not content.is_edited(finding.file))

    @cached_property
    def _reviewed(self) -> set[str]:
        return {row.path for row in self.coverage if row.state == "reviewed"}
