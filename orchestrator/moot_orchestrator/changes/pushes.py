"""What a `git push` brings to a remote, and where git looks for its pre-push hook."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from moot_orchestrator.changes.bases import find_range, find_target
from moot_orchestrator.changes.git import EMPTY_TREE
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.errors import InputError

HEADS = "refs/heads/"
_LINE = re.compile(r"(.+) ([0-9a-f]{40,64}) (\S+) ([0-9a-f]{40,64})")
_NOT_CODE = ("refs/tags/", "refs/notes/")


class Update(NamedTuple):
    """One ref of a push."""

    source: str
    """As git gives it: a ref's full name, or any other name of a commit."""
    new: str
    """Empty for a deletion."""
    ref: str
    old: str
    """Empty if the remote has no such ref."""

    @property
    def is_code(self) -> bool:
        return bool(self.new) and not self.ref.startswith(_NOT_CODE)


class Pushed(NamedTuple):
    """The commits that an update brings."""

    start: str
    """A commit that was pushed before, or the empty tree."""
    head: str
    branch: str
    fork: str
    """Where a review of the whole branch starts, if such a review would cover these commits."""


class HookPlace(NamedTuple):
    path: Path
    tracked: bool
    shared: bool
    """Whether the user's other repositories run it too."""


def parse_updates(text: str) -> list[Update]:
    """The lines that git writes to a pre-push hook."""
    updates = []
    for line in filter(str.strip, text.split("\n")):
        found = _LINE.fullmatch(line.strip(" \r"))
        if not found:
            raise InputError(f"{line[:80]!r} is not a line that git gives a pre-push hook.")
        new, old = (commit if commit.strip("0") else "" for commit in found.group(2, 4))
        updates.append(Update(found[1], new, found[3], old))
    return updates


def pushed(repository: Repository, remote: str, update: Update) -> Pushed | None:
    """None if the update brings no commit. `remote` is a remote's name, or a URL."""
    [tip] = repository.resolve(f"{update.new}^{{commit}}")
    if not tip:
        raise InputError(f"{update.source} is no commit, so Moot cannot review it.")
    local = update.source
    if local in ("HEAD", "@"):
        local = repository.git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
    branch = (local if local.startswith(HEADS) else update.ref).removeprefix(HEADS)
    # By its name, the branch gets the base that `moot review` gives it. It may have moved on.
    head = HEADS + branch if repository.resolve(HEADS + branch) == [tip] else tip
    published = _published(repository, remote, update, tip)
    start = _start(repository, tip, published)
    if start == tip:
        return None
    fork = ""
    with suppress(InputError):  # As in a clone that lacks the default branch.
        whole = find_range(repository, None, head, staged=False).start
        if whole and _start(repository, whole, published) == whole:
            fork = whole
    if fork and start != fork:
        # The commits of a default branch that was merged in are not this branch's work. And the
        # base's moot.toml counts, which an earlier push must not have set.
        at_fork, at_start = repository.resolve(f"{fork}:moot.toml", f"{start}:moot.toml")
        if repository.count(f"{start}..{fork}") or at_fork != at_start:
            start = fork
    return Pushed(start, head, branch, fork)


def hook_place(repository: Repository) -> HookPlace:
    git = repository.git.within(repository.root)
    folder = git.run("rev-parse", "--path-format=absolute", "--git-path", "hooks")
    path = Path(os.fsdecode(folder.removesuffix(b"\n")), "pre-push")
    scope, _, setting = git.text(
        "config", "--show-scope", "--type=path", "core.hooksPath", ok=(0, 1)
    ).partition("\t")
    inside = path.is_relative_to(repository.root)
    return HookPlace(
        path,
        tracked=inside and bool(git.run("--literal-pathspecs", "ls-files", "--", str(path))),
        shared=scope in ("global", "system") and Path(setting).is_absolute(),
    )


def _published(repository: Repository, remote: str, update: Update, tip: str) -> list[str]:
    """The commits that need no review for this update, together with their ancestors."""
    tracking = f"{remote}/{update.ref.removeprefix(HEADS)}"
    # The remote's commit may never have been fetched, if this push is to overwrite it.
    old, seen = repository.resolve(f"{update.old or '-'}^{{commit}}", f"refs/remotes/{tracking}")
    own = [old or seen] if update.old else []
    default, _ = find_target(repository, None, tip)
    if default == tracking or update.ref == HEADS + default.rpartition("/")[2]:
        # What lands on any default branch is reviewed, though another branch has it already.
        return list(filter(None, own))
    others = repository.resolve(f"refs/remotes/{default}")
    if remote in repository.remotes:
        refs = f"refs/remotes/{remote}/"
        others += repository.git.text("for-each-ref", "--format=%(objectname)", refs).split()
    return list(filter(None, [*own, *others]))


def _start(repository: Repository, tip: str, published: list[str]) -> str:
    """The nearest published commit in the history of `tip`."""
    feed = "".join([f"{tip}\n", *(f"^{commit}\n" for commit in published)]).encode()
    rows = repository.git.text("rev-list", "--boundary", "--stdin", feed=feed).split()
    if not rows:
        return tip
    edges = [row[1:] for row in rows if row.startswith("-")]
    return min(edges, key=lambda edge: repository.count(f"{edge}..{tip}"), default=EMPTY_TREE)
