"""Telling a run how its project is made ready for commands."""

from pathlib import Path

from moot_orchestrator.changes.bases import is_merged
from moot_orchestrator.changes.records import Change
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.config.schema import Config
from moot_orchestrator.records import Environment, Recipe, Snapshot

DEFAULT_BRANCH = "the default branch"
"""No branch has this name."""


def for_run(
    config: Config,
    snapshot: Snapshot,
    folder: Path | None,
    change: Change | None = None,
    *,
    lends: bool = True,
    target: str = "",
) -> Environment:
    """`target` is the branch of a pull request, which holds its base."""
    folders = {name: Recipe(**dict(recipe)) for name, recipe in config.environments.items()}
    # A command starts at the top, and may go on into any folder.
    timeouts = [r.timeout for r in config.environments.values() if r.timeout != Recipe().timeout]
    top = config.environment.but(timeout=max([config.environment.timeout, *timeouts]))
    environment = Environment(**dict(top), folders=folders, target=target)
    if folder is None:
        return environment
    repository = Repository(folder)
    [head] = repository.resolve("HEAD^{commit}")
    base = change.base if change else head
    if change and change.source == "commit":
        head = change.head
    elif not change and repository.resolve("HEAD^{tree}") != [snapshot.base_tree]:
        base = head = ""
    if base and not target and is_merged(repository, base):
        target = DEFAULT_BRANCH
    checkout = str(repository.root) if lends else ""
    return environment.but(checkout=checkout, base_commit=base, head_commit=head, target=target)
