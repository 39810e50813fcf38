"""What a flow is started on. Each target is a value: nothing is read until a run starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from moot_orchestrator.changes.ranges import named_commits
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.flows.common.documents import Document, clean, parse_document, read_document
from moot_orchestrator.flows.common.options import Options, option

if TYPE_CHECKING:
    from moot.forges.base import Forge, Request
from moot_orchestrator.records import Run


@dataclass(frozen=True)
class Changes:
    """The working tree of the repository at `folder`, its index, or one of its commits."""

    folder: Path
    base: str | None = None
    head: str | None = None
    staged: bool = False
    title: str = ""
    text: str = ""
    """What a user's own flow is told beside the change."""
    branch: str = ""
    """Whose open findings count, where `head` is a commit and names no branch."""


@dataclass(frozen=True)
class PullRequest:
    folder: Path
    name: str
    """Its number or URL, or `auto` for that of the CI job."""
    post: bool = False


@dataclass(frozen=True)
class Delivered:
    """A pull request that a server has read already, and posts on by itself."""

    folder: Path
    """The server's own clone, which has its commits."""
    forge: "Forge"
    request: "Request"


@dataclass(frozen=True)
class Text:
    document: Document
    folder: Path | None
    """A folder of the repository that agents may read, if there is one."""
    file: Path | None = None

    @classmethod
    def of(cls, subject: str | Path, folder: Path | None) -> Self:
        """A `str` is the text itself. A `Path` is read, and the path `-` is standard input."""
        if isinstance(subject, str):
            return cls(parse_document(clean(subject, "The text")), folder)
        return cls(read_document(subject), folder, None if subject == Path("-") else subject)

    @property
    def name(self) -> str:
        """At most a path below the folder, as it is stored with the run and sent to models."""
        if self.file is None:
            return "stdin"
        parent, here = self.file.absolute().parent.resolve(), (self.folder or Path()).resolve()
        below = parent.relative_to(here) if parent.is_relative_to(here) else Path()
        return (below / self.file.name).as_posix()


@dataclass(frozen=True)
class Issue:
    url: str
    folder: Path | None


@dataclass(frozen=True)
class Reviewed:
    """The content that a stored run saw, and a text about it."""

    run: Run
    text: str
    folder: None = None


AnyTarget = Changes | PullRequest | Delivered | Text | Issue | Reviewed


class ChangeFlags(Options):
    """The flags that name a change."""

    base: str | None = option(None, "Compare with this, not the default branch.", "REF")
    head: str | None = option(None, "Review this commit, not the working tree.", "REF")
    staged: bool = option(False, "Review only what is staged.")


class ReviewFlags(ChangeFlags):
    """With those that only `moot review` has."""

    pr: int | str | None = option(None, "Review this pull or merge request.", "NUMBER|URL|auto")
    post: bool = option(False, "Leave the result on the pull request, in CI the job's own.")
    fix: bool = option(False, "Have an author mend a copy, and review that again.")

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.post and not self.pr and (self.base or self.head or self.staged):
            raise ValueError("--post needs --pr, to say which pull request gets the review")
        if self.pr is not None and (self.base or self.head or self.staged):
            raise ValueError("--pr says what to review: leave out --base, --head and --staged")
        return self

    def target(self, folder: Path, commits: str = "") -> Changes | PullRequest:
        """`commits` is one commit or a range, as git writes them."""
        if commits:
            for name in ("base", "head", "staged", "pr", "post"):
                if getattr(self, name) not in (None, False):
                    raise ConfigError(f"{commits} says what to review: leave out --{name}.")
            named = named_commits(folder, commits)
            return Changes(folder, named.base, named.head, title=f"Review of {named.words}")
        if self.pr is None and not self.post:
            return Changes(folder, self.base, self.head, self.staged)
        return PullRequest(folder, "auto" if self.pr is None else str(self.pr), self.post)


class RepoFlags(Options):
    no_repo: bool = option(False, "Leave out the repository that this is run in.")
