"""The fit of one series, or of a pooled panel: a single set of matrices for every row of the data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from ..data import Series
from ..identifiability import Verdicts
from ..options import FitOptions
from ..syntax import Cell, Parameter, Row, names_in
from ..system import Flags, Floats, Integers, Layout
from .fit import FinalState, Fit, PredictionErrors, ScoreTests
from .identification import conventional_signs, unidentified_rows
from .least_squares import closed_form
from .likelihood.fiml import FimlLikelihood, FimlPoint
from .likelihood.state_space import StateSpacePoint
from .linear_algebra import guarded, regularised
from .optimize import OptimizeResult, SearchResult, Uncertainty, score_test, uncertainty
from .points import require_point
from .prepare.sample import count
from .problem import Conversion, Problem
from .refitting import refit_draws
from .robust_errors import SANDWICHES, default_errors, robust_covariance
from .search import search
from .smoothing import Smoother
from .troubleshooting import concerns, failure, left_open_by_data, require_disturbances, search_warnings, undetermined

_SCORE_TEST_BATCH = 300
_LONG_SERIES = 2_000


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesFit(Fit):
    conditional_loglik: float  # given the sources and, under a conditional start, the first rows
    problem: Problem

    @cached_property
    def layout(self) -> Layout:
        return self.problem.scaling.layout if self.problem.working is self.table else Layout(self.specification)

    def _values_for(self, problem: Problem) -> dict[str, float]:
        """The estimates, without those of the sources' equations if that problem has other ones."""
        values, written = self.named(self.theta), len(self.written.parameters)
        implicit = [[row for row in table.rows if row.is_implicit] for table in (self.table, problem.table)]
        if implicit[0] != implicit[1]:
            values = dict(list(values.items())[:written])
        return values

    def _point(self, problem: Problem) -> FimlPoint | StateSpacePoint:
        return _point_at(problem, problem.internal(self._values_for(problem)))

    @cached_property
    def _smoother(self) -> Smoother:
        with guarded():
            options = replace(self._same_start, missing="ml", se="observed")
            problem = Problem(self.written, self.series, options, whole=True)
            return Smoother(problem, cast(StateSpacePoint, self._point(problem)))

    @property
    def loglik(self) -> float:
        return self.conditional_loglik

    def smoothed(self) -> tuple[Floats, Floats]:
        return self._smoother.cells

    def final_state(self, segments: Integers) -> FinalState:
        return self._smoother.final_state(segments)

    def predictions(self) -> Floats:
        problem, written = self.problem, self.written
        main, scaling = problem.main, problem.scaling
        with guarded():
            point = self._point(problem)
            means = point.predicted_means(np.isin(main.names, written.sources))
        grid = np.full((len(self.rows), len(scaling.scale)), np.nan)
        grid[np.ix_(problem.sample.rows, main.variables)] = means
        grid[:, scaling.places(written.sources)] = grid[~self.rows] = np.nan
        grid = grid * scaling.scale + scaling.centres(point.internal)
        grid = grid[:, : len(written.variables)]
        return np.asarray(grid if problem.sample.trends is None else grid + problem.sample.trends)

    def prediction_errors(self) -> Iterator[PredictionErrors]:
        problem = self.problem
        names = np.array(problem.main.names, dtype=object)
        for places, seen, errors, covariance in self._point(problem).prediction_errors():
            yield PredictionErrors(problem.sample.rows[places], names[seen].tolist(), errors, covariance)

    def score_tests(self, rows: Sequence[Row]) -> ScoreTests:
        step = max(_SCORE_TEST_BATCH, len(self.theta) // 2)
        with guarded():
            batches = [self._score_tests(rows[first : first + step]) for first in range(0, len(rows), step)]
        return ScoreTests(*np.hstack([np.zeros((2, 0)), *batches]))

    def _score_tests(self, added: Sequence[Row]) -> Floats:
        written, old = self.written, len(self.written.parameters)
        rows = {Cell.of(row): row for row in written.rows}
        held = dict(zip(rows, self.layout.row_values(self.theta).tolist(), strict=True))
        freed = {Cell.of(row): row._replace(value=row.name) for row in added}
        parameters = (*written.parameters, *(Parameter(row.name) for row in added))
        enlarged = replace(written, rows=tuple((rows | freed).values()), parameters=parameters)
        problem = Problem(enlarged, self.series, self._same_start, self.rows)
        present = {row.name: held.get(cell, 0.0) for cell, row in freed.items()}
        point = problem.likelihood.at(problem.internal(self._values_for(problem) | present))
        tests = np.full((2, len(added)), np.nan)
        if point is not None and np.array_equal(problem.sample.mask(), self.rows):
            new = np.flatnonzero(
                (problem.free >= old) & (problem.free < len(parameters))
            )  # the data may leave a row no room at all
            tests[:, problem.free[new] - old] = score_test(problem.likelihood, problem.constraints, point, new)
        elif len(added) > 1:  # some row changes the likelihood even at its present value
            half = len(added) // 2
            return np.hstack([self._score_tests(added[:half]), self._score_tests(added[half:])])
        return tests

    def apply(self, series: Series) -> SeriesFit:
        with guarded():
            problem = Problem(self.written, series, replace(self._same_start, se="observed"))
            loglik, joint_loglik = self._point(problem).logliks()
        used = problem.sample.mask()
        return replace(
            self,
            series=series,
            problem=problem,
            conditional_loglik=loglik,
            joint_loglik=joint_loglik,
            rows=used,
            counts=count(self.written, series, problem.sample, used),
            is_complete=_is_complete(problem),
            warnings=series.warnings,
            applied_from=self.applied_from or self,
        )

    def refit_many(self, draws: Floats) -> Floats:
        with guarded():
            return refit_draws(self.problem, self.named(self.theta), draws, has_ridge=bool(self.flat_directions.size))


def fit_single_level(
    verdicts: Verdicts, series: Series, options: FitOptions, start: Mapping[str, float] | None, rows: Flags | None
) -> SeriesFit:
    problem = Problem(verdicts.specification, series, options, rows)
    require_disturbances(problem)
    optimum, spread, found = _maximum(problem, start)
    variances = spread.covariance.diagonal().copy()
    se, warnings = (options.se, []) if options.se else default_errors(problem.sample.units)
    fit = _assemble(verdicts, problem, optimum, spread, se)
    warnings += concerns(problem, optimum, variances, fit)
    warnings = left_open_by_data(fit, partial(undetermined, problem)) + warnings
    warnings += search_warnings(found, fit, problem.theta)
    return replace(fit, warnings=tuple(warnings)) if warnings else fit


def single_level_at(verdicts: Verdicts, series: Series, options: FitOptions, values: Mapping[str, float]) -> SeriesFit:
    problem = Problem(verdicts.specification, series, options)
    point = _point_at(problem, problem.internal(values))
    unbound, metric = np.zeros(0, dtype=np.intp), regularised(point.metric())
    # In state space form the expected information needs the Kalman filter, which is slow on a long series.
    is_quick = problem.likelihood.has_analytic_information or problem.likelihood.rows < _LONG_SERIES
    information = point.expected_information() if is_quick else point.observed_information()
    optimum = OptimizeResult(point, True, unbound, information, metric)
    return _assemble(verdicts, problem, optimum, _uncertainty(problem, optimum, expected=False), "expected")


def _point_at(problem: Problem, internal: Floats) -> FimlPoint | StateSpacePoint:
    return require_point(problem.likelihood.at(internal))


def _maximum(problem: Problem, start: Mapping[str, float] | None) -> tuple[OptimizeResult, Uncertainty, SearchResult]:
    if solved := closed_form(problem):
        return *solved, SearchResult(solved[0])
    found = search(problem, None if start is None else problem.internal(start))
    if (optimum := found.optimum) is None or not optimum.is_maximum:
        raise failure(problem, optimum)
    return optimum, _uncertainty(problem, optimum, expected=problem.options.se == "expected"), found


def _uncertainty(problem: Problem, optimum: OptimizeResult, *, expected: bool) -> Uncertainty:
    means = None if problem.likelihood.has_analytic_information else problem.scaling.intercept_parameters
    return uncertainty(problem.likelihood, problem.constraints, optimum, expected=expected, means=means)


def _assemble(verdicts: Verdicts, problem: Problem, optimum: OptimizeResult, spread: Uncertainty, se: str) -> SeriesFit:
    table, sample, internal = problem.table, problem.sample, optimum.point.internal
    theta, change = problem.theta(internal), Conversion(problem, internal)

    def is_admissible(trial: Floats) -> bool:
        return bool((problem.constraints.slack(trial[problem.free]) > -1e-9).all())

    signs = conventional_signs(verdicts, table, theta, is_admissible)

    def in_user_units(internal_covariance: Floats) -> Floats:
        covariance = change.covariance(internal_covariance)
        if problem.moments:
            places = [[parameter.name for parameter in table.parameters].index(name) for name in problem.moments]
            covariance[np.ix_(places, places)] = problem.moment_covariance
        return covariance * np.outer(signs, signs) if (signs < 0).any() else covariance

    robust, degrees_of_freedom = None, np.inf
    if se in SANDWICHES:
        scores = problem.own(optimum.point).row_scores()
        robust, degrees_of_freedom = robust_covariance(se, scores, spread.covariance, problem.series, sample.rows)
    covariance = in_user_units(spread.covariance)
    flat, scales = _with_links_left_open(problem, change.apply(spread.flat), change.scales(spread.scales))
    theta, flat = theta * signs + 0.0, flat * signs[:, None]
    counted, rank = problem.free[problem.free < len(problem.specification.parameters)], 0
    if flat.size:
        sizes = np.linalg.svd(flat[counted] / scales[counted, None], compute_uv=False)
        rank = int((sizes > 1e-4).sum())
    redundant = max(rank, verdicts.missing_restrictions - len(set(problem.normalised) - set(verdicts.absorbed)))
    used, (loglik, joint_loglik) = sample.mask(), problem.own(optimum.point).logliks()
    return SeriesFit(
        verdicts=verdicts,
        table=table,
        series=problem.series,
        options=problem.options,
        theta=theta,
        covariance=covariance if robust is None else in_user_units(robust),
        information_covariance=covariance,
        se=se,
        degrees_of_freedom=degrees_of_freedom,
        flat_directions=flat,
        parameter_scales=scales,
        unidentified=unidentified_rows(verdicts, table, theta, flat, scales),
        conditional_loglik=loglik,
        joint_loglik=joint_loglik,
        free_parameters=len(counted) - redundant,
        initial=sample.initial,
        diffuse=sample.diffuse,
        rows=used,
        counts=count(problem.specification, problem.series, sample, used),
        normalised=tuple(row.name for row in table.intercepts if row.value in problem.normalised),
        is_complete=_is_complete(problem),
        problem=problem,
    )


def _is_complete(problem: Problem) -> bool:
    specification, sample, likelihood = problem.specification, problem.sample, problem.likelihood
    if not isinstance(likelihood, FimlLikelihood) or specification.latent:
        return False
    needed = [name not in problem.working.sources for name in specification.observed]
    return bool(sample.known.all() or sample.known[sample.rows][:, needed].all())


def _with_links_left_open(problem: Problem, flat: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """Such a row was held at zero. If it is a path, the rest of its equation has taken up its share."""
    if not problem.without_overlap:
        return flat, scales
    equations = {row.left for row in problem.without_overlap if row.kind == "path"}
    rows = [row for row in problem.specification.rows if row.left in equations or row in problem.without_overlap]
    names = {name for row in rows for name in names_in(row.value)}
    is_open = np.array([parameter.name in names for parameter in problem.table.parameters])
    scales = np.where(is_open & (scales == 0), 1.0, scales)
    return np.hstack([flat, np.diag(scales)[:, is_open]]), scales
