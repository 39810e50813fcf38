"""Which repository a project is, and which trees are its own. A server grants access by these."""

from moot_orchestrator.changes.repository import project_id
from moot_orchestrator.errors import NotFound
from moot_orchestrator.records import Record, Snapshot
from moot_orchestrator.store.base import Store

TABLE, FETCHED, TREES, IDS = "projects", "fetched", "trees", "forge-ids"
_ADOPTED = "*"


class Project(Record):
    repository: str
    """Such as `acme/shop`."""
    remote: str = ""
    """That name behind its host. It is empty where only runs of an earlier release tell of it."""


class Projects:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, project: str) -> Project | None:
        text = self._store.get(TABLE, project) if project.isalnum() else None
        return Project.model_validate_json(text) if text else None

    def named(self) -> list[str]:
        return [project for project in self._store.items(TABLE) if project != _ADOPTED]

    def newly_named(self, project: str, remote: str) -> Project | None:
        """A client's word is safe here, since a project's id is the hash of its remote."""
        if remote and project_id(remote) == project and not self.get(project):
            return Project(repository=remote.partition("/")[2], remote=remote)
        return None

    def name(self, project: str, remote: str) -> None:
        if named := self.newly_named(project, remote):
            self._store.put(TABLE, project, named.model_dump_json())

    def fetches(self, forge: str, project: str, known: Project) -> None:
        """Record that a server reads this repository from that forge, with rights of its own."""
        if self.fetched_from(known.repository) != forge:
            self._store.put(FETCHED, known.repository.lower(), forge)
        if self.get(project) != known:
            self._store.put(TABLE, project, known.model_dump_json())

    def fetched_from(self, repository: str) -> str:
        """The name of the forge's table; empty if no server has fetched it."""
        return (repository and self._store.get(FETCHED, repository.lower())) or ""

    def is_same(self, name: str, given_id: int) -> bool:
        """Whether this `FORGE:REPOSITORY` or `FORGE:LOGIN` has the id with which it was first met.

        A name that is given up can be taken by anyone, who must not inherit what was stored for it.
        """
        if (first := self._store.get(IDS, name.lower())) is None:
            self._store.put(IDS, name.lower(), first := str(given_id))
        return first == str(given_id)

    def forget_id(self, name: str) -> None:
        if self._store.get(IDS, name.lower()) is None:
            raise NotFound(f"Nothing is known as {name!r}. Write it as FORGE:OWNER/NAME.")
        self._store.remove(IDS, name.lower())

    def owners(self, tree: str) -> list[str]:
        return (self._store.get(TREES, tree) or "").split()

    def own(self, snapshot: Snapshot) -> None:
        """Only for content that was really shown, as a tree's id alone must not open it."""

        def joined(stored: str | None, now: float) -> tuple[str, None]:
            return " ".join(sorted({*(stored or "").split(), snapshot.project})), None

        for tree in (snapshot.tree, snapshot.base_tree):
            self._store.change(TREES, tree, joined)

    def adopt_earlier_runs(self) -> None:
        """Once for a store: an earlier release kept no record of what its server fetched."""
        if self._store.get(TABLE, _ADOPTED):
            return
        for run in self._store.runs():
            forge, _, repository = run.user.partition(":")
            if run.snapshot:
                self.own(run.snapshot)
            if "/" in repository and run.snapshot:
                known = self.get(run.snapshot.project) or Project(repository=repository)
                self.fetches(forge, run.snapshot.project, known.but(repository=repository))
        self._store.put(TABLE, _ADOPTED, "adopted")
