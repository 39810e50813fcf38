"""Pull requests on a real Gitea, gated by `moot serve`."""

import pytest

from tests.support.gitea import wait_for
from tests.support.mock_model import MockModel
from tests.support.webhooks import BUGGY, MENDED, gated

pytestmark = pytest.mark.gitea


def test_a_pull_request_goes_from_red_to_green(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        number = project.open(BUGGY)
        red = gate.status(number, "failure", "REVISE: 1 blocker")
        assert red["target_url"].startswith(f"{gate.server.url}/runs/")
        name = gate.report(red)["findings"][0]["id"]
        [comment] = gate.inline(number)
        assert (comment["path"], comment["position"]) == ("app.py", 6)

        project.say(number, f"/moot dismiss {name} Trust me", user="stranger")
        project.say(number, f"/moot dismiss {name} Do trust me", user="stranger")
        project.say(number, f"/moot dismiss {name} I said so", user="moot")
        project.say(number, f"/moot dismiss {name} no", user="author")
        gate.settle(number)
        assert project.status(project.head(number))["status"] == "failure"
        summary, *refusals = gate.posts(number)
        assert "`/moot dispute ID FACT`" in summary
        assert ["did not open the request" in text for text in refusals] == [True, True]
        [run] = gate.runs()
        assert (run["branch"], run["url"]) == ("change-1", f"{project.url}/pulls/{number}")

        project.say(number, f"/moot dismiss {name} Carts are never empty")
        gate.status(number, "success", "1 finding dismissed")
        assert gate.report(red)["findings"][0]["dismissed_by"] == "maintainer"
        project.say(number, "/moot restore", at=("app.py", 6))
        gate.status(number, "failure")
        project.say(number, f"/moot ask {name} Which input does that?")
        answer = gate.replies(number, 5)[4]
        assert "An empty cart reaches `mean([])`" in answer
        assert not any(markup in answer for markup in ("\n/merge", "@acme", "<b>"))

        project.say(number, "/moot review")
        wait_for(lambda: gate.status(number, "failure")["target_url"] != red["target_url"])
        project.push(number, BUGGY | {"notes.txt": "Means\n"}, force=True)
        gate.status(number, "failure")
        project.push(number, MENDED)
        gate.status(number, "success")
        gate.settle(number)
        assert (len(gate.posts(number)), len(gate.inline(number))) == (6, 1)
        assert "APPROVED" in gate.posts(number)[0]


def test_the_result_arrives_once_after_a_killed_server_and_a_forge_that_is_down(moot, gitea):
    moot.flag("hold-verify")
    with gated(moot, gitea) as gate:
        number = gate.project.open(BUGGY)
        pending = gate.status(number, "pending")
        wait_for(lambda: any(step["role"] == "verify" for step in gate.report(pending)["steps"]))
        gate.kill_server()
        gate.server.start()
        gate.settle(number)
        gitea.stop()
        try:
            moot.flag("hold-verify", on=False)
            wait_for(lambda: gate.report(pending)["state"] == "finished")
            wait_for(lambda: "is tried again" in gate.server.log.read_text())
        finally:
            gitea.start()
        steps = gate.report(gate.status(number, "failure"))["steps"]
        gate.settle(number)
        assert [step["attempts"] for step in steps if step["role"] == "review"] == [1]
        assert (len(gate.runs()), len(gate.posts(number)), len(gate.inline(number))) == (1, 1, 1)
        assert gate.states(gate.project.head(number)) == ["pending", "failure"]


def test_a_push_cancels_the_review_that_it_supersedes_and_keeps_its_results(local, gitea):
    local.flag("hold-verify")
    with gated(local, gitea) as gate:
        number = gate.project.open(BUGGY)
        first = gate.status(number, "pending")
        wait_for(lambda: any(step["role"] == "verify" for step in gate.report(first)["steps"]))
        gate.project.push(number, BUGGY)
        gate.status(number, "pending")
        local.flag("hold-verify", on=False)
        steps = gate.report(gate.status(number, "failure"))["steps"]
        assert gate.report(first)["state"] == "cancelled"
        assert [step["cached"] for step in steps if step["role"] == "review"] == [True]


def test_what_was_not_reviewed_is_never_green(local, gitea):
    with gated(local, gitea, 'outsiders = "wait"\ndaily_runs = 3\n') as gate:
        project = gate.project
        draft = project.open(MENDED, title="WIP: means")
        outside = project.open(MENDED | {"a.txt": "a\n"}, user="stranger")
        gate.status(draft, "pending", "it is a draft")
        gate.status(outside, "pending", "no write access")
        project.say(outside, "/moot review", user="stranger")
        gate.settle(outside)
        assert gate.runs() == []

        local.flag("broken")
        project.say(draft, "/moot review")
        gate.status(draft, "error", "INCOMPLETE")
        local.flag("broken", on=False)
        project.say(draft, "/moot review")
        gate.status(draft, "success")
        project.say(outside, "/moot review")
        gate.status(outside, "success")
        assert [run["environment"] is None for run in gate.runs()] == [True, False, False]

        project.push(outside, MENDED | {"a.txt": "b\n"})
        gate.status(outside, "pending", "no write access")
        project.push(draft, BUGGY)
        project.say(draft, "/moot review")
        gate.status(draft, "error", "budget")


def test_an_outsider_is_reviewed_as_untrusted_and_a_label_is_skipped(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        gate.status(project.open(BUGGY, user="stranger"), "failure")
        assert [run["environment"] for run in gate.runs()] == [None]

        number = project.open(MENDED, title="WIP: means")
        label = project.call("POST", "/labels", name="No-Review", color="#000000")
        project.call("POST", f"/issues/{number}/labels", labels=[label["id"]])
        project.call("PATCH", f"/pulls/{number}", title="Means")
        gate.status(number, "pending", "the label no-review")
        assert len(gate.runs()) == 1
        project.say(number, "/moot override It only moves a comment")
        gate.status(number, "success", "Overridden by maintainer")
        assert "It only moves a comment" in gate.posts(number)[0]


def test_a_repository_that_has_spent_its_daily_cost_waits(local, gitea):
    settings = """daily_cost = 0.2
        [agents.gpt]
        model = "openai:gpt-5.5"
        price = { input = 2500, output = 0 }"""
    with MockModel(lambda request: {"status": "confirmed", "reason": "It does"}) as verifier:
        local.keys = verifier.env("openai")
        with gated(local, gitea, settings) as gate:
            gate.status(gate.project.open(BUGGY), "failure")
            gate.status(gate.project.open(MENDED), "error", "budget")
    assert len(verifier.requests) == 1


@pytest.mark.parametrize("cap", ["", "daily_cost = 25"])
def test_only_a_daily_cost_that_the_user_set_needs_prices(local, gitea, cap):
    settings = f'{cap}\n[agents.gpt]\nmodel = "openai:unheard-of"'
    with MockModel(lambda request: {"status": "confirmed", "reason": "It does"}) as verifier:
        local.keys = verifier.env("openai")
        with gated(local, gitea, settings) as gate:
            status = ("pending", "held up") if cap else ("failure",)
            gate.status(gate.project.open(BUGGY), *status)
            if cap:
                wait_for(lambda: "No price is known for gpt" in gate.server.log.read_text())
    assert bool(verifier.requests) != bool(cap)


def test_a_status_follows_what_no_push_announces(local, gitea):
    with gated(local, gitea) as gate:
        project = gate.project
        first = project.open(BUGGY)
        buggy = project.head(first)
        head = project.push(first, BUGGY | {"notes.txt": "Means\n"})
        gate.status(first, "failure")

        # A second request ends in the same commit, and its diff leaves the defect out.
        project.call("POST", "/branches", new_branch_name="side", old_ref_name=buggy)
        second = project.call("POST", "/pulls", head="change-1", base="side", title="Notes")
        wait_for(lambda: gate.posts(second["number"]))
        gate.settle(second["number"])
        assert "success" not in gate.states(head)
        project.call("PATCH", f"/pulls/{first}", state="closed")
        gate.status(first, "success")
        project.call("PATCH", f"/pulls/{second['number']}", base="main")
        red = gate.status(first, "failure")

        report = gate.report(red)
        dismissal = {"finding": report["findings"][0]["id"], "reason": "From the dashboard"}
        refused = gate.server.api("POST", f"/runs/{report['run']}/dismiss", json=dismissal)
        assert (refused.status_code, "an administrator" in refused.text) == (409, True)
        gate.server.api("POST", f"/runs/{report['run']}/dismiss", "root", json=dismissal)
        gate.status(first, "success")


def test_only_signed_deliveries_for_listed_repositories_count(local, gitea):
    with gated(local, gitea) as gate:
        assert gate.deliver(1, secret="another").status_code == 401
        assert gate.deliver(1, forge="away").status_code == 404
        assert "not listed" in gate.deliver(1, repository="other/shop").json()["outcome"]
        assert gate.server.http.get("/hooks/home").status_code == 405
        assert gate.server.store.items("hook-inbox") == {}

        number = gate.project.open({"logo.png": "\0\0\0"})
        gate.status(number, "success", "checked 1 file, none for a model to read (binary file)")
        gate.project.say(number, "/moot dismiss")
        assert "The commands are" in gate.replies(number, 1)[0]
