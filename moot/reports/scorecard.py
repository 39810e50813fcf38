"""What an evaluation found, as records. Their JSON is the report of `moot eval run`."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Literal, Self

from pydantic import ConfigDict, Field, computed_field

from moot_orchestrator.records import Record, Severity, Usage, Verdict
from moot_orchestrator.results import Origin, Status

CONFIDENCE = 0.95
ScorecardFormat = Literal["text", "json", "markdown", "html"]

Outcome = Literal["caught", "lost", "reported", "missed", "unscored"]
"""`lost`: it was claimed as a blocker, and verification lifted that. `reported`: it was claimed,
but as too slight to block."""


class Share(Record):
    count: int = 0
    total: int = 0

    @classmethod
    def of(cls, answers: Iterable[bool]) -> Self:
        given = list(answers)
        return cls(count=sum(given), total=len(given))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rate(self) -> float | None:
        return self.count / self.total if self.total else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's, which holds for small samples and for rates of 0 and 1."""
        if not self.total:
            return None
        z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        middle = self.count + z * z / 2
        half = z * math.sqrt(self.count * (self.total - self.count) / self.total + z * z / 4)
        low, high = ((middle + side * half) / (self.total + z * z) for side in (-1, 1))
        return abs(round(low, 4)), round(high, 4)


class DefectScore(Record):
    description: str
    place: str
    outcome: Outcome
    findings: tuple[str, ...] = ()
    """The ids of those that describe it, whatever became of them."""


class FindingScore(Record):
    id: str
    place: str
    claim: str
    severity: Severity
    status: Status
    proved: bool
    origin: Origin | None = None
    claimed_to_block: bool
    blocks: bool


class CaseScore(Record):
    """One panel's review of one case."""

    case: str
    source: str
    title: str
    run: str | None
    match_run: str | None
    verdict: Verdict | None
    problem: str
    """Why it is in no rate. Empty if it was reviewed and judged in full."""
    defects: tuple[DefectScore, ...]
    findings: tuple[FindingScore, ...]
    usage: Usage
    seconds: float

    @property
    def caught(self) -> int:
        return sum(defect.outcome == "caught" for defect in self.defects)

    @property
    def matched(self) -> set[str]:
        """The ids of the findings that describe a known defect."""
        return {id for defect in self.defects for id in defect.findings}

    @property
    def false_alarm(self) -> bool:
        return not self.defects and any(finding.blocks for finding in self.findings)


class Cost(Record):
    """A mean."""

    usd: float | None
    tokens: int


class Verification(Record):
    """Of the findings that a seat rated severe enough to block."""

    false_removed: Share
    """Those that describe no known defect, and of them, those that no longer block."""
    true_lost: Share
    """The known defects that they describe, and of them, those that no longer block."""
    false_alarms_before: Share
    """The controls that would have been blocked with no verification."""


class Subset(Record):
    """Some of a panel's models, with the panel's own verifiers."""

    members: tuple[str, ...]
    caught: Share
    false_alarms: Share
    per_review: Cost


class Benchmark(Record):
    """Martian's counts, summed over the pull requests."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def precision(self) -> float:
        return self.true_positives / (self.true_positives + self.false_positives or 1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float:
        return self.true_positives / (self.true_positives + self.false_negatives or 1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def f2(self) -> float:
        return 5 * self.precision * self.recall / (4 * self.precision + self.recall or 1)


class ProvedCases(Record):
    """The scores on the cases whose cause was found by running a test."""

    caught: Share
    true_lost: Share
    incomplete: int


class CommentScore(Record):
    """What the verifiers made of a comment that people labelled."""

    finding: str
    place: str
    category: str
    correct: bool
    status: Status


class VerifierCase(Record):
    case: str
    run: str | None
    problem: str
    """Why it is in no rate, and so lists no comments."""
    comments: tuple[CommentScore, ...]


class Refutations(Record):
    wrong_refuted: Share
    correct_lost: Share


class VerifierScore(Refutations):
    """A panel's verifiers, on labelled comments in place of its seats' claims."""

    by_category: dict[str, Refutations]
    incomplete: int
    not_fetched: int
    """Of the incomplete cases."""
    usage: Usage
    """The panel's own `usage` leaves it out."""
    cases: tuple[VerifierCase, ...]


class PanelScore(Record):
    """But for `usage`, `incomplete` and `cases`, it counts only the cases without a problem."""

    name: str
    caught: Share
    false_alarms: Share
    by_source: dict[str, Share]
    proved: Share
    """Of the findings that block."""
    incomplete: int
    usage: Usage
    per_review: Cost | None
    per_defect_caught: Cost | None
    seconds_per_review: float | None
    seconds_per_defect_caught: float | None
    verification: Verification
    members: Literal["models", "seats"]
    """What `alone` and `cheapest` are made of. A panel on one model is split by its seats."""
    alone: tuple[Subset, ...]
    cheapest: Subset | None
    """Chosen on these same cases."""
    proved_cases: ProvedCases | None
    martian: Benchmark | None
    """By the profile `core`, or by `all` where the golden comments have no categories."""
    martian_profiles: dict[str, Benchmark]
    verifiers_alone: VerifierScore | None = None
    cases: tuple[CaseScore, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float | None:
        return self.caught.rate

    @computed_field  # type: ignore[prop-decorator]
    @property
    def false_alarm_rate(self) -> float | None:
        return self.false_alarms.rate


class Comparison(Record):
    """Two panels, on the cases that both completed."""

    panels: tuple[str, str]
    measure: Literal["recall", "false_alarms"]
    cases: int
    wins: tuple[int, int]
    """The cases on which each did better than the other."""
    p_value: float
    """Of an exact sign test, times the number of pairs of panels."""
    better: str | None
    """None if the sample cannot tell them apart."""


class Document(Record):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    format_version: Literal[1] = Field(default=1, alias="schema")
    cases: int
    defects: int
    controls: int
    judge: str | None


class Scorecard(Document):
    panels: tuple[PanelScore, ...]
    comparisons: tuple[Comparison, ...]
    judge_usage: Usage
    stopped: str = ""
    """Why some cases were not started, with the remedy."""
    dashboard: str | None = None
    """The address of the server that has the runs."""

    @property
    def exit_code(self) -> int:
        alone = (p.verifiers_alone.incomplete for p in self.panels if p.verifiers_alone)
        return 3 if any(panel.incomplete for panel in self.panels) or any(alone) else 0


class PanelEstimate(Record):
    name: str
    done: int
    """The reviews that are already paid for, which the other figures leave out."""
    reviews: int
    calls: int
    """Of their first rounds."""
    total_tokens: int
    total_cost_usd: float | None
    problems: tuple[str, ...]


class DryRun(Document):
    panels: tuple[PanelEstimate, ...]
    judge_calls: int
    judge_cost_usd: float | None
    measured: bool
    """Whether the totals go by earlier reviews in this repository, and not by a guess."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_cost_usd(self) -> float | None:
        parts = [*(panel.total_cost_usd for panel in self.panels), self.judge_cost_usd]
        return None if None in parts else round(sum(filter(None, parts)), 4)
