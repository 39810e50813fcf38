"""Which lenses look at a part of a change, and how hard."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, get_args

from moot_orchestrator.changes import locks
from moot_orchestrator.changes.kinds import is_docs, is_lock
from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.config import personas
from moot_orchestrator.records import Effort, Seat

EFFORTS: tuple[Effort, ...] = get_args(Effort)


class ChangeFacts:
    """What sizing looks at: paths, and added and removed lines."""

    def __init__(self, files: Sequence[FileChange]) -> None:
        self.files = files
        self.paths = [path for file in files for path in (file.path, file.old_path) if path]
        # Any bump is long, and full of words such as sha512, so neither says anything about it.
        self._locks = [file for file in files if _is_lock(file)]
        self._written = [file for file in files if not _is_lock(file)]
        self.added = sum(file.added for file in self._written)
        self.code = [
            file
            for file in self._written
            if not all(is_docs(path) for path in (file.path, file.old_path or file.path))
        ]
        self.new_module = any(file.kind == "added" for file in self.code)

    @cached_property
    def text(self) -> str:
        lines = (line for file in self._written for hunk in file.hunks for line in hunk.lines)
        return "\n".join(line[1:] for line in lines if line[0] != " ")

    @cached_property
    def security(self) -> str:
        rows = (row for file in self._locks for row in file.rows("+"))
        if any(row.text.startswith(locks.WARNING) for row in rows):
            return "a lock file's new source or changed hash"
        return self._signal("pentester")

    @cached_property
    def state(self) -> str:
        return self._signal("state")

    def _signal(self, lens: str) -> str:
        paths = (path for path in self.paths if not is_lock(path))
        return personas.signal(lens, "\n".join([*paths, self.text]))

    @property
    def effort(self) -> Effort:
        if self.security or self.added >= 300:
            return "xhigh"
        return "high" if self.added >= 150 else "medium" if self.added >= 50 else "low"


def _is_lock(file: FileChange) -> bool:
    return is_lock(file.path) and is_lock(file.old_path or file.path)


class Lens(NamedTuple):
    name: str
    when: str
    sits: Callable[[ChangeFacts], object]


LENSES = (
    Lens("auditor", "every change", lambda f: True),
    Lens("executor", "changed code", lambda f: f.code),
    Lens("architect", "changed code", lambda f: f.code),
    Lens(
        "state",
        "3 or more files, or work on files, locks or stored state",
        lambda f: len(f.files) >= 3 or f.state,
    ),
    Lens("cartographer", "5 or more files", lambda f: len(f.files) >= 5),
    Lens("pentester", "a security signal", lambda f: f.security),
    Lens(
        "simplifier",
        "150 or more added lines, or a new module",
        lambda f: f.added >= 150 or f.new_module,
    ),
)
_BY_NAME = {lens.name: lens for lens in LENSES}


class SeatDecision(NamedTuple):
    seat: Seat
    sits: bool
    why: str


def size(panel: Sequence[Seat], files: Sequence[FileChange], by_lenses: bool) -> list[SeatDecision]:
    """Decide which seats sit. With `by_lenses` LENSES decides, as the user chose no seats."""
    facts = ChangeFacts(files)
    decisions = [_decide(seat, facts, by_lenses) for seat in panel]
    sitting = [seat for seat, sits, _ in decisions if sits and seat.agent.kind != "analyser"]
    lower = EFFORTS[max(EFFORTS.index(facts.effort) - 1, 0)]
    efforts = {seat.name: lower for seat in sitting} | dict.fromkeys(deepest(sitting), facts.effort)
    return [
        SeatDecision(seat.but(effort=seat.effort or efforts.get(seat.name)), sits, why)
        for seat, sits, why in decisions
    ]


def deepest(sitting: Sequence[Seat]) -> list[str]:
    """The names of the seats that get the highest effort: the Pentester, else the last seat."""
    pentesters = [seat for seat in sitting if seat.lens == "pentester"]
    return [seat.name for seat in pentesters or sitting[-1:]]


def _decide(seat: Seat, facts: ChangeFacts, by_lenses: bool) -> SeatDecision:
    lens = _BY_NAME.get(seat.name.lower()) if by_lenses else None
    if lens is None:
        why = personas.reason_to_sit(seat, facts.paths, facts.text if seat.when == "auto" else "")
        sits, why = bool(why), why or "the change does not touch its field"
    elif lens.name != "auditor" and not facts.code and not facts.security:
        what = "docs or lock files" if any(map(_is_lock, facts.files)) else "docs"
        sits, why = False, f"only {what} changed"
    else:
        found = lens.sits(facts)
        sits = bool(found)
        why = f"sits for {lens.when}" if sits else f"sits only for {lens.when}"
        why += f" ({found!r})" if sits and isinstance(found, str) else ""
    if sits and not any(seat.agent.reads(file.path) for file in facts.files):
        return SeatDecision(seat, False, f"it reads only {', '.join(seat.agent.suffixes)} files")
    return SeatDecision(seat, sits, why)
