"""The files that say what a project depends on, and the folders that hold it in a checkout."""

import os
import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from moot_orchestrator.changes import kinds, needs
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.errors import MootError
from moot_orchestrator.records import Recipe

_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|package\.json|go\.mod|Cargo\.toml|Gemfile"
    r"|composer\.json|pom\.xml|build\.gradle(\.kts)?"
    rf"|{needs.REQUIREMENTS})$"
)
_ASIDE = re.compile(r"(^|/)(docs?|examples?|fixtures|testdata|node_modules)/")


def key_files(recipe: Recipe, paths: Collection[str]) -> list[str]:
    """Those of the paths whose change calls for a new set-up."""
    if recipe.key:
        folders = tuple(f"{name.rstrip('/')}/" for name in recipe.key)
        return [path for path in paths if path in recipe.key or path.startswith(folders)]
    return [
        path
        for path in paths
        if (_MANIFEST.search(path) or kinds.is_lock(path)) and not _ASIDE.search(path)
    ]


def differing(old: StoredTree, new: StoredTree) -> list[str]:
    if old.id == new.id:
        return []
    return sorted({path for path, _ in old.files.items() ^ new.files.items()})


def edited(recipe: Recipe, base: StoredTree, tree: StoredTree) -> list[str]:
    """The files in which the tree asks for other dependencies than the base."""
    return [
        path
        for path in key_files(recipe, differing(base, tree))
        if needs.read(path, base.read(path)) != needs.read(path, tree.read(path))
    ]


def warning(paths: list[str]) -> str:
    return (
        "The change edits the dependencies, and those installed may not match it, so nothing can "
        f"be proved and the code is judged by reading.\nThey are in: {listed(paths)}."
    )


def lendable(checkout: Path, paths: Collection[str]) -> list[str]:
    """The checkout's `.venv` and `node_modules`, if git ignores all of them and `paths` lack them.

    A workspace's packages each have a `node_modules` of their own, beside their `package.json`.
    """
    packages = {posixpath.dirname(p) for p in paths if p.endswith("/package.json")}
    names = [".venv", "node_modules", *(f"{folder}/node_modules" for folder in sorted(packages))]
    names = [
        name
        for name in names
        if os.path.isdir(checkout / name)  # noqa: PTH112 (Path raises for a name too long)
        and (checkout / name).parent.resolve() == (checkout / name).parent
    ]
    if not names:
        return []
    try:
        git = Repository(checkout).git.using(GIT_LITERAL_PATHSPECS="1")
        seen = git.fields("ls-files", "-z", "-c", "-o", "--exclude-standard", "--", *names)
    except MootError:  # It has been moved or removed since the run began.
        return []
    taken = [f"{path}/" for path in (*paths, *map(os.fsdecode, seen))]
    return [name for name in names if not any(path.startswith(f"{name}/") for path in taken)]
