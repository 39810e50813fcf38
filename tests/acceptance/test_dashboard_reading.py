"""What the pages show of real runs: removed code, proofs, questions and debates."""

import pytest
from playwright.sync_api import expect

from tests.acceptance import test_decide, test_panel, test_plan, test_proofs
from tests.support.cli import CHANGE
from tests.support.pages import fits, sign_in
from tests.support.server import Server

pytestmark = pytest.mark.browser


def test_removed_code_a_proof_a_question_and_a_file_that_nobody_read(local, page):
    local.repo.commit("Add", {"app.py": test_proofs.SOUND, "guard.py": "def check():\n    pass\n"})
    local.repo.git("checkout", "-b", "long" * 40)
    local.repo.write({**CHANGE, "left_out.py": "x = 1\n"})
    (local.repo.path / "guard.py").unlink()
    local.script(
        test_proofs.AGENT
        + """
    proving = reply
    def reply(step, prompt):
        if step["role"] == "review":
            return dict(findings=[claim("Divides by zero"), claim("Gone", 1, file="guard.py")])
        if step["role"] == "explain":
            return dict(answer="An empty cart.")
        if step["files"] == ["app.py"]:
            return proving(step, prompt)
        return dict(status="confirmed", reason="It is", groups=[])
    """
    )
    page.set_viewport_size({"width": 360, "height": 700})
    with Server(local) as server:
        report = local.json("review", "--seats", "a", "--exclude", "left_out.py").report
        run, proved = f"/runs/{report['run']}", report["findings"][0]["id"]
        assert local("ask", proved, "Which input?").code == 0
        sign_in(page, server, "ann", run)
        gone = page.locator(".finding", has_text="Gone")
        expect(gone.locator("header")).to_contain_text("removed code")
        expect(gone.locator("tr.removed.marked")).to_contain_text("def check():")
        gone.get_by_role("link", name="guard.py:1").click()
        expect(page.locator("table:has(+ .finding) tr").last).to_contain_text("def check():")
        assert fits(page)

        page.goto(f"{server.url}{run}/diff?path=left_out.py")
        expect(page.locator("#notice")).to_contain_text("This file was not reviewed")
        assert "0 findings" not in page.content()

        page.goto(f"{server.url}{run}?status=proved")
        page.locator(".finding").get_by_role("link", name=proved).click()
        for text in ("ZeroDivisionError", f"moot apply --finding {proved}", "len(prices) or 1"):
            expect(page.locator(".proof")).to_contain_text(text)
        expect(page.locator("#questions .card p")).to_have_text(
            ["ann asked: Which input?", "An empty cart."]
        )
        assert fits(page)
        page.get_by_role("link", name="asked").click()
        expect(page.locator(".lead")).to_contain_text(["Which input?", "An empty cart."])
        expect(page.locator("#about")).to_contain_text("Divides by zero")


def test_a_rejected_decision_leads_with_its_question_and_is_not_green(local, page):
    path = test_decide.debate(local)
    local.flag("reject")
    with Server(local) as server:
        local("decide", path, "--rounds", "1")
        sign_in(page, server, "ann", "/")
        expect(page.locator("#rows .pill.bad")).to_have_text("REJECT")
        page.get_by_role("link", name="Move to a larger office").click()
        expect(page.locator("#result .pill.bad")).to_have_text("REJECT")
        expect(page.locator(".lead")).to_contain_text(["The rent doubles.", "never answered"])
        expect(page.get_by_text("The cost was never answered.")).to_be_in_viewport()


def test_a_revised_plan_is_read_whole(local, page):
    test_plan.panel(local)
    with Server(local) as server:
        run = local.json("review", "PLAN.md").report["run"]
        sign_in(page, server, "ann", f"/runs/{run}")
        expect(page.locator(".document")).to_have_text([test_plan.PLAN, test_plan.REVISED])
        expect(page.locator("#revision")).to_contain_text(f"moot apply {run}")
        expect(page.locator("#result")).to_have_text("REVISE")
        expect(page.locator(".finding h3")).to_have_text(["Rows are lost"])


def test_the_file_of_a_panel_leads_with_the_whole_question_and_the_conclusion(local, page):
    test_panel.convene(local)
    topic, saved = f"{test_panel.TOPIC} {'It is a small town. ' * 9}Why?", local.folder / "p.html"
    local("panel", topic, "--format", "html", "--output", saved)
    page.goto(saved.as_uri())
    expect(page.locator(".lead")).to_contain_text([topic, "Close it in May."])
    expect(page.get_by_text("Close it in May.")).to_be_in_viewport()
