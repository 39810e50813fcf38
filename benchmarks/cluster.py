"""A cluster's speed and size, each against its target. Linux only; wants an idle machine.

    python -m benchmarks.cluster [throughput] [scaling] [fairness] [--scale 0.1]

One Redis that syncs every write, one worker with 48 slots, and shell scripts in bwrap as agents.
Times are those of the whole `moot review` process, from its start to its report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from moot_orchestrator.store.redis_link import Link
from tests.support.cluster import until
from tests.support.cluster_runs import Rig
from tests.support.launch import MOOT, PATH

SLOTS = 48
SECONDS = 2
REPLY = """cat >/dev/null; echo '{"findings": []}'"""
SLOW = ["/bin/sh", "-c", f"sleep {SECONDS}; {REPLY}"]
AGENTS = "".join(
    f'[agents.{name}]\nkind = "command"\ncommand = {json.dumps(command)}\n'
    for name, command in {"slow": SLOW, "instant": ["/bin/sh", "-c", REPLY]}.items()
)


def review(rig, steps, agent):
    """The seconds that it took, and the CPU seconds of the submitter and its git calls."""
    seats = [f"s{n}" for n in range(steps)]
    config = rig.folder / "submitter.toml"
    config.write_text(
        f"default_seats = {json.dumps(seats)}\n"
        + "".join(f'[seats.{seat}]\nagent = "{agent}"\n' for seat in seats)
    )
    started, before = time.monotonic(), os.times()
    done = subprocess.run(
        [*MOOT, "review", "--config", config, "--no-cache", "--format", "json"],
        cwd=rig.ann.repo.path,
        env={"PATH": PATH, "HOME": rig.folder, "MOOT_REDIS_URL": rig.cluster.url},
        capture_output=True,
        text=True,
    )
    seconds, after = time.monotonic() - started, os.times()
    assert done.returncode == 0, done.stderr[-2000:]
    assert [step["state"] for step in json.loads(done.stdout)["steps"]] == ["done"] * steps
    return seconds, sum(after[2:4]) - sum(before[2:4])


def cpu(process, children=False):
    """Its own CPU seconds, or those of the sandboxes that it started."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15] if children else fields[11:13])) / os.sysconf("SC_CLK_TCK")


def round_trips(rig):
    with closing(Link(rig.cluster.url)) as link:
        return link.info()["total_reads_processed"]


def megabytes(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def plain_celery(rig, steps):
    os.environ["REDIS_URL"] = rig.cluster.url.removesuffix("0") + "1"
    from celery import group

    from benchmarks.cluster_celery import run

    command = [sys.executable, "-m", "celery", "-A", "benchmarks.cluster_celery", "worker"]
    options = ["--pool", "threads", "--concurrency", str(SLOTS), "--without-mingle"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, *options], **quiet) as worker:
        try:
            run.delay(["true"]).get(60)
            started = time.monotonic()
            group(run.s(SLOW) for _ in range(steps))().get(600)
            return time.monotonic() - started
        finally:
            worker.terminate()


def judge(figure, value, limit):
    print(f"{'met   ' if value <= limit else 'MISSED'} {figure}", flush=True)
    return value <= limit


def throughput(rig, worker, scale):
    steps = SLOTS * max(round(10 * scale), 1)
    ideal = steps / SLOTS * SECONDS
    before = cpu(worker), cpu(worker, children=True), round_trips(rig)
    submitted = time.time()
    seconds, submitter = review(rig, steps, "slow")
    after = cpu(worker), cpu(worker, children=True), round_trips(rig)
    own, sandbox, trips = ((new - old) / steps for old, new in zip(before, after, strict=True))
    ended = rig.ann.ended(rig.ann.client.runs(1)[0].id)
    first, last = min(s.started for s in ended), max(s.started + s.seconds for s in ended)
    print(
        f"       {first - submitted:.2f} s to the first step, {last - first:.2f} s of steps, "
        f"{submitted + seconds - last:.2f} s to the report; load average {os.getloadavg()[0]:.1f}\n"
        f"       a step: {sum(s.seconds for s in ended) / steps:.3f} s, {trips:.1f} round trips; "
        f"CPU: worker {own * 1000:.1f} ms, sandbox {sandbox * 1000:.1f} ms, "
        f"submitter {submitter / steps * 1000:.1f} ms",
        flush=True,
    )
    plain = plain_celery(rig, steps)
    return judge(
        f"{steps} steps of {SECONDS} s on {SLOTS} slots: {seconds:.1f} s, {seconds / ideal:.2f} "
        f"times the ideal (target 1.1); plain Celery: {plain:.1f} s, {plain / ideal:.2f} times",
        seconds / ideal,
        1.1,
    )


def scaling(rig, worker, scale):
    def measure(steps):
        before = cpu(worker), cpu(rig.cluster.redis.process)
        stored = rig.cluster.memory()
        seconds, submitter = review(rig, steps, "instant")
        own, redis = cpu(worker) - before[0], cpu(rig.cluster.redis.process) - before[1]
        time.sleep(3)
        print(
            f"       {steps} instant steps: {seconds:.1f} s; CPU: worker {own:.1f} s, Redis "
            f"{redis:.1f} s, submitter {submitter:.1f} s; "
            f"{(rig.cluster.memory() - stored) / steps / 1000:.1f} kB a step in Redis",
            flush=True,
        )
        return own + redis + submitter, megabytes(worker)

    fresh, few = megabytes(worker), round(500 * scale)
    (small, warm), (_, again), (large, last) = measure(few), measure(few), measure(10 * few)
    ratio = large / small
    return all(
        [
            judge(f"ten times the steps: {ratio:.1f} times the CPU (target 12)", ratio, 12),
            judge(f"an idle worker: at most {last:.0f} MB (target 200)", max(warm, last), 200),
            judge(
                f"it had {fresh:.0f} MB when new, {warm:.0f} MB after {few} steps and {again:.0f} "
                "MB after as many again (target: no larger, within 5%)",
                again / warm,
                1.05,
            ),
        ]
    )


def fairness(rig, worker, scale):
    steps = max(round(500 * scale), 3 * SLOTS)
    long = rig.ann.submit(steps, "slow")
    until(lambda: sum(step.state == "running" for step in rig.ann.history(long)) >= SLOTS)
    bob = rig.user("bob")
    submission = bob.submission(1, "slow")
    submitted = time.time()
    short = bob.client.submit(submission).id
    bob.finish(short)
    waited = bob.ended(short)[0].started - submitted
    rig.ann.client.cancel(long)
    return judge(
        f"a second user started {waited:.2f} s after submitting, behind {steps} steps that had "
        f"just begun (target: one step, {SECONDS} s)",
        waited,
        SECONDS,
    )


def main():
    known = {each.__name__: each for each in (throughput, scaling, fairness)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=", ".join(known))
    parser.add_argument("--scale", type=float, default=1, help="a share of the steps, for a trial")
    arguments = parser.parse_args()
    met = []
    for name in arguments.names or known:
        print(f"{name}: {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
        with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
            met.append(known[name](rig, rig.worker(SLOTS, AGENTS), arguments.scale))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
