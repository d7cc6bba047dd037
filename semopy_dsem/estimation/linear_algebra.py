"""Dense positive definite matrices whose rows may differ in scale by many orders."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..errors import ConvergenceError
from ..system import Floats

LOG_TWO_PI = float(np.log(2 * np.pi))
# Below this size numpy's general routines cost less than importing SciPy's triangular ones.
_SMALL = 200


@contextmanager
def guarded() -> Iterator[None]:
    """Trial points may overflow without a warning, and a breakdown reaches the user as one of our errors."""
    try:
        with np.errstate(all="ignore"):
            yield
    except np.linalg.LinAlgError as error:
        raise ConvergenceError(
            "The likelihood is too close to singular for its maximum to be computed. Check for nearly collinear "
            "columns, variances near zero, or more parameters than the rows can bear."
        ) from error


def diagonal_scale(matrix: Floats) -> Floats:
    diagonal = matrix.diagonal()
    return np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def regularised(metric: Floats) -> Floats:
    """Positive definite even where columns are constant or collinear."""
    ridge = np.diag(diagonal_scale(metric) ** 2)
    return metric if is_positive_definite(metric - 5e-14 * ridge) else metric + 1e-6 * ridge


def zero_filled(table: Floats) -> Floats:
    is_finite = np.isfinite(table)
    return table if is_finite.all() else np.where(is_finite, table, 0.0)


def invert(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix), dtype=np.float64)


def is_positive_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def semidefinite(matrix: Floats) -> Floats:
    """The same matrix, with the signs of any negative eigenvalues turned."""
    scale = diagonal_scale(matrix)
    scaled = matrix / scale / scale[:, None]
    if is_positive_definite(scaled + 1e-12 * np.eye(len(matrix))):
        return matrix
    values, vectors = np.linalg.eigh(scaled)
    return np.asarray((vectors * np.abs(values)) @ vectors.T * scale * scale[:, None])


class Factor:
    """Raises LinAlgError unless the matrix is positive definite."""

    def __init__(self, matrix: Floats) -> None:
        self._scale = diagonal_scale(matrix)
        self._matrix = matrix / self._scale / self._scale[:, None]
        self._root = np.linalg.cholesky(self._matrix)
        if not np.isfinite(self._root.diagonal()).all():
            raise np.linalg.LinAlgError

    def solve(self, right: Floats) -> Floats:
        scaled = (right.T / self._scale).T
        if len(self._root) < _SMALL:
            solution = np.linalg.solve(self._matrix, scaled)
        else:
            from scipy.linalg import cho_solve

            solution = cho_solve((self._root.T, False), scaled, check_finite=False)
        return np.asarray((solution.T / self._scale).T)

    def inverse(self) -> Floats:
        basis = self.unit_directions()
        return basis @ basis.T

    def unit_directions(self) -> Floats:
        """Columns that are orthonormal in this matrix."""
        if len(self._root) < _SMALL:
            inverse = np.linalg.inv(self._root.T)
        else:
            from scipy.linalg.lapack import dtrtri

            inverse = dtrtri(self._root.T)[0]
        return np.asarray(inverse / self._scale[:, None])

    def eigen(self, other: Floats) -> tuple[Floats, Floats]:
        """The eigenvalues, ascending, and the eigenvectors of `other` relative to this matrix."""
        basis = self.unit_directions()
        values, vectors = np.linalg.eigh(basis.T @ other @ basis)
        return values, basis @ vectors
