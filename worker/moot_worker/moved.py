"""What moved in the repository since the snapshots that a seat's reused results saw."""

from collections.abc import Callable

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.render import estimate_tokens, quoted, render, source_first
from moot_orchestrator.changes.vault import StoredTree, Vault
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Moved, Snapshot

Fetch = Callable[[Snapshot], None]
"""Brings a snapshot into the vault, or raises `InputError`."""


class CannotShow(Exception):
    """The message says why."""


def obtain(vault: Vault, fetch: Fetch, earlier: Snapshot) -> bool:
    """Whether that snapshot's tree is in the vault, or could be brought there."""
    try:
        if not vault.holds(earlier.tree):
            fetch(earlier)
        return vault.holds(earlier.tree)
    except InputError:
        return False


def show(vault: Vault, fetch: Fetch, tree: StoredTree, moved: Moved) -> str:
    """The whole diff since those snapshots. Given a part, the seat would approve unseen code."""
    files: dict[FileChange, None] = {}
    for earlier in moved.since:
        if not obtain(vault, fetch, earlier):
            raise CannotShow(f"snapshot {earlier.tree[:12]} is no longer kept")
        files |= dict.fromkeys(tree.changes_since(earlier.tree))
    for file in files:
        if (file.unreadable or file.skipped) and not file.has_no_lines:
            raise CannotShow(f"the lines of {quoted(file.path)} cannot be shown")
    text = render(source_first(sorted(files, key=lambda file: file.path)))
    if estimate_tokens(text) > moved.tokens:
        raise CannotShow("more has moved than fits in a shard")
    return text
