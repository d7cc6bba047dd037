"""The mean and covariance that a static linear model implies, with their first and second derivatives.

This is the reticular action model (McArdle and McDonald 1984). With nodes `v = B v + G r + e`, `cov(e) = Omega` and
`R = inv(I - B)`, the observed `y = F [v; r]` has covariance `F R Omega R' F'` and mean `F [R G; I] r`. Every entry of
`B`, `G` and `Omega` is one of the model's cells.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...system import Flags, Floats, Integers, multipliers

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class _Derivatives(NamedTuple):
    """Of the model's matrices, in each of the `active` parameters."""

    active: Integers
    free_cells: csr_array  # (active, free cells)
    stacked: csr_array  # (active * causes, nodes), where the causes are the columns of [B, G, Omega / 2]


class PathModel:
    """`paths` (nodes, nodes + regressors) and `omega` hold places among the cells, and `observation` is `F`.

    The regressors are `basis` times fewer, independent ones. Free cell k is entry `(effect[k], cause[k])` of
    `[B, G, Omega]`.
    """

    def __init__(self, paths: Integers, omega: Integers, observation: Floats, basis: Floats, is_free: Flags) -> None:
        self.paths, self.omega, self.observation, self.basis = paths, omega, observation, basis
        places = np.hstack([paths, omega])
        self.effect, self.cause = np.nonzero(is_free[places])
        self.free_cells = places[self.effect, self.cause]
        self._latest: tuple[csr_array, _Derivatives] | None = None

    def derivatives(self, of_cells: csr_array) -> _Derivatives:
        """From those of all cells, which are the same at every point if the model is linear in its parameters."""
        from scipy.sparse import csr_array

        latest = self._latest
        if latest is None or latest[0] is not of_cells:
            own, nodes = of_cells[self.free_cells], len(self.omega)
            active, parameter = np.unique(own.indices, return_inverse=True)
            cell, width = np.repeat(np.arange(own.shape[0]), np.diff(own.indptr)), self.paths.shape[1] + nodes
            found = _Derivatives(
                active.astype(np.intp),
                csr_array((own.data, (parameter, cell)), (len(active), own.shape[0])),
                csr_array(
                    (own.data, (parameter * width + self.cause[cell], self.effect[cell])), (len(active) * width, nodes)
                ),
            )
            latest = self._latest = of_cells, found
        return latest[1]


class ImpliedMoments:
    """A derivative or gradient in the moments is laid out as `[covariance, mean]`.

    A cell moves them by the outer product of its effect's column of `F R` and its cause's row of `_causes`, with the
    covariance's part also transposed.
    """

    def __init__(self, model: PathModel, cells: Floats) -> None:
        self.model, nodes, paths = model, len(model.omega), cells[model.paths]
        self._total = multipliers(paths[:, :nodes])
        self._omega = cells[model.omega]
        self._reach = model.observation[:, :nodes] @ self._total
        self._means = np.vstack([self._total @ (paths[:, nodes:] @ model.basis), model.basis])
        self.covariance: Floats = self._reach @ self._omega @ self._reach.T
        self.mean: Floats = model.observation @ self._means

    @cached_property
    def _causes(self) -> Floats:
        """For each node and regressor, its covariance with the observed nodes and its mean. Then `[F R / 2, 0]'`."""
        (size, nodes), columns = self._reach.shape, len(self._means)
        causes = np.zeros((columns + nodes, size + self._means.shape[1]))
        causes[:nodes, :size] = self._total @ (self._omega @ self._reach.T)
        causes[:columns, size:], causes[columns:, :size] = self._means, self._reach.T / 2
        return causes

    def _by_entry(self, gradient: Floats) -> Floats:
        """The gradient in every entry of `[B, G, Omega]`."""
        size = len(gradient)
        return np.asarray(self._reach.T @ np.hstack([2 * gradient[:, :size], gradient[:, size:]]) @ self._causes.T)

    def add_gradient(self, gradient: Floats, by_cells: Floats) -> None:
        model = self.model
        np.add.at(by_cells, model.free_cells, self._by_entry(gradient)[model.effect, model.cause])

    def outer_scores(self, whitened: Floats, regressors: Floats, of_cells: csr_array) -> Floats:
        """(active, cases): for each case's `w` and `r`, the score of the gradient `[w w' / 2, w r']`."""
        effects, causes = self._reach.T @ whitened.T, self._causes @ np.hstack([whitened, regressors]).T
        by_cell = effects[self.model.effect]
        by_cell *= causes[self.model.cause]
        return np.asarray(self.model.derivatives(of_cells).free_cells @ by_cell)

    def jacobian(self, of_cells: csr_array) -> tuple[Integers, Floats]:
        """The parameters that matter, and the derivative of the moments in each."""
        (active, _, stacked), size = self.model.derivatives(of_cells), len(self.covariance)
        jacobian = (stacked @ self._reach.T).reshape(len(active), len(self._causes), size).mT @ self._causes
        jacobian[:, :, :size] += jacobian[:, :, :size].mT
        return active, jacobian

    def curvature(self, gradient: Floats, of_cells: csr_array) -> Floats:
        """The Hessian of `sum(gradient * moments)` in the parameters that matter, with the cells taken as linear.

        Every second derivative has the change of `F R` by a path between nodes as one factor.
        """
        model, total, nodes = self.model, self._total, len(self._total)
        by_parameter, inner = model.derivatives(of_cells).free_cells, np.flatnonzero(model.cause < nodes)
        effect, cause = model.effect[inner], model.cause[inner]
        by_covariance = self._reach.T @ gradient[:, : len(gradient)] @ self._reach
        with_causes = np.zeros((len(self._causes), nodes))
        with_causes[:nodes], with_causes[-nodes:] = total @ self._omega @ total.T, 2 * total.T
        pairs = self._by_entry(gradient)[effect].T[model.cause] * total[cause].T[model.effect]
        pairs[model.cause >= len(self._means)] = 0.0
        pairs += by_covariance[:, effect][model.effect] * with_causes[:, cause][model.cause]
        spread = np.zeros((len(model.cause), by_parameter.shape[0]))
        spread[inner] = (by_parameter @ pairs).T
        half = by_parameter @ spread
        return np.asarray(half + half.T)
