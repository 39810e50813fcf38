"""Freezing a change: what is compared with what, and all that seats are told about it."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from moot_orchestrator.changes import diff
from moot_orchestrator.changes.git import EMPTY_TREE, SUBMODULE, SYMLINK
from moot_orchestrator.changes.records import Change, FileChange
from moot_orchestrator.changes.repository import NoRepository, Repository
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.changes.worktree import Captured, capture, newly_ignored
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Snapshot

GUIDANCE = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")
MAX_MESSAGES = 100
_DEFAULT_BRANCHES = (
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
)


def freeze(
    vault: Vault,
    cwd: Path | str,
    *,
    base: str | None = None,
    head: str | None = None,
    staged: bool = False,
) -> Change:
    """Store the working tree, the index or a commit, and compare it with its base."""
    if staged and head:
        raise InputError("--staged and --head each name what to review. Give one of them.")
    repository = Repository(Path(cwd))
    notes: list[str] = []
    tip, start = _commits(repository, base, head, staged, notes)
    tip_tree, base_tree = repository.resolve(*(f"{c or EMPTY_TREE}^{{tree}}" for c in (tip, start)))
    with vault.workspace() as private:
        git = repository.working_tree(private)
        needed = [t for t in ([base_tree, tip_tree] if head else [base_tree]) if not vault.holds(t)]
        if head:
            repository.copy_objects(git, needed, [])
            captured = Captured(tip_tree)
        else:
            captured = capture(repository, git, needed, staged=staged)
        vault.vouch(captured.tree, base_tree)
        snapshot = Snapshot(
            tree=captured.tree, base_tree=base_tree, project=repository.project(tip)
        )
        before = vault.base(snapshot)
        with vault.workspace() as bare:
            found = diff.compare(bare, base_tree, captured.tree, before.entries)
        touched = {path for file in found for path in (file.path, file.old_path) if path}
        if not (head or staged) and any(path.endswith(".gitignore") for path in touched):
            captured.withheld += newly_ignored(git, before.entries, vault.tree(snapshot).entries)
    files = {file.path: file for file in [*found, *captured.withheld]}
    notes += captured.notes
    if "moot.toml" in touched:
        notes.append("The change edits moot.toml; the base's version was used.")
    if any(entry.mode == SUBMODULE for entry in before.entries.values()):
        notes.append("The files inside submodules are not in the snapshot, and were not reviewed.")
    return Change(
        snapshot=snapshot,
        base=start,
        head=tip if captured.tree == tip_tree and not captured.withheld else "",
        branch=_branch(repository, head),
        files=tuple(files[path] for path in sorted(files)),
        messages=_messages(repository, start, tip, notes),
        guidance=_guidance(before, files.values()),
        notes=tuple(notes),
    )


def freeze_tree(vault: Vault, cwd: Path | str) -> Snapshot | None:
    """The working tree with HEAD as its base, or None outside a repository."""
    folder = Path(cwd).resolve()
    # Looking first spares a plan the need for git to be installed.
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
        tree = capture(repository, repository.working_tree(git), needed, staged=False).tree
        vault.vouch(tree, base_tree)
    return Snapshot(tree=tree, base_tree=base_tree, project=repository.project(tip))


def _commits(
    repository: Repository, base: str | None, head: str | None, staged: bool, notes: list[str]
) -> tuple[str, str]:
    """The newest commit of the change, and the one that it is compared with."""
    candidates = [base] if base else _DEFAULT_BRANCHES
    tip, merging, *found = repository.resolve(
        *(f"{name}^{{commit}}" for name in (head or "HEAD", "MERGE_HEAD", *candidates))
    )
    for flag, name, commit in (
        ("--head", head, tip),
        ("--base (or MOOT_DIFF_BASE)", base, found[0]),
    ):
        if name and not commit:
            fetch = "git fetch --unshallow" if repository.shallow else "git fetch"
            raise InputError(
                f"{flag} {name!r} is no commit here. Check its name, or run `{fetch}`."
            )
    if not tip:
        return "", found[0] if base else ""
    if staged and not base:
        return tip, tip
    if not any(found):
        notes.append(
            "No default branch was found, so only what is not committed was reviewed. "
            "Name the branch with --base."
        )
        return tip, tip
    name, other = next(pair for pair in zip(candidates, found, strict=True) if pair[1])
    # In the middle of a merge, what it brings in from the other branch is not part of the change.
    parents = [tip, merging] if merging and not head else [tip]
    start = tip if other == tip else repository.git.text("merge-base", other, *parents, ok=(0, 1))
    if start:
        if base and start != other:
            notes.append(f"Compared with {start[:12]}, the merge base with {base}.")
        return tip, start
    if repository.shallow:
        raise InputError(
            f"This shallow clone does not reach back to where the change left {name}. "
            "Run `git fetch --unshallow`, or set `fetch-depth: 0` in actions/checkout."
        )
    if not base:
        raise InputError(f"The change shares no history with {name}. Name its base with --base.")
    notes.append(f"The change shares no history with {base}, so the two were compared directly.")
    return tip, other


def _branch(repository: Repository, head: str | None) -> str:
    if head and head.startswith("-"):
        return ""
    name = repository.git.text(
        "rev-parse", "--quiet", "--verify", "--symbolic-full-name", head or "HEAD", ok=(0, 1)
    )
    return name.split("/", 2)[-1] if name.startswith("refs/") else ""


def _messages(repository: Repository, start: str, tip: str, notes: list[str]) -> tuple[str, ...]:
    if not tip or tip == start:
        return ()
    log = repository.git.text(
        *("rev-list", "--reverse", f"--max-count={MAX_MESSAGES + 1}", "--encoding=UTF-8"),
        *("--format=%x00%B%x00", f"{start}..{tip}", "--"),
    )
    messages = [message.strip() for message in log.split("\0")[1::2]]
    if len(messages) > MAX_MESSAGES:
        notes.append(f"Seats were given the last {MAX_MESSAGES} commit messages only.")
    return tuple(messages[-MAX_MESSAGES:])


def _guidance(base: StoredTree, files: Iterable[FileChange]) -> dict[str, str]:
    folders = {""}
    for file in files:
        for path in (file.path, file.old_path or ""):
            while (path := posixpath.dirname(path)) not in folders:
                folders.add(path)
    paths = [posixpath.join(folder, name) for folder in sorted(folders) for name in GUIDANCE]
    guidance = {}
    for path in paths:
        text = base.read(path)
        if text and base.files[path].mode == SYMLINK:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
            text = None if target in paths else base.read(target)
        if text:
            guidance[path] = text
    return guidance
