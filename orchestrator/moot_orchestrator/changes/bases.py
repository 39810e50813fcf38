"""Which commit a change is compared with.

A base that is too old costs money. One that is too new leaves commits unread under a green
verdict, so a doubtful branch is never taken for the default.
"""

import re
import shlex
from contextlib import suppress
from typing import NamedTuple

from moot_orchestrator.changes.git import EMPTY_TREE
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.errors import InputError

_DEFAULTS = ("main", "master")
_USUAL_DEFAULTS = (*_DEFAULTS, "trunk", "develop")
_REF_ROW = "%(refname) %(objectname) %(symref) %(if)%(HEAD)%(then)current%(else)other%(end)"
_OR_NAME_IT = "Or name the base with --base; `--base HEAD` reviews only what is not committed."


class CommitRange(NamedTuple):
    """The commits of a change. Both are empty in a repository that has none."""

    tip: str
    start: str
    branch: str
    notes: tuple[str, ...] = ()
    whole: bool = False
    """Whether it reaches back to the default branch, and so holds all of its own branch."""


class _Ref(NamedTuple):
    name: str
    commit: str


def find_range(
    repository: Repository, base: str | None, head: str | None, staged: bool
) -> CommitRange:
    """A `base` of EMPTY_TREE stands for nothing, which is what a first commit is compared with."""
    finder = _BaseFinder(repository, head)
    if base == EMPTY_TREE:
        start = ""
    elif base:
        start = finder.start_at(finder.named_base(base))
    elif staged or not finder.tip:
        start = finder.tip
    else:
        start = finder.usual_start()
    whole = not (base or staged or finder.stacked)
    return CommitRange(finder.tip, start, finder.branch, tuple(finder.notes), whole)


def find_target(repository: Repository, base: str | None, head: str | None) -> tuple[str, str]:
    """The name and the tip of the branch that the work is meant for. The tip may be empty.

    It holds no commit of the change, which starts at the merge base with it.
    """
    if base == EMPTY_TREE:
        return "nothing", ""
    finder = _BaseFinder(repository, head)
    if base:
        return finder.named_base(base)
    if finder.tip:
        # Only a plan or the index gets this far without a base, and HEAD is no part of either.
        with suppress(InputError):
            start = finder.usual_start()
            return finder.target or ("the base", start)
    return "HEAD", finder.tip


def default_tip(repository: Repository, head: str | None) -> tuple[str, str]:
    """The work's last commit, and the tip of the default branch. Each is empty if there is none."""
    finder = _BaseFinder(repository, head)
    with suppress(InputError):
        start = finder.tip and finder.default_start()
        return finder.tip, finder.target.commit if finder.target else start
    return finder.tip, ""


def is_merged(repository: Repository, commit: str) -> bool:
    """Whether the default branch is known, and holds this commit."""
    finder = _BaseFinder(repository, None)
    with suppress(InputError):
        finder.default_start()
    return finder.target is not None and not repository.count(f"{finder.target.commit}..{commit}")


class _BaseFinder:
    def __init__(self, repository: Repository, head: str | None) -> None:
        self.repository, self.git = repository, repository.git
        self.notes: list[str] = []
        self.target: _Ref | None = None
        """The branch that the work is meant for, once one is chosen."""
        self.stacked = False
        if head:
            head, self.tip = _named(repository, "--head", head)
            merging = ""
        else:
            self.tip, merging = repository.resolve("HEAD^{commit}", "MERGE_HEAD^{commit}")
        # In the middle of a merge, what it brings in is not part of the change.
        self.parents = [self.tip, merging] if merging else [self.tip]
        self.branch = branch_named(repository, head) if head else ""
        self.commits: dict[str, str] = {}
        self.targets: dict[str, str] = {}
        rows = self.git.text("for-each-ref", f"--format={_REF_ROW}", "refs/heads", "refs/remotes")
        for row in filter(None, rows.split("\n")):
            ref, commit, target, current = row.split(" ", 3)
            self.commits[ref], self.targets[ref] = commit, target
            if current == "current" and not head:
                self.branch = ref.removeprefix("refs/heads/")

    def named_base(self, name: str) -> _Ref:
        """A branch that is behind its remote one stands for that, if the work started there."""
        local = _named(self.repository, "--base (or MOOT_DIFF_BASE)", name)
        remote = f"{self.repository.settings.get(f'branch.{name}.remote', 'origin')}/{name}"
        commit = self.commits.get(f"refs/remotes/{remote}")
        if not (self.tip and commit and self.commits.get(f"refs/heads/{name}") == local.commit):
            return local
        old, new = self._merge_base(local), self._merge_base(_Ref(remote, commit))
        if not (old and new) or old == new or self.repository.count(f"{new}..{old}"):
            return local
        behind = f"{name} lacks {self.repository.count(f'{old}..{new}'):,} commit(s) of {remote}"
        # They may be this very change, pushed there already.
        if self._may_own(f"{old}..{new}", new):
            self.notes.append(f"{behind}, which are reviewed too. To omit them: --base {remote}.")
            return local
        self.notes.append(f"{behind}, which were not reviewed. To include them: --base {old[:12]}.")
        return _Ref(remote, commit)

    def _may_own(self, commits: str, last: str) -> bool:
        """Whether any of these commits may be this branch's own work."""
        if f"refs/heads/{self.branch}" not in self.commits:
            return last == self.tip
        made = self._made_here()
        # A branch that was only checked out here has no log of its work.
        return not made.isdisjoint(self.git.text("rev-list", commits).split()) or (
            last == self.tip and self._tracks_own_copy()
        )

    def _tracks_own_copy(self) -> bool:
        return (
            self.repository.settings.get(f"branch.{self.branch}.merge")
            == f"refs/heads/{self.branch}"
        )

    def start_at(self, base: _Ref) -> str:
        if not self.tip:
            return base.commit
        if start := self._merge_base(base):
            if start != base.commit:
                self.notes.append(f"Compared with {start[:12]}, the merge base with {base.name}.")
            return start
        self._refuse_if_shallow(base)
        self.notes.append(
            f"The change shares no history with {base.name}, so the two were compared directly."
        )
        return base.commit

    def usual_start(self) -> str:
        """Where the change left the branch that it is stacked on, else the default branch."""
        start = self.default_start()
        local, tracked = self._tracked()
        if tracked is None:
            return start
        # A tracked branch may be this one's own copy, pushed or checked out under another name.
        # So only what a second local branch holds as well is taken for somebody else's work.
        holders = [ref for ref in (local, tracked) if ref]
        starts = {ref: found for ref in holders if (found := self._merge_base(ref))}
        if len(starts) < len(set(holders)):
            return start
        lower = next((ref for ref in starts if self._in_all(starts[ref], holders)), None)
        if lower is None or starts[lower] == start or not self._in_all(start, holders):
            return start
        if local is None or (tracked != local and starts[lower] in self._made_here()):
            self.notes.append(
                f"{self.branch} tracks {tracked.name}, which may be its own copy, so those commits "
                f"are reviewed too. If it is stacked on that branch, give --base {tracked.name}."
            )
            return start
        below = self.repository.count(f"{start}..{starts[lower]}")
        default = self.target.name if self.target else start[:12]
        self.target, self.stacked = lower, True
        self.notes = [
            f"{self.branch} tracks {tracked.name}, so the {below:,} commit(s) that it shares with "
            f"{lower.name} were not reviewed. To include them, give --base {default}."
        ]
        return starts[lower]

    def _tracked(self) -> tuple[_Ref | None, _Ref | None]:
        """The local branch with the name of the tracked one, and that one itself.

        Neither is given for a default branch, or for one with this branch's own name.
        """
        settings = self.repository.settings
        remote = settings.get(f"branch.{self.branch}.remote", "")
        name = settings.get(f"branch.{self.branch}.merge", "").removeprefix("refs/heads/")
        default = self.target.name if self.target else ""
        if name in (self.branch, *_DEFAULTS, default, default.partition("/")[2]):
            return None, None
        commit = self.commits.get(f"refs/heads/{name}")
        local = _Ref(name, commit) if commit else None
        if remote == ".":
            return local, local
        commit = self.commits.get(f"refs/remotes/{remote}/{name}")
        return local, _Ref(f"{remote}/{name}", commit) if commit else None

    def _made_here(self) -> set[str]:
        """The commits that, by the reflog, this branch made and did not just move to."""
        log = self.git.text("rev-list", "-g", "--format=%H %gs", f"refs/heads/{self.branch}", "--")
        moves = re.findall(r"(?m)^([0-9a-f]{40,}) (.*)", log)
        moved = "(?i)^(branch|reset):|fast-forward$"
        return {commit for commit, move in moves if not re.search(moved, move)}

    def _in_all(self, commit: str, refs: list[_Ref]) -> bool:
        return not any(self.repository.count(f"{ref.commit}..{commit}") for ref in refs)

    def default_start(self) -> str:
        candidates, why = self._remote_candidates()
        candidates = candidates or self._local_candidates()
        if not candidates:
            return self._start_without_default()
        starts = {ref: start for ref in candidates if (start := self._merge_base(ref))}
        if not starts:
            self._refuse_if_shallow(candidates[0])
            raise InputError(
                f"The change shares no history with {candidates[0].name}. "
                "Name its base with --base."
            )
        chosen = next(iter(starts))
        if len(set(starts.values())) > 1:
            chosen = min(
                starts, key=lambda ref: self.repository.count(f"{starts[ref]}..{self.tip}")
            )
            others = (ref.name for ref in starts if starts[ref] != starts[chosen])
            why = f"it is nearer than {' and '.join(others)}"
        self.target, start = chosen, starts[chosen]
        if why:
            self.notes.append(
                f"Compared with {start[:12]}, the merge base with {chosen.name}, because {why}. "
                "Name another base with --base."
            )
        if start == self.tip and (self.repository.shallow or not self.branch):
            self.notes.append(
                f"No commit was reviewed, since {chosen.name} already holds {start[:12]}. "
                "To review commits, name the one before them with --base."
            )
        return start

    def _remote_candidates(self) -> tuple[list[_Ref], str]:
        """The default branches that may be the base, and the reason if it is not obvious."""
        remotes, settings = self.repository.remotes, self.repository.settings
        remote = settings.get(f"branch.{self.branch}.remote", "")
        tracked = settings.get(f"branch.{self.branch}.merge", "").removeprefix("refs/heads/")
        default = self._default_of(remote) if remote in remotes and remote != "origin" else None
        if default and default.name == f"{remote}/{tracked}":
            # Origin is then a fork, whose default branch may hold the user's own commits.
            return [default], f"{self.branch} tracks it"
        # Any other remote may be a place that this very branch is pushed to, to deploy it.
        known = [name for name in ("origin", "upstream") if name in remotes]
        found = [ref for name in known or remotes[:1] if (ref := self._default_of(name))]
        if not found or found[0].name in {f"origin/{name}" for name in _USUAL_DEFAULTS}:
            return found, ""
        return found, "it is that remote's default branch"

    def _default_of(self, remote: str) -> _Ref | None:
        prefix = f"refs/remotes/{remote}/"
        head = self.targets.get(f"{prefix}HEAD", "").removeprefix(prefix)
        # In a clone of a working copy, HEAD is whatever branch was checked out there.
        own = self.branch in (head, f"{remote}/{head}") or (
            not self.branch and self.commits.get(prefix + head) == self.tip
        )
        if head in _USUAL_DEFAULTS:
            names = [head]
        elif not self.repository.fetches_all(remote):
            names = [*_DEFAULTS]
        elif own:
            names = [*_USUAL_DEFAULTS, head]
        else:
            names = [head or "HEAD", *_DEFAULTS]
        name = next((name for name in names if prefix + name in self.commits), None)
        return _Ref(f"{remote}/{name}", self.commits[prefix + name]) if name else None

    def _local_candidates(self) -> list[_Ref]:
        name = next((name for name in _DEFAULTS if f"refs/heads/{name}" in self.commits), None)
        # `git init`, then `git pull origin feature`, leaves that branch under the default's name.
        fetched = self.repository.shallow or any(
            ref.startswith("refs/remotes/") for ref in self.commits
        )
        if not name or (fetched and name == self.branch):
            return []
        return [_Ref(name, self.commits[f"refs/heads/{name}"])]

    def _start_without_default(self) -> str:
        if self.repository.remotes or self.repository.shallow:
            raise InputError(
                "This clone lacks the default branch, so Moot cannot tell which commits to review. "
                f"{fetch_advice(self.repository, head=True)} {_OR_NAME_IT}"
            )
        # The base is one of the branches, and their common ancestor is no newer than it.
        tips = dict.fromkeys([self.tip, *self.commits.values()])
        start = self.git.text("merge-base", "--octopus", *tips, ok=(0, 1))
        if not start:
            raise InputError(
                "No default branch was found, and the branches share no history. "
                "Name the base with --base; `--base HEAD` reviews only what is not committed."
            )
        if start == self.tip:
            count = self.repository.count(start)
            outcome = f"none of the {count:,} commit(s) up to {start[:12]} was read"
        else:
            outcome = f"the change was compared with {start[:12]}, which every branch holds"
        self.notes.append(f"No default branch was found, so {outcome}. Name the base with --base.")
        return start

    def _merge_base(self, other: _Ref) -> str:
        if other.commit == self.tip:
            return self.tip
        return self.git.text("merge-base", other.commit, *self.parents, ok=(0, 1))

    def _refuse_if_shallow(self, base: _Ref) -> None:
        if self.repository.shallow:
            raise InputError(
                f"This shallow clone does not reach back to where the change left {base.name}. "
                f"{fetch_advice(self.repository)}"
            )


def commit_named(repository: Repository, name: str) -> _Ref | None:
    names = [name]
    # A fetch makes no local branch, so `main` stands for `origin/main`, as in `git switch`.
    if re.fullmatch(r"[\w./-]+", name) and name != "HEAD":
        names += [f"{remote}/{name}" for remote in repository.remotes[:1]]
    commits = repository.resolve(*(f"{each}^{{commit}}" for each in names))
    return next((found for found in map(_Ref, names, commits) if found.commit), None)


def _named(repository: Repository, flag: str, name: str) -> _Ref:
    if found := commit_named(repository, name):
        return found
    advice = fetch_advice(repository, name) if repository.remotes or repository.shallow else ""
    raise InputError(f"{flag} {name!r} is no commit here. Check its name. {advice}".strip())


def branch_named(repository: Repository, head: str) -> str:
    if head.startswith("-"):
        return ""
    name = repository.git.text(
        "rev-parse", "--quiet", "--verify", "--symbolic-full-name", head, ok=(0, 1)
    )
    return name.split("/", 2)[-1] if name.startswith("refs/") else ""


def fetch_advice(repository: Repository, wanted: str = "", *, head: bool = False) -> str:
    """The commands that fetch all history and, with `head`, find the default branch."""
    named = [remote for remote in repository.remotes if wanted.startswith(f"{remote}/")]
    remote = next(iter(named or repository.remotes), "origin")
    steps = []
    if not repository.remotes:
        steps.append(["remote", "add", remote, "URL"])
    elif not repository.fetches_all(remote):
        # A single-branch clone fetches no other branch, however deep it is made.
        steps.append(["remote", "set-branches", remote, "*"])
    steps.append(["fetch", "--unshallow", remote] if repository.shallow else ["fetch", remote])
    if head:
        steps.append(["remote", "set-head", remote, "--auto"])
    command = " && ".join(shlex.join(["git", *step]) for step in steps)
    in_ci = " In actions/checkout, set `fetch-depth: 0`." if repository.shallow else ""
    return f"To fetch what is missing, run `{command}`.{in_ci}"
