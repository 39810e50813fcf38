"""What a flow returns, and the report that is made of it."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ConfigDict, Field

from moot_orchestrator.errors import NotFound
from moot_orchestrator.records import (
    INSTEAD,
    AnsweredPause,
    Effort,
    Failure,
    Pause,
    Record,
    Role,
    RunState,
    Seat,
    Severity,
    Step,
    Usage,
    Verdict,
)

Status = Literal["confirmed", "refuted", "unverified", "contested", "dismissed"]
Origin = Literal["regression", "new", "old"]
SeatState = Literal["delivered", "failed", "timed_out", "unconfigured", "skipped", "planned"]


class Claim(Record):
    """What one seat said."""

    seat: str
    file: str
    line: int
    severity: Severity
    claim: str
    failure: str = ""
    fix: str = ""
    quote: str = ""
    proof: str = Field(default="", exclude=True)
    patch: str = Field(default="", exclude=True)
    """The ledger keeps these two in an entry of their own."""


class Excerpt(Record):
    start: int
    lines: tuple[str, ...]


class DiffLine(Record):
    """A line of a change. An added one has no `old` number, and a removed one no `new` number."""

    old: int | None
    new: int | None
    text: str
    flagged: bool = False
    """Whether it is the line that a finding is about."""

    @property
    def sign(self) -> str:
        return "+" if self.old is None else "-" if self.new is None else " "


class Locator(Record):
    """What tells a line from those that read the same, wherever it moves."""

    scope: str
    """The definitions around it."""
    twin: str = ""
    """Which of several such lines in that scope it is, while that code stays as it is."""


class Place(Record):
    """A line of some content, with what it takes to find that line again."""

    file: str
    line: int
    anchored: bool = False
    """Whether the snapshot has this file and line."""
    excerpt: Excerpt | None = None
    position: Locator | None = None

    @property
    def spot(self) -> dict[str, Any]:
        """These fields alone, of a record that has more."""
        return {name: getattr(self, name) for name in Place.model_fields}

    @property
    def code(self) -> str:
        """The line's own text."""
        lines = enumerate(self.excerpt.lines, self.excerpt.start) if self.excerpt else ()
        return next((text.strip() for number, text in lines if number == self.line), "")


class Ruling(Record):
    """What one verifier said."""

    verifier: str
    status: Literal["confirmed", "refuted", "unverifiable"]
    reason: str
    evidence: str = ""
    severity: Severity | None = None
    """If it corrected the claimed one."""
    opened: tuple[str, ...] = ()
    """The files that it read, where that is known."""
    origin: Origin | None = None
    void: str = ""
    """Why the proof that it was shown does not show the claim."""


class Rebuttal(Record):
    seat: str
    stands: bool
    argument: str


def place(file: str, line: int) -> str:
    return f"{file}:{line}" if line else file


class ProofRun(Record):
    code: int
    output: str
    hung: bool = False
    """It was ended at its time limit."""
    counts: bool = True
    """False if it is neither a pass nor a failure, or if a second run did not bear it out."""


class Proof(Record):
    """An agent's script, and what Moot saw when it ran it. None stands for a run not made."""

    script: str
    change: ProofRun | None = None
    base: ProofRun | None = None
    patched: ProofRun | None = None
    tree: str = ""
    """The digest of the content on which it and its patch were tested."""
    problem: str = ""
    """Why it proves nothing; empty if it proves the finding."""
    patch_problem: str = ""
    """What came of the script with its patch, if that patch is not offered."""
    ran: bool = True
    """False if the fault was not the script's, as without a sandbox or a working set-up."""
    tests: Literal["pass", "broken", "unknown"] | None = None
    """What the patch does to the project's own tests. None if they were not run."""
    tests_run: ProofRun | None = None
    """Their run with a patch that breaks one."""

    @property
    def passes_on_change(self) -> bool:
        """Of a script that proves nothing, only this tells anything about the code."""
        return bool(self.change and self.change.counts and not self.change.code)


class Finding(Place):
    """Claims that describe one defect."""

    id: str
    severity: Severity
    claim: str
    status: Status = "unverified"
    reason: str = ""
    claims: tuple[Claim, ...]
    diff: tuple[DiffLine, ...] = ()
    """The change at its place, with removed lines. It is only shown: `excerpt` identifies."""
    rulings: tuple[Ruling, ...] = ()
    rebuttals: tuple[Rebuttal, ...] = ()
    history: Literal["new", "still_open", "resolved", "not_reexamined"] | None = None
    """Against the last review of the same branch, if there was one."""
    aliases: tuple[str, ...] = ()
    """The ids that the same defect had in runs of formats 1 and 2."""
    dismissed_by: str = ""
    baseline: dict[str, Any] | None = None
    """Only in reports of format 2: hashes of its code."""
    origin: Origin | None = None
    """An `old` one does not block. It takes a proof and verifiers."""
    proved: bool = False
    proof: Proof | None = None
    patch: str | None = None
    """A unified diff with which the proof passes."""

    @property
    def seats(self) -> list[str]:
        return list(dict.fromkeys(claim.seat for claim in self.claims))

    @property
    def place(self) -> str:
        return place(self.file, self.line)

    @property
    def stands(self) -> bool:
        return self.status not in ("refuted", "dismissed")

    @property
    def on_removed_code(self) -> bool:
        """Whether it is about a deleted file or removed lines, which only `diff` can show."""
        return bool(self.diff) and not self.anchored


class Dismissal(Record):
    finding: Finding
    reason: str
    user: str
    time: float
    role: Role | None = None
    """What its user could do in the repository. None if nobody vouched for that."""
    account: int = 0
    """Its user's id on the forge, if it came from there."""


class Override(Record):
    """Somebody's decision to let one commit of a pull request pass. It changes no verdict."""

    user: str
    reason: str
    commit: str
    time: float

    @property
    def sentence(self) -> str:
        return (
            f"The gate was overridden for {self.commit[:12]} by {self.user}, which clears no "
            f"finding: {self.reason}"
        )


class Target(Record):
    base: str | None = None
    digest: str = ""
    """The verdict holds for exactly this content."""
    head: str | None = None


class SeatRow(Record):
    name: str
    agent: str
    model: str | None = None
    sandbox: str | None = None
    effort: Effort | None = None
    state: SeatState
    detail: str = ""
    why: str = ""
    """Why it sat."""
    analyser: bool = False
    """Whether it is a static analyser, whose silence is no disagreement."""


def seat_row(seat: Seat, steps: Sequence[Step | None], why: str = "") -> SeatRow:
    """A seat that was to sit, by its steps. None stands for one that is only planned."""
    ended = [step for step in steps if step]
    failed = [step for step in ended if step.state != "done"]
    state: SeatState = "delivered" if ended else "planned"
    detail = "; ".join(dict.fromkeys(step.detail for step in failed or ended if step.detail))
    if seat.agent.problem:
        state, detail = "unconfigured", seat.agent.problem
    elif failed:
        state = "timed_out" if all(step.failure == "timed_out" for step in failed) else "failed"
        detail = f"{len(failed)} of {len(steps)} steps: {detail}" if len(steps) > 1 else detail
    sandboxes = [step.sandbox for step in ended if step.sandbox] or [seat.agent.sandbox]
    return SeatRow(
        name=seat.name,
        agent=ended[-1].agent if ended else seat.agent.name,
        model=ended[-1].model if ended else seat.agent.model,
        sandbox="none" if "none" in sandboxes else sandboxes[-1],
        effort=seat.effort,
        state=state,
        detail=detail,
        why=why,
        analyser=seat.agent.kind == "analyser",
    )


class CoverageRow(Record):
    path: str
    old_path: str | None = None
    state: Literal["reviewed", "skipped", "failed", "planned"]
    reason: str = ""
    added: int = 0
    removed: int = 0
    seats: tuple[str, ...] = ()
    """The seats that delivered on all of it. In a second look, on what was new in it."""
    runs: tuple[str, ...] = ()
    """In a second look: the earlier runs that were shown the lines which this one was not."""


class Gate(Record):
    """With the findings, all that a verdict is computed from."""

    fail_on: Severity = "major"
    gaps: tuple[str, ...] = ()
    """The work that was not done."""
    require_proof: bool = False


class Result(Record):
    """What a flow returns."""

    verdict: Verdict | None = None
    target: Target = Field(default_factory=Target)
    gate: Gate | None = None
    seats: tuple[SeatRow, ...] = ()
    findings: tuple[Finding, ...] = ()
    earlier: tuple[Finding, ...] = ()
    """The last review's findings that are resolved, or do not block and were not made again."""
    coverage: tuple[CoverageRow, ...] = ()
    notes: tuple[str, ...] = ()
    outcome: dict[str, Any] = Field(default_factory=dict)
    documents: dict[str, str] = Field(default_factory=dict)
    """Files for the run's folder, by relative path. The JSON report leaves them out."""


class StepRow(Record):
    key: str
    role: str
    seat: str
    state: Literal["planned", "queued", "running", "done", "failed"]
    attempts: int = 0
    cached: bool = False
    worker: str = ""
    started: float | None = None
    seconds: float = 0.0
    agent: str = ""
    model: str | None = None
    prompt_tokens: int = 0
    usage: Usage = Field(default_factory=Usage)
    failure: Failure | None = None
    detail: str = ""


class Estimate(Record):
    """A dry run's first round, before any tool call, retry or verifier; and the whole run."""

    calls: int
    input_tokens: int
    cost_usd: float | None
    total_tokens: int = 0
    total_cost_usd: float | None = None
    past_runs: int = 0
    """How many of the project's runs the totals go by. With none, they are a guess."""


class Report(Result):
    """A run's result, with its steps and usage."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    format_version: Literal[1] = Field(default=1, alias="schema")
    run: str
    flow: str
    title: str = ""
    user: str = ""
    repository: str = ""
    branch: str = ""
    pull_request: int | None = None
    url: str = ""
    """The pull request's page."""
    override: Override | None = None
    evaluation: str = ""
    created: float = 0.0
    seconds: float = 0.0
    state: RunState | Literal["planned"] = "finished"
    detail: str = ""
    pause: Pause | None = None
    answered: tuple[AnsweredPause, ...] = ()
    """The run's earlier questions, with who answered what. Format 1 did not record this."""
    steps: tuple[StepRow, ...] = ()
    usage: Usage = Field(default_factory=Usage)
    estimate: Estimate | None = None
    caveats: tuple[str, ...] = ()
    """What an approval does not cover: skipped source files, and seats that failed."""
    providers: tuple[str, ...] = ()
    """Who was sent the code in this run. In a dry run, who may be."""

    def named(self, prefix: str) -> list[Finding]:
        """The findings that have, or once had, an id that starts so."""
        start = prefix.strip().lower()
        return [finding for finding in self.findings if finding.id == start] or [
            finding
            for finding in (*self.findings, *self.earlier)
            if start and any(known.startswith(start) for known in (finding.id, *finding.aliases))
        ]

    def only(self, prefix: str) -> Finding:
        """The one finding that `named` gives."""
        found = self.named(prefix)
        if len(found) != 1:
            count = "Several findings start" if found else "No finding starts"
            raise NotFound(f"{count} with {prefix!r} in run {self.run}: `moot show {self.run}`.")
        return found[0]

    @property
    def has_failed_steps(self) -> bool:
        return bool(self.failed_steps)

    @property
    def failed_steps(self) -> list[StepRow]:
        """Those that resuming could add to. A prompt that was too long would be so again."""
        excused = (None,) if self.verdict == "INCOMPLETE" else (None, "too_long")
        # A script that cannot run, as for a patch that does not fit, could not on a resume either.
        steps = (s for s in self.steps if s.role != "proof" or self.verdict == "INCOMPLETE")
        # A resume keeps the answer of the agent that took a step over.
        done = (step.key for step in self.steps if step.state == "done")
        moved = {key.partition(INSTEAD)[0] for key in done if INSTEAD in key}
        return [
            step
            for step in steps
            if step.failure not in excused and step.key.partition(INSTEAD)[0] not in moved
        ]

    @property
    def exit_code(self) -> int:
        return {None: 0, "APPROVED": 0, "REVISE": 1, "SPLIT": 1, "INCOMPLETE": 3}[self.verdict]
