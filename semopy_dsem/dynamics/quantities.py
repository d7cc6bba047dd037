"""Functions of a fitted model, with their derivatives and whether the fit determines them.

The delta method needs `J V J'`. Each column of `J V^(1/2)` is a complex-step derivative, `Im f(x + ih v) / h`, which is
exact to rounding (Squire and Trapp, 1998, Using complex variables to estimate derivatives of real functions).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import LimitError
from ..estimation import Fit, diagonal_scale, is_determined
from ..system import Flags, Floats, System
from .part import Part
from .ridges import elsewhere_on_ridge

CELLS = 20_000_000  # docs/dynamics.md states both
OPERATIONS = 3e11
_BATCH_CELLS = 100_000
_COMPLEX_STEP = 1e-20

Compute: TypeAlias = Callable[[System], Floats]


class Quantity:
    """`compute` maps the part's systems to an array of `shape` for each point.

    It is differentiated by a complex step, so it must be analytic, and may branch on real parts only. It passes through
    about `depth` matrices of the part's size.
    """

    def __init__(self, part: Part, compute: Compute, shape: tuple[int, ...], depth: float) -> None:
        self.part, self.fit, self._compute, self.shape = part, part.fit, compute, shape
        self.size = int(np.prod(shape, dtype=np.float64))
        self._cells = part.size**2 * (len(part.lags) + depth)
        if max(self.size, part.size**2 * depth) > CELLS:
            raise LimitError(
                f"This would take more than the limit of {CELLS:,} numbers. Ask for fewer steps, or choose variables "
                "with cause= and effect=."
            )
        with np.errstate(all="ignore"):
            self.estimate: Floats = compute(part.systems(part.values(self.fit.theta)[None]))[0]

    def _at(self, values: NDArray[Any], compute: Compute) -> Iterator[Floats]:
        """For each row of `values`, in batches."""
        if len(values) * self._cells * self.part.size > OPERATIONS:
            raise LimitError(
                f"Intervals through {self.part.size:,} variables would take too long. Ask for fewer steps, choose "
                "variables with cause= and effect=, or pass intervals=None."
            )
        step = max(1, int(_BATCH_CELLS // max(self._cells, 1)))
        for first in range(0, len(values), step):
            with np.errstate(all="ignore"):
                batch = compute(self.part.systems(values[first : first + step]))
            yield batch

    def draws(self, values: Floats) -> Floats:
        """The quantity at each row of `values`, which are those of the part's rows."""
        return np.concatenate(list(self._at(values, self._compute)))

    def _stepped(self, theta: Floats, row_changes: Floats, compute: Compute) -> Iterator[Floats]:
        """The imaginary parts are the derivatives at `theta` along columns of changes in the rows, times the step."""
        values = np.empty(row_changes.shape, dtype=np.complex128)
        values.real, values.imag = self.part.values(theta)[:, None], _COMPLEX_STEP * row_changes
        return self._at(values.T, compute)

    def _sampling_slopes(self, compute: Compute) -> Iterator[Floats]:
        """Derivatives along the columns of a root of the estimates' covariance. Their products sum to covariances."""
        used, row_changes = self.part.changes(self.fit.theta)
        root = covariance_root(self.fit.covariance[used].compress(used, axis=1))
        for batch in self._stepped(self.fit.theta, row_changes(root), compute):
            yield batch.imag / _COMPLEX_STEP

    def delta_errors(self) -> Floats:
        squares = np.zeros(self.shape)
        for slopes in self._sampling_slopes(self._compute):
            squares += _summed_products(slopes, slopes)
        return _without_rounding(np.sqrt(squares), self.estimate)

    def undetermined(self) -> Flags:
        fit = self.fit
        open_rows = set(fit.unidentified)
        is_open = np.array([name in open_rows for name in self.part.row_names] if open_rows else [], dtype=np.bool_)
        if not is_open.any():
            return np.zeros(self.shape, dtype=np.bool_)
        if other := elsewhere_on_ridge(fit):
            return self._moves(fit) | self._moves(other)
        # A ridge that cannot be followed, as from a bound, leaves open whatever reads an open row.
        values = self.part.values(fit.theta)
        moved = values + is_open * np.random.default_rng(0).uniform(0.1, 0.2, len(values)) * np.where(values, values, 1)
        return np.asarray(~np.isclose(self.draws(moved[None])[0], self.estimate, rtol=1e-10, atol=0))

    def _moves(self, fit: Fit) -> Flags:
        used, row_changes = self.part.changes(fit.theta)
        scales = np.where(fit.parameter_scales > 0, fit.parameter_scales, 1.0)[used]
        with np.errstate(all="ignore"):
            stepped = np.concatenate(list(self._stepped(fit.theta, row_changes(np.diag(scales)), self._compute)))
            jacobian = np.moveaxis(_without_rounding(stepped.imag / _COMPLEX_STEP, stepped.real), 0, -1) / scales
            return ~is_determined(jacobian, fit.flat_directions[used], scales)


class Ratio(Quantity):
    """A quantity that grows without bound as a denominator falls to 0.

    `log_denominator` gives the log of its size. `limit` gives, for bootstrap draws, the infinity that takes the place
    of a value where the denominator has passed 0, and 0 elsewhere.
    """

    def __init__(
        self, part: Part, compute: Compute, log_denominator: Compute, limit: Compute, shape: tuple[int, ...]
    ) -> None:
        super().__init__(part, compute, shape, 2)
        self._log_denominator, self._limit = log_denominator, limit

    def draws(self, values: Floats) -> Floats:
        limits = np.concatenate(list(self._at(values, self._limit)))
        return np.where(limits, limits, super().draws(values))

    def sampling_moments(self) -> tuple[Floats, Floats, Floats]:
        """The ratio's variance, its covariance with the log of its denominator, and the variance of that."""
        variance, covariance, log_variance = np.zeros((3, *self.shape))
        slopes = self._sampling_slopes(lambda at: np.stack([self._compute(at), self._log_denominator(at)], axis=1))
        for own, denominator in (batch.swapaxes(0, 1) for batch in slopes):
            variance += _summed_products(own, own)
            covariance += _summed_products(own, denominator)
            log_variance += _summed_products(denominator, denominator)
        return _without_rounding(np.sqrt(variance), self.estimate) ** 2, covariance, log_variance


def covariance_root(covariance: Floats) -> Floats:
    """Of any rank."""
    try:
        return np.linalg.cholesky(covariance).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        scale = diagonal_scale(covariance)[:, None]
        variances, axes = np.linalg.eigh(covariance / scale / scale.T)
        return np.asarray(scale * axes[:, variances > 1e-14] * np.sqrt(variances[variances > 1e-14]))


def _summed_products(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.einsum("k...,k...->...", one, other))


def _without_rounding(changes: Floats, values: Floats) -> Floats:
    """What is constant, such as a share of 1, would otherwise seem to vary."""
    return np.where(np.abs(changes) < 1e-13 * np.abs(values), 0.0, changes)
