"""The cluster, as a submitter sees it. Workers do all the rest, so it needs no agent or flow."""

from collections import Counter
from collections.abc import Sequence

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.engine.status import QueueStatus, Status, WorkerStatus
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Offer, Run, Snapshot
from moot_orchestrator.store.redis import ANY_WORKER, RedisStore, queue_agent, queue_name
from moot_orchestrator.store.redis_link import Link, RedisFull
from moot_orchestrator.store.redis_snapshots import Snapshots

SILENT_SECONDS = 5
"""An overdue run does not wait out the lease of a worker that has been silent for so long."""
NEARLY_FULL = 0.8


class ClusterRunner:
    detached = True

    def __init__(self, settings: Settings, vault: Vault, patience: float) -> None:
        self.store = RedisStore(settings.redis_url or "", patience)
        self._link = self.store.link
        self._snapshots = Snapshots(self._link, vault)

    def status(self) -> Status:
        return read_status(self._link).but(warnings=redis_warnings(self._link))

    def offers(self) -> list[Offer]:
        merged: dict[str, Offer] = {}
        for worker in self._workers():
            for offer in worker.offers:
                if offer.name not in merged or (merged[offer.name].problem and not offer.problem):
                    merged[offer.name] = offer
        return list(merged.values())

    def admit(self, run: Run) -> None:
        flows = sorted({flow for worker in self._workers() for flow in worker.flows})
        if run.flow not in flows:
            raise ConfigError(
                f"No worker has the flow {run.flow!r}; they have: {', '.join(flows)}. "
                "Install it on a worker, and restart that."
            )
        if run.snapshot:
            self._snapshots.send(run.snapshot)

    def share(self, snapshot: Snapshot) -> None:
        self._snapshots.send(snapshot)

    def launch(self, run: Run) -> None:
        """There is nothing to do, because storing the run has already told the workers."""

    def abandoned(self, run: Run) -> bool:
        """Always False. This records what a run waits for, and stops one that no worker will."""
        status = read_status(self._link)
        workers = [worker for worker in status.workers if run.flow in worker.flows]
        overdue = run.budget.deadline is not None and run.budget.deadline <= self.store.now()
        if overdue and all(w.problem or w.seen_seconds_ago > SILENT_SECONDS for w in workers):
            why = "Its deadline has passed, and no worker was there to go on with it."
            self.store.update(run.stopped("interrupted", why))
        elif (detail := status.problem or self._waits_for(run, workers)) != run.detail:
            self.store.update(run.but(detail=detail))
        return False

    def tree(self, snapshot: Snapshot) -> Tree:
        return self._snapshots.tree(snapshot)

    def prune(self, days: float) -> tuple[int, int]:
        """Delete what ended so long ago. Returns how many runs were deleted, and kept."""
        before = self.store.now() - days * 86400
        kept, deleted = remove_old(self.store, before)
        self._snapshots.expire(before, kept)
        return len(deleted), len(kept)

    def interrupt(self, run_id: str) -> None:
        """This process drives no run."""

    def close(self) -> None:
        """There is nothing to stop, because runs go on in the workers."""

    def _workers(self) -> list[WorkerStatus]:
        """The workers that take new work. Raises if there is none."""
        listed = read_status(self._link).workers
        workers = [worker for worker in listed if worker.takes_work]
        if not workers and (aside := _aside(listed)):
            raise ConfigError(f"No worker can take a run. {aside}")
        if not workers:
            raise ConfigError(
                f"No worker is running on the cluster at {self._link.where}. Start one with "
                "`moot worker`, or unset MOOT_REDIS_URL and MOOT_URL to run on this machine."
            )
        return workers

    def _waits_for(self, run: Run, workers: Sequence[WorkerStatus]) -> str:
        if not workers:
            return "No worker is running for it. It waits for one: start `moot worker`."
        served = {
            queue_name(run.flow, agent)
            for worker in workers
            if not worker.problem
            for agent in (*worker.agents, ANY_WORKER)
        }
        needed = {queue.decode() for queue in self._link.script("queues", run.id)}
        if (not served or needed - served) and (aside := _aside(workers)):
            return f"It waits for a worker. {aside}"
        if agents := ", ".join(sorted(map(queue_agent, needed - served))):
            return f"No worker offers {agents}. It waits for one: start `moot worker`."
        return ""


def read_status(link: Link) -> Status:
    records, lanes, throttled = link.script("status")
    workers = []
    for record, seconds_left in records:
        worker = WorkerStatus.model_validate_json(record)
        ago = max(worker.lease_seconds - float(seconds_left), 0)
        workers.append(worker.but(seen_seconds_ago=round(ago, 1)))
    waiting: Counter[str] = Counter()
    for queue, depth in lanes:
        waiting[queue_agent(queue.decode())] += depth
    running = Counter(step.agent for worker in workers for step in worker.steps)
    taken = Counter(agent for worker in workers if worker.takes_work for agent in worker.agents)
    return Status(
        workers=tuple(sorted(workers, key=lambda worker: worker.name)),
        queues=tuple(
            QueueStatus(agent=a, waiting=waiting[a], running=running[a], workers=taken[a])
            for a in sorted({*waiting, *running, *taken} - {ANY_WORKER})
        ),
        throttled={provider.decode(): round(float(left), 1) for provider, left in throttled},
        problem=_refusal(link),
        now=link.now(),
    )


def redis_warnings(link: Link) -> tuple[str, ...]:
    info, found = link.info(), []
    if not info.get("aof_enabled", True):
        found.append("a restart of Redis would lose runs; set appendonly yes")
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        found.append("Redis may evict runs; set maxmemory-policy noeviction")
    if link.primary and not info.get("connected_slaves", 1):
        found.append("Redis has no replica, so a fail-over would lose what is written now")
    if (most := info.get("maxmemory")) and (share := info["used_memory"] / most) >= NEARLY_FULL:
        found.append(
            f"Redis uses {share:.0%} of its maxmemory; raise that, or delete old runs with "
            "`moot prune --cluster --days N`"
        )
    return tuple(found)


def _refusal(link: Link) -> str:
    try:
        link.script("room")
    except RedisFull as error:
        return str(error)
    return ""


def _aside(workers: Sequence[WorkerStatus]) -> str:
    return " ".join(f"{w.name} has stepped aside: {w.problem}." for w in workers if w.problem)
