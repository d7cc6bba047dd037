"""What the likelihood needs to know about sources, although it conditions on them.

A source with missing cells gets an equation of its own, estimated along with the model.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...errors import DataError
from ...syntax import Parameter, Row, Specification
from ...system import Floats, Integers
from ..linear_algebra import triangular_root, zero_filled
from .sample import Sample, spans
from .scaling import location_and_spread
from .structure import independent_columns

# No name in a model text can hold a backtick, so names that start with one are free for our own use.
OWN = "`"
_ROWS_PER_PREDICTOR = 5
_NEARLY_EXACT = 1e-6
_CLEAR_RESPONSE = 9  # a squared t statistic


class SourceModel(NamedTuple):
    specification: Specification
    values: Floats
    names: tuple[str, ...]  # the sources that now have equations
    depth: int
    is_joint: bool  # their disturbances covary with those of the model
    answered: tuple[str, ...] = ()  # modelled variables whose last values are causes in those equations


def unit_means(values: Floats, unit: Integers, units: int) -> Floats:
    """NaN where a unit has no value."""
    seen = ~np.isnan(values)
    means = np.full((units, values.shape[1]), np.nan)
    for j, column in enumerate(np.where(seen, values, 0.0).T):
        counts = np.bincount(unit, seen[:, j], units)
        np.divide(np.bincount(unit, column, units), counts, out=means[:, j], where=counts > 0)
    return means


def _means_of_others(values: Floats, unit: Integers) -> Floats:
    """For each row, the mean of its unit's other rows, shrunk towards zero.

    A mean that held the row's own value would predict observed cells better than it can missing ones.
    """
    both = np.stack([zero_filled(values), ~np.isnan(values)])
    totals = np.add.reduceat(both, np.flatnonzero(np.diff(unit, prepend=-1)), axis=1)
    sums, counts = totals[:, unit] - both
    return np.asarray(sums / (counts + 1))


def moment_rows(specification: Specification) -> list[Row]:
    """Written moments among sources. They are the sample's, and take no part in the likelihood."""
    sources = set(specification.sources)
    return [row for row in specification.covariances if row.left in sources and row.right in sources]


def sample_moments(specification: Specification, design: Sample) -> tuple[dict[str, float], Floats]:
    """The parameters of `moment_rows`, and their covariance under normality."""
    rows = moment_rows(specification)
    if not rows:
        return {}, np.zeros((0, 0))
    slots = [specification.observed.index(name) for name in specification.sources]
    values = design.values[design.rows][:, slots]
    moments, counts = pairwise_products(values - np.nan_to_num(unit_means(values, np.zeros(len(values), np.intp), 1)))
    i, j = np.array([[specification.sources.index(side) for side in (row.left, row.right)] for row in rows]).T
    spread = moments[np.ix_(i, i)] * moments[np.ix_(j, j)] + moments[np.ix_(i, j)] * moments[np.ix_(j, i)]
    estimates = {str(row.value): float(moment) for row, moment in zip(rows, moments[i, j], strict=True)}
    return estimates, spread / np.sqrt(np.outer(counts[i, j], counts[i, j]))


def pairwise_products(values: Floats, other: Floats | None = None) -> tuple[Floats, Floats]:
    """Mean products over the rows where both columns are present, and the number of those rows, at least 1."""
    other = values if other is None else other
    products = values.T @ other
    if not np.isnan(products).any():
        return products / max(len(values), 1), np.full(products.shape, max(len(values), 1.0))
    counts = np.maximum((~np.isnan(values)).T.astype(np.float64) @ ~np.isnan(other), 1.0)
    return zero_filled(values).T @ zero_filled(other) / counts, counts


def covarying_sources(specification: Specification) -> bool:
    sources = set(specification.sources)
    return any((r.left in sources) != (r.right in sources) and not r.is_zero for r in specification.covariances)


def model_sources(specification: Specification, design: Sample, unit: Integers, is_serial: bool) -> SourceModel:
    """`unit` is the unit of each grid row."""
    values, is_joint = design.values, covarying_sources(specification)
    if not specification.sources or (not is_joint and not (design.is_static or is_serial)):
        return SourceModel(specification, values, (), 0, False)
    slot = {name: i for i, name in enumerate(specification.observed)}
    rows = spans(design.begin - design.lead, design.end)
    gappy = tuple(name for name in specification.sources if not design.known[rows, slot[name]].all())
    names = specification.sources if is_joint else gappy
    if not names:
        return SourceModel(specification, values, (), 0, False)
    for name in gappy:
        if not design.known[rows, slot[name]].any():
            raise DataError(
                f"'{name}' has no values in the rows that are used. Fill it in or take it out of the model."
            )

    depth = 0 if design.is_static or not gappy else 2 if np.median(design.end - design.begin) >= 20 else 1
    depth = min(depth, design.lead) if is_joint else depth
    centre, spread = location_and_spread(values)
    means = {f"{OWN}mean {name}": slot[name] for name in names if design.random}
    if means:
        at = list(means.values())
        values = np.hstack([values, _means_of_others(values[:, at] - centre[at], unit)])
        slot |= {name: len(slot) + i for i, name in enumerate(means)}
        centre, spread = location_and_spread(values)

    outcomes = [name for name in specification.modelled if name in slot]
    added: list[Row] = []
    parameters: list[Parameter] = []
    inner = spans(np.minimum(design.begin - design.lead + depth, design.end), design.end)
    for i, name in enumerate(names):
        others = [other for other in specification.sources if other != name]
        candidates = [(name, lag) for lag in range(1, depth + 1)] + [(f"{OWN}mean {name}", 0)] * design.random
        candidates += [] if is_joint else [(other, 0) for other in others if other not in names[i:]]
        candidates += [(other, 1) for other in others if depth]
        if depth and not (is_joint or design.random or design.diffuse or design.initial == "zero"):
            candidates += _feedback(name, candidates, outcomes, values - centre, slot, inner)
        chosen, slopes, level, residual = _regress(name, candidates, values - centre, slot, inner, not design.is_static)
        terms = [Row("path", name, cause, lag, "") for cause, lag in chosen] + [Row("intercept", name, "1", 0, "")]
        terms += [Row("covariance", name, other, 0, "") for other in (names[i:] if is_joint else (name,))]
        size = float(spread[slot[name]] or abs(centre[slot[name]]) or 1.0) ** 2
        if residual < _NEARLY_EXACT * size and not is_joint:  # nothing is left to estimate
            intercept = centre[slot[name]] + level - slopes @ centre[[slot[cause] for cause, _ in chosen]]
            numbers = (*slopes, intercept, _NEARLY_EXACT * size)
            added += [term._replace(value=Fraction(number)) for term, number in zip(terms, numbers, strict=True)]
            continue
        for term in terms:
            added.append(term._replace(value=OWN + term.name, is_implicit=True))
            parameters.append(
                Parameter(OWN + term.name, lower=0.01 * _NEARLY_EXACT * size if term.is_variance else -np.inf)
            )
    extended = replace(
        specification,
        variables=(*specification.variables, *means),
        sources=(*(name for name in specification.sources if name not in names), *means),
        rows=(*specification.rows, *added),
        parameters=(*specification.parameters, *parameters),
    )
    answered = tuple(name for name in outcomes if any(row.kind == "path" and row.right == name for row in added))
    return SourceModel(extended, values, names, depth, is_joint, answered)


def _feedback(
    name: str,
    candidates: list[tuple[str, int]],
    outcomes: list[str],
    values: Floats,
    slot: dict[str, int],
    rows: Integers,
) -> list[tuple[str, int]]:
    """The last values of modelled variables that the source clearly responds to."""
    columns = [values[rows - lag, slot[cause]] for cause, lag in (*candidates, (name, 0))]
    table, found = np.column_stack([np.ones(len(rows)), *columns]), []
    for outcome in outcomes:
        both = np.insert(table, -1, values[rows - 1, slot[outcome]], axis=1)
        both = both[~np.isnan(both).any(axis=1)]
        kept = independent_columns(both)
        if len(both) > _ROWS_PER_PREDICTOR * len(kept) and kept[-2:] == [len(columns), len(columns) + 1]:
            explained, left = triangular_root(both[:, kept])[-2:, -1] ** 2
            found += [(outcome, 1)] * bool(len(both) * explained > _CLEAR_RESPONSE * left)
    return found


def _regress(
    name: str, candidates: list[tuple[str, int]], values: Floats, slot: dict[str, int], rows: Integers, limited: bool
) -> tuple[list[tuple[str, int]], Floats, float, float]:
    """Predictors of a source that are not collinear, and no more than its observed cells can bear. Then the slopes,
    the constant and the residual variance of least squares on them."""
    rows = rows[~np.isnan(values[rows, slot[name]])]
    columns = [values[rows - lag, slot[cause]] for cause, lag in (*candidates, (name, 0))]
    table = np.column_stack([np.ones(len(rows)), *columns])
    complete = table[~np.isnan(table).any(axis=1)]
    table = complete if len(complete) > 2 * table.shape[1] else np.nan_to_num(table)
    kept = independent_columns(table[:, :-1])[: len(rows) // _ROWS_PER_PREDICTOR + 1 if limited else None]
    if not kept:
        return [], np.zeros(0), 0.0, np.inf
    lengths = np.linalg.norm(table[:, kept], axis=0)
    fitted = np.linalg.lstsq(table[:, kept] / lengths, table[:, -1], rcond=None)[0] / lengths
    residual = float(np.mean((table[:, -1] - table[:, kept] @ fitted) ** 2))
    return [candidates[i - 1] for i in kept[1:]], fitted[1:], float(fitted[0]), residual
