"""From a vector of free parameters to the model's numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .syntax import Call, Expression, Specification, differentiate, evaluate, exponent_of, names_in

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]


def _apply(expression: Call, argument: Any) -> Any:
    if expression.function == "^":
        return argument ** float(exponent_of(expression))
    return getattr(np, expression.function)(argument)


def _evaluate(expression: Expression, values: Mapping[str, Any]) -> Any:
    with np.errstate(all="ignore"):
        return evaluate(expression, values, np.float64, _apply)


class VectorFunction:
    """Expressions as one function of the free parameters, with derivatives. Undefined values are NaN or infinite."""

    def __init__(self, expressions: Sequence[Expression], specification: Specification) -> None:
        self._index = {parameter.name: i for i, parameter in enumerate(specification.parameters)}
        self._constants = np.array([float(e) if isinstance(e, Fraction) else 0.0 for e in expressions])
        plain = [(i, self._index[e]) for i, e in enumerate(expressions) if isinstance(e, str)]
        self._plain_outputs, self._plain_inputs = np.array(plain, dtype=np.intp).reshape(-1, 2).T
        self._compound = {i: e for i, e in enumerate(expressions) if isinstance(e, Call)}
        self._slopes = {(i, name): differentiate(e, name) for i, e in self._compound.items() for name in names_in(e)}
        self._used = list(dict.fromkeys(name for _, name in self._slopes))

    def _named(self, theta: Floats) -> dict[str, Any]:
        return {name: theta[self._index[name]] for name in self._used}

    def __call__(self, theta: Floats) -> Floats:
        values = self._constants.copy()
        values[self._plain_outputs] = theta[self._plain_inputs]
        named = self._named(theta)
        for i, expression in self._compound.items():
            values[i] = _evaluate(expression, named)
        return values

    def jacobian_entries(self, theta: Floats) -> tuple[Integers, Integers, Floats]:
        """The output, the parameter and the value of every derivative that is not always zero."""
        named = self._named(theta)
        cells = np.array([(i, self._index[name]) for i, name in self._slopes], dtype=np.intp).reshape(-1, 2)
        slopes = [_evaluate(slope, named) for slope in self._slopes.values()]
        return (
            np.concatenate([self._plain_outputs, cells[:, 0]]),
            np.concatenate([self._plain_inputs, cells[:, 1]]),
            np.concatenate([np.ones(len(self._plain_inputs)), slopes]),
        )

    def jacobian(self, theta: Floats) -> Floats:
        outputs, inputs, slopes = self.jacobian_entries(theta)
        matrix = np.zeros((len(self._constants), len(theta)))
        matrix[outputs, inputs] = slopes
        return matrix

    def curvature(self, theta: Floats, weights: Floats) -> Floats:
        """The Hessian of `weights @ self(theta)`."""
        named = self._named(theta)
        matrix = np.zeros((len(theta), len(theta)))
        for (i, name), slope in self._slopes.items():
            for other in names_in(slope):
                bend = _evaluate(differentiate(slope, other), named)
                matrix[self._index[name], self._index[other]] += weights[i] * bend
        return matrix


class System(NamedTuple):
    """`y[t] = intercepts + sum(paths[k] @ y[t - lags[k]]) + e[t]`, `cov(e) = omega`, over all variables.

    `lags[0]` is always 0, and only lags in use are listed. Moments of sources that have no row are zero here.
    """

    lags: tuple[int, ...]
    paths: Floats
    omega: Floats
    intercepts: Floats


class Layout:
    """Where each row of a specification stands in the System."""

    def __init__(self, specification: Specification) -> None:
        rows, position = specification.rows, specification.position
        self.size = len(specification.variables)
        self.lags = tuple(sorted({0, *(row.lag for row in rows)}))
        self.row_values = VectorFunction([row.value for row in rows], specification)
        self.left = np.array([position[row.left] for row in rows], dtype=np.intp)
        self.right = np.array([0 if row.kind == "intercept" else position[row.right] for row in rows], dtype=np.intp)
        self.lag_slot = np.searchsorted(self.lags, [row.lag for row in rows])
        self.path_rows, self.covariance_rows, self.intercept_rows = (
            np.flatnonzero([row.kind == kind for row in rows]) for kind in ("path", "covariance", "intercept")
        )

    def system(self, row_values: Floats) -> System:
        """Linear in `row_values`, so it also turns a derivative of the rows into one of the matrices."""
        paths = np.zeros((len(self.lags), self.size, self.size))
        omega, intercepts = np.zeros((self.size, self.size)), np.zeros(self.size)
        at = self.path_rows
        paths[self.lag_slot[at], self.left[at], self.right[at]] = row_values[at]
        at = self.covariance_rows
        omega[self.left[at], self.right[at]] = omega[self.right[at], self.left[at]] = row_values[at]
        intercepts[self.left[self.intercept_rows]] = row_values[self.intercept_rows]
        return System(self.lags, paths, omega, intercepts)


def roots(system: System, variables: Sequence[int]) -> Floats:
    """The eigenvalues of the dynamics among these variables, as complex numbers."""
    paths = system.paths[:, variables][:, :, variables]
    reduced = np.linalg.solve(np.eye(len(variables)) - paths[0], paths[1:])
    depth = np.max(np.array(system.lags[1:])[:, None] * np.any(reduced, axis=1), axis=0, initial=0).astype(np.intp)
    first, lagged = np.cumsum(depth) - depth, np.flatnonzero(depth)
    companion = np.eye(depth.sum(), k=-1)
    companion[first[lagged]] = 0.0
    for lag, matrix in zip(system.lags[1:], reduced, strict=True):
        causes = np.flatnonzero(depth >= lag)
        companion[np.ix_(first[lagged], first[causes] + lag - 1)] = matrix[np.ix_(lagged, causes)]
    return np.asarray(np.linalg.eigvals(companion))
