"""Acting on a live page, beside other people and through outages."""

import pytest
from playwright.sync_api import expect

from moot_orchestrator.records import Pause
from tests.acceptance import test_diagnose
from tests.acceptance.conftest import harness
from tests.support.cluster import Cluster
from tests.support.mock_model import MockModel
from tests.support.pages import change, poll, review, sign_in, stored_run
from tests.support.reports import finding
from tests.support.server import Server

pytestmark = pytest.mark.browser

AGENT = """
def reply(step, prompt):
    while flag("hold") and step["seat"] == "b":
        time.sleep(0.1)
    if step["role"] == "review":
        return dict(findings=[claim("Divides by zero")])
    return dict(status="confirmed", reason="It does", groups=[])
"""


def test_a_run_is_followed_through_a_cancel_and_a_resume_and_dismissed_by_keyboard(moot, page):
    moot.script(AGENT, seats="ab")
    moot.flag("hold")
    with Server(moot) as server:
        run = moot("review", "--seats", "a,b", "--detach").out.strip()
        sign_in(page, server, "bob", f"/runs/{run}")
        states = page.locator("[data-label=state]")
        expect(states).to_have_text(["delivered", "working"])
        expect(page.get_by_role("button", name="Cancel run")).to_have_count(0)

        assert server.http.post(f"/runs/{run}/cancel", headers=server.auth("bob")).is_client_error
        server.http.post(f"/runs/{run}/cancel", headers=server.auth()).raise_for_status()
        poll(page)
        expect(page.locator("#result")).to_contain_text("cancelled")
        expect(states).to_have_text(["delivered", "stopped"])
        moot.flag("hold", False)
        assert moot("resume", run).code == 1
        expect(page.locator("#result")).to_have_text("REVISE")
        card = page.locator(".finding")
        expect(card.locator("tr.added.marked")).to_contain_text("total(prices) / len(prices)")
        expect(card.locator(".ruling")).to_contain_text("It does")

        card.get_by_text("Dismiss…").press("Enter")
        page.keyboard.press("Tab")
        page.keyboard.type("Never empty\n")
        expect(page.locator("#result")).to_have_text("APPROVED")
        expect(card).to_be_focused()
        expect(card).to_contain_text("bob dismissed it")
        page.get_by_role("button", name="Restore").click()
        expect(page.locator("#result")).to_have_text("REVISE")

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Your token")).to_be_visible()


def test_typing_outlasts_any_change_and_replaces_nobody_elses_dismissal(local, page):
    with Server(local) as server:
        run = stored_run(server, review([finding("a1"), finding("b2", line=9)]))

        def dismiss(name, reason, user="ann"):
            wish = {"finding": name, "reason": reason}
            server.api("POST", f"/runs/{run}/dismiss", user, json=wish).raise_for_status()

        def dismissed():
            found = server.api("GET", f"/runs/{run}/report").json()["findings"][0]
            return found["dismissed_by"], found["reason"]

        sign_in(page, server, "bob", f"/runs/{run}")
        card, alert = page.locator("#finding-a1"), page.get_by_role("alert")
        card.get_by_text("Dismiss…").click()
        reason = card.get_by_label("Why should it not block?")
        reason.fill(" ")
        reason.press("Enter")
        expect(alert).to_have_text("Say why the finding should not block.")
        reason.fill("Half a")
        dismiss("b2", "Intended")
        dismiss("a1", "Never empty")
        poll(page)
        expect(page.locator("#result")).to_have_text("APPROVED")
        expect(card.locator(".outdated")).to_contain_text("ann has dismissed this finding.")
        page.keyboard.type(" thought\n")
        expect(alert).to_contain_text("ann has dismissed this finding: Never empty")
        expect(reason).to_have_value("Half a thought")
        assert dismissed() == ("ann", "Never empty")

        # A page that has not seen the latest dismissal cannot lift it either.
        page.route(f"**/runs/{run}", lambda route: route.abort())
        poll(page)
        expect(page.locator("#away")).to_contain_text("The server does not answer.")
        dismiss("a1", "A better reason", "root")
        card.get_by_role("button", name="Restore").click()
        expect(alert).to_contain_text("root has dismissed")
        assert dismissed() == ("root", "A better reason")

        page.route("**/dismiss", lambda route: route.abort())
        reason.press("Enter")
        expect(alert).to_contain_text("The server does not answer.")


def test_an_answer_bears_a_name_and_a_late_one_is_refused_and_kept(local, page):
    test_diagnose.table(local, critique=test_diagnose.STUBBORN)
    with Server(local) as server:
        run = local.json("diagnose", test_diagnose.PROBLEM, "--rounds", "1").report["run"]
        sign_in(page, server, "root", f"/runs/{run}")
        expect(page.locator("#question")).to_contain_text(test_diagnose.PROBLEM)
        expect(page.locator(".speech")).to_have_count(4)
        words = page.get_by_label("Or in your own words")
        words.fill(" ")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("alert")).to_contain_text("That is no answer")

        words.fill("Half a thought")
        local("answer", run, "b")
        poll(page)
        expect(page.locator("#answered")).to_contain_text("ann answered: B")
        expect(page.locator(".answer")).to_contain_text("Cause RIGHT")
        expect(page.locator("tr.added").last).to_contain_text("max(len(prices), 1)")
        expect(page.locator(".outdated")).to_contain_text("ann has answered this question.")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("alert")).to_contain_text("ann has answered that question: B")
        expect(words).to_have_value("Half a thought")
        words.fill("")
        poll(page)
        expect(words).to_have_count(0)


def test_a_spent_budget_is_raised_on_the_page(local, page):
    def script(request):
        if "disprove the claim" in request.prompt:
            return {"status": "refuted", "reason": "Callers check"}
        return {"findings": [{"file": "app.py", "line": 6, "severity": "major", "claim": "Zero"}]}

    with MockModel(script) as mock:
        local.keys = mock.env("openai")
        with Server(local) as server:
            local("review", "--model", "openai:gpt-5.5", "--seats", "auditor", "--max-tokens", 100)
            sign_in(page, server, "ann", "/runs/last")
            expect(page.locator("#notice")).to_contain_text("tokens, and its limit is 100.")
            assert "--max" not in page.locator("main").text_content()
            limit = page.get_by_label("New limit")
            limit.fill("101")
            limit.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text("Give a limit above what is spent.")
            limit.fill("100000")
            limit.press("Enter")
            expect(page.locator("#result")).to_have_text("APPROVED")
            assert len(mock.requests) == 2

            page.goto(f"{server.url}/seats")
            expect(page.locator("#by-repository td")).to_contain_text(["repo", "$0.00"])


def test_an_outage_is_named_in_the_pages_own_words_and_the_pages_come_back(tmp_path, page):
    with (
        Cluster(tmp_path / "cluster") as cluster,
        harness(tmp_path, cluster) as moot,
        Server(moot) as server,
    ):
        run = stored_run(server, state="paused", pause=Pause(id="p", key="k", question="Go?"))
        sign_in(page, server, "ann", f"/runs/{run}")
        page.get_by_label("Your answer").fill("Yes")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("alert")).to_contain_text("No worker is taking work")
        change(server, run, state="cancelled", pause=None)

        cluster.start_worker(moot.config)
        page.goto(f"{server.url}/workers")
        expect(page.get_by_text("s ago")).to_be_visible()
        cluster.kill_redis()
        poll(page)
        expect(page.get_by_role("status")).to_contain_text("cannot use its store")
        expect(page.get_by_text("s ago")).to_be_hidden()
        page.goto(f"{server.url}/runs/{run}")
        expect(page.locator("main")).to_contain_text("cannot use its store")
        assert str(cluster.port) not in page.locator("main").inner_text()
        cluster.start_redis()
        expect(page.locator("#result")).to_contain_text("cancelled")

        cluster.kill_redis()
        page.reload()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Your token")).to_be_visible()
