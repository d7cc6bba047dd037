"""Further fits that start from a fit: other models on its rows, and its model on other values."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import DsemError
from ..options import FitOptions
from ..system import Floats
from .fit import Fit
from .least_squares import least_squares, regression_groups
from .likelihood.fiml import FimlLikelihood
from .likelihood.windows import Windows
from .linear_algebra import guarded
from .optimize import NewtonOptimizer
from .problem import Problem
from .search import search

if TYPE_CHECKING:
    from .series_fit import SeriesFit

_BATCH_CELLS = 1_000_000


def same_start(fit: Fit) -> FitOptions:
    return replace(fit.options, initial=None if fit.initial == "none" else fit.initial, se="observed")


def refit_many(fit: Fit, draws: Floats) -> Floats:
    return fit.refit_many(draws)


def refit_draws(fit: SeriesFit, draws: Floats) -> Floats:
    with guarded():
        problem = fit.problem
        slots = [fit.series.columns.index(name) for name in fit.specification.observed]
        groups = None if problem.pinned or fit.flat_directions.size else regression_groups(problem)
        if groups and len(problem.scaling.unrestricted) == problem.main.size:
            size = len(draws) * len(problem.sample.rows) * len(problem.main.columns)
            batches = np.array_split(draws, min(size // _BATCH_CELLS + 1, max(len(draws), 1)))
            return np.vstack([least_squares(problem, groups, batch[:, :, slots]) for batch in batches])
        thetas = np.full((len(draws), len(fit.theta)), np.nan)
        internal = problem.internal(fit.values_for(problem))
        for theta, values in zip(thetas, draws, strict=True):
            try:
                theta[:] = _climb(fit, problem, internal, values, slots)
            except (DsemError, np.linalg.LinAlgError):
                continue
    return thetas


def _climb(fit: SeriesFit, problem: Problem, internal: Floats, values: Floats, slots: list[int]) -> Floats | float:
    if isinstance(problem.likelihood, FimlLikelihood):
        windows = Windows(problem.main, values[:, slots], problem.redundant, problem.sample.rows)
        likelihood = FimlLikelihood(problem.main, windows, None)
        if point := likelihood.at(internal):
            optimizer = NewtonOptimizer(likelihood, problem.constraints, point)
            optimizer.approach()
            if (optimum := optimizer.finish()).is_maximum:
                return problem.theta(optimum.point.internal)
    anew = Problem(fit.written, replace(fit.series, values=values), fit.options, fit.rows)
    best = search(anew, anew.internal(fit.values_for(anew))).optimum
    return anew.theta(best.point.internal) if best and best.is_maximum and anew.names == problem.names else np.nan
