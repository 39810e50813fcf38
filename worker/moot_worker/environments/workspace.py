"""A tree that is ready for commands, and how a sandbox shows it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from moot_sandbox.interface import Policy, Sandbox
from moot_sandbox.mounts import links_to, within
from moot_sandbox.programs import SYSTEM_PATH, found_on_path, search_path
from moot_worker.environments.mirrors import Mirror


@dataclass(frozen=True)
class Dependencies:
    """What a set-up made, or a checkout lends. Names are relative to the top of the tree."""

    key: str = ""
    """Changes whenever their content does."""
    at: Path | None = None
    """Where the tree stood when they were made. They hold that path, in links and scripts."""
    shared: Mapping[str, Path] = field(default_factory=dict)
    """Folders that every tree gets, read-only."""
    hidden: tuple[Path, ...] = ()
    """The user's settings among what is borrowed, where people keep keys."""
    copied: Mapping[str, Path] = field(default_factory=dict)
    """All else that a set-up left, such as a configured Makefile. Each tree gets its own copy."""
    mounts: tuple[Path, ...] = ()
    """Interpreters and package managers that are installed outside the system's folders."""
    tool_folders: tuple[str, ...] = ()
    """Where those are found, for PATH."""
    mirrors: Mapping[str, Mirror] = field(default_factory=dict)
    """What stands in for each shared folder, if the sandbox cannot show a tree at `at`."""
    holders: tuple[str, ...] = ()
    """In such a sandbox, the files among the copied that hold that path."""

    @property
    def venvs(self) -> list[str]:
        return [name for name, source in self.shared.items() if is_venv(source)]


HOME = ".moot-home"
"""A set-up's HOME. It lies in the tree, so that what tools keep there is shared like the rest."""
_UNDER_HOME = {"CARGO_HOME": ".cargo", "GOMODCACHE": "go/pkg/mod", "PYTHONUSERBASE": ".local"}


@dataclass(frozen=True)
class Workspace:
    folder: Path | None
    """None: an empty one."""
    writable: bool
    dependencies: Dependencies = field(default_factory=Dependencies)
    base: Path | None = None
    """The base's files, to show beside the tree."""
    layers: Path | None = None
    """If set, each command's writes go there, and `folder` stays as it is."""
    on_host_paths: bool = False
    """The sandbox moves no paths: they differ from run to run, and /tmp is the machine's."""
    made_at: Path | None = None
    """A tree in the cache, of which `folder` may be a copy that still has paths into it."""
    doubt: str = ""
    """Why what runs here is no evidence. Empty if it is."""
    built: bool = False
    build: str = ""
    test: str = ""

    def for_mounts(self, mounts: Sequence[Path]) -> "Workspace":
        """Go without borrowed folders if the tree would hide an agent's own files.

        Else the change under review would supply the files of the agent that reviews it.
        """
        at = self.dependencies.at
        lent = [at / name for name in self.dependencies.shared] if at else []
        for mount in mounts:
            for path in (mount.resolve(), *links_to(mount)):
                if at and path.is_relative_to(at) and not within(path, lent):
                    why = "Nothing is borrowed from the checkout, as this agent has files in it."
                    return replace(self, dependencies=Dependencies(), doubt=why)
        return self

    def policy(self, mounts: Sequence[Path] = ()) -> Policy:
        """`mounts` are an agent's, and have been through `for_mounts`."""
        dependencies = self.dependencies
        originals = [dependencies.shared[name] for name in dependencies.mirrors]
        return Policy(
            self.folder,
            self.writable,
            (*mounts, *dependencies.mounts, *originals, *filter(None, [self.made_at])),
            workdir_at=dependencies.at,
            inside={} if originals else dependencies.shared,
            hidden=dependencies.hidden,
            layers=self.layers,
            beside=self.base,
        )

    def variables(self, sandbox: Sandbox, program: str = "") -> dict[str, str]:
        """The environment of a command, or of an agent's `program`."""
        dependencies, top = self.dependencies, sandbox.workdir
        bins = [f"{name}/bin" for name in sorted(dependencies.venvs, key=len)]
        bins += ["node_modules/.bin"] if "node_modules" in dependencies.shared else []
        variables = {}
        if home := dependencies.shared.get(HOME):
            bins += [f"{HOME}/{name}/bin" for name in (".local", ".cargo", "go")]
            variables = {
                variable: f"{top}/{HOME}/{name}"
                for variable, name in _UNDER_HOME.items()
                if (home / name).is_dir()
            }
        project = [*(f"{top}/{name}" for name in bins), *dependencies.tool_folders]
        own = search_path(program) if program else SYSTEM_PATH
        # The project's interpreter can import the change, so it must not start an agent.
        names = found_on_path(program) if program else []
        shadowed = any(name.startswith("python") or self._has_program(name) for name in names)
        order = [own, *project] if shadowed else [*project, own]
        return variables | {"PATH": ":".join(order)}

    def _has_program(self, name: str) -> bool:
        folders = ("bin", ".bin", ".local/bin")
        sources = self.dependencies.shared.values()
        return any(os.path.lexists(top / folder / name) for top in sources for folder in folders)

    def with_fixed_paths(self, output: str, sandbox: Sandbox) -> str:
        """With the paths of other sandboxes, so that two runs that fail alike also read alike."""
        if not self.on_host_paths:
            return output
        for path in filter(None, (sandbox.workdir, self.made_at)):
            output = output.replace(str(path), "/work")
        return output.replace(sandbox.tmp, "/tmp").replace(sandbox.home, "/moot/home")

    def describe(self, sandbox: Sandbox) -> str:
        """For an agent: what it has, as far as that is more than the files."""
        said = []
        if self.base:
            said.append(
                "Commands run in a throwaway copy of the change, which you may edit.\n"
                f"The code before the change is in {sandbox.beside}, read-only. Run nothing "
                "there: it lacks the dependencies, and may import the change's code. To run "
                f"it, copy it over yours with `cp -R {sandbox.beside}/. .`"
            )
        if names := [name for name in self.dependencies.shared if name != HOME]:
            said.append(f"The dependencies are installed, read-only, in {', '.join(names[:8])}.")
        if "node_modules" in names and not (self.dependencies.mirrors and self.writable):
            said.append(
                "A tool that writes there must be told not to, as with `vitest run --configLoader "
                "runner` or `nyc --cache=false`."
            )
        if self.built:
            said.append(f"The project is built. After an edit, build again with: {self.build}")
        elif self.build:
            said.append(f"The project is built with: {self.build}")
        if self.test:
            said.append(f"Its tests run with: {self.test}")
        if self.on_host_paths:
            said.append("Put temporary files in $TMPDIR, since /tmp is not writable.")
        if self.doubt:
            said.append(f"Do not rely on running the project here. {headline(self.doubt)}")
        return "\n".join(said)


def headline(doubt: str) -> str:
    """Without what a command printed, which is the change's text and so no word of Moot's."""
    return doubt.partition("\n")[0]


def is_venv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
