"""From a problem and its options to a request."""

from moot_orchestrator.config import casting
from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.flows.common.documents import headline
from moot_orchestrator.flows.common.start import Prepared, Start
from moot_orchestrator.flows.diagnose.flow import LABELS, DiagnoseRequest
from moot_orchestrator.flows.diagnose.options import DiagnoseOptions


def prepare(start: Start, options: DiagnoseOptions) -> Prepared:
    if start.snapshot is None:
        raise InputError("A diagnosis needs the code: run it inside that git repository.")
    start.seating.require_trust("moot diagnose")
    seats = casting.available(start.seating)
    if len(seats) == 1:
        seats.append(casting.opponent(start.seating, seats[0]))
    if len(seats) > len(LABELS):
        raise ConfigError(f"At most {len(LABELS)} seats can diagnose. Choose some with --seats.")
    if not any(seat.repo_access for seat in seats):
        raise ConfigError("No seat may read the repository. Seat one without repo_access = false.")
    guidance, guidance_notes = start.document_guidance(seats)
    request = DiagnoseRequest(
        **dict(options.but(test=options.test.strip())),
        problem=start.document.text,
        seats=tuple(seats),
        dry_run=start.seating.choice.dry_run,
        unconfigured=casting.unconfigured(start.seating),
        notes=(*start.notes, *guidance_notes),
        guidance=guidance,
    )
    return Prepared(request, f"Diagnosis: {headline(request.problem)}")
