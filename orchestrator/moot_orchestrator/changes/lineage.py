"""How the work under review stands to its target branch. The ledger goes by that."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from moot_orchestrator.changes import diff
from moot_orchestrator.changes.bases import default_tip
from moot_orchestrator.changes.git import EMPTY_TREE, Git, GitError, lines
from moot_orchestrator.changes.records import (
    HISTORY,
    SHORT_ID,
    Change,
    Commit,
    FileChange,
    Lineage,
    line_mark,
    version_mark,
)
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.records import digest

MAX_VERSIONS = 2000
"""Of one commit. What a larger one brought counts as landed only while the base still holds it."""
_RAW = re.compile(rb"([0-9a-f]{40})\0|:\d+ \d+ (\w+) (\w+) \w+\0([^\0]*)\0")


def traced(vault: Vault, cwd: Path, change: Change, head: str | None, target: str = "") -> Change:
    """The change with its lineage. `target` is its target branch's tip, if not the default one's.

    If that is not known, nothing counts as landed.
    """
    repository = Repository(cwd)
    tip, default = default_tip(repository, head)
    target = target or default
    fork, ahead, tree = change.base, [], change.snapshot.tree
    if target and change.base:
        fork = repository.git.text("merge-base", change.base, target, ok=(0, 1)) or fork
    if tip:
        stop = target or change.base
        ahead = repository.git.text("rev-list", tip, *([f"^{stop}"] if stop else ()), "--").split()
    with vault.workspace(tree) as private:
        git, start = private.borrowing(repository.objects), fork or EMPTY_TREE
        files: Sequence[FileChange] = change.files
        if fork != change.base:
            files = diff.compare(git, start, tree, {})
        changed = _RAW.findall(git.run("diff-tree", "-r", "-z", "--no-renames", start, tree))
        history = _history(repository, git, fork) if target and fork else ()
    removed = {line_mark(row.text) for file in files for row in file.rows("-")}
    added = (line_mark(row.text) for file in files for row in file.rows("+") if row.text.strip())
    found = Lineage(
        fork=fork[:SHORT_ID],
        commits=tuple(commit[:SHORT_ID] for commit in ahead),
        before={path_text(name): _blob(old) for _, old, _, name in changed},
        added=" ".join(mark for mark in added if mark not in removed),
        edits={file.path: " ".join(file.edit_marks()) for file in files if file.hunks},
        former_projects=_former_projects(vault, repository, change.snapshot.project, tip),
        history=history,
    )
    return change.but(lineage=found)


def _former_projects(
    vault: Vault, repository: Repository, project: str, tip: str
) -> tuple[str, ...]:
    """A first commit or a new remote changes the id. A commit shows that it is the same clone."""
    file = vault.path / "projects" / digest(bytes(repository.shared_folder).hex())[:16]
    rows = file.read_text().splitlines() if file.exists() else []
    known = dict(row.partition(" ")[::2] for row in rows)
    if project not in known:
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as out:
            out.write(f"{project} {tip}\n")
    others = {name: commit for name, commit in known.items() if name != project}
    return tuple(
        n
        for n, commit in others.items()
        if not commit or repository.resolve(f"{commit}^{{commit}}")[0]
    )


def _history(repository: Repository, git: Git, fork: str) -> tuple[Commit, ...]:
    log = repository.git.text("rev-list", "--timestamp", "--parents", f"-{HISTORY}", fork, "--")
    rows = [row.split() for row in log.split("\n")]
    versions: dict[str, list[str]] = {row[1]: [] for row in rows}
    with suppress(GitError):  # A shallow or partial clone lacks some of these trees.
        feed = lines(row[1] for row in rows if len(row) == 3)
        own: list[str] = []
        for commit, _, blob, name in _RAW.findall(
            git.run("diff-tree", "--stdin", "-r", "-z", "--no-renames", feed=feed)
        ):
            if commit:
                own = versions[commit.decode()]
            elif len(own) < MAX_VERSIONS:
                own.append(version_mark(path_text(name), _blob(blob)))
    return tuple(
        Commit(
            id=commit[:SHORT_ID],
            parents=tuple(parent[:SHORT_ID] for parent in parents),
            time=int(time),
            versions=" ".join(versions[commit]),
        )
        for time, commit, *parents in rows
    )


def _blob(raw: bytes) -> str:
    return raw[:SHORT_ID].decode() if raw.strip(b"0") else ""
