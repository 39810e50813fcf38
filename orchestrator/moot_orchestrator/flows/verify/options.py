"""What `moot eval run` gives the verifiers when it scores them alone."""

from moot_orchestrator.flows.changeset.options import ChangesetOptions
from moot_orchestrator.flows.common.options import option
from moot_orchestrator.flows.match.options import BlindClaim


class VerifyOptions(ChangesetOptions):
    """Verify claims about a change that no seat has made."""

    claims: tuple[BlindClaim, ...] = option((), "What somebody said about the change.")
