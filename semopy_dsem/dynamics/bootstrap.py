"""Estimates from many data sets like the fitted one: a cluster, a residual or a parametric bootstrap."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data import Series
from ..errors import ConvergenceError, DsemError
from ..estimation import Fit, spans
from ..parallel import run_tasks
from ..system import Floats, Integers, places
from .regimes import row_groups, unit_groups
from .residuals import outcomes, prediction_errors
from .simulation.replicas import Replicas

_ENOUGH_UNITS = 20
_SLOW_BATCH, _FAST_BATCH = 4, 250
_TASK_CELLS = 1_000_000
_TOLERATED_FAILURES = 0.02


class Draws(NamedTuple):
    thetas: Floats  # of each draw that could be fitted
    scheme: str  # what was drawn, in words
    warnings: tuple[str, ...]


def bootstrap(fit: Fit, draws: int, seed: int | None, n_jobs: int | None, progress: bool | None) -> Draws:
    """The draws do not depend on `n_jobs`."""
    from joblib import effective_n_jobs

    refit, scheme, most = _plan(replace(fit.regime()))
    entropy, batch = np.random.SeedSequence(seed).entropy, max(1, min(most, draws // effective_n_jobs(n_jobs)))
    tasks = [(entropy, range(draws)[first : first + batch]) for first in range(0, draws, batch)]
    thetas = np.vstack(run_tasks(refit, tasks, n_jobs=n_jobs, progress=progress, unit="draw", total=draws))
    thetas = thetas[np.isfinite(thetas).all(axis=1)]
    failures = f"The model could not be fitted to {draws - len(thetas):,} of {draws:,} bootstrap draws"
    if len(thetas) < max(draws / 2, 2):
        raise ConvergenceError(f"{failures}. The data say too little about it: simplify it, or leave out intervals=.")
    if len(thetas) < (1 - _TOLERATED_FAILURES) * draws:
        return Draws(thetas, scheme, (f"{failures}. They are left out, so the intervals may be too narrow.",))
    return Draws(thetas, scheme, ())


def _plan(fit: Fit) -> tuple[Callable[[int, range], Floats], str, int]:
    """How to draw and refit, in words too, and how many draws make one task at most."""
    specification = fit.specification
    if fit.options.se == "cluster" or fit.counts.units >= _ENOUGH_UNITS:
        return partial(_refit_units, fit), "whole units", _SLOW_BATCH
    most = max(1, _TASK_CELLS // (len(fit.rows) * len(specification.variables)))
    is_regression = fit.is_complete and fit.table.is_single_regime
    if is_regression and not np.isnan(errors := prediction_errors(fit)[fit.rows]).any():
        own = places(specification, outcomes(fit))
        structural = (np.eye(len(specification.variables)) - fit.system.paths[0])[:, own]
        disturbances = (errors - errors.mean(axis=0)) @ structural.T
        # Errors that may be autocorrelated are drawn in runs, as a circular block bootstrap does.
        block = round(2 * len(errors) ** (1 / 3)) if fit.se == "hac" else 1
        scheme = "residuals" if block == 1 else f"residuals in blocks of {block}"
        return partial(_refit_residuals, Replicas(fit), disturbances, block), scheme, min(most, _FAST_BATCH)
    if fit.table.groups and fit.series.units is None and fit.series.timeline is None:
        return partial(_refit_rows, fit), "rows within each group", _SLOW_BATCH
    return partial(_refit_replicas, Replicas(fit)), "normal disturbances", min(most, _SLOW_BATCH)


def _generator(seed: int, draw: int) -> np.random.Generator:
    """What is drawn depends on the number of the draw alone, so the batches are free to follow the workers."""
    return np.random.default_rng([seed, draw])


def _refit_residuals(replicas: Replicas, disturbances: Floats, block: int, seed: int, draws: range) -> Floats:
    # A generator for each draw would cost as much as its fit. One stream serves all, and each number is one step of it.
    rows = len(replicas.fit.rows)
    random = np.random.Generator(np.random.PCG64(seed).advance(draws.start * rows))
    picks = (random.random((len(draws), rows)) * len(disturbances)).astype(np.intp)
    if block > 1:
        offsets = np.arange(rows) % block
        picks = (picks[:, np.arange(rows) - offsets] + offsets) % len(disturbances)
    return replicas.fit.refit_many(replicas.columns(len(draws), random, disturbances.take(picks, axis=0)))


def _refit_replicas(replicas: Replicas, seed: int, draws: range) -> Floats:
    return replicas.fit.refit_many(np.vstack([replicas.columns(1, _generator(seed, draw)) for draw in draws]))


def _resampled(groups: Integers, random: np.random.Generator) -> Integers:
    """For each member of a group, one drawn from the same group."""
    picks = np.arange(len(groups))
    for group in np.unique(groups):
        picks[groups == group] = random.choice(picks[groups == group], (groups == group).sum())
    return picks


def _refit_units(fit: Fit, seed: int, draws: range) -> Floats:
    units = (_resampled(unit_groups(fit), _generator(seed, draw)) for draw in draws)
    return np.array([_refitted(fit, _with_units(fit.series, picks)) for picks in units])


def _refit_rows(fit: Fit, seed: int, draws: range) -> Floats:
    rows = (_resampled(row_groups(fit), _generator(seed, draw)) for draw in draws)
    series = (replace(fit.series, values=np.asfortranarray(fit.series.values[picks]), recipe=None) for picks in rows)
    return np.array([_refitted(fit, one) for one in series])


def _refitted(fit: Fit, series: Series) -> Floats:
    """NaN if the draw has no maximum, or leaves more open than the data do."""
    with suppress(DsemError):
        refit = fit.refit(series=series, start=fit.theta)
        if set(refit.unidentified) <= set(fit.unidentified):
            # The implicit rows of a draw can differ, as where it has no gap in a source.
            values = fit.named(fit.theta) | refit.named(refit.theta)
            return np.array(list(values.values())[: len(fit.theta)])
    return np.full(len(fit.theta), np.nan)


def _with_units(series: Series, units: Integers) -> Series:
    """A unit that is taken twice counts as two."""
    ends = series.last_segments + 1
    begins = np.concatenate([[0], ends[:-1]])
    segments, bounds = spans(begins[units], ends[units]), series.segment_bounds
    rows, timeline = spans(bounds[segments], bounds[segments + 1]), series.timeline
    return replace(
        series,
        values=np.asfortranarray(series.values[rows]),
        segment_bounds=np.concatenate([[0], np.diff(bounds)[segments].cumsum()]),
        segment_unit=np.repeat(np.arange(len(units)), (ends - begins)[units]),
        units=pd.RangeIndex(len(units)),
        frame_index=pd.RangeIndex(len(rows)),
        frame_rows=np.arange(len(rows)),
        frame_times=None,
        recipe=None,
        timeline=timeline and replace(timeline, first=timeline.first[segments], last=timeline.last[segments]),
        segment_days=None if series.segment_days is None else series.segment_days[segments],
        row_group=None if series.row_group is None else series.row_group[rows],
    )
