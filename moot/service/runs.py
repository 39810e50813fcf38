"""A handle on one run: watching it, answering it, and what is done once it has ended."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from moot.clients.base import Client
from moot.reports.folder import export
from moot.service import own_flows
from moot.service.options import Limits
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config import allow_list
from moot_orchestrator.config.schema import Config
from moot_orchestrator.config.seating import Choice, Seating
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import Conflict, MootError
from moot_orchestrator.records import Step
from moot_orchestrator.results import Report

After = Callable[[Report], Report]
"""Something to do with a run's report once it has ended, such as posting it."""


class NotDelivered(MootError):
    """The run ended, but its report was not posted or its revision not applied."""

    def __init__(self, message: str, report: Report, exit_code: int) -> None:
        super().__init__(message)
        self.report, self.exit_code = report, exit_code


@dataclass(frozen=True)
class Surroundings:
    """Where runs and their snapshots are."""

    settings: Settings
    vault: Vault
    client: Client
    tell: Callable[[str], None]
    """Shows the user a line of progress."""
    config: Config = field(default_factory=Config)
    """The user's own. Each run lays its repository's moot.toml over a copy."""
    evaluation: str = field(default="", kw_only=True)
    """If set, runs are marked with it, and see nothing that is later than their change."""


class RunHandle:
    """A handle on a run, from `start` or `attach`."""

    def __init__(
        self, where: Surroundings, id: str, ready: Report | None = None, after: Sequence[After] = ()
    ) -> None:
        self.id = id
        self.ready = ready
        """The report of what needed no stored run: a dry run, or an empty change."""
        self.where, self.after, self._client = where, after, where.client

    def watch(self) -> Iterator[Step]:
        """Each change of a step, from the first, until the run ends or waits for a person."""
        events = () if self.ready else self._client.follow(self.id)
        return (event.step for event in events if event.step)

    def wait(self) -> Report:
        """The report, once the run has ended or waits for a person. Writes the run's folder."""
        for _ in self.watch():
            pass
        report = self.report()
        report = report if report.pause else self.deliver(report)
        self.keep_folder(report)
        return report

    def report(self) -> Report:
        """The report as it stands. Until the run has finished, it is never an approval."""
        return self.ready or self._client.report(self.id)

    def answer(self, text: str) -> None:
        """Answer the report's `pause`, and let the run go on."""
        self.ready_to_go_on()
        self._client.answer(self.id, text)

    def resume(
        self,
        *,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        deadline: float | str | None = None,
    ) -> None:
        """Ask again what failed or never ran. A limit given here replaces the run's own."""
        limits = Limits.take({"max_cost": max_cost, "max_tokens": max_tokens, "deadline": deadline})
        self.ready_to_go_on()
        self._client.resume(self.id, limits.budget())

    def cancel(self) -> None:
        self._client.cancel(self._stored())

    def deliver(self, report: Report) -> Report:
        """Post the report or apply its revision, if that was asked for."""
        for act in self.after:
            report = act(report)
        return report

    def keep_folder(self, report: Report) -> None:
        """Write the run's readable folder into the state folder."""
        if not self.ready:
            folder = self.where.settings.state() / "runs" / self.id
            export(self._client, report, folder, private=True)

    def ready_to_go_on(self) -> None:
        """Load the run's flow, and stop if `allow` no longer covers its seats."""
        client, config = self._client, self.where.config
        own_flows.reload(client, self._stored())
        # A local run is checked by its host, against the file that it was started with.
        if client.detached and config.allow is not None:
            seating = Seating(config, client.offers(), Choice())
            allow_list.require(allow_list.seats_in(client.input(self.id)), seating.agent)

    def _stored(self) -> str:
        if self.ready:
            raise Conflict("Nothing was run, so there is no run to go on with or to stop.")
        return self.id
