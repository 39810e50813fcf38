"""What `moot doctor` checks."""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from moot.clients.base import Submission
from moot.service import init, readiness
from moot.service.core import Service
from moot.service.diagnostic import Diagnostic
from moot.service.options import Setup
from moot.service.stats import PING_TITLE
from moot_orchestrator.changes.git import Git
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.working import commit
from moot_orchestrator.config.checks import nearest
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.config.providers import split_model
from moot_orchestrator.config.schema import Config, SandboxConfig
from moot_orchestrator.config.seating import Choice, Seating
from moot_orchestrator.errors import MootError
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.records import Offer, Seat
from moot_sandbox.backends import select
from moot_sandbox.checks import run_checks
from moot_sandbox.interface import SandboxError
from moot_worker.agents import processes
from moot_worker.agents.programs import trial as program_trial
from moot_worker.host import Host

OLDEST_GIT = (2, 32)
PING = "This only tests the connection to you. Do not examine the change: report no findings."
PING_SECONDS = 120


def examine(setup: Setup, ping: bool, tell: Callable[[str], None]) -> Iterator[Diagnostic]:
    yield _git()
    try:
        with Service.open(setup, tell) as service:
            yield from _configuration(service)
            if service.client.detached:
                yield from _cluster(service)
            else:
                yield _sandbox(service.config.sandbox)
            offers = service.client.offers()
            yield from _allow(service.config, offers)
            yield from _seats(service, offers)
            seating = Seating(service.config, offers, Choice(models=setup.models))
            names = setup.models or _agent_names(service.config, offers)
            agents = [seating.agent(name) for name in dict.fromkeys(names)]
            yield from _agents(service, seating, agents)
            if not service.client.detached:
                yield from _programs(Host(service.config, load_keys(service.settings)), agents)
            yield from readiness.examine(service, Path.cwd())
            if ping:
                yield from _ping(service, agents)
    except MootError as error:
        yield Diagnostic("fail", "stopped", str(error))


def _git() -> Diagnostic:
    try:
        said = Git.private(Path("/")).text("--version")
    except MootError as error:
        return Diagnostic("fail", "git", str(error))
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        return Diagnostic("fail", "git", f"{said} is too old. Install git 2.32 or newer.")
    return Diagnostic("ok", "git", said)


def _configuration(service: Service) -> Iterator[Diagnostic]:
    path = service.settings.config_path
    found = str(path) if path.exists() else f"none at {path}; `moot init` writes one"
    yield Diagnostic("ok", "configuration", found)
    yield from (Diagnostic("warn", "configuration", note) for note in service.config.notes)
    state = service.settings.state()
    if state == path.parent.resolve() and path.with_name("keys.env").exists():
        yield Diagnostic("warn", "state folder", f"{state} also holds keys.env; do not clear it")
    else:
        yield Diagnostic("ok", "state folder", str(state))


def _cluster(service: Service) -> Iterator[Diagnostic]:
    status = service.client.status()
    if status.problem:
        yield Diagnostic("fail", "Redis", status.problem)
    else:
        yield Diagnostic("ok", "server" if service.settings.url else "Redis", "it answers")
    yield from (Diagnostic("warn", "Redis", warning) for warning in status.warnings)
    for worker in status.workers:
        if worker.problem:
            about = f"it has stepped aside, and takes no work: {worker.problem}"
            yield Diagnostic("warn", f"worker {worker.name}", about)
            continue
        sandbox = worker.offers[0].sandbox
        state: Literal["ok", "warn"] = "warn" if worker.draining or sandbox == "none" else "ok"
        about = f"Moot {worker.version}, {worker.slots} slots, sandbox {sandbox}"
        yield Diagnostic(
            state, f"worker {worker.name}", f"{about}, draining" if worker.draining else about
        )


def _sandbox(wanted: SandboxConfig) -> Diagnostic:
    if wanted.backend == "none":
        return Diagnostic(
            "warn", "sandbox", "none: agents can read your files. Use auto to isolate them."
        )
    try:
        limits = wanted.model_dump(include={"image", "memory_mb", "processes"})
        backend = select(wanted.backend, **limits)
    except SandboxError as error:
        if wanted.backend != "auto":
            # No agent can be offered on a backend that does not start.
            raise MootError(str(error)) from error
        left = "Until one does, only ruff and the built-in agent, without `run`, can sit."
        return Diagnostic("warn", "sandbox", f"{error}\n{left}")
    results = list(run_checks(backend))
    if failed := [f"- {result.name}: {result.detail}" for result in results if not result.ok]:
        remedy = "Do not rely on it. Choose another with --sandbox, or [sandbox] backend."
        return Diagnostic("fail", "sandbox", "\n".join([f"{backend.name} fails:", *failed, remedy]))
    return Diagnostic("ok", "sandbox", f"{backend.name} passes all {len(results)} checks")


def _seats(service: Service, offers: list[Offer]) -> Iterator[Diagnostic]:
    """Seats that would stop a plain `moot review`, and presets that name no known seat."""
    config = service.config
    seating = Seating(config, offers, Choice(models=service.models))
    try:
        named = [*seating.chosen(), *seating.chosen(plan=True), *seating.verifiers()]
        if stopped := [seat for seat in named if seat.agent.problem]:
            seating.require(stopped, stopped)
    except MootError as error:
        yield Diagnostic("fail", "default seats", str(error))
    for name in config.presets:
        try:
            Seating(config, offers, Choice(preset=name)).chosen()
        except MootError as error:
            yield Diagnostic("fail", f"preset {name}", str(error))


def _agent_names(config: Config, offers: list[Offer]) -> list[str]:
    """Those on offer, and those that the configuration asks for, which may not be."""
    asked = [*config.pool, *(seat.agent for seat in config.seats.values() if seat.agent)]
    if config.verifier and config.verifier not in config.seats:
        asked.append(config.verifier)
    return [*(offer.name for offer in offers if not offer.name.endswith(":*")), *asked]


def _agents(service: Service, seating: Seating, agents: list[Offer]) -> Iterator[Diagnostic]:
    pool = service.models or service.config.pool
    for offer in agents:
        subject = f"agent {offer.name}"
        if not offer.problem:
            yield Diagnostic("ok", subject, ", ".join(filter(None, [offer.kind, offer.model])))
        elif (pool and offer.name not in pool) or (offer.forbidden and _spare(seating, offer)):
            yield Diagnostic("warn", subject, offer.problem)
        else:
            yield Diagnostic("fail", subject, offer.problem)
    if not any(offer.kind != "analyser" for offer in agents):
        try:
            seating.require([], seating.configured())
        except MootError as error:
            remedy = "With a key set, `moot init` adds its agent. `moot demo` needs no key."
            if init.is_taken(path := service.settings.config_path):
                remedy = f"Add an agent to {path}, or replace that file with `moot init --force`."
            if service.client.detached:
                remedy = "On a cluster, agents and keys are those of the workers."
            yield Diagnostic("fail", "agents", f"{error}\n{remedy}")


def _programs(host: Host, agents: list[Offer]) -> Iterator[Diagnostic]:
    for offer in agents:
        agent, subject = host.agent(offer.name), f"program {offer.name}"
        if agent is None or offer.problem or agent.kind not in program_trial.KINDS:
            continue
        try:
            result = program_trial.version(agent, host.keys, host.backend)
        except SandboxError as error:
            yield Diagnostic("fail", subject, str(error))
            continue
        where, said = f"in the sandbox {host.backend.name}", processes.tail(result.stdout, 200)
        if result.ended == "exited" and not result.code:
            yield Diagnostic("ok", subject, f"starts {where}: {said}".removesuffix(": "))
            continue
        why = processes.fault(result)[1] if result.ended == "exited" else "it did not end"
        # An ACP agent need not know --version. From 126 up, the code is the shell's or a signal's.
        unsure = agent.kind == "acp" and (result.ended != "exited" or 0 < result.code < 126)
        remedy = "If it needs files outside its installation, add them to the agent's mounts."
        about = f"--version fails {where} ({why}). {remedy}"
        yield Diagnostic("warn" if unsure else "fail", subject, about)


def _spare(seating: Seating, offer: Offer) -> bool:
    """Whether reviews can do without this agent."""
    asked = seating.choice.models or seating.config.seats_on(offer.name)
    return bool(seating.pool) and not asked


def _allow(config: Config, offers: list[Offer]) -> Iterator[Diagnostic]:
    if config.allow is None:
        about = "unset, so a repository's moot.toml can choose any provider whose key you have"
        yield Diagnostic("ok", "allow", about)
        return
    yield Diagnostic("ok", "allow", ", ".join(config.allow) or "nothing")
    known = [offer.name.lower().removesuffix(":*") for offer in offers]
    for entry in config.allow:
        if entry.lower() not in known and not split_model(entry.lower())[0]:
            about = f"{entry!r} is no agent, provider or model. {nearest(entry, known)}"
            yield Diagnostic("warn", "allow", about)


def _ping(service: Service, agents: list[Offer]) -> Iterator[Diagnostic]:
    """A review of one line, so that it takes a real run's way and every agent knows its role."""
    seats = [
        Seat(name=o.name, agent=o, persona=PING, timeout=PING_SECONDS, retries=0, repo_access=False)
        for o in agents
        if not o.problem and o.kind != "analyser"
    ]
    if not seats:
        return
    with tempfile.TemporaryDirectory(prefix="moot-ping-") as folder:
        for branch, answer in (("main", 1), ("ping", 2)):
            commit(Path(folder), branch, "Set the answer", {"ping.py": f"answer = {answer}\n"})
        change = freeze(service.vault, folder)
    request = ChangesetRequest(change=change, panel=tuple(seats), by_table=False, verifiers=())
    client = service.client
    ping = Submission(flow="changeset", title=PING_TITLE, input=request.model_dump_json())
    run = client.submit(ping.but(snapshot=change.snapshot, cache=False, allow=service.config.allow))
    try:
        for _ in client.follow(run.id):
            pass
    except KeyboardInterrupt:
        client.interrupt(run.id)
        raise
    report = client.report(run.id)
    steps = {step.seat: step for step in report.steps}
    for seat in seats:
        step = steps.get(seat.name)
        if step and step.state == "done":
            yield Diagnostic("ok", f"ping {seat.name}", f"answered in {step.seconds:.1f} s")
        else:
            why = step.detail if step else client.run(run.id).detail
            remedy = f"To read the exchange: moot show {run.id} --export DIR"
            yield Diagnostic("fail", f"ping {seat.name}", f"{why}\n{remedy}")
