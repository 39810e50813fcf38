"""Fifty pushes to ten pull requests on a real Gitea, gated by `moot serve`.

    pytest -s benchmarks/pushes.py

Each last commit must end with the right status, given once, and no comment may be posted twice.
"""

import contextlib
import time

import pytest

from tests.conftest import cleared_environment, forked_commands  # noqa: F401 (fixtures)
from tests.support.cli import Moot
from tests.support.cluster import Cluster
from tests.support.gitea import Gitea, wait_for
from tests.support.webhooks import BUGGY, MENDED, gated

REQUESTS, PUSHES = 10, 5


def files(number, push):
    """Odd requests end with the defect. Even ones have it until their last push."""
    code = MENDED if push == PUSHES and number % 2 == 0 else BUGGY
    return code | {"notes.txt": f"Request {number}, push {push}\n"}


def commits(project, numbers, push):
    """One for each request. They are sent together, since Gitea is slow to start a push."""
    refs = []
    for number in numbers:
        project.repo.git("switch", "--quiet", f"change-{number}")
        refs.append(f"{project.repo.commit('Change', files(number, push))}:change-{number}")
    return refs


@pytest.mark.timeout(900)
@pytest.mark.parametrize("runner", ["local", "cluster"])
def test_fifty_pushes(tmp_path, runner):
    with contextlib.ExitStack() as stack:
        gitea = stack.enter_context(contextlib.closing(Gitea()))
        cluster = stack.enter_context(Cluster(tmp_path / "redis")) if runner == "cluster" else None
        moot = stack.enter_context(contextlib.closing(Moot(tmp_path, cluster)))
        gate = stack.enter_context(gated(moot, gitea))
        numbers = [gate.project.open(files(n, 0)) for n in range(1, REQUESTS + 1)]
        rounds = [commits(gate.project, numbers, push) for push in range(1, PUSHES + 1)]
        began = time.monotonic()
        for refs in rounds:
            gate.project.repo.git("push", "--quiet", gate.project._remote(), *refs)
        pushed = time.monotonic()
        final = {number: "failure" if number % 2 else "success" for number in numbers}
        wait_for(lambda: not gate.server.store.items("hook-inbox"), 300)
        for number, state in final.items():
            gate.status(number, state)
        ended = time.monotonic()
        for number, state in final.items():
            gate.settle(number)
            given = gate.states(gate.project.head(number))
            assert [each for each in given if each != "pending"] == [state]
            assert len(gate.posts(number)) == 1
            assert len(gate.inline(number)) in ((1,) if state == "failure" else (0, 1))
        states = [run["state"] for run in gate.runs()]
        print(
            f"\n{runner}: {REQUESTS * PUSHES} pushes in {pushed - began:.0f} s, all statuses right "
            f"{ended - pushed:.0f} s later; {len(states)} runs, "
            f"{states.count('cancelled')} cancelled"
        )
