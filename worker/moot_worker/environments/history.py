"""A `.git` that answers rev-parse, describe and log up to the tree under test.

It has no remotes, credentials or hooks. What is large is packed once, for all trees of a run.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from moot_orchestrator.changes.git import SYMLINK, Git, GitError, lines, object_id, terminated
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Environment, Snapshot, digest
from moot_worker.environments.dependencies import CACHE, HOME, TOOLS

MAX_COMMITS = 5000
"""For the base, and as many for the change."""
BRANCH = "refs/heads/main"
"""The same for every tree, so that no proof can tell two of them apart by it."""
_DATE = "2000-01-01T00:00:00Z"
_CONTENTS = "history.json"
# Housekeeping would stumble over the files that older commits lack.
_CONFIG = """\
[core]
repositoryformatversion = 0
bare = false
[user]
name = Moot
email = moot@example.invalid
[gc]
auto = 0
[maintenance]
auto = false
"""
# A tree's files are written byte for byte, so any conversion would show as an edit.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"


class _Source(NamedTuple):
    """What a checkout has of a run's history."""

    objects: Path
    tips: list[str]
    """The base commit, then the head commit if that is there."""
    ends: list[str]
    """The commits whose parents a shallow clone lacks."""
    tags: list[list[str]]
    """Each one's ref, its id, and what it points to if it is annotated."""


class _Contents(NamedTuple):
    tips: list[str]
    ends: list[str]
    tags: list[list[str]]
    """Each one's ref, its id and its commit."""


def key(snapshot: Snapshot, environment: Environment) -> str:
    """Changes whenever what `pack` makes would."""
    source = _source(environment)
    return digest(snapshot.base_tree, snapshot.tree, list(source[1:]) if source else None)


def pack(vault: Vault, snapshot: Snapshot, environment: Environment, folder: Path) -> None:
    """Fill `folder` with both trees, and with the commits and tags that lead up to them."""
    objects, contents = folder.absolute() / "objects", _Contents([], [], [])
    source = _source(environment)
    (objects / "pack").mkdir(parents=True)
    # In a workspace, none of the checkout's settings, grafts or promised objects applies.
    with vault.workspace(snapshot.base_tree, snapshot.tree) as private:
        git = private.using(GIT_OBJECT_DIRECTORY=objects)
        _copy_trees(git.borrowing(vault.objects), snapshot.base_tree, snapshot.tree)
        if source:
            with suppress(GitError):  # A damaged history is as good as none.
                contents = _copy_commits(git.borrowing(source.objects), source)
    (folder / _CONTENTS).write_text(json.dumps(contents))


def make(vault: Vault, snapshot: Snapshot, tree: StoredTree, packed: Path, git_dir: Path) -> None:
    """Make the `.git` of one tree. It can be copied anywhere, while `packed` stays in its place."""
    git_dir = git_dir.absolute()
    contents = _Contents(*json.loads((packed / _CONTENTS).read_text()))
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info"):
        (git_dir / name).mkdir(parents=True)
    (git_dir / "objects/info/alternates").write_bytes(bytes(packed.absolute() / "objects") + b"\n")
    (git_dir / "HEAD").write_text(f"ref: {BRANCH}\n")
    (git_dir / "config").write_text(_CONFIG)
    (git_dir / "info/attributes").write_text(_ATTRIBUTES)
    (git_dir / "info/exclude").write_text(f"{HOME}\n/{TOOLS}\n/{CACHE}\n")
    _end_at(git_dir, contents.ends)
    git = Git.private(git_dir).using(GIT_OBJECT_DIRECTORY=git_dir / "objects")

    base, head = [*contents.tips, "", ""][:2]
    commit = _commit(git, snapshot.base_tree, base, "The base")
    if tree.id != snapshot.base_tree:
        commit = _commit(
            git, snapshot.tree, head if head not in ("", base) else commit, "The change"
        )
    if tree.id not in (snapshot.base_tree, snapshot.tree):
        with vault.workspace(tree.id):
            _copy_trees(git.borrowing(vault.objects), tree.id, "--not", snapshot.tree)
        commit = _commit(git, tree.id, commit, "A patch")

    reached = set(git.text("rev-list", commit).split())
    _end_at(git_dir, [end for end in contents.ends if end in reached])
    tags = (f"{tag} {ref}\n" for ref, tag, target in contents.tags if target in reached)
    (git_dir / "packed-refs").write_bytes(os.fsencode("".join(tags)))
    (git_dir / BRANCH).write_text(f"{commit}\n")
    git.run("read-tree", tree.id)
    # A link that leads out of the tree is written as a file, which is no edit.
    if links := [name for name, entry in tree.entries.items() if entry.mode == SYMLINK]:
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", feed=terminated(links))


def _source(environment: Environment) -> _Source | None:
    """None without the base commit: a version that only the change has would tell them apart."""
    wanted = [object_id(c) for c in (environment.base_commit, environment.head_commit) if c]
    if not (environment.checkout and environment.base_commit):
        return None
    try:
        repository = Repository(Path(environment.checkout))
        found = repository.resolve(*(f"{commit}^{{commit}}" for commit in wanted))
        ends = sorted(repository.shallow_ends())
    except (InputError, OSError):
        return None
    tags = []
    with suppress(GitError):
        fields = "--format=%(refname) %(objectname) %(object)"
        rows = repository.git.run("for-each-ref", fields, "refs/tags").splitlines()
        tags = [os.fsdecode(row).split(" ") for row in rows]
    tips = [commit for commit in found if commit]
    return _Source(repository.objects, tips, ends, tags) if found[0] else None


def _copy_commits(git: Git, source: _Source) -> _Contents:
    _end_at(git.cwd, source.ends)
    base, *head = source.tips
    commits: set[str] = set()
    for wanted in ([base], [*head, f"^{base}"]):
        # With the boundary, the merge of an old branch does not end the history early.
        found = git.text("rev-list", "--boundary", f"--max-count={MAX_COMMITS}", *wanted)
        commits.update(found.replace("-", "").split())
    rows = git.text("rev-list", "--no-walk", "--parents", "--stdin", feed=lines(commits))
    cut = {row[:40] for row in rows.split("\n") if not commits.issuperset(row.split())}
    annotated = {tag: target for _, tag, target in source.tags if target}
    tags = []
    for ref, tag, _ in source.tags:
        target = tag
        while target in annotated:
            target = annotated[target]
        if target in commits:
            tags.append([ref, tag, target])
    _copy(git, lines(sorted(commits.union(tag for _, tag, _ in tags))))
    return _Contents(source.tips, sorted(cut | commits.intersection(source.ends)), tags)


def _copy_trees(git: Git, *trees: str) -> None:
    _copy(git, git.run("rev-list", "--objects", "--no-object-names", *trees))


def _copy(git: Git, ids: bytes) -> None:
    """Pack exactly these objects, and none that they refer to."""
    prefix = f"{git.env['GIT_OBJECT_DIRECTORY']}/pack/pack"
    git.run("pack-objects", "-q", "--non-empty", "--window=0", "--compression=1", prefix, feed=ids)


def _end_at(git_dir: Path, ends: Iterable[str]) -> None:
    """Even an empty list would make the repository shallow, of which tools warn."""
    (git_dir / "shallow").unlink(missing_ok=True)
    if listed := lines(ends):
        (git_dir / "shallow").write_bytes(listed)


def _commit(git: Git, tree: str, parent: str, message: str) -> str:
    """`parent` itself if it has this tree, else a child that gets the same id every time."""
    if parent and git.text("cat-file", "commit", parent).startswith(f"tree {tree}"):
        return parent
    git = git.using(GIT_AUTHOR_DATE=_DATE, GIT_COMMITTER_DATE=_DATE)
    return git.text("commit-tree", "-m", message, *(["-p", parent] if parent else []), tree)
