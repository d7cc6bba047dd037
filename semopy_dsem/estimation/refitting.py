"""Refits of one model to many data sets with the same rows and gaps, as a bootstrap needs, without standard errors."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import DsemError
from ..system import Floats
from .least_squares import least_squares, regression_groups
from .likelihood.fiml import FimlLikelihood
from .likelihood.windows import Windows
from .optimize import maximise_from
from .problem import Problem
from .search import search

_BATCH_CELLS = 1_000_000


def refit_draws(problem: Problem, estimates: Mapping[str, float], draws: Floats, *, has_ridge: bool) -> Floats:
    """`theta` for each of `draws`, (draws, grid rows, series.columns), or NaN where no maximum is found."""
    slots = [problem.series.columns.index(name) for name in problem.specification.observed]
    groups = None if problem.pinned or has_ridge else regression_groups(problem)
    if groups and len(problem.scaling.unrestricted) == problem.main.size:
        size = len(draws) * len(problem.sample.rows) * len(problem.main.columns)
        batches = np.array_split(draws, min(size // _BATCH_CELLS + 1, max(len(draws), 1)))
        return np.vstack([least_squares(problem, groups, batch[:, :, slots]) for batch in batches])
    thetas, start = np.full((len(draws), len(estimates)), np.nan), problem.internal(estimates)
    for theta, values in zip(thetas, draws, strict=True):
        with suppress(DsemError, np.linalg.LinAlgError):
            if isinstance(problem.likelihood, FimlLikelihood):  # only the cross-products need preparing again
                windows = Windows(problem.main, values[:, slots], problem.redundant, problem.sample.rows)
                if optimum := maximise_from(FimlLikelihood(problem.main, windows, None), problem.constraints, start):
                    theta[:] = problem.theta(optimum.point.internal)
                    continue
            anew = Problem(problem.specification, replace(problem.series, values=values), problem.options, problem.rows)
            optimum = search(anew, anew.internal(estimates)).optimum
            if optimum and optimum.is_maximum and anew.names == problem.names:
                theta[:] = anew.theta(optimum.point.internal)
    return thetas
