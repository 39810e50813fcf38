"""The clones that a server keeps of its repositories. Any of them can be fetched again."""

import os
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from moot_orchestrator.changes.bases import find_range
from moot_orchestrator.changes.git import Git, lines, object_id
from moot_orchestrator.changes.nesting import remove_folder
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.text import file_text

FOLDER = "repositories"
TIDY_SECONDS = 3600
_PULLS = "refs/moot/pull/"


def ensure_clone(folder: Path, url: str) -> None:
    """Make a folder that is missing or empty a repository with this origin, and no commits."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        # It appears whole: without its origin it would be another project, with another ledger.
        with tempfile.TemporaryDirectory(dir=folder.absolute().parent) as name:
            git = Git.private(Path(name)).using(GIT_DIR=Path(name, ".git")).within(Path(name))
            git.run("init", "--quiet", "--template=")
            git.run("config", "remote.origin.url", url)
            Path(name, ".git").rename(folder / ".git")


def keep_pull(folder: Path, number: int, base_sha: str, head_sha: str) -> None:
    """Without refs, each fetch would download all history again. The clone counts as used."""
    os.utime(folder)
    refs = {"refs/moot/target": base_sha, f"{_PULLS}{number:d}": head_sha}
    feed = lines(f"update {name} {object_id(sha)}" for name, sha in refs.items())
    # Only a shortcut: a lock that a killed git has left behind must not stop a review.
    Repository(folder).git.run("update-ref", "--stdin", feed=feed, ok=(0, 128))


def terms(folder: Path, base: str, head: str) -> tuple[str, str | None]:
    """The commit that a request is compared with, and the text of its target's moot.toml."""
    repository = Repository(folder)
    [blob] = repository.resolve(f"{object_id(base)}:moot.toml")
    text = file_text(repository.git.run("cat-file", "-p", blob)) if blob else None
    return find_range(repository, base, head, False).start, text


def tidy(folder: Path, open_numbers: Collection[int]) -> None:
    """Now and then, let go of what only closed requests held."""
    mark = folder / ".git" / "moot-tidied"
    if not mark.parent.exists() or (
        mark.exists() and mark.stat().st_mtime > time.time() - TIDY_SECONDS
    ):
        return
    mark.touch()
    git = Repository(folder).git
    refs = git.text("for-each-ref", "--format=%(refname)", _PULLS).split()
    closed = {*refs} - {f"{_PULLS}{number}" for number in open_numbers}
    git.run("update-ref", "--stdin", feed=lines(f"delete {ref}" for ref in closed), ok=(0, 128))
    git.configured({"gc.autoDetach": "false"}).run("gc", "--auto", "--quiet", ok=(0, 128))


def remove_unused(state: Path, before: float) -> None:
    """Delete the clones that nothing has been fetched into since that time."""
    for folder in (state / FOLDER).glob("*"):
        if folder.stat().st_mtime < before:
            # Renamed first, so that a half-deleted one is never taken for a clone.
            remove_folder(folder.rename(folder.with_name(f"{folder.name}-{time.time_ns()}")))
