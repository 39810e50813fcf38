"""What a changeset's seats are asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from moot_orchestrator.changes.guidance import WHOLE
from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.render import (
    LEGEND,
    estimate_tokens,
    header,
    outline,
    render,
    source_first,
)
from moot_orchestrator.changes.shards import Shard
from moot_orchestrator.engine.api import Asked, ask
from moot_orchestrator.flows.changeset import functions
from moot_orchestrator.flows.changeset.background import Background, joined
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.common import quoting
from moot_orchestrator.flows.common.replies import Review
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import Moved, Seat, Snapshot, digest

prompt = Prompts(__file__)
OUTLINE_HALVINGS = 2
SECOND_LOOK_OUTLINE = 1_000
"""The tokens in which a second look's seats are told of the whole change."""
OUTLINE_SHARE = 3
"""Beside a diff of what moved, an outline gets a third of a shard's room."""


@dataclass(frozen=True)
class Briefing:
    background: Background
    told: Sequence[str]
    second_look: bool = False
    """Whether the shards hold only what is new since an earlier review."""
    described: bool = False
    prefix: str = ""
    patch: str = ""
    earlier: str = ""
    """What a later round's seats should know of the one before, already fenced."""

    @classmethod
    def of(cls, request: ChangesetRequest, files: Sequence[FileChange] = ()) -> Self:
        """`files` is the change as it stands in a later round."""
        change = request.change
        background = Background(change, files or change.files, request.background, request.intent)
        return cls(background, request.told, request.second_look is not None, request.described)

    @property
    def files(self) -> Sequence[FileChange]:
        return self.background.files

    def ask_seats(
        self,
        shard: Shard,
        seats: Sequence[Seat],
        suffix: str,
        *,
        stale: bool,
        halves: bool,
        halved: int = 0,
    ) -> list[Asked[Review]]:
        """`suffix` ends each key.

        `stale`: a result that saw another snapshot will do. `halves`: if the shard is too long,
        its halves are asked instead. `halved`: how often that has happened.
        """
        paths, background = shard.paths, self.background
        guidance, intent = background.conventions(paths, halved), background.stated_intent(halved)
        shown = source_first(shard.files)
        passages = background.passages(shown, halved)
        template, whole = "review", ""
        context = joined(intent, background.overview(halved))
        if self.second_look:
            template = "second-look"
            whole = fence("outline", outline(self.files, SECOND_LOOK_OUTLINE >> halved))
            context = joined(intent, f"The whole change:\n\n{whole}", background.messages(halved))
        code = joined(
            fence("diff", render(shown)),
            prompt("functions", data=fence("code", functions.render(passages))) if passages else "",
        )
        # Its author may have had the same work reviewed before it was a pull request.
        plain = [
            (other.overview(halved), joined(code, other.history(paths, halved)))
            for other in (background.before_request() if self.described else ())
        ]
        code = joined(code, background.history(paths, halved))
        # Line numbers are left out, as a rebase changes them.
        content = [(header(file), [hunk.lines for hunk in file.hunks]) for file in shard.files]
        around = [(passage.path, passage.lines) for passage in passages]
        reuse = digest(self._text(template, intent, guidance, whole, ""), content, around)
        spans = [(f.path, h.new_start, h.new_lines.stop) for f in shard.files for h in f.hunks]
        # An edit can put an earlier line of the change at fault, and an analyser costs nothing.
        analysed = [f for f in self.files if f.path in paths] if self.second_look else shard.files
        return [
            ask(
                seat,
                self._text(template, context, guidance, code, seat.persona),
                Review,
                key=f"{self.prefix}review/{seat.name}{suffix}",
                role="review",
                files=filter(seat.agent.reads, paths),
                data={"lines": _added_lines(analysed)}
                if seat.agent.kind == "analyser"
                else {"hunks": spans},
                patch=self.patch,
                reuse=reuse,
                reuse_told=self.told,
                reuse_stale=stale,
                reuse_prompts=[
                    digest(self._text(template, said, guidance, text, seat.persona))
                    for said, text in plain
                ],
                final="too_long" if halves else None,
            )
            for seat in seats
        ]

    def ask_across(self, seat: Seat, tokens: int, halved: int = 0) -> Asked[Review]:
        """The pass that looks between shards. It covers no lines of its own."""
        text = outline(self.files, tokens)
        if halved:
            text = outline(self.files, estimate_tokens(text) >> halved)
        summary = fence("outline", text)
        background = self.background
        guidance, intent = background.conventions([WHOLE], halved), background.stated_intent(halved)
        context = joined(intent, background.messages(halved))
        return ask(
            seat,
            self._text("across", context, guidance, summary, ""),
            Review,
            key=f"{self.prefix}review/{seat.name}/across" + (f"-{halved}" if halved else ""),
            role="review",
            patch=self.patch,
            reuse=digest(self._text("across", intent, guidance, summary, "")),
            reuse_checks_code=True,
            reuse_told=self.told,
            final="too_long" if halved < OUTLINE_HALVINGS else None,
        )

    def ask_moved(
        self, seat: Seat, paths: Sequence[str], saw: Sequence[Snapshot], tokens: int, tree_id: str
    ) -> Asked[Review]:
        """Whether what moved since the snapshots that a seat saw breaks the files it reviewed."""
        reviewed = set(paths)
        files = [file for file in self.files if file.path in reviewed]
        summary = fence("outline", outline(files, tokens // OUTLINE_SHARE))
        background = self.background
        guidance, intent = background.conventions(paths), background.stated_intent()
        context = joined(intent, background.messages())
        since = {snapshot.tree: snapshot for snapshot in saw}
        return ask(
            seat,
            self._text("moved", context, guidance, summary, seat.persona),
            Review,
            key=f"{self.prefix}review/{seat.name}/moved",
            role="review",
            files=paths,
            patch=self.patch,
            reuse=digest(
                tree_id, sorted(since), self._text("moved", intent, guidance, summary, "")
            ),
            reuse_told=self.told,
            moved=Moved(since=tuple(since.values()), tokens=tokens),
            final="too_long",
        )

    def _text(self, name: str, context: str, guidance: str, change: str, persona: str) -> str:
        return prompt(
            name,
            standard=_standard(),
            legend=LEGEND,
            context=context,
            guidance=guidance,
            change=change,
            earlier=self.earlier,
            persona=persona,
        )


def _standard() -> str:
    script = quoting.script_rules()
    proof = script and "\n" + prompt("proof", script=script)
    return prompt("standard", severities=quoting.severities(), proof=proof)


def _added_lines(files: Sequence[FileChange]) -> dict[str, list[list[int]]]:
    ranges: dict[str, list[list[int]]] = {}
    for file in files:
        spans = ranges.setdefault(file.path, [])
        for number in filter(None, (row.new for row in file.rows("+"))):
            if spans and spans[-1][1] == number - 1:
                spans[-1][1] = number
            else:
                spans.append([number, number])
    return ranges
