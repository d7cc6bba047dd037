"""Several fits of the same cells, side by side: information criteria and likelihood ratio tests.

Likelihoods can be compared only if they are densities of the same cells. Fits that differ in their rows, their start
or the sources that have equations are fitted again, each reading the others' columns with coefficient zero.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import get_args

import numpy as np
import pandas as pd

from ..data import Series, lagged_columns
from ..dynamics import columns_of
from ..errors import DataError, DsemError, OptionError
from ..estimation import Fit, covarying_sources
from ..phrases import listed
from ..syntax import ZERO, Cell, Level, Row, SourceForm, Specification, add
from ..system import Floats, Integers
from .columns import all_outcomes, at_present, given_columns, padded
from .information_criteria import aic, bic, sample_size
from .likelihood_ratio import RatioTest, nested_test
from .nesting import is_nested

_SAME_FRAME = "Fit all of them to one frame, with the same time=, unit= and day=."
_COLUMNS = ("loglik", "parameters", "nobs", "aic", "bic", "refitted", "against", "chi2", "df", "pvalue", "note")


def compare_fits(named: Mapping[str, Fit], refit: bool) -> pd.DataFrame:
    names, given = list(named), list(named.values())
    outcomes = {name for fit in given for name in all_outcomes(fit)}
    explained = [set(all_outcomes(fit)) if fit.table.is_single_regime else _with_equations(fit) for fit in given]
    if odd := listed(sorted(outcomes - outcomes.intersection(*explained)), quote="`"):
        raise OptionError(
            f"Only some of these models explain {odd}, so their likelihoods are of different data. "
            "Give such a variable an equation in every model; `FORCE(endo) x` makes x white noise."
        )
    fits = given
    if not _are_comparable(given):
        if not refit:
            counts = ", ".join(f"{fit.nobs:,}" for fit in given)
            raise DataError(f"These fits differ in their rows ({counts}), their data or their start. Pass refit=True.")
        fits = _on_common_rows(given)
    if len({frozenset(fit.diffuse) for fit in fits}) > 1:
        raise OptionError(
            "These models differ in which variables have a unit root and so a diffuse start, and their likelihoods "
            "cannot be compared. Compare their forecasts."
        )

    forms = {fit.table.source_form for fit in fits if fit.has_unit_means and fit.modelled_sources}
    if len(forms) > 1:  # the test would be of the sources' equations too
        simplest = max(forms, key=get_args(SourceForm).index)
        fits = [fit.with_source_form(simplest) for fit in fits]
    sizes = [(fit.free_parameters, fit.loglik) for fit in fits]
    if _are_joint(fits):  # all take out the same part for the sources
        count, loglik = fits[0].joint_parameters - sizes[0][0], fits[0].joint_loglik - sizes[0][1]
        sizes = [(fit.joint_parameters - count, fit.joint_loglik - loglik) for fit in fits]
    largest_first = sorted(range(len(fits)), key=sizes.__getitem__)[::-1]
    nobs, cases, rows, scales = max(fit.nobs for fit in fits), max(map(sample_size, fits)), [], []
    for fit, (count, loglik) in zip(fits, sizes, strict=True):
        inner = next((i for i in largest_first if sizes[i][0] < count and is_nested(fits[i], fit)), None)
        against, test = "", RatioTest(note="No other model is known to be nested in it.")
        if inner is not None:
            against, test = names[inner], nested_test(fits[inner], fit)
        criteria = aic(loglik, count), bic(loglik, count, cases)
        rows.append((loglik, count, nobs, *criteria, fits is not given, against, *test[:4]))
        scales.append(test.scale)
    table = pd.DataFrame(rows, pd.Index(names, name="model"), list(_COLUMNS))
    if any(fit.se not in ("observed", "expected") for fit in fits):
        table.insert(_COLUMNS.index("pvalue"), "scale", scales)
    return table


def _are_joint(fits: Sequence[Fit]) -> bool:
    """With levels, groups or waves, the likelihood is also a density of the sources that have equations."""
    return not all(fit.table.is_single_regime for fit in fits)


def _are_equal(one: Floats, other: Floats) -> bool:
    """With their gaps in the same places."""
    return one.shape == other.shape and bool(((one == other) | (np.isnan(one) & np.isnan(other))).all())


def _have_same_cells(fits: Sequence[Fit]) -> bool:
    """In the columns that they share, on the rows in which an outcome is observed."""
    if _are_joint(fits) and len({_with_equations(fit) for fit in fits}) > 1:
        return False
    rows = [np.flatnonzero(fit.rows & ~np.isnan(columns_of(fit, fit.outcomes)).all(axis=1)) for fit in fits]
    for (fit, own), (other, its) in combinations(zip(fits, rows, strict=True), 2):
        if fit.series.values is other.series.values and np.array_equal(own, its):
            continue
        shared = at_present(name for name in fit.written.all_observed if name in other.written.all_observed)
        if len(own) != len(its):
            return False
        if not _are_equal(lagged_columns(fit.series, own, shared), lagged_columns(other.series, its, shared)):
            return False
    return True


def _with_equations(fit: Fit) -> frozenset[str]:
    """The observed variables that `joint_loglik` is a density of."""
    given = {*fit.table.sources, *(fit.table.between or Level()).sources}
    return frozenset(fit.written.all_observed).difference(given, fit.written.identities)


def _traits(fit: Fit) -> list[str]:
    """The person-level columns among the sources of level 2."""
    return [name for name in (fit.written.between or Level()).sources if name not in fit.written.variables]


def _are_comparable(fits: Sequence[Fit]) -> bool:
    """Missing cells among what is conditioned on have equations of their own, which must then be the same for all."""
    if len({fit.counts.units for fit in fits if fit.has_unit_means}) > 1 or not _have_same_cells(fits):
        return False
    if _are_joint(fits):  # the start and the sources' equations follow the columns, and would be tested too
        return len({(frozenset(fit.written.all_observed), fit.written.max_lag) for fit in fits}) == 1
    reads = {frozenset(given_columns(fit.written)) for fit in fits}
    has_gaps = any(fit.options.missing == "ml" and np.isnan(fit.series.values).any() for fit in fits)
    starts = {(fit.initial, fit.counts.segments) for fit in fits if fit.initial != "none"}
    return len(starts) < 2 and (len(reads) == 1 or not has_gaps)


def _on_common_rows(fits: Sequence[Fit]) -> list[Fit]:
    series, starts = _merged_series(fits), {fit.initial for fit in fits} - {"none"}
    if len(starts) > 1 and "zero" in starts:
        raise OptionError("Only some of these fits have initial='zero'. Fit all of them with the same initial=.")
    columns = [column for fit in fits for column in given_columns(fit.written)]
    if _are_joint(fits):  # rows are not lost to the lags of latent variables, but the start grows with them
        columns += [(fits[0].outcomes[0], lag) for lag in {max(fit.written.max_lag for fit in fits)} - {0}]
    traits = list(dict.fromkeys(name for fit in fits for name in _traits(fit)))
    missing = "drop" if any(fit.options.missing == "drop" for fit in fits) else "ml"
    refits: dict[int, Fit] = {}
    for number in sorted(range(len(fits)), key=lambda i: not fits[i].has_unit_means):
        fit = fits[number]
        longer = padded(fit, columns, traits)
        if covarying_sources(longer) and longer.sources != fit.written.sources:
            raise OptionError("A model whose sources covary with modelled variables needs those of the others too.")
        initial = "stationary" if len(starts) > 1 else next(iter(starts), None)
        if _are_joint(fits) and len(starts) > 1:
            initial = "conditional" if fit.initial == "none" else fit.initial
        options = replace(fit.options, initial=initial, missing=missing, allow_unidentified=True)
        random = next((one for one in refits.values() if one.has_unit_means), None)
        if random is not None and not fit.has_unit_means and longer.between is None:
            longer = _pooled_as_joint(longer, random)
        try:
            refits[number] = fit.refit(longer, series=_with_groups(series, fit), options=options, start=fit.theta)
        except DsemError as error:
            where = f"on the common rows, with initial={options.initial!r}"
            raise type(error)(f"Model {number + 1} cannot be refitted {where}. {error}") from None
    if not _have_same_cells(list(refits.values())):
        raise DataError(
            "These models cannot be put on the same cells. Fit them to a frame without missing cells, with the same "
            "initial=, and with `level:` blocks in all of them or in none."
        )
    return [refits[number] for number in range(len(fits))]


def _pooled_as_joint(pooled: Specification, random: Fit) -> Specification:
    """The pooled model, with the equations that the other gives to its first rows and its sources.

    Its outcomes' unit means are all zero. A source that has one acts through both of its parts alike.
    """
    with_means = tuple(name for name in pooled.sources if name in (random.table.between or Level()).variables)
    crossing: dict[tuple[str, str, str | None], Row] = {}
    for row in pooled.paths:
        if row.right in with_means and not row.is_zero:
            earlier = crossing.get(key := (row.left, row.right, row.group))
            value = row.value if earlier is None else add(earlier.value, row.value)
            crossing[key] = row._replace(lag=0, value=value, label=None, is_cross_level=True, is_implicit=True)
    means = [
        Row(*cell, ZERO, is_written=False, level=2, group=group)
        for name, group in product(random.outcomes, pooled.groups or (None,))
        for cell in (Cell.covariance(name, name), Cell("intercept", name, "1"))
    ]
    between = Level((*random.outcomes, *with_means), (), with_means)
    return replace(pooled, rows=(*pooled.rows, *crossing.values(), *means), between=between, has_level_blocks=True)


def _merged_series(fits: Sequence[Fit]) -> Series:
    """Every model's columns, on the grid of one that reads the times."""
    base = max(fits, key=lambda fit: (fit.written.max_lag > 0, fit.has_unit_means)).series
    cells: dict[str, Floats] = {}
    for fit in fits:
        series = fit.series
        if not series.frame_index.equals(base.frame_index):
            raise DataError(f"These models were fitted to different rows of data. {_SAME_FRAME}")
        is_same_grid = np.array_equal(series.frame_rows, base.frame_rows)
        is_same_grid = is_same_grid and np.array_equal(series.segment_bounds, base.segment_bounds)
        has_same_units = np.array_equal(series.row_unit[series.frame_rows], base.row_unit[base.frame_rows])
        if (fit.written.max_lag and not is_same_grid) or (fit.has_unit_means and not has_same_units):
            raise DataError(f"These fits order or group the rows differently. {_SAME_FRAME}")
        placed = series.values
        if not is_same_grid:
            placed = _on_grid(base, series.label(placed, series.columns).to_numpy())
        for name, values in zip(series.columns, placed.T, strict=True):
            if cells.setdefault(name, values) is not values and not _are_equal(cells[name], values):
                raise DataError(f"These models were fitted to different values of '{name}'. {_SAME_FRAME}")
    values = np.array(list(cells.values())).T
    values.flags.writeable = False
    return replace(base, columns=tuple(cells), values=values)


def _on_grid(series: Series, by_frame_row: Floats | Integers) -> Floats:
    values, placed = np.full((len(series.values), by_frame_row.shape[1]), math.nan), series.frame_rows >= 0
    values[series.frame_rows[placed]] = by_frame_row[placed]
    return values


def _with_groups(series: Series, fit: Fit) -> Series:
    own = fit.series
    if own.row_group is None:
        return replace(series, groups=(), row_group=None)
    groups = pd.DataFrame(_on_grid(series, own.row_group[own.frame_rows, None])).ffill().bfill()[0]
    return replace(series, groups=own.groups, row_group=groups.to_numpy(np.intp))
