"""Any flow's submission, from the arguments of `moot.start`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from moot import decide, panel, review
from moot.client import Submission
from moot.flows import FlowSource, flow_submission, headline
from moot.session import Session
from moot_orchestrator.changes.snapshot import freeze, freeze_tree
from moot_orchestrator.config_files import nearest
from moot_orchestrator.documents import Document, parse_document, read_document
from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.flows.panel_room import Rules as PanelRules

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class ReviewOptions(review.Rules):
    base: str | None = None
    head: str | None = None
    staged: bool = False


def submission_for(
    session: Session,
    flow: FlowSource,
    subject: str | Path,
    repo: Path | None,
    options: Mapping[str, object],
) -> Submission:
    if flow == "changeset":
        if subject or repo is None:
            raise InputError("A changeset is found in `repo`, and takes no subject.")
        rules = _checked(ReviewOptions, options)
        base = rules.base or session.settings.diff_base
        change = freeze(session.vault, repo, base=base, head=rules.head, staged=rules.staged)
        return review.changeset_submission(review.changeset_request(session, change, rules))

    document = read_document(subject) if isinstance(subject, Path) else _as_document(subject)
    snapshot = freeze_tree(session.vault, repo) if repo else None
    if flow in ("decide", "plan", "diagnose") and not document.text.strip():
        raise InputError(f"The flow {flow} needs a subject: its text, or a file's Path.")
    match flow:
        case "decide":
            rounds = _checked(decide.Rules, options)
            return decide.decide_submission(session, snapshot, document, rounds)
        case "panel":
            menus = _checked(PanelRules, options)
            return panel.panel_submission(session, snapshot, document.text, menus)
    return flow_submission(session, snapshot, flow, document.text, options)


def _as_document(text: str) -> Document:
    return parse_document(text, headline(text))


def _checked(rules: type[T], options: Mapping[str, object]) -> T:
    known = list(TypeAdapter(rules).json_schema()["properties"])
    if unknown := [name for name in options if name not in known]:
        raise ConfigError(f"The flow has no option {unknown[0]!r}. {nearest(unknown[0], known)}")
    try:
        return TypeAdapter(rules).validate_python(options)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"The option {problem['loc'][0]}: {problem['msg']}.") from None
