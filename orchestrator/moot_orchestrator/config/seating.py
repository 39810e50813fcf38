"""Who can sit: the configuration and the flags, against the agents on offer."""

import itertools
from collections.abc import Collection, Iterable, Sequence

from moot_orchestrator.config import allow_list, personas
from moot_orchestrator.config.checks import nearest
from moot_orchestrator.config.providers import (
    KEY_NAMES,
    PROVIDERS,
    SUGGESTED,
    split_model,
    strength,
    vendor_of,
)
from moot_orchestrator.config.schema import PROGRAMS, UNTRUSTED, Config, SeatConfig
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Offer, Record, Seat, digest

NO_MODEL = (
    f"No model is configured. Pass --model PROVIDER:NAME (such as {SUGGESTED['openai']}), or run "
    "`moot init`."
)
NO_ANALYSER = f"an analyser reads the repository, which the preset {UNTRUSTED!r} forbids"


class Choice(Record):
    """The flags that choose seats."""

    seats: tuple[str, ...] = ()
    preset: str | None = None
    models: tuple[str, ...] = ()
    everyone: bool = False
    dry_run: bool = False
    """A dry run shows the seats that cannot run, where any other run stops."""


class Seating:
    def __init__(self, config: Config, offers: Iterable[Offer], choice: Choice) -> None:
        self.config = config
        self.choice = choice
        self._offers = {offer.name: offer for offer in offers}
        self.untrusted = bool(_spelled(UNTRUSTED, [choice.preset or "", *choice.seats]))
        preset = _spelled(choice.preset or "", config.presets)
        self._asked = self._expand([preset] if preset else choice.seats)
        """The names of the seats that the flags choose."""
        candidates = dict.fromkeys(map(self.agent, self._pool_names()))
        self._candidates = [offer for offer in candidates if offer.kind != "analyser"]
        ready = [offer for offer in self._candidates if not offer.problem]
        self._built_in_only = self.untrusted and any(offer.kind == "api" for offer in ready)
        self.pool = _mix_vendors([offer for offer in ready if not self._passed_over(offer)])
        """The agents that can take any persona, so ordered that neighbours differ in vendor."""
        self._dealer = itertools.cycle(self.pool)

    def agent(self, name: str) -> Offer:
        if known := _spelled(name, self._offers):
            return allow_list.restricted(self._offers[known], self.config.allow, allow_list.YOURS)
        provider, model = split_model(name)
        if any_model := self._offers.get(f"{provider}:*"):
            offer = any_model.but(
                name=name,
                model=name,
                vendor=vendor_of(model) or provider,
                definition=digest(any_model.definition, name)[:16],
                reaches=name,
                recipient=allow_list.OLLAMA_CLOUD
                if allow_list.is_relayed(name)
                else any_model.recipient,
                allow=None,
            )
            offer = allow_list.restricted(offer, any_model.allow, allow_list.WORKERS)
            return allow_list.restricted(offer, self.config.allow, allow_list.YOURS)
        usable = [offer.name for offer in self._offers.values() if not offer.problem]
        return Offer(name=name, problem=f"no agent {name!r} is on offer. {nearest(name, usable)}")

    def seat(self, name: str) -> Seat:
        """A configured seat, else a built-in persona on the next agent, else a bare agent."""
        if own := _spelled(name, self.config.seats):
            return self._build(own, self.config.seats[own])
        if name.lower() in personas.NAMES:
            return self._build(name.lower(), SeatConfig(persona=name))
        if _spelled(name, self._offers) or split_model(name)[0]:
            return self._build(name, SeatConfig(agent=name, repo_access=self.config.may_read(name)))
        hint = nearest(name, [*self.config.seats, *personas.NAMES, *self._offers])
        if (kind := name.lower()) in PROGRAMS:
            hint = f'Define [agents.{kind}] with kind = "{kind}", or run `moot init`.'
        raise ConfigError(f"No seat, persona or agent is named {name!r}. {hint}")

    def lens(self, name: str) -> Seat:
        """The configured seat that bears a persona's name, else that persona on the next agent."""
        if own := _spelled(name, self._unasked()):
            return self.seat(own)
        return self._build(name, SeatConfig(persona=name))

    def chosen(self, *, plan: bool = False) -> list[Seat]:
        """The seats that the user named, for a plan or for another flow; empty if none."""
        choice, config, names = self.choice, self.config, self._asked
        known = [*config.presets, UNTRUSTED]
        if choice.preset and not _spelled(choice.preset, known):
            raise ConfigError(
                f"No preset is named {choice.preset!r}. {nearest(choice.preset, known)}"
            )
        if not (names or choice.models):
            defaults = (plan and config.plan_seats) or config.default_seats
            names = [_spelled(name, config.seats) or name for name in defaults]
        # A preset is a whole panel.
        if names and choice.everyone and not _spelled(choice.preset or "", config.presets):
            names = [*names, *(name for name, seat in config.seats.items() if seat.extra)]
        return [self.seat(name) for name in dict.fromkeys(names)]

    def configured(self) -> list[Seat]:
        """Every seat of the configuration that sits unasked; none if --model names the agents."""
        return [self.seat(name) for name in self._unasked()]

    def verifiers(self) -> list[Seat]:
        """A fresh seat for each agent that may collapse and verify claims."""
        named = self.config.verifier
        if named in self.config.seats and named not in self._offers:
            named = self.config.seats[named].agent
        offers = self.pool
        if named and not (self.choice.models or self._passed_over(self.agent(named))):
            offers = [self.agent(named)]
        if any(offer.kind == "analyser" for offer in offers):
            raise ConfigError(f"The verifier {named!r} is an analyser; name a model's agent.")
        seats = []
        for offer in offers:
            # What the user allows an agent as a seat also holds when it verifies.
            own = self.config.seats_on(offer.name)
            limits = SeatConfig(
                agent=offer.name,
                timeout=max(seat.timeout for seat in own or [SeatConfig()]),
                retries=max(seat.retries for seat in own or [SeatConfig()]),
                repo_access=self.config.may_read(offer.name),
            )
            seats.append(self._build(f"verifier:{offer.name}", limits))
        return seats

    def require(self, named: Iterable[Seat], panel: Sequence[Seat]) -> None:
        """Stop before anything is spent if a named seat or model cannot run, or if nobody can."""
        if self.choice.dry_run:
            return
        problems = [
            f"Seat {seat.name}: {seat.agent.problem}"
            for seat in named
            if seat.agent.problem
            and (seat.agent.problem != NO_ANALYSER or seat.name in self._asked)
        ]
        if self.choice.models:
            problems += [f"{o.name}: {o.problem}" for o in self._candidates if o.problem]
        if problems:
            raise ConfigError("\n".join(dict.fromkeys(problems)))
        # An analyser is a whole panel only if no model was to sit beside it.
        models = [seat for seat in panel if seat.agent.kind != "analyser"]
        if all(seat.agent.problem for seat in models or panel):
            allow_list.require(panel if self.pool else (), self.agent)
            raise ConfigError(self._nobody())

    def require_trust(self, what: str) -> None:
        """Call it before anything that would edit or run the reviewed code."""
        if self.untrusted:
            raise ConfigError(
                f"{what} needs the repository, which the preset {UNTRUSTED!r} keeps from every "
                "agent and command. Leave out one of the two."
            )

    def _expand(self, names: Sequence[str]) -> list[str]:
        """Each preset as its seats, and each seat as the configuration spells it."""
        seats: list[str] = []
        for name in names:
            if preset := _spelled(name, self.config.presets):
                if not self.config.presets[preset].seats:
                    raise ConfigError(f"The preset {preset!r} has no seats; add one.")
                seats += self.config.presets[preset].seats
            elif not (self.untrusted and name.lower() == UNTRUSTED):
                seats.append(name)
        return [_spelled(name, self.config.seats) or name for name in seats]

    def _unasked(self) -> list[str]:
        return [
            name
            for name, seat in self.config.seats.items()
            if not (self.choice.models or seat.reserve) and (self.choice.everyone or not seat.extra)
        ]

    def _pool_names(self) -> Sequence[str]:
        config = self.config
        if self.choice.models:
            return self.choice.models
        if config.pool:
            extras = [name for name in self._unasked() if config.seats[name].extra]
            return [*config.pool, *self._agents_of([*self._asked, *extras])]
        defaults = () if self._asked else (*config.default_seats, *config.plan_seats)
        offered = [name for name in self._offers if not name.endswith(":*")]
        # A seat can name any model of a provider, which no offer lists.
        named = self._agents_of([*self._asked, *defaults, *self._unasked()])
        return [*offered, *(name for name in named if split_model(name)[0])]

    def _agents_of(self, names: Iterable[str]) -> list[str]:
        """The agents that these seats name, and those of these names that are models."""
        seats = self.config.seats
        agents = (seats[n].agent if n in seats else split_model(n)[0] and n for n in names)
        return list(filter(None, agents))

    def _passed_over(self, offer: Offer) -> bool:
        """On an untrusted change the built-in agent is the safest: it starts no program at all."""
        return self._built_in_only and offer.kind not in ("api", "analyser")

    def _nobody(self) -> str:
        if self._candidates and not self.pool:
            reasons = "".join(f"\n  {offer.name}: {offer.problem}" for offer in self._candidates)
            return f"No agent can run:{reasons}"
        if self.pool:
            return "No seat's agent can run; --dry-run says why for each."
        ready = [
            name.removesuffix(":*")
            for name, offer in self._offers.items()
            if name.endswith(":*") and not offer.problem and split_model(name)[0] in PROVIDERS
        ]
        found = f"found one for {', '.join(ready)}" if ready else "found none"
        return f"{NO_MODEL} Looked for the keys {', '.join(KEY_NAMES)}, and {found}."

    def _build(self, name: str, seat: SeatConfig) -> Seat:
        lens = (seat.persona or name).lower()
        lens = lens if lens in personas.NAMES else ""
        agent = self.agent(seat.agent) if seat.agent else None
        reads = seat.repo_access and not self.untrusted
        spares: tuple[Offer, ...] = ()
        if agent is None or (self._passed_over(agent) and name not in self._asked):
            agent = self._deal(lens)
            reads = reads and self.config.may_read(agent.name)
            spares = self._spares(agent, reads)
        if self.untrusted and agent.kind == "analyser":
            agent = agent.but(problem=NO_ANALYSER)
        return Seat(
            name=name,
            agent=agent,
            persona=seat.prompt or personas.text(lens or "general"),
            lens=lens,
            repo_access=reads,
            spares=spares,
            **seat.model_dump(
                include={"effort", "timeout", "retries", "mode", "when", "paths", "words"}
            ),
        )

    def _spares(self, agent: Offer, reads: bool) -> tuple[Offer, ...]:
        """The rest of the pool, from the next agent on, so that seats do not all move to one."""
        after = self.pool.index(agent) if agent in self.pool else len(self.pool)
        others = self.pool[after + 1 :] + self.pool[:after]
        return tuple(other for other in others if not reads or self.config.may_read(other.name))

    def _deal(self, lens: str) -> Offer:
        if not self.pool:
            return (
                self._candidates[0] if self._candidates else Offer(name="", problem=self._nobody())
            )
        dealt = next(self._dealer)
        if lens != "pentester":
            return dealt
        return max([dealt, *self.pool], key=lambda offer: strength(offer.listed_model))


def _spelled(name: str, known: Collection[str]) -> str | None:
    """The known name that this is, in any letter case."""
    return name if name in known else next((k for k in known if k.lower() == name.lower()), None)


def _mix_vendors(offers: Sequence[Offer]) -> list[Offer]:
    by_vendor: dict[str, list[Offer]] = {}
    for offer in offers:
        by_vendor.setdefault(offer.vendor or offer.name, []).append(offer)
    return [offer for rank in itertools.zip_longest(*by_vendor.values()) for offer in rank if offer]
