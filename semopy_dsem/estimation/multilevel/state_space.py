"""The likelihood of a panel whose long runs of rows are linked by lagged latent variables.

Given the level 2 variables `b`, it is the banded precision form of a single series. Those variables only shift means,
so one more solution with the same factor gives the unobserved cells' loadings on `b`, and with them each unit's
quadratic form for `between_level`. The Kalman filter gives each unit's own score, which only the errors need.
"""

from __future__ import annotations

import numpy as np

from ...system import Floats, Integers
from ..likelihood.precision import Block, Density, Grid
from ..optimize import information_by_differences
from .between_level import UnitIntegrals, between_models
from .implied_moments import ImpliedMoments
from .kalman_filter import State
from .likelihood import PanelLikelihood, PanelPoint, sums_by
from .matrices import Cells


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
        parts = [
            (np.flatnonzero(panel.regime == r), places, slice(None), least[r])
            for r, places in enumerate(cells.places.within)
        ]
        for group, places in enumerate(cells.places.presample if padding else ()):
            rows = study.first_rows[study.group[study.first_rows] == group]
            parts.append((rows, places, slice(size, None), least[0, panel.lag_variable]))
        blocks = []
        self.parts: list[tuple[Integers, Floats, Integers]] = []  # each block's matrices, unit means and units
        for rows, places, columns, typical in (part for part in parts if len(part[0])):
            known = np.hstack([panel.known_values[rows], np.zeros((len(rows), len(panel.effects)))])
            blocks.append(Block(own[rows, columns], known, typical))
            self.parts.append((places, panel.unit_means[variables[columns]], study.unit[rows]))
        self.grid = Grid(values.ravel(), blocks, np.zeros(0, np.intp))
        self.between = between_models(cells) if panel.effects else []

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
            moments = [ImpliedMoments(model, self.cell_values) for model in likelihood.between]
            self._integrals = UnitIntegrals(likelihood.cells, moments, *self._quadratic_forms())
            self.value += float(self._integrals.values.sum())

    def _quadratic_forms(self) -> tuple[Floats, Floats]:
        posterior, order, size, units = (
            self._posterior,
            self._posterior.order,
            self._effects,
            self.likelihood.panel.study.units,
        )
        precision, pull, border = np.zeros((units, size, size)), np.zeros((units, size)), np.zeros((order.size, size))
        owner = np.zeros(order.size, np.intp)
        for rows, (weights, inverse), (_, residuals), (_, _, unit) in zip(
            order.parts, posterior.whitened, posterior.filled, self._parts, strict=True
        ):
            scaled = inverse @ weights[:, rows.width - size : rows.width]
            products = weights.T @ scaled
            precision += np.bincount(unit, minlength=units)[:, None, None] * products[rows.width - size : rows.width]
            pull -= sums_by(unit, residuals @ scaled, units)
            border += sums_by(rows.position, products[rows.column], order.size)
            owner[rows.position] = unit[rows.row]
        self._loadings, self._owner = -posterior.factor.solve(border), owner
        return precision + sums_by(owner, border[:, :, None] * self._loadings[:, None, :], units), pull

    def _shifts(self) -> list[tuple[Floats, Floats]]:
        """What the level 2 variables add to each block's expected columns, and to their summed covariance."""
        integrals, size, shifts = self._integrals, self._effects, []
        moves = (self._loadings * integrals.mean[self._owner]).sum(axis=1)
        with_effects = np.einsum("hi,hij->hj", self._loadings, integrals.covariance[self._owner])
        for rows, (_, _, unit) in zip(self._posterior.order.parts, self._parts, strict=True):
            width, own = rows.table.shape[1], slice(rows.width - size, rows.width)
            shift = np.zeros(rows.table.shape)
            shift[:, own] = integrals.mean[unit]
            shift.put(rows.entry, moves[rows.position])
            between = (with_effects[rows.low] * self._loadings[rows.low + rows.gap]).sum(axis=1)
            half = sums_by(rows.pair, between, width * width).reshape(width, width)
            half[:, own] += sums_by(rows.column, with_effects[rows.position], width)
            covariance = half + half.T - np.diag(half.diagonal())
            covariance[own, own] = np.tensordot(
                np.bincount(unit, minlength=len(integrals.mean)), integrals.covariance, 1
            )
            shifts.append((shift, covariance))
        return shifts

    def _cell_gradient(self) -> Floats:
        gradient, gradients = (
            np.zeros(len(self.cell_values)),
            self._posterior.gradients(self._shifts() if self._effects else None),
        )
        for (places, means, _), (by_weights, by_omega) in zip(self._parts, gradients, strict=True):
            by_weights[:, : len(means)] -= by_weights[:, by_weights.shape[1] - self._effects :] @ means.T
            gradient[places] = np.hstack([by_omega, -by_weights[:, len(places) - places.shape[1] :]])
        if self._effects:
            self._integrals.add_gradient(gradient)
        return gradient

    def observed_information(self) -> Floats:
        return information_by_differences(self.likelihood, self)

    def scores(self, by_unit: bool = True) -> Floats:
        return filter_scores(self.likelihood.cells, self.internal, by_unit)


def filter_scores(cells: Cells, internal: Floats, by_unit: bool = True) -> Floats:
    values = cells(internal)
    batches = [
        (one.chains.unit, cells.score(internal, values, one.gradients())) for one in State(cells).filters(values)
    ]
    unit, scores = map(np.concatenate, zip(*batches, strict=True))
    return sums_by(unit, scores, cells.panel.study.units) if by_unit else np.asarray(scores)
