"""Reviews on a cluster while its parts are killed, cut off and starved. Nothing may be lost.

    python -m benchmarks.chaos [--seed 1] [--runs 200] [--faults 50] [--sentinel]

The seed fixes the runs and the faults. Two faults go on at once, so their timing varies. One run
in four has seats that object, and must end in REVISE. The small disks need the right to mount.
With --sentinel, Redis is three servers under three Sentinels, and fails over instead of restarting.
"""

import argparse
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from moot_orchestrator.errors import ConfigError, StoreError
from moot_orchestrator.store.redis_link import Link
from tests.support.cluster import until
from tests.support.cluster_runs import Cable, Rig, leftovers
from tests.support.launch import MOOT, PATH
from tests.support.scarcity import DAY, SmallDisk, full_redis, wrong_clock

LEASE = 4
WORKERS = 3
SLOTS = 4
HARMFUL = ("kill_worker", "kill_while_starting", "freeze_worker", "cut_off_worker", "fill_disk")
OF_A_WORKER = (*HARMFUL, "drain_worker", "set_clock")
OF_THE_REST = ("kill_redis", "fill_redis", "delete_queues", "kill_submitter")
ROLLING = "restart_all"
UNDER_SENTINEL = {"kill_redis": "kill_primary", "cut_off_worker": "demote_primary"}
"""What replaces a fault there. No cable can be cut, since Sentinel gives the primary's address."""


class Chaos:
    def __init__(self, rig):
        self.rig = rig
        self.cables = [rig.enter_context(Cable(rig.cluster.port)) for _ in range(WORKERS)]
        self.disks = [
            rig.enter_context(SmallDisk(rig.folder / f"disk-{n}")) for n in range(WORKERS)
        ]
        self.clocks = [0] * WORKERS
        self.release = 1
        self.workers = [self.start(place) for place in range(WORKERS)]
        self.locks = defaultdict(threading.Lock)
        self.harmed = defaultdict(list)
        """For each worker's name, the times between which it could not keep a lease, and why."""
        self.runs = []
        self.paid_twice = Counter()
        self.deleted_messages = 0

    def start(self, place):
        cluster = self.rig.cluster
        url = cluster.url.replace(f":{cluster.port}/", f":{self.cables[place].port}/")
        env = {"MOOT_REDIS_URL": url, "MOOT_STATE_DIR": self.disks[place].path / "state"}
        env |= wrong_clock(self.clocks[place])
        return self.rig.worker(SLOTS, env=env, version=f"0.{self.release}.0")

    def fault(self, name, place, seconds):
        shared = name if name == ROLLING else "redis"
        with self.locks[place if name in OF_A_WORKER else shared]:
            worker, began = self.workers[place], time.time()
            getattr(self, name)(place, seconds)
            with (self.rig.folder / "faults.log").open("a") as log:
                clock = time.strftime("%T", time.gmtime(began))
                print(clock, name, worker.name, f"{time.time() - began:.1f} s", file=log)
            if name in HARMFUL:
                self.harmed[worker.name].append((began, time.time(), name))
        time.sleep(seconds / 2)

    def kill_worker(self, place, seconds):
        self.workers[place].kill()
        self.replace(place, seconds / 2)

    def kill_while_starting(self, place, seconds):
        """Just as it starts a sandbox, if it does so within those seconds."""
        worker, end = self.workers[place], time.monotonic() + seconds
        begun = len(worker.events("step started"))
        while len(worker.events("step started")) == begun and time.monotonic() < end:
            time.sleep(0.005)
        self.kill_worker(place, 0)

    def set_clock(self, place, seconds):
        self.clocks[place] = 40 * DAY if seconds > LEASE else -40 * DAY
        self.drain_worker(place, seconds)

    def fill_disk(self, place, seconds):
        self.disks[place].fill()
        time.sleep(seconds)
        self.disks[place].clear()

    def fill_redis(self, place, seconds):
        redis = self.rig.cluster.redis
        with full_redis(getattr(redis, "primary", redis).url):
            time.sleep(seconds)

    def drain_worker(self, place, seconds):
        self.workers[place].terminate()
        assert self.workers[place].wait(120) == 0, self.workers[place].log()
        self.replace(place, 0)

    def restart_all(self, place, seconds):
        """An upgrade: each worker in turn is replaced by one of the next version."""
        self.release += 1
        for each in range(WORKERS):
            with self.locks[each]:
                self.drain_worker(each, 0)

    def replace(self, place, seconds):
        time.sleep(seconds)
        with self.locks["redis"]:  # A worker does not start without Redis.
            self.workers[place] = self.start(place)

    def freeze_worker(self, place, seconds):
        self.workers[place].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.workers[place].send_signal(signal.SIGCONT)

    def cut_off_worker(self, place, seconds):
        self.cables[place].whole.clear()
        time.sleep(seconds)
        self.cables[place].whole.set()

    def kill_redis(self, place, seconds):
        self.rig.cluster.kill_redis()
        time.sleep(seconds)
        self.rig.cluster.start_redis()

    def kill_primary(self, place, seconds):
        old = self.rig.cluster.redis.fail_over()
        time.sleep(seconds)
        old.start()
        self.rig.cluster.redis.settle()

    def demote_primary(self, place, seconds):
        """The old primary goes on taking writes, until Sentinel makes it a replica."""
        redis = self.rig.cluster.redis
        old = redis.primary
        until(lambda: redis.ask("failover"))
        until(lambda: redis.primary is not old)
        redis.settle()

    def delete_queues(self, place, seconds):
        """A message is in its queue only for a moment, so those that come next are taken too."""
        end = time.monotonic() + seconds
        with closing(Link(self.rig.cluster.url)) as link, link.guarded() as client:
            client.delete("moot:celery:changeset/desk", *client.keys("moot:celery:*"))
            while time.monotonic() < end:
                self.deleted_messages += bool(client.brpop("moot:celery:changeset/desk", 0.2))

    def kill_submitter(self, place, seconds):
        seat = f"killed{time.monotonic_ns()}"
        config = self.rig.folder / "submitter.toml"
        config.write_text(f'[seats.{seat}]\nagent = "desk"\n')
        env = {"PATH": PATH, "HOME": self.rig.folder, "MOOT_USER": seat}
        with subprocess.Popen(
            [*MOOT, "review", "--config", config, "--seats", seat],
            cwd=self.rig.ann.repo.path,
            env=env | {"MOOT_REDIS_URL": self.rig.cluster.url},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as submitter:
            client = self.rig.ann.client
            until(lambda: client.runs(1, user=seat) or submitter.poll() is not None)
            submitter.kill()
        self.runs += [(run.id, 1, "APPROVED") for run in client.runs(1, user=seat)]

    def submit(self, user, number, seats):
        name, verdict = ("r", "APPROVED") if number % 4 else ("objector", "REVISE")

        def accepted():
            # Just after an outage no worker is listed yet, and a full Redis takes no run.
            with suppress(ConfigError, StoreError):
                return user.submit(seats, prefix=f"{name}{number}s")

        user.repo.write({"app.py": f"version = {number}\n"})
        self.runs.append((until(accepted), seats, verdict))

    def release_turns(self, seed, over):
        """Most turns are short; one in twenty outlasts a lease."""
        due = {}
        while not over.wait(0.05):
            for number, visit in enumerate(list(self.rig.desk.visits)):
                if number not in due:
                    dice = random.Random(f"{seed} {visit.seat}")
                    length = 1.5 * LEASE if dice.random() < 0.05 else dice.uniform(0.5, 3)
                    due[number] = time.monotonic() + length
                if time.monotonic() > due[number]:
                    visit.released.set()

    def problems(self):
        """For each kind of loss, the cases of it."""
        # Turns are counted only once the last runs have made theirs.
        verdicts = {run: self.rig.ann.finish(run).verdict for run, _, _ in self.runs}
        ann, turns = self.rig.ann, Counter(self.rig.desk.seats())
        green, failed, miscounted, unclaimed, rerun = [], [], [], [], []
        for run, seats, expected in self.runs:
            verdict, history = verdicts[run], ann.history(run)
            ended = [step for step in history if step.ended]
            earned = expected == "APPROVED" and all(turns[step.seat] for step in ended)
            if verdict == "APPROVED" and not earned:
                green.append(run)
            if verdict != expected:
                failed.append((run, [(s.id, s.worker, s.detail) for s in ended if s.failure]))
            if not len(ended) == len({step.seat for step in ended}) == seats:
                miscounted.append(run)
            for step in ended:
                claims = sorted(
                    {(s.started, s.worker) for s in history if s.id == step.id and s.worker}
                )
                if turns[step.seat] > len(claims):
                    unclaimed.append((run, step.id))
                causes = []
                for (start, worker), (again, _) in itertools.pairwise(claims):
                    harms = self.harmed[worker]
                    met = [name for began, end, name in harms if began < again and start < end]
                    causes.append(met[-1] if met else "no fault of its worker")
                    if not met:
                        rerun.append((run, step.id, worker))
                # A claim that was lost before its turn began cost nothing.
                self.paid_twice.update(causes[: max(turns[step.seat] - 1, 0)])
        time.sleep(2 * LEASE)
        return {
            "false approvals": green,
            "runs without their verdict": failed,
            "runs with a step not recorded exactly once": miscounted,
            "turns without a claim": unclaimed,
            "healthy turns rerun": rerun,
            "orphaned sandboxes": [v.seat for v in self.rig.desk.visits if not v.gone.is_set()],
            "keys of unfinished work": leftovers(self.rig.cluster.url),
            "workers that died unasked": [w.name for w in self.workers if w.poll() is not None],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag, default in {"--seed": 1, "--runs": 200, "--faults": 50}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--sentinel", action="store_true")
    arguments = parser.parse_args()
    dice, started = random.Random(arguments.seed), time.monotonic()
    kinds = (*OF_A_WORKER, *OF_THE_REST, ROLLING)
    if arguments.sentinel:
        kinds = [UNDER_SENTINEL.get(name, name) for name in kinds]
    names = list(itertools.islice(itertools.cycle(kinds), arguments.faults))
    dice.shuffle(names)
    faults = [(name, dice.randrange(WORKERS), dice.uniform(0.5, 2 * LEASE)) for name in names]

    folder = tempfile.mkdtemp(prefix="moot-chaos-")
    sentinel = {"replicas": 2, "sentinels": 3, "down_after": 2} if arguments.sentinel else None
    with Rig(folder, LEASE, sentinel=sentinel) as rig:
        chaos, over = Chaos(rig), threading.Event()
        users = [rig.user(f"user{n}") for n in range(4)]
        threading.Thread(target=chaos.release_turns, args=(arguments.seed, over)).start()
        rig.callback(over.set)
        with ThreadPoolExecutor(2) as pool:
            pending = [pool.submit(chaos.fault, *fault) for fault in faults]
            for number in range(arguments.runs):
                # The runs are spread over the faults, so that each fault meets work in hand.
                pending[max(number * len(faults) // arguments.runs - 2, 0)].result()
                chaos.submit(dice.choice(users), number, dice.randint(1, 6))
                time.sleep(0.3)
            for future in pending:
                future.result()
        found = chaos.problems()
        steps, turns = sum(seats for _, seats, _ in chaos.runs), len(rig.desk.visits)
        refused = sum(len(worker.events("late result refused")) for worker in rig.cluster.workers)

    print(f"Seed {arguments.seed}, {time.monotonic() - started:.0f} s: {dict(Counter(names))}")
    load = os.getloadavg()[0]
    print(f"{len(chaos.runs)} runs, {len(faults)} faults, {steps} steps; load average {load:.1f}")
    print(f"{turns - steps} turns were paid for twice: {dict(chaos.paid_twice)}")
    print(f"{refused} late results refused, {chaos.deleted_messages} messages deleted")
    for problem, cases in found.items():
        print(f"{'MISSED' if cases else 'met   '} {problem}: {len(cases)} (target 0)", *cases)
    if any(found.values()):
        sys.exit(f"The logs of the faults and the workers are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
