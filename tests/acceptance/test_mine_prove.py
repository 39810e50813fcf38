"""`moot eval mine --prove`."""

import json

import pytest

from tests.support.repos import fingerprint

USE = "from limits import PAGE\n\n\ndef first_page(rows):\n    return rows[:{}]{}\n"
TEST = """\
import unittest
import paging

class Paging(unittest.TestCase):
    def test_broken_for_its_own_reason(self):
        self.fail()

    def test_twenty(self):
        self.assertEqual(len(paging.first_page(list(range(99)))), 20)
"""


def test_it_finds_the_cause_that_blame_misses_and_repeats_no_run(local):
    moot, repo = local, local.repo
    repo.commit("Page", {"limits.py": "PAGE = 20\n", "paging.py": USE.format("PAGE", "")})
    cause = repo.commit("Count from zero", {"limits.py": "PAGE = 19\n"})
    repo.commit("Explain", {"paging.py": USE.format("PAGE", "  # one page")})
    mended = {"paging.py": USE.format("PAGE + 1", "  # one page"), "test_paging.py": TEST}
    fix = repo.commit("Fix the short page", mended)
    repo.commit("Fix the total", {"limits.py": "PAGE = 19\nTOTAL = 1\n"})
    before = fingerprint(repo.path)

    done = moot("eval", "mine", "--prove", "-o", "-")
    [case] = [case for case in done.report["cases"] if case["defects"]]
    [defect] = case["defects"]
    assert (case["source"], case["head"], defect["fix"]) == ("proved", cause, fix)
    assert (defect["file"], defect["line"]) == ("limits.py", 1)
    assert defect["test"]["files"] == ["test_paging.py"]
    assert "test_twenty" in defect["test"]["command"]
    assert "19 != 20" in defect["test"]["output"]
    assert "twenty" not in defect["description"]
    assert "Left out 1 fix: it brings no test file" in done.err
    assert fingerprint(repo.path) == before

    again = moot("eval", "mine", "--prove", "-o", "-")
    assert (again.out, "Made" in done.err, "Made" in again.err) == (done.out, True, False)
    assert "fix's test" not in json.dumps(moot.json("runs").report)


@pytest.mark.parametrize("moot", ["cluster"], indirect=True)
def test_a_cluster_runs_the_configured_command_where_no_runner_is_known(moot):
    repo = moot.repo
    recipe = '[environment]\ntest = "sh tests/size.sh"\n'
    repo.commit("Size", {"moot.toml": recipe, "size.sh": "size=2\n"})
    cause = repo.commit("Grow", {"size.sh": "size=3\n"})
    test = '. ./size.sh; echo "$size"; [ "$size" = 2 ]\n'
    repo.commit("Shrink again", {"size.sh": "size=2\n", "tests/size.sh": test})
    [case, *_] = moot("eval", "mine", "--prove", "--limit", "1", "-o", "-").report["cases"]
    assert (case["head"], case["defects"][0]["test"]["output"]) == (cause, "3")


def test_an_indentation_is_a_fix_and_another_kind_of_failure_is_no_cause(local):
    total = "def total(rows):\n    n = 0\n    for row in rows:\n        n += row\n{}return n\n"
    test = "import unittest\nimport {0}\n\nclass T(unittest.TestCase):\n    def test(self):\n"
    test += "        self.assertEqual({0}.{1}, 20)\n"
    repo = local.repo
    repo.commit("Begin", {"sums.py": total.format(" " * 4), "limits.py": "def page(): return 20\n"})
    cause = repo.commit("Tidy", {"sums.py": total.format(" " * 8)})
    tested = {"test_sums.py": test.format("sums", "total([10, 10])")}
    repo.commit("Fix the total", {"sums.py": total.format(" " * 4)} | tested)
    repo.commit("Guard", {"limits.py": "def page(): return 20 // 0\n"})
    repo.commit("Shorten", {"limits.py": "def page(): return 19\n"})
    tested = {"test_limits.py": test.format("limits", "page()")}
    repo.commit("Fix the page", {"limits.py": "def page(): return 20\n"} | tested)

    done = local("eval", "mine", "--prove", "--no-blame", "-o", "-")
    assert [case["head"] for case in done.report["cases"] if case["defects"]] == [cause]
    assert "or in another way" in done.err
