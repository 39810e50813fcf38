"""Asking an agent about one finding, or having it verified again."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from moot.service.core import Service
from moot.service.findings import run_with
from moot.service.runs import RunHandle
from moot.service.targets import Changes, Delivered, PullRequest, Reviewed
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.config.schema import UNTRUSTED
from moot_orchestrator.errors import Conflict, InputError
from moot_orchestrator.records import Run
from moot_orchestrator.results import Report


def ask_about(
    service: Service, run: str | None, name: str, question: str, limits: Mapping[str, Any]
) -> RunHandle:
    """The agent may do no more with the code than the review's agents could."""
    review = service.client.run(run or run_with(service.client, name))
    options = {"finding": service.client.report(review.id).only(name), **_trust(review)}
    return service.start("explain", Reviewed(review, question), {**limits, **options})


def dispute_finding(
    service: Service,
    run: str | None,
    name: str,
    fact: str,
    where: Path | Delivered,
    limits: Mapping[str, Any],
) -> RunHandle:
    """On what its branch or pull request holds now, and on the terms of its review."""
    client = service.client
    review = client.run(run or run_with(client, name))
    report = client.report(review.id)
    finding = report.only(name)
    if review.flow != "changeset" or review.evaluation or not review.snapshot:
        raise Conflict("Only a finding of a changeset review can be disputed.")
    if finding.status == "dismissed":
        undo = "/moot restore {}" if isinstance(where, Delivered) else "moot dismiss {} --undo"
        raise Conflict(f"Finding {finding.id} is dismissed. First: {undo.format(finding.id)}")
    terms = json.loads(client.input(review.id))
    target: Changes | PullRequest | Delivered
    if isinstance(where, Delivered):
        target = where
    elif review.pull_request is not None:
        if review.user != client.user:
            raise Conflict(
                f"Run {review.id} gates a pull request, and only that gate's own verifiers lift "
                f"its findings. Comment there, if you may write: /moot dispute {finding.id} FACT"
            )
        target = PullRequest(where, str(review.pull_request))
    else:
        repository = Repository(where)
        if review.snapshot.project != repository.project(*repository.resolve("HEAD^{commit}")):
            raise InputError(f"Run this inside the repository that run {review.id} reviewed.")
        target = _same_work(repository, review, report, terms["change"])
    options = {"finding": finding.id, "fact": fact, "fail_on": terms["fail_on"]}
    options |= {"intent": terms.get("intent", ""), **_trust(review)}
    return service.start("dispute", target, {**limits, **options})


def _same_work(
    repository: Repository, review: Run, report: Report, change: Mapping[str, Any]
) -> Changes:
    """The working tree, the index or the branch's tip, whichever the review was of."""
    folder, branch, source = repository.root, review.branch, change.get("source")
    base = None if change.get("whole") else report.target.base
    if source != "commit" and branch in (repository.branch, ""):
        return Changes(folder, base, staged=source == "index", branch=branch)
    head = repository.resolve(f"refs/heads/{branch}")[0] or report.target.head
    if not (head and report.target.head):
        raise InputError(f"Run {review.id} reviewed work on {branch}. Switch to that first.")
    return Changes(folder, base, head, branch=branch)


def _trust(review: Run) -> dict[str, Any]:
    return {"preset": None if review.environment else UNTRUSTED, "no_net": review.no_net}
