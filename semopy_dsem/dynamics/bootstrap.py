"""Estimates from many data sets like the fitted one."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from ..data import Series
from ..errors import ConvergenceError, DsemError, DsemWarning
from ..estimation import Fit, refit_many, spans
from ..parallel import run_tasks
from ..system import Floats, Integers
from .levels import places
from .replicas import Replicas
from .residuals import outcomes, prediction_errors
from .ridges import refitted

_ENOUGH_UNITS = 20
_LEAST_TASKS = 32  # the batches decide the draws, so they cannot follow the number of workers
_TASK_CELLS = 1_000_000
_TOLERATED_FAILURES = 0.02


def bootstrap(fit: Fit, draws: int, seed: int | None, n_jobs: int | None, progress: bool | None) -> tuple[Floats, str]:
    """`theta` for each draw that could be fitted, and what was drawn. It does not depend on `n_jobs`."""
    refit, scheme, most = _plan(fit)
    batch = max(1, min(most, draws // _LEAST_TASKS))
    counts = [min(batch, draws - first) for first in range(0, draws, batch)]
    tasks = zip(counts, map(np.random.default_rng, np.random.SeedSequence(seed).spawn(len(counts))), strict=True)
    thetas = np.vstack(run_tasks(refit, tasks, n_jobs=n_jobs, progress=progress, unit="draw", total=draws))
    thetas = thetas[np.isfinite(thetas).all(axis=1)]
    failures = f"The model could not be fitted to {draws - len(thetas):,} of {draws:,} bootstrap draws"
    if len(thetas) < max(draws / 2, 2):
        raise ConvergenceError(f"{failures}. The data say too little about it: simplify it, or use intervals='delta'.")
    if len(thetas) < (1 - _TOLERATED_FAILURES) * draws:
        warnings.warn(f"{failures}. They are left out, so the intervals may be too narrow.", DsemWarning, stacklevel=6)
    return thetas, scheme


def _plan(fit: Fit) -> tuple[Callable[[int, np.random.Generator], Floats], str, int]:
    """How to draw and refit, in words too, and how many draws make one task at most."""
    specification = fit.specification
    if fit.options.se == "cluster" or (not fit.is_complete and fit.counts.units >= _ENOUGH_UNITS):
        return partial(_refit_units, fit), "whole units", 8
    most = max(1, _TASK_CELLS // (len(fit.rows) * len(specification.variables)))
    if fit.is_complete and not np.isnan(errors := prediction_errors(fit)[fit.rows]).any():
        own = places(specification, outcomes(fit))
        structural = (np.eye(len(specification.variables)) - fit.system.paths[0])[:, own]
        return (
            partial(_refit_replicas, Replicas(fit, (errors - errors.mean(axis=0)) @ structural.T)),
            "residuals",
            most,
        )
    return partial(_refit_replicas, Replicas(fit)), "normal disturbances", most


def _refit_replicas(replicas: Replicas, count: int, random: np.random.Generator) -> Floats:
    fit, drawn = replicas.fit, replicas.draw(count, random)
    # The series may have columns that the model does not read. Any will do in their place.
    slots = [fit.specification.position.get(name, 0) for name in fit.series.columns]
    return refit_many(fit, drawn.take(slots, axis=2))


def _refit_units(fit: Fit, count: int, random: np.random.Generator) -> Floats:
    thetas, units = np.full((count, len(fit.theta)), np.nan), len(fit.series.last_segments)
    for theta in thetas:
        series = _with_units(fit.series, random.integers(units, size=units))
        with suppress(DsemError):
            refit = refitted(fit, fit.theta, series)
            if set(refit.unidentified) <= set(fit.unidentified):
                theta[:] = refit.theta
    return thetas


def _with_units(series: Series, units: Integers) -> Series:
    """A unit that is taken twice counts as two."""
    ends = series.last_segments + 1
    begins = np.concatenate([[0], ends[:-1]])
    segments, bounds = spans(begins[units], ends[units]), series.segment_bounds
    rows = spans(bounds[segments], bounds[segments + 1])
    return Series(
        series.columns,
        np.asfortranarray(series.values[rows]),
        np.concatenate([[0], np.diff(bounds)[segments].cumsum()]),
        np.repeat(np.arange(len(units)), (ends - begins)[units]),
        pd.RangeIndex(len(units)),
        pd.RangeIndex(len(rows)),
        np.arange(len(rows)),
    )
