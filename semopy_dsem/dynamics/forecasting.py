"""Forecasts given the future values of the sources, with the parameters taken as known.

The mean runs the reduced form forwards from the filtered state at the end of the data. The variance adds up the squared
responses to future disturbances, and to what that state leaves open: missing cells, latent variables and unit means.

Reference: Lutkepohl (2005), New Introduction to Multiple Time Series Analysis, section 2.2.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from ..data import Series, shown
from ..errors import DataError, DsemError, LimitError, OptionError
from ..estimation import FinalState, Fit
from ..graph import longest_lags
from ..options import normal_multiple, require_flag, require_whole_number
from ..phrases import listed
from ..system import Flags, Floats, Integers
from .intervals import tidy, titled_html
from .moments import traits, unit_averages, unit_groups, with_source_moments
from .process import Process
from .quantities import CELLS
from .regimes import random_rows, unit_place, unit_values
from .residuals import outcomes
from .ridges import elsewhere_on_ridge
from .sampler import by_unit, with_identities
from .unobserved import is_left_open_by_data, require_determined
from .warning import warn
from .wiring import places, wiring_of


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Frames on the continued index, with a column for each modelled variable.

    Attributes
    ----------
    mean, std_err, lower, upper : DataFrame
        The forecasts, their standard errors and the limits of their intervals.
    level : float
        The coverage of each interval.
    """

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


def forecast(fit: Fit, steps: int, future: object, level: float, latent: bool, unit: Hashable = None) -> Forecast:
    written, series, multiple = fit.written, fit.series, normal_multiple(level)
    require_whole_number("steps", steps, 1)
    require_flag("latent", latent)
    if latent and written.latent:
        require_determined("Latent forecasts", fit.unidentified)
    units = np.arange(len(series.last_segments)) if unit is None else np.array([unit_place(fit, unit)])
    size = len(written.variables)
    if int(steps) * size * max(size, len(units)) > 5 * CELLS:
        raise LimitError(f"This forecast would take more than {5 * CELLS:,} numbers. Ask for fewer steps.")
    own = series if unit is None else next(islice(series.split_units(), units[0], None))[1]
    index, sources = own.future_index(steps), _future_sources(fit, own, units, steps, future)
    names = outcomes(fit) + (written.latent if latent else ())
    with np.errstate(all="ignore"):
        moments = _moments(fit, units, sources)[..., places(written, names)]
        if np.isnan(moments[0]).any():
            _warn_of_gaps(fit, units[np.isnan(moments[0]).any(axis=(0, 2))])
        if is_left_open_by_data(fit):
            moments[:, _is_undetermined(fit, units, sources, moments, places(written, names))] = np.nan
        mean, errors = moments.swapaxes(1, 2).reshape(2, len(index), len(names))
        parts = (mean, errors, mean - multiple * errors, mean + multiple * errors)
    columns = pd.Index(names)
    means, std_err, lower, upper = (pd.DataFrame(part, index, columns, copy=False) for part in parts)
    return Forecast(means, std_err, lower, upper, level)


def _future_sources(fit: Fit, own: Series, units: Integers, steps: int, future: object) -> Floats:
    """(steps, units, sources). A source that cannot act within the horizon is not asked for, and a trait stays."""
    written, sources = fit.written, fit.written.sources
    if not sources:
        if future is not None:
            raise OptionError("future= gives the future values of sources, and this model has none. Leave it out.")
        return np.zeros((steps, len(units), 0))
    within = [row for row in written.rows if row.level == 1 and not row.is_zero]
    acting = {row.right for row in within if row.kind == "path" and row.lag < steps}
    if any(row.kind == "covariance" and (row.left in sources) != (row.right in sources) for row in within):
        acting.update(sources)
    values = np.zeros((steps, len(units), len(sources)))
    stated = future.to_frame() if isinstance(future, pd.Series) else future if isinstance(future, Collection) else ()
    for name in (name for name in traits(fit) if name not in stated):
        acting.discard(name)
        known = unit_averages(fit, [name])[0][units, 0]
        if np.isnan(known).any():
            last_rows = fit.series.segment_bounds[fit.series.last_segments[units] + 1] - 1
            known = np.where(np.isnan(known), fit.smoothed()[0][last_rows, written.position[name]], known)
        values[..., sources.index(name)] = known
    needed = [name for name in sources if name in acting]
    if needed and future is None:
        raise OptionError(
            f"The model does not say how {listed(map(shown, needed))} will move. Pass the next {steps} "
            f"values as future=, or give each an equation such as `{needed[0]} ~ L1({needed[0]})`."
        )
    if needed:
        try:
            given = own.future_values(future, needed, steps).reshape(len(units), steps, -1)
        except DataError:
            if own is fit.series:
                raise
            # The frame may be that of the whole panel.
            given = fit.series.future_values(future, needed, steps).reshape(-1, steps, len(needed))[units]
        values[:, :, list(map(sources.index, needed))] = given.swapaxes(0, 1)
    return values


def _final_state(fit: Fit, units: Integers) -> FinalState:
    """Read off the data where they hold every cell that later equations need. It then has no covariance."""
    written, series = fit.written, fit.series
    segments, depths = series.last_segments[units], longest_lags(written.paths)
    if not fit.has_unit_means and set(depths).isdisjoint(written.latent):
        begins, ends = series.segment_bounds[segments], series.segment_bounds[segments + 1]
        state = np.zeros((len(segments), written.max_lag, len(written.variables)))
        for name, lag in depths.items():
            rows = ends[:, None] - 1 - np.arange(lag)
            cells = series.values[rows.clip(0), series.columns.index(name)]
            state[:, :lag, written.position[name]] = np.where(rows < begins[:, None], np.nan, cells)
        if not np.isnan(state).any():
            return FinalState(state.reshape(len(segments), -1), np.zeros((len(segments), 0, 0)))
    final = fit.final_state(segments)
    is_absent = np.isnan(final.mean).any(axis=1)
    if is_absent.any() and fit.initial == "conditional" and fit.table.is_single_regime:
        # A last day without a first row to condition on is continued from the stationary law, if there is one.
        with suppress(DsemError):
            settled = replace(fit, options=replace(fit.options, initial="stationary"))
            final.mean[is_absent], final.covariance[is_absent] = settled.final_state(segments[is_absent])
    return final


def _moments(fit: Fit, units: Integers, sources: Floats) -> Floats:
    """Means and standard errors: (2, steps, units, variables)."""
    state, moments = _final_state(fit, units), np.empty((2, len(sources), len(units), len(fit.written.variables)))
    levels = unit_averages(fit, fit.written.sources)[0][units] if fit.has_unit_means else None
    for members, processes in _processes(fit, units, len(sources)):
        own = FinalState(state.mean[members], state.covariance[members])
        means = processes[-1].system.intercepts[processes[-1].sources]
        if levels is not None:
            means = np.where(np.isnan(levels[members]), means, levels[members])
        moments[:, :, members] = _Course(fit, processes).moments(own, sources[:, members], means)
    return moments


def _processes(fit: Fit, units: Integers, steps: int) -> Iterator[tuple[Integers, list[Process]]]:
    """Sets of units with the same equations: one process for each next wave that has its own, the last of them kept."""
    series, table = fit.series, fit.table
    last = max((row.wave or 0 for row in table.rows if not row.is_implicit), default=0)
    if not fit.options.by_wave:
        last += 1
    next_waves = np.minimum(np.diff(series.segment_bounds)[series.last_segments[units]] + 1, last)
    groups = unit_groups(fit)[units]
    for group, wave in sorted(set(zip(groups.tolist(), next_waves.tolist(), strict=True))):
        members, label = (
            np.flatnonzero((groups == group) & (next_waves == wave)),
            table.groups[group] if table.groups else None,
        )
        views = [fit.regime(1, label, early) for early in range(wave, last)][: steps - 1] if wave < last else []
        final = wave + len(views)
        views.append(fit.regime(1, label, final if final < last else None))
        systems = [with_source_moments(view) for view in views]
        if not any(map(random_rows, views)):
            yield members, [Process(wiring_of(view), system) for view, system in zip(views, systems, strict=True)]
            continue
        for place, view in enumerate(views):
            rows = random_rows(view)
            values = unit_values(view, rows)[0][units[members]]
            systems[place] = by_unit(view.specification, systems[place], rows, values)
        for place, member in enumerate(members):
            own = (system._replace(paths=system.paths[:, place], omega=system.omega[place]) for system in systems)
            yield np.array([member]), [Process(wiring_of(view), one) for view, one in zip(views, own, strict=True)]


class _Course:
    """The future of some units, which is linear in their final state and in the inputs of each step."""

    def __init__(self, fit: Fit, processes: Sequence[Process]) -> None:
        self._processes, self._size, self._depth = processes, processes[0].size, fit.written.max_lag
        self._unit_means = with_identities(processes[-1].wiring, processes[-1].system, np.eye(self._size))

    def _advance(self, history: Floats, inputs: Floats, first: int = 0) -> Floats:
        """From step `first` on."""
        table, changing = history, self._processes[first:-1]
        for step, process in enumerate(changing):
            table = np.concatenate([table, process.advance(table, inputs[step : step + 1])])
        return np.concatenate([table[len(history) :], self._processes[-1].advance(table, inputs[len(changing) :])])

    def _follow(self, states: Floats, inputs: Floats) -> Floats:
        cells, means = np.split(states, [self._depth * self._size], axis=1)
        inputs = inputs + np.zeros((1, len(states), 1))
        for step, process in enumerate(self._processes if means.size else ()):
            shifts = means @ self._unit_means @ (np.eye(self._size) - process.system.paths.sum(axis=0)).T
            shifts[:, process.sources] = 0.0
            inputs[step : None if process is self._processes[-1] else step + 1] += shifts
        return self._advance(cells.reshape(len(states), self._depth, self._size).swapaxes(0, 1)[::-1], inputs)

    def moments(self, state: FinalState, sources: Floats, levels: Floats) -> Floats:
        steps, size = len(sources), self._size
        inputs, variances = np.empty((steps, sources.shape[1], size)), np.zeros((steps, sources.shape[1], size))
        for step, process in enumerate(self._processes):
            inputs[step:] = process.inputs(sources[step:], levels)
            impulses = np.zeros((steps - step, size, size))
            impulses[0] = np.eye(size)
            responses = self._advance(np.zeros((self._depth, size, size)), impulses, step)
            squares = ((process.noise @ responses) * responses).sum(axis=1)[:, None]
            variances[step:] += squares.cumsum(axis=0) if process is self._processes[-1] else squares
        mean = self._follow(np.nan_to_num(state.mean), inputs)

        if state.covariance.size:
            is_absent = np.isnan(state.mean)
            unknown = np.flatnonzero((is_absent | (state.covariance.diagonal(axis1=1, axis2=2) != 0)).any(axis=0))
            carried = self._follow(np.eye(state.mean.shape[1])[unknown], np.zeros((steps, 1, size)))
            covariance = state.covariance[:, unknown][:, :, unknown]
            for step, loadings in enumerate(carried):
                variances[step] += (covariance @ loadings * loadings).sum(axis=1)
            has_gap = is_absent[:, unknown] @ np.abs(carried) > 0
            mean[has_gap] = variances[has_gap] = np.nan
        return np.array([mean, np.sqrt(np.maximum(variances, 0.0))])


def _warn_of_gaps(fit: Fit, units: Integers) -> None:
    series = fit.series
    rows = series.segment_bounds[series.last_segments[units] + 1] - 1
    ends = listed(map(series.describe_row, rows), total=len(rows), separator="; ")
    warn(
        f"Some forecasts are NaN: too little was observed up to {ends} to start from. "
        "Drop the incomplete rows at the end of these."
    )


def _is_undetermined(fit: Fit, units: Integers, sources: Floats, moments: Floats, columns: Integers) -> Flags:
    """Parameters that the sample could not tell apart may still matter for other values of the sources."""
    other = elsewhere_on_ridge(fit)
    changes = (
        np.abs(_moments(other, units, sources)[..., columns] - moments) if other else np.full(moments.shape, np.inf)
    )
    return np.asarray((changes > 1e-4 * moments[1] + 1e-12 * np.abs(moments[0])).any(axis=0))
