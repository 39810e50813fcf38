"""Taking deliveries, and looking at each pull request until it is up to date.

A delivery is stored before it is answered, and removed only after a look that began later has
succeeded. Everything else is derived from the store, so a server may be killed at any point.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from moot.forges import hosts
from moot.forges.base import Forge, Request
from moot.forges.posting import PostedReview
from moot.service.core import Service
from moot.service.webhooks import conversation, reviews
from moot.service.webhooks.reviews import Served
from moot.service.webhooks.tracking import Address, Notice, Status, Tracked, Tracker, shared_status
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import ConfigError, MootError, NotFound, StoreError
from moot_orchestrator.findings.ledger import DISMISSALS
from moot_orchestrator.masking import mask
from moot_orchestrator.records import digest
from moot_orchestrator.store.base import Store

log = logging.getLogger(__name__)
STUCK = Status(
    state="pending", text="Moot is held up, and keeps trying. Its server's log says why."
)
TICK_SECONDS = 1.0
MAX_WAIT_SECONDS = 120
REPOSITORIES_AT_ONCE = 8
CLOSING_SECONDS = 5


class Webhooks:
    def __init__(self, service: Service, runner: Runner) -> None:
        """Serves each forge that has a `secret_env`."""
        self._service, self._runner, keys = service, runner, load_keys(service.settings)
        self._configs = {n: each for n, each in service.config.forges.items() if each.secret_env}
        self._hosts = {name: hosts.configured(each, keys) for name, each in self._configs.items()}
        self._secrets = {
            n: keys.get(each.secret_env or "", "") for n, each in self._configs.items()
        }
        for name, config in self._configs.items():
            if not self._secrets[name]:
                raise ConfigError(f"[forges.{name}] needs its secret: set {config.secret_env}.")
            if not self._hosts[name].signs_in:
                variable = config.app_key_env or self._hosts[name].token_env
                raise ConfigError(f"[forges.{name}] cannot sign in: set {variable}.")
            if not config.repositories:
                raise ConfigError(f'[forges.{name}] needs a list, as repositories = ["acme/*"].')
        self.loop = Loop(runner.store, self._look)

    def receive(self, name: str, headers: Mapping[str, str], body: bytes, site: str) -> str:
        """Store a delivery, and say what became of it. `site` is the address that it came to."""
        if (config := self._configs.get(name)) is None:
            raise NotFound("No forge of that name is configured.")
        event = hosts.forge_class(config.kind).event(headers, body, self._secrets[name])
        if event is None:
            return "ignored: not about a pull request"
        if not hosts.serves(config, event.repository):
            return "ignored: the repository is not listed"
        address = Address(forge=name, repository=event.repository, number=event.number)
        self.loop.notice(Notice(address=address, site=config.dashboard_url or site))
        return "accepted"

    def _look(self, address: Address, site: str) -> None:
        """Safe to repeat, and to cut short anywhere: it does only what is still missing."""
        tracker, config = Tracker(self._runner.store), self._configs.get(address.forge)
        tracked = (tracker.get(address) or Tracked(address=address, site=site)).but(site=site)
        if config is None or not hosts.serves(config, address.repository):
            return  # Its record stays: this server may only have been started without that table.
        served = Served(self._service, self._runner, config, address)
        with hosts.connect(self._hosts[address.forge], address.repository, log.warning) as forge:
            request = forge.request(address.number)
            if request.open:
                _update(served, forge, request, tracked)
                return
        run = self._runner.store.run(tracked.run)
        tracker.close(
            tracked if run and run.state != "running" else reviews.abandon(served, tracked)
        )


def _update(served: Served, forge: Forge, request: Request, tracked: Tracked) -> None:
    comments = forge.comments(request)
    try:
        tracked = reviews.follow(served, forge, request, tracked)
        tracked = conversation.obey(served, forge, comments, tracked)
        tracked = reviews.advance(served, forge, request, tracked)
    except StoreError:
        raise
    except Exception:
        # The commit may have a green status that no longer holds. What was saved so far stays.
        saved = served.tracker.get(tracked.address) or tracked
        if saved.head != request.head:
            saved = reviews.follow(served, forge, request, saved)
        served.tracker.save(saved := saved.but(status=STUCK))
        _send_status(served, forge, saved)
        raise
    served.tracker.save(tracked)
    try:
        tracked = _post(served, forge, request, tracked)
    finally:
        _send_status(served, forge, tracked)
    conversation.answer(served, forge, request, comments, tracked)


def _post(served: Served, forge: Forge, request: Request, tracked: Tracked) -> Tracked:
    if served.runner.store.run(tracked.run) is None:
        return tracked
    report = served.client().report(tracked.run)
    shown = digest(report.model_dump(mode="json"))
    if report.state == "running" or shown == tracked.posted:
        return tracked
    # A post that fails may have taken effect in part, after which no earlier hash describes it.
    served.tracker.save(tracked.but(posted="", posted_run=tracked.run))
    posted = PostedReview(forge, request)
    posted.post(report, posted.ledger_after(report, served.client().entries(tracked.run)))
    served.tracker.save(tracked := tracked.but(posted=shown, posted_run=tracked.run))
    return tracked


def _send_status(served: Served, forge: Forge, tracked: Tracked) -> None:
    tracker, commit = served.tracker, (tracked.address, tracked.head)
    status = shared_status(tracked, tracker.open())
    if status and status != tracker.sent(*commit):
        tracker.note_sent(*commit, None)  # As above: a call that fails may have taken effect.
        forge.set_status(tracked.head, status.state, mask(status.text), status.url)
        tracker.note_sent(*commit, status)


@dataclass
class _Memory:
    """Lost in a restart, after which each open request gets one look."""

    mark: Hashable = None
    looked: float = 0.0
    wait: float = 0.0
    """How long to wait, after a look that failed."""


class Loop:
    """One look at a time for each repository, so a late result cannot pass a newer one."""

    def __init__(self, store: Store, look: Callable[[Address, str], None]) -> None:
        self._store, self._tracker, self._look = store, Tracker(store), look
        self._memory: dict[str, _Memory] = defaultdict(_Memory)
        self._busy: dict[str, threading.Thread] = {}
        self._wake, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="webhooks", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def notice(self, notice: Notice) -> None:
        self._tracker.note(notice)
        self._memory[str(notice.address)].wait = 0.0
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        deadline = time.monotonic() + CLOSING_SECONDS
        self._thread.join(CLOSING_SECONDS)
        for thread in list(self._busy.values()):
            thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                self._tick()
            except Exception as error:
                _report("Webhooks wait", error)
            self._wake.wait(TICK_SECONDS)

    def _tick(self) -> None:
        # Taken before the store is read: a look that ends meanwhile would make that reading stale.
        busy = set(self._busy)
        due = self._due()
        for key in sorted(due, key=lambda key: self._memory[key].looked):
            memory, (notice, *rest) = self._memory[key], due[key]
            user, ready = notice.address.user, time.monotonic() >= memory.looked + memory.wait
            if ready and user not in busy and len(busy) < REPOSITORIES_AT_ONCE:
                busy.add(user)
                thread = threading.Thread(target=self._visit, args=(notice, *rest), daemon=True)
                self._busy[user] = thread
                thread.start()

    def _due(self) -> dict[str, tuple[Notice, Hashable, list[str]]]:
        """Each request with a delivery or a new mark: that mark, and the deliveries' keys."""
        commits: dict[str, list[Tracked]] = defaultdict(list)
        for tracked in self._tracker.open():
            commits[tracked.head].append(tracked)
        dismissals: dict[str, int] = {}
        marks: dict[str, Hashable] = {}
        due: dict[str, tuple[Notice, Hashable, list[str]]] = {}
        for sharing in commits.values():
            for tracked in sharing:
                key = str(tracked.address)
                marks[key] = self._mark(tracked, sharing, dismissals)
                if marks[key] != self._memory[key].mark:
                    due[key] = tracked, marks[key], []
        for name, notice in self._tracker.notices().items():
            key = str(notice.address)
            due[key] = notice, marks.get(key), [*(due[key][2] if key in due else ()), name]
        return due

    def _mark(
        self, tracked: Tracked, sharing: Sequence[Tracked], dismissals: dict[str, int]
    ) -> Hashable:
        """Changes with all that can change a status or a reply, and that no webhook announces."""
        review, *answers = map(self._store.run, (tracked.run, *(r.run for r in tracked.replies)))
        project = review.snapshot.project if review and review.snapshot else ""
        if project not in dismissals:
            dismissals[project] = len(self._store.entries(project, [DISMISSALS]))
        return (
            tuple(run and (run.id, run.state, run.generation) for run in (review, *answers)),
            dismissals[project],
            # So a look that changed the status is followed by one more, which sees any undoing.
            shared_status(tracked, sharing),
            None if tracked.started else time.gmtime().tm_yday,  # A new day has a new budget.
        )

    def _visit(self, notice: Notice, mark: Hashable, deliveries: Sequence[str]) -> None:
        memory = self._memory[str(notice.address)]
        try:
            self._look(notice.address, notice.site)
            for name in deliveries:
                self._tracker.settle(name)
            memory.mark, memory.wait = mark, 0.0
        except Exception as error:
            memory.mark = None
            memory.wait = min(memory.wait * 2 or TICK_SECONDS, MAX_WAIT_SECONDS)
            _report(f"{notice.address} is tried again in {memory.wait:g} s", error)
        finally:
            memory.looked = time.monotonic()
            del self._busy[notice.address.user]
            self._wake.set()


def _report(what: str, error: Exception) -> None:
    log.warning("%s: %s", what, error, exc_info=not isinstance(error, MootError))
