"""The flow, replayed against made-up steps."""

from types import SimpleNamespace

from moot_orchestrator.changes.records import Change, FileChange, Hunk
from moot_orchestrator.engine.replay import replay
from moot_orchestrator.findings.places import Places
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.common.quoting import claims_and_code
from moot_orchestrator.records import Offer, Run, Seat, Snapshot
from moot_orchestrator.results import Finding

SNAPSHOT = Snapshot(tree="t", base_tree="b", project="p")


def review(files, lines, too_long):
    hunk = Hunk(old_start=0, new_start=1, lines=tuple(f"+def f{n}():" for n in range(lines)))
    changed = [FileChange(path=f"{n}.py", added=lines, hunks=(hunk,)) for n in range(files)]
    request = ChangesetRequest(
        change=Change(snapshot=SNAPSHOT, base="", files=changed),
        panel=[Seat(name="a", agent=Offer(name="m"))],
        by_table=False,
        verifiers=(),
    )
    run = Run(id="r", flow="changeset", created=0, version="", snapshot=SNAPSHOT)
    tree = SimpleNamespace(id="t", paths=list, read=lambda path: None, patched=lambda patch: tree)
    tree.count = lambda lines: {}
    steps, result = [], None
    while result is None:
        state, result = replay(run, request.model_dump_json(), steps, lambda snapshot: tree)
        steps += [
            step.failed("too_long", "too long")
            if too_long(step.key)
            else step.but(state="done", reply={"findings": []})
            for step in state.missing
        ]
    return result.verdict, [step.key for step in steps]


def test_a_prompt_that_is_always_too_long_is_not_halved_down_to_single_lines():
    verdict, keys = review(1, 1000, lambda key: True)
    assert (verdict, len(keys)) == ("INCOMPLETE", 127)


def test_the_pass_across_shards_gets_a_shorter_outline_if_it_is_too_long():
    verdict, keys = review(2, 3000, lambda key: key.endswith("/across"))
    assert (verdict, keys[-1]) == ("APPROVED", "review/a/across-1")
    assert review(2, 3000, lambda key: "/across" in key)[0] == "INCOMPLETE"


def test_a_verifier_is_shown_the_claims_own_hunk_however_many_follow():
    hunks = [Hunk(old_start=n, new_start=n, lines=(f"-gone{n}",)) for n in range(1, 40, 8)]
    finding = Finding(id="", file="a.py", line=1, severity="major", claim="", claims=())
    assert "-gone1\n" in claims_and_code(
        finding, Places({}.get), FileChange(path="a.py", hunks=hunks)
    )
