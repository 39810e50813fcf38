"""From a frozen change and its options to a request."""

from moot_orchestrator.changes.records import Change
from moot_orchestrator.config import catalogue
from moot_orchestrator.config.seating import Seating
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.flows.changeset import second_look
from moot_orchestrator.flows.changeset.options import ChangesetOptions
from moot_orchestrator.flows.changeset.request import BackgroundFacts, ChangesetRequest
from moot_orchestrator.flows.common.documents import clean
from moot_orchestrator.flows.common.guidance import share
from moot_orchestrator.flows.common.sizing import LENSES
from moot_orchestrator.flows.common.start import NothingToReview, Prepared, Start
from moot_orchestrator.records import Seat


def prepare(start: Start, options: ChangesetOptions) -> Prepared:
    request = review_request(start, options)
    if last := start.last_review():
        request = request.but(second_look=second_look.chosen(request, last), reviewed_before=True)
    return Prepared(request, title(request.change))


def title(change: Change) -> str:
    if all(file.skipped for file in change.files):
        return "Nothing to review"
    return f"Review of {change.branch or change.head[:12] or 'the working tree'}"


def review_request(start: Start, options: ChangesetOptions) -> ChangesetRequest:
    seating = start.seating
    # Globs to exclude add to the configured ones. Every other option replaces its setting.
    excluded = (*seating.config.review.exclude, *options.exclude)
    intent = clean(options.intent, "The intent").strip()
    options = start.configured(options).but(exclude=excluded, intent=intent or start.intent)
    try:
        change = start.selected(options.include or seating.config.review.include, excluded)
    except NothingToReview as nothing:
        # Leaving out a blocker's file must not turn --allow-empty into a way past it.
        # Whether a finding applies is known only as the review runs, so any work at all gets one.
        change = nothing.change
        if not (start.may_be_empty(options.allow_empty) and change.lineage.before):
            raise
        change = start.guided(change)

    chosen = seating.chosen()
    panel = chosen or _lenses(seating)
    verifiers = seating.verifiers()
    seating.require([*chosen, *verifiers], panel)
    reviewers = sum(seat.agent.kind != "analyser" for seat in panel)
    if options.quorum and options.quorum > (reviewers or len(panel)):
        raise ConfigError(
            f"A quorum of {options.quorum} needs more than the {reviewers} seats chosen. "
            "An analyser does not count towards it."
        )
    blame = start.blame(change.files)
    return ChangesetRequest(
        **dict(options),
        change=change,
        panel=tuple(map(_with_window, panel)),
        by_table=not chosen,
        verifiers=tuple(verifiers),
        notes=(*start.notes, *blame.notes),
        background=BackgroundFacts(share=share([*panel, *verifiers]), origins=blame.origins),
        noted=start.noted,
        described=bool(start.intent and not intent),
    )


def _with_window(seat: Seat) -> Seat:
    if seat.agent.context_tokens or seat.agent.kind != "api":
        return seat
    window = catalogue.window(seat.agent.listed_model)
    return seat.but(agent=seat.agent.but(context_tokens=window))


def _lenses(seating: Seating) -> list[Seat]:
    """The sizing table's seats, and the user's own that ask to sit when their field is touched."""
    names = [lens.name for lens in LENSES]
    lenses = [seating.lens(name) for name in names]
    own = [seat for seat in seating.configured() if seat.name.lower() not in names]
    return [*lenses, *(seat for seat in own if seat.when == "auto" or seating.choice.everyone)]
