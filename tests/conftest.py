import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cleared_environment(tmp_path_factory):
    """No test sees the machine's keys, logins, configuration or agent programs."""
    clean = {
        "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": str(tmp_path_factory.mktemp("home")),
        "LANG": "C.UTF-8",
    }
    with mock.patch.dict(os.environ, clean, clear=True):
        yield
        # pytest removes this variable after each test, and fails if it is gone.
        os.environ.setdefault("PYTEST_CURRENT_TEST", "")
