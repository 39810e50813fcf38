"""A real Docker engine for tests, and an image that needs no registry.

Import the `docker_engine` fixture into a test module. A script uses `with engine() as host`.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest

from moot_sandbox import docker as docker_backend
from moot_sandbox.interface import SandboxError
from tests.support.needs import require

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON = Path("/usr/bin/python3")
# Read at import, because every test runs with a cleared environment.
NAMED_HOST = os.environ.get("DOCKER_HOST")
SYSTEM_SOCKET = Path("/var/run/docker.sock")

# With a network and mounts of its own, the engine's bridge and firewall rules touch nothing else,
# and nothing stays mounted after it. It ends when its input does, and so when its owner is killed.
PRIVATE_ENGINE = """
ip link set lo up
mount -t tmpfs tmpfs /run
dockerd "$@" &
engine=$!
read -r _
kill $engine
wait $engine
"""


@dataclass(frozen=True)
class Engine:
    host: str
    image: str


def client(host):
    return closing(docker.DockerClient(host))


def answers(host):
    try:
        with docker_backend.connect(host) as api:
            return api.ping()
    except SandboxError:
        return False


def running_host():
    host = NAMED_HOST or (os.access(SYSTEM_SOCKET, os.W_OK) and f"unix://{SYSTEM_SOCKET}")
    return host if host and answers(host) else None


def can_start():
    programs = ("dockerd", "unshare", "ip")
    return os.geteuid() == 0 and all(shutil.which(name, path=PATH) for name in programs)


@contextmanager
def engine():
    """The address of the running engine, or else of a private one."""
    if host := running_host():
        yield host
    else:
        with private_engine() as host:
            yield host


@contextmanager
def private_engine():
    """Each caller gets its own, so pytest-xdist's workers share nothing."""
    # A short path, as a unix socket's is limited.
    with tempfile.TemporaryDirectory(prefix="moot-engine-", dir="/tmp") as name:
        folder, host = Path(name), f"unix://{name}/socket"
        settings = folder / "daemon.json"
        settings.write_text(f'{{"deprecated-key-path": "{folder}/key.json"}}' if _old() else "{}")
        options = [f"--host={host}", f"--config-file={settings}", f"--pidfile={folder}/pid"]
        options += [f"--data-root={folder}/data", f"--exec-root={folder}/exec"]
        unshare = ["unshare", "--net", "--mount", "--propagation", "slave"]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                [*unshare, "sh", "-c", PRIVATE_ENGINE, "engine", *options],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={"PATH": PATH},
                start_new_session=True,
            ),
        ):
            deadline = time.monotonic() + 90
            while not answers(host):
                said = (folder / "log").read_text()
                if time.monotonic() > deadline or "failed to start daemon" in said:
                    raise RuntimeError(f"dockerd did not start:\n{said[-3000:]}")
                time.sleep(0.2)
            yield host


def _old():
    """Before version 23, the engine writes a key to /etc/docker unless told otherwise."""
    version = subprocess.check_output(["dockerd", "--version"], env={"PATH": PATH}, text=True)
    return int(re.search(r"\d+", version)[0]) < 23


def import_image(host, repository, tag):
    """An image of this machine's busybox and system Python."""
    busybox = Path(shutil.which("busybox", path=PATH))
    python = PYTHON.resolve()
    library = Path("/usr/lib", python.name)
    linked = subprocess.check_output(["/usr/bin/ldd", python], text=True)
    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    unused = {"test", "idlelib", "ensurepip", "lib2to3", "pydoc_data", "unittest", "distutils"}

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:

        def add(name, kind, mode=0o755, to=""):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname = kind, mode, to
            tar.addfile(entry)

        add("root", tarfile.DIRTYPE, 0o700)
        add("tmp", tarfile.DIRTYPE, 0o1777)
        tar.add(busybox, "bin/busybox")
        for name in set(applets) - {"busybox"}:
            add(f"bin/{name}", tarfile.SYMTYPE, to="busybox")
        add("usr/bin/env", tarfile.SYMTYPE, to="/bin/busybox")
        tar.add(python, "usr/bin/python3")
        for path in re.findall(r"(/\S+) \(", linked):
            tar.add(path)
        for path in library.iterdir():
            if path.name not in unused and not path.name.startswith("config-") and path.exists():
                tar.add(path)
    with client(host) as connection:
        connection.api.import_image_from_data(archive.getvalue(), repository, tag)
    return f"{repository}:{tag}"


@pytest.fixture(scope="session")
def docker_engine():
    require(sys.platform == "linux", "the test image is made of Linux programs")
    require(running_host() or can_start(), "needs a Docker engine, or root and docker.io")
    require(
        shutil.which("busybox", path=PATH) and PYTHON.exists(),
        "needs the busybox-static and python3 packages, for the test image",
    )
    with engine() as host:
        image = import_image(host, "moot-test", uuid.uuid4().hex)
        yield Engine(host, image)
        with client(host) as connection:
            connection.images.remove(image, force=True)
