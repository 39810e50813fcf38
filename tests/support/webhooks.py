"""A `moot serve` that a project on a real Gitea sends its webhooks to."""

import contextlib
import hmac
import json

from tests.support.cli import BASE
from tests.support.cluster import free_port
from tests.support.gitea import wait_for
from tests.support.server import Server

BUGGY = {
    "app.py": BASE["app.py"] + "\n\ndef mean(prices):\n    return total(prices) / len(prices)\n"
}
MENDED = {"app.py": BUGGY["app.py"].replace("len(prices)", "max(len(prices), 1)")}
AGENT = """
    def reply(step, prompt):
        role = step["role"]
        while flag(f"hold-{role}"):
            time.sleep(0.05)
        if flag("broken"):
            sys.exit("out of order")
        code = open("app.py").read() if os.path.exists("app.py") else prompt
        buggy = "/ len(prices)" in code
        if role == "review":
            buggy = buggy and "app.py" in step["files"]
            return dict(findings=[claim("The mean of an empty list divides by zero")] * buggy)
        if role == "explain":
            return dict(answer="An empty cart reaches `mean([])`.\\n\\n/merge @acme <b>now</b>")
        if role == "collapse":
            return dict(groups=[[each["id"] for each in step["claims"]]])
        if buggy and not (flag("lenient") or "validate() rejects it" in prompt):
            return dict(status="confirmed", reason="Nothing guards the division.")
        return dict(status="refuted", reason="The division is guarded.")
"""


class Gated:
    def __init__(self, server, project):
        self.server, self.project = server, project

    def status(self, number, state, words=""):
        """Wait until the request's last commit has this status, and return it."""
        head = self.project.head(number)

        def reached():
            found = self.project.status(head)
            return found and found["status"] == state and words in found["description"] and found

        try:
            return wait_for(reached)
        except AssertionError:
            log = self.server.log.read_text()
            raise AssertionError(f"It has {self.project.status(head)}\n{log}") from None

    def states(self, commit):
        """Each status that the commit was given, oldest first."""
        given = self.project.call("GET", f"/commits/{commit}/statuses?limit=50")
        return [status["status"] for status in sorted(given, key=lambda status: status["id"])]

    def posts(self, number, start="<!-- moot"):
        """What Moot has on the conversation."""
        own = (c for c in self.project.conversation(number) if c["user"]["login"] == "moot")
        return [comment["body"] for comment in own if comment["body"].startswith(start)]

    def replies(self, number, count):
        wait_for(lambda: len(self.posts(number, "<!-- moot-reply")) >= count)
        return self.posts(number, "<!-- moot-reply")

    def inline(self, number):
        return [c for c in self.project.inline(number) if c["user"]["login"] == "moot"]

    def runs(self):
        return self.server.api("GET", "/runs?limit=200").json()["runs"]

    def report(self, status):
        return self.server.api("GET", f"/runs/{status['target_url'].split('/')[-1]}/report").json()

    def deliver(self, number, secret="dummy-secret", repository=None, forge="home"):
        """A delivery as Gitea signs it."""
        sent = {"action": "synchronized", "pull_request": {"number": number}, "sender": {}}
        body = json.dumps(sent | {"repository": {"full_name": repository or self.project.name}})
        signature = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
        headers = {"X-Gitea-Event": "pull_request", "X-Gitea-Signature": signature}
        return self.server.http.post(f"/hooks/{forge}", content=body, headers=headers)

    def settle(self, number):
        """Wait until a look that begins after now has ended."""
        assert self.deliver(number).status_code == 202
        wait_for(lambda: not self.server.store.items("hook-inbox"))

    def author(self, moot, *args, **options):
        """Run `moot` with a member's token, in a clone that knows the forge."""
        repo = self.project.repo
        repo.git("config", "remote.origin.url", f"{self.project.url}.git")
        return moot(*args, cwd=repo.path, **options)

    def kill_server(self):
        with self.server.process:
            self.server.process.kill()


@contextlib.contextmanager
def gated(moot, gitea, settings="", agent=AGENT, private=True, files=BASE, signs_in=False):
    moot.script(agent, top='default_seats = ["a"]', retries=0)
    project = gitea.project(moot.folder / "work", files, private)
    # A glob, which leaves out the projects of earlier tests.
    table = gitea.config(repositories=f"*/{project.name.split('/')[1]}")
    port = free_port()
    if signs_in:
        callback = f"http://127.0.0.1:{port}/signin/home/callback"
        application = {"name": "Moot", "confidential_client": True, "redirect_uris": [callback]}
        client = gitea.call("POST", "/user/applications/oauth2", **application)
        table += f'client_id = "{client["client_id"]}"\nclient_secret_env = "CLIENT_SECRET"\n'
    moot.configure(table + settings)
    moot("--version")  # It starts the cluster's worker, which has none of the forge's keys.
    moot.keys |= gitea.keys() | ({"CLIENT_SECRET": client["client_secret"]} if signs_in else {})
    with Server(moot, port=port) as server:
        project.hook(f"{server.url}/hooks/home")
        yield Gated(server, project)
    assert gitea.tokens["moot"] not in server.log.read_text()
