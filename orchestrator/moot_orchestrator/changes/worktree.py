"""The index or the working tree as a stored tree, made with a private copy of the index."""

import hashlib
import os
import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from moot_orchestrator.changes import kinds, secrets
from moot_orchestrator.changes.git import SUBMODULE, Git, GitError, blob_id, terminated
from moot_orchestrator.changes.listing import TreeEntry, attributes, ignored, own_rules
from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.repository import UNCONVERTED, Repository
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.errors import InputError

MAX_UNSTAGED = 100 << 20
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_BUILD_FOLDERS = kinds.CACHES | {"build", "dist", "site-packages", "target", "venv"}
_LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"


@dataclass
class Captured:
    tree: str = ""
    withheld: list[FileChange] = field(default_factory=list)
    """Files that may have changed, and whose new content is not in the tree."""
    secrets: list[FileChange] = field(default_factory=list)
    """Untracked files that are not in the tree because they look like secrets."""
    notes: list[str] = field(default_factory=list)


class _DiffRow(NamedTuple):
    """A row of `git diff-files`."""

    old_mode: str
    mode: str
    old_blob: str
    blob: str
    status: str


def capture(repository: Repository, git: Git, trees: list[str], *, staged: bool) -> Captured:
    """Store these trees, and the index or the working tree. `git` comes from `working_tree`."""
    if repository.index.exists():
        # Keep the index's time, from which git tells which entries it must check again.
        shutil.copy2(repository.index, Path(git.env["GIT_DIR"], "index"))
        for shared in repository.folder.glob("sharedindex.*"):
            shutil.copy2(shared, git.env["GIT_DIR"])
    if "index.sparse" in repository.settings:
        # Git expands a sparse index as it reads it, and needs the folders' trees for that.
        head_tree = [tree for tree in repository.resolve("HEAD^{tree}") if tree]
        repository.copy_objects(git, head_tree, [])
    rows = [row.partition(b"\t")[0].decode().split() for row in git.fields("ls-files", "-s", "-z")]
    captured = Captured()
    if any(stage != "0" for *_, stage in rows):
        if staged:
            raise InputError("The index has conflicts. Resolve them, or leave out --staged.")
        captured.notes.append("A merge conflict is unresolved; its files are taken as they stand.")
    # The empty blob stands in for a file added with --intent-to-add, and may exist nowhere.
    blobs = [blob for mode, blob, _ in rows if mode != SUBMODULE and blob != _EMPTY_BLOB]
    if any(blob == _EMPTY_BLOB for _, blob, _ in rows):
        git.store([b""])
    repository.copy_objects(git, trees, blobs)
    if not staged:
        _add_everything(repository, git, captured)
    captured.tree = git.text("write-tree")
    return captured


def _add_everything(repository: Repository, git: Git, captured: Captured) -> None:
    with _converting(git):
        git.run("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        # Asking whether a submodule is dirty would run git in it, under its own configuration.
        rows = git.fields("diff-files", "-z", "--ignore-submodules=dirty")
    tracked = {
        name: _DiffRow(*facts.decode()[1:].split())
        for facts, name in zip(rows[::2], rows[1::2], strict=True)
    }
    gone = [name for name, touched in tracked.items() if touched.status == "D"]
    if gone:
        git.run("update-index", "-z", "--force-remove", "--stdin", feed=terminated(gone))
    names = [name for name, touched in tracked.items() if touched.status != "D"]
    names += _untracked(repository, git, captured)
    filters = repository.filters
    filtered = attributes(git, names, "filter") if filters and names else {}
    added, same = [], []
    for name in names:
        file, program = repository.root / os.fsdecode(name), filtered.get((name, "filter"))
        program = program if program in filters else None
        touched = tracked.get(name)
        if not program and not (file.is_file() and file.lstat().st_size > MAX_UNSTAGED):
            added.append(name)
        elif touched and touched.status == "M" and _is_stored_as(file, touched.old_blob, program):
            same.append(f"{touched.mode} {touched.old_blob}\t".encode() + name)
        else:
            row = FileChange(path=path_text(name), kind="modified" if touched else "added")
            captured.withheld.append(_withheld(row, program))
    if same:
        # The content is unchanged, but the mode may have changed.
        git.run("update-index", "-z", "--index-info", feed=terminated(same))
    if not any(name.endswith(b".gitattributes") for name in (*names, *gone)):
        encoded = _add_encoded(git, [name for name in added if name in tracked])
        added = [name for name in added if name not in encoded]
    if added:
        try:
            git.run(
                *("update-index", "-z", "--add", "--remove", "--replace", "--stdin"),
                feed=terminated(added),
            )
        except GitError as error:
            raise InputError(f"{error}\nMake that file readable, or have git ignore it.") from error
        # Git passes over a name that it could never commit, such as git~1, and still succeeds.
        for name in set(added) - tracked.keys() - set(git.fields("ls-files", "-z")):
            why = "git would not store it; rename it or exclude it"
            captured.withheld.append(FileChange(path=path_text(name), kind="added", unreadable=why))


def _converting(git: Git, but: bytes = b"") -> AbstractContextManager[None]:
    """Let git convert files as the user's own would."""
    rules = Path(git.env["GIT_DIR"], "info", "attributes").read_bytes()
    return own_rules(git, rules.removesuffix(UNCONVERTED) + but)


def _add_encoded(git: Git, edited: list[bytes]) -> set[bytes]:
    """Store as UTF-8 the files that git keeps so, since else each of their lines would differ."""
    stored = set()
    with _converting(git, but=b"* -ident\n"):
        found = attributes(git, edited, "working-tree-encoding") if edited else {}
        for (name, _), encoding in found.items():
            if encoding not in ("unspecified", "unset"):
                with suppress(GitError):  # It is not in that encoding, so it is taken as it is.
                    git.run("update-index", "-z", "--stdin", feed=terminated([name]))
                    stored.add(name)
    return stored


def _untracked(repository: Repository, git: Git, captured: Captured) -> list[bytes]:
    """The new files that belong in the snapshot."""
    names = []
    others = git.fields("ls-files", "-z", "--others", "--exclude-standard")
    # Only since 3.13 does Python make a virtual environment ignore itself.
    venvs = tuple(folder for folder in (b".venv/", b"venv/") if folder + b"pyvenv.cfg" in others)
    captured.notes += [
        f"{path_text(folder)} is a virtual environment that git does not ignore. Its untracked "
        "files were left out. List it in .git/info/exclude."
        for folder in venvs
    ]
    for name in others:
        if name.startswith(venvs):
            continue
        if name.endswith(b"/"):
            captured.notes.append(f"{path_text(name)} is a nested repository, and was left out.")
        elif row := secrets.withhold(repository.root / os.fsdecode(name), path_text(name)):
            captured.secrets.append(row)
        else:
            names.append(name)
    if captured.secrets:
        captured.notes.append(
            "Untracked files that look like secrets were kept from every agent: "
            f"{listed([row.path for row in captured.secrets])}. To have one read, `git add` it."
        )
    return names


def _withheld(row: FileChange, program: str | None) -> FileChange:
    """The row for a file that is left out because it needs a filter or is too large."""
    data = kinds.is_data(row.path) and not (program and kinds.may_configure(row.path))
    if program:
        why = f"git stores it through the {program} filter, which Moot does not run"
    else:
        why = f"not staged, and larger than {MAX_UNSTAGED >> 20} MiB"
    if (data or kinds.is_binary(row.path)) and not kinds.names_program(row.path):
        return row.but(skipped=why)
    # Staged, a huge file is still too large to show, and source in LFS is still only a pointer.
    staging_helps = program and not (program == "lfs" and kinds.is_source(row.path))
    remedy = "stage it or exclude it" if staging_helps else "leave it out with --exclude"
    return row.but(unreadable=f"{why}; {remedy}")


def newly_ignored(
    git: Git, old: dict[bytes, TreeEntry], new: dict[bytes, TreeEntry]
) -> list[FileChange]:
    """Code that only the change's own ignore rules hide.

    It is listed and not read, since the rule may be there to keep a secret in.
    """
    others = git.fields(
        "ls-files", "-z", "--others", *(f"--exclude={name}/" for name in _BUILD_FOLDERS)
    )
    code = [name for name in others if kinds.is_code(path_text(name))]
    why = (
        "an ignore rule in this change hides it; "
        "show it with `git add --force`, or list it in .git/info/exclude"
    )
    return [
        FileChange(path=path_text(name), kind="added", unreadable=why)
        for name in ignored(git, new, code) - ignored(git, old, code) - old.keys()
    ]


def _is_stored_as(file: Path, blob: str, program: str | None) -> bool:
    """Whether a file that Moot will not hand to git still holds what the index has for it.

    An LFS pointer is computed without running the filter.
    """
    try:
        if file.is_symlink() or not file.is_file():
            return False
        size = file.stat().st_size
        with file.open("rb") as content:
            if program == "lfs":
                digest = hashlib.file_digest(content, "sha256").hexdigest()
                pointer = _LFS_POINTER.format(digest, size).encode()
                if blob_id(pointer) == blob:
                    return True
                content.seek(0)
            header = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
            return hashlib.file_digest(content, lambda: header).hexdigest() == blob
    except OSError:
        return False
