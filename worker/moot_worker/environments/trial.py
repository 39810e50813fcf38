"""Trying a project's set-up, build and tests outside any run, as `moot doctor` does."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moot_orchestrator import VERSION
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config.schema import Config
from moot_orchestrator.records import NOT_RUN, Environment, Run, ScriptRun, Snapshot
from moot_sandbox.interface import Backend
from moot_worker.checkouts import Checkouts
from moot_worker.environments import commands, faults, startup
from moot_worker.environments.preparation import Preparation

FAULT_CHARS = 500


@contextmanager
def preparation(
    config: Config,
    environment: Environment,
    backend: Backend,
    vault: Vault,
    snapshot: Snapshot,
    state: Path,
) -> Iterator[Preparation]:
    """With the snapshot's tree as its own base, and a cache that is removed afterwards.

    The tree has not been reviewed, so no run may use what its set-up made.
    """
    with Checkouts(vault, state / "checkouts").vacant() as folder:
        yield Preparation(
            run=Run(id="trial", flow="", created=0, version=VERSION),
            snapshot=snapshot.but(base_tree=snapshot.tree),
            environment=environment.but(target=""),
            backend=backend,
            config=config.sandbox,
            vault=vault,
            checkouts=Checkouts(vault, folder / "checkouts"),
            stop=threading.Event(),
        )


def doubt(preparation: Preparation) -> str:
    """Why the tree is not ready for commands; empty if it is."""
    with preparation.open(preparation.change, "read") as workspace:
        return workspace.doubt


def test(preparation: Preparation, folder: str, command: str, seconds: float) -> ScriptRun:
    """Run the test command of the project in that folder, where a proof would run."""
    command = startup.in_folder(preparation.environment.recipes, folder, command)
    with preparation.open(preparation.change, "one command") as workspace:
        if workspace.doubt:
            return ScriptRun(code=NOT_RUN, output="", doubt=workspace.doubt)
        with preparation.backend.open(workspace.policy()) as sandbox:
            if broken := faults.broken_python(workspace.dependencies, sandbox, preparation.stop):
                return ScriptRun(code=NOT_RUN, output="", doubt=broken)
            result = sandbox.run(
                workspace.shell(command),
                env=workspace.variables(sandbox),
                timeout=seconds,
                max_output=commands.MAX_OUTPUT,
                stop=preparation.stop,
            )
        output = result.stdout.decode(errors="replace")
        # The command's own errors go to its output, so this tells of a service or a limit.
        fault = result.stderr.decode(errors="replace").strip()[-FAULT_CHARS:] if result.code else ""
        return ScriptRun(
            code=result.code,
            output=workspace.with_fixed_paths(output, sandbox),
            ended="timed_out" if result.ended == "stopped" else result.ended,
            doubt=fault or faults.strayed(workspace, sandbox, result, output),
        )
