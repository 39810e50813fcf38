"""Who can sit: the configuration and the flags, against the agents on offer."""

import itertools
from collections.abc import Iterable, Sequence

from moot_orchestrator import personas
from moot_orchestrator.config import Config, SeatConfig
from moot_orchestrator.config_files import nearest
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.providers import KEY_NAMES, split_model, strength, vendor_of
from moot_orchestrator.records import Offer, Record, Seat, digest

UNTRUSTED = "untrusted"
NO_MODEL = (
    "No model is configured. Pass --model PROVIDER:NAME (such as openai:gpt-5.5), or run "
    "`moot init`."
)


class Choice(Record):
    """The flags that choose seats."""

    seats: tuple[str, ...] = ()
    preset: str | None = None
    models: tuple[str, ...] = ()
    everyone: bool = False


class Bench:
    def __init__(self, config: Config, offers: Iterable[Offer], choice: Choice) -> None:
        self._config = config
        self._choice = choice
        self._offers = {offer.name: offer for offer in offers}
        named = [name for name in self._offers if not name.endswith(":*")]
        candidates = [self.agent(name) for name in dict.fromkeys(choice.models or named)]
        self._candidates = [offer for offer in candidates if offer.kind != "analyser"]
        self.pool = _mix_vendors([offer for offer in self._candidates if not offer.problem])
        """The agents that can take any persona, so ordered that neighbours differ in vendor."""
        self._dealer = itertools.cycle(self.pool)

    @property
    def untrusted(self) -> bool:
        return self._choice.preset == UNTRUSTED

    def agent(self, name: str) -> Offer:
        if name in self._offers:
            return self._offers[name]
        provider, model = split_model(name)
        if any_model := self._offers.get(f"{provider}:*"):
            return any_model.but(
                name=name,
                model=name,
                vendor=vendor_of(model) or provider,
                definition=digest(any_model.definition, name)[:16],
            )
        usable = [offer.name for offer in self._offers.values() if not offer.problem]
        return Offer(name=name, problem=f"no agent {name!r} is on offer. {nearest(name, usable)}")

    def seat(self, name: str) -> Seat:
        """A configured seat, else a built-in persona on the next agent, else a bare agent."""
        if name in self._config.seats:
            return self._build(name, self._config.seats[name])
        if name.lower() in personas.NAMES:
            return self._build(name.lower(), SeatConfig(persona=name))
        if name in self._offers or split_model(name)[0]:
            return self._build(name, SeatConfig(agent=name))
        known = [*self._config.seats, *personas.NAMES, *self._offers]
        raise ConfigError(f"No seat, persona or agent is named {name!r}. {nearest(name, known)}")

    def lens(self, name: str) -> Seat:
        """The configured seat that bears a persona's name, else that persona on the next agent."""
        own = next((seat for seat in self._config.seats if seat.lower() == name), None)
        if own and not self._choice.models:
            return self.seat(own)
        return self._build(name, SeatConfig(persona=name))

    def chosen(self) -> list[Seat]:
        """The seats that the user named; empty if none."""
        choice, presets = self._choice, self._config.presets
        names: Sequence[str] = ()
        if choice.preset in presets:
            names = presets[choice.preset].seats
            if not names:
                raise ConfigError(f"The preset {choice.preset!r} has no seats; add one.")
        elif choice.preset and not self.untrusted:
            known = [*presets, UNTRUSTED]
            raise ConfigError(
                f"No preset is named {choice.preset!r}. {nearest(choice.preset, known)}"
            )
        elif choice.seats:
            names = [
                seat
                for name in choice.seats
                for seat in (presets[name].seats if name in presets else [name])
            ]
        elif not choice.models:
            names = self._config.default_seats
        if names and choice.everyone:
            names = [*names, *(name for name, seat in self._config.seats.items() if seat.extra)]
        return [self.seat(name) for name in dict.fromkeys(names)]

    def configured(self) -> list[Seat]:
        """Every seat of the configuration that sits unasked; none if --model names the agents."""
        return [
            self.seat(name)
            for name, seat in self._config.seats.items()
            if not self._choice.models and (self._choice.everyone or not seat.extra)
        ]

    def verifiers(self) -> list[Seat]:
        """A fresh seat for each agent that may collapse and verify claims."""
        named = self._config.verifier
        if named in self._config.seats and named not in self._offers:
            named = self._config.seats[named].agent
        offers = [self.agent(named)] if named and not self._choice.models else self.pool
        if any(offer.kind == "analyser" for offer in offers):
            raise ConfigError(f"The verifier {named!r} is an analyser; name a model's agent.")
        seats = []
        for offer in offers:
            # What the user allows an agent as a seat also holds when it verifies.
            own = [seat for seat in self._config.seats.values() if seat.agent == offer.name]
            limits = SeatConfig(
                agent=offer.name,
                timeout=max(seat.timeout for seat in own or [SeatConfig()]),
                retries=max(seat.retries for seat in own or [SeatConfig()]),
                repo_access=any(seat.repo_access for seat in own or [SeatConfig()]),
            )
            seats.append(self._build(f"verifier:{offer.name}", limits))
        return seats

    def require(self, named: Iterable[Seat], panel: Iterable[Seat]) -> None:
        """Stop before anything is spent if a named seat or model cannot run, or if nobody can."""
        problems = [
            f"Seat {seat.name}: {seat.agent.problem}" for seat in named if seat.agent.problem
        ]
        if self._choice.models:
            problems += [f"{o.name}: {o.problem}" for o in self._candidates if o.problem]
        if problems:
            raise ConfigError("\n".join(dict.fromkeys(problems)))
        if all(seat.agent.problem for seat in panel):
            raise ConfigError(self._nobody())

    def _nobody(self) -> str:
        if self._candidates and not self.pool:
            reasons = "".join(f"\n  {offer.name}: {offer.problem}" for offer in self._candidates)
            return f"No agent can run:{reasons}"
        if self.pool:
            return "No seat's agent can run; --dry-run says why for each."
        ready = [
            name.removesuffix(":*")
            for name, offer in self._offers.items()
            if name.endswith(":*") and not offer.problem
        ]
        found = f"found one for {', '.join(ready)}" if ready else "found none"
        return f"{NO_MODEL} Looked for the keys {', '.join(KEY_NAMES)}, and {found}."

    def _build(self, name: str, seat: SeatConfig) -> Seat:
        lens = (seat.persona or name).lower()
        lens = lens if lens in personas.NAMES else ""
        agent = self.agent(seat.agent) if seat.agent else self._deal(lens)
        if self.untrusted and agent.kind == "analyser":
            agent = agent.but(problem="an analyser reads the repository, which this preset forbids")
        return Seat(
            name=name,
            agent=agent,
            persona=seat.prompt or personas.text(lens or "general"),
            lens=lens,
            repo_access=seat.repo_access and not self.untrusted,
            **seat.model_dump(
                include={"effort", "timeout", "retries", "mode", "when", "paths", "words"}
            ),
        )

    def _deal(self, lens: str) -> Offer:
        if not self.pool:
            return (
                self._candidates[0] if self._candidates else Offer(name="", problem=self._nobody())
            )
        dealt = next(self._dealer)
        if lens != "pentester":
            return dealt
        return max([dealt, *self.pool], key=lambda offer: strength(offer.model))


def _mix_vendors(offers: Sequence[Offer]) -> list[Offer]:
    by_vendor: dict[str, list[Offer]] = {}
    for offer in offers:
        by_vendor.setdefault(offer.vendor or offer.name, []).append(offer)
    return [offer for rank in itertools.zip_longest(*by_vendor.values()) for offer in rank if offer]
