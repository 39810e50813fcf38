import gc
import os
import socket
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cluster import Cluster, RedisServer
from tests.support.gitea import gitea  # noqa: F401
from tests.support.launch import PATH, forking

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Imports make many objects that live to the end, and the collector would look through them often.
gc.set_threshold(50_000, 20, 20)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def cleared_environment(tmp_path_factory):
    """No test sees the machine's keys, logins, configuration or agent programs."""
    clean = {
        "PATH": PATH,
        "HOME": str(tmp_path_factory.mktemp("home")),
        "LANG": "C.UTF-8",
        # No cloud's SDK may ask an instance's metadata address for credentials.
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    }
    with mock.patch.dict(os.environ, clean, clear=True):
        yield
        # pytest removes this variable after each test, and fails if it is gone.
        os.environ.setdefault("PYTEST_CURRENT_TEST", "")


@pytest.fixture(scope="session", autouse=True)
def forked_commands(tmp_path_factory):
    with forking(tmp_path_factory.mktemp("home")):
        yield


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    """One for each pytest process. A test that kills or configures Redis starts its own."""
    with closing(RedisServer(tmp_path_factory.mktemp("redis"), ["--appendfsync", "no"])) as redis:
        redis.empty()
        yield redis


@pytest.fixture
def cluster(tmp_path, shared_redis):
    """An empty Redis, and no worker yet."""
    with Cluster(tmp_path / "cluster", shared=shared_redis) as cluster:
        yield cluster


@pytest.fixture
def loopback_only(monkeypatch):
    """Fail, before anything is sent, if this process looks up a host that is not this machine."""
    resolve, refused = socket.getaddrinfo, []

    def guarded(host, *arguments, **named):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise OSError(f"a test may not reach {host}")
        return resolve(host, *arguments, **named)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not refused


def pytest_collection_modifyitems(items):
    """The state machine takes minutes, and would run alone at the end if it started late."""
    items.sort(key=lambda item: item.path.name != "test_ledger_machine.py")
