"""What a cluster is doing."""

from moot_orchestrator.records import Offer, Record


class CurrentStep(Record):
    run: str
    key: str
    user: str
    agent: str
    started: float


class WorkerStatus(Record):
    name: str
    version: str
    slots: int
    lease_seconds: float
    flows: tuple[str, ...]
    offers: tuple[Offer, ...]
    steps: tuple[CurrentStep, ...] = ()
    draining: bool = False
    """It finishes its steps, and takes no more."""
    problem: str = ""
    """Why it has stepped aside, such as a full disk. It takes no work until that is mended."""
    seen_seconds_ago: float = 0

    @property
    def takes_work(self) -> bool:
        return not (self.draining or self.problem)

    @property
    def agents(self) -> list[str]:
        """The names of the agents that it can run."""
        return [offer.queue for offer in self.offers if not offer.problem]


class QueueStatus(Record):
    agent: str
    waiting: int
    """Steps that wait for a slot, or for their provider."""
    running: int
    workers: int
    """How many workers take this agent's steps."""


class Status(Record):
    workers: tuple[WorkerStatus, ...] = ()
    queues: tuple[QueueStatus, ...] = ()
    throttled: dict[str, float] = {}  # noqa: RUF012
    """Providers that asked for a pause, with the seconds that are left of it."""
    problem: str = ""
    """Why no run or step can start, with the remedy: Redis is full. It names no address."""
    warnings: tuple[str, ...] = ()
    """What may go wrong with Redis later: it is nearly full, or could lose runs."""
    now: float = 0
    """The cluster's time, which is that of Redis. Each step's `started` is by this clock."""
