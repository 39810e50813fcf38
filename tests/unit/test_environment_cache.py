"""What stays in the cache of set-ups and builds."""

import inspect
import os
import sys
import threading

from moot_orchestrator.changes.nesting import make_folders
from moot_worker.checkouts import link
from moot_worker.environments.cache import EnvironmentCache


def test_the_latest_reviews_setups_stay_past_the_limit_and_leave_room_for_its_build(tmp_path):
    cache = EnvironmentCache(tmp_path, 100_000)

    def use(key, size, attempt):
        def make(content):
            (content / "file").write_bytes(os.urandom(size))

        with cache.entry(key, make, attempt, threading.Event()):
            pass
        return {entry.name for entry in tmp_path.iterdir()}

    use("setup-api", 200_000, "first")
    use("setup-web", 10, "first")
    assert use("tree-built", 10, "first") == {"setup-api", "setup-web", "tree-built"}
    assert cache.exceeds("setup-api") >= 200_000
    assert cache.exceeds("setup-web") == cache.exceeds("unknown") == 0
    for entry in tmp_path.iterdir():
        os.utime(entry, (0, 0))
    assert "setup-api" not in use("setup-other", 200_000, "second")


def test_an_entry_nested_beyond_the_recursion_limit_is_measured_and_linked(tmp_path):
    cache, deep = EnvironmentCache(tmp_path / "cache", 1), "d/" * 150

    def make(content):
        make_folders(content / deep)
        (content / deep / "file").write_text("text")

    # A lower limit stands in for a deeper tree, which takes seconds to make.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 100)
    try:
        with cache.entry("tree-deep", make, "first", threading.Event()) as content:
            assert cache.exceeds("tree-deep")
            assert link(content, tmp_path / "copy")
        assert (tmp_path / "copy" / deep / "file").exists()
    finally:
        sys.setrecursionlimit(limit)
