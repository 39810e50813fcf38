"""From a frozen change and its options to a review that also mends what it finds."""

from moot_orchestrator.config import casting
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.flows.changeset.start import review_request, title
from moot_orchestrator.flows.common.start import Prepared, Start
from moot_orchestrator.flows.fix.flow import FixRequest
from moot_orchestrator.flows.fix.options import FixOptions


def prepare(start: Start, options: FixOptions) -> Prepared:
    review = review_request(start, options)
    start.seating.require_trust("--fix")
    able = casting.authors(start.seating, [*review.panel, *review.verifiers])
    if not able or not able[0].repo_access:
        raise ConfigError(
            "--fix needs an agent that may edit a copy of the repository. Configure a seat named "
            "`author` on a model or a command, without repo_access = false."
        )
    start.seating.require(able[:1], able[:1])
    request = FixRequest(**dict(options), review=review, author=able[0])
    return Prepared(request, title(review.change))
