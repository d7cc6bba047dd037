"""The search for the maximum of a series' likelihood: its starts, and what is known of its shape."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ..data import Series
from ..graph import feedback_groups
from ..options import FitOptions
from ..syntax import Specification, names_in
from ..system import Floats
from .likelihood.whittle import WhittleLikelihood
from .optimize import ApproximateMaximum, SearchHints, SearchResult, maximise_together, multistart
from .prepare.equations import Equations
from .problem import Problem

_FAR = 10  # for a standardised path
_WHITTLE_STARTS, _MOST_MAXIMA = (48, 96), 12
_CLOSE, _CROWD = 0.5, 3
_WHITTLE_ROWS, _WHITTLE_PARAMETERS, _WHITTLE_COLUMNS = 60, 80, 50


def search(problem: Problem, warm: Floats | None) -> SearchResult:
    hints = replace(
        _hints(problem),
        reflect=partial(_reflected_start, problem.main),
        is_unwanted=partial(_has_explosive_loop, problem.main) if len(problem.names) < 500 else None,
        approximate_maxima=partial(_whittle_maxima, problem),
    )
    return multistart(problem.likelihood, problem.constraints, _starts(problem), hints, warm)


def starting_values(specification: Specification, series: Series) -> tuple[Iterator[Iterator[Floats]], SearchHints]:
    """Starts and hints for `multistart`, for one regime's rows fitted to the pooled series.

    The starts are values of `theta` in the user's units: any that the text suggests, the plain one, then endless seeded
    departures. Parameters that no row uses are NaN, and cross-level rows are left out.
    """
    rows = tuple(row for row in specification.rows if not row.is_cross_level)
    used = {name for row in rows for name in names_in(row.value)}
    is_used = np.array([parameter.name in used for parameter in specification.parameters], dtype=np.bool_)
    parameters = tuple(parameter for parameter in specification.parameters if parameter.name in used)
    own = replace(specification, rows=rows, parameters=parameters, derived=(), inequalities=())
    problem = Problem(own, series, FitOptions(intercepts="pooled", initial="conditional"))

    def in_user_units(internal: Floats) -> Floats:
        theta = np.full(len(is_used), np.nan)
        theta[is_used] = problem.theta(internal)[: len(parameters)]
        return theta

    return (map(in_user_units, versions) for versions in _starts(problem)), _hints(problem)


def _starts(problem: Problem) -> Iterator[Iterable[Floats]]:
    suggested = {i: p.start for i, p in enumerate(problem.working.parameters) if p.start is not None}
    for i in problem.scaling.intercept_parameters.tolist():
        suggested.pop(i, None)
    if suggested:
        internal = problem.starts.plain.copy()
        internal[list(suggested)] = list(suggested.values())
        yield [internal]
    yield from problem.starts.candidates()


def _hints(problem: Problem) -> SearchHints:
    working, sample, regressions = problem.working, problem.sample, problem.starts.regressions[0]
    groups = feedback_groups(working, working.paths) if working.latent and working.max_lag else []
    return SearchHints(
        cells=len(sample.rows) * len(working.observed),
        has_latents=bool(working.latent) or problem.starts.has_sparse_columns,
        has_endogenous_causes=bool(regressions.endogenous.any()),
        has_latent_feedback=any(len(group) > 1 and not set(group).isdisjoint(working.latent) for group in groups),
        is_instrumented=regressions.is_instrumented,
        is_nonlinear=not problem.main.is_linear,
        is_static=sample.is_static,
        share_observed=np.count_nonzero(sample.known) / sample.known.size,
        has_suggested_start=any(parameter.start is not None for parameter in working.parameters),
    )


def _has_spectral_form(problem: Problem) -> bool:
    """Whether Whittle's likelihood is a fair and cheap likeness of this one."""
    sample, main = problem.sample, problem.main
    is_plain = main.is_linear and not problem.constraints.texts and problem.redundant is None and not sample.diffuse
    is_small = main.parameters <= _WHITTLE_PARAMETERS and len(main.columns) <= _WHITTLE_COLUMNS
    is_long = (
        np.median(sample.end - sample.begin) >= _WHITTLE_ROWS and sample.known[sample.rows].mean(axis=0).min() > 0.6
    )
    return bool(
        sample.initial == "stationary" and main.scaling.specification.latent and is_plain and is_small and is_long
    )


def _whittle_maxima(problem: Problem, penalty: float) -> list[ApproximateMaximum]:
    """The highest distinct maxima of Whittle's likelihood, after any start that the text suggests."""
    if not _has_spectral_form(problem):
        return []
    whittle, constraints = WhittleLikelihood(problem.main, problem.sample, penalty), problem.constraints

    def first_stable(versions: Iterable[Floats]) -> Floats | None:
        return next((start for start in versions if whittle.is_stable(start[None])[0]), None)

    candidates, bounds = _starts(problem), (constraints.lower, constraints.upper)
    points, values, maxima = np.zeros((0, constraints.size)), np.zeros(0), []
    for count in _WHITTLE_STARTS[: 1 if penalty else None]:
        try:
            starts = [start for start in map(first_stable, islice(candidates, count)) if start is not None]
            if not starts:
                break
            reached, heights = maximise_together(whittle.at, np.array(starts), whittle.metric, bounds)
        except np.linalg.LinAlgError:
            break
        if not len(points) and _hints(problem).has_suggested_start:
            maxima.append(starts[0])
        points, values = np.vstack([points, reached]), np.append(values, heights)
        # Where several maxima are nearly as high as the best, others are likely to have been missed.
        if (values[_distinct(problem.main, points, values)] > values.max() - _CLOSE).sum() < _CROWD:
            break
    maxima += list(points[_distinct(problem.main, points, values)])
    if not maxima:
        return []
    heights, _, informations = whittle.at(np.array(maxima))
    is_kept = np.isfinite(heights)
    return list(map(ApproximateMaximum, np.array(maxima)[is_kept], informations, heights.max() - heights[is_kept]))


def _distinct(equations: Equations, points: Floats, values: Floats) -> list[int]:
    """One climb for each of the highest maxima. Those of equal height are twins, or mirror images."""
    chosen: list[int] = []
    is_left, shapes = np.isfinite(values), np.abs(points) / (1 + np.abs(points))
    has_run_off = np.abs(points).max(axis=1) > _FAR
    while is_left.any() and len(chosen) < _MOST_MAXIMA:
        best = np.argmax(np.where(is_left, values, -np.inf))
        highest, is_close = values[best], values[best] > values.max() - _CLOSE
        # Climbs stop at many heights along one ridge, so further down a maximum stands for a wider range.
        is_tied = is_left & (values > highest - 0.03 - 0.1 * (values.max() - highest))
        is_alike = (values > highest - 0.002) | (np.abs(shapes - shapes[best]).max(axis=1) < 0.1)
        is_tied &= is_alike if is_close else is_alike | has_run_off
        tied = np.flatnonzero(is_tied)
        is_left[tied] = False
        level = sorted(tied[values[tied] > highest - 0.03].tolist(), key=lambda i: np.abs(points[i]).max())
        chosen.append(min(level, key=lambda i: _has_explosive_loop(equations, points[i])))
    return chosen


def _has_explosive_loop(equations: Equations, internal: Floats) -> bool:
    weights = equations.matrices(internal)[0]
    return bool(np.abs(1 - np.linalg.eigvals(weights[:, : len(weights)])).max() >= 1)


def _reflected_start(equations: Equations, internal: Floats) -> Floats | None:
    """A path that runs off to infinity often comes back from the other side, to a maximum there."""
    a, b, parameter, slope = equations.slopes(internal)
    is_far = (np.abs(slope * internal[parameter]) > _FAR) & (a != b)
    is_covariance, is_intercept = b < equations.size, b == equations.size + len(equations.columns) - 1
    if not (is_far & ~is_covariance & ~is_intercept).any():
        return None
    # The whole equation changes sign, and so do its covariances with the others.
    in_left, in_right = np.isin(a, a[is_far]), np.isin(b, a[is_far])
    is_turned = is_far | np.where(is_covariance, in_left != in_right, in_left)
    reflected = internal.copy()
    reflected[np.unique(parameter[is_turned])] *= -1
    return reflected
