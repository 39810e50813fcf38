"""After a complete review of a branch, seats get what is new, and the verdict holds for all."""

import pytest

from tests.flows.helpers import by_role, claim, found, paid, read, ruling, steps


def module(name, **bodies):
    """Eight functions of five lines each, blank ones included. The nth returns on line 5n + 3."""
    return "".join(
        f"def {name}{n}(x):\n    y = x + {n}\n    return {bodies.get(f'f{n}', 'y')}\n\n\n"
        for n in range(8)
    )


def on(number, text="It fails", severity="major"):
    return claim(text, 5 * number + 3, severity, "one.py")


class Branch:
    def __init__(self, repo, driver):
        self.repo, self.driver = repo, driver

    def review(self, *claims, status="confirmed", reason="It does.", fails="", **options):
        """The seats make these claims, but for the one that `fails`."""
        self.driver.asked = []
        self.driver.replies = by_role(
            review=lambda step: None if step.seat == fails else found(*claims),
            verify=ruling(status, reason) if status else None,
            collapse={"groups": []},
        )
        return self.driver.run("changeset", **{"seats": "a"} | options)

    def edit(self, name="two", **bodies):
        self.repo.write({f"{name}.py": module(name, **bodies or {"f7": "-y"})})

    def rebase(self, files):
        self.repo.git("switch", "main")
        self.repo.commit("Move on", files)
        self.repo.git("rebase", "main", "feature")

    def asked(self, role):
        return [step.prompt for step in self.driver.asked if step.role == role]


def start(repo, driver):
    repo.commit("Mean")
    repo.git("switch", "--create", "feature")
    repo.commit("Add", {f"{name}.py": module(name) for name in ("one", "two")})
    return Branch(repo, driver)


@pytest.fixture
def branch(repo, drive):
    return start(repo, drive({}, "ab", repo, retries=0))


def test_seats_get_the_edit_and_coverage_says_which_run_saw_the_rest(repo, drive, store):
    branch = start(repo, drive({}, "a", repo, store=store))
    first = branch.review()
    branch.edit()
    second = branch.review()
    [prompt] = branch.asked("review")
    assert "38+    return -y" in prompt
    assert "y = x + 3" not in prompt
    assert "one.py" in prompt
    assert (second.verdict, second.outcome["since"]) == ("APPROVED", first.run)
    assert [(row.state, row.runs) for row in second.coverage] == [("reviewed", (first.run,))] * 2

    branch.edit("one")
    third = branch.review()
    assert [row.runs for row in third.coverage] == [(first.run,), (first.run, second.run)]
    assert paid(branch.review()) == []


def test_an_amend_and_a_rebase_show_what_is_new_and_what_came_with_the_base(branch):
    first = branch.review()
    branch.edit()
    branch.repo.git("commit", "--all", "--amend", "--no-edit")
    branch.rebase({"helper.py": "limit = 0\n"})
    report = branch.review()
    [prompt] = branch.asked("review")
    assert report.outcome["since"] == first.run
    assert "+    return -y" in prompt
    assert "+limit = 0" in prompt
    assert [row.path for row in report.coverage] == ["one.py", "two.py"]


@pytest.mark.parametrize(
    "options",
    [{"no_cache": True}, {"seats": "a,b"}, {"intent": "Other"}, {"fail_on": "minor"}],
    ids=str,
)
def test_other_terms_mean_a_full_review(branch, options):
    branch.review()
    branch.edit()
    assert branch.review(**options).outcome["since"] is None
    assert "y = x + 3" in branch.asked("review")[0]


def test_other_guidance_means_a_full_review(branch):
    branch.review()
    branch.rebase({"AGENTS.md": "Never negate.\n"})
    branch.edit()
    assert branch.review().outcome["since"] is None


def test_a_file_that_was_left_out_is_not_taken_for_reviewed(branch):
    branch.review(exclude=["one.py"])
    branch.edit()
    assert branch.review().outcome["since"] is None


def test_a_larger_range_is_not_taken_for_reviewed(branch):
    branch.repo.commit("More", {"three.py": module("three")})
    branch.review(base="HEAD~1")
    branch.edit("three")
    assert branch.review().outcome["since"] is None


@pytest.mark.parametrize("quorum", [{}, {"quorum": 1}], ids=str)
def test_a_review_in_which_a_seat_failed_is_never_built_on(branch, quorum):
    branch.review(on(1), seats="a,b", fails="b", **quorum)
    branch.edit()
    assert branch.review(seats="a,b", **quorum).outcome["since"] is None


def test_a_second_look_that_failed_is_incomplete_and_its_edit_is_shown_again(branch):
    first = branch.review()
    branch.edit()
    failed = branch.review(fails="a")
    assert (failed.verdict, {row.state for row in failed.coverage}) == ("INCOMPLETE", {"failed"})
    branch.edit("one", f0="0")
    assert branch.review().outcome["since"] == first.run
    assert "+    return -y" in branch.asked("review")[0]


def test_open_findings_stand_for_nothing_while_their_code_does(branch):
    branch.review(on(1), on(5, "It is slow", "minor"))
    branch.edit()
    report = branch.review()
    assert (report.verdict, branch.asked("verify")) == ("REVISE", [])
    assert [(f.severity, f.history) for f in report.findings] == [
        ("major", "still_open"),
        ("minor", "still_open"),
    ]


@pytest.mark.parametrize(
    ("status", "verdict", "calls"),
    [("refuted", "APPROVED", 2), ("confirmed", "REVISE", 1), (None, "REVISE", 1)],
)
def test_an_edited_blocker_is_examined_and_a_minor_finding_is_not(branch, status, verdict, calls):
    branch.review(on(1), on(5, "It is slow", "minor"))
    branch.edit("one", f1="y or 1", f5="y or 5")
    report = branch.review(status=status)
    assert report.outcome["since"]
    assert (report.verdict, len(steps(report, "verify"))) == (verdict, calls)
    assert len(report.findings) == (0 if status == "refuted" else 1)


def test_a_mend_that_is_undone_brings_the_block_back(branch):
    branch.review(on(1))
    branch.edit("one", f1="y or 1")
    assert branch.review(status="refuted").verdict == "APPROVED"
    branch.edit("one", f1="y")
    assert branch.review(status="refuted").verdict == "REVISE"


def test_a_refuted_claim_is_shown_to_seats_and_costs_nothing_until_one_repeats_it(branch):
    branch.review(on(1), status="refuted", reason="No caller does that.")
    branch.edit("one", f7="-y")
    assert (branch.review().verdict, branch.asked("verify")) == ("APPROVED", [])
    assert "No caller does that." in branch.asked("review")[0]
    branch.edit()
    assert branch.review(on(1)).verdict == "REVISE"


@pytest.mark.parametrize(("name", "function"), [("one", "f1"), ("two", "f4")])
def test_a_refutation_lapses_with_its_code_or_the_guard_that_it_names(branch, name, function):
    branch.review(on(1), status="refuted", reason="two.py rules that out.")
    branch.edit(name, **{function: "None"})
    report = branch.review()
    assert (bool(report.outcome["since"]), report.verdict) == (True, "REVISE")


def test_a_dismissal_can_be_undone_after_a_second_look(branch):
    first = branch.review(on(1))
    branch.driver.dismiss(first, first.findings[0], "Meant so")
    branch.edit()
    second = branch.review()
    assert second.verdict == "APPROVED"
    branch.driver.dismiss(second, second.findings[0], None)
    branch.edit(f6="0")
    assert branch.review().verdict == "REVISE"


def test_a_lower_rating_lapses_with_the_guard_that_it_names(branch):
    lower = ruling("confirmed", "two.py makes it slight.", severity="minor")
    branch.driver.replies = by_role(review=found(on(1)), verify=lower)
    assert branch.driver.run("changeset", seats="a").verdict == "APPROVED"
    branch.edit("one", f7="-y")
    assert (branch.review().verdict, branch.asked("verify")) == ("APPROVED", [])
    branch.edit(f4="None")
    assert branch.review().verdict == "REVISE"


def test_a_mend_in_another_file_is_checked_again_when_that_file_is_edited(branch):
    def verify(step):
        return ruling("refuted" if "guard" in read(step, "two.py") else "confirmed")

    def review(*claims):
        branch.driver.replies = by_role(review=found(*claims), verify=verify)
        return branch.driver.run("changeset", seats="a").verdict

    assert review(on(1, "It fails unless two.py guards it")) == "REVISE"
    branch.edit(f4="guard(y)")
    assert review() == "APPROVED"
    branch.edit(f7="-y")
    assert review() == "REVISE"


def test_a_raised_limit_verifies_what_a_second_look_carries(branch):
    branch.review(on(1, "It leaks", "minor"), on(5, "A race", "minor"), max_verified=1)
    branch.edit()
    assert [finding.status for finding in branch.review().findings] == ["confirmed"] * 2


def test_another_branch_sheds_no_blocker_that_is_still_unverified(branch):
    assert branch.review(on(1), status=None).verdict == "REVISE"
    branch.repo.git("switch", "--create", "other")
    branch.edit()
    assert branch.review().verdict == "REVISE"
