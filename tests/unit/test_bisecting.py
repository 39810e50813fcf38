"""Each history is a string, newest first: `f` and `F` fail in two ways, `p` passes, `?` can't."""

import pytest

from moot.service.evaluation.bisecting import last_pass, search
from moot.service.evaluation.runners import Result

RESULTS = {
    "f": Result("failed", "Error: 19"),
    "F": Result("failed", "Error: unknown option"),
    "p": Result("passed"),
    "?": Result("unclear"),
}


@pytest.mark.parametrize(
    "history",
    [
        "f" * 700 + "p" * 300,
        "f" * 100 + "p" * 3 + "?" * 900,
        "f" * 100 + "p" * 3 + "F" * 900,
        "f" * 10 + "?" * 30 + "f" * 30 + "p" * 500,
        "f" * 3 + "p" * 2 + "?" * 40 + "p" * 500,
        "ffpfff",
    ],
    ids=len,
)
def test_it_finds_the_last_pass_in_few_runs(history):
    seen = search(len(history), lambda at: RESULTS[history[at]])
    good = history.index("p")
    assert (last_pass(seen), seen[good - 1].outcome, len(seen) < 20) == (good, "failed", True)


@pytest.mark.parametrize("rest", ["f" * 900, "?" * 900, "?" * 900 + "p"], ids=len)
def test_it_gives_up_where_no_pass_lies_beside_a_failure(rest):
    history = "f" * 100 + rest
    seen = search(len(history), lambda at: RESULTS[history[at]])
    good = last_pass(seen)
    assert len(seen) < 30
    assert good is None or history[good - 1] == "?"
