"""Runs written straight into a server's store, and what the browser tests share."""

import itertools
import time

from playwright.sync_api import expect

from moot_orchestrator import VERSION
from moot_orchestrator.findings import old_formats
from moot_orchestrator.records import Run, Snapshot
from moot_orchestrator.results import CoverageRow, Gate, Result, SeatRow
from tests.support.needs import require
from tests.support.programs import PROGRAMS
from tests.support.reports import finding

SEATS = (
    SeatRow(name="a", agent="openai", model="gpt-5.5", state="delivered"),
    SeatRow(name="b", agent="ollama", model="qwen3", state="delivered"),
)
AXE = PROGRAMS.parent / "lib/node_modules/axe-core/axe.min.js"
PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 720}
_numbers = itertools.count(0xA00000000001)


def many_findings(number=250):
    """In five files. One in ten is minor, one in twenty-five refuted; seat b made the even ones."""
    return tuple(
        finding(
            f"{n:010x}",
            "a" if n % 2 else "ab",
            f"Defect number {n}.",
            file=f"src/part{n % 5}.py",
            line=n + 1,
            severity="major" if n % 10 else "minor",
            status="confirmed" if n % 25 else "refuted",
        )
        for n in range(number)
    )


def review(findings=(), **fields):
    files = sorted({found.file for found in findings}) or ["app.py"]
    coverage = [CoverageRow(path=path, state="reviewed", added=9, seats=("a",)) for path in files]
    defaults = {"gate": Gate(), "seats": SEATS, "coverage": coverage}
    return Result(findings=findings, **defaults | fields)


def stored_run(server, result=None, project="shop", **fields):
    """A finished review by ann, unless the fields say otherwise. Returns its id."""
    now = time.time()
    defaults = {"flow": "changeset", "title": "Review of deps", "user": "ann", "state": "finished"}
    defaults |= {"repository": f"acme/{project}", "branch": "deps", "created": now, "ended": now}
    run = Run(
        id=f"{next(_numbers):x}",
        version=VERSION,
        snapshot=Snapshot(tree="1" * 40, base_tree="2" * 40, project=project),
        **defaults | fields,
    )
    server.store.create(run, "{}")
    change(server, run.id, result or review())
    made = (result or review()).findings
    server.store.append(project, [e for f in made for e in old_formats.of_finding(f, {}, {})])
    return run.id


def change(server, run_id, result=None, **fields):
    run = server.store.run(run_id).but(**fields)
    assert server.store.update(run, (), result and result.model_dump_json())


def sign_in(page, server, user, path):
    page.goto(server.url + path)
    page.get_by_label("Your token").fill(server.tokens[user])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def poll(page):
    """Do now what the page does every few seconds."""
    page.evaluate("refresh()")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def check_access(page):
    """The page fits, and axe finds no fault: in the dark on a phone, and in the light on a desk."""
    require(AXE.exists(), "axe-core is missing; run scripts/install-agents")
    page.evaluate(AXE.read_text())  # The page's policy would refuse a script element.
    for size, theme in ((PHONE, "dark"), (DESKTOP, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme)
        faults = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert [(f["id"], f["nodes"][0]["html"]) for f in faults["violations"]] == [], page.url
        assert fits(page), page.url
