"""From a script to a request."""

from moot_orchestrator.flows.common.start import Prepared, Start
from moot_orchestrator.flows.probe.options import ProbeOptions


def prepare(start: Start, options: ProbeOptions) -> Prepared:
    start.seating.require_trust("A probe")
    return Prepared(options, "Probe")
