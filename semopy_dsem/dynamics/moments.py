"""Means and covariances that a fit implies beside its equations: of the sources, and at each level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..estimation import Fit
from ..syntax import Specification
from ..system import Flags, Floats, Integers, Layout, System, reduced_form
from .terms import with_term_identities
from .wiring import places


def observed_cells(fit: Fit) -> Floats:
    """(grid rows, written.variables), with NaN for what is not observed."""
    written, series = fit.written, fit.series
    cells = np.full((len(fit.rows), len(written.variables)), np.nan)
    cells[:, places(written, written.observed)] = series.values[:, list(map(series.columns.index, written.observed))]
    return cells


def given_sources(fit: Fit) -> Specification:
    """The table in which the sources are given, whether or not they have equations."""
    table = replace(fit.table, sources=tuple(name for name in fit.written.sources if name in fit.table.position))
    return table if fit.has_unit_means else with_term_identities(table)


def lasting_wave(fit: Fit) -> int:
    """The wave whose equations stand for the model where no wave is named."""
    return max(fit.table.last_wave, fit.table.start_waves + 1)


def row_groups(fit: Fit) -> Integers:
    """Each grid row's place in `table.groups`, or 0."""
    series = fit.series
    if series.row_group is None:
        return np.zeros(len(fit.rows), dtype=np.intp)
    if not set(series.groups).issubset(fit.table.groups):  # the text's own labels, which go by position
        return series.row_group
    return np.array(list(map(fit.table.groups.index, series.groups)), dtype=np.intp)[series.row_group]


def group_of(fit: Fit) -> int:
    """The place of the group that the fit is seen in."""
    return 0 if fit.seen_in.group is None else fit.table.groups.index(fit.seen_in.group)


def unit_groups(fit: Fit) -> Integers:
    series = fit.series
    return row_groups(fit)[series.segment_bounds[series.last_segments + 1] - 1]


def regime_rows(fit: Fit) -> Flags:
    """The contributing rows of the group and the wave that the fit is seen in."""
    rows = fit.rows & (row_groups(fit) == group_of(fit)) if fit.table.groups else fit.rows
    return rows if fit.seen_in.wave is None else rows & (fit.series.row_place == fit.seen_in.wave - 1)


def unit_averages(fit: Fit, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Each unit's mean of these columns, NaN where it has no value, and how many values it has."""
    series = fit.series
    values = series.values[:, list(map(series.columns.index, names))]
    firsts = np.flatnonzero(np.diff(series.row_unit, prepend=-1))
    counts = np.add.reduceat(~np.isnan(values), firsts, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.nan_to_num(values), firsts) / counts, counts


def sample_moments(values: Floats) -> tuple[Floats, Floats]:
    """The means of columns with gaps, and their covariances over the rows that have both."""
    is_seen = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(is_seen.sum(axis=0), 1)
    centred, seen = np.where(is_seen, values - means, 0.0), is_seen.astype(np.float64)
    return means, centred.T @ centred / np.maximum(seen.T @ seen, 1)


def traits(fit: Fit) -> tuple[str, ...]:
    """The level 1 sources of a panel that are constant within each unit."""
    sources, series = fit.written.sources, fit.series
    if series.units is None or not sources or len(series.units) == len(series.values):
        return ()
    values = series.values[:, list(map(series.columns.index, sources))]
    firsts = np.flatnonzero(np.diff(series.row_unit, prepend=-1))
    varies = (np.fmax.reduceat(values, firsts) > np.fmin.reduceat(values, firsts)).sum(axis=0)
    return tuple(name for name, flag in zip(sources, varies, strict=True) if not flag)


def within_covariance(fit: Fit, sources: Sequence[str]) -> Floats:
    """Of these sources in the regime that the fit is seen in, and within units if they have means of their own."""
    if not sources:
        return np.zeros((0, 0))
    if not fit.has_unit_means:
        return sample_moments(fit.series.values[:, list(map(fit.series.columns.index, sources))][regime_rows(fit)])[1]
    moments = fit.level_moments(fit.seen_in.group, fit.seen_in.wave)
    at = list(map(moments.variables.index, sources))
    return moments.within[np.ix_(at, at)]


def source_moments(fit: Fit) -> tuple[Floats, Floats]:
    """The mean and covariance of the regime's sources, within its level. A trait varies between units only."""
    specification, (level, group, wave) = fit.specification, fit.seen_in
    sources = specification.sources
    if not sources:
        return np.zeros(0), np.zeros((0, 0))
    if level == 2:
        names, (mean, covariance) = between_variables(fit), BetweenModel(fit).moments(fit.theta)
        at = list(map(names.index, sources))
        return mean[at], covariance[np.ix_(at, at)]
    if not fit.has_unit_means:
        values = fit.series.values[:, list(map(fit.series.columns.index, sources))]
        return sample_moments(values[regime_rows(fit)])
    moments = fit.level_moments(group, wave)
    at, is_trait = list(map(moments.variables.index, sources)), np.isin(sources, traits(fit))
    within, between = moments.within[np.ix_(at, at)], moments.between[np.ix_(at, at)]
    return moments.mean[at], np.where(np.outer(is_trait, is_trait), between, within)


def with_source_moments(fit: Fit) -> System:
    """The regime's system, in which the sources are white noise."""
    system, sources = fit.system, places(fit.specification, fit.specification.sources)
    system.intercepts[sources], system.omega[np.ix_(sources, sources)] = source_moments(fit)
    return system


def between_variables(fit: Fit) -> tuple[str, ...]:
    return () if fit.table.between is None else fit.table.between.variables


class BetweenModel:
    """All of level 2 in the group that the fit is seen in, with its implicit rows and the traits' sample moments."""

    def __init__(self, fit: Fit) -> None:
        level = fit.table.regime(2, fit.table.groups[group_of(fit)] if fit.table.groups else None)
        self.layout, self._sources = Layout(level), places(level, level.sources)
        self._given = sample_moments(unit_averages(fit, level.sources)[0][unit_groups(fit) == group_of(fit)])

    def moments(self, theta: Floats) -> tuple[Floats, Floats]:
        """The mean and the covariance of the level 2 variables."""
        system = self.layout.system(self.layout.row_values(theta))
        system.intercepts[self._sources], system.omega[np.ix_(self._sources, self._sources)] = self._given
        solved = reduced_form(system)
        return solved.intercepts, solved.omega
