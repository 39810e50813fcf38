"""`moot eval`: measuring panels on defects that are already known."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from moot.cli.attend import ignore_signals, signals_interrupt
from moot.cli.flags import PlainCommand, PlainGroup, with_flags
from moot.cli.output import display, say, write
from moot.reports.blocks import one_line
from moot.reports.formats import scorecard as formats
from moot.reports.scorecard import DryRun, Scorecard
from moot.reports.views import scorecard as views
from moot.reports.views.words import cost, count
from moot.service.core import Service
from moot.service.evaluation.cases import as_text, check_replaceable, write_cases
from moot.service.evaluation.core import Evaluation, load_cases
from moot.service.evaluation.mining import mine as find_cases
from moot.service.evaluation.panels import EvaluationOptions, ScorecardOptions
from moot.service.evaluation.refutations import score_comments
from moot.service.evaluation.scoring import score_case
from moot.service.evaluation.trials import Trial, VerifierTrial
from moot.service.options import (
    STANDARD_OUTPUT,
    Hosting,
    Limits,
    Setup,
    check_writable,
    moment,
    save_text,
)
from moot_orchestrator.errors import InputError, MootError

eval = typer.Typer(
    cls=PlainGroup, no_args_is_help=True, help="Measure panels on your own past defects."
)


@eval.command(cls=PlainCommand)
@with_flags(Hosting)
def mine(
    given: dict[str, Any],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the cases here.")
    ],
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only commits since 2026-01-31, or 90d.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most cases, half of them controls.")
    ] = 100,
    no_blame: Annotated[
        bool, typer.Option("--no-blame", help="Leave out the weaker cases that blame finds.")
    ] = False,
    prove: Annotated[
        bool, typer.Option("--prove", help="Find each fix's cause by running its own test.")
    ] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="With --prove, reuse no earlier run.")
    ] = False,
) -> None:
    """Find commits that brought in a defect, and controls, in this repository's history."""
    if output != STANDARD_OUTPUT:
        check_replaceable(output)
    asked = Path.cwd(), limit, moment(since), not no_blame, say
    if prove:
        check_writable(output)
        with Service.open(Hosting.take(given), say) as service:
            try:
                with signals_interrupt(True):
                    cases, commits, notes = find_cases(*asked, service, no_cache)
            except KeyboardInterrupt:
                ignore_signals()
                say("\nInterrupted. Finished runs are kept, and the same command goes on.")
                raise typer.Exit(130) from None
    else:
        cases, commits, notes = find_cases(*asked)
    for note in notes:
        say(note)
    if not cases:
        advice = "Try an earlier --since" if since else "You can write the file by hand"
        raise InputError(f"Found no case in {count(commits, 'commit')}. {advice}.")
    if output == STANDARD_OUTPUT:
        write(as_text(cases))
    else:
        write_cases(cases, output)
    sources = Counter(case.source for case in cases)
    proved = f"{sources['proved']} proved, " if prove else ""
    say(
        f"Wrote {count(len(cases), 'case')} to {output}: {proved}{sources['named']} named, "
        f"{sources['reverted']} reverted, {sources['blame']} by blame (weaker) and "
        f"{count(sources['control'], 'control')}.\n"
        "Read them, and delete those that are no defect, before you pay for `moot eval run`."
    )


@eval.command(cls=PlainCommand)
@with_flags(EvaluationOptions, Hosting, Limits, ScorecardOptions)
def run(
    given: dict[str, Any],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Cases from `moot eval mine`, or a checkout of Martian's benchmark or AACR-Bench.",
        ),
    ],
) -> None:
    """Review each case with each panel, and score the panels.

    What is already reviewed is not paid for again, so the same command also resumes.
    """
    options, shown = EvaluationOptions.take(given), ScorecardOptions.take(given)
    setup = Setup(
        **dict(Hosting.take(given)), models=options.every_model, base_url=options.base_url
    )
    limit = Limits.take(given).budget()
    cases = load_cases(file, Path.cwd())
    check_writable(shown.output)
    if shown.output and shown.output.exists() and shown.output.samefile(file):
        raise InputError(f"The report would overwrite the cases in {file}. Name another file.")
    with Service.open(setup, say) as service:
        evaluation = Evaluation(service, cases, Path.cwd(), options)
        if options.dry_run:
            _emit(evaluation.dry_run(), shown)
            return
        again = shlex.join(["moot", *(word for word in sys.argv[1:] if word != "--no-cache")])
        try:
            with signals_interrupt(not service.client.detached):
                _show_progress(evaluation, evaluation.perform(limit))
        except KeyboardInterrupt:
            ignore_signals()
            evaluation.trials.interrupt()
            say(f"\nInterrupted. Finished steps are kept; to go on: {again}")
            raise typer.Exit(130) from None
        except MootError as error:
            if not evaluation.trials.begun:
                raise
            with suppress(MootError):
                evaluation.trials.interrupt()
            say(f"moot: {error}\nWhen that is mended: {again}")
            raise typer.Exit(3) from None
        card = evaluation.scorecard(limit)
    try:
        _emit(card, shown)
    except MootError as error:
        say(f"moot: {error}\nThe runs are kept, so this costs nothing more: {again}")
        raise typer.Exit(3) from None
    raise typer.Exit(card.exit_code)


def _show_progress(evaluation: Evaluation, ended: Iterable[Trial]) -> None:
    """A bar on a terminal, and elsewhere a line for each review."""
    trials, console = evaluation.trials, Console(stderr=True)
    total = len(trials.all)
    done = sum(not trial.problem for trial in trials.all)
    if done:
        say(f"{done:,} of {total:,} reviews are already done, and are not paid for again.")
    live = sys.stderr.isatty() and not console.is_dumb_terminal
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress("Reviews", *columns, console=console, transient=True, disable=not live) as bar:
        row = bar.add_task("", total=total, completed=done)
        for number, trial in enumerate(ended, done + 1):
            spent = trials.spent
            bar.update(row, completed=number, description=f"{spent.tokens:,} tokens, {cost(spent)}")
            if trial.problem or not live:
                what = f"{trial.panel.name} on {trial.case.id}: {_result(trial)}"
                say(one_line(f"[{number}/{total}] {what}"))


def _result(trial: Trial) -> str:
    if isinstance(trial, VerifierTrial):
        return views.verifier_result(score_comments(trial))
    return views.result(score_case(trial))


def _emit(document: Scorecard | DryRun, shown: ScorecardOptions) -> None:
    if shown.output and shown.output != STANDARD_OUTPUT:
        save_text(formats.render(document, shown.format), shown.output)
        say(f"The report is in {shown.output}")
    elif shown.format == "text":
        display(views.view(document))
    else:
        write(formats.render(document, shown.format))
