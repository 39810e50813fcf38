"""Running the script that a verifier hands in, and what its runs show.

A finding is proved if the script fails on the change twice, and passes twice on the base or with
the patch. Only a run that came to its own end, on the right code, counts either way.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from moot_orchestrator.engine.api import Asked, run_script, snapshot
from moot_orchestrator.records import NOT_RUN, ScriptRun
from moot_orchestrator.results import Proof, ProofRun

OUTPUT_CHARS = 4000
CANNOT_START = (126, 127)
MISSING_LIBRARY = re.compile(
    r"No module named |Cannot find (module|package) |\.h: No such file|no required module provides"
)

Outcome = Literal["passed", "failed", "unclear"]


class Attempt(NamedTuple):
    """A script for one finding, with the patch that is to make it pass."""

    key: str
    script: str
    patch: str = ""


def prove(attempts: Sequence[Attempt], patch: str = "") -> list[tuple[Proof, str | None]]:
    """Each proof, and its patch if that passed. `patch` leads from the snapshot to the content."""
    asked = [_Runs(attempt, patch) for attempt in attempts]
    repeats = [runs.repeat_pass() for runs in asked]
    return [runs.judged(repeat) for runs, repeat in zip(asked, repeats, strict=True)]


def run_again(scripts: Mapping[str, str], patch: str = "") -> list[Asked[ScriptRun]]:
    """Run these scripts, by their keys, on the present content. One that passes is run twice."""
    first = [run_script(script, key=key, patch=patch) for key, script in scripts.items()]
    return [
        run_script(script, key=f"{key}/again", patch=patch) if outcome(step) == "passed" else step
        for (key, script), step in zip(scripts.items(), first, strict=True)
    ]


def result(step: Asked[ScriptRun]) -> ProofRun | None:
    """None unless the script came to its own end, on the right code."""
    ended = step.reply and step.reply.ended == "exited" and not step.reply.doubt
    return _shown(step) if ended else None


def outcome(step: Asked[ScriptRun]) -> Outcome:
    if step.reply is None or why_unclear(step):
        return "unclear"
    return "failed" if step.reply.code else "passed"


def why_unclear(step: Asked[ScriptRun]) -> str:
    """Why a run is neither a pass nor a failure; empty if it is one of them."""
    if step.reply is None:
        return f"it could not be run: {step.step.detail.rstrip('.')}"
    if step.reply.doubt:
        return f"its run is no evidence: {step.reply.doubt.rstrip('.')}"
    if step.reply.ended != "exited":
        return "it ran out of time" if step.reply.ended == "timed_out" else "it printed too much"
    return "a command in it could not start" if step.reply.code in CANNOT_START else ""


def had_no_chance(proof: Proof) -> bool:
    """Whether a script that proved nothing might have, in a working environment."""
    if not proof.ran or proof.change is None or proof.change.code in CANNOT_START:
        return True
    if proof.change.code and MISSING_LIBRARY.search(proof.change.output):
        return True
    others = filter(None, (proof.base, proof.patched))
    return proof.change.code != 0 and any(run.code == NOT_RUN for run in others)


class _Runs:
    """The runs of one attempt, asked side by side."""

    def __init__(self, attempt: Attempt, patch: str) -> None:
        key, script = attempt.key, attempt.script
        self._attempt, self._key, self._patch = attempt, key, patch
        self._change = [run_script(script, key=f"{key}/change-{n}", patch=patch) for n in (1, 2)]
        self._base = run_script(script, key=f"{key}/base", base=True)
        # A verifier's patch cannot be laid over an author's, so a revision is proved by the base.
        tested = attempt.patch and not patch
        self._patched = self._run_patched("patched") if tested else None

    def repeat_pass(self) -> Asked[ScriptRun] | None:
        """A flaky script may pass once by chance, so the side that passed is run again."""
        if any(outcome(step) != "failed" for step in self._change):
            return None
        if self._patched and outcome(self._patched) == "passed":
            return self._run_patched("patched-2")
        if outcome(self._base) == "passed":
            return run_script(self._attempt.script, key=f"{self._key}/base-2", base=True)
        return None

    def judged(self, repeat: Asked[ScriptRun] | None) -> tuple[Proof, str | None]:
        tree, problem = snapshot(), self._problem(repeat)
        proof = Proof(
            script=self._attempt.script,
            change=_shown(self._change[0]),
            base=_shown(self._base),
            patched=_shown(self._patched) if self._patched else None,
            tree=tree.patched(self._patch).id if tree else "",
            problem=problem,
            ran=not problem or (self._ran(repeat) and not self._lacked(repeat)),
        )
        if problem or not self._patched:
            return proof, None
        if outcome(self._patched) == "passed":
            return proof, self._patched.step.patch or self._attempt.patch
        return proof.but(patch_problem=why_unclear(self._patched) or "it still fails"), None

    def _ran(self, repeat: Asked[ScriptRun] | None) -> bool:
        if not all(step.reply and not step.reply.doubt for step in self._change):
            return False
        # A patch that does not apply is "invalid", which is the verifier's fault and not Moot's.
        others = [step for step in (self._base, self._patched, repeat) if step]
        lost = any(step.reply is None and step.step.failure != "invalid" for step in others)
        return not (lost and all(outcome(step) == "failed" for step in self._change))

    def _problem(self, repeat: Asked[ScriptRun] | None) -> str:
        if why := next(filter(None, map(why_unclear, self._change)), ""):
            return f"on the change, {why}"
        outcomes = set(map(outcome, self._change))
        if outcomes == {"passed"}:
            return "it passes on the change"
        if repeat and repeat.reply is None:
            return f"the second time, {why_unclear(repeat)}"
        if len(outcomes) > 1 or (repeat and outcome(repeat) != "passed"):
            return "it does not give the same result twice"
        if lacked := self._lacked(repeat):
            return f"only on the change it needed {lacked}, which this sandbox lacks"
        if repeat:
            return ""
        others = [("on the base", self._base), ("with the patch", self._patched)]
        return "; ".join(
            f"{where}, {why_unclear(step) or 'it fails too'}" for where, step in others if step
        )

    def _lacked(self, passed: Asked[ScriptRun] | None) -> str:
        """What may be why it failed, since the run that passed did not ask for it."""
        if not (passed and passed.reply):
            return ""
        wanted = {what for step in self._change if step.reply for what in step.reply.lacked}
        return " and ".join(sorted(wanted.difference(passed.reply.lacked)))

    def _run_patched(self, name: str) -> Asked[ScriptRun]:
        attempt = self._attempt
        return run_script(
            attempt.script, key=f"{self._key}/{name}", patch=attempt.patch.removesuffix("\n") + "\n"
        )


def _shown(step: Asked[ScriptRun]) -> ProofRun | None:
    if step.reply is None:
        return None
    output = step.reply.output
    if len(output) > OUTPUT_CHARS:
        output = f"[only the end is kept]\n{output[-OUTPUT_CHARS:]}"
    return ProofRun(code=step.reply.code, output=output)
