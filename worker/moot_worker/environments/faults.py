"""Why a command might not run the tree under test, or might fail through no fault of that tree."""

import posixpath
import re
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.dependencies import differing
from moot_orchestrator.changes.vault import StoredTree
from moot_sandbox.interface import Sandbox
from moot_worker.environments.workspace import HOME, Dependencies

_PACKAGE = re.compile(r"(?:src/|lib/|python/)?(?:(\w+)/(?:__init__\.py)|(\w+\.py))")
# Careless wheels install these, so finding one says nothing about the project.
_COMMON = re.compile(r"(tests?|testing|docs?|examples?|scripts|benchmarks|tools|setup|conftest)")
_COMPILED = re.compile(r"(^|/)(dist|build|out|target|lib)$|\.(so|o|a|node|dylib)$")
_STARTS = "import os, sysconfig; assert os.path.isdir(sysconfig.get_path('purelib'))"

CANNOT_MOVE = (
    "This sandbox cannot show a tree at the path for which its dependencies were installed, so a "
    "command may run other code than the tree's. Proofs of this project need bwrap or Docker."
)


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
        python = f"{sandbox.workdir}/{name}/bin/python"
        result = sandbox.run([python, "-I", "-c", _STARTS], timeout=60, stop=stop)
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
