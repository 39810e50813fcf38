"""The commits that last touched the lines which a change removes."""

import re
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from moot_orchestrator.changes.git import Git, GitError, lines, object_id
from moot_orchestrator.changes.records import Blame, FileChange, Origin
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.changes.vault import Vault

MAX_FILES = 100
MAX_RANGES = 200
COMMITS_PER_FILE = 5
MESSAGE_CHARS = 1500
SECONDS = 5.0
"""For all files together. Blaming one file of a long history can take minutes."""
PROCESSES = 4

_ENTRY = re.compile(rb"^([0-9a-f]{40}) \d+ \d+ (\d+)$", re.MULTILINE)


def blame(vault: Vault, cwd: Path, base: str, files: Sequence[FileChange]) -> Blame:
    """Files that lose most lines come first. What cannot be found in time is left out."""
    # A notebook's hunks count the lines of its cells, not those of the file.
    losing = [f for f in files if f.removed and f.hunks and not f.path.endswith(".ipynb")]
    if not (base and losing):
        return Blame()
    chosen = sorted(losing, key=lambda file: -file.removed)[:MAX_FILES]
    repository = Repository(cwd)
    ends = repository.shallow_ends()
    deadline = time.monotonic() + SECONDS
    with vault.workspace() as private, ThreadPoolExecutor(PROCESSES) as pool:
        # In a workspace, no text conversion, mail map or list of ignored commits is configured.
        git = private.borrowing(repository.objects)
        if ends:
            (git.cwd / "shallow").write_bytes(lines(ends))
        counted = pool.map(lambda file: _commits(git, object_id(base), file, deadline), chosen)
        paths: dict[str, list[str]] = defaultdict(list)
        traced = 0
        for file, commits in zip(chosen, counted, strict=True):
            # The commit at which a shallow clone ends seems to have written all that is older.
            if commits and ends.isdisjoint(commits):
                traced += 1
            known = [commit for commit, _ in commits.most_common() if commit not in ends]
            for commit in known[:COMMITS_PER_FILE]:
                paths[commit].append(file.path)
        messages = _messages(git, list(paths))
    origins = tuple(
        Origin(commit=commit, message=message, paths=tuple(paths[commit]))
        for commit, message in messages.items()
    )
    if traced == len(losing):
        return Blame(origins=origins)
    why = f"Moot stops after {MAX_FILES} files or {SECONDS:g} seconds, and never fetches."
    if ends:
        why = "This clone is shallow; `git fetch --unshallow` gets the rest."
    note = f"Seats got the removed lines' history for {traced:,} of {len(losing):,} files. {why}"
    return Blame(origins=origins, notes=(note,))


def _commits(git: Git, base: str, file: FileChange, deadline: float) -> Counter[str]:
    """How many of the file's removed lines each commit wrote. Empty if git cannot tell in time."""
    counts: Counter[str] = Counter()
    ranges = [f"-L{first},{last}" for first, last in _removed(file)[:MAX_RANGES]]
    if not ranges or (seconds := deadline - time.monotonic()) <= 0:
        return counts
    arguments = ("--incremental", "--no-textconv", *ranges, base, "--", file.old_path or file.path)
    with git.start(
        "blame",
        *arguments,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            return counts
    if process.returncode == 0:
        for commit, count in _ENTRY.findall(output):
            counts[commit.decode()] += int(count)
    return counts


def _removed(file: FileChange) -> list[tuple[int, int]]:
    """The first and last of each run of removed lines, as the base numbers them."""
    ranges: list[tuple[int, int]] = []
    for number in filter(None, (row.old for row in file.rows("-"))):
        joins = ranges and ranges[-1][1] == number - 1
        ranges.append((ranges.pop()[0] if joins else number, number))
    return ranges


def _messages(git: Git, commits: Sequence[str]) -> dict[str, str]:
    messages = {}
    with suppress(GitError):
        log = git.text(
            *("rev-list", "--no-walk=unsorted", "--stdin", "--encoding=UTF-8"),
            "--format=%x00%H %B%x00",
            feed=lines(commits),
        )
        for row in log.split("\0")[1::2]:
            commit, _, message = row.strip().partition(" ")
            cut = len(message) > MESSAGE_CHARS
            messages[commit] = f"{message[:MESSAGE_CHARS]} [...]" if cut else message
    return messages
