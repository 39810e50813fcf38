"""Running a flow in this process against scripted replies, for tests.

    def reply(step):
        return {"yes": step.seat == "a", "reason": "Why not?"}

    with Driver(reply, seats=["a", "b"]) as driver:
        assert driver.run(poll, "Deploy on Fridays").outcome == {"yes": 1}

Everything but the agents is real: options, seats, the store, replay, validation and retries. The
machine's Moot settings, keys and cluster are not used. Nor is its sandbox, so a step's `test`
command, a proof and the commands of `[environment]` run unconfined.
"""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

from pydantic_core import to_jsonable_python

from moot.clients.connect import JOBS, open_vault
from moot.clients.direct import DirectClient
from moot.service.arguments import parse
from moot.service.core import Service
from moot.service.own_flows import FlowSource
from moot.service.questions import dispute_finding
from moot.service.runs import RunHandle
from moot.service.targets import Issue, PullRequest
from moot_orchestrator.config.files import load_config
from moot_orchestrator.config.schema import AgentConfig, SeatConfig
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.local import LocalRunner
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Failure, Usage
from moot_orchestrator.results import Finding, Report
from moot_orchestrator.store.base import Store
from moot_orchestrator.store.sqlite import SqliteStore
from moot_worker.agents import is_ruff
from moot_worker.agents.base import Output, Task
from moot_worker.host import Host
from moot_worker.local import LocalPerformer

__all__ = ["Driver", "ScriptedFailure", "ScriptedStep"]

AGENT = "scripted"


@dataclass(frozen=True)
class ScriptedStep:
    """What an agent is asked in one turn."""

    key: str
    role: str
    seat: str
    prompt: str
    schema: dict[str, Any]
    files: tuple[str, ...]
    data: dict[str, Any]
    """The `data` of `ask`. For `collapse` and `verify` it holds the `claims`."""
    effort: str | None
    folder: Path | None
    """The snapshot's files. Edit them only in a writable step."""


@dataclass(frozen=True)
class ScriptedFailure:
    """In place of a reply: the turn fails in this way, such as "too_long" or "timed_out"."""

    kind: Failure = "crashed"
    detail: str = "the script gave no reply"

    def __post_init__(self) -> None:
        if self.kind not in get_args(Failure):
            raise ValueError(f"No failure is named {self.kind!r}. Use one of {get_args(Failure)}.")


Replies = Callable[[ScriptedStep], object] | Mapping[str, object]


class Driver:
    """Runs share its temporary store, as a user's do. Use it in a `with` block, or close it."""

    def __init__(
        self,
        replies: Replies,
        *,
        seats: Sequence[str] = ("a",),
        config: str = "",
        repo: str | Path | None = None,
        user: str = "test",
        store: Store | None = None,
    ) -> None:
        """`replies` is a function of the step, or a mapping from a step's key, else its role.

        A reply is a dict or a model, a string as an agent printed it, a `ScriptedFailure`, or None
        for a crash. `seats` are configured on one scripted agent. `config` is the text of a
        moot.toml, and the agents that it defines are scripted too. Only the bundled ruff is real.
        """
        self.replies = replies
        self.asked: list[ScriptedStep] = []
        """Every turn so far."""
        self._errors: list[BaseException] = []
        self._repo = None if repo is None else Path(repo).absolute()
        self._folder = tempfile.TemporaryDirectory(prefix="moot-testing-")
        self.state = state = Path(self._folder.name)
        """The temporary state folder. Each run's readable folder is in its `runs`."""
        (state / "moot.toml").write_text(config, "utf-8")
        settings = Settings.model_construct(state_dir=state, config=state / "moot.toml", user=user)
        loaded = load_config(settings, sandbox="none")
        if seats or not loaded.agents:
            loaded = loaded.but(
                agents={AGENT: AgentConfig(kind="command", command=(AGENT,))} | loaded.agents,
                seats={name: SeatConfig(agent=AGENT) for name in seats} | loaded.seats,
            )
        self._own_store = None if store else SqliteStore(state / "moot.db")
        store, vault = store or self._own_store, open_vault(settings)
        assert store is not None
        answer = self._answer

        class ScriptedHost(Host):
            runs_scripts = True  # They are the test's own.

            def _problem(self, agent: AgentConfig) -> str:
                return ""

            def answer(self, task: Task) -> Output:
                return super().answer(task) if is_ruff(task.agent) else answer(task)

        performer = LocalPerformer(settings, ScriptedHost(loaded, {}), store, vault, fixed=True)
        self._runner = LocalRunner(store, vault, performer, state / "locks", JOBS)
        client = DirectClient(self._runner, user)
        self._service = Service(settings, vault, client, lambda text: None, loaded)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self, flow: FlowSource, subject: str | Path = "", **options: Any) -> RunHandle:
        """As `moot.start`, but in the driver's repository unless `repo` names another."""
        repo = options.pop("repo", self._repo)
        arguments = parse(flow, subject, None if repo is None else Path(repo), options)
        for name in arguments.setup.model_fields_set | arguments.shown.model_fields_set:
            raise ConfigError(f"A driver takes no option {name}. Give it agents in `config`.")
        if isinstance(arguments.target, Issue | PullRequest):
            raise ConfigError("A driver reaches no forge. Give it a repository or a text.")
        return self._service.start(arguments.flow, arguments.target, arguments.options)

    def run(
        self,
        flow: FlowSource,
        subject: str | Path = "",
        answers: Sequence[str] = (),
        **options: Any,
    ) -> Report:
        """Start a flow, answer its pauses in order, and return the report where it then rests."""
        run = self.start(flow, subject, **options)
        report = self._wait(run)
        for text in answers:
            run.answer(text)
            report = self._wait(run)
        return report

    def answer(self, report: Report, text: str) -> Report:
        run = self._service.attach(report.run)
        run.answer(text)
        return self._wait(run)

    def resume(self, report: Report, **limits: Any) -> Report:
        run = self._service.attach(report.run)
        run.resume(**limits)
        return self._wait(run)

    def dismiss(self, report: Report, finding: Finding, reason: str | None) -> Report:
        """Dismiss a finding, or undo that with a reason of None, and return the report again."""
        self._service.client.dismiss(report.run, finding.id, reason)
        return self._service.client.report(report.run)

    def dispute(self, report: Report, finding: Finding, fact: str) -> Report:
        """Have a finding verified again with this fact, and return the dispute's own report."""
        folder = self._repo or Path.cwd()
        return self._wait(dispute_finding(self._service, report.run, finding.id, fact, folder, {}))

    def prompt(self, key: str) -> str:
        """The prompt of the latest turn of the step with this key."""
        prompts = {step.key: step.prompt for step in self.asked}
        if key not in prompts:
            raise LookupError(f"No step {key!r} was asked, only: {', '.join(prompts) or 'none'}.")
        return prompts[key]

    def close(self) -> None:
        self._runner.close()
        if self._own_store:
            self._own_store.close()
        self._folder.cleanup()
        self._raise()

    def _wait(self, run: RunHandle) -> Report:
        report = run.wait()
        self._raise()
        return report

    def _raise(self) -> None:
        """A script's own exception, such as a failed assertion, belongs to the test."""
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    def _answer(self, task: Task) -> Output:
        question = task.question
        step = ScriptedStep(
            question.key,
            question.role,
            question.seat.name,
            task.prompt,
            task.schema,
            question.files,
            question.data,
            question.seat.effort,
            task.workdir,
        )
        self.asked.append(step)
        try:
            reply = self._scripted(step)
            if reply is None:
                reply = ScriptedFailure()
            if isinstance(reply, ScriptedFailure):
                return Output(usage=Usage(), failure=reply.kind, detail=reply.detail)
            text = reply if isinstance(reply, str) else json.dumps(to_jsonable_python(reply))
        except BaseException as error:  # What `pytest.fail` raises is no `Exception`.
            self._errors.append(error)
            return Output(usage=Usage(), failure="crashed", detail=f"the script raised {error!r}")
        return Output(text, usage=Usage())

    def _scripted(self, step: ScriptedStep) -> object:
        if callable(self.replies):
            return self.replies(step)
        for name in (step.key, step.role):
            if name in self.replies:
                return self.replies[name]
        raise LookupError(f"No reply is scripted for the key {step.key!r} or role {step.role!r}.")
