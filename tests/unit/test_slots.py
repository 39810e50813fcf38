import functools
import queue
import threading

import pytest

from moot_orchestrator.engine.local import Slots


def order_of(count, first, then):
    """The order in which jobs start, if each time the oldest ends. `then` finds all slots taken."""
    slots, started, order = Slots(count), queue.Queue(), []

    def job(name):
        started.put((name, end := threading.Event()))
        end.wait(60)

    for name in first:
        slots.submit(name[0], functools.partial(job, name))
    running = [started.get(timeout=60) for _ in range(count)]
    for name in then:
        slots.submit(name[0], functools.partial(job, name))
    for _ in range(len(first) + len(then) - count):
        running.pop(0)[1].set()
        running.append(started.get(timeout=60))
        order.append(running[-1][0])
    for _, end in running:
        end.set()
    slots.close()
    return order


def test_a_free_slot_goes_to_the_user_with_the_fewest_in_flight():
    order = order_of(4, [f"a{n}" for n in range(200)], ["b0", "b1", "b2"])
    assert order[:3] == ["b0", "b1", "a4"]
    assert order.index("b2") < 6
    assert [name for name in order if name[0] == "a"] == [f"a{n}" for n in range(4, 200)]


def test_users_take_turns_on_one_slot():
    order = order_of(1, ["a0", "a1", "a2"], ["b0", "b1", "c0"])
    assert order == ["b0", "c0", "a1", "b1", "a2"]


def test_a_job_that_fails_or_is_cancelled_gives_its_slot_back():
    slots, go, done = Slots(1), threading.Event(), []
    slots.submit("a", lambda: go.wait(60))
    assert slots.submit("a", lambda: done.append("cancelled")).cancel()
    failing = slots.submit("a", lambda: 1 / 0)
    slots.submit("a", lambda: done.append("last"))
    go.set()
    slots.close()
    with pytest.raises(ZeroDivisionError):
        failing.result()
    assert done == ["last"]
