"""Approve, merge, fix: `moot escapes` then lists the defect with its run."""

import json

import pytest

from tests.support.repos import Repo
from tests.support.server import Server

AGENT = """
    def reply(step, prompt):
        if step["role"] == "review":
            said = [("refuted.py", "major"), ("low.py", "minor"), ("dismissed.py", "major")]
            said = [(file, rank) for file, rank in said if file in step["files"]]
            return dict(findings=[claim("Off by one", 1, rank, file) for file, rank in said])
        wrong = "refuted.py" in step["files"]
        return dict(status="refuted" if wrong else "confirmed", reason="So it seems")
"""
PAGING = "SIZE = {}\n\n\ndef pages(count):\n    return -(-count // SIZE)\n"
TEST = """import unittest

import paging


class Paging(unittest.TestCase):
    def test_twenty_fit_one_page(self):
        self.assertEqual(paging.pages(20), 1)
"""


def begin(moot, files):
    moot.script(AGENT, top='default_seats = ["a"]')
    moot.repo = Repo(moot.folder / "shop")
    moot.repo.commit("Start", files)
    return moot.repo


def approved(moot, branch, files):
    """The working tree is reviewed, and then committed on its branch."""
    moot.repo.git("switch", "--quiet", "--create", branch, "main")
    moot.repo.write(files)
    report = moot.json("review").report
    for finding in report["findings"] if report["verdict"] == "REVISE" else ():
        moot("dismiss", finding["id"], "--reason", "It is meant")
    moot.repo.commit("Work", {})
    return report["run"]


def squashed(repo, branch):
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--squash", branch)
    return repo.commit(f"Merge {branch}", {})


def test_an_approval_is_found_after_a_squash_and_a_prune_by_the_fixs_test(local):
    repo = begin(local, {"paging.py": PAGING.format(20)})
    assert "approved no change" in local("escapes").out
    run = approved(local, "size", {"paging.py": PAGING.format(19)})
    approved(local, "sound", {"other.py": "NAME = 'shop'\n"})
    squashed(repo, "sound")
    cause = squashed(repo, "size")
    fix = repo.commit("Fix paging", {"paging.py": PAGING.format(20), "test_paging.py": TEST})
    local("prune", "--days", "0")

    found = local.json("escapes", "--cases", local.folder / "cases.json").report
    [escape] = found["escapes"]
    assert {"cause": cause, "run": run, "fix": fix, "why": "unclaimed"}.items() <= escape.items()
    assert (escape["source"], "test_paging" in escape["test"]) == ("proved", True)
    assert (found["share"]["count"], found["share"]["total"]) == (1, 2)
    assert [
        case["head"] for case in json.loads((local.folder / "cases.json").read_text())["cases"]
    ] == [cause]


@pytest.mark.parametrize("moot", ["cluster"], indirect=True)
def test_it_says_what_went_wrong_and_blames_no_approval_for_a_later_line(moot):
    names = ("refuted", "low", "dismissed", "skipped", "later")
    files = {f"{name}.py": f"{name} = 0\n" for name in names}
    repo = begin(moot, files | {"moot.toml": '[review]\nexclude = ["skipped.py"]\n'})
    with Server(moot) as server:
        expected = {}
        for name in names:
            work = {f"{name}.py": f"{name} = 1\n", f"{name}_use.py": f"import {name}\n"}
            run = approved(moot, name, work)
            if name == "later":
                repo.commit("Unreviewed", {"later.py": "later = 2\n"})
            cause = squashed(repo, name)
            repo.commit(f"Fix {name}\n\nFixes: {cause}", {f"{name}.py": f"{name} = 0\n"})
            expected[cause] = run, name.replace("low", "rated_low")
        del expected[cause]
        found = moot.json("escapes").report["escapes"]
        assert {escape["cause"]: (escape["run"], escape["why"]) for escape in found} == expected
        page = server.http.get("/escapes", headers=server.auth()).text
        assert all(text in page for text in ("4 of 5 approved changes", "dismissed by ann"))


def test_a_branchs_commit_escapes_after_a_rebase_unless_the_review_also_held_its_fix(local):
    repo = begin(local, {"a.py": "A = 1\nB = 1\nC = 1\n"})
    repo.git("switch", "--quiet", "--create", "work")
    repo.commit("Raise A and B", {"a.py": "A = 2\nB = 2\nC = 1\n"})
    repo.commit("Raise B", {"a.py": "A = 2\nB = 3\nC = 1\n"})
    caught = repo.commit("Raise C", {"c.py": "C = 2\n"})
    repo.commit(f"Mend C\n\nFixes: {caught}", {"c.py": "C = 3\n"})
    run = local.json("review").report["run"]
    assert local.json("escapes").report["escapes"] == []

    repo.git("switch", "--quiet", "main")
    repo.commit("Move on", {"notes.txt": "More\n"})
    repo.git("cherry-pick", "main..work")
    cause = repo.git("rev-parse", "HEAD~3")
    repo.commit(f"Mend A\n\nFixes: {cause}", {"a.py": "A = 1\nB = 3\nC = 1\n"})
    assert [(e["cause"], e["run"]) for e in local.json("escapes").report["escapes"]] == [
        (cause, run)
    ]
