import os
import re
import subprocess

import pytest

from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.errors import InputError
from tests.support import snapshots
from tests.support.repos import Repo
from tests.support.snapshots import clone, files

vault, repo = snapshots.vault, snapshots.repo


@pytest.fixture
def remote(repo):
    """On main, with two commits on the branch feature."""
    repo.git("switch", "-c", "feature")
    repo.commit("One", {"one.py": "1\n"})
    repo.commit("Two", {"two.py": "2\n"})
    repo.git("switch", "main")
    repo.commit("Move on", {"later.py": "x\n"})
    return repo


def refused_then_mended(vault, repo, **options):
    """The changed paths, once the command in the refusal has been run."""
    with pytest.raises(InputError) as refusal:
        freeze(vault, repo.path, **options)
    command = re.search("run `(git .+?)`", str(refusal.value))[1]
    subprocess.run(["sh", "-c", command], cwd=repo.path, env=os.environ, check=True)
    return list(files(vault, repo, **options))


@pytest.mark.parametrize("default", ["main", "stable"])
@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize("options", ["--depth=1", "--single-branch", "--depth=1 --origin=hub"])
def test_a_clone_without_its_base_is_refused_with_a_command_that_works(
    vault, remote, tmp_path, options, detached, default
):
    remote.git("branch", "--move", default)
    copy = clone(remote, tmp_path / "c", "--branch=feature", *options.split())
    if detached:
        copy.git("switch", "--detach")
    copy.write({"stray.txt": "x\n"})
    assert refused_then_mended(vault, copy) == ["one.py", "stray.txt", "two.py"]


def test_a_shallow_clone_of_every_branch_is_deepened(vault, remote, tmp_path):
    copy = clone(remote, tmp_path / "c", "--depth=1", "--no-single-branch", "--branch=feature")
    assert refused_then_mended(vault, copy) == ["one.py", "two.py"]


@pytest.mark.parametrize("depth", [[], ["--depth=1"]])
@pytest.mark.parametrize("checkout", ["--detach", "-Bmain"])
def test_a_ci_checkout_of_one_ref_is_refused(vault, remote, tmp_path, depth, checkout):
    remote.git("update-ref", "refs/pull/1/head", "feature")
    remote.git("branch", "-D", "feature")
    job = Repo(tmp_path / "job")
    job.git("remote", "add", "origin", f"file://{remote.path}")
    job.git("fetch", *depth, "origin", "refs/pull/1/head:refs/remotes/pull/1/head")
    job.git("checkout", checkout, "FETCH_HEAD")
    assert refused_then_mended(vault, job) == ["one.py", "two.py"]


@pytest.mark.parametrize("base", ["main", "origin/main", "HEAD~2"])
def test_a_named_base_that_the_clone_lacks_can_be_fetched(vault, remote, tmp_path, base):
    copy = clone(remote, tmp_path / "c", "--depth=1", "--branch=feature")
    assert refused_then_mended(vault, copy, base=base) == ["one.py", "two.py"]


def test_such_a_clone_can_still_review_what_is_not_committed(vault, remote, tmp_path):
    copy = clone(remote, tmp_path / "c", "--depth=1", "--branch=feature")
    copy.write({"a.py": "a = 2\n"})
    copy.git("add", "a.py")
    assert (
        list(files(vault, copy, base="HEAD")) == list(files(vault, copy, staged=True)) == ["a.py"]
    )


def test_a_shallow_clone_of_main_works_and_says_that_no_commit_was_read(vault, remote, tmp_path):
    copy = clone(remote, tmp_path / "c", "--depth=1")
    copy.write({"a.py": "a = 2\n"})
    change = freeze(vault, copy.path)
    assert [file.path for file in change.files] == ["a.py"]
    assert "No commit was reviewed" in change.notes[0]


def test_a_branchs_own_pushed_copy_is_never_its_base(vault, remote, tmp_path):
    remote.git("switch", "feature")  # So origin/HEAD names it.
    copy = clone(remote, tmp_path / "full")
    assert list(files(vault, copy)) == list(files(vault, copy, head="origin/feature"))
    assert list(files(vault, copy)) == ["one.py", "two.py"]
    copy.git("switch", "--detach")
    assert list(files(vault, copy)) == ["one.py", "two.py"]
    shallow = clone(remote, tmp_path / "shallow", "--depth=1")
    assert refused_then_mended(vault, shallow) == ["one.py", "two.py"]


def test_a_default_branch_of_any_name_is_the_base_and_is_named(vault, repo, tmp_path):
    repo.git("branch", "--move", "3.x")
    copy = clone(repo, tmp_path / "c")
    copy.commit("Mine", {"mine.py": "m\n"})
    change = freeze(vault, copy.path)
    assert [file.path for file in change.files] == ["mine.py"]
    assert "origin/3.x" in change.notes[0]


@pytest.fixture
def fork(repo, tmp_path):
    """A clone of a fork that lags behind its upstream."""
    repo.git("clone", "--bare", ".", tmp_path / "fork.git")
    repo.git("clone", tmp_path / "fork.git", tmp_path / "work")
    repo.commit("Someone else's", {"theirs.py": "t\n"})
    work = Repo(tmp_path / "work")
    work.git("remote", "add", "--fetch", "upstream", repo.path)
    work.git("switch", "-c", "fix", "upstream/main")
    work.commit("Mine", {"mine.py": "m\n"})
    return work


@pytest.mark.parametrize(
    ("push", "why"),
    [
        ("origin fix", "fix tracks it"),
        ("origin fix:main", "fix tracks it"),
        ("--set-upstream origin fix", "nearer than origin/main"),
    ],
)
def test_in_a_fork_only_the_users_commits_are_reviewed(vault, fork, push, why):
    fork.git("push", *push.split())
    change = freeze(vault, fork.path)
    assert [file.path for file in change.files] == ["mine.py"]
    [note] = change.notes
    assert "with upstream/main" in note
    assert why in note


def test_a_remote_that_the_branch_is_deployed_to_is_not_its_base(vault, remote, tmp_path):
    copy = clone(remote, tmp_path / "c", "--branch=feature")
    copy.git("init", "--bare", tmp_path / "deploy.git")
    copy.git("remote", "add", "deploy", tmp_path / "deploy.git")
    copy.git("push", "deploy", "feature:main")
    assert list(files(vault, copy)) == ["one.py", "two.py"]


def test_without_a_remote_or_a_default_a_branchs_commits_are_reviewed(vault, remote):
    remote.git("branch", "--move", "trunk")
    remote.git("switch", "feature")
    change = freeze(vault, remote.path)
    assert [file.path for file in change.files] == ["one.py", "two.py"]
    assert "No default branch" in change.notes[0]


def test_on_the_only_branch_the_unread_commits_are_counted(vault, repo):
    repo.git("branch", "--move", "trunk")
    repo.commit("More", {"b.py": "b\n"})
    repo.write({"a.py": "a = 2\n"})
    change = freeze(vault, repo.path)
    assert [file.path for file in change.files] == ["a.py"]
    assert "none of the 2 commit(s)" in change.notes[0]


@pytest.mark.parametrize("name", ["nope", "--output=x", "a\nmain", "HEAD:a.py", "@{upstream}"])
@pytest.mark.parametrize("flag", ["base", "head"])
def test_a_ref_that_is_no_commit_is_an_error(vault, repo, flag, name):
    with pytest.raises(InputError, match=f"--{flag}|upstream"):
        freeze(vault, repo.path, **{flag: name})


@pytest.fixture
def stack(remote, tmp_path):
    """A clone on the branch top, which has one commit above feature and tracks nothing yet."""
    copy = clone(remote, tmp_path / "stack")
    copy.git("switch", "feature")
    copy.git("switch", "-c", "top")
    copy.commit("Top", {"top.py": "t\n"})
    return copy


EVERYTHING = ["one.py", "top.py", "two.py"]


@pytest.mark.parametrize("tracked", ["feature", "origin/feature"])
@pytest.mark.parametrize("head", [None, "top"])
def test_a_stacked_branch_is_compared_with_the_branch_that_it_tracks(vault, stack, tracked, head):
    stack.git("branch", "--set-upstream-to", tracked)
    change = freeze(vault, stack.path, head=head)
    assert [file.path for file in change.files] == ["top.py"]
    [note] = change.notes
    assert "2 commit(s)" in note
    assert list(files(vault, stack, base=re.search(r"--base (\S+)\.", note)[1])) == EVERYTHING
    # Else a block in the lower branch's files would count as having left the change.
    assert not change.whole


@pytest.mark.parametrize(
    "commands",
    [
        ["push -u origin top"],
        ["push -u origin top:someone/top"],
        ["push -u origin top", "branch --move renamed"],
        ["push origin top", "switch -c alias origin/top", "branch -D top"],
        ["branch copy origin/main", "push -u origin top:copy"],
        ["push -u origin top:copy", "branch copy origin/copy"],
    ],
    ids=" && ".join,
)
def test_tracking_its_own_copy_never_shrinks_a_review_to_what_is_unpushed(vault, stack, commands):
    for command in commands:
        stack.git(*command.split())
    stack.commit("Unpushed", {"unpushed.py": "u\n"})
    change = freeze(vault, stack.path)
    assert [file.path for file in change.files] == [*EVERYTHING, "unpushed.py"]
    assert change.whole


def test_commits_pushed_onto_the_lower_branch_are_still_reviewed(vault, stack):
    stack.git("push", "-u", "origin", "top:feature")
    assert "top.py" in files(vault, stack)


def test_a_tracked_branch_with_no_local_twin_is_reviewed_too_and_the_way_out_named(vault, stack):
    stack.git("branch", "--set-upstream-to", "origin/feature")
    stack.git("branch", "-D", "feature")
    change = freeze(vault, stack.path)
    assert [file.path for file in change.files] == EVERYTHING
    assert "--base origin/feature" in change.notes[0]


def test_a_lower_branch_that_was_merged_or_deleted_is_no_longer_the_base(vault, stack, remote):
    stack.git("branch", "--set-upstream-to", "feature")
    remote.git("merge", "--no-edit", "feature")
    stack.git("fetch", "origin")
    stack.git("rebase", "origin/main")
    assert list(files(vault, stack)) == ["top.py"]
    stack.git("branch", "-D", "feature")
    assert list(files(vault, stack)) == ["top.py"]


def test_tracking_the_local_default_branch_leaves_its_unpushed_commits_in(vault, stack):
    stack.git("switch", "main")
    stack.commit("Unpushed", {"unpushed.py": "u\n"})
    stack.git("switch", "-c", "fix", "--track", "main")
    stack.commit("Fix", {"fix.py": "f\n"})
    assert list(files(vault, stack)) == ["fix.py", "unpushed.py"]


def test_a_stale_local_base_does_not_bring_in_the_commits_of_others(vault, remote, tmp_path):
    copy = clone(remote, tmp_path / "copy")
    remote.commit("Somebody else's", {"theirs.py": "x\n"})
    copy.git("fetch")
    copy.git("switch", "-c", "mine", "origin/main")
    copy.write({"mine.py": "x\n"})
    assert list(files(vault, copy, base="main")) == ["mine.py"]
    copy.commit("Mine", {"mine.py": "y\n"})
    change = freeze(vault, copy.path, base="main")
    assert [file.path for file in change.files] == ["mine.py"]
    assert "main lacks 1 commit(s) of origin/main, which were not reviewed" in change.notes[0]

    # Once pushed there, the branch's own work must not drop out of its review.
    remote.git("pull", str(copy.path), "mine")
    copy.git("fetch")
    copy.commit("More", {"more.py": "x\n"})
    change = freeze(vault, copy.path, base="main")
    assert {file.path for file in change.files} == {"mine.py", "more.py", "theirs.py"}
    assert "which are reviewed too" in change.notes[0]
