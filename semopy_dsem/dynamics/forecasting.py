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
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..data import Series, shown
from ..errors import DataError, DsemError, LimitError, OptionError
from ..estimation import FinalState, Fit
from ..graph import longest_lags
from ..options import normal_multiple, require_flag, require_whole_number
from ..phrases import listed
from ..syntax import DataTerm, Specification
from ..system import Flags, Floats, Integers
from .intervals import tidy, titled_html
from .moments import traits, unit_averages, unit_groups, with_source_moments
from .process import Process
from .quantities import CELLS
from .regimes import closed, random_rows, unit_place, unit_values
from .ridges import elsewhere_on_ridge
from .sampler import by_unit, with_identities
from .terms import chain_of, outer_differences, own_columns, undifferenced, with_term_identities
from .unobserved import is_left_open_by_data, require_determined
from .warning import warn
from .wiring import places, wiring_of

Wanted: TypeAlias = Sequence[tuple[str, Sequence[DataTerm]]]  # variables, each with the differences to undo


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Frames on the continued index, with a column for each modelled variable.

    Attributes
    ----------
    mean, std_err, lower, upper : DataFrame
        The forecasts, their standard errors and the limits of their intervals.
    level : float
        The coverage of each interval.
    raw_columns : tuple of str
        The last columns, which give logs and differences in the units of the data. Behind a log, `mean` is a median.
    """

    mean: pd.DataFrame
    std_err: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    level: float
    raw_columns: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """One row for each variable and time."""
        frames = {"mean": self.mean, "std_err": self.std_err, "lower": self.lower, "upper": self.upper}
        return tidy({name: frame.rename_axis(columns="variable") for name, frame in frames.items()})

    @property
    def description(self) -> str:
        undone = f" For {listed(self.raw_columns)}, logs and differences are undone." if self.raw_columns else ""
        return f"Forecasts with {100 * self.level:g}% intervals.{undone}"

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
    model = with_term_identities(written)
    index, sources = own.future_index(steps), _future_sources(fit, model, own, units, steps, future)
    names = [name for name in model.observed if name not in model.sources]
    raw = own_columns(model, names)
    # Sums of future differences are linear in the errors, so their variances are found beside the others.
    variables = [*names, *model.latent] if latent else names
    wanted: Wanted = [
        *((name, ()) for name in variables),
        *((name, outer_differences(chain_of(model, name))) for name in raw.values()),
    ]
    with np.errstate(all="ignore"):
        moments = _moments(fit, model, units, sources, wanted)
        if np.isnan(moments[0]).any():
            _warn_of_gaps(fit, units[np.isnan(moments[0]).any(axis=(0, 2))])
        if is_left_open_by_data(fit):
            other = elsewhere_on_ridge(fit)
            elsewhere = np.inf if other is None else _moments(other, model, units, sources, wanted)
            moments[:, _is_undetermined(moments, elsewhere)] = np.nan
        mean, errors = moments
        parts = np.array([mean, errors, mean - multiple * errors, mean + multiple * errors])
        for place, name in enumerate(raw.values(), len(variables)):
            middle = own.in_own_units(name, mean[..., names.index(name)])
            parts[..., place] = _in_own_units(chain_of(model, name), middle, errors[..., place], multiple)
    columns = pd.Index([*variables, *raw])
    frames = parts.swapaxes(1, 2).reshape(4, len(index), len(columns))
    means, std_err, lower, upper = (pd.DataFrame(part, index, columns, copy=False) for part in frames)
    return Forecast(means, std_err, lower, upper, level, tuple(raw))


def _in_own_units(chain: Sequence[DataTerm], middle: Floats, errors: Floats, multiple: float) -> Floats:
    """The forecast, its error and its limits, from the `errors` of the term without its outer differences."""
    inner = [term.function for term in chain[len(outer_differences(chain)) :]]
    if not inner:
        return np.array([middle, errors + 0 * middle, middle - multiple * errors, middle + multiple * errors])
    if inner != ["log"]:  # as in log(diff(x)), whose sums are neither normal nor log-normal
        errors = errors * np.nan
    spread, factor = np.sqrt(np.expm1(errors**2) * np.exp(errors**2)), np.exp(multiple * errors)
    return np.array([middle, middle * spread, middle / factor, middle * factor])


def _future_sources(fit: Fit, model: Specification, own: Series, units: Integers, steps: int, future: object) -> Floats:
    """(steps, units, sources). A source that cannot act within the horizon is not asked for, and a trait stays."""
    sources = model.sources
    if not sources:
        if future is not None:
            raise OptionError("future= gives the future values of sources, and this model has none. Leave it out.")
        return np.zeros((steps, len(units), 0))
    within = [row for row in model.rows if row.level == 1 and not row.is_zero]
    acting = {row.right for row in within if row.kind == "path" and row.lag < steps}
    if any(row.kind == "covariance" and (row.left in sources) != (row.right in sources) for row in within):
        acting.update(sources)
    values = np.zeros((steps, len(units), len(sources)))
    stated = future.to_frame() if isinstance(future, pd.Series) else future if isinstance(future, Collection) else ()
    for name in (
        name for name in traits(fit) if name in sources and not any(c in stated for c in own.raw_sources([name]))
    ):
        acting.discard(name)
        known = unit_averages(fit, [name])[0][units, 0]
        if np.isnan(known).any():
            last_rows = fit.series.segment_bounds[fit.series.last_segments[units] + 1] - 1
            known = np.where(np.isnan(known), fit.smoothed()[0][last_rows, model.position[name]], known)
        values[..., sources.index(name)] = known
    needed = [name for name in sources if name in acting]
    if future is None and (raw := own.raw_sources(needed)):
        raise OptionError(
            f"The model does not say how {listed(map(shown, raw))} will move. Pass the next {steps} "
            f"values as future=, or give each an equation such as `{raw[0]} ~ L1({raw[0]})`."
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


def _final_state(fit: Fit, model: Specification, units: Integers) -> FinalState:
    """Read off the data where they hold every cell that later equations need. It then has no covariance."""
    written, series = fit.written, fit.series
    segments, depths = series.last_segments[units], longest_lags(model.paths)
    begins, ends = series.segment_bounds[segments], series.segment_bounds[segments + 1]
    recent = np.zeros((len(segments), model.max_lag, len(model.variables)))
    for name in depths.keys() & set(model.observed):
        rows = ends[:, None] - 1 - np.arange(depths[name])
        cells = series.values[rows.clip(0), series.columns.index(name)]
        recent[:, : depths[name], model.position[name]] = np.where(rows < begins[:, None], np.nan, cells)
    state = recent.reshape(len(segments), -1)
    if not fit.has_unit_means and set(depths).isdisjoint(model.latent) and not np.isnan(state).any():
        return FinalState(state, np.zeros((len(segments), 0, 0)))
    final = fit.final_state(segments)
    is_absent = np.isnan(final.mean).any(axis=1)
    if is_absent.any() and fit.initial == "conditional" and fit.table.is_single_regime:
        # A last day without a first row to condition on is continued from the stationary law, if there is one.
        with suppress(DsemError):
            settled = replace(fit, initial="stationary", options=replace(fit.options, initial="stationary"))
            final.mean[is_absent], final.covariance[is_absent] = settled.final_state(segments[is_absent])
    if model is written:
        return final
    # Identities may read cells that the fit's own equations do not.
    read = {model.position[row.right] + back * len(model.variables) for row in written.paths for back in range(row.lag)}
    own, unit_means = (
        np.array(sorted(read), dtype=np.intp),
        np.arange(written.max_lag * len(model.variables), final.mean.shape[1]),
    )
    taken, placed = np.append(own, unit_means), np.append(own, state.shape[1] + np.arange(len(unit_means)))
    mean = np.hstack([state, final.mean[:, unit_means]])
    covariance = np.zeros((*mean.shape, mean.shape[1]))
    mean[:, placed], covariance[:, placed[:, None], placed] = (
        final.mean[:, taken],
        final.covariance[:, taken[:, None], taken],
    )
    return FinalState(mean, covariance)


def _moments(fit: Fit, model: Specification, units: Integers, sources: Floats, wanted: Wanted) -> Floats:
    """Means and standard errors: (2, steps, units, wanted)."""
    state, moments = _final_state(fit, model, units), np.empty((2, len(sources), len(units), len(wanted)))
    levels = unit_averages(fit, model.sources)[0][units] if fit.has_unit_means else None
    for members, processes in _processes(fit, units, len(sources)):
        own = FinalState(state.mean[members], state.covariance[members])
        means = processes[-1].system.intercepts[processes[-1].sources]
        if levels is not None:
            means = np.where(np.isnan(levels[members]), means, levels[members])
        moments[:, :, members] = _Course(fit, model, processes, wanted).moments(own, sources[:, members], means)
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
        members = np.flatnonzero((groups == group) & (next_waves == wave))
        label = table.groups[group] if table.groups else None
        waves = range(wave, min(last + 1, wave + steps))
        views = [closed(fit.regime(1, label, one if one < last else None)) for one in waves]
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

    def __init__(self, fit: Fit, model: Specification, processes: Sequence[Process], wanted: Wanted) -> None:
        self._processes, self._size, self._depth = processes, processes[0].size, model.max_lag
        self._fit, self._wanted, self._places = fit, wanted, places(model, (name for name, _ in wanted))

    def _shown(self, table: Floats) -> Floats:
        shown = table[..., self._places]
        for place, (_, differences) in enumerate(self._wanted):
            if differences:
                shown[..., place] = undifferenced(shown[..., place], differences)
        return shown

    def _advance(self, history: Floats, inputs: Floats, first: int = 0) -> Floats:
        """From step `first` on."""
        table, changing = history, self._processes[first:-1]
        for step, process in enumerate(changing):
            table = np.concatenate([table, process.advance(table, inputs[step : step + 1])])
        return np.concatenate([table[len(history) :], self._processes[-1].advance(table, inputs[len(changing) :])])

    def _follow(self, states: Floats, inputs: Floats) -> Floats:
        cells, means = np.split(states, [self._depth * self._size], axis=1)
        inputs = inputs + np.zeros((1, len(states), 1))
        if means.size:
            means = with_identities(wiring_of(self._fit), self._fit.system, means)
        for step, process in enumerate(self._processes if means.size else ()):
            shifts = means @ (np.eye(self._size) - process.system.paths.sum(axis=0)).T
            shifts[:, places(self._fit.written, self._fit.written.sources)] = 0.0
            inputs[step : None if process is self._processes[-1] else step + 1] += shifts
        history = cells.reshape(len(states), self._depth, self._size).swapaxes(0, 1)[::-1]
        return self._shown(self._advance(history, inputs))

    def moments(self, state: FinalState, sources: Floats, levels: Floats) -> Floats:
        steps, size = len(sources), self._size
        inputs, variances = (
            np.empty((steps, sources.shape[1], size)),
            np.zeros((steps, sources.shape[1], len(self._wanted))),
        )
        for step, process in enumerate(self._processes):
            inputs[step:] = process.inputs(sources[step:], levels)
            impulses = np.zeros((steps - step, size, size))
            impulses[0] = np.eye(size)
            responses = self._shown(self._advance(np.zeros((self._depth, size, size)), impulses, step))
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


def _is_undetermined(moments: Floats, elsewhere: Floats | float) -> Flags:
    """Parameters that the sample could not tell apart may still matter for other values of the sources."""
    changes = np.abs(elsewhere - moments)
    return np.asarray((changes > 1e-4 * moments[1] + 1e-12 * np.abs(moments[0])).any(axis=0))
