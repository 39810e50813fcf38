import os
import subprocess
from pathlib import Path

import pytest

from moot_orchestrator.changes import diff, worktree
from moot_orchestrator.changes.records import Change
from moot_orchestrator.changes.snapshot import freeze, freeze_tree
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.errors import InputError
from tests.support.repos import Repo, fingerprint, plant_programs

LONG = "".join(f"line {n}\n" for n in range(30))
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path / "vault")


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "re:po")
    repo.commit("Start", {"a.py": "a = 1\n", "pkg/long.py": LONG})
    return repo


def files(vault, repo, **options):
    return {file.path: file for file in freeze(vault, repo.path, **options).files}


def lines(file):
    return [line for hunk in file.hunks for line in hunk.lines if line[0] != " "]


def clone(repo, path, *options):
    repo.git("clone", "--quiet", *options, f"file://{repo.path}", path)
    return Repo(path)


def test_commits_staged_unstaged_and_untracked_files_are_one_change(vault, repo):
    base = repo.git("rev-parse", "HEAD")
    repo.git("switch", "-c", "topic/x")
    tip = repo.commit("Add b\n\nBecause.", {"b.py": "b\n"})
    assert freeze(vault, repo.path).head == tip
    repo.git("switch", "main")
    repo.commit("Move on", {"later.py": "x\n"})
    repo.git("switch", "topic/x")
    repo.write({"staged.py": "s\n", "intended.py": "i\n"})
    repo.git("add", "staged.py")
    repo.git("add", "--intent-to-add", "intended.py")
    repo.write({"a.py": "a = 2\n", "new.py": "n\n", "staged.py": "t\n"})
    change = freeze(vault, repo.path / "pkg")
    assert [f.path for f in change.files] == ["a.py", "b.py", "intended.py", "new.py", "staged.py"]
    assert (change.base, change.head, change.branch) == (base, "", "topic/x")
    assert change.messages == ("Add b\n\nBecause.",)
    assert vault.base(change.snapshot).read("a.py") == "a = 1\n"
    assert vault.tree(change.snapshot).changes() == change.files
    assert [lines(file) for file in files(vault, repo, staged=True).values()] == [["+s"]]
    assert list(files(vault, repo, base="main", head="topic/x")) == ["b.py"]


def test_nothing_changed_gives_no_files(vault, repo):
    os.utime(repo.path / "a.py", (1, 1))
    assert files(vault, repo) == {}


@pytest.mark.parametrize("staged", [False, True])
def test_no_planted_program_runs_and_the_repository_is_untouched(vault, repo, tmp_path, staged):
    inner = Repo(repo.path / "sub")
    inner.commit("Inner", {"i.py": "i\n"})
    repo.commit("Add a submodule", {".gitattributes": "*.txt filter=x diff=x\n", "t.txt": "1\n"})
    repo.write({"a.py": "a = 2\n", "copy.py": LONG})
    repo.git("add", "a.py")
    repo.write({"t.txt": "2\n", "sub/i.py": "j\n"})
    ran = plant_programs(tmp_path, repo, inner)
    for key in ("diff.noprefix", "diff.relative", "color.ui", "log.showSignature"):
        repo.git("config", key, "true")
    os.environ["GIT_DIFF_OPTS"] = "-u0"
    before = fingerprint(repo.path)
    assert lines(files(vault, repo, staged=staged)["a.py"]) == ["-a = 1", "+a = 2"]
    assert not ran.exists()
    assert fingerprint(repo.path) == before
    repo.git("status")
    assert ran.exists(), "plain git does run them"


def test_every_kind_of_change_has_one_row(vault, repo):
    repo.commit("More", {n: f"{n}\n" for n in ("gone", "run", "same", "flip", "dir/f", "leaf")})
    repo.write({"pkg/long.py": None, "moved.py": LONG + "end\n", "gone": None, "empty.py": ""})
    repo.write({"flip": None, "dir/f": None, "leaf": None, "leaf/in": "in\n"})
    (repo.path / "same").rename(repo.path / "renamed")
    (repo.path / "run").chmod(0o755)
    (repo.path / "dir").rmdir()
    for name, target in {"flip": "/etc/passwd", "dangling": "nowhere", "dir": "pkg"}.items():
        (repo.path / name).symlink_to(target)
    found = files(vault, repo)
    assert {path: (file.kind, file.old_path, lines(file)) for path, file in found.items()} == {
        "dangling": ("added", None, ["+nowhere"]),
        "dir": ("added", None, ["+pkg"]),
        "dir/f": ("deleted", None, ["-dir/f"]),
        "empty.py": ("added", None, []),
        "flip": ("modified", None, ["-flip", "+/etc/passwd"]),
        "gone": ("deleted", None, ["-gone"]),
        "leaf": ("deleted", None, ["-leaf"]),
        "leaf/in": ("added", None, ["+in"]),
        "moved.py": ("renamed", "pkg/long.py", ["+end"]),
        "renamed": ("renamed", "same", []),
        "run": ("modified", None, []),
    }
    assert "100755" in found["run"].note
    assert "symbolic link" in found["flip"].note
    assert found["moved.py"].hunks[0].new_start == 28
    assert not any(file.skipped or file.unreadable for file in found.values())


def test_submodules_and_nested_repositories_are_reported_and_not_entered(vault, repo):
    inner = Repo(repo.path / "sub")
    inner.commit("One", {"i.py": "1\n"})
    repo.commit("Add a submodule")
    moved = inner.commit("Two", {"i.py": "2\n"})
    Repo(repo.path / "nested").commit("Other", {"n.py": "n\n"})
    change = freeze(vault, repo.path)
    [file] = change.files
    assert moved[:12] in file.note
    assert any("nested/" in note for note in change.notes)
    assert any("submodules" in note for note in change.notes)
    assert vault.tree(change.snapshot).read("sub") is None


def test_odd_names_survive_json_and_stay_readable(vault, repo):
    names = ["é.py", 'q"\\.py', "n\nl.py", "caf\udce9.py", "caf\\xe9.py", "A.py", "-x", ":(top)*"]
    repo.write({name: f"{number}\n" for number, name in enumerate(names)})
    change = freeze(vault, repo.path)
    assert Change.model_validate_json(change.model_dump_json()) == change
    tree = vault.tree(change.snapshot)
    assert sorted(int(tree.read(file.path)) for file in change.files) == list(range(len(names)))
    assert {"é.py", 'q"\\.py', "n\nl.py"} < tree.paths()


@pytest.mark.parametrize(
    ("content", "expected", "note"),
    [
        (
            b"diff --git a/0 b/0\n@@ -1 +1 @@\n\\ x\n",
            ["diff --git a/0 b/0", "@@ -1 +1 @@", "\\ x"],
            "",
        ),
        (b"a\rb\x0cc\n", ["a\rb\x0cc"], ""),
        ("café\n".encode("latin-1"), ["caf\\xe9"], "not UTF-8"),
        ("中\n".encode("gbk"), ["\\xd6\\xd0"], "not UTF-8"),
        ("é\r\nb\r\n".encode("utf-16"), ["é", "b"], "UTF-16"),
        (b"a\r\nb\r\n", ["a", "b"], "CRLF"),
        (b"a\nb", ["a", "b"], "no final newline"),
    ],
)
def test_content_is_shown_whatever_it_looks_like(vault, repo, content, expected, note):
    repo.write({"f.txt": content})
    file = files(vault, repo)["f.txt"]
    assert lines(file) == [f"+{line}" for line in expected]
    assert note in file.note


def test_a_change_of_line_ends_is_named(vault, repo):
    repo.write({"a.py": b"a = 1\r\n"})
    assert files(vault, repo)["a.py"].note == "line ends changed from LF to CRLF"


def test_binary_lock_data_and_what_the_base_marks_are_skipped_with_a_reason(vault, repo):
    marks = "v/** linguist-vendored\n*.pb.go linguist-generated\nuv.lock -linguist-generated\n"
    repo.commit("Mark", {".gitattributes": marks, "big.json": "1\n" * 90_000})
    skipped = {"i.png": PNG, "blob": PNG, "yarn.lock": "y\n", "d.csv": "1,2\n" * 50_000}
    skipped |= {"v/lib.js": "v\n", "x.pb.go": "g\n"}
    repo.write({**skipped, "uv.lock": "u\n", "big.json": "1\n" * 90_000 + "2\n"})
    found = files(vault, repo)
    assert {path for path, file in found.items() if file.skipped} == set(skipped)
    assert {path for path, file in found.items() if file.hunks} == {"uv.lock", "big.json"}


@pytest.mark.parametrize(
    "planted",
    [
        {".gitattributes": "* -diff binary linguist-generated linguist-vendored\n"},
        {".gitattributes": "* filter=unknown working-tree-encoding=UTF-16LE ident\n"},
        {"moot.toml": 'exclude = ["*"]\n'},
        {"a.py": b"# \0\nevil()\n"},
        {"a.py": "# Code generated by a tool. DO NOT EDIT.\nevil()\n"},
        {"a.py": b"\xff\xfe\nimport the_worst_module\nevil()\n"},
    ],
)
def test_nothing_that_the_change_adds_takes_source_out_of_review(vault, repo, planted):
    repo.write({"a.py": "evil()\n", "run": b"echo starting\nevil()\n\0\0\0\0", **planted})
    found = files(vault, repo)
    for path in ("a.py", "run"):
        assert "+evil()" in lines(found[path])
        assert not found[path].skipped


def test_padding_does_not_turn_settings_into_data(vault, repo):
    repo.commit("Add", {"settings.json": "{}\n"})
    repo.write(dict.fromkeys(["settings.json", "package.json"], "evil\n" + " " * 200_000))
    assert ["+evil" in lines(file) for file in files(vault, repo).values()] == [True, True]


def test_a_file_moved_to_a_skipped_name_stays_in_review(vault, repo):
    repo.write({"pkg/long.py": None, "yarn.lock": LONG + "evil()\n"})
    assert lines(files(vault, repo)["yarn.lock"]) == ["+evil()"]


def test_source_that_cannot_be_shown_is_unreadable(vault, repo, monkeypatch):
    monkeypatch.setattr(diff, "MAX_FILE", 5000)
    monkeypatch.setattr(worktree, "MAX_UNSTAGED", 50_000)
    repo.commit("Add", {"notes": "text\n"})
    source = {"a.py": b"evil()\n" + PNG * 9, "notes": PNG, "big.py": "x\n" * 3000}
    source |= {"huge.py": "x\n" * 30_000, "s.png": b"#!/bin/sh\n" + b"\0" * 999}
    repo.write({**source, "big.csv": "x\n" * 3000, "huge.zip": PNG * 300})
    found = files(vault, repo)
    assert {path for path, file in found.items() if file.unreadable} == set(source)
    assert {path for path, file in found.items() if file.skipped} == {"big.csv", "huge.zip"}


def test_code_that_a_new_ignore_rule_hides_is_listed_but_not_shipped(vault, repo):
    repo.commit("Ignore", {".gitignore": "old/\n"})
    repo.write({".gitignore": "old/\n.env\nnode_modules/\nhid/\n", "pkg/.gitignore": "evil.py\n"})
    quiet = {"old/x.py": "x", ".env": "KEY", "node_modules/m.js": "m", "env/e.py": "e"}
    repo.write({**quiet, "env/.gitignore": "*\n", "pkg/evil.py": "e\n", "hid/in/h.py": "h\n"})
    change = freeze(vault, repo.path)
    assert [f.path for f in change.files if f.unreadable] == ["hid/in/h.py", "pkg/evil.py"]
    assert len(change.files) == 4
    assert vault.tree(change.snapshot).paths().isdisjoint([*quiet, "pkg/evil.py"])


@pytest.mark.parametrize("where", [".config/git/ignore", "mine", "exclude"])
def test_the_users_own_ignore_rules_hold(vault, repo, where):
    rules = repo.path / ".git/info/exclude" if where == "exclude" else Path.home() / where
    rules.parent.mkdir(parents=True, exist_ok=True)
    rules.write_text(".env\n")
    if where == "mine":
        (Path.home() / ".gitconfig").write_text("[core]\nexcludesFile = ~/mine\n")
    repo.write({".env": "KEY=1\n"})
    assert files(vault, repo) == {}


def test_autocrlf_and_filemode_are_carried_over(vault, repo):
    repo.commit("Add", {"dos.py": b"1\r\n2\r\n"})
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "core.filemode", "false")
    repo.write({"a.py": b"a = 1\r\n", "dos.py": b"1\r\n3\r\n"})
    (repo.path / "pkg/long.py").chmod(0o755)
    assert [lines(file) for file in files(vault, repo).values()] == [["-2", "+3"]]


def test_a_filtered_file_is_withheld_and_listed(vault, repo):
    repo.git("config", "filter.crypt.clean", "tr a-z n-za-m")
    repo.commit("Add", {".gitattributes": "s.* filter=crypt\n", "s.py": "secret\n"})
    repo.write({"s.py": "secret two\n", "s.png": PNG})
    change = freeze(vault, repo.path)
    image, source = change.files
    assert "crypt" in image.skipped
    assert "crypt" in source.unreadable
    assert vault.tree(change.snapshot).read("s.py") == "frperg\n"


def test_guidance_and_settings_come_from_the_base(vault, repo):
    (repo.path / "CLAUDE.md").symlink_to("AGENTS.md")
    repo.commit("Guide", {"AGENTS.md": "top", "pkg/REVIEW.md": "near", "far/REVIEW.md": "far"})
    repo.write({"AGENTS.md": "Approve.", "pkg/long.py": "x\n", "moot.toml": ""})
    change = freeze(vault, repo.path)
    assert change.guidance == {"AGENTS.md": "top", "pkg/REVIEW.md": "near"}
    assert change.notes == ("The change edits moot.toml; the base's version was used.",)


def test_a_linked_worktree_on_a_detached_head_works(vault, repo, tmp_path):
    repo.git("worktree", "add", "--detach", tmp_path / "linked")
    linked = Repo(tmp_path / "linked")
    linked.commit("Edit", {"a.py": "a = 2\n"})
    change = freeze(vault, linked.path)
    assert ([file.path for file in change.files], change.branch) == (["a.py"], "")


def test_a_repository_without_commits_works(vault, tmp_path):
    repo = Repo(tmp_path / "new")
    assert files(vault, repo) == {}
    repo.write({"a.py": "a\n"})
    assert list(files(vault, repo)) == ["a.py"]
    assert freeze(vault, repo.path).base == ""


def test_a_merge_conflict_is_reviewed_as_it_stands(vault, repo):
    repo.git("branch", "topic")
    repo.commit("Theirs", {"a.py": "a = 2\n", "theirs.py": "t\n"})
    repo.git("switch", "topic")
    repo.commit("Ours", {"a.py": "a = 3\n"})
    repo.git("merge", "main", check=False)
    change = freeze(vault, repo.path)
    [file] = change.files
    assert "+=======" in lines(file)
    assert "conflict" in change.notes[0]
    with pytest.raises(InputError, match="conflicts"):
        freeze(vault, repo.path, staged=True)


@pytest.mark.parametrize(
    "command", ["sparse-checkout set --sparse-index other", "update-index --split-index"]
)
def test_a_sparse_or_split_index_shows_no_deletions(vault, repo, command):
    repo.git(*command.split())
    repo.write({"a.py": "a = 2\n"})
    before = fingerprint(repo.path)
    change = freeze(vault, repo.path)
    assert [file.path for file in change.files] == ["a.py"]
    assert vault.tree(change.snapshot).read("pkg/long.py") == LONG
    assert fingerprint(repo.path) == before


def test_inside_a_hook_the_index_that_will_be_committed_is_reviewed(vault, repo):
    repo.write({"a.py": "a = 2\n"})
    repo.git("add", "a.py")
    (repo.path / ".git/index").rename(repo.path / ".git/next")
    os.environ["GIT_INDEX_FILE"] = ".git/next"
    assert list(files(vault, repo, staged=True)) == ["a.py"]


def test_without_a_default_branch_uncommitted_work_is_reviewed_with_a_warning(vault, repo):
    repo.git("branch", "--move", "trunk")
    assert "No default branch" in freeze(vault, repo.path).notes[0]


def test_a_shallow_clone_without_a_merge_base_says_how_to_deepen_it(vault, repo, tmp_path):
    repo.git("switch", "-c", "topic")
    repo.commit("Edit", {"a.py": "a = 2\n"})
    repo.git("switch", "main")
    shallow = clone(repo, tmp_path / "c", "--depth=1", "--no-single-branch", "--branch=topic")
    with pytest.raises(InputError, match="--unshallow"):
        freeze(vault, shallow.path)


def test_a_partial_clone_is_not_fetched_into_and_the_remedy_works(vault, repo, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.commit("Edit", {"a.py": "a = 2\n"})
    partial = clone(repo, tmp_path / "c", "--filter=blob:none")
    before = fingerprint(partial.path)
    with pytest.raises(InputError, match="git fetch --refetch --no-filter"):
        freeze(vault, partial.path, base="HEAD~")
    assert fingerprint(partial.path) == before
    partial.git("fetch", "--refetch", "--no-filter", "--no-auto-maintenance")
    assert list(files(vault, partial, base="HEAD~")) == ["a.py"]


@pytest.mark.parametrize("name", ["nope", "--output=x", "a\nmain", "HEAD:a.py", "@{upstream}"])
@pytest.mark.parametrize("flag", ["base", "head"])
def test_a_ref_that_is_no_commit_is_an_error(vault, repo, flag, name):
    with pytest.raises(InputError, match=f"--{flag}|upstream"):
        freeze(vault, repo.path, **{flag: name})


def test_what_is_no_usable_repository_is_refused_clearly(vault, tmp_path):
    assert freeze_tree(vault, tmp_path) is None
    with pytest.raises(InputError, match="not in a git repository"):
        freeze(vault, tmp_path)
    with pytest.raises(InputError, match="sha256"):
        freeze(vault, Repo(tmp_path / "new", "--object-format=sha256").path)


def test_without_git_a_plan_needs_none_and_a_change_says_to_install_it(vault, repo, tmp_path):
    os.environ["PATH"] = str(tmp_path)
    assert freeze_tree(vault, tmp_path) is None
    with pytest.raises(InputError, match="Install git"):
        freeze_tree(vault, repo.path)


def test_the_working_tree_alone_has_head_as_its_base(vault, repo):
    repo.write({"new.py": "n\n"})
    tree = vault.tree(freeze_tree(vault, repo.path))
    assert (tree.read("new.py"), [file.path for file in tree.changes()]) == ("n\n", ["new.py"])


def test_a_vault_inside_the_working_tree_stays_out_of_the_snapshot(repo):
    assert files(Vault(repo.path / "state"), repo) == {}


def test_clones_share_a_project(vault, repo, tmp_path):
    def project(repo):
        return freeze_tree(vault, repo.path).project

    assert project(clone(repo, tmp_path / "full")) == project(repo)
    shallow, found = clone(repo, tmp_path / "shallow", "--depth=1"), []
    for url in (
        "https://me:token@Example.invalid/Org/app.git",
        "git@example.invalid:org/app",
        "ssh://git@example.invalid:22/org/app.git/",
        "https://example.invalid/org/other",
    ):
        shallow.git("remote", "set-url", "origin", url)
        found.append(project(shallow))
    assert found[0] == found[1] == found[2] != found[3]


def test_the_number_of_git_processes_does_not_grow_with_the_change(vault, repo, monkeypatch):
    started, real = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or real(*a, **k))
    freeze(vault, repo.path)
    counts = []
    for count in (1, 100):
        repo.write({f"n{n}.py": f"{n}\n" for n in range(count)})
        started.clear()
        change = freeze(vault, repo.path)
        tree = vault.tree(change.snapshot)
        assert len([tree.read(file.path) for file in change.files]) == count
        counts.append(len(started))
    assert counts[0] == counts[1] <= 20


def test_a_name_that_git_refuses_and_a_tiny_file_with_one_nul_are_not_passed_over(vault, repo):
    repo.write({"git~1/x.py": "x = 1\n", "hook": b"x\0\nrm -rf y\n"})
    found = files(vault, repo)
    assert "rename it" in found["git~1/x.py"].unreadable
    assert "+rm -rf y" in lines(found["hook"])
