"""What a fitted panel model says about each cell and each unit, in the user's units, given its parameters.

Factor scores, imputations, unit means, one-step predictions and the state that a forecast starts from are all linear
combinations of the state of `panel_filter`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...system import Flags, Floats, Integers
from ..fit import FinalState, PredictionErrors, UnitEstimates
from ..linear_algebra import masked_inverse
from .between_level import Normal, times
from .panel_filter import KalmanFilter, State
from .pieces import missing_patterns
from .problem import PanelProblem

_DIFFUSE = 1e3  # a standardised variance of prediction


class PanelSmoother:
    def __init__(self, problem: PanelProblem, internal: Floats, cell_values: Floats) -> None:
        self.problem, self.cell_values, self.panel, self.study = problem, cell_values, problem.panel, problem.data.study
        self.state = state = State(problem.cells)
        panel, written = self.panel, problem.data.written
        # For each group and each of the panel's variables: its value, and its level 2 part as the table has it.
        self.values = np.tile(state.observation, (len(panel.groups), 1, 1))
        self.parts = self.values @ state.carry
        if problem.factors is not None and problem.factors.in_equations:
            loadings = problem.factors.mean_loadings(cell_values)
            self.parts[:, :, state.effect_entries[: loadings.shape[2]]] = loadings
            self.values[:, panel.latent] -= self.parts[:, panel.latent]
            self.parts[:, panel.latent] = 0.0
        self.scale = np.array([panel.scale[1, name] for name in panel.variables])
        self.part_centre = panel.unit_means @ np.array([panel.centre[2, name] for name in panel.effects])
        self.centre = problem.cells.intercepts.latent_centres(internal) + self.part_centre  # by group
        self.centre += [panel.centre[1, name] for name in panel.variables]
        self.places = np.array([written.position[name] for name in panel.variables], np.intp)
        self.on_grid = np.flatnonzero(self.study.grid_row >= 0)
        self._only_filter: KalmanFilter | None = None

    def _filters(self) -> Iterator[KalmanFilter]:
        """A filter is kept for the backward pass only if it has the whole panel."""
        for one in [self._only_filter] if self._only_filter else self.state.filters(self.cell_values):
            if len(one.rows) == len(self.study.place):
                self._only_filter = one
            yield one

    @cached_property
    def predicted(self) -> Normal:
        """Each row's standardised variables, given the rows before it."""
        rows, size = self.panel.values.shape
        found = Normal(np.empty((rows, size)), np.empty((rows, size, size)))
        for one in self._filters():
            found.mean[one.rows], found.covariance[one.rows] = one.predicted(self._values_in(one.rows))
        return found

    @cached_property
    def _last_states(self) -> tuple[Integers, Normal]:
        """The last row of each segment, and the state after it."""
        study, size = self.study, self.state.size
        is_last = np.append(study.place[1:] == 0, True) if self.panel.lagged else np.diff(study.unit, append=-1) != 0
        rows = np.flatnonzero(is_last)
        found = Normal(np.empty((len(rows), size)), np.empty((len(rows), size, size)))
        for one in self._filters():
            at = np.searchsorted(rows, one.rows[is_last[one.rows]])
            found.mean[at], found.covariance[at] = one.filtered(is_last[one.rows])
        return rows, found

    def _values_in(self, rows: Integers) -> Floats:
        return self.values[0] if len(self.values) == 1 else self.values[self.study.group[rows]]

    def _states_after(self, rows: Integers) -> tuple[Floats, Floats]:
        last_rows, states = self._last_states
        at = np.searchsorted(last_rows, rows)
        return states.mean[at], states.covariance[at]

    def _to_grid(self, by_row: Floats) -> Floats:
        data = self.problem.data
        grid = np.full((len(data.series.values), len(data.written.variables)), np.nan)
        grid[np.ix_(self.study.grid_row[self.on_grid], self.places)] = by_row[self.on_grid]
        return grid

    @cached_property
    def _row_moments(self) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, *self.panel.values.shape))
        for one in self._filters():
            means[one.rows], variances[one.rows] = one.smoothed(self._values_in(one.rows))
        return self.centre[self.study.group] + self.scale * means, self.scale * np.sqrt(variances)

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        written, study, series = self.problem.data.written, self.study, self.problem.data.series
        mean, error = map(self._to_grid, self._row_moments)
        grid_rows, effects = study.grid_row[self.on_grid], self.unit_effects
        for name in written.observed:
            at, known = written.position[name], series.values[:, series.columns.index(name)].copy()
            known[grid_rows] = np.where(np.isnan(known[grid_rows]), study.columns[name][self.on_grid], known[grid_rows])
            if name not in self.panel.variables and name in effects.names:  # a trait with missing cells
                j = effects.names.index(name)
                mean[:, at], error[:, at] = effects.mean[series.row_unit, j], effects.std_err[series.row_unit, j]
            is_known = ~np.isnan(known)
            mean[is_known, at], error[is_known, at] = known[is_known], 0.0
        return mean, error

    @cached_property
    def unit_effects(self) -> UnitEstimates:
        panel, state, between, units = self.panel, self.state, self.problem.table.between, self.study.units
        names = between.variables if between else ()
        means, errors = np.zeros((2, units, len(names)))
        for j, name in enumerate(names):
            if name in state.effects:
                combination = np.tile(state.carry[state.effect_entries[state.effects.index(name)]], (units, 1))
            elif name in panel.variables:
                combination = self.parts[self.study.unit_group, panel.variables.index(name)]
            else:
                means[:, j] = self.study.person_level.get(name, np.nan)  # the fit has the random slopes and variances
                continue
            mean, covariance = self._states_after(np.flatnonzero(np.diff(self.study.unit, append=-1)))
            scale = panel.scale.get((2, name)) or panel.scale[1, name]
            means[:, j] = panel.centre.get((2, name), 0.0) + scale * (combination * mean).sum(axis=1)
            variances = np.einsum("ui,uij,uj->u", combination, covariance, combination)
            errors[:, j] = scale * np.sqrt(np.where(variances > 1e-14, variances, 0.0))
        return UnitEstimates(names, means, errors)

    def predictions(self) -> Floats:
        (mean, covariance), written = self.predicted, self.problem.data.written
        sources = np.flatnonzero([name in written.sources for name in self.panel.variables])
        variances = covariance.diagonal(axis1=1, axis2=2)
        if len(sources):
            seen = ~np.isnan(self.panel.values[:, sources])
            precision = masked_inverse(covariance[:, sources[:, None], sources], seen)[0]
            errors = np.where(seen, self.panel.values[:, sources] - mean[:, sources], 0.0)
            mean = mean + times(covariance[:, :, sources], times(precision, errors))
        predicted = np.where(variances < _DIFFUSE, self.centre[self.study.group] + self.scale * mean, np.nan)
        predicted[:, sources] = predicted[self._is_start] = np.nan
        return self._to_grid(predicted)

    @property
    def _is_start(self) -> Flags:
        """The first rows do not follow the written equations."""
        return np.asarray(self.study.place < self.problem.table.start_waves)

    def prediction_errors(self) -> Iterator[PredictionErrors]:
        mean, covariance = self.predicted
        seen = ~np.isnan(self.panel.values) & (covariance.diagonal(axis1=1, axis2=2) < _DIFFUSE)
        rows = np.flatnonzero(seen.any(axis=1) & ~self._is_start)
        pattern = missing_patterns(seen[rows])[0]
        for members in np.split(rows[np.argsort(pattern, kind="stable")], np.cumsum(np.bincount(pattern))[:-1]):
            if len(members):
                at = np.flatnonzero(seen[members[0]])
                errors = (self.panel.values[members] - mean[members])[:, at]
                names = [self.panel.variables[i] for i in at]
                yield PredictionErrors(self.study.grid_row[members], names, errors, covariance[np.ix_(members, at, at)])

    def final_state(self, segments: Integers) -> FinalState:
        """Exact for the last segment of a unit. An earlier one is given the unit's rows up to its end."""
        series, written, state, panel = self.problem.data.series, self.problem.data.written, self.state, self.panel
        study_row = np.zeros(len(series.values), np.intp)
        study_row[self.study.grid_row[self.on_grid]] = self.on_grid
        last_rows, width, lags = series.segment_bounds[segments + 1] - 1, len(written.variables), written.max_lag
        last_mean, last_covariance = self._states_after(study_row[last_rows])
        group = self.study.group[study_row[last_rows]]
        combinations = np.zeros((len(panel.groups), (lags + 1) * width, state.size))
        centre, is_in_state = np.zeros(combinations.shape[:2]), np.zeros((lags + 1) * width, np.bool_)
        for entry, (name, back) in enumerate(state.entries):
            if back < lags:
                i = panel.variables.index(name)
                at = back * width + self.places[i]
                combinations[:, at] = self.scale[i] * (self.values[:, i] @ state.carry + np.eye(state.size)[entry])
                centre[:, at], is_in_state[at] = self.centre[:, i], True
        parts = lags * width + self.places
        combinations[:, parts], centre[:, parts] = self.scale[:, None] * self.parts, self.part_centre
        mean = centre[group] + np.einsum("sij,sj->si", combinations[group], last_mean)
        covariance = combinations[group] @ last_covariance @ combinations[group].mT

        earlier = last_rows[:, None] - np.arange(lags)
        for name in written.observed:
            entries = np.arange(lags) * width + written.position[name]
            known = self.study.columns[name][study_row[earlier.clip(0)]]
            mean[:, entries] = np.where(is_in_state[entries], mean[:, entries], known)
        is_read = np.zeros((lags, width), np.bool_)
        for row in written.paths:
            is_read[: row.lag, written.position.get(row.right, 0)] = True
        cells = mean[:, : lags * width]
        if not self.problem.cells.has_presample:
            cells[np.repeat(earlier < series.segment_bounds[segments, None], width, axis=1)] = np.nan
        cells[np.isnan(cells) & ~is_read.ravel()] = 0.0
        return FinalState(mean, covariance)
