"""Martian's code review benchmark: its golden comments as cases.

https://github.com/withmartian/code-review-benchmark. Its labels are its authors'.
"""

import re
from pathlib import Path

from pydantic import Field, TypeAdapter, ValidationError

from moot.service.evaluation.cases import MAX_BYTES, Case, Defect, Words
from moot.service.runs import Surroundings
from moot.service.targets import Changes
from moot_orchestrator.changes.clones import keep_pull
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.errors import InputError
from moot_orchestrator.flows.common.documents import read_text
from moot_orchestrator.records import Record, digest

SOURCE = "martian"


class PullRequestCase(Case):
    """Its commits are known only once the forge is asked."""

    base: str = ""
    head: str = ""
    url: str


class _Comment(Record):
    comment: Words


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


def read_golden(path: Path) -> tuple[PullRequestCase, ...]:
    """From one file, from their folder, or from the benchmark's checkout."""
    files = [path]
    if path.is_dir():
        folders = (path / "offline" / "golden_comments", path / "golden_comments", path)
        files = sorted(next(filter(Path.is_dir, folders)).glob("*.json"))
    cases: dict[str, PullRequestCase] = {}
    for file in files:
        for entry in _entries(file):
            name = re.sub(r"^\w+://[^/]+/(.+)/pull/(\d+)/?$", r"\1#\2", entry.url)
            if name in cases:
                raise InputError(f"{file}: {entry.url} is listed twice. Keep one.")
            cases[name] = PullRequestCase(
                id=name,
                source=SOURCE,
                title=entry.pr_title,
                url=entry.url,
                defects=tuple(Defect(description=one.comment) for one in entry.comments),
            )
    if not cases:
        raise InputError(f"{path} holds no golden comments. Name a file of cases, or of those.")
    return tuple(cases.values())


def fetch(where: Surroundings, url: str) -> tuple[Changes, str]:
    """The pull request in a clone of Moot's own, and its title and text. No comment is read."""
    from moot.forges import locating
    from moot.forges.hosts import connect

    hosts = locating.known_hosts(where.config.forges.values(), load_keys(where.settings))
    wanted = None if locating.is_issue_url(url) else locating.by_url(url, hosts)
    if wanted is None:
        raise InputError(f"{url} is not the URL of a pull request.")
    name = digest(wanted.host.url, wanted.repository.lower())[:16]
    folder = where.settings.state() / "benchmark" / name
    with connect(wanted.host, wanted.repository, where.tell) as forge:
        request = forge.request(wanted.number)
        where.tell(f"Fetching from {wanted.host.url}/{wanted.repository} into {folder}")
        forge.fetch(request, folder)
    keep_pull(folder, request.number, request.base, request.head)
    return Changes(folder, request.base, request.head), request.intent


def _entries(file: Path) -> list[_Entry]:
    try:
        return TypeAdapter(list[_Entry]).validate_json(read_text(file, MAX_BYTES))
    except ValidationError as error:
        problem = error.errors()[0]
        at = ", ".join(f"entry {p + 1}" if isinstance(p, int) else repr(p) for p in problem["loc"])
        raise InputError(
            f"{file} is no file of golden comments. {at}{': ' if at else ''}{problem['msg']}. "
            "It should list objects with a `url` and `comments`."
        ) from None
