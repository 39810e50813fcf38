"""Why a tree is not fit to run in, as far as that is known before a command starts."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.dependencies import differing
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.vault import StoredTree
from moot_sandbox.mounts import in_system, within
from moot_worker.environments import generated, requirements, startup, supply, toolchains
from moot_worker.environments.dependencies import CACHE, HOME, TOOLS, Dependencies
from moot_worker.environments.faults import MOVE
from moot_worker.environments.site import Site
from moot_worker.environments.supply import Supply

_PACKAGE = re.compile(r"(?:src/|lib/|python/)?(?:(\w+)/(?:__init__\.py)|(\w+\.py))")
# Careless wheels install these, so finding one says nothing about the project.
_COMMON = re.compile(r"(tests?|testing|docs?|examples?|scripts|benchmarks|tools|setup|conftest)")
_COMPILED = re.compile(r"(^|/)(dist|build|out|target|lib)$|\.(so|o|a|node|dylib)$")


def has_moots_names(tree: StoredTree) -> str:
    """Else a change could put its own programs on an agent's PATH."""
    taken = supply.remembered(
        lambda: [p for p in tree.paths() if p.lower().partition("/")[0] in (TOOLS, CACHE)], tree.id
    )
    if not taken:
        return ""
    return f"The tree has a {TOOLS} or {CACHE}, so nothing can be proved. Remove it."


def before_running(
    site: Site, stack: ExitStack, given: Supply, tree: StoredTree, folder: Path
) -> str:
    def of_the_files() -> str:
        return (
            _unmet(site, given, tree)
            or _installed_copy(given.dependencies, site.base, tree)
            or _missing_import(site, given, tree)
            or _stale_set_up(site, given, tree)
        )

    absent = [name for name, files in site.submodules(stack, tree).items() if not files]
    if absent:
        return (
            f"The checkout lacks the recorded commit of {listed(absent)}, so nothing can be "
            "proved. Run `git submodule update`."
        )
    doubt, remarks = supply.remembered(
        lambda: (of_the_files(), list(site.remarks)), "doubt", site.attempt, site.snapshot, tree.id
    )
    for remark in remarks:
        site.remark(remark)
    return doubt or _unfit_mirror(given.dependencies, folder, tree.paths(), site.change.paths())


def _edited(site: Site, tree: StoredTree) -> list[str]:
    """The manifests in which the tree asks for more than any set-up was made for."""
    recipes, found = site.environment.recipes, list[str]()
    set_up = tuple(f"{folder}/".removeprefix("/") for folder, r in recipes.items() if r.setup)
    for recipe in recipes.values():
        if recipe.setup and tree.id != site.base.id:
            found += supply.edited_manifests(site, recipe, site.change, tree)
    edited = supply.edited_manifests(site, recipes[""], site.base, tree)
    return sorted({*found, *(path for path in edited if not path.startswith(set_up))})


def checks(site: Site, tree: StoredTree) -> list[str]:
    """The commands with which toolchains say whether they have what edited manifests ask for."""
    edited = _edited(site, tree)
    return [
        startup.in_folder(site.environment.recipes, folder, chain.check)
        for chain in toolchains.TOOLCHAINS
        if chain.check
        for folder in chain.edited_projects(tree.paths(), edited)
    ]


def _unmet(site: Site, given: Supply, tree: StoredTree) -> str:
    edited, installed = _edited(site, tree), given.dependencies.shared
    if not edited:
        return ""
    if unmet := requirements.unmet(site.base, tree, edited, installed):
        return (
            "The installed dependencies are not those that the change asks for, so nothing can be "
            f"proved. Install those, or add `setup` to [environment].\nThey are: {listed(unmet)}."
        )
    if tree.id == site.change.id:
        site.remark("The change edits the dependencies. Those installed have what it asks for.")
    return ""


def _installed_copy(dependencies: Dependencies, base: StoredTree, tree: StoredTree) -> str:
    """A project that is installed as a copy is imported from there, whatever the tree holds."""
    if not (installed := list(_site_packages(dependencies))):
        return ""
    paths, edited = tree.paths(), differing(base, tree)
    manifests = (path for path in paths if path.endswith(("/pyproject.toml", "/setup.py")))
    prefixes = {f"{posixpath.dirname(path)}/" for path in manifests}
    # A copy of another project of the repository is in the way only where the two differ.
    prefixes = {prefix for prefix in prefixes if any(path.startswith(prefix) for path in edited)}
    for holder, project, packages in installed:
        for prefix in {f"{project}/".removeprefix("/"), *prefixes}:
            inner = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
            names = {match[1] or match[2] for match in filter(None, map(_PACKAGE.fullmatch, inner))}
            for name in sorted(n for n in names if not _COMMON.fullmatch(n.removesuffix(".py"))):
                if (packages / name).exists():
                    return (
                        f"{holder} holds a copy of {name}, which Python may import in place of the "
                        "code under review, so nothing can be proved. Install the project with "
                        "`pip install -e`."
                    )
    return ""


def _site_packages(dependencies: Dependencies) -> Iterator[tuple[str, str, Path]]:
    for name, source in dependencies.shared.items():
        own = name.endswith(HOME)
        for found in (source / ".local" if own else source).glob("lib/python*/site-packages"):
            yield "The set-up's HOME" if own else name, dependencies.project(name), found


def _missing_import(site: Site, given: Supply, tree: StoredTree) -> str:
    """Else a sound change would fail where its base passes."""
    there = given.dependencies.copied
    names = [*(given.loan.generated.withheld if given.loan else ())]
    if not any(recipe.build for recipe in site.environment.recipes.values()):
        names += generated.named_in_gitignore(tree)
    made = {posixpath.basename(name) for name in there}
    made |= {found.name for path in there.values() if path.is_dir() for found in path.iterdir()}
    names = [name for name in names if posixpath.basename(name.removesuffix("/")) not in made]
    if missed := next(generated.newly_missed(names, site.base, tree), None):
        return (
            "The change imports a file that git ignores and that Moot does not have, so nothing "
            f"can be proved. Have `setup` or `build` in [environment] make it.\nIt is {missed}."
        )
    return ""


def _stale_set_up(site: Site, given: Supply, tree: StoredTree) -> str:
    """For a project without `build`: whether a set-up compiled code that has changed since."""
    if any(recipe.build for recipe in site.environment.recipes.values()):
        return ""
    for made, source in given.set_up:
        compiled = next(filter(_COMPILED.search, sorted(made.copied)), None)
        if compiled and any(
            kinds.is_code(path) and posixpath.splitext(path)[1] not in (".py", ".sh")
            for path in differing(source, tree)
        ):
            return (
                f"The set-up made {compiled} from other code than this, so nothing can be proved. "
                "Add `build` to [environment], to make it again for each tree."
            )
    return ""


def _unfit_mirror(
    dependencies: Dependencies, folder: Path, paths: Collection[str], change: Collection[str]
) -> str:
    """Why the mirrors in `folder` may not lead to the tree's code. `paths` are its files."""
    if not dependencies.places:
        return ""
    for at in dependencies.places:
        if within(at, dependencies.mounts) or in_system(at):
            return (
                f"Commands can read {at}, and may run its code in place of the code under review, "
                f"so nothing can be proved. {MOVE}"
            )
    if re.search(r"""["'`$\\:\n]""", str(folder)):
        return (
            "The tree's path has a character that scripts cannot hold, so nothing can be proved. "
            "Set MOOT_STATE_DIR and TMPDIR to plainer folders."
        )
    for name, mirror in dependencies.mirrors.items():
        if _has(paths, name):
            return (
                f"The tree has a {name} of its own, so nothing can be proved. Remove it from git."
            )
        if mirror.dependent:
            return (
                f"{mirror.dependent} in {name} depends on a package of this project, which Node "
                f"would not take from the code under review, so nothing can be proved. {MOVE}"
            )
        for source in sorted(mirror.installed):
            # The base may well lack what the change adds. A set-up's copy is of the base's code.
            there = os.path.lexists(folder / source) or _has(change, source)
            if not there or within(Path(source), map(Path, dependencies.copied)):
                return (
                    f"{name} imports from {source}, which is no part of the code under review, so "
                    "nothing can be proved. Install the project so that it runs from its sources."
                )
    return ""


def _has(paths: Collection[str], name: str) -> bool:
    return name in paths or any(path.startswith(f"{name}/") for path in paths)
