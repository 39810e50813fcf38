"""What a sandbox adds to a command.

    python -m benchmarks.sandboxes [NAME...]

Wants an idle machine. Each figure is the median of 21 runs, each in a new sandbox.
"""

import os
import statistics
import sys
import time

from moot_sandbox.backends import select
from moot_sandbox.interface import Policy

TARGET = 0.05
OPENS = 10_000
OPENING = f"i=0; while [ $i -lt {OPENS} ]; do : </usr/bin/env; i=$((i + 1)); done"


def seconds(backend, argv):
    started = time.perf_counter()
    with backend.open(Policy()) as sandbox:
        assert sandbox.run(argv, timeout=60).code == 0
    return time.perf_counter() - started


def main(names):
    for backend in map(select, names):
        start, opening = (
            statistics.median(seconds(backend, argv) for _ in range(21))
            for argv in (["true"], ["sh", "-c", OPENING])
        )
        outcome = "met" if start < TARGET else "MISSED"
        print(f"{backend.name}: starts in {start * 1e3:.0f} ms ({outcome}: {TARGET * 1e3:g} ms)")
        print(f"  opening a file takes {(opening - start) / OPENS * 1e6:.0f} µs")
    print(f"load: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(sys.argv[1:] or ["landlock", "bwrap", "none"])
