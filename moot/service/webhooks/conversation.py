"""Obeying `/moot` commands, each once, and answering them."""

import re
from collections.abc import Sequence

from moot.forges.base import Comment, Forge, Request
from moot.forges.commands import Command, parse
from moot.reports.blocks import Paragraph
from moot.reports.formats import markdown
from moot.service.questions import ask_about
from moot.service.webhooks import reviews
from moot.service.webhooks.reviews import OverBudget, Served
from moot.service.webhooks.tracking import Reply, Tracked, new_id
from moot_orchestrator.errors import Conflict, InputError, NotFound
from moot_orchestrator.masking import mask, masked

MAX_ANSWER = 8000
USAGE = (
    "The commands are `/moot review`, `/moot dismiss ID REASON`, `/moot restore ID` and "
    "`/moot ask ID QUESTION`. In a finding's thread, leave out the id."
)


def obey(served: Served, forge: Forge, comments: Sequence[Comment], tracked: Tracked) -> Tracked:
    """A stranger's command is marked as handled too, so that later rights do not revive it."""
    for comment in comments:
        command = parse(comment, comments, forge.me())
        if command is None or _key(comment) in tracked.handled:
            continue
        allowed = reviews.may_write(forge, comment.author)
        if allowed is None:
            continue
        tracked = tracked.but(handled=(*tracked.handled, _key(comment)))
        if allowed and not _answered(forge, comments, _key(comment)):
            try:
                tracked, reply = _carry_out(served, comment, command, tracked)
            except (Conflict, InputError, NotFound) as error:
                reply = Reply(to=_key(comment), text=str(error))
            tracked = tracked.but(replies=(*tracked.replies, *filter(None, [reply])))
        served.tracker.save(tracked)
    return tracked


def answer(
    served: Served, forge: Forge, request: Request, comments: Sequence[Comment], tracked: Tracked
) -> Tracked:
    """Post the replies that are ready. The forge itself says which of them it already has."""
    for reply in tracked.replies:
        asked = next((comment for comment in comments if _key(comment) == reply.to), None)
        if asked and not _answered(forge, comments, reply.to):
            text = reply.text or _explanation(served, reply)
            if not text:
                continue
            forge.reply(request, asked, _body(reply.to, text))
        tracked = tracked.but(replies=tuple(r for r in tracked.replies if r.to != reply.to))
        served.tracker.save(tracked)
    return tracked


def _carry_out(
    served: Served, comment: Comment, command: Command, tracked: Tracked
) -> tuple[Tracked, Reply | None]:
    to = _key(comment)
    if command.verb == "review":
        run = served.run(tracked.run)
        if run is None or run.state != "running":
            tracked = reviews.abandon(served, tracked)
        return tracked.but(demanded=True), None
    complete = command.finding and (command.text or command.verb == "restore")
    if command.verb not in ("dismiss", "restore", "ask") or not complete:
        raise InputError(USAGE)
    review = _review_with(served, tracked, command.finding)
    if command.verb == "ask":
        finding = served.client().report(review).only(command.finding).id
        asked = Reply(to=to, finding=finding, question=command.text, review=review, run=new_id())
        return tracked, asked
    reason = command.text if command.verb == "dismiss" else None
    finding = served.client(comment.author.name).dismiss(review, command.finding, reason).id
    state = "dismissed, in the whole repository" if reason else "restored"
    return tracked, Reply(to=to, text=f"Finding `{finding}` is {state}.")


def _review_with(served: Served, tracked: Tracked, finding: str) -> str:
    """While a new review runs, people still speak of the findings that are posted."""
    for run_id in (tracked.run, tracked.posted_run):
        if served.runner.store.run(run_id) and served.client().report(run_id).named(finding):
            return run_id
    raise NotFound(f"The review has no finding `{finding}`. {USAGE}")


def _explanation(served: Served, reply: Reply) -> str:
    """Empty while the agent is at work."""
    run = served.run(reply.run)
    if run is None:
        try:
            service, limits = served.starting(reply.run), served.limits()
            ask_about(service, reply.review, reply.finding, reply.question, limits)
        except (OverBudget, InputError, NotFound) as error:
            return f"The question was not asked. {error}"
    if run is None or run.state == "running":
        return ""
    said = masked(served.client().report(run.id)).outcome.get("answer")
    if not said:
        return "The agent gave no answer. Ask again to retry."
    rest = f"\n\nThe rest is in run `{run.id}`." if len(said) > MAX_ANSWER else ""
    return f"About finding `{reply.finding}`:\n\n{said[:MAX_ANSWER]}{rest}"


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
