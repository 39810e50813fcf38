"""A tree that is ready for commands, and how a sandbox shows it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from moot_orchestrator.records import Recipe, joined_commands
from moot_sandbox.interface import Policy, Sandbox
from moot_sandbox.mounts import links_to, within
from moot_sandbox.programs import SYSTEM_PATH, found_on_path, is_shell_script, search_path
from moot_worker.environments import startup
from moot_worker.environments.dependencies import HOME, Dependencies

COMPARE = "Running the same on both is the cheapest way to find a regression."


@dataclass(frozen=True)
class Workspace:
    folder: Path | None
    """None: an empty one."""
    writable: bool
    dependencies: Dependencies = field(default_factory=Dependencies)
    recipes: Mapping[str, Recipe] = field(default_factory=lambda: {"": Recipe()})
    base: "Workspace | None" = None
    """Shown beside the tree, read-only. With a doubt it is the files alone."""
    switch: Path | None = None
    """A folder for PATH, with which commands in the base get its programs."""
    layers: Path | None = None
    """If set, a command's writes to what it may not change go there, and end with it."""
    git: Path | None = None
    """The tree's `.git`, if that is to be shown in it."""
    on_host_paths: bool = False
    """The sandbox moves no paths: they differ from run to run, and /tmp is the machine's."""
    made_at: Path | None = None
    """A tree in the cache, of which `folder` may be a copy that still has paths into it."""
    history: Path | None = None
    """The objects that its `.git` refers to."""
    stale: tuple[str, ...] = ()
    """What is lent although it was generated from other sources than the tree's."""
    doubt: str = ""
    """Why what runs here is no evidence. Empty if it is."""
    built: bool = False

    @property
    def build(self) -> str:
        return joined_commands(self.recipes, "build")

    @property
    def test(self) -> str:
        return joined_commands(self.recipes, "test")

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
                    bare = replace(self, dependencies=Dependencies(), doubt=why, switch=None)
                    if base := self.base:
                        base = replace(base, dependencies=Dependencies(), doubt=why)
                    return replace(bare, base=base)
        return self

    def policy(self, mounts: Sequence[Path] = ()) -> Policy:
        """`mounts` are an agent's, and have been through `for_mounts`."""
        dependencies = self.dependencies
        originals = dependencies.shared.values() if self.on_host_paths else ()
        inside = dependencies.inside() | ({".git": self.git} if self.git else {})
        base = self.base.policy() if self.base else Policy()
        return Policy(
            self.folder,
            self.writable,
            (
                *mounts,
                *dependencies.mounts,
                *originals,
                *filter(None, [self.made_at, self.history, self.switch]),
                *base.mounts,
            ),
            workdir_at=dependencies.at,
            inside={} if self.on_host_paths else inside,
            hidden=tuple(dict.fromkeys([*dependencies.hidden, *base.hidden])),
            layers=self.layers,
            beside=base.workdir,
            inside_beside=base.inside,
        )

    def shell(self, command: str) -> list[str]:
        """For a proof or a test, which the services are started for."""
        script = f"{startup.following_cd(self.recipes)}{command}"
        start = f'{startup.services(self.recipes)}exec /bin/sh -c "$1" sh 2>&1'
        return ["/bin/sh", "-c", start, "sh", script]

    def variables(self, sandbox: Sandbox, program: str = "") -> dict[str, str]:
        """The environment of a command, or of an agent's `program`."""
        dependencies, top = self.dependencies, sandbox.workdir
        given = dependencies.settings(top)
        if self.on_host_paths:  # Java does not read TMPDIR.
            given["JAVA_TOOL_OPTIONS"] = f'-XX:-UsePerfData -Djava.io.tmpdir="{sandbox.tmp}"'
        # A repository could else tell an agent's program what to load, or where its model is.
        given |= {} if program else startup.variables(self.recipes)
        project = [*([str(self.switch)] if self.switch else []), *dependencies.path(top)]
        own = search_path(program) if program else SYSTEM_PATH
        # The project's interpreter can import the change, so it must not start an agent.
        names = found_on_path(program) if program else []
        shadowed = any(name.startswith("python") or self._has_program(name) for name in names)
        # Nor may the change supply what an agent's program, or a wrapper around it, calls.
        shadowed |= bool(program and (dependencies.by_change or is_shell_script(program)))
        order = [own, *project] if shadowed else [*project, own]
        return given | {"PATH": ":".join(order), "MOOT_PATH": ":".join([*project, own])}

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
        if self.base and self.writable:
            said.append("Commands run in a throwaway copy of the change, which you may edit.")
        if self.base and self.base.doubt:
            said.append(
                f"The code before the change is in {sandbox.beside}, to read. Run nothing there, "
                f"as it may fail or load the change's code. {headline(self.base.doubt)}"
            )
        elif self.base:
            said.append(
                f"The code before the change is in {sandbox.beside}, read-only, and runs if you "
                f"`cd` there first. {COMPARE}"
            )
            if self.base.stale:
                stale = ", ".join(self.base.stale[:8])
                said.append(f"There, these were generated from other sources: {stale}.")
        if names := [name for name in self.dependencies.shared if not name.endswith(HOME)]:
            said.append(f"You have the packages that are installed in {', '.join(names[:8])}.")
        if names and self.dependencies.by_change:
            said.append('For the project\'s own programs, begin with: export PATH="$MOOT_PATH"')
        if self.stale:
            said.append(f"These were generated from other sources: {', '.join(self.stale[:8])}.")
        if self.built:
            said.append(f"The project is built. After an edit, build again with: {self.build}")
        elif self.build:
            said.append(f"The project is built with: {self.build}")
        if self.test:
            said.append(f"Its tests run with: {self.test}")
        if given := startup.variables(self.recipes):
            listed = " ".join(f"{name}={value}" for name, value in given.items())
            said.append(f"A proof has these variables: {listed}")
        if services := [service for r in self.recipes.values() for service in r.services]:
            said.append(
                "Moot starts these before a proof. A command of yours that needs one must start "
                f"it: {'; '.join(services)}"
            )
        if self.on_host_paths:
            said.append("Put temporary files in $TMPDIR, since /tmp is not writable.")
        if self.doubt:
            said.append(f"Do not rely on running the project here. {headline(self.doubt)}")
        return "\n".join(said)


def headline(doubt: str) -> str:
    """Without what a command printed, which is the change's text and so no word of Moot's."""
    return doubt.partition("\n")[0]
