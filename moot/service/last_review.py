"""Reading back the branch's earlier reviews, one of which a second look may build on."""

import functools
from contextlib import suppress

from moot.clients.base import Filters
from moot.service.freezing import Origin
from moot.service.runs import Surroundings
from moot_orchestrator.errors import NotFound
from moot_orchestrator.flows.common.start import Content, LastReview
from moot_orchestrator.results import Report

SEARCHED_RUNS = 10
"""After so many incomplete reviews in a row, the next is a full one."""


def last_review(
    where: Surroundings, content: Content, origin: Origin, usable: bool
) -> LastReview | None:
    """None before the first. It has no report if none can be built on, or `usable` is False."""
    client, change = where.client, content.change
    if where.evaluation or not (change and change.branch):
        return None
    own = Filters(user=client.user, project=change.snapshot.project, flow="changeset")
    # Requests from forks may share a branch's name with each other, and with a local branch.
    own |= (
        {"pull_request": origin.pull_request} if origin.pull_request else {"branch": change.branch}
    )
    own |= {"status": "finished"}
    for limit in (1, SEARCHED_RUNS):
        found = client.runs(limit, **own)
        if not (
            found := [run for run in found if origin.pull_request or run.branch == change.branch]
        ):
            return None
        # Under another target's rules, or the user's own, a review vouches for nothing here.
        runs = [run for run in found if run.target_branch == origin.target_branch]
        with suppress(NotFound):  # It was pruned meanwhile.
            reports = (client.report(run.id) for run in runs if usable)
            report = next(filter(_is_complete, reports), None)
            if report and where.vault.holds(seen := report.target.digest):
                edits = functools.partial(where.vault.tree(change.snapshot).changes_since, seen)
                return LastReview(report, client.input(report.run), edits)
    return LastReview()


def _is_complete(report: Report) -> bool:
    """The verdict cannot tell: REVISE hides a gap, and a quorum a seat that failed."""
    delivered = all(seat.state in ("delivered", "skipped") for seat in report.seats)
    return delivered and report.gate is not None and not report.gate.gaps
