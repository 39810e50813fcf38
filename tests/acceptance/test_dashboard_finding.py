"""Finding a run, and a finding in it, in a browser and on both stores."""

import pytest
from playwright.sync_api import expect

from moot_orchestrator.results import CoverageRow, Gate, SeatRow
from tests.support.pages import change, fits, many_findings, poll, review, sign_in, stored_run
from tests.support.reports import finding
from tests.support.server import Server

pytestmark = pytest.mark.browser


def test_runs_are_told_apart_filtered_and_shown_as_a_history(moot, page):
    found, mended = finding(history="new"), finding(history="resolved")
    with Server(moot) as server:
        first = stored_run(server, review([found]), pull_request=12)
        second = stored_run(server, review(earlier=[mended]), pull_request=12)
        other = stored_run(server, review([found]), project="blog")
        trial = stored_run(server, review([found]), project="wiki", evaluation="1f")
        sign_in(page, server, "bob", "/")
        rows = page.locator("#rows tr")
        expect(rows).to_have_count(3)
        for text in ("REVISE", first, "acme/shop", "deps", "#12", "$0.00"):
            expect(rows.last).to_contain_text(text)

        def filtered(label, text):
            page.goto(server.url)
            page.get_by_label(label, exact=True).fill(text)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return [row.get_attribute("id").removeprefix("run-") for row in rows.all()]

        assert filtered("Repository", " ACME/Blog") == [other]
        assert filtered("Pull request", "#12") == filtered("Search", "SHOP Deps") == [second, first]
        assert filtered("Search", first.upper()) == [first]
        assert filtered("Branch", "DEPS") == [other, second, first]

        newest = stored_run(server, project="blog")
        poll(page)
        expect(rows).to_have_count(3)
        page.get_by_role("button", name="The list has changed").press("Enter")
        expect(page.locator(f"#run-{newest} a").first).to_be_focused()

        rows.last.get_by_role("link", name="deps", exact=True).click()
        expect(page.locator("h1")).to_have_text("History of deps")
        expect(rows.locator(".pill")).to_have_text(["APPROVED", "REVISE"])
        expect(rows.locator("[data-label=resolved]")).to_have_text(["1", "0"])
        expect(rows.locator("[data-label=new]")).to_have_text(["0", "1"])

        page.goto(server.url)
        page.get_by_label("Include the runs of evaluations").check()
        page.get_by_role("button", name="Filter").click()
        page.locator(f"#run-{trial} a").first.click()
        expect(page.locator("#evaluation")).to_contain_text("part of an evaluation")
        assert page.locator(".finding").count() == 1 + page.locator(".finding form").count() == 1


def test_one_of_250_findings_is_reached_by_link_and_by_filter_and_stays_still(local, page):
    findings = many_findings()
    with Server(local) as server:
        run = stored_run(server, review(findings))
        cards, near, far = page.locator(".finding:visible"), findings[61].id, findings[241].id
        sign_in(page, server, "bob", f"/runs/{run}#finding-{near}")
        card = page.locator(f"#finding-{near}")
        expect(card).to_be_in_viewport()
        assert page.locator("main").text_content().count("Defect number 61.") == 1
        expect(page.get_by_role("heading", name="Seats")).to_be_attached()

        # Findings arrive above it and change places, and a notice comes, while it is being read.
        top = card.bounding_box()["y"]
        more = (*(finding(f"f{n}") for n in range(3)), *findings[1:70][::-1])
        change(server, run, review(more), detail="A notice.")
        poll(page)
        expect(page.locator("#finding-f2")).to_be_attached()
        assert card.bounding_box()["y"] == pytest.approx(top, abs=1)
        change(server, run, review(findings), detail="")

        page.goto(server.url)
        page.goto(f"{server.url}/runs/{run}#finding-{far}")
        expect(page).to_have_url(f"{server.url}/runs/{run}/findings/{far}")
        expect(cards.locator("h3")).to_have_text(["Defect number 241."])

        def choose():
            for label, option in (("File", "src/part0.py (50)"), ("Severity", "minor (25)")):
                page.get_by_label(label).first.select_option(label=option)
            page.locator("[name=status]").select_option("refuted")
            page.locator("[name=model]").select_option("qwen3")

        page.goto(f"{server.url}/runs/{run}")
        choose()
        page.get_by_role("button", name="Filter").click()
        expect(cards).to_have_count(5)
        page.get_by_label("Search").fill("NUMBER 200")
        page.keyboard.press("Enter")
        expect(cards.locator("h3")).to_have_text(["Defect number 200."])

        saved = local.folder / "report.html"
        assert local("show", run, "--format", "html", "--output", saved).code == 0
    page.goto(saved.as_uri())
    assert saved.read_text().count("Defect number 61.") == 1
    expect(page.locator(".finding")).to_have_count(250)
    choose()
    expect(cards).to_have_count(5)


def test_the_remedy_for_a_failed_seat_comes_before_a_count_of_its_files(local, page):
    paths, reason = [f"src/file{n}.py" for n in range(300)], "a did not deliver"
    result = review(
        seats=[SeatRow(name="a", agent="mine", state="failed", detail="The key was refused.")],
        coverage=[CoverageRow(path=path, state="failed", reason=reason) for path in paths],
        gate=Gate(gaps=[f"{reason}: {', '.join(paths)}"]),
    )
    with Server(local) as server:
        run = stored_run(server, result, state="crashed", branch="x" * 200)
        page.set_viewport_size({"width": 360, "height": 700})
        sign_in(page, server, "ann", f"/runs/{run}")
        notice = page.locator("#notice").inner_text()
        assert notice.index("key was refused") < notice.index("Resume") < notice.index("300 files")
        assert "file7" not in notice
        for path in (f"/runs/{run}", "/", f"/history?branch={'x' * 200}"):
            page.goto(server.url + path)
            assert fits(page), path
