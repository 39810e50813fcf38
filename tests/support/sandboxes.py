"""Helpers for the tests of sandboxes.

A test module takes the fixture with `choose = sandboxes.choose`.
"""

import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import replace

import pytest

from moot_sandbox.backends import select
from moot_sandbox.interface import Policy
from moot_sandbox.landlock import kernel
from tests.support.needs import require

NATIVE = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
OLDEST_LANDLOCK = "landlock as before Linux 6.12"


@pytest.fixture
def choose(request, monkeypatch):
    def choose(name, **limits):
        if name == "bwrap":
            require(shutil.which("bwrap"), "needs bubblewrap")
        if name.startswith("landlock"):
            require(sys.platform == "linux", "needs Linux")
        if name == OLDEST_LANDLOCK:
            return replace(select("landlock", **limits), version=kernel.OLDEST)
        if name == "docker":
            engine = request.getfixturevalue("docker_engine")
            monkeypatch.setenv("DOCKER_HOST", engine.host)
            limits.setdefault("image", engine.image)
        return select(name, **limits)

    return choose


def sh(backend, script, policy=None, **options):
    with backend.open(policy or Policy()) as sandbox:
        return sandbox.run(["sh", "-c", script], **{"timeout": 60, **options})


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def unique_seconds():
    return f"200.{uuid.uuid4().int % 10**9}"


def sleeping(seconds):
    listing = subprocess.check_output(["ps", "-Ao", "args"], text=True)
    return f"sleep {seconds}" in listing.splitlines()


@contextmanager
def owner(name, command, image=""):
    """Another Moot, in the middle of a command."""
    code = (
        "import sys; from moot_sandbox.backends import select; import moot_sandbox.interface as i\n"
        "with select(sys.argv[1], image=sys.argv[2]).open(i.Policy()) as sandbox:\n"
        "    sandbox.run(['sh', '-c', sys.argv[3]], timeout=200)"
    )
    env = {**os.environ, "TMPDIR": os.environ["HOME"]}
    with subprocess.Popen([sys.executable, "-c", code, name, image, command], env=env) as process:
        try:
            yield process
        finally:
            process.kill()
