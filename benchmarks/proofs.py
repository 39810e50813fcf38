"""What the six runs of a proof add to its script's own time, on 5,000 files.

    python -m benchmarks.proofs [SANDBOX] [--copy]

The sandbox is bwrap unless another is named. With --copy each of its runs copies its tree, as
they must before bubblewrap 0.11, and in every other sandbox.

Wants an idle machine. A proof runs the three trees side by side, and then once more; each time
counts from the start of the first step to the end of the last. Each proof has a new patch, as each
finding does. The first one warms the environment.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from moot_worker.environments import site
from tests.support.scripts import Project, editable_venv

FILES = 5000
TARGET = 1.0
SCRIPT = "python -c 'import shop; assert shop.VALUE != 1'"
PATCH = "--- a/src/shop.py\n+++ b/src/shop.py\n@@ -1 +1 @@\n-VALUE = 1\n+VALUE = {}\n"
SETUP = (
    '[environment]\nsetup = """python3 -m venv --without-pip .venv && '
    'echo $PWD/src >$(echo .venv/lib/*/site-packages)/shop.pth"""\n'
)
CASES = {"a borrowed .venv": "", "a set-up": SETUP, "a set-up and a build": SETUP + 'build = ":"'}


def main(folder, sandbox):
    os.environ["MOOT_STATE_DIR"] = str(folder / "state")
    os.environ.pop("MOOT_REDIS_URL", None)
    os.environ.pop("MOOT_URL", None)
    files = {f"lib/{n // 20}/m{n}.py": f"# Module {n}\n" * 400 for n in range(FILES)}
    project = Project(
        folder, files | {"src/shop.py": "VALUE = 0\n"}, {"src/shop.py": "VALUE = 1\n"}
    )
    editable_venv(project.repo.path)
    started = time.perf_counter()
    env = {"PATH": f"{project.repo.path}/.venv/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run(["/bin/sh", "-c", SCRIPT], env=env, capture_output=True, check=False)
    own = time.perf_counter() - started
    for case, (label, config) in enumerate(CASES.items(), 1):
        project.configure(config)
        added = []
        for number in range(6):
            patched = {"script": SCRIPT, "patch": PATCH.format(case * 10 + number)}
            base = {"script": SCRIPT, "base": True}
            rounds = []
            for _ in range(2):
                runs = project.run(SCRIPT, base, patched, sandbox=sandbox)
                assert [run["code"] for run in runs] == [1, 0, 0], runs
                steps = project.report.steps
                ended = max(step.started + step.seconds for step in steps)
                rounds.append(ended - min(step.started for step in steps) - own)
            added.append(sum(rounds))
        median = statistics.median(added[1:])
        outcome = "met" if median < TARGET else "MISSED"
        print(f"{label}: {median:.2f} s, at most {max(added[1:]):.2f} s ({outcome}: {TARGET:g} s)")
    print(f"load: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    if "--copy" in sys.argv:
        site.takes_layers = lambda backend, folder: False
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), next((name for name in sys.argv[1:] if name != "--copy"), "bwrap"))
