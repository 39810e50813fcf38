"""One step's run, snapshot and machine, and the trees and the cache that it works with."""

import json
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.config.schema import SandboxConfig
from moot_orchestrator.records import Environment, Run, Snapshot, digest
from moot_sandbox.folders import remove
from moot_sandbox.interface import Backend
from moot_sandbox.layout import takes_layers
from moot_worker.checkouts import Checkouts, link
from moot_worker.environments import history, submodules, trees
from moot_worker.environments.cache import TREE, EnvironmentCache
from moot_worker.environments.dependencies import Dependencies
from moot_worker.environments.workspace import Workspace

_HOLDERS = "holders.json"
_NEVER = threading.Event()

_layers_work: dict[tuple[Backend, Path], bool] = {}


@dataclass
class Site:
    run: Run
    snapshot: Snapshot
    environment: Environment
    backend: Backend
    config: SandboxConfig
    vault: Vault
    checkouts: Checkouts
    stop: threading.Event
    notes: list[str] = field(default_factory=list)
    """What the report should say of why the code could not be run."""
    remarks: list[str] = field(default_factory=list)
    """What else it should say of the environment."""

    @cached_property
    def change(self) -> StoredTree:
        """Kept, as is the base, since listing a large tree takes a while."""
        return self.vault.tree(self.snapshot)

    @cached_property
    def base(self) -> StoredTree:
        return self.vault.base(self.snapshot)

    @cached_property
    def checkout(self) -> Path | None:
        """With no sandbox, an editable install would import the checkout's own code."""
        lends = self.environment.checkout and self.backend.name != "none"
        return Path(self.environment.checkout) if lends else None

    @property
    def has_layers(self) -> bool:
        if self.backend.name != "bwrap":
            return False
        key = self.backend, self.checkouts.environments
        if key not in _layers_work:
            with self.checkouts.vacant() as folder:
                _layers_work[key] = takes_layers(self.backend, folder)
        return _layers_work[key]

    @property
    def cache(self) -> EnvironmentCache:
        return EnvironmentCache(self.checkouts.environments, self.config.cache_mb * 2**20)

    @property
    def attempt(self) -> str:
        return digest(self.run.id, self.run.generation)[:16]

    def key(self, kind: str, *content: object) -> str:
        """It names the user, since a set-up runs code of its submitter's that no key covers."""
        machine = [self.backend.name, self.config.image, self.has_layers]
        if not self.backend.moves_paths:  # What is made there holds the cache's own path.
            machine.append(str(self.checkouts.environments))
        owner = [self.snapshot.project, self.run.user]
        return f"{kind}-{digest(owner, machine, *content)[:32]}"

    def cached(
        self,
        stack: ExitStack,
        key: str,
        make: Callable[[Path], None],
        stop: threading.Event = _NEVER,
    ) -> Path:
        return stack.enter_context(self.cache.entry(key, make, self.attempt, stop))

    def workspace(
        self, stack: ExitStack, folder: Path, dependencies: Dependencies, tree: StoredTree
    ) -> Workspace:
        """For a folder that commands may write to. It is given a `.git`."""
        git, objects = self.git(stack, tree)
        trees.take_away([".git"], folder)
        trees.copy(git, folder / ".git")
        return Workspace(
            folder,
            True,
            dependencies,
            self.environment.recipes,
            layers=self.layers(stack) if dependencies.shared else None,
            on_host_paths=not self.backend.moves_paths,
            history=objects,
        )

    def layers(self, stack: ExitStack) -> Path | None:
        if not self.has_layers:
            return None
        folder = stack.enter_context(self.checkouts.vacant())
        folder.mkdir()
        return folder

    def git(self, stack: ExitStack, tree: StoredTree) -> tuple[Path, Path]:
        """A `.git`, and the objects that it refers to. To git, a patch is an edit of the change."""
        given = self.vault, self.snapshot

        def make(content: Path) -> None:
            history.pack(*given, self.environment, content / "objects")
            history.make(*given, self.base, content / "objects", content / "base")
            history.make(*given, self.change, content / "objects", content / "change")

        known = history.key(self.snapshot, self.environment), str(self.checkouts.environments)
        content = self.cached(stack, self.key(TREE, "history", known), make)
        return content / ("base" if tree.id == self.base.id else "change"), content / "objects"

    def submodules(self, stack: ExitStack, tree: StoredTree) -> dict[str, Path | None]:
        """The files of each that the checkout has. None if it lacks the recorded commit."""
        found: dict[str, Path | None] = {}
        for name, commit in submodules.recorded(tree).items():
            if not (self.checkout and (self.checkout / name / ".git").exists()):
                continue

            def make(content: Path, name: str = name, commit: str = commit) -> None:
                assert self.checkout
                if not submodules.write(self.checkout, name, commit, content / "tree"):
                    raise LookupError

            try:
                key = self.key("submodule", str(self.checkout), name, commit)
                found[name] = self.cached(stack, key, make) / "tree"
            except LookupError:
                found[name] = None
        return found

    def write(
        self, tree: StoredTree, dependencies: Dependencies, folder: Path, *, linked: bool = False
    ) -> list[str]:
        """The tree's files come out newer than all that was made, so a build remakes that.

        `linked` ones are those of the shared checkout, with their times. Nothing may write to them.
        Returns what was added to them.
        """
        self._write_files(tree, folder, linked=linked)
        return self._lay(tree, dependencies, folder)

    def copy(self, tree: StoredTree, dependencies: Dependencies, folder: Path) -> list[str]:
        """As `write`, but quicker: from a tree in the cache, to which no command can write."""
        like = self.base if tree.id == self.snapshot.base_tree else self.change
        names = [] if tree.id == like.id else trees.rewritten(like, tree)
        if names is None:
            return self.write(tree, dependencies, folder)

        def make(content: Path) -> None:
            self._write_files(like, content / "tree", linked=True)

        def copy() -> None:
            remove(folder)
            trees.copy(source, folder, times=False)

        with ExitStack() as stack:
            source = self.cached(stack, self.key(TREE, "plain", like.id), make) / "tree"
            self.checkouts.with_room(copy)
        trees.rewrite(names, folder, tree)
        return self._lay(tree, dependencies, folder)

    def _write_files(self, tree: StoredTree, folder: Path, *, linked: bool) -> None:
        if linked:
            with self.checkouts.shared(tree.id) as source:
                linked = link(source, folder)
        if not linked:
            self.checkouts.write(tree.id, folder)
        trees.restore_links(folder, tree)

    def _lay(self, tree: StoredTree, dependencies: Dependencies, folder: Path) -> list[str]:
        with ExitStack() as stack:
            present = {name: path for name, path in self.submodules(stack, tree).items() if path}
            trees.take_away(present, folder)
            added = trees.lay(Dependencies(copied=present), folder)
        return [*added, *trees.lay(dependencies, folder)]

    def record_holders(self, folder: Path, made: Iterable[str], old: Path | None = None) -> None:
        """Note which of the files that were made hold the path at which that happened."""
        found = [] if self.backend.moves_paths else list(trees.holders(made, folder, old or folder))
        folder.with_name(_HOLDERS).write_text(json.dumps(found))

    def holders(self, folder: Path) -> list[str]:
        found: list[str] = json.loads(folder.with_name(_HOLDERS).read_text())
        return found

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
