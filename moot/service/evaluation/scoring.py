"""From finished trials to the scores of a panel and of its subsets, and comparing two panels."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from moot.reports.scorecard import (
    CONFIDENCE,
    Benchmark,
    CaseScore,
    Comparison,
    Cost,
    DefectScore,
    FindingScore,
    Outcome,
    PanelScore,
    ProvedCases,
    Share,
    Subset,
    Verification,
)
from moot.service.evaluation import martian
from moot.service.evaluation.trials import Trial, blind, place_of
from moot_orchestrator.findings.verdict import can_block, reaches
from moot_orchestrator.flows.match.options import BlindClaim
from moot_orchestrator.records import Usage
from moot_orchestrator.results import Claim, Finding, Gate, Report, StepRow

Members = frozenset[str]
Ways = frozenset[Members]
"""Each set of members that would have blocked by itself."""
CANDIDATES = 2**12
"""The search for the cheapest subset keeps so many, and so is exact for up to 12 members."""


def score_panel(name: str, trials: Sequence[Trial]) -> PanelScore:
    cases = [score_case(trial) for trial in trials]
    scored = [case for case in cases if not case.problem]
    caught = _recall(scored)
    usage = sum((case.usage for case in scored), Usage())
    seconds = sum(case.seconds for case in scored)
    split = Split([trial for trial in trials if not trial.problem])
    sources = dict.fromkeys(case.source for case in cases if case.defects)
    profiles = _profiles(trials, cases)
    return PanelScore(
        name=name,
        caught=caught,
        false_alarms=Share.of(case.false_alarm for case in scored if not case.defects),
        by_source={s: _recall([case for case in scored if case.source == s]) for s in sources},
        proved=Share.of(f.proved for case in scored for f in case.findings if f.blocks),
        incomplete=len(cases) - len(scored),
        usage=sum((case.usage for case in cases), Usage()),
        per_review=mean_cost(usage, len(scored)) if scored else None,
        per_defect_caught=mean_cost(usage, caught.count) if caught.count else None,
        seconds_per_review=round(seconds / len(scored), 2) if scored else None,
        seconds_per_defect_caught=round(seconds / caught.count, 2) if caught.count else None,
        verification=_verification(scored),
        members=split.kind,
        alone=tuple(split.subset({member}) for member in split.members),
        cheapest=split.cheapest(),
        proved_cases=_proved_cases([case for case in cases if case.source == "proved"]),
        martian=profiles.get(martian.MAIN_PROFILE) or profiles.get("all"),
        martian_profiles=profiles,
        cases=tuple(cases),
    )


def compare(panels: Sequence[PanelScore]) -> Iterator[Comparison]:
    """The unit is the case, since one review finds or misses a change's defects together."""
    pairs = list(itertools.combinations(panels, 2))
    for first, second in pairs:
        for controls in (False, True):
            cases = zip(first.cases, second.cases, strict=True)
            both = [(a, b) for a, b in cases if controls == (not a.defects)]
            if not both:
                continue
            leads = [
                (a.caught - a.false_alarm) - (b.caught - b.false_alarm)
                for a, b in both
                if not (a.problem or b.problem)
            ]
            wins = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
            # Among many pairs, one would differ by chance.
            p_value = min(sign_test(*wins) * len(pairs), 1)
            leader = first.name if wins[0] > wins[1] else second.name
            yield Comparison(
                panels=(first.name, second.name),
                measure="false_alarms" if controls else "recall",
                cases=len(leads),
                wins=wins,
                p_value=p_value,
                better=leader if p_value < 1 - CONFIDENCE else None,
            )


def sign_test(wins: int, losses: int) -> float:
    """The chance of a split at least this uneven, either way, between equal panels."""
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(2 * tail / (1 << (wins + losses)), 1)


def working_seconds(steps: Iterable[StepRow]) -> float:
    """The time in which any step ran. It leaves out queues, and the pause before a resume."""
    total = end = 0.0
    for start, seconds in sorted((step.started, step.seconds) for step in steps if step.started):
        total += max(start + seconds - max(start, end), 0)
        end = max(end, start + seconds)
    return round(total, 2)


def score_case(trial: Trial) -> CaseScore:
    case, report, match = trial.case, trial.review.report, trial.match and trial.match.report
    gate = (report and report.gate) or Gate()
    findings = report.findings if report else ()
    rows = {finding.id: _score_finding(finding, gate) for finding in findings}
    defects = []
    for defect, claims in zip(case.defects, trial.matches(), strict=True):
        ids = tuple(finding.id for finding in findings if _describes(finding, claims))
        defects.append(
            DefectScore(
                description=defect.description,
                place=place_of(defect),
                outcome="unscored" if trial.problem else _outcome([rows[id] for id in ids]),
                findings=ids,
            )
        )
    return CaseScore(
        case=case.id,
        source=case.source,
        title=case.title,
        run=report.run if report else None,
        match_run=match.run if match else None,
        verdict=report.verdict if report else None,
        problem=trial.problem,
        defects=tuple(defects),
        findings=tuple(rows.values()),
        usage=trial.review.usage,
        seconds=working_seconds(report.steps if report else ()),
    )


def _describes(finding: Finding, claims: set[BlindClaim]) -> bool:
    return any(blind(claim) in claims for claim in finding.claims)


def _score_finding(finding: Finding, gate: Gate) -> FindingScore:
    return FindingScore(
        **finding.model_dump(include={"id", "claim", "severity", "status", "proved", "origin"}),
        place=finding.place,
        claimed_to_block=any(reaches(claim.severity, gate.fail_on) for claim in finding.claims),
        blocks=blocks(finding, gate),
    )


def _outcome(findings: Sequence[FindingScore]) -> Outcome:
    if any(finding.blocks for finding in findings):
        return "caught"
    if any(finding.claimed_to_block for finding in findings):
        return "lost"
    return "reported" if findings else "missed"


def _recall(cases: Sequence[CaseScore]) -> Share:
    return Share.of(defect.outcome == "caught" for case in cases for defect in case.defects)


def _verification(cases: Sequence[CaseScore]) -> Verification:
    removed, lost, alarms = list[bool](), list[bool](), list[bool]()
    for case in cases:
        claimed = {finding.id: finding for finding in case.findings if finding.claimed_to_block}
        true = case.matched
        removed += [not finding.blocks for id, finding in claimed.items() if id not in true]
        lost += [d.outcome == "lost" for d in case.defects if claimed.keys() & set(d.findings)]
        alarms += [] if case.defects else [bool(claimed)]
    return Verification(
        false_removed=Share.of(removed),
        true_lost=Share.of(lost),
        false_alarms_before=Share.of(alarms),
    )


def _proved_cases(cases: Sequence[CaseScore]) -> ProvedCases | None:
    if not cases:
        return None
    scored = [case for case in cases if not case.problem]
    return ProvedCases(
        caught=_recall(scored),
        true_lost=_verification(scored).true_lost,
        incomplete=len(cases) - len(scored),
    )


def _profiles(trials: Sequence[Trial], cases: Sequence[CaseScore]) -> dict[str, Benchmark]:
    golden = [
        (trial.case, case)
        for trial, case in zip(trials, cases, strict=True)
        if isinstance(trial.case, martian.GoldenCase) and not case.problem
    ]
    names = [*martian.PROFILES] if any(any(known.categories) for known, _ in golden) else ["all"]
    return {name: _benchmark(golden, name) for name in names} if golden else {}


def _benchmark(cases: Sequence[tuple[martian.GoldenCase, CaseScore]], profile: str) -> Benchmark:
    """Martian's count: a golden comment is found or missed, and a finding of none is false.

    So a duplicate counts neither way, and nor does a match with a comment outside the profile.
    """
    found, false = list[bool](), 0
    for known, case in cases:
        standing = {f.id for f in case.findings if f.status != "refuted" and f.origin != "old"}
        counted = itertools.compress(case.defects, known.counted(profile))
        found += [not standing.isdisjoint(defect.findings) for defect in counted]
        false += len(standing - case.matched)
    return Benchmark(
        true_positives=sum(found), false_positives=false, false_negatives=found.count(False)
    )


def blocks(finding: Finding, gate: Gate) -> bool:
    return finding.status != "refuted" and can_block(finding, gate)


def mean_cost(usage: Usage, count: int) -> Cost:
    usd = None if usage.cost_usd is None else round(usage.cost_usd / count, 6)
    return Cost(usd=usd, tokens=round(usage.tokens / count))


class Split:
    """What some of a panel's models would have caught and cost, from the whole panel's trials.

    Each catch, false alarm and step is put down to those who caused it.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        reports = [(trial, trial.review.report) for trial in trials if trial.review.report]
        models = {model for _, report in reports for model in _models(report).values()}
        self.kind: Literal["models", "seats"] = "models" if len(models) > 1 else "seats"
        self._reviews = len(reports)
        self._defects: list[Ways] = []
        self._controls: list[Ways] = []
        self._usage: dict[Members, Usage] = defaultdict(Usage)
        """By those whose presence causes it. The empty set has what any subset would pay."""
        members: set[str] = set()
        for trial, report in reports:
            names = _models(report)
            names = names if self.kind == "models" else {seat: seat for seat in names}
            members |= set(names.values())
            self._add(trial, report, names)
        self.members = sorted(members) if len(members) > 1 else []

    def subset(self, members: Collection[str]) -> Subset:
        def hit(cases: Sequence[Ways]) -> Share:
            return Share(count=sum(_has_one(members, ways) for ways in cases), total=len(cases))

        return Subset(
            members=tuple(sorted(members)),
            caught=hit(self._defects),
            false_alarms=hit(self._controls),
            per_review=mean_cost(self._spent(members), self._reviews),
        )

    def cheapest(self) -> Subset | None:
        """Of those that catch all that the panel did. By tokens, unless every model has a price."""
        priced = self._spent(self.members).cost_usd is not None
        prices = [(who, u.priced_usd if priced else 0, u.tokens) for who, u in self._usage.items()]

        def expense(cover: Members) -> tuple[float, int, int, list[str]]:
            paid = [(usd, tokens) for who, usd, tokens in prices if who & cover]
            dollars = round(sum(usd for usd, _ in paid), 9)
            return dollars, sum(tokens for _, tokens in paid), len(cover), sorted(cover)

        # Each of these has a member for every defect so far. The rarely found come first, as they
        # leave least choice.
        covers: set[Members] = {frozenset()}
        for ways in sorted(dict.fromkeys(filter(None, self._defects)), key=len):
            lacking = {cover for cover in covers if not _has_one(cover, ways)}
            covers = (covers - lacking) | {cover | way for cover in lacking for way in ways}
            if len(covers) > CANDIDATES:
                covers = set(heapq.nsmallest(CANDIDATES, covers, key=expense))
        return self.subset(min(covers, key=expense)) if self.members and any(covers) else None

    def _spent(self, members: Collection[str]) -> Usage:
        own = (usage for who, usage in self._usage.items() if not who or who & set(members))
        return sum(own, Usage())

    def _add(self, trial: Trial, report: Report, names: dict[str, str]) -> None:
        def makers(claims: Sequence[Claim]) -> Members:
            return frozenset(names.get(claim.seat, claim.seat) for claim in claims)

        def ways(claims: Sequence[tuple[Finding, Claim]]) -> Ways:
            # Only a finding of several seats gets a debate, so one that needed it needed them.
            return frozenset(
                makers(finding.claims if _needed_debate(finding) else [claim])
                for finding, claim in claims
            )

        gate = report.gate or Gate()
        blockers = [finding for finding in report.findings if blocks(finding, gate)]
        blocking = [(f, claim) for f in blockers for claim in _sufficient(f, gate)]
        for matched in trial.matches():
            own = [(f, claim) for f, claim in blocking if blind(claim) in matched]
            # A slight claim merged into a blocker counts for the panel, and so for its seat.
            merged = [(f, claim) for f in blockers for claim in f.claims if blind(claim) in matched]
            self._defects.append(ways(own or merged))
        if not trial.case.defects:
            self._controls.append(ways(blocking))
        finders = {finding.id: makers(finding.claims) for finding in report.findings}
        for step in report.steps:
            who = next((finders[part] for part in step.key.split("/") if part in finders), None)
            who = frozenset([names[step.seat]]) if step.seat in names else who
            self._usage[who or frozenset()] += step.usage


def _has_one(members: Collection[str], ways: Ways) -> bool:
    return any(way.issubset(members) for way in ways)


def _needed_debate(blocker: Finding) -> bool:
    return bool(blocker.rebuttals) and not blocker.proved


def _models(report: Report) -> dict[str, str]:
    """For each seat that sat: its model, or the name of an agent that has none."""
    asked = {step.seat for step in report.steps if step.role == "review"}
    return {seat.name: seat.model or seat.agent for seat in report.seats if seat.name in asked}


def _sufficient(blocker: Finding, gate: Gate) -> Sequence[Claim]:
    """The claims that would block alone. If none is rated so, it was the verifier who raised it."""
    severe = [claim for claim in blocker.claims if reaches(claim.severity, gate.fail_on)]
    return severe or blocker.claims
