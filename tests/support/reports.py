"""Reports and findings made by hand, and text that is hard to render."""

from hypothesis import strategies as st

from moot.forges.posting import PostedReview
from moot_orchestrator.findings import old_formats
from moot_orchestrator.results import Claim, Excerpt, Finding, Report, Target

PIECES = [
    *"\n\r\t \\`*_[]()!<>&#|~$-+=:@.\"'{}a1/^\x00\x0c\xa0\u3000\u2028",
    *[
        "``",
        "```",
        "\n\n",
        "    ",
        "**",
        "---",
        "1.",
        "1)",
        "](",
        "![",
        "[^1]",
        "[x]: /u",
        "- [ ] ",
    ],
    *["<img src=x>", "<!--", "-->", "&#64;", "&commat;", "@team", "#12", "GH-3", "a@b.invalid"],
    *["http://a.invalid", "www.a.invalid", "www", "//", "mailto:", "xmpp:", ":+1:", "suggestion"],
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)


def finding(id="a1", seats="a", claim="Divides by zero", **fields):
    facts = {"file": "app.py", "line": 6, "severity": "major", "claim": claim}
    facts |= {name: fields.pop(name) for name in list(facts) if name in fields}
    defaults = {"status": "confirmed", "anchored": True}
    if fields.get("anchored", True) and facts["line"]:
        defaults["excerpt"] = Excerpt(start=facts["line"], lines=(fields.pop("code", "x / n"),))
    claims = tuple(Claim(seat=seat, **facts) for seat in seats)
    return Finding(id=id, claims=claims, **facts, **defaults | fields)


def report(*findings, **fields):
    defaults = {"run": "0123456789ab", "flow": "changeset", "verdict": "REVISE"}
    defaults["target"] = Target(base="b" * 40, digest="d" * 40, head="c" * 40)
    return Report(findings=findings, **defaults | fields)


def post(forge, request, report):
    """Post a report, with the entries that its run would have left in the ledger."""
    made = (*report.findings, *report.earlier)
    entries = [entry for finding in made for entry in old_formats.of_finding(finding, {}, {})]
    posted = PostedReview(forge, request)
    return posted.post(report, posted.ledger_after(report, entries))
