"""What all coding-agent programs share. An adapter says how its program starts and answers."""

import json
import re
import shlex
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from moot_orchestrator.config.schema import PROGRAMS, AgentConfig
from moot_orchestrator.masking import opening
from moot_orchestrator.records import Effort, Failure, Usage
from moot_sandbox import folders
from moot_sandbox.interface import CommandResult, Conversation, Sandbox, StopWhen
from moot_worker import guidance
from moot_worker.agents.base import NO_NET, TOOLS_FAILED, Output, Task, runs_commands
from moot_worker.agents.processes import decode, fault, locate, missing
from moot_worker.agents.programs.inert import NOTE, inert
from moot_worker.agents.programs.logins import Login
from moot_worker.gateway.endpoints import NO_EFFORT, NO_XHIGH, Endpoint, endpoint_of
from moot_worker.gateway.limits import Halted
from moot_worker.gateway.rules import prefix
from moot_worker.gateway.tunnel import tunnel

if TYPE_CHECKING:
    from moot_worker.gateway.proxy import Proxy

MAX_EVENTS = 32 * 2**20
# With a login the gateway sees only encrypted bytes, so errors are told by the program's text.
_ERROR_PATTERNS: dict[Failure, str] = {
    "quota": r"usage limit|hit your .*limit|quota|credit balance",
    "unauthorized": r"\b401\b|unauthori[sz]ed|authenticat|log ?in\b|sign(ing)? in\b",
    "too_long": r"too long|context (window|length)",
    "unavailable": r"\b(429|503|529)\b|rate.limit|overloaded",
}

Event = dict[str, Any]


@dataclass
class ProgramOutput:
    """What a program reported in its events."""

    text: str = ""
    """What the model has written since its last tool call."""
    asides: list[str] = field(default_factory=list)
    """What it wrote before that, and the arguments of its calls. Never a tool's result."""
    error: str = ""
    failure: Failure | None = None
    calls: list[bool] = field(default_factory=list)
    """Whether each tool call succeeded."""
    tokens: tuple[int, int] = (0, 0)
    note: str = ""

    def add_message(self, text: str) -> None:
        self.text = f"{self.text}\n{text}" if self.text else text

    def set_text_aside(self) -> None:
        self.asides.append(self.text)
        self.text = ""

    def add_arguments(self, *given: object) -> None:
        self.asides += [one if isinstance(one, str) else json.dumps(one) for one in given if one]


@dataclass(frozen=True)
class ProgramTurn:
    """What an adapter needs to know of a turn."""

    task: Task
    prompt: str
    endpoint: Endpoint
    url: str
    """The provider's base URL, as seen from the sandbox. Empty with a login."""
    key: str
    """A dummy key, which the gateway replaces with the real one."""
    workdir: str
    tmp: str
    output: ProgramOutput
    """An ACP session records the program's output here."""

    @property
    def effort(self) -> Effort | None:
        return self.task.question.seat.effort

    def tools(self, read: str, write: str, run: str) -> list[str]:
        """Of a program's tools, those that this turn may use."""
        task, runs = self.task, _has_shell(self.task)
        allowed = f"{read} {write if task.question.writable else ''} {run if runs else ''}"
        return allowed.split() if task.workdir else []


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    stdin: bytes | Conversation
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The files to write under HOME, by relative path."""


class Program:
    name: str
    login: Login | None = None

    def launch(self, turn: ProgramTurn) -> Launch:
        raise NotImplementedError

    def read_event(self, event: Event, output: ProgramOutput) -> None:
        """Record one JSON line of the program's output. An adapter that uses ACP needs none."""

    def command(self, agent: AgentConfig) -> tuple[str, ...]:
        return agent.command or (self.name,)

    def problem(self, agent: AgentConfig, keys: Mapping[str, str]) -> str:
        endpoint = endpoint_of(agent, keys)
        if absent := missing(self.command(agent)[0], agent, keys):
            return absent
        if endpoint.lack:
            return endpoint.lack
        if (own := PROGRAMS.get(self.name)) and endpoint.provider != own:
            return f"{self.name} speaks only {own}'s API; choose a model of {own}, or set base_url"
        if agent.auth == "key":
            hint = ', or use your subscription with auth = "login"' if self.login else ""
            return endpoint.problem and endpoint.problem + hint
        if not self.login or agent.base_url:
            return 'auth = "login" works with codex, claude and gemini, and with no base_url'
        if not self.login.present(keys):
            return f"no login in {self.login.path(keys)}; run {self.name} and sign in, or use a key"
        return ""

    def answer(self, task: Task) -> Output:
        agent, endpoint = task.agent, endpoint_of(task.agent, task.keys)
        if task.no_net and endpoint.url and not endpoint.local:
            return Output.unconfigured(NO_NET)
        if problem := self.problem(agent, task.keys):
            return Output.unconfigured(problem)
        proxy = None
        if agent.auth == "login":
            endpoint = replace(endpoint, key_names=())
        elif endpoint.url:
            from moot_worker.gateway.proxy import Proxy

            proxy = Proxy(endpoint, task.limits)
        output = ProgramOutput()
        try:
            result = self._run(task, endpoint, proxy, output)
        except Halted as halt:
            return Output(usage=Usage(), failure=halt.failure, detail=str(halt))
        for line in result.stdout.splitlines():
            # Programs print notices among their events, and add events from version to version.
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                self.read_event(json.loads(line), output)
        failure, detail = _turn_failure(task, result, output, proxy)
        # With a network, the program may also spend where the gateway does not see it.
        usage = proxy.usage if proxy and not agent.network else Usage.measured(*output.tokens)
        transcript = decode(result.stdout + result.stderr)
        return Output(
            output.text,
            transcript,
            usage,
            failure,
            detail,
            asides=tuple(output.asides),
            tools_worked=_tools_worked(task, output, proxy),
        ).explained(endpoint)

    def _run(
        self, task: Task, endpoint: Endpoint, proxy: "Proxy | None", output: ProgramOutput
    ) -> CommandResult:
        program, *options = self.command(task.agent)
        program, mounts = locate(program, task)
        login = self.login if task.agent.auth == "login" else None
        with ExitStack() as stack:
            enter = stack.enter_context
            scratch = enter(folders.scratch())
            home = scratch / "home"
            home.mkdir()
            workspace = task.place(mounts)
            workdir, renamed = enter(inert(workspace.folder, workspace.writable))
            socket = enter(proxy.open(task.seconds_left + 10)) if proxy else None
            if login:
                enter(login.lend(task, home))
                socket = enter(tunnel(login.hosts))
            network = task.agent.network and not task.no_net
            policy = replace(workspace, folder=workdir).policy(mounts)
            policy = replace(policy, scratch=scratch, gateway=socket, network=network)
            policy = replace(policy, checks_certificates=login is not None)
            sandbox = enter(task.backend.open(policy))
            gateway = f"http://{sandbox.gateway}" if socket else ""
            url, key = (gateway + prefix(endpoint.provider), proxy.dummy_key) if proxy else ("", "")
            prompt = task.prompt + NOTE if renamed else task.prompt
            # The programs' own tools for reading may refuse a file outside the workdir.
            path = guidance.put(task.question, sandbox) if _has_shell(task) else ""
            prompt += guidance.note(task.question, path)
            if described := workspace.describe(sandbox):
                prompt += f"\n\n{described}\n"
            turn = ProgramTurn(
                task, prompt, endpoint, url, key, sandbox.workdir, sandbox.tmp, output
            )
            launch = self.launch(turn)
            env = workspace.variables(sandbox, program) | {"NO_COLOR": "1"} | launch.env
            if login:
                env |= {"HTTPS_PROXY": gateway, "https_proxy": gateway}
            return sandbox.run(
                [*_with_files(sandbox, launch.files), program, *options, *launch.arguments],
                stdin=launch.stdin,
                env=env,
                timeout=task.seconds_left,
                max_output=MAX_EVENTS,
                stop=StopWhen(lambda: task.stop.is_set() or bool(proxy and proxy.gave_up.is_set())),
            )


def _has_shell(task: Task) -> bool:
    return bool(task.workdir) and task.backend.name != "none" and runs_commands(task.agent)


def _with_files(sandbox: Sandbox, files: dict[str, str]) -> list[str]:
    """A command prefix that fills HOME from inside, as the sandbox's user may not be Moot's."""
    steps = []
    for name, content in files.items():
        source, target = sandbox.put(name, content.encode()), f"{sandbox.home}/{name}"
        steps.append(shlex.join(["mkdir", "-p", target.rpartition("/")[0]]))
        steps.append(f"cat {shlex.quote(source)} >{shlex.quote(target)}")
    return ["/bin/sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh"]


def _tools_worked(task: Task, output: ProgramOutput, proxy: "Proxy | None") -> bool | None:
    called = output.calls or (proxy and proxy.tools_called)
    # Without the repository, the prompt is all that the model is meant to see.
    return any(output.calls) if task.workdir and called else None


def _turn_failure(
    task: Task, result: CommandResult, output: ProgramOutput, proxy: "Proxy | None"
) -> tuple[Failure | None, str]:
    """Why the turn failed, if it did. Any of these programs can exit 0 without a review."""
    failure, detail = fault(result)
    if failure == "stopped" and task.stop.is_set():
        return failure, detail
    if proxy and proxy.fault[0]:
        return proxy.fault
    if result.ended != "exited":
        return failure, detail
    if output.failure:
        return output.failure, output.error
    if failure or output.error:
        if proxy and proxy.refusal:
            return "rejected", proxy.refusal
        detail = "; ".join(filter(None, [opening(output.error, 600), detail]))
        named = (
            name for name, pattern in _ERROR_PATTERNS.items() if re.search(pattern, detail.lower())
        )
        return next(named, "crashed"), detail
    if not output.text.strip():
        return "blank", "the program gave no answer"
    if _tools_worked(task, output, proxy) is False:
        return "tools_failed", TOOLS_FAILED
    if task.question.seat.effort and proxy and not proxy.effort_sent:
        return None, output.note or NO_EFFORT
    if proxy and proxy.effort_lowered:
        return None, output.note or NO_XHIGH
    return None, output.note
