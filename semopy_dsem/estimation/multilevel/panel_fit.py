"""The fit of a model with random intercepts, two levels, groups or waves.

`joint_loglik` is that of every cell with an equation, the first rows and the sources that may respond included. It is
conditional on traits and on sources that all units share.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data import Series
from ...errors import DataError, DsemError
from ...identifiability import Verdicts
from ...options import FitOptions
from ...syntax import Parameter, Row, SourceForm
from ...system import Flags, Floats, Integers, VectorFunction
from ..fit import Counts, FinalState, Fit, LevelMoments, PredictionErrors, ScoreTests, UnitEstimates
from ..linear_algebra import guarded
from ..optimize import score_test
from ..points import require_point
from .decomposition import Decomposition
from .given_sources import saturated_model, source_loglik, sources_with_equations
from .problem import PanelData, PanelProblem
from .smoothing import PanelSmoother
from .starting_values import Named
from .study import Study

_SCORE_TEST_BATCH = 150


def point_at(problem: PanelProblem, internal: Floats) -> Any:
    if problem.random_rows:
        from ..random_effects import marginal_likelihood_at

        return marginal_likelihood_at(problem, internal)
    return require_point(problem.likelihood.at(internal))


def _fit(verdicts: Verdicts, problem: PanelProblem, options: FitOptions, start: Named | None = None) -> PanelFit:
    from .fitting import fit_panel

    return fit_panel(verdicts, problem, options, start)


def used_rows(problem: PanelProblem) -> tuple[Flags, Counts]:
    """Gaps inside a segment count, and empty rows at its ends do not."""
    study, series, panel = problem.data.study, problem.data.series, problem.panel
    segment, rows = np.cumsum(study.place == 0) - 1, np.arange(len(study.place))
    first = np.minimum.reduceat(np.where(panel.is_seen, rows, len(rows)), study.first_rows)[segment]
    last = np.maximum.reduceat(np.where(panel.is_seen, rows, -1), study.first_rows)[segment]
    is_inside, is_given = (first <= rows) & (rows <= last), problem.cells.has_prior[panel.regime].any(axis=1)
    used, conditioned = np.zeros((2, len(series.values)), np.bool_)
    used[study.grid_row[is_inside & ~is_given]] = conditioned[study.grid_row[is_inside & is_given]] = True
    if problem.data.kept is not None:
        used &= problem.data.kept
    conditioned &= ~used
    columns = [series.columns.index(name) for name in problem.data.written.observed]
    total, given = int(used.sum()), int(conditioned.sum())
    missing = int(np.count_nonzero(np.isnan(series.values[:, columns]) & used[:, None]))
    units, segments = (int(np.count_nonzero(np.bincount(key[used]))) for key in (series.row_unit, series.row_segment))
    return used, Counts(len(used), total, given, len(used) - total - given, missing, units, segments)


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelFit(Fit):
    problem: PanelProblem
    internal: Floats
    dimensions: int  # of the joint likelihood
    applied_from: PanelFit | None = None  # the fit whose estimates these are, if it was to other data
    random_effects: tuple[Floats, Floats] | None = None  # with random rows, each unit's posterior means and covariances

    @cached_property
    def study(self) -> Study:
        return self.problem.data.study

    @cached_property
    def _smoother(self) -> PanelSmoother:
        problem = self.problem
        if self.random_effects is None:
            return PanelSmoother(problem, self.internal, problem.cells(self.internal))
        return PanelSmoother(problem, self.internal, problem.unit_cells(self.internal, self.random_effects[0]))

    @cached_property
    def loglik(self) -> float:
        if not sources_with_equations(self.problem):
            return self.joint_loglik
        saturated = self._saturated
        with guarded():
            return self.joint_loglik - source_loglik(saturated.problem, saturated.internal, saturated._smoother)

    @cached_property
    def _saturated(self) -> PanelFit:
        """With this fit's form of the sources' equations. Or this fit itself, where the data are too few for that."""
        if self.applied_from is not None:
            return self.applied_from._saturated.apply(self.series)
        options = replace(self._same_start, se="observed", allow_unidentified=True)
        try:
            with guarded():
                model = saturated_model(self.problem, self.outcomes)
                data = PanelData(model, self.series, options, self.problem.data.rows)
                design = data.study.design._replace(source_form=self.table.source_form)
                return _fit(Verdicts(model, {}, {}), PanelProblem(data, design), options)
        except DsemError:
            return self

    @property
    def joint_parameters(self) -> int:
        return self.dimensions

    def smoothed(self) -> tuple[Floats, Floats]:
        with guarded():
            return self._smoother.cells

    def predictions(self) -> Floats:
        with guarded():
            return np.where(self.rows[:, None], self._smoother.predictions(), np.nan)

    def prediction_errors(self) -> Iterator[PredictionErrors]:
        return self._smoother.prediction_errors()

    def final_state(self, segments: Integers) -> FinalState:
        with guarded():
            return self._smoother.final_state(segments)

    @cached_property
    def _by_source_form(self) -> dict[SourceForm, PanelFit]:
        return {}

    def with_source_form(self, form: SourceForm) -> PanelFit:
        if form == self.table.source_form or not self.modelled_sources:
            return self
        if form not in self._by_source_form:
            self._by_source_form[form] = self._refitted_with(form)
        return self._by_source_form[form]

    def _refitted_with(self, form: SourceForm) -> PanelFit:
        options = replace(self.options, allow_unidentified=True)
        written = {name: value for name, value in self.named(self.theta).items() if "[" not in name}
        design = self.problem.design._replace(source_form=form)
        try:
            with guarded():
                return _fit(self.verdicts, PanelProblem(self.problem.data, design), options, written)
        except DsemError:
            return self

    @cached_property
    def _decomposition(self) -> Decomposition:
        return Decomposition(self.with_source_means._smoother)

    def level_moments(self, group: str | None = None, wave: int | None = None) -> LevelMoments:
        self.regime(1, group, wave)
        with guarded():
            return self._decomposition.moments(0 if group is None else self.table.groups.index(str(group)), wave)

    def unit_estimates(self) -> UnitEstimates:
        if not self.has_unit_means:
            return super().unit_estimates()
        if self.random_effects is None:
            with guarded():
                return self.with_source_means._smoother.unit_effects
        panel, (means, covariances) = self.problem.panel, self.random_effects
        names = panel.table.regime(2).variables
        mean, covariance = np.zeros((len(means), len(names))), np.zeros((len(means), len(names), len(names)))
        for name in panel.unit_known[1:]:
            mean[:, names.index(name)] = self.study.person_level[name]
        at = np.array([names.index(name) for name in panel.effects])
        centre, scale = (np.array([one[2, name] for name in panel.effects]) for one in (panel.centre, panel.scale))
        mean[:, at], covariance[:, at[:, None], at] = centre + scale * means, covariances * np.outer(scale, scale)
        return UnitEstimates(names, mean, np.sqrt(covariance.diagonal(axis1=1, axis2=2).clip(0)), covariance)

    def score_tests(self, rows: Sequence[Row]) -> ScoreTests:
        with guarded():
            firsts = range(0, len(rows), _SCORE_TEST_BATCH)
            batches = [self._score_tests(rows[first : first + _SCORE_TEST_BATCH]) for first in firsts]
        return ScoreTests(*np.hstack([np.zeros((2, 0)), *batches]))

    def _score_tests(self, added: Sequence[Row]) -> Floats:
        table, old = self.table, len(self.table.parameters)
        rows = {row.name: row for row in table.rows}
        held = [0.0 if row.name not in rows else self._row_values[row.name] for row in added]
        rows |= {row.name: row._replace(value=row.name) for row in added}
        enlarged = replace(
            table, rows=tuple(rows.values()), parameters=(*table.parameters, *(Parameter(row.name) for row in added))
        )
        problem = PanelProblem(self.problem.data, self.problem.design, enlarged, self.problem.held)
        point = point_at(problem, problem.internal(np.concatenate([self.theta, held])))
        return np.array(score_test(point.likelihood, problem.constraints, point, np.flatnonzero(problem.free >= old)))

    @cached_property
    def _row_values(self) -> dict[str, float]:
        values = VectorFunction([row.value for row in self.table.rows], self.table)(self.theta)
        return dict(zip((row.name for row in self.table.rows), values.tolist(), strict=True))

    def apply(self, series: Series) -> PanelFit:
        with guarded():
            data = PanelData(self.written, series, self._same_start, fitted=self.problem.design)
            if lacking := [name for name in self.table.sources if name in data.study.design.incomplete]:
                raise DataError(
                    f"The fit is conditional on '{lacking[0]}', which has missing cells here. Fill them in."
                )
            problem = PanelProblem(data, self.problem.design, self.table, self.problem.held)
            internal = problem.internal(self.theta)
            point = point_at(problem, internal)
        loglik, (rows, counts) = point.value + problem.loglik_constant, used_rows(problem)
        return replace(
            self,
            series=series,
            applied_from=self.applied_from or self,
            problem=problem,
            internal=internal,
            random_effects=point.unit_effects() if problem.random_rows else None,
            joint_loglik=loglik,
            rows=rows,
            counts=counts,
            warnings=series.warnings,
        )
