"""The ledger's state machine at length, and then with one rule taken out at a time.

    python -m benchmarks.rules [EXAMPLES]

With every rule it must pass, and without any one of these it must fail.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

from moot_orchestrator.findings.relevance import Work
from moot_orchestrator.findings.state import _Case
from moot_orchestrator.flows.common.run_ledger import Reviewed
from tests import conftest  # noqa: F401 (It sets Hypothesis up.)
from tests.flows import test_ledger_machine as machine
from tests.support.reviews import open_store

WITHOUT = {
    "a second verifier": (_Case, "_settles", lambda case, ruled: True),
    "a lift that lapses with its grounds": (Reviewed, "bears", lambda content, grounds: True),
    "disputes": (_Case, "_unheard_dispute", lambda case: None),
    "findings of other branches": (
        Work,
        "applying",
        lambda work, found: [n for n in found if any(e.scope in work.scopes for e in found[n])],
    ),
}


def outcome():
    with tempfile.TemporaryDirectory() as name, open_store("sqlite", Path(name)) as store:
        try:
            machine.test_a_confirmed_defect_blocks_until_it_is_mended_or_dismissed(store, name)
        except* AssertionError as failed:
            print(f"fails: {failed.exceptions[0]}", flush=True)
        else:
            print("passes", flush=True)


if __name__ == "__main__":
    machine.EXAMPLES, machine.SEED = int(sys.argv[1]) if sys.argv[1:] else 100, 1
    print(f"With every rule, in {machine.EXAMPLES} examples, it ", end="")
    outcome()
    for rule, patch in WITHOUT.items():
        with mock.patch.object(*patch):
            print(f"Without {rule}, it ", end="")
            outcome()
