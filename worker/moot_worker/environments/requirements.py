"""Whether the installed packages are those that a change asks for. Nothing is run to find out."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import nodesemver
from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from moot_orchestrator.changes import kinds, needs
from moot_orchestrator.changes.dependencies import differing
from moot_orchestrator.changes.needs import Need
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.masking import mask

CHECKED_BY_THEIR_TOOLS = ("go.mod", "go.sum", "Cargo.toml", "Cargo.lock", "pom.xml")
DOCUMENTATION = ("doc", "docs", "documentation")
ABSENT = "it is not installed"
UNKNOWN = "Moot cannot check it"
MAX_RANGE = 256
MAX_REMOVED = 100


def unmet(
    base: StoredTree, tree: StoredTree, edited_paths: Iterable[str], installed: Mapping[str, Path]
) -> list[str]:
    """What the tree newly asks for and the nearest environment lacks, each on one short line.

    `installed` has the folder of each virtual environment and `node_modules`, by its name in the
    tree. What cannot be checked is listed too, as a missing piece can prove a sound change faulty.
    """
    comparison = _Comparison(base, tree, installed)
    paths = (p for p in edited_paths if posixpath.basename(p) not in CHECKED_BY_THEIR_TOOLS)
    return list(dict.fromkeys(text for path in paths for text in comparison.unmet(path)))


class _Venv:
    def __init__(self, folder: Path) -> None:
        sites = sorted(folder.glob("lib/*/site-packages"))
        self._found = {
            canonicalize_name(path.stem.partition("-")[0]): path
            for site in sites
            for path in site.glob("*.dist-info")
        }
        # The folder's name does not tell the patch release, so both ends are tried.
        minors = (re.search(r"\d+\.\d+", site.parent.name) for site in sites)
        self._pythons = [(m[0], f"{m[0]}.{patch}") for m in minors if m for patch in (0, 99)]

    def has(self, need: Need) -> bool:
        return need.name in self._found

    def lack(self, need: Need) -> str:
        if not self._pythons:
            return UNKNOWN
        if need.kind == "interpreter":
            fits = any(full in SpecifierSet(need.wanted) for _, full in self._pythons)
            return "" if fits else f"{self._pythons[0][0]} is installed"
        wanted = Requirement(need.wanted)
        return self._lack(wanted, set()) if self._applies(wanted, "") else ""

    def _lack(self, wanted: Requirement, seen: set[str]) -> str:
        if not (folder := self._found.get(canonicalize_name(wanted.name))):
            return ABSENT
        metadata = _metadata(folder)
        version = metadata.get("version") or folder.stem.partition("-")[2]
        if not wanted.specifier.contains(version, prereleases=True):
            return f"{version} is installed"
        # An installer brought what the package itself needs, but perhaps not its extras.
        for extra in map(canonicalize_name, sorted(wanted.extras)):
            listed = map(Requirement, metadata.get("requires_dist", []))
            added = [r for r in listed if self._applies(r, extra) and not self._applies(r, "")]
            if not added and extra not in map(
                canonicalize_name, metadata.get("provides_extra", [])
            ):
                return f"{version} has no extra {extra}"
            for inner in (inner for inner in added if str(inner) not in seen):
                seen.add(str(inner))
                if self._lack(inner, seen):
                    return f"it needs {inner.name}{inner.specifier}"
        return ""

    def _applies(self, wanted: Requirement, extra: str) -> bool:
        return not wanted.marker or any(
            wanted.marker.evaluate(
                {"python_version": minor, "python_full_version": full, "extra": extra}
            )
            for minor, full in self._pythons
        )


class _Comparison:
    def __init__(self, base: StoredTree, tree: StoredTree, installed: Mapping[str, Path]) -> None:
        self._base, self._tree = base, tree
        self._modules = {
            PurePosixPath(name): folder
            for name, folder in installed.items()
            if posixpath.basename(name) == "node_modules"
        }
        self._venvs = {
            PurePosixPath(name): _Venv(folder)
            for name, folder in installed.items()
            if PurePosixPath(name) not in self._modules
        }
        self._everywhere: dict[PurePosixPath, dict[str, set[str]]] = {}

    def unmet(self, path: str) -> Iterator[str]:
        old, new = (needs.read(path, tree.read(path)) for tree in (self._base, self._tree))
        dropped = {
            need for need in old - new if need.kind == "setting" and path in self._tree.files
        }
        for need in sorted((new - old) | dropped, key=str):
            try:
                lack = self._lack(need, PurePosixPath(path).parent, old, new)
            except (ValueError, OSError, RecursionError):
                lack = UNKNOWN
            if lack:
                yield f"{_short(_title(need), 60)} in {_short(path, 80)} ({_short(lack, 60)})"
        # With the package still installed, a script would pass although the import is broken.
        asked = {need.name for need in new}
        gone = {n.name for n in old if n.kind in ("python", "node") and not n.locked} - asked
        if len(gone) > MAX_REMOVED:
            yield f"{len(gone)} removed packages in {_short(path, 80)} (too many to check)"
            return
        for name in sorted(gone):
            word = re.sub(r"\W", ".", _stem(name))
            start = r"(import +|from +|require\( *|import\( *)[\"']?(py)?"
            if self._tree.has_line(rf"{start}{word}([^-_[:alnum:]]|$)", posixpath.dirname(path)):
                yield f"{_short(name, 60)} in {_short(path, 80)} (removed, and still imported)"

    def _lack(
        self, need: Need, folder: PurePosixPath, old: Collection[Need], new: Collection[Need]
    ) -> str:
        if need.kind == "build":
            # A new one may generate files, which the checkout then lacks.
            return "" if any(n.kind == "build" and n.name == need.name for n in old) else UNKNOWN
        if need.kind == "node":
            lack = self._node_lack(need, folder)
            return "" if lack == ABSENT and need.optional and not self._is_used(need) else lack
        if need.kind not in ("python", "interpreter"):
            return UNKNOWN
        homes = ([v for n, v in self._venvs.items() if n.parent == up] for up in _upwards(folder))
        if not (venvs := next(filter(None, homes), None)):
            return "no virtual environment is lent"
        # A lock file may hold a version for each Python, of which one is installed.
        versions = [n for n in new if n.locked and n.name == need.name] or [need]
        for venv in venvs:
            lack = venv.lack(need)
            if any(n not in old and not venv.lack(n) for n in versions):
                continue
            if lack == ABSENT and _is_spare(need, old, venv.has) and not self._is_used(need):
                continue
            if lack:
                return lack
        return ""

    def _node_lack(self, need: Need, folder: PurePosixPath) -> str:
        wanted = re.sub(r"^npm:.+@", "", need.wanted)
        if ".." in f"{need.place}/{need.name}".split("/") or need.name.startswith("/"):
            return UNKNOWN
        if need.place is None:
            versions = self._all_under(folder).get(need.name, set())
        else:
            versions = self._resolved(folder / need.place, need.name)
        if not versions:
            return ABSENT
        # The tree holds a member's code, and pnpm's lock file the version from a catalog.
        if wanted.startswith("workspace:") or (wanted.startswith("catalog:") and self._relocked):
            return ""
        if len(wanted) > MAX_RANGE or nodesemver.valid_range(wanted, loose=False) is None:
            return UNKNOWN
        if any(nodesemver.satisfies(version, wanted, loose=False) for version in versions):
            return ""
        return f"{max(versions)} is installed"

    def _resolved(self, start: PurePosixPath, name: str) -> set[str]:
        """The version that Node would load from this folder, if any."""
        for above in _upwards(start):
            path = above / "node_modules" / name
            for lent in (parent for parent in path.parents if parent in self._modules):
                if package := _package(self._modules[lent] / path.relative_to(lent)):
                    return {str(package.get("version", "0.0.0"))}
        return set()

    def _all_under(self, folder: PurePosixPath) -> dict[str, set[str]]:
        if folder not in self._everywhere:
            found = self._everywhere[folder] = {}
            todo = [path for name, path in self._modules.items() if name.is_relative_to(folder)]
            todo += [inner for top in todo for inner in top.glob(".*/*/node_modules")]
            while todo:
                top = todo.pop()
                for path in (*top.glob("[!.@]*"), *top.glob("@*/*")):
                    if package := _package(path):
                        name = str(package.get("name", path.relative_to(top)))
                        found.setdefault(name, set()).add(str(package.get("version")))
                    if not (path.is_symlink() or (path / "node_modules").is_symlink()):
                        todo.append(path / "node_modules")
        return self._everywhere[folder]

    def _is_used(self, need: Need) -> bool:
        """Whether code that the change edits seems to import it."""
        name = need.name
        if need.kind == "python":
            return any(each.replace("-", "_") in self._imported for each in (name, _stem(name)))
        return name.lower() in self._imported

    @cached_property
    def _imported(self) -> set[str]:
        words = set()
        for path in differing(self._base, self._tree):
            if kinds.is_code(path) and path.partition("/")[0] not in DOCUMENTATION:
                for line in (self._tree.read(path) or "").lower().split("\n"):
                    if re.search(r"\b(import|from|require)(\b|_module|orskip)", line):
                        words |= {*re.findall(r"(?:@[\w.-]+/)?[\w.-]+", line)}
                        words |= {*re.findall(r"\w+", line.replace(".", "_") + " " + line)}
        return words

    @cached_property
    def _relocked(self) -> bool:
        return any(path.endswith("pnpm-lock.yaml") for path in differing(self._base, self._tree))


def _is_spare(need: Need, old: Collection[Need], has: Callable[[Need], bool]) -> bool:
    """Whether the environment was plainly meant to go without it."""
    if need.optional or need.group in DOCUMENTATION:
        return True
    if not need.group:
        return False
    # A new group, or one that is partly there, may be just what the user would install.
    elsewhere = {n.name for n in old if not n.group}
    own = [n for n in old if n.group == need.group and n.name not in elsewhere]
    own = [n for n in own if n.kind == "python" and ";" not in n.wanted]
    return bool(own) and not any(map(has, own))


def _upwards(folder: PurePosixPath) -> list[PurePosixPath]:
    return [folder, *folder.parents]


def _metadata(folder: Path) -> RawMetadata:
    path = folder / "METADATA"
    return parse_email(path.read_bytes())[0] if path.is_file() else {}


def _stem(name: str) -> str:
    """PyYAML is imported as yaml, and python-dateutil as dateutil."""
    return re.sub(r"^py(thon-)?|-py(thon)?$", "", name)


def _package(folder: Path) -> dict[str, Any]:
    path = folder / "package.json"
    try:
        table = json.loads(path.read_bytes()) if os.path.isfile(path) else {}  # noqa: PTH113 (Path raises for a name too long)
    except (OSError, ValueError):
        return {}
    return table if isinstance(table, dict) else {}


def _title(need: Need) -> str:
    if need.kind in ("python", "build"):
        return need.wanted.partition(";")[0]
    if need.kind == "interpreter":
        return f"Python{need.wanted}"
    return f"{need.name}@{need.wanted}" if need.kind == "node" else need.name


def _short(text: str, limit: int) -> str:
    text = re.sub(r"://\S*@", "://", mask(text[:1000]))
    text = "".join(filter(str.isprintable, " ".join(text.split())))
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
