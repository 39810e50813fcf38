"""From a run's environment and a tree to a workspace."""

import json
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from moot_orchestrator.changes import dependencies as manifests
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.config.schema import SandboxConfig
from moot_orchestrator.records import Environment, Run, Snapshot, digest
from moot_sandbox.folders import remove, scratch
from moot_sandbox.interface import Backend, StopWhen
from moot_sandbox.layout import takes_layers
from moot_worker.checkouts import Checkouts, link
from moot_worker.environments import borrowing, commands, faults, mirrors, trees
from moot_worker.environments.cache import TREE, Abandoned, EnvironmentCache, NotReady
from moot_worker.environments.workspace import HOME, Dependencies, Workspace, is_venv

SETUP_AT = Path("/moot/work")
HOLDERS = "holders.json"
NOT_IN_TIME = "The set-up or build was not ready in time, so the code could only be read."

Access = Literal["read", "throwaway", "one command"]
"""With "one command", writes need not outlast the command, which can save copying the tree."""

_layers_work: dict[tuple[Backend, Path], bool] = {}
_mirrors: dict[tuple[str, tuple[Path, ...]], dict[str, mirrors.Mirror]] = {}
"""Those of the latest environment."""
_surveying = threading.Lock()


@lru_cache(maxsize=4)
def _survey(
    vault: Vault, snapshot: Snapshot, environment: Environment, tree_id: str
) -> tuple[frozenset[str], list[str]]:
    """A tree's paths, and its edited manifests. A large change asks this in thousands of steps."""
    tree = StoredTree(vault, snapshot, tree_id)
    return tree.paths(), manifests.edited(environment, vault.base(snapshot), tree)


@dataclass
class Preparation:
    """One step's way to its project's environment. Nothing is done until a workspace is opened."""

    run: Run
    snapshot: Snapshot
    environment: Environment
    backend: Backend
    config: SandboxConfig
    vault: Vault
    checkouts: Checkouts
    stop: threading.Event
    notes: list[str] = field(default_factory=list)
    """What the report should say."""

    @cached_property
    def change(self) -> StoredTree:
        """Kept, as is the base, since listing a large tree takes a while."""
        return self.vault.tree(self.snapshot)

    @cached_property
    def base(self) -> StoredTree:
        return self.vault.base(self.snapshot)

    @contextmanager
    def open(
        self,
        tree: StoredTree,
        access: Access,
        *,
        with_base: bool = False,
        patience: float | None = None,
    ) -> Iterator[Workspace]:
        """The tree, built. If that fails, the tree as it is, with a doubt.

        `patience` is the most seconds to spend on a set-up and a build.
        """
        stop = self._until(patience)
        with ExitStack() as stack:
            dependencies, doubt = self._dependencies(stack, stop)
            built = None
            if self.environment.build and not doubt:
                try:
                    built = self._cached_tree(stack, tree, dependencies, stop, build=True)
                except (NotReady, Abandoned) as failure:
                    doubt = self._told(str(failure) or NOT_IN_TIME, tree)
            layers = None
            if access == "one command" and self._takes_layers():
                layers = stack.enter_context(self.checkouts.vacant())
                layers.mkdir()
            patched = tree.id not in (self.snapshot.tree, self.snapshot.base_tree)
            if access != "read" and not layers:
                folder = self._own_copy(stack, tree, dependencies, built)
            elif built:
                folder = built
            elif layers and patched:
                folder = self._linked_copy(stack, tree, dependencies)
            elif layers or dependencies.shared or dependencies.copied:
                folder = self._cached_tree(
                    stack, tree, dependencies, threading.Event(), build=False
                )
            else:
                folder = stack.enter_context(self.checkouts.shared(tree.id))
            # Programs hold the paths of their libraries, and an agent may be shown a copy.
            cached = built or (folder if access == "read" and dependencies.mirrors else None)
            base = self.checkouts.shared(self.snapshot.base_tree)
            yield replace(
                self._workspace(folder, access != "read", tree, dependencies, doubt),
                base=stack.enter_context(base) if with_base else None,
                layers=layers,
                made_at=None if self.backend.moves_paths else cached,
                built=built is not None,
            )

    @contextmanager
    def lend(
        self, tree: StoredTree, folder: Path, patience: float | None = None
    ) -> Iterator[Workspace]:
        """For an author's copy, whose every difference becomes its patch.

        So it is not built, and what was added to it is taken away again.
        """
        with ExitStack() as stack:
            stop = self._until(patience)
            dependencies, doubt = self._dependencies(stack, stop)
            stack.callback(trees.take_away, trees.lay(dependencies, folder), folder)
            yield self._workspace(folder, True, tree, dependencies, doubt)

    def _until(self, patience: float | None) -> threading.Event:
        """Set when the step is stopped, the run is overdue, or the patience is used up."""
        ends = [self.run.budget.deadline, None if patience is None else time.time() + patience]
        end = min((end for end in ends if end is not None), default=float("inf"))
        return StopWhen(lambda: self.stop.is_set() or time.time() >= end)

    def _workspace(
        self, folder: Path, writable: bool, tree: StoredTree, dependencies: Dependencies, doubt: str
    ) -> Workspace:
        environment = self.environment
        return Workspace(
            folder,
            writable,
            dependencies,
            on_host_paths=not self.backend.moves_paths,
            doubt=doubt or self._doubt(tree, dependencies, folder),
            build=environment.build,
            test=environment.test,
        )

    def _doubt(self, tree: StoredTree, dependencies: Dependencies, folder: Path) -> str:
        paths, edited = _survey(self.vault, self.snapshot, self.environment, tree.id)
        if edited:
            return manifests.warning(edited)  # The service notes it, whether or not code is run.
        change, _ = _survey(self.vault, self.snapshot, self.environment, self.snapshot.tree)
        doubt = faults.installed_copy(dependencies, paths)
        doubt = doubt or faults.unfit_mirror(dependencies, folder, paths, change)
        if not (doubt or self.environment.build):
            doubt = faults.stale_build(dependencies, self.base, tree)
        return self._told(doubt, tree)

    def _dependencies(self, stack: ExitStack, stop: threading.Event) -> tuple[Dependencies, str]:
        """They are the same for every tree of a run. Also returns why there are none, if so."""
        environment = self.environment
        try:
            if environment.setup:
                return self._mirrored(self._set_up(stack, stop)), ""
        except (NotReady, Abandoned) as failure:
            return Dependencies(), self._told(str(failure) or NOT_IN_TIME)
        paths, _ = _survey(self.vault, self.snapshot, environment, self.snapshot.tree)
        # With no sandbox, an editable install would import the checkout's own code.
        if environment.checkout and self.backend.name != "none":
            borrowed = borrowing.borrow(Path(environment.checkout), paths)
            return self._mirrored(self._with_tools(borrowed, paths)), ""
        return self._with_tools(Dependencies(), paths), ""

    def _mirrored(self, dependencies: Dependencies) -> Dependencies:
        if self.backend.moves_paths or not dependencies.at:
            return dependencies
        key = dependencies.key, dependencies.hidden
        with _surveying:
            if key not in _mirrors:
                _mirrors.clear()
                _mirrors[key] = mirrors.survey(dependencies.at, dependencies.shared, key[1])
            return replace(dependencies, mirrors=_mirrors[key])

    def _with_tools(self, dependencies: Dependencies, paths: frozenset[str]) -> Dependencies:
        """A container has its image's tools."""
        docker = self.backend.name == "docker"
        return dependencies if docker else borrowing.with_tools(dependencies, paths)

    def _set_up(self, stack: ExitStack, stop: threading.Event) -> Dependencies:
        command, base = self.environment.setup, self.base
        tools = self._with_tools(Dependencies(at=SETUP_AT), base.paths())
        # A script that the command names is part of the command.
        named = {word.removeprefix("./") for word in re.findall(r"[\w./+-]+", command)}
        inputs = {*manifests.key_files(self.environment, base.paths()), *named} & set(base.files)
        key = self._key("setup", command, tools, {path: base.files[path].id for path in inputs})

        def make(content: Path) -> None:
            folder = content / "tree"
            self._write(base, tools, folder)
            trees.take_away([HOME], folder)
            (folder / HOME).mkdir()
            hosts, no_net = self.config.setup_hosts, self.run.no_net
            commands.set_up(
                command, Workspace(folder, True, tools), self.backend, hosts, no_net, stop
            )
            made = set(trees.additions(folder, base))
            if (folder / HOME).is_dir() and not any((folder / HOME).iterdir()):
                made.discard(HOME)
            (content / "made.json").write_text(json.dumps(sorted(made)))
            self._record_holders(folder, (n for n in made if not _is_installation(folder / n)))

        content = stack.enter_context(self._cache.entry(key, make, self._attempt, stop))
        made = {n: content / "tree" / n for n in json.loads((content / "made.json").read_text())}
        shared = {name: path for name, path in made.items() if _is_installation(path)}
        copied = {name: path for name, path in made.items() if name not in shared}
        # One that was evicted and made again may have other packages.
        key = digest(key, (content / "made.json").stat().st_mtime_ns)
        dependencies = replace(tools, key=key, shared=shared, copied=copied)
        if self.backend.moves_paths:
            return dependencies
        return replace(dependencies, at=content / "tree", holders=_holders(content / "tree"))

    def _record_holders(self, folder: Path, made: Iterable[str]) -> None:
        """Note which of the files that were made hold the folder's path, for its copies."""
        if not self.backend.moves_paths:
            found = list(trees.holders(made, folder))
            folder.with_name(HOLDERS).write_text(json.dumps(found))

    def _cached_tree(
        self,
        stack: ExitStack,
        tree: StoredTree,
        dependencies: Dependencies,
        stop: threading.Event,
        *,
        build: bool,
    ) -> Path:
        command = self.environment.build if build else ""

        def make(content: Path) -> None:
            folder = content / "tree"
            if not command:
                self._write(tree, dependencies, folder, linked=not dependencies.copied)
                return
            self._copy(tree, dependencies, folder)
            commands.build(command, Workspace(folder, True, dependencies), self.backend, stop)
            # Agents read this folder as the change, and proofs are said to be about that.
            if altered := list(trees.altered(folder, tree)):
                raise NotReady(
                    "The build rewrote files that are under version control, so the code could "
                    f"only be read.\nThey are: {listed(altered)}."
                )
            self._record_holders(folder, trees.additions(folder, tree))

        key = self._key(TREE, command, dependencies, tree.id)
        return stack.enter_context(self._cache.entry(key, make, self._attempt, stop)) / "tree"

    def _own_copy(
        self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies, built: Path | None
    ) -> Path:
        # Tools that see a project's files above the tree, as in HOME, take those for its own.
        place = self.checkouts.vacant() if self.backend.moves_paths else _vacant_in_tmp()
        folder = stack.enter_context(_left_in_background(place))
        if built:
            trees.copy(built, folder)
            if not self.backend.moves_paths:
                trees.relocate(_holders(built), built, folder.resolve())
        else:
            self._copy(tree, dependencies, folder)
        return folder

    def _copy(self, tree: StoredTree, dependencies: Dependencies, folder: Path) -> None:
        """As `_write`, but quicker: from a tree in the cache, to which no command can write."""
        like = self.base if tree.id == self.snapshot.base_tree else self.change
        names = [] if tree.id == like.id else trees.rewritten(like, tree)
        if names is None:
            self._write(tree, dependencies, folder)
            return
        with ExitStack() as stack:
            source = self._cached_tree(stack, like, Dependencies(), threading.Event(), build=False)

            def copy() -> None:
                remove(folder)
                trees.copy(source, folder, times=False)

            self.checkouts.with_room(copy)
        trees.rewrite(names, folder, tree)
        trees.lay(dependencies, folder)

    def _linked_copy(self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies) -> Path:
        """A patched tree that shares its other files with the change's. Nothing may write to it."""
        names = trees.rewritten(self.change, tree)
        if names is None:
            return self._own_copy(stack, tree, dependencies, None)
        source = self._cached_tree(stack, self.change, dependencies, threading.Event(), build=False)
        folder = stack.enter_context(self.checkouts.vacant())
        if not link(source, folder):
            trees.copy(source, folder)
        trees.rewrite(names, folder, tree)
        return folder

    def _takes_layers(self) -> bool:
        if self.backend.name != "bwrap":
            return False
        key = self.backend, self.checkouts.environments
        if key not in _layers_work:
            with self.checkouts.vacant() as folder:
                _layers_work[key] = takes_layers(self.backend, folder)
        return _layers_work[key]

    def _write(
        self, tree: StoredTree, dependencies: Dependencies, folder: Path, *, linked: bool = False
    ) -> None:
        """The tree's files come out newer than all that a set-up made, so a build remakes that.

        `linked` ones are those of the shared checkout, with their times. Nothing may write to them.
        """
        if linked:
            with self.checkouts.shared(tree.id) as source:
                linked = link(source, folder)
        if not linked:
            self.checkouts.write(tree.id, folder)
        trees.restore_links(folder, tree)
        trees.lay(dependencies, folder)

    def _key(self, kind: str, command: str, dependencies: Dependencies, content: object) -> str:
        """It names the user, since a set-up runs code of its submitter's that no key covers."""
        machine = [self.backend.name, self.config.image, list(map(str, dependencies.mounts))]
        if not self.backend.moves_paths:  # What is made there holds the cache's own path.
            machine.append(str(self.checkouts.environments))
        owner = [self.snapshot.project, self.run.user]
        if self.run.evaluation:  # A set-up made on a later case's base may hold this one's fix.
            owner.append(self.snapshot.base_tree)
        return f"{kind}-{digest(owner, machine, command, dependencies.key, content)[:32]}"

    def _told(self, doubt: str, tree: StoredTree | None = None) -> str:
        """Note it for the report, unless it is only about some patch."""
        if doubt and tree and tree.id == self.snapshot.base_tree != self.snapshot.tree:
            doubt = doubt.replace("The build", "The base's build", 1)
        elif tree and tree.id != self.snapshot.tree:
            return doubt
        if doubt and doubt not in self.notes and not self.stop.is_set():
            self.notes.append(doubt)
        return doubt

    @property
    def _cache(self) -> EnvironmentCache:
        return EnvironmentCache(self.checkouts.environments, self.config.cache_mb * 2**20)

    @property
    def _attempt(self) -> str:
        return digest(self.run.id, self.run.generation)[:16]


@contextmanager
def _vacant_in_tmp() -> Iterator[Path]:
    with scratch() as folder:
        yield folder / "tree"


@contextmanager
def _left_in_background(place: AbstractContextManager[Path]) -> Iterator[Path]:
    """No step waits while its copy is removed. The process does."""
    with ExitStack() as stack:
        yield stack.enter_context(place)
        threading.Thread(target=stack.pop_all().close, name="remove", daemon=False).start()


def _holders(folder: Path) -> tuple[str, ...]:
    return tuple(json.loads(folder.with_name(HOLDERS).read_text()))


def _is_installation(path: Path) -> bool:
    """Whether it is a folder of packages, which are many and which no build writes to."""
    real = path.is_dir() and not path.is_symlink()
    return real and (path.name in ("node_modules", HOME) or is_venv(path))
