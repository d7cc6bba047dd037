"""The time budget of one check."""

from __future__ import annotations

from time import monotonic


class OutOfTimeError(Exception):
    pass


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
