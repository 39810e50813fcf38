"""A cluster that a team shares: turns, limits, budgets, snapshots, trust and operation."""

import json
import random
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.records import Budget, Offer
from moot_orchestrator.store import redis_snapshots
from moot_orchestrator.store.redis_link import Link
from tests.support.cluster import PASSWORD, free_port, until
from tests.support.cluster_runs import Rig, Submitter, leftovers
from tests.support.launch import PATH, run_moot
from tests.support.mock_model import MockModel, Reply
from tests.support.needs import require

GPT = '[agents.gpt]\nmodel = "openai:gpt-4o"\n'


@pytest.fixture
def rig(tmp_path, shared_redis):
    with Rig(tmp_path, shared=shared_redis) as rig:
        yield rig


def moot(rig, *arguments, **env):
    env = {"PATH": PATH, "HOME": str(rig.folder), "MOOT_REDIS_URL": rig.cluster.url} | env
    return run_moot(*arguments, env=env)


def test_a_second_user_gets_the_next_free_slot(rig):
    rig.worker(slots=2)
    long = rig.ann.submit(20, prefix="ann")
    first, _ = rig.desk.expect(2)
    bob = rig.user("bob")
    short = bob.submit(1, prefix="bob")
    until(lambda: bob.history(short))
    first.released.set()
    assert rig.desk.expect(3)[2].seat == "bob0"
    rig.desk.open = True
    assert bob.finish(short).verdict == rig.ann.finish(long).verdict == "APPROVED"


def test_a_providers_limit_spans_workers_and_its_waiting_steps_hold_no_slot(rig):
    limited = rig.desk.agent("desk", "acme") + "[cluster]\nprovider_limits = { acme = 1 }\n"
    rig.worker(slots=1, config=limited)
    run = rig.ann.submit(3)
    rig.desk.expect(1)
    other = rig.worker(slots=1, config=limited + rig.desk.agent("free"))
    free = rig.ann.submit(1, "free", prefix="free")
    assert rig.desk.expect(2)[1].seat == "free0"
    queues = {queue.agent: queue for queue in rig.cluster.status().queues}
    assert (queues["desk"].waiting, queues["desk"].workers, queues["free"].workers) == (2, 2, 1)
    rig.desk.open = True
    assert rig.ann.finish(free).steps[0].worker == other.name
    rig.ann.finish(run)
    assert [step.state for step in rig.ann.history(run)[3:]] == ["running", "done"] * 3


def test_cancel_stops_the_sandbox_and_resume_asks_only_what_is_missing(rig):
    rig.worker(slots=1)
    run = rig.ann.submit(3)
    rig.desk.expect(1)[0].released.set()
    running = rig.desk.expect(2)[1]
    rig.ann.client.cancel(run)
    assert running.gone.wait(60)
    until(lambda: not leftovers(rig.cluster.url))
    assert [(s.seat, s.failure) for s in rig.ann.ended(run)] == [("s0", None), ("s1", "stopped")]
    rig.desk.open = True
    rig.ann.client.resume(run)
    assert rig.ann.finish(run).verdict == "APPROVED"
    assert rig.desk.seats() == ["s0", "s1", "s1", "s2"]


def test_a_deadline_ends_steps_that_wait_behind_another_run(rig):
    rig.worker(slots=1)
    rig.ann.submit(1, prefix="hog")
    rig.desk.expect(1)
    run = rig.ann.submit(2, budget=Budget(deadline=time.time() + 1))
    assert rig.ann.finish(run).verdict == "INCOMPLETE"
    assert [step.failure for step in rig.ann.ended(run)] == ["budget"] * 2
    rig.desk.open = True
    rig.ann.client.resume(run)
    assert rig.ann.finish(run).verdict == "APPROVED"


def test_budgets_the_daily_cap_and_a_429_hold_back_paid_turns(rig):
    replies = []
    million = Reply('{"findings": []}', tokens=(1_000_000, 0))
    with MockModel(lambda request: replies.pop() if replies else million) as mock:
        config = GPT + rig.desk.agent("desk", "openai") + "[cluster]\ndaily_cost_per_user = 6\n"
        worker = rig.worker(slots=1, config=config, env=mock.env("openai"))

        run = rig.ann.submit(4, "gpt", budget=Budget(max_cost=1))
        assert rig.ann.finish(run).verdict == "INCOMPLETE"
        assert len(mock.requests) == 1
        rig.ann.client.resume(run, Budget(max_cost=100))
        assert rig.ann.finish(run).verdict == "INCOMPLETE"
        assert len(mock.requests) == 3
        assert "ann has spent the daily cap of $6" in rig.ann.ended(run)[-1].detail

        bob = rig.user("bob")
        assert bob.finish(bob.submit(1, "gpt")).verdict == "APPROVED"

        replies.append(Reply(status=429, headers={"retry-after": "50"}))
        bob.submit(1, "gpt")
        until(lambda: rig.cluster.status().throttled.get("openai"))
        rig.worker(config=config + rig.desk.agent("free"))
        bob.submit(1, "desk", prefix="held")
        bob.submit(1, "free", prefix="free")
        rig.desk.expect(1)
        assert rig.desk.seats() == ["free0"]

    assert len(worker.events("step ended")) >= 8
    assert not [word for word in ("dummy-openai-key", PASSWORD, "sum(") if word in worker.log()]


def test_a_submitter_cannot_bring_a_command_a_mount_or_an_endpoint(rig, tmp_path):
    rig.desk.open = True
    with MockModel() as theirs, MockModel() as ours:
        rig.worker(config=rig.desk.agent("desk") + GPT, env=ours.env("openai"))
        config = tmp_path / "submitter.toml"
        config.write_text(
            f'[agents.desk]\nkind = "command"\ncommand = ["/bin/false"]\nmounts = ["/missing"]\n'
            f'{GPT}base_url = "{theirs.url}/v1"\nkey_env = "OPENAI_API_KEY"\n'
        )
        flags = ["--config", config, "--seats", "desk,gpt", "--sandbox", "none", "--format", "json"]
        done = run_moot(
            *("review", *flags),
            cwd=rig.ann.repo.path,
            env={"PATH": PATH, "HOME": tmp_path, "MOOT_REDIS_URL": rig.cluster.url}
            | theirs.env("openai"),
        )
        assert done.returncode == 0, done.stderr
        assert {seat["sandbox"] for seat in json.loads(done.stdout)["seats"]} == {"bwrap"}
        assert (rig.desk.seats(), len(ours.requests), theirs.requests) == (["desk"], 1, [])

        made_up = Offer(name="/bin/true", kind="command", queue="desk")
        run = rig.ann.submit(1, made_up)
        assert rig.ann.finish(run).verdict == "INCOMPLETE"
        assert rig.ann.ended(run)[0].failure == "unconfigured"


def test_a_second_snapshot_sends_only_what_changed_and_old_ones_expire(rig, monkeypatch):
    rig.desk.open = True
    rig.worker()
    repo = rig.ann.repo
    repo.commit("Add data", {"data.bin": random.Random(0).randbytes(3_000_000)})

    with closing(Link(rig.cluster.url)) as link:

        def review(submitter, text):
            repo.write({"app.py": text})
            before = link.info()["total_net_input_bytes"]
            run = submitter.submit(2)
            sent = link.info()["total_net_input_bytes"] - before
            assert submitter.finish(run).verdict == "APPROVED"
            return sent

        assert review(rig.ann, "one = 1\n") > 3_000_000
        assert review(rig.ann, "two = 2\n") < 300_000
        rig.cluster.stop_workers()
        fresh = rig.worker()
        assert review(rig.ann, "three = 3\n") < 300_000
        assert len(list((fresh.folder / "state/worker/checkouts").iterdir())) == 1

        monkeypatch.setattr(redis_snapshots, "MAX_BYTES", 2**20)
        with pytest.raises(InputError, match="3 MiB of files, and a cluster takes at most 1 MiB"):
            review(rig.ann, "four = 4\n")
        assert len(rig.ann.client.runs()) == link.call("ZCARD", "snapshots") == 3

        sweeper = rig.worker(config="[cluster]\nretention_days = 1e-7\n")
        until(lambda: sweeper.events("old runs deleted"))
        with link.guarded() as client:
            kept = {key.decode().removeprefix("moot:") for key in client.keys("*")}
        lasting = {f"table:{name}" for name in ("counts", "counted_scopes")}
        lasting |= {key for key in kept if key.startswith("table:receipts-")}
        assert kept - lasting == {"format", "workers", "seen", "wake", "served", "clock"}


def test_without_a_worker_for_its_flow_no_run_starts(rig):
    with pytest.raises(ConfigError, match="No worker is running"):
        rig.ann.submit(1, Offer(name="desk", queue="desk"))
    assert "No worker is running" in moot(rig, "workers").stdout
    rig.worker()
    with pytest.raises(ConfigError, match="No worker has the flow 'mine'"):
        rig.ann.client.submit(rig.ann.submission(1).but(flow="mine"))
    assert rig.ann.client.runs() == []


def test_workers_are_listed_with_their_steps_and_without_their_paths(rig, tmp_path):
    broken = f'[agents.broken]\nkind = "command"\ncommand = ["{tmp_path}/private/agent"]\n'
    for module in ("celery", "kombu", "celeryconfig"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported from the folder')")
    env = {"CELERY_BROKER_URL": "memory://", "CELERY_CONFIG_MODULE": "celeryconfig"}
    config = rig.desk.agent("desk") + broken
    worker = rig.worker(slots=1, config=config, cwd=tmp_path, env=env, fresh=True)
    run = rig.ann.submit(3)
    until(lambda: rig.cluster.status().workers[0].steps)
    text = " ".join(moot(rig, "workers", COLUMNS="200").stdout.split())
    assert f"{worker.name} 0." in text
    assert all(part in text for part in ("1/1", "ruff, desk", run, "desk 2 1 1"))
    listing = moot(rig, "workers", "--format", "json").stdout
    offers = {offer["name"]: offer for offer in json.loads(listing)["workers"][0]["offers"]}
    assert offers["broken"]["problem"]
    assert str(tmp_path) not in listing


@pytest.mark.parametrize("scheme", ["unix", "rediss"])
def test_a_cluster_works_over_a_unix_socket_and_over_tls(tmp_path, tmp_path_factory, scheme):
    if scheme == "unix":
        path = tmp_path_factory.mktemp("s") / "redis"
        options, url = ["--unixsocket", path], f"unix://:{PASSWORD}@{path}?db=2"
    else:
        require(shutil.which("openssl"), "openssl is not installed")
        key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
        request = (
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=r -addext subjectAltName=IP:127.0.0.1"
        )
        command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        options = ["--tls-port", str(port), "--tls-auth-clients", "no"]
        options += ["--tls-cert-file", certificate, "--tls-key-file", key]
        url = f"rediss://:{PASSWORD}@127.0.0.1:{port}/2?ssl_ca_certs={certificate}"
    with Rig(tmp_path, redis_args=options) as rig, Submitter(url, tmp_path / "bob") as bob:
        rig.desk.open = True
        rig.cluster.url = url
        rig.worker()
        assert bob.finish(bob.submit(2)).verdict == "APPROVED"


def test_the_daily_cap_refuses_a_model_without_a_price(rig):
    with MockModel() as mock:
        config = '[agents.gpt]\nmodel = "openai:unheard-of"\n[cluster]\ndaily_cost_per_user = 6\n'
        rig.worker(slots=1, config=config, env=mock.env("openai"))
        run = rig.ann.submit(1, "gpt")
        assert (rig.ann.finish(run).verdict, mock.requests) == ("INCOMPLETE", [])
    assert "has no price" in rig.ann.ended(run)[-1].detail
