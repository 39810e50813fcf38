"""`moot review`."""

from pathlib import Path
from typing import Annotated

import typer

from moot.cli.attend import execute, finish
from moot.cli.options import FlowOptions, spread
from moot.review import NothingToReview, Rules, changeset_request, changeset_submission
from moot.session import Session
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.records import Severity

Globs = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="As in .gitignore.")]


@spread
def review(
    options: FlowOptions,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Compare with this, not the default branch.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="REF", help="Review this commit, not the working tree.")
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Review only what is staged.")] = False,
    fail_on: Annotated[
        Severity | None,
        typer.Option(
            case_sensitive=False, help="The least severity that blocks; by default major."
        ),
    ] = None,
    quorum: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Accept a file that N seats reviewed.")
    ] = None,
    skip_debate: Annotated[
        bool, typer.Option("--skip-debate", help="Let the first verifier's ruling stand.")
    ] = False,
    include: Globs = None,
    exclude: Globs = None,
    shard_tokens: Annotated[
        int | None, typer.Option(min=500, metavar="N", help="The most diff that one step reads.")
    ] = None,
    pr: Annotated[
        str | None, typer.Option(metavar="NUMBER|URL", help="Review this GitHub pull request.")
    ] = None,
    post: Annotated[
        bool, typer.Option("--post", help="Leave the result on the pull request.")
    ] = False,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Exit 0 if there is nothing to review.")
    ] = False,
) -> None:
    """Review the working tree against its merge base with the default branch."""
    rules = Rules(fail_on, quorum, not skip_debate, include or (), exclude or (), shard_tokens)
    with Session(options.setup()) as session:
        if pr or post:
            from moot.cli import pull

            report = pull.review(session, options, rules, pr, post, allow_empty, base, head, staged)
            finish(report, options)
        base = base or session.settings.diff_base
        change = freeze(session.vault, Path.cwd(), base=base, head=head, staged=staged)
        try:
            request = changeset_request(session, change, rules)
        except NothingToReview as nothing:
            if not allow_empty:
                raise
            report = nothing.report
        else:
            report = execute(session, changeset_submission(request), options)
    finish(report, options)
