"""What earlier releases stored, as `tests/fixtures/write.py` recorded it."""

import base64
import json
import lzma
import tarfile
from pathlib import Path

import redis

from tests.support.repos import Repo

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(FIXTURES.glob("format-*"))
AGENT = ["python3", "-ISc", (FIXTURES / "agent.py").read_text()]
CONFIG = f"""
[cluster]
retention_days = 36500
[sandbox]
backend = "none"
[agents.mine]
kind = "command"
command = {json.dumps(AGENT)}
"""


def load(path):
    return json.loads(lzma.decompress(path.read_bytes()))


def restore_state(release, state, prefix=""):
    """Returns the release's own report of each run, oldest first, and a token."""
    with tarfile.open(release / f"{prefix}state.tar.xz") as archive:
        archive.extractall(state, filter="data")
    return load(release / "state.json.xz")


def restore_redis(release, url, prefix=""):
    stored = load(release / f"{prefix}redis.json.xz")
    with redis.Redis.from_url(url, protocol=2) as client, client.pipeline() as pipeline:
        pipeline.flushall()
        for name, *arguments in stored["commands"]:
            pipeline.execute_command(name, *(part.encode("latin-1") for part in arguments))
        pipeline.execute()
    return stored


def restore_repository(facts, path):
    repo = Repo(path)
    (bundle := path.with_suffix(".bundle")).write_bytes(base64.b64decode(facts["bundle"]))
    repo.git("fetch", "--update-head-ok", bundle, "refs/heads/*:refs/heads/*")
    repo.git("reset", "--hard")
    return repo
