"""What earlier findings cost a review: verifiers after an edit, and time for a large ledger.

    python -m benchmarks.ledger

Agents are scripts in this process, so the times are Moot's own. Wants an idle machine.
"""

import statistics
import tempfile
import time
from pathlib import Path

from moot.testing import Driver
from tests.flows.helpers import by_role, claim, found, ruling
from tests.support.repos import Repo
from tests.support.reviews import open_store

TARGET = 0.3
BRANCHES, CLAIMS = 20, 500


def module(name, count=10, edited=None):
    bodies = ("x or 1" if n == edited else "x" for n in range(count))
    return "".join(
        f"def {name}{n}(x):\n    return {name}_{n} / {x}\n\n\n" for n, x in enumerate(bodies)
    )


def review(driver, *claims, status="confirmed", **options):
    """How many verifiers it asked."""
    driver.asked = []
    driver.replies = by_role(review=found(*claims), verify=ruling(status), collapse={"groups": []})
    assert driver.run("changeset", seats="a", **options).state == "finished"
    return sum(step.role == "verify" for step in driver.asked)


def start(folder):
    repo = Repo(folder)
    repo.commit(f"Start {folder}", {"app.py": module("app")})
    repo.git("switch", "--create", "feature")
    repo.commit("Add", {f"{name}.py": module(name) for name in ("one", "two", "three")})
    return repo


def verifiers(folder):
    repo = start(folder)
    made = [claim("Divides by zero", 2, "major", "one.py")]
    made += [claim(f"Slow in case {n}", 4 * n + 2, "minor", "one.py") for n in range(4, 9)]
    with Driver({}, repo=repo.path) as driver:
        print(f"Verifiers for one blocker and five minor findings: {review(driver, *made)}")
        repo.write({"two.py": module("two", edited=0)})
        print(f"  after an edit in another file: {review(driver)}")
        repo.write({"one.py": module("one", edited=5)})
        print(f"  after an edit of a minor finding's line: {review(driver)}")
        repo.write({"one.py": module("one", edited=0)})
        print(f"  after the mend: {review(driver, status='refuted')}")
        repo.write({"three.py": module("three", edited=0)})
        print(f"  after one more edit in another file: {review(driver)}")
        repo.write({"two.py": module("two")})
        print(f"  after undoing an edit from before the mend: {review(driver, status='refuted')}")


def seconds(repo, driver):
    def one(number):
        repo.write({"two.py": module("two", edited=number)})
        started = time.perf_counter()
        review(driver, no_cache=True, max_verified=1)
        return time.perf_counter() - started

    return statistics.median(map(one, range(9)))


def large(folder, kind):
    repo = start(folder / "repo")
    with open_store(kind, folder) as store, Driver({}, repo=repo.path, store=store) as driver:
        empty = seconds(repo, driver)
        repo.commit("Edits")
        for number in range(BRANCHES):
            name = f"part{number}_"
            repo.git("switch", "--create", name, "main")
            repo.commit("Add", {f"{name}.py": module(name, CLAIMS)})
            severities = ["major", "minor"] * (CLAIMS // 2)
            made = (
                claim(f"w{n}", 4 * n + 2, how, f"{name}.py") for n, how in enumerate(severities)
            )
            review(driver, *made, max_verified=10)
        own = seconds(repo, driver) - empty
        repo.git("switch", "--force", "feature")
        added = seconds(repo, driver) - empty
    met = "met" if added < TARGET else "MISSED"
    print(f"{kind}: {empty:.2f} s with an empty ledger")
    print(f"  {BRANCHES * CLAIMS:,} findings add {added:.2f} s ({met}: under {TARGET})")
    print(f"  on a branch where {CLAIMS} of them are open, they add {own:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        verifiers(Path(scratch, "verifiers"))
        for kind in ("sqlite", "redis"):
            large(Path(scratch, kind), kind)
