"""Functions of a fitted model, their standard errors by the delta method, and whether the fit determines them.

The delta method needs `J V J'`. Each column of `J V^(1/2)` is a complex-step derivative, `Im f(x + ih v) / h`, which is
exact to rounding (Squire and Trapp, 1998, Using complex variables to estimate derivatives of real functions).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import LimitError
from ..estimation import Fit, is_determined
from ..system import Flags, Floats, Integers, System
from .covariances import covariance_root
from .identification import elsewhere_on_ridge
from .submodel import Submodel

CELLS = 20_000_000  # docs/dynamics.md states both
OPERATIONS = 3e11
_BATCH_CELLS = 100_000
_COMPLEX_STEP = 1e-20

Compute: TypeAlias = Callable[[System], Floats]


class Quantity:
    """`compute` maps the submodel's systems to an array of `shape` for each point.

    It is differentiated by a complex step, so it must be analytic, and may branch on real parts only. It passes through
    about `depth` matrices of the submodel's size.
    """

    def __init__(self, submodel: Submodel, compute: Compute, shape: tuple[int, ...], depth: float) -> None:
        self.submodel, self.fit, self._compute, self.shape = submodel, submodel.fit, compute, shape
        self.size = math.prod(shape)
        self._cells = submodel.size**2 * (len(submodel.lags) + depth)
        if max(self.size, submodel.size**2 * depth) > CELLS:
            raise LimitError(
                f"This would take more than the limit of {CELLS:,} numbers. Ask for fewer steps, or choose variables "
                "with cause= and effect=."
            )
        with np.errstate(all="ignore"):
            self.estimate: Floats = compute(submodel.systems(submodel.values(self.fit.theta)[None]))[0]

    def batches(self, points: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """The rows of `points`, as many at a time as stay in the processor's cache."""
        if len(points) * self._cells * self.submodel.size > OPERATIONS * (1 if np.iscomplexobj(points) else 4):
            raise LimitError(
                f"Intervals through {self.submodel.size:,} variables would take too long. Ask for fewer steps, choose "
                "variables with cause= and effect=, or pass intervals=None."
            )
        step = max(1, int(_BATCH_CELLS // max(self._cells, 1)))
        return (points[first : first + step] for first in range(0, len(points), step))

    def draws(self, values: Floats) -> Floats:
        """The quantity at each row of `values`, which are those of the submodel's rows."""
        return np.concatenate([self._compute(self.submodel.systems(batch)) for batch in self.batches(values)])

    def _derivatives(self, theta: Floats, used: Integers, directions: Floats) -> Iterator[Floats]:
        """In batches, along each column of `directions`, which are changes in the parameters `used`."""
        rows, parameters, slopes = self.submodel.slopes(theta)
        rows, changes = summed_by(rows, slopes, directions, np.searchsorted(used, parameters))
        values = np.tile(self.submodel.values(theta).astype(np.complex128), (directions.shape[1], 1))
        values.imag[:, rows] = _COMPLEX_STEP * changes.T
        for batch in self.batches(values):
            yield self._compute(self.submodel.systems(batch)).imag / _COMPLEX_STEP

    def delta_errors(self) -> Floats:
        used, squares = np.unique(self.submodel.slopes(self.fit.theta)[1]), np.zeros(self.shape)
        root = covariance_root(self.fit.covariance.take(used, axis=0).take(used, axis=1))
        for slopes in self._derivatives(self.fit.theta, used, root):
            squares += summed_products(slopes, slopes)
        return without_rounding(np.sqrt(squares), self.estimate)

    @np.errstate(all="ignore")
    def undetermined(self) -> Flags:
        fit, open_rows = self.fit, set(self.fit.unidentified)
        is_open = np.array([name in open_rows for name in self.submodel.row_names] if open_rows else [], dtype=np.bool_)
        if not is_open.any():
            return np.zeros(self.shape, dtype=np.bool_)
        if other := elsewhere_on_ridge(fit):
            return self._moves(fit) | self._moves(other)
        # A ridge that cannot be followed, as from a bound, leaves open whatever reads an open row.
        values = self.submodel.values(fit.theta)
        moved = values + is_open * np.random.default_rng(0).uniform(0.1, 0.2, len(values)) * np.where(values, values, 1)
        return np.asarray(~np.isclose(self.draws(moved[None])[0], self.estimate, rtol=1e-10, atol=0))

    def _moves(self, fit: Fit) -> Flags:
        """Along the flat directions of this maximum."""
        used = np.unique(self.submodel.slopes(fit.theta)[1])
        scales = np.where(fit.parameter_scales > 0, fit.parameter_scales, 1.0)[used]
        slopes = np.concatenate(list(self._derivatives(fit.theta, used, np.diag(scales))))
        value = self._compute(self.submodel.systems(self.submodel.values(fit.theta)[None]))
        jacobian = np.moveaxis(without_rounding(slopes, value), 0, -1) / scales
        return ~is_determined(jacobian, fit.flat_directions[used], scales)


def summed_by(keys: Integers, weights: Floats, table: Floats, rows: Integers) -> tuple[Integers, Floats]:
    """The distinct keys, and for each the weighted sum of its `rows` of the table: a product with a sparse Jacobian."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    sums = table[rows[order[firsts]]]
    sums *= weights[order[firsts], None]
    for later in range(1, counts.max(initial=0)):  # several times faster than np.add.at or reduceat on wide rows
        at = slice(None) if later < counts.min() else np.flatnonzero(counts > later)
        entries = order[firsts[at] + later]
        sums[at] += weights[entries, None] * table[rows[entries]]
    return distinct, sums


def summed_products(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.einsum("k...,k...->...", one, other))


def without_rounding(changes: Floats, values: Floats) -> Floats:
    """What is constant, such as a share of 1, would otherwise seem to vary."""
    return np.where(np.abs(changes) < 1e-13 * np.abs(values), 0.0, changes)
