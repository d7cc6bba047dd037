"""The budget of one check, and the ways in which a step can end without an answer."""

from __future__ import annotations

from time import monotonic


class UndecidedError(Exception):
    """A step gave up, so what it would have settled stays open."""


class OutOfTimeError(UndecidedError):
    """More time may help."""


class TooLargeError(UndecidedError):
    """The step is past a cap on memory or degree, so more time would not help."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = monotonic() + seconds

    @property
    def remaining(self) -> float:
        return self._end - monotonic()

    def enforce(self) -> None:
        if monotonic() >= self._end:
            raise OutOfTimeError

    def share(self, fraction: float) -> Deadline:
        return Deadline(self.remaining * fraction)
