"""A page's findings, and the ways to narrow them down."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, get_args

from moot.reports.views.findings import STILL_OPEN, current, is_old
from moot_orchestrator.findings.revisions import rounds_of
from moot_orchestrator.records import Severity
from moot_orchestrator.results import Finding, Report, Status

FACETS = ("file", "severity", "status", "model")
NO_FILE = "(no file)"
ORDER = (*get_args(Severity), "standing", "new", "still open", "old", "proved", *get_args(Status))


@dataclass(frozen=True)
class Wanted:
    """An empty value filters nothing."""

    search: str = ""
    """Words that must all occur in the finding, in any letter case."""
    file: str = ""
    severity: str = ""
    status: str = ""
    model: str = ""

    @property
    def given(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}


class Entry(NamedTuple):
    finding: Finding
    round: int
    """0 for the findings that the verdict is about; else the round that made it."""
    facets: dict[str, tuple[str, ...]]

    @property
    def anchor(self) -> str:
        return f"finding-{self.finding.id}" + (f"-round-{self.round}" if self.round else "")

    @property
    def stands(self) -> bool:
        return "standing" in self.facets["status"]

    @property
    def old(self) -> bool:
        return "old" in self.facets["status"]


def entries(report: Report) -> list[Entry]:
    """The report's findings, then those of the rounds that reviewed other content."""
    models = {seat.name: seat.model or seat.agent for seat in report.seats}
    reviews = [(0, tuple(current(report)))] + [
        (number, review.findings)
        for number, review in enumerate(rounds_of(report) if revises(report) else (), 1)
        if review.target.digest != report.target.digest
    ]
    return [Entry(f, number, _facets(f, models)) for number, found in reviews for f in found]


def revises(report: Report) -> bool:
    """A flow of the user's own may mean something else by the keys of its outcome."""
    return report.flow in ("plan", "fix")


def matching(listed: Sequence[Entry], wanted: Wanted, but_for: str = "") -> list[Entry]:
    chosen = {name: wanted.given[name] for name in wanted.given.keys() - {"search", but_for}}
    words = wanted.search.casefold().split()
    return [
        entry
        for entry in listed
        if all(value in entry.facets[name] for name, value in chosen.items())
        and (not words or _has_words(entry.finding, words))
    ]


def choices(listed: Sequence[Entry], wanted: Wanted) -> dict[str, dict[str, int]]:
    """For each facet, its values, with how many findings each leaves beside the other filters."""
    found = {}
    for name in FACETS:
        counts = Counter(v for entry in matching(listed, wanted, name) for v in entry.facets[name])
        values = sorted({*counts, getattr(wanted, name)} - {""}, key=_position)
        found[name] = {value: counts[value] for value in values}
    return found


def _position(value: str) -> tuple[int, str]:
    return ORDER.index(value) if value in ORDER else len(ORDER), value


def _facets(finding: Finding, models: dict[str, str]) -> dict[str, tuple[str, ...]]:
    old = is_old(finding)
    standing = finding.stands and not old
    also = {
        "standing": standing,
        "new": standing and finding.history == "new",
        "still open": standing and finding.history in STILL_OPEN,
        "old": old,
        "proved": finding.proved,
    }
    return {
        "file": (finding.file or NO_FILE,),
        "severity": (finding.severity,),
        "status": (finding.status, *(word for word, holds in also.items() if holds)),
        "model": tuple(dict.fromkeys(models.get(seat, seat) for seat in finding.seats)),
    }


def _has_words(finding: Finding, words: Sequence[str]) -> bool:
    text = " ".join(_texts(finding)).casefold()
    return all(word in text for word in words)


def _texts(finding: Finding) -> Iterator[str]:
    yield from (finding.id, *finding.aliases, finding.place, finding.claim)
    yield from (finding.reason, finding.dismissed_by)
    for claim in finding.claims:
        yield from (claim.seat, claim.claim, claim.failure, claim.fix)
    for ruling in finding.rulings:
        yield from (ruling.reason, ruling.evidence, ruling.void)
