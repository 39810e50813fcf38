"""Cases and controls from a repository's own history. No model is asked."""

import bisect
import itertools
import math
import posixpath
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from moot.reports.views.words import count
from moot.service.core import Service
from moot.service.evaluation import leads, messages
from moot.service.evaluation.cases import Case, Defect
from moot.service.evaluation.leads import History, Lead
from moot.service.evaluation.locating import (
    MAX_LINES,
    Place,
    changes_code,
    likeliest,
    locate,
    only_passed_on,
    product,
    says_something,
    size,
)
from moot.service.evaluation.probes import NoSandbox
from moot.service.evaluation.proving import Prover
from moot_orchestrator.changes.log import Commit, FileDiff, Log, open_log

BLAMES_PER_CASE = 2
NO_REASON = "The revert gives no reason. Say here what the defect was, or delete this case."

NEIGHBOURS = 20
"""How many commits on each side of a guilty one are considered."""
TELLING_CHARS = 40
"""A line of this length is recognised in any file, so that a renamed file is followed."""


class Mined(NamedTuple):
    cases: list[Case]
    commits: int
    notes: list[str]
    """What was left out, and why."""


def mine(
    cwd: Path,
    limit: int,
    since: float,
    blame: bool,
    tell: Callable[[str], None],
    prove: Service | None = None,
    afresh: bool = False,
) -> Mined:
    """At most `limit` cases, half of them controls. The best evidence is used first.

    With a service to `prove` on, that is the run of each fix's own test.
    """
    with open_log(cwd) as log:
        history = History(log, since)
        tell(f"Reading the messages of {count(len(history.commits), 'commit')}.")
        stated = leads.stated(history)
        found = _Guilty(history, wanted=(limit + 1) // 2)
        notes, cut, proved = list[str](), False, list[Lead]()
        if prove:
            prover = Prover(prove, cwd, history, tell, afresh)
            proved = _prove(prover, found)
            notes += prover.notes()
        found.follow(lead for lead in stated if lead.source == "named")
        found.follow(lead for lead in stated if lead.source == "reverted" and not lead.unexplained)
        if blame and not found.full:
            tell(f"Asking blame about up to {BLAMES_PER_CASE * limit:,} small fixes.")
            settled = {commit for lead in proved for commit in _with_branch(log, lead.fix)}
            fixes = (pair for pair in leads.small_fixes(history) if pair[0].id not in settled)
            for fix, files in itertools.islice(fixes, BLAMES_PER_CASE * limit):
                found.follow(leads.blamed(history, fix, files))
                if found.full:
                    break
            cut = next(fixes, None) is not None
        found.follow(lead for lead in stated if lead.unexplained)
        if found.full or cut:
            notes.append("The search ended at its limit; a higher --limit may find more.")
        cases = list(found.cases.values())
        if cases and limit > len(cases):
            tell("Looking for controls that no later fix touched.")
            chosen = _controls(history, found.sizes, [*proved, *stated])[: limit - len(cases)]
            if lacking := min(len(cases), limit - len(cases)) - len(chosen):
                notes.append(f"No control of like size was found for {count(lacking, 'case')}.")
            cases += [_case(commit, "control") for commit in chosen]
        return Mined(cases, len(history.commits), [*notes, *_gaps(found, log)])


def causes(service: Service, cwd: Path, since: float, tell: Callable[[str], None]) -> Mined:
    """Every proved and named cause, also one that is too large to be reviewed as a case."""
    with open_log(cwd) as log:
        history = History(log, since)
        found = _Guilty(history, wanted=sys.maxsize, every=True)
        prover = Prover(service, cwd, history, tell)
        try:
            _prove(prover, found)
            notes = prover.notes()
        except NoSandbox as error:
            notes = [f"Only the causes that a message names were looked for. {error}"]
        found.follow(lead for lead in leads.stated(history) if lead.source == "named")
        return Mined(list(found.cases.values()), len(history.commits), [*notes, *_gaps(found, log)])


def _prove(prover: Prover, found: "_Guilty") -> list[Lead]:
    proved = []
    with closing(prover.leads()) as each:
        for lead in each:
            proved.append(lead)
            found.follow([lead])
            if found.full:
                break
    return proved


def _gaps(found: "_Guilty", log: Log) -> Iterator[str]:
    for why, number in found.left_out.most_common():
        yield f"Left out {count(number, 'lead')}: {why}."
    if log.unreadable:
        yield f"This clone lacks files of {count(len(log.unreadable), 'commit')}."
    if log.shallow:
        yield "This clone is shallow; `git fetch --unshallow` gets the older commits."


def _with_branch(log: Log, commit: Commit) -> list[str]:
    return log.merged(commit) if len(commit.parents) > 1 else [commit.id]


class _Guilty:
    """The cases that have a defect: one for each commit, however many fixes lead to it."""

    def __init__(self, history: History, wanted: int, every: bool = False) -> None:
        """With `every`, it also keeps the commits that would make poor cases."""
        self._log = history.log
        self._wanted, self._every = wanted, every
        self._first: dict[tuple[str, str], Commit] = {}
        self.cases: dict[str, Case] = {}
        self.sizes: dict[str, int] = {}
        self.left_out: Counter[str] = Counter()

    @property
    def full(self) -> bool:
        return len(self.cases) >= self._wanted

    def follow(self, given: Iterable[Lead]) -> None:
        # Once there are enough cases, a lead can still add a defect to one of them.
        useful = (x for x in given if not self.full or any(s.id in self.cases for s in x.suspects))
        while batch := list(itertools.islice(useful, leads.BATCH)):
            commits = (commit for lead in batch for commit in (lead.fix, *lead.suspects))
            diffs = {commit.id: files for commit, files in self._log.diffs(commits)}
            for lead in batch:
                if why := self._add(lead, diffs):
                    self.left_out[why] += 1

    def _add(self, lead: Lead, diffs: dict[str, list[FileDiff]]) -> str:
        """Returns the reason, if the lead gives no case."""
        suspects = [suspect for suspect in lead.suspects if suspect.id in diffs]
        if not suspects or lead.fix.id not in diffs:
            return "the commit has no parent here to compare it with"
        suspects = [s for s in suspects if self._every or size(diffs[s.id]) <= MAX_LINES]
        if not suspects:
            return f"the commit changes more than {MAX_LINES:,} lines"
        mending = product(diffs[lead.fix.id])
        if lead.source != "proved" and not changes_code(mending):
            return "the fix is to documents, comments, white space, tests or CI"
        if lead.source == "proved" and not product(diffs[suspects[0].id]):
            return "the commit that broke the test changes only tests, documents or CI"
        find = likeliest if lead.source == "proved" else locate
        placed = [(s, p) for s in suspects if (p := find(product(diffs[s.id]), mending))]
        if not placed:
            return "the fix meets none of the commit's files"
        guilty, place = max(placed, key=lambda pair: bool(pair[1].line))
        if lead.source == "blame" and only_passed_on(diffs[guilty.id], mending):
            return "the commit only moved the faulty line, or changed another part of it"
        if lead.source == "proved" and not self._every and self._is_copy(guilty, lead.fix):
            return "the commit and its fix repeat those of another case, as backports do"
        case = self.cases.get(guilty.id)
        if case is None and not self.full:
            case = _case(guilty, lead.source)
            self.sizes[guilty.id] = size(diffs[guilty.id])
        # Weaker evidence adds nothing to a case, and nor does a fix that came by two branches.
        if (
            case
            and (self._every or case.source == lead.source)
            and _adds(lead, place, case.defects)
        ):
            defects = (*case.defects, _defect(lead, place))
            note = NO_REASON if lead.unexplained else ""
            self.cases[guilty.id] = case.but(defects=defects, note=note)
        return ""

    def _is_copy(self, guilty: Commit, fix: Commit) -> bool:
        return self._first.setdefault((guilty.subject, fix.subject), guilty) != guilty


def _adds(lead: Lead, place: Place, known: Sequence[Defect]) -> bool:
    if lead.source == "reverted":
        return not known
    return not any((d.file, d.line) == place[:2] or d.fix == lead.fix.id for d in known)


def _defect(lead: Lead, place: Place) -> Defect:
    # A revert undoes the sound lines too, so quoting some of them would mislead.
    mending = "" if lead.source == "reverted" else place.mending
    words = f"{messages.description(lead.fix.message)} {mending}"
    return Defect(
        file=place.file, line=place.line, description=words, fix=lead.fix.id, test=lead.test
    )


def _case(commit: Commit, source: str) -> Case:
    return Case(
        id=commit.id[:12],
        source=source,
        title=commit.subject,
        base=commit.parents[0],
        head=commit.id,
    )


def _controls(history: History, sizes: Mapping[str, int], leads: Sequence[Lead]) -> list[Commit]:
    """Commits that resemble the guilty ones, and against which nothing is known.

    At most one for each guilty commit, given with its size: of its time, and of like size.
    """
    fixes = [
        commit
        for commit in history.commits
        if len(commit.parents) == 1 and messages.may_mend(commit.message)
    ]
    barred = {*sizes, *_suspected(history, leads), *(lead.fix.id for lead in leads)}
    plain = [
        commit
        for commit in history.commits
        if len(commit.parents) == 1
        and commit.id not in barred
        and not messages.may_mend(commit.subject)
    ]
    ages = [history.age[commit.id] for commit in plain]
    near: dict[str, Commit] = {}
    for guilty in sizes:
        at = bisect.bisect(ages, history.age[guilty])
        near |= {c.id: c for c in plain[max(0, at - NEIGHBOURS) : at + NEIGHBOURS]}
    free = _untouched(history, list(near.values()), fixes)
    chosen = []
    # Large commits are seldom left untouched, so they choose first.
    for guilty, wanted in sorted(sizes.items(), key=lambda item: -item[1]):
        # Sizes count in steps of about a third. Within a step, the nearest in time is taken.
        ranked = (
            (
                round(abs(math.log((lines + 5) / (wanted + 5))) / 0.3),
                abs(age - history.age[guilty]),
                age,
            )
            for age, lines in free.items()
        )
        steps, _, age = min(ranked, default=(math.inf, 0, 0))
        if steps <= 3:
            del free[age]
            chosen.append(history.commits[age])
    return chosen


def _suspected(history: History, leads: Sequence[Lead]) -> Iterator[str]:
    """Every commit that a later message refers to, for whatever reason."""
    for commit in history.commits:
        own = messages.pull_requests(commit.message)
        for name in messages.mentions(commit.message):
            if name not in own:
                yield from (meant.id for meant in history.meant(name, commit))
    for suspect in {suspect for lead in leads for suspect in lead.suspects}:
        yield from _with_branch(history.log, suspect)


def _untouched(
    history: History, candidates: Sequence[Commit], fixes: Sequence[Commit]
) -> dict[int, int]:
    """By age, the size of each candidate that changes code, and whose lines no later fix meets."""
    sizes: dict[int, int] = {}
    owners: dict[int, list[int]] = defaultdict(list)
    for commit, files in history.log.diffs(candidates):
        code = product(files)
        if (lines := size(files)) <= MAX_LINES and changes_code(code):
            sizes[history.age[commit.id]] = lines
            for mark in _marks(code):
                owners[mark].append(history.age[commit.id])
    oldest = max(sizes, default=0)
    for fix, files in history.log.diffs(c for c in fixes if history.age[c.id] < oldest):
        for mark in _marks(product(files)) & owners.keys():
            for age in owners[mark]:
                if age > history.age[fix.id]:
                    sizes.pop(age, None)
    return sizes


def _marks(files: Sequence[FileDiff]) -> set[int]:
    """Hashes of the lines that a commit changes, and of those beside a pure addition or removal."""
    marks = set()
    for file in files:
        name = posixpath.basename(file.path)
        for hunk in file.hunks():
            signs = "".join(row.sign for row in hunk)
            rows = [row for row in hunk if row.sign != " "]
            for run in re.finditer(r"(?<![+-])(?:\++|-+)(?![+-])", signs):
                rows += (
                    hunk[max(0, run.start() - 1) : run.start()] + hunk[run.end() : run.end() + 1]
                )
            for row in filter(says_something, rows):
                marks.add(hash(row.text if len(row.text) >= TELLING_CHARS else (name, row.text)))
    return marks
