"""The observed columns that a model explains and those that it takes as given, and models on the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..data import Column, lagged_columns
from ..estimation import LOG_TWO_PI, Fit, covarying_sources
from ..syntax import ZERO, Parameter, Row, Specification
from ..system import Floats

_KINDS = ("path", "covariance", "intercept")


def identity_names(specification: Specification) -> set[str]:
    """Observed variables that are exact functions of other observed ones."""
    latent = set(specification.latent)
    measures = {row.left for row in specification.paths if row.right in latent and not row.is_zero}
    return without_disturbance(specification) - latent - measures


def without_disturbance(specification: Specification) -> set[str]:
    return {row.left for row in specification.covariances if row.is_variance and row.is_zero and row.level == 1}


def given_columns(specification: Specification) -> list[Column]:
    """The sources and the lags of observed variables that the equations read."""
    sources, latent = set(specification.sources), set(specification.latent)
    read = [(row.right, row.lag) for row in specification.paths if row.lag or row.right in sources]
    if covarying_sources(specification):
        read += at_present(specification.sources)
    return [column for column in dict.fromkeys(read) if column[0] not in latent]


def at_present(names: Iterable[str]) -> list[Column]:
    return [(name, 0) for name in names]


def has_latent_dynamics(specification: Specification) -> bool:
    latent = set(specification.latent)
    return any(row.lag and row.right in latent and not row.is_zero for row in specification.paths)


def read_columns(fit: Fit, columns: Sequence[Column]) -> Floats:
    return lagged_columns(fit.series, np.flatnonzero(fit.rows), columns)


def has_full_rank(root: Floats) -> bool:
    return bool((np.abs(root.diagonal()) > 1e-6 * np.linalg.norm(root, axis=0)).all())


def regression_loglik(errors: Floats, rows: int) -> float:
    """The maximum for a multivariate regression, from any matrix with the cross-products of its residuals."""
    log_determinant = 2 * np.log(np.abs(np.linalg.qr(errors, mode="r").diagonal())).sum()
    return float(-rows / 2 * (errors.shape[1] * (1 + LOG_TWO_PI - np.log(rows)) + log_determinant))


def regression_parameters(outcomes: int, regressors: int) -> int:
    """With intercepts and free covariances."""
    return outcomes * (regressors + 1) + outcomes * (outcomes + 1) // 2


def with_free_cells(specification: Specification, cells: Iterable[Row]) -> Specification:
    """The model with a new parameter in each of these rows, which it must not have yet."""
    rows = [row._replace(value=row.name) for row in cells]
    parameters = [Parameter(row.name, lower=0 if row.is_variance else -np.inf) for row in rows]
    return replace(
        specification, rows=in_order([*specification.rows, *rows]), parameters=(*specification.parameters, *parameters)
    )


def in_order(rows: Iterable[Row]) -> tuple[Row, ...]:
    return tuple(sorted(rows, key=lambda row: _KINDS.index(row.kind)))


def padded(fit: Fit, columns: Iterable[Column]) -> Specification:
    """The same model, reading these columns too with coefficient zero, so that it loses the rows they lose."""
    written = fit.written
    own = set(given_columns(written))
    added = [Row("path", fit.outcomes[0], *column, ZERO) for column in dict.fromkeys(columns) if column not in own]
    sources = tuple(dict.fromkeys(row.right for row in added if row.right not in written.position))
    return replace(
        written,
        variables=written.variables + sources,
        sources=written.sources + sources,
        rows=in_order([*written.rows, *added]),
    )
