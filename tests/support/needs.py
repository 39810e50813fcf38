import os

import pytest

# Read at import, because every test runs with a cleared environment.
IN_CI = bool(os.environ.get("CI"))


def require(present, reason):
    """Skip for want of a real part, except in CI, where a skip would hide a broken install."""
    if not present:
        (pytest.fail if IN_CI else pytest.skip)(reason)
