"""What people read of a project's ledger, and add to it."""

import functools

from moot_orchestrator.engine.ledger_access import entries_named
from moot_orchestrator.engine.receipts import OVERRIDES
from moot_orchestrator.errors import Conflict, InputError
from moot_orchestrator.findings import gate
from moot_orchestrator.findings.ledger import (
    DISMISSALS,
    Dismissed,
    Entry,
    Landed,
    Restored,
    Sighted,
    by_finding,
    entry_id,
    stamp,
    tag,
)
from moot_orchestrator.findings.state import dismissal, dismissing, last_states
from moot_orchestrator.records import Account, Role, Run, Severity
from moot_orchestrator.results import Dismissal, Finding, Override
from moot_orchestrator.store.base import Store


def dismissals(store: Store, project: str, run: Run | None = None) -> list[Dismissal]:
    """Those that stand; with `run`, of the ones that count for it."""
    entries = [
        entry
        for entry in store.entries(project, [DISMISSALS])
        if not (run and isinstance(entry, Dismissed)) or gate.heeds(run, entry)
    ]
    standing = map(dismissal, by_finding(entries).values())
    return [entry.dismissal for entry in standing if entry]


def override(store: Store, run_id: str, given: Override) -> None:
    store.put(OVERRIDES, run_id, given.model_dump_json(), expires=True)


def dismiss(
    store: Store, run: Run, finding: Finding, user: Account, role: Role | None, reason: str | None
) -> None:
    """`finding` is as the run's report shows it. A reason of None undoes the dismissal."""
    if run.snapshot is None or run.flow != "changeset":
        raise Conflict("Only a finding of a changeset review can be dismissed.")
    if run.evaluation:
        raise Conflict("This run is part of an evaluation, where nothing can be dismissed.")
    project, now = run.snapshot.project, store.now()
    entries = entries_named(functools.partial(store.entries, project), finding.id)
    if not entries:
        raise Conflict(
            f"Finding {finding.id} is not in the ledger. Review again, and dismiss that."
        )
    own = entry_id(finding.id, user.name, now, len(entries))
    entry: Restored | Dismissed
    if reason is None:
        if finding.status != "dismissed":
            raise Conflict(f"Finding {finding.id} is not dismissed.")
        entry = Restored(id=own, finding=entries[0].finding, run=run.id, user=user.name)
    elif reason.strip():
        given = Dismissal(
            finding=finding,
            reason=reason.strip(),
            user=user.name,
            account=user.id,
            time=now,
            role=role,
        )
        entry = dismissing(entries, own, given, run.snapshot.tree).but(run=run.id)
        if not gate.heeds(run, entry):
            raise Conflict(
                f"Run {run.id} reviews a pull request, so your dismissal would not count. It takes "
                f"{gate.WHO_CAN}. They can comment `/moot dismiss {finding.id} REASON` there, or "
                "use an admin's token."
            )
    else:
        raise InputError("Say why the finding is dismissed, with --reason.")
    store.append(project, [entry])


def left_open(store: Store, project: str, scope: str) -> list[Finding]:
    """The findings that stood in a branch's last review, and have not landed."""
    found = []
    for entries in by_finding(_of_scope(store, project, scope)).values():
        last = last_states(entries).get(scope)
        landed = {entry.entry for entry in entries if isinstance(entry, Landed)}
        seen = [e.id for e in entries if e.scope == scope and not isinstance(e, Landed)]
        if last and last.finding.stands and not (last.dismissed or last.gone or seen[-1] in landed):
            found.append(last.finding)
    return found


def for_note(store: Store, run: Run, fail_on: Severity) -> list[Entry]:
    """What a pull request's note should hold after this run: all that counts for its gate."""
    if run.snapshot is None:
        return []
    entries = _of_scope(store, run.snapshot.project, stamp(run)["scope"])
    # The store's dismissals can be undone there, which a note would never learn.
    entries = [entry for entry in entries if not isinstance(entry, Dismissed | Restored)]
    own = [e.at for e in entries if isinstance(e, Sighted) and gate.is_own(e, run.user)]
    trees, lines = {at.tree for at in own}, {at.code for at in own if at.anchored}
    counting = gate.counting(entries, run, fail_on)
    fit = gate.fit_to_post(counting, run.user, trees, lambda at: at.code in lines)
    return [
        entry
        for found in by_finding(fit).values()
        if not gate.is_private(found) or [*last_states(found, fail_on).values()][-1].finding.stands
        for entry in found
    ]


def _of_scope(store: Store, project: str, scope: str) -> list[Entry]:
    hits = store.entries(project, [tag("scope", scope)]) if scope else []
    return store.entries(project, {tag("finding", entry.finding) for entry in hits})
