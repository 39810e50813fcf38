"""The options of `moot dispute`."""

from moot_orchestrator.flows.changeset.options import ChangesetOptions
from moot_orchestrator.flows.common.options import option


class DisputeOptions(ChangesetOptions):
    """Have a finding verified again on the working tree, with a fact that the verifiers lacked."""

    finding: str = option("", "Its id.")
    fact: str = option("", "What the verifiers should check.")
