"""A cluster of real processes: one Redis server, and `moot worker`s."""

import functools
import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from moot_orchestrator.engine.cluster import read_status
from moot_orchestrator.store.redis_link import Link
from tests.support.launch import MOOT, PATH, start_moot
from tests.support.needs import require

REDIS_SERVER = shutil.which("redis-server")
VALKEY_SERVER = Path(__file__).parents[2] / ".tools/valkey/bin/valkey-server"
PASSWORD = "dummy-redis-password"


def until(condition, seconds=90, what=""):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or condition}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _start_as(version, *args, fresh, **options):
    program = (
        f"import moot_orchestrator, runpy; moot_orchestrator.VERSION = {version!r}; "
        f"runpy.run_path({MOOT[0]!r}, run_name='__main__')"
    )
    return subprocess.Popen([sys.executable, "-Pc", program, *map(str, args)], **options)


class Worker:
    """A `moot worker` process, with Popen's methods."""

    def __init__(self, name, folder, process):
        self.name, self.folder, self._process = name, folder, process

    def __getattr__(self, name):
        return getattr(self._process, name)

    def log(self):
        return (self.folder / "log").read_text()

    def events(self, event):
        """The entries of its log that have this event."""
        whole_lines = self.log().split("\n")[:-1]
        return [line for line in map(json.loads, whole_lines) if line["event"] == event]


class RedisServer:
    def __init__(self, folder, args=(), program=REDIS_SERVER):
        require(program, "redis-server is not installed")
        self._program = program
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self._folder, self._args = folder, args
        self.start()

    def start(self):
        """On the same port and files each time, as a restart would be."""
        self.process = subprocess.Popen(
            [
                *(self._program, "--bind", "127.0.0.1", "--port", str(self.port)),
                *("--dir", self._folder, "--logfile", "redis.log", "--requirepass", PASSWORD),
                *("--save", "", "--appendonly", "yes", "--appendfsync", "always"),
                *self._args,
            ],
            stdin=subprocess.DEVNULL,
        )
        until(self._answers, what="Redis to start")

    def empty(self):
        with Redis.from_url(self.url, protocol=2) as client:
            client.flushall()

    def restart_empty(self):
        self.close()
        shutil.rmtree(self._folder / "appendonlydir")
        self.start()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "redis.log").read_text()
        try:
            with Redis.from_url(self.url, protocol=2, retry=Retry(NoBackoff(), 0)) as client:
                client.ping()
        except RedisError:
            return False
        return True


class Sentinels:
    """A primary and its replicas under Sentinel. Where a test wants one server, it is the primary.

    `down_after` is how many seconds of silence Sentinel takes for a death.
    """

    def __init__(self, folder, replicas=1, sentinels=1, down_after=1):
        self.servers, self._sentinels = [], []
        options = ["--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"]
        for number in range(replicas + 1):
            (home := folder / f"redis-{number}").mkdir()
            follow = ["--replicaof", "127.0.0.1", str(self.servers[0].port)] if number else []
            self.servers.append(RedisServer(home, options + follow))
        with Redis.from_url(self.servers[0].url, protocol=2) as first:
            until(lambda: first.set("up", 1) and first.wait(replicas, 100) == replicas)
        self.ports = [free_port() for _ in range(sentinels)]
        for port in self.ports:
            (config := folder / f"sentinel-{port}.conf").write_text(
                f"bind 127.0.0.1\nport {port}\nlogfile {config.with_suffix('.log')}\n"
                f"sentinel monitor main 127.0.0.1 {self.servers[0].port} {sentinels // 2 + 1}\n"
                f"sentinel auth-pass main {PASSWORD}\n"
                f"sentinel down-after-milliseconds main {int(down_after * 1000)}\n"
                "sentinel failover-timeout main 3000\n"
            )
            command = [REDIS_SERVER, config, "--sentinel"]
            self._sentinels.append(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        self.url = f"redis+sentinel://:{PASSWORD}@{hosts}/main/0"
        self.settle()

    def ask(self, command):
        """The first Sentinel's answer, or None."""
        options = {"protocol": 2, "retry": Retry(NoBackoff(), 0)}
        with suppress(RedisError), Redis("127.0.0.1", self.ports[0], **options) as sentinel:
            return getattr(sentinel, f"sentinel_{command}")("main")

    def settle(self):
        """Wait until a fail-over could take place."""

        def following():
            replicas = self.ask("slaves") or []
            return sum(r["master-link-status"] == "ok" and not r["is_sdown"] for r in replicas)

        until(lambda: following() == len(self.servers) - 1, what="the replicas")
        until(lambda: self.ask("master")["num-other-sentinels"] == len(self.ports) - 1)

    @property
    def primary(self):
        port = self.ask("master")["port"]
        return next(server for server in self.servers if server.port == port)

    @property
    def port(self):
        return self.primary.port

    @property
    def process(self):
        return self.primary.process

    def fail_over(self):
        """Kill the primary, and wait until another has taken its place. Returns the dead one."""
        old = self.primary
        old.close()
        until(lambda: self.primary is not old, what="the fail-over")
        return old

    def close(self):
        for process in self._sentinels:
            process.kill()
            process.wait()
        for server in self.servers:
            server.close()


class Cluster:
    """It starts a Redis of its own, unless it is given a `shared` one, which it leaves empty.

    With `sentinel`, a dict of the options of `Sentinels`, it starts those.
    """

    def __init__(self, folder, redis_args=(), *, shared=None, sentinel=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        if sentinel is None:
            self.redis = shared or RedisServer(self.folder, redis_args)
        else:
            self.redis = Sentinels(self.folder, **sentinel)
        self.port, self.url = self.redis.port, self.redis.url
        self.workers = []
        self._started = 0
        self._shared = bool(shared)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start_redis(self):
        self.redis.start()

    def kill_redis(self):
        assert not self._shared, "a test that kills Redis needs one of its own"
        self.redis.close()

    def status(self):
        with closing(Link(self.url)) as link:
            return read_status(link)

    def memory(self):
        """The bytes that Redis holds."""
        with closing(Link(self.url)) as link:
            return link.info()["used_memory"]

    def start_worker(
        self, config_path=None, env=None, args=(), *, wait=True, cwd=None, fresh=False, version=None
    ):
        """A worker with its own HOME and state folder. Waits until the cluster lists it.

        It takes itself for that `version` of Moot, if one is given.
        """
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
        start = functools.partial(_start_as, version) if version else start_moot
        with (folder / "log").open("w") as log:
            process = start(
                *("worker", "--name", name, *config, *args),
                fresh=fresh,
                cwd=cwd or folder,
                env={key: str(value) for key, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        worker = Worker(name, folder, process)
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
        if seconds and self.redis.process.poll() is None:
            with closing(Link(self.url)) as link:
                link.call("DEL", "seen")

    def close(self):
        self.stop_workers(seconds=0)
        if self._shared:
            self.redis.empty()
        else:
            self.redis.close()
