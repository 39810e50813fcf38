"""What agents are told about a change besides its diff, and how much of it.

The intent, the guidance and the functions around the hunks enter a step's reuse key. The rest does
not: a rebase, a reworded commit or the last review itself changes it.
"""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from moot_orchestrator.changes.guidance import applies
from moot_orchestrator.changes.records import Change, FileChange, Scope
from moot_orchestrator.changes.render import listed, quoted
from moot_orchestrator.findings.ledger import CLAIM_CHARS
from moot_orchestrator.findings.verdict import rank
from moot_orchestrator.flows.changeset import functions
from moot_orchestrator.flows.changeset.request import BackgroundFacts
from moot_orchestrator.flows.common import excerpts, guidance
from moot_orchestrator.flows.common.guidance import GUIDANCE_BYTES, cut
from moot_orchestrator.flows.common.quoting import json_lines
from moot_orchestrator.flows.common.verifiers import Brief
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.results import Dismissal, Finding

prompt = Prompts(__file__)
LISTED_PATHS = 400
LEAST_INTENT = 600
VERIFIER_SHARE = 4
"""A verifier gets a quarter of a seat's room for messages and paths, as there are many."""


class Sizes(NamedTuple):
    """The bytes that each section may take. In all, about a fifth of the model's window."""

    guidance: int = GUIDANCE_BYTES
    functions: int = 20_000
    paths: int = 16_000
    messages: int = 12_000
    intent: int = 8_000
    origins: int = 6_000
    findings: int = 4_000
    dismissals: int = 4_000


@dataclass(frozen=True)
class Background:
    """`halvings` says how often a prompt was too long. Each time halves every section."""

    change: Change
    files: Sequence[FileChange]
    facts: BackgroundFacts
    intent: str = ""
    earlier: Sequence[Finding] = ()
    """The open findings, and the claims that a verifier refuted."""
    dismissals: Sequence[Dismissal] = ()
    read: Callable[[str], str | None] = lambda path: None
    _cut_guidance: set[str] = field(default_factory=set)
    _overviews: dict[tuple[int, int], str] = field(default_factory=dict)

    def before_request(self) -> list["Background"]:
        """As in the author's first review of this work, before or after its last commit."""
        messages = dict.fromkeys([self.change.messages, self.change.messages[:-1]])
        changes = (self.change.but(messages=each) for each in messages)
        return [replace(self, change=c, intent="", earlier=(), _overviews={}) for c in changes]

    def conventions(self, paths: Iterable[str], halvings: int = 0) -> str:
        names = self._with_old_names(paths)
        texts = guidance_for(self.change, names)
        shown = guidance.fitted(texts, self._sizes(halvings).guidance)
        self._cut_guidance.update(name for name in texts if shown.get(name) != texts[name])
        return guidance.section(shown)

    def stated_intent(self, halvings: int = 0) -> str:
        text = cut(self.intent, max(self._sizes(halvings).intent, LEAST_INTENT))
        return text and prompt("intent", intent=fence("intent", text))

    def messages(self, halvings: int = 0) -> str:
        return self._messages(self._sizes(halvings).messages)

    def overview(self, halvings: int = 0, divisor: int = 1) -> str:
        """The changed paths and the commit messages."""
        full = self._sizes(halvings)
        sizes = full.paths // divisor, full.messages // divisor
        if sizes not in self._overviews:
            self._overviews[sizes] = joined(self._paths(sizes[0]), self._messages(sizes[1]))
        return self._overviews[sizes]

    def passages(self, files: Sequence[FileChange], halvings: int = 0) -> list[functions.Passage]:
        return functions.around(files, self.read, self._sizes(halvings).functions)

    def history(self, paths: Sequence[str], halvings: int = 0) -> str:
        """Where these files' removed lines came from, and what earlier reviews said of them."""
        sizes, names = self._sizes(halvings), self._with_old_names(paths)
        origins = [
            f"{origin.commit[:12]} in {listed(where, 5)}\n{origin.message}\n"
            for origin in self.facts.origins
            if (where := [path for path in origin.paths if path in names])
        ]
        findings = [
            finding.model_dump(include={"file", "line", "severity", "status"})
            | {"claim": cut(finding.claim, CLAIM_CHARS)}
            | ({} if finding.stands else {"grounds": cut(finding.reason, CLAIM_CHARS)})
            for finding in sorted(rank(self.earlier), key=lambda finding: not finding.stands)
            if finding.file in names
        ]
        # Who dismissed them is not sent to models.
        notes = [
            {"file": given.finding.file, "claim": cut(given.finding.claim, CLAIM_CHARS)}
            | {"reason": cut(given.reason, CLAIM_CHARS)}
            for given in sorted(self.dismissals, key=lambda given: -given.time)
            if given.finding.file in names
        ]
        return joined(
            _section("origins", "\n".join(origins), sizes.origins),
            _section("findings", json_lines(findings), sizes.findings),
            _section("dismissals", json_lines(notes), sizes.dismissals),
        )

    def for_verifier(self, finding: Finding) -> Brief:
        """Only the guidance for the finding's own files, so that no other path voids its ruling."""
        paths = [finding.file, *(claim.file for claim in finding.claims)]
        texts = guidance_for(self.change, self._with_old_names(paths))
        section, whole = excerpts.for_finding(texts, finding, self._sizes(0).guidance)
        return Brief(
            lasting=joined(self.stated_intent(), section),
            passing=self.overview(divisor=VERIFIER_SHARE),
            guidance=whole,
        )

    def notes(self, shards: Iterable[Sequence[str]]) -> tuple[str, ...]:
        """What is cut for these shards, or was for any prompt so far."""
        for paths in shards:
            self.conventions(paths)
        notes = guidance.cut_note(self._cut_guidance)
        size = max(self._sizes(0).intent, LEAST_INTENT)
        if len(self.intent.encode()) > size:
            notes += (f"Agents were given the first {size:,} bytes of the intent only.",)
        return notes

    def _sizes(self, halvings: int) -> Sizes:
        return Sizes(*(int(size * self.facts.share) >> halvings for size in Sizes()))

    def _with_old_names(self, paths: Iterable[str]) -> set[str]:
        """Moving a file must not take it away from its rules or its history."""
        names = set(paths)
        return names | {f.old_path for f in self.files if f.old_path and f.path in names}

    def _messages(self, size: int) -> str:
        text = cut("\n\n".join(self.change.messages), size)
        return text and f"What its author says of it:\n\n{fence('commit messages', text)}"

    def _paths(self, size: int) -> str:
        title = "Every path that the change touches"
        rows = [f"{file.kind} {quoted(file.path)}" for file in self.files[: LISTED_PATHS + 1]]
        if len(rows) > LISTED_PATHS or len("\n".join(rows).encode()) > size:
            title = f"The change touches {len(self.files):,} paths; the folders with most of them"
            folders = Counter(posixpath.dirname(file.path) + "/" for file in self.files)
            rows = [f"{n} in {quoted(name)}" for name, n in folders.most_common(LISTED_PATHS)]
        listing = fence("paths", cut("\n".join(rows), size))
        return f"{title}:\n\n{listing}"


def guidance_for(change: Change, paths: set[str]) -> dict[str, str]:
    def scopes(name: str) -> Sequence[Scope]:
        folder = posixpath.join(posixpath.dirname(name), "")
        return change.guidance_scopes.get(name) or [Scope(folder=folder)]

    return {
        name: text
        for name, text in change.guidance.items()
        if any(applies(scope, paths) for scope in scopes(name))
    }


def joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def _section(name: str, text: str, size: int) -> str:
    if not text or size < guidance.LEAST_BYTES:
        return ""
    return prompt(name, data=fence(name, cut(text.strip(), size)))
