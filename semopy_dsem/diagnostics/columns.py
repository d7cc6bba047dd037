"""The observed columns that a model explains and those that it takes as given, and models on the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..data import Series
from ..estimation import LOG_TWO_PI, Fit, Problem, covarying_sources, fitted_point, triangular_root
from ..syntax import ZERO, Row, Specification
from ..system import Floats, Integers

Column: TypeAlias = tuple[str, int]  # a variable and its lag

_CHUNK_CELLS = 200_000
_KINDS = ("path", "covariance", "intercept")


def identity_names(specification: Specification) -> set[str]:
    """Observed variables that are exact functions of other observed ones."""
    latent = set(specification.latent)
    exact = {row.left for row in specification.covariances if row.is_variance and row.is_zero}
    return exact - latent - {row.left for row in specification.paths if row.right in latent and not row.is_zero}


def outcome_names(specification: Specification) -> list[str]:
    """The variables that the likelihood is a density of."""
    excluded = identity_names(specification).union(specification.sources)
    return [name for name in specification.observed if name not in excluded]


def given_columns(specification: Specification) -> list[Column]:
    sources, latent = set(specification.sources), set(specification.latent)
    read = [(row.right, row.lag) for row in specification.paths if row.lag or row.right in sources]
    read += [(name, 0) for name in specification.sources if covarying_sources(specification)]
    return [column for column in dict.fromkeys(read) if column[0] not in latent]


def has_latent_dynamics(specification: Specification) -> bool:
    latent = set(specification.latent)
    return any(row.lag and row.right in latent and not row.is_zero for row in specification.paths)


def read_columns(fit: Fit, columns: Sequence[Column]) -> Floats:
    """On the rows of the fit. NaN where a cell is missing or lies before the start of its segment."""
    return _read(fit.series, np.flatnonzero(fit.rows), columns)


def _read(series: Series, rows: Integers, columns: Sequence[Column]) -> Floats:
    age = rows - series.segment_bounds[np.searchsorted(series.segment_bounds, rows, side="right") - 1]
    youngest, is_unbroken = age.min(), rows[-1] - rows[0] < len(rows)
    table, slot = np.empty((len(rows), len(columns)), order="F"), {name: i for i, name in enumerate(series.columns)}
    for place, (name, lag) in enumerate(columns):
        values = series.values[:, slot[name]]
        if lag > youngest:
            table[:, place] = np.where(age < lag, np.nan, values[np.maximum(rows - lag, 0)])
        else:
            table[:, place] = values[rows[0] - lag : rows[-1] + 1 - lag] if is_unbroken else values[rows - lag]
    return table


def centred_root(series: Series, rows: Integers, columns: Sequence[Column]) -> Floats | None:
    """An upper triangular root of the columns' cross-products about their means. None if a cell is missing."""
    width = len(columns)
    chunks = np.array_split(rows, len(rows) // max(_CHUNK_CELLS // width, 4 * width) + 1)
    origin = _read(series, rows[len(rows) // 2 :][:1], columns)
    products, sums = np.zeros((width, width)), np.zeros(width)
    for chunk in chunks:
        table = _read(series, chunk, columns)
        table -= origin
        products, sums = products + table.T @ table, sums + table.sum(axis=0)
    if np.isnan(sums).any():
        return None
    with suppress(np.linalg.LinAlgError):
        root = np.linalg.cholesky(products - np.outer(sums, sums / len(rows))).T
        if (root.diagonal() ** 2 > 1e-5 * products.diagonal()).all():
            return np.asarray(root, dtype=np.float64)
    root = np.zeros((0, width))  # trending or collinear columns: their cross-products have lost too many digits
    for chunk in chunks:
        root = triangular_root(np.vstack([root, _read(series, chunk, columns) - origin - sums / len(rows)]))
    return root


def regression_loglik(log_determinant: float, size: int, count: int) -> float:
    """The maximum for `size` outcomes on `count` rows, from the log-determinant of the residuals' cross-products."""
    return float(-count / 2 * (size * (1 + LOG_TWO_PI - np.log(count)) + log_determinant))


def in_order(rows: Iterable[Row]) -> tuple[Row, ...]:
    return tuple(sorted(rows, key=lambda row: _KINDS.index(row.kind)))


def padded(specification: Specification, columns: Iterable[Column]) -> Specification:
    """The same model, reading these columns too with coefficient zero, so that it loses the rows they lose."""
    own, effect = set(given_columns(specification)), outcome_names(specification)[0]
    added = [Row("path", effect, *column, ZERO) for column in dict.fromkeys(columns) if column not in own]
    sources = tuple(dict.fromkeys(row.right for row in added if row.right not in specification.position))
    return replace(
        specification,
        variables=specification.variables + sources,
        sources=specification.sources + sources,
        rows=in_order([*specification.rows, *added]),
    )


def problem_of(fit: Fit) -> Problem:
    return Problem(fit.specification, fit.series, fit.options, fit.rows)


def likelihood_ratio(small: Fit, large: Fit) -> float:
    """Twice the gain in what was maximised. If sources have equations, that is the density of their cells too."""
    with np.errstate(all="ignore"):
        if small.nuisance and large.nuisance:
            problems = problem_of(small), problem_of(large)
            own = [set(problem.working.modelled) - set(problem.specification.modelled) for problem in problems]
            if own[0] and own[0] == own[1]:
                return 2 * (fitted_point(large, problems[1]).value - fitted_point(small, problems[0]).value)
    return 2 * (large.loglik - small.loglik)
