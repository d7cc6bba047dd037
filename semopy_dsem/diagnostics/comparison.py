"""Several fits of the same cells, side by side."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..data import Series
from ..errors import DataError, DsemError, OptionError
from ..estimation import Fit, covarying_sources
from ..phrases import listed
from ..system import Floats
from .columns import at_present, given_columns, padded, read_columns
from .fit_indices import aic, bic
from .likelihood_ratio import is_nested, nested_test

_SAME_FRAME = "Fit all of them to one frame, with the same time=, unit= and day=."


def compare_fits(named: Mapping[str, Fit], refit: bool) -> pd.DataFrame:
    names, given = list(named), list(named.values())
    outcomes = [set(fit.outcomes) for fit in given]
    if odd := set.union(*outcomes) - set.intersection(*outcomes):
        raise OptionError(
            f"Only some of these models explain {listed(sorted(odd), quote='`')}, so their likelihoods are of "
            "different data. Give such a variable an equation in every model; "
            "`FORCE(endo) x` makes x white noise."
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

    nobs, rows = max(fit.nobs for fit in fits), []
    for fit in fits:
        loglik, count = fit.loglik, fit.free_parameters
        smaller = sorted((i for i, one in enumerate(fits) if one.free_parameters < count), key=lambda i: _size(fits[i]))
        inner = next((i for i in reversed(smaller) if is_nested(fits[i], fit)), None)
        tested: tuple[object, ...] = ("", math.nan, math.nan, math.nan, "No other model is known to be nested in it.")
        if inner is not None:
            test = nested_test(fits[inner], fit)
            tested = (names[inner], test.statistic, test.df, test.pvalue, test.note)
        rows.append((loglik, count, nobs, aic(loglik, count), bic(loglik, count, nobs), fits is not given, *tested))
    columns = ["loglik", "parameters", "nobs", "aic", "bic", "refitted", "against", "chi2", "df", "pvalue", "note"]
    return pd.DataFrame(rows, pd.Index(names, name="model"), columns)


def _size(fit: Fit) -> tuple[int, float]:
    return fit.free_parameters, fit.loglik


def _explained(fit: Fit, names: Sequence[str]) -> Floats:
    """The columns `names`, on the rows in which an outcome is observed."""
    outcomes = read_columns(fit, at_present(fit.outcomes))
    return np.asarray(read_columns(fit, at_present(names))[~np.isnan(outcomes).all(axis=1)])


def _have_same_cells(fits: Sequence[Fit]) -> bool:
    for i, fit in enumerate(fits):
        for other in fits[:i]:
            shared = [name for name in fit.specification.observed if name in other.specification.observed]
            if not np.array_equal(_explained(fit, shared), _explained(other, shared), equal_nan=True):
                return False
    return True


def _are_comparable(fits: Sequence[Fit]) -> bool:
    """Missing cells among what is conditioned on have a law of their own, which must then be the same for all."""
    reads = {frozenset(given_columns(fit.specification)) for fit in fits}
    has_gaps = any(fit.options.missing == "ml" and np.isnan(fit.series.values).any() for fit in fits)
    starts = {(fit.initial, fit.counts.segments) for fit in fits if fit.initial != "none"}
    groupings = {fit.counts.units for fit in fits if fit.has_unit_means}
    return max(len(starts), len(groupings)) < 2 and (len(reads) == 1 or not has_gaps) and _have_same_cells(fits)


def _on_common_rows(fits: Sequence[Fit]) -> list[Fit]:
    series = _merged_series(fits)
    starts = {fit.initial for fit in fits} - {"none"}
    if len(starts) > 1 and "zero" in starts:
        raise OptionError("Only some of these fits have initial='zero'. Fit all of them with the same initial=.")
    columns = [column for fit in fits for column in given_columns(fit.specification)]
    refits = []
    for fit in fits:
        longer = padded(fit, columns)
        if covarying_sources(longer) and longer.sources != fit.specification.sources:
            raise OptionError("A model whose sources covary with modelled variables needs those of the others too.")
        options = replace(
            fit.options,
            initial="stationary" if len(starts) > 1 else next(iter(starts), None),
            missing="drop" if any(one.options.missing == "drop" for one in fits) else "ml",
            intercepts="random" if fit.has_unit_means else "pooled",
            se="observed",
            allow_unidentified=True,
        )
        try:
            refits.append(fit.refit(longer, series=series, options=options, start=fit.theta))
        except DsemError as error:
            where = f"on the common rows, with initial={options.initial!r}"
            raise type(error)(f"Model {len(refits) + 1} cannot be refitted {where}. {error}") from None
    if not _have_same_cells(refits):
        raise DataError("These models cannot be put on the same rows. Fit them to a frame without missing cells.")
    return refits


def _merged_series(fits: Sequence[Fit]) -> Series:
    """Every model's columns, on the grid of one that reads the times."""
    base = max(fits, key=lambda fit: (fit.specification.max_lag > 0, fit.has_unit_means)).series
    cells: dict[str, Floats] = {}
    for fit in fits:
        series = fit.series
        if not series.frame_index.equals(base.frame_index):
            raise DataError(f"These models were fitted to different rows of data. {_SAME_FRAME}")
        is_same_grid = np.array_equal(series.frame_rows, base.frame_rows)
        is_same_grid = is_same_grid and np.array_equal(series.segment_bounds, base.segment_bounds)
        if (fit.specification.max_lag and not is_same_grid) or (fit.has_unit_means and _units(series) != _units(base)):
            raise DataError(f"These fits order or group the rows differently. {_SAME_FRAME}")
        for name, values in zip(series.columns, series.label(series.values, series.columns).to_numpy().T, strict=True):
            if not np.array_equal(cells.setdefault(name, values), values, equal_nan=True):
                raise DataError(f"These models were fitted to different values of '{name}'. {_SAME_FRAME}")
    values, placed = np.full((len(base.values), len(cells)), np.nan, order="F"), base.frame_rows >= 0
    values[base.frame_rows[placed]] = np.column_stack(list(cells.values()))[placed]
    values.flags.writeable = False
    return replace(base, columns=tuple(cells), values=values)


def _units(series: Series) -> list[int]:
    return list(series.row_unit[series.frame_rows])
