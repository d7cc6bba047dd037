"""The likelihood of a linear Gaussian state space model by the precision (information) form, without a filter.

Each row of a block has `weights @ columns ~ N(0, omega)`. Ordered by time, the unobserved cells `h` then have a banded
precision `Q` and a mean `m` given the data `y`, and `log p(y) = log p(y, m) - log det(Q / 2 pi) / 2` (Chan and
Jeliazkov 2009, International Journal of Mathematical Modelling and Numerical Optimisation 1). One banded Cholesky
factorisation gives the likelihood and the smoothed cells. The score is the expected score of the complete data
(Fisher's identity), which needs the band of the inverse of `Q`.

A disturbance with little or no variance has no usable precision. It is given some extra variance, and an unknown of
negative precision, a Lagrange multiplier, takes exactly that much away again.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import triangular_root
from ...errors import LimitError
from ...system import Floats, Integers
from ..linear_algebra import LOG_TWO_PI, inverse_and_log_determinant, invert
from .banded import BandedFactor

FLAT_PRECISION = 1e-9
_SMALL_VARIANCE = 3e-3
_LARGEST_MULTIPLIER = 1e5  # past it the data all but break an exact equation, and the value is lost to rounding
_BAND_CELLS = 150_000_000


class Block(NamedTuple):
    """Rows that share one set of equations. Their columns are `cells`, then `known`.

    The first cells are the equations' own. `typical` is the rough size of each disturbance's variance.
    """

    cells: Integers
    known: Floats
    typical: Floats


class Density(NamedTuple):
    """`weights @ columns` is normal with mean 0 and covariance `omega`. Also used for derivatives of these."""

    weights: Floats
    omega: Floats


class Grid:
    """`values` is flat, with NaN for what is unobserved. The `flat` cells have no equation, and a flat prior."""

    def __init__(self, values: Floats, blocks: Sequence[Block], flat: Integers, *, keeps_rows: bool = False) -> None:
        """Unless it `keeps_rows`, those without unknowns are reduced to their cross-products."""
        self.values, self.blocks, self.flat, self.keeps_rows = values, blocks, flat, keeps_rows
        self._orders: dict[tuple[tuple[int, ...], ...], BandOrdering] = {}

    def table(self, block: Block) -> Floats:
        return np.hstack([self.values[block.cells], block.known])

    def integrate(self, densities: Sequence[Density]) -> Posterior:
        extras = [
            _extra_variances(density.omega, block.typical)
            for density, block in zip(densities, self.blocks, strict=True)
        ]
        key = tuple(tuple(np.flatnonzero(extra).tolist()) for extra in extras)
        if key not in self._orders:
            if len(self._orders) > 3:
                del self._orders[next(iter(self._orders))]
            self._orders[key] = BandOrdering(self, [len(softened) for softened in key])
        return Posterior(self._orders[key], densities, extras)


def _extra_variances(omega: Floats, typical: Floats) -> Floats:
    extra = np.zeros(len(omega))
    try:
        if (np.linalg.cholesky(omega).diagonal() ** 2 > _SMALL_VARIANCE * typical).all():
            return extra
    except np.linalg.LinAlgError:
        pass
    rest = omega.copy()
    for i in range(len(omega)):
        if rest[i, i] <= _SMALL_VARIANCE * typical[i]:
            extra[i] = typical[i] + 2 * abs(rest[i, i])
        rest[i + 1 :, i + 1 :] -= np.outer(rest[i + 1 :, i], rest[i, i + 1 :] / (rest[i, i] + extra[i]))
    return extra


class _Rows:
    """A block's table, with zeros for its unknowns, and where those stand among all unknowns."""

    def __init__(self, grid: Grid, block: Block, multipliers: int) -> None:
        self.count, self.width = len(block.cells), block.cells.shape[1] + block.known.shape[1]
        table = np.hstack([grid.table(block), np.full((self.count, multipliers), np.nan)])
        # A multiplier comes after the cells of its row, which keeps every leading block regular.
        keys = np.zeros(table.shape, dtype=np.intp)
        keys[:, : block.cells.shape[1]] = 2 * block.cells
        keys[:, self.width :] = 2 * block.cells.max(axis=1, keepdims=True) + 1
        is_open = np.isnan(table).any(axis=1) | grid.keeps_rows
        self.row, self.column = np.nonzero(np.isnan(table[is_open]))
        self.key = keys[is_open][self.row, self.column]
        closed = table[~is_open]
        if len(closed) > closed.shape[1]:  # wholly observed rows matter only through their cross-products
            closed = triangular_root(closed)
        self.table = np.vstack([np.nan_to_num(table[is_open]), closed])
        self.entry = self.row * table.shape[1] + self.column

    def place(self, position: Integers) -> None:
        self.position = position
        firsts, seconds, offset = [np.arange(len(position))], [np.arange(len(position))], 1
        while len(firsts[-1]):
            earlier = firsts[-1][firsts[-1] + offset < len(position)]
            firsts.append(earlier[self.row[earlier] == self.row[earlier + offset]])
            seconds.append(firsts[-1] + offset)
            offset += 1
        first, second = np.concatenate(firsts), np.concatenate(seconds)
        self.low = np.minimum(position[first], position[second])
        self.gap = np.abs(position[first] - position[second])
        self.pair = self.column[first] * self.table.shape[1] + self.column[second]

    @cached_property
    def unknowns_by_column(self) -> tuple[Integers, Integers]:
        """The columns that have unknowns, and for each the position of every row's, or -1."""
        columns, column = np.unique(self.column, return_inverse=True)
        positions = np.full((len(columns), len(self.table)), -1)
        positions[column, self.row] = self.position
        return columns, positions


class BandOrdering:
    """The unknowns in order of time, for one choice of the equations that have multipliers."""

    def __init__(self, grid: Grid, multipliers: Sequence[int]) -> None:
        self.parts = [_Rows(grid, block, count) for block, count in zip(grid.blocks, multipliers, strict=True)]
        keys = np.concatenate([part.key for part in self.parts])
        is_multiplier = keys % 2 == 1
        distinct = keys * (len(keys) + 1) + np.where(is_multiplier, np.arange(len(keys)), 0)
        _, firsts, position = np.unique(distinct, return_index=True, return_inverse=True)
        self.size, self.is_multiplier = len(firsts), is_multiplier[firsts]
        self.cell_positions = np.flatnonzero(~self.is_multiplier)
        self.cells = keys[firsts][self.cell_positions] // 2
        for part, places in zip(
            self.parts, np.split(position, np.cumsum([len(p.key) for p in self.parts])[:-1]), strict=True
        ):
            part.place(places)
        self.height = 1 + max(int(part.gap.max(initial=0)) for part in self.parts)
        if self.size * self.height > _BAND_CELLS:
            raise LimitError(
                f"{self.size:,} unobserved cells, each linked to {self.height:,} others, are too many. "
                "Use shorter lags, fewer rows or missing='drop'."
            )
        self.band_cells = [part.low * self.height + part.gap for part in self.parts]
        # A pivot of exactly zero would make SuperLU search the whole matrix for another.
        self.prior = -(1 + 1e-13) * self.is_multiplier.astype(np.float64)
        self.prior[self.cell_positions[np.isin(self.cells, grid.flat)]] = FLAT_PRECISION


class Posterior:
    """The unknowns given the data, and the log-likelihood as `value`. Raises LinAlgError if there is no density."""

    def __init__(self, order: BandOrdering, densities: Sequence[Density], extras: Sequence[Floats]) -> None:
        self.order, size = order, order.size
        band, right = np.zeros(size * order.height), np.zeros(size)
        band[:: order.height] = order.prior
        self.whitened: list[tuple[Floats, Floats]] = []
        deviance = -LOG_TWO_PI * len(order.cells)
        for part, band_cells, density, extra in zip(order.parts, order.band_cells, densities, extras, strict=True):
            weights, omega = (
                np.hstack([density.weights, np.diag(np.sqrt(extra))[:, extra > 0]]),
                density.omega + np.diag(extra),
            )
            precision, log_determinant = inverse_and_log_determinant(omega)
            deviance += part.count * (log_determinant + len(omega) * LOG_TWO_PI)
            deviance -= 2 * part.count * np.linalg.slogdet(weights[:, : len(omega)])[1]
            scaled = precision @ weights
            products, pulls = weights.T @ scaled, (part.table @ weights.T) @ scaled
            band += np.bincount(band_cells, products.take(part.pair), len(band))
            right -= np.bincount(part.position, pulls.take(part.entry), size)
            self.whitened.append((weights, precision))

        self.factor = BandedFactor(band.reshape(size, order.height).T, size - len(order.cells))
        self.mean = self.factor.solve(right[:, None])[:, 0]
        if np.abs(self.mean[order.is_multiplier]).max(initial=0.0) > _LARGEST_MULTIPLIER:
            raise np.linalg.LinAlgError
        deviance += self.factor.log_determinant + order.prior @ self.mean**2

        self.filled: list[tuple[Floats, Floats]] = []
        for part, (weights, precision) in zip(order.parts, self.whitened, strict=True):
            table = part.table.copy()
            table.put(part.entry, self.mean[part.position])
            residuals = table @ weights.T
            deviance += np.vdot(precision, residuals.T @ residuals)
            self.filled.append((table, residuals))
        self.value = -float(deviance) / 2

    @cached_property
    def band_covariance(self) -> Floats:
        """Entry `[j, d]` is the covariance of unknowns j and j + d."""
        return np.ascontiguousarray(self.factor.inverse_band().T)

    @cached_property
    def _covariances(self) -> list[Floats]:
        """For each block, the covariance of its columns given the data, summed over its rows."""
        covariances = []
        for part, band_cells in zip(self.order.parts, self.order.band_cells, strict=True):
            width = part.table.shape[1]
            half = np.bincount(part.pair, self.band_covariance.take(band_cells), width * width).astype(np.float64)
            half = half.reshape(width, width)
            covariances.append(half + half.T - np.diag(half.diagonal()))
        return covariances

    def products(self, block: int) -> Floats:
        """The expected cross-products of a block's columns."""
        table, width = self.filled[block][0], self.order.parts[block].width
        return np.asarray(table.T @ table + self._covariances[block])[:width, :width]

    def gradients(self, shifts: Sequence[tuple[Floats, Floats]] | None = None) -> list[Density]:
        """`shifts` add to each block's expected table and summed covariance, where further unknowns move its cells."""
        gradients = []
        for block, (part, (weights, precision)) in enumerate(zip(self.order.parts, self.whitened, strict=True)):
            (table, residuals), covariance = self.filled[block], self._covariances[block]
            if shifts is not None:
                table, covariance = table + shifts[block][0], covariance + shifts[block][1]
                residuals = table @ weights.T
            spread, size = weights @ covariance, len(weights)
            by_weights = -precision @ (residuals.T @ table + spread)
            by_weights[:, :size] += part.count * invert(weights[:, :size]).T
            by_omega = precision @ (residuals.T @ residuals + spread @ weights.T) @ precision - part.count * precision
            gradients.append(Density(by_weights[:, : part.width], by_omega / 2))
        return gradients
