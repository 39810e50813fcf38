"""The installed packages that a checkout lends, and the settings among them that it does not."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.errors import MootError
from moot_orchestrator.records import digest
from moot_sandbox.mounts import exposure
from moot_sandbox.programs import install_mounts
from moot_worker.environments.dependencies import Dependencies, is_venv
from moot_worker.environments.trees import is_direct

_NODE_OWN = (".bin", ".pnpm", ".store", ".bun", ".deno", ".prisma", ".modules.yaml", ".yarn-state")
"""How the dotted names start that hold packages, or that a package manager needs to find them."""
_USUAL = (".venv", "venv", "env")


def ignored(checkout: Path) -> list[str]:
    """The topmost paths that git ignores. A folder's name ends with a slash."""
    try:
        git = Repository(checkout).git
        others = "ls-files", "-z", "--others", "--exclude-standard", "--directory"
        listed = git.fields(*others, "--ignored")
        # A snapshot leaves these out too.
        listed += [name for name in git.fields(*others) if is_venv(checkout / os.fsdecode(name))]
    except MootError:  # It has been moved or removed since the run began.
        return []
    names: list[str] = []
    # Git also lists what is in a folder that ignores itself.
    for name in sorted(map(os.fsdecode, listed)):
        if not (names and names[-1].endswith("/") and name.startswith(names[-1])):
            names.append(name)
    return names


def borrow(checkout: Path, untracked: Iterable[str], paths: Collection[str]) -> Dependencies:
    """Each project's virtual environment and `node_modules`. `paths` are the files of the tree."""
    shared, projects = dict[str, Path](), dict[str, str]()
    for project, name, source in sorted(_installations(checkout, untracked, paths), key=_rank):
        second = is_venv(source) and project in projects.values()
        if not (second or name in shared or exposure(source) or checkout.is_relative_to(source)):
            shared[name] = source
            projects |= {name: project} if is_venv(source) else {}
    if not shared:
        return Dependencies()
    mounts = {path for name in projects for path in install_mounts(shared[name] / "bin/python")}
    return Dependencies(
        key=digest(str(checkout), [(name, _stamps(source)) for name, source in shared.items()]),
        at=checkout,
        shared=shared,
        projects=projects,
        hidden=tuple(path for top in sorted({*shared.values(), *mounts}) for path in settings(top)),
        mounts=tuple(sorted(path for path in mounts if not path.is_relative_to(checkout))),
    )


def _installations(
    checkout: Path, untracked: Iterable[str], paths: Collection[str]
) -> Iterator[tuple[str, str, Path]]:
    """Each with its project's folder and its name in the tree."""
    folders = {posixpath.dirname(path) for path in paths}
    for entry in (name.removesuffix("/") for name in untracked):
        project, path = posixpath.dirname(entry), checkout / entry
        if not os.path.isdir(path) or entry in paths:  # noqa: PTH112 (a name may be too long)
            continue
        if path.name == "node_modules":
            found = [path] if not project or project in folders else []
        else:
            # Tools such as tox, direnv and pixi keep theirs in a folder of their own.
            depths = ([path], path.glob("*/"), path.glob("envs/*/"))
            found = next(filter(None, ([*filter(is_venv, depth)] for depth in depths)), [])
        for each in found:
            name = each.relative_to(checkout).as_posix()
            if not any(other.startswith(f"{name}/") for other in paths):
                yield project, name, each.resolve()
    active = _active()
    if active and not active.is_relative_to(checkout) and any(p.endswith(".py") for p in paths):
        yield "", ".venv", active


def _active() -> Path | None:
    """The one in which the user started Moot. Poetry and conda keep theirs outside a checkout."""
    conda = os.environ.get("CONDA_DEFAULT_ENV") != "base" and os.environ.get("CONDA_PREFIX")
    named = os.environ.get("VIRTUAL_ENV") or conda
    return Path(named).resolve() if named and is_venv(Path(named)) else None


def _rank(found: tuple[str, str, Path]) -> tuple[bool, bool, int, int, str]:
    """A project gets one virtual environment. The active one may be only that of Moot itself."""
    project, name, source = found
    active, own = source == _active(), posixpath.basename(name)
    outside = active and source.name != own
    usual = _USUAL.index(own) if own in _USUAL else len(_USUAL)
    return outside, not active, name.count("/") - project.count("/"), usual, name


def settings(folder: Path) -> list[Path]:
    """All at the top of an installation, and in its `bin`, that is neither package nor program."""
    folder = folder.resolve()
    if is_venv(folder):
        found = [
            path
            for path in folder.glob("*")
            # Conda keeps variables, and its channels' tokens, in the first two folders.
            if path.name.startswith(".")
            or path.name in ("etc", "conda-meta", "pip", "Scripts")
            or not (path.is_dir() or path.name == "pyvenv.cfg")
        ]
        found += [
            path
            for path in (*folder.glob("bin/*"), *folder.glob("local/bin/*"))
            if "activate" in path.name.lower() or not os.access(path, os.X_OK)
        ]
        found += folder.glob("src/*/.git")  # An editable clone's remote may hold a token.
    elif folder.name == "node_modules" or (folder / ".bin").is_dir():
        found = [
            path
            for path in folder.glob("*")
            if (path.name.startswith(".") or path.is_file()) and not path.name.startswith(_NODE_OWN)
        ]
        found += [*folder.glob("[!.]*/.npmrc"), *folder.glob("@*/*/.npmrc")]
    else:
        found = []
    # What a link leads to is judged where it lies.
    return [path for path in found if is_direct(path)]


def _stamps(folder: Path) -> list[int]:
    """Installing or removing a package changes one of these."""
    found = []
    patterns = ("lib/python*/site-packages", "lib/python*/site-packages/*.pth", "bin", "[.@]*")
    for path in (folder, *(each for pattern in patterns for each in folder.glob(pattern))):
        with suppress(OSError):
            found.append(path.stat().st_mtime_ns)
    return sorted(found)
