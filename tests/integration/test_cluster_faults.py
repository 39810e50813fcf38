"""Real processes are killed, frozen and cut off. Each run still ends, each step recorded once."""

import signal
import time
from contextlib import closing

import pytest

from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.redis_jobs import Jobs
from moot_orchestrator.store.redis_link import Link
from moot_worker.cluster.node import MAX_DEATHS
from moot_worker.cluster.tasks import Tasks
from tests.support.cluster import PASSWORD, until
from tests.support.cluster_runs import Cable, Rig, leftovers
from tests.support.launch import PATH, start_moot

LEASE = 3
SHORT_LEASE = 1.5
"""For a worker that stays connected, and so keeps its steps for three leases."""


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, LEASE) as rig:
        yield rig


def ends_well(rig, run, turns):
    """The run is approved after exactly these turns, and leaves no process or job behind."""
    rig.desk.open = True
    report = rig.ann.finish(run)
    assert report.verdict == "APPROVED"
    assert sorted(step.seat for step in rig.ann.ended(run)) == sorted(set(turns))
    assert sorted(rig.desk.seats()) == sorted(turns)
    assert all(visit.gone.wait(60) for visit in rig.desk.visits)
    assert leftovers(rig.cluster.url) == []
    return {step.seat: step for step in report.steps}


def spooled(worker):
    return list((worker.folder / "state/worker/spool").iterdir())


def test_a_killed_workers_step_restarts_and_a_long_healthy_turn_does_not(rig):
    doomed = rig.worker(slots=1)
    run = rig.ann.submit(2)
    (first,) = rig.desk.expect(1)
    survivor = rig.worker()
    rig.desk.expect(2)
    doomed.kill()
    assert first.gone.wait(60)
    rig.desk.expect(3)
    time.sleep(LEASE)
    steps = ends_well(rig, run, ["s0", "s0", "s1"])
    assert (steps["s0"].worker, steps["s0"].attempts, steps["s1"].attempts) == (survivor.name, 2, 1)
    assert [worker.name for worker in rig.cluster.status().workers] == [survivor.name]


def test_a_run_goes_on_when_its_submitter_is_killed(rig):
    rig.worker()
    env = {"PATH": PATH, "HOME": str(rig.folder), "MOOT_REDIS_URL": rig.cluster.url}
    with start_moot("review", "--seats", "desk", cwd=rig.ann.repo.path, env=env) as submitter:
        rig.desk.expect(1)
        submitter.kill()
    ends_well(rig, rig.ann.client.runs()[0].id, ["desk"])


def test_a_silent_worker_keeps_its_step_past_a_lease_only_while_it_is_connected(rig):
    rig.lease = 60
    frozen = rig.worker()
    rig.ann.submit(1)
    rig.desk.expect(1)
    with closing(Link(rig.cluster.url)) as link, link.guarded() as client:
        until(lambda: client.pubsub_channels())
        frozen.send_signal(signal.SIGSTOP)
        (job,) = link.call("ZRANGE", "leases", 0, -1)
        other, status = Jobs(link, "other", 60), rig.cluster.status().workers[0]
        other.beat(status, {})
        link.call("ZADD", "leases", link.now() - 60, job)
        assert other.reap() == []
        frozen.kill()
        assert len(until(other.reap)) == 1


def test_the_late_result_of_a_frozen_worker_is_refused(rig):
    rig.lease = SHORT_LEASE
    frozen = rig.worker()
    run = rig.ann.submit(1)
    (first,) = rig.desk.expect(1)
    other = rig.worker()
    frozen.send_signal(signal.SIGSTOP)
    first.released.set()
    rig.desk.expect(2)
    frozen.send_signal(signal.SIGCONT)
    until(lambda: frozen.events("late result refused"))
    assert ends_well(rig, run, ["s0", "s0"])["s0"].worker == other.name


def test_a_frozen_worker_keeps_a_turn_that_nobody_took_over(rig):
    rig.lease = SHORT_LEASE
    frozen = rig.worker()
    run = rig.ann.submit(1)
    rig.desk.expect(1)
    reaper = rig.worker(config="")
    frozen.send_signal(signal.SIGSTOP)
    until(lambda: reaper.events("step lost its worker"))
    frozen.send_signal(signal.SIGCONT)
    until(lambda: rig.ann.history(run)[-1].state == "running")
    assert ends_well(rig, run, ["s0"])["s0"].attempts == 1


def test_a_worker_that_is_cut_off_stops_its_stale_turn_when_it_is_back(rig):
    rig.lease = SHORT_LEASE
    with Cable(rig.cluster.port) as cable:
        url = rig.cluster.url.replace(f":{rig.cluster.port}/", f":{cable.port}/")
        rig.worker(env={"MOOT_REDIS_URL": url})
        run = rig.ann.submit(1)
        (stale,) = rig.desk.expect(1)
        other = rig.worker()
        cable.whole.clear()
        rig.desk.expect(2)
        assert not stale.gone.is_set()
        cable.whole.set()
        assert stale.gone.wait(60)
        assert ends_well(rig, run, ["s0", "s0"])["s0"].worker == other.name


def test_an_outage_of_redis_loses_no_reply_and_reruns_no_turn(rig):
    workers = [rig.worker(slots=1, wait=False) for _ in range(2)]
    for worker in workers:
        rig.cluster.wait_for(worker)
    run = rig.ann.submit(3)
    finishing, _ = rig.desk.expect(2)
    rig.cluster.kill_redis()
    finishing.released.set()
    until(lambda: any(map(spooled, workers)))
    time.sleep(LEASE)
    rig.cluster.start_redis()
    rig.desk.expect(3)
    time.sleep(LEASE)
    ends_well(rig, run, ["s0", "s1", "s2"])
    until(lambda: not any(map(spooled, workers)))
    assert all(w.events("redis is away") and PASSWORD not in w.log() for w in workers)


def test_a_reply_outlives_both_redis_and_its_worker(rig):
    worker = rig.worker()
    run = rig.ann.submit(1)
    (visit,) = rig.desk.expect(1)
    rig.cluster.kill_redis()
    visit.released.set()
    until(lambda: [file for file in spooled(worker) if file.stat().st_size])
    worker.kill()
    rig.cluster.start_redis()
    rig.worker(env={"MOOT_STATE_DIR": worker.folder / "state"})
    assert ends_well(rig, run, ["s0"])["s0"].worker == worker.name


def test_steps_are_sent_again_when_celerys_queue_is_deleted(rig):
    rig.worker(slots=1)
    run = rig.ann.submit(3)
    rig.desk.expect(1)
    queues = {"changeset/desk": "desk"}
    # The only worker is busy, so what another one publishes stays in the queue.
    with (
        closing(Link(rig.cluster.url)) as link,
        closing(Tasks(link, False, queues, print)) as tasks,
    ):
        for job in Jobs(link, "other", LEASE).admit(2, queues, {}):
            tasks.publish(*job)
        with link.guarded() as client:
            assert client.llen("moot:celery:changeset/desk") == 2
            client.delete(*client.keys("moot:celery:*"))
    ends_well(rig, run, ["s0", "s1", "s2"])


def test_a_step_that_keeps_killing_workers_fails_in_the_end(rig):
    worker = rig.worker()
    run = rig.ann.submit(1)
    for turn in range(1, MAX_DEATHS + 1):
        rig.desk.expect(turn)
        worker.kill()
        worker = rig.worker()
    assert rig.ann.finish(run).verdict == "INCOMPLETE"
    (step,) = rig.ann.ended(run)
    assert (step.failure, step.attempts, len(rig.desk.visits)) == ("crashed", 3, 3)
    assert "3 workers died" in step.detail


def test_a_worker_that_comes_back_does_not_count_as_killed_by_its_step(rig):
    busy = rig.worker(slots=1)
    run = rig.ann.submit(2)
    rig.desk.expect(1)
    with closing(RedisStore(rig.cluster.url)) as store:
        jobs, expiring = (Jobs(store.link, "other", lease) for lease in (60, 0))

        def claim(token):
            ((_, _, step),) = until(lambda: jobs.admit(1, {"changeset/desk": "desk"}, {}))
            return expiring.claim(run, step, token)

        claim("first")
        second = claim("second")
        assert not store.record(run, second.step.but(state="done"), token="first")
        third = claim("third")
    assert [(each.losses, each.deaths) for each in (second, third)] == [(1, 1), (2, 1)]
    assert ends_well(rig, run, ["s0", "s1"])["s1"].worker == busy.name


def test_a_run_goes_on_while_its_worker_is_replaced_by_a_newer_version(rig):
    old = rig.worker(slots=1)
    first = rig.ann.submit(1, prefix="a")
    (visit,) = rig.desk.expect(1)
    new = rig.worker(slots=1, version="0.10.0")
    visit.released.set()
    assert rig.ann.finish(first).verdict == "APPROVED"
    run = rig.ann.submit(3)
    rig.desk.expect(3)
    old.terminate()
    until(lambda: any(worker.draining for worker in rig.cluster.status().workers))
    rig.desk.open = True
    assert (rig.ann.finish(run).verdict, old.wait(60)) == ("APPROVED", 0)
    assert sorted(rig.desk.seats()) == ["a0", "s0", "s1", "s2"]
    assert {step.worker for step in rig.ann.ended(run)} == {old.name, new.name}
    # It asked the first run's step. Every later replay was left to the newer version.
    assert len(old.events("run advanced")) == 1


def test_sigterm_drains_and_the_watcher_is_told_that_no_worker_is_left(rig):
    worker = rig.worker(slots=1, fresh=True)
    run = rig.ann.submit(2)
    (visit,) = rig.desk.expect(1)
    worker.terminate()
    until(lambda: rig.cluster.status().workers[0].draining)
    time.sleep(LEASE)
    assert [len(each.steps) for each in rig.cluster.status().workers] == [1]
    visit.released.set()
    assert worker.wait(60) == 0
    assert (rig.desk.seats(), rig.cluster.status().workers) == (["s0"], ())
    until(lambda: "No worker is running" in rig.ann.client.run(run).detail)
    rig.worker(config="")
    until(lambda: "No worker offers desk" in rig.ann.client.run(run).detail)
    rig.worker()
    ends_well(rig, run, ["s0", "s1"])
    assert rig.ann.client.run(run).detail == ""
