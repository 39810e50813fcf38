"""The demo's repository, and who reviews it where no model is configured."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from moot.clients.connect import connect
from moot.service.core import Service
from moot.service.targets import Changes
from moot_orchestrator.changes.working import commit
from moot_orchestrator.config.schema import AgentConfig, Config, SeatConfig

SAMPLE = Path(__file__).parents[1] / "sample"
HISTORY = (
    ("main", "Add orders", "before.txt"),
    ("discounts", "Add discounts and labels, and simplify paging", "after.txt"),
)
AGENT = "script"
SEATS = ("executor", "skeptic", "pentester")
YOUR_MODELS = "For a panel of models: moot demo --model PROVIDER:NAME"
SCRIPTED = (
    "No model is configured, so the agents are bundled scripts with fixed replies. The sandboxes, "
    f"the proof's runs and the verdict are real. {YOUR_MODELS}"
)
NO_SANDBOX = (
    "No model is configured and no sandbox works, so this review is by the ruff analyser alone, "
    f"and no claim is verified or proved. `moot doctor` says how to get a sandbox. {YOUR_MODELS}"
)


def faulty_change() -> Changes:
    """A new repository in the temporary folder. It stays, so that a patch can be tried in it."""
    folder = Path(tempfile.mkdtemp(prefix="moot-demo-"))
    for branch, message, name in HISTORY:
        commit(folder, branch, message, {"orders.py": (SAMPLE / name).read_text("utf-8")})
    return Changes(folder, base="main", title="Moot's demo")


@contextmanager
def without_models(service: Service, jobs: int) -> Iterator[Service]:
    """A service on this machine that seats the bundled scripts or, with no sandbox, ruff."""
    # The first on PATH may be a version manager's shim, which cannot start in a sandbox.
    python = shutil.which("python3", path=os.defpath) or os.path.realpath(sys.executable)
    script = AgentConfig(
        kind="command", command=(python, "-I", str(SAMPLE / "agent.py")), mounts=(SAMPLE,)
    )
    config = Config(
        agents={AGENT: script},
        seats={name: SeatConfig(agent=AGENT) for name in SEATS},
        sandbox=service.config.sandbox,
    ).but(default_seats=SEATS, notes=(SCRIPTED,))
    settings = service.settings.model_copy(update={"redis_url": None, "url": None})
    with replace(service, client=connect(settings, config, jobs), config=config) as local:
        if any(offer.problem for offer in local.client.offers() if offer.name == AGENT):
            local = replace(local, config=config.but(default_seats=("ruff",), notes=(NO_SANDBOX,)))
        yield local
