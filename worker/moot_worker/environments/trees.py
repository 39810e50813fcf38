"""Files of a tree that commands run in. A change or a command may have put links anywhere."""

import os
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain, takewhile
from pathlib import Path

from moot_orchestrator.changes.git import EXECUTABLE, FILE, SUBMODULE, SYMLINK, blob_id
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.disk import is_full, no_space
from moot_orchestrator.errors import MootError
from moot_sandbox.folders import remove
from moot_worker.environments.dependencies import TOOLS, Dependencies
from moot_worker.environments.mirrors import text_of


def restore_links(root: Path, tree: StoredTree) -> None:
    """Turn a checkout's links, which are files, into links. Those that lead out of it stay files.

    Without them, a change that adds a link would fail for a reason that is not its own.
    """
    root, links = root.resolve(), {}
    for name, entry in tree.entries.items():
        path = root / os.fsdecode(name)
        if entry.mode == SYMLINK and 0 < entry.size < 1024 and is_direct(path):
            target = path.read_bytes()
            if not target.startswith(b"/") and b"\0" not in target:
                path.unlink()
                path.symlink_to(os.fsdecode(target))
                links[path] = target
    # Only now, since one link can lead out through another.
    for path in [path for path in links if not Path(os.path.realpath(path)).is_relative_to(root)]:
        path.unlink()
        path.write_bytes(links[path])


def lay(dependencies: Dependencies, root: Path) -> list[str]:
    """Add the copies, and a mirror or a place for each shared folder. Returns what was added."""
    root, added, laid = root.resolve(), list[str](), list[str]()
    tools = [TOOLS] if dependencies.tools else []
    for name in (*dependencies.copied, *dependencies.shared, *tools):
        target = root / name
        missing = [
            *takewhile(lambda path: not os.path.lexists(path), chain([target], target.parents))
        ]
        if not (missing and is_direct(missing[-1].parent) and missing[-1].parent.is_dir()):
            continue
        for folder in reversed(missing[1:]):
            folder.mkdir()
        if name in dependencies.mirrors:
            dependencies.mirrors[name].lay(target, root)
        elif name in dependencies.shared:
            target.mkdir()
        elif name in tools:
            _write_tools(dependencies.tools, target)
        else:
            copy(dependencies.copied[name], target)
            laid.append(f"{name}/")
        added.append(missing[-1].relative_to(root).as_posix())
    for name, old in dependencies.holders.items():
        if f"{name}/".startswith(tuple(laid)):
            relocate([name], old, root)
    return added


def _write_tools(tools: Mapping[str, str | Path], folder: Path) -> None:
    for name, content in tools.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(os.fsencode(content))
            path.chmod(0o755)


def each(paths: Iterable[Path]) -> Iterator[Path]:
    """The files and links that are these paths, or lie under them."""
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path.is_dir() and not path.is_symlink():
            pending += path.iterdir()
        elif os.path.lexists(path):
            yield path


def newest(path: Path) -> int:
    return max((found.lstat().st_mtime_ns for found in each([path])), default=0)


def holders(names: Iterable[str], root: Path, old: Path) -> Iterator[str]:
    """The links, small texts and Python's caches in or under these names that hold `old`."""
    for path in each(root / name for name in names):
        if path.is_symlink():
            holds = str(old) in str(path.readlink())
        else:
            holds = path.parent.name == "__pycache__" or str(old) in (text_of(path) or "")
        if holds:
            yield path.relative_to(root).as_posix()


def relocate(names: Iterable[str], old: Path, root: Path, new: Path | None = None) -> None:
    """Make copies of the `holders` of `old` hold `new`, or `root`. Python's caches are dropped.

    Files keep their times, which build tools compare.
    """
    for name in names:
        path = root / name
        if not (is_direct(path.parent) and os.access(path.parent, os.W_OK)):
            continue
        before, text = path.lstat(), text_of(path)
        target = str(path.readlink()) if path.is_symlink() else ""
        path.unlink()
        if target:
            path.symlink_to(target.replace(str(old), str(new or root)))
        elif text is not None:
            path.write_bytes(os.fsencode(text.replace(str(old), str(new or root))))
            path.chmod(before.st_mode & 0o777)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def take_away(names: Iterable[str], root: Path) -> None:
    for name in names:
        path = root.resolve() / name
        if is_direct(path) and path.is_dir():
            remove(path)
        elif is_direct(path.parent):
            with suppress(OSError):
                path.unlink()


def empty(names: Iterable[str], root: Path) -> None:
    """Remove the files, and all that is in the folders."""
    for name in names:
        was_folder = is_direct(path := root.resolve() / name) and path.is_dir()
        take_away([name], root)
        if was_folder:
            path.mkdir()


def copy(source: Path, target: Path, *, times: bool = True) -> None:
    """Build tools compare the files' `times`. No link is followed."""
    done = subprocess.run(
        ["cp", "-a" if times else "-RP", source, target], capture_output=True, check=False
    )
    if done.returncode and is_full(target.parent):
        raise no_space()
    if done.returncode:
        raise MootError(f"Cannot copy a tree: {done.stderr[-300:].decode(errors='replace')}")


def rewritten(old: StoredTree, new: StoredTree) -> list[bytes] | None:
    """The files that have other content. None if the trees differ in any other way."""
    if old.entries.keys() != new.entries.keys():
        return None
    names = [name for name, entry in new.entries.items() if entry != old.entries[name]]
    modes = [(old.entries[name].mode, new.entries[name].mode) for name in names]
    return (
        names if all(one == other and one in (FILE, EXECUTABLE) for one, other in modes) else None
    )


def rewrite(names: Iterable[bytes], root: Path, tree: StoredTree) -> None:
    """Each becomes a new file, as the old one may be a hard link into the cache."""
    for name in names:
        path = root / os.fsdecode(name)
        mode = path.stat().st_mode
        path.unlink()
        path.write_bytes(tree.content(name))
        path.chmod(mode)


def restore(root: Path, tree: StoredTree) -> None:
    """Undo a command's edits of the tree's own files, as far as those are still files."""
    paths = {os.fsencode(name): root.resolve() / name for name in altered(root, tree)}
    names = [
        n for n, path in paths.items() if n in tree.entries and is_direct(path) and path.is_file()
    ]
    rewrite(names, root, tree)


def additions(root: Path, tree: StoredTree) -> Iterator[str]:
    """The topmost paths that the tree does not have."""
    known = set(map(os.fsdecode, tree.entries))
    folders = set()
    for name in known:
        above = name
        while (above := above.rpartition("/")[0]) and above not in folders:
            folders.add(above)
    pending = [""]
    while pending:
        folder = pending.pop()
        for child in list(os.scandir(root / folder)):
            name = folder + child.name
            if name in folders:
                pending += [f"{name}/"] if child.is_dir(follow_symlinks=False) else []
            # Python's cache of the base's code could be taken for that of the change's.
            elif name not in known and child.name != "__pycache__":
                yield name


def altered(root: Path, tree: StoredTree) -> Iterator[str]:
    """The tree's files that no longer have their content."""
    top, is_real = root.resolve(), cache(lambda folder: is_direct(Path(folder)))
    for name, entry in tree.entries.items():
        if entry.mode in (SYMLINK, SUBMODULE):
            continue
        path = f"{top}/{os.fsdecode(name)}"
        if not (is_real(path.rpartition("/")[0]) and _blob(path, entry.size) == entry.id):
            yield name.decode(errors="replace")


def _blob(path: str, size: int) -> str:
    """The id of a plain file of this size. There are thousands, for which `Path` is too slow."""
    with suppress(OSError):
        found = os.lstat(path)
        if stat.S_ISREG(found.st_mode) and found.st_size == size:
            with open(path, "rb") as file:  # noqa: PTH123
                return blob_id(file.read())
    return ""


def is_direct(path: Path) -> bool:
    """Whether no link is on the way to this path, nor at its end."""
    return os.path.realpath(path) == str(path)
