"""The `moot` command."""

import atexit
import gc
import sys

from moot_orchestrator import VERSION


def main() -> None:
    # Answered before anything heavy is imported.
    if sys.argv[1:] == ["--version"]:
        print(f"moot {VERSION}")
        return
    # Imports make many objects that live to the end. Looking through them for cycles, as they
    # come and again at exit, would be a tenth of a short run's time.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        from moot.cli.app import run
    except KeyboardInterrupt:
        sys.exit(130)
    run()
