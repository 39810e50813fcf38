"""Running a proof's script or a user's test: no model, a fresh writable tree, a fresh sandbox."""

import re
import shlex
import time
from collections.abc import Sequence
from contextlib import ExitStack

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.render import listed
from moot_orchestrator.changes.text import without_colours
from moot_orchestrator.changes.vault import StoredTree
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import NOT_RUN, OVERDUE, Question, ScriptRun, Step
from moot_sandbox.interface import CommandResult, SandboxError
from moot_worker.agents.base import Task
from moot_worker.checkouts import Checkouts
from moot_worker.environments import faults, startup
from moot_worker.environments.preparation import Preparation
from moot_worker.environments.workspace import Workspace, headline
from moot_worker.host import Host

OUTPUT_CHARS = 8000
MAX_SECONDS = 3600
TEST_OUTPUT_CHARS = 20_000


def run_script(preparation: Preparation, question: Question, step: Step) -> Step:
    tree = preparation.base if question.on_base else preparation.change
    try:
        tree, patch = tree.patched_leniently(question.patch)
    except InputError as error:
        return step.failed("invalid", str(error))
    if _seconds_left(preparation) <= 0:
        return step.failed("budget", OVERDUE)
    with preparation.open(tree, "one command") as workspace:
        reply = _outcome(preparation, workspace, question.script)
    if workspace.stale and not reply.doubt:
        reply = _despite_stale(preparation, tree, workspace.stale, question.script, reply)
    if preparation.stop.is_set():
        return step.failed("stopped", "stopped")
    if _seconds_left(preparation) <= 0:
        return step.failed("budget", OVERDUE)
    return step.but(state="done", attempts=step.attempts + 1, patch=patch, reply=reply.model_dump())


def _outcome(preparation: Preparation, workspace: Workspace, script: str) -> ScriptRun:
    if doubt := workspace.doubt:  # Whatever the script did would count for nothing.
        return ScriptRun(code=NOT_RUN, output=doubt, doubt=headline(doubt))
    with preparation.backend.open(workspace.policy()) as sandbox:
        if doubt := faults.broken_python(workspace.dependencies, sandbox, preparation.stop):
            preparation.notes.append(doubt)
            return ScriptRun(code=NOT_RUN, output=doubt, doubt=doubt)
        script = startup.following_cd(workspace.recipes) + script
        path = sandbox.put("proof.sh", script.encode(errors="replace"))
        result = sandbox.run(
            workspace.shell(f"exec sh {shlex.quote(path)}"),
            env=workspace.variables(sandbox),
            timeout=min(preparation.environment.timeout, _seconds_left(preparation)),
            stop=preparation.stop,
        )
    output = (result.stdout + result.stderr).decode(errors="replace")
    output = without_colours(output).replace(path, "/moot/files/proof.sh")
    doubt = faults.strayed(workspace, sandbox, result, output)
    return ScriptRun(
        code=NOT_RUN if doubt else result.code,
        output=_shown(workspace.with_fixed_paths(output, sandbox)),
        ended="timed_out" if result.ended == "stopped" else result.ended,
        doubt=_not_the_scripts_fault(result) or doubt,
        lacked=result.lacked,
    )


def _not_the_scripts_fault(result: CommandResult) -> str:
    """The script's own errors go to its output, so this is the word of the sandbox or of Moot."""
    lines = result.stderr.decode(errors="replace").splitlines()
    return next((x[:300] for x in lines if x.startswith(("Killed: more", startup.NO_SERVICE))), "")


def _despite_stale(
    preparation: Preparation, tree: StoredTree, stale: Sequence[str], script: str, run: ScriptRun
) -> ScriptRun:
    """A run counts only if it comes out the same without the files that are out of date."""
    with preparation.open(tree, "one command") as workspace:
        without = _outcome(preparation, workspace, f"rm -rf -- {shlex.join(stale)}; {script}")
    first, second = ((r.code, r.ended, re.sub(r"0x\w+|\d+", "", r.output)) for r in (run, without))
    # Where a compiled module is missing, many projects fall back on plain code.
    hides = not run.code and tree.id != preparation.base.id and any(map(kinds.names_program, stale))
    if first == second and not hides:
        return run
    doubt = (
        f"The run may rest on {listed(stale)}, which was generated from other sources than the "
        "tree's. Add the command that generates it to [environment], as `build`."
    )
    preparation.notes.append(doubt)
    return run.but(code=NOT_RUN, doubt=doubt)


def _shown(text: str) -> str:
    """The start and, longer, the end, which is where a failure usually stands."""
    if len(text) <= OUTPUT_CHARS:
        return text
    start = OUTPUT_CHARS // 4
    left_out = f"\n[{len(text) - OUTPUT_CHARS:,} characters left out]\n"
    return text[:start] + left_out + text[start - OUTPUT_CHARS :]


def _seconds_left(preparation: Preparation) -> float:
    deadline = preparation.run.budget.deadline
    return MAX_SECONDS if deadline is None else min(deadline - time.time(), MAX_SECONDS)


def run_test(
    host: Host,
    checkouts: Checkouts,
    preparation: Preparation | None,
    task: Task,
    tree: StoredTree,
    command: str,
) -> ScriptRun:
    """Run the test on a fresh copy, so that it sees only the patch and adds nothing to it."""
    if not task.question.seat.repo_access:
        raise SandboxError("A seat without repository access runs no test command.")
    unconfined = task.backend.name == "none"
    if unconfined and (host.shared or host.config.sandbox.backend != "none"):
        raise SandboxError("A test command needs a sandbox; `moot doctor` says how to get one.")
    with ExitStack() as stack:
        if preparation:
            workspace = stack.enter_context(preparation.open(tree, "throwaway"))
        else:
            workspace = Workspace(stack.enter_context(checkouts.copy(tree.id)), True)
        workspace = workspace.for_mounts(task.agent.mounts)
        sandbox = stack.enter_context(task.backend.open(workspace.policy(task.agent.mounts)))
        result = sandbox.run(
            workspace.shell(command),
            env=workspace.variables(sandbox),
            timeout=task.question.seat.timeout,
            stop=task.stop,
        )
    output = (result.stdout + result.stderr).decode(errors="replace")
    output = workspace.with_fixed_paths(output, sandbox)
    if len(output) > TEST_OUTPUT_CHARS:
        output = f"[only the end is kept]\n{output[-OUTPUT_CHARS:]}"
    if result.ended != "exited":
        output += f"\n[{result.ended.replace('_', ' ')}]"
    if workspace.doubt:
        output += f"\n[{workspace.doubt}]"
    # A test that passes on what did not build has not run this tree.
    ready = workspace.built or not workspace.build
    ended = "timed_out" if result.ended == "stopped" else result.ended
    return ScriptRun(code=result.code or int(not ready), output=output, ended=ended)
