"""Which of a review's findings were dismissed before, or left open by the last review."""

from collections.abc import Sequence

from moot_orchestrator.findings.grouping import related
from moot_orchestrator.findings.history import moved, same_words
from moot_orchestrator.flows.claims import Court
from moot_orchestrator.results import Finding


def recognise(
    court: Court, findings: Sequence[Finding], known: Sequence[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The findings, under their earlier ids where they had one, and the known ones not met again.

    Only a model may say that other words mean the same defect: a shared place proves nothing.
    """
    renames = {file.old_path: path for path, file in court.changes.items() if file.old_path}
    known = [moved(old, court.places, renames) for old in known]
    matches = {new_id: [old] for new_id, old in same_words(findings, known).items()}
    met = {olds[0].id for olds in matches.values()}

    fresh = [new for new in findings if new.id not in matches]
    files = {new.file for new in fresh}
    items = [*fresh, *(old for old in known if old.id not in met and old.file in files)]
    mixed = [group for group in related(items) if group[0] < len(fresh) <= group[-1]]
    for same in court.collapse(items, mixed, "recognise"):
        for new in (items[index] for index in same if index < len(fresh)):
            olds = [items[i] for i in same if i >= len(fresh) and items[i].file == new.file]
            matches[new.id] = olds
            met.update(old.id for old in olds)

    taken = {new.id for new in findings}
    recognised = []
    for new in findings:
        ids = dict.fromkeys(i for old in matches.get(new.id, ()) for i in (old.id, *old.aliases))
        adopted = new.id if new.id in ids else next((i for i in ids if i not in taken), new.id)
        taken.add(adopted)
        history = "still_open" if ids else "new"
        aliases = tuple(i for i in ids if i != adopted)
        recognised.append(new.but(id=adopted, aliases=aliases, history=history))
    return recognised, [old for old in known if old.id not in met]
