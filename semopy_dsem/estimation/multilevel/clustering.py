"""Standard errors clustered by unit."""

from __future__ import annotations

from ...system import Floats
from ..optimize import sandwich

LEAST_CLUSTERS = 10


def clustered(scores: Floats, covariance: Floats) -> tuple[Floats, float]:
    """The covariance from each unit's score and the inverse information, and the degrees of freedom of t intervals."""
    units = len(scores)
    return units / (units - 1) * sandwich(scores, covariance), units - 1.0
