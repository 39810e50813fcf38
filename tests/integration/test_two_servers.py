"""Two servers stand behind one address, and one is stopped under a client."""

import subprocess
from contextlib import closing

from moot.clients.connect import connect
from moot.server.tokens import Tokens
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.store.redis import RedisStore
from tests.support.cluster import free_port
from tests.support.cluster_runs import Cable, Rig
from tests.support.launch import PATH, start_moot


def serve(rig):
    port = free_port()
    env = {"PATH": PATH, "HOME": str(rig.folder / str(port)), "MOOT_REDIS_URL": rig.cluster.url}
    server = rig.enter_context(start_moot("serve", "--port", port, env=env, stdout=subprocess.PIPE))
    rig.callback(server.kill)
    assert server.stdout.readline()
    return server, port


def test_a_review_outlives_the_servers_that_took_its_submission_and_its_stream(tmp_path):
    with Rig(tmp_path) as rig, closing(RedisStore(rig.cluster.url)) as store:
        rig.worker()
        first, port = serve(rig)
        second, other_port = serve(rig)
        address = rig.enter_context(Cable(port))
        settings = Settings(
            url=f"http://127.0.0.1:{address.port}",
            token=Tokens(store).create("ann"),
            state_dir=tmp_path / "ann/state",
        )
        client = rig.enter_context(closing(connect(settings)))

        def lose_the_answer(response):
            if response.request.method == "POST" and first.poll() is None:
                first.kill()
                first.wait()
                address.target = other_port
                response.status_code = 502

        client._http.event_hooks["response"].append(lose_the_answer)
        run = client.submit(rig.ann.submission(1))
        events = client.follow(run.id)
        seen = [next(events)]
        rig.desk.expect(1)
        _, address.target = serve(rig)
        second.terminate()
        second.wait()
        rig.desk.open = True
        seen += events
        assert [event.id for event in seen] == [event.id for event in store.events(run.id)]
        assert client.report(run.id).verdict == "APPROVED"
        assert ([each.id for each in store.runs()], rig.desk.seats()) == ([run.id], ["s0"])
