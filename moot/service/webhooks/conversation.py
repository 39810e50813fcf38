"""Obeying `/moot` commands, each once, and answering them."""

import re
import time
from collections.abc import Sequence

from moot.forges.base import Comment, Forge, Request
from moot.forges.commands import Command, parse, why_not_lift
from moot.forges.notes import clip
from moot.reports.blocks import Paragraph, one_line
from moot.reports.formats import markdown
from moot.service.questions import ask_about, dispute_finding
from moot.service.webhooks import reviews
from moot.service.webhooks.served import OverBudget, Served
from moot.service.webhooks.tracking import Reply, Tracked, new_id
from moot_orchestrator.errors import ConfigError, Conflict, InputError, NotFound
from moot_orchestrator.masking import mask, masked
from moot_orchestrator.records import Role
from moot_orchestrator.results import Override, Report

MAX_ANSWER = 8000
MAX_REASON = 500
EDIT_SECONDS = 3
"""How long the delivery of an edit in a comment's first second gets to arrive."""
USAGE = (
    "The commands are `/moot review`, `/moot ask ID QUESTION`, `/moot dispute ID FACT`, "
    "`/moot dismiss ID REASON`, `/moot restore ID` and `/moot override REASON`. In a finding's "
    "thread, leave out the id."
)
WRITERS_ONLY = "Only someone who may write to this repository can give Moot a command. Ask one."
OUTDATED = (
    "Nothing was overridden: the request has changed, and Moot cannot tell whether you saw that. "
    "If you mean it for what the request holds now, write it again."
)
_REFUSALS = (ConfigError, Conflict, InputError, NotFound, OverBudget)


def new_commands(
    forge: Forge, comments: Sequence[Comment], tracked: Tracked
) -> dict[str, tuple[Comment, Command]]:
    parsed = (
        (c, parse(c, comments, forge.me())) for c in comments if _key(c) not in tracked.handled
    )
    return {_key(comment): (comment, command) for comment, command in parsed if command}


def obey(
    served: Served, request: Request, comments: Sequence[Comment], tracked: Tracked
) -> Tracked:
    """A stranger's command is marked as handled too, so that later rights do not revive it."""
    for key, (comment, command) in new_commands(served.forge, comments, tracked).items():
        if (role := served.role(comment.author)) is None:
            continue
        # Moot tells a stranger once, so that nobody can make it fill the conversation.
        told = role == "read" and any(
            other.author == comment.author and _key(other) in tracked.handled for other in comments
        )
        tracked = tracked.but(handled=(*tracked.handled, key))
        if not (told or _answered(served.forge, comments, key)):
            try:
                tracked, reply = _carry_out(served, request, comment, command, role, tracked)
            except _REFUSALS as error:
                reply = Reply(to=key, text=str(error))
            tracked = tracked.but(replies=(*tracked.replies, *filter(None, [reply])))
        served.tracker.save(tracked)
    return tracked


def consult(served: Served, request: Request, tracked: Tracked) -> Tracked:
    """Start the runs that questions and disputes need, and word the replies of those that ended."""
    for reply in (reply for reply in tracked.replies if not reply.text):
        try:
            report = _consulted(served, request, reply)
        except _REFUSALS as error:
            text = f"No agent was asked. {error}"
        else:
            if report is None:
                continue
            text = _ruling(reply, report) if reply.fact else _explanation(reply, report)
            if reply.fact and report.verdict is None:  # Only a review can approve.
                tracked = reviews.abandon(served, tracked).but(demanded=True)
        worded = (each.but(text=text) if each == reply else each for each in tracked.replies)
        tracked = served.tracker.save(tracked.but(replies=tuple(worded)))
    return tracked


def answer(
    served: Served, request: Request, comments: Sequence[Comment], tracked: Tracked
) -> Tracked:
    """Post the replies that are ready. The forge itself says which of them it already has."""
    for reply in (reply for reply in tracked.replies if reply.text):
        asked = next((comment for comment in comments if _key(comment) == reply.to), None)
        if asked and not _answered(served.forge, comments, reply.to):
            served.forge.reply(request, asked, _body(reply.to, reply.text))
        rest = tuple(other for other in tracked.replies if other != reply)
        tracked = served.tracker.save(tracked.but(replies=rest))
    return tracked


def _carry_out(
    served: Served,
    request: Request,
    comment: Comment,
    command: Command,
    role: Role,
    tracked: Tracked,
) -> tuple[Tracked, Reply | None]:
    to, verb, user = _key(comment), command.verb, comment.author.name
    if verb in ("dismiss", "override"):
        if not why_not_lift(comment, role, request):
            time.sleep(min(max(comment.created + EDIT_SECONDS - time.time(), 0), EDIT_SECONDS))
        edited = comment.edited or served.tracker.was_edited(served.address, comment.id)
        if refusal := why_not_lift(comment.but(edited=edited), role, request):
            raise Conflict(refusal)
    if role == "read":
        raise Conflict(WRITERS_ONLY)
    if verb == "review":
        run = served.run(tracked.run)
        if run is None or run.state != "running":
            tracked = reviews.abandon(served, tracked)
        return tracked.but(demanded=True, override=None), None
    if verb == "override" and command.text:
        if to in tracked.outdated:
            raise Conflict(OUTDATED)
        reason = clip(one_line(mask(command.text)), MAX_REASON)
        given = Override(user=user, reason=reason, commit=request.head, time=comment.created)
        tracked = tracked.but(override=given, subject=reviews.subject(served, request))
        return tracked, Reply(to=to, text=given.sentence)
    complete = command.finding and (command.text or verb == "restore")
    if verb not in ("dismiss", "restore", "ask", "dispute") or not complete:
        raise InputError(USAGE)
    review = _review_with(served, tracked, command.finding)
    if verb in ("ask", "dispute"):
        finding = served.client.report(review).only(command.finding).id
        reply = Reply(to=to, finding=finding, review=review, run=new_id())
        return tracked, reply.but(**{"question" if verb == "ask" else "fact": command.text})
    why = command.text if verb == "dismiss" else None
    finding = served.client.dismiss_as(comment.author, role, review, command.finding, why).id
    state = "dismissed, in the whole repository" if verb == "dismiss" else "restored"
    return tracked, Reply(to=to, text=f"Finding `{finding}` is {state}.")


def _review_with(served: Served, tracked: Tracked, finding: str) -> str:
    """While a new review runs, people still speak of the findings that are posted."""
    for run_id in (tracked.run, tracked.posted_run):
        if served.runner.store.run(run_id) and served.client.report(run_id).named(finding):
            return run_id
    raise NotFound(f"The review has no finding `{finding}`. {USAGE}")


def _consulted(served: Served, request: Request, reply: Reply) -> Report | None:
    """None while the agents are at work."""
    if run := served.run(reply.run):
        return None if run.state == "running" else masked(served.client.report(run.id))
    service, limits = served.starting(reply.run), served.limits()
    if reply.fact:
        target = served.fetched(request)
        dispute_finding(service, reply.review, reply.finding, reply.fact, target, limits)
    else:
        ask_about(service, reply.review, reply.finding, reply.question, limits)
    return None


def _explanation(reply: Reply, report: Report) -> str:
    said = report.outcome.get("answer")
    if not said:
        return "The agent gave no answer. Ask again to retry."
    rest = f"\n\nThe rest is in run `{report.run}`." if len(said) > MAX_ANSWER else ""
    return f"About finding `{reply.finding}`:\n\n{said[:MAX_ANSWER]}{rest}"


def _ruling(reply: Reply, report: Report) -> str:
    if report.verdict == "INCOMPLETE":
        return f"No verifier answered, so `{reply.finding}` stands. Dispute it again to retry."
    outcome = "stands" if report.verdict else "is lifted, and the request is reviewed again"
    said = (clip(text, MAX_ANSWER // 4) for text in (report.findings[0].reason, *report.notes[-2:]))
    return "\n\n".join([f"Finding `{reply.finding}` {outcome}.", *said])


def _key(comment: Comment) -> str:
    return f"{comment.kind}-{comment.id}"


def _marker(key: str) -> str:
    return f"<!-- moot-reply {key} -->"


def _answered(forge: Forge, comments: Sequence[Comment], key: str) -> bool:
    return any(c.author.name == forge.me() and c.body.startswith(_marker(key)) for c in comments)


def _body(key: str, text: str) -> str:
    written = markdown.write(map(Paragraph, re.split(r"\n\s*\n", mask(text))))
    # GitLab would carry out a line such as /merge in Moot's name.
    return f"{_marker(key)}\n\n" + re.sub(r"(?m)^/", f"{markdown.JOINER}/", written)
