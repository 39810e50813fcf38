"""Real Sentinel replaces the primary. What Moot was told is stored outlives that."""

import time
from contextlib import closing

import pytest
from redis import Redis

from moot_orchestrator.errors import StoreError
from moot_orchestrator.store.redis import RedisStore
from tests.support.cluster import PASSWORD, Sentinels, free_port, until
from tests.support.cluster_runs import Cable, Rig, leftovers


def test_the_primary_dies_with_a_reply_that_its_replica_lacks_and_nothing_is_paid_twice(tmp_path):
    with Rig(tmp_path, sentinel={}) as rig:
        old, replica = rig.cluster.redis.servers
        # The first of the Sentinels is down.
        url = rig.cluster.url.replace("@", f"@127.0.0.1:{free_port()},")
        worker = rig.worker(slots=2, env={"MOOT_REDIS_URL": url})
        run = rig.ann.submit(4, prefix="objector")
        rig.desk.expect(1)[0].released.set()
        _, unreplicated, _ = rig.desk.expect(3)
        with Cable(old.port) as cable, Redis.from_url(replica.url, protocol=2) as client:
            client.replicaof("127.0.0.1", cable.port)
            until(lambda: client.info()["master_link_status"] == "up")
            cable.whole.clear()
            unreplicated.released.set()
            until(lambda: len(rig.ann.ended(run)) == 2)
            assert len(worker.events("step ended")) == 1, "it is not stored until replicated"
            rig.cluster.redis.fail_over()
        rig.desk.open = True
        assert rig.ann.finish(run).verdict == "REVISE"
        assert sorted(rig.desk.seats()) == [f"objector{n}" for n in range(4)]
        assert len(rig.ann.ended(run)) == 4
        assert leftovers(rig.cluster.url) == []
        assert "no replica" in " ".join(rig.ann.client.status().warnings)
        assert PASSWORD not in worker.log()


def test_a_replaced_primary_that_still_takes_writes_is_not_believed(tmp_path):
    with (
        closing(Sentinels(tmp_path, down_after=30)) as redis,
        closing(RedisStore(redis.url, patience=60)) as store,
        Redis.from_url(redis.servers[1].url, protocol=2) as promoted,
    ):
        redis.ask("failover")
        written = set()
        while redis.primary is redis.servers[0] or not written:
            store.put("notes", key := str(len(written)), "kept")
            written.add(key.encode())
            time.sleep(0.02)
        assert set(promoted.hkeys("moot:table:notes")) == written


@pytest.mark.parametrize(
    ("rest", "remedy"),
    [("", "must look like"), (":x/main/0", "must look like"), ("/main/0", "No Sentinel at")],
)
def test_a_wrong_address_is_explained_without_its_password(rest, remedy):
    with pytest.raises(StoreError, match=remedy) as refusal:
        RedisStore(f"redis+sentinel://:{PASSWORD}@127.0.0.1:{free_port()}{rest}")
    assert PASSWORD not in str(refusal.value)
