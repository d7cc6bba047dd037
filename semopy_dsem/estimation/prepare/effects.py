"""Random unit means of the observed modelled variables, in standardised units.

An effect is `slopes @ covariates + root @ factors`, with a lower triangular root of any rank. The covariates are
unit means of sources (Mundlak), of their first and last values, and of the rows that a conditional start takes as
given (Wooldridge).
"""

from __future__ import annotations

import numpy as np

from ...system import Floats, Integers
from ..linear_algebra import triangular_root
from .sources import OWN
from .structure import independent_columns


class Effects:
    def __init__(
        self,
        names: tuple[str, ...],
        variables: Integers,
        means: dict[str, Floats],
        units: int,
        order: Integers | None = None,
    ) -> None:
        """`means` holds the candidates for covariates, with NaN for a unit that has no value.

        The root is triangular when its rows are put in `order`.
        """
        self._order = np.arange(len(names)) if order is None else order
        self.names, self.variables, self.size = names, variables, len(names)
        kept, self.covariates = _usable(means, units) if means else ([], np.zeros((units, 0)))
        labels = [*kept, *(f"factor {name}" for name in names)]
        self.width = len(labels)
        self.free = np.tri(self.size, self.width, len(kept), dtype=np.bool_)[np.argsort(self._order)]
        self.parameters = [f"{OWN}{names[i]} {OWN}{labels[j]}" for i, j in zip(*np.nonzero(self.free), strict=True)]

    def coefficients(self, internal: Floats) -> Floats:
        """`[slopes, root]`, which are the last of the internal parameters."""
        coefficients = np.zeros(self.free.shape)
        coefficients[self.free] = internal[len(internal) - len(self.parameters) :]
        return coefficients

    def with_coefficients(self, internal: Floats, coefficients: Floats) -> Floats:
        """`internal` with the effects that these slopes, and this root of any shape, describe."""
        slopes, root = np.split(coefficients, [self.width - self.size], axis=1)
        triangle = triangular_root(root[self._order].T).T[np.argsort(self._order)]
        own = np.hstack([slopes, triangle])[self.free]
        return np.concatenate([internal[: len(internal) - len(own)], own])

    def largest_first(self, internal: Floats) -> Integers:
        """The order of a Cholesky factorisation with pivoting."""
        from scipy.linalg import qr

        root = self.coefficients(internal)[:, self.width - self.size :]
        return np.asarray(qr(root.T, mode="r", pivoting=True)[1], dtype=np.intp)

    def second_moments(self) -> Floats:
        """Of the covariates and the factors, across units."""
        moments, count = np.eye(self.width), self.width - self.size
        moments[:count, :count] = self.covariates.T @ self.covariates / len(self.covariates)
        return moments

    def selection(self, variables: list[int]) -> Floats:
        """Which effect, if any, belongs to each of these variables."""
        return np.asarray(np.equal.outer(np.array(variables), self.variables), dtype=np.float64)

    def metric(self, internal: Floats, within: Floats, units: int) -> Floats:
        """`within` is the sampling variance of a unit's mean."""
        root = self.coefficients(internal)[:, self.width - self.size :]
        whole = np.kron(np.diag(units / ((root**2).sum(axis=1) + within)), self.second_moments())
        return np.asarray(whole[np.ix_(self.free.ravel(), self.free.ravel())])


def _usable(means: dict[str, Floats], units: int) -> tuple[list[str], Floats]:
    """The candidates that vary between units and are not collinear, standardised."""
    table, names = np.column_stack(list(means.values())), list(means)
    seen = ~np.isnan(table)
    table = np.where(seen, table - np.nansum(table, axis=0) / np.maximum(seen.sum(axis=0), 1), 0.0)
    spread = np.sqrt((table**2).mean(axis=0))
    varying = np.flatnonzero(spread > 1e-8)
    # With as many covariates as units, the effects would be fixed ones.
    kept = varying[independent_columns(table[:, varying])][: max(units - 2, 0)]
    return [names[i] for i in kept], table[:, kept] / spread[kept]
