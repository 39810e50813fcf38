"""The user's compilers and package managers, and what each needs to work offline.

The list is fixed: a repository chooses no mount.
"""

import os
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from moot_orchestrator.changes.dependencies import is_aside
from moot_orchestrator.records import digest
from moot_sandbox.mounts import exposure
from moot_sandbox.programs import SYSTEM_PATH, install_mounts
from moot_worker.environments.borrowing import settings
from moot_worker.environments.dependencies import CACHE, HOME, TOOLS, TOP, Dependencies
from moot_worker.environments.mirrors import text_of


@dataclass(frozen=True)
class Toolchain:
    manifests: tuple[str, ...]
    programs: tuple[str, ...]
    offline: Callable[[Path | None, str], Dependencies]
    """Takes the HOME that holds its packages, if there is one, and how commands call that."""
    sources: tuple[str, ...] = ()
    """The commands below run only for a change that edits such a file, or a manifest."""
    warm_up: str = ""
    """Compiles the dependencies, once."""
    build: str = ""
    """Compiles the tests, once for each tree."""
    check: str = ""
    """Fails if a manifest asks for a package that is not there."""

    def folders(self, paths: Iterable[str]) -> list[str]:
        likely = (path for path in paths if path.endswith(self.manifests))
        found = {folder for folder, name in map(posixpath.split, likely) if name in self.manifests}
        return sorted(folder for folder in found if not is_aside(f"{folder}/"))

    def edited_projects(self, paths: Iterable[str], edited: Iterable[str]) -> list[str]:
        """The nearest folder with a manifest, for each edited file of its kind."""
        files = [path for path in edited if path.endswith((*self.sources, *self.manifests))]
        folders = self.folders(paths)[::-1] if files and self.sources else []
        nearest = (next((f for f in folders if _holds(f, path)), None) for path in files)
        return sorted({folder for folder in nearest if folder is not None})


def _holds(folder: str, path: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _lent(home: Path | None, shown: str, name: str, variable: str = "") -> tuple[str, Dependencies]:
    """A folder in HOME, or where the user's variable has moved it: its path and its mount."""
    if home is None:
        return "", Dependencies()
    if shown:
        return f"{shown}/{name}" if (home / name).is_dir() else "", Dependencies()
    folder = Path(os.environ.get(variable) or home / name)
    if not folder.is_dir() or exposure(folder.resolve()):
        return "", Dependencies()
    return str(folder), Dependencies(mounts=(folder,))


def _set(**variables: str) -> Dependencies:
    return Dependencies(variables={name: value for name, value in variables.items() if value})


def _python(home: Path | None, shown: str) -> Dependencies:
    own = _lent(home, shown, ".local")[0] if shown else ""
    return _set(UV_NO_SYNC="1", UV_OFFLINE="1", UV_PYTHON_DOWNLOADS="never", PYTHONUSERBASE=own)


def _node(home: Path | None, shown: str) -> Dependencies:
    corepack, mount = _lent(home, shown, ".cache/node/corepack", "COREPACK_HOME")
    # Else pnpm fetches another version of itself, and installs again before it runs a script.
    off = ("manage_package_manager_versions", "verify_deps_before_run", "update_notifier")
    quiet = {f"pnpm_config_{name}": "false" for name in off}
    quiet |= {"pnpm_config_pm_on_fail": "ignore", "npm_config_update_notifier": "false"}
    quiet |= {"npm_config_manage_package_manager_versions": "false"} if shutil.which("pnpm") else {}
    return mount + _set(COREPACK_HOME=corepack, npm_config_offline="true", **quiet)


def _go(home: Path | None, shown: str) -> Dependencies:
    gopath = "" if shown else os.environ.get("GOPATH", "").partition(":")[0]
    modules, mount = _lent(home, shown, f"{gopath or 'go'}/pkg/mod", "GOMODCACHE")
    # The user's own build cache holds the code of all their other projects.
    return mount + _set(GOMODCACHE=modules, GOCACHE=f"{TOP}/{CACHE}/go", GOPROXY="off")


def _rust(home: Path | None, shown: str) -> Dependencies:
    offline = _set(CARGO_NET_OFFLINE="true")
    if shown or home is None:
        return offline + _set(CARGO_HOME=_lent(home, shown, ".cargo")[0])
    # Only the packages, since Cargo keeps its tokens beside them.
    cargo = Path(os.environ.get("CARGO_HOME") or home / ".cargo")
    folders = [cargo / name for name in ("registry", "git") if (cargo / name).is_dir()]
    tools: dict[str, str | Path] = {f"cargo/{folder.name}": folder for folder in folders}
    tools["cargo/config.toml"] = "".join(_cargo_sources(cargo / "config.toml"))
    return (
        offline
        + _set(CARGO_HOME=f"{TOP}/{TOOLS}/cargo")
        + Dependencies(mounts=(*folders,), tools=tools)
    )


def _cargo_sources(config: Path) -> Iterator[str]:
    """Cargo files its packages under the address of the mirror that they came from."""
    with suppress(ValueError, AttributeError):
        for name, source in tomllib.loads(text_of(config) or "").get("source", {}).items():
            yield f"[source.{name!r}]\n"
            yield from (f"{key} = {v!r}\n" for key, v in source.items() if "@" not in v)


def _maven(home: Path | None, shown: str) -> Dependencies:
    packages, mount = _lent(home, shown, ".m2/repository")
    wrapper, wrapper_mount = _lent(home, shown, ".m2/wrapper")
    # Maven would refuse a package that came from a mirror which its settings no longer name.
    options = ["-Daether.enhancedLocalRepository.trackingFilename=none"]
    options += [f"-Dmaven.repo.local={packages}"] if packages else []
    tools: dict[str, str | Path] = {"settings.xml": "<settings/>\n"}
    if real := shutil.which("mvn"):
        own = '"${0%/bin/*}/settings.xml"'
        tools["bin/mvn"] = f'#!/bin/sh\nexec {shlex.quote(real)} -o -s {own} -gs {own} "$@"\n'
    given = _set(MAVEN_OPTS=" ".join(options), MAVEN_ARGS="-o")
    given += _set(MAVEN_USER_HOME=posixpath.dirname(wrapper))
    return mount + wrapper_mount + given + Dependencies(tools=tools)


def _nothing(home: Path | None, shown: str) -> Dependencies:
    return Dependencies()


_CARGO_BUILD = "cargo test --no-run"
TOOLCHAINS = (
    Toolchain(("pyproject.toml", "setup.py", "uv.lock"), ("uv",), _python),
    Toolchain(("package.json",), ("node", "npm", "npx", "pnpm", "yarn", "bun", "bunx"), _node),
    Toolchain(
        ("go.mod", "go.sum"),
        ("go", "gofmt"),
        _go,
        (".go",),
        warm_up="go test -exec true ./...",
        check="go list -deps -test ./... >/dev/null",
    ),
    Toolchain(
        ("Cargo.toml", "Cargo.lock"),
        ("cargo", "rustc", "rustdoc"),
        _rust,
        (".rs",),
        warm_up=_CARGO_BUILD,
        build=_CARGO_BUILD,
        check="cargo tree --edges all >/dev/null",
    ),
    Toolchain(
        ("pom.xml",),
        ("mvn", "java", "javac"),
        _maven,
        (".java", ".kt"),
        build="mvn -q test-compile",
        check="mvn -q test-compile",
    ),
    Toolchain(("CMakeLists.txt",), ("cmake", "ctest", "ninja"), _nothing),
)
_SERVERS = ("pg_ctl", "initdb", "createdb", "psql", "postgres", "redis-server", "valkey-server")


def used(paths: Collection[str]) -> list[Toolchain]:
    return [toolchain for toolchain in TOOLCHAINS if toolchain.folders(paths)]


def programs(chains: Iterable[Toolchain], commands: str, at: Path | None) -> Dependencies:
    """Those on the user's PATH, and the servers that the recipes' commands name."""
    names = [name for chain in chains for name in chain.programs]
    words = set(re.findall(r"[\w-]+", commands))
    # Debian keeps PostgreSQL's own programs off PATH.
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))[-1:]
    path = ":".join([os.environ.get("PATH", ""), *debian])
    found = Dependencies()
    for name in (*names, *words.intersection(_SERVERS)):
        located = shutil.which(name, path=path)
        if not located or str(Path(located).parent) in SYSTEM_PATH.split(":"):
            continue
        needed = install_mounts(located)
        if not (at and any(mount.is_relative_to(at) for mount in needed)):
            found += Dependencies(mounts=(*needed,), tool_folders=(str(Path(located).parent),))
    if "cargo" in names:
        rustup, mount = _lent(Path.home(), "", ".rustup", "RUSTUP_HOME")
        found += mount + _set(RUSTUP_HOME=rustup)
    if "java" in names and os.environ.get("JAVA_HOME"):
        java, mount = _lent(Path.home(), "", "", "JAVA_HOME")
        found += mount + _set(JAVA_HOME=java)
    versions = [os.stat(found).st_mtime for found in map(shutil.which, names) if found]  # noqa: PTH116
    hidden = tuple(path for mount in found.mounts for path in settings(mount))
    return replace(found, key=digest(versions) if versions else "", hidden=hidden)


def offline(chains: Iterable[Toolchain], have: Dependencies, lends: bool) -> Dependencies:
    """With the packages of a set-up's HOME or else, if this machine `lends` them, the user's."""
    homes = sorted((name for name in have.shared if name.endswith(HOME)), key=len)
    parts = [chain.offline(Path.home() if lends else None, "") for chain in chains]
    parts += [c.offline(have.shared[name], f"{TOP}/{name}") for name in homes[::-1] for c in chains]
    return reduce(Dependencies.__add__, parts, Dependencies())
