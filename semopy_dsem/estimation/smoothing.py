"""The smoother: the mean and variance of each unobserved cell given all the data, in the user's units.

They are those of a Kalman smoother, read from the banded precision of `likelihood.precision`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..system import Floats, Integers
from .fit import FinalState
from .likelihood.state_space import StateSpacePoint
from .prepare.sample import observed_values
from .problem import Problem


class Smoother:
    """`problem` is laid out `whole`, so that rows which the fit left out are smoothed too."""

    def __init__(self, problem: Problem, point: StateSpacePoint) -> None:
        self._problem, self._width = problem, len(problem.specification.variables)
        self._states, self._posterior = point.states, point.posterior
        self._scale = problem.scaling.scale
        self._centre = problem.scaling.centres(point.internal)
        trends = problem.sample.trends
        self._trends = np.broadcast_to(0.0, (len(problem.series.values), self._width)) if trends is None else trends
        order = self._posterior.order
        self._position = np.full(self._states.table.size, -1)
        self._position[order.cells] = order.cell_positions

    def _known(self) -> Floats:
        specification = self._problem.specification
        known = np.full((len(self._problem.series.values), self._width), np.nan)
        values = observed_values(specification, self._problem.series)
        observed = self._problem.scaling.places(specification.observed)
        known[:, observed] = np.where(np.isnan(values), self._problem.sample.values + self._trends[:, observed], values)
        return known

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """Means and standard errors, (grid rows, specification.variables). Observed cells have error 0.

        Both are NaN before a run's first equation, where the model says nothing about an unobserved cell.
        """
        states, sample, posterior, width = self._states, self._problem.sample, self._posterior, self._width
        mean = self._known()
        error = np.where(np.isnan(mean), np.nan, 0.0)
        for back in (*range(sample.lead, 0, -1), 0):
            rows, places = (sample.begin - back, states.first - back) if back else (sample.rows, states.rows)
            position = self._position.reshape(-1, states.width)[places, :width]
            row, variable = np.nonzero((position >= 0) & np.isnan(mean[rows]))
            at, scale = position[row, variable], self._scale[variable]
            mean[rows[row], variable] = (
                self._centre[variable] + self._trends[rows[row], variable] + scale * posterior.mean[at]
            )
            error[rows[row], variable] = scale * np.sqrt(np.maximum(posterior.band_covariance[at, 0], 0.0))
        return mean, error

    def final_state(self, segments: Integers) -> FinalState:
        """`segments` are places among the series' segments."""
        states, posterior, series = self._states, self._posterior, self._problem.series
        specification, sample = self._problem.specification, self._problem.sample
        columns = [(variable, back) for back in range(specification.max_lag) for variable in range(self._width)]
        variables, backs = np.array(columns, dtype=np.intp).reshape(-1, 2).T
        read = {(specification.position[r.right], back) for r in specification.paths for back in range(r.lag)}
        is_read = np.array([column in read for column in columns], dtype=np.bool_)
        ends = series.segment_bounds[segments + 1]
        rows = ends[:, None] - 1 - backs
        mean = np.where(rows >= series.segment_bounds[segments, None], self._known()[rows.clip(0), variables], np.nan)

        run = np.searchsorted(sample.end, ends).clip(max=len(sample.end) - 1)
        cells = states.cells(states.last[run] - 1, columns)
        is_open = (sample.end[run] == ends)[:, None] & np.isnan(mean) & is_read
        position = np.where(is_open, self._position[cells], -1)
        standardised = np.where(position >= 0, np.append(posterior.mean, 0.0)[position], states.table.take(cells))
        centres = self._centre[variables] + self._trends[rows.clip(0), variables]
        mean = np.where(is_open, centres + self._scale[variables] * standardised, mean)
        mean = np.where(np.isnan(mean) & ~is_read, centres, mean)

        # Runs are independent, so one solution serves the same cell of every run.
        unknown = np.flatnonzero((position >= 0).any(axis=0))
        covariance = np.zeros((len(segments), len(columns), len(columns)))
        for column in unknown:
            pick = np.zeros((posterior.order.size + 1, 1))
            pick[position[:, column]] = 1.0
            solved = np.append(posterior.factor.solve(pick[:-1]), 0.0)
            covariance[:, column, unknown] = solved[position[:, unknown]] * (position[:, [column]] >= 0)
        return FinalState(mean, covariance * np.outer(self._scale[variables], self._scale[variables]))
