"""What this machine lends to a project: the checkout's dependencies, and the user's toolchains."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from moot_orchestrator.changes.dependencies import lendable
from moot_orchestrator.records import digest
from moot_sandbox.mounts import exposure
from moot_sandbox.programs import SYSTEM_PATH, install_mounts
from moot_worker.environments.trees import is_direct
from moot_worker.environments.workspace import Dependencies, is_venv

TOOLS = {"package.json": ("node", "npm", "pnpm", "yarn"), "uv.lock": ("uv",), "go.mod": ("go",)}
"""Often installed outside the system's PATH. The list is fixed: a repository chooses no mount."""
_NODE_OWN = (".bin", ".pnpm", ".store", ".bun", ".deno", ".prisma", ".modules.yaml", ".yarn-state")
"""How the dotted names start that hold packages, or that a package manager needs to find them."""


def borrow(checkout: Path, paths: Collection[str]) -> Dependencies:
    """The checkout's ignored `.venv` and `node_modules`. `paths` are the files of the tree."""
    shared, mounts = {}, list[Path]()
    for name in lendable(checkout, paths):
        source = (checkout / name).resolve()
        if exposure(source) or checkout.is_relative_to(source):
            continue
        if name.endswith(".venv"):
            if not is_venv(source):
                continue
            mounts += install_mounts(source / "bin" / "python")
        shared[name] = source
    if not shared:
        return Dependencies()
    return Dependencies(
        key=digest(str(checkout), [(name, _stamps(source)) for name, source in shared.items()]),
        at=checkout,
        shared=shared,
        hidden=tuple(path for top in {*shared.values(), *mounts} for path in _settings(top)),
        mounts=tuple(path for path in mounts if not path.is_relative_to(checkout)),
    )


def with_tools(dependencies: Dependencies, paths: Collection[str]) -> Dependencies:
    mounts, folders = list(dependencies.mounts), []
    for name in (name for manifest in TOOLS if manifest in paths for name in TOOLS[manifest]):
        found = shutil.which(name)
        if not found or str(Path(found).parent) in SYSTEM_PATH.split(":"):
            continue
        needed = install_mounts(found)
        if not (dependencies.at and any(path.is_relative_to(dependencies.at) for path in needed)):
            mounts += needed
            folders.append(str(Path(found).parent))
    return replace(dependencies, mounts=tuple(mounts), tool_folders=tuple(dict.fromkeys(folders)))


def _settings(folder: Path) -> list[Path]:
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
        found += folder.glob("[!.]*/.npmrc")
    else:
        found = []
    # What a link leads to is judged where it lies.
    return [path for path in found if is_direct(path)]


def _stamps(folder: Path) -> list[int]:
    """Installing or removing a package changes one of these."""
    stamps = []
    patterns = ("lib/python*/site-packages", "lib/python*/site-packages/*.pth", "bin", "[.@]*")
    for path in (folder, *(found for pattern in patterns for found in folder.glob(pattern))):
        with suppress(OSError):
            stamps.append(path.stat().st_mtime_ns)
    return sorted(stamps)
