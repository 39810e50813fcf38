"""The ignored files that a project generated, which a checkout lends: never settings or secrets.

A file is lent only if it is of a kind that is known here. Each kind knows its sources.
"""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dotenv import dotenv_values

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.dependencies import differing
from moot_orchestrator.changes.secrets import is_named_like_a_secret
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.masking import secrets_in
from moot_worker.environments.dependencies import is_venv
from moot_worker.environments.mirrors import text_of

MAX_FILES = 20_000
MAX_BYTES = 512 * 2**20
"""Both hold for one ignored folder. Each run of a proof copies it."""

_VERSION = re.compile(r"_*(\w+_)?version(_\w+)?_*\.\w+")
_STUB = re.compile(r".*(_pb2?(_grpc)?|[._]pb(\.gw)?|_grpc)\.(d\.)?\w+")
_SAYS_GENERATED = re.compile(
    r"(?im)^\W*(this|the)? ?(file|code)? ?(is|was|has been)? ?(auto(matically)?\W?)?generated "
    r"(by|from|with|code|file)|@generated|do not edit"
)
_SETTINGS = re.compile(
    r"setting|secret|credential|conf|local|env|keys?\b|token|passw|export|option"
)
_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f90", ".cu")
_COMPILED = (".so", ".node", ".dylib")
_BUILT = re.compile(r"(dist|lib|build|out|esm?|cjs|umd|types|generated)([-_.]\w+)?")
"""The list is fixed, or else a change's manifest could ask for any ignored folder."""
_HAND_WRITTEN = re.compile(r"\.(py|[cm]?[jt]s|json|ya?ml|toml|ini|txt|conf|properties)$")
CMAKE_BUILD = "cmake --build"
_OTHER_OUTPUT = ("build", "target", "dist", "htmlcov", "coverage", "site", "_build", "out", "tmp")
_TESTS = re.compile(r"(^|/)(tests?|__tests__|spec)/|[._](test|spec)\.\w+$|(^|/)test_[^/]*$")
_IMPORTS = re.compile(r"\b(import|import_module|require|include|from|source|mod)\b")


@dataclass(frozen=True)
class Product:
    """An ignored file or folder that is lent."""

    files: tuple[str, ...]
    sources: str = "(?!)"
    """Matches the path of each file that it may have been made from."""
    remake: str = ""
    """A command that makes it again, from the top of the tree."""
    order: int = 0
    """One that needs another is made later."""
    only_code: bool = False
    """Then tests and documents are not among its sources."""
    guessed: bool = False
    """Whether `sources` is too wide to go by the files' times."""

    def sources_among(self, paths: Iterable[str]) -> list[str]:
        found = filter(re.compile(self.sources).match, paths)
        return [p for p in found if not (self.only_code and (kinds.is_docs(p) or _TESTS.search(p)))]

    def is_outdated(self, checkout: Path, paths: Iterable[str]) -> bool:
        """Whether a source is newer in the checkout, as after `git pull`."""

        def newest(names: Iterable[str]) -> int:
            there = (path for name in names if os.path.lexists(path := checkout / name))
            return max((path.lstat().st_mtime_ns for path in there), default=0)

        return not self.guessed and newest(self.sources_among(paths)) > newest(self.files)


@dataclass
class Generated:
    lent: dict[str, Product] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    """The ignored code and data that is not lent."""


def find(checkout: Path, ignored: Iterable[str], tree: StoredTree) -> Generated:
    ignored = list(ignored)
    found, finder = Generated(), _Finder(checkout, tree, ignored)
    for entry in ignored:
        name = entry.removesuffix("/")
        path = checkout / name
        if path.name in kinds.CACHES or path.name.startswith(".") or path.is_symlink():
            continue
        if name in tree.paths() or (entry != name and is_venv(path)):
            continue
        files = _files(checkout, name) if entry != name else [name]
        if entry != name and (whole := finder.folder(name, files)):
            lent = {name: whole}
        elif entry != name and path.name in _OTHER_OUTPUT:
            continue
        else:
            lent = {file: product for file in files if (product := finder.file(file))}
            markers = [file for file in files if lent and _is_empty_package(checkout / file)]
            lent |= {file: Product((file,)) for file in markers}
        found.lent |= lent
        taken = {file for product in lent.values() for file in product.files}
        if code := [file for file in files if kinds.is_code(file) and file not in taken]:
            found.withheld += code if lent else [entry]
        elif entry == name and not lent:
            found.withheld.append(name)
    return found


def _files(checkout: Path, folder: str) -> list[str]:
    """Its plain files. None if they are too many or too large."""
    found, size, pending = list[str](), 0, [folder]
    while pending:
        with suppress(OSError), os.scandir(checkout / (here := pending.pop())) as listing:
            for child in listing:
                if child.is_dir(follow_symlinks=False) and child.name not in kinds.CACHES:
                    pending += [] if child.name == ".git" else [f"{here}/{child.name}"]
                elif child.is_file(follow_symlinks=False):
                    found.append(f"{here}/{child.name}")
                    size += child.stat().st_size
        if len(found) > MAX_FILES or size > MAX_BYTES:
            return []
    return sorted(found)


def _is_empty_package(path: Path) -> bool:
    return path.name == "__init__.py" and text_of(path) == ""


class _Finder:
    def __init__(self, checkout: Path, tree: StoredTree, ignored: Iterable[str]) -> None:
        self._checkout, self._tree = checkout, tree
        self._secrets = {
            os.fsencode(value)
            for name in ignored
            if re.fullmatch(r"\.env.*|.*\.env", posixpath.basename(name))
            and text_of(checkout / name)
            for key, value in dotenv_values(checkout / name, encoding="latin-1").items()
            if value
            and len(value) >= 8
            and (re.search("(?i)key|secret|token|pass", key) or "@" in value)
        }
        """A bundler may have written these into what it made."""

    @cached_property
    def _packages(self) -> dict[str, dict[str, object]]:
        return {
            posixpath.dirname(path): _manifest(self._tree, path)
            for path in self._tree.paths()
            if posixpath.basename(path) == "package.json"
        }

    @cached_property
    def _stems(self) -> set[str]:
        code = filter(kinds.is_code, self._tree.paths())
        return {posixpath.basename(path).lower().partition(".")[0] for path in code}

    def folder(self, name: str, files: list[str]) -> Product | None:
        parent, own = posixpath.split(name)
        kept = tuple(file for file in files if not self._is_settings(file))
        cmake = text_of(self._checkout / name / "CMakeCache.txt")
        if own.endswith(".egg-info"):
            product = Product(kept)
        elif cmake and not secrets_in(cmake):
            product = Product(kept, ".", f"{CMAKE_BUILD} {shlex.quote(name)}", only_code=True)
        elif _BUILT.fullmatch(own) and own in _entry_folders(self._packages.get(parent, {})):
            needed = self._with_dependencies(parent)
            sources = "|".join([*(re.escape(f"{f}/" if f else "") for f in needed), "[^/]+$"])
            product = Product(
                kept, sources, self._package_build(parent), len(needed), only_code=True
            )
        else:
            return None
        return product if kept and not any(map(self._holds_secret, kept)) else None

    def file(self, name: str) -> Product | None:
        path = self._checkout / name
        own = path.name.lower()
        if own.endswith(_COMPILED):
            project = next((f for f in _above(name) if f"{f}setup.py" in self._tree.paths()), None)
            again = (
                f"cd ./{shlex.quote(project or '')} && python setup.py build_ext --inplace --force"
            )
            sources = rf".*({'|'.join(map(re.escape, _NATIVE))})$"
            product = Product((name,), sources, "" if project is None else again, only_code=True)
        elif not (kinds.is_code(name) and (text := text_of(path))):
            return None
        elif _STUB.fullmatch(own):
            product = Product((name,), r".*\.proto$")
        elif _SETTINGS.search(own) and own != "config.h":
            return None
        elif _VERSION.fullmatch(own) and len(text) < 4096:
            product = Product((name,))
        elif _SAYS_GENERATED.search(text[:1000]):
            product = Product((name,), _likely_sources(own, text[:1000]), guessed=True)
        else:
            return None
        return None if self._holds_secret(name) or secrets_in(text_of(path) or "") else product

    def _is_settings(self, name: str) -> bool:
        """A built `config.js` is none if the project has a source of that name."""
        own = posixpath.basename(name).lower()
        named = _SETTINGS.search(own) and own.partition(".")[0] not in self._stems
        return is_named_like_a_secret(name) or bool(named and _HAND_WRITTEN.search(own))

    def _holds_secret(self, name: str) -> bool:
        with suppress(OSError):
            content = (self._checkout / name).read_bytes() if self._secrets else b""
            return any(secret in content for secret in self._secrets)
        return True

    def _with_dependencies(self, folder: str) -> list[str]:
        """The package and those of the workspace that it needs, which its build may take in."""
        by_name = {str(manifest.get("name")): at for at, manifest in self._packages.items()}
        found = [folder]
        for each in found:
            tables = [v for k, v in self._packages[each].items() if k.endswith("ependencies")]
            names = {name for table in tables if isinstance(table, dict) for name in table}
            found += sorted({by_name[name] for name in names & by_name.keys()} - {*found})
        return found

    def _package_build(self, folder: str) -> str:
        scripts = self._packages[folder].get("scripts")
        if not (isinstance(scripts, dict) and "build" in scripts):
            return ""
        locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
        near = (f"{above}{lock}" for above in _above(f"{folder}/x") for lock in locks)
        lock = next((posixpath.basename(path) for path in near if path in self._tree.paths()), "")
        return f"cd ./{shlex.quote(folder)} && {locks.get(lock, 'npm')} run build"


def _above(name: str) -> list[str]:
    """The folders that hold it, the nearest first, each ready for a name to be added."""
    parts = name.removeprefix("/").split("/")[:-1]
    return ["".join(f"{part}/" for part in parts[:end]) for end in range(len(parts), -1, -1)]


def _manifest(tree: StoredTree, path: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(tree.read(path) or ""), dict):
            return found
    return {}


def _entry_folders(manifest: dict[str, object]) -> set[str]:
    """Those from which others import a package."""
    entries = json.dumps([manifest.get(k) for k in ("main", "module", "exports", "bin", "types")])
    return set(re.findall(r'"(?:\./)?([\w.-]+)[/"]', entries))


def _likely_sources(name: str, head: str) -> str:
    """All that is not code, a generator, and a file that has its name or that its head names."""
    stems = {name.partition(".")[0], *re.findall(r"([\w-]+)\.[a-z]\w{0,7}\b", head)}
    named = "|".join(re.escape(stem.strip("_")) for stem in stems if stem.strip("_"))
    other = r"\.(proto|thrift|graphql|gql|g4|[ly]y?|in|idl|fbs|capnp"
    other += r"|json|ya?ml|xml|xsd|sql|j2|tmpl|[ct]sv|toml|txt)$"
    return rf"(?i).*({other}|gen|schema|(^|/)_*({named or '(?!)'})[._][^/]*$)"


def newly_missed(withheld: Collection[str], base: StoredTree, tree: StoredTree) -> Iterator[str]:
    """The ignored code that is not there, and that the tree imports where its base did not.

    `withheld` are such files and folders.
    """
    tracked = {
        part.rpartition(".")[0] or part
        for path in (filter(kinds.is_code, tree.paths()) if withheld else ())
        for part in path.split("/")
    }
    for path in filter(kinds.is_code, differing(base, tree) if withheld else ()):
        old = set((base.read(path) or "").splitlines())
        lines = [line for line in (tree.read(path) or "").splitlines() if line not in old]
        imported = set(re.findall(r"[\w-]+", "\n".join(filter(_IMPORTS.search, lines))))
        named = set(re.findall(r"[\w.-]+", "\n".join(lines)))
        for name in withheld:
            folder, own = posixpath.split(name.removesuffix("/"))
            stem = own.partition(".")[0]
            # A name that the project's own code has too means this one only from beside it.
            meant = stem not in tracked or (
                kinds.is_code(name) and folder == posixpath.dirname(path)
            )
            importable = name.endswith("/") or kinds.is_code(name)
            if (importable and meant and stem in imported) or (not importable and own in named):
                yield name


def made_from_sources(top: Path, names: Iterable[str], tree: StoredTree) -> list[Product]:
    """The code among what a set-up made. Here it does not matter what may be lent."""
    finder = _Finder(top, tree, ())
    files = (file for name in names for file in (_files(top, name) or [name]))
    products = {
        product.sources: product
        for file in filter(kinds.is_code, files)
        if not set(file.split("/")) & {*_OTHER_OUTPUT, "lib"}
        for product in [
            finder.file(file) or Product((file,), _likely_sources(posixpath.basename(file), ""))
        ]
    }
    return list(products.values())


def named_in_gitignore(tree: StoredTree) -> list[str]:
    """The code that the tree's own rules name. Without a checkout, only this tells of it."""
    rules = (path for path in tree.paths() if posixpath.basename(path) == ".gitignore")
    lines = (line.strip() for path in rules for line in (tree.read(path) or "").splitlines())
    plain = (line for line in lines if re.fullmatch(r"([^#!\s]*/)?[\w.-]+", line))
    return [line for line in plain if kinds.is_code(line)]
