"""Freezing a change: what is compared with what, its commits' messages and its target's files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from moot_orchestrator.changes import diff
from moot_orchestrator.changes.bases import find_range, find_target
from moot_orchestrator.changes.git import (
    EMPTY_TREE,
    SUBMODULE,
    SYMLINK,
    Blobs,
    Git,
    GitError,
    object_id,
)
from moot_orchestrator.changes.records import Change, FileChange
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.repository import NoRepository, Repository
from moot_orchestrator.changes.text import file_text, path_text
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.changes.worktree import Captured, capture, newly_ignored
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Snapshot

MAX_MESSAGES = 100
MAX_BYTES = 1 << 20


def freeze(
    vault: Vault,
    cwd: Path | str,
    *,
    base: str | None = None,
    head: str | None = None,
    staged: bool = False,
    configured_by: Snapshot | None = None,
) -> Change:
    """Store the working tree, the index or a commit, and compare it with its base.

    `configured_by` is another snapshot, whose base says which files are generated or vendored.
    """
    if staged and head:
        raise InputError("--staged and --head each name what to review. Give one of them.")
    repository = Repository(Path(cwd))
    commits = find_range(repository, base, head, staged)
    tip, start, notes = commits.tip, commits.start, list(commits.notes)
    tip_tree, base_tree = repository.resolve(*(f"{c or EMPTY_TREE}^{{tree}}" for c in (tip, start)))
    with vault.workspace() as private:
        git = repository.working_tree(private)
        needed = [t for t in ([base_tree, tip_tree] if head else [base_tree]) if not vault.holds(t)]
        if head:
            repository.copy_objects(git, needed, [])
            captured = Captured(tip_tree)
        else:
            captured = capture(repository, git, needed, staged=staged)
        vault.mark_complete(captured.tree, base_tree)
        snapshot = Snapshot(
            tree=captured.tree, base_tree=base_tree, project=repository.project(tip)
        )
        before = vault.base(snapshot)
        marking = vault.base(configured_by) if configured_by else before
        with vault.workspace() as bare:
            found = diff.compare(
                bare, base_tree, captured.tree, marking.entries, marking_tree=marking.id
            )
        touched = {path for file in found for path in (file.path, file.old_path) if path}
        if not (head or staged) and any(path.endswith(".gitignore") for path in touched):
            captured.withheld += newly_ignored(git, before.entries, vault.tree(snapshot).entries)
    captured.withheld += [secret for secret in captured.secrets if secret.unreadable]
    # After `git rm --cached`, a secret's row must not take the place of the deletion's.
    files = {file.path: file for file in [*captured.secrets, *found, *captured.withheld]}
    notes += [*captured.notes, *_partly_shown(found)]
    if "moot.toml" in touched:
        notes.append("The change edits moot.toml; the base's version was used.")
    if any(entry.mode == SUBMODULE for entry in before.entries.values()):
        notes.append("The files inside submodules are not in the snapshot, and were not reviewed.")
    return Change(
        snapshot=snapshot,
        base=start,
        head=tip if captured.tree == tip_tree and not captured.withheld else "",
        source="commit" if head else "index" if staged else "working tree",
        branch=commits.branch,
        whole=commits.whole,
        files=tuple(files[path] for path in sorted(files)),
        messages=_messages(repository, start, tip, notes),
        notes=tuple(notes),
    )


def freeze_tree(vault: Vault, cwd: Path | str, notes: list[str] | None = None) -> Snapshot | None:
    """The working tree with HEAD as its base, or None outside a repository.

    What the report should say about it is added to `notes`.
    """
    folder = Path(cwd).resolve()
    # Look for .git first, so that a plan outside a repository needs no git installed.
    if "GIT_DIR" not in os.environ and not any(
        (place / ".git").exists() for place in (folder, *folder.parents)
    ):
        return None
    try:
        repository = Repository(folder)
    except NoRepository:
        return None
    tip, base_tree = repository.resolve("HEAD^{commit}", "HEAD^{tree}")
    base_tree = base_tree or EMPTY_TREE
    with vault.workspace() as git:
        needed = [] if vault.holds(base_tree) else [base_tree]
        captured = capture(repository, repository.working_tree(git), needed, staged=False)
        vault.mark_complete(captured.tree, base_tree)
    if notes is not None:
        notes += captured.notes
    return Snapshot(tree=captured.tree, base_tree=base_tree, project=repository.project(tip))


def changed_since(vault: Vault, cwd: Path | str, snapshot: Snapshot, *, staged: bool) -> list[str]:
    """The paths at which the working tree, or the index, no longer is as in the snapshot."""
    repository = Repository(Path(cwd))
    with vault.workspace(snapshot.tree) as git:
        now = capture(repository, repository.working_tree(git), [], staged=staged).tree
        if now == snapshot.tree:
            return []
        names = git.fields("diff-tree", "-r", "-z", "--name-only", snapshot.tree, now)
    return [path_text(name) for name in names]


def _partly_shown(files: Iterable[FileChange]) -> Iterator[str]:
    paths = defaultdict(list)
    for file in files:
        for part in file.note.split("; "):
            if part.startswith(diff.NOT_SHOWN):
                paths[part].append(file.path)
    return (f"In {listed(where)}, {part}." for part, where in paths.items())


def _messages(repository: Repository, start: str, tip: str, notes: list[str]) -> tuple[str, ...]:
    if not tip or tip == start:
        return ()
    log = repository.git.text(
        *("rev-list", "--reverse", f"--max-count={MAX_MESSAGES + 1}", "--encoding=UTF-8"),
        *("--format=%x00%B%x00", f"{start}..{tip}" if start else tip, "--"),
    )
    messages = [message.strip() for message in log.split("\0")[1::2]]
    if len(messages) > MAX_MESSAGES:
        notes.append(f"Seats were given the last {MAX_MESSAGES} commit messages only.")
    return tuple(messages[-MAX_MESSAGES:])


class CommitFiles:
    """Reads a few files of a commit that is no part of the snapshot.

    Git runs in the vault and borrows the objects, so no setting of the repository applies.
    """

    def __init__(self, vault: Vault, repository: Repository, commit: str, name: str) -> None:
        self.name = commit[:12] if commit.startswith(name) else f"{name} at {commit[:12]}"
        self._commit = object_id(commit)
        self._git = Git.private(vault.path).borrowing(repository.objects)
        self._blobs = Blobs(self._git)

    @cached_property
    def _entries(self) -> dict[str, tuple[str, str]]:
        # Without sizes, which a partial clone does not know.
        rows = self._git.fields("ls-tree", "-r", "-z", self._commit)
        entries = {}
        for row in rows:
            facts, _, name = row.partition(b"\t")
            mode, _, blob = facts.decode().split()
            if mode != SUBMODULE:
                entries[path_text(name)] = mode, blob
        return entries

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self._entries)

    def is_link(self, path: str) -> bool:
        return self._entries[path][0] == SYMLINK

    def read(self, path: str) -> str:
        try:
            return file_text(self._blobs.read(self._entries[path][1], MAX_BYTES))
        except GitError as error:
            raise InputError("this clone has not fetched it") from error


def target_files(
    vault: Vault, cwd: Path, base: str | None = None, head: str | None = None
) -> CommitFiles | None:
    """The tip of `base`, else of the default branch. None in a repository without commits."""
    repository = Repository(cwd)
    name, commit = find_target(repository, base, head)
    return CommitFiles(vault, repository, commit, name) if commit else None
