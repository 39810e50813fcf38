"""The index by which runs are found.

Each run has a label of two short lines, which a store searches for plain substrings. Letter case is
folded here, since neither SQLite nor Lua can do that beyond ASCII.
"""

import json
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Run

ANY = "*"
MAX_SEARCH = 200


class Label(NamedTuple):
    tags: str
    """One tag for each field that is matched whole."""
    text: str
    """What a search looks through."""

    @property
    def lines(self) -> str:
        return "\n".join(self)


@dataclass(frozen=True)
class RunFilter:
    """A run must match every field that is not empty."""

    user: str = ""
    flow: str = ""
    state: str = ""
    project: str = ""
    repository: str = ""
    branch: str = ""
    pull_request: int | None = None
    search: str = ""
    """Each of its words must occur in the run's title, id, repository or branch."""
    evaluation: str = ANY
    """Empty: only the runs that are part of no evaluation."""

    def __post_init__(self) -> None:
        if len(self.search) > MAX_SEARCH:
            raise InputError(f"A search has at most {MAX_SEARCH} characters.")

    @property
    def tags(self) -> list[str]:
        values = {
            "user": self.user,
            "flow": self.flow,
            "state": self.state,
            "project": self.project,
            "repository": folded(self.repository),
            "branch": folded(self.branch),
            "pull": "" if self.pull_request is None else str(self.pull_request),
        }
        tags = [_tag(name, value) for name, value in values.items() if value]
        return tags if self.evaluation == ANY else [*tags, _tag("evaluation", self.evaluation)]

    @property
    def words(self) -> list[str]:
        return folded(self.search).split()

    def matches(self, run: Run) -> bool:
        tags, text = label(run)
        return all(tag in tags for tag in self.tags) and all(word in text for word in self.words)


EVERY_RUN = RunFilter()


def label(run: Run) -> Label:
    own = RunFilter(
        user=run.user,
        flow=run.flow,
        state=run.state,
        project=run.snapshot.project if run.snapshot else "",
        repository=run.repository,
        branch=run.branch,
        pull_request=run.pull_request,
        evaluation=run.evaluation,
    )
    pull = "" if run.pull_request is None else f"#{run.pull_request}"
    text = f"{run.id} {run.repository} {run.branch} {pull} {run.title}"
    return Label("".join(own.tags), folded(text))


def _tag(name: str, value: str) -> str:
    """JSON escapes every tab in the value, so no value can pass for another tag."""
    return f"\t{name}={json.dumps(value)}"


def folded(text: str) -> str:
    """One printable line, the same for every letter case and way to compose an accent."""
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish has a dotted and a dotless I, which casefold() keeps apart from their capitals.
    text = text.replace("i\N{COMBINING DOT ABOVE}", "i")
    text = text.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i").replace("\0", " ")
    return " ".join(text.encode(errors="replace").decode().split())
