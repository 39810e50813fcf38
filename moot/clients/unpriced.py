"""The agents whose spending a cap on cost cannot see."""

from collections.abc import Sequence

from moot_orchestrator.changes.render import listed
from moot_orchestrator.config import allow_list, catalogue
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Budget, Step


def require_prices(budget: Budget, request: str) -> None:
    """Stop if any agent that a flow's request may use would spend past the cap unseen."""
    if budget.max_cost is None or budget.allows_unpriced:
        return
    seats = allow_list.seats_in(request)
    agents = {agent.name: agent for seat in seats for agent in (seat.agent, *seat.spares)}
    if names := sorted(name for name, agent in agents.items() if catalogue.lacks_price(agent)):
        raise ConfigError(
            f"No price is known for {listed(names)}, so no cap on cost can hold, and nothing was "
            f"sent. Limit the run with --max-tokens instead, or {catalogue.GIVE_A_PRICE}."
        )


def uncovered(steps: Sequence[Step]) -> tuple[str, ...]:
    """A failed step with no tokens may have a price, and only have lost its reply."""
    used = (step for step in steps if step.state == "done" or step.usage.tokens)
    names = sorted({s.agent for s in used if s.usage.cost_usd is None and not s.usage.priced_usd})
    return (f"--max-cost does not cover {listed(names)}: no cost is known.",) if names else ()
