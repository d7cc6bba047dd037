"""Frames drawn from the estimates of a fit: a replica of its data, or a new study."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...errors import OptionError
from ...estimation import Fit
from ...options import require_flag, require_whole_number
from ...syntax import names_in
from ...system import Floats, Integers
from ..covariances import column_means, sample_moments
from ..identification import is_left_open_by_data, require_determined
from ..moments import columns_of, given_sources, unit_averages
from ..regimes import each_group, regime_rows, row_groups, unit_groups
from ..terms import with_raw_columns
from .population import Groups, Population
from .replicas import Replicas, filled_cells, source_covariances
from .sources import Sample
from .study import Seed, draw_study, random_generator, study_frame


def simulate_fit(
    fit: Fit, steps: int | None, *, seed: Seed, latent: bool, groups: Groups, **design: Any
) -> pd.DataFrame:
    """The keywords are all those of `Result.simulate`."""
    require_flag("latent", latent)
    if (latent and fit.written.latent) or (steps is not None and is_left_open_by_data(fit)):
        require_determined("These data would", fit.unidentified)
    column: Hashable = fit.options.group if isinstance(fit.options.group, str) else "group"
    if steps is None:
        sized = (design[name] is not None for name in ("units", "days", "sources"))
        if groups is not None or any(sized) or design["missing_rate"] or design["dropout"]:
            raise OptionError("Without steps=, the units, sources and gaps are those of the data. Pass steps= too.")
        return _replica(fit, random_generator(seed), latent, column)
    require_whole_number("steps", steps, 1)
    if isinstance(groups, dict) and sorted(map(str, groups)) == sorted(fit.table.groups):
        sizes = {str(label): size for label, size in groups.items()}
        groups = {label: sizes[label] for label in fit.table.groups}
    elif groups is not None:
        raise OptionError(f"groups= takes a dict with a size for each of the fit's groups: {list(fit.table.groups)}.")
    truth = _population(fit, steps, has_given_sources=design["sources"] is not None or bool(fit.table.terms))
    known = (*truth.table.sources, *(truth.table.between.sources if truth.table.between else ()))
    begins = np.flatnonzero(fit.rows & ((fit.series.row_place == 0) | ~np.roll(fit.rows, 1)))
    sample = Sample(
        source_covariances(fit, truth.table.sources),
        partial(_draw_units, fit, list(dict.fromkeys(known))),
        partial(_draw_columns, fit),
        filled_cells(fit)[0][begins].mean(axis=0),
    )
    return draw_study(truth, steps, seed=seed, latent=latent, groups=groups, group=column, sample=sample, **design)


def _replica(fit: Fit, random: np.random.Generator, latent: bool, column: Hashable) -> pd.DataFrame:
    series, replicas = fit.series, Replicas(fit)
    cells, effects = replicas.draw(1, random)
    frame = study_frame(replicas.sampler, cells[0], effects[0], series.row_unit, series.grid_index.copy(), latent)
    for name in set(frame.columns).intersection(series.columns).difference(fit.table.variables):
        frame[name] += 0 * series.values[:, series.columns.index(name)]  # the gaps of person-level columns
    if series.recipe:
        outcomes = {column for name in replicas.sampler.table.modelled for column in fit.written.columns_of(name)}
        known = {name: values for name, values in _raw_columns(fit).items() if name not in outcomes}
        frame = with_raw_columns(fit.table, frame, known, series.row_segment, series.row_place, series.recipe.inputs)
    if fit.table.groups:
        frame.insert(0, column, np.array(fit.table.groups, dtype=object)[row_groups(fit)])
    return frame


def _population(fit: Fit, steps: int, has_given_sources: bool) -> Population:
    table = given_sources(fit) if has_given_sources else fit.table
    if steps <= table.last_wave or table.last_wave <= table.start_waves:
        return Population(table, fit.theta)
    if fit.options.by_wave:
        raise OptionError(f"The estimates differ by wave, and end at wave {table.last_wave}. Ask for no more steps.")
    # A short panel's sources have equations for its waves alone. Later ones follow an autoregression.
    longer = fit.with_source_means
    table = given_sources(longer) if has_given_sources else longer.table
    if table.source_form == "unrestricted" and not has_given_sources:
        raise OptionError(
            f"The sources' equations end at wave {table.last_wave}. Pass sources=, or ask for fewer steps."
        )
    own = {name for row in fit.written.rows if row.kind != "intercept" for name in names_in(row.value)}
    values = longer.named(longer.theta) | {name: value for name, value in fit.named(fit.theta).items() if name in own}
    return Population(table, np.array(list(values.values())))


def _raw_columns(fit: Fit) -> dict[str, Any]:
    """On the grid. Those that C() reads are categorical."""
    recipe = fit.series.recipe
    columns: dict[str, Any] = {}
    for name, values in recipe.inputs.items() if recipe else ():
        if recipe and name in recipe.categories:
            codes = np.nan_to_num(values, nan=-1).astype(np.intp)
            columns[name[len("C(") : -1]] = pd.Categorical.from_codes(codes, pd.Index(recipe.categories[name]))
        else:
            columns.setdefault(name, values)
    return columns


def _draw_columns(fit: Fit, random: np.random.Generator, units: int, length: int) -> dict[str, Any]:
    """For each new unit, the complete rows of a real one, repeated as far as needed."""
    real = pd.DataFrame(_raw_columns(fit), pd.RangeIndex(len(fit.rows))).dropna()
    if not len(real.index):
        raise OptionError("No row of the data has every column that the terms need. Pass sources=.")
    _, firsts, counts = np.unique(fit.series.row_unit[real.index], return_index=True, return_counts=True)
    picked = random.integers(len(firsts), size=(units, 1))
    rows = (firsts[picked] + np.arange(length) % counts[picked]).ravel()
    return {str(name): values.array[rows] for name, values in real.items()}


def _draw_units(fit: Fit, names: list[str], random: np.random.Generator, groups: Integers) -> dict[str, Floats]:
    """The means of these sources in real units of the same groups, less the part of them that is chance."""
    if not names and not fit.has_unit_means:
        return {}
    drawn, (averages, counts) = np.zeros((len(groups), len(names))), unit_averages(fit, names)
    values = columns_of(fit, names)
    for group, view in enumerate(each_group(fit)):
        members, real = groups == group, np.flatnonzero(unit_groups(fit) == group)
        if not fit.has_unit_means:
            drawn[members] = column_means(values[regime_rows(view)])
            continue
        mean, covariance = sample_moments(averages[real])
        within = sample_moments((values - averages[fit.series.row_unit])[regime_rows(view)])[1].diagonal()
        chance = within * (1 / np.maximum(counts[real] - 1, 1)).mean(axis=0)
        reliability = (1 - chance / np.maximum(covariance.diagonal(), 1e-300)).clip(0)
        picked = np.nan_to_num(averages[random.choice(real, members.sum())] - mean)
        drawn[members] = mean + np.sqrt(reliability) * picked
    return dict(zip(names, drawn.T, strict=True))
