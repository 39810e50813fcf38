"""Running a project's `setup` and `build`, each in a sandbox of its own."""

import json
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from moot_orchestrator.masking import mask
from moot_sandbox import folders
from moot_sandbox.interface import Backend, CommandResult
from moot_worker.environments.cache import Abandoned, NotReady
from moot_worker.environments.workspace import Workspace
from moot_worker.gateway.tunnel import setup_tunnel

SECONDS = 1800
MAX_OUTPUT = 32 * 2**20
SHOWN_CHARS = 1000
CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


def set_up(
    command: str,
    workspace: Workspace,
    home: str,
    backend: Backend,
    hosts: Sequence[str],
    no_net: bool,
    stop: threading.Event,
) -> None:
    """Even with no host listed the tunnel is there, so that a refusal can name the host."""
    refused: list[str] = []
    with ExitStack() as stack:
        # Under Docker, the relay to the tunnel needs Python in the image.
        offline = no_net or (not hosts and backend.name == "docker")
        socket = None if offline else stack.enter_context(setup_tunnel(hosts, refused))
        policy = replace(workspace.policy(), scratch=scratch_folder(stack), gateway=socket)
        policy = replace(policy, checks_certificates=bool(hosts and socket))
        sandbox = stack.enter_context(backend.open(policy))
        variables = workspace.variables(sandbox) | {"HOME": f"{sandbox.workdir}/{home}"}
        variables["MAVEN_OPTS"] = f"-Duser.home={variables['HOME']}"  # Java does not read HOME.
        if socket:
            variables["MAVEN_OPTS"] += _java_proxy(sandbox.gateway)
            variables |= _proxy_variables(f"http://{sandbox.gateway}", backend)
        result = sandbox.run(
            shell(command), env=variables, timeout=SECONDS, max_output=MAX_OUTPUT, stop=stop
        )
    advice = ""
    if no_net:
        advice = " With --no-net it reaches no host."
    elif refused:
        line = json.dumps([*hosts, *refused])
        advice = (
            f" It was refused {', '.join(refused)}. To allow that, put `setup_hosts = {line}` "
            "under [sandbox] in your own configuration, or the worker's."
        )
    elif offline:
        advice = " It reaches no host, since `setup_hosts` under [sandbox] lists none."
    _check("The set-up", result, advice)


def build(command: str, workspace: Workspace, backend: Backend, stop: threading.Event) -> None:
    _check("The build", _offline(command, workspace, backend, stop))


def check(command: str, workspace: Workspace, backend: Backend, stop: threading.Event) -> None:
    advice = " Fetch what it asks for, or add `setup` to [environment]."
    _check(
        "The check of the edited dependencies", _offline(command, workspace, backend, stop), advice
    )


def attempt(command: str, workspace: Workspace, backend: Backend, stop: threading.Event) -> bool:
    """For a command of Moot's own choice, which may well fail. Returns whether it passed."""
    result = _offline(command, workspace, backend, stop)
    if result.ended == "stopped":
        raise Abandoned
    return result.code == 0


def _offline(
    command: str, workspace: Workspace, backend: Backend, stop: threading.Event
) -> CommandResult:
    with ExitStack() as stack:
        policy = replace(workspace.policy(), scratch=scratch_folder(stack))
        sandbox = stack.enter_context(backend.open(policy))
        return sandbox.run(
            shell(command),
            env=workspace.variables(sandbox),
            timeout=SECONDS,
            max_output=MAX_OUTPUT,
            stop=stop,
        )


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", f"exec 2>&1\n{command}"]


def scratch_folder(stack: ExitStack) -> Path:
    """On disk, since a compiler's temporary files can outgrow a sandbox's own folders."""
    return stack.enter_context(folders.scratch())


def _proxy_variables(url: str, backend: Backend) -> dict[str, str]:
    variables = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url)
    variables["UV_CONCURRENT_DOWNLOADS"] = "16"  # Its default is more than the gateway takes.
    if backend.name in ("bwrap", "landlock") and CERTIFICATES.is_file():
        # These tools bring their own list, which lacks the authority of a company's mirror.
        names = ("SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS")
        variables |= dict.fromkeys(names, str(CERTIFICATES))
    return variables


def _java_proxy(gateway: str) -> str:
    host, port = gateway.split(":")
    options = (f" -D{s}.proxyHost={host} -D{s}.proxyPort={port}" for s in ("http", "https"))
    return "".join(options) + " -Daether.connector.http.useSystemProperties=true"


def _check(what: str, result: CommandResult, advice: str = "") -> None:
    if result.ended == "stopped":
        raise Abandoned
    if result.ended == "exited" and result.code == 0:
        return
    how = {
        "exited": f"with exit {result.code}",
        "timed_out": f"to end within {SECONDS // 60} minutes",
        "flooded": "by printing too much",
    }[result.ended]
    output = mask((result.stdout + result.stderr).decode(errors="replace")).strip()[-SHOWN_CHARS:]
    ending = f"\nIts output ends: {output}" if output else ""
    raise NotReady(f"{what} failed {how}, so the code could only be read.{advice}{ending}")
