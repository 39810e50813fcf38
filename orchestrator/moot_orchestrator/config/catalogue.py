"""A model's price and context window, or None where they are not known."""

from typing import TYPE_CHECKING

from moot_orchestrator.config.providers import split_model
from moot_orchestrator.records import Offer, Price

if TYPE_CHECKING:
    from genai_prices.types import AbstractUsage, PriceCalculation

GIVE_A_PRICE = (
    "give it one in your configuration, in dollars for a million tokens: under [agents.NAME], "
    "beside its model, write price = { input = 1.25, output = 10 }, or 0 for one that is free"
)
_LISTED_AS = {"bedrock": "aws", "vertex": "google"}


def cost(used: "AbstractUsage", model: str | None, price: Price | None = None) -> float | None:
    """What these tokens cost: at the configured price, else at the model's published one."""
    if price is None:
        entry = _entry(model, used)
        return float(entry.total_price) if entry else None
    # The count of input tokens includes those that were read from the cache or written to it.
    read, written = _count(used, "cache_read_tokens"), _count(used, "cache_write_tokens")
    parts = [
        (max(_count(used, "input_tokens") - read - written, 0), price.input),
        (read, price.input if price.cache_read is None else price.cache_read),
        (written, price.input if price.cache_write is None else price.cache_write),
        (_count(used, "output_tokens"), price.output),
    ]
    return sum(tokens * dollars for tokens, dollars in parts) / 1_000_000


def estimate(agent: Offer, input_tokens: int, output_tokens: int, cached: int = 0) -> float | None:
    """What a request of this size to an agent would cost."""
    return cost(_usage(input_tokens, output_tokens, cached), agent.listed_model, agent.price)


def lacks_price(agent: Offer) -> bool:
    """Whether it would spend through Moot what no cap on cost can see."""
    # A program that is given no model names one only when it asks.
    if agent.problem or agent.login or agent.kind in ("command", "analyser") or not agent.model:
        return False
    # A model behind a base_url is looked up among OpenAI's.
    names = (agent, agent.but(model=f"openai:{agent.model}"))
    return all(estimate(named, 1, 1) is None for named in names)


def window(model: str | None) -> int | None:
    entry = _entry(model, _usage(0, 0)) if split_model(model or "")[0] else None
    return entry.model.context_window if entry else None


def _count(used: "AbstractUsage", name: str) -> int:
    return int(getattr(used, name, 0) or 0)


def _usage(input_tokens: int, output_tokens: int, cached: int = 0) -> "AbstractUsage":
    import genai_prices

    return genai_prices.Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached
    )


def _entry(model: str | None, used: "AbstractUsage") -> "PriceCalculation | None":
    provider, name = split_model(model or "")
    if not provider:
        return None
    import genai_prices

    try:
        return genai_prices.calc_price(used, name, provider_id=_LISTED_AS.get(provider, provider))
    except (LookupError, ValueError):  # ValueError: the counts contradict each other.
        return None
