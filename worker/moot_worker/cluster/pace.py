"""Lets a worker's steps start one after another."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GAP_SECONDS = 0.025
"""About the processor time that it takes to start a turn."""


class Pace:
    """Steps that start together share the interpreter, so each is as late as the last.

    They then end together, and so do the next. A gap between them is paid for only once.
    """

    def __init__(self) -> None:
        self._queue = threading.Lock()
        self._previous, self._next_start = threading.Event(), 0.0

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wait until the step before has had its gap, or has ended, as a reused one soon does."""
        ended = threading.Event()
        with self._queue:
            self._previous.wait(max(self._next_start - time.monotonic(), 0))
            self._previous, self._next_start = ended, time.monotonic() + GAP_SECONDS
        try:
            yield
        finally:
            ended.set()
