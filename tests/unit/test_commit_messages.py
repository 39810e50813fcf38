"""What a commit's message says about earlier commits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.service.evaluation import messages

ID = "4f3a9c1"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f'Check the length\n\nFixes: {ID}0d2e8 ("Add a parser")', [f"{ID}0d2e8"]),
        (f"Check the length\n\nFIXES: {ID.upper()}", [ID]),
        (f"Check the length\n\nRegression from\n{ID}", [ID]),
        (f"Check the length\n\nRegressed-in: `{ID}`", [ID]),
        (f"Check the length, broken by {ID} and 77aa001", [ID, "77aa001"]),
        (f"Check the length\n\nCommit {ID} (Add a parser) broke this.", [ID]),
        (f"Fix the length\n\nIntroduced in https://git.example.com/a/b/commit/{ID}", [ID]),
        (f"Check the length\n\nThe bug was introduced in {ID}.", [ID]),
        (f"Check the length\n\nIntroduced in {ID}.", [ID]),
        ("Fix a crash introduced in 8.4.0 by #312", ["#312"]),
        ("Regression from https://git.example.com/a/b/-/merge_requests/7", ["#7"]),
        ("Fix the bug from PR-40", ["#40"]),
        (f"Restore the limit\n\nIt was accidentally dropped in {ID}.", [ID]),
        (f"Drop the flag\n\nIt should have been deleted in {ID}.", [ID]),
        (f"Free the row\n\nCommit {ID} forgot the error path.", [ID]),
        (f"Close it once\n\nCaused by a block that was pasted twice in {ID}.", [ID]),
        (f"Keep the header\n\nA regression that reached 2.1 (via {ID}).", [ID]),
        (f"Keep the header\n\nRegression, most likely from commit {ID}", [ID]),
        (f"Lock the table\n\nThe problem was introduced by {ID}.", [ID]),
        (f"Raise the cap\n\nBefore this change, {ID} cut long rows short.", [ID]),
        (f"Fix paging\n\nSince {ID}, the last page is empty.", [ID]),
        (f"Skip blanks\n\nAfter {ID} a blank is a key, causing a clash.", [ID]),
        (f"Fix the race\n\nIt was mended in 77aa001 and came back with {ID}.", [ID]),
        (f"Remove a stray exit, a mistake\n\nLeftover from {ID}", [ID]),
        (f"Sort again\n\nRegression in 2.1.\n\nFollow-up to {ID}", [ID]),
        (f"Sort again\n\nRegression in 2.1.\nFollow-up to {ID}\nFollow-up to 77aa001", []),
        (f"Sort again\n\nRegression from 77aa001\nFollow-up to {ID}", ["77aa001"]),
        (f"Cover sorting\n\nThis is a regression test.\n\nFollow-up to {ID}", []),
        (f"Cache users\n\nBefore this change, {ID} did the same for groups.", []),
        (f"Drop the helper\n\nSince {ID}, nothing calls it.", []),
        (f"Fix the build\n\nThe macro is unused since {ID}.", []),
        (f"Add a check\n\nRows were wrongly sorted, as fixed in {ID}.", []),
        (f"Add a check\n\nThe regression was fixed via {ID}.", []),
        ("Sort again\n\nIt was wrongly reported in #12.", []),
        ("Check the length\n\nFixes #1234567", []),
        ("Check the length\n\nFixes: #12", []),
        (f"Check the length\n\nFollow-up to {ID}", []),
        (f"Use the helper introduced in {ID}", []),
        ("Fix a regression in parsing, closes #12", []),
        ("Fix a regression in parsing. #12 has more", []),
        ("Fix a bug in the parser (#12)", []),
        ("Work around a bug in other/project#12", []),
    ],
)
def test_causes(message, expected):
    assert messages.causes(message) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f'Revert "Add a cache"\n\nThis reverts commit\n{ID}.', [ID]),
        ('Revert "Add a cache" (#9)\n\nReverts acme/shop#7', ["#7"]),
        ("Revert #7 and #8, which lose data", ["#7", "#8"]),
        ('Revert "Add a cache"', ["Add a cache"]),
        ("Add a button to revert a draft", []),
    ],
)
def test_reverts(message, expected):
    assert messages.reverted(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Merge pull request #7 from dev/cache",
        "Add a cache (#7)",
        "Merged PR 7: Add a cache",
        "Merge branch 'cache'\n\nSee merge request acme/shop!7",
        "Add a cache\n\nFixes #5\nCloses #7",
    ],
)
def test_a_commit_says_by_which_pull_request_it_came(message):
    assert messages.pull_requests(message) == ["#7"]


def test_a_description_has_no_signatures_and_says_where_it_is_cut():
    signed = "Fix it\n\nIt lost\na row.\n\nSigned-off-by: Test <test@example.invalid>"
    assert messages.description(signed) == "Fix it. It lost a row."
    long = messages.description(f"Fix it\n\n{'word ' * 999}\n\nBroken by {ID}")
    assert long.startswith(f"Fix it. Broken by {ID} word")
    assert long.endswith("[...]")


words = ["Fixes: ", "regression from ", "reverts ", "PR", "12", ID, *"# \nİ\u017f٣"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(words), max_size=8).map("".join))
def test_whatever_is_named_stands_in_the_message(message):
    for name in [*messages.causes(message), *messages.reverted(message)]:
        assert name.removeprefix("#") in message
