"""From a frozen change and claims about it to a request."""

from moot_orchestrator.errors import ConfigError
from moot_orchestrator.flows.changeset.request import BackgroundFacts
from moot_orchestrator.flows.common.documents import clean
from moot_orchestrator.flows.common.guidance import share
from moot_orchestrator.flows.common.start import Prepared, Start
from moot_orchestrator.flows.verify.flow import VerifyRequest
from moot_orchestrator.flows.verify.options import VerifyOptions


def prepare(start: Start, options: VerifyOptions) -> Prepared:
    assert start.change is not None, "the flow was started on a change"
    verifiers = start.seating.verifiers()
    if not verifiers:
        raise ConfigError("No model can verify the claims. Name one with --model.")
    start.seating.require(verifiers, verifiers)
    # A claim past the limit would stand unread, and count as one that the verifiers had kept.
    options = start.configured(options).but(
        intent=clean(options.intent, "The intent").strip(), max_verified=len(options.claims) or 1
    )
    request = VerifyRequest(
        **dict(options),
        change=start.guided(start.change),
        panel=(),
        by_table=False,
        verifiers=tuple(verifiers),
        notes=start.notes,
        background=BackgroundFacts(share=share(verifiers)),
    )
    return Prepared(request, "Verification of claims")
