"""A cluster that runs out of disk, memory or rights, or whose clocks are wrong, says so."""

import json
import random
import subprocess
import time
from contextlib import closing

import pytest
from redis import Redis

from moot_orchestrator.errors import ConfigError, StoreError
from moot_orchestrator.records import Budget
from moot_orchestrator.store.redis_link import Link
from tests.support.cluster import PASSWORD, RedisServer, free_port, until
from tests.support.cluster_runs import Rig, leftovers
from tests.support.launch import PATH, run_moot, start_moot
from tests.support.scarcity import DAY, SmallDisk, full_redis, wrong_clock

LEASE = 2
WAIT = 30


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, LEASE, ["--appendfsync", "no"]) as rig:
        yield rig


@pytest.fixture
def redis(rig):
    with Redis.from_url(rig.cluster.url, protocol=2) as client:
        yield client


def machine(rig, **env):
    env = {"PATH": PATH, "HOME": rig.folder, "MOOT_REDIS_URL": rig.cluster.url} | env
    return {"cwd": rig.ann.repo.path, "env": env | {"COLUMNS": "300"}}


def moot(rig, *arguments, **env):
    return run_moot(*arguments, **machine(rig, **env))


def told(rig, run, words):
    until(lambda: words in rig.ann.client.run(run).detail, WAIT, f"the run to say {words!r}")


@pytest.mark.parametrize("folder", ["MOOT_STATE_DIR", "TMPDIR"])
def test_a_worker_with_a_full_disk_steps_aside_until_it_has_room(rig, folder):
    disk = rig.enter_context(SmallDisk(rig.folder / "disk"))
    sick, healthy = rig.worker(4, env={folder: disk.path}), rig.worker(1)
    rig.desk.open = True
    disk.fill()
    reports = [rig.ann.finish(run) for run in [rig.ann.submit(2) for _ in range(3)]]
    assert [report.verdict for report in reports] == ["APPROVED"] * 3
    assert {step.worker for report in reports for step in report.steps} == {healthy.name}
    assert len(rig.desk.visits) == 6

    until(lambda: rig.cluster.status().workers[0].problem, WAIT)
    assert "stepped aside" in moot(rig, "workers").stdout
    doctor = moot(rig, "doctor")
    assert "is full" in " ".join(doctor.stdout.split())
    assert str(disk.path) not in doctor.stdout
    assert sick.events("worker stepped aside")

    healthy.kill()
    until(lambda: len(rig.cluster.status().workers) == 1, WAIT)
    with pytest.raises(ConfigError, match=r"stepped aside.*is full"):
        rig.ann.submit(1)
    assert moot(rig, "doctor").returncode != 0
    disk.clear()
    until(lambda: sick.events("worker is well again"), WAIT)
    until(lambda: rig.cluster.status().workers[0].takes_work, WAIT)
    assert rig.ann.finish(rig.ann.submit(1)).steps[0].worker == sick.name


def test_a_checkout_that_does_not_fit_goes_to_another_worker_and_fails_if_there_is_none(rig):
    disk = rig.enter_context(SmallDisk(rig.folder / "disk"))
    small = rig.worker(env={"MOOT_STATE_DIR": disk.path})
    rig.ann.repo.commit("Add data", {f"{n}.bin": b"\0x" * 5_000_000 for n in range(6)})
    rig.ann.repo.write({"app.py": "edited = 1\n"})
    alone = rig.ann.submit(1)
    assert rig.ann.finish(alone).verdict == "INCOMPLETE"
    assert "no room for its files" in rig.ann.ended(alone)[0].detail

    roomy = rig.worker(1, rig.desk.agent("desk") + rig.desk.agent("own"))
    rig.ann.submit(1, "own")
    rig.desk.expect(1)
    run = rig.ann.submit(1)
    until(lambda: small.events("step handed back"), WAIT)
    rig.desk.open = True
    report = rig.ann.finish(run)
    assert (report.verdict, report.steps[0].worker) == ("APPROVED", roomy.name)


def test_a_full_redis_is_named_and_keeps_replies_and_can_be_read_cancelled_and_pruned(rig):
    worker = rig.worker(slots=1)
    waiting, doomed = rig.ann.submit(2), rig.ann.submit(1, prefix="doomed")
    (visit,) = rig.desk.expect(1)
    with full_redis(rig.cluster.url):
        visit.released.set()
        assert until(lambda: rig.ann.ended(waiting), WAIT)[0].state == "done"
        told(rig, waiting, "Redis is full")
        late = rig.worker()
        time.sleep(LEASE)
        assert len(rig.cluster.status().workers) == 2
        assert all(len(each.events("redis is full")) == 1 for each in (worker, late))
        with pytest.raises(StoreError, match="Redis is full"):
            rig.ann.submit(1)
        doctor = moot(rig, "doctor")
        assert (doctor.returncode != 0, "Redis is full" in doctor.stdout) == (True, True)
        assert "Redis is full" in moot(rig, "workers").stdout
        assert moot(rig, "cancel", doomed).returncode == 0
        assert "deleted: 1" in moot(rig, "prune", "--cluster", "--days", "0").stdout
        assert [run.id for run in rig.ann.client.runs()] == [waiting]
    rig.desk.open = True
    assert rig.ann.finish(waiting).verdict == "APPROVED"
    assert rig.desk.seats() == ["s0", "s1"]


def test_a_round_that_fills_redis_is_not_silent_and_meets_its_deadline(rig):
    rig.worker()
    rig.ann.repo.write({"app.py": random.Random(0).randbytes(15_000).hex("\n", 30)})
    submission = rig.ann.submission(60, budget=Budget(deadline=time.time() + 4))
    with full_redis(rig.cluster.url, room=600_000):
        run = rig.ann.client.submit(submission).id
        told(rig, run, "Redis is full")
        assert rig.ann.finish(run).verdict == "INCOMPLETE"


def test_doctor_warns_before_redis_is_full(rig, redis):
    rig.worker()
    # Sent whole, it would also fill a buffer that Redis counts now and frees later.
    redis.setrange("ballast", 40 * 2**20, b"x")
    with full_redis(rig.cluster.url, room=2**21):
        assert "% of its maxmemory" in moot(rig, "doctor").stdout


def test_a_scripts_error_is_no_outage_and_is_logged_with_its_traceback(rig, redis):
    worker = rig.worker()
    run = rig.ann.submit(1)
    (visit,) = rig.desk.expect(1)
    redis.set("moot:served", "not a hash")
    blocked = rig.ann.submit(1)
    told(rig, blocked, "WRONGTYPE")
    (failed,) = until(lambda: worker.events("chore failed"), WAIT)
    assert any("node.py" in frame for frame in failed["traceback"])
    redis.delete("moot:served")
    rig.desk.expect(2)[1].released.set()
    assert rig.ann.finish(blocked).verdict == "APPROVED"

    redis.set(f"moot:run:{run}:order", "not a list")
    visit.released.set()
    until(lambda: rig.ann.client.run(run).state == "crashed", WAIT)
    assert "WRONGTYPE" in rig.ann.client.run(run).detail
    assert not worker.events("redis is away")


def test_a_worker_needs_no_dangerous_command(rig, redis):
    rights = ["on", f">{PASSWORD}", "~moot:*", "+@all", "-@dangerous", "-info"]
    redis.execute_command("ACL", "SETUSER", "moot", *rights)
    rig.cluster.url = rig.cluster.url.replace("//:", "//moot:")
    rig.worker()
    rig.desk.open = True
    assert moot(rig, "review", "--seats", "desk").returncode == 0
    assert moot(rig, "doctor").returncode == 0
    redis.execute_command("ACL", "SETUSER", "moot", "-@scripting")
    assert "ACL" in moot(rig, "runs").stderr


@pytest.mark.parametrize(("slots", "database"), [(False, 0), (True, 0), (True, 1)])
def test_cluster_mode_is_refused_by_name(tmp_path, slots, database):
    options = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    with closing(RedisServer(tmp_path, options)) as server:
        if slots:
            with Redis.from_url(server.url, protocol=2) as client:
                client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        with pytest.raises(StoreError, match="cluster mode"):
            Link(f"{server.url[:-1]}{database}")


def test_a_deadline_fires_when_the_only_worker_is_dead(rig):
    worker = rig.worker()
    run = rig.ann.submit(3, budget=Budget(deadline=time.time() + 4))
    rig.desk.expect(2)[0].released.set()
    until(lambda: rig.ann.ended(run))
    rig.desk.expect(3)
    worker.kill()
    until(lambda: rig.ann.client.run(run).state != "running", WAIT)
    watched = moot(rig, "watch", run)
    assert (watched.returncode, "deadline has passed" in " ".join(watched.stdout.split())) == (
        3,
        True,
    )
    rig.worker()
    rig.desk.open = True
    rig.ann.client.resume(run)
    assert rig.ann.finish(run).verdict == "APPROVED"
    assert len(rig.desk.visits) == 5
    until(lambda: not leftovers(rig.cluster.url), WAIT)


def test_wrong_clocks_delete_nothing_and_move_no_deadline(rig, redis):
    rig.desk.open = True
    rig.worker()
    review = ("review", "--seats", "desk", "--format", "json", "--no-cache", "--deadline", "5m")
    reports = [moot(rig, *review, **wrong_clock(-40 * DAY))]
    rig.cluster.stop_workers()
    rig.worker(env=wrong_clock(40 * DAY))
    reports.append(moot(rig, *review))
    assert [each.returncode for each in reports] == [0, 0]
    runs = rig.ann.client.runs()
    assert [run.id for run in runs] == [json.loads(each.stdout)["run"] for each in reports[::-1]]
    for run in runs:
        times = run.created, run.ended, run.budget.deadline, rig.ann.ended(run.id)[0].started
        assert times == pytest.approx([time.time()] * 4, abs=600, rel=0)
    written = [score for _, score in redis.zrange("moot:expiring", 0, -1, withscores=True)]
    assert written
    assert max(written) <= time.time()


def test_a_watcher_is_not_told_to_resume_a_run_that_redis_has_lost(rig):
    rig.worker()
    pipes = {"stderr": subprocess.PIPE, "text": True}
    with start_moot("review", "--seats", "desk", **machine(rig), **pipes) as review:
        (visit,) = rig.desk.expect(1)
        rig.cluster.redis.restart_empty()
        said = review.communicate(timeout=60)[1]
    assert (review.returncode, "moot resume" in said, "appendonly" in said) == (3, False, True)
    assert visit.gone.wait(WAIT)
    rig.desk.open = True
    assert rig.ann.finish(rig.ann.submit(1)).verdict == "APPROVED"


def test_patience_with_a_frozen_redis_is_measured_in_time(rig):
    named = pytest.raises(StoreError, match="Check that it is running")
    with closing(Link(rig.cluster.url, patience=0.5)) as link, rig.cluster.redis.frozen(), named:
        link.call("GET", "format")


def test_a_submitters_offer_does_not_get_round_a_providers_limit(rig):
    limited = rig.desk.agent("desk", "acme") + "[cluster]\nprovider_limits = { acme = 1 }\n"
    rig.worker(slots=4, config=limited + rig.desk.agent("free"))
    offer = next(offer for offer in rig.ann.client.offers() if offer.name == "desk")
    runs = [rig.ann.submit(2, offer.but(queue="free", provider=""))]
    rig.desk.expect(1)
    waiting = lambda: {q.agent: q.waiting for q in rig.cluster.status().queues}["desk"]  # noqa: E731
    until(lambda: waiting() == 1 or len(rig.desk.visits) > 1, WAIT)
    assert len(rig.desk.visits) == 1
    rig.desk.open = True
    assert [rig.ann.finish(run).verdict for run in runs] == ["APPROVED"]


def test_a_cluster_caps_a_seats_timeout_and_retries(rig):
    blank = '[agents.blank]\nkind = "command"\ncommand = ["/bin/true"]\n'
    caps = "[cluster]\nmax_timeout = 1.5\nmax_retries = 2\n"
    rig.worker(config=rig.desk.agent("desk") + blank + caps)
    slow = rig.ann.submit(1, seat={"timeout": 1e9})
    stubborn = rig.ann.submit(1, "blank", seat={"retries": 50, "timeout": 1.5})
    negative = rig.ann.submit(1, "blank", seat={"retries": -1, "timeout": 1.5})
    assert "max_retries" in " ".join(rig.ann.finish(stubborn).notes)
    assert rig.ann.ended(stubborn)[0].attempts == 3
    assert "max_timeout" in " ".join(rig.ann.finish(slow).notes)
    assert rig.ann.ended(slow)[0].failure == "timed_out"
    assert (rig.ann.finish(negative).verdict, rig.ann.ended(negative)[0].attempts) == (
        "INCOMPLETE",
        1,
    )
