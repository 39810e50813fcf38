"""Findings from one review to the next: dismissed, still open, resolved."""

from tests.support.cli import CHANGE
from tests.support.repos import Repo

AGENT = """
    def reply(step, prompt):
        if step["role"] == "verify":
            return dict(status="confirmed", reason="It does.")
        if step["role"] == "collapse":
            ids = [c["id"] for c in step["claims"] if "zero" in c["claim"].lower()]
            return dict(groups=[ids])
        words = ["ZeroDivisionError when empty" if flag("reworded") else "Divides by zero"]
        words += ["Returns a float for cents"] * flag("second")
        lines = [n for n, text in enumerate(open("app.py"), 1) if "/ len" in text]
        return dict(findings=[claim(text, line) for line in lines for text in words])
"""


def statuses(done):
    return {finding["claim"]: finding["status"] for finding in done.report["findings"]}


def test_a_dismissal_holds_through_shifts_and_rewording_and_hides_nothing_else(moot):
    def review():
        return moot.json("review", "--seats", "a", "--no-cache", env={"MOOT_USER": "teammate"})

    moot.script(AGENT)
    moot.repo.git("checkout", "-b", "feature")
    moot.repo.commit("Add mean")
    first = moot.json("review", "--seats", "a")
    finding_id = first.report["findings"][0]["id"]
    assert moot("dismiss", finding_id).code == 2
    assert moot("dismiss", finding_id, "--reason", "Never empty").code == 0
    assert moot.json("show", "last").report["verdict"] == "APPROVED"

    moot.repo.write({"app.py": "import math\n" * 30 + CHANGE["app.py"]})
    moot.repo.git("commit", "--all", "--amend", "--no-edit")
    shifted = review()
    [finding] = shifted.report["findings"]
    assert (shifted.code, finding["id"], finding["line"]) == (0, finding_id, 36)
    assert (finding["status"], finding["reason"]) == ("dismissed", "Never empty")
    assert len(shifted.steps("verify")) == 1

    moot.flag("reworded")
    moot.flag("second")
    assert statuses(review()) == {
        "ZeroDivisionError when empty": "dismissed",
        "Returns a float for cents": "confirmed",
    }

    assert moot("dismiss", finding_id, "--undo").code == 0
    assert set(statuses(review()).values()) == {"confirmed"}


def test_last_is_this_repositorys_latest_run_if_it_has_one(moot):
    moot.script(AGENT)
    here = moot.json("review", "--seats", "a").report["run"]
    other = Repo(moot.folder / "other")
    other.commit("Another start", {"app.py": ""})
    other.write({"app.py": "x = 1\n"})
    assert moot.json("show", cwd=other.path).report["run"] == here
    there = moot.json("review", "--seats", "a", cwd=other.path).report["run"]
    watched = moot.json("watch")
    assert (watched.code, watched.report["run"]) == (1, here)
    assert moot.json("show", cwd=moot.folder).report["run"] == there
