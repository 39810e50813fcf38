"""The file of cases, which `moot eval mine` writes and people edit."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints, ValidationError, field_validator

from moot_orchestrator.config.checks import nearest
from moot_orchestrator.config.sections import AnyCase, Section
from moot_orchestrator.errors import InputError, MootError
from moot_orchestrator.flows.common.documents import read_text
from moot_orchestrator.records import digest

MAX_BYTES = 20_000_000


def _commit(given: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}", given):
        raise ValueError("give the commit's full id, as `git rev-parse` prints it")
    return given


Commit = Annotated[str, AnyCase, AfterValidator(_commit)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class FailingTest(Section):
    """The evidence for a proved defect. It is for people: no seat and no judge sees it."""

    files: tuple[str, ...]
    """As the fix has them. They were laid over the case's `head` and `base`."""
    command: str
    output: str
    """Of its failure on `head`."""


class Defect(Section):
    file: str = ""
    """The path at the case's `head`. Empty if it is not known."""
    line: int = Field(default=0, ge=0)
    """As `head` numbers the file's lines; 0 for none."""
    description: Words
    fix: str = ""
    """The commit that mended or reverted it."""
    test: FailingTest | None = None


class Case(Section):
    """A change to review: what lies between `base` and `head`."""

    id: Words
    source: Annotated[str, AnyCase] = "manual"
    """How it was found. The miner writes proved, named, reverted, blame (weaker) or control."""
    title: str = ""
    """For whoever reads the file."""
    note: str = ""
    """For whoever edits it, since JSON has no comments."""
    base: Commit
    head: Commit
    defects: tuple[Defect, ...] = ()

    @property
    def is_control(self) -> bool:
        return not self.defects


class CaseFile(Section):
    cases: tuple[Case, ...]
    mined: str = ""
    """A hash of the cases as they were written, which tells whether somebody has edited them."""

    @field_validator("cases")
    @classmethod
    def _distinct(cls, cases: tuple[Case, ...]) -> tuple[Case, ...]:
        if twice := _repeated(case.id for case in cases):
            raise ValueError(f"two cases have the id {twice!r}; give each its own")
        changes: dict[tuple[str, str], str] = {}
        for case in cases:
            if case.base == case.head:
                raise ValueError(f"{case.id!r} holds no change; its base is usually head's parent")
            if case.source == "control" and case.defects:
                raise ValueError(f"{case.id!r} has defects; give it another source than control")
            if case.source in ("proved", "named", "reverted", "blame") and case.is_control:
                raise ValueError(f"{case.id!r} has no defects; delete it, or make it a control")
            if (first := changes.setdefault((case.base, case.head), case.id)) != case.id:
                raise ValueError(
                    f"{first!r} and {case.id!r} are the same change; list all its defects in one"
                )
        return cases


def read_cases(path: Path) -> tuple[Case, ...]:
    """At least one case. Raises a `MootError` that says what is wrong, and where."""
    if cases := _read(path).cases:
        return cases
    raise InputError(f"{path} holds no cases. `moot eval mine --output FILE` finds some.")


def as_text(cases: Sequence[Case]) -> str:
    rows = _rows(cases)
    return json.dumps({"cases": rows, "mined": digest(rows)}, indent=2, ensure_ascii=False) + "\n"


def write_cases(cases: Sequence[Case], path: Path) -> None:
    check_replaceable(path)
    try:
        path.write_text(as_text(cases), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the cases to {path}: {error.strerror}.") from error


def check_replaceable(path: Path) -> None:
    """Only a file that is still as it was mined may be overwritten."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(MootError):
        found = _read(path)
        if found.mined == digest(_rows(found.cases)):
            return
    raise InputError(
        f"{path} was written or edited by hand, and Moot will not overwrite it. "
        "Name another file, or delete that one."
    )


def _rows(cases: Sequence[Case]) -> list[dict[str, Any]]:
    return [
        case.model_dump(mode="json", exclude=None if case.note else {"note"}, exclude_none=True)
        for case in cases
    ]


def _read(path: Path) -> CaseFile:
    def unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # JSON would keep the last, and so could turn a case into a control.
        if twice := _repeated(key for key, _ in pairs):
            raise InputError(f"{path}: one object has the key {twice!r} twice. Keep one.")
        return dict(pairs)

    try:
        data = json.loads(read_text(path, MAX_BYTES), object_pairs_hook=unambiguous)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. It must be JSON, "
            "with straight double quotes, no comments and no comma after a last item."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is no file of cases: a value is too deep or long.") from None
    try:
        return CaseFile.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path}: {_problem(error)}") from None


def _problem(error: ValidationError) -> str:
    # An unknown key comes first, because a misspelt key also shows up as a missing one.
    problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    place = problem["loc"]
    where = [
        f"{str(kind).removesuffix('s')} {number + 1}"
        for kind, number in pairwise(place)
        if isinstance(number, int)
    ]
    key = place[-1] if place and isinstance(place[-1], str) else ""
    if problem["type"] == "extra_forbidden":
        model = FailingTest if "test" in place[:-1] else (CaseFile, Case, Defect)[len(where)]
        keys = list(model.model_fields)
        message = f"this key is unknown. {nearest(key, keys)}"
    elif problem["type"] == "model_type":
        message = "It should be an object, in braces." if place else 'Write {"cases": [...]}.'
    else:
        message = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list") + "."
    return ": ".join(filter(None, [", ".join(where), key and repr(key), message]))


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, times in Counter(names).items() if times > 1), None)
