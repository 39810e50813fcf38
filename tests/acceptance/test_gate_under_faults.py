"""The gate on a real Gitea, while deliveries fail and servers are killed."""

import pytest

from tests.support.gate_faults import STEPS, trial

pytestmark = pytest.mark.gitea


def test_once_all_is_quiet_every_status_is_right_and_nothing_was_posted_twice(local, gitea):
    # With this seed, the push, the retarget and the rewind each change which defects are held.
    with trial(local, gitea, seed=14) as run:
        run.burst()
        run.check()
    assert {*STEPS, "kill", "restart"} <= run.counts.keys()
    assert run.relay.counts.keys() == {"dropped", "passed", "repeated"}
    assert run.taken.keys() == {"dismiss", "override"}
