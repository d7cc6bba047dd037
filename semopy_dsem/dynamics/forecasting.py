"""Forecasts given the future values of the sources, with the parameters taken as known."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..data import listing, shown
from ..errors import DsemError, DsemWarning, LimitError, OptionError, UnidentifiedError
from ..estimation import FinalState, Fit, Flags, Smoother, covarying_sources
from ..options import normal_multiple, require_flag, require_whole_number
from ..system import Floats
from .intervals import tidy, titled_html
from .levels import places, unit_shifts, with_source_moments
from .process import Process
from .quantities import CELLS
from .residuals import is_left_open_by_data, outcomes
from .ridges import elsewhere_on_ridge
from .wiring import wiring_of


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Four frames on the continued index, with a column for each modelled variable."""

    mean: pd.DataFrame
    std_err: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    level: float

    @property
    def table(self) -> pd.DataFrame:
        """One row for each variable and time."""
        frames = {"mean": self.mean, "std_err": self.std_err, "lower": self.lower, "upper": self.upper}
        return tidy({name: frame.rename_axis(columns="variable") for name, frame in frames.items()})

    @property
    def description(self) -> str:
        return f"Forecasts with {100 * self.level:g}% intervals."

    def __repr__(self) -> str:
        return f"{self.description}\n{self.table!r}"

    def _repr_html_(self) -> str:
        return titled_html(self.description, self.table)


def forecast(fit: Fit, steps: int, future: object, level: float, latent: bool) -> Forecast:
    specification, multiple = fit.specification, normal_multiple(level)
    require_whole_number("steps", steps, 1)
    require_flag("latent", latent)
    if latent and specification.latent and fit.unidentified:
        open_rows = listing(fit.unidentified, len(fit.unidentified))
        raise UnidentifiedError(f"Latent forecasts depend on what is not identified: {open_rows}. Repair the model.")
    size = len(specification.variables)
    if int(steps) * size * max(size, len(fit.series.last_segments)) > 5 * CELLS:
        raise LimitError(f"This forecast would take more than {5 * CELLS:,} numbers. Ask for fewer steps.")
    index, sources = fit.series.future_index(steps), _future_sources(fit, steps, future)
    with np.errstate(all="ignore"):
        moments = _moments(fit, sources)
        names = outcomes(fit) + (specification.latent if latent else ())
        shown_places = places(specification, names)
        if np.isnan(moments[0][..., shown_places]).any():
            _warn_of_gaps(fit, np.isnan(moments[0][..., shown_places]).any(axis=(0, 2)))
        if fit.unidentified and is_left_open_by_data(fit):
            moments[:, _is_undetermined(fit, sources, moments)] = np.nan
        mean, errors = moments[..., shown_places].swapaxes(1, 2).reshape(2, len(index), len(names))
        parts = (mean, errors, mean - multiple * errors, mean + multiple * errors)
    columns = pd.Index(names)
    means, std_err, lower, upper = (pd.DataFrame(part, index, columns, copy=False) for part in parts)
    return Forecast(means, std_err, lower, upper, level)


def _future_sources(fit: Fit, steps: int, future: object) -> Floats:
    """(steps, units, sources). A source that cannot act within the horizon is not asked for, and is 0."""
    specification, units = fit.specification, len(fit.series.last_segments)
    sources = specification.sources
    if not sources:
        if future is not None:
            raise OptionError("future= gives the future values of sources, and this model has none. Leave it out.")
        return np.zeros((steps, units, 0))
    acting = {row.right for row in wiring_of(fit).paths if row.lag < steps}
    if covarying_sources(specification):
        acting.update(sources)
    needed, values = [name for name in sources if name in acting], np.zeros((steps, units, len(sources)))
    if needed and future is None:
        raise OptionError(
            f"The model does not say how {listing(map(shown, needed), len(needed))} will move. Pass the next {steps} "
            f"values as future=, or give each an equation such as `{needed[0]} ~ L1({needed[0]})`."
        )
    if needed:
        given = fit.series.future_values(future, needed, steps).reshape(units, steps, -1)
        values[:, :, [sources.index(name) for name in needed]] = given.swapaxes(0, 1)
    return values


def _final_state(fit: Fit) -> FinalState:
    """Read off the data where they hold every cell that later equations need. It then has no covariance."""
    specification, series = fit.specification, fit.series
    segments, depth = series.last_segments, wiring_of(fit).longest_lags
    if fit.unit_effects is None and set(depth).isdisjoint(specification.latent):
        begins, ends = series.segment_bounds[segments], series.segment_bounds[segments + 1]
        state = np.zeros((len(segments), specification.max_lag, len(specification.variables)))
        for name, lag in depth.items():
            rows = ends[:, None] - 1 - np.arange(lag)
            cells = series.values[rows.clip(0), series.columns.index(name)]
            state[:, :lag, specification.position[name]] = np.where(rows < begins[:, None], np.nan, cells)
        if not np.isnan(state).any():
            return FinalState(state.reshape(len(segments), -1), np.zeros((len(segments), 0, 0)))
    final = Smoother(fit).final_state(segments)
    is_absent = np.isnan(final.mean).any(axis=1)
    if is_absent.any() and fit.initial == "conditional" and fit.unit_effects is None:
        # A last day without a first row to condition on is continued from the stationary law, if there is one.
        with suppress(DsemError):
            settled = Smoother(replace(fit, options=replace(fit.options, initial="stationary")))
            final.mean[is_absent], final.covariance[is_absent] = settled.final_state(segments[is_absent])
    return final


def _moments(fit: Fit, sources: Floats) -> Floats:
    """Means and standard errors: (2, steps, units, variables)."""
    specification, (system, levels) = fit.specification, with_source_moments(fit, within_units=True)
    process, state = Process(wiring_of(fit), system), _final_state(fit)
    size, depth, steps = process.size, process.depth, len(sources)
    shifts = (
        unit_shifts(specification, system, fit.unit_effects.variables)[1] if fit.unit_effects else np.zeros((0, size))
    )

    def follow(states: Floats, pushes: Floats) -> Floats:
        cells, effects = states[:, : depth * size], states[:, depth * size :]
        return process.advance(cells.reshape(len(states), depth, size).swapaxes(0, 1)[::-1], pushes + effects @ shifts)

    mean = follow(np.nan_to_num(state.mean), process.inputs(sources, levels))
    impulses = np.zeros((steps, size, size))
    impulses[0] = np.eye(size)
    responses = process.advance(np.zeros((depth, size, size)), impulses)
    variances = ((process.noise @ responses) * responses).sum(axis=1).cumsum(axis=0)[:, None] + np.zeros_like(mean)

    if state.covariance.size:
        is_absent = np.isnan(state.mean)
        unknown = np.flatnonzero((is_absent | (state.covariance.diagonal(axis1=1, axis2=2) != 0)).any(axis=0))
        carried = follow(np.eye(state.mean.shape[1])[unknown], np.zeros((steps, 1, size)))
        covariance = state.covariance[:, unknown][:, :, unknown]
        for step, loadings in enumerate(carried):
            variances[step] += (covariance @ loadings * loadings).sum(axis=1)
        has_gap = is_absent[:, unknown] @ np.abs(carried) > 0
        mean[has_gap] = variances[has_gap] = np.nan
    return np.array([mean, np.sqrt(np.maximum(variances, 0.0))])


def _warn_of_gaps(fit: Fit, has_gap: Flags) -> None:
    series = fit.series
    rows = series.segment_bounds[series.last_segments + 1][np.flatnonzero(has_gap)] - 1
    ends = listing(map(series.describe_row, rows), len(rows), separator="; ")
    warnings.warn(
        f"Some forecasts are NaN: too little was observed up to {ends} to start from. "
        "Drop the incomplete rows at the end of these.",
        DsemWarning,
        stacklevel=4,
    )


def _is_undetermined(fit: Fit, sources: Floats, moments: Floats) -> Flags:
    """Parameters that the sample could not tell apart may still matter for other values of the sources."""
    other = elsewhere_on_ridge(fit)
    changes = np.abs(_moments(other, sources) - moments) if other else np.full(moments.shape, np.inf)
    return np.asarray((changes > 1e-4 * moments[1] + 1e-12 * np.abs(moments[0])).any(axis=0))
