"""Leaving a report on a pull request of the mock GitHub."""

import base64
import re
from dataclasses import replace

import cmarkgfm
import pytest
from hypothesis import given

from moot.forges import bodies
from moot.forges.base import ForgeError
from moot.forges.hosts import connect
from moot.forges.locating import known_hosts
from moot.forges.notes import read_note
from moot.forges.patches import suggestion
from moot.forges.posting import MAX_INLINE, PostedReview
from moot_orchestrator.findings.gate import NO_TARGET
from moot_orchestrator.findings.old_formats import of_finding
from moot_orchestrator.findings.state import last_states
from moot_orchestrator.results import Gate, Proof
from tests.support import reports
from tests.support.github import MockGitHub, Refusal, secondary_limit
from tests.support.reports import finding, hostile, report
from tests.support.repos import Repo


def numbered(changed=()):
    return "".join(f"{'new' if n in changed else 'old'} {n}\n" for n in range(1, 41))


@pytest.fixture
def github(tmp_path):
    """Pull request 5 edits lines 6 and 30 of app.py."""
    with MockGitHub() as github:
        github.repo = Repo(tmp_path)
        github.base = github.repo.commit("Start", {"app.py": numbered()})
        head = github.repo.commit("Change", {"app.py": numbered((6, 30)), "big.py": numbered()})
        github.add_pull(5, github.repo, github.base, head)
        yield github


@pytest.fixture
def client(github):
    with connect(known_hosts((), github.keys("actions-token"))[0], "acme/shop") as client:
        client.api.sleep = lambda seconds: None
        yield client


@pytest.fixture
def post(client):
    def post(*findings, pull=None, **fields):
        reports.post(client, pull or client.request(5), report(*findings, **fields))

    return post


def test_only_standing_findings_on_lines_of_githubs_diff_get_a_comment(github, post):
    github.hidden.add("big.py")
    findings = [finding(f"at{n}", line=n, claim=f"Claim {n}.") for n in (0, 2, 3, 9, 10, 33, 34)]
    findings += [
        finding("big", file="big.py", claim="Claim big."),
        finding("lost", anchored=False, claim="Claim lost."),
        finding("no", status="refuted", claim="Claim refuted."),
        finding("old", origin="old", claim="Claim old."),
    ]
    post(*findings)
    assert [comment["line"] for comment in github.comments] == [3, 9, 33]
    assert all(each.claim in github.reviews[0]["body"] for each in findings)
    assert len(github.writes()) == 1


def test_a_rerun_edits_what_changed_and_adds_only_what_is_new(github, post):
    post(finding("a"), finding("b"), finding("c"))
    github.requests.clear()
    dismissed = finding("b2", aliases=("b",), status="dismissed", reason="Meant so")
    rerun = {"earlier": (finding("c", history="not_reexamined"),), "run": "second"}
    post(finding("a", history="still_open"), dismissed, finding("d"), **rerun)
    assert [method for method, _ in github.writes()] == ["PATCH", "POST", "PUT"]
    assert ["Meant so" in c["body"] for c in github.comments] == [False, True, False, False]
    assert github.reviews[0]["html_url"] in github.reviews[1]["body"]
    post(finding("a"), dismissed, finding("d"), **rerun)
    assert (len(github.reviews), len(github.comments)) == (2, 4)


def test_notes_that_others_paste_count_for_nothing_on_any_page(github, client, post):
    pasted = {"path": "app.py", "line": 6, "body": bodies.comment(finding())}
    summary = bodies.summary(report(finding("other")), "c" * 40, ())
    for _ in range(120):
        github.add_review(5, "stranger", summary, [pasted])
    github.add_review(5, "github-actions[bot]", f"Another job quotes:\n{summary}")
    assert PostedReview(client, client.request(5)).noted().entries == ()
    post(finding())
    post(finding())
    assert (len(github.reviews), len(github.comments), len(github.writes())) == (122, 121, 1)


def test_when_github_refuses_a_line_the_findings_go_into_the_summary(github, client, post):
    github.refusals += [
        ("POST .*reviews", secondary_limit(1)),
        ("POST .*reviews", Refusal(422, "Validation Failed", errors=["was submitted too quickly"])),
        ("POST .*reviews", Refusal(422, "Unprocessable", errors=["Line could not be resolved"])),
    ]
    post(finding(reason="The whole reason"))
    assert (github.comments, "The whole reason" in github.reviews[0]["body"]) == ([], True)


def test_a_push_during_the_review_is_named_and_a_newer_review_is_kept(github, client, post):
    reviewed = client.request(5)
    head = github.repo.commit("More", {"app.py": numbered((6, 20))})
    github.add_pull(5, github.repo, github.base, head)
    post(finding(line=20), pull=reviewed)
    assert f"moved to `{head[:12]}`: not reviewed" in github.reviews[0]["body"]
    post(verdict="APPROVED")
    with pytest.raises(ForgeError, match="newer review"):
        post(finding(), pull=reviewed)
    assert "APPROVED" in github.reviews[0]["body"]


def test_what_the_size_limit_leaves_out_is_said_and_incomplete_is_never_left_out(github, post):
    findings = [finding("huge", claim="語" * 70_000)]
    findings += [finding(f"f{n}", claim=f"Claim {n} " + "word " * 60) for n in range(400)]
    for _ in range(2):
        post(*findings, gate=Gate(gaps=("a did not deliver: " + "file.py, " * 9000,)))
    [review] = github.reviews
    assert len(github.comments) == MAX_INLINE
    assert "size limit left out 1 part" in github.comments[0]["body"]
    for text in ("REVISE, and INCOMPLETE", "a did not deliver", "size limit left out", "Claim 60 "):
        assert text in review["body"]


@given(hostile)
def test_a_note_survives_any_text(text):
    [noted] = read_note(bodies.comment(finding(claim=text, code=text))).findings
    assert (noted.claim, noted.excerpt.lines) == (text, (text,))


def test_a_damaged_note_is_none_and_a_newer_one_is_refused():
    assert read_note("<!-- moot abc -->") is None
    newer = base64.b64encode(b'{"version": 3}').decode()
    with pytest.raises(ForgeError, match="newer Moot"):
        read_note(f"<!-- moot {newer} -->")


PATCH = "--- a/app.py\n+++ b/app.py\n@@ -5,3 +5,3 @@\n old 5\n-new 6\n+\tsafe 6\n old 7\n"


def proved(patch=PATCH, tree="d" * 40, code="new 6"):
    proof = Proof(script="./check", tree=tree)
    return finding(code=code, proved=True, proof=proof, patch=patch)


def test_a_tested_patch_is_a_suggestion_while_its_lines_stay_and_the_proof_is_folded(github, post):
    post(proved(PATCH.replace(" old 7", "-old 7\n+safe 7")))
    [comment] = github.comments
    shown, folded = comment["body"].split("<details>")
    assert "```suggestion\n\tsafe 6\nsafe 7\n```" in shown
    assert (comment["start_line"], comment["line"], "./check" in folded) == (6, 7, True)
    post(proved())
    assert "```suggestion" not in comment["body"]
    assert "```diff" in comment["body"]


@pytest.mark.parametrize(
    "unfit",
    [
        proved(tree="e" * 40),
        proved(code="other code"),
        proved(PATCH + PATCH.replace("app.py", "big.py")),
        proved(PATCH + "@@ -30 +30 @@\n-new 30\n+safe 30\n"),
        proved(PATCH.replace("safe 6", "```")),
        proved(PATCH.replace("safe 6", "safe\u202e")),
        proved(PATCH + "\\ No newline at end of file\n"),
    ],
)
def test_nothing_is_suggested_that_differs_from_what_was_tested(unfit):
    assert suggestion(proved(), "d" * 40)
    assert suggestion(unfit, "d" * 40) is None


def test_code_in_a_fix_is_code_and_never_a_suggestion():
    fix = "Use `n < 1`, as @team does:\n```suggestion\nif not n:\n    return 0\n```\nSee `mean`."
    made = finding()
    body = bodies.comment(made.but(claims=(made.claims[0].but(fix=fix),)))
    assert all(code in body for code in ("```\nn < 1\n```", "```\nif not n:\n    ", "`mean`"))
    assert not any(text in body for text in ("suggestion", "@team", "\\`"))


@given(hostile, hostile)
def test_no_fix_adds_markup_or_leaves_its_fold(text, code):
    made = finding(claim=text)
    made = made.but(claims=(made.claims[0].but(fix=f"{text}```{code}```{text}", failure=code),))
    for body in (bodies.comment(made), bodies.summary(report(made), "c" * 40, ())):
        html = cmarkgfm.github_flavored_markdown_to_html(body, cmarkgfm.Options.CMARK_OPT_UNSAFE)
        harmless = {"p", "br", "ul", "li", "pre", "code", "strong", "h1", "h2", "h3"}
        assert set(re.findall(r"<(\w+)", html)) - harmless == {"details", "summary"}
        assert html.count("<details>") == html.count("</details>")
        assert not re.search(r"<pre lang|language-", html)


def test_the_summary_shows_blockers_and_folds_the_rest_and_a_nit_gets_no_comment(github, post):
    nit = finding("nit", severity="nit", claim="A typo")
    post(finding(reason="The long reason"), nit, finding("no", status="refuted", claim="Wrong"))
    shown, folded = github.reviews[0]["body"].split("<details>", 1)
    assert (len(github.comments), shown.count("Divides by zero")) == (1, 1)
    assert all(text in folded and text not in shown for text in ("A typo", "Wrong"))
    assert "The long reason" not in shown + folded


def test_the_notes_of_the_first_release_still_hold_a_block(github, client):
    noted = (
        '{"version":1,"head":"","findings":[{"id":"0a1b2c3d","file":"app.py","line":6,"severity":'
        '"major","claim":"Old","status":"confirmed","reason":"","claims":[],"anchored":true}]}'
    )
    lines = [base64.b64encode(text.encode()).decode() for text in ('{"version":1}', noted)]
    top, inline = (f"<!-- moot {line} -->\n\nText" for line in lines)
    github.add_review(5, "github-actions[bot]", top, [{"body": inline}])
    [known] = last_states(PostedReview(client, client.request(5)).noted().entries).values()
    assert (known.finding.id, known.finding.status) == ("0a1b2c3d", "confirmed")


def test_a_note_is_trusted_by_a_job_that_shares_a_secret_with_the_one_that_wrote_it(github, client):
    def targets(keys):
        host = replace(client.host, token="user-token")
        with connect(host, "acme/shop") as later:
            later.me = client.me
            return {entry.target for entry in PostedReview(later, request, keys).noted().entries}

    request, keys = client.request(5), {"OPENAI_API_KEY": "dummy-key-of-some-length"}
    posted, made = PostedReview(client, request, keys), finding("one")
    posted.post(report(made), posted.ledger_after(report(made), [*of_finding(made, {}, {})]))
    assert (targets(keys), targets({"OPENAI_API_KEY": "another-" * 4})) == ({""}, {NO_TARGET})
