"""Runs for cluster tests, and a command agent whose turns the test sees, holds and releases."""

import json
import select
import socket
import socketserver
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from moot.clients.base import Submission
from moot.clients.connect import connect, open_vault
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.flows.changeset.flow import ChangesetRequest
from moot_orchestrator.records import Seat
from moot_orchestrator.store.redis_link import Link
from tests.support.cluster import Cluster, until
from tests.support.repos import Repo

AGENT = """
import json, os, socket, sys
sys.stdin.read()
with socket.socket(socket.AF_UNIX) as desk:
    desk.connect(sys.argv[1])
    desk.sendall(json.load(open(os.environ["MOOT_STEP"]))["seat"].encode() + b"\\n")
    print(desk.makefile().readline())
"""
OBJECTION = {"file": "app.py", "line": 1, "severity": "major", "claim": "It is wrong"}
"""What a seat claims whose name starts with "objector". Other seats claim nothing."""


@dataclass
class Visit:
    """One turn of the agent."""

    seat: str
    released: threading.Event = field(default_factory=threading.Event)
    gone: threading.Event = field(default_factory=threading.Event)
    """Its process has ended."""


class Desk(socketserver.ThreadingUnixStreamServer):
    """Each turn of the agent reports here from its sandbox, and waits to be let go."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        # Not under the test's folder: a socket's path has at most 107 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="desk-")
        super().__init__(f"{self._folder.name}/socket", _Clerk)
        self.visits = []
        self.open = False
        """Let every turn go at once."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def agent(self, name, provider=""):
        """Its table for moot.toml."""
        command = ["/usr/bin/python3", "-ISc", AGENT, self.server_address]
        return (
            f'[agents.{name}]\nkind = "command"\nprovider = "{provider}"\n'
            f'command = {json.dumps(command)}\nmounts = ["{self._folder.name}"]\n'
        )

    def seats(self):
        return [visit.seat for visit in self.visits]

    def expect(self, count):
        until(lambda: len(self.visits) >= count, what=f"{count} turns")
        return self.visits[:count]

    def server_close(self):
        self.shutdown()
        super().server_close()
        self._folder.cleanup()


class _Clerk(socketserver.StreamRequestHandler):
    def handle(self):
        visit = Visit(self.rfile.readline().decode().strip())
        self.server.visits.append(visit)
        with suppress(OSError):
            while not select.select([self.connection], [], [], 0.02)[0]:
                if self.server.open or visit.released.is_set():
                    claims = [OBJECTION] if visit.seat.startswith("objector") else []
                    self.wfile.write(json.dumps({"findings": claims}).encode() + b"\n")
                    self.rfile.read()
                    break
        visit.gone.set()


class Cable(socketserver.ThreadingTCPServer):
    """A relay to a loopback port. While it is cut, it holds all bytes back, as a partition does."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port = port, self.server_address[1]
        self.whole = threading.Event()
        self.whole.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.whole.set()
        self.shutdown()
        super().server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            other = {far: self.request, self.request: far}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    self.server.whole.wait()
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


def changed_repo(folder):
    repo = Repo(folder)
    repo.commit("Start", {"app.py": "def total(items):\n    return sum(items)\n"})
    repo.write({"app.py": "def total(items):\n    return sum(items[1:])\n"})
    return repo


class Submitter:
    """One user's machine, with no agent or key."""

    def __init__(self, url, folder, user="ann", repo=None):
        settings = Settings(redis_url=url, state_dir=Path(folder) / "state", user=user)
        self.repo = repo or changed_repo(Path(folder) / "repo")
        self.vault = open_vault(settings)
        self.client = connect(settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def submission(self, seats, agent="desk", prefix="s", seat=None, **options):
        """A review by that many seats of one agent, given by its name or as an offer."""
        if isinstance(agent, str):
            agent = next(offer for offer in self.client.offers() if offer.name == agent)
        settings = {"retries": 0} | (seat or {})
        panel = [Seat(name=f"{prefix}{n}", agent=agent, **settings) for n in range(seats)]
        change = freeze(self.vault, self.repo.path)
        request = ChangesetRequest(change=change, panel=panel, by_table=False, verifiers=())
        return Submission(
            flow="changeset",
            input=request.model_dump_json(),
            snapshot=change.snapshot,
            **{"cache": False} | options,
        )

    def submit(self, *arguments, **options):
        return self.client.submit(self.submission(*arguments, **options)).id

    def finish(self, run_id):
        """The report, once the run has ended."""
        until(lambda: self.client.run(run_id).state != "running", what="the run to end")
        return self.client.report(run_id)

    def history(self, run_id):
        """Every state of every step of the run, in order."""
        steps, after = [], ""
        while events := self.client.events(run_id, after):
            steps += [event.step for event in events if event.step]
            after = events[-1].id
        return steps

    def ended(self, run_id):
        return [step for step in self.history(run_id) if step.ended]


def leftovers(url):
    """The keys of unfinished work. An idle cluster has none."""
    with closing(Link(url)) as link, link.guarded() as client:
        patterns = ("job:*", "lane*", "leases", "load", "due:*", "deadlines", "run:*:open")
        return [key for pattern in patterns for key in client.keys(f"moot:{pattern}")]


class Rig(ExitStack):
    """A cluster, a desk whose agent its workers offer, and a submitter."""

    def __init__(self, folder, lease=30, redis_args=(), shared=None, sentinel=None):
        super().__init__()
        self.folder, self.lease = Path(folder), lease
        self.desk = self.enter_context(Desk())
        self.cluster = self.enter_context(
            Cluster(self.folder / "cluster", redis_args, shared=shared, sentinel=sentinel)
        )
        self.ann = self.user("ann")

    def user(self, name):
        return self.enter_context(Submitter(self.cluster.url, self.folder / name, name))

    def worker(self, slots=2, config=None, env=None, **options):
        with tempfile.NamedTemporaryFile(
            "w", suffix=".toml", dir=self.folder, delete=False
        ) as file:
            file.write(self.desk.agent("desk") if config is None else config)
        env = {"MOOT_LEASE_SECONDS": self.lease, **(env or {})}
        return self.cluster.start_worker(file.name, env, ["--concurrency", slots], **options)
