"""Where a tree's dependencies come from: set-ups, the checkout, and the user's toolchains."""

import json
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from moot_orchestrator.changes import dependencies as manifests
from moot_orchestrator.changes.git import EMPTY_TREE
from moot_orchestrator.changes.nesting import make_folders
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.errors import MootError
from moot_orchestrator.masking import secrets_in
from moot_orchestrator.records import Recipe, digest
from moot_worker.environments import (
    borrowing,
    commands,
    generated,
    mirrors,
    startup,
    toolchains,
    trees,
)
from moot_worker.environments.cache import NotReady
from moot_worker.environments.dependencies import (
    COMPILER_CACHES,
    HOME,
    TOOLS,
    TOP,
    Dependencies,
    is_venv,
)
from moot_worker.environments.site import Site
from moot_worker.environments.workspace import Workspace

T = TypeVar("T")
SETUP_AT = Path("/moot/work")
MAX_REMEMBERED = 64

_remembered: dict[tuple[object, ...], Any] = {}
_remembering = threading.RLock()


def remembered(find: Callable[[], T], *key: object) -> T:
    """A large change asks the same in thousands of steps."""
    with _remembering:
        if key not in _remembered:
            _remembered[key] = find()
            if len(_remembered) > MAX_REMEMBERED:
                del _remembered[next(iter(_remembered))]
        found: T = _remembered[key]
        return found


@dataclass(frozen=True)
class Loan:
    """What the checkout lends to one run."""

    installed: Dependencies
    generated: generated.Generated
    edited: frozenset[str]
    """Where it differs from the base. What it generated may come from either version."""
    outdated: frozenset[str]
    """What it has not generated again since its sources changed."""


@dataclass(frozen=True)
class Supply:
    dependencies: Dependencies
    loan: Loan | None = None
    set_up: tuple[tuple[Dependencies, StoredTree], ...] = ()
    """What each set-up made, with the tree that it ran on."""


@dataclass(frozen=True)
class Made:
    dependencies: Dependencies
    patterns: tuple[str, ...]
    """For the paths from which its code may have been generated."""
    sources: str
    """A hash of those files."""


def for_tree(site: Site, stack: ExitStack, tree: StoredTree, stop: threading.Event) -> Supply:
    """Raises `NotReady` if a set-up fails, and `Abandoned` if it is not ready in time."""
    recipes, loan = site.environment.recipes, None
    if site.checkout and not recipes[""].setup:
        loan = remembered(lambda: _loan(site), site.attempt, site.snapshot, site.checkout)
    has_setup = any(recipe.setup for recipe in recipes.values())
    have = _lent(site, stack, loan) if loan else Dependencies()
    have += Dependencies(at=SETUP_AT if has_setup and site.backend.moves_paths else None)
    chains, programs = remembered(lambda: _tools(site, have.at), site.attempt, site.snapshot)
    have, made = have + programs, []
    for folder, recipe in recipes.items():
        if recipe.setup:
            made.append(_set_up(site, stack, folder, have, tree, stop))
            have += made[-1][0]
    have += toolchains.offline(chains, have, lends=loan is not None)
    have += remembered(lambda: _nearest(have), "nearest", have.key, *have.shared)
    for chain in (chain for chain in chains if chain.warm_up):
        for folder in edited_projects(site, chain):
            have += _warm_up(site, stack, folder, chain, have, stop)
    return Supply(have, loan, tuple(made))


def edited_projects(site: Site, chain: toolchains.Toolchain) -> list[str]:
    def find() -> list[str]:
        edited = manifests.differing(site.base, site.change)
        return chain.edited_projects(site.change.paths(), edited)

    return remembered(find, site.snapshot, chain)


def _loan(site: Site) -> Loan:
    checkout = site.checkout
    assert checkout
    set_up = tuple(f"{name}/" for name, recipe in site.environment.recipes.items() if recipe.setup)
    ignored = [name for name in borrowing.ignored(checkout) if not name.startswith(set_up)]
    try:
        since = site.environment.base_commit or "HEAD"
        names = Repository(checkout).git.fields("diff-index", "--name-only", "-z", since, "--")
        edited = frozenset(map(path_text, names))
    except MootError:
        edited = site.change.paths() if site.base.id != EMPTY_TREE else frozenset()
    installed = borrowing.borrow(checkout, ignored, site.change.paths())
    found, paths = generated.find(checkout, ignored, site.change), site.change.paths()
    outdated = (name for name, made in found.lent.items() if made.is_outdated(checkout, paths))
    return Loan(installed, found, edited, frozenset(outdated))


def _lent(site: Site, stack: ExitStack, loan: Loan) -> Dependencies:
    """Generated files are copied at once, so that a build in the checkout changes no later run."""
    checkout, products = site.checkout, loan.generated.lent
    assert checkout
    if names := [*loan.installed.shared, *products]:
        site.remark(f"Commands could use these from your checkout: {listed(sorted(names))}.")
    installed = _shown(site, loan.installed)
    if not products:
        return installed
    files = [file for product in products.values() for file in product.files]

    def make(content: Path) -> None:
        for name in files:
            make_folders((content / "tree" / name).parent)
            if secrets_in(mirrors.text_of(checkout / name) or ""):
                continue
            try:
                shutil.copy2(checkout / name, content / "tree" / name, follow_symlinks=False)
            except OSError as error:
                raise NotReady(f"{name} changed in the checkout during the review.") from error
        site.record_holders(content / "tree", products, checkout)

    def stamp() -> str:
        found = (os.lstat(path) for name in files if os.path.lexists(path := checkout / name))
        return site.key("lent", str(checkout), files, [(f.st_mtime_ns, f.st_size) for f in found])

    key = remembered(stamp, "stamp", site.attempt, site.snapshot, checkout)
    top = site.cached(stack, key, make) / "tree"
    return installed + Dependencies(
        key=key,
        at=checkout,
        copied={name: top / name for name in products if (top / name).exists()},
        holders=dict.fromkeys(site.holders(top), checkout),
    )


def _shown(site: Site, found: Dependencies) -> Dependencies:
    """With a mirror for each shared folder that this sandbox cannot show, or let tools write to."""
    at, shared, hidden = found.at, found.shared, found.hidden
    if not (at and shared) or site.has_layers:
        return found

    def survey() -> dict[str, mirrors.Mirror]:
        if not site.backend.moves_paths:
            return mirrors.survey(at, shared, hidden)
        modules = [name for name in shared if name.endswith("node_modules")]
        return {name: mirrors.writable_top(shared[name], hidden) for name in modules}

    surveyed = remembered(survey, "mirrors", site.backend.name, found.key, hidden)
    return replace(found, mirrors=surveyed, places=() if site.backend.moves_paths else (at,))


def _tools(site: Site, at: Path | None) -> tuple[list[toolchains.Toolchain], Dependencies]:
    """A container has its image's programs."""
    chains = toolchains.used(site.change.paths() | site.base.paths())
    if site.backend.name == "docker":
        return chains, Dependencies()
    return chains, toolchains.programs(chains, json.dumps(site.environment.written), at)


def _nearest(have: Dependencies) -> Dependencies:
    """For projects in folders: a command gets the programs of the one that it runs in."""
    own = [name for name in have.venvs if not have.project(name) and name != ".venv"]
    found = Dependencies(variables={"UV_PROJECT_ENVIRONMENT": f"{TOP}/{own[0]}"} if own else {})
    if not any(project for project, _ in have.programs):
        return found
    names = have.program_names()
    tools: dict[str, str | Path] = {f"bin/{name}": Path("../nearest") for name in names}
    tools["nearest"] = startup.nearest_program(have.programs, f"{TOOLS}/bin")
    return found + Dependencies(tools=tools)


def _set_up(
    site: Site,
    stack: ExitStack,
    folder: str,
    have: Dependencies,
    tree: StoredTree,
    stop: threading.Event,
) -> tuple[Dependencies, StoredTree]:
    recipes = site.environment.recipes
    recipe, source = recipes[folder], site.base
    if tree.id != source.id and edited_manifests(site, recipe, source, site.change):
        source = site.change
    # A script that the command names is part of the command.
    named = {
        os.path.normpath(f"{folder or '.'}/{w}") for w in re.findall(r"[\w./+-]+", recipe.setup)
    }
    home = f"{folder}/{HOME}".removeprefix("/")

    def run(workspace: Workspace) -> None:
        assert workspace.folder
        trees.take_away([home], workspace.folder)
        if trees.is_direct(project := workspace.folder.resolve() / folder) and project.is_dir():
            (workspace.folder / home).mkdir()
        command, hosts = startup.in_folder(recipes, folder, recipe.setup), site.config.setup_hosts
        commands.set_up(command, workspace, home, site.backend, hosts, site.run.no_net, stop)

    what = [folder, recipe.setup, startup.variables(recipes, folder)]
    inputs = remembered(lambda: manifests.key_files(recipe, source.paths()), source.id, recipe.key)
    made = _made(site, stack, what, {*inputs, *named}, source, have, run, stop)
    wanted = site.base if tree.id == site.base.id else site.change
    # Code that it generated must come from this tree's sources, which no key could name before.
    if (sources := _sources(made, wanted)) != made.sources:
        source = site.base if sources == _sources(made, site.base) else wanted
        made = _made(site, stack, [what, sources], {*inputs, *named}, source, have, run, stop)
    if source.id != site.base.id:
        site.remark(
            "The change edits what `setup` depends on, so it was given a set-up of its own."
        )
    merged = source.id == site.base.id and site.environment.target
    return replace(made.dependencies, by_change=() if merged else (folder,)), source


def _sources(made: Made, tree: StoredTree) -> str:
    return remembered(lambda: _digest(made.patterns, tree), "sources", made.patterns, tree.id)


def _digest(patterns: Iterable[str], tree: StoredTree) -> str:
    paths = (p for pattern in patterns for p in filter(re.compile(pattern).match, tree.files))
    return digest({path: tree.files[path].id for path in sorted(paths)})


def edited_manifests(site: Site, recipe: Recipe, old: StoredTree, new: StoredTree) -> list[str]:
    return remembered(lambda: manifests.edited(recipe, old, new), old.id, new.id, recipe.key)


def _warm_up(
    site: Site,
    stack: ExitStack,
    folder: str,
    chain: toolchains.Toolchain,
    have: Dependencies,
    stop: threading.Event,
) -> Dependencies:
    """If it fails, each command compiles what it needs."""
    command = startup.in_folder(site.environment.recipes, folder, chain.warm_up)
    inputs = {f"{folder}/{name}".removeprefix("/") for name in chain.manifests}

    def run(workspace: Workspace) -> None:
        commands.attempt(command, workspace, site.backend, stop)

    made = _made(site, stack, command, inputs, site.base, have, run, stop).dependencies
    caches = {name: path for name, path in made.copied.items() if path.name in COMPILER_CACHES}
    return Dependencies(key=made.key, copied=caches, holders=made.holders)


def _made(
    site: Site,
    stack: ExitStack,
    what: object,
    inputs: set[str],
    tree: StoredTree,
    have: Dependencies,
    run: Callable[[Workspace], None],
    stop: threading.Event,
) -> Made:
    """What a command adds to a tree. It runs again when one of the `inputs` changes."""

    def make(content: Path) -> None:
        folder = content / "tree"
        given = {".git", *site.write(tree, have, folder)}
        with ExitStack() as inner:
            run(site.workspace(inner, folder, have, tree))
        made = [name for name in trees.additions(folder, tree) if name not in given]
        made = [n for n in made if not (n.endswith(HOME) and not any((folder / n).glob("*")))]
        copied = [name for name in made if not _is_installation(folder / name)]
        site.record_holders(folder, copied)
        patterns = [
            product.sources for product in generated.made_from_sources(folder, copied, tree)
        ]
        facts = sorted(made), patterns, _digest(patterns, tree)
        (content / "made.json").write_text(json.dumps(facts))

    # It can run any file of the tree. So only what the target branch holds serves other reviews.
    merged = site.environment.target and tree.id == site.base.id and not site.run.evaluation
    made_from = site.environment.target if merged else tree.id
    blobs = {path: tree.files[path].id for path in inputs if path in tree.files}
    key = site.key(
        "setup", what, blobs, made_from, have.key, str(have.at), [*map(str, have.mounts)]
    )
    content = site.cached(stack, key, make, stop)
    if size := site.cache.exceeds(key):
        site.remark(
            f"The set-up takes {size >> 20:,} MB, which is more than `cache_mb` under [sandbox]. "
            "It is kept only until a review uses another."
        )
    top, listing = content / "tree", content / "made.json"
    names, patterns, sources = json.loads(listing.read_text())
    made: Mapping[str, Path] = {name: top / name for name in names}
    found = Dependencies(
        # One that was evicted and made again may have other packages.
        key=digest(key, listing.stat().st_mtime_ns),
        at=have.at if site.backend.moves_paths else top,
        shared={name: path for name, path in made.items() if _is_installation(path)},
        copied={name: path for name, path in made.items() if not _is_installation(path)},
        holders=dict.fromkeys(site.holders(top), top),
    )
    return Made(_shown(site, found), tuple(patterns), sources)


def _is_installation(path: Path) -> bool:
    """Whether it is a folder of packages, which are many and which no build writes to."""
    real = path.is_dir() and not path.is_symlink()
    return real and (path.name in ("node_modules", HOME) or is_venv(path))
