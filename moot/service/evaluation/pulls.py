"""The cases of public benchmarks, which are pull requests, and fetching them from their forge."""

import re
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from moot.service.evaluation.cases import MAX_BYTES, Case
from moot.service.runs import Surroundings
from moot.service.targets import Changes
from moot_orchestrator.changes.clones import keep_pull
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.errors import InputError, MootError
from moot_orchestrator.flows.common.documents import read_text
from moot_orchestrator.records import digest

T = TypeVar("T")


class PullRequestCase(Case):
    """Unless its benchmark gives its commits, they are known only once the forge is asked."""

    base: str = ""
    head: str = ""
    url: str


class NotFetched(InputError):
    pass


def name_of(url: str) -> str:
    return re.sub(r"^\w+://[^/]+/(.+)/pull/(\d+)/?$", r"\1#\2", url)


def read_entries(file: Path, form: TypeAdapter[list[T]], what: str, remedy: str) -> list[T]:
    try:
        return form.validate_json(read_text(file, MAX_BYTES))
    except ValidationError as error:
        problem = error.errors()[0]
        at = ", ".join(f"entry {p + 1}" if isinstance(p, int) else repr(p) for p in problem["loc"])
        raise InputError(
            f"{file} is no file of {what}. {at}{': ' if at else ''}{problem['msg']}. {remedy}"
        ) from None


class Pulls:
    """Asks the forge once for each pull request, however many runs need it."""

    def __init__(self) -> None:
        self._fetched: dict[str, tuple[Changes, str] | NotFetched] = {}

    def get(self, where: Surroundings, case: PullRequestCase) -> tuple[Changes, str]:
        """The change, in a clone of Moot's own, and its title and text. No comment is read."""
        if case.id not in self._fetched:
            try:
                self._fetched[case.id] = _fetch(where, case)
            except MootError as error:
                self._fetched[case.id] = NotFetched(f"it could not be fetched. {error}")
        if isinstance(found := self._fetched[case.id], NotFetched):
            raise found
        return found


def _fetch(where: Surroundings, case: PullRequestCase) -> tuple[Changes, str]:
    from moot.forges import locating
    from moot.forges.hosts import connect

    hosts = locating.known_hosts(where.config.forges.values(), load_keys(where.settings))
    wanted = None if locating.is_issue_url(case.url) else locating.by_url(case.url, hosts)
    if wanted is None:
        raise InputError(f"{case.url} is not the URL of a pull request.")
    name = digest(wanted.host.url, wanted.repository.lower())[:16]
    folder = where.settings.state() / "benchmark" / name
    with connect(wanted.host, wanted.repository, where.tell) as forge:
        request = forge.request(wanted.number)
        where.tell(f"Fetching from {wanted.host.url}/{wanted.repository} into {folder}")
        if case.head:
            # The labelled commit may have been pushed over since. Only a base is fetched by its id.
            forge.fetch(request.but(base=case.head, head=case.head), folder)
            keep_pull(folder, request.number, case.head, case.head)
            request = request.but(base=case.base, head=case.head)
        forge.fetch(request, folder)
    keep_pull(folder, request.number, request.base, request.head)
    return Changes(folder, request.base, request.head), request.intent
