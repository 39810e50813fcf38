"""What each seat, model, repository or user found over past runs, and what it took."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from moot.clients.base import Client, read_reports
from moot.reports.views.findings import is_old
from moot.reports.views.listing import revises
from moot_orchestrator.findings.revisions import rounds_of
from moot_orchestrator.records import Record, Run, Usage
from moot_orchestrator.results import Finding, Report, Status

Grouping = Literal["seat", "model", "repository", "user"]
LABELS: dict[Grouping, tuple[str, ...]] = {
    "seat": ("seat", "model"),
    "model": ("model",),
    "repository": ("repository",),
    "user": ("user",),
}
"""The fields of a score that name its row."""
PING_TITLE = "moot doctor --ping"
FIRST_LIST = 250
STATS_RUNS = 200


class Score(Record):
    """One row. Each of its findings is either alone, shared, old, refuted or dismissed."""

    seat: str = ""
    model: str = ""
    """The agent's name, where it has no model."""
    repository: str = ""
    user: str = ""
    alone: int = 0
    """Findings that stand, and that no other model made in the same run."""
    unique: int = 0
    """Those of `alone` that no other seat made either."""
    shared: int = 0
    old: int = 0
    """Findings that stand, but that the base has too."""
    refuted: int = 0
    dismissed: int = 0
    runs: int = 0
    steps: int = 0
    reused: int = 0
    failed: int = 0
    stopped: int = 0
    """Steps that a person or a budget ended, which is no fault of their agent."""
    seconds: float = 0.0
    usage: Usage = Usage()


class _Sitter(NamedTuple):
    seat: str
    model: str
    repository: str
    user: str

    def row(self, by: Grouping) -> tuple[str, ...]:
        # Forges ignore the case of a repository's name, so its clones can differ in that.
        return (
            (self.repository.casefold(),)
            if by == "repository"
            else tuple(getattr(self, label) for label in LABELS[by])
        )


class _Sighting(NamedTuple):
    """A finding in one run."""

    created: float
    finished: bool
    id: str
    status: Status | Literal["old"]
    known: bool
    """Whether an earlier review handed it on."""
    claims: list[tuple[int, _Sitter]]
    """A hash of each claim's words, and who had that claim's seat in this run."""


def recent(client: Client, limit: int, since: float = 0) -> list[Run]:
    """The latest runs that count, newest first."""
    # Only a store knows where a page ends, so a longer list is asked for instead of the next page.
    size = min(limit, FIRST_LIST)
    while True:
        listed = client.runs(size)
        runs: list[Run] = [run for run in listed if run.created >= since and _counts(run)]
        if len(runs) >= limit or len(listed) < size or listed[-1].created < since:
            return runs[:limit]
        size *= 4


def reports_of(client: Client, runs: Iterable[Run]) -> Iterator[Report]:
    return read_reports(client, filter(_counts, runs))


def _counts(run: Run) -> bool:
    """Evaluations and pings cost real money, but nobody acts on what they find."""
    # A ping is told by its title, which those of earlier versions have too.
    return not run.evaluation and (run.title, run.repository) != (PING_TITLE, "")


def scorecard(reports: Iterable[Report], by: Grouping = "seat") -> list[Score]:
    """Most findings made alone first. Reports may come in any order, and none is kept."""
    scores: dict[tuple[str, ...], Score] = {}
    sightings: list[_Sighting] = []
    same: dict[str, str] = {}
    for report in reports:
        if report.state == "planned":
            continue
        sitters = _add_work(scores, report, by)
        for finding in _made_in(report):
            for alias in finding.aliases:
                same[_root(same, alias)] = _root(same, finding.id)
            claims = [(hash(c.claim), sitters[c.seat]) for c in finding.claims if c.seat in sitters]
            known = finding.history in ("still_open", "not_reexamined")
            finished = report.state == "finished"
            status: Status | Literal["old"] = "old" if is_old(finding) else finding.status
            sightings.append(_Sighting(report.created, finished, finding.id, status, known, claims))
    for row, counts in _count(sightings, same, by).items():
        scores[row] = scores[row].but(**counts)
    order = sorted(scores, key=lambda row: (-scores[row].alone, -scores[row].shared, row))
    return [scores[row] for row in order]


def _made_in(report: Report) -> Iterable[Finding]:
    """As its own round left each. A report lists only the revision's, once that is applied."""
    rounds = rounds_of(report) if revises(report) else []
    made = {finding.id: finding for review in reversed(rounds) for finding in review.findings}
    return made.values() if rounds else report.findings


def _add_work(
    scores: dict[tuple[str, ...], Score], report: Report, by: Grouping
) -> dict[str, _Sitter]:
    """Returns who had each seat: where a spare took it over, the agent that answered."""
    sitters: dict[str, _Sitter] = {}
    sat = set()
    for step in report.steps:
        if step.role == "proof":  # Moot runs those itself.
            continue
        sitter = _Sitter(step.seat, step.model or step.agent, report.repository, report.user)
        if step.state == "done" or step.seat not in sitters:
            sitters[step.seat] = sitter
        row = sitter.row(by)
        score = scores.get(row) or Score(**{name: getattr(sitter, name) for name in LABELS[by]})
        stopped = step.failure in ("stopped", "budget")
        scores[row] = score.but(
            runs=score.runs + (row not in sat),
            steps=score.steps + 1,
            reused=score.reused + step.cached,
            failed=score.failed + (step.state == "failed" and not stopped),
            stopped=score.stopped + stopped,
            seconds=round(score.seconds + (0 if step.cached else step.seconds), 3),
            usage=score.usage + step.usage,
        )
        sat.add(row)
    return sitters


def _root(same: dict[str, str], known_as: str) -> str:
    """One id for all that a finding has had."""
    while same.get(known_as, known_as) != known_as:
        known_as = same[known_as]
    return known_as


def _count(
    sightings: list[_Sighting], same: dict[str, str], by: Grouping
) -> dict[tuple[str, ...], Counter[str]]:
    # A run that did not finish may hold findings that its verifiers never reached.
    by_recency = sorted(sightings, key=lambda s: (s.finished, s.created))
    latest = {_root(same, sighting.id): sighting.status for sighting in by_recency}
    makers: dict[tuple[str, str, int], str] = {}
    company: dict[tuple[str, tuple[str, ...]], set[str]] = defaultdict(set)
    for sighting in sorted(sightings):
        finding = _root(same, sighting.id)
        finders = set()
        for words, sitter in sighting.claims:
            # A claim that was handed on is not the work of whichever model has its seat now.
            claim = (finding, sitter.seat, words)
            if not (sighting.known and claim in makers):
                makers[claim] = sitter.model
            finders.add(sitter._replace(model=makers[claim]))
        others = {"seat"} if len(finders) > 1 else set()
        if len({finder.model for finder in finders}) > 1:
            others.add("model")
        for finder in finders:
            company[finding, finder.row(by)] |= others
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for (finding, row), others in company.items():
        if latest[finding] in ("old", "refuted", "dismissed"):
            counts[row][latest[finding]] += 1
        else:
            counts[row]["shared" if "model" in others else "alone"] += 1
            counts[row]["unique"] += not others
    return counts
