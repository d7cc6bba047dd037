"""A counter of the optimiser's steps, which appears once a fit has run for two seconds."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_DELAY = 2.0  # seconds


class _Counter:
    def __init__(self) -> None:
        self.began, self.steps = time.monotonic(), 0
        self.bar: Any = None

    def step(self) -> None:
        self.steps += 1
        if self.bar is not None:
            self.bar.update()
        elif time.monotonic() - self.began > _DELAY:
            from tqdm.auto import tqdm

            self.bar = tqdm(desc="Fitting", unit=" steps", initial=self.steps, leave=False)


_counter: ContextVar[_Counter | None] = ContextVar("counter", default=None)


@contextmanager
def showing_progress(progress: bool | None) -> Iterator[None]:
    """Count the steps taken inside. With None, only on a terminal or in a notebook."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    counter = _Counter() if progress else None
    token = _counter.set(counter)
    try:
        yield
    finally:
        _counter.reset(token)
        if counter and counter.bar is not None:
            counter.bar.close()


def report_step() -> None:
    """Call this in any long loop of a fit."""
    if counter := _counter.get():
        counter.step()
