"""From a problem and some flags to a diagnosis that can be submitted."""

import os
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path

from moot.client import Submission
from moot.github.issues import is_issue_url, issue_text
from moot.session import Session
from moot.submissions.casting import available, unconfigured
from moot_orchestrator.changes.snapshot import freeze_tree
from moot_orchestrator.documents import MAX_BYTES, parse_document, read_text
from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.flows.diagnose import LABELS, ROUNDS, DiagnoseRequest

_FILE_NAME = re.compile(r"\S+\.(?:md|markdown|txt|log)|[.~]{0,2}/\S*", re.IGNORECASE)


def read_problem(given: str, keys: Mapping[str, str]) -> str:
    """The text of a GitHub issue, of a file or of standard input (`-`); else the words given."""
    if is_issue_url(given):
        return issue_text(given, keys)[1]
    if re.fullmatch(r"\s*https?://\S+\s*", given, re.IGNORECASE):
        raise InputError("Only a GitHub issue can be fetched. Give the problem in words or a file.")
    # A mistyped file name must not be paid for as if it were a problem.
    if given == "-" or os.path.isfile(given) or _FILE_NAME.fullmatch(given):  # noqa: PTH113
        return read_text(given)
    return given


def diagnose_submission(
    session: Session,
    problem: str,
    rounds: int | None = None,
    test: str = "",
    cwd: Path | None = None,
) -> Submission:
    if not problem.strip():
        raise InputError("The problem is empty. Say what goes wrong, and how to see it.")
    try:
        size = len(problem.encode())
    except UnicodeEncodeError:
        raise InputError("The problem is not UTF-8. Give it as UTF-8 text.") from None
    if size > MAX_BYTES:
        raise InputError(f"The problem is over {MAX_BYTES:,} bytes. Put its gist into a file.")
    snapshot = freeze_tree(session.vault, cwd or Path.cwd())
    if snapshot is None:
        raise InputError("A diagnosis needs the code: run it inside that git repository.")
    bench = session.bench(snapshot)
    bench.require_trust("moot diagnose")
    seats = available(session, bench)
    if len(seats) == 1:
        seats.append(seats[0].but(name=f"{seats[0].name}-2"))
    if len(seats) > len(LABELS):
        raise ConfigError(f"At most {len(LABELS)} seats can diagnose. Choose some with --seats.")
    if not any(seat.repo_access for seat in seats):
        raise ConfigError("No seat may read the repository. Seat one without repo_access = false.")
    request = DiagnoseRequest(
        problem=problem,
        seats=tuple(seats),
        unconfigured=unconfigured(bench),
        rounds=rounds or ROUNDS,
        test=test.strip(),
        notes=tuple(session.notes),
    )
    title = parse_document(problem, problem.strip().partition("\n")[0]).title
    return Submission(
        flow="diagnose",
        title=f"Diagnosis: {textwrap.shorten(title, 80, placeholder=' ...')}",
        input=request.model_dump_json(),
        snapshot=snapshot,
    )
