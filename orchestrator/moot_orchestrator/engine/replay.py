"""Advancing a run: the one mechanism behind starting, resuming, pausing and recovering."""

import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.engine import registry, sharing
from moot_orchestrator.engine.api import Replay, StepFailed, Waiting, current
from moot_orchestrator.engine.history import Diverged, StepHistory
from moot_orchestrator.errors import MootError, StoreError
from moot_orchestrator.records import Run, Snapshot, Step
from moot_orchestrator.results import Result, seat_row
from moot_orchestrator.store.base import Store

log = logging.getLogger(__name__)
OpenTree = Callable[[Snapshot], Tree]


def replay(
    run: Run, input: str, steps: Sequence[Step], open_tree: OpenTree, store: Store | None = None
) -> tuple[Replay, Result | None]:
    """Run the flow until it waits. The result is None unless it came to its end.

    The store holds the ledger, and the questions and pauses that an earlier Moot worded otherwise.
    """
    state = Replay(run, StepHistory(run, steps, store), functools.cache(open_tree), store)
    token = current.set(state)
    try:
        value = registry.load(run.flow).call(input)
        state.settle()
    except Waiting:
        state.draft = _with_seats(state.draft or Result(), state)
        return state, None
    except StepFailed as error:
        return state, _with_seats(_incomplete(state.draft or Result(), str(error)), state)
    finally:
        current.reset(token)
    failed = [step for step in state.used.values() if step.state != "done"]
    return state, _with_seats(_conclude(value, failed), state)


def advance(
    store: Store,
    run_id: str,
    open_tree: OpenTree,
    handed_over: Callable[[Run, BaseException], bool] = lambda run, error: False,
) -> list[Step]:
    """Replay a run that waits for no step, store what follows, and return the steps to perform.

    Safe to call at any time and from several places: of two that race, one changes nothing.
    An error stops the run, unless it is this machine's and the run is `handed_over` to another.
    """
    run = store.run(run_id)
    if run is None or run.state != "running":
        return []
    steps = store.steps(run_id)
    if any(step.generation == run.generation and not step.ended for step in steps):
        return []
    input = store.input(run_id)
    try:
        state, result = replay(run, input, steps, open_tree, store)
        latest = result or state.draft
        dumped = latest.model_dump_json() if latest else None
    except StoreError:
        raise
    except (Exception, Diverged, SystemExit) as error:
        log.debug("the flow of run %s crashed", run_id, exc_info=True)
        if handed_over(run, error):
            return []
        known = isinstance(error, MootError | Diverged)
        detail = str(error) if known else f"The flow raised {type(error).__name__}: {error}"
        store.update(run.stopped("crashed", detail))
        return []
    # First, so that no verdict is ever stored without the findings that it rests on.
    if run.snapshot and not run.evaluation:
        store.append(run.snapshot.project, state.entries)
    run = run.but(detail="")  # A watcher may have noted that it waits for a worker.
    if result is not None:
        run = run.but(state="finished", verdict=result.verdict, ended=time.time())
    elif state.pause is not None:
        verdict = latest.verdict if latest and latest.verdict in ("REVISE", "SPLIT") else None
        run = run.but(state="paused", pause=state.pause, verdict=verdict)
    now = store.now()
    state.missing = [step.but(asked=now) for step in sharing.marked(state.questions())]
    if store.update(run, state.questions(), dumped) is None:
        return []
    return state.missing


def _conclude(value: object, failed: Sequence[Step]) -> Result:
    """Failed steps make the result incomplete, unless the flow weighed them in its own verdict."""
    if isinstance(value, Result):
        result = value
        if value.verdict:
            failed = [step for step in failed if step.failure == "budget"]
    else:
        outcome = to_jsonable_python(value)
        plain = isinstance(value, BaseModel | dict)
        result = Result(outcome=outcome if plain else {"result": outcome})
    if not failed:
        return result
    steps = "A step was" if len(failed) == 1 else f"{len(failed)} steps were"
    return _incomplete(result, f"{steps} not done: {failed[0].detail}.")


def _with_seats(result: Result, state: Replay) -> Result:
    """Fill in the seats that the flow asked, unless it has listed its seats itself."""
    if result.seats:
        return result
    steps = defaultdict(list)
    for step in state.used.values():
        steps[step.seat].append(step if step.ended else None)
    return result.but(
        seats=tuple(seat_row(seat, steps[name]) for name, seat in state.seats.items())
    )


def _incomplete(result: Result, why: str) -> Result:
    # Without its gate, the verdict stays INCOMPLETE whatever is dismissed later.
    return result.but(verdict="INCOMPLETE", gate=None, notes=(*result.notes, why))
