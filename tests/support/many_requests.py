"""A `moot serve` that finds many open requests on the mock of GitHub, and the calls it makes."""

import bisect
import contextlib
import hmac
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.support.cli import BASE
from tests.support.cluster import until
from tests.support.github import MockGitHub
from tests.support.server import Server

AGENT = "def reply(step, prompt):\n    return dict(findings=[])"


class _Clocked(MockGitHub):
    def __init__(self):
        super().__init__()
        self.times = []

    def receive(self, method, path):
        self.times.append(time.monotonic())
        super().receive(method, path)


@dataclass
class Used:
    """What one stretch of work took."""

    calls: int
    writes: int
    points: int
    """In its busiest minute. A write costs 5, and any other call 1."""
    reviewed: list[int]
    """The request of each review that began."""


class Crowd:
    """Of every ten requests, three are drafts, three labelled, three forgotten, and one is due."""

    def __init__(self, moot, forge, count, quiet):
        self.forge, self.project = forge, forge.project(moot.folder / "work", BASE)
        self.numbers = self.project.open_many(count)
        self.due, self.server = self.numbers[::10], None
        self._moot, self._quiet, self._calls, self._runs = moot, quiet, 0, set()
        old = (datetime.now(UTC) - timedelta(days=120)).isoformat()
        kinds = {"draft": True}, {"labels": [{"name": "no-review"}]}, {"updated_at": old}
        for index, number in enumerate(n for n in self.numbers if n not in self.due):
            forge.pulls[number][1].update(kinds[index % 3])

    def restart(self):
        self.server.stop()
        self.server.start()

    def move_target(self):
        self.project.repo.git("switch", "--quiet", "main")
        tip = self.project.repo.commit("Move on", {"notes.txt": "More\n"})
        self.deliver("push", ref="refs/heads/main")
        until(lambda: all(tip in row for row in self.server.store.items("hook-open").values()), 600)

    def deliver(self, event, **fields):
        body = json.dumps({"sender": {}, "repository": {"full_name": self.project.name}, **fields})
        signature = hmac.new(b"dummy-secret", body.encode(), "sha256").hexdigest()
        headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}
        answer = self.server.http.post("/hooks/home", content=body, headers=headers)
        assert answer.json() == {"outcome": "accepted"}

    def states(self):
        """Each request's latest state, if it has one."""
        heads = {number: self.forge.pulls[number][1]["head"]["sha"] for number in self.numbers}
        return {n: found["status"] for n in heads if (found := self.project.status(heads[n]))}

    def used(self):
        """Wait until the server has called and then fallen silent. Counts since the last time."""
        forge, store = self.forge, self.server.store

        def silent():
            time.sleep(0.2)
            still = forge.times[self._calls :] and time.monotonic() > forge.times[-1] + self._quiet
            return still and not any(run.state == "running" for run in store.runs())

        until(silent, 1800)
        calls, times = forge.calls[self._calls :], forge.times[self._calls :]
        costs = [1 if method == "GET" or "graphql" in path else 5 for method, path in calls]
        minutes = (costs[n : bisect.bisect(times, at + 60)] for n, at in enumerate(times))
        runs = [run for run in store.runs() if run.id not in self._runs]
        self._calls += len(calls)
        self._runs |= {run.id for run in runs}
        reviewed = sorted(run.pull_request for run in runs)
        return Used(len(calls), costs.count(5), max(map(sum, minutes)), reviewed)


@contextlib.contextmanager
def crowded(moot, count, quiet=2):
    """The server starts, for the first time, once the requests are there.

    `quiet` is for how many seconds it must make no call to count as silent.
    """
    with _Clocked() as forge:
        crowd = Crowd(moot, forge, count, quiet)
        moot.script(AGENT, top='default_seats = ["a"]')
        moot.configure(
            f'[forges.home]\nkind = "github"\nurl = "{forge.url}"\ntoken_env = "TOKEN"\n'
            'secret_env = "SECRET"\nrepositories = ["acme/*"]\n'
            'dashboard_url = "https://moot.invalid"'
        )
        moot.keys |= {"TOKEN": forge.tokens["moot"], "SECRET": "dummy-secret"}
        with Server(moot) as crowd.server:
            yield crowd
