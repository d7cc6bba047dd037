"""What the graph of one regime says about its dynamics, as places among its variables."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..estimation import Fit
from ..graph import feedback_groups, longest_lags, reachable
from ..syntax import Specification
from ..system import Flags, Integers


def places(specification: Specification, names: Iterable[str]) -> Integers:
    return np.array([specification.position[name] for name in names], dtype=np.intp)


class Wiring:
    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.paths = [row for row in specification.paths if not row.is_zero]
        self.sources = places(specification, specification.sources)

    @cached_property
    def reach(self) -> Flags:
        """`[i, j]` says whether variable i is j or one of its effects."""
        return reachable(self.specification, self.paths)

    @cached_property
    def reach_at_once(self) -> Flags:
        return reachable(self.specification, (row for row in self.paths if not row.lag))

    @cached_property
    def longest_lags(self) -> dict[str, int]:
        return longest_lags(self.specification.paths)

    @cached_property
    def feedback_groups(self) -> list[Integers]:
        """The sets of variables that all affect each other, and do so with a delay."""
        groups = feedback_groups(self.specification, self.paths, delayed=True)
        return [places(self.specification, group) for group in groups]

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

    @cached_property
    def identities(self) -> tuple[str, ...]:
        """The observed variables that are exact functions of other observed ones."""
        specification = self.specification
        indicators = {row.left for row in self.paths if row.right in specification.latent}
        exact = self.undisturbed - indicators - set(specification.sources)
        return tuple(name for name in specification.observed if name in exact)


_WIRINGS: WeakKeyDictionary[Fit, Wiring] = WeakKeyDictionary()


def wiring_of(fit: Fit) -> Wiring:
    """Reading the rows takes longer than most of what is then computed, so it is done once for each fit."""
    return _WIRINGS.get(fit) or _WIRINGS.setdefault(fit, Wiring(fit.specification))
