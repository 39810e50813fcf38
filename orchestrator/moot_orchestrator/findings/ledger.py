"""What Moot knows of a project's findings: a list of entries that only ever grows.

An entry records what happened, and never what follows from it. `state.py` works that out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from moot_orchestrator.changes.records import line_mark, version_mark
from moot_orchestrator.findings.grouping import wording
from moot_orchestrator.records import Record, Run, Severity, digest
from moot_orchestrator.results import (
    Claim,
    Dismissal,
    Finding,
    Place,
    Proof,
    ProofRun,
    Rebuttal,
    Ruling,
)

CLAIM_CHARS = 600
"""A pull request's note may keep only the start of a claim, so no more of it is compared."""
UNKNOWN = "?"
"""In place of a blob that formats 1 and 2 did not record."""
DISMISSALS = "dismissals"
NO_ROOM = (
    "the pull request's note cannot hold every finding that has blocked it; review it on a cluster "
    "or a server, or open a new request"
)


class Sighting(Place):
    """A finding in one snapshot."""

    severity: Severity
    tree: str = ""
    base_tree: str = ""
    fork: str = ""
    """The commit at which the work left its target branch."""
    head: str = ""
    """The commit below the snapshot, if the target branch lacked it."""
    files: dict[str, str] = {}  # noqa: RUF012
    """The blob of each cited file. It is empty for one that is absent."""
    edited: tuple[str, ...] = ()
    """Those of them that the work had changed."""
    edits: tuple[str, ...] = ()
    """The marks of some of the lines that it added to those, or removed."""
    added: bool = False
    """Whether the work added its file."""
    private: bool = False
    """Whether its content must not be quoted, as the run that reads it posts its results."""

    @property
    def homes(self) -> tuple[str, ...]:
        """Its own file, and for a finding outside the changed files those in which its cause is."""
        return (self.file,) if self.file in self.edited else (self.file, *self.edited)


class Passage(Record):
    """Some consecutive lines, wherever in their file they come to stand."""

    path: str
    first: str
    """The mark of the first."""
    length: int
    digest: str


class Grounds(Record):
    """What a ruling rests on. One that lifts a finding holds while all of this does."""

    files: dict[str, str] = {}  # noqa: RUF012
    passages: tuple[Passage, ...] = ()
    told: tuple[str, ...] = ()
    """A hash of the intent, of each commit message and of each file of guidance."""
    added: dict[str, int] = {}  # noqa: RUF012
    """How often the work added each line at which the finding has stood, by the line's mark."""


class Event(Record):
    id: str
    finding: str
    run: str = ""
    user: str = ""
    scope: str = ""
    """The pull request or branch. See `scope_of`."""
    target: str = ""
    """The branch that the pull request was for. Empty if that was not recorded."""
    noted: bool = False
    """It came from a pull request's note, by way of a client that may have made it up."""
    complete: bool = True
    """False for a first or shortened form, which a complete one with its id replaces."""

    @property
    def key(self) -> str:
        """A store keeps the first entry with each key, so to append one again changes nothing.

        It holds the user, so that nobody can take the place of another's entry by guessing its id.
        """
        return f"{self.id}{'' if self.complete else '?'} {self.user}"


class Sighted(Event):
    at: Sighting


class Claimed(Sighted):
    kind: Literal["claimed"] = "claimed"
    said: Finding


class Applied(Sighted):
    """A review heeded the finding, though no seat made it."""

    kind: Literal["applied"] = "applied"
    gone: bool = False
    """It does not block, its lines were edited, and a review of that did not make it again."""


class Ruled(Sighted):
    kind: Literal["ruled"] = "ruled"
    ruling: Ruling
    claimed: Severity
    covers: tuple[str, ...] = ()
    """The mark of each claim that the verifier was asked about."""
    final: bool = False
    """It was the second verifier's, or needs no second, as an analyser's pass does not."""
    first: str = ""
    """For a second verifier's, the id of the first's."""
    conceded: bool = False
    """It repeats the first verifier's, which every seat that made the claim has accepted."""
    rebuttals: tuple[Rebuttal, ...] = ()
    grounds: Grounds = Grounds()
    dispute: str = ""
    dismissal: str = ""
    """The id of the entry that it answers, in this field or the one above."""
    lapsed: str = ""
    """The edit that broke the dismissal's reason."""
    proof: str = ""
    """The id of the failing proof that its verifier was shown."""

    @property
    def severity(self) -> Severity:
        return self.ruling.severity or self.at.severity


class Offered(Event):
    """A seat's script, or a verifier's answer when it was asked for one, which may be empty."""

    kind: Literal["offered"] = "offered"
    tree: str
    step: str
    verifier: str
    script: str = ""
    patch: str = ""
    last_try: bool = False

    @property
    def by_seat(self) -> bool:
        return self.step == "review"


class Tried(Sighted):
    """The runs of an offered script. It proves the finding unless `proof` has a problem."""

    kind: Literal["tried"] = "tried"
    offer: str = ""
    proof: Proof
    patch: str | None = None
    by_seat: bool = False
    """Then a verifier is yet to read it against the claim."""


class Reran(Event):
    """A proof's run on later content."""

    kind: Literal["reran"] = "reran"
    proof: str
    tree: str
    result: ProofRun
    base_tree: str = ""
    base: ProofRun | None = None
    """Its run on that base, if that is not the base on which it was tried."""


class Disputed(Event):
    kind: Literal["disputed"] = "disputed"
    tree: str
    fact: str


class Dismissed(Sighted):
    kind: Literal["dismissed"] = "dismissed"
    dismissal: Dismissal
    by_comment: bool = False
    """Such a one holds for its pull request alone, and never enters a store."""


class Restored(Event):
    kind: Literal["restored"] = "restored"


class Landed(Event):
    """The target branch held an entry's content. It outlasts the history that a run is shown."""

    kind: Literal["landed"] = "landed"
    entry: str
    commit: str
    time: float
    """When a review saw that."""


Entry = Annotated[
    Claimed | Applied | Ruled | Offered | Tried | Reran | Disputed | Dismissed | Restored | Landed,
    Field(discriminator="kind"),
]
_ENTRIES = TypeAdapter(list[Entry], config=ConfigDict(defer_build=True))


class Noted(Record):
    """What a pull request's note holds, for a job whose store has never seen the request."""

    entries: tuple[Entry, ...] = ()
    missing: str = ""
    """The id of a blocker's entry for which the note had no room."""


def parsed(records: Sequence[str]) -> list[Entry]:
    return _ENTRIES.validate_json(f"[{','.join(records)}]") if records else []


def entry_id(*parts: object) -> str:
    return digest(*parts)[:16]


def scope_of(user: str, branch: str, pull_request: int | None = None) -> str:
    """A pull request is the same for everybody, and a branch is one user's."""
    if pull_request is not None:
        return f"#{pull_request}"
    return f"{user}:{branch}" if branch else ""


def stamp(run: Run) -> dict[str, str]:
    """The fields that say where an entry comes from."""
    scope = scope_of(run.user, run.branch, run.pull_request)
    return {"run": run.id, "user": run.user, "scope": scope, "target": run.target_branch}


def by_finding(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Each finding's entries in order, and each entry once."""
    found: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        own = found[entry.finding]
        if entry.id not in own or entry.complete > own[entry.id].complete:
            own[entry.id] = entry
    return {finding: list(own.values()) for finding, own in found.items()}


def said(finding: Finding) -> Finding:
    """What the seats said, without what came of it. The entry's sighting holds its place."""
    names = {"id", "file", "line", "severity", "claim", "aliases"}
    claims = tuple(dict.fromkeys(claim.but(proof="", patch="") for claim in finding.claims))
    return Finding(**{name: getattr(finding, name) for name in names}, claims=claims)


def claim_mark(claim: Claim) -> str:
    return digest(claim.file, claim.line, claim.severity, opening(claim))[:12]


def opening(claim: Claim) -> str:
    return wording(claim.claim[:CLAIM_CHARS])


def tag(kind: str, *values: str) -> str:
    return f"{kind}:{values[0] if len(values) == 1 else digest(*values)[:16]}"


def tags(entry: Entry) -> Iterator[str]:
    """What a store finds an entry by, so that a review reads only what may concern it."""
    yield tag("finding", entry.finding)
    if isinstance(entry, Dismissed | Restored) or (isinstance(entry, Ruled) and entry.lapsed):
        yield DISMISSALS
    if isinstance(entry, Claimed):
        yield from (tag("words", claim.file, opening(claim)) for claim in entry.said.claims)
        yield from (tag("alias", name) for name in entry.said.aliases)
    if isinstance(entry, Claimed | Applied | Ruled):
        at = entry.at
        yield tag("scope", entry.scope)
        yield tag("commit", at.head)
        yield tag("line", line_mark(at.code))
        severity = entry.severity if isinstance(entry, Ruled) else at.severity
        yield from (tag("file", entry.user, path, severity) for path in at.homes)
        yield from (tag("version", version_mark(path, at.files[path])) for path in at.edited[:1])
        yield from (tag("edit", mark) for mark in at.edits)
