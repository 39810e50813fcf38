"""Martian's code review benchmark: its golden comments as cases.

https://github.com/withmartian/code-review-benchmark. Its labels are its authors'.
"""

from pathlib import Path

from pydantic import Field, TypeAdapter

from moot.service.evaluation.cases import MAX_BYTES, Defect, Words
from moot.service.evaluation.pulls import PullRequestCase, name_of, read_entries
from moot_orchestrator.errors import InputError
from moot_orchestrator.flows.common.documents import read_text
from moot_orchestrator.records import Record

SOURCE = "martian"
_STRICT = {"api", "bug", "concurrency", "data", "security"}
_CORE = _STRICT | {"doc_defect", "perf", "test_gap"}
PROFILES = {"strict": _STRICT, "core": _CORE, "all": _CORE | {"speculative", "style"}}
"""The categories of golden comments that each profile counts."""
MAIN_PROFILE = "core"


class GoldenCase(PullRequestCase):
    categories: tuple[str, ...]
    """One for each defect. Each is empty in a checkout from before the profiles."""

    def counted(self, profile: str) -> list[bool]:
        """For each defect, whether the profile counts it."""
        return [not category or category in PROFILES[profile] for category in self.categories]


class _Comment(Record):
    comment: Words
    category: str = ""


class _Entry(Record):
    url: Words
    pr_title: str = ""
    comments: tuple[_Comment, ...] = Field(min_length=1)


def is_golden(path: Path) -> bool:
    """A file of cases is an object, and a file of golden comments is a list."""
    if path.is_dir():
        return True
    text = read_text(path, MAX_BYTES) if path.is_file() else ""
    return text.lstrip().startswith("[") and '"comments"' in text


def read_golden(path: Path) -> tuple[GoldenCase, ...]:
    """From one file, from their folder, or from the benchmark's checkout."""
    files = [path]
    if path.is_dir():
        folders = (path / "offline" / "golden_comments", path / "golden_comments", path)
        files = sorted(next(filter(Path.is_dir, folders)).glob("*.json"))
    cases: dict[str, GoldenCase] = {}
    remedy = "It should list objects with a `url` and `comments`."
    for file in files:
        for entry in read_entries(file, TypeAdapter(list[_Entry]), "golden comments", remedy):
            name = name_of(entry.url)
            if name in cases:
                raise InputError(f"{file}: {entry.url} is listed twice. Keep one.")
            cases[name] = GoldenCase(
                id=name,
                source=SOURCE,
                title=entry.pr_title,
                url=entry.url,
                defects=tuple(Defect(description=one.comment) for one in entry.comments),
                categories=tuple(one.category for one in entry.comments),
            )
    if not cases:
        raise InputError(
            f"{path} holds no golden comments. Name a file of cases, or a checkout of Martian's "
            "benchmark or of AACR-Bench."
        )
    return tuple(cases.values())
