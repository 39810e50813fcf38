"""The commands, and how an error becomes an exit code."""

import importlib
import io
import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from moot.cli.flags import PlainCommand, PlainGroup
from moot.cli.output import mask_logs, say
from moot_orchestrator import VERSION
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.errors import MootError
from moot_orchestrator.masking import hold

# Each is `module.function` in this package, under its heading in the help. A built-in flow that
# works on a text, other than a plan, gets a command of its name.
_STARTED_OTHERWISE = (
    "changeset",
    "fix",
    "plan",
    "recheck",
    "dispute",
    "explain",
    "match",
    "probe",
    "verify",
)
_OWN_COMMAND = [flow for flow in BUILT_IN if flow not in _STARTED_OTHERWISE]
COMMANDS = {
    "Start here": "demo.demo setup.init flows.review show.show runs.apply runs.dismiss"
    " setup.doctor",
    "Runs and findings": "listing.runs runs.watch runs.resume runs.cancel runs.answer runs.dispute"
    " runs.ask runs.recheck cluster.prune",
    "Other flows": " ".join(f"flows.{name}" for name in (*_OWN_COMMAND, "run")),
    "Measuring": "listing.diff listing.stats escapes.escapes evaluate.eval",
    "Team": "cluster.worker cluster.workers serve.serve serve.token login.login",
    "Other tools": "setup.mcp setup.skill hook.hook runs.schema",
}


def build(wanted: str = "") -> typer.Typer:
    """With only the wanted command, if there is one of that name: each costs time to load."""
    app = typer.Typer(
        cls=PlainGroup,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(moot)
    known = [(panel, *path.split(".")) for panel in COMMANDS for path in COMMANDS[panel].split()]
    for panel, module, name in [row for row in known if row[2] == wanted] or known:
        commands = importlib.import_module(f"moot.cli.{module}")
        command = commands.command_of(name) if name in _OWN_COMMAND else getattr(commands, name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, cls=PlainCommand, rich_help_panel=panel)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"moot {VERSION}")
        raise typer.Exit


def moot(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A panel of sandboxed AI agents reviews a change, a plan or a decision.

    Exit codes: 0 approved, 1 revise or split, 2 nothing ran, 3 incomplete, 130 interrupted.
    """


def run() -> None:
    # A stream that was closed, as by `2>&-`, is None.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115 (open until exit)
    hold(os.environ)
    mask_logs()
    debug = bool(os.environ.get("MOOT_DEBUG"))
    if debug:
        logging.basicConfig()
        for package in ("moot", "moot_orchestrator", "moot_worker"):
            logging.getLogger(package).setLevel(logging.DEBUG)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A shell starts a background job with SIGINT ignored; agents must still be stoppable.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        build("".join(sys.argv[1:2]))(prog_name="moot")
    except MootError as error:
        say(f"moot: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # Python's own exit code for this is 1, which would read as a verdict.
        detail = traceback.format_exc() if debug else f"{error!r}. MOOT_DEBUG=1 shows where."
        say(f"moot: internal error: {detail}")
        sys.exit(3)
