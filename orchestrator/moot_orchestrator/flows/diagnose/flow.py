"""Diagnose: seats each find a cause, review each other until they agree, then build and check."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.engine.api import Asked, StepFailed, ask, draft, pause, run_test, snapshot
from moot_orchestrator.findings.places import Places
from moot_orchestrator.findings.revisions import Revision
from moot_orchestrator.flows.common import guidance
from moot_orchestrator.flows.common.fields import Letter
from moot_orchestrator.flows.common.proofs import CANNOT_START
from moot_orchestrator.flows.common.roles import Roles, T
from moot_orchestrator.flows.common.rounds import Edits
from moot_orchestrator.flows.diagnose.options import DiagnoseOptions
from moot_orchestrator.flows.diagnose.outcome import (
    DiagnosisOutcome,
    Implementation,
    Opinion,
    Proposal,
)
from moot_orchestrator.flows.diagnose.replies import Critique, Diagnosis, PairCritique, PatchCheck
from moot_orchestrator.masking import mask
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import Record, ScriptRun, Seat, Verdict, digest
from moot_orchestrator.results import Result, Target

prompt = Prompts(__file__)
LABELS: tuple[Letter, ...] = get_args(Letter)
NO_SUCH_MODULE = re.compile(r"\A\S*python[\d.]*: No module named ")
"""What `python -m pytest` says without pytest. Its exit code is that of a failed test."""


class DiagnoseRequest(DiagnoseOptions):
    problem: str
    seats: tuple[Seat, ...]
    unconfigured: tuple[Seat, ...] = ()
    notes: tuple[str, ...] = ()
    guidance: dict[str, str] = {}  # noqa: RUF012
    """By path, already cut to fit."""
    dry_run: bool = False


def diagnose(request: DiagnoseRequest) -> Result:
    tree = snapshot()
    assert tree is not None, "a diagnosis always has a repository"
    state = DiagnosisState(request, tree)
    if request.test and not request.dry_run:
        state.run_test()

    # Each seat finds a cause alone. Then they review, and revise or defend, until they agree.
    for number in range(1, request.rounds + 1):
        state.propose(number)
        if len(state.seats) > 1:
            state.review(number)
        if len(state.seats) < 2:
            return state.result("INCOMPLETE", "Fewer than two seats are left to check each other.")
        if state.outcome.consensus:
            break
    else:
        draft(state.result("SPLIT"))
        answer = pause(
            "The seats did not agree. Name the proposal to build, or give your own direction.",
            list(state.seats),
            # An answer is about these proposals, and must not outlive them when a run is resumed.
            key=f"decision/{digest(state.proposals(state.seats))[:10]}",
        )
        by_name = {seat.name.lower(): label for label, seat in state.seats.items()}
        chosen = answer if answer in state.seats else by_name.get(answer.lower())
        state.update(chosen=chosen, direction="" if chosen else answer)

    # One seat builds the fix, between two runs of the test.
    can_edit = [label for label, seat in state.seats.items() if seat.repo_access]
    if not can_edit:
        return state.result("INCOMPLETE", "No seat that is left may edit the repository.")
    builder = state.outcome.chosen if state.outcome.chosen in can_edit else can_edit[0]
    assert builder is not None
    built, patch = state.implement(builder)
    if built is None:
        return state.result("INCOMPLETE")
    if not patch:
        return state.result("INCOMPLETE", f"{built.seat} changed no file, so there is no patch.")

    # Another seat checks the patch against what was agreed.
    checker = min(state.seats.keys() - {builder}, key=lambda label: (label not in can_edit, label))
    built = state.check(checker, built, patch)
    if built.problems or (built.after and not built.after.passed):
        return state.result("REVISE")
    return state.result("INCOMPLETE" if len(state.seats) < len(request.seats) else "APPROVED")


@dataclass
class DiagnosisState:
    """The seats and their replies so far. It passes replies between them and counts votes."""

    request: DiagnoseRequest
    tree: Tree
    patch: str = ""

    def __post_init__(self) -> None:
        self.seats = dict(zip(LABELS, self.request.seats, strict=False))
        """The seats that have answered every step, by the letters that the others know them by."""
        self._roles = Roles(self.request.unconfigured)
        for label, seat in self.seats.items():
            self._roles.assign(f"proposal {label}", seat)
        self.outcome = DiagnosisOutcome(problem=self.request.problem, test=self.request.test)
        self._problem = fence("problem", self.request.problem)
        self._guidance = guidance.section(self.request.guidance)
        self.update()

    def update(self, **changes: Any) -> None:
        self.outcome = self.outcome.but(**changes)
        draft(self.result(None))

    def run_test(self) -> None:
        self._problem += "\n\n" + _test_first(self.request.test, self.seats.values())

    def propose(self, number: int) -> None:
        asked = {
            label: ask(
                seat,
                self._proposal_prompt(label, number),
                Diagnosis,
                key=f"round-{number}/proposal/{seat.name}",
                role="diagnose" if number == 1 else "revise",
            )
            for label, seat in self.seats.items()
        }
        places = Places(self.tree.read)
        proposals = []
        for label, step in asked.items():
            if reply := self._wait_for(label, step):
                path = places.path(reply.file)
                proposals.append(
                    Proposal(
                        label=label,
                        seat=step.seat.name,
                        round=number,
                        file=path,
                        anchored=places.has(path, reply.line),
                        **reply.model_dump(exclude={"file"}),
                    )
                )
        self.update(proposals=(*self.outcome.proposals, *proposals))

    def review(self, number: int) -> None:
        labels = list(self.seats)
        asked = {
            label: ask(
                seat,
                prompt(
                    "review",
                    guidance=self._guidance,
                    problem=self._problem,
                    label=label,
                    proposals=self.proposals(labels),
                    earlier=self._opinions(number - 1),
                ),
                PairCritique if labels == ["A", "B"] else Critique,
                key=f"round-{number}/review/{seat.name}",
                role="critique",
                data={"proposals": labels, "yours": label},
            )
            for label, seat in self.seats.items()
        }
        opinions = [
            Opinion(label=label, seat=step.seat.name, round=number, **reply.model_dump())
            for label, step in asked.items()
            if (reply := self._wait_for(label, step))
        ]
        self.update(opinions=(*self.outcome.opinions, *opinions))
        named = {opinion.build for opinion in opinions}
        if len(opinions) > 1 and len(named) == 1 and not any(o.disagreements for o in opinions):
            self.update(consensus=True, chosen=named.pop())

    def implement(self, label: Letter) -> tuple[Implementation | None, str]:
        seat, test = self.seats[label], self.request.test
        step = ask(
            seat,
            prompt(
                "implement",
                guidance=self._guidance,
                problem=self._problem,
                agreed=self._agreed(),
                test=test and prompt("test", command=fence("command", test)),
            ),
            Edits,
            key=f"implement/{seat.name}",
            role="implement",
            writable=True,
            test=test,
        )
        if reply := self._wait_for(label, step):
            before, after, self.patch = step.step.before, step.step.after, step.step.patch
            built = Implementation(
                seat=seat.name, summary=reply.summary, before=before, after=after
            )
            self.update(implementation=built)
        return self.outcome.implementation, self.patch

    def check(self, label: Letter, built: Implementation, patch: str) -> Implementation:
        tests = built.model_dump(include={"before", "after"}) | {"command": self.request.test}
        step = ask(
            self.seats[label],
            prompt(
                "check",
                guidance=self._guidance,
                problem=self._problem,
                agreed=self._agreed(),
                patch=fence("patch", patch),
                tests=fence("tests", json.dumps(tests)) if built.after else "No test was given.",
            ),
            PatchCheck,
            key=f"check/{self.seats[label].name}",
            role="check",
            patch=patch,
        )
        if reply := self._wait_for(label, step):
            problems = tuple(reply.problems)
            built = built.but(checker=step.seat.name, problems=problems, reason=reply.reason)
            self.update(implementation=built)
        return built

    def proposals(self, labels: Iterable[Letter]) -> str:
        positions = self.outcome.positions
        return _fenced("proposals", [positions[label] for label in labels])

    def result(self, verdict: Verdict | None, *notes: str) -> Result:
        outcome, content = self.outcome, self.tree.patched(self.patch).id
        if self.patch:
            revision = Revision(verdict=verdict or "INCOMPLETE", digest=content, diff=self.patch)
            outcome = outcome.but(revision=revision)
        raw = {
            f"raw/{step.key.replace('/', '-')}.json": json.dumps(step.reply, indent=2) + "\n"
            for steps in self._roles.steps.values()
            for step in steps
            if step.reply
        }
        return Result(
            verdict=verdict,
            target=Target(digest=content),
            seats=self._roles.rows(),
            notes=(*self.request.notes, *self._roles.failures(), *notes),
            outcome=outcome.model_dump(mode="json"),
            documents=outcome.documents() | raw,
        )

    def _wait_for(self, label: Letter, asked: Asked[T]) -> T | None:
        """Drop a seat that gives no reply, so that its earlier one is not counted again."""
        reply = self._roles.wait_for(f"proposal {label}", asked)
        if reply is None:
            del self.seats[label]
        return reply

    def _proposal_prompt(self, label: Letter, number: int) -> str:
        if number == 1:
            return prompt(
                "propose",
                guidance=self._guidance,
                problem=self._problem,
                persona=self.seats[label].persona,
            )
        return prompt(
            "revise",
            guidance=self._guidance,
            problem=self._problem,
            label=label,
            proposals=self.proposals(self.seats),
            reviews=self._opinions(number - 1),
        )

    def _opinions(self, number: int) -> str:
        return _fenced("reviews", self.outcome.opinions_in(number))

    def _agreed(self) -> str:
        outcome = self.outcome
        if outcome.chosen:
            reviews = self._opinions(outcome.rounds)
            return prompt("chosen", proposal=self.proposals([outcome.chosen]), reviews=reviews)
        proposals = self.proposals(outcome.positions)
        return prompt("directed", direction=outcome.direction, proposals=proposals)


def _fenced(name: str, records: Iterable[Record]) -> str:
    rows = [row.model_dump_json(exclude={"seat", "round"}) for row in records]
    return fence(name, "\n".join(rows) or "None yet.")


def _test_first(command: str, seats: Iterable[Seat]) -> str:
    """Run the user's test before any model is paid, and return its output for the seats.

    Raises `StepFailed` if it cannot start for any of them.
    """
    # Each agent has its own mounts, and may be on a worker of its own.
    builders = {seat.agent.name: seat for seat in seats if seat.repo_access}
    for seat in builders.values():
        run = run_test(seat, command, key=f"test/{seat.name}").result()
        if _started(run):
            return prompt(
                "tested",
                command=fence("command", command),
                outcome="passed" if run.ended == "exited" and not run.code else "failed",
                output=fence("output", run.output),
            )
    said = " ".join(mask(run.output).split())[-500:]
    raise StepFailed(
        f"The test could not start, so no model was asked: {said}. "
        "Mend --test, or say under [environment] in moot.toml how to set the project up, and "
        "start again. If this is the bug itself, leave out --test."
    )


def _started(run: ScriptRun) -> bool:
    return not (run.code in CANNOT_START or NO_SUCH_MODULE.match(run.output))
