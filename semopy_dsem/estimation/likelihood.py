"""What the maximiser and the standard errors need from a likelihood."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from ..system import Floats

LOG_TWO_PI = float(np.log(2 * np.pi))


class Point(Protocol):
    """The log-likelihood of the standardised data at one value of the internal parameters."""

    internal: Floats
    value: float

    @property
    def score(self) -> Floats: ...

    def metric(self) -> Floats: ...

    def observed_information(self) -> Floats: ...

    def expected_information(self) -> Floats: ...

    def row_scores(self) -> Floats:
        """The score of each contributing row, given the rows before it."""

    def loglik(self) -> float:
        """In the user's units, and conditional on the sources."""


class Likelihood(Protocol):
    has_cheap_information: bool
    rows: int

    def at(self, internal: Floats) -> Point | None:
        """None where the parameters give the data no density."""
