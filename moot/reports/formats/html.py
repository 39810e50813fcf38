"""A run's page: in the dashboard, or as one file that needs nothing else."""

import base64
import hashlib
import time
from collections import Counter, defaultdict
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from moot.reports.blocks import Code, clean, spans
from moot.reports.views import evidence, findings, frame, listing, outline, proofs, revisions, words
from moot.reports.views.listing import Wanted
from moot.reports.views.timeline import live_seats, timeline
from moot_orchestrator.changes.records import Change
from moot_orchestrator.findings.revisions import revision_of
from moot_orchestrator.findings.verdict import only_read
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Report

LIMITS = {"findings": 100, "files": 200, "steps": 50, "lines": 2000, "blocks": 400}
"""How many of each the dashboard shows, until it is asked for all."""
UNFILTERED = Wanted()


class Asset:
    """An inline style sheet or script. The content security policy allows it by its hash."""

    def __init__(self, package: str, *names: str) -> None:
        folder = resources.files(package) / "templates"
        self.text = Markup("\n".join((folder / name).read_text("utf-8") for name in names))
        self.source = _source(self.text)


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


STYLE = Asset("moot.reports.formats", "style.css")
POLICY = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {STYLE.source}"


def environment(*packages: str) -> jinja2.Environment:
    """Whatever a template prints is escaped, and its control characters are spelled out."""
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(p) for p in (*packages, "moot.reports.formats")]
        ),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else clean(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"style": STYLE.text, "kind": lambda block: type(block).__name__}
    templates.globals |= {"count": words.count, "badge": words.badge, "evidence": evidence}
    templates.globals |= {"basis": findings.basis, "proofs": proofs, "code": Code, "clean": clean}
    templates.globals |= {"origins": findings.ORIGINS, "old_heading": findings.OLD_HEADING}
    templates.globals |= {"place_remark": findings.place_remark, "result_of": outline.result}
    templates.filters |= {"spans": spans, "duration": words.duration, "cost": words.cost}
    templates.filters |= {
        "number": "{:,}".format,
        "percent": "{:.2%}".format,
        "utc": lambda when, layout: time.strftime(layout, time.gmtime(when)),
    }
    return templates


def render(report: Report) -> str:
    values = run_page(masked(report))
    filters = Markup("\n".join(map(_filter_rule, values["marks"].values())))
    page = environment().get_template("standalone.html")
    return page.render(values, policy=f"{POLICY} {_source(filters)}", filters=filters)


def _filter_rule(mark: str) -> str:
    """The file has no script, so its style sheet hides the findings that a choice rules out."""
    return f"#findings:has(#{mark}:checked) .finding:not(.{mark}) {{ display: none; }}"


def shows_diff(flow: str) -> bool:
    return getattr(frame.view_of(flow), "SHOWS_DIFF", False)


def run_page(
    report: Report, change: Change | None = None, bounded: bool = False, wanted: Wanted = UNFILTERED
) -> dict[str, Any]:
    """What `run.html` shows. With the change, findings stand beside the diff."""
    limits = LIMITS if bounded else dict.fromkeys(LIMITS)
    report = report.but(seats=live_seats(report))
    answer, rest = outline.split(report)
    sections = outline.sections(rest[: limits["blocks"]])
    closing = [*frame.seats_and_notes(report), *(frame.ending(report) if report.estimate else ())]
    revision = revision_of(report) if listing.revises(report) else None
    applying = revisions.changes(report, revision) if revision else ()
    order = ("failed", "skipped", "planned", "reviewed")
    return {
        "report": report,
        "change": change,
        "files": {file.path: file for file in change.files} if change else {},
        "limits": limits,
        "reviewing": report.flow in ("changeset", "plan", "fix") and report.state != "planned",
        "question": outline.question(report),
        "answer": outline.sections(answer),
        "revision": revision,
        "revision_diff": revision and Code(revision.diff.removesuffix("\n"), "diff", exact=True),
        "applying": [block for block in applying if not isinstance(block, Code)],
        "sections": sections,
        "voices": outline.voices(sections),
        "blocks": len(rest),
        "closing": outline.sections(closing),
        **_findings(report, wanted),
        **_undone(report),
        "coverage": sorted(report.coverage, key=lambda row: order.index(row.state)),
        "covered": Counter(row.state for row in report.coverage),
        "timeline": timeline(report, limits["steps"]),
        "served": False,
        "controls": False,
        "spent": [],
        "about": None,
    }


def _findings(report: Report, wanted: Wanted) -> dict[str, Any]:
    entries, gate = listing.entries(report), findings.gate_of(report)
    choices = listing.choices(entries, wanted)
    own = findings.current(report)
    listed = {finding.id for finding in own}
    asked = {step.seat for step in report.steps if step.role == "review"}
    reviewers = [s.name for s in report.seats if s.state == "delivered" and s.name in asked]
    return {
        "entries": entries,
        "shown": listing.matching(entries, wanted),
        "wanted": wanted,
        "show_all": f"?{urlencode({**wanted.given, 'all': 1})}#findings",
        "choices": choices,
        # Numbered, so that no text of a finding reaches the style sheet.
        "marks": {
            (name, value): f"{name}-{number}"
            for name, values in choices.items()
            for number, value in enumerate(values)
        },
        "by_file": Counter(finding.file for finding in own),
        "progress": findings.progress(report),
        "earlier": [finding for finding in report.earlier if finding.id not in listed],
        "unproved": len(only_read(report.findings, gate)) if gate else 0,
        "reviewers": reviewers,
        "finders": list(dict.fromkeys(reviewers + [s for f in own for s in f.seats])),
    }


def _undone(report: Report) -> dict[str, Any]:
    """The files that were not reviewed, by reason, and the gaps that are not lists of those."""
    unread = defaultdict(list)
    for row in report.coverage:
        if row.state == "failed":
            unread[row.reason].append(row.path)
    lists = tuple(f"{reason}: " for reason in unread)
    gaps = gate.gaps if (gate := findings.gate_of(report)) else ()
    return {"unread": unread, "gaps": [gap for gap in gaps if not gap.startswith(lists)]}
