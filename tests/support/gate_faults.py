"""Seeded steps on a real Gitea's requests, while deliveries and two servers fail.

    with trial(moot, gitea, seed=1) as run:
        run.burst()       # each kind of step once, in a random order, with faults between them
        run.check()       # waits for quiet, and compares the forge with the model

The model reads git, and Moot's replies to learn which commands it took. A defect is a file that
divides by a length. The seed fixes the steps, though not how they interleave with the servers.
"""

import contextlib
import copy
import itertools
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from moot.forges.notes import read_note
from tests.support.cluster import free_port, until
from tests.support.server import Server
from tests.support.webhooks import Gated

STEPS = (
    *("open", "twin", "push", "retarget", "rewind", "advance", "close", "reopen"),
    *("dismiss", "dismiss_own", "override", "override_own"),
)
TARGETS = ("main", "release", "stable")
DEFECT = "/ len(values)"
AGENT = f"""
    def reply(step, prompt):
        time.sleep(0.2)  # So that a kill can find a run at work.
        faulty = lambda file: os.path.exists(file) and {DEFECT!r} in open(file).read()
        if step["role"] == "review":
            files = filter(faulty, step["files"])
            return dict(findings=[claim(f"{{f}} divides by zero", 2, file=f) for f in files])
        if step["role"] == "collapse":
            return dict(groups=[])
        if faulty(step["claims"][0]["file"]):
            return dict(status="confirmed", reason="Nothing guards the division.")
        return dict(status="refuted", reason="The division is guarded.")
"""


def module(name, faulty):
    divisor = DEFECT if faulty else "/ max(len(values), 1)"
    return {f"{name}.py": f"def {name}(values):\n    return sum(values) {divisor}  # {name}\n"}


class Relay(ThreadingHTTPServer):
    """Stands where a load balancer would, and drops a delivery or passes it on up to 3 times."""

    def __init__(self, servers, seed):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.servers, self.random, self.counts = servers, random.Random(seed), Counter()
        self.url, self.copies = f"http://127.0.0.1:{self.server_port}", (1,)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relaying(BaseHTTPRequestHandler):
    def do_POST(self):
        relay, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        copies = relay.random.choice(relay.copies)
        relay.counts[("dropped", "passed", "repeated")[min(copies, 2)]] += 1
        for server in relay.random.choices(relay.servers, k=copies):
            with contextlib.suppress(httpx2.TransportError):  # It may have been killed.
                server.http.post(self.path, content=body, headers=dict(self.headers))
        self.send_response(202)
        self.end_headers()

    def log_message(self, *args):
        pass


@dataclass
class Pull:
    number: int
    branch: str
    head: str
    target: str
    open: bool = True


@dataclass
class Said:
    verb: str
    pull: Pull
    user: str
    comment: int
    content: tuple
    file: str = ""
    """That of the finding, for a dismissal."""


class Trial:
    def __init__(self, project, servers, relay, seed):
        self.project, self.repo, self.servers, self.relay = project, project.repo, servers, relay
        self.gate, self.random = Gated(servers[0], project), random.Random(seed)
        self.pulls, self.said, self.log, self.counts = [], [], [], Counter()
        self._names = (f"mean_{n}" for n in itertools.count(1))
        self._held = set()
        """Each request's number, with every head and target that it has had together."""
        self._calm, self._findings, self._checked = {}, {}, 0
        """At the last check: each request's content, its findings' ids, and how much was said."""

    def begin(self):
        """Three targets, each a defect ahead of the next, and three requests. No fault yet."""
        for target in reversed(TARGETS):
            self.repo.git("branch", "--force", target, self._commit("HEAD", faulty=True))
        self._publish(*TARGETS)
        for target, faulty in (("main", True), ("main", False), ("release", True)):
            self._open(self._commit(target, faulty), target)
        self.check()

    def burst(self, kills=2, pause=0.5):
        """A step that is not possible yet, such as reopening, is tried again after the others."""
        self.relay.copies = (0, 0, 1, 2, 3)
        victims = self.random.sample(self.servers, kills)
        deck = [*STEPS, *["kill", "restart"] * kills]
        self.random.shuffle(deck)
        for _ in range(3):
            deck = [name for name in deck if not self._step(name, victims, pause)]
        while self._restart():
            pass

    def _step(self, name, victims, pause):
        done = self._kill(victims) if name == "kill" else getattr(self, f"_do_{name}")()
        if done:
            self.counts[name] += 1
            self.log.append(f"{time.strftime('%X')} {name}: {done}")
            time.sleep(self.random.uniform(0, pause))
        return done

    def _kill(self, victims):
        server = victims.pop()
        with server.process:
            server.process.kill()
        return f"server {self.servers.index(server)}"

    def _restart(self):
        for server in self.servers:
            if server.process.returncode is not None:
                server.start()
                return f"server {self.servers.index(server)}"
        return None

    _do_restart = _restart

    def _do_open(self):
        target = self.random.choice(TARGETS)
        return self._open(self._commit(target, self.random.random() < 0.6), target)

    def _do_twin(self):
        """A second request with the same head, into another branch."""
        taken = {(pull.head, pull.target) for pull in self.pulls}
        free = [(p.head, t) for p in self._opened() for t in TARGETS if (p.head, t) not in taken]
        return free and self._open(*self.random.choice(free))

    def _do_push(self):
        """It mends a defect, or adds a file."""
        pull = self.random.choice(self._opened())
        defects, faulty = self._defects(pull), self.random.random() < 0.5
        mended = self.random.choice(defects).removesuffix(".py") if defects and not faulty else ""
        pull.head = self._commit(pull.head, faulty, mended)
        self._publish(f"{pull.head}:refs/heads/{pull.branch}")
        return self._hold(pull)

    def _do_retarget(self):
        """Never back: whether an override outlasts a detour depends on whether Moot saw that."""
        moves = itertools.product(self._opened(), TARGETS)
        if free := [(p, t) for p, t in moves if (p.number, p.head, t) not in self._held]:
            pull, target = self.random.choice(free)
            self.project.call("PATCH", f"/pulls/{pull.number}", "author", base=target)
            pull.target = target
            return self._hold(pull)
        return None

    def _do_rewind(self):
        """To just before a request's merge base, so that it holds one commit more."""
        pulls = [pull for pull in self._opened() if self._content(pull)[2] != self.project.base]
        if pulls:
            pull = self.random.choice(pulls)
            return self._move(pull.target, f"{self._content(pull)[2]}~")
        return None

    def _do_advance(self):
        target = self.random.choice(TARGETS)
        return self._move(target, self._commit(target, self.random.random() < 0.5))

    def _do_close(self):
        """Not after a dismissal, for Moot may take it and then have nowhere to say so."""
        waiting = [said.pull for said in self.said[self._checked :] if said.verb == "dismiss"]
        pulls = [pull for pull in self._opened() if pull not in waiting]
        return len(pulls) > 1 and self._set_open(self.random.choice(pulls), False)

    def _do_reopen(self):
        closed = [pull for pull in self.pulls if not pull.open]
        return closed and self._set_open(self.random.choice(closed), True)

    def _do_dismiss(self, user="maintainer"):
        posted = [(p, f) for p in self._opened() for f in self._findings.get(p.number, ())]
        asked = {said.file for said in self.said if said.user == "maintainer"}
        if posted := [(pull, file) for pull, file in posted if file not in asked]:
            pull, file = self.random.choice(posted)
            return self._say(pull, user, f"dismiss {self._findings[pull.number][file]}", file)
        return None

    def _do_dismiss_own(self):
        return self._do_dismiss("author")

    def _do_override(self, user="maintainer"):
        pulls = [pull for pull in self._opened() if self._defects(pull)]
        return pulls and self._say(self.random.choice(pulls), user, "override")

    def _do_override_own(self):
        return self._do_override("author")

    def _opened(self):
        return [pull for pull in self.pulls if pull.open]

    def _commit(self, parent, faulty, name=""):
        self.repo.git("switch", "--quiet", "--detach", parent)
        return self.repo.commit("Change", module(name or next(self._names), faulty))

    def _publish(self, *refs):
        self.repo.git("push", "--quiet", "--force", self.project._remote(), *refs)

    def _move(self, target, commit):
        self.repo.git("branch", "--force", target, commit)
        self._publish(target)
        return target

    def _open(self, head, target):
        branch = f"change-{len(self.pulls) + 1}"
        self._publish(f"{head}:refs/heads/{branch}")
        made = self.project.call("POST", "/pulls", "author", head=branch, base=target, title="Mean")
        self.pulls.append(Pull(made["number"], branch, head, target))
        return self._hold(self.pulls[-1])

    def _hold(self, pull):
        self._held.add((pull.number, pull.head, pull.target))
        return f"#{pull.number} {pull.head[:8]} into {pull.target}, with {self._defects(pull)}"

    def _set_open(self, pull, wanted):
        state, pull.open = "open" if wanted else "closed", wanted
        self.project.call("PATCH", f"/pulls/{pull.number}", "author", state=state)
        return f"#{pull.number}"

    def _say(self, pull, user, command, file=""):
        comment = self.project.say(pull.number, f"/moot {command} It is never empty", user)["id"]
        self.said.append(Said(command.split()[0], pull, user, comment, self._content(pull), file))
        return f"#{pull.number} {file}"

    def _content(self, pull):
        return pull.head, pull.target, self.repo.git("merge-base", pull.target, pull.head)

    def _defects(self, pull):
        """The faulty files among those that it changes."""
        changed = self.repo.git("diff", "--name-only", f"{pull.target}...{pull.head}").split()
        faulty = self.repo.git("grep", "-lF", DEFECT, pull.head, check=False).split()
        return [file for file in changed if f"{pull.head}:{file}" in faulty]

    def check(self):
        """The servers get no hint until all is right. After that, a look must change nothing."""
        store, deadline = self.servers[0].store, time.monotonic() + 150
        holds = {p.number: (self._content(p), self._defects(p)) for p in self._opened()}
        while (wrong := self._wrong(holds)) or self._is_busy():
            assert time.monotonic() < deadline, self._story(wrong or "It never became quiet.")
            time.sleep(1)
        before = self._posted()
        for number in holds:
            assert self.gate.deliver(number).status_code == 202
        until(lambda: not store.items("hook-inbox"))
        after = self._posted()
        assert not (wrong := self._wrong(holds)), self._story(wrong)
        assert before == after, self._story(f"A fresh look changed\n{before}\nto\n{after}")
        assert not (twice := list(_repeated(*after))), self._story(twice)
        self._remember(holds)

    def _is_busy(self):
        store = self.servers[0].store
        return store.items("hook-inbox") or any(run.state == "running" for run in store.runs())

    def _wrong(self, holds):
        """How the forge differs from the model."""
        taken, wrong = self._commands(holds)
        dismissed = {said.file for said in taken if said.verb == "dismiss"}
        overridden = {(said.pull.number, said.content) for said in taken if said.verb == "override"}
        blockers = {
            number: 0 if (number, content) in overridden else len({*defects} - dismissed)
            for number, (content, defects) in holds.items()
        }
        for pull in self._opened():
            # A status belongs to a commit: it is green only if each of its requests is.
            sharing = [other.number for other in self._opened() if other.head == pull.head]
            wanted = "success"
            if red := next((number for number in sharing if blockers[number]), None):
                whose = f"Request {red}: " if len(sharing) > 1 else ""
                wanted = f"failure {whose}REVISE: {blockers[red]} blocker"
            status = self.project.status(pull.head)
            shown = f"{status['status']} {status['description']}" if status else "no status"
            if not shown.startswith(wanted):
                wrong.append(f"#{pull.number} has {shown!r}, not {wanted!r}")
            if not self.gate.posts(pull.number, "<!-- moot "):
                wrong.append(f"#{pull.number} has no summary")
        return wrong

    def _commands(self, holds):
        """Those that Moot says it took, and what is wrong with its replies."""
        taken, wrong = [], []
        posts = {n: self.gate.posts(n) for n in {said.pull.number for said in self.said}}
        for said in self.said:
            number, marker = said.pull.number, f"<!-- moot-reply conversation-{said.comment} -->"
            reply = next((text for text in posts[number] if text.startswith(marker)), "")
            took = "is dismissed" in reply or "was overridden for" in reply
            # A maintainer may be refused only if the request has changed since it was last quiet.
            steady = number in holds and self._calm.get(number) == holds[number][0]
            owed = steady and said.user == "maintainer" and said in self.said[self._checked :]
            if (took and said.user == "author") or (not took and owed):
                wrong.append(f"{said} got {reply!r}")
            elif not reply and said.pull.open:
                wrong.append(f"{said} got no reply")
            elif took:
                taken.append(said)
        self.taken = Counter(said.verb for said in taken)
        return taken, wrong

    def _posted(self):
        """Moot's comments by request, and its statuses by commit, oldest first."""
        comments, statuses = {}, {}
        for number in (pull.number for pull in self.pulls):
            starts = (text.partition("\n")[0] for text in self.gate.posts(number, ""))
            comments[number] = [line if "moot-reply" in line else "summary" for line in starts]
            comments[number] += sorted(comment["path"] for comment in self.gate.inline(number))
        for head in {head for _, head, _ in self._held}:
            pages = (f"/commits/{head}/statuses?limit=50&page={n}" for n in itertools.count(1))
            given = itertools.takewhile(bool, (self.project.call("GET", page) for page in pages))
            statuses[head] = [
                (status["status"], status["description"], status["target_url"])
                for status in sorted(itertools.chain(*given), key=lambda status: status["id"])
            ]
        return comments, statuses

    def _remember(self, holds):
        asked = {said.file for said in self.said if said.user == "maintainer"}
        self._calm, self._findings, self._checked = {}, {}, len(self.said)
        for number, (content, defects) in holds.items():
            bodies = {comment["path"]: comment["body"] for comment in self.gate.inline(number)}
            standing = [file for file in defects if file not in asked]
            assert {*standing} <= {*bodies}, self._story(f"#{number} lacks a comment on a line")
            ids = {file: read_note(bodies[file]).findings[0].id for file in standing}
            self._calm[number], self._findings[number] = content, ids
        self.counts["statuses checked"] += len(holds)

    def _story(self, problem):
        logs = (server.log.read_text()[-3000:] for server in self.servers)
        return "\n".join([str(problem), *self.log, *logs])


def _repeated(comments, statuses):
    for number, posts in comments.items():
        yield from (f"#{number} has twice: {post}" for post, n in Counter(posts).items() if n > 1)
    for head, given in statuses.items():
        yield from (f"{head} got twice: {a}" for a, b in itertools.pairwise(given) if a == b)


def beside(first, moot):
    """A second server on the same store. With Redis, the two share no folder."""
    second = copy.copy(first)
    second.port, second.log = free_port(), moot.folder / "second.log"
    second.url = f"http://127.0.0.1:{second.port}"
    second.http = httpx2.Client(base_url=second.url, timeout=90, trust_env=False)
    if moot.cluster:
        second.state = moot.folder / "second"
        second.state.mkdir()
        second.env = first.env | dict.fromkeys(("HOME", "MOOT_STATE_DIR"), str(second.state))
    second.start()
    return second


@contextlib.contextmanager
def trial(moot, gitea, seed):
    moot.script(AGENT, top='default_seats = ["a"]')
    moot.configure(gitea.config() + "daily_runs = 10000\n")
    project = gitea.project(moot.folder / "work", {"README.md": "Means\n"})
    moot("--version")  # It starts the cluster's worker, which has none of the forge's keys.
    moot.keys |= gitea.keys()
    with (
        Server(moot) as first,
        beside(first, moot) as second,
        contextlib.closing(Relay([first, second], seed)) as relay,
    ):
        project.hook(f"{relay.url}/hooks/home")
        run = Trial(project, [first, second], relay, seed)
        run.begin()
        yield run
    # Servers of later tests must not find its requests.
    project.call("DELETE", "")
