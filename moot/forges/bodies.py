"""What Moot writes on a pull request: one summary, and a comment on each finding's line."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from moot.forges.notes import Note, clip, masked_ledger, of_comment, split_note
from moot.reports.blocks import Block, Bullets, Code, Heading, Line, Paragraph, Span
from moot.reports.formats import alerts, markdown
from moot.reports.views import findings as views
from moot.reports.views.frame import seats_and_notes, totals
from moot.reports.views.proofs import project_tests
from moot.reports.views.words import badge, count, qualifier
from moot_orchestrator.changes.render import listed
from moot_orchestrator.masking import learned, masked, secrets_in
from moot_orchestrator.results import Finding, Report

BODY_LIMIT = 65_536
"""GitHub's, which is the lowest. It counts characters; Moot counts bytes, which are never fewer."""
EMPTY_NOTE = Note()
ANSWER_SERVER = (
    "To answer, comment `/moot ask ID QUESTION`, `/moot dispute ID FACT` or `/moot review`. A "
    "writer who is not the author can `/moot dismiss ID REASON` or `/moot override REASON`."
)
ANSWER_JOB = (
    "To set a finding aside, a writer who is not the author can comment `/moot dismiss ID REASON` "
    "and run the job again."
)
_RESERVED_BYTES = 1000
"""For the folds' tags, and the notice of what was left out."""
# A fenced block, or a code span that Markdown's writer would give as plain text.
_CODE = re.compile(r"```(?:[\w+#-]*\n)?(.*?)```|`([^`\n]+)`", re.DOTALL)
_ESCAPE = re.compile(rf"{markdown.JOINER}|\\(?=[`*\[\]|~$_#+=-])")


class Part(NamedTuple):
    markdown: str
    fold: str = ""
    """The title of the fold that it is in. Never an agent's words."""


def comment(finding: Finding, suggestion: str = "", covers: str | None = None) -> str:
    """Nothing in it depends on the run, so that an unchanged finding needs no edit.

    `suggestion` is Markdown, and takes the place of the patch.
    """
    finding = masked(finding)
    state = finding.status
    state_words = f"{state}, {views.basis(finding)}" if finding.stands else state
    if finding.history == "resolved":
        state_words = "no longer found"
    if finding.dismissed_by:
        state_words += f" by {finding.dismissed_by}"
    state_words = views.marks(state_words, views.origin_label(finding))
    mark = Paragraph([badge(finding.severity), f", {state_words} ", Span(finding.id, "code")])
    shown = finding.but(excerpt=None, patch=None if suggestion else finding.patch)
    parts = [_part(mark), *map(_part, _essentials(shown))]
    if suggestion:
        parts.append(Part(f"With this change, the proof passes:\n\n{suggestion}\n"))
        parts += map(_part, project_tests(finding))
    fold = "Proof" if finding.proved else "Evidence"
    parts += [_part(block, fold=fold) for block in _evidence(shown)]
    return _fit(Note(findings=(of_comment(finding),), covers=covers), parts)


def summary(
    report: Report,
    head: str,
    inline: Collection[str],
    remarks: Sequence[str] = (),
    note: Note = EMPTY_NOTE,
    served: bool = False,
) -> str:
    """`inline` has the ids of the findings with a comment. The note's ledger must fit."""
    report = masked(report)
    shortfalls = alerts.shortfalls(report)
    verdict = report.verdict or "nothing to review"
    also = ", and INCOMPLETE" if shortfalls and verdict != "INCOMPLETE" else qualifier(report)
    opening: list[Block] = [Heading(f"Moot: {verdict}{also}", 1), Paragraph(_scope(report, head))]
    if report.override:
        opening.append(Paragraph(report.override.sentence))
    if said := report.outcome.get("summary"):
        opening.append(Paragraph(f"In a reviewer's words: {clip(' '.join(said.split()), 500)}"))
    if shortfalls:
        opening.append(Paragraph("Part of this review was not done, so it approves nothing."))
    opening += map(Paragraph, (*report.caveats, *remarks, ANSWER_SERVER if served else ANSWER_JOB))
    parts = [_part(*opening), _part(Bullets([clip(reason, 1000) for reason in shortfalls]))]

    standing = views.against_change(report.findings)
    blockers = [finding for finding in standing if alerts.level(finding, report) == "error"]
    others = [finding for finding in standing if alerts.level(finding, report) != "error"]
    if blockers:
        parts += [_part(Heading(f"Blockers ({len(blockers)})")), *_listed(blockers, inline)]
    if left_out := [row for row in report.coverage if row.state in ("failed", "skipped")]:
        reasons = dict.fromkeys(row.reason or row.state for row in left_out)
        paths = {why: [r.path for r in left_out if (r.reason or r.state) == why] for why in reasons}
        items = [f"{listed(paths[why])} ({clip(why, 300)})" for why in reasons]
        parts.append(_part(Heading("Not reviewed"), Bullets(items)))
    parts += _listed(others, inline, f"Findings that do not block ({len(others)})")
    old = list(filter(views.is_old, report.findings))
    parts += _listed(old, inline, f"{views.OLD_HEADING} ({len(old)})")
    closed = report.but(
        findings=tuple(f.but(patch=None) for f in report.findings if not f.stands), seats=()
    )
    parts += [_part(block, fold="Closed findings") for block in views.findings(closed)]
    facts = [*seats_and_notes(report), *([totals(report)] if report.run else ())]
    parts += [_part(block, fold="Seats, notes and cost") for block in facts]
    return _fit(note.but(head=head), parts)


def remasked(body: str) -> str:
    """A text that Moot has posted, with the secrets masked that an older Moot left in it."""
    note, rest = split_note(body)
    shown = note and note.but(findings=masked(note.findings), ledger=masked_ledger(note.ledger))
    start = shown.line() if shown and shown != note else body[: len(body) - len(rest)]
    # The rules must read the text as it was before it was escaped.
    escapes = {found.start() for found in _ESCAPE.finditer(rest)}
    places = [n for n in range(len(rest)) if n not in escapes]
    parts, done = [start], 0
    for secret in secrets_in("".join(rest[n] for n in places), learned(note)):
        # With the joiner, a bracket that follows makes no link of the marker.
        parts += [rest[done : places[secret.start]], secret.marker, markdown.JOINER]
        done = places[secret.end - 1] + 1
    return "".join([*parts, rest[done:]])


def _scope(report: Report, head: str) -> Line:
    rows = sorted(report.coverage, key=lambda row: -row.added - row.removed)
    added, removed = sum(row.added for row in rows), sum(row.removed for row in rows)
    size = f", which changes {count(len(rows), 'file')} (+{added:,} -{removed:,})"
    largest = ", ".join(clip(row.path, 200) for row in rows[:3])
    files = f"{size}{', most of all' if len(rows) > 3 else ':'} {largest}" if rows else ""
    return ["For ", Span(head[:12], "code"), f"{files}."]


def _listed(findings: Sequence[Finding], inline: Collection[str], fold: str = "") -> Iterator[Part]:
    """One line for a finding that has a comment, and all of any other."""
    for finding in sorted(findings, key=lambda finding: finding.id not in inline):
        label: list[str | Span] = [badge(finding.severity), " ", views.place_label(finding)]
        facts = views.marks(finding.status, views.basis(finding), views.origin_label(finding))
        name = Span(f"{facts}, "), Span(finding.id, "code")
        if finding.id in inline:
            claim = clip(" ".join(finding.claim.split()), 160)
            yield _part(Bullets([[*label, f" {claim} (", *name, ")"]]), fold=fold)
        else:
            shown = _part(Heading([*label, " (", *name, ")"], 3), *_essentials(finding))
            evidence = _folded("Evidence", markdown.write(_evidence(finding)))
            yield Part(f"{shown.markdown}\n{evidence}", fold)


def _essentials(finding: Finding) -> Iterator[Block]:
    """What is wrong, and how to mend it."""
    yield Paragraph(finding.claim)
    if finding.excerpt:
        yield Code("\n".join(finding.excerpt.lines), start=finding.excerpt.start, mark=finding.line)
    if failure := next((claim.failure for claim in finding.claims if claim.failure), ""):
        yield from _with_code("Failure", failure)
    if fix := next((claim.fix for claim in finding.claims if claim.fix), ""):
        yield from _with_code("Fix", fix)


def _evidence(finding: Finding) -> list[Block]:
    claims = tuple(claim.but(failure="", fix="") for claim in finding.claims)
    _claim, *rest = views.detail(finding.but(excerpt=None, diff=(), claims=claims), stored=False)
    return rest


def _with_code(label: str, text: str) -> Iterator[Block]:
    """An agent's code gets no language, since a forge acts on some, such as `suggestion`."""
    lead: list[str | Span] = [Span(f"{label}:", "strong"), " "]
    done = 0
    for found in _CODE.finditer(text):
        if found[2] is None or re.search("[<|]", found[2]):
            yield Paragraph([*lead, text[done : found.start()].strip()])
            yield Code((found[1] or found[2] or "").strip("\n"))
            lead, done = [], found.end()
    yield Paragraph([*lead, text[done:].strip()])


def _part(*blocks: Block, fold: str = "") -> Part:
    return Part(markdown.write(blocks), fold)


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{text}\n</details>\n" if title else text


def _fit(note: Note, parts: Sequence[Part]) -> str:
    """Whole parts are left out, as a cut inside one could turn its code into markup."""
    parts, kept = [part for part in parts if part.markdown.strip()], []
    bytes_left = BODY_LIMIT - _RESERVED_BYTES - len(note.line())
    for part in parts:
        if (size := len(part.markdown.encode()) + 1) <= bytes_left:
            kept.append(part)
            bytes_left -= size
    if left_out := len(parts) - len(kept):
        notice = (
            f"The forge's size limit left out {count(left_out, 'part')} of this text, which may be "
            "findings. The run's own report has everything."
        )
        kept.insert(1, _part(Paragraph(notice)))
    folds = itertools.groupby(kept, key=lambda part: part.fold)
    texts = (_folded(title, "\n".join(part.markdown for part in fold)) for title, fold in folds)
    return "\n".join([note.line() + "\n", *texts])
