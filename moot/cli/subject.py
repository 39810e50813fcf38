"""What `decide`, `panel` and `run` take alike: some words, and the repository around them."""

from pathlib import Path
from typing import Annotated

import typer

from moot.session import Session
from moot_orchestrator.changes.snapshot import freeze_tree
from moot_orchestrator.documents import read_text
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Snapshot

NoRepo = Annotated[
    bool, typer.Option("--no-repo", help="Leave out the repository that this is run in.")
]


def surroundings(session: Session, no_repo: bool) -> Snapshot | None:
    return None if no_repo else freeze_tree(session.vault, Path.cwd())


def text_of(words: list[str] | None) -> str:
    if words == ["-"]:
        return read_text("-")
    text = " ".join(words or ())
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("The text is not UTF-8. Check the terminal's encoding.") from None
    return text
