"""The hidden note that starts each text that Moot posts.

The summary's note holds the pull request's part of the ledger, for a machine that has seen no
earlier run. Pull requests outlive upgrades, so every note that Moot ever wrote must stay readable.
"""

import base64
import bisect
import hmac
import lzma
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pydantic import Field

from moot.forges.base import ForgeError, Request
from moot_orchestrator.findings.ledger import (
    CLAIM_CHARS,
    Applied,
    Claimed,
    Entry,
    Noted,
    Offered,
    Reran,
    Ruled,
    Tried,
    by_finding,
    claim_mark,
    said,
)
from moot_orchestrator.findings.state import last_states
from moot_orchestrator.findings.verdict import blocks
from moot_orchestrator.masking import masked
from moot_orchestrator.records import Record, Severity
from moot_orchestrator.results import Claim, Finding, Proof

VERSION = 2
SCRIPT_CHARS = 4000
REASON_CHARS = 200
COMMENT_CLAIMS = 4
LEDGER_BYTES = 40_000
"""Of a text's 65,536. The rest is for people."""
_NOTE = re.compile(r"<!-- moot ([A-Za-z0-9+/=]+) -->(?:<!-- ledger ([A-Za-z0-9+/=]*) -->)?")


class Note(Record):
    version: Literal[1, 2] = 2
    head: str = ""
    findings: tuple[Finding, ...] = ()
    """That of a comment. In version 1, the summary's note had all the others here."""
    covers: str | None = None
    """A hash of the lines that a comment with a suggestion was put on."""
    seals: tuple[str, ...] | None = None
    """They show that the ledger is as Moot wrote it, since any writer can edit a comment."""
    ledger: Noted = Field(default_factory=Noted, exclude=True)

    def line(self) -> str:
        packed = base64.b64encode(self.model_dump_json(exclude_none=True).encode())
        ledger = f"<!-- ledger {_packed(self.ledger)} -->" if self.ledger != Noted() else ""
        return f"<!-- moot {packed.decode()} -->{ledger}"


class _NoteVersion(Record):
    version: int


def read_note(body: str) -> Note | None:
    """A note counts only at the very start, where quoted code or an agent's text cannot be."""
    found = _NOTE.match(body)
    try:
        packed = base64.b64decode(found[1] if found else "")
        if _NoteVersion.model_validate_json(packed).version > VERSION:
            raise ForgeError("A newer Moot has posted on this pull request. Upgrade this one.")
        note = Note.model_validate_json(packed)
    except ValueError:
        return None
    if not (found and found[2]):
        return note
    try:
        text = lzma.LZMADecompressor().decompress(base64.b64decode(found[2]), 64 << 20)
        return note.but(ledger=Noted.model_validate_json(text))
    except (ValueError, lzma.LZMAError):
        return note.but(ledger=Noted(missing="unreadable"))


def split_note(body: str) -> tuple[Note | None, str]:
    """The note, and the text after it."""
    found = _NOTE.match(body)
    return read_note(body), body[found.end() if found else 0 :]


def seals(ledger: Noted, request: Request, secrets: Iterable[str]) -> tuple[str, ...]:
    """One for each secret, as a later job may share only some of them with this one."""
    text = f"moot note {request.repository.lower()} {request.number} {ledger.model_dump_json()}"
    return tuple(
        hmac.new(each.encode(), text.encode(), "sha256").hexdigest()[:32] for each in secrets
    )


def masked_ledger(ledger: Noted) -> Noted:
    """Without its secrets, and with every block. A store's whole entry replaces a masked one."""
    shown = masked(ledger)
    if shown == ledger:
        return ledger
    pairs = list(zip(ledger.entries, shown.entries, strict=True))
    # By finding, and by a masked claim's mark, the marks of the claims that now read so.
    marks: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for old, new in pairs:
        if isinstance(old, Claimed) and isinstance(new, Claimed):
            for claim, as_shown in zip(old.said.claims, new.said.claims, strict=True):
                marks[old.finding][claim_mark(as_shown)].add(claim_mark(claim))
    entries = []
    for old, new in pairs:
        if isinstance(new, Ruled):
            asked = set(new.covers)
            covered = {mark for mark, were in marks[new.finding].items() if were <= asked}
            if (covers := asked - marks[new.finding].keys() | covered) != asked:
                new = new.but(covers=tuple(sorted(covers)))
        elif isinstance(new, Tried) and isinstance(old, Tried):
            # A masked script is another script. That the finding was proved is still true.
            if new.proof.script != old.proof.script:
                new = new.but(proof=new.proof.but(script=""))
            new = new if new.patch == old.patch else new.but(patch=None)
        elif isinstance(new, Offered) and new != old:
            continue
        entries.append(new if new == old else new.but(complete=False))
    return shown.but(entries=tuple(entries))


def of_comment(finding: Finding) -> Finding:
    """Enough to know a comment's finding again, even if the summary was never posted."""
    facts = finding.model_dump(include={"status", "anchored", "origin"})
    facts["history"] = "resolved" if finding.history == "resolved" else None
    short = _shortened(said(finding).but(claims=finding.claims[:COMMENT_CLAIMS]))
    return short.but(**facts, excerpt=finding.excerpt, position=finding.position)


def fitted(ledger: Noted, fail_on: Severity) -> Noted:
    """Texts are shortened first, then what never blocked is left out, and only then blockers."""
    ledger = masked_ledger(ledger)
    if _fits(ledger):
        return ledger
    found = by_finding(ledger.entries).values()
    blocked = [own for own in found if _has_blocked(own, fail_on)]
    others = [own for own in found if not _has_blocked(own, fail_on)]
    short = [list(_abridged(own)) for own in (*blocked, *others)]

    def first(count: int) -> Noted:
        entries = tuple(entry for own in short[:count] for entry in own)
        lost = blocked[-1][0].id if count < len(blocked) else ""
        return Noted(entries=entries, missing=ledger.missing or lost)

    too_many = bisect.bisect(range(len(short) + 1), False, key=lambda n: not _fits(first(n)))
    return first(max(too_many - 1, 0))


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[:width]} [...]"


def _packed(ledger: Noted) -> str:
    text = ledger.model_dump_json().encode()
    return base64.b64encode(lzma.compress(text, preset=2)).decode()


def _fits(ledger: Noted) -> bool:
    return len(_packed(ledger)) <= LEDGER_BYTES


def _has_blocked(entries: Sequence[Entry], fail_on: Severity) -> bool:
    states = last_states(entries, fail_on).values()
    return any(found.confirmed or blocks(found.finding, fail_on) for found in states)


def _abridged(entries: Sequence[Entry]) -> Iterator[Entry]:
    """What the rules need. To lack the rest may cost a call, and lifts nothing."""
    applied = [entry for entry in entries if isinstance(entry, Applied)]
    for entry in entries:
        if isinstance(entry, Claimed):
            yield entry.but(said=_shortened(entry.said), complete=False)
        elif isinstance(entry, Ruled):
            reason = clip(entry.ruling.reason, REASON_CHARS)
            ruling = entry.ruling.but(reason=reason, evidence="", opened=())
            ruling = ruling.but(void=clip(ruling.void, REASON_CHARS))
            yield entry.but(ruling=ruling, rebuttals=(), complete=False)
        elif isinstance(entry, Tried):
            run, script = entry.proof.change, entry.proof.script
            if run and not entry.proof.problem and len(script) <= SCRIPT_CHARS:
                change, base = (
                    each and each.but(output=each.output.strip().rpartition("\n")[2])
                    for each in (run, entry.proof.base)
                )
                proof = Proof(script=script, change=change, base=base, tree=entry.proof.tree)
                yield entry.but(proof=proof, patch=None, complete=False)
        elif not (isinstance(entry, Offered | Reran) or entry in applied[:-1]):
            yield entry


def _shortened(finding: Finding) -> Finding:
    def words(of: Finding | Claim) -> dict[str, str]:
        return {"file": clip(of.file, 1000), "claim": clip(of.claim, CLAIM_CHARS)}

    claims = (claim.but(**words(claim), failure="", fix="", quote="") for claim in finding.claims)
    return finding.but(**words(finding), claims=tuple(claims))
