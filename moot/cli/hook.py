"""`moot hook`: a review before each push."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from moot.cli.attend import attend
from moot.cli.flags import PlainCommand, PlainGroup, with_flags
from moot.cli.output import say
from moot.service import pre_push
from moot.service.core import Service
from moot.service.options import Limits, Panel, ReportOptions, Setup
from moot_orchestrator.changes.pushes import Update, parse_updates
from moot_orchestrator.errors import MootError
from moot_orchestrator.flows.common.options import GateOptions

FLAGS = (GateOptions, Setup, Panel, Limits)
INTERRUPTED = 130

hook = typer.Typer(cls=PlainGroup, no_args_is_help=True, help="Review commits before each push.")


@hook.command(cls=PlainCommand)
@with_flags(*FLAGS)
def install(
    given: dict[str, Any],
    everywhere: Annotated[
        bool, typer.Option("--everywhere", help="Accept a core.hooksPath that is global.")
    ] = False,
) -> None:
    """Install git's pre-push hook, keeping any that is there. Each review gets these flags."""
    for model in FLAGS:
        model.take(dict(given))
    flags = []
    for name, values in given.items():
        for value in values if isinstance(values, list) else [values]:
            shown = value.absolute() if isinstance(value, Path) else value
            flags.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={shown}"))
    say(pre_push.install(Path.cwd(), flags, everywhere))


@hook.command(cls=PlainCommand)
def uninstall() -> None:
    """Remove the hook, and put back the one from before."""
    say(pre_push.uninstall(Path.cwd()))


@hook.command(cls=PlainCommand)
@with_flags(*FLAGS)
def run(
    given: dict[str, Any],
    remote: Annotated[str, typer.Argument(help="As git gives it; pre-commit gives none.")] = "",
    url: Annotated[str, typer.Argument(help="As git gives it.")] = "",
) -> None:
    """Review the commits being pushed. The hook calls this, with git's standard input."""
    if remote:
        # Tags and deletions pass even where the configuration is broken, or the cluster is down.
        lines = os.fsdecode(sys.stdin.buffer.read())
        updates = [update for update in parse_updates(lines) if update.is_code]
    else:
        # It names only the first ref with new commits. If that is a tag, a branch may share them.
        remote, update = pre_push.from_pre_commit(Path.cwd(), os.environ)
        updates = [update]
        say(f"moot: pre-commit hands on only {update.ref}; `moot hook install` reviews every ref.")
    if not updates:
        return
    try:
        with Service.open(Setup.take(given), say) as service:
            codes = {update.ref: _review(service, remote, update, given) for update in updates}
    except MootError as error:
        say(f"moot: {error}")
        codes = {update.ref: 2 for update in updates}
    if stopped := [ref.removeprefix("refs/heads/") for ref, code in codes.items() if code]:
        say(f"moot: nothing was pushed. Not approved: {', '.join(stopped)}.")
        say("To push without a review: git push --no-verify")
        raise typer.Exit(max(codes.values()))


def _review(service: Service, remote: str, update: Update, options: dict[str, Any]) -> int:
    target = pre_push.target_of(service, Path.cwd(), remote, update)
    if target is None:
        say(f"moot: {update.ref} brings no new commit, so there is nothing to review.")
        return 0
    try:
        attend(service.start("changeset", target, options | {"allow_empty": True}), ReportOptions())
    except typer.Exit as ended:
        if ended.exit_code == INTERRUPTED:
            raise
        return ended.exit_code
