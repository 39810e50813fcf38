"""Costly answers that many requests share for a moment."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

T = TypeVar("T")
REST = 10
"""An answer stands this many times as long as it took, so none takes over a tenth of a core."""


class Memo:
    def __init__(self) -> None:
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}
        self._ends: dict[Hashable, float] = {}

    async def get(self, key: Hashable, make: Callable[[], T], seconds: float) -> T:
        """One thread makes the answer. The other requests wait for it, and hold none."""
        now = time.monotonic()
        self._answers = {
            known: task for known, task in self._answers.items() if self._ends[known] > now
        }
        self._ends = {known: self._ends[known] for known in self._answers}
        if key not in self._answers:
            self._ends[key] = math.inf
            self._answers[key] = asyncio.create_task(self._make(key, make, seconds))
        answer: T = await asyncio.shield(self._answers[key])
        return answer

    async def _make(self, key: Hashable, make: Callable[[], T], seconds: float) -> T:
        def timed() -> tuple[T, float]:
            began = time.thread_time()
            return make(), time.thread_time() - began

        try:
            answer, cost = await run_in_threadpool(timed)
        except BaseException:
            self._ends[key] = 0
            raise
        self._ends[key] = time.monotonic() + max(seconds, REST * cost)
        return answer
