"""The `moot` command."""

import sys

from moot_orchestrator import VERSION


def main() -> None:
    # Answered before anything heavy is imported.
    if sys.argv[1:] == ["--version"]:
        print(f"moot {VERSION}")
        return
    try:
        from moot.cli.app import run
    except KeyboardInterrupt:
        sys.exit(130)
    run()
