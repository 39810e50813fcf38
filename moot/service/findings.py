"""What a user does with one finding of a stored review."""

import re
from pathlib import Path

from moot.clients.base import Client
from moot.reports.views.proofs import TESTS
from moot.service.runs import Surroundings
from moot_orchestrator.changes.snapshot import freeze_tree
from moot_orchestrator.changes.working import apply_patch
from moot_orchestrator.errors import Conflict, InputError, NotFound
from moot_orchestrator.findings.revisions import rounds_of
from moot_orchestrator.records import Snapshot
from moot_orchestrator.results import Finding, Report

SEARCHED_RUNS = 50
SHORTEST_PREFIX = 4
"""A shorter name that fits several runs must not be taken for a finding's."""


def look_up(client: Client, name: str, run: str | None = None) -> tuple[Report, Finding | None]:
    """The run of this name; else the finding, as the latest run of any flow has it."""
    if run:
        report = client.report(run)
        return report, _with_all_rounds(report, name).only(name)
    try:
        return client.report(name), None
    except NotFound:
        if not re.fullmatch(rf"[0-9a-fA-F]{{{SHORTEST_PREFIX},}}", name.strip()):
            raise
    # Questions and rechecks may be many, and must not hide the review that they were about.
    recent = (*client.runs(SEARCHED_RUNS), *client.runs(SEARCHED_RUNS, flow="changeset"))
    for run_id in dict.fromkeys(listed.id for listed in recent):
        report = client.report(run_id)
        if (whole := _with_all_rounds(report, name)).named(name):
            return report, whole.only(name)
    raise NotFound(
        f"{name!r} names no single run, and no finding of a recent one. `moot runs` lists the "
        "runs; for an older finding, add --run RUN."
    )


def _with_all_rounds(report: Report, name: str) -> Report:
    """A finding that only a later round of a plan or a fix made is in the report's text too."""
    if report.named(name) or report.flow not in ("plan", "fix"):
        return report
    found = {finding.id: finding for review in rounds_of(report) for finding in review.findings}
    return report.but(findings=tuple(found.values()))


def run_with(client: Client, finding: str) -> str:
    """The latest review of a change that has this finding."""
    for run in client.runs(SEARCHED_RUNS, flow="changeset"):
        if client.report(run.id).named(finding):
            return run.id
    raise NotFound(f"No recent run has a finding {finding!r}. Name its run, too.")


def review_named(client: Client, name: str) -> str:
    """The id of that review of a change. `last` passes over other runs, such as rechecks."""
    run = client.run(name)
    if run.flow != "changeset" and name == "last":
        run = next(iter(client.runs(1, user=run.user, flow="changeset")), run)
    if run.flow == "recheck":
        raise InputError(f"Run {run.id} is a recheck. Name a review: `moot runs` lists them.")
    return run.id


def apply_finding(
    where: Surroundings, run: str | None, name: str, cwd: Path, *, force: bool = False
) -> None:
    """Write a finding's tested patch to the working tree: all of it, or nothing."""
    client = where.client
    stored = client.run(review_named(client, run) if run else run_with(client, name))
    finding = client.report(stored.id).only(name)
    if not (finding.patch and finding.proof):
        raise Conflict(f"Finding {finding.id} has no tested patch. Mend it by hand.")
    now = freeze_tree(where.vault, cwd)
    if now is None or (stored.snapshot and stored.snapshot.project != now.project):
        raise InputError(f"Run this inside the repository that run {stored.id} reviewed.")
    if not force and _edited_since(where, now, finding):
        raise Conflict(
            "The patch was tested on another version of its files, so nothing was applied. To "
            f"apply it where it still fits: moot apply --finding {finding.id} --force"
        )
    changed = apply_patch(where.vault, now, finding.patch, cwd, add_ignored=False)
    where.tell(f"Applied to {', '.join(changed)}. To run its proof: moot recheck")
    if finding.proof.tests == "broken":
        where.tell(f"Warning: {TESTS['broken'].text} To see which: moot show {finding.id}")


def _edited_since(where: Surroundings, now: Snapshot, finding: Finding) -> bool:
    assert finding.proof is not None
    if not where.vault.holds(finding.proof.tree):
        return True
    tested, present = where.vault.tree(now.but(tree=finding.proof.tree)), where.vault.tree(now)
    patched = tested.patched(finding.patch or "").entries
    return any(
        present.entries.get(name) != tested.entries.get(name)
        for name in patched.keys() | tested.entries.keys()
        if patched.get(name) != tested.entries.get(name)
    )
