"""From the working tree, a finding and a fact to a request."""

from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.flows.changeset.request import BackgroundFacts
from moot_orchestrator.flows.common.documents import clean
from moot_orchestrator.flows.common.guidance import share
from moot_orchestrator.flows.common.start import Prepared, Start
from moot_orchestrator.flows.dispute.flow import DisputeRequest
from moot_orchestrator.flows.dispute.options import DisputeOptions

MAX_FACT = 8000


def prepare(start: Start, options: DisputeOptions) -> Prepared:
    assert start.change is not None, "the flow was started on a change"
    fact = clean(options.fact, "The fact").strip()
    if not 0 < len(fact) <= MAX_FACT:
        raise InputError(f"Say what the verifiers should check, in up to {MAX_FACT:,} characters.")
    verifiers = start.seating.verifiers()
    if not verifiers:
        raise ConfigError("A dispute needs a model to verify it. Name one with --model.")
    start.seating.require(verifiers, verifiers)
    request = DisputeRequest(
        **dict(options.but(fact=fact)),
        change=start.guided(start.change),
        panel=(),
        by_table=False,
        verifiers=tuple(verifiers),
        notes=start.notes,
        background=BackgroundFacts(share=share(verifiers)),
    )
    return Prepared(request, f"Dispute of finding {options.finding}")
