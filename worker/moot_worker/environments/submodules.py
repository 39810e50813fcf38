"""The files of submodules, from the commits that a checkout has and never from its own files."""

import os
import re
from pathlib import Path

from moot_orchestrator.changes.git import SUBMODULE, Git, GitError, object_id
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.records import Snapshot
from moot_sandbox.folders import remove, scratch
from moot_worker.environments import trees


def recorded(tree: StoredTree) -> dict[str, str]:
    """Each submodule's commit, by its path."""
    return {os.fsdecode(name): e.id for name, e in tree.entries.items() if e.mode == SUBMODULE}


def write(checkout: Path, path: str, commit: str, folder: Path) -> bool:
    """Write a submodule into a new folder. False if the checkout lacks it, or that commit.

    A nested one that is lacking stays an empty folder.
    """
    commit, checkout = object_id(commit), checkout.resolve()
    with scratch() as temporary:
        try:
            objects = _objects(checkout, path)
            if not objects:
                return False
            # In a vault of its own, none of the submodule's settings applies.
            vault = Vault(temporary / "vault")
            (vault.objects / "info").mkdir()
            (vault.objects / "info/alternates").write_bytes(bytes(objects) + b"\n")
            with vault.workspace() as git:
                tree_id = git.text("rev-parse", "--verify", f"{commit}^{{commit}}^{{tree}}")
                git.run("rev-list", "--objects", "--quiet", tree_id)  # A partial clone has gaps.
            vault.mark_complete(tree_id)
            tree = vault.tree(Snapshot(tree=tree_id, base_tree=tree_id, project=""))
            nested = recorded(tree)
            vault.checkout(tree_id, folder)
        except GitError:
            remove(folder)
            return False
        for name, inner in nested.items():
            if not write(checkout / path, name, inner, folder / name):
                (folder / name).mkdir(exist_ok=True)
        # Last, since a link can lead out through one of a nested submodule.
        trees.restore_links(folder, tree)
    return True


def _objects(checkout: Path, path: str) -> Path | None:
    """The store of the submodule at this path, if the user has initialised one there.

    A change writes .gitmodules, and the index once it is checked out. So neither is enough to
    tell a submodule from a private clone that lies in the checkout.
    """
    place = checkout / path
    inside = place != checkout and place.is_relative_to(checkout) and trees.is_direct(place)
    if not (inside and os.path.lexists(place / ".git")):
        return None
    outer, inner = _git(checkout), _git(place)
    rows = outer.fields("ls-files", "--stage", "-z", "--", path)
    listed = rb"%b \w+ \d\t%b" % (SUBMODULE.encode(), re.escape(os.fsencode(path)))
    if not any(re.fullmatch(listed, row) for row in rows):
        return None
    objects = _git_path(inner, "objects")
    if objects.is_relative_to(_git_path(outer, "modules")):
        return objects
    # One that was cloned before it was added keeps its own .git folder.
    known = _settings(outer, r"^submodule\..*\.url$") & _settings(inner, r"^remote\..*\.url$")
    return objects if known else None


def _git(folder: Path) -> Git:
    """For commands that only read. It ignores the variables that a hook was started with."""
    git = Git.private(folder / ".git").within(folder).configured({"core.fsmonitor": ""})
    return git.using(GIT_LITERAL_PATHSPECS="1", GIT_ALLOW_PROTOCOL="", GIT_NO_LAZY_FETCH="1")


def _git_path(git: Git, name: str) -> Path:
    found = git.run("rev-parse", "--path-format=absolute", "--git-path", name)
    return Path(os.fsdecode(found.removesuffix(b"\n")))


def _settings(git: Git, pattern: str) -> set[bytes]:
    rows = git.fields("config", "-z", "--get-regexp", pattern, ok=(0, 1))
    return {row.partition(b"\n")[2] for row in rows}
