"""A change as data. Flows may import this module: it does not call git."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, Protocol

from moot_orchestrator.records import Record, Snapshot

SHORT_ID = 20
"""The hex digits of a commit's or a blob's id that the ledger keeps."""
HISTORY = 300
"""How many of the target branch's last commits a review is told of."""
WHOLE_TREE = "/"
LINE_CHARS = 200


def line_mark(text: str) -> str:
    """Equal for lines that start alike, however they are indented."""
    return _mark(text.strip()[:LINE_CHARS].rstrip())


def edit_mark(path: str, sign: str, text: str) -> str:
    return _mark(f"{sign}{text.strip()[:LINE_CHARS].rstrip()} {path}")


def version_mark(path: str, blob: str) -> str:
    return _mark(f"{blob} {path}")


def _mark(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=7).hexdigest()


class Row(NamedTuple):
    """A line of a hunk. An added one has no `old` number, and a removed one no `new` number."""

    old: int | None
    new: int | None
    text: str

    @property
    def sign(self) -> str:
        return "+" if self.old is None else "-" if self.new is None else " "


class Hunk(Record):
    old_start: int
    new_start: int
    lines: tuple[str, ...]
    """Each starts with a space, `+` or `-`, and has no line end."""

    def rows(self) -> Iterator[Row]:
        old, new = self.old_start, self.new_start
        for line in self.lines:
            was, stays = line[0] != "+", line[0] != "-"
            yield Row(old if was else None, new if stays else None, line[1:])
            old, new = old + was, new + stays

    @property
    def new_lines(self) -> range:
        """The numbers of the lines that it shows of the new file."""
        return range(self.new_start, self.new_start + sum(line[0] != "-" for line in self.lines))


class FileChange(Record):
    path: str
    old_path: str | None = None
    kind: Literal["added", "modified", "deleted", "renamed"] = "modified"
    note: str = ""
    """What the lines do not show: a new mode, a symlink, a submodule, an encoding."""
    added: int = 0
    removed: int = 0
    hunks: tuple[Hunk, ...] = ()
    skipped: str = ""
    """Why no seat needs to read it: a picture, a vendored file. This does not hold up a verdict."""
    unreadable: str = ""
    """Why no seat can read it, though one should. This makes the review incomplete."""
    has_no_lines: bool = False
    """Whether it has no line to show, as a picture or a compiled program has none."""

    def rows(self, signs: str) -> Iterator[Row]:
        """The lines of its hunks that have one of these signs."""
        return (row for hunk in self.hunks for row in hunk.rows() if row.sign in signs)

    def edit_marks(self) -> Iterator[str]:
        """Lines without a word, such as a closing brace, tell no work from another."""
        rows = (row for row in self.rows("+-") if any(map(str.isalnum, row.text)))
        return iter(dict.fromkeys(edit_mark(self.path, row.sign, row.text) for row in rows))


class Scope(Record):
    """The paths that a piece of guidance applies to."""

    folder: str = ""
    """Empty, or with a slash at its end."""
    globs: tuple[str, ...] = ()
    """As in a .gitignore file in that folder. Empty: all that is in it."""


class Origin(Record):
    """A commit that last touched lines which the change removes from these paths."""

    commit: str
    message: str
    paths: tuple[str, ...]


class Blame(Record):
    origins: tuple[Origin, ...] = ()
    notes: tuple[str, ...] = ()


class Commit(Record):
    id: str
    parents: tuple[str, ...]
    time: int
    versions: str
    """The mark of each version of a file that it brought. One string is quick to read."""


class Lineage(Record):
    """The work since it left its target branch, which --base and --staged do not narrow."""

    fork: str = ""
    """The last commit that the review's base and the target branch have in common."""
    commits: tuple[str, ...] = ()
    """Those that the target branch lacks, the newest first."""
    before: dict[str, str] = {}  # noqa: RUF012
    """For each path that differs from the fork, its blob there. Empty if it was absent."""
    added: str = ""
    """The mark of each line that the work adds, and does not also remove."""
    edits: dict[str, str] = {}  # noqa: RUF012
    """For each file, the `edit_mark` of each line that the work adds to it or removes from it."""
    former_projects: tuple[str, ...] = ()
    """The ids that this checkout's project had before, as when it had no remote."""
    history: tuple[Commit, ...] = ()
    """The fork, and the commits before it."""


class Change(Record):
    snapshot: Snapshot
    base: str
    """The base commit's id; empty in a repository without commits."""
    head: str = ""
    """The commit that holds exactly the reviewed content, if one does."""
    source: Literal["working tree", "index", "commit"] = "working tree"
    branch: str = ""
    whole: bool = False
    """Whether the change covers its whole branch. With --base or --staged that is unknown."""
    files: tuple[FileChange, ...]
    messages: tuple[str, ...] = ()
    guidance: dict[str, str] = {}  # noqa: RUF012
    """The target branch's guidance that applies, by path."""
    guidance_scopes: dict[str, tuple[Scope, ...]] = {}  # noqa: RUF012
    """Where each applies. One that is not listed applies to its own folder."""
    lineage: Lineage = Lineage()
    notes: tuple[str, ...] = ()


class Files(Protocol):
    """The files of one commit."""

    name: str
    """What a report calls the commit."""

    @property
    def paths(self) -> frozenset[str]: ...

    def is_link(self, path: str) -> bool: ...

    def read(self, path: str) -> str:
        """The text, or a link's target. An `InputError` says why it cannot be had."""


class Tree(Protocol):
    """A snapshot, as a flow sees it."""

    @property
    def id(self) -> str: ...

    def paths(self) -> frozenset[str]: ...

    def read(self, path: str) -> str | None:
        """The file's text, or None if the snapshot has no such file."""

    def blob(self, path: str) -> str:
        """A short id of the file's content; empty if it is absent. WHOLE_TREE gives the tree's."""

    def count(self, lines: Collection[str]) -> Counter[str]:
        """How often its files hold each of these lines, going by their marks."""

    def patched(self, patch: str) -> "Tree":
        """This tree with the patch applied."""

    def changes(self) -> tuple[FileChange, ...]:
        """How this tree differs from the snapshot's base."""

    def changes_since(self, tree_id: str) -> tuple[FileChange, ...]:
        """How this tree differs from another that is on this machine."""
