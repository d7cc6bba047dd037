"""What a fit says about the sources and the units, beside the equations."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..estimation import Fit, observed_values, pairwise_products, unit_means
from ..syntax import Specification
from ..system import Floats, Integers, System


def places(specification: Specification, names: Iterable[str]) -> Integers:
    return np.array([specification.position[name] for name in names], dtype=np.intp)


def observed_cells(fit: Fit) -> Floats:
    """(grid rows, specification.variables), with NaN for what is not observed."""
    specification = fit.specification
    cells = np.full((len(fit.rows), len(specification.variables)), np.nan)
    cells[:, places(specification, specification.observed)] = observed_values(specification, fit.series)
    return cells


def grid_units(fit: Fit) -> Integers:
    return np.repeat(fit.series.segment_unit, np.diff(fit.series.segment_bounds))


def source_moments(fit: Fit, *, within_units: bool = False) -> tuple[Floats, Floats]:
    """The mean of the sources for each unit, and their covariance about it, over the rows of the fit.

    The units share one mean unless `within_units` is set and the fit has random intercepts.
    """
    series, units = fit.series, int(fit.series.segment_unit[-1]) + 1
    if not fit.specification.sources:
        return np.zeros((units, 0)), np.zeros((0, 0))
    values = series.values[:, [series.columns.index(name) for name in fit.specification.sources]][fit.rows]
    owners = grid_units(fit)[fit.rows]
    means = np.tile(np.nan_to_num(unit_means(values, np.zeros_like(owners), 1)), (units, 1))
    if within_units and fit.unit_effects:
        own = unit_means(values, owners, units)
        means = np.where(np.isnan(own), means, own)
    return means, pairwise_products(values - means[owners])[0]


def with_source_moments(fit: Fit, *, within_units: bool) -> tuple[System, Floats]:
    """The fitted system, in which the sources are white noise with their sample moments, and their mean by unit."""
    system, sources = fit.system, places(fit.specification, fit.specification.sources)
    means, system.omega[np.ix_(sources, sources)] = source_moments(fit, within_units=within_units)
    system.intercepts[sources] = means.mean(axis=0)
    return system, means


def identities(specification: Specification, system: System, varying: Iterable[str]) -> Integers:
    """The observed variables that have neither a disturbance nor a unit effect of their own."""
    excluded = {*specification.sources, *varying}
    candidates = places(specification, (name for name in specification.observed if name not in excluded))
    return np.asarray(candidates[system.omega.diagonal()[candidates] == 0])


def unit_shifts(specification: Specification, system: System, varying: tuple[str, ...]) -> tuple[Floats, Floats]:
    """What the unit effect of each variable in `varying` adds to all levels, and to all intercepts.

    An identity takes the effects of its terms, so that it still holds.
    """
    total = np.eye(len(system.omega)) - system.paths.sum(axis=0)
    levels, exact = np.eye(len(total))[places(specification, varying)], identities(specification, system, varying)
    if len(exact) and varying:
        levels[:, exact] = np.linalg.lstsq(total[np.ix_(exact, exact)], -total[exact] @ levels.T, rcond=1e-10)[0].T
    intercepts = levels @ total.T
    intercepts[:, exact] = 0.0
    return levels, intercepts
