"""What a server asks of GitHub when it finds many open requests."""

from tests.support.cluster import until
from tests.support.many_requests import crowded

COUNT = 20


def test_a_start_reviews_only_what_is_due_and_a_restart_does_not_look_at_each_request(local):
    with crowded(local, COUNT) as crowd:
        wanted = dict.fromkeys(crowd.numbers, "pending") | dict.fromkeys(crowd.due, "success")
        until(lambda: crowd.states() == wanted)
        first = crowd.used()
        assert first.reviewed == crowd.due
        assert first.calls <= 10 * COUNT  # At this rate, 500 fit into GitHub's 5,000 an hour.
        for change in (crowd.restart, crowd.move_target):
            change()
            later = crowd.used()
            assert (later.reviewed, later.writes) == ([], 0)
            assert later.calls < 3 * COUNT  # A look at one takes about six.
        assert crowd.states() == wanted
