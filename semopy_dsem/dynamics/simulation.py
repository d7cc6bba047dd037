"""New studies drawn from a population: units, days, groups, missed prompts and dropout."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data import Header, numeric_columns, shown
from ..errors import DataError, LimitError, OptionError
from ..options import require_flag, require_whole_number
from ..phrases import listed
from ..syntax import Specification, random_intercept
from ..system import Flags, Floats, Integers
from .population import Between, Groups, Population, population
from .process import Past, drawable_root
from .quantities import CELLS
from .sampler import Sampler, with_identities
from .terms import chain_of, own_columns, raw_values, source_terms, with_raw_columns
from .wiring import places


def random_generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    if not isinstance(seed, np.random.Generator | None):
        require_whole_number("seed", seed, 0)
    return np.random.default_rng(seed)


class Sample(NamedTuple):
    """What the data of a fit add to its population."""

    source_covariances: Mapping[int, Floats]  # within units, by group
    draw_units: Callable[[np.random.Generator, Integers], pd.DataFrame]  # the means of the sources, for these groups
    draw_columns: Callable[[np.random.Generator, int, int], dict[str, Any]]  # raw, for units of this many rows
    origin: Floats  # where variables with unstable dynamics start


def simulate_model(
    specification: Specification,
    steps: int,
    *,
    seed: int | None = None,
    units: int | None = None,
    days: int | None = None,
    sources: object = None,
    values: Mapping[str, float] | None = None,
    between: Between = None,
    latent: bool = False,
    missing_rate: float = 0.0,
    dropout: float = 0.0,
    groups: Groups = None,
    group: Hashable = "group",
    group_equal: Sequence[str] = (),
    by_wave: Sequence[str] = (),
    initial: str | None = None,
) -> pd.DataFrame:
    """See `semopy_dsem.simulate`."""
    truth = population(
        specification,
        steps,
        units=units,
        values=values,
        between=between,
        groups=groups,
        group_equal=group_equal,
        by_wave=by_wave,
        initial=initial,
    )
    return draw_study(
        truth,
        steps,
        seed=seed,
        units=units,
        days=days,
        sources=sources,
        latent=latent,
        missing_rate=missing_rate,
        dropout=dropout,
        groups=groups,
        group=group,
    )


def draw_study(
    truth: Population,
    steps: int,
    *,
    seed: int | np.random.Generator | None = None,
    units: int | None = None,
    days: int | None = None,
    sources: object = None,
    latent: bool = False,
    missing_rate: float = 0.0,
    dropout: float = 0.0,
    groups: Groups = None,
    group: Hashable = "group",
    sample: Sample | None = None,
) -> pd.DataFrame:
    """The keywords are those of `simulate`."""
    table, random = truth.table, random_generator(seed)
    shape = _Shape(table, steps, units, days)
    require_flag("latent", latent)
    for argument, rate in (("missing_rate", missing_rate), ("dropout", dropout)):
        if not isinstance(rate, Real) or not 0 <= rate < 1:
            raise OptionError(f"{argument}={rate!r} cannot be used. Give a share from 0 up to, but not including, 1.")
    if dropout and units is None:
        raise OptionError("dropout= is the share of units that leave at each wave. Pass units= with it.")
    sampler = Sampler(table, truth.theta, sample.source_covariances if sample else None)
    membership, index, raw = shape.groups(groups), shape.index(sources), {}
    if any(name not in table.columns for name in _source_names(sampler)):
        raw = _raw_sources(sampler, sources, shape, membership, sample, random)
        sources = source_terms(table, _source_names(sampler), pd.DataFrame(raw, index))
    given = _given_sources(sampler, sources, shape)
    with np.errstate(all="ignore"):
        cells, effects = _draw(sampler, truth, sample, shape, membership, given, random)
    if not np.isfinite(cells).all():
        raise LimitError("The dynamics are explosive, and outgrow the largest number. Ask for fewer steps.")

    frame = study_frame(sampler, cells.swapaxes(0, 1).reshape(len(index), -1), effects, shape.row_units, index, latent)
    if table.terms:
        frame = with_raw_columns(table, frame, raw, *np.divmod(np.arange(len(index)), shape.steps))
    if missing_rate or dropout:
        by_unit = frame.to_numpy().reshape(shape.units, -1, frame.shape[1])
        is_prompted = (by_unit != by_unit[:, :1]).any(axis=(0, 1)) | (len(index) == shape.units)
        is_prompted &= frame.columns.isin(table.columns)
        frame.loc[shape.missed(random, missing_rate, dropout), is_prompted] = np.nan
    if table.groups:
        if not isinstance(group, Hashable) or group in frame.columns:
            raise OptionError(f"group={group!r} cannot name the column of the groups. Choose another name.")
        frame.insert(0, group, np.array(table.groups, dtype=object)[membership.T.ravel()])
    return frame


def study_frame(
    sampler: Sampler, cells: Floats, effects: Floats, row_units: Integers, index: pd.Index, latent: bool
) -> pd.DataFrame:
    """The level 1 variables in `cells`, and then the person-level ones in `effects`."""
    table, between = sampler.table, sampler.between
    names = [*table.observed, *(table.latent if latent else ())]
    frame = pd.DataFrame(cells[:, places(table, names)], index, names, copy=False)
    shown_latent = set(between.latent) - set(map(random_intercept, table.variables)) if latent else set()
    personal = {
        f"{name} [between]" if name in table.position else name: values[row_units]
        for name, values in zip(between.variables, effects.T, strict=True)
        if name in shown_latent or (name not in between.latent and name not in table.position)
    }
    return pd.concat([frame, pd.DataFrame(personal, index)], axis=1) if personal else frame


class _Shape:
    """The days of all units are series that run side by side, in tables of (steps, series)."""

    def __init__(self, table: Specification, steps: int, units: int | None, days: int | None) -> None:
        self._table, self._has_units, self._has_days = table, units is not None, days is not None
        sizes = {"steps": steps, "units": 1 if units is None else units, "days": 1 if days is None else days}
        for argument, size in sizes.items():
            require_whole_number(argument, size, 1)
        self.steps, self.units, self.days = map(int, sizes.values())
        self.series = self.units * self.days
        width = len(table.variables)
        matrices = width * (table.max_lag + 2) if any(row.random for row in table.rows) else 0
        if (self.steps + matrices) * self.series * width > 5 * CELLS:
            raise LimitError(f"A simulation may have {5 * CELLS:,} cells. Ask for fewer steps or units.")
        self.series_units = np.arange(self.series) // self.days
        self.row_units = self.series_units.repeat(self.steps)

    def index(self, sources: object) -> pd.Index:
        levels = [pd.RangeIndex(self.units, name="unit")] if self._has_units else []
        if self._has_days:
            levels.append(pd.RangeIndex(self.days, name="day"))
        times = pd.RangeIndex(self.steps, name="time")
        if levels:
            return pd.MultiIndex.from_product([*levels, times])
        return sources.index.copy() if isinstance(sources, pd.DataFrame | pd.Series) else times

    def groups(self, groups: Groups) -> Integers:
        """The group of each row. Groups are sets of units, or else periods of the one series."""
        count, total = max(len(self._table.groups), 1), self.units if self._has_units else self.steps * self.days
        sizes = [len(part) for part in np.array_split(np.arange(total), count)] if count > 1 else [total]
        if isinstance(groups, Mapping):
            sizes = list(groups.values())
            for size in sizes:
                require_whole_number("groups", size, 1)
        if sum(sizes) != total or not all(sizes):
            what = "units" if self._has_units else "rows"
            raise OptionError(f"The {total:,} {what} cannot be shared out among groups of {sizes}. Change either.")
        if count == 1:
            return np.broadcast_to(np.intp(0), (self.steps, self.series))
        members = np.repeat(np.arange(count), sizes)
        if self._has_units:
            return np.broadcast_to(members[self.series_units], (self.steps, self.series))
        return members.reshape(self.series, self.steps).T

    def missed(self, random: np.random.Generator, missing_rate: float, dropout: float) -> Flags:
        """For each row. A unit leaves between two days if there are days, and else between two waves."""
        is_missed = random.random((self.units, self.days, self.steps)) < missing_rate
        if dropout:
            occasions = np.arange(self.days)[:, None] if self._has_days else np.arange(self.steps)
            is_missed |= occasions >= random.geometric(dropout, (self.units, 1, 1))
        return is_missed.ravel()


def _draw(
    sampler: Sampler,
    truth: Population,
    sample: Sample | None,
    shape: _Shape,
    groups: Integers,
    given: Mapping[str, Floats],
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The level 1 variables, (steps, series, variables), and the level 2 variables of each unit."""
    table, owners, unit_groups = sampler.table, shape.series_units, groups[0, :: shape.days]
    sources, varying = places(table, table.sources), places(table, truth.unit_means.index)
    is_drawn = np.array([name not in given for name in table.sources], dtype=np.bool_)
    levels, deviations = sampler.white_noise(random if is_drawn.any() else None, groups)
    kept = {name: values.reshape(-1, shape.units, shape.days).mean(axis=(0, 2)) for name, values in given.items()}
    if sample:
        drawn = sample.draw_units(random, unit_groups)
        levels[:] = drawn[list(table.sources)].to_numpy()[owners]
        kept = {str(name): drawn[name].to_numpy() for name in drawn.columns.difference(list(table.sources))} | kept
    means = np.zeros((shape.units, len(table.variables)))
    root = drawable_root(truth.unit_means.to_numpy(np.float64), "between=")
    means[:, varying] = random.standard_normal((shape.units, len(varying))) @ root.T
    if not table.has_level_blocks:
        kept = {name: values for name, values in kept.items() if name not in table.position}
    effects = sampler.draw_between(
        random, unit_groups, {name: values for name, values in kept.items() if name in sampler.between.variables}
    )
    means += sampler.unit_means(effects)
    means[:, [table.position[name] for name in given if name in table.position and name not in kept]] = 0.0
    wiring, system, _ = sampler.equations(1, 0, shape.steps)
    means = with_identities(wiring, system, means)[owners]

    values = levels + deviations
    for place in np.flatnonzero(~is_drawn):
        values[..., place] = given[table.sources[place]] - means[:, sources[place]]
    # A given source is held at its first value until the series starts.
    resting = np.where(is_drawn, levels[0], values[0])
    origin = np.zeros_like(means) + (sample.origin if sample else 0.0)
    past = Past(resting, resting, origin, spread=is_drawn.astype(np.float64))
    history = sampler.history(None if truth.initial == "zero" else random, groups[0], effects[owners], past)
    cells = sampler.advance(random, history, groups, effects[owners], (values, levels)) + means
    for name in given.keys() & table.position.keys():
        cells[..., table.position[name]] = given[name]
    return cells, effects


def _source_names(sampler: Sampler) -> list[str]:
    """The observed variables without a cause in the text, of either level."""
    table, between = sampler.table, sampler.between
    caused = {row.left for row in table.paths if not row.is_implicit}.union(between.latent, table.variables)
    return [*table.sources, *(name for name in between.variables if name not in caused)]


def _given_columns(sources: object, offered: Sequence[str], personal: Collection[str], shape: _Shape) -> pd.DataFrame:
    """With a row for each row of the study, taken by position."""
    if not offered:
        raise OptionError("sources= gives the values of variables without a cause, and this model has none.")
    if not isinstance(sources, pd.DataFrame | pd.Series | Mapping):
        raise DataError(f"sources= must be a DataFrame or a dict of columns, not {type(sources).__name__}.")
    try:
        is_constant = isinstance(sources, Mapping) and all(map(np.isscalar, sources.values()))
        frame = pd.DataFrame(sources, index=range(shape.steps) if is_constant else None)
    except (ValueError, TypeError) as error:
        raise DataError(f"sources= does not form a table ({error}).") from None
    # A column that is no source may be a misspelt one, so only a frame without any may leave sources out.
    absent = [name for name in offered if name not in frame]
    if absent and not (len(frame.columns) and frame.columns.isin(offered).all()):
        raise DataError(f"sources= has no column {listed(map(shown, absent))}.")
    frame, rows = frame.loc[:, frame.columns.isin(offered)], shape.steps * shape.series
    if len(gaps := np.argwhere(frame.isna().to_numpy())):
        raise DataError(f"sources= has no value of '{frame.columns[gaps[0, 1]]}' in row {gaps[0, 0] + 1}. Fill it in.")
    if len(frame) == shape.units and frame.columns.isin(personal).all():
        return frame.iloc[shape.row_units]
    if len(frame) not in (shape.steps, shape.steps * shape.days, rows):
        each = f", or {rows} with one unit or day after another" if shape.series > 1 else ""
        raise DataError(f"sources= has {len(frame)} rows. Give {shape.steps}{each}.")
    return frame.iloc[np.arange(rows) % len(frame)]


def _given_sources(sampler: Sampler, sources: object, shape: _Shape) -> dict[str, Floats]:
    """(steps, series) for each source that has a column."""
    if sources is None:
        return {}
    offered = _source_names(sampler)
    personal = offered[len(sampler.table.sources) :]
    frame = _given_columns(sources, offered, personal, shape)
    names = [name for name in offered if name in frame]
    values = numeric_columns(frame, Header(list(frame.columns)), names)
    for name, column in zip(names, values.T, strict=True):
        if name in personal and np.ptp(column.reshape(shape.units, -1), axis=1).any():
            raise DataError(f"'{name}' is a level 2 variable, so sources= must hold it constant within each unit.")
    return dict(zip(names, values.reshape(shape.series, shape.steps, -1).T, strict=True))


def _raw_sources(
    sampler: Sampler,
    sources: object,
    shape: _Shape,
    groups: Integers,
    sample: Sample | None,
    random: np.random.Generator,
) -> dict[str, Any]:
    """The columns from which the sources are computed: as given, as in real units, or else of white noise."""
    table, rows = sampler.table, shape.steps * shape.series
    columns = list(dict.fromkeys(column for name in _source_names(sampler) for column in table.columns_of(name)))
    varying = {column for name in table.sources for column in table.columns_of(name)}
    if sample:
        raw = sample.draw_columns(random, shape.units, rows // shape.units)
    else:
        raw = {
            name: random.standard_normal(rows)
            if name in varying
            else random.standard_normal(shape.units)[shape.row_units]
            for name in columns
        }
        noise = dict(zip(table.sources, np.add(*sampler.white_noise(random, groups)).T.reshape(-1, rows), strict=True))
        logged = {term.arguments[0] for term in table.terms if term.function == "log"}
        raw |= {name: np.exp(raw[name]) for name in logged.intersection(columns)}
        for column, name in own_columns(table, table.sources).items():
            raw[column] = raw_values(chain_of(table, name), noise[name], *np.divmod(np.arange(rows), shape.steps))
        raw |= {name: values for name, values in noise.items() if name in columns}
    if sources is not None:
        given = _given_columns(sources, columns, set(columns) - varying, shape)
        raw |= {str(name): values.array for name, values in given.items()}
    return {name: raw[name] for name in columns}
