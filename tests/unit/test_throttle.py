import pytest

from moot_worker.gateway.limits import Throttle


class ClockedStore:
    now, value = 1000.0, None

    def change(self, table, key, change):
        value, answer = change(self.value, self.now)
        self.value = value or self.value
        return answer


@pytest.fixture
def store():
    return ClockedStore()


def gap(store):
    throttle = Throttle(store, "p")
    while wait := throttle.take():
        store.now += wait
    return throttle.take()


def test_refusals_of_requests_that_were_sent_together_narrow_it_once(store):
    turns = [Throttle(store, "p") for _ in range(16)]
    assert [turn.take() for turn in turns] == [0] * 16
    store.now += 0.5
    for turn in turns:
        turn.narrow(1)
    assert turns[0].take() == 1
    assert gap(store) == pytest.approx(1.1)


def test_it_narrows_at_each_later_refusal_and_widens_without_one(store):
    throttle = Throttle(store, "p")
    for _ in range(2):
        while wait := throttle.take():
            store.now += wait
        throttle.narrow(1)
    assert gap(store) == pytest.approx(1.375, 0.01)
    store.now += 45
    assert 0.6 < gap(store) < 0.7
    store.now += 90
    assert Throttle(store, "p").take() == Throttle(store, "p").take() == 0


def test_a_clock_that_was_set_back_holds_nobody(store):
    Throttle(store, "p").narrow(10)
    store.now -= 500
    assert Throttle(store, "p").take() == 0
