"""What `moot doctor` says of each project in a repository: whether proofs will run there."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

from moot.service import environments, project
from moot.service.core import Service
from moot.service.diagnostic import Diagnostic
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.snapshot import freeze_tree
from moot_orchestrator.config.files import with_repository
from moot_orchestrator.masking import mask
from moot_orchestrator.records import Environment, Recipe, ScriptRun
from moot_sandbox.interface import SandboxError
from moot_worker.environments import trial
from moot_worker.environments.preparation import Preparation
from moot_worker.host import Host

SHOWN_LINES = 12
SHOWN_CHARS = 1200
LONGEST_TIMEOUT = 3600

_TOOL = re.compile(r"(?m)([\w.+-]+): (?:command )?not found$|^make.*: ([\w.+-]+): No such file")
_PACKAGE = re.compile(
    r"No module named|Cannot find (module|package)|ERR_MODULE_NOT_FOUND|GOPROXY=off"
    r"|go: downloading|no matching package named|--offline was specified|in offline mode"
)
_SERVER = re.compile(r"(?i)connection refused|ECONNREFUSED|could not connect|Is the server running")
_VARIABLE = re.compile(
    r"KeyError: '([A-Z][A-Z0-9_]{2,})'|(?i:environment variable)\W+([A-Z][A-Z0-9_]{2,})\b"
    r"|\b([A-Z][A-Z0-9_]{2,})\W+(?:environment variable|(?:is |parameter )?not set|must be set)"
)
_SOME_PASSED = re.compile(r"(?m)\b[1-9]\d* pass(ed|ing)?\b|^(# |\u2139 )pass [1-9]|^ok\s")


def examine(service: Service, folder: Path) -> Iterator[Diagnostic]:
    """By the working tree's moot.toml, so that a table can be tried before it is committed."""
    vault = service.vault
    if (snapshot := freeze_tree(vault, folder)) is None:
        return
    config, _ = with_repository(service.config, vault.tree(snapshot).read)
    environment = environments.for_run(config, snapshot, folder)
    top = Repository(folder).root
    proposed = project.recipes(top)
    own = {"": Recipe(**dict(config.environment)), **environment.folders}
    written = {name: recipe for name, recipe in own.items() if name or recipe != Recipe()}
    if not (written or proposed):
        about = "found no project that Moot knows; to try one, set `test` under [environment]"
        yield Diagnostic("ok", "environment", about)
    elif service.client.detached:
        if any(recipe.setup for recipe in written.values()):
            about = "the workers run it. To try it here, unset MOOT_REDIS_URL and MOOT_URL."
            yield Diagnostic("ok", "environment", about)
        else:
            about = "workers borrow nothing from a checkout, so dependencies need a `setup`"
            yield Diagnostic("warn", "environment", about, project.proposal(folder))
    elif not (host := Host(config, {})).runs_scripts:
        about = "without a sandbox, no set-up, build or proof can run"
        yield Diagnostic("warn", "environment", about, project.proposal(folder))
    else:
        state = service.settings.state()
        try:
            with trial.preparation(config, environment, host.backend, vault, snapshot, state) as p:
                yield from _try(service, p, written, proposed)
        except SandboxError as error:
            yield Diagnostic("fail", "environment", str(error))
        if table := project.proposal(folder) if not written else "":
            about = "a local run borrows from the checkout; CI and a cluster need a table"
            yield Diagnostic("ok", "environment", about, table)
    edited = vault.tree(snapshot).read("moot.toml") != vault.base(snapshot).read("moot.toml")
    if written and edited:
        about = "moot.toml has edits that are not committed; reviews read it from the base commit"
        yield Diagnostic("warn", "environment", about)


def _try(
    service: Service,
    preparation: Preparation,
    written: dict[str, Recipe],
    proposed: dict[str, Recipe],
) -> Iterator[Diagnostic]:
    if steps := _steps(preparation.environment):
        service.tell(f"Trying the project's {steps}, which can take minutes.")
        started = time.monotonic()
        if doubt := trial.doubt(preparation):
            yield Diagnostic("fail", "environment", doubt)
            return
        yield Diagnostic("ok", "environment", f"{steps} passed in {_since(started)}")
    for folder in sorted(written.keys() | proposed.keys()):
        own, guess = written.get(folder, Recipe()), proposed.get(folder, Recipe())
        subject = f"project {folder or '.'}"
        if not (test := own.test or guess.test):
            # A table for the top may only hold what those for the folders share.
            if folder or folder in proposed or len(written) == 1:
                about = "no test command is known, so it was not tried. Add one:"
                yield Diagnostic("warn", subject, about, _line(folder, 'test = "COMMAND"'))
            continue
        is_set = own.timeout != Recipe().timeout
        seconds = own.timeout if is_set else written.get("", own).timeout
        service.tell(f"Running the tests of {subject}, for at most {seconds:g} s.")
        started = time.monotonic()
        run = trial.test(preparation, folder, test, seconds)
        if run.ended == "exited" and not (run.code or run.doubt):
            yield Diagnostic(
                "ok", subject, f"proofs will run: `{test}` passed in {_since(started)}"
            )
        else:
            yield _failure(subject, folder, own.but(test=test, timeout=seconds), guess, run)


def _failure(subject: str, folder: str, own: Recipe, guess: Recipe, run: ScriptRun) -> Diagnostic:
    """Only a table that cannot work fails the check: proofs may run in a slow or red suite."""
    output = mask(run.output)
    ending = _ending(output)
    if about := mask(run.doubt):
        return Diagnostic("fail" if own.setup or own.services else "warn", subject, about, ending)
    advice, line = _advice(output, own, guess)
    if run.ended == "timed_out":
        about = (
            f"`{own.test}` had not ended after {own.timeout:g} s. It may be slow, or may hang. "
            "A proof runs less than a whole suite, so it may still run."
        )
        if not advice:
            advice = "To find out, set `test` to a quick part of the suite, or allow more time."
            line = f"timeout = {min(own.timeout * 5, LONGEST_TIMEOUT):g}"
    elif run.ended == "flooded":
        about = f"`{own.test}` started, and was stopped for printing too much."
    elif _SOME_PASSED.search(output):
        about = (
            f"`{own.test}` runs, and some tests pass, but it ends with exit {run.code}. Proofs "
            "will run if they need no more than those tests do."
        )
    else:
        about = (
            f"`{own.test}` failed with exit {run.code}, so it is not known that proofs will run."
        )
    advice = advice or "If it passes in your checkout, its output may tell what the sandbox lacks."
    return Diagnostic("warn", subject, f"{about} {advice}", ending + _line(folder, line))


def _advice(output: str, own: Recipe, guess: Recipe) -> tuple[str, str]:
    """What the output suggests is missing, and the line that would supply it."""
    setup = "" if own.setup else f"setup = {json.dumps(guess.setup or 'COMMAND')}"
    install = "Have `setup` install all of the project's dependencies."
    if not own.setup:
        install = "Install the project's dependencies in your checkout, or add a `setup`."
    if found := _TOOL.search(output):
        name = found[1] or found[2]
        about = f"The sandbox has no `{name}`."
        if name == "python":
            return f"{about} A virtual environment brings one. {install}", setup
        if name in (own.setup or guess.setup).split():  # A set-up would lack it too.
            return f"{about} Install it on this machine, or in Docker's `image`.", ""
        return f"{about} A system's tool must be installed on this machine. {install}", setup
    if _PACKAGE.search(output):
        return f"A dependency seems to be missing. {install}", setup
    if found := _VARIABLE.search(output):
        name = found[1] or found[2] or found[3]
        about = f"It seems to need {name}, and the sandbox has none of your variables."
        return about, f'variables = {{ {name} = "VALUE" }}'
    if _SERVER.search(output):
        about = "It seems to need a server, and the sandbox reaches only those that it starts."
        return about, 'services = ["COMMAND THAT STARTS IT"]'
    return "", ""


def _ending(output: str) -> str:
    lines = "\n".join(output.strip().splitlines()[-SHOWN_LINES:])[-SHOWN_CHARS:].splitlines()
    shown = ("".join(filter(str.isprintable, line.expandtabs())) for line in lines)
    return "".join(f"    | {line}\n" for line in shown)


def _line(folder: str, line: str) -> str:
    return f"# In moot.toml, under {project.heading(folder)}:\n{line}\n" if line else ""


def _steps(environment: Environment) -> str:
    recipes = environment.recipes.values()
    return " and ".join(key for key in ("setup", "build") if any(getattr(r, key) for r in recipes))


def _since(started: float) -> str:
    return f"{time.monotonic() - started:.1f} s"
