"""AACR-Bench: pull requests, with review comments that people labelled correct or wrong.

https://github.com/alibaba/aacr-bench. Its labels are its authors' and their annotators'.
"""

from collections import defaultdict
from pathlib import Path
from typing import Literal

from pydantic import Field, TypeAdapter

from moot.service.evaluation.cases import Commit, Defect, Words
from moot.service.evaluation.pulls import PullRequestCase, name_of, read_entries
from moot_orchestrator.errors import InputError
from moot_orchestrator.flows.match.options import BlindClaim
from moot_orchestrator.records import Record

SOURCE = "aacr"
FILES = {"positive_samples.json": True, "negative_samples.json": False}
"""With whether their comments are correct."""
REMEDY = "Name an unedited checkout of AACR-Bench."


class LabelledComment(Record):
    claim: BlindClaim
    correct: bool
    category: str


class LabelledCase(PullRequestCase):
    """Its correct comments are its defects."""

    comments: tuple[LabelledComment, ...]

    @property
    def claims(self) -> list[BlindClaim]:
        """All that the verifiers get, in an order that says nothing of the labels."""
        distinct = {comment.claim for comment in self.comments}
        return sorted(distinct, key=lambda claim: (claim.file, claim.line, claim.claim))


class _Comment(Record):
    note: Words
    path: Words
    side: Literal["left", "right"] = "right"
    from_line: int = Field(ge=0)
    category: str = ""

    @property
    def claim(self) -> BlindClaim:
        if self.side == "right":
            return BlindClaim(file=self.path, line=self.from_line, claim=self.note)
        # Moot numbers a file as the change leaves it, where this number is another line's.
        words = f"About line {self.from_line} as it was before the change: {self.note}"
        return BlindClaim(file=self.path, line=0, claim=words)


class _Sample(Record):
    url: Words = Field(alias="githubPrUrl")
    base: Commit = Field(alias="source_commit")
    head: Commit = Field(alias="target_commit")
    comments: tuple[_Comment, ...] = Field(min_length=1)


def dataset(path: Path) -> Path | None:
    """The folder of the samples, given that folder, a file in it or the checkout."""
    folders = [path.parent] if path.name in FILES else [path / "dataset", path]
    return next((f for f in folders if any((f / name).is_file() for name in FILES)), None)


def read_samples(folder: Path) -> tuple[LabelledCase, ...]:
    first: dict[str, _Sample] = {}
    comments: dict[str, list[LabelledComment]] = defaultdict(list)
    for file, correct in ((folder / name, correct) for name, correct in FILES.items()):
        if not file.is_file():
            raise InputError(f"{file} is missing. {REMEDY}")
        for sample in read_entries(file, TypeAdapter(list[_Sample]), "samples", REMEDY):
            known = first.setdefault(name := name_of(sample.url), sample)
            if (known.base, known.head) != (sample.base, sample.head):
                raise InputError(f"{file}: {sample.url} has two pairs of commits. {REMEDY}")
            comments[name] += [
                LabelledComment(claim=one.claim, correct=correct, category=one.category)
                for one in sample.comments
            ]
    if not first:
        raise InputError(f"{folder} holds no samples. {REMEDY}")
    return tuple(_case(name, sample, comments[name]) for name, sample in first.items())


def _case(name: str, sample: _Sample, comments: list[LabelledComment]) -> LabelledCase:
    correct = (comment.claim for comment in comments if comment.correct)
    return LabelledCase(
        id=name,
        source=SOURCE,
        url=sample.url,
        base=sample.base,
        head=sample.head,
        defects=tuple(Defect(file=c.file, line=c.line, description=c.claim) for c in correct),
        comments=tuple(comments),
    )
