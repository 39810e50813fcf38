"""The commands that set Moot up: `init`, `doctor`, `mcp` and `skill`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from moot.cli.flags import PlainCommand, PlainGroup, with_flags
from moot.cli.output import display, say, write
from moot.reports.blocks import Paragraph, Span, Style
from moot.service import skill as skills
from moot.service.options import Limits, Panel, RunOptions, Setup
from moot_orchestrator.config.files import is_cc_debate, load_config, load_keys, validate
from moot_orchestrator.config.providers import KEY_NAMES
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError

STYLES: dict[str, Style] = {"ok": "good", "warn": "warn", "fail": "bad"}

skill = typer.Typer(cls=PlainGroup, no_args_is_help=True, help="Teach a coding agent to use Moot.")


def init(
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Ask nothing; take all that works but a login.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Convert cc-debate's debate-acpx.json."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this in place of your own file.")
    ] = None,
) -> None:
    """Find this machine's agents and keys, and write a configuration."""
    from moot.service import init as starter
    from moot.service import project

    settings = Settings.load()
    settings = settings.model_copy(update={"config": config or settings.config})
    path = settings.config_path
    if is_cc_debate(path):
        raise ConfigError(
            f"Moot writes TOML, so not {path}. Name the file to write with --config, and "
            "cc-debate's with --from."
        )
    if starter.is_taken(path) and not force:
        raise ConfigError(f"{path} exists. Edit it, or replace it with --force.")
    asking = not yes and bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()
    if source:
        _convert(settings, source, asking)
    else:
        _start(settings, asking)
    if table := project.proposal(Path.cwd()):
        write(table)
    flag = f" --config {shlex.quote(str(path))}" if config else ""
    say(f"Wrote {path}\nNext: moot doctor{flag}")


def _convert(settings: Settings, source: Path, asking: bool) -> None:
    from moot.service import init as starter
    from moot_orchestrator.config import cc_debate

    if not is_cc_debate(source):
        raise ConfigError("--from takes cc-debate's JSON file, usually ~/.claude/debate-acpx.json.")
    theirs = settings.model_copy(update={"config": source})
    load_config(theirs)  # A missing persona file must stop it before anything is written.
    data, notes = cc_debate.convert(theirs.config_path, load_keys(theirs) | load_keys(settings))
    for name, agent in data.get("agents", {}).items():
        if agent.get("auth") == "login" and not _lends_login(name, asking):
            del agent["auth"]
    notes = [note for note in notes if not note.endswith(cc_debate.USES_LOGIN)]
    starter.save(settings.config_path, starter.converted(data, notes))
    for note in notes:
        say(f"Note: {note}")
    keys_file = settings.config_path.with_name("keys.env")
    if copied := starter.copy_keys(theirs.config_path, keys_file):
        say(f"Copied {', '.join(copied)} to {keys_file}")


def _start(settings: Settings, asking: bool) -> None:
    from moot.service import init as starter

    found = starter.find(load_keys(settings))
    chosen = []
    for each in found:
        if each.problem:
            say(f"Found {each.name}, which cannot run yet: {each.problem}")
        elif each.agent.auth == "login":
            chosen += [each] if _lends_login(each.name, asking) else []
        elif not asking:
            say(f"Using {each.about}")
            chosen.append(each)
        elif _ask(f"Use {each.about}? [Y/n]", "y", "yes", "n", "no")[:1] != "n":
            chosen.append(each)
    left = [each for each in found if each not in chosen]
    while asking and (url := _ask("URL of an OpenAI-compatible server to add (Enter for none):")):
        agent = {"base_url": url, "model": _ask("Its name for the model:")}
        try:
            local = validate({"agents": {"local": agent}}, "Not added").agents["local"]
        except ConfigError as error:
            say(str(error))
        else:
            chosen.append(starter.FoundAgent("local", local, "If it needs a key, add key_env."))
            break
    starter.save(settings.config_path, starter.fresh(chosen, left))
    if not chosen:
        say(
            f"No agent is configured yet. Set one of {', '.join(KEY_NAMES)}, or sign in to codex "
            "or claude; then run `moot init` at a terminal. `moot demo` needs neither. For Azure, "
            "Bedrock, Vertex or Ollama, fill in the example in the file."
        )


def _lends_login(name: str, asking: bool) -> bool:
    """Reviewed code can steer the program that holds it, so this takes a person's own yes."""
    from moot.service.init import WITH_LOGIN

    if asking:
        return _ask(f"Use {name}, {WITH_LOGIN}? [y/N]", "y", "yes", "n", "no")[:1] == "y"
    say(
        f"{name} has no key, and your login is not used unasked. To use it, run "
        "`moot init --force` at a terminal, without --yes."
    )
    return False


def _ask(question: str, *answers: str) -> str:
    """Enter gives the empty answer."""
    while True:
        print(question, end=" ", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:
            raise ConfigError("The input ended, so nothing was written. --yes asks nothing.")
        if not answers:
            return line.strip()
        if (answer := line.strip().lower()) in ("", *answers):
            return answer


@with_flags(Setup)
def doctor(
    given: dict[str, Any],
    ping: Annotated[
        bool, typer.Option("--ping", help="Ask each agent one tiny question, at its price.")
    ] = False,
) -> None:
    """Check configuration, git, sandbox, agents, cluster and environment. Exits 2 on a fault."""
    from moot.service.doctor import examine

    failures = 0
    for result in examine(Setup.take(given), ping, say):
        if result.state == "fail":
            failures += 1
        mark = Span(f"{result.state:<6}", STYLES[result.state])
        display([Paragraph([mark, Span(f"{result.subject}: ", "strong"), result.detail])])
        write(result.sample)
    ready = "Ready." if ping else "Ready. No agent was called; --ping asks each one tiny question."
    display([Paragraph(Span(f"To mend: {failures}.", "bad") if failures else Span(ready, "good"))])
    raise typer.Exit(2 if failures else 0)


@with_flags(Setup, Panel, Limits)
def mcp(
    given: dict[str, Any],
    repo: Annotated[
        Path,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="The repository to work in."
        ),
    ] = Path(),
) -> None:
    """Serve a coding agent, by MCP on standard input and output.

    The flags hold for each run that the agent starts, and it cannot change them.
    """
    from moot.mcp.server import serve
    from moot.mcp.session import Session

    setup = Setup.take(given)
    RunOptions.take(dict(given))
    serve(Session(repo.resolve(), setup, given, say))


@skill.command(cls=PlainCommand)
def install(
    agent: Annotated[
        Literal["claude", "codex"] | None,
        typer.Option(case_sensitive=False, help="Only for this one."),
    ] = None,
    project: Annotated[
        bool, typer.Option("--project", help="Into this repository, not your home folder.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a copy that differs.")] = False,
) -> None:
    """Install the skill for Claude Code and Codex."""
    agents = [agent] if agent else list(skills.FOLDERS)
    for file in skills.install(list(agents), Path.cwd() if project else None, force):
        say(f"Installed {file}")
