"""Finding the cause of each fix by running the fix's own test on older commits."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from pathlib import Path

from moot.reports.blocks import one_line
from moot.reports.views.words import count
from moot.service.core import Service
from moot.service.evaluation import bisecting, messages
from moot.service.evaluation.cases import FailingTest
from moot.service.evaluation.leads import History, Lead
from moot.service.evaluation.locating import MAX_LINES, changes_code, is_test, product, size
from moot.service.evaluation.probes import ProbeFailed, Probes
from moot.service.evaluation.runners import MAX_TESTS, Result, Runner, Source, runners
from moot_orchestrator.changes.log import Commit
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.records import ScriptRun

CLUSTER_FIXES = 16
"""How many fixes are searched at once on a cluster. Here, it is one for each core."""
RUNS = 3
"""How often the test runs on each of the commits that decide."""
MAX_TIMEOUTS = 2
"""The test of a fix for a hang hangs on every older commit, and each try takes the whole limit."""

_RAISED = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b")
_NO_FIX = re.compile(
    r"\W*(?:feat|add|new|implement|introduce|support|refactor|rename|deprecate|bump|release)s?\b",
    re.IGNORECASE,
)


class LeftOut(Enum):
    """Why a fix proves nothing. Where its tests differ, the last of these reasons is given."""

    NO_TEST = "it brings no test file"
    FEATURE = "its subject says that it adds or rearranges something"
    REVERT = "it is a revert that gives no reason"
    LARGE = f"it changes more than {MAX_LINES:,} lines of code"
    NO_RUNNER = "Moot knows no command for its test; set `test` under [environment]"
    CANNOT_RUN = "its test does not run or pass on the fix itself"
    NEEDS_FIX = "its test cannot run without the fix"
    PASSES = "its test passes without the fix"
    NEVER_PASSED = "its test never passed in the commits that were searched"
    NEVER_RAN = "its test never passed, as far back as it can run"
    HIDDEN = "its test began to fail among commits that cannot run it, or in another way"
    HELPER = "its test began to fail through an edit of the tests' own helpers or data"
    FLAKY = "its test is flaky"
    SLOW = "its test runs out of time on older commits"
    BROKE_DOWN = "a run broke down, and the next call tries it again"


class Prover:
    def __init__(
        self,
        service: Service,
        cwd: Path,
        history: History,
        tell: Callable[[str], None],
        afresh: bool = False,
    ) -> None:
        self._history, self._tell = history, tell
        self._commits = {commit.id: commit for commit in history.log.commits}
        self._probes = Probes(service, cwd, afresh)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._at_once = CLUSTER_FIXES if service.client.detached else cores or 1
        self._left_out: Counter[LeftOut] = Counter()

    def leads(self) -> Generator[Lead, None, None]:
        """The newest fix first. Closing it stops the searches that have run ahead."""
        if not (fixes := list(self._fixes())):
            return
        self._tell(f"Running the tests of {_fixes(len(fixes))}.")
        with ThreadPoolExecutor(self._at_once) as pool:
            try:
                for number, found in enumerate(pool.map(self._prove, fixes), 1):
                    fix = fixes[number - 1]
                    if isinstance(found, Lead):
                        what = f"caused by {found.suspects[0].id[:12]}"
                    else:
                        what = found.value
                        self._left_out[found] += 1
                    name = f"{fix.id[:12]} {fix.subject[:50]}"
                    self._tell(one_line(f"[{number}/{len(fixes)}] {name}: {what}."))
                    if isinstance(found, Lead):
                        yield found
            finally:
                self._probes.stop()
                pool.shutdown(cancel_futures=True)

    def notes(self) -> list[str]:
        notes = [f"Left out {_fixes(n)}: {why.value}." for why, n in self._left_out.most_common()]
        for doubt, n in Counter(self._probes.doubts).most_common(1):
            notes.append(f"{count(n, 'run')} did not count: {doubt}")
        if self._probes.doubts or self._left_out[LeftOut.CANNOT_RUN]:
            notes.append("If `moot doctor` shows what the tests lack, mend it and add --no-cache.")
        if self._probes.made:
            notes.append(f"Made {count(len(self._probes.made), 'run')} in the sandbox.")
        return notes

    def _fixes(self) -> Iterator[Commit]:
        """Few fixes say that they are one, so any commit to both code and tests is tried."""
        history, tested, wanted = self._history, set[str](), []
        for commit, files in history.log.diffs(history.commits):
            code = product(files)
            # In Python, a fix may change nothing but the indentation.
            if not (changes_code(code) or any(file.path.endswith(".py") for file in code)):
                continue
            if any(is_test(file.path) for file in files):
                tested.add(commit.id)
                wanted.append((commit, size(code)))
            elif len(commit.parents) == 1 and messages.mends_a_defect(commit.subject):
                self._left_out[LeftOut.NO_TEST] += 1
        for commit, lines in wanted:
            # A merge is the fix only where its branch has the test in a commit apart.
            inner = history.log.merged(commit) if len(commit.parents) > 1 else []
            if tested.intersection(inner) - {commit.id}:
                continue
            if _NO_FIX.match(commit.subject) and not messages.may_mend(commit.message):
                self._left_out[LeftOut.FEATURE] += 1
            elif messages.reverted(commit.message) and not messages.gives_a_reason(commit.message):
                # It brings back the old tests, which fail on what it undoes even if that was sound.
                self._left_out[LeftOut.REVERT] += 1
            elif lines > MAX_LINES:
                self._left_out[LeftOut.LARGE] += 1
            else:
                yield commit

    def _prove(self, fix: Commit) -> Lead | LeftOut:
        try:
            return _Search(self._probes, fix, self._line).cause()
        except ProbeFailed:
            return LeftOut.BROKE_DOWN
        except _TooSlow:
            return LeftOut.SLOW

    def _line(self, start: str) -> list[Commit]:
        """That commit and its first parents, up to the first that is too old to be a cause."""
        line = [self._commits[start]]
        while line[-1].parents and line[-1].id in self._history.age:
            line.append(self._commits[line[-1].parents[0]])
        return line


class _TooSlow(Exception):
    pass


class _Search:
    """For the cause of one fix."""

    def __init__(self, probes: Probes, fix: Commit, line: Callable[[str], list[Commit]]) -> None:
        self._probes, self._fix, self._line = probes, fix, line
        self._tests = probes.tests_of(fix)
        self._files = tuple(map(path_text, self._tests))
        self._run, self._timeouts = functools.cache(self._probe), 0

    def cause(self) -> Lead | LeftOut:
        fix, probes = self._fix, self._probes
        source = Source(*(functools.partial(probes.read, c) for c in (fix.id, fix.parents[0])))
        reasons = [LeftOut.NO_RUNNER if self._tests else LeftOut.NO_TEST]
        for runner in runners(self._files, source, probes.environment.recipes):
            # The others are there for tests that the first cannot run.
            if reasons[-1] not in (LeftOut.NO_RUNNER, LeftOut.CANNOT_RUN):
                break
            names = self._mended(runner)
            if isinstance(names, LeftOut):
                reasons.append(names)
                continue
            for name in names:
                found = self._follow(runner, names, name)
                if isinstance(found, Lead):
                    return found
                reasons.append(found)
        return max(reasons, key=list(LeftOut).index)

    def _probe(self, commit: str, script: str, repeat: int) -> ScriptRun:
        run = self._probes.run(commit, self._tests, script, repeat)
        self._timeouts += run.ended == "timed_out"
        if self._timeouts >= MAX_TIMEOUTS:
            raise _TooSlow
        return run

    def _mended(self, runner: Runner) -> list[str] | LeftOut:
        """The tests that fail on the fix's parent, and not on the fix."""
        before = runner.failing(self._run(self._fix.parents[0], runner.survey(), 0))
        if before == []:
            return LeftOut.PASSES
        after = runner.failing(self._run(self._fix.id, runner.survey(), 0))
        if after is None:
            return LeftOut.CANNOT_RUN
        if before is None:
            return LeftOut.NEEDS_FIX
        # The rows of one table mostly fail alike, so each other test comes before a second row.
        rank: Counter[str] = Counter()
        ranked = []
        for name in (name for name in before if name not in after):
            rank[test := re.split(r"\[|/(?!.*::)", name)[0]] += 1
            ranked.append((rank[test], name))
        ranked.sort(key=lambda pair: pair[0])
        return [name for _, name in ranked[:MAX_TESTS]] or LeftOut.CANNOT_RUN

    def _follow(self, runner: Runner, names: Sequence[str], name: str) -> Lead | LeftOut:
        def result(commit: str, repeat: int = 0) -> Result:
            # All the names run together, so that their searches share the runs.
            run = self._run(commit, runner.script(names), repeat)
            return runner.results(names, run)[names.index(name)]

        fix, parent = self._fix.id, self._fix.parents[0]
        if (failure := result(parent)).outcome != "failed":
            return LeftOut.FLAKY if failure.outcome == "passed" else LeftOut.NEEDS_FIX
        cause = self._first_failing(parent, result)
        if isinstance(cause, LeftOut):
            return cause
        # Where only an exit status is known, another test may be what fails on the cause.
        if runner.dialect is None and result(cause.id).manner != failure.manner:
            return LeftOut.HIDDEN
        # An earlier defect may have run into this one, without a passing commit between them.
        if {*_RAISED.findall(result(cause.id).output)} != {*_RAISED.findall(failure.output)}:
            return LeftOut.HIDDEN
        if result(fix).outcome == "unclear":
            return LeftOut.NEEDS_FIX
        if (both := {**self._probes.tests_of(cause), **self._tests}) != self._tests:
            run = self._probes.run(cause.parents[0], both, runner.script(names))
            if runner.results(names, run)[names.index(name)].manner == result(cause.id).manner:
                return LeftOut.HELPER
        # The fix and its parent have had one run more, which found the failing tests.
        pairs = (cause.parents[0], cause.id, RUNS), (fix, parent, RUNS - 1)
        for good, bad, runs in pairs:
            for n in range(runs):
                if (result(good, n).outcome, result(bad, n).outcome) != ("passed", "failed"):
                    return LeftOut.FLAKY
        output = result(cause.id).output
        test = FailingTest(files=self._files, command=runner.command(name), output=output)
        return Lead("proved", (cause,), self._fix, test)

    def _first_failing(self, start: str, result: Callable[[str], Result]) -> Commit | LeftOut:
        """A commit on which the test fails, and on whose first parent it passes."""
        line = self._line(start)
        seen = bisecting.search(len(line), lambda at: result(line[at].id))
        good = bisecting.last_pass(seen)
        if good is None:
            ran = seen[max(seen)].outcome == "failed"
            return LeftOut.NEVER_PASSED if ran else LeftOut.NEVER_RAN
        if good - 1 not in seen or seen[good - 1].outcome != "failed":
            return LeftOut.HIDDEN
        cause = line[good - 1]
        # If no commit of its branches is to blame, the merge itself is.
        for branch in cause.parents[1:]:
            if result(branch).outcome == "failed":
                inner = self._first_failing(branch, result)
                # A branch may only have kept an old defect, which the merge then brought back.
                if isinstance(inner, Commit) and inner not in line:
                    return inner
        return cause


def _fixes(number: int) -> str:
    return f"{number:,} {'fix' if number == 1 else 'fixes'}"
