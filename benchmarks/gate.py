"""The gate against its targets.

    python -m benchmarks.gate [faults] [memory] [start] [--seeds 1 2 3] [--bursts 4]

With no part named, all three run. `faults` needs the Gitea of scripts/install-forge.
"""

import argparse
import contextlib
import itertools
import os
import re
import tempfile
from pathlib import Path

from tests.support.cli import Moot
from tests.support.cluster import PATH, Cluster, until
from tests.support.gate_faults import STEPS, trial
from tests.support.gitea import Gitea
from tests.support.many_requests import crowded

REQUESTS = 500


@contextlib.contextmanager
def harness(store="sqlite"):
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        cluster = stack.enter_context(Cluster(folder / "cluster")) if store == "redis" else None
        yield stack.enter_context(contextlib.closing(Moot(folder, cluster)))


def judged(figure, target):
    return f"({'met' if figure <= target else 'MISSED'}: {target})"


def faults(options):
    """Pauses are longer than in the test, so that more steps meet a server that is at work."""
    with contextlib.closing(Gitea()) as gitea:
        for seed, store in itertools.product(options.seeds, options.stores):
            with harness(store) as moot, trial(moot, gitea, seed) as run:
                for burst in range(options.bursts):
                    run.burst(kills=1 + burst % 2, pause=3)
                    run.check()
                print(
                    f"{store}, seed {seed}: {sum(run.counts[name] for name in STEPS)} steps, "
                    f"{run.counts['kill']} kills, deliveries {dict(run.relay.counts)}, commands "
                    f"taken {dict(run.taken)}; all {run.counts['statuses checked']} statuses "
                    "were right, and nothing was posted twice"
                )


def memory(_options):
    """Each delivery waits for the look of the one before, or several would share one."""
    with harness() as moot, crowded(moot, 10) as crowd:
        until(lambda: crowd.states().get(crowd.due[0]) == "success")
        crowd.used()
        server, before, sizes = crowd.server, len(crowd.forge.calls), {}
        for sent, number in zip(range(1, 5001), itertools.cycle(crowd.numbers)):
            crowd.deliver("pull_request", action="synchronize", pull_request={"number": number})
            until(lambda: not server.store.items("hook-inbox"))
            if sent in (500, 5000):
                status = Path(f"/proc/{server.process.pid}/status").read_text()
                sizes[sent] = int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6
                looks = sum(
                    bool(re.search(r"/pulls/\d+$", p)) for _, p in crowd.forge.calls[before:]
                )
                print(f"{sent} deliveries, {looks} looks: {sizes[sent]:.1f} MB")
        used, growth = crowd.used(), sizes[5000] - sizes[500]
        assert (used.reviewed, used.writes) == ([], 0), used
        print(f"It grew by {growth:.1f} MB {judged(growth, 20)}")


def start(_options):
    # A server that has used up its allowance makes a look about every 40 s, which counts as silent.
    with harness() as moot, crowded(moot, REQUESTS, quiet=15) as crowd:
        reviewed = []

        def report(what):
            used = crowd.used()
            reviewed.extend(used.reviewed)
            print(
                f"{what}: {used.calls} calls {judged(used.calls, 5000)}, {used.writes} writes, "
                f"{used.points} points in the busiest minute {judged(used.points, 900)}, "
                f"{len(used.reviewed)} reviews; {len(crowd.states())} requests have a status"
            )

        report("First start")
        crowd.restart()
        report("Restart right after it")
        while len(crowd.states()) < REQUESTS:
            crowd.server.store.put("hook-allowances", "home 3600", "0")
            crowd.restart()
            report("With the allowance filled up again, as after hours")
        crowd.restart()
        report("Restart")
        crowd.move_target()
        report("The target moves on")
        assert sorted(reviewed) == crowd.due, reviewed
        print(f"Each of the {len(crowd.due)} that were due was reviewed once, and no other")


if __name__ == "__main__":
    parts = {"faults": faults, "memory": memory, "start": start}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--bursts", type=int, default=4)
    parser.add_argument("--stores", nargs="+", default=["sqlite", "redis"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ.update(PATH=PATH, HOME=home, LANG="C.UTF-8")
        for part in options.parts or parts:
            parts[part](options)
            print(f"load average: {os.getloadavg()[0]:.1f}", flush=True)
