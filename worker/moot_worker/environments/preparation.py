"""From a run's environment and a tree to a workspace."""

import copy
import json
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from moot_orchestrator.changes.dependencies import differing
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.errors import MootError
from moot_sandbox.folders import scratch
from moot_sandbox.interface import SandboxError, StopWhen
from moot_worker.checkouts import link
from moot_worker.environments import beside, commands, doubts, startup, supply, toolchains, trees
from moot_worker.environments.cache import TREE, Abandoned, NotReady
from moot_worker.environments.dependencies import Dependencies
from moot_worker.environments.generated import CMAKE_BUILD, Product
from moot_worker.environments.site import Site
from moot_worker.environments.supply import Supply
from moot_worker.environments.workspace import Workspace

NOT_IN_TIME = "The set-up or build was not ready in time, so the code could only be read."

Access = Literal["read", "throwaway", "one command"]
"""With "one command", writes need not outlast the command, which can save copying the tree."""


class Preparation(Site):
    """One step's way to its project's environment. Nothing is done until a workspace is opened."""

    @contextmanager
    def open(
        self,
        tree: StoredTree,
        access: Access,
        *,
        moved: bool = False,
        patience: float | None = None,
    ) -> Iterator[Workspace]:
        """The tree, built. If that fails, the tree as it is, with a doubt.

        `patience` is the most seconds to spend on a set-up and a build. A tree that is `moved`
        is made for the place beside another.
        """
        stop = self._until(patience)
        with ExitStack() as stack:
            given, doubt = self._supply(stack, tree, stop)
            if moved:
                given = replace(given, dependencies=beside.moved(self, stack, given.dependencies))
            dependencies, stale, built = given.dependencies, self._stale(given, tree), None
            try:
                built = None if doubt else self._built(stack, tree, given, stale, stop)
            except (NotReady, Abandoned) as failure:
                doubt = self._told(str(failure) or NOT_IN_TIME, tree)
            if access == "read":
                workspace = self._to_read(stack, tree, dependencies, built)
            elif access == "one command" and self.has_layers:
                workspace = self._under_layer(stack, tree, dependencies, built)
            else:
                workspace = self._own_copy(stack, tree, dependencies, built)
            assert workspace.folder
            yield replace(
                workspace,
                stale=tuple(json.loads((built.parent / "stale").read_text()) if built else stale),
                doubt=doubt or self._doubt(stack, given, tree, workspace.folder),
                built=bool(built and workspace.build),
            )

    def open_base(
        self, access: Access, patience: float, *, moved: bool = False
    ) -> AbstractContextManager[Workspace]:
        """For an agent. The report hears nothing of its faults, since the change can still run."""
        base, quiet = self.base, copy.copy(self)
        quiet.notes, quiet.remarks = [], []
        return quiet.open(base, access, moved=moved, patience=patience)

    @contextmanager
    def with_base(self, change: Workspace, patience: float) -> Iterator[Workspace]:
        """The workspace with the base beside it: built, or else its files and the reason."""
        moves = self.backend.moves_paths
        with ExitStack() as stack:
            try:
                base = stack.enter_context(self.open_base("read", patience, moved=moves))
                doubt = base.doubt or (beside.leads_back(base) if moves else "")
                switch = None if doubt else beside.switch(self, stack, change, base)
            except (MootError, SandboxError, OSError) as error:
                doubt, switch = f"It could not be prepared.\n{error}", None
            if doubt:
                files = stack.enter_context(self.checkouts.shared(self.base.id))
                base = Workspace(files, False, doubt=doubt)
            yield replace(change, base=base, switch=switch)

    @contextmanager
    def lend(
        self, tree: StoredTree, folder: Path, patience: float | None = None
    ) -> Iterator[Workspace]:
        """For an author's copy, whose every difference becomes its patch.

        So it is not built, and what was added to it is taken away again.
        """
        with ExitStack() as stack:
            given, doubt = self._supply(stack, tree, self._until(patience))
            stack.callback(trees.take_away, trees.lay(given.dependencies, folder), folder)
            yield replace(
                self._bare(folder, given.dependencies),
                writable=True,
                layers=self.layers(stack),
                doubt=doubt or self._doubt(stack, given, tree, folder),
            )

    def _until(self, patience: float | None) -> threading.Event:
        """Set when the step is stopped, the run is overdue, or the patience is used up."""
        ends = [self.run.budget.deadline, None if patience is None else time.time() + patience]
        end = min((end for end in ends if end is not None), default=float("inf"))
        return StopWhen(lambda: self.stop.is_set() or time.time() >= end)

    def _supply(
        self, stack: ExitStack, tree: StoredTree, stop: threading.Event
    ) -> tuple[Supply, str]:
        """Also returns why there is none, if so."""
        if own := doubts.has_moots_names(tree):
            return Supply(Dependencies()), self._told(own, tree)
        try:
            return supply.for_tree(self, stack, tree, stop), ""
        except (NotReady, Abandoned) as failure:
            return Supply(Dependencies()), self._told(str(failure) or NOT_IN_TIME)

    def _doubt(self, stack: ExitStack, given: Supply, tree: StoredTree, folder: Path) -> str:
        return self._told(doubts.before_running(self, stack, given, tree, folder), tree)

    def _stale(self, given: Supply, tree: StoredTree) -> dict[str, Product]:
        if not (given.loan and given.loan.generated.lent):
            return {}
        edited = {
            *given.loan.edited,
            *differing(self.base, self.change),
            *differing(self.base, tree),
        }
        lent = sorted(given.loan.generated.lent.items(), key=lambda item: item[1].order)
        return {
            name: product
            for name, product in lent
            if name in given.loan.outdated or product.sources_among(edited)
        }

    def _built(
        self,
        stack: ExitStack,
        tree: StoredTree,
        given: Supply,
        stale: dict[str, Product],
        stop: threading.Event,
    ) -> Path | None:
        """None if there is nothing to build. A recipe's `build` takes the place of Moot's own."""
        recipes, dependencies = self.environment.recipes, given.dependencies
        builds = [startup.in_folder(recipes, f, r.build) for f, r in recipes.items() if r.build]
        checks = doubts.checks(self, tree)
        own = [product.remake for product in stale.values()] + [
            startup.in_folder(recipes, folder, chain.build)
            for chain in toolchains.TOOLCHAINS
            for folder in (supply.edited_projects(self, chain) if chain.build else ())
        ]
        own = [] if recipes[""].build else list(dict.fromkeys(filter(None, own)))
        if not (builds or checks or own):
            return None

        def make(content: Path) -> None:
            folder = content / "tree"
            self.copy(tree, dependencies, folder)
            # Else what was made from a source that is gone would stay.
            emptied = [
                name
                for name, product in stale.items()
                if (builds or product.remake) and not product.remake.startswith(CMAKE_BUILD)
            ]
            trees.empty(emptied, folder)
            before = {name: trees.newest(folder / name) for name in stale}
            with ExitStack() as inner:
                workspace = self.workspace(inner, folder, dependencies, tree)
                for check in checks:
                    commands.check(check, workspace, self.backend, stop)
                failed = {c for c in own if not commands.attempt(c, workspace, self.backend, stop)}
                if own:
                    trees.restore(folder, tree)
                for build in builds:
                    commands.build(build, workspace, self.backend, stop)
            # Agents read this folder as the change, and proofs are said to be about that.
            if altered := list(trees.altered(folder, tree)):
                raise NotReady(
                    "The build rewrote files that are under version control, so the code could "
                    f"only be read.\nThey are: {listed(altered)}."
                )
            left = [
                name
                for name, product in stale.items()
                if product.remake in failed or trees.newest(folder / name) <= before[name]
            ]
            trees.take_away(set(left) & set(emptied), folder)
            trees.lay(dependencies, folder)
            (content / "stale").write_text(json.dumps(left))
            self._place_for_git(folder)
            self.record_holders(folder, trees.additions(folder, tree))

        what = builds, checks, own, list(stale), self.environment.written
        return (
            self.cached(stack, self._tree_key(stack, tree, dependencies, what), make, stop) / "tree"
        )

    def _cached_tree(self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies) -> Path:
        def make(content: Path) -> None:
            self.write(tree, dependencies, content / "tree", linked=not dependencies.copied)
            self._place_for_git(content / "tree")

        return self.cached(stack, self._tree_key(stack, tree, dependencies, ""), make) / "tree"

    def _tree_key(
        self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies, built: object
    ) -> str:
        tools = {name: str(text) for name, text in dependencies.tools.items()}
        present = [name for name, files in self.submodules(stack, tree).items() if files]
        mounts = list(map(str, dependencies.mounts))
        return self.key(TREE, tree.id, dependencies.key, mounts, tools, present, built)

    def _place_for_git(self, folder: Path) -> None:
        """A tree in the cache serves many snapshots, each with its own history."""
        trees.take_away([".git"], folder)
        if self.has_layers:
            (folder / ".git").mkdir()

    def _bare(self, folder: Path, dependencies: Dependencies) -> Workspace:
        host = not self.backend.moves_paths
        return Workspace(folder, False, dependencies, self.environment.recipes, on_host_paths=host)

    def _to_read(
        self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies, built: Path | None
    ) -> Workspace:
        added = dependencies.shared or dependencies.copied or dependencies.tools
        if not (built or added or self.submodules(stack, tree)):
            return self._bare(stack.enter_context(self.checkouts.shared(tree.id)), dependencies)
        folder = built or self._cached_tree(stack, tree, dependencies)
        # Programs hold the paths of their libraries, and an agent may be shown a copy.
        made_at = None if self.backend.moves_paths else folder
        return replace(self._bare(folder, dependencies), made_at=made_at)

    def _under_layer(
        self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies, built: Path | None
    ) -> Workspace:
        patched = tree.id not in (self.snapshot.tree, self.snapshot.base_tree)
        names = trees.rewritten(self.change, tree) if patched and not built else None
        if names is None:
            folder = built or self._cached_tree(stack, tree, dependencies)
        else:  # It shares its other files with the change's.
            source = self._cached_tree(stack, self.change, dependencies)
            folder = stack.enter_context(self.checkouts.vacant())
            if not link(source, folder):
                trees.copy(source, folder)
            trees.rewrite(names, folder, tree)
        git, objects = self.git(stack, tree)
        workspace = self._bare(folder, dependencies)
        return replace(workspace, layers=self.layers(stack), git=git, history=objects)

    def _own_copy(
        self, stack: ExitStack, tree: StoredTree, dependencies: Dependencies, built: Path | None
    ) -> Workspace:
        moves = self.backend.moves_paths
        # Tools that see a project's files above the tree, as in HOME, take those for its own.
        place = self.checkouts.vacant() if moves else _vacant_in_tmp()
        folder = stack.enter_context(_left_in_background(place))
        if built:
            trees.copy(built, folder)
            trees.relocate(self.holders(built), built, folder.resolve())
        else:
            self.copy(tree, dependencies, folder)
        workspace = self.workspace(stack, folder, dependencies, tree)
        return replace(workspace, made_at=None if moves else built)

    def _told(self, doubt: str, tree: StoredTree | None = None) -> str:
        """Note it for the report, unless it is only about some patch."""
        if doubt and tree and tree.id == self.snapshot.base_tree != self.snapshot.tree:
            doubt = doubt.replace("The build", "The base's build", 1)
        elif tree and tree.id != self.snapshot.tree:
            return doubt
        if doubt and doubt not in self.notes and not self.stop.is_set():
            self.notes.append(doubt)
        return doubt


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
