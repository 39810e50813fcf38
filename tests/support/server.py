"""A real `moot serve` in front of a `Moot` harness, and a browser to look at it with."""

import contextlib
import re
import shutil
import signal
import subprocess

import httpx2

from moot.server.tokens import Tokens
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.sqlite import SqliteStore
from tests.support.cluster import free_port
from tests.support.launch import PATH, run_moot, start_moot
from tests.support.needs import require

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Server:
    """From here on the harness's commands go through it as ann, and know no Redis.

    Write the agents' configuration first. There are tokens for ann, bob and the admin root.
    With a forge in it, ann's names every repository, and so reads those that are fetched.
    """

    def __init__(self, moot, *args, fresh=False, port=None):
        self.state = moot.folder / "server"
        self.state.mkdir()
        self.env = {"PATH": PATH, "HOME": str(self.state), "MOOT_STATE_DIR": str(self.state)}
        self.env |= {"MOOT_CONFIG": str(moot.config), "MOOT_USER": "owner", **moot.keys}
        self.env |= {"MOOT_REDIS_URL": moot.cluster.url} if moot.cluster else {}
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = moot.folder / "server.log"
        self._args, self._fresh = args, fresh
        self.store = (
            RedisStore(moot.cluster.url) if moot.cluster else SqliteStore(self.state / "moot.db")
        )
        named = {"ann": ["*"]} if "[forges." in moot.config.read_text() else {}
        self.tokens = {
            name: Tokens(self.store).create(name, name == "root", named.get(name, ()))
            for name in ("ann", "bob", "root")
        }
        self.http = httpx2.Client(base_url=self.url, timeout=90, trust_env=False)
        moot.env.pop("MOOT_REDIS_URL", None)
        moot.env |= {"MOOT_URL": self.url, "MOOT_TOKEN": self.tokens["ann"]}
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.stop()
        self.store.close()
        assert not re.search("Traceback|Warning", self.log.read_text()), self.log.read_text()

    def start(self):
        with self.log.open("a") as log:
            self.process = start_moot(
                *("serve", "--port", self.port, *self._args),
                fresh=self._fresh,
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.log.read_text()

    def stop(self):
        with self.process:
            self.process.terminate()
            try:
                self.process.wait(60)
            except subprocess.TimeoutExpired:
                self.process.send_signal(signal.SIGABRT)  # It logs where each thread stands.
                self.process.wait()
                raise AssertionError(f"It did not stop:\n{self.log.read_text()}") from None

    def auth(self, user="ann"):
        return {"Authorization": f"Bearer {self.tokens[user]}"}

    def api(self, method, path, user="ann", headers=(), **options):
        headers = self.auth(user) | dict(headers)
        return self.http.request(method, f"/api/v1{path}", headers=headers, **options)

    def watchers(self):
        lines = self.http.get("/metrics", headers=self.auth("root")).text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("moot_watchers "))

    def command(self, *args):
        """Run `moot` where the server runs."""
        return run_moot(*args, env=self.env)


@contextlib.contextmanager
def browser_page(**options):
    """A page in headless Chromium. A script's error, or a breach of the policy, fails the test."""
    require(CHROMIUM, "chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=90_000)
    problems = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM) as browser,
    ):
        page = browser.new_page(**options)
        page.set_default_timeout(90_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        yield page
    assert not problems
