"""The mean and covariance that a static linear model implies, with their first and second derivatives.

This is the reticular action model (McArdle and McDonald 1984). With nodes `v = B v + G r + e`, `cov(e) = Omega` and
`R = inv(I - B)`, the observed `y = F [v; r]` has covariance `F R Omega R' F'` and mean `F [R G; I] r`. Every entry of
`B`, `G` and `Omega` is one of the model's cells, and a free one is called a *term*.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...system import Flags, Floats, Integers, multipliers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DENSE_ENTRIES = 20_000


class PathModel:
    """`paths` (nodes, nodes + regressors) and `omega` hold places among the cells, and `observation` is `F`.

    The regressors are `basis` times fewer, independent ones.
    """

    def __init__(self, paths: Integers, omega: Integers, observation: Floats, basis: Floats, is_free: Flags) -> None:
        self.paths, self.omega, self.observation, self.basis = paths, omega, observation, basis
        self.effect, self.cause = np.nonzero(is_free[paths])
        self.one, self.other = np.nonzero(np.tril(is_free[omega]))
        self.halved = np.where(self.one == self.other, 0.5, 1.0)
        self.term_cells = np.concatenate([paths[self.effect, self.cause], omega[self.one, self.other]])
        self._latest: tuple[csr_array, Integers, Any] | None = None

    def term_slopes(self, slopes: csr_array) -> tuple[Integers, Any]:
        """The parameters that matter here, and the derivatives (parameters, terms) of the terms in them."""
        latest = self._latest
        if latest is None or latest[0] is not slopes:
            own = slopes[self.term_cells]
            active = np.unique(own.indices).astype(np.intp)
            matrix = own[:, active].T.tocsr()
            is_small = len(active) * len(self.term_cells) < _DENSE_ENTRIES
            latest = self._latest = slopes, active, matrix.toarray() if is_small else matrix
        return latest[1], latest[2]


class ImpliedMoments:
    """A derivative or gradient in the moments is laid out as `[covariance, mean]`."""

    def __init__(self, model: PathModel, cells: Floats) -> None:
        self.model, nodes, paths = model, len(model.omega), cells[model.paths]
        self._total = multipliers(paths[:, :nodes])
        self._omega = cells[model.omega]
        self._reach = model.observation[:, :nodes] @ self._total
        self._means = np.vstack([self._total @ paths[:, nodes:] @ model.basis, model.basis])
        self.covariance: Floats = self._reach @ self._omega @ self._reach.T
        self.mean: Floats = model.observation @ self._means

    def _with_regressors(self, by_node: Floats) -> Floats:
        return np.vstack([by_node, np.zeros((len(self.model.basis), by_node.shape[1]))])

    @cached_property
    def _causes(self) -> Floats:
        """For each node and regressor, its covariance with the observed nodes, then its mean."""
        return np.hstack([self._with_regressors(self._total @ self._omega @ self._reach.T), self._means])

    def _node_gradients(self, gradient: Floats) -> tuple[Floats, Floats]:
        size = len(gradient)
        doubled = np.hstack([2 * gradient[:, :size], gradient[:, size:]])
        return self._reach.T @ doubled @ self._causes.T, self._reach.T @ gradient[:, :size] @ self._reach

    def add_gradient(self, gradient: Floats, by_cells: Floats) -> None:
        model, (by_paths, by_omega) = self.model, self._node_gradients(gradient)
        terms = [by_paths[model.effect, model.cause], 2 * model.halved * by_omega[model.one, model.other]]
        np.add.at(by_cells, model.term_cells, np.concatenate(terms))

    def jacobian(self, slopes: csr_array) -> tuple[Integers, Floats]:
        """The parameters that matter, and the derivative of the moments in each."""
        model, reach, size = self.model, self._reach.T, len(self.covariance)
        active, term_slopes = model.term_slopes(slopes)
        left, right = (
            reach[np.concatenate([model.effect, model.one])],
            np.zeros((len(model.term_cells), self._causes.shape[1])),
        )
        right[: len(model.cause)] = self._causes[model.cause]
        right[len(model.cause) :, :size] = reach[model.other] * model.halved[:, None]
        by_term = (left[:, :, None] * right[:, None, :]).reshape(len(left), size * right.shape[1])
        jacobian = np.asarray(term_slopes @ by_term).reshape(len(active), size, right.shape[1])
        jacobian[:, :, :size] += jacobian[:, :, :size].mT.copy()
        return active, jacobian

    def curvature(self, gradient: Floats, slopes: csr_array) -> Floats:
        """The Hessian of `sum(gradient * moments)` in the parameters that matter, with the cells taken as linear."""
        model, (by_paths, by_omega) = self.model, self._node_gradients(gradient)
        effect, cause, one, other, paths = model.effect, model.cause, model.one, model.other, len(model.effect)
        total = self._with_regressors(self._total)
        to_causes, from_effects = total[cause], by_omega[effect]
        between_causes = to_causes @ self._omega @ total.T
        half = np.empty((paths, len(model.term_cells)))
        half[:, :paths] = to_causes[:, effect] * by_paths[effect][:, cause]
        half[:, :paths] += from_effects[:, effect] * between_causes[:, cause]
        mixed = from_effects[:, one] * to_causes[:, other] + from_effects[:, other] * to_causes[:, one]
        half[:, paths:] = 2 * model.halved * mixed
        term_slopes = model.term_slopes(slopes)[1]
        by_parameters = np.zeros((len(model.term_cells), term_slopes.shape[0]))
        by_parameters[:paths] = (term_slopes @ half.T).T
        curvature = np.asarray(term_slopes @ by_parameters)
        return np.asarray(curvature + curvature.T)


def masked_inverse(covariance: Floats, seen: Flags) -> tuple[Floats, Floats]:
    """For each pattern, the inverse covariance of what it sees, with zeros elsewhere, and the log determinant."""
    both = seen[:, :, None] & seen[:, None, :]
    padded = np.where(both, covariance, np.eye(seen.shape[1]))
    log_determinants = 2 * np.log(np.linalg.cholesky(padded).diagonal(axis1=1, axis2=2)).sum(axis=1)
    return np.linalg.inv(padded) * both, log_determinants
