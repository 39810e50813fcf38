"""What a pull request's review may take from other reviews. It lifts no block, and is posted."""

from collections.abc import Callable, Collection, Sequence

from moot_orchestrator.findings.ledger import (
    Applied,
    Claimed,
    Dismissed,
    Entry,
    Grounds,
    Restored,
    Ruled,
    Sighted,
    Sighting,
    Tried,
)
from moot_orchestrator.findings.verdict import reaches
from moot_orchestrator.records import Account, Role, Run, Severity, digest
from moot_orchestrator.results import Excerpt

ELSEWHERE = "It was confirmed in a review outside this pull request."
NO_TARGET = "?"
"""No branch can have this name, so no gate takes an entry with it for its own."""
WHO_CAN = (
    "someone who may write to the repository and did not open the request, or an administrator"
)


def is_own(entry: Entry, user: str) -> bool:
    """Whether this gate made it, on any pull request."""
    return entry.user == user and entry.scope.startswith("#")


def may_lift(role: Role | None, user: Account, author: Account) -> bool:
    """Whether this user may set aside what blocks that author's request. Either may be renamed."""
    same = user.name.lower() == author.name.lower() or user.id == author.id != 0
    return role == "admin" or (role == "write" and not same)


def heeds(run: Run, dismissed: Dismissed) -> bool:
    """Without a role, as from someone who holds the store's password, it counts for them alone."""
    given = dismissed.dismissal
    role, user = given.role, Account(name=given.user, id=given.account)
    if run.pull_request is None or (role is None and user.name == run.user):
        return True
    # A run of an earlier release names no author, so only one that was given on it was checked.
    checked = run.author or dismissed.run == run.id
    return may_lift(role, user, Account(name=run.author, id=run.author_id) if checked else user)


def counting(entries: Sequence[Entry], run: Run, fail_on: Severity) -> list[Entry]:
    """Other runs chose their own verifiers and intent, so only what they uphold counts.

    So it is with the gate's runs for another target branch, whose moot.toml the author may write.
    """

    def trusted(entry: Entry) -> bool:
        return is_own(entry, run.user) and entry.target in ("", run.target_branch)

    own = {entry.id for entry in entries if trusted(entry)}
    proved = {
        e.finding for e in entries if isinstance(e, Tried) and trusted(e) and not e.proof.problem
    }

    def upheld(entry: Entry) -> Entry | None:
        if entry.id in own or (entry.noted and entry.user != run.user):
            return None
        match entry:
            case Claimed(said=said):  # An alias would bring it under another finding's dismissal.
                return entry.but(said=said.but(id=entry.finding, aliases=()))
            case Ruled():
                return _upheld(entry, fail_on)
            case Tried():  # It must not take the place of the gate's own proof.
                return None if entry.proof.problem or entry.finding in proved else entry
            case Dismissed():
                return entry if heeds(run, entry) else None
        return entry if isinstance(entry, Applied | Restored) else None

    return [kept for entry in entries if (kept := entry if trusted(entry) else upheld(entry))]


def _upheld(ruled: Ruled, fail_on: Severity) -> Ruled | None:
    """A ruling counts as far as it confirms a blocker, or ends a dismissal."""
    lifts = ruled.ruling.origin == "old" or bool(ruled.ruling.void)
    confirms = ruled.ruling.status == "confirmed" and reaches(ruled.severity, fail_on)
    ruled = ruled.but(dispute="")
    if not ruled.dismissal:
        return ruled if confirms and not lifts else None
    status = "confirmed" if confirms else "unverifiable"
    ruling = ruled.ruling.but(status=status, void="", **{"origin": None} if lifts else {})
    return ruled.but(ruling=ruling) if ruled.lapsed else None


def fit_to_post(
    entries: Sequence[Entry],
    user: str,
    trees: Collection[str],
    has_line: Callable[[Sighting], bool],
) -> list[Entry]:
    """Other runs may have seen work that was never pushed. Of that, only a claim's sentence stays.

    `trees` are those that the request has held, and `has_line` says whether it has a sighting's.
    """

    def fit(entry: Entry) -> Entry:
        if is_own(entry, user) or not isinstance(entry, Sighted):
            return entry
        entry = entry.but(user="", scope="", run="", complete=False)
        if entry.at.tree in trees:
            return entry
        at = entry.at
        line = Excerpt(start=at.line, lines=(at.code,)) if at.code and has_line(at) else None
        anchored = at.anchored and bool(line or not at.line)
        at = at.but(excerpt=line, position=line and at.position, anchored=anchored, private=True)
        # A tree's id is a key to it on a server. Entries need only agree on which is which.
        at = at.but(tree=digest(at.tree)[:40], base_tree=digest(at.base_tree)[:40])
        if isinstance(entry, Claimed):
            claims = tuple(c.but(failure="", fix="", quote="") for c in entry.said.claims)
            return entry.but(at=at, said=entry.said.but(claims=claims))
        if isinstance(entry, Ruled):
            ruling = entry.ruling.but(reason=ELSEWHERE, evidence="", opened=())
            lapsed = entry.lapsed and ELSEWHERE
            return entry.but(at=at, ruling=ruling, rebuttals=(), grounds=Grounds(), lapsed=lapsed)
        return entry.but(at=at)

    fitted = map(fit, entries)
    return [entry for entry in fitted if not (isinstance(entry, Tried) and entry.at.private)]


def is_private(entries: Sequence[Entry]) -> bool:
    """Whether it was claimed and upheld only on content that the request has never held."""
    upheld = (
        entry
        for entry in entries
        if isinstance(entry, Claimed)
        or (isinstance(entry, Ruled) and entry.ruling.status != "refuted")
    )
    return all(entry.at.private for entry in upheld)
