"""The `/moot` commands in a pull request's comments, and the dismissals that they add up to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from moot.forges.base import Comment, Denied, Forge, Request
from moot.forges.notes import read_note
from moot_orchestrator.findings import gate
from moot_orchestrator.records import Role
from moot_orchestrator.results import Dismissal, Finding

_COMMAND = re.compile(r"/moot(?:[ \t]+(\S+)|(?!\S))(.*)", re.DOTALL | re.IGNORECASE)
_ID = re.compile(r"`?([0-9a-f]{4,})`?:?(?:\s+|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    verb: str
    finding: str = ""
    """An id or its start; empty if the command names none, and its thread does not either."""
    text: str = ""


def parse(comment: Comment, comments: Sequence[Comment], me: str) -> Command | None:
    """A command is the very start of someone else's comment, so a quoted one does not count.

    The caller must still ask whether its author may write.
    """
    found = _COMMAND.match(comment.body.lstrip("\r\n"))
    if not found or comment.author.name == me:
        return None
    verb, text = (found[1] or "").lower(), found[2].strip()
    if verb == "override":
        return Command(verb, "", text)
    here = {
        finding.id
        for other in comments
        if comment.thread and other.thread == comment.thread and other.author.name == me
        if other.created <= comment.created and (note := read_note(other.body))
        for finding in note.findings
    }
    named = _ID.match(text)
    # In a thread, a reason may start with a word such as "dead" or "added".
    if named and not (len(here) == 1 and named[1].isalpha() and len(named[1]) < 8):
        return Command(verb, named[1].lower(), text[named.end() :].strip())
    return Command(verb, here.pop() if len(here) == 1 else "", text)


def why_not_lift(comment: Comment, role: Role, request: Request) -> str:
    """Why this comment may neither dismiss nor override; empty if it may."""
    if not gate.may_lift(role, comment.author, request.author):
        return f"That takes {gate.WHO_CAN}."
    if comment.edited:
        return (
            "Others can edit what you write, so Moot takes that only from a comment which it knows "
            "to be unedited. Write it again, on the conversation."
        )
    return ""


def dismissals(
    forge: Forge, request: Request, comments: Sequence[Comment], findings: Sequence[Finding]
) -> tuple[list[Dismissal], list[str]]:
    """The dismissals of posted findings that stand, and a sentence on each that was refused.

    In doubt a finding stands: a dismissal must name one finding, while a restoral may fit several.
    """
    standing: dict[str, Dismissal] = {}
    refused: dict[str, str] = {}
    roles: dict[str, Role | None] = {}
    for comment in comments:
        command, user = parse(comment, comments, forge.me()), comment.author.name
        if not command or not command.finding or command.verb not in ("dismiss", "restore"):
            continue
        named = [
            finding
            for finding in findings
            if any(name.startswith(command.finding) for name in (finding.id, *finding.aliases))
        ]
        if named and user not in roles:
            try:
                roles[user] = forge.role(comment.author)
            except Denied as error:
                roles[user] = None
                forge.notify(f"No dismissal by {user} counts. {error}")
        role = roles.get(user)
        if command.verb == "restore" and role != "read":
            for finding in named:
                standing.pop(finding.id, None)
        elif command.verb == "dismiss" and role and command.text and len(named) == 1:
            [finding] = named
            if why := why_not_lift(comment, role, request):
                refused[finding.id] = (
                    f"The dismissal of {finding.id} by {user} does not count. {why}"
                )
            else:
                standing[finding.id] = Dismissal(
                    finding=finding,
                    reason=command.text,
                    user=user,
                    time=comment.created,
                    role=role,
                    account=comment.author.id,
                )
    return list(standing.values()), [refused[name] for name in refused if name not in standing]
