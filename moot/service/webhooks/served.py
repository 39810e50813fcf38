"""One repository that a server reviews: its forge, its clone, its runs and its daily budget."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from moot.clients.base import Submission
from moot.clients.direct import DirectClient
from moot.clients.projects import Projects
from moot.forges.base import Denied, Forge, Request
from moot.service.core import Service
from moot.service.targets import Delivered
from moot.service.webhooks.tracking import Address, Tracker
from moot_orchestrator.changes import clones
from moot_orchestrator.config.forges import ForgeConfig
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import MootError
from moot_orchestrator.records import Account, Role, Run, digest

DAY = 86400
MAX_RESUMES = 10
"""A run that takes the server down with it is not tried for ever."""

log = logging.getLogger(__name__)


class OverBudget(MootError):
    """Its message is fit to be shown on the pull request."""


class _Reserved(DirectClient):
    """Starts a run under an id that is already stored."""

    def __init__(self, runner: Runner, user: str, run_id: str) -> None:
        super().__init__(runner, user)
        self._run_id = run_id

    def submit(self, submission: Submission, run_id: str = "") -> Run:
        return super().submit(submission, self._run_id)


@dataclass(frozen=True)
class Served:
    service: Service
    runner: Runner
    config: ForgeConfig
    address: Address
    forge: Forge
    tracker: Tracker
    own_url: str
    """Where this server listens, for links until a delivery has shown a better address."""

    @property
    def folder(self) -> Path:
        """Its clone. Nothing is ever checked out there."""
        name = digest(self.config.url, self.address.repository.lower())[:16]
        return self.service.settings.state() / clones.FOLDER / name

    @property
    def client(self) -> DirectClient:
        return DirectClient(self.runner, self.address.user)

    def starting(self, run_id: str) -> Service:
        return replace(
            self.service,
            client=_Reserved(self.runner, self.address.user, run_id),
            allows_unpriced="daily_cost" not in self.config.model_fields_set,
            daily_cost=self.config.daily_cost,
        )

    def fetched(self, request: Request) -> Delivered:
        if request.repository_id:  # From now on, its name alone opens nothing.
            Projects(self.runner.store).is_same(self.address.user, request.repository_id)
        self.forge.fetch(request, self.folder)
        clones.keep_pull(self.folder, request.number, request.base, request.head)
        return Delivered(self.folder, self.forge, request)

    def role(self, account: Account) -> Role | None:
        """None if the forge will not say."""
        try:
            return self.forge.role(account)
        except Denied as error:
            log.warning("%s", error)
            return None

    def run(self, run_id: str) -> Run | None:
        """The run, if it is stored. One that stopped with the server is set going again."""
        if self.runner.store.run(run_id) is None:
            return None
        run = self.client.run(run_id)
        if run.state == "interrupted" and run.generation < MAX_RESUMES:
            return self.client.resume(run_id)
        return run

    def limits(self) -> dict[str, float]:
        """What is left of today's budget, as the options of a run. The day is UTC's."""
        store, midnight = self.runner.store, self.runner.store.now() // DAY * DAY
        older = next((run.id for run in store.runs(midnight)), None)
        runs, cost = 0, 0.0
        for run in store.runs():
            if run.id == older:
                break
            if run.user == self.address.user:
                runs, cost = runs + 1, cost + store.spent(run.id).priced_usd
        if runs >= self.config.daily_runs or cost >= self.config.daily_cost:
            raise OverBudget("This repository's budget for today is spent.")
        return {"max_cost": self.config.daily_cost - cost}
