"""What six seats on one model pay for their input, against the commit before the shared cache.

    python -m benchmarks.prompt_cache

The diff has 10,000 tokens. tests/support/mock_cache.py has the rules by which it is billed.
A provider keeps a cache for each effort, so the seats are also measured with one effort for all.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.support.cli import BASE
from tests.support.launch import PATH
from tests.support.mock_cache import PromptCache, large_change
from tests.support.mock_model import MockModel, Reply
from tests.support.repos import Repo

ROOT = Path(__file__).parents[1]
BEFORE = "1138122"
SEATS = "auditor,executor,architect,state,cartographer,simplifier"
MODELS = ("anthropic:claude-sonnet-4-6", "openai:gpt-5.6", "openai:gpt-5.5")
TARGET = 0.45


def price(source, folder, model, calls, options):
    def script(request):
        if len(request.results) < calls:
            return Reply(calls=[("read", {"path": "app.py"})])
        return Reply('{"findings": []}')

    cache = PromptCache(script)
    packages = [source / name for name in (".", "orchestrator", "worker", "sandbox")]
    review = ["review", "--model", model, "--seats", SEATS, *options]
    with MockModel(cache) as mock, tempfile.TemporaryDirectory() as home:
        subprocess.run(
            [sys.executable, "-m", "moot", *review],
            cwd=folder / "repo",
            env={"PATH": PATH, "HOME": home, "PYTHONPATH": os.pathsep.join(map(str, packages))}
            | mock.env(),
            capture_output=True,
            check=True,
        )
    assert len(cache.bills) == 6 * (calls + 1)
    return sum(bill.price for bill in cache.bills)


def main(folder):
    repo = Repo(folder / "repo")
    repo.commit("Start", BASE)
    repo.write(large_change(10_000))
    before = folder / "before"
    before.mkdir()
    archive = subprocess.check_output(["git", "archive", BEFORE], cwd=ROOT)
    subprocess.run(["tar", "-x"], cwd=before, input=archive, check=True)
    level = folder / "level.toml"
    level.write_text(
        "".join(f'[seats.{s}]\npersona = "{s}"\neffort = "high"\n' for s in SEATS.split(","))
    )
    for calls, options in (3, ()), (3, ("--config", level)), (0, ()):
        for model in MODELS:
            measure = partial(price, folder=folder, model=model, calls=calls, options=options)
            with ThreadPoolExecutor() as pool:
                old, new = pool.map(measure, (before, ROOT))
            outcome = "met" if new / old <= TARGET else "MISSED"
            efforts = "one effort" if options else "two efforts"
            print(
                f"{model}, {calls} tool calls a seat, {efforts}: "
                f"{new:,.0f} / {old:,.0f} tokens' price = "
                f"{new / old:.1%} ({outcome}: {TARGET:.0%})",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
