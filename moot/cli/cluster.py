"""The commands that operate a cluster, and `prune`."""

import os
import socket
import time
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from moot.clients.connect import connect
from moot_orchestrator.config.files import load_config, load_keys
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.status import Status
from moot_orchestrator.errors import ConfigError
from moot_sandbox import SANDBOX_NAMES

SLOTS = 8
NO_CLUSTER = "This needs a cluster. Set MOOT_REDIS_URL, as in redis://:PASSWORD@localhost:6379/0."


def worker(
    concurrency: Annotated[int, typer.Option(min=1, max=1000, help="Steps at once.")] = SLOTS,
    config: Annotated[Path | None, typer.Option(help="The file that defines its agents.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="Offer the built-in agent on PROVIDER:NAME.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The server that has --model.")] = None,
    sandbox: Annotated[
        str | None, typer.Option(help=f"One of: {', '.join(SANDBOX_NAMES)}.")
    ] = None,
    name: Annotated[str, typer.Option(help="Its name in reports. Default: HOST-PID.")] = "",
    probe_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Answer /livez and /readyz on this port.")
    ] = None,
    probe_host: Annotated[str, typer.Option(help="The address for --probe-port.")] = "127.0.0.1",
) -> None:
    """Perform a cluster's steps. SIGTERM or Ctrl-C lets those in hand end first."""
    settings = Settings.load()
    if not settings.redis_url:
        raise ConfigError(NO_CLUSTER)
    if config:
        settings = settings.model_copy(update={"config": config})
    loaded = load_config(settings, models=model or (), base_url=base_url, sandbox=sandbox)

    from moot_worker.cluster.probes import serving_probes
    from moot_worker.cluster.worker import Worker
    from moot_worker.host import Host

    host = Host(loaded, load_keys(settings), shared=True)
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    process = Worker(settings, host, name, concurrency)
    with serving_probes(process.pulse, probe_host, probe_port) if probe_port else nullcontext():
        if not process.run():
            raise typer.Exit(3)


def workers(
    format: Annotated[Literal["text", "json"], typer.Option(case_sensitive=False)] = "text",
) -> None:
    """List the cluster's workers, what they are doing, and the steps that wait."""
    settings = Settings.load()
    if not (settings.redis_url or settings.url):
        raise ConfigError(NO_CLUSTER)
    with closing(connect(settings)) as client:
        status = client.status()
    if format == "json":
        print(status.model_dump_json(indent=2))
    else:
        _show(status)


def prune(
    days: Annotated[float, typer.Option(min=0, help="Keep runs that ended since then.")] = 30,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Delete everybody's from the cluster's Redis instead.")
    ] = False,
) -> None:
    """Delete this machine's old runs and snapshots. Running and paused runs stay."""
    from moot.service.prune import prune_cluster, prune_state

    if cluster:
        deleted, kept = prune_cluster(Settings.load(), days)
    else:
        deleted, kept = prune_state(Settings.load(), time.time() - days * 86400)
    print(f"Runs deleted: {deleted}. Runs kept: {kept}.")


def _show(status: Status) -> None:
    if not status.workers:
        print("No worker is running. Start one with `moot worker`.")
    _table(
        ("Worker", "Version", "Slots in use", "Last seen", "Agents"),
        [
            (
                each.name + (" (draining)" if each.draining else ""),
                each.version,
                f"{len(each.steps)}/{each.slots}",
                f"{each.seen_seconds_ago:.0f} s ago",
                ", ".join(each.agents),
            )
            for each in status.workers
        ],
    )
    _table(
        ("Run", "Step", "User", "Worker", "Time"),
        [
            (
                step.run,
                step.key,
                step.user,
                each.name,
                f"{max(status.now - step.started, 0):.0f} s",
            )
            for each in status.workers
            for step in each.steps
        ],
    )
    _table(
        ("Queue", "Waiting", "Running", "Workers"),
        [(queue.agent, queue.waiting, queue.running, queue.workers) for queue in status.queues],
    )
    _table(("Rate-limited", "For"), [(p, f"{s:.0f} s") for p, s in status.throttled.items()])
    aside = [f"{w.name} has stepped aside: {w.problem}." for w in status.workers if w.problem]
    for line in (*aside, status.problem, *(f"Warning: {each}." for each in status.warnings)):
        if line:
            print("".join(filter(str.isprintable, line)))


def _table(headings: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:

    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("".join(filter(str.isprintable, str(cell)))) for cell in row))
    if rows:
        Console().print(table, "")
