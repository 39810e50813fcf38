"""The files that say what a project depends on."""

import re
from collections.abc import Collection

from moot_orchestrator.changes import kinds, needs
from moot_orchestrator.changes.vault import StoredTree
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
        if (_MANIFEST.search(path) or kinds.is_lock(path)) and not is_aside(path)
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


def is_aside(path: str) -> bool:
    """Whether it lies among examples or documents, whose manifests are not the project's."""
    return bool(_ASIDE.search(path))
