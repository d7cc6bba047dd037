"""The likelihood of a panel whose long runs of rows are linked by lagged latent variables, or by gaps under long lags.

Given the level 2 variables `b`, it is the banded precision form of a single series. Those variables only shift means,
so one more solution with the same factor gives the unobserved cells' loadings on `b`, and with them each unit's
quadratic form for `unit_integrals`.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...errors import OptionError
from ...system import Floats, Integers
from ..likelihood.precision import Block, Density, Grid
from ..linear_algebra import Factor, regularised, symmetric
from ..optimize import information_by_differences
from .between_level import groups_of
from .likelihood import PanelLikelihood, PanelPoint, sums_by
from .matrices import Cells
from .unit_integrals import UnitIntegrals

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class BandedLikelihood(PanelLikelihood):
    """A cell of the grid is a level 1 part plus its unit mean. Each block is a regime, or a group's presample."""

    has_cheap_information = has_analytic_information = False

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        panel, study, size = self.panel, self.panel.study, len(self.panel.variables)
        padding = int(panel.lag_length.max(initial=0)) if cells.has_presample else 0
        padded = 1 + np.arange(len(study.place)) + padding * np.cumsum(study.place == 0)
        values = np.full((padded[-1] + 1, size), np.nan)
        values[0], values[padded] = 0.0, panel.values  # a lag from before the first row reads the zeros
        lagged = (padded[:, None] - panel.lag_length) * size + panel.lag_variable
        lagged[study.place[:, None] + padding < panel.lag_length] = 0
        own = np.hstack([padded[:, None] * size + np.arange(size), lagged])
        variables = np.append(np.arange(size), panel.lag_variable)
        least = self.metric.least_variances[0]
        read = {(row.right, row.lag) for row in panel.table.paths}
        used = np.flatnonzero([True] * size + [cell in read for cell in panel.lagged])
        kept = np.r_[:size, size + used, cells.constant_column : cells.places.within.shape[2]]
        parts = [
            (np.flatnonzero(panel.regime == r), places[:, kept], used, least[r])
            for r, places in enumerate(cells.places.within)
        ]
        for group, places in enumerate(cells.places.presample if padding else ()):
            rows = study.first_rows[study.group[study.first_rows] == group]
            parts.append((rows, places, np.arange(size, own.shape[1]), least[0, panel.lag_variable]))
        blocks = []
        self.parts: list[tuple[Integers, Floats, Integers]] = []  # each block's matrices, unit means and units
        for rows, places, columns, typical in (part for part in parts if len(part[0])):
            known = np.hstack([panel.known_values[rows], np.zeros((len(rows), len(panel.effects)))])
            blocks.append(Block(own[np.ix_(rows, columns)], known, typical))
            self.parts.append((places, panel.unit_means[variables[columns]], study.unit[rows]))
        self.grid = Grid(values.ravel(), blocks, np.zeros(0, np.intp), keeps_rows=True)
        self.between = groups_of(cells) if panel.effects else []

    def _point(self, internal: Floats) -> BandedPoint:
        return BandedPoint(self, internal)


class BandedPoint(PanelPoint):
    def __init__(self, likelihood: BandedLikelihood, internal: Floats) -> None:
        super().__init__(likelihood, internal)
        self._parts, self._effects, densities = likelihood.parts, len(likelihood.panel.effects), []
        for places, means, _ in self._parts:
            omega, paths = np.hsplit(self.cell_values[places], [len(places)])
            weights = np.eye(len(places), len(means) + len(likelihood.panel.known) + self._effects)
            weights[:, -paths.shape[1] :] -= paths  # a presample has none among its own cells
            weights[:, weights.shape[1] - self._effects :] -= weights[:, : len(means)] @ means
            densities.append(Density(weights, omega))
        self._posterior = likelihood.grid.integrate(densities)
        self.value = self._posterior.value
        if self._effects:
            self._integrals = UnitIntegrals(likelihood.between, self.cell_values, *self._quadratic_forms())
            self.value += float(self._integrals.values.sum())

    @cached_property
    def _owner(self) -> Integers:
        """The unit of each unknown."""
        owner = np.zeros(self._posterior.order.size, np.intp)
        for rows, (_, _, unit) in zip(self._posterior.order.parts, self._parts, strict=True):
            owner[rows.position] = unit[rows.row]
        return owner

    def _quadratic_forms(self) -> tuple[Floats, Floats]:
        posterior, order = self._posterior, self._posterior.order
        size, units = self._effects, self.likelihood.panel.study.units
        precision, linear_term, border = (
            np.zeros((units, size, size)),
            np.zeros((units, size)),
            np.zeros((order.size, size)),
        )
        for rows, (weights, inverse), (_, residuals), (_, _, unit) in zip(
            order.parts, posterior.whitened, posterior.filled, self._parts, strict=True
        ):
            scaled = inverse @ weights[:, rows.width - size : rows.width]
            products = weights.T @ scaled
            precision += np.bincount(unit, minlength=units)[:, None, None] * products[rows.width - size : rows.width]
            linear_term -= sums_by(unit, residuals @ scaled, units)
            border += sums_by(rows.position, products[rows.column], order.size)
        self._loadings = -posterior.factor.solve(border)
        return precision + (self._by_owner(border).T @ self._loadings).reshape(precision.shape), linear_term

    def _by_owner(self, rows: Floats) -> csr_array:
        """Each unknown's row, in the columns of its own unit's level 2 variables."""
        from scipy.sparse import csr_array

        columns = self._owner[:, None] * self._effects + np.arange(self._effects)
        shape = len(rows), self.likelihood.panel.study.units * self._effects
        return csr_array((rows.ravel(), columns.ravel(), np.arange(len(rows) + 1) * self._effects), shape)

    def _shifts(self) -> list[tuple[Floats, Floats]]:
        """What the level 2 variables add to each block's expected columns, and to their summed covariance."""
        integrals, size, shifts = self._integrals, self._effects, []
        loadings = self._by_owner(self._loadings)
        moves, with_effects = loadings @ integrals.mean.ravel(), loadings @ integrals.covariance.reshape(-1, size)
        # A last row of zeros stands for the cells that are observed.
        of_cells = [np.vstack([part, np.zeros(size)]) for part in (with_effects, self._loadings)]
        for rows, (_, _, unit) in zip(self._posterior.order.parts, self._parts, strict=True):
            width, own = rows.table.shape[1], slice(rows.width - size, rows.width)
            shift = np.zeros(rows.table.shape)
            shift[:, own] = integrals.mean[unit]
            shift.put(rows.entry, moves[rows.position])
            columns, unknowns = rows.unknowns_by_column
            left, right = (part.take(unknowns, axis=0).reshape(len(columns), len(unit) * size) for part in of_cells)
            covariance = np.zeros((width, width))
            covariance[columns, own] = np.ones(len(unit)) @ left.reshape(len(columns), len(unit), size)
            covariance += covariance.T
            covariance[np.ix_(columns, columns)] = symmetric(left @ right.T)
            covariance[own, own] = np.tensordot(
                np.bincount(unit, minlength=len(integrals.mean)), integrals.covariance, 1
            )
            shifts.append((shift, covariance))
        return shifts

    def _cell_gradient(self) -> Floats:
        gradient = np.zeros(len(self.cell_values))
        gradients = self._posterior.gradients(self._shifts() if self._effects else None)
        for (places, means, _), (by_weights, by_omega) in zip(self._parts, gradients, strict=True):
            by_weights[:, : len(means)] -= by_weights[:, by_weights.shape[1] - self._effects :] @ means.T
            gradient[places] = np.hstack([by_omega, -by_weights[:, len(places) - places.shape[1] :]])
        if self._effects:
            self._integrals.add_gradient(gradient)
        return gradient

    def observed_information(self) -> Floats:
        return self._differences[0].copy()

    @cached_property
    def _differences(self) -> tuple[Floats, Floats]:
        """The information and each unit's score, from one set of nearby points."""
        here = self._unit_logliks()
        steps, changes = [np.zeros(len(self.internal))], [np.zeros(len(here))]

        def visit(nearby: BandedPoint) -> None:
            steps.append(nearby.internal - self.internal)
            changes.append(nearby._unit_logliks() - here)

        information = information_by_differences(self.likelihood, self, visit)
        metric = regularised(self.metric())
        to_directions = metric @ Factor(metric).unit_directions()
        slopes = np.linalg.lstsq(np.array(steps) @ to_directions, np.array(changes), rcond=1e-9)[0]
        return information, (to_directions @ slopes).T

    def _unit_logliks(self) -> Floats:
        """Up to a constant for each unit."""
        posterior, order, units = self._posterior, self._posterior.order, self.likelihood.panel.study.units
        deviances = sums_by(self._owner, 2 * np.log(posterior.factor.root[0]) + order.prior * posterior.mean**2, units)
        for (weights, precision), (_, residuals), (_, _, unit) in zip(
            posterior.whitened, posterior.filled, self._parts, strict=True
        ):
            each = -np.linalg.slogdet(precision)[1] - 2 * np.linalg.slogdet(weights[:, : len(weights)])[1]
            deviances += sums_by(unit, each + ((residuals @ precision) * residuals).sum(axis=1), units)
        return np.asarray(self._integrals.values - deviances / 2 if self._effects else -deviances / 2)

    def scores(self, by_unit: bool = True) -> Floats:
        """By differences of each unit's log-likelihood, since only whole units are independent here."""
        if self.likelihood.panel.study.units < 2:
            raise OptionError(
                "se='robust' is not offered for one series with groups and unobserved lags. Leave se= out."
            )
        return self._differences[1]
