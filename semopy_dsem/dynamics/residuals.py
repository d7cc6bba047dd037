"""Fitted values and residuals. The arrays have a row for each row of the grid, and are NaN outside `fit.rows`."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation import Fit, Smoother, one_step_predictions
from ..options import require_whole_number
from ..system import Floats, Integers
from .levels import grid_units, identities, observed_cells, places, unit_shifts
from .selection import Names, chosen
from .wiring import wiring_of


def outcomes(fit: Fit) -> tuple[str, ...]:
    """The modelled observed variables: the columns of `fitted_values` and `prediction_errors`."""
    sources = set(fit.specification.sources)
    return tuple(name for name in fit.specification.observed if name not in sources)


def is_left_open_by_data(fit: Fit) -> bool:
    """Whether the law of the observed columns is itself undetermined. What the model leaves open does not change it."""
    foreseen = {*fit.verdicts.unidentifiable, *fit.verdicts.derived}
    return fit.flat_directions.shape[1] > fit.verdicts.missing_restrictions or not foreseen.issuperset(fit.unidentified)


def fitted_values(fit: Fit) -> Floats:
    """Each outcome as predicted from all earlier rows of its unit and from this row's sources."""
    specification, system = fit.specification, fit.system
    predicted, cells = one_step_predictions(fit), observed_cells(fit)
    if fit.unit_effects and len(exact := identities(specification, system, fit.unit_effects.variables)):
        # The likelihood leaves the unit's effect out of an identity, because it only repeats other cells.
        current = np.where(np.isnan(predicted), cells, predicted)
        for _ in exact:  # one identity may read another
            current[:, exact] = _right_sides(fit, current, cells, exact)
        predicted[:, exact] = np.where(fit.rows[:, None], current[:, exact], np.nan)
    if is_left_open_by_data(fit):
        predicted[np.isnan(cells)] = np.nan
    return predicted[:, places(specification, outcomes(fit))]


def prediction_errors(fit: Fit) -> Floats:
    """Each outcome less its fitted value. If the model is right, they are uncorrelated over time."""
    return observed_cells(fit)[:, places(fit.specification, outcomes(fit))] - fitted_values(fit)


def disturbances(fit: Fit) -> Floats:
    """The error of each equation of `specification.modelled`, with unobserved terms at their smoothed values."""
    specification, cells = fit.specification, observed_cells(fit)
    modelled, pushes = places(specification, specification.modelled), np.zeros_like(cells)
    if fit.unit_effects or np.isnan(cells).any():
        if not fit.unidentified:
            smoother = Smoother(fit)
            cells = smoother.cells[0]
        if fit.unit_effects:
            shifts = unit_shifts(specification, fit.system, fit.unit_effects.variables)[1]
            is_open = fit.unidentified or np.isnan(fit.unit_effects.covariance).any()
            pushes += np.nan if is_open else (smoother.unit_effects[0] @ shifts)[grid_units(fit)]
    open_rows = set(fit.unidentified)
    open_equations = {row.left for row in specification.rows if row.kind != "covariance" and row.name in open_rows}
    pushes[:, places(specification, open_equations)] = pushes[~fit.rows] = np.nan
    return (cells - pushes)[:, modelled] - _right_sides(fit, cells, cells, modelled)


def _right_sides(fit: Fit, current: Floats, earlier: Floats, equations: Integers) -> Floats:
    """NaN where a term is, or lies before the start of its segment."""
    system, bounds = fit.system, fit.series.segment_bounds
    age = np.arange(len(current)) - np.repeat(bounds[:-1], np.diff(bounds))
    sums = np.tile(system.intercepts[equations], (len(current), 1))
    for lag, paths in zip(system.lags, system.paths[:, equations], strict=True):
        terms = np.where(age[:, None] >= lag, np.roll(earlier, lag, axis=0), np.nan) if lag else current
        sums += np.where(np.isnan(terms) @ np.abs(paths.T) > 0, np.nan, np.nan_to_num(terms) @ paths.T)
    return sums


def autocorrelations(fit: Fit, errors: Floats, lags: int) -> tuple[Floats, Floats]:
    """Of each column at lags 1 to `lags`, and their standard errors under white noise. NaN where there is no pair.

    A pair never crosses a unit or a day. With one complete series they are the usual sample autocorrelations.
    """
    bounds, seen = fit.series.segment_bounds, ~np.isnan(errors)
    age, counts = np.arange(len(errors)) - np.repeat(bounds[:-1], np.diff(bounds)), np.maximum(seen.sum(axis=0), 1)
    centred = np.nan_to_num(errors - np.nansum(errors, axis=0) / counts)
    values, pairs = np.zeros((2, lags, errors.shape[1]))
    for lag in range(1, min(lags, int(age.max())) + 1):
        within = age[lag:, None] >= lag
        values[lag - 1] = (centred[lag:] * centred[:-lag] * within).sum(axis=0)
        pairs[lag - 1] = (seen[lag:] & seen[:-lag] & within).sum(axis=0)
    # Gaps and short segments lose pairs. Only the loss at the end of one long series is left uncorrected.
    unbroken = np.maximum(counts - np.arange(1, lags + 1)[:, None], pairs)
    with np.errstate(all="ignore"):
        shrinkage = np.where(pairs > 0, unbroken / pairs, np.nan)
        return values / (centred**2).sum(axis=0) * shrinkage, np.sqrt(shrinkage / counts)


def autocorrelation_tables(fit: Fit, lags: int | None, variables: Names = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of the prediction errors, with their standard errors. Identities only repeat others, and are left out."""
    specification, longest = fit.specification, int(np.diff(fit.series.segment_bounds).max())
    if lags is not None:
        require_whole_number("lags", lags, 1)
    if longest <= (lags or 1):
        raise OptionError(f"No two rows of one series, unit or day are {lags or 1} apart. The longest has {longest}.")
    indicators = {row.left for row in specification.paths if row.right in specification.latent}
    exact = wiring_of(fit).undisturbed - indicators
    names = list(chosen("variables", variables, [name for name in outcomes(fit) if name not in exact]))
    errors = prediction_errors(fit)[:, [outcomes(fit).index(name) for name in names]]
    values, spreads = autocorrelations(fit, errors, lags or min(longest - 1, max(3, min(longest // 4, 20))))
    paired = np.flatnonzero(~np.isnan(values).all(axis=1))
    if not len(paired):
        raise OptionError("No series, unit or day has two residuals, so there is no autocorrelation.")
    index = pd.RangeIndex(1, (lags or paired[-1] + 1) + 1, name="lag")
    return pd.DataFrame(values[: len(index)], index, names), pd.DataFrame(spreads[: len(index)], index, names)
