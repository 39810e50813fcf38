"""What an agent changed in a checkout, as a patch.

Git never looks into that folder: a planted .git, or a pipe named .gitignore, would steer it.
"""

import os
import re
import stat
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from moot_orchestrator.changes import loose_patches
from moot_orchestrator.changes.git import (
    EXECUTABLE,
    FILE,
    SUBMODULE,
    SYMLINK,
    Blobs,
    Git,
    GitError,
    blob_id,
    lines,
    terminated,
)
from moot_orchestrator.changes.kinds import CACHES
from moot_orchestrator.changes.listing import TreeEntry, entries, ignored
from moot_orchestrator.errors import InputError

MAX_PATCH = 10 << 20
MAX_NEW_FILES = 200_000
_BINARY = re.compile(rb"(?m)^(GIT binary patch|Binary files |Files )")


def patch_to(git: Git, tree: str, folder: Path) -> str:
    known = entries(git, tree)
    try:
        found = dict(_walk(bytes(folder), known))
        collapsed = _collapsed(bytes(folder), found, known)
        for name in ignored(git, known, [name for name in found if name not in known]):
            del found[name]
        edited = list(_edited(bytes(folder), found, known))
    except OSError as error:
        raise InputError(f"The agent left a file that cannot be read: {error}.") from error
    untouched = {known[name].id for name in collapsed if name in known}
    for name, _, content in edited:
        if name in collapsed and blob_id(content) not in untouched:
            raise InputError(
                f"The agent edited {os.fsdecode(name)}, which this disk cannot tell from a name "
                "that differs in case. Set MOOT_STATE_DIR to a folder on a case-sensitive disk."
            )
    edited = [edit for edit in edited if edit[0] not in collapsed]
    kept = found.keys() | collapsed
    gone = [name for name, old in known.items() if name not in kept and old.mode != SUBMODULE]
    if not gone and not edited:
        return ""
    rows = [b"0 %s\t%s" % (b"0" * 40, name) for name in gone]
    for (name, mode, _), blob in zip(edited, git.store(data for *_, data in edited), strict=True):
        rows.append(f"{mode} {blob}\t".encode() + name)
    git.run("read-tree", tree)
    git.run("update-index", "-z", "--index-info", feed=terminated(rows))
    return patch_between(git, tree, git.text("write-tree"))


def apply(git: Git, tree: str, patch: bytes) -> str:
    """The patched tree."""
    if not _BINARY.search(patch):
        return _applied(git, tree, patch)
    # For a binary file, git takes whichever object the patch names. In a vault that many share,
    # that could be another repository's, so it is shown only this tree's.
    own = Path(tempfile.mkdtemp(dir=git.cwd))
    apart = git.using(GIT_OBJECT_DIRECTORY=own)
    pack = "pack-objects", "-q", "--stdout", "--window=0"
    apart.run("index-pack", "--stdin", feed=git.stream(*pack, "--revs", feed=lines([tree])))
    patched = _applied(apart, tree, patch)
    new = apart.run("rev-list", "--objects", patched, "--not", tree)
    git.run("unpack-objects", "-q", feed=apart.stream(*pack, feed=new))
    return patched


def _applied(git: Git, tree: str, patch: bytes) -> str:
    git.run("read-tree", tree)
    git.run("apply", "--cached", "--whitespace=nowarn", feed=patch)
    return git.text("write-tree")


def apply_leniently(git: Git, tree: str, patch: str) -> str:
    """The patched tree. A patch's form may be wrong, as models write it; its context may not."""
    text = patch.encode(errors="replace")
    _check_size(len(text))
    known, blobs = entries(git, tree), Blobs(git)

    def read(name: str) -> bytes | None:
        entry = known.get(name.encode(errors="surrogateescape"))
        return blobs.read(entry.id) if entry and entry.mode != SUBMODULE else None

    exact = loose_patches.exact(text.decode(), read)
    try:
        patched = apply(git, tree, exact)
    except GitError as error:
        raise InputError(f"The patch does not apply ({error}).") from error
    if patched == tree:
        raise InputError("The patch changes nothing.")
    return patched


def patch_between(git: Git, old: str, new: str) -> str:
    """A patch that is valid UTF-8: a file in another encoding is written as a binary one."""
    sections = _sections(git, old, new)
    if not all(map(_is_text, sections)):
        Path(git.env["GIT_DIR"], "info", "attributes").write_text("* -diff\n")
        both = zip(sections, _sections(git, old, new), strict=True)
        sections = [text if _is_text(text) else binary for text, binary in both]
    return b"".join(sections).decode()


def _sections(git: Git, old: str, new: str) -> list[bytes]:
    patch = bytearray()
    for chunk in git.stream("diff-tree", "-p", "--binary", "--no-renames", old, new):
        patch += chunk
        _check_size(len(patch))
    return re.split(rb"(?m)^(?=diff --git )", bytes(patch))


def _is_text(section: bytes) -> bool:
    return b"\0" not in section and section.decode(errors="ignore").encode() == section


def _check_size(size: int) -> None:
    if size > MAX_PATCH:
        raise InputError(
            f"The agent's edits are larger than {MAX_PATCH >> 20} MiB. "
            "If they are build output, list it in .gitignore."
        )


def _walk(root: bytes, known: dict[bytes, TreeEntry]) -> Iterator[tuple[bytes, os.stat_result]]:
    """Every file and link. In a cache folder, only those that the tree already has."""
    folders = {name[: m.start()] for name in known for m in re.finditer(b"/", name)}
    pending, new_entries = [(b"", False)], 0
    while pending:
        prefix, in_cache = pending.pop()
        with os.scandir(root + b"/" + prefix) as children:
            for child in children:
                name, old = prefix + child.name, known.get(prefix + child.name)
                cache = in_cache or os.fsdecode(child.name) in CACHES
                if child.name.lower() == b".git" or (old and old.mode == SUBMODULE):
                    continue
                if cache and not old and name not in folders:
                    continue
                if not old:
                    new_entries += 1
                if new_entries > MAX_NEW_FILES + len(folders):
                    raise InputError(f"The agent left more than {MAX_NEW_FILES:,} new files.")
                if child.is_dir(follow_symlinks=False):
                    pending.append((name + b"/", cache))
                elif child.is_symlink() or child.is_file():
                    yield name, child.stat(follow_symlinks=False)


def _collapsed(
    root: bytes, found: dict[bytes, os.stat_result], known: dict[bytes, TreeEntry]
) -> set[bytes]:
    """The names that a disk which ignores case has merged with others of the tree.

    They stay out of the patch: neither a missing name nor a twin's content is the agent's doing.
    """
    missing = [name for name in known if name not in found and os.path.lexists(root + b"/" + name)]
    if not missing:
        return set()
    spellings = defaultdict(set)
    for name in known:
        for part in _with_folders(name):
            spellings[_folded(part)].add(part)
    merged = {
        _folded(name)
        for name in missing
        if any(len(spellings[_folded(part)]) > 1 for part in _with_folders(name))
    }
    return {name for name in (*known, *found) if _folded(name) in merged}


def _with_folders(name: bytes) -> list[bytes]:
    return [name[: end.start()] for end in re.finditer(rb"/|\Z", name)]


def _folded(name: bytes) -> str:
    return unicodedata.normalize("NFD", os.fsdecode(name)).casefold()


def _edited(
    root: bytes, found: dict[bytes, os.stat_result], known: dict[bytes, TreeEntry]
) -> Iterator[tuple[bytes, str, bytes]]:
    total = 0
    for name, status in found.items():
        old, path = known.get(name), root + b"/" + name
        if not old or old.size != status.st_size:
            _check_size(total + status.st_size)
        if stat.S_ISLNK(status.st_mode):
            mode, content = SYMLINK, os.readlink(path)  # noqa: PTH115 (Path would tidy it)
        else:
            mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
            if old and old.mode == SYMLINK:
                mode = SYMLINK  # A link is checked out as a file that holds its target.
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                content = file.read(status.st_size)
        if not old or (old.mode, old.id) != (mode, blob_id(content)):
            _check_size(total := total + len(content))
            yield name, mode, content
