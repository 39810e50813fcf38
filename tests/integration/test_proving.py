"""Proving causes in histories with planted defects. The tests are shell scripts, for speed."""

import pytest

from moot.service.core import Service
from moot.service.evaluation import proving
from moot.service.evaluation.mining import causes, mine
from moot.service.evaluation.probes import Probes
from moot.service.options import Hosting
from tests.support.repos import Repo

TEST = {"tests/size.sh": '. ./lib.sh; found=$(size) || exit; echo "$found"; [ "$found" = 2 ]\n'}


def lib(size):
    return {"lib.sh": f"size() {{ echo {size}; }}\n"}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setattr(proving, "RUNS", 2)
    repo = Repo(tmp_path / "repo")
    repo.commit("Start", {"moot.toml": '[environment]\ntest = "sh tests/size.sh"\n', **lib(2)})
    return repo


def found(repo, **hosting):
    with Service.open(Hosting(**hosting)) as service:
        mined = causes(service, repo.path, 0, lambda text: None)
    return {case.head: case.source for case in mined.cases}, " ".join(mined.notes)


def test_a_large_cause_is_found_inside_a_merge_and_a_merge_can_be_the_fix(repo):
    repo.git("switch", "-qc", "feature")
    cause = repo.commit("Grow", {**lib(3), "table.sh": "row=1\n" * 3000})
    repo.commit("Other", {"other.sh": "other=1\n"})
    repo.git("switch", "-q", "main")
    repo.git("merge", "--no-ff", "-m", "Merge feature", "feature")
    repo.git("switch", "-qc", "mend")
    repo.commit("Test the size", TEST)
    repo.commit("Shrink", lib(2))
    repo.git("switch", "-q", "main")
    repo.git("merge", "--no-ff", "-m", "Merge mend", "mend")
    assert found(repo)[0] == {cause: "proved"}


def test_a_commit_is_not_blamed_if_its_parent_cannot_run_the_test(repo):
    repo.commit("Take it away", {"lib.sh": "other=1\n"})
    repo.commit("Bring it back", lib(3))
    repo.commit("Shrink", lib(2) | TEST)
    cases, notes = found(repo)
    assert (cases, "1 fix: its test began to fail among commits that cannot" in notes) == ({}, True)


def test_a_test_that_never_passed_is_no_regression(repo):
    repo.commit("Grow", lib(4) | {"tests/size.sh": TEST["tests/size.sh"].replace("= 2", "= 4")})
    cases, notes = found(repo)
    assert (cases, "1 fix: its test never passed" in notes) == ({}, True)


def test_a_test_that_hangs_on_older_commits_is_given_up(repo):
    repo.commit("Limit", {"moot.toml": '[environment]\ntest = "sh tests/size.sh"\ntimeout = 2\n'})
    for number in range(5):
        repo.commit("Wait", lib(f"$(sleep 9{number})"))
    repo.commit("Grow", lib(3))
    repo.commit("Shrink", lib(2) | TEST)
    cases, notes = found(repo)
    assert (cases, "1 fix: its test runs out of time" in notes) == ({}, True)
    assert "Made 5 runs" in notes


def test_a_commit_that_only_makes_a_helper_stricter_is_no_cause(repo):
    repo.commit("Grow", lib(3) | {"tests/check.sh": "check() { :; }\n"})
    repo.commit("Check", {"tests/check.sh": 'check() { [ "$1" = 2 ]; }\n', "other.sh": "a=1\n"})
    repo.commit("Shrink", lib(2) | {"tests/size.sh": ". ./lib.sh; . tests/check.sh; check $(size)"})
    cases, notes = found(repo)
    assert (cases, "1 fix: its test began to fail through an edit" in notes) == ({}, True)


def test_a_test_that_comes_out_otherwise_when_repeated_proves_nothing(repo, monkeypatch):
    cause = repo.commit("Grow", lib(3))
    fix = repo.commit("Shrink", lib(2) | TEST)
    run = Probes.run

    def passes_when_repeated(self, commit, tests, script, repeat):
        return run(self, fix if repeat and commit == cause else commit, tests, script, repeat)

    monkeypatch.setattr(Probes, "run", passes_when_repeated)
    cases, notes = found(repo)
    assert (cases, "1 fix: its test is flaky" in notes) == ({}, True)


def test_a_backport_is_a_cause_but_no_second_case(repo, monkeypatch):
    monkeypatch.setattr(proving, "RUNS", 1)
    start = repo.git("rev-parse", "HEAD")
    for branch in ("old", "new"):
        repo.git("switch", "-qc", branch, start)
        repo.commit("Grow", lib(3) | {"branch": branch})
        repo.commit("Shrink", lib(2) | TEST)
    repo.git("merge", "-s", "ours", "-m", "Merge old", "old")
    assert list(found(repo)[0].values()) == ["proved", "proved"]
    with Service.open(Hosting()) as service:
        mined = mine(repo.path, 9, 0, True, lambda text: None, service)
    assert [case.source for case in mined.cases] == ["proved"]


def test_without_a_sandbox_nothing_runs_and_named_causes_are_still_given(repo):
    cause = repo.commit("Grow", lib(3))
    repo.commit(f"Shrink\n\nFixes: {cause}", lib(2) | TEST)
    cases, notes = found(repo, sandbox="none")
    assert (cases, "only in a sandbox" in notes) == ({cause: "named"}, True)
