"""What shows, once a sandbox is open, that a command's result is no evidence."""

import re
import sys
import threading

from moot_sandbox.interface import SHARED_TMP, CommandResult, Sandbox
from moot_worker.environments.dependencies import Dependencies
from moot_worker.environments.workspace import Workspace

_STARTS = "import os, sysconfig; assert os.path.isdir(sysconfig.get_path('purelib'))"
_MIRRORED = "; import sys; assert os.path.samefile(sys.prefix, sys.argv[1])"
_DENIED = "EACCES|EPERM|[Pp]ermission denied|not permitted"
_CLOSED = f"{_DENIED}|ENOENT|[Nn]o such file|Cannot find"
_NOT_FOUND = re.compile(
    r"Cannot find (?:module|package) '([^'\n]{1,500})'(?:\sRequire stack:\s-| imported from) (.*)"
)
MOVE = "Use a sandbox that can move paths: bwrap or Docker."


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
    if missed or any(tells_of(_CLOSED, re.escape(str(at))) for at in dependencies.places):
        return (
            "A command looked for the project's files where its dependencies were installed, and "
            f"not in the code under review. {MOVE}"
        )
    # A script that could not write its file may well pass. Only Landlock tells of a refusal.
    on_a_mac = sys.platform == "darwin" and tells_of(_DENIED, "(/private)?(/var)?/tmp")
    if SHARED_TMP in result.lacked or on_a_mac:
        return f"A command was refused /tmp, where this sandbox allows only $TMPDIR. {MOVE}"
    return ""


def broken_python(dependencies: Dependencies, sandbox: Sandbox, stop: threading.Event) -> str:
    for name in dependencies.venvs:
        prefix = f"{sandbox.workdir}/{name}"
        check = _STARTS + _MIRRORED if dependencies.places else _STARTS
        command = [f"{prefix}/bin/python", "-I", "-c", check, prefix]
        result = sandbox.run(command, timeout=60, stop=stop)
        if result.code and result.ended != "stopped":
            return (
                f"The Python of {name} does not work in the sandbox, so nothing can be proved. "
                "Make it again, or add `setup` to [environment]."
            )
    return ""
