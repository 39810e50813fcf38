"""Moot's own store of git objects. It holds all of a snapshot, so a run needs no repository."""

import fcntl
import itertools
import os
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

from moot_orchestrator.changes import diff, edits, kinds
from moot_orchestrator.changes.git import SUBMODULE, Blobs, Git, GitError, lines, object_id
from moot_orchestrator.changes.listing import TreeEntry, each_entry, entries
from moot_orchestrator.changes.nesting import remove_folder
from moot_orchestrator.changes.records import (
    LINE_CHARS,
    SHORT_ID,
    WHOLE_TREE,
    FileChange,
    line_mark,
)
from moot_orchestrator.changes.text import file_text, path_text
from moot_orchestrator.errors import InputError, StoreError
from moot_orchestrator.records import Snapshot

FORMAT = "1"
MAX_RECEIVED = 4 << 30
"""The most bytes in a received pack, and in the files of each tree in it."""
MAX_DELTA = 64 << 20
"""A larger file travels whole. Git holds both ends of a delta in memory, however small it is."""

_HEAD = "ref: refs/heads/none\n"
_VERBATIM = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
# Old repositories hold trees with these harmless flaws.
_STRICT = "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore"


class Vault:
    """A bare repository without refs. A file in `trees/` marks a tree as complete."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        self.objects = self.path / "objects"
        self._trees = self.path / "trees"
        self.listing = lru_cache(maxsize=2)(self._list)
        """Each part of a run reads its tree and its base, and a large one takes long to list."""
        try:
            if not (self.path / "format").exists():
                self._create()
            found = (self.path / "format").read_text().strip()
        except OSError as error:
            raise StoreError(
                f"Cannot keep snapshots in {self.path}: {error.strerror}. "
                "Set MOOT_STATE_DIR to a folder that you can write to."
            ) from error
        if found != FORMAT:
            raise StoreError(f"A newer Moot wrote the snapshots in {self.path}. Upgrade Moot.")

    def has(self, snapshot: Snapshot) -> bool:
        return all(map(self.holds, _roots(snapshot)))

    def holds(self, tree_id: str) -> bool:
        return (self._trees / object_id(tree_id)).exists()

    def tree(self, snapshot: Snapshot) -> "StoredTree":
        return StoredTree(self, snapshot, object_id(snapshot.tree))

    def base(self, snapshot: Snapshot) -> "StoredTree":
        """The files of the base commit."""
        return StoredTree(self, snapshot, object_id(snapshot.base_tree))

    def _list(self, tree_id: str) -> dict[bytes, TreeEntry]:
        with self.workspace(tree_id) as git:
            return entries(git, tree_id)

    def size(self, snapshot: Snapshot) -> int:
        """The bytes of the distinct files in both trees, before compression."""
        with self.workspace(*_roots(snapshot)) as git:
            found = {e.id: e.size for tree in _roots(snapshot) for e in entries(git, tree).values()}
        return sum(found.values())

    def checkout(self, tree_id: str, dest: Path, index: Path | None = None) -> None:
        """Write the files byte for byte. A symbolic link becomes a file that holds its target.

        With an `index` to keep git's record of the files in, the checkout can be updated later.
        """
        with self.workspace(tree_id) as git:
            dest.mkdir(parents=True, exist_ok=True)
            _in_checkout(git, dest, index).run("read-tree", "--reset", "-u", tree_id)

    def resembles(self, tree_id: str, index: Path) -> bool:
        """Whether the tree differs from that checkout in at most half of its files."""
        try:
            with index.open("rb") as file:
                count = int.from_bytes(file.read(12)[8:])  # The last field of an index's header.
        except FileNotFoundError:
            return False
        with self.workspace(tree_id) as git:
            git = git.using(GIT_INDEX_FILE=index)
            differing = git.fields("diff-index", "--cached", "--name-only", "-z", tree_id)
        return len(differing) <= count / 2

    def update(self, tree_id: str, dest: Path, index: Path) -> bool:
        """Turn a checkout into one of this tree. False if it does not come out as exactly that."""
        with self.workspace(tree_id) as git:
            git = _in_checkout(git, dest, index)
            git.run("read-tree", "--reset", "-u", tree_id)
            return not git.run("ls-files", "--modified", "--others", "--directory")

    def diff(self, tree_id: str, folder: Path) -> str:
        """The patch from a tree to a checkout of it that an agent has edited."""
        with self.workspace(tree_id) as git:
            return edits.patch_to(git, tree_id, folder)

    def pack(self, snapshot: Snapshot, since: Snapshot | None = None) -> Iterator[bytes]:
        """A pack of what the snapshot adds to `since`; all of it if this vault lacks `since`."""
        with self.workspace(*_roots(snapshot)) as git:
            known = _roots(since) if since and self.has(since) else []
            wanted = git.run("rev-list", "--objects", *_roots(snapshot), "--not", *known)
            # As in the output of `rev-list --objects-edge`, a dash offers a base for deltas.
            feed = lines(f"-{tree}" for tree in known) + wanted
            options = ["-q", "--stdout", "--delta-base-offset"]
            # A delta that the vault already has would be copied, whatever the threshold.
            ids = b"".join(row[:40] + b"\n" for row in wanted.split(b"\n") if row)
            sizes = git.run("cat-file", "--batch-check=%(objectsize)", feed=ids)
            if max(map(int, sizes.split()), default=0) > MAX_DELTA:
                options.append("--no-reuse-delta")
            git = git.configured({"core.bigFileThreshold": str(MAX_DELTA)})
            yield from git.stream("pack-objects", *options, feed=feed)

    def receive(
        self, snapshot: Snapshot, chunks: Iterable[bytes], only: Sequence[str] | None = None
    ) -> None:
        """Add an untrusted pack. It is checked in a separate folder, and kept only if valid.

        With `only`, it may build on those trees and no others, which its sender may not read.
        """
        roots = _roots(snapshot)
        with self.workspace() as git:
            packs = git.cwd / "objects" / "pack"
            packs.mkdir(parents=True)
            git = git.using(GIT_OBJECT_DIRECTORY=packs.parent).borrowing(self.objects)
            # A few bytes can unpack to gigabytes. Git streams a large file, and refuses all else.
            git = git.configured({"core.bigFileThreshold": str(MAX_DELTA >> 3)})
            git = git.using(GIT_ALLOC_LIMIT=str(2 * MAX_DELTA))
            try:
                options = "--stdin", "--fix-thin", "--threads=1", _STRICT
                rest = _bounded(chunks)
                first = next(rest, b"")
                git.run("index-pack", *options, feed=itertools.chain([first], rest))
                if only is not None:
                    _check_sources(git, packs, int.from_bytes(first[8:12]), roots, only)
                types = git.text("cat-file", "--batch-check=%(objecttype)", feed=lines(roots))
                if set(types.split()) != {"tree"}:
                    raise GitError("it lacks a tree that it names")
                git.run("rev-list", "--objects", "--quiet", *roots)
                for tree in roots:
                    _check_size(sum(entry.size for _, entry in each_entry(git, tree)))
            except GitError as error:
                # Git's words would tell what else the vault holds.
                why = "" if only is not None else f" ({error})"
                raise InputError(
                    f"The snapshot is damaged or incomplete{why}. Submit the run again."
                ) from error
            # Git sees a pack once its index is there, so that goes last.
            for file in [*packs.glob("*.pack"), *packs.glob("*.idx")]:
                file.replace(self.objects / "pack" / file.name)
            self.mark_complete(*roots)

    def prune(self, keep: Iterable[Snapshot], *, grace: float = 600) -> None:
        """Drop all but these snapshots and their patched trees.

        What arrived in the last `grace` seconds stays too: its run may not be recorded yet.
        """
        wanted = {tree for snapshot in keep for tree in _roots(snapshot)}
        with self._locked(fcntl.LOCK_EX):
            self.listing.cache_clear()
            kept = []
            for mark in self._trees.iterdir():
                recent = grace > 0 and time.time() - mark.stat().st_mtime < grace
                if recent or wanted & {mark.name, *mark.read_text().split()}:
                    kept.append(mark.name)
                else:
                    mark.unlink()
            prefix = self.objects / "pack" / "pack"
            name = Git.private(self.path).text(
                "pack-objects", "-q", "--revs", "--non-empty", str(prefix), feed=lines(kept)
            )
            for file in prefix.parent.iterdir():
                if file.stem != f"pack-{name}":
                    file.unlink()
            for folder in [*self.objects.glob("??"), *(self.path / "tmp").iterdir()]:
                remove_folder(folder)

    def mark_complete(self, *tree_ids: str, origin: str = "") -> None:
        """Record that these trees are complete. They are kept for as long as `origin` is."""
        for tree in tree_ids:
            mark = self._trees / object_id(tree)
            with mark.open("a") as file:
                if origin and origin not in mark.read_text():
                    file.write(f"{origin}\n")
            mark.touch()

    @contextmanager
    def workspace(self, *needed: str) -> Iterator[Git]:
        """Git on the vault's objects, with an index of its own. Pruning waits until it is left."""
        with self._locked(fcntl.LOCK_SH):
            for tree in needed:
                if not self.holds(tree):
                    raise InputError(
                        f"Snapshot {tree[:12]} is not in {self.path}. Start a new run."
                    )
            with tempfile.TemporaryDirectory(dir=self.path / "tmp") as name:
                folder = Path(name)
                (folder / "refs").mkdir()
                (folder / "info").mkdir()
                (folder / "HEAD").write_text(_HEAD)
                (folder / "config").write_text("[core]\nbare = true\nlooseCompression = 1\n")
                (folder / "info" / "attributes").write_text(_VERBATIM)
                yield Git.private(folder).using(GIT_OBJECT_DIRECTORY=self.objects)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, how)
            yield
        finally:
            os.close(descriptor)

    def _create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)
        with self._locked(fcntl.LOCK_EX):
            if (self.path / "format").exists():
                return
            for folder in ("objects/pack", "refs", "trees", "tmp"):
                (self.path / folder).mkdir(parents=True, exist_ok=True)
            (self.path / "HEAD").write_text(_HEAD)
            # The state folder may lie inside the working tree that is reviewed.
            (self.path / ".gitignore").write_text("*\n")
            (self.path / "format.new").write_text(f"{FORMAT}\n")
            (self.path / "format.new").replace(self.path / "format")


class StoredTree:
    """A tree in the vault. Paths are looked up in its listing, and never reach git or the disk."""

    def __init__(self, vault: Vault, snapshot: Snapshot, tree_id: str) -> None:
        self._vault, self._snapshot, self.id = vault, snapshot, tree_id
        self._blobs = Blobs(Git.private(vault.path))

    @cached_property
    def entries(self) -> dict[bytes, TreeEntry]:
        return self._vault.listing(self.id)

    @cached_property
    def files(self) -> dict[str, TreeEntry]:
        return {path_text(name): e for name, e in self.entries.items() if e.mode != SUBMODULE}

    @cached_property
    def _paths(self) -> frozenset[str]:
        return frozenset(map(path_text, self.entries))

    def paths(self) -> frozenset[str]:
        return self._paths

    def read(self, path: str) -> str | None:
        entry = self.files.get(path)
        return file_text(self._blobs.read(entry.id)) if entry else None

    def blob(self, path: str) -> str:
        if path == WHOLE_TREE:
            return self.id
        entry = self.files.get(path) or self.entries.get(path.encode(errors="replace"))
        return entry.id[:SHORT_ID] if entry else ""

    def count(self, lines: Collection[str]) -> Counter[str]:
        if not lines:
            return Counter()
        patterns = "\n".join(line[:LINE_CHARS] for line in lines).encode(errors="replace")
        with self._vault.workspace(self.id) as git:
            found = git.run("grep", "-hIF", "-f", "-", self.id, feed=patterns, ok=(0, 1))
        marks = Counter(map(line_mark, found.decode(errors="replace").split("\n")))
        return Counter({line: marks[line_mark(line)] for line in lines})

    def has_line(self, pattern: str, folder: str = "") -> bool:
        """Whether code in that folder has a line that matches, in any letter case."""
        with self._vault.workspace(self.id) as git:
            found = git.fields("grep", "-lziIE", "-e", pattern, self.id, ok=(0, 1))
        paths = (path_text(name.partition(b":")[2]) for name in found)
        return any(kinds.is_code(path) and path.startswith(folder) for path in paths)

    def content(self, name: bytes) -> bytes:
        return self._blobs.read(self.entries[name].id)

    def patched(self, patch: str) -> "StoredTree":
        if not patch:
            return self
        with self._vault.workspace(self.id) as git:
            try:
                tree = edits.apply(git, self.id, patch.encode())
            except (GitError, UnicodeEncodeError) as error:
                raise InputError(f"The patch does not fit the snapshot ({error}).") from error
            self._vault.mark_complete(tree, origin=self._snapshot.tree)
        return StoredTree(self._vault, self._snapshot, tree)

    def patched_leniently(self, patch: str) -> tuple["StoredTree", str]:
        """Apply a patch that a model wrote. Also returns it as git writes it."""
        if not patch:
            return self, ""
        with self._vault.workspace(self.id) as git:
            tree = edits.apply_leniently(git, self.id, patch)
            self._vault.mark_complete(tree, origin=self._snapshot.tree)
            exact = edits.patch_between(git, self.id, tree)
        return StoredTree(self._vault, self._snapshot, tree), exact

    def changes(self) -> tuple[FileChange, ...]:
        base = self._vault.base(self._snapshot)
        with self._vault.workspace(base.id, self.id) as git:
            return tuple(diff.compare(git, base.id, self.id, base.entries))

    def changes_since(self, tree_id: str) -> tuple[FileChange, ...]:
        """How this tree differs from another. No file is skipped for its name."""
        with self._vault.workspace(tree_id, self.id) as git:
            return tuple(diff.compare(git, tree_id, self.id, {}, skip_generated=False))


def _in_checkout(git: Git, folder: Path, index: Path | None) -> Git:
    # A new hard link changes a file's ctime, and not its content.
    settings = {"core.symlinks": "false", "core.trustctime": "false"}
    git = git.within(folder.absolute()).configured(settings)
    return git.using(GIT_INDEX_FILE=index.absolute()) if index else git


def _roots(snapshot: Snapshot) -> list[str]:
    return list(dict.fromkeys(map(object_id, (snapshot.tree, snapshot.base_tree))))


def _check_sources(
    git: Git, packs: Path, sent: int, roots: Sequence[str], allowed: Sequence[str]
) -> None:
    """Every object must come from the pack as it was sent, or from one of the allowed trees."""
    rows = git.run("show-index", feed=next(packs.glob("*.idx")).read_bytes()).splitlines()
    ids = [row.split()[1] for row in sorted(rows, key=lambda row: int(row.split()[0]))]
    listing = "rev-list", "--objects", "--no-object-names"
    new = git.run(*listing, *roots, "--not", *allowed).split()
    # Git has put the bases of a thin pack's deltas at its end.
    borrowed = set(new).difference(ids).union(ids[sent:])
    if borrowed and not (allowed and borrowed <= set(git.run(*listing, *allowed).split())):
        raise GitError("it lacks an object that it needs")


def _bounded(chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        _check_size(size := size + len(chunk))
        yield chunk


def _check_size(size: int) -> None:
    if size > MAX_RECEIVED:
        raise InputError(
            f"The snapshot is larger than {MAX_RECEIVED >> 30} GiB. Review it locally."
        )
