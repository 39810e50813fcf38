"""Why a command might not run the tree under test, or might fail through no fault of that tree."""

import os
import posixpath
import re
import sys
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.dependencies import differing
from moot_orchestrator.changes.vault import StoredTree
from moot_sandbox.interface import SHARED_TMP, CommandResult, Sandbox
from moot_sandbox.mounts import in_system, within
from moot_worker.environments.workspace import HOME, Dependencies, Workspace

_PACKAGE = re.compile(r"(?:src/|lib/|python/)?(?:(\w+)/(?:__init__\.py)|(\w+\.py))")
# Careless wheels install these, so finding one says nothing about the project.
_COMMON = re.compile(r"(tests?|testing|docs?|examples?|scripts|benchmarks|tools|setup|conftest)")
_COMPILED = re.compile(r"(^|/)(dist|build|out|target|lib)$|\.(so|o|a|node|dylib)$")
_STARTS = "import os, sysconfig; assert os.path.isdir(sysconfig.get_path('purelib'))"
_MIRRORED = "; import sys; assert os.path.samefile(sys.prefix, sys.argv[1])"
_DENIED = "EACCES|EPERM|[Pp]ermission denied|not permitted"
_CLOSED = f"{_DENIED}|ENOENT|[Nn]o such file|Cannot find"
_NOT_FOUND = re.compile(
    r"Cannot find (?:module|package) '([^'\n]{1,500})'(?:\sRequire stack:\s-| imported from) (.*)"
)
_MOVE = "Use a sandbox that can move paths: bwrap or Docker."


def installed_copy(dependencies: Dependencies, paths: Collection[str]) -> str:
    """A project that is installed as a copy is imported from there, whatever the tree holds."""
    if not (installed := list(_site_packages(dependencies))):
        return ""
    matches = filter(None, map(_PACKAGE.fullmatch, paths))
    names = {match[1] or match[2] for match in matches}
    for name in sorted(n for n in names if not _COMMON.fullmatch(n.removesuffix(".py"))):
        for holder, packages in installed:
            if (packages / name).exists():
                return (
                    f"{holder} holds a copy of {name}, which Python may import in place of the "
                    "code under review, so nothing can be proved. Install the project with "
                    "`pip install -e`."
                )
    return ""


def unfit_mirror(
    dependencies: Dependencies, folder: Path, paths: Collection[str], change: Collection[str]
) -> str:
    """Why the mirrors in `folder` may not lead to the tree's code. `paths` are its files."""
    at = dependencies.at
    if not (at and dependencies.mirrors):
        return ""
    if within(at, dependencies.mounts) or in_system(at):
        return (
            f"Commands can read {at}, and may run its code in place of the code under review, so "
            f"nothing can be proved. {_MOVE}"
        )
    if re.search(r"""["'`$\\:\n]""", str(folder)):
        return (
            "The path of Moot's state folder has a character that scripts cannot hold, so nothing "
            "can be proved. Set MOOT_STATE_DIR to a plainer one."
        )
    for name, mirror in dependencies.mirrors.items():
        if _has(paths, name):
            return (
                f"The tree has a {name} of its own, so nothing can be proved. Remove it from git."
            )
        if mirror.dependent:
            return (
                f"{mirror.dependent} in {name} depends on a package of this project, which Node "
                f"would not take from the code under review, so nothing can be proved. {_MOVE}"
            )
        for source in sorted(mirror.installed):
            # The base may well lack what the change adds. A set-up's copy is of the base's code.
            there = os.path.lexists(folder / source) or _has(change, source)
            if not there or within(Path(source), map(Path, dependencies.copied)):
                return (
                    f"{name} imports from {source}, which is no part of the code under review, so "
                    "nothing can be proved. Install the project so that it runs from its sources."
                )
    return ""


def _has(paths: Collection[str], name: str) -> bool:
    return name in paths or any(path.startswith(f"{name}/") for path in paths)


def strayed(workspace: Workspace, sandbox: Sandbox, result: CommandResult, output: str) -> str:
    """Whether a command's output shows that it needed a path which the sandbox cannot move."""
    if not workspace.on_host_paths:
        return ""
    dependencies = workspace.dependencies
    originals = tuple(map(str, dependencies.shared.values()))
    own = "|".join(map(re.escape, [sandbox.workdir, sandbox.home, sandbox.tmp, *originals]))

    def tells_of(error: str, folder: str) -> bool:
        path = re.compile(rf"(?<![\w.-])(?!{own}){folder}/")
        return any(re.search(error, line) and path.search(line) for line in output.splitlines())

    # To Node, a package whose manifest it cannot read is missing.
    missed = any(
        f"/{name}/" in f"/{wanted}/" and importer.startswith(originals)
        for wanted, importer in _NOT_FOUND.findall(output)
        for mirror in dependencies.mirrors.values()
        for name in mirror.linked
    )
    if missed or (dependencies.at and tells_of(_CLOSED, re.escape(str(dependencies.at)))):
        return (
            "A command looked for the project's files where its dependencies were installed, and "
            f"not in the code under review. {_MOVE}"
        )
    # A script that could not write its file may well pass. Only Landlock tells of a refusal.
    on_a_mac = sys.platform == "darwin" and tells_of(_DENIED, "(/private)?(/var)?/tmp")
    if SHARED_TMP in result.lacked or on_a_mac:
        return f"A command was refused /tmp, where this sandbox allows only $TMPDIR. {_MOVE}"
    return ""


def stale_build(dependencies: Dependencies, base: StoredTree, tree: StoredTree) -> str:
    """For a project without `build`: whether the set-up compiled code that has changed since."""
    compiled = next(filter(_COMPILED.search, sorted(dependencies.copied)), None)
    if compiled and any(
        kinds.is_code(path) and posixpath.splitext(path)[1] not in (".py", ".sh")
        for path in differing(base, tree)
    ):
        return (
            f"The set-up made {compiled} from the base's code, so nothing can be proved. "
            "Add `build` to [environment], to make it again for each tree."
        )
    return ""


def broken_python(dependencies: Dependencies, sandbox: Sandbox, stop: threading.Event) -> str:
    for name in dependencies.venvs:
        prefix = f"{sandbox.workdir}/{name}"
        check = _STARTS + _MIRRORED if dependencies.mirrors else _STARTS
        command = [f"{prefix}/bin/python", "-I", "-c", check, prefix]
        result = sandbox.run(command, timeout=60, stop=stop)
        if result.code and result.ended != "stopped":
            return (
                f"The Python of {name} does not work in the sandbox, so nothing can be proved. "
                "Make it again, or add `setup` to [environment]."
            )
    return ""


def _site_packages(dependencies: Dependencies) -> Iterator[tuple[str, Path]]:
    prefixes = {name: dependencies.shared[name] for name in dependencies.venvs}
    if home := dependencies.shared.get(HOME):
        prefixes["The set-up's HOME"] = home / ".local"
    for name, prefix in prefixes.items():
        yield from ((name, found) for found in prefix.glob("lib/python*/site-packages"))
