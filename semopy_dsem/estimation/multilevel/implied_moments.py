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


class _Slopes(NamedTuple):
    """The derivatives of the matrices in each of the `active` parameters, stacked."""

    active: Integers
    paths: csr_array  # of [B, G]
    transposed_paths: csr_array
    omega: csr_array


class PathModel:
    """`paths` (nodes, nodes + regressors) and `omega` hold places among the cells, and `observation` is `F`.

    The regressors are `basis` times fewer, independent ones.
    """

    def __init__(self, paths: Integers, omega: Integers, observation: Floats, basis: Floats, is_free: Flags) -> None:
        self.paths, self.omega, self.observation, self.basis = paths, omega, observation, basis
        self.free_paths, self.free_omega = np.nonzero(is_free[paths]), np.nonzero(is_free[omega])
        self.free_cells = np.concatenate([paths[self.free_paths], omega[self.free_omega]])
        self._latest: tuple[csr_array, _Slopes] | None = None

    def slopes(self, of_cells: csr_array) -> _Slopes:
        from scipy.sparse import csr_array

        latest = self._latest
        if latest is None or latest[0] is not of_cells:
            own, (nodes, width) = of_cells[self.free_cells].tocoo(), self.paths.shape
            active, parameter = np.unique(own.col, return_inverse=True)
            row, column = (np.concatenate(part)[own.row] for part in zip(self.free_paths, self.free_omega, strict=True))
            is_path = own.row < len(self.free_paths[0])

            def stacked(kept: Flags, i: Integers, j: Integers, shape: tuple[int, int]) -> csr_array:
                places = parameter[kept] * shape[0] + i[kept], j[kept]
                return csr_array((own.data[kept], places), (len(active) * shape[0], shape[1]))

            paths, transposed = (
                stacked(is_path, row, column, (nodes, width)),
                stacked(is_path, column, row, (width, nodes)),
            )
            omega = stacked(~is_path, row, column, (nodes, nodes))
            latest = self._latest = of_cells, _Slopes(active.astype(np.intp), paths, transposed, omega)
        return latest[1]


def _each(stacked: csr_array, matrix: Floats, count: int) -> Floats:
    """The transposed product of each stacked derivative with the matrix."""
    return np.asarray(stacked @ matrix).reshape(count, stacked.shape[0] // max(count, 1), matrix.shape[1]).mT


def on_right(matrices: Floats, matrix: Floats) -> Floats:
    """`matrices @ matrix` as one large product."""
    count, rows, columns = matrices.shape
    return (matrices.reshape(count * rows, columns) @ matrix).reshape(count, rows, matrix.shape[1])


class ImpliedMoments:
    """A derivative or gradient in the moments is laid out as `[covariance, mean]`."""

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
        """For each node and regressor, its covariance with the observed nodes, then its mean."""
        with_observed = np.zeros((len(self._means), len(self._reach)))
        with_observed[: len(self._total)] = self._total @ (self._omega @ self._reach.T)
        return np.hstack([with_observed, self._means])

    def _pulls(self, gradient: Floats) -> Floats:
        """With `F R`, the two factors of the gradient in the paths."""
        size = len(gradient)
        return np.asarray(self._causes @ np.hstack([2 * gradient[:, :size], gradient[:, size:]]).T)

    def add_gradient(self, gradient: Floats, by_cells: Floats) -> None:
        model, reach = self.model, self._reach.T
        (effect, cause), (one, other) = model.free_paths, model.free_omega
        by_paths = np.einsum("ij,ij->i", reach[effect], self._pulls(gradient)[cause])
        by_omega = np.einsum("ij,ij->i", reach[one], (reach @ gradient[:, : len(gradient)])[other])
        np.add.at(by_cells, model.free_cells, np.concatenate([by_paths, by_omega]))

    def jacobian(self, of_cells: csr_array) -> tuple[Integers, Floats]:
        """The parameters that matter, and the derivative of the moments in each."""
        slopes, reach, size = self.model.slopes(of_cells), self._reach.T, len(self.covariance)
        jacobian = on_right(_each(slopes.transposed_paths, reach, len(slopes.active)), self._causes)
        by_omega = on_right(_each(slopes.omega, reach, len(slopes.active)), reach)
        jacobian[:, :, :size] += by_omega + jacobian[:, :, :size].mT
        return slopes.active, jacobian

    def curvature(self, gradient: Floats, of_cells: csr_array) -> Floats:
        """The Hessian of `sum(gradient * moments)` in the parameters that matter, with the cells taken as linear.

        Every second derivative has the change of `F R` in one of its two parameters as a factor.
        """
        slopes, reach, nodes = self.model.slopes(of_cells), self._reach.T, len(self._total)
        count, by_covariance = len(slopes.active), gradient[:, : len(gradient)]
        changes = on_right(_each(slopes.transposed_paths, reach, count)[:, :, :nodes], self._total)
        partners = _each(slopes.paths, self._pulls(gradient), count) + by_covariance @ on_right(changes, self._omega)
        partners += _each(slopes.omega, 2 * reach @ by_covariance, count)
        half = np.tensordot(changes, partners, ((1, 2), (1, 2)))
        return np.asarray(half + half.T)


def masked_inverse(covariance: Floats, seen: Flags) -> tuple[Floats, Floats]:
    """For each pattern, the inverse covariance of what it sees, with zeros elsewhere, and the log determinant."""
    both = seen[:, :, None] & seen[:, None, :]
    padded = np.where(both, covariance, np.eye(seen.shape[1]))
    log_determinants = 2 * np.log(np.linalg.cholesky(padded).diagonal(axis1=1, axis2=2)).sum(axis=1)
    return np.linalg.inv(padded) * both, log_determinants
