"""Whittle's approximation to the likelihood of a stationary series, at many values of the parameters at once.

With `A(z) y + B(z) x = e`, the observed variables given the sources x have the transfer function `H = -G B` and the
spectral density `f = G omega G*`, where G is their rows of `inv(A)`. If S is the periodogram of `y - H x`, the
log-likelihood is about `-sum(log det f + tr(inv(f) S)) / 2` over the frequencies (Whittle 1953, Journal of the Royal
Statistical Society B 15). The periodogram is averaged over a few bands, so the cost does not grow with the rows, and
the score and Fisher's information have closed forms. It serves only to find starts for the exact likelihood.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...system import Flags, Floats, Integers
from ..batched_algebra import inverse_and_log_determinant
from ..prepare.equations import Equations
from ..prepare.pairwise import column_means
from ..prepare.sample import Sample

Complexes: TypeAlias = NDArray[Any]

_LEAST_BANDS, _BANDS_PER_LAG = 16, 6
_CACHED_CELLS = 8_000


class WhittleLikelihood:
    """The equations must be linear in the parameters. Intercepts play no part.

    A `penalty` times half the square of each standardised path is taken off, as in ridge regression.
    """

    def __init__(self, equations: Equations, sample: Sample, penalty: float = 0.0) -> None:
        specification, size = equations.scaling.specification, equations.size
        self.size, lags = size, equations.column_lag[:-1]
        variables = list(dict.fromkeys(equations.column_variable[:-1].tolist()))  # the equations' own come first
        names = [specification.variables[variable] for variable in variables]
        self._variable = np.array([variables.index(variable) for variable in equations.column_variable[:-1]])
        self._observed = np.flatnonzero([name not in specification.latent for name in names[:size]])
        seen = [i for i, name in enumerate(names) if name not in specification.latent]
        values = sample.values[sample.rows][:, [specification.observed.index(names[i]) for i in seen]]
        bands = min(max(_LEAST_BANDS, _BANDS_PER_LAG * int(lags.max())), len(values) // 2)
        frequencies, self._counts, self._periodogram = _periodogram(
            values / equations.scaling.scale[variables][seen], bands
        )
        self._shifts = np.exp(-1j * frequencies[:, None] * lags)  # (bands, columns)
        self._of_variable = np.eye(len(variables))[self._variable]
        self._of_lag = (lags == np.arange(lags.max() + 1)[:, None])[:, :, None] * self._of_variable[:, :size]

        origin = np.zeros(equations.parameters)
        self._base = np.hstack(equations.matrices(origin))
        a, b, parameter, slope = equations.slopes(origin)
        kept = b < size + len(lags)  # without the intercepts
        self._a, self._b = a[kept], b[kept]
        self._pairs = np.triu_indices(len(self._a))
        self._term_slopes = slope[kept, None] * np.eye(len(origin))[parameter[kept]]  # (terms, parameters)
        self._table_slopes = np.array(
            [np.hstack(equations.matrices(unit)) - self._base for unit in np.eye(len(origin))]
        )
        # What a unit step in each parameter is worth if its variables are standardised.
        self.metric = self._counts.sum() * (self._term_slopes**2).sum(axis=0)
        self._penalties = penalty * (self._term_slopes[self._b >= size] ** 2).sum(axis=0)

    def _matrices(self, points: Floats) -> tuple[Floats, Floats]:
        table = self._base + np.tensordot(points, self._table_slopes, 1)
        return table[:, :, : -self.size - 1], table[:, :, -self.size :]

    def is_stable(self, points: Floats) -> Flags:
        by_lag, size = self._matrices(points)[0][:, None] @ self._of_lag, self.size
        first_rows = -np.linalg.solve(by_lag[:, :1], by_lag[:, 1:]).transpose(0, 2, 1, 3).reshape(len(points), size, -1)
        companion = np.tile(np.eye(first_rows.shape[2], k=-size), (len(points), 1, 1))
        companion[:, :size] = first_rows
        return np.asarray(np.abs(np.linalg.eigvals(companion)).max(axis=1) < 1)

    def at(self, points: Floats, floors: Floats | float = -np.inf) -> tuple[Floats, Floats, Floats]:
        """The value of each row of `points`, and the score and the information of those where that is finite.

        It is minus infinity where the dynamics are unstable, and where it would not exceed the floor.
        """
        size, outcomes, (weights, omega) = self.size, len(self._observed), self._matrices(points)
        polynomial = weights[:, None] @ (self._shifts[:, :, None] * self._of_variable)  # [A, B]
        response = np.linalg.inv(polynomial[..., :size])
        gains = response[:, :, self._observed]
        with_variables = response @ (omega[:, None] @ _adjoint(gains))
        density = with_variables[:, :, self._observed]
        inverse, log_determinant = inverse_and_log_determinant(density.transpose(2, 3, 0, 1))
        precision = np.ascontiguousarray(inverse.transpose(2, 3, 0, 1))

        # Each variable's response to the sources, and its cross-spectrum with the outcomes that they leave.
        transfer, halves = -response @ polynomial[..., size:], self._periodogram[None, :, :, :outcomes]
        left_over = halves
        if transfer.size:
            to_outcomes = transfer[:, :, self._observed]
            halves = halves - self._periodogram[:, :, outcomes:] @ _adjoint(to_outcomes)
            left_over = halves[:, :, :outcomes] - to_outcomes @ halves[:, :, outcomes:]
        relative = precision @ left_over
        value = -(log_determinant + relative.diagonal(axis1=2, axis2=3).real.sum(axis=2)) @ self._counts / 2
        value -= points**2 @ self._penalties / 2

        kept = np.isfinite(value) & (value > floors)
        if kept.any():
            kept[kept] = self.is_stable(points[kept])
        if not kept.any():
            return np.full(len(points), -np.inf), points[kept], np.zeros((0, points.shape[1], points.shape[1]))
        sources = (transfer[kept], halves[kept, :, outcomes:]) if transfer.size else None
        score, information = self._derivatives(
            gains[kept], with_variables[kept], precision[kept], relative[kept], sources
        )
        score -= points[kept] * self._penalties
        return np.where(kept, value, -np.inf), score, information + np.diag(self._penalties)

    def _derivatives(
        self,
        gains: Complexes,
        with_variables: Complexes,
        precision: Complexes,
        relative: Complexes,
        sources: tuple[Complexes, Complexes] | None,
    ) -> tuple[Floats, Floats]:
        """A term [a, b] changes f by `gains[:, a] spread[b]` and its adjoint, and H by `gains[:, a] shift[b]`."""
        points, bands, outcomes, size = gains.shape
        is_own = self._variable < size
        of_columns = with_variables[:, :, self._variable * is_own] * (self._shifts * is_own)[..., None]
        spread, scaled = np.concatenate([_adjoint(gains), of_columns], axis=2), precision @ gains
        mixed, products = spread @ scaled, spread @ precision @ _adjoint(spread)
        pulls = spread @ (relative @ scaled - scaled)
        if sources:
            transfer, with_outcomes = sources
            identity = np.broadcast_to(np.eye(transfer.shape[3]), (points, bands, *transfer.shape[3:] * 2))
            shift = np.concatenate([transfer, identity], axis=2)[:, :, self._variable] * self._shifts[..., None]
            pulls[:, :, size:] += shift @ (with_outcomes @ scaled)
            products[:, :, size:, size:] += shift @ self._periodogram[:, outcomes:, outcomes:] @ _adjoint(shift)
        score = self._counts @ pulls[:, :, self._b, self._a].real @ self._term_slopes
        return score, self._information(mixed, products)

    def _information(self, mixed: Complexes, products: Complexes) -> Floats:
        """Between the terms [a, b] and [c, d] it is `mixed[b, c] mixed[d, a] + mixed[c, a] products[b, d]`."""
        (one, other), (size, width) = self._pairs, (self.size, products.shape[-1])
        a, b, c, d = self._a[one], self._b[one], self._a[other], self._b[other]
        sums = _summed_over_bands(mixed, b * size + c, mixed, d * size + a, self._counts)
        sums += _summed_over_bands(mixed[:, :, :size], c * size + a, products, b * width + d, self._counts)
        between_terms = np.empty((len(mixed), len(self._a), len(self._a)))
        between_terms[:, one, other] = between_terms[:, other, one] = sums
        return np.asarray(self._term_slopes.T @ between_terms @ self._term_slopes)


def _summed_over_bands(left: Complexes, cells: Integers, right: Complexes, others: Integers, weights: Floats) -> Floats:
    """For each point and pair of cells, the weighted sum of the real part of their product."""
    points, bands = left.shape[:2]
    # With the bands last and as pairs of reals, this is a dot product of two short rows.
    first = np.multiply(left.reshape(points, bands, -1).mT.conj(), weights, order="C").view(np.float64)
    second = np.ascontiguousarray(right.reshape(points, bands, -1).mT).view(np.float64)
    step = max(1, _CACHED_CELLS // (len(cells) * bands))
    chunks = (slice(start, start + step) for start in range(0, points, step))
    return np.concatenate([np.vecdot(first[at].take(cells, axis=1), second[at].take(others, axis=1)) for at in chunks])


def _adjoint(matrices: Complexes) -> Complexes:
    return matrices.conj().swapaxes(-1, -2)


def _periodogram(values: Floats, bands: int) -> tuple[Floats, Floats, Complexes]:
    """The middle of each band, the number of rows that it stands for, and the mean cross-products in it.

    A missing cell counts as the mean, and the products are corrected for the white noise that this adds.
    """
    is_seen = ~np.isnan(values)
    shares, centred = is_seen.mean(axis=0), np.where(is_seen, values - column_means(values), 0.0)
    transform = np.fft.rfft(centred / shares, axis=0)[1:] / np.sqrt(len(values))
    groups = np.array_split(np.arange(len(transform)), bands)
    products = np.array([transform[group].T @ transform[group].conj() / len(group) for group in groups])
    if not is_seen.all():
        together = is_seen.T.astype(np.float64) @ is_seen
        noise = centred.T @ centred * (1 / np.outer(shares, shares) / len(values) - 1 / np.maximum(together, 1))
        sizes, axes = np.linalg.eigh(products - noise)
        products = (axes * np.maximum(sizes, 0.05 * noise.diagonal().max())[:, None]) @ _adjoint(axes)
    middles = np.array([2 * np.pi * (group.mean() + 1) / len(values) for group in groups])
    return middles, np.array([2.0 * len(group) for group in groups]), products
