"""A private cluster of real processes: one Redis server, and `moot worker`s."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from moot_orchestrator.engine.cluster import read_status
from moot_orchestrator.errors import StoreError
from moot_orchestrator.store.redis_link import Link
from tests.support.needs import require

MOOT = [str(Path(sys.executable).with_name("moot"))]
PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
REDIS_SERVER = shutil.which("redis-server")
PASSWORD = "dummy-redis-password"


def until(condition, seconds=90, what=""):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or condition}"
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Worker(subprocess.Popen):
    name: str
    folder: Path

    def log(self):
        return (self.folder / "log").read_text()

    def events(self, event):
        """The entries of its log that have this event."""
        whole_lines = self.log().split("\n")[:-1]
        return [line for line in map(json.loads, whole_lines) if line["event"] == event]


class Cluster:
    def __init__(self, folder, redis_args=()):
        require(REDIS_SERVER, "redis-server is not installed")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.workers = []
        self._started = 0
        self._redis_args = redis_args
        self.start_redis()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start_redis(self):
        """On the same port and files each time, as a restart would be."""
        self.redis = subprocess.Popen(
            [
                *(REDIS_SERVER, "--bind", "127.0.0.1", "--port", str(self.port)),
                *("--dir", self.folder, "--logfile", "redis.log", "--requirepass", PASSWORD),
                *("--save", "", "--appendonly", "yes", "--appendfsync", "always"),
                *self._redis_args,
            ],
            stdin=subprocess.DEVNULL,
        )
        until(self._answers, what="Redis to start")

    def kill_redis(self):
        self.redis.kill()
        self.redis.wait()

    def status(self):
        with closing(Link(self.url)) as link:
            return read_status(link)

    def memory(self):
        """The bytes that Redis holds."""
        with closing(Link(self.url)) as link:
            return link.info()["used_memory"]

    def start_worker(self, config_path=None, env=None, args=(), *, wait=True, cwd=None):
        """A worker with its own HOME and state folder. Waits until the cluster lists it."""
        self._started += 1
        name = f"worker-{self._started}"
        folder = self.folder / name
        folder.mkdir()
        environment = {
            "PATH": PATH,
            "LANG": "C.UTF-8",
            "HOME": folder,
            "MOOT_STATE_DIR": folder / "state",
            "MOOT_REDIS_URL": self.url,
            **(env or {}),
        }
        config = ["--config", config_path] if config_path else []
        with (folder / "log").open("w") as log:
            worker = Worker(
                [*MOOT, "worker", "--name", name, *map(str, [*config, *args])],
                cwd=cwd or folder,
                env={key: str(value) for key, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        worker.name, worker.folder = name, folder
        self.workers.append(worker)
        if wait:
            self.wait_for(worker)
        return worker

    def wait_for(self, worker):
        def listed():
            assert worker.poll() is None, worker.log()
            return worker.name in [each.name for each in self.status().workers]

        until(listed, what=f"{worker.name} to be listed")

    def stop_workers(self, seconds=10):
        """Let them drain for a while, then kill them. None is listed afterwards."""
        workers, self.workers = self.workers, []
        for worker in workers:
            worker.terminate()
            worker.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + seconds
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(max(deadline - time.monotonic(), 0))
            worker.kill()
            worker.wait()
        if seconds and self.redis.poll() is None:
            with closing(Link(self.url)) as link:
                link.call("DEL", "seen")

    def close(self):
        self.stop_workers(seconds=0)
        self.kill_redis()

    def _answers(self):
        assert self.redis.poll() is None, (self.folder / "redis.log").read_text()
        try:
            Link(self.url).close()
        except StoreError:
            return False
        return True
