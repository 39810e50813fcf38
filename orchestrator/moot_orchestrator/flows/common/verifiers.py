"""Putting a question about one finding to a verifier, or to a seat that made it."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from moot_orchestrator.config.providers import strength
from moot_orchestrator.engine.api import Asked, ask, environment, run_script
from moot_orchestrator.findings.ledger import (
    Disputed,
)
from moot_orchestrator.findings.state import State
from moot_orchestrator.findings.verdict import SEVERITIES, rank
from moot_orchestrator.flows.common import proofs, quoting
from moot_orchestrator.flows.common.replies import Verification
from moot_orchestrator.flows.common.run_ledger import RunLedger
from moot_orchestrator.prompts import Prompts
from moot_orchestrator.records import ScriptRun, Seat, digest, joined_commands
from moot_orchestrator.results import Finding

prompt = Prompts(__file__)
NO_VERIFIER = "No verifier was available: only a model or a command agent can verify."
NIT = "A nit is not verified, unless it can block."
Due = list[tuple[State, Any]]
"""Findings that need one kind of step, each with the entry that calls for it."""
OVER = "It was not verified, as the review had reached --max-verified."
LEAST_GROUPS = 50
"""So many groups of like claims are collapsed, however low the limit is."""


@dataclass(frozen=True)
class VerifierLimit:
    most: int = sys.maxsize
    _admitted: set[str] = field(default_factory=set)
    _refused: set[str] = field(default_factory=set)

    def admit(self, findings: Iterable[Finding]) -> set[str]:
        """Give the places that are left to the most severe. Returns the ids that have one."""
        for finding in rank(findings):
            fits = finding.id in self._admitted or len(self._admitted) < self.most
            (self._admitted if fits else self._refused).add(finding.id)
        return self._admitted

    def to_collapse(self, groups: Iterable[Sequence[Finding]]) -> list[Sequence[Finding]]:
        """The groups with the most severe claims."""
        ranked = sorted(groups, key=lambda group: min(SEVERITIES.index(f.severity) for f in group))
        return ranked[: max(self.most // 2, LEAST_GROUPS)]

    def notes(self) -> tuple[str, ...]:
        note = (
            f"Only the {self.most:,} most severe findings were verified. {len(self._refused):,} "
            "more stand as unverified, and may repeat each other. To verify them, raise "
            "--max-verified."
        )
        return (note,) if self._refused else ()


class Brief(NamedTuple):
    """Background for one finding, already fenced."""

    lasting: str = ""
    passing: str = ""
    """What may change, as with a rebase, while the ruling is still reused."""
    guidance: Mapping[str, str] = {}
    """The whole texts, if `lasting` has only parts of them."""


@dataclass
class Verifiers:
    """Those of one round, and the seats whose claims they examine."""

    verifiers: Sequence[Seat]
    seats: Sequence[Seat]
    ledger: RunLedger
    subject: str = "a code change"
    background: str = ""
    """More for a verifier to read, already fenced."""
    prefix: str = ""
    patch: str = ""
    proves: bool = False
    """Whether verifiers are asked for proofs, which Moot then runs."""
    brief: Callable[[Finding], Brief] = lambda finding: Brief()
    limit: VerifierLimit = field(default_factory=VerifierLimit)
    unanswered: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By finding, the fields that say why a step which it needs was not done."""
    _keys: Counter[str] = field(default_factory=Counter)

    def admitted(self, due: Due) -> Due:
        """Those that a verifier is asked about. The others get the reason."""
        nits = self.ledger.fail_on == "nit"
        worth = [found.finding for found, _ in due if nits or found.finding.severity != "nit"]
        worth += [found.finding for found, cause in due if isinstance(cause, Disputed)]
        admitted = self.limit.admit(worth) if self.verifiers else set()
        for finding in (found.finding for found, _ in due if found.finding.id not in admitted):
            why = OVER if nits or finding.severity != "nit" else NIT
            self.unanswered[finding.id] = {"reason": why if self.verifiers else NO_VERIFIER}
        return [(found, cause) for found, cause in due if found.finding.id in admitted]

    def key(self, kind: str, finding: Finding) -> str:
        self._keys[key := f"{self.prefix}{kind}/{finding.id}"] += 1
        return key if self._keys[key] == 1 else f"{key}-{self._keys[key]}"

    def ask_verifier(
        self,
        finding: Finding,
        key: str,
        more: str,
        seat: Seat | None,
        confirms: str = "",
        reply: type[Verification] = Verification,
        audits: bool = False,
    ) -> Asked[Verification]:
        seat, prove = seat or self.verifier(finding), ""
        if audits and finding.proof:
            prove = quoting.tried("audit", finding.proof, finding.patch)
        elif self.proves and seat.repo_access and (script := quoting.script_rules()):
            prove = prompt("prove", script=script)
        text = prompt(
            "verify",
            subject=self.subject,
            severities=quoting.severities(),
            origin=f"\n{prompt('origin')}" if self.ledger.content.changes else "",
            context=self.context(finding),
            dispute=more,
            prove=prove,
        )
        return self.ask(finding, seat, text, reply, key, confirms)

    def ask(
        self,
        finding: Finding,
        seat: Seat,
        text: str,
        reply: type[Any],
        key: str,
        confirms: str = "",
    ) -> Asked[Any]:
        claims, brief = quoting.distinct(finding), self.brief(finding)
        lasting = text.replace(brief.passing, "") if brief.passing else text
        return ask(
            seat,
            text,
            reply,
            key=key,
            role="verify" if issubclass(reply, Verification) else "rebuttal",
            files=dict.fromkeys(claim.file for claim in claims),
            data={"claims": quoting.numbered(claims)},
            guidance=brief.guidance,
            patch=self.patch,
            reuse=digest(lasting, *brief.guidance.items()),
            reuse_checks_code=True,
            reuse_told=self.ledger.content.told,
            confirms=confirms,
        )

    def verifier(self, finding: Finding, avoid: str = "") -> Seat:
        """Prefer another verifier than the first, then another vendor, then another agent."""
        finders = [seat.agent for seat in self.seats if seat.name in finding.seats]
        return min(
            self.verifiers,
            key=lambda seat: (
                seat.name == avoid,
                any(seat.agent.vendor == (agent.vendor or None) for agent in finders),
                any(seat.agent.name == agent.name for agent in finders),
                not seat.repo_access,
                -strength(seat.agent.listed_model),
            ),
        )

    def context(self, finding: Finding) -> str:
        content = self.ledger.content
        code = quoting.claims_and_code(finding, content.places, content.changes.get(finding.file))
        brief = self.brief(finding)
        return "\n\n".join(filter(None, (code, self.background, brief.lasting, brief.passing)))

    def why_no_script_runs(self) -> str:
        if not self.proves:
            return ": no verifier may run the project's code"
        why = proofs.why_unclear(self._probe)
        return why and f", as with an empty script {why}"

    @cached_property
    def project_tests(self) -> tuple[str, Asked[ScriptRun]] | None:
        """The test command, and its run on the change. None if there is no such command."""
        ready = environment()
        command = joined_commands(ready.recipes, "test") if ready else ""
        return (command, run_script(command, key=f"{self.prefix}proof/tests")) if command else None

    @cached_property
    def _probe(self) -> Asked[ScriptRun]:
        return run_script("true", key=f"{self.prefix}proof/probe")
