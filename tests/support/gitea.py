"""A real Gitea on loopback. The fixture `gitea` gives the one that a pytest process shares.

    project = gitea.project(tmp_path / "work", {"app.py": "..."})    # acme/shop-1, private
    number = project.open({"app.py": "..."}, user="stranger")
    project.push(number, {"app.py": "..."}, force=True)
    project.say(number, "/moot review", user="maintainer")

`acme` owns every project. `moot` administers it, `author` and `maintainer` may write, and
`stranger` may read.
"""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from tests.support.needs import require
from tests.support.repos import Repo

TOOLS = Path(__file__).parents[2] / ".tools" / "forge" / "bin"
PASSWORD = "dummy-password"
ROLES = {"moot": "admin", "maintainer": "write", "author": "write", "stranger": "read"}
SETTINGS = """\
RUN_USER = {user}
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
"""


@pytest.fixture(scope="session")
def gitea():
    """A test that stops it must start it again."""
    with closing(Gitea()) as server:
        yield server


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "Gitea did not get there in time"
        time.sleep(0.1)
    return found


class Gitea:
    def __init__(self):
        require((TOOLS / "gitea").exists(), "gitea is missing; run scripts/install-forge")
        # Gitea refuses to run as root, and another user cannot enter pytest's folders.
        self._user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self.folder = Path(tempfile.mkdtemp(prefix="moot-gitea-"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        (self.folder / "app.ini").write_text(SETTINGS.format(user=self._user.pw_name, port=port))
        shutil.copy(TOOLS / "gitea", self.folder)
        for path in (self.folder, self.folder / "app.ini"):
            os.chown(path, self._user.pw_uid, self._user.pw_gid)
        self._numbers, self._process = itertools.count(1), None
        self._http = httpx2.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        try:
            self._run("migrate")
            account = ("--username", "acme", "--email", "acme@example.invalid")
            self._run("admin", "user", "create", "--admin", "--password", PASSWORD, *account)
            self.start()
            self.tokens = {"acme": self._token("acme")}
            for name in ROLES:
                user = {"username": name, "email": f"{name}@example.invalid", "password": PASSWORD}
                self.call("POST", "/admin/users", **user, must_change_password=False)
                self.tokens[name] = self._token(name)
        except BaseException:
            self.close()
            raise

    def start(self):
        """Also after `stop`, at the same address and with all that it had."""
        self._process = self._process or self._spawn("web")

        def answers():
            assert self._process.poll() is None, (self.folder / "output").read_text()
            try:
                return self._http.get("/version").is_success
            except httpx2.TransportError:
                return False

        wait_for(answers)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def close(self):
        self.stop()
        self._http.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def call(self, method, path, as_user="acme", **body):
        headers = {"Authorization": f"token {self.tokens[as_user]}"}
        response = self._http.request(method, path, json=body or None, headers=headers)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def project(self, folder, files, private=True):
        return Project(self, f"shop-{next(self._numbers)}", folder, files, private)

    def config(self, name="home", repositories="acme/*"):
        """A table for moot.toml, whose variables `keys` gives."""
        return (
            f'[forges.{name}]\nkind = "gitea"\nurl = "{self.url}"\ntoken_env = "FORGE_TOKEN"\n'
            f'secret_env = "FORGE_SECRET"\nrepositories = ["{repositories}"]\n'
        )

    def keys(self):
        return {"FORGE_TOKEN": self.tokens["moot"], "FORGE_SECRET": "dummy-secret"}

    def _token(self, name):
        wanted = {"name": "tests", "scopes": ["all"]}
        made = self._http.post(f"/users/{name}/tokens", json=wanted, auth=(name, PASSWORD))
        return made.raise_for_status().json()["sha1"]

    def _run(self, *args):
        assert self._spawn(*args).wait() == 0, (self.folder / "output").read_text()

    def _spawn(self, *args):
        home = dict.fromkeys(("HOME", "GITEA_WORK_DIR"), str(self.folder))
        other = {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []}
        with (self.folder / "output").open("ab") as output:
            return subprocess.Popen(
                [self.folder / "gitea", "--config", self.folder / "app.ini", *args],
                cwd=self.folder,
                # Each push starts three more of it, which spend much of their life collecting.
                env={"PATH": os.defpath, "USER": self._user.pw_name, "GOGC": "400", **home},
                stdout=output,
                stderr=output,
                **({} if os.getuid() else other),
            )


class Project:
    """A repository on Gitea, and the clone `repo` from which it is pushed to."""

    def __init__(self, gitea, name, folder, files, private):
        self.gitea, self.name = gitea, f"acme/{name}"
        self.url = f"{gitea.url}/{self.name}"
        self.repo, self._branches = Repo(folder), {}
        gitea.call("POST", "/user/repos", name=name, private=private, default_branch="main")
        for user, permission in ROLES.items():
            self.call("PUT", f"/collaborators/{user}", permission=permission)
        self.base = self.repo.commit("Start", files)
        self.publish("main")
        wait_for(lambda: not self.call("GET", "")["empty"])

    def call(self, method, path, as_user="acme", **body):
        return self.gitea.call(method, f"/repos/{self.name}{path}", as_user, **body)

    def hook(self, url, secret="dummy-secret"):
        config = {"url": url, "secret": secret, "content_type": "json"}
        events = ["pull_request", "issue_comment", "pull_request_comment", "pull_request_review"]
        events.append("push")
        self.call("POST", "/hooks", type="gitea", active=True, config=config, events=events)

    def open(self, files, title="A change", body="", user="author", base="main"):
        """Returns the pull request's number. A title that starts with `WIP:` makes a draft."""
        branch = f"change-{len(self._branches) + 1}"
        self.repo.git("switch", "--quiet", "--create", branch, base)
        self.repo.commit("Change", files)
        self.publish(branch)
        pull = self.call("POST", "/pulls", user, head=branch, base=base, title=title, body=body)
        self._branches[pull["number"]] = branch
        return pull["number"]

    def push(self, number, files, force=False, wait=True):
        """Returns the new head, once Gitea has it on the pull request. `force` replaces the old."""
        self.repo.git("switch", "--quiet", self._branches[number])
        if force:
            self.repo.git("reset", "--quiet", "--soft", "HEAD~")
        head = self.repo.commit("Rewrite" if force else "Change", files)
        self.publish(self._branches[number])
        ref = f"refs/pull/{number}/head"
        wait_for(lambda: not wait or head in self.repo.git("ls-remote", self._remote(), ref))
        return head

    def head(self, number):
        return self.repo.git("rev-parse", self._branches[number])

    def say(self, number, text, user="maintainer", at=None):
        """Comment on the conversation, or on the line that `at` gives as (path, line)."""
        if at is None:
            return self.call("POST", f"/issues/{number}/comments", user, body=text)
        comments = [{"path": at[0], "new_position": at[1], "body": text}]
        review = {"event": "COMMENT", "commit_id": self.head(number), "comments": comments}
        return self.call("POST", f"/pulls/{number}/reviews", user, **review)

    def conversation(self, number):
        return self.call("GET", f"/issues/{number}/comments")

    def inline(self, number):
        path = f"/pulls/{number}/reviews"
        reviews = self.call("GET", f"{path}?limit=50")
        return [
            c for review in reviews for c in self.call("GET", f"{path}/{review['id']}/comments")
        ]

    def status(self, commit):
        """The commit's latest status `moot`, whose state is under "status"; or None."""
        statuses = self.call("GET", f"/commits/{commit}/status")["statuses"] or ()
        return next((status for status in statuses if status["context"] == "moot"), None)

    def _remote(self):
        return f"{self.url}.git".replace("://", f"://acme:{self.gitea.tokens['acme']}@")

    def publish(self, branch):
        self.repo.git("push", "--quiet", "--force", self._remote(), branch)
