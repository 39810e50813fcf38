"""From the working tree and the open findings to a request."""

from moot_orchestrator.errors import InputError
from moot_orchestrator.flows.common.start import Prepared, Start
from moot_orchestrator.flows.recheck.flow import RecheckRequest
from moot_orchestrator.flows.recheck.options import RecheckOptions


def prepare(start: Start, options: RecheckOptions) -> Prepared:
    start.seating.require_trust("moot recheck")
    known = start.left_open() if options.findings is None else options.findings
    standing = [finding for finding in known if finding.stands and finding.origin != "old"]
    proved = tuple(finding for finding in standing if finding.proved and finding.proof)
    if not proved:
        raise InputError(
            "This branch has no open finding with a proof to run. `moot review` examines those "
            "without one, and `moot recheck RUN` takes the findings of another review."
        )
    notes = start.notes
    if unproved := len(standing) - len(proved):
        notes += (f"Open findings without a proof, which were not checked: {unproved}.",)
    return Prepared(RecheckRequest(findings=proved, notes=notes), "Recheck of the working tree")
