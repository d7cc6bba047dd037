"""The density of Gaussian equations on a grid of cells, with the unobserved cells integrated out.

Ordered by time, the unobserved cells have a banded precision, bordered by the standard normal factors of each unit's
effect. One factorisation gives the likelihood and the smoothed cells, and Fisher's identity gives the score.

A disturbance with little or no variance has no usable precision. It is given some extra variance, and an unknown of
negative precision, a *multiplier*, takes exactly that much away again.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...errors import LimitError
from ...system import Floats, Integers
from ..linear_algebra import LOG_TWO_PI, invert, triangular_root
from .banded import BandedFactor

FLAT_PRECISION = 1e-9
_SMALL_VARIANCE = 3e-3
_LARGEST_MULTIPLIER = 1e5  # past it the data all but break an exact equation, and the value is lost to rounding
_BAND_CELLS = 150_000_000


class Block(NamedTuple):
    """Rows that share one set of equations. Their columns are `cells`, then `known`, then the unit's factors.

    The first cells are the equations' own. `typical` is the rough size of each disturbance's variance.
    """

    cells: Integers
    known: Floats
    unit: Integers
    typical: Floats


class Density(NamedTuple):
    """`weights @ columns` is normal with mean 0 and covariance `omega`. Also used for derivatives of these."""

    weights: Floats
    omega: Floats


class Grid:
    """`values` is flat, with NaN for what is unobserved. The `flat` cells have no equation, and a flat prior."""

    def __init__(self, values: Floats, blocks: Sequence[Block], flat: Integers, units: int, factors: int) -> None:
        self.values, self.blocks, self.flat, self.units, self.factors = values, blocks, flat, units, factors
        self._orders: dict[tuple[tuple[int, ...], ...], Order] = {}

    def table(self, block: Block) -> Floats:
        return np.hstack([self.values[block.cells], block.known, np.zeros((len(block.cells), self.factors))])

    def integrate(self, laws: Sequence[Density]) -> Posterior:
        extras = [_extra_variances(law.omega, block.typical) for law, block in zip(laws, self.blocks, strict=True)]
        key = tuple(tuple(np.flatnonzero(extra).tolist()) for extra in extras)
        if key not in self._orders:
            if len(self._orders) > 3:
                del self._orders[next(iter(self._orders))]
            self._orders[key] = Order(self, [len(softened) for softened in key])
        return Posterior(self, self._orders[key], laws, extras)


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
        self.count, self.width = len(block.cells), block.cells.shape[1] + block.known.shape[1] + grid.factors
        table = np.hstack([grid.table(block), np.full((self.count, multipliers), np.nan)])
        # A multiplier comes after the cells of its row, which keeps every leading block regular.
        keys = np.zeros(table.shape, dtype=np.intp)
        keys[:, : block.cells.shape[1]] = 2 * block.cells
        keys[:, self.width :] = 2 * block.cells.max(axis=1, keepdims=True) + 1
        is_open = np.isnan(table).any(axis=1)
        self.row, self.column = np.nonzero(np.isnan(table[is_open]))
        self.key = keys[is_open][self.row, self.column]
        closed, closed_unit, closed_weight = _condensed(table[~is_open], block.unit[~is_open], grid.factors > 0)
        self.table = np.vstack([np.nan_to_num(table[is_open]), closed])
        self.unit = np.concatenate([block.unit[is_open], closed_unit])
        self.factor_weight = np.concatenate([np.ones(is_open.sum()), closed_weight])[:, None]
        self.factor_columns = slice(self.width - grid.factors, self.width)
        self.unit_counts = np.bincount(block.unit, minlength=grid.units)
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


def _condensed(table: Floats, unit: Integers, by_unit: bool) -> tuple[Floats, Integers, Floats]:
    """Fewer rows with the same cross-products: one for each unit's mean, and a root of what is left."""
    if len(table) <= table.shape[1]:
        return table, unit, np.ones(len(table))
    if not by_unit:
        root = triangular_root(table)
        return root, unit[: len(root)], np.zeros(len(root))
    units, firsts, counts = np.unique(unit, return_index=True, return_counts=True)
    means = np.add.reduceat(table, firsts) / counts[:, None]
    root, weights = triangular_root(table - np.repeat(means, counts, axis=0)), np.sqrt(counts)
    rows = np.vstack([means * weights[:, None], root])
    return rows, np.concatenate([units, unit[: len(root)]]), np.concatenate([weights, np.zeros(len(root))])


class Order:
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
        self.unit = np.concatenate([part.unit[part.row] for part in self.parts])[firsts]
        self.units, self.unit_firsts = np.unique(self.unit, return_index=True)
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


def _summed(index: Integers, rows: Floats, size: int) -> Floats:
    """The sum of the rows that share each index."""
    return (
        np.array([np.bincount(index, column, size) for column in rows.T], dtype=np.float64)
        .reshape(rows.shape[1], size)
        .T
    )


class Posterior:
    def __init__(self, grid: Grid, order: Order, laws: Sequence[Density], extras: Sequence[Floats]) -> None:
        self.order, size, factors = order, order.size, grid.factors
        band, right = np.zeros(size * order.height), np.zeros((size, factors + 1))
        band[:: order.height] = order.prior
        unit_precision, unit_right = np.tile(np.eye(factors), (grid.units, 1, 1)), np.zeros((grid.units, factors))
        self._laws: list[tuple[Floats, Floats]] = []
        total = -LOG_TWO_PI * len(order.cells)
        for part, band_cells, law, extra in zip(order.parts, order.band_cells, laws, extras, strict=True):
            weights, omega = np.hstack([law.weights, np.diag(np.sqrt(extra))[:, extra > 0]]), law.omega + np.diag(extra)
            total += part.count * (2 * np.log(np.linalg.cholesky(omega).diagonal()).sum() + len(omega) * LOG_TWO_PI)
            total -= 2 * part.count * np.linalg.slogdet(weights[:, : len(omega)])[1]
            precision = invert(omega)
            scaled = precision @ weights
            products, pulls = weights.T @ scaled, (part.table @ weights.T) @ scaled
            band += np.bincount(band_cells, products.take(part.pair), len(band))
            right[:, -1] -= np.bincount(part.position, pulls.take(part.entry), size)
            if factors:
                border = part.factor_columns
                right[:, :-1] += _summed(part.position, products[part.column, border], size)
                unit_precision += part.unit_counts[:, None, None] * products[border, border]
                unit_right -= _summed(part.unit, pulls[:, border] * part.factor_weight, grid.units)
            self._laws.append((weights, precision))

        self.factor = BandedFactor(band.reshape(size, order.height).T, size - len(order.cells))
        solved = self.factor.solve(right)
        self.mean, self.loadings = solved[:, -1], -solved[:, :-1]  # on the factors of the unknown's unit
        self.factor_mean, self.factor_covariance = unit_right, unit_precision
        if factors:
            if size:
                linked = np.add.reduceat(right[:, :-1, None] * solved[:, None, :], order.unit_firsts)
                unit_precision[order.units] -= linked[:, :, :-1]
                unit_right[order.units] -= linked[:, :, -1]
            total += 2 * np.log(np.linalg.cholesky(unit_precision).diagonal(axis1=1, axis2=2)).sum()
            self.factor_covariance = invert(unit_precision)
            self.factor_mean = np.einsum("uij,uj->ui", self.factor_covariance, unit_right)
            self.mean = self.mean + np.einsum("hi,hi->h", self.loadings, self.factor_mean[order.unit])
        if np.abs(self.mean[order.is_multiplier]).max(initial=0.0) > _LARGEST_MULTIPLIER:
            raise np.linalg.LinAlgError
        total += self.factor.log_determinant + order.prior @ self.mean**2 + (self.factor_mean**2).sum()

        self._filled: list[tuple[Floats, Floats]] = []
        for part, (weights, precision) in zip(order.parts, self._laws, strict=True):
            table = part.table.copy()
            table.put(part.entry, self.mean[part.position])
            if factors:
                table[:, part.factor_columns] = self.factor_mean[part.unit] * part.factor_weight
            residuals = table @ weights.T
            total += np.vdot(precision, residuals.T @ residuals)
            self._filled.append((table, residuals))
        self.value = -float(total) / 2

    @cached_property
    def with_factors(self) -> Floats:
        """The covariance of each unknown with the factors of its unit."""
        return np.asarray(np.einsum("hi,hij->hj", self.loadings, self.factor_covariance[self.order.unit]))

    @cached_property
    def band_covariance(self) -> Floats:
        """Entry `[j, d]` is the covariance of unknowns j and j + d, if they belong to one unit."""
        band = np.ascontiguousarray(self.factor.inverse_band().T)
        for gap in range(min(band.shape) if self.loadings.shape[1] else 0):
            band[: len(band) - gap, gap] += np.einsum(
                "hi,hi->h", self.with_factors[: len(band) - gap], self.loadings[gap:]
            )
        return band

    @cached_property
    def _covariances(self) -> list[Floats]:
        """For each block, the covariance of its columns given the data, summed over its rows."""
        covariances = []
        for part, band_cells in zip(self.order.parts, self.order.band_cells, strict=True):
            width, border = part.table.shape[1], part.factor_columns
            half = np.bincount(part.pair, self.band_covariance.take(band_cells), width * width).astype(np.float64)
            half = half.reshape(width, width)
            if self.loadings.shape[1]:
                half[:, border] += _summed(part.column, self.with_factors[part.position], width)
            covariance = half + half.T - np.diag(half.diagonal())
            covariance[border, border] = np.einsum("u,uij->ij", part.unit_counts, self.factor_covariance)
            covariances.append(covariance)
        return covariances

    def products(self, block: int) -> Floats:
        """The expected cross-products of a block's columns."""
        table, width = self._filled[block][0], self.order.parts[block].width
        return np.asarray(table.T @ table + self._covariances[block])[:width, :width]

    def gradients(self) -> list[Density]:
        gradients = []
        for part, (weights, precision), (table, residuals), covariance in zip(
            self.order.parts, self._laws, self._filled, self._covariances, strict=True
        ):
            spread, size = weights @ covariance, len(weights)
            by_weights = -precision @ (residuals.T @ table + spread)
            by_weights[:, :size] += part.count * invert(weights[:, :size]).T
            by_omega = precision @ (residuals.T @ residuals + spread @ weights.T) @ precision - part.count * precision
            gradients.append(Density(by_weights[:, : part.width], by_omega / 2))
        return gradients
