"""Equations without a disturbance among observed columns. The data must obey them, and they carry no density."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data import Series
from ...errors import DataError
from ...syntax import Row, Specification, names_in
from ...system import Flags, Floats, VectorFunction

# An identity may be off by this share of its variable's standard deviation, for rounding in the data.
_ROUNDING = 1e-4


class Identities(NamedTuple):
    values: Floats  # with the cells that the identities imply filled in
    redundant: Flags | None  # the cells that an identity repeats
    solved: dict[str, float]  # free parameters of identities, which the data give exactly


class _Identity:
    def __init__(self, variable: str, terms: list[Row], specification: Specification, series: Series) -> None:
        slot = {name: i for i, name in enumerate(specification.observed)}
        self.variable, self.terms = variable, terms
        self.coefficients = VectorFunction([row.value for row in terms], specification)
        self.slots = np.array([slot[variable], *(slot[row.right] for row in terms if row.kind == "path")])
        self.lags = np.array([0, *(row.lag for row in terms if row.kind == "path")])
        self.rows = np.flatnonzero(series.row_place >= self.lags.max())

    def cells(self, values: Floats) -> Floats:
        """The variable, then what each term multiplies. Paths come before the intercept in a specification."""
        ones = np.ones((len(self.rows), len(self.terms) + 1 - len(self.slots)))
        return np.hstack([values[self.rows[:, None] - self.lags, self.slots], ones])

    def weights(self, theta: Floats) -> Floats:
        return np.concatenate([[1.0], -self.coefficients(theta)])

    def fill(self, values: Floats, theta: Floats) -> bool:
        cells, weights = self.cells(values), self.weights(theta)
        unknown = np.isnan(cells)
        rows, terms = np.nonzero(unknown & (unknown.sum(axis=1) == 1)[:, None] & (weights != 0))
        implied = -(np.nan_to_num(cells[rows]) @ weights) / weights[terms]
        values[self.rows[rows] - self.lags[terms], self.slots[terms]] = implied
        return bool(len(rows))


def resolve_identities(specification: Specification, series: Series, values: Floats) -> Identities:
    latent = set(specification.latent)
    identities = []
    for name in (row.left for row in specification.covariances if row.is_variance and row.is_zero):
        terms = [row for row in (*specification.paths, *specification.intercepts) if row.left == name]
        terms = [row for row in terms if not row.is_zero]
        if name not in latent and not any(row.kind == "path" and row.right in latent for row in terms):
            identities.append(_Identity(name, terms, specification, series))
    if not identities:
        return Identities(values, None, {})

    theta = _solve(identities, values, len(specification.parameters))
    values = values.copy()
    while sum(identity.fill(values, theta) for identity in identities):
        pass
    redundant = np.zeros(values.shape, dtype=np.bool_)
    for identity in identities:
        cells = identity.cells(values)
        gaps = cells @ identity.weights(theta)
        _require_obeyed(identity, cells, gaps, series)
        redundant[identity.rows[~np.isnan(gaps)], identity.slots[0]] = True
    free = {name for identity in identities for row in identity.terms for name in names_in(row.value)}
    solved = {p.name: float(value) for p, value in zip(specification.parameters, theta, strict=True) if p.name in free}
    return Identities(values, redundant, solved)


def _solve(identities: list[_Identity], values: Floats, size: int) -> Floats:
    """Gauss-Newton on the rows where an identity is wholly observed."""
    theta = np.full(size, 0.5)
    open_ones = [identity for identity in identities if not all(row.is_fixed for row in identity.terms)]
    tables = [cells[~np.isnan(cells).any(axis=1)] for cells in (identity.cells(values) for identity in open_ones)]
    for _ in range(30 if open_ones else 0):
        gaps = np.concatenate([cells @ one.weights(theta) for one, cells in zip(open_ones, tables, strict=True)])
        slopes = [one.coefficients.jacobian(theta) for one in open_ones]
        used = np.flatnonzero(np.any(np.vstack(slopes), axis=0))
        design = np.vstack([cells[:, 1:] @ slope[:, used] for cells, slope in zip(tables, slopes, strict=True)])
        lengths = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        finite = np.isfinite(design).all() and np.isfinite(gaps).all()
        if not finite or np.linalg.matrix_rank(design / lengths) < len(used):
            names = ", ".join(f"'{identity.variable}'" for identity in open_ones)
            raise DataError(f"The complete rows do not settle the free terms of the identity for {names}. Fix them.")
        step = np.linalg.lstsq(design / lengths, gaps, rcond=None)[0] / lengths
        theta[used] += step
        if np.allclose(step, 0, atol=1e-13 * np.abs(theta[used]).max()):
            break
    for one, cells in zip(open_ones, tables, strict=True):  # what only rounding keeps from zero
        for parameter, slopes_on_terms in enumerate(one.coefficients.jacobian(theta).T):
            size = np.abs(cells[:, 1:] @ slopes_on_terms).max() * abs(theta[parameter])
            theta[parameter] *= not 0 < size < 1e-12 * np.abs(cells[:, 0]).max()
    return theta


def _require_obeyed(identity: _Identity, cells: Floats, gaps: Floats, series: Series) -> None:
    seen = np.flatnonzero(~np.isnan(gaps))
    if not len(seen):
        return
    worst = seen[np.argmax(np.abs(gaps[seen]))]
    if abs(gaps[worst]) > _ROUNDING * cells[seen, 0].std() + 1e-12 * np.abs(cells[worst]).max():
        name, value = identity.variable, cells[worst, 0]
        raise DataError(
            f"The model makes '{name}' an exact identity, but the data do not obey it: at "
            f"{series.describe_row(int(identity.rows[worst]))} it is {value:.10g}, and its equation gives "
            f"{value - gaps[worst]:.10g}. Correct the equation or the data, or remove `{name} ~~ 0*{name}`."
        )
