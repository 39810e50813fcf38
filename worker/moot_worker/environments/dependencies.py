"""All that a tree gets beyond its own files."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from moot_orchestrator.records import digest
from moot_worker.environments.mirrors import Mirror

HOME = ".moot-home"
"""A set-up's HOME. It lies in the tree, so that what tools keep there is shared like the rest."""
TOOLS = ".moot-tools"
"""Scripts and settings with which a command finds its tools."""
CACHE = ".moot-cache"
"""What a compiler keeps between runs."""
COMPILER_CACHES = (CACHE, "target")
TOP = "\0top\0"
"""In a variable, the top of the tree."""


@dataclass(frozen=True)
class Dependencies:
    """What a set-up made, or this machine lends. Names are relative to the top of the tree."""

    key: str = ""
    """Changes whenever their content does."""
    at: Path | None = None
    """Where the tree stood when they were made. They hold that path, in links and scripts."""
    places: tuple[Path, ...] = ()
    """All such paths, if the sandbox cannot show a tree at one."""
    shared: Mapping[str, Path] = field(default_factory=dict)
    """Folders of packages. No command can change them."""
    projects: Mapping[str, str] = field(default_factory=dict)
    """The folder whose project a shared one belongs to, where that is not its parent."""
    hidden: tuple[Path, ...] = ()
    """The user's settings among what is borrowed, where people keep keys."""
    copied: Mapping[str, Path] = field(default_factory=dict)
    """All else that was made, such as a configured Makefile. Each tree gets its own copy."""
    holders: Mapping[str, Path] = field(default_factory=dict)
    """The files among the copied that hold one of the `places`."""
    mirrors: Mapping[str, Mirror] = field(default_factory=dict)
    """What stands in for a shared folder that the sandbox cannot show as it is."""
    mounts: tuple[Path, ...] = ()
    """Tools and their packages, installed outside the system's folders."""
    tool_folders: tuple[str, ...] = ()
    """Where those are found, for PATH."""
    tools: Mapping[str, str | Path] = field(default_factory=dict)
    """The files in `TOOLS`: each one's text, or where it links to."""
    by_change: tuple[str, ...] = ()
    """The projects that were set up from unmerged work, which so chose their programs."""
    variables: Mapping[str, str] = field(default_factory=dict)

    def __add__(self, other: "Dependencies") -> "Dependencies":
        both: dict[str, Any] = {"at": self.at or other.at}
        both["key"] = (
            digest(self.key, other.key) if self.key and other.key else self.key + other.key
        )
        for name in (each.name for each in fields(self) if each.name not in both):
            mine, theirs = getattr(self, name), getattr(other, name)
            both[name] = (
                tuple(dict.fromkeys(mine + theirs)) if type(mine) is tuple else mine | theirs
            )
        return Dependencies(**both)

    def project(self, name: str) -> str:
        return self.projects.get(name, posixpath.dirname(name))

    @property
    def venvs(self) -> list[str]:
        return [name for name, source in self.shared.items() if is_venv(source)]

    @property
    def programs(self) -> list[tuple[str, str]]:
        """Each project with a folder of its programs, the topmost first."""
        found = []
        for name, source in self.shared.items():
            inner = ["bin"] if is_venv(source) else [".bin"]
            if name.endswith(HOME):
                inner = [".local/bin", ".cargo/bin", "go/bin"]
            found += [(self.project(name), f"{name}/{f}") for f in inner if (source / f).is_dir()]
        return sorted(found, key=lambda pair: len(pair[0]))

    def program_names(self) -> set[str]:
        return {
            program.name
            for name, source in self.shared.items()
            for _, folder in self.programs
            if folder.startswith(f"{name}/")
            for program in (source / folder.removeprefix(f"{name}/")).iterdir()
            if os.access(program, os.X_OK) or program.is_symlink()
        }

    def path(self, top: str) -> list[str]:
        """What a tree at `top` adds to PATH."""
        bins = [f"{TOOLS}/bin"] if self.tools else []
        bins += [folder for project, folder in self.programs if not project]
        return [*(f"{top}/{name}" for name in bins), *self.tool_folders]

    def settings(self, top: str) -> dict[str, str]:
        """The `variables` of a tree at `top`."""
        return {name: text.replace(TOP, top) for name, text in self.variables.items()}

    def inside(self) -> dict[str, Path]:
        """What a sandbox that moves paths is to show in the tree."""
        shown: dict[str, Path] = {}
        for name, source in self.shared.items():
            parts = self.mirrors[name].shown if name in self.mirrors else {".": source}
            shown |= {posixpath.normpath(f"{name}/{part}"): path for part, path in parts.items()}
        return shown


def is_venv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
