"""Having seats review a change, shard by shard and across shards."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.shards import Shard, halve
from moot_orchestrator.engine.api import Asked
from moot_orchestrator.findings.places import Places
from moot_orchestrator.flows.changeset.briefing import OUTLINE_HALVINGS, Briefing
from moot_orchestrator.flows.common.coverage import Part
from moot_orchestrator.flows.common.replies import Review
from moot_orchestrator.records import Effort, Seat
from moot_orchestrator.results import Claim

HALVINGS = 6
"""Stop after six halvings: by then the rest of the prompt is what does not fit."""
EFFORTS = (None, *get_args(Effort))

Plan = Sequence[tuple[Shard, Sequence[Seat]]]
"""Each shard, with the seats that review it."""
Reviews = list[tuple[Shard, Asked[Review]]]


def review(
    briefing: Briefing, plan: Plan, tokens: int, tree_id: str, places: Places, quorum: int | None
) -> tuple[list[Part], list[Claim]]:
    """What each seat was asked, and all that they claim."""
    able = _across_seats(plan)
    crossing = [briefing.ask_across(seat, tokens) for seat in able[:1]]
    reviews = _review(briefing, plan, stale=len(plan) > 1)
    reviews, moved = _catch_up(briefing, reviews, tokens, tree_id)
    spare = able[1:] if quorum else []
    crossing = [_cross(briefing, first, spare, tokens) for first in crossing]
    parts = _parts(reviews, moved)
    parts += [Part(step.seat, (), step.step) for step in crossing]
    claims = [
        claim
        for step in (*(step for _, step in reviews), *moved, *crossing)
        for claim in Review.of(step.step).claims(step.seat.name, places)
    ]
    return parts, claims


def _review(briefing: Briefing, plan: Plan, stale: bool, suffix: str = "") -> Reviews:
    """Every seat's steps. A shard that proves too long for a seat's model is halved for it."""
    finished = []
    for halvings in range(HALVINGS + 1):
        whole = len(plan) == 1 and not (halvings or suffix)
        asked = []
        for shard, seats in plan:
            ending = "" if whole else f"/{shard.id}{suffix}"
            halves = halvings < HALVINGS and (len(shard.files) > 1 or bool(halve(shard)))
            steps = briefing.ask_seats(
                shard, seats, ending, stale=stale, halves=halves, halved=halvings
            )
            asked += [(shard, step, halves) for step in steps]
        halved: list[tuple[Shard, Sequence[Seat]]] = []
        for shard, step, halves in asked:
            if halves and step.step.failure == "too_long":
                halved += [(half, [step.seat]) for half in halve(shard)]
            else:
                finished.append((shard, step))
        plan = halved
    return finished


def _catch_up(
    briefing: Briefing, reviews: Reviews, tokens: int, tree_id: str
) -> tuple[Reviews, list[Asked[Review]]]:
    """Show each seat with stale results what has moved since, in one step.

    Where that cannot be shown, its stale shards are asked again. Returns the shards' results that
    stand, and the steps that the stale ones among them now rest on.
    """
    stale: dict[str, Reviews] = defaultdict(list)
    for shard, step in reviews:
        if step.step.saw:
            stale[step.seat.name].append((shard, step))
    asked = []
    for own in stale.values():
        # The sizing table gives each shard an effort of its own.
        seat = max((step.seat for _, step in own), key=lambda seat: EFFORTS.index(seat.effort))
        paths = list(dict.fromkeys(path for shard, _ in own for path in shard.paths))
        saw = [step.step.saw for _, step in own if step.step.saw]
        asked.append(briefing.ask_moved(seat, paths, saw, tokens, tree_id))
    unshown = [step.seat.name for step in asked if step.step.failure == "too_long"]
    again = [(shard, [step.seat]) for name in unshown for shard, step in stale[name]]
    kept = [(s, step) for s, step in reviews if not (step.step.saw and step.seat.name in unshown)]
    return (
        kept + _review(briefing, again, stale=False, suffix="/again"),
        [step for step in asked if step.seat.name not in unshown],
    )


def _parts(reviews: Reviews, moved: Sequence[Asked[Review]]) -> list[Part]:
    """A stale result covers no file. The step that looked at what moved does, if it was done."""
    parts = []
    stale: dict[str, list[FileChange]] = defaultdict(list)
    for shard, step in reviews:
        if step.step.saw:
            stale[step.seat.name] += shard.files
        else:
            parts.append(Part(step.seat, shard.files, step.step))
    return parts + [Part(step.seat, stale[step.seat.name], step.step) for step in moved]


def _across_seats(plan: Plan) -> list[Seat]:
    """Who can look between shards: first those that read the repository, the Cartographer first."""
    able: dict[str, Seat] = {}
    for seat in (seat for _, seats in plan for seat in seats):
        if len(plan) > 1 and seat.agent.kind != "analyser":
            able.setdefault(seat.name, seat)
    return sorted(able.values(), key=lambda s: (not s.repo_access, s.lens != "cartographer"))


def _cross(
    briefing: Briefing, asked: Asked[Review], spare: Sequence[Seat], tokens: int
) -> Asked[Review]:
    """The pass across shards: with a shorter outline if it is too long, else by a spare seat."""
    for halvings in range(1, OUTLINE_HALVINGS + 1):
        if asked.step.failure == "too_long":
            asked = briefing.ask_across(asked.seat, tokens, halvings)
    if asked.step.state == "done" or asked.step.salvaged or not spare:
        return asked
    again = briefing.ask_across(spare[0], tokens)
    return _cross(briefing, again, spare[1:], tokens)
