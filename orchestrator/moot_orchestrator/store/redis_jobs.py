"""The steps that have not ended, as one worker sees them: admission, claims and leases."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from moot_orchestrator.records import Record, Run, Step
from moot_orchestrator.store.redis_link import Link

MAX_THROTTLE_SECONDS = 300


class HeldStep(NamedTuple):
    run: Run
    step: Step
    queue: str
    losses: int
    """How many turns at this step were lost with their worker."""
    deaths: int
    """How many of those workers never came back. The step may have killed them."""


class Jobs:
    def __init__(self, link: Link, worker_id: str, lease: float) -> None:
        self._link = link
        self._worker = {"id": worker_id, "lease": lease}
        self._disconnected = 0.0

    def admit(
        self, slots: int, providers: Mapping[str, str], limits: Mapping[str, int]
    ) -> list[tuple[str, str, str]]:
        """The queue, run and step of each job to publish now, in turn among users.

        `providers` names the limit that each of this worker's queues counts against.
        """
        sent = self._link.script(
            "admit", self._worker | {"slots": slots, "providers": providers, "limits": limits}
        )
        return [(queue.decode(), run.decode(), step.decode()) for queue, run, step in sent]

    def claim(self, run_id: str, step_id: str, token: str, aside: bool = False) -> HeldStep | None:
        """Take the step. Returns None if it is another worker's, or if its run was stopped.

        A worker that has stepped `aside` only puts it back, so that nobody waits out a lease.
        """
        fields = {"name": f"{run_id}/{step_id}", "token": token, "aside": aside}
        found = self._link.script("claim", self._worker | fields)
        if not found:
            return None
        run, step, queue, losses, survived = found
        return HeldStep(
            Run.model_validate_json(run),
            Step.model_validate_json(step),
            queue.decode(),
            int(losses),
            int(losses) - int(survived),
        )

    def release(self, run_id: str, step: Step, token: str, queue: str) -> None:
        """Put a claimed step into that queue, with this record."""
        fields = {"name": f"{run_id}/{step.id}", "token": token, "queue": queue}
        self._link.script("release", fields, step.model_dump_json())

    def decline(self, run_id: str, queue: str) -> bool:
        """Leave a run to the workers that have not failed at it. False if none takes this queue."""
        return bool(self._link.script("decline", self._worker | {"run": run_id, "queue": queue}))

    def beat(self, status: Record, held: Mapping[str, HeldStep]) -> list[str]:
        """Renew leases by token. Returns the tokens whose turns must stop."""
        names = {token: f"{claim.run.id}/{claim.step.id}" for token, claim in held.items()}
        stop = self._link.script("beat", self._worker | {"held": names}, status.model_dump_json())
        if not self._link.stay_subscribed(f"worker:{self._worker['id']}"):
            self._disconnected = self._link.now()
        return [token.decode() for token in stop]

    def reap(self) -> list[tuple[str, str]]:
        """Put back the jobs whose lease ran out. Returns the run and step of each begun one."""
        lost = self._link.script("reap", self._worker | {"disconnected": self._disconnected})
        return [(run.decode(), step.decode()) for run, step in lost]

    def resend(self) -> None:
        """Put back the jobs that were published and not claimed, without waiting for a lease."""
        self._link.script("resend")

    def retire(self) -> None:
        self._link.script("retire", self._worker["id"])

    def throttle(self, provider: str, seconds: float) -> None:
        seconds = min(seconds, MAX_THROTTLE_SECONDS)
        self._link.script("throttle", {"provider": provider, "seconds": seconds})

    def take_due(self, flows: Sequence[str]) -> tuple[str, int] | None:
        """A run of one of these flows to replay, and how many workers have died doing so."""
        found = self._link.script("take_due", self._worker | {"flows": flows})
        return (found[0].decode(), found[1]) if found else None

    def release_due(self, run: Run) -> None:
        """Leave a replay to the other workers."""
        fields = {"id": run.id, "flow": run.flow, "worker": self._worker["id"]}
        self._link.script("release_due", fields)

    def overdue(self) -> list[tuple[str, Step]]:
        """The steps, each with its run, that still wait though the run's deadline has passed."""
        found = self._link.script("overdue")
        return [(run_id.decode(), Step.model_validate_json(step)) for run_id, step in found]

    def wait(self, after: str, seconds: float) -> str:
        """Wait until there may be new work. Pass the result as `after` next time."""
        entries = self._link.stream("wake", after, seconds)
        return entries[-1][0].decode() if entries else after
