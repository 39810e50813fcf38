"""What a review's pages show of proofs, of the last review, and of what was not covered."""

import pytest
from playwright.sync_api import expect

from moot.reports.formats import scorecard
from moot.service.evaluation.scoring import score_panel
from moot_orchestrator.results import CoverageRow, Proof, ProofRun, SeatRow
from tests.acceptance import test_proofs
from tests.support.cli import CHANGE
from tests.support.pages import (
    PHONE,
    check_access,
    many_findings,
    poll,
    review,
    sign_in,
    stored_run,
)
from tests.support.reports import finding
from tests.support.server import Server
from tests.unit import test_scoring

pytestmark = pytest.mark.browser


def test_a_proofs_runs_stand_side_by_side_and_its_script_and_patch_are_exact(local, page):
    script = "printf 'é\\t'\n\n\tmake check  \n"
    patch = "--- a/Makefile\r\n+++ b/Makefile\r\n@@ -1 +1 @@\r\n-\told\r\n+\tnew\r\n"
    failure = ProofRun(code=1, output="".join(f"line\t{n}\n" for n in range(200)))
    passes = {where: ProofRun(code=0, output=f"ok {where}") for where in ("base", "patched")}
    proved = finding(proved=True, proof=Proof(script=script, change=failure, **passes), patch=patch)
    key = "sk-ant-api03-" + "Zq7x" * 20
    leaky = finding("b2", proof=Proof(script=f"KEY={key} sh x", problem="it passes"))
    with Server(local) as server:
        run = stored_run(server, review([proved, leaky]))
        sign_in(page, server, "ann", f"/runs/{run}")
        runs = page.locator("#finding-a1 .outcome")
        expect(runs.locator("b")).to_have_text(["On the change", "On the base", "With the patch"])
        assert len({each.bounding_box()["y"] for each in runs.all()}) == 1
        assert "line\t199" in runs.first.inner_text()
        assert "line\t5\n" not in runs.first.inner_text()
        check_access(page)
        page.get_by_text("The start of its output").click()
        assert "line\t5\n" in runs.first.inner_text()

        page.context.grant_permissions(["clipboard-read"])
        page.get_by_role("button", name="Copy").first.click()
        assert page.evaluate("navigator.clipboard.readText()") == script
        expect(page.locator("#finding-b2 [download]")).to_have_count(0)
        saved = local.folder / "report.html"
        local("show", run, "--format", "html", "--output", saved)
        for url in (page.url, saved.as_uri()):
            page.goto(url)
            for link, text in zip(page.locator("[download]").all(), (script, patch), strict=True):
                with page.expect_download() as download:
                    link.click()
                assert download.value.path().read_bytes() == text.encode()
        check_access(page)


def test_a_second_review_shows_what_is_new_open_and_resolved_and_each_history(local, page):
    body = "".join(f"v{n} = {n}\n" for n in range(30))
    local.repo.commit("Add", {"app.py": test_proofs.SOUND, "old.py": body})
    local.repo.git("checkout", "-b", "work")
    local.repo.write({**CHANGE, "old.py": body + "kept = 1\n" + "#\n" * 6 + "gone = 2\n"})
    local.script(
        test_proofs.AGENT
        + """
    proving = reply
    def reply(step, prompt):
        if step["role"] == "review" and flag("silent"):
            return dict(findings=[claim("Fresh", 1, file="new.py")])
        if step["role"] == "review":
            old = [claim("Stays", 31, file="old.py"), claim("Goes", 38, "minor", "old.py")]
            return dict(findings=[claim("Divides by zero"), *old])
        if step["files"] == ["app.py"]:
            return proving(step, prompt)
        return dict(status="confirmed", reason="It is", groups=[])
    """
    )
    with Server(local) as server:
        local("review", "--seats", "a")
        local.flag("silent")
        mended = test_proofs.SOUND.replace(
            "    return total(prices) /", "    n = 1\n    return n /"
        )
        local.repo.write({"app.py": mended, "old.py": None, "new.py": f"a = 1\n{body}kept = 1\n"})
        run = local.json("review", "--seats", "a").report["run"]
        sign_in(page, server, "ann", f"/runs/{run}")
        for text in ("2 findings stand", "1 new", "1 still open", "2 resolved"):
            expect(page.locator("#tiles")).to_contain_text(text)
        expect(page.locator("#earlier")).to_contain_text("It is mended")
        assert "old.py" not in page.locator("#findings").inner_text()
        expect(page.locator("#earlier .place")).to_have_text(
            ["app.py:6 as it was", "new.py:38 as it was"]
        )
        check_access(page)
        page.get_by_role("link", name="1 new").click()
        expect(page.locator(".finding h3")).to_have_text(["Fresh"])

        page.locator("#earlier").get_by_role("link", name="app.py:6").click()
        expect(page.locator(".finding header .pill")).to_have_text(["major", "resolved"])
        expect(page.locator(".finding tr.marked")).to_contain_text("/ len(prices)")
        assert "moot apply" not in page.content()
        story = page.locator("#story li")
        told = ["claimed by a as major", "as a proof must", "exited 0", "no longer holds"]
        expect(story).to_contain_text(told)
        check_access(page)

        page.goto(f"{server.url}/runs/{run}")
        page.locator(".finding", has_text="Stays").get_by_title("The link to this").click()
        wish = {"finding": page.url.rpartition("/")[2], "reason": "It is meant"}
        server.api("POST", f"/runs/{run}/dismiss", "bob", json=wish).raise_for_status()
        poll(page)
        expect(story.last).to_contain_text("bob dismissed it.")
        page.locator(".finding .place").first.click()
        check_access(page)


def test_an_approval_with_exceptions_says_so_wherever_it_stands(local, page):
    skipped = CoverageRow(path="pay.py", state="skipped", reason="matches an exclude glob")
    result = review(
        [finding(severity="minor")],
        coverage=[skipped],
        seats=[SeatRow(name="b", agent="mine", state="failed")],
    )
    with Server(local) as server:
        run = stored_run(server, result)
        assert "APPROVED, with exceptions" in local("runs").out
        sign_in(page, server, "ann", "/")
        for path in ("/", "/history?branch=deps", f"/runs/{run}", f"/runs/{run}/findings/a1"):
            page.goto(server.url + path)
            expect(page.locator("main")).to_contain_text("APPROVED with exceptions")
            check_access(page)
        for remedy in ("take it out of --exclude", "Resume the run"):
            expect(page.locator("#notice")).to_contain_text(remedy)


def test_minor_findings_of_the_last_review_are_counted_and_listed(local, page):
    minor = finding("b2", severity="minor", history="not_reexamined")
    with Server(local) as server:
        run = stored_run(
            server, review([finding(severity="minor", history="new")], earlier=[minor])
        )
        sign_in(page, server, "ann", f"/runs/{run}")
        expect(page.locator("#tiles")).to_contain_text("2 findings stand")
        expect(page.locator(".finding")).to_have_count(2)
        page.goto(f"{server.url}/history?branch=deps")
        expect(page.locator("[data-label=standing]")).to_have_text("2")

        # The seat that made a dismissed finding did not sit in this review.
        run = stored_run(server, review([finding(seats="z", status="dismissed")]))
        page.goto(f"{server.url}/runs/{run}")
        expect(page.locator("#none")).to_contain_text("from 0 seats")


def test_showing_all_keeps_the_place_and_the_filter(local, page):
    with Server(local) as server:
        run = stored_run(server, review(many_findings(130)))
        sign_in(page, server, "ann", f"/runs/{run}?severity=major")
        last, link = page.locator(".finding:has(+ .rest)"), page.get_by_text("Show all").first
        link.scroll_into_view_if_needed()
        last = page.locator(f"#{last.get_attribute('id')}")
        top = last.bounding_box()["y"]
        link.click()
        expect(page.locator(".finding")).to_have_count(117)
        assert last.bounding_box()["y"] == pytest.approx(top, abs=1)
        expect(last).to_be_focused()


def test_an_evaluations_plot_fits_a_phone(tmp_path, page):
    trials = [test_scoring.caught(), test_scoring.missed()]
    panels = [score_panel(name, trials) for name in ("small", "openai:gpt-5.5," * 5)]
    saved = tmp_path / "scores.html"
    saved.write_text(scorecard.render(test_scoring.card(*panels), "html"))
    page.goto(saved.as_uri())
    check_access(page)
    page.set_viewport_size(PHONE)
    boxes = [text.bounding_box() for text in page.locator("figure text:visible").all()]
    assert len(boxes) > 8
    assert all(0 <= b["x"] <= PHONE["width"] - b["width"] and b["height"] > 10 for b in boxes)


def test_a_quoted_password_is_masked_everywhere_and_a_noted_entry_names_its_bearer(local):
    word = "hunter2Xy99zz"
    proof = Proof(script=f"grep {word} app.py", change=ProofRun(code=1, output=word))
    leaky = finding(claim=f"It holds {word}", code=f'DB_PASSWORD = "{word}"', proof=proof)
    with Server(local) as server:
        run = stored_run(server, review([leaky]))
        claimed = server.store.entries("shop", ["finding:a1"])[0]
        server.store.append("shop", [claimed.but(id="f", run=run, user="bob", noted=True)])
        for path in ("", "/report.json", "/findings/a1"):
            text = server.http.get(f"/runs/{run}{path}", headers=server.auth()).text
            assert "It holds [masked" in text
            assert word not in text
            assert "base64" not in text
        assert "note, which bob handed in" in text
