"""Run the script once. Whoever asked reads its output, so there is no verdict."""

from moot_orchestrator.engine.api import run_script
from moot_orchestrator.flows.probe.options import ProbeOptions
from moot_orchestrator.results import Result


def probe(request: ProbeOptions) -> Result:
    return Result(outcome=run_script(request.script, key="probe").result().model_dump(mode="json"))
