"""Pairs of commits, of which the later one seems to mend the earlier."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from moot.service.evaluation import messages
from moot.service.evaluation.cases import FailingTest
from moot.service.evaluation.locating import edits, product
from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.log import Commit, FileDiff, Log

SMALL_FIX = 12
"""The most lines of code that a fix may add and remove, if blame is to be asked about it."""
BATCH = 100


class Lead(NamedTuple):
    source: Literal["proved", "named", "reverted", "blame"]
    suspects: tuple[Commit, ...]
    """More than one where a pull request came as several commits."""
    fix: Commit
    test: FailingTest | None = None

    @property
    def unexplained(self) -> bool:
        return self.source == "reverted" and not messages.gives_a_reason(self.fix.message)


class History:
    """The commits since a time, and the names by which a message may refer to them."""

    def __init__(self, log: Log, since: float) -> None:
        self.log = log
        self.commits = [commit for commit in log.commits if commit.time >= since]
        self.age = {commit.id: age for age, commit in enumerate(self.commits)}
        self._named: dict[str, list[Commit]] = defaultdict(list)
        for commit in self.commits:
            for name in {commit.id[:7], commit.subject, *messages.pull_requests(commit.message)}:
                self._named[name].append(commit)

    def meant(self, name: str, by: Commit) -> tuple[Commit, ...]:
        """The earlier commits that an id's start, a pull request's number or a subject means."""
        by_id = [c for c in self._named.get(name[:7], ()) if c.id.startswith(name)]
        found = [c for c in by_id or self._named.get(name, []) if self.age[c.id] > self.age[by.id]]
        if name.startswith("#"):
            return tuple([commit for commit in found if len(commit.parents) > 1] or found)
        return tuple(found) if len(found) == 1 else ()


def stated(history: History) -> list[Lead]:
    """Named causes and reverts, the latest fix first."""
    leads = []
    undone: set[str] = set()
    for fix in history.commits:
        reverts = [history.meant(name, fix) for name in messages.reverted(fix.message)]
        # A revert that was itself reverted, and the revert of a revert, show no defect.
        if fix.id not in undone:
            leads += [
                Lead("reverted", suspects, fix)
                for suspects in reverts
                if suspects and not suspects[0].subject.startswith("Revert")
            ]
        undone.update(commit.id for suspects in reverts for commit in suspects)
        for name in messages.causes(fix.message):
            if (suspects := history.meant(name, fix)) and suspects not in reverts:
                leads.append(Lead("named", suspects, fix))
    # A merge repeats what a commit of its branch says, and its diff holds more than the fix.
    direct = {lead.suspects for lead in leads if len(lead.fix.parents) == 1}
    return [lead for lead in leads if len(lead.fix.parents) == 1 or lead.suspects not in direct]


def small_fixes(history: History) -> Iterator[tuple[Commit, list[FileDiff]]]:
    """Those that replace a few lines of code and name no cause, the latest first."""
    fixes = (
        commit
        for commit in history.commits
        if len(commit.parents) == 1
        and messages.mends_a_defect(commit.subject)
        and not (messages.causes(commit.message) or messages.reverted(commit.message))
    )
    while batch := list(itertools.islice(fixes, BATCH)):
        for fix, files in history.log.diffs(batch):
            code = [file for file in product(files) if kinds.is_code(file.path)]
            changed = [row for file in code for hunk in file.hunks() for row in edits(hunk)]
            if len(changed) <= SMALL_FIX and any(row.sign == "-" for row in changed):
                yield fix, code


def blamed(history: History, fix: Commit, files: Sequence[FileDiff]) -> list[Lead]:
    """The commit that wrote most of the lines which the fix replaced, if one did."""
    authors: Counter[str] = Counter()
    for file in files:
        if lost := [row.old for hunk in file.hunks() for row in edits(hunk) if row.sign == "-"]:
            authors.update(history.log.authors(fix.parents[0], file.old_name, lost).values())
    for author, lines in authors.most_common(1):
        if 2 * lines > authors.total() and (suspects := history.meant(author, fix)):
            return [Lead("blame", suspects, fix)]
    return []
