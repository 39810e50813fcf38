"""How a flow reads its project's ledger and adds to it, and stays the same on every replay."""

from collections.abc import Callable, Iterable, Sequence

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.engine.api import this_replay
from moot_orchestrator.errors import InputError
from moot_orchestrator.findings.ledger import Dismissed, Entry, Sighting, tag
from moot_orchestrator.records import Record, Run

READINGS = "ledger-readings"
Find = Callable[[Iterable[str]], list[Entry]]
"""Gives the entries that have any of these tags, in order."""


class Reading(Record):
    """The entries of the findings that apply to a review, and of others that it may meet."""

    applying: tuple[Entry, ...] = ()
    landed: tuple[Entry, ...] = ()
    others: tuple[Entry, ...] = ()


def read(key: str, choose: Callable[[Find], Reading], former: Sequence[str] = ()) -> Reading:
    """What `choose` picked when this run first asked, however the ledger has grown since.

    The user's findings under the project's `former` ids are taken over as they are met. A dry run
    and an evaluation have an empty ledger.
    """
    replay = this_replay()
    store, run = replay.store, replay.run
    if store is None or run.snapshot is None or run.evaluation:
        return choose(lambda tags: [])
    project, name = run.snapshot.project, f"{run.id}/{key}"

    def find(tags: Iterable[str]) -> list[Entry]:
        tags = list(tags)
        for other in former:
            own = {
                tag("finding", e.finding) for e in store.entries(other, tags) if e.user == run.user
            }
            store.append(project, list(map(_without_role, store.entries(other, own))))
        return store.entries(project, tags)

    if (kept := store.get(READINGS, name)) is None:
        new = choose(find).model_dump_json()
        # Of two replays that race, both go on with what the first has read.
        kept = store.change(READINGS, name, lambda old, _: (None, old) if old else (new, new))
    return Reading.model_validate_json(kept)


def _without_role(entry: Entry) -> Entry:
    """A client names the former ids, and rights in one repository give none in another."""
    if isinstance(entry, Dismissed) and entry.dismissal.role != "read":
        return entry.but(dismissal=entry.dismissal.but(role=None))
    return entry


def entries_named(find: Find, name: str) -> list[Entry]:
    """Those of the finding that has this id, or had it in a run of format 1 or 2."""
    own = find([tag("finding", name)])
    return own or find([tag("finding", entry.finding) for entry in find([tag("alias", name)])[:1]])


def this_run() -> Run:
    return this_replay().run


def append(entry: Entry) -> None:
    """It is stored before the run waits or ends."""
    this_replay().entries.append(entry)


def earlier_tree(at: Sighting) -> Tree | None:
    """The content of a sighting, unless it was pruned or was never on these machines."""
    replay = this_replay()
    if not (replay.run.snapshot and at.tree and at.base_tree):
        return None
    try:
        tree = replay.open_tree(replay.run.snapshot.but(tree=at.tree, base_tree=at.base_tree))
        tree.paths()
    except InputError:
        return None
    return tree
