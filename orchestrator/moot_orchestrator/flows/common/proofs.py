"""Running the script that an agent hands in, and what its runs show.

A finding is proved if the script fails or hangs on the change, and passes on the base or with the
patch. Each tree is run twice, the second time after all first runs have ended. So every failure
is also seen after a pass, and the clock proves nothing.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from moot_orchestrator.engine.api import Asked, run_script, snapshot
from moot_orchestrator.records import ScriptRun
from moot_orchestrator.results import Proof, ProofRun

OUTPUT_CHARS = 4000
CANNOT_START = (126, 127)
_FAILED_TEST = re.compile(r"(?m)^\W*(?:FAIL|ERROR|not ok|[✕✖✗×●]).*|^.*\bFAILED\b.*")  # noqa: RUF001

Outcome = Literal["passed", "failed", "unclear"]
Run = Asked[ScriptRun]


class Attempt(NamedTuple):
    """A script for one finding, with the patch that is to make it pass."""

    key: str
    script: str
    patch: str = ""


def prove(attempts: Sequence[Attempt], patch: str = "") -> list[tuple[Proof, str | None]]:
    """Each proof, and its patch if that passed. `patch` leads from the snapshot to the content."""
    asked = [_Runs(attempt, patch) for attempt in attempts]
    for runs in asked:
        runs.repeat()
    return [runs.judged() for runs in asked]


def run_again(scripts: Mapping[str, str], patch: str = "") -> list[Run]:
    """Run these scripts, by their keys, on the present content. One that passes is run twice."""
    first = [run_script(script, key=key, patch=patch) for key, script in scripts.items()]
    return [
        run_script(script, key=f"{key}/again", patch=patch) if outcome(step) == "passed" else step
        for (key, script), step in zip(scripts.items(), first, strict=True)
    ]


def result(step: Run, may_hang: bool = False) -> ProofRun | None:
    """None unless the script came to its own end, on the right code."""
    endings = ("exited", "timed_out") if may_hang else ("exited",)
    return (
        _shown(step)
        if step.reply and step.reply.ended in endings and not step.reply.doubt
        else None
    )


def outcome(step: Run, may_hang: bool = False) -> Outcome:
    if step.reply is None or why_unclear(step, may_hang):
        return "unclear"
    return "failed" if step.reply.code else "passed"


def why_unclear(step: Run, may_hang: bool = False) -> str:
    """Why a run is neither a pass nor a failure; empty if it is one of them."""
    if step.reply is None:
        return f"it could not be run: {step.step.detail.rstrip('.')}"
    if step.reply.doubt:
        return f"its run is no evidence: {step.reply.doubt.rstrip('.')}"
    if step.reply.ended == "flooded":
        return "it printed too much"
    if step.reply.ended == "timed_out":
        return "" if may_hang else "it ran out of time"
    return "a command in it could not start" if step.reply.code in CANNOT_START else ""


def with_tests(proof: Proof, before: Run, after: Run) -> Proof:
    """With what the project's tests say of its patch. They ran without it, and with it."""
    old, new = result(before), result(after, may_hang=True)
    if not (old and new) or outcome(before) == "unclear":
        return proof.but(tests="unknown")
    if not new.code:
        return proof.but(tests="pass")
    # Where some failed before, only their names can tell whether another has joined them.
    was, now = (_failed_tests(run.reply.output if run.reply else "") for run in (before, after))
    if not old.code or (was and now - was):
        return proof.but(tests="broken", tests_run=new)
    return proof.but(tests="unknown")


def _failed_tests(output: str) -> set[str]:
    """Without the reasons, counts and times that follow their names."""
    lines = (re.split(r"(?<!\d) - |\(\d", line)[0] for line in _FAILED_TEST.findall(output))
    return {re.sub(r"(?<![\w\[])[\d.]+m?s?", "", line).strip() for line in lines}


class _Tree:
    """The runs of a script on one tree."""

    def __init__(self, ask: Callable[[int], Run]) -> None:
        self._ask, self.runs = ask, [ask(1)]

    def repeat(self) -> None:
        if self.outcome != "unclear":
            self.runs.append(self._ask(2))

    @property
    def outcome(self) -> Outcome:
        outcomes = {outcome(run, may_hang=True) for run in self.runs}
        return outcomes.pop() if len(outcomes) == 1 else "unclear"

    @property
    def problem(self) -> str:
        whys = (why_unclear(run, may_hang=True) for run in self.runs)
        flaky = "it does not give the same result twice" if self.outcome == "unclear" else ""
        return next(filter(None, whys), flaky)

    @property
    def lacked(self) -> set[str]:
        return {what for run in self.runs if run.reply for what in run.reply.lacked}

    @property
    def shown(self) -> ProofRun | None:
        """A run that shows nothing must not pass for one that failed, or that passed."""
        run = _shown(self.runs[0])
        return run and run.but(counts=self.outcome != "unclear")

    @property
    def ran(self) -> bool:
        """False where no other script would fare better. A patch that does not fit is invalid."""
        return all(
            not run.reply.doubt or bool(run.reply.lacked)
            if run.reply
            else run.step.failure == "invalid"
            for run in self.runs
        )


class _Runs:
    """The runs of one attempt, asked side by side."""

    def __init__(self, attempt: Attempt, patch: str) -> None:
        key, script = attempt.key, attempt.script
        self._attempt, self._patch = attempt, patch
        mend = attempt.patch.removesuffix("\n") + "\n"
        self._change = _Tree(lambda n: run_script(script, key=f"{key}/change-{n}", patch=patch))
        self._base = _Tree(lambda n: run_script(script, key=f"{key}/base-{n}", base=True))
        # An agent's patch cannot be laid over an author's, so a revision is proved by the base.
        self._patched = None
        if attempt.patch and not patch:
            self._patched = _Tree(
                lambda n: run_script(script, key=f"{key}/patched-{n}", patch=mend)
            )
        self._others = [tree for tree in (self._base, self._patched) if tree]

    def repeat(self) -> None:
        """Reading the outcomes waits for the first runs."""
        passes = "passed" in [tree.outcome for tree in self._others]
        if self._change.outcome == "passed":
            self._change.repeat()
        elif self._change.outcome == "failed" and passes:
            for tree in (self._change, *self._others):
                tree.repeat()

    def judged(self) -> tuple[Proof, str | None]:
        tree, problem, patched = snapshot(), self._problem(), self._patched
        unproved = (
            []
            if self._change.outcome != "failed"
            else [t for t in self._others if not t.runs[-1].reply]
        )
        proof = Proof(
            script=self._attempt.script,
            change=self._change.shown,
            base=self._base.shown,
            patched=patched.shown if patched else None,
            tree=tree.patched(self._patch).id if tree else "",
            problem=problem,
            ran=not problem or all(each.ran for each in (self._change, *unproved)),
        )
        if problem or not patched:
            return proof, None
        if patched.outcome == "passed":
            return proof, patched.runs[0].step.patch or self._attempt.patch
        return proof.but(patch_problem=patched.problem or "it still fails"), None

    def _problem(self) -> str:
        if self._change.problem:
            return f"on the change, {self._change.problem}"
        if self._change.outcome == "passed":
            return "it passes on the change"
        if passing := [tree for tree in self._others if tree.outcome == "passed"]:
            # What the runs that passed did not ask for may be why it failed.
            lacked = " and ".join(sorted(self._change.lacked.difference(passing[0].lacked)))
            return lacked and f"only on the change it needed {lacked}, which this sandbox lacks"
        others = zip(("on the base", "with the patch"), self._others, strict=False)
        return "; ".join(f"{where}, {tree.problem or 'it fails too'}" for where, tree in others)


def _shown(step: Run) -> ProofRun | None:
    if step.reply is None:
        return None
    output = step.reply.output
    if len(output) > OUTPUT_CHARS:
        output = f"[only the end is kept]\n{output[-OUTPUT_CHARS:]}"
    return ProofRun(code=step.reply.code, output=output, hung=step.reply.ended == "timed_out")
