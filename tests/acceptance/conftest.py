import contextlib
import shutil

import pytest

from tests.support.cli import Moot
from tests.support.cluster import Cluster
from tests.support.needs import require


@contextlib.contextmanager
def harness(folder, runner):
    require(shutil.which("bwrap"), "bubblewrap is not installed")
    with (
        Cluster(folder / "cluster") if runner == "cluster" else contextlib.nullcontext() as cluster,
        contextlib.closing(Moot(folder, cluster)) as moot,
    ):
        yield moot


@pytest.fixture(params=["local", "cluster"])
def moot(request, tmp_path):
    with harness(tmp_path, request.param) as moot:
        yield moot


@pytest.fixture
def local(tmp_path):
    with harness(tmp_path, "local") as moot:
        yield moot
