"""What the graph alone says about the dynamics."""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..estimation import Fit, Flags, depths, reachable
from ..syntax import Specification
from ..system import Integers


class Wiring:
    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.paths = [row for row in specification.paths if not row.is_zero]

    @cached_property
    def reach(self) -> Flags:
        """`[i, j]` says whether variable i is j or one of its effects."""
        return reachable(self.specification, self.paths)

    @cached_property
    def reach_at_once(self) -> Flags:
        return reachable(self.specification, (row for row in self.paths if not row.lag))

    @cached_property
    def depths(self) -> dict[str, int]:
        return depths(self.specification.paths)

    @cached_property
    def feedback_groups(self) -> list[Integers]:
        """The sets of variables that all affect each other, and do so with a delay."""
        mutual, position = self.reach & self.reach.T, self.specification.position
        first = mutual.argmax(axis=0).tolist()
        delayed = {(first[position[row.left]], first[position[row.right]]) for row in self.paths if row.lag}
        return [np.flatnonzero(mutual[one]) for one, other in sorted(delayed) if one == other]

    @cached_property
    def covarying(self) -> frozenset[str]:
        """The modelled variables whose disturbance covaries with that of another."""
        sources = set(self.specification.sources)
        pairs = (
            (row.left, row.right) for row in self.specification.covariances if not row.is_variance and not row.is_zero
        )
        return frozenset(side for pair in pairs if sources.isdisjoint(pair) for side in pair)

    @cached_property
    def undisturbed(self) -> frozenset[str]:
        return frozenset(row.left for row in self.specification.covariances if row.is_variance and row.is_zero)


_WIRINGS: WeakKeyDictionary[Fit, Wiring] = WeakKeyDictionary()


def wiring_of(fit: Fit) -> Wiring:
    """Reading the rows takes longer than most of what is then computed, so it is done once for each fit."""
    return _WIRINGS.get(fit) or _WIRINGS.setdefault(fit, Wiring(fit.specification))
