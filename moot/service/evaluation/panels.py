"""The options of `moot eval run`, the panels that they name, and the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from moot.reports.scorecard import ScorecardFormat
from moot.service.core import Service
from moot.service.options import RunOptions
from moot_orchestrator import VERSION
from moot_orchestrator.config.files import load_config
from moot_orchestrator.config.sections import AnyCase
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.flows.common.options import Options, option
from moot_orchestrator.flows.match.start import judge
from moot_orchestrator.records import Offer, Seat, Severity, digest


class EvaluationOptions(Options):
    presets: tuple[str, ...] = option(
        (), "A panel to score. Repeatable.", "NAME", name="preset", heading="Panel"
    )
    models: tuple[str, ...] = option(
        (),
        "A panel on this model, or on several joined by commas. Repeatable.",
        "PROVIDER:NAME",
        name="model",
        heading="Panel",
    )
    base_url: str | None = option(
        None, "An OpenAI-compatible server for --model.", "URL", heading="Panel"
    )
    judge: str | None = option(
        None, "Who matches claims to defects; by default, a verifier.", "AGENT", heading="Panel"
    )
    fail_on: Annotated[Severity | None, AnyCase] = option(
        None, "The least severity that blocks. By default, major.", "SEVERITY"
    )
    require_proof: bool = option(False, "Let only proved findings block.")
    parallel: int = option(4, "Reviews at once.", "N", heading="Running", ge=1)
    dry_run: bool = option(False, "Price what is left to do; call no agent.", heading="Running")
    no_cache: bool = option(False, "Review again what is already reviewed.", heading="Running")
    no_net: bool = option(False, "Let no agent reach any network.", heading="Running")

    @property
    def every_model(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(model for given in self.models for model in models_in(given)))


class ScorecardOptions(Options):
    format: Annotated[ScorecardFormat, AnyCase] = option(
        "text", "The report's form.", heading="Report"
    )
    output: Path | None = option(None, "Write it here.", "FILE", short="-o", heading="Report")


def models_in(panel: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, panel.split(","))))


@dataclass(frozen=True)
class Panel:
    name: str
    service: Service
    options: dict[str, Any]
    """For each of its runs."""
    definition: str
    """A hash of who sits and how. While it is the same, earlier runs stand."""
    verification: str = ""
    """The same of its verifiers alone, whose score is shared by the panels that have them."""


def panels(service: Service, asked: EvaluationOptions) -> list[Panel]:
    """Raises before anything is spent if one of them cannot sit."""
    own = _without_flag_models(service) if asked.models and asked.presets else service
    chosen: list[tuple[str, Service, str | None]] = [
        *((name, own, name) for name in asked.presets),
        *((name, replace(service, models=models_in(name)), None) for name in asked.models),
    ]
    names = [",".join(sorted(models_in(name.lower()))) for name, _, _ in chosen]
    for name in names:
        if not name:
            raise ConfigError("--preset and --model each need a name.")
        if names.count(name) > 1:
            raise ConfigError(f"The panel {name!r} is named twice. Name each once.")
    return [_panel(*one, asked) for one in chosen or [("default", service, None)]]


def judging(service: Service, asked: EvaluationOptions) -> tuple[Panel, Offer]:
    """One judge for every panel, and its agent."""
    service = replace(service, models=()) if asked.presets and service.config.verifier else service
    options = {"seats": asked.judge, "no_net": asked.no_net, "no_cache": True}
    seating = service.seating(RunOptions.take(options | {"dry_run": asked.dry_run}))
    seat = judge(seating)
    return Panel(seat.agent.name, service, options, digest(VERSION, _defined([seat]))), seat.agent


def _panel(name: str, service: Service, preset: str | None, asked: EvaluationOptions) -> Panel:
    options = {"preset": preset and preset.lower()} | asked.model_dump(
        include={"fail_on", "require_proof", "no_net"}, exclude_defaults=True
    )
    seating = service.seating(RunOptions.take(options | {"dry_run": asked.dry_run}))
    try:
        seats = seating.chosen()
    except ConfigError as error:
        raise ConfigError(
            f"{error} An evaluation takes its panels from your own configuration or --config, "
            "and never from the repository's moot.toml."
        ) from None
    verifiers = seating.verifiers()
    seating.require([*seats, *verifiers], seats or verifiers)
    dealt = [] if seats else [*(seating.seat(o.name) for o in seating.pool), *seating.configured()]
    parts = {"review", "environment", "environments"}
    settings = service.config.model_dump(mode="json", include=parts, exclude_defaults=True)
    definition = digest(VERSION, options, settings, _defined([*seats, *dealt, *verifiers]))
    rules = {name: value for name, value in options.items() if name != "preset"}
    verification = digest(VERSION, rules, settings, _defined(verifiers))
    # A result that one panel reused from another would hide what it costs.
    return Panel(name, service, options | {"no_cache": True}, definition, verification)


def _without_flag_models(service: Service) -> Service:
    """Else the models of the other panels would verify a preset's findings, and fill its seats."""
    config = service.config
    added = config.agents.keys() - load_config(service.settings).agents.keys()
    offered = [offer.name for offer in service.client.offers() if not offer.name.endswith(":*")]
    pool = config.pool or tuple(name for name in offered if name not in added)
    if not pool:
        # With no pool at all, every offer would count. The seats' own models are always in it.
        pool = tuple(dict.fromkeys(seat.agent for seat in config.seats.values() if seat.agent))
    return replace(service, models=(), config=config.but(pool=pool))


def _defined(seats: Sequence[Seat]) -> list[str]:
    """Sorted, since a cluster's offers come in the order of its workers."""
    return sorted(
        digest(seat.model_dump(exclude={"agent", "spares"}), seat.agent.name, seat.agent.definition)
        for seat in seats
    )
