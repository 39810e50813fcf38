"""Who may see what. Every route, page, stream, list and metric gets its answer from here."""

import functools
import json
from collections.abc import Callable, Hashable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from moot.clients import escapes, wire
from moot.clients.base import Exchange, Submission
from moot.clients.direct import DirectClient
from moot.clients.escapes import Escapes
from moot.clients.projects import Project, Projects
from moot.forges.base import Level
from moot_orchestrator.engine.ledger_access import entries_named
from moot_orchestrator.engine.receipts import Receipt
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.engine.status import Status
from moot_orchestrator.findings.ledger import Entry, by_finding
from moot_orchestrator.records import Budget, Event, Role, Run
from moot_orchestrator.results import Dismissal, Finding

NOT_COVERED = (
    "Your token does not cover this repository. Sign in with `moot login`, or ask for a token that "
    "names it: `moot token create NAME --repository OWNER/NAME`. The name is that of your remote "
    "`origin`."
)
NOT_YOURS = (
    "Your sign-in does not cover this repository. Your remote `origin` must be one that the server "
    "lists, and the forge must let you read it, or write to it if it is public."
)
Ask = Callable[[Project, str], Level]
"""What the forge lets a person do in a repository, given the forge that it was fetched from."""


class Access:
    """One request's view of the store. It remembers its answers, so it must not outlive that."""

    def __init__(self, projects: Projects, member: wire.Member, ask: Ask | None = None) -> None:
        self._projects, self._member, self._ask = projects, member, ask
        self.level = functools.cache(self._level)

    @property
    def key(self) -> Hashable:
        """Equal for callers who see the same."""
        member = self._member
        return member.admin or (member.name if member.forge or member.repositories else "")

    def reads(self, project: str, repository: str) -> bool:
        return self.level(project, repository) >= Level.READ

    def sees(self, run: Run) -> bool:
        project = run.snapshot.project if run.snapshot else ""
        if not (project or run.repository) and run.user == self._member.name:
            return True
        # Anyone's run may hold work that was never pushed, so the public sees only the gate's.
        gates = run.user.partition(":")[2] == run.repository.lower() != ""
        return self.level(project, run.repository) >= (Level.PUBLIC if gates else Level.READ)

    def opens(self, project: str) -> bool:
        """Whether its ledger, results and snapshots are the caller's to use.

        That takes a name which Moot has checked, unless the caller may read whatever has none.
        """
        return self.reads(project, "")

    def covers(self, known: Project) -> bool:
        return self._member.admin or self._of(known) >= Level.READ

    def _level(self, project: str, repository: str) -> Level:
        """A run's `repository` is its submitter's word: with a known project it opens nothing."""
        if self._member.admin:
            return Level.ADMIN
        named, known = Project(repository=repository), self._projects.get(project)
        level = self._of(known or named)
        if (
            known
            and repository.lower() != known.repository
            and self._projects.fetched_from(repository)
        ):
            return min(level, self._of(named))
        return level

    def _of(self, known: Project) -> Level:
        forge, globs = self._projects.fetched_from(known.repository), self._member.repositories
        if self._ask:
            return self._ask(known, forge)
        name = known.repository.lower()
        covered = name and any(fnmatchcase(name, glob.lower()) for glob in globs)
        return Level.READ if covered or not (globs or forge) else Level.NONE


class GuardedClient(DirectClient):
    """The only client that a route is given. To it, a run that it may not see does not exist."""

    def __init__(self, runner: Runner, member: wire.Member, access: Access) -> None:
        super().__init__(runner, member.name, role="admin" if member.admin else "read")
        self._member, self._access, self.projects = member, access, Projects(runner.store)

    def sees(self, run: Run) -> bool:
        return self._access.sees(run)

    def require(self, project: str, remote: str = "") -> None:
        """`remote` tells which repository it is, the first time."""
        if (named := self.projects.newly_named(project, remote)) and self._access.covers(named):
            self.projects.name(project, remote)
        if not self._access.opens(project):
            raise self._refusal()

    def input(self, run_id: str) -> str:
        return super().input(self.stored(run_id).id)

    def exchanges(self, run_id: str) -> Iterator[Exchange]:
        return super().exchanges(self.stored(run_id).id)

    def events(self, run_id: str, after: str = "", wait: float = 0) -> list[Event]:
        return super().events(self.stored(run_id).id, after, wait)

    def status(self) -> Status:
        status = super().status()
        shown = functools.cache(lambda run_id: (run := self._store.run(run_id)) and self.sees(run))
        workers = (w.but(steps=tuple(s for s in w.steps if shown(s.run))) for w in status.workers)
        return status.but(workers=tuple(workers))

    def submit(self, submission: Submission, run_id: str = "") -> Run:
        if snapshot := submission.snapshot:
            self.require(snapshot.project, submission.remote)
        else:
            self._require_any()
        if not self.sees(submission.as_run(self.user)):
            raise self._refusal()
        return super().submit(submission.but(input=self._confined(submission)), run_id)

    def resume(self, name: str, budget: Budget | None = None) -> Run:
        self._require_any()
        return super().resume(name, budget)

    def answer(self, name: str, text: str, pause: str = "") -> Run:
        self._require_any()
        return super().answer(name, text, pause)

    def left_open(self, project: str, branch: str) -> list[Finding]:
        self.require(project)
        return super().left_open(project, branch)

    def story(self, run: Run, finding_id: str) -> list[tuple[Entry, Run | None]]:
        """A finding's entries, each with its run unless that was pruned, or is a client's word."""
        if run.snapshot is None or run.evaluation:
            return []
        project, run_of = run.snapshot.project, functools.cache(self._store.run)
        found = entries_named(functools.partial(self._store.entries, project), finding_id)
        entries = (entry for own in by_finding(found).values() for entry in own)
        story = ((entry, None if entry.noted else run_of(entry.run)) for entry in entries)
        return [
            (entry, source)
            for entry, source in story
            if (self.sees(source) if source else self._access.opens(project))
        ]

    def dismissals(self, project: str) -> list[Dismissal]:
        self.require(project)
        return super().dismissals(project)

    def receipts(self, project: str) -> list[Receipt]:
        self.require(project)
        return [receipt for receipt in super().receipts(project) if self.sees(receipt.run)]

    def keep_escapes(self, project: str, found: Escapes) -> Escapes:
        self.require(project)
        if not self._access.reads(project, found.repository):
            raise self._refusal()
        known = self.projects.get(project)
        return super().keep_escapes(project, found.but(repository=(known or found).repository))

    def all_escapes(self) -> list[Escapes]:
        stored = self._store.items(escapes.TABLE)
        found = {key: Escapes.model_validate_json(stored[key]) for key in stored}
        opened = filter(self._access.opens, found)
        shown = (found[key] for key in opened if self._access.reads(key, found[key].repository))
        return sorted(shown, key=lambda each: each.repository)

    def dismiss(self, name: str, finding_id: str, reason: str | None) -> Finding:
        run = self.stored(name)
        project = run.snapshot.project if run.snapshot else ""
        self.require(project)
        if (account := self._member.account) is None:
            return super().dismiss(run.id, finding_id, reason)
        # A person acts as their account, and so by the rules for a comment.
        if (level := self._access.level(project, "")) < Level.WRITE:
            raise wire.Forbidden("That takes someone who may write to the repository.")
        role: Role = "admin" if level == Level.ADMIN else "write"
        return self.dismiss_as(account, role, run.id, finding_id, reason)

    def _require_any(self) -> None:
        """Anyone can have an account on a forge, and a run costs money."""
        if self._member.forge and not any(map(self._access.opens, self.projects.named())):
            raise wire.Forbidden("That takes access to one of this server's repositories.")

    def _refusal(self) -> wire.Forbidden:
        return wire.Forbidden(NOT_YOURS if self._member.forge else NOT_COVERED)

    def _confined(self, submission: Submission) -> str:
        """A flow's input can name further trees and projects, which its run would then read."""
        document, own = (
            json.loads(submission.input),
            submission.snapshot and submission.snapshot.project,
        )
        trees, dropped = set(), False
        for node in _objects(document):
            trees |= {
                value for value in map(node.get, ("tree", "base_tree")) if isinstance(value, str)
            }
            if isinstance(former := node.get("former_projects"), list):
                node["former_projects"] = [p for p in former if self._may_adopt(str(p))]
                dropped |= node["former_projects"] != former
        for owners in filter(None, map(self.projects.owners, trees)):
            if own not in owners and not any(map(self._access.opens, owners)):
                raise self._refusal()
        return json.dumps(document) if dropped else submission.input

    def _may_adopt(self, project: str) -> bool:
        """A run takes over only its user's findings, so a project without a name is harmless."""
        return self._access.opens(project) or not self.projects.get(project)


def _objects(document: Any) -> Iterator[dict[str, Any]]:
    waiting = [document]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
