"""Leaving a report on a pull request, or bringing the one that is there up to date."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from moot.forges import bodies, commands
from moot.forges.base import Comment, Denied, Forge, ForgeError, Inline, Request, Unprocessable
from moot.forges.notes import Note, fitted, read_note, seals
from moot.forges.patches import Suggestion, suggestion
from moot.reports.formats import alerts
from moot.reports.views.findings import is_old
from moot.reports.views.words import count
from moot_orchestrator.findings import gate, old_formats
from moot_orchestrator.findings.ledger import Claimed, Dismissed, Entry, Noted, by_finding, entry_id
from moot_orchestrator.findings.state import dismissing, last_states
from moot_orchestrator.findings.verdict import reaches
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Finding, Gate, Report

MAX_INLINE = 30
"""More would bury the diff, and GitHub has answered larger reviews with errors."""
MAX_SEALS = 8
_PROVIDER_KEY = re.compile(r"\w+_API_KEY=\S{20,}")


class Superseded(ForgeError):
    """The pull request has a review of a newer commit."""


class PostedReview:
    """The summary and the comments that Moot has on a pull request now."""

    def __init__(
        self, forge: Forge, request: Request, keys: Mapping[str, str] | None = None
    ) -> None:
        """`keys` are a CI job's. A server has none here, and obeys the comments as they come."""
        # GitHub gives each job a new token, so the providers' keys seal the note too.
        lasting = [
            key for name, key in (keys or {}).items() if _PROVIDER_KEY.fullmatch(f"{name}={key}")
        ]
        self._secrets = [
            *filter(None, (forge.host.token, forge.host.app_key)),
            *lasting[:MAX_SEALS],
        ]
        self._forge, self._request, self._served = forge, request, keys is None
        self._refused: list[str] = []
        self._ledger = Noted()
        self._rewritten: set[tuple[str, int]] = set()
        self._read()

    def noted(self, content_of: Callable[[str], Mapping[str, str]] = lambda head: {}) -> Noted:
        """The request's part of the ledger. `content_of` gives the trees of a commit."""
        entries, made = [*self._note.ledger.entries], self._seals(self._note.ledger)
        sealed = len(entries) if set(made).intersection(self._note.seals or ()) else 0
        known = {name for entry in entries for name in (entry.finding, *_aliases(entry))}
        # A note of version 1 has findings in place of entries, and so has a lone comment.
        posted = (*self._note.findings, *(note.findings[0] for _, note in self._comments))
        if others := [finding for finding in posted if finding.id not in known]:
            content = content_of(self._note.head) if self._note.version == 1 else {}
            entries += [
                e for finding in others for e in old_formats.of_finding(finding, {}, content)
            ]
        # Of the rest, a gate takes only what upholds a finding.
        unsealed = (e.but(target=gate.NO_TARGET) for e in entries[sealed:] if e.kind != "dismissed")
        return self._note.ledger.but(entries=(*entries[:sealed], *unsealed))

    def with_dismissals(self, noted: Noted) -> Noted:
        """With the dismissals of the comments that are there now, and no others."""
        given = {entry.id: entry for entry in noted.entries if isinstance(entry, Dismissed)}
        entries = [entry for entry in noted.entries if entry.id not in given]
        found = by_finding(entries)
        standing, self._refused = commands.dismissals(
            self._forge, self._request, self._everything, _last_seen(entries)
        )
        for each in standing:
            # It is about the finding as it was posted then, so its first entry is kept.
            name = entry_id(each.finding.id, each.user, each.time, each.reason)
            first = dismissing(found[each.finding.id], name, each).but(by_comment=True)
            entries.append(given.get(name, first))
        return noted.but(entries=tuple(entries))

    def ledger_after(self, report: Report, entries: Sequence[Entry]) -> Noted:
        """What the note will hold, once a run has added these entries."""
        before = self.noted()
        ours = {entry.id: entry for entry in entries}
        earlier = (ours.get(e.id, e) if e.target == gate.NO_TARGET else e for e in before.entries)
        found = by_finding([*earlier, *entries])
        merged = tuple(entry for own in found.values() for entry in own)
        ledger = Noted(entries=merged, missing="" if before.missing in ours else before.missing)
        return fitted(ledger, (report.gate or Gate()).fail_on)

    def post(self, report: Report, ledger: Noted) -> str:
        """Returns the summary's URL. After a failure half way, posting again completes it."""
        report, self._ledger = masked(report), ledger
        head, remarks = self._request.head, [*self._refused]
        if (latest := self._forge.request(self._request.number).head) != head:
            if self._note.head == latest:
                raise Superseded("The pull request has moved on, and has a newer review already.")
            remarks.append(f"The pull request has since moved to `{latest[:12]}`: not reviewed.")
        commented = self._update_comments(report)
        self._mask_the_rest()
        try:
            lines = self._forge.commentable(self._request) if report.findings else {}
        except ForgeError as error:  # As for a very large request. The summary then has everything.
            self._forge.notify(f"No comment was put on a line. {error}")
            lines = {}
        in_diff = [
            finding
            for finding in report.findings
            if self._deserves_comment(finding, report)
            if any(finding.line in hunk for hunk in lines.get(finding.file, ()))
        ]
        fresh = {
            finding.id: self._inline(finding, report, lines[finding.file])
            for finding in in_diff[:MAX_INLINE]
            if finding.id not in commented
        }
        try:
            return self._publish(report, commented, fresh, remarks)
        except Unprocessable:
            if not fresh:
                raise
            # One line that cannot be placed fails them all, or all that come after it.
            self._read()
            remarks.append(f"{self._forge.name} refused a comment on a line, so it is given here.")
            return self._publish(report, self._update_comments(report), {}, remarks)

    def _seals(self, ledger: Noted) -> tuple[str, ...]:
        return seals(ledger, self._request, self._secrets)

    def _read(self) -> None:
        me = self._forge.me()
        self._everything = self._forge.comments(self._request)
        # Anyone can paste a note, so only what this token's owner wrote counts.
        own = [
            (post, note)
            for post in self._everything
            if me and post.author.name == me and (note := read_note(post.body))
        ]
        summaries = [(post, note) for post, note in own if post.kind != "inline"]
        self._summary = summaries[0][0] if summaries else None
        self._note = summaries[0][1] if summaries else Note()
        self._comments = [(p, note) for p, note in own if p.kind == "inline" and note.findings]

    def _deserves_comment(self, finding: Finding, report: Report) -> bool:
        blocks = alerts.level(finding, report) == "error"
        severe = reaches(finding.severity, self._forge.host.inline_from)
        return finding.anchored and finding.stands and not is_old(finding) and (blocks or severe)

    def _inline(self, finding: Finding, report: Report, hunks: Sequence[range]) -> Inline:
        offered = self._suggestion(finding, report)
        if offered and any(offered.first in hunk and offered.last in hunk for hunk in hunks):
            body = bodies.comment(finding, self._fenced(offered), offered.replaces)
            first = offered.first if offered.first < offered.last else None
            return Inline(file=finding.file, line=offered.last, body=body, first_line=first)
        return Inline(file=finding.file, line=finding.line, body=bodies.comment(finding))

    def _suggestion(self, finding: Finding, report: Report) -> Suggestion | None:
        # A patch that breaks a test must not be one click away from a commit.
        breaks = finding.proof and finding.proof.tests == "broken"
        wanted = self._forge.suggestion and _needs_work(finding) and not breaks
        return suggestion(finding, report.target.digest) if wanted else None

    def _fenced(self, offered: Suggestion) -> str:
        info = self._forge.suggestion.format(above=offered.last - offered.first)
        return "\n".join([f"```{info}", *offered.lines, "```"])

    def _update_comments(self, report: Report) -> set[str]:
        """Returns the ids of the report's findings that have a comment."""
        # A run that was stopped, or failed to post, may have lifted what this report does not list.
        lifted = [finding for finding in _last_seen(self._ledger.entries) if finding.history]
        known = (*lifted, *report.earlier, *report.findings)
        now = {name: finding for finding in known for name in (*finding.aliases, finding.id)}
        commented = set()
        for post, note in self._comments:
            noted = note.findings[0]
            if finding := next((now[i] for i in (noted.id, *noted.aliases) if i in now), None):
                commented.add(finding.id)
                # An unfinished run's finding may be unverified, so it must not replace a ruling.
                news = finding not in lifted or _needs_work(noted)
                if news and finding.history != "not_reexamined" and report.state == "finished":
                    self._update(post, note, finding, report)
        return commented

    def _update(self, post: Comment, note: Note, finding: Finding, report: Report) -> None:
        # Before the edit, since the old note is what shows that the thread has yet to follow.
        if _needs_work(finding) != _needs_work(note.findings[0]):
            try:
                self._forge.resolve(self._request, post, not _needs_work(finding))
            except Denied as error:
                self._forge.notify(f"The thread of {finding.id} was left as it is. {error}")
        # A comment cannot move, so a suggestion holds only for the lines that it was put on.
        offered = self._suggestion(finding, report)
        fenced = self._fenced(offered) if offered and offered.replaces == note.covers else ""
        self._edit(post, bodies.comment(finding, fenced, note.covers))

    def _publish(
        self, report: Report, commented: set[str], fresh: Mapping[str, Inline], remarks: list[str]
    ) -> str:
        request, comments = self._request, list(fresh.values())
        inline = commented | fresh.keys()
        note = Note(ledger=self._ledger, seals=self._seals(self._ledger))
        summary = bodies.summary(report, request.head, inline, remarks, note, self._served)
        if self._summary is None:
            return self._forge.publish(request, summary, comments).url
        if comments:
            heading = f"Moot adds {count(len(fresh), 'finding')} to [its summary]({{}})."
            self._forge.annotate(request, comments, heading.format(self._summary.url))
        self._edit(self._summary, summary)
        return self._summary.url

    def _mask_the_rest(self) -> None:
        """An older Moot masked nothing, and its texts outlast the findings that they are about."""
        me = self._forge.me()
        for post in self._everything:
            # The account may be a person's, whose own comments are not Moot's to edit.
            own = me and post.author.name == me and post.body.startswith("<!-- moot")
            if own and post != self._summary and (post.kind, post.id) not in self._rewritten:
                self._edit(post, bodies.remasked(post.body))

    def _edit(self, post: Comment, body: str) -> None:
        self._rewritten.add((post.kind, post.id))
        if body.strip() != post.body.strip():
            self._forge.edit(self._request, post, body)


def _needs_work(finding: Finding) -> bool:
    return finding.stands and not is_old(finding) and finding.history != "resolved"


def _aliases(entry: Entry) -> tuple[str, ...]:
    return entry.said.aliases if isinstance(entry, Claimed) else ()


def _last_seen(entries: Iterable[Entry]) -> list[Finding]:
    """Each finding as the last review left it."""
    states = ([*last_states(own).values()][-1] for own in by_finding(entries).values())
    return [
        found.finding
        if found.finding.stands and not found.gone
        else found.finding.but(history="resolved")
        for found in states
    ]
