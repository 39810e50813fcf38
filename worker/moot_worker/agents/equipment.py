"""Which trees an agent's commands run in."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from moot_orchestrator.changes.git import EMPTY_TREE
from moot_orchestrator.changes.vault import StoredTree
from moot_worker.agents.base import VERIFY, Task, runs_commands
from moot_worker.environments.preparation import Preparation
from moot_worker.environments.workspace import Workspace


def equipped(
    task: Task, preparation: Preparation | None, tree: StoredTree | None, cleanup: ExitStack
) -> Task:
    """Give the project's environment to an agent that may run commands."""
    question, workdir = task.question, task.workdir
    allowed = runs_commands(task.agent) and task.backend.name != "none"
    if not (allowed and preparation and tree and workdir):
        return task
    task = replace(task, environment=preparation.environment)

    def open_tree(on_base: bool, patience: float) -> AbstractContextManager[Workspace]:
        if question.writable:
            return preparation.lend(tree, workdir, patience)
        if on_base:
            return preparation.open_base("throwaway", patience)
        return preparation.open(tree, "throwaway", patience=patience)

    # The built-in agent pays for a copy only if it runs a command.
    if task.agent.kind == "api":
        return replace(task, open_tree=open_tree)
    enter = cleanup.enter_context
    if question.writable:
        return replace(task, workspace=enter(preparation.lend(tree, workdir)))
    workspace = enter(preparation.open(tree, "throwaway" if question.role == VERIFY else "read"))
    if question.role in ("review", VERIFY) and preparation.base.id != EMPTY_TREE:
        # A base that is slow to build must leave the run time for the review.
        workspace = enter(preparation.with_base(workspace, task.seconds_left / 2))
    return replace(task, workspace=workspace)
