"""What a program that is installed outside the system's folders needs in order to run."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from moot_sandbox.mounts import exposure, homes, in_system, links_to

_HOMEBREW = "/opt/homebrew/bin:/opt/homebrew/sbin:" if sys.platform == "darwin" else ""
SYSTEM_PATH = f"{_HOMEBREW}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_PREFIX_MARKS: tuple[str, ...] = (
    "pyvenv.cfg",
    "conda-meta",
    "lib/python3*/os.py",
    "lib/node_modules",
)
_PREFIX_MARKS += ("pkg/tool", "lib/modules", "boot/plexus-classworlds*")  # Go, Java and Maven.


def install_mounts(program: str | Path) -> list[Path]:
    """The mounts for a program, given by its path or by its name on this process's PATH.

    Empty for a program of the system's, and for one that does not exist.
    """
    found: set[Path] = set()
    for path in _with_interpreters(program):
        for alias in _aliases(path):
            found |= {alias, *_installation(alias)}
    outside = {path for path in found if not in_system(path)}
    return sorted(
        path
        for path in outside
        if not path.is_relative_to("/etc/alternatives")
        # A link stays even inside a mounted folder, as it may lead through links elsewhere.
        and (path.is_symlink() or outside.isdisjoint(path.parents))
    )


def search_path(program: str | Path) -> str:
    """A PATH on which a sandbox finds the program, and the interpreter of `#!/usr/bin/env node`."""
    folders = [path.parent for path in _with_interpreters(program) if not in_system(path)]
    return ":".join([*map(str, dict.fromkeys(folders)), SYSTEM_PATH])


def found_on_path(program: str | Path) -> list[str]:
    """The interpreter that the program leaves to PATH, as with `#!/usr/bin/env node`, if any."""
    path = Path(program)
    return [name for name in (_shebang(path) if path.is_file() else []) if "/" not in name]


def is_shell_script(program: str | Path) -> bool:
    """Whether it is a shell, or is run by one."""
    return any(re.fullmatch("(ba|da|z|k|a)?sh", path.name) for path in _with_interpreters(program))


def _with_interpreters(program: str | Path) -> list[Path]:
    found: list[Path] = []
    queue = [str(program)]
    while queue:
        name = queue.pop(0)
        located = name if "/" in name else shutil.which(name)
        if not located or not os.access(located, os.F_OK):
            continue
        path = Path(located).absolute()
        if path in found or not path.is_file():
            continue
        found.append(path)
        queue += _shebang(path)
        for alias in _aliases(path):
            if (alias.parent.parent / "pyvenv.cfg").exists():
                queue += [str(alias.with_name("python")), *_base_python(alias.parent.parent)]
    return found


def _aliases(path: Path) -> list[Path]:
    """Every path of the program: the given one, each link on the way, and the real one."""
    return [path, *(link for link in links_to(path) if link.is_file()), path.resolve()]


def _shebang(path: Path) -> list[str]:
    if not os.access(path, os.R_OK):
        return []
    with path.open("rb") as file:
        line = file.readline(512)
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[:1]


def _base_python(venv: Path) -> list[str]:
    """The interpreter named in pyvenv.cfg, as an environment made with `--copies` has no link."""
    settings = (line.partition("=") for line in (venv / "pyvenv.cfg").read_text().splitlines())
    return [f"{value.strip()}/python3" for key, _, value in settings if key.strip() == "home"]


def _installation(program: Path) -> Iterator[Path]:
    """The folders that belong to a program."""
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            yield folder
            return
        if folder.name == "Cellar":  # Homebrew's packages load each other's libraries.
            yield from filter(Path.exists, map(folder.with_name, ["Cellar", "opt", "lib"]))
            return
    prefix = program.parent.parent
    if program.parent.name != "bin" or in_system(program):
        return
    if _is_shared_prefix(prefix.resolve()):
        yield from prefix.glob(f"lib/{program.name}")
        if program.name.startswith("python"):
            yield from prefix.glob("lib/libpython*")
    elif any(any(prefix.glob(mark)) for mark in _PREFIX_MARKS):
        yield prefix


def _is_shared_prefix(folder: Path) -> bool:
    """Whether unrelated programs keep their files here."""
    shared = {Path("/opt"), *(home / ".local" for home in homes())}
    return folder in shared or bool(exposure(folder))
