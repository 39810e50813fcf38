"""A pull request as a target, and posting its review."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from moot.clients.reporting import judged_again
from moot.forges import locating
from moot.forges.base import Forge, Host, Request
from moot.forges.hosts import connect
from moot.forges.posting import PostedReview
from moot.service.runs import After, NotDelivered, Surroundings
from moot.service.targets import Delivered, PullRequest
from moot_orchestrator.changes.lineage import traced
from moot_orchestrator.changes.records import Change
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.working import fetch_pull
from moot_orchestrator.config.files import load_config, load_keys
from moot_orchestrator.errors import ConfigError, InputError, MootError
from moot_orchestrator.findings.ledger import NO_ROOM, Dismissed, Noted, Ruled, by_finding
from moot_orchestrator.findings.state import dismissal
from moot_orchestrator.records import Snapshot
from moot_orchestrator.results import Report

EARLIER_HEADS = 10


@dataclass(frozen=True)
class Fetched:
    change: Change
    configured_by: Snapshot
    title: str
    noted: Noted
    intent: str
    target_tip: str
    request: Request
    after: tuple[After, ...] = ()


def fetch(where: Surroundings, target: PullRequest | Delivered, dry_run: bool) -> Fetched:
    if isinstance(target, Delivered):
        trees = functools.partial(_trees, where, target.folder, target.request)
        noted = PostedReview(target.forge, target.request).noted(trees)
        # A server keeps dismissals in its store, as it obeys each command.
        entries = tuple(entry for entry in noted.entries if not isinstance(entry, Dismissed))
        return _frozen(where, target.folder, target.request, noted.but(entries=entries))

    keys, settings = load_keys(where.settings), Repository(target.folder).settings
    hosts = locating.known_hosts(load_config(where.settings).forges.values(), keys)
    wanted = locating.locate(target.name, hosts, settings, keys)
    host, posts = wanted.host, target.post and not dry_run
    if posts and not host.signs_in:
        remedy = (
            "Unset GITHUB_API_URL" if host is locating.PUBLIC_GITHUB else f"Set {host.token_env}"
        )
        raise ConfigError(f"--post needs a token that may write to {host.url}. {remedy}.")

    with connect(host, wanted.repository, where.tell) as forge:
        request = forge.request(wanted.number)
        if wanted.head not in ("", request.head):
            raise InputError(
                f"This job is for {wanted.head[:12]}, but the pull request is at "
                f"{request.head[:12]}. Run the job of its last commit."
            )
        posted = PostedReview(forge, request, keys) if posts else None
        where.tell(f"Pull request {request.url} at {request.head[:12]}")
        remotes = locating.remotes(settings, [host])
        own = (n for n in remotes if remotes[n].repository.lower() == request.repository.lower())
        _fetch_commits(forge, request, target.folder, next(own, request.clone_url))
        trees = functools.partial(_trees, where, target.folder, request)
        noted = posted.with_dismissals(posted.noted(trees)) if posted else Noted()
    after = (functools.partial(_deliver, where, host, request),) if posts else ()
    return replace(_frozen(where, target.folder, request, noted), after=after)


def _fetch_commits(forge: Forge, request: Request, folder: Path, source: str) -> None:
    """The user's own remote knows their protocol and credentials. The token is the second try."""
    try:
        fetch_pull(folder, source, request.number, request.base, request.head, ref=forge.head_ref)
    except InputError:
        if not forge.host.signs_in:
            raise
        forge.fetch(request, folder)


def _trees(where: Surroundings, folder: Path, request: Request, head: str) -> dict[str, str]:
    """Those of an earlier head of the request, if this clone has it."""
    if not (head and Repository(folder).resolve(f"{head}^{{commit}}")[0]):
        return {}
    snapshot = freeze(where.vault, folder, base=request.base, head=head).snapshot
    return snapshot.model_dump(include={"tree", "base_tree"})


def _frozen(where: Surroundings, folder: Path, request: Request, noted: Noted) -> Fetched:
    # Its author picks the merge base, and could pick a commit with laxer settings.
    tip = freeze(where.vault, folder, base=request.base, head=request.base).snapshot
    change = freeze(where.vault, folder, base=request.base, head=request.head, configured_by=tip)
    change = traced(where.vault, folder, change, request.head, request.base)
    # With those snapshots at hand, verifiers see the edits since, and a mend is not checked anew.
    ruled = (e.at for e in noted.entries if isinstance(e, Ruled) and e.ruling.status == "confirmed")
    lacking = dict.fromkeys(at.head for at in ruled if at.head and not where.vault.holds(at.tree))
    for head in list(lacking)[-EARLIER_HEADS:]:
        _trees(where, folder, request, head)
    return Fetched(
        change.but(branch=request.source or f"pull/{request.number}", whole=True),
        tip,
        f"Pull request {request.number}: {request.title}",
        noted,
        request.intent,
        request.base,
        request,
    )


def _deliver(where: Surroundings, host: Host, request: Request, report: Report) -> Report:
    try:
        with connect(host, request.repository, where.tell) as forge:
            # Read anew: during the review, another job may have posted or a maintainer spoken.
            posted = PostedReview(forge, request, load_keys(where.settings))
            said = posted.with_dismissals(posted.noted()).entries
            given = [entry for entry in said if isinstance(entry, Dismissed)]
            entries = [*(where.client.entries(report.run) if report.run else ()), *given]
            ledger = posted.ledger_after(report, entries)
            standing = filter(None, map(dismissal, by_finding(entries).values()))
            # A job with no store to come back to has only the note.
            gaps = [NO_ROOM] if ledger.missing and not where.client.detached else []
            report = judged_again(report, [entry.dismissal for entry in standing], gaps)
            where.tell(f"The review is at {posted.post(report, ledger)}")
    except MootError as error:
        raise NotDelivered(
            f"The review was not posted, or only in part. {error}\nTo post it, run the same "
            "command here again, without --no-cache. While the pull request is unchanged, "
            "finished steps are reused and cost nothing.",
            report,
            exit_code=3,
        ) from error
    return report
