"""The `.git` and the submodules of a tree that commands run in."""

import shutil

import pytest

from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Environment
from moot_worker.environments import history, submodules, trees
from tests.support import snapshots
from tests.support.repos import Repo, plant_programs

vault, repo = snapshots.vault, snapshots.repo
LOCAL = "-c", "protocol.file.allow=always"


def prepare(vault, repo, place, start, **known):
    """The snapshot, its environment, and a function that gives a tree with its `.git`."""
    snapshot = freeze(vault, repo.path, base=start).snapshot
    head = repo.git("rev-parse", "HEAD")
    environment = Environment(checkout=str(repo.path), base_commit=start, head_commit=head)
    environment = environment.but(**known)
    history.pack(vault, snapshot, environment, place / "packed")

    def opened(tree):
        folder = place / tree.id
        history.make(vault, snapshot, tree, place / "packed", place / "made")
        vault.checkout(tree.id, folder)
        trees.restore_links(folder, tree)
        (place / "made").rename(folder / ".git")
        return Repo(folder)

    return snapshot, environment, opened


def test_each_tree_has_its_own_history_and_nothing_else(vault, repo, tmp_path):
    old = repo.git("rev-parse", "HEAD:a.py")
    repo.git("tag", "-am", "One", "v1")
    (repo.path / "out").symlink_to("../outside")
    (repo.path / "in").symlink_to("a.py")
    base = repo.commit("Base", {"a.py": "a = 2\n", ".gitattributes": "* filter=x diff=x\n"})
    head = repo.commit("Head", {"a.py": "a = 3\n"})
    repo.git("tag", "v2")
    later = repo.commit("Later", {"b.py": ""})
    repo.git("tag", "-am", "Three", "v3")
    repo.git("reset", "--hard", head)
    ran = plant_programs(tmp_path, repo)
    snapshot, environment, opened = prepare(vault, repo, tmp_path, base)
    before, change = opened(vault.base(snapshot)), opened(vault.tree(snapshot))
    patch = "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a = 3\n+a = 4\n"
    patched = opened(vault.tree(snapshot).patched(patch))

    assert before.git("describe", "--tags", "--dirty") == f"v1-1-g{base[:7]}"
    assert before.git("for-each-ref", "--format=%(refname:short)") == "main\nv1"
    assert change.git("describe", "--tags", "--dirty", "--long") == f"v2-0-g{head[:7]}"
    assert change.git("rev-parse", "--is-shallow-repository") == "false"
    assert patched.git("log", "--format=%s") == "A patch\nHead\nBase\nStart"
    stored = change.git("cat-file", "--batch-all-objects", "--batch-check")
    assert old not in stored
    assert later not in stored
    patched.write({".moot-home/file": "", "a.py": "edited\n"})
    patched.git("stash")
    assert patched.git("status", "--porcelain") == ""
    assert (patched.path / "a.py").read_text() == "a = 4\n"
    patched.commit("More", {"c.py": ""})
    key = history.key(snapshot, environment)
    assert not ran.exists()
    repo.git("tag", "v1.1", base)
    assert history.key(snapshot, environment) != key


@pytest.mark.parametrize("known", [{"checkout": ""}, {"base_commit": "1" * 40}])
def test_without_the_base_commit_history_is_made_up(vault, repo, tmp_path, known):
    repo.write({"a.py": "a = 2\n"})
    snapshot, _, opened = prepare(vault, repo, tmp_path, repo.git("rev-parse", "HEAD"), **known)
    assert opened(vault.tree(snapshot)).git("log", "--format=%s") == "The change\nThe base"
    with pytest.raises(InputError, match="not a git object id"):
        history.key(snapshot, Environment(head_commit="--all"))


@pytest.mark.parametrize("option", ["--depth=2", "--filter=tree:0"])
def test_history_ends_where_the_clone_or_the_limit_does(vault, repo, tmp_path, monkeypatch, option):
    monkeypatch.setattr(history, "MAX_COMMITS", 1 if "filter" in option else 5)
    repo.git("config", "uploadpack.allowFilter", "true")
    base = [repo.commit(name, {"a.py": name}) for name in ("Second", "Third")][-1]
    snapshots.clone(repo, tmp_path / "clone", option).git("worktree", "add", tmp_path / "linked")
    shutil.rmtree(repo.path)
    linked = Repo(tmp_path / "linked")
    linked.write({"a.py": "edited"})
    snapshot, _, opened = prepare(vault, linked, tmp_path, base)
    assert opened(vault.tree(snapshot)).git("log", "--format=%s") == "The change\nThird\nSecond"


def test_only_an_initialised_submodule_is_written_and_as_recorded(vault, repo, tmp_path):
    inner, library = Repo(tmp_path / "inner"), Repo(tmp_path / "library")
    inner.commit("Start", {"deep.c": "deep"})
    library.git(*LOCAL, "submodule", "add", inner.path, "inner")
    (library.path / "out").symlink_to("../a.py")
    commit = library.commit("Start", {"lib.c": "recorded"})
    repo.git(*LOCAL, "submodule", "add", library.path, "lib")
    repo.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    private = Repo(repo.path / "private").commit("Start", {"key": "dummy"})
    repo.git("add", "private")
    repo.write({"lib/lib.c": "edited", "lib/.env": "dummy"})
    tree = vault.tree(freeze(vault, repo.path).snapshot)
    assert submodules.recorded(tree) == {"lib": commit, "private": private}

    folder = tmp_path / "written"
    refused = {"private": private, "../library": commit, str(library.path): commit, "lib": "1" * 40}
    for path, wanted in refused.items():
        assert not submodules.write(repo.path, path, wanted, folder)
    assert submodules.write(repo.path, "lib", commit, folder)
    names = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    assert names == {".gitmodules", "inner", "inner/deep.c", "lib.c", "out"}
    assert (folder / "lib.c").read_text() == "recorded"
    assert not (folder / "out").is_symlink()
