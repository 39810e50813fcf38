"""Starting, reading and controlling runs, wherever they are."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol, TypedDict, Unpack

from pydantic import Field

from moot.clients.escapes import Escapes
from moot_orchestrator import VERSION
from moot_orchestrator.engine.receipts import Receipt
from moot_orchestrator.engine.status import Status
from moot_orchestrator.errors import NotFound
from moot_orchestrator.findings.ledger import Entry
from moot_orchestrator.records import (
    Budget,
    Environment,
    Event,
    Offer,
    Question,
    Record,
    Run,
    Snapshot,
    Step,
    Turn,
    Usage,
)
from moot_orchestrator.results import Dismissal, Finding, Report
from moot_orchestrator.store.listing import RunFilter


class Submission(Record):
    """A run that is yet to start. Its snapshot must be in this machine's vault."""

    flow: str
    input: str
    """The flow's argument, as JSON."""
    title: str = ""
    snapshot: Snapshot | None = None
    repository: str = ""
    remote: str = ""
    branch: str = ""
    pull_request: int | None = None
    author: str = ""
    author_id: int = 0
    url: str = Field(default="", pattern=r"^(https?://\S+)?$")
    target_branch: str = ""
    evaluation: str = ""
    budget: Budget = Budget()
    cache: bool = True
    no_net: bool = False
    allow: tuple[str, ...] | None = None
    environment: Environment | None = None
    notes: tuple[str, ...] = ()
    """What the report should say about the configuration."""

    def as_run(self, user: str) -> Run:
        return Run(
            id=secrets.token_hex(6),
            user=user,
            created=time.time(),
            version=VERSION,
            **self.model_dump(exclude={"input"}),
        )


class ListedRun(Run):
    usage: Usage = Usage.measured()
    """As in its report. `cost_usd` is None where it is unknown."""
    caveats: tuple[str, ...] = ()


class Filters(TypedDict, total=False):
    """An empty value filters nothing. Repository, branch and search match in any letter case."""

    user: str
    flow: str
    status: str
    """A state or a verdict."""
    project: str
    repository: str
    branch: str
    pull_request: int | None
    search: str
    """Words that must all occur in the title, id, repository or branch."""
    evaluation: str
    """Without it, the runs of evaluations are left out. `*` lists them with the others."""


def indexed(filters: Filters) -> RunFilter:
    """The filters that a store's index answers: all but the status."""
    given: dict[str, Any] = {"evaluation": "", **filters}
    given.pop("status", None)
    return RunFilter(**given)


class Exchange(Record):
    """All that was said in one step."""

    step: Step
    question: Question
    turns: tuple[Turn, ...]


class Client(Protocol):
    """`connect` gives one that works on a store directly, or one that asks a server to."""

    @property
    def user(self) -> str: ...

    @property
    def detached(self) -> bool:
        """Whether runs go on when this process ends."""

    def offers(self) -> list[Offer]: ...

    def status(self) -> Status: ...

    def submit(self, submission: Submission) -> Run: ...

    def run(self, name: str) -> Run:
        """By its id, a unique prefix of that, or `last`: this user's latest, as `last_run` says."""

    def runs(
        self, limit: int = 20, before: float | None = None, **filters: Unpack[Filters]
    ) -> list[ListedRun]:
        """The runs that match every filter, newest first."""

    def follow(self, run_id: str) -> Iterator[Event]:
        """A run's events from its first, until it has ended or waits for a person."""

    def report(self, name: str) -> Report: ...

    def input(self, run_id: str) -> str: ...

    def exchanges(self, run_id: str) -> Iterator[Exchange]: ...

    def resume(self, name: str, budget: Budget | None = None) -> Run:
        """Ask again what failed or never ran. Limits given here replace the run's own."""

    def answer(self, name: str, text: str, pause: str = "") -> Run:
        """`pause` is the id of the question that was read, if it may have been a while ago."""

    def cancel(self, name: str) -> Run: ...

    def interrupt(self, name: str) -> None:
        """Stop a run as Ctrl-C does. Locally, this returns when its agents have stopped."""

    def left_open(self, project: str, branch: str) -> list[Finding]:
        """The findings that stood in this user's last review of a branch."""

    def entries(self, name: str) -> list[Entry]:
        """The ledger's entries that count for the pull request of this run."""

    def dismissals(self, project: str) -> list[Dismissal]: ...

    def dismiss(self, name: str, finding_id: str, reason: str | None) -> Finding:
        """Dismiss one of a run's findings for its whole project. A reason of None undoes that."""

    def receipts(self, project: str) -> list[Receipt]:
        """One for each review of a change, pruned or not, oldest first."""

    def keep_escapes(self, project: str, found: Escapes) -> Escapes:
        """Store them for the dashboard, in this user's name."""

    def mark_applied(self, name: str, digest: str) -> None:
        """Record that a run's revision is now the user's content, so that its verdict counts."""

    def close(self) -> None: ...


def last_run(client: Client, project: str) -> list[ListedRun]:
    """The user's latest run in this project, else their latest anywhere; empty if there is none."""
    here = client.runs(1, user=client.user, project=project) if project else []
    return here or client.runs(1, user=client.user)


def read_reports(client: Client, runs: Iterable[Run]) -> Iterator[Report]:
    for run in runs:
        with suppress(NotFound):  # It was pruned meanwhile.
            yield client.report(run.id)


def at_rest(latest: Run, seen: Run | None) -> bool:
    """Whether a watcher, whose last event of the run itself was `seen`, has no more to wait for."""
    return latest.state != "running" and (seen is None or seen.revision >= latest.revision)
