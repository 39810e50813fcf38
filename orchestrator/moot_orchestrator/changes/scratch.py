"""Making a small repository from nothing."""

from collections.abc import Mapping
from pathlib import Path

from moot_orchestrator.changes.git import Git


def commit(folder: Path, branch: str, message: str, files: Mapping[str, str]) -> None:
    """Commit these files on a new branch, in a repository that is made if there is none."""
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    author = {"user.name": "Moot", "user.email": "moot@example.invalid"}
    git = Git.private(folder / ".git").within(folder).configured(author)
    git.run("init", "--quiet")
    git.run("checkout", "--quiet", "-b", branch)
    git.run("add", "--all")
    git.run("commit", "--quiet", "--message", message)
