"""From a target to frozen content."""

import contextlib
import functools
from dataclasses import dataclass, replace
from pathlib import Path

from moot.service.runs import After, Surroundings
from moot.service.targets import AnyTarget, Changes, Delivered, Issue, PullRequest, Reviewed, Text
from moot_orchestrator.changes.blame import blame
from moot_orchestrator.changes.git import EMPTY_TREE
from moot_orchestrator.changes.lineage import traced
from moot_orchestrator.changes.records import Change
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.snapshot import changed_since, freeze, freeze_tree, target_files
from moot_orchestrator.config.files import load_config, load_keys
from moot_orchestrator.errors import MootError
from moot_orchestrator.flows.common.documents import Document
from moot_orchestrator.flows.common.start import Content
from moot_orchestrator.records import Run, Snapshot
from moot_orchestrator.results import Report
from moot_worker.disk_space import DiskSpace


@dataclass(frozen=True)
class Origin:
    """The fields by which people find a run again."""

    repository: str = ""
    branch: str = ""
    pull_request: int | None = None
    author: str = ""
    author_id: int = 0
    url: str = ""
    target_branch: str = ""
    remote: str = ""


@dataclass(frozen=True)
class Frozen:
    content: Content
    configured_by: Snapshot | None
    """The snapshot whose base holds the moot.toml that counts."""
    origin: Origin
    title: str = ""
    after: tuple[After, ...] = ()


def freeze_target(where: Surroundings, target: AnyTarget, dry_run: bool) -> Frozen:
    space = DiskSpace(where.settings.state(), where.vault)
    frozen = space.attempt(lambda: _frozen(where, target, dry_run))
    if not (frozen.content.snapshot and target.folder):
        return frozen
    return replace(frozen, origin=replace(frozen.origin, remote=Repository(target.folder).remote))


def _frozen(where: Surroundings, target: AnyTarget, dry_run: bool) -> Frozen:
    # A forge's client is imported late, as it is slow to load and most runs do not need it.
    match target:
        case Text():
            return _text(where, target)
        case Reviewed(run, text):
            kept = run.snapshot if run.snapshot and where.vault.has(run.snapshot) else None
            notes = () if kept else ("The reviewed code is not on this machine, and was not read.",)
            content = Content(kept, notes, Document(title="", text=text, body=text))
            return Frozen(content, kept, Origin(**{n: getattr(run, n) for n in vars(Origin())}))
        case Issue(url, folder):
            from moot.forges.github.issues import issue_text

            forges = load_config(where.settings).forges.values()
            _, text = issue_text(url, load_keys(where.settings), forges)
            return _text(where, Text.of(text, folder))
        case PullRequest() | Delivered():
            from moot.service.pull_requests import fetch

            pull = fetch(where, target, dry_run)
            content = _reviewed(where, pull.change, target.folder, pull.target_tip)
            content = replace(content, noted=pull.noted, intent=pull.intent)
            request = pull.request
            origin = Origin(
                repository=request.repository,
                branch=pull.change.branch,
                pull_request=request.number,
                author=request.author.name,
                author_id=request.author.id,
                url=request.url,
                target_branch=request.target,
            )
            return Frozen(content, pull.configured_by, origin, pull.title, pull.after)
    base = target.base or where.settings.diff_base
    change = freeze(where.vault, target.folder, base=base, head=target.head, staged=target.staged)
    change = change.but(branch=target.branch or change.branch)
    if not where.evaluation:  # It has no ledger, and must see no later commit.
        change = traced(where.vault, target.folder, change, target.head)
    content = replace(
        _reviewed(where, change, target.folder, base, target.head),
        document=Document(title="", text=target.text, body=target.text),
    )
    warn = functools.partial(_warn_if_outdated, where, target, change.snapshot)
    origin = Origin(Repository(target.folder).name, change.branch)
    return Frozen(
        content, change.snapshot, origin, title=target.title, after=() if target.head else (warn,)
    )


def _text(where: Surroundings, target: Text) -> Frozen:
    """The snapshot of a text's repository has HEAD as its base."""
    vault, notes = where.vault, list[str]()
    snapshot = freeze_tree(vault, target.folder, notes) if target.folder else None
    if snapshot and vault.tree(snapshot).read("moot.toml") != vault.base(snapshot).read(
        "moot.toml"
    ):
        notes.append("moot.toml has edits that are not committed; they were not used.")
    tip = target_files(vault, target.folder) if snapshot and target.folder else None
    content = Content(snapshot, tuple(notes), target.document, target.name, target_files=tip)
    if not (snapshot and target.folder):
        return Frozen(content, snapshot, Origin())
    repository = Repository(target.folder)
    return Frozen(content, snapshot, Origin(repository.name, repository.branch))


def _reviewed(
    where: Surroundings, change: Change, folder: Path, base: str | None, head: str | None = None
) -> Content:
    content = Content(
        change.snapshot,
        change=change,
        blame=functools.partial(blame, where.vault, folder, change.base),
    )
    if where.evaluation:
        # Other reviews, dismissals and any tip past the merge base may know of the defect.
        before = change.base or EMPTY_TREE
        return replace(content, target_files=target_files(where.vault, folder, before))
    return replace(
        content,
        left_open=functools.partial(where.client.left_open, change.snapshot.project, change.branch),
        target_files=target_files(where.vault, folder, base, head),
    )


def warn_if_differs(where: Surroundings, run: Run, folder: Path) -> None:
    """For a stored review of the branch that is checked out in this folder."""
    reviewed_change = run.flow in ("changeset", "fix") and run.state == "finished"
    if not (reviewed_change and run.snapshot and run.branch):
        return
    with contextlib.suppress(MootError, OSError):  # As outside a repository, or for a pruned tree.
        repository = Repository(folder)
        head, branch = repository.resolve("HEAD^{commit}", f"refs/heads/{run.branch}")
        if head == branch and repository.project(head) == run.snapshot.project:
            reviewed = run.snapshot.but(tree=where.client.report(run.id).target.digest)
            if paths := changed_since(where.vault, folder, reviewed, staged=False):
                where.tell(_outdated("working tree", paths))


def _outdated(what: str, paths: list[str]) -> str:
    return (
        f"The {what} has changed since the snapshot, and the verdict does not cover that: "
        f"{listed(paths)}. Review again."
    )


def _warn_if_outdated(
    where: Surroundings, target: Changes, snapshot: Snapshot, report: Report
) -> Report:
    """Say so if the verdict is no longer about what the user has in front of them."""
    what = "index" if target.staged else "working tree"
    try:
        paths = changed_since(where.vault, target.folder, snapshot, staged=target.staged)
    except (MootError, OSError) as error:
        # The report is paid for, and is shown whatever has become of the repository.
        note = f"Moot could not tell whether the {what} has changed since the snapshot: {error}"
    else:
        if not paths:
            return report
        note = _outdated(what, paths)
    where.tell(note)
    return report.but(notes=(*report.notes, note))
