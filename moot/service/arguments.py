"""From a command's flags, or the keywords of `moot.start`, to what the service is asked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from moot.service import own_flows
from moot.service.core import OWN, options_of
from moot.service.options import ReportOptions, Setup, check_writable
from moot.service.own_flows import FlowSource
from moot.service.targets import (
    AnyTarget,
    ChangeFlags,
    Changes,
    Issue,
    RepoFlags,
    ReviewFlags,
    Text,
)
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.errors import InputError


class Arguments(NamedTuple):
    setup: Setup
    flow: str
    target: AnyTarget
    options: dict[str, Any]
    shown: ReportOptions


def parse(
    flow: FlowSource,
    subject: str | Path | Issue,
    folder: Path | None,
    keywords: Mapping[str, Any],
    flags: bool = False,
) -> Arguments:
    """`flags`: the keywords come from a command line, which has none of a user's flow's own."""
    if folder and not folder.is_dir():
        raise InputError(f"`repo` is {folder}, which is no folder. Name one of the repository.")
    name = own_flows.register(flow)
    # An option that a user's flow declares is its own, even if Moot has one of that name.
    own = {
        key: value
        for key, value in keywords.items()
        if key in own_flows.options(name) and not flags
    }
    given = {key: value for key, value in keywords.items() if key not in own}
    setup, shown = Setup.take(given), ReportOptions.take(given)
    check_writable(shown.output)
    folder = None if RepoFlags.take(given).no_repo else folder

    target: AnyTarget
    if name in BUILT_IN and options_of(name).subject is None:
        if not isinstance(subject, str) or folder is None:
            raise InputError("A changeset is found in `repo`. Its subject can only name commits.")
        review = ReviewFlags.take(given)
        name, target = "fix" if review.fix else name, review.target(folder, subject)
    elif isinstance(subject, Issue):
        target = subject
    elif own_flows.takes_change(name):
        if folder is None:
            raise InputError(f"The flow {name} works on a change, and so needs a repository.")
        text = Text.of(subject, folder).document.text
        target = Changes(folder, **dict(ChangeFlags.take(given)), text=text)
    else:
        target = Text.of(subject, folder)
    return Arguments(setup, name, target, given | ({OWN: own} if own else {}), shown)
