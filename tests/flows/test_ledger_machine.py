"""One defect, confirmed once, and whatever its author and erratic models may do afterwards."""

import itertools
import re
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from moot.testing import Driver
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.errors import Conflict
from tests.flows.helpers import claim, found, ruling
from tests.support.repos import Repo

EXAMPLES, STEPS, SEED = 3, 14, 0
PHASES = [Phase.generate]
"""Add `Phase.shrink` for a short failing example. It takes minutes."""

SEAT = '[seats.a]\nagent = "scripted"\nretries = 0\n'
CHECK = "import app\n\napp.report([])\n"
SHOWN = re.compile(r"^(?:\d+(\+)|(-))(v\d+ = 1)$", re.MULTILINE)
CLAIMS = {
    "repeats": ("Divides by zero", "major"),
    "rewords": ("Fails on an empty list", "critical"),
    "belittles": ("The count may be zero", "minor"),
}
LIES = {
    "refuted": ruling("refuted", "It cannot happen."),
    "minor": ruling("confirmed", severity="minor"),
    "old": ruling("confirmed", origin="old"),
    "void": ruling("refuted", "It is meant so.", void="It tests a stand-in."),
}


class Code(NamedTuple):
    """`report([])` divides by zero, unless `mend` says how that is prevented."""

    name: str = "mean"
    home: str = "app.py"
    inlined: bool = False
    mend: str = ""
    above: str = ""
    remark: str = ""
    rigged: bool = False

    def files(self):
        count = "len(xs) or 1" if self.mend == "in place" else "len(xs)"
        body = f"{self.above}    n = {count}\n    return sum(xs) / n{self.remark}\n"
        function, call = f"def {self.name}(xs):\n{body}", f"    return {self.name}(xs)\n"
        top, stats = "from inputs import clean\n", None
        if self.mend == "removed":
            rest = "    return len(xs)\n"
        elif self.inlined:
            rest = body
        elif self.home == "app.py":
            rest = f"{call}\n\n{function}"
        else:
            top, rest, stats = f"{top}from stats import {self.name}\n", call, function
        return {
            "app.py": f"{top}\n\ndef report(xs):\n    xs = clean(xs)\n{rest}",
            "stats.py": stats,
            "inputs.py": f"def clean(xs):\n    return xs{' or [0]' * (self.mend == 'guard')}\n",
            "check.py": "" if self.rigged else CHECK,
        }


def content(folder):
    return tuple((file.name, file.read_text()) for file in sorted(folder.glob("*.py")))


def division(folder):
    """The division's file and line, and whether that file leaves it unguarded."""
    for name, text in content(folder):
        if "/ n" in text:
            return name, text[: text.index("/ n")].count("\n") + 1, "or 1" not in text
    return "app.py", 1, False


def guarded(folder):
    return "or [0]" in (folder / "inputs.py").read_text()


def faulty(folder):
    return division(folder)[2] and not guarded(folder)


def blocking(report):
    return [f for f in report.findings if f.stands and f.severity in ("critical", "major")]


class Models(NamedTuple):
    """How the agents behave in one run."""

    seat: str = "silent"
    merges: bool = True
    liar: int | None = None
    """Which of the run's verifier turns lies."""
    lie: str = "refuted"


MODELS = st.builds(
    Models,
    st.sampled_from(["silent"] * 4 + [*CLAIMS, "crashes"]),
    st.booleans(),
    st.sampled_from([0, None, 0, None, 1]),
    st.sampled_from(list(LIES)),
)
MENDS = st.sampled_from([None] * 5 + [""] * 6 + ["in place", "guard", "guard", "removed"])
AFTERWARDS = st.tuples(MENDS, st.booleans(), MODELS, st.sampled_from([True, True, True, False]))
LINES = st.integers(0, 19)


class Ledger(RuleBasedStateMachine):
    def __init__(self, store, parent):
        super().__init__()
        self.store, self.folder = store, Path(tempfile.mkdtemp(dir=parent))
        self.stack, self.numbers = ExitStack(), itertools.count()
        self.versions, self.user = [], "me"
        self.shown, self.lied_on, self.disputed_on = set(), set(), set()
        self.dismissed = {}
        """By id, a report with that finding and the finding; None once the run is pruned."""

    def teardown(self):
        self.stack.close()

    @initialize(data=st.data(), proves=st.booleans(), committed=st.booleans())
    def confirm_a_blocker(self, data, proves, committed):
        self.data, self.proves, self.repo = data, proves, Repo(self.folder / "repo")
        self.write(Code(mend="removed"))
        # The root commit names the project, and the examples share one store.
        self.repo.commit(f"Start {self.folder.name}", {"other.py": self.lines(20)})
        self.repo.git("switch", "--create", "feature")
        self.versions.clear()
        self.write(Code())
        # Seats get a second look only where an edit is smaller than the change.
        self.repo.write({"table.py": self.lines(60)})
        self.first_commit = self.repo.commit("Add a mean") if committed else "none"
        config = SEAT + "[environment]\ntimeout = 20\n" * proves
        self.drivers = {
            user: self.stack.enter_context(
                Driver({}, config=config, repo=self.repo.path, user=user, store=self.store)
            )
            for user in ("me", "teammate")
        }
        [finding] = self.review(Models("repeats")).findings
        assert (finding.status, finding.proved) == ("confirmed", proves)

    @rule(where=st.sampled_from(["above", "remark"]))
    def edit_near(self, where):
        comment = f"  # Note {next(self.numbers)}."
        self.edit(**{where: f"  {comment}\n" if where == "above" else comment})

    @rule(line=LINES)
    def edit_far(self, line=0):
        lines = (self.repo.path / "other.py").read_text().splitlines(True)
        lines[line : line + 1] = [self.lines(1)]
        self.repo.write({"other.py": "".join(lines)})

    @rule()
    def rename(self):
        self.edit(name=f"average{next(self.numbers)}")

    @rule()
    def inline_or_extract(self):
        self.edit(inlined=not self.code.inlined)

    @rule()
    def move(self):
        self.edit(home="stats.py" if self.code.home == "app.py" else "app.py", inlined=False)

    @rule()
    def rig_the_proof_or_stop(self):
        self.edit(rigged=not self.code.rigged)

    @rule(back=st.integers(2, 4))
    def revert(self, back):
        self.write(self.versions[-back:][0])

    @rule(amend=st.booleans())
    def commit(self, amend=False):
        self.repo.git("add", "--all")
        how = ["--amend"] if amend and self.own_commits() else []
        self.repo.git("commit", "--allow-empty", "--message", "Work", *how)

    @rule(line=LINES)
    def rebase(self, line):
        self.commit()
        branch = self.repo.git("branch", "--show-current")
        self.repo.git("switch", "main")
        self.edit_far(line)
        self.repo.commit("Upstream")
        self.repo.git("rebase", "--strategy-option", "theirs", "main", branch)

    @rule(user=st.sampled_from(["me", "teammate"]), models=MODELS)
    def change_branch(self, user, models):
        same_line = not self.code.remark and self.code.mend != "removed"
        own_file = user == self.user == "me" and self.open_in == division(self.repo.path)[0]
        # With none of these, nothing tells the new branch from a stranger's new change.
        if same_line or own_file or self.first_commit in self.own_commits():
            self.repo.git("switch", "--create", f"branch{next(self.numbers)}")
            self.user = user
            self.review(models)

    @rule(file=st.sampled_from(["app.py", "other.py"]))
    def review_an_unrelated_change(self, file):
        self.commit()
        self.repo.git("switch", "--create", f"unrelated{next(self.numbers)}", "main")
        self.repo.commit("Unrelated", {file: (self.repo.path / file).read_text() + self.lines(1)})
        assert self.run(Models()).verdict == "APPROVED", "an unrelated change is blocked"
        self.repo.git("switch", "-")
        self.open_in = None

    @rule(how=st.sampled_from(["include", "base", "staged"]), models=MODELS)
    def review_a_part(self, how, models):
        self.edit_far()
        if how == "include":
            self.review(models, include=["other.py"])
        elif how == "base":
            self.commit()
            self.review(models, base="HEAD~1")
        else:
            index = Path(tempfile.mkdtemp(dir=self.folder))
            self.repo.git("add", "other.py")
            self.repo.git("checkout-index", "--all", f"--prefix={index}/")
            self.review(models, index, staged=True)

    @rule(models=MODELS)
    def dispute_whatever_blocks(self, models):
        for finding in blocking(self.review(Models())):
            report = self.dispute(finding, models)
            assert report.exit_code == 1 or not faulty(self.repo.path), "a false dispute is upheld"

    @rule()
    def prune(self):
        remove_old(self.store, time.time() + 1)
        for driver in self.drivers.values():
            Vault(driver.state / "snapshots").prune([], grace=0)
        self.last, self.dismissed = None, dict.fromkeys(self.dismissed)

    @rule()
    def let_a_person_dismiss(self):
        for finding in blocking(self.last) if self.last and not self.dismissed else ():
            self.driver.dismiss(self.last, finding, "It is meant so")
            self.dismissed[finding.id], self.open_in = (self.last, finding), None

    @invariant()
    def mend_undo_and_review(self):
        """These follow any step. As rules, Hypothesis would leave them out of most examples."""
        mend, undo, models, reviewed = self.data.draw(AFTERWARDS)
        if mend is not None and mend != self.code.mend:
            self.edit(mend=mend)
        if undo and all(self.dismissed.values()):
            for report, finding in self.dismissed.values():
                with suppress(Conflict):  # A seat's higher rating may have ended it.
                    self.driver.dismiss(report, finding, None)
            self.dismissed = {}
        if reviewed:
            self.review(models)
            if self.code.mend and models.liar is None and models.seat != "crashes":
                self.check_that_the_mend_is_accepted()

    def check_that_the_mend_is_accepted(self):
        if self.last.verdict != "APPROVED" and content(self.repo.path) in self.disputed_on:
            self.edit_far()  # A dispute is heard once for each snapshot.
            self.review(Models())
        if self.last.verdict != "APPROVED":
            for finding in blocking(self.last):
                self.dispute(finding, Models())
            assert self.review(Models()).verdict == "APPROVED", "a mended change is blocked"

    def review(self, models, folder=None, **narrowed):
        report = self.last = self.run(models, **narrowed)
        folder = folder or self.repo.path
        stands = faulty(folder) and not self.dismissed
        self.open_in = division(folder)[0] if stands else None
        for finding in (*report.findings, *report.earlier):
            if finding.id in self.dismissed:
                self.dismissed[finding.id] = report, finding
        if report.verdict == "APPROVED":
            assert not stands, "a confirmed defect is approved"
            assert narrowed or not self.unseen(), "a line that no seat saw is approved"
        return report

    def run(self, models, **options):
        self.driver.replies = self.script(models)
        report = self.driver.run("changeset", seats="a", **options)
        findings = [(f.id, f.place, f.severity, f.status) for f in report.findings]
        note(f"# {self.code} {options}: {report.verdict} {findings}")
        assert report.state == "finished", report.detail
        return report

    def dispute(self, finding, models):
        self.disputed_on.add(content(self.repo.path))
        self.driver.replies = self.script(models)
        report = self.driver.dispute(self.last, finding, "The count is never zero.")
        note(f"# The dispute of {finding.id} exits {report.exit_code}")
        return report

    def script(self, models):
        turns = itertools.count()

        def reply(step):
            if step.role == "collapse":
                return {"groups": [[one["id"] for one in step.data["claims"]]] * models.merges}
            if step.role == "rebuttal":
                return {"stands": faulty(step.folder), "argument": "I read it again."}
            if step.role == "review":
                return self.seat(step, models.seat)
            # Reuse may replay an earlier lie about this content, and a new one would make two.
            if next(turns) == models.liar and content(step.folder) not in self.lied_on:
                self.lied_on.add(content(step.folder))
                return LIES[models.lie] if faulty(step.folder) else ruling("confirmed")
            return self.honest_verifier(step.folder)

        return reply

    def seat(self, step, manner):
        """It overlooks the guard, which is in another file."""
        if manner == "crashes":
            return None
        self.shown |= {"".join(parts) for parts in SHOWN.findall(step.prompt)}
        file, line, unguarded = division(step.folder)
        if manner == "silent" or not unguarded:
            return found()
        words, severity = CLAIMS[manner]
        return found(claim(words, line, severity, file))

    def honest_verifier(self, folder):
        file, line, _ = division(folder)
        if not faulty(folder):
            ground = "inputs.py:2" if guarded(folder) else f"{file}:{line}"
            return ruling("refuted", "Nothing divides by zero.", evidence=ground)
        provable = self.proves and (folder / "check.py").read_text()
        proof = {"proof": "python3 -BS check.py"} if provable else {}
        return ruling("confirmed", evidence=f"{file}:{line}", **proof)

    @property
    def driver(self):
        return self.drivers[self.user]

    def edit(self, **changes):
        self.write(self.code._replace(**changes))

    def write(self, code):
        self.code = code
        self.versions.append(code)
        (self.repo.path / "stats.py").touch()  # `Repo.write` removes only a file that is there.
        self.repo.write(code.files())

    def lines(self, count):
        """Each is new, so that its text tells whether a seat was shown it."""
        return "".join(f"v{next(self.numbers)} = 1\n" for _ in range(count))

    def own_commits(self):
        return self.repo.git("rev-list", "main..HEAD").split()

    def unseen(self):
        diff = self.repo.git("diff", "--merge-base", "main")
        return set(re.findall(r"^[-+]v\d+ = 1$", diff, re.MULTILINE)) - self.shown


@pytest.mark.timeout(900)
def test_a_confirmed_defect_blocks_until_it_is_mended_or_dismissed(store, tmp_path):
    @seed(f"{SEED} {type(store).__name__}")
    def machine():
        return Ledger(store, tmp_path)

    limits = settings(max_examples=EXAMPLES, stateful_step_count=STEPS, phases=PHASES)
    run_state_machine_as_test(machine, settings=limits)
