"""The pages about many runs, and those of a debate that is going on."""

import contextlib
import fcntl

import pytest
from playwright.sync_api import expect

from moot_orchestrator.records import Pause
from moot_orchestrator.results import Result
from tests.acceptance import test_diagnose, test_panel, test_plan
from tests.support.pages import change, check_access, fits, poll, sign_in, stored_run
from tests.support.server import Server

pytestmark = pytest.mark.browser


def test_a_title_keeps_its_room_at_every_width(local, page):
    names = {"repository": f"acme/{'shop' * 25}", "branch": "topic" * 30, "user": "gitea:" * 12}
    with Server(local) as server:
        stored_run(server, title="Review of the paging of orders", **names)
        sign_in(page, server, "ann", "/")
        for width in (360, 700, 820, 900, 1060, 1280):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.locator("#rows td").nth(1).bounding_box()["width"] > 200, width
            assert fits(page), width
            assert page.evaluate("runs.scrollWidth <= runs.clientWidth"), width


def test_parts_of_names_match_and_each_branch_has_its_own_history(moot, page):
    with Server(moot) as server:
        shop, upper = stored_run(server), stored_run(server, branch="Deps", user="Joanna")
        admin = stored_run(server, project="shop-admin")

        def listed(path=""):
            if path:
                page.goto(server.url + path)
            return {row.get_attribute("id")[4:] for row in page.locator("tbody tr").all()}

        sign_in(page, server, "ann", "/")
        assert listed("/?repository=ADM") == {admin}
        assert listed("/?user=joan") == {upper}
        assert listed("/?branch=adm") == set()
        assert listed("/?branch=ep&repository=acme/shop") == {shop, upper, admin}
        page.get_by_role("link", name="acme/shop", exact=True).first.click()
        assert listed() == {shop, upper}
        assert listed("/history?repository=ACME/shop&branch=deps") == {shop}
        page.get_by_role("link", name="Every run on this branch").click()
        assert listed() == {shop}
        assert listed("/history?branch=deps") == {shop, admin}
        expect(page.locator("h2")).to_have_text(["acme/shop-admin", "acme/shop"])


def test_seats_follows_the_runs_and_keeps_credit_after_a_revision_is_applied(local, page):
    test_plan.panel(local)
    with Server(local) as server:
        sign_in(page, server, "ann", "/seats")
        run = local.json("review", "PLAN.md").report["run"]
        before = local.json("stats").report["seats"]
        assert local("apply", run).code == 0
        assert local.json("stats").report["seats"] == before
        assert sum(seat["alone"] + seat["shared"] for seat in before)
        rows = page.locator("#scores tbody tr")
        expect(rows).to_have_count(len(before))
        for seat, row in zip(before, rows.all(), strict=True):
            cells = row.locator(".number").all_inner_texts()
            assert cells[:2] == [str(seat["alone"]), str(seat["shared"])]
        check_access(page)
        for path in ("/workers", "/escapes", f"/runs/{run}", "/runs/missing"):
            page.goto(server.url + path)
            check_access(page)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Your token")).to_be_visible()
        check_access(page)


@contextlib.contextmanager
def running(server, flow, outcome):
    """A run counts as interrupted unless a process holds its lock."""
    run = stored_run(server, Result(outcome=outcome), flow=flow)
    with (server.state / "locks" / run).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        change(server, run, state="running", ended=None)
        yield run


def stays(page, text, update):
    """Whether what is being read is in the same place, with the same words, after the update."""
    read = page.get_by_text(text).last.element_handle()
    read.evaluate("mark => scrollBy(0, mark.getBoundingClientRect().top - innerHeight * 0.3)")
    was = read.bounding_box()["y"], read.inner_text()
    update()
    page.wait_for_timeout(1100)  # The server shares a running run's page for a second.
    poll(page)
    return (pytest.approx(was[0], abs=1), was[1]) == (read.bounding_box()["y"], read.inner_text())


def test_a_diagnosis_stays_still_and_says_whether_it_debates_or_waits(local, page):
    test_diagnose.table(local, critique=test_diagnose.STUBBORN)
    whole = local.json("diagnose", test_diagnose.PROBLEM, "--rounds", "2").report["outcome"]
    first = {part: whole[part][:2] for part in ("proposals", "opinions")}
    pause = Pause(id="p", key="k", question="Which?")
    page.set_viewport_size({"width": 1280, "height": 400})
    with Server(local) as server, running(server, "diagnose", first) as run:
        sign_in(page, server, "ann", f"/runs/{run}")
        expect(page.locator(".answer")).to_contain_text("still debating")
        assert "No consensus" not in page.content()
        assert stays(page, "Cause LEFT", lambda: change(server, run, Result(outcome=whole)))
        assert stays(page, "Cause LEFT", lambda: change(server, run, state="paused", pause=pause))
        assert page.title().startswith("Waiting for an answer")
        expect(page.get_by_role("link", name="The run waits for your answer")).to_be_in_viewport()
        check_access(page)

        page.get_by_label("Your answer").fill("Half a thought")
        server.api("POST", f"/runs/{run}/cancel", "root").raise_for_status()
        poll(page)
        expect(page.locator(".outdated")).to_contain_text("It was cancelled by root.")
        assert not page.title().startswith("Waiting")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("alert")).to_contain_text("It was cancelled by root.")


def test_a_panel_stays_still_when_its_conclusion_comes(local, page):
    test_panel.convene(local)
    whole = local.json("panel", test_panel.TOPIC).report["outcome"]
    early = whole | {"rounds": whole["rounds"][:1], "ended": None, "summary": None, "points": []}
    page.set_viewport_size({"width": 1280, "height": 400})
    with Server(local) as server, running(server, "panel", early) as run:
        sign_in(page, server, "ann", f"/runs/{run}")
        ended = Result(outcome=whole)
        assert stays(page, "(B)", lambda: change(server, run, ended, state="finished"))
        expect(page.locator(".answer")).to_contain_text("Close it in May.")
        check_access(page)
