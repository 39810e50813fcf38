"""`moot serve` and `moot token`."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any

import typer

from moot.cli.flags import PlainCommand, PlainGroup, with_flags
from moot.cli.output import display, say, write
from moot.clients.connect import open_runner, open_vault
from moot.clients.direct import DirectClient
from moot.clients.projects import Projects
from moot.reports.blocks import Table
from moot.server.tokens import Tokens
from moot.service.options import Hosting
from moot_orchestrator.config.files import load_config, load_keys
from moot_orchestrator.config.schema import Config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import InputError
from moot_orchestrator.store.base import Store

PORT = 8700
MAX_UPLOAD_MIB = 512
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
PATIENCE_SECONDS = 3
"""With a Redis that is away. Pages, clients and webhooks each try again by themselves."""

token = typer.Typer(
    cls=PlainGroup,
    no_args_is_help=True,
    help="Manage the server's tokens. Run it where the server runs.",
)
Name = Annotated[str, typer.Argument(help="The user, in runs, budgets and dismissals.")]


@with_flags(Hosting)
def serve(
    given: dict[str, Any],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = PORT,
    max_upload: Annotated[
        int, typer.Option(min=1, metavar="MIB", help="The largest snapshot upload.")
    ] = MAX_UPLOAD_MIB,
) -> None:
    """Serve the dashboard, the HTTP API and webhooks, over the cluster's runs or this machine's."""
    from moot.server.accounts import Provider
    from moot.server.app import ApiServer, listen
    from moot.server.state import ServerState
    from moot.service.core import Service
    from moot.service.webhooks.core import Webhooks

    hosting, settings = Hosting.take(given), Settings.load()
    if hosting.config:
        settings = settings.model_copy(update={"config": hosting.config})
    if settings.redis_url:
        # Old uploads are deleted, so they must not share a folder with local runs' snapshots.
        settings = settings.model_copy(update={"state_dir": settings.state() / "server"})
    with listen(host, port) as listener:
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
        config, vault = load_config(settings, sandbox=hosting.sandbox), open_vault(settings)
        runner, webhooks = open_runner(settings, config, hosting.jobs, PATIENCE_SECONDS), None
        if any(forge.secret_env for forge in config.forges.values()):
            client = DirectClient(runner, settings.user)
            service = Service(settings, vault, client, lambda text: None, config)
            webhooks = Webhooks(service, runner, url)
        forges, keys = config.forges.items(), load_keys(settings)
        providers = [Provider(name, forge, keys) for name, forge in forges if forge.client_id]
        site = ServerState(runner, vault, max_upload << 20, webhooks, providers)
        if runner.detached:
            say("Serving the cluster's runs. `moot token create NAME` makes a token to sign in.")
            write(f"{url}\n")
        else:
            say("Serving this machine's runs. This link signs you in, until the server stops:")
            write(f"{url}/signin?token={site.tokens.lend(settings.user)}\n")
        ApiServer(site).run([listener])


@token.command(cls=PlainCommand)
def create(
    name: Name,
    admin: Annotated[bool, typer.Option("--admin", help="May read and control every run.")] = False,
    repository: Annotated[
        list[str] | None,
        typer.Option(metavar="OWNER/NAME", help="Hold it to these. It repeats, and takes globs."),
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="End it after so long, such as 30d or 12h.")
    ] = None,
) -> None:
    """Make a token, and print it. It cannot be shown again."""
    with _store() as store:
        write(f"{Tokens(store).create(name, admin, repository or (), _lifetime(expires))}\n")


@token.command("list", cls=PlainCommand)
def list_tokens() -> None:
    """List who has a token."""
    with _store() as store:
        members = sorted(Tokens(store).members().values(), key=lambda member: member.name.lower())
    rows = [
        [
            member.name,
            "admin" if member.admin else "signed in" if member.forge else "member",
            _shown(member.created),
            _shown(member.expires) if member.expires else "never",
            ", ".join(member.repositories),
        ]
        for member in members
    ]
    if rows:
        display([Table(["name", "role", "created", "expires", "repositories"], rows)])
    else:
        say("There are no tokens yet. `moot token create NAME` makes one.")


@token.command(cls=PlainCommand)
def revoke(name: Name) -> None:
    """End a token, with its browser sessions and open streams. Its runs go on."""
    with _store() as store:
        Tokens(store).revoke(name)
    say(f"The token of {name} is revoked.")


@token.command(cls=PlainCommand)
def rebind(
    repository: Annotated[str, typer.Argument(metavar="FORGE:OWNER/NAME", help="As in its runs.")],
) -> None:
    """Let the people of a repository that has taken over another's name see all of its runs."""
    with _store() as store:
        Projects(store).forget_id(repository)
    say(f"Whoever may read what is now {repository} can read all that Moot has under that name.")


def _shown(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(when))


def _lifetime(text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([1-9]\d{0,4}) ?([smhdw])", text.strip().lower())):
        raise InputError("Give --expires a number and one of s, m, h, d or w, such as 30d.")
    return int(found[1]) * UNITS[found[2]]


@contextmanager
def _store() -> Iterator[Store]:
    """From the store itself, never through a server: a stolen token must not make others."""
    settings = Settings.load()
    if settings.url and not settings.redis_url:
        say("These are this machine's tokens. A server on another machine keeps its own.")
    runner = open_runner(settings, Config())
    with closing(runner.store), closing(runner):
        yield runner.store
