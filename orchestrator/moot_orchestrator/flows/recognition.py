"""Which of a review's findings were dismissed before, or left open by the last review."""

from collections import defaultdict
from collections.abc import Sequence

from moot_orchestrator.findings.grouping import related
from moot_orchestrator.findings.history import covers, moved, same_words
from moot_orchestrator.flows.claims import Court
from moot_orchestrator.flows.collapsing import collapse
from moot_orchestrator.results import Finding


def recognise(
    court: Court, findings: Sequence[Finding], known: Sequence[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The findings, under their earlier ids where they had one, and the known ones not met again.

    Only a model may say that other words mean the same defect: a shared place proves nothing.
    """
    renames = {file.old_path: path for path, file in court.changes.items() if file.old_path}
    files = {claim.file for new in findings for claim in new.claims}
    known = [
        moved(old, court.places, renames)
        for old in known
        if old.status != "dismissed" or renames.get(old.file, old.file) in files
    ]
    matches = {new_id: [old] for new_id, old in same_words(findings, known).items()}
    met = {olds[0].id for olds in matches.values()}

    fresh = [new for new in findings if new.id not in matches]
    fresh_ids = {new.id for new in fresh}
    by_file = defaultdict(list)
    for finding in (*fresh, *(old for old in known if old.id not in met)):
        by_file[finding.file].append(finding)
    mixed = [
        [items[index] for index in group]
        for items in by_file.values()
        if items[0].id in fresh_ids
        for group in related(items)
        if items[group[0]].id in fresh_ids and items[group[-1]].id not in fresh_ids
    ]
    for same in collapse(court.verifiers, mixed, f"{court.prefix}recognise"):
        for new in (finding for finding in same if finding.id in fresh_ids):
            matches[new.id] = [old for old in same if old.id not in fresh_ids and covers(old, new)]
            met.update(old.id for old in matches[new.id])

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
