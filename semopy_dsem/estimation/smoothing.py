"""What a fitted model says about each cell of the grid, given the past or given all the data.

Everything is in the user's units, and takes the parameters as known.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..errors import ConvergenceError
from ..system import Floats, Integers
from .fit import FinalState, Fit
from .likelihood.fiml import FimlPoint
from .likelihood.state_space import StateSpacePoint
from .linear_algebra import guarded
from .prepare.sample import observed_values
from .problem import Problem


def fitted_point(fit: Fit, problem: Problem) -> FimlPoint | StateSpacePoint:
    point = problem.likelihood.at(problem.internal(fit.values_for(problem)))
    if point is None:
        raise ConvergenceError("At the estimates, the rows left out of the fit have no density. Fit with missing='ml'.")
    return point


def one_step_predictions(fit: Fit) -> Floats:
    return fit.predictions()


class Smoother:
    """The unobserved cells given all the data, those of rows that `missing="drop"` left out included."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._width = fit, len(fit.specification.variables)
        with guarded():
            options = replace(fit.options, missing="ml", se="observed")
            self._problem = problem = Problem(fit.written, fit.series, options, whole=True)
            point = fitted_point(fit, problem)
        assert isinstance(point, StateSpacePoint)
        self._runs, self._integral = point.runs, point.integral
        self._coefficients = problem.effects.coefficients(point.internal)
        self._scale = problem.coordinates.scale
        self._centre = problem.coordinates.centres(point.internal[: problem.main.parameters])
        trends = problem.design.trends
        self._trends = np.broadcast_to(0.0, (len(fit.rows), self._width)) if trends is None else trends
        order = self._integral.order
        self._position = np.full(self._runs.table.size, -1)
        self._position[order.cells] = order.cell_positions

    def _known(self) -> Floats:
        specification = self._fit.specification
        known = np.full((len(self._fit.rows), self._width), np.nan)
        values = observed_values(specification, self._fit.series)
        observed = self._problem.coordinates.places(specification.observed)
        known[:, observed] = np.where(np.isnan(values), self._problem.design.values + self._trends[:, observed], values)
        return known

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """Means and standard errors, (grid rows, specification.variables). Observed cells have error 0.

        Both are NaN before a run's first equation, where the model says nothing about an unobserved cell.
        """
        runs, design, integral, width = self._runs, self._problem.design, self._integral, self._width
        mean = self._known()
        error = np.where(np.isnan(mean), np.nan, 0.0)
        for back in (*range(design.lead, 0, -1), 0):
            rows, places = (design.begin - back, runs.first - back) if back else (design.rows, runs.rows)
            position = self._position.reshape(-1, runs.width)[places, :width]
            row, variable = np.nonzero((position >= 0) & np.isnan(mean[rows]))
            at, scale = position[row, variable], self._scale[variable]
            mean[rows[row], variable] = (
                self._centre[variable] + self._trends[rows[row], variable] + scale * integral.mean[at]
            )
            error[rows[row], variable] = scale * np.sqrt(np.maximum(integral.band_covariance[at, 0], 0.0))
        return mean, error

    @cached_property
    def unit_effects(self) -> tuple[Floats, Floats]:
        """Means and standard errors, (units, Fit.unit_effects.variables)."""
        effects, integral = self._problem.effects, self._integral
        coefficients = self._coefficients * self._scale[effects.variables, None]
        root = coefficients[:, effects.width - effects.size :]
        variances = np.einsum("ij,ujk,ik->ui", root, integral.factor_covariance, root)
        return np.hstack([effects.covariates, integral.factor_mean]) @ coefficients.T, np.sqrt(variances)

    def final_state(self, segments: Integers) -> FinalState:
        """`segments` are places among the series' segments."""
        runs, integral, effects, series = self._runs, self._integral, self._problem.effects, self._fit.series
        specification, design = self._fit.specification, self._problem.design
        columns = [(variable, back) for back in range(specification.max_lag) for variable in range(self._width)]
        variables, backs = np.array(columns, dtype=np.intp).reshape(-1, 2).T
        read = {(specification.position[r.right], back) for r in specification.paths for back in range(r.lag)}
        is_read = np.array([column in read for column in columns], dtype=np.bool_)
        ends, units = series.segment_bounds[segments + 1], series.segment_unit[segments]
        rows = ends[:, None] - 1 - backs
        mean = np.where(rows >= series.segment_bounds[segments, None], self._known()[rows.clip(0), variables], np.nan)

        run = np.searchsorted(design.end, ends).clip(max=len(design.end) - 1)
        cells = runs.cells(runs.last[run] - 1, columns)
        is_open = (design.end[run] == ends)[:, None] & np.isnan(mean) & is_read
        position = np.where(is_open, self._position[cells], -1)
        standardised = np.where(position >= 0, np.append(integral.mean, 0.0)[position], runs.table.take(cells))
        centres = self._centre[variables] + self._trends[rows.clip(0), variables]
        mean = np.where(is_open, centres + self._scale[variables] * standardised, mean)
        mean = np.where(np.isnan(mean) & ~is_read, centres, mean)

        # Given the unit's factors, runs are independent, so one solution serves the same cell of every run.
        size, unknown = len(columns) + effects.size, np.flatnonzero((position >= 0).any(axis=0))
        covariance = np.zeros((len(segments), size, size))
        for column in unknown:
            pick = np.zeros((integral.order.size + 1, 1))
            pick[position[:, column]] = 1.0
            solved = np.append(integral.factor.solve(pick[:-1]), 0.0)
            covariance[:, column, unknown] = solved[position[:, unknown]] * (position[:, [column]] >= 0)
        on_cells = np.vstack([integral.loadings, np.zeros((1, effects.size))])[position]
        root = self._coefficients[:, effects.width - effects.size :]
        loadings = np.concatenate([on_cells, np.broadcast_to(root, (len(segments), *root.shape))], axis=1)
        if effects.size:
            covariance += loadings @ integral.factor_covariance[units] @ loadings.transpose(0, 2, 1)
        scale = self._scale[np.concatenate([variables, effects.variables])]
        covariance *= np.outer(scale, scale)
        return FinalState(np.hstack([mean, self.unit_effects[0][units]]), covariance)
