"""What Moot writes for the user: a patch, a pull request's commits, and a small repository."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from moot_orchestrator.changes import edits
from moot_orchestrator.changes.git import SUBMODULE, SYMLINK, Git, GitError, object_id, terminated
from moot_orchestrator.changes.listing import check_ignore
from moot_orchestrator.changes.nesting import make_folders, remove_folder
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Snapshot


def apply_patch(
    vault: Vault, snapshot: Snapshot, patch: str, cwd: Path | str, *, add_ignored: bool = True
) -> list[str]:
    """Apply all of the patch or none of it, and return the paths that changed.

    The index is left alone, and none of the repository's hooks or filters runs.
    """
    before = vault.tree(snapshot)
    # Git refuses here a path that leaves the tree, enters .git or lies behind a link.
    after = before.patched(patch)
    old, new = before.entries, after.entries
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    if not names:
        return []
    repository = Repository(Path(cwd))
    _check_kinds(repository.root, before, after, names)
    with vault.workspace(before.id, after.id) as private:
        git = repository.working_tree(private)
        _check_unchanged(git, before.id, names, old.keys() & names)
        if not add_ignored:
            _check_not_ignored(git, [name for name in names if name not in old])
        with vault.workspace() as bare:
            checked = edits.patch_between(bare, before.id, after.id)
        _write(git, checked, [repository.root / os.fsdecode(name) for name in names])
    return [path_text(name) for name in names]


def fetch_pull(
    cwd: Path | str,
    url_or_remote: str,
    number: int,
    base_sha: str,
    head_sha: str,
    *,
    ref: str = "refs/pull/{number}/head",
    authorization: str = "",
) -> None:
    """Make both commits and their history present. No ref moves.

    It uses the user's credentials, or sends the `authorization` header to that URL alone.
    """
    repository = Repository(Path(cwd))
    commits = [f"{object_id(sha)}^{{commit}}" for sha in (base_sha, head_sha)]
    base, head = repository.resolve(*commits)
    if base and head and repository.git.text("merge-base", base, head, ok=(0, 1)):
        return
    git = Git(repository.root, dict(os.environ)).using(GIT_TERMINAL_PROMPT="0")
    if authorization:
        header = f"http.{url_or_remote}.extraHeader"
        # An empty value drops the headers that were set before, as by a CI job's checkout.
        git = git.configured({header: "", "credential.helper": "", "http.followRedirects": "false"})
        git = git.configured({header: f"Authorization: {authorization}"})
    try:
        git.configured({"core.hooksPath": os.devnull, "core.fsmonitor": ""}).run(
            *("fetch", "--quiet", "--no-tags", "--refmap=", "--no-write-fetch-head"),
            *("--no-recurse-submodules", "--no-auto-maintenance"),
            *(["--unshallow"] if repository.shallow else []),
            *("--", url_or_remote, ref.format(number=number), base_sha),
        )
    except GitError as error:
        raise InputError(
            f"Cannot fetch pull request {number} ({error}). Check that `git fetch` works here."
        ) from error
    if not all(repository.resolve(*commits)):
        raise InputError(f"Pull request {number} was rewritten while it was fetched. Try again.")


def _check_kinds(root: Path, before: StoredTree, after: StoredTree, names: list[bytes]) -> None:
    for name in names:
        path, old, new = path_text(name), before.entries.get(name), after.entries.get(name)
        if any(entry and entry.mode == SUBMODULE for entry in (old, new)):
            raise InputError(f"The patch changes the submodule {path!r}. Nothing was applied.")
        if new and new.mode == SYMLINK:
            # Check the target's text, since where it resolves depends on the patch's other links.
            steps = (after.read(path) or "/").split("/")
            up = steps.count("..")
            inside = steps[0] and steps[:up] == [".."] * up and up <= path.count("/")
            if not inside or ".git" in map(str.lower, steps):
                raise InputError(
                    f"The patch links {path!r} to outside the files of {root}. Nothing was applied."
                )


def _check_unchanged(git: Git, tree: str, names: list[bytes], existing: set[bytes]) -> None:
    git.run("read-tree", tree)
    # A folder may stand where the patch adds a file, if the patch empties it. Git checks that.
    asked = [n for n in names if n in existing or not (git.cwd / os.fsdecode(n)).is_dir()]
    try:
        git.run("update-index", "-z", "--add", "--remove", "--stdin", feed=terminated(asked))
    except GitError as error:
        raise InputError(
            f"The files have moved since the run ({error}). Nothing was applied."
        ) from error
    if changed := git.fields("diff-index", "--cached", "--name-only", "-z", tree):
        raise InputError(
            f"Changed since the run's snapshot: {', '.join(repr(path_text(n)) for n in changed)}. "
            "Nothing was applied. Run again, or merge the patch by hand."
        )


def _check_not_ignored(git: Git, added: list[bytes]) -> None:
    """Neither `git status` nor the next review would show such a file, say in `.venv`."""
    if found := check_ignore(git, added):
        paths = ", ".join(repr(path_text(name)) for name in found)
        raise InputError(
            f"The patch adds {paths}, which git ignores. Nothing was applied. Mend it by hand."
        )


def _write(git: Git, patch: str, files: list[Path]) -> None:
    """Git checks every file before it writes one, but does not undo a write that fails."""
    saved = {}
    for number, file in enumerate(files):
        if file.is_symlink() or file.is_file():
            saved[file] = Path(git.env["GIT_DIR"], f"saved-{number}")
            shutil.copy2(file, saved[file], follow_symlinks=False)
    try:
        git.run("apply", "--check", "--whitespace=nowarn", feed=patch.encode())
    except GitError as error:
        raise InputError(f"Nothing was applied: {error}") from error
    try:
        git.run("apply", "--whitespace=nowarn", feed=patch.encode())
    except BaseException as error:
        _restore(files, saved)
        if isinstance(error, GitError):
            raise InputError(f"Nothing was applied: {error}") from error
        raise


def _restore(files: list[Path], saved: dict[Path, Path]) -> None:
    for file in files:
        # A file in a folder that cannot be written was never replaced.
        if os.path.lexists(file) and os.access(file.parent, os.W_OK):
            if file.is_symlink() or not file.is_dir():
                file.unlink()
            elif file in saved:
                remove_folder(file)
    for file, copy in saved.items():
        if not os.path.lexists(file):
            make_folders(file.parent)
            shutil.copy2(copy, file, follow_symlinks=False)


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
