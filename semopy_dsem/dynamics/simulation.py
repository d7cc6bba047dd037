"""New studies drawn from a population: units, days, groups, missed prompts and dropout."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data import Header, numeric_columns
from ..errors import DataError, LimitError, OptionError
from ..options import require_flag, require_whole_number
from ..syntax import Specification, random_intercept
from ..system import Flags, Floats, Integers
from .population import Between, Groups, Population, population
from .process import Past, drawable_root
from .quantities import CELLS
from .sampler import Sampler, with_identities
from .wiring import places


def random_generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    if not isinstance(seed, np.random.Generator | None):
        require_whole_number("seed", seed, 0)
    return np.random.default_rng(seed)


class Sample(NamedTuple):
    """What the data of a fit add to its population."""

    source_covariances: Mapping[int, Floats]  # within units, by group
    draw_units: Callable[[np.random.Generator, Integers], pd.DataFrame]  # the means of the sources, for these groups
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
    membership, given = shape.groups(groups), _given_sources(sampler, sources, shape)
    with np.errstate(all="ignore"):
        cells, effects = _draw(sampler, truth, sample, shape, membership, given, random)
    if not np.isfinite(cells).all():
        raise LimitError("The dynamics are explosive, and outgrow the largest number. Ask for fewer steps.")

    index = shape.index(sources)
    frame = study_frame(sampler, cells.swapaxes(0, 1).reshape(len(index), -1), effects, shape.row_units, index, latent)
    if missing_rate or dropout:
        varies = (np.ptp(cells.reshape(shape.steps, shape.units, shape.days, -1), axis=(0, 2)) > 0).any(axis=0)
        prompted = [name for name in table.observed if varies[table.position[name]] or len(index) == shape.units]
        frame.loc[shape.missed(random, missing_rate, dropout), prompted] = np.nan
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


def _given_sources(sampler: Sampler, sources: object, shape: _Shape) -> dict[str, Floats]:
    """(steps, series) for each source that has a column, taken by position."""
    if sources is None:
        return {}
    table = sampler.table
    personal = [name for name in sampler.between.variables if name not in table.position]
    caused = {row.left for row in table.paths if not row.is_implicit}.union(sampler.between.latent)
    offered = [*table.sources, *(name for name in personal if name not in caused)]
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
    names = list(frame.columns) if len(frame.columns) and frame.columns.isin(offered).all() else offered
    values, rows = numeric_columns(frame, Header(list(frame.columns)), names), shape.steps * shape.series
    if len(gaps := np.argwhere(np.isnan(values))):
        raise DataError(f"sources= has no value of '{names[gaps[0, 1]]}' in row {gaps[0, 0] + 1}. Fill it in.")
    if len(values) == shape.units and set(names).issubset(personal):
        values = values[shape.row_units]
    if len(values) not in (shape.steps, shape.steps * shape.days, rows):
        each = f", or {rows} with one unit or day after another" if shape.series > 1 else ""
        raise DataError(f"sources= has {len(values)} rows. Give {shape.steps}{each}.")
    columns = np.resize(values, (shape.series, shape.steps, len(names))).T
    for name, column in zip(names, columns, strict=True):
        if name in personal and np.ptp(column.T.reshape(shape.units, -1), axis=1).any():
            raise DataError(f"'{name}' is a level 2 variable, so sources= must hold it constant within each unit.")
    return dict(zip(names, columns, strict=True))
