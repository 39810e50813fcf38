"""The base beside the change, for an agent that has one sandbox for both.

What is installed leads to one path, and the change has it. So the base gets mirrors that lead to
its own, and a command gets the base's programs by running in the base's folder.
"""

import mmap
import os
import shlex
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from moot_orchestrator.changes.nesting import make_folders
from moot_orchestrator.records import digest
from moot_sandbox.layout import BESIDE
from moot_sandbox.programs import SYSTEM_PATH
from moot_worker.environments import mirrors, supply, toolchains, trees
from moot_worker.environments.cache import TREE
from moot_worker.environments.dependencies import COMPILER_CACHES, Dependencies
from moot_worker.environments.site import Site
from moot_worker.environments.workspace import Workspace


def moved(site: Site, stack: ExitStack, given: Dependencies) -> Dependencies:
    """For a tree at `BESIDE`, in a sandbox that moves paths."""
    at, to = given.at, Path(BESIDE)
    given = replace(given, at=to, key=digest(given.key, BESIDE))
    if not at:
        return given

    def survey(name: str, source: Path) -> mirrors.Mirror:
        set_up = source.is_relative_to(site.checkouts.environments)
        top = source.parents[name.count("/")] if set_up else at
        return mirrors.elsewhere(name, given.shared, given.hidden, top, at, to)

    def make(content: Path) -> None:
        for name, source in _made(given).items():
            if holders := list(trees.holders([source.name], source.parent, at)):
                folder = (content / name).parent
                make_folders(folder)
                trees.copy(source, content / name)
                trees.relocate(holders, at, folder.resolve(), to)

    copied = dict(given.copied)
    if _made(given):
        top = site.cached(stack, site.key(TREE, "moved", given.key, str(at)), make)
        copied |= {name: top / name for name in copied if os.path.lexists(top / name)}
    surveyed = supply.remembered(
        lambda: {name: survey(name, source) for name, source in given.shared.items()},
        "moved",
        given.key,
        given.hidden,
    )
    return replace(given, copied=copied, mirrors=surveyed, places=(at,))


def leads_back(base: Workspace) -> str:
    """Why a base that was `moved` may still load the change's code. No binary can be rewritten."""
    dependencies, folder = base.dependencies, base.folder

    def find() -> str:
        assert folder
        for name in _made(dependencies):
            for path in trees.each([folder / name]):
                if any(_holds(path, place) for place in dependencies.places):
                    return "One of its generated files holds the path of the change's tree."
        return ""

    return supply.remembered(find, "leads back", folder, dependencies.key)


def _made(dependencies: Dependencies) -> dict[str, Path]:
    """Without compilers' caches, which their compilers check."""
    return {n: path for n, path in dependencies.copied.items() if path.name not in COMPILER_CACHES}


def _holds(path: Path, place: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(bytes(place)) >= 0


def switch(site: Site, stack: ExitStack, change: Workspace, base: Workspace) -> Path | None:
    """A folder for PATH, whose programs are the base's in its tree, and the usual ones elsewhere.

    None if the two trees have the same.
    """
    assert base.folder
    top = BESIDE if site.backend.moves_paths else str(base.folder.resolve())
    ours, theirs = base.dependencies, change.dependencies
    if not any(d.programs or d.tools or d.settings("a") != d.settings("b") for d in (ours, theirs)):
        return None
    path = ":".join([*ours.path(top), SYSTEM_PATH])
    chains = supply.remembered(lambda: toolchains.used(site.base.paths()), "chains", site.base.id)
    tools = [n for chain in chains for n in chain.programs if shutil.which(n, path=path)]
    folder = stack.enter_context(site.checkouts.vacant()).resolve()
    folder.mkdir()
    gone = theirs.variables.keys() - ours.variables.keys()
    script = folder / ".switch"
    script.write_bytes(os.fsencode(_script(top, ours.settings(top) | {"PATH": path}, gone)))
    script.chmod(0o755)
    for name in {*ours.program_names(), *theirs.program_names(), *tools} - {script.name}:
        (folder / name).symlink_to(script.name)
    return folder


def _script(top: str, variables: dict[str, str], gone: Iterable[str]) -> str:
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return f"""#!/bin/sh
moot_name=${{0##*/}}
case $(pwd -P)/ in {shlex.quote(top)}/*)
    unset {" ".join(["MOOT_PATH", *gone])}; export {exports}; exec "$moot_name" "$@";;
esac
set -f; IFS=:
for moot_folder in $PATH $MOOT_PATH; do
    moot_found=$moot_folder/$moot_name
    [ "$moot_found" -ef "$0" ] || [ ! -x "$moot_found" ] || exec "$moot_found" "$@"
done
echo "$moot_name: not found" >&2; exit 127
"""
