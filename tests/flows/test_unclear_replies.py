"""An empty list beside other words, and the findings of a seat that fails."""

import json

import pytest

from moot.reports.formats import text
from moot.testing import ScriptedFailure
from tests.flows.helpers import by_role, claim, found, ruling, steps
from tests.support.secrets import dummies, leaks

EMPTY = '{"findings": []}'
UNCLEAR = [
    ('{"verdict": "REVISE", "findings": []}', '{"verdict": "REVISE"}'),
    (f"I found a critical bug: line 5 deletes all data\n{EMPTY}", "line 5 deletes all data"),
    (f"I could not read the files\n{EMPTY}", "I could not read the files"),
    ('{"findings": [] // I could not read the files\n}', "I could not read the files"),
]


def in_order(*replies):
    left = iter(replies)
    return by_role(review=lambda step: next(left), verify=ruling("confirmed"))


@pytest.mark.parametrize(("reply", "words"), UNCLEAR)
def test_a_clean_second_answer_counts_and_the_first_is_shown_even_when_reused(
    repo, drive, reply, words
):
    driver = drive(in_order(reply, EMPTY), "a", repo, retries=0)
    first, reused = (driver.run("changeset", seats="a") for _ in range(2))
    assert (len(driver.asked), reused.steps[0].cached) == (2, True)
    assert words in driver.asked[1].prompt
    for report in (first, reused):
        assert report.verdict == "APPROVED"
        assert words in " ".join(text.render(report, "brief").split())


@pytest.mark.parametrize("retries", [0, 3])
@pytest.mark.parametrize(("reply", "words"), UNCLEAR)
def test_a_second_unclear_answer_is_no_review(repo, drive, reply, words, retries):
    driver = drive({"review": reply}, "a", repo, retries=retries)
    report = driver.run("changeset", seats="a")
    assert (report.verdict, len(driver.asked)) == ("INCOMPLETE", 2)
    assert words in report.notes[0]


def test_an_unclear_answer_is_asked_again_though_the_retries_are_spent(repo, drive):
    replies = in_order(ScriptedFailure(), UNCLEAR[1][0], found(claim("Deletes all data")))
    assert drive(replies, "a", repo, retries=1).run("changeset", seats="a").verdict == "REVISE"


def test_a_finding_that_the_reason_for_a_retry_quotes_is_still_the_seats_own(repo, drive):
    reply = {"findings": [], "note": json.dumps(claim("Divides by zero"))}
    assert drive(in_order(reply, EMPTY), "a", repo).run("changeset", seats="a").verdict == "REVISE"


@pytest.mark.parametrize("failure", ["timed_out", "refused", "too_long"])
def test_a_quorum_drops_no_finding_of_a_seat_that_failed(repo, drive, failure):
    cut = json.dumps(found(claim("Divides by zero")))[:-2]
    replies = iter([cut, ScriptedFailure(failure)])
    script = by_role(
        review=lambda step: next(replies) if step.seat == "a" else EMPTY, verify=ruling("confirmed")
    )
    report = drive(script, "ab", repo).run("changeset", seats="a,b", quorum=1)
    assert (report.verdict, len(steps(report, "verify"))) == ("REVISE", 1)


@pytest.mark.parametrize("place", ["comment", "key"])
def test_a_finding_in_a_comment_or_a_key_is_verified(repo, drive, place):
    finding = json.dumps(claim("Divides by zero"))
    reply = f'{{"findings": [\n // {finding}\n]}}'
    reply = reply if place == "comment" else json.dumps({"findings": [], finding: None})
    assert drive(in_order(reply, EMPTY), "a", repo).run("changeset", seats="a").verdict == "REVISE"


def test_the_quote_of_a_bad_reply_ends_in_no_piece_of_a_secret(repo, drive):
    dummy = dummies()["github"]
    report = drive({"review": f"{'w ' * 85}{dummy.text}"}, "a", repo).run("changeset", seats="a")
    assert report.verdict == "INCOMPLETE"
    assert not leaks(dummy, text.render(report, "all"))
