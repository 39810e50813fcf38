"""Finding where a test began to fail, in a line of commits of which some cannot run it."""

from collections.abc import Callable, Mapping
from itertools import pairwise

from moot.service.evaluation.runners import Result

STRIDE = 4
"""Each look goes this many times as far back. Most causes are recent."""
MAX_UNCLEAR = 16
SHORT = 8
"""In a line of this many commits, none is passed over."""


def search(length: int, result_at: Callable[[int], Result]) -> dict[int, Result]:
    """What was seen, by position. The test fails at position 0, which is the newest."""
    seen = {0: result_at(0)}
    while (position := _next(seen, length)) is not None:
        seen[position] = result_at(position)
    return seen


def last_pass(seen: Mapping[int, Result]) -> int | None:
    return min((at for at, result in seen.items() if result.outcome == "passed"), default=None)


def _next(seen: Mapping[int, Result], length: int) -> int | None:
    good = last_pass(seen)
    if good is None and max(seen) < length - 1:
        return max(seen) + 1 if length <= SHORT else min(max(seen) * STRIDE or 1, length - 1)
    if sum(result.outcome == "unclear" for result in seen.values()) >= MAX_UNCLEAR:
        return None
    gaps = [(new, old) for new, old in pairwise(sorted(seen)) if old - new > 1]
    if good is None:
        # The strides may have passed over the time when it worked. That ended where the test
        # began to fail as it does now, and not for want of the feature.
        now = seen[0].manner
        gaps = [(new, old) for new, old in gaps if seen[new].manner == now != seen[old].manner]
    else:
        bad = max(at for at in seen if at < good and seen[at].outcome == "failed")
        gaps = [(new, old) for new, old in gaps if bad <= new and old <= good]
    new, old = max(gaps, key=lambda gap: gap[1] - gap[0], default=(0, 0))
    return (new + old) // 2 if gaps else None
