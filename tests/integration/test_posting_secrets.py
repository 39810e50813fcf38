"""No secret reaches the mock GitHub, wherever in a report it stands."""

import json
import random

import pytest

from moot.forges import bodies, notes, posting
from moot.forges.posting import PostedReview
from moot.reports import blocks
from moot.service.webhooks import conversation
from moot_orchestrator.findings import old_formats
from moot_orchestrator.findings.evidence import fails_alike
from moot_orchestrator.findings.ledger import Noted, Reran, Tried
from moot_orchestrator.findings.state import Now, last_states, state
from moot_orchestrator.masking import masked
from moot_orchestrator.results import (
    CoverageRow,
    DiffLine,
    Gate,
    Proof,
    ProofRun,
    Rebuttal,
    Report,
    Ruling,
    SeatRow,
)
from tests.integration.test_posting import client, github, post  # noqa: F401 (fixtures)
from tests.support import reports
from tests.support.reports import finding, report
from tests.support.secrets import dummies, leaks

# ruff: noqa: F811
FREE = "free text"
AWS, URL = dummies()["aws"], dummies()["url"]
PATCH = "--- a/app.py\n+++ b/app.py\n@@ -6 +6 @@\n-new 6\n+{}\n"


def proved(name="a1", script="exit 1", output="Failed", fix="mended", **fields):
    proof = Proof(script=script, change=ProofRun(code=1, output=output), tree="d" * 40)
    fields = {"code": "new 6"} | fields
    return finding(name, proved=True, proof=proof, patch=PATCH.format(fix), **fields)


def full_report():
    """FREE stands for each text that an agent, a command or the repository may have written."""

    def one(name, **fields):
        made = proved(name, FREE, FREE, FREE, claim=FREE, code=FREE, reason=FREE, **fields)
        return made.but(
            claims=(made.claims[0].but(failure=FREE, fix=FREE, quote=FREE),),
            rulings=(Ruling(verifier="v", status="confirmed", reason=FREE, evidence=FREE),),
            rebuttals=(Rebuttal(seat="a", stands=True, argument=FREE),),
            diff=(DiffLine(old=6, new=None, text=FREE),),
        )

    return report(
        one("inline"),
        one("outside", line=20),
        one("named", file=FREE),
        one("refuted", status="refuted"),
        earlier=(one("mended", history="resolved"),),
        gate=Gate(gaps=(FREE,)),
        seats=(SeatRow(name="a", agent="a", state="failed", detail=FREE, why=FREE),),
        coverage=(CoverageRow(path=FREE, state="failed", reason=FREE),),
        outcome={"summary": FREE},
        notes=(FREE,),
        caveats=(FREE,),
        title=FREE,
        detail=FREE,
    )


@pytest.fixture
def sent(github, monkeypatch):
    """The body of every request that the forge gets."""
    sent, answer = [], github.answer
    monkeypatch.setattr(github, "answer", lambda *call: sent.append(call[-1]) or answer(*call))
    return sent


@pytest.mark.parametrize("seed", range(4))
def test_a_secret_in_any_text_never_reaches_the_forge(github, client, sent, seed):
    rng, request = random.Random(seed), client.request(5)
    first, *rest = full_report().model_dump_json().split(FREE)
    for place in range(seed, len(rest), 4):
        dummy = rng.choice(list(dummies(place).values()))
        # The lengths are those at which texts are clipped, so that some cuts fall in the secret.
        lead = "w " * ((rng.choice([20, 160, 200, 300, 500, 600]) - rng.randrange(20)) // 2)
        wrapped = rng.choice(["{}", "`{}`", "({})", "```\n{}\n```", "'{}'", "*{} _"])
        text = json.dumps(lead + wrapped.format(dummy.text))[1:-1]
        filled = (f"{text if n == place else 'plain'}{part}" for n, part in enumerate(rest))
        made = Report.model_validate_json(first + "".join(filled))
        for earlier in (sent, github.reviews, github.comments):
            earlier.clear()
        reports.post(client, request, made)
        assert any(sent)
        assert not leaks(dummy, sent, conversation._body("a", lead + dummy.text)), (place, dummy)


def test_the_output_of_a_failed_set_up_is_masked_in_the_text_and_the_note(post, sent, github):
    failed = f"The set-up failed with exit 1. Its output ends: cannot fetch {URL.text}"
    post(proved(output=failed), notes=(failed,))
    assert not leaks(URL, sent)
    assert "masked: password in a URL" in github.reviews[0]["body"]


@pytest.mark.parametrize(("fix", "offered"), [("mended", True), (AWS.text, False)])
def test_a_patch_with_a_secret_is_no_suggestion(post, github, fix, offered):
    post(proved(fix=fix))
    assert ("```suggestion" in github.comments[0]["body"]) == offered


@pytest.mark.parametrize("dummy", dummies().values(), ids=dummies())
def test_what_an_older_moot_posted_is_masked_once(client, post, github, monkeypatch, dummy):
    request = client.request(5)
    with monkeypatch.context() as older:
        for module in (bodies, notes, posting):
            older.setattr(module, "masked", lambda value: value)
        for module in (blocks, conversation):
            older.setattr(module, "mask", str)
        post(proved(claim=f"It has {dummy.text} in it", output=dummy.text))
        client.comment(request, conversation._body("conversation-1", dummy.text))
    assert all(leaks(dummy, each.body) for each in client.comments(request))
    post()
    assert not leaks(dummy, [each.body for each in client.comments(request)])
    [noted] = last_states(PostedReview(client, request).noted().entries).values()
    assert (noted.finding.status, len(github.comments)) == ("confirmed", 1)
    github.requests.clear()
    post()
    assert github.writes() == []


def test_a_script_with_a_secret_is_never_run_from_the_note_and_its_finding_stays_proved():
    entries = tuple(old_formats.of_finding(proved(script=AWS.text, fix=AWS.text), {}, {}))
    noted = notes.fitted(Noted(entries=entries), "major").entries
    found = state(noted, Now("later", "", lambda files: True, lambda grounds: True))
    assert (found.finding.proved, found.finding.patch, found.needs) == (True, None, ())


def test_a_proof_whose_output_is_masked_still_fails_as_before():
    entries = tuple(old_formats.of_finding(proved(output=f"Found {AWS.text}"), {}, {}))
    [tried] = (entry for entry in entries if isinstance(entry, Tried))
    run = tried.proof.change
    again = Reran(id="r", finding="a1", proof=tried.id, tree="later", result=run)
    noted = (*notes.fitted(Noted(entries=entries), "major").entries, again)
    found = state(noted, Now("later", "", lambda files: False, lambda grounds: True))
    assert (found.finding.status, found.needs) == ("confirmed", ())
    assert not fails_alike(masked(run), run.but(output="Another error"))
