"""What a dry run's plan would cost, going by the project's past runs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from moot.clients.base import Client, Submission, read_reports
from moot_orchestrator.changes.render import estimate_tokens
from moot_orchestrator.config import catalogue
from moot_orchestrator.records import Offer, Question
from moot_orchestrator.results import Estimate, Report

PAST_RUNS = 10
ASSUMED_OUTPUT_TOKENS = 2000


class Growth(NamedTuple):
    """How a whole run compares with its first round."""

    input: float
    """Its input tokens for each token of the first prompts."""
    output: float
    """Its output tokens for each of the first calls."""
    cached: float
    """The share of its input that is read from a cache."""


FIRST_ROUND = Growth(1, ASSUMED_OUTPUT_TOKENS, 0)
ASSUMED = Growth(6, 3 * ASSUMED_OUTPUT_TOKENS, 0.6)
"""A guess: each seat makes four requests, and verifiers add half as much again."""


def past_reports(client: Client, submission: Submission) -> Iterator[Report]:
    if submission.snapshot is None:
        return
    project = submission.snapshot.project
    runs = client.runs(3 * PAST_RUNS, flow=submission.flow, status="finished", project=project)
    yield from read_reports(client, runs)


def estimate(questions: Sequence[Question], past: Iterator[Report]) -> Estimate:
    paid = [q for q in questions if q.seat.agent.kind != "analyser" and not q.script]
    calls = [(question.seat.agent, estimate_tokens(question.prompt)) for question in paid]
    stages = {_stage(question.key) for question in paid}
    measured = filter(None, (_growth(report, stages) for report in past))
    seen = list(itertools.islice(measured, PAST_RUNS))
    growth = Growth(*(sum(one) / len(seen) for one in zip(*seen, strict=True))) if seen else ASSUMED
    tokens = sum(count for _, count in calls)
    return Estimate(
        calls=len(calls),
        input_tokens=tokens,
        cost_usd=_cost(calls, FIRST_ROUND),
        total_tokens=round(tokens * growth.input + len(calls) * growth.output),
        total_cost_usd=_cost(calls, growth),
        past_runs=len(seen),
    )


def _stage(key: str) -> str:
    return key.partition("/")[0]


def _growth(report: Report, stages: set[str]) -> Growth | None:
    """None for a run that was cut short, or whose first round was not measured."""
    first = [step for step in report.steps if _stage(step.key) in stages and step.usage.tokens]
    used = report.usage
    whole = report.verdict != "INCOMPLETE" and used.input_tokens
    if not (whole and first and all(step.prompt_tokens for step in first)):
        return None
    return Growth(
        used.input_tokens / sum(step.prompt_tokens for step in first),
        used.output_tokens / len(first),
        used.cached_tokens / used.input_tokens,
    )


def _cost(calls: Sequence[tuple[Offer, int]], growth: Growth) -> float | None:
    """As many requests of the prompt's size, since one large request can have a higher price."""
    output = round(growth.output / growth.input)
    prices = [
        catalogue.estimate(agent, tokens, output, int(tokens * growth.cached))
        for agent, tokens in calls
    ]
    known = [price for price in prices if price is not None]
    return round(growth.input * sum(known), 4) if len(known) == len(prices) else None
