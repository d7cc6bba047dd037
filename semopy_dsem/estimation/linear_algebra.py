"""Dense positive definite matrices whose rows may differ in scale by many orders."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import isfinite

import numpy as np

from ..errors import ConvergenceError
from ..system import Flags, Floats, Integers
from .block_elimination import eliminate_blocks

LOG_TWO_PI = float(np.log(2 * np.pi))
# Below this size numpy's general routines cost less than importing SciPy's triangular ones.
_SMALL = 200
_SPARSE_SHARE = 0.02
_LARGEST_INFLATION = 1e13  # of a variance by collinearity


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
    """Positive definite even where columns are constant or collinear, or rounding has left it indefinite."""
    ridge, trial = diagonal_scale(metric) ** 2, metric.copy()
    trial.flat[:: len(trial) + 1] -= 5e-14 * ridge
    return metric if is_positive_definite(trial, overwrite=True) else semidefinite(metric) + np.diag(1e-6 * ridge)


def zero_filled(table: Floats) -> Floats:
    is_finite = np.isfinite(table)
    return table if is_finite.all() else np.where(is_finite, table, 0.0)


def is_among(places: Integers, chosen: Integers | Sequence[int]) -> Flags:
    """`np.isin` for a few small integers, without its overhead."""
    wanted = set(np.asarray(chosen).tolist())
    return np.array([place in wanted for place in places.tolist()], dtype=np.bool_)


def symmetric(matrices: Floats) -> Floats:
    return (matrices + matrices.mT) / 2


def invert(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix), dtype=np.float64)


def inverse_and_log_determinant(covariance: Floats) -> tuple[Floats, float]:
    """Raises LinAlgError unless it is positive definite."""
    variances = covariance.diagonal()
    if np.count_nonzero(covariance) == len(variances) and (variances > 0).all():
        return np.diag(1 / variances), float(np.log(variances).sum())
    return invert(covariance), 2 * float(np.log(np.linalg.cholesky(covariance).diagonal()).sum())


def masked_inverse(covariance: Floats, seen: Flags) -> tuple[Floats, Floats]:
    """For each pattern of cells seen, the inverse of their covariance, with zeros elsewhere, and its log determinant.

    Raises LinAlgError unless each is positive definite by more than rounding.
    """
    both_seen = seen[:, :, None] & seen[:, None, :]
    padded = np.where(both_seen, covariance, np.eye(seen.shape[1]))
    log_determinants = 2 * np.log(np.linalg.cholesky(padded).diagonal(0, 1, 2)).sum(axis=1)
    inverses = invert(padded) * both_seen
    if np.abs(inverses.diagonal(0, 1, 2) * padded.diagonal(0, 1, 2)).max(initial=0.0) > _LARGEST_INFLATION:
        raise np.linalg.LinAlgError
    return inverses, log_determinants


def is_positive_definite(matrix: Floats, *, overwrite: bool = False) -> bool:
    try:
        if len(matrix) < _SMALL:
            np.linalg.cholesky(matrix)
        else:
            Factor(matrix, overwrite=overwrite)
    except np.linalg.LinAlgError:
        return False
    return True


def exceeds(matrix: Floats, share: float, metric: Floats) -> bool:
    """Whether the matrix is more than this share of the metric in every direction."""
    rest = -share * metric
    rest += matrix
    return is_positive_definite(rest, overwrite=True)


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, where a large `left` may be mostly zeros."""
    if left.size < _SMALL**2 or np.count_nonzero(is_entry := left != 0) > _SPARSE_SHARE * left.size:
        return left @ right
    from scipy.sparse import csr_array

    cells = np.divmod(np.flatnonzero(is_entry), left.shape[1])
    return np.asarray(csr_array((left[cells], cells), shape=left.shape) @ right)


def semidefinite(matrix: Floats) -> Floats:
    """The same matrix, with the signs of any negative eigenvalues turned."""
    scale = diagonal_scale(matrix)
    scaled = matrix / scale / scale[:, None]
    if is_positive_definite(scaled + 1e-12 * np.eye(len(matrix))):
        return matrix
    values, vectors = np.linalg.eigh(scaled)
    return np.asarray((vectors * np.abs(values)) @ vectors.T * scale * scale[:, None])


def invert_upper(upper: Floats) -> Floats:
    """Of one triangle or a stack of them. Elimination never pivots here, so the rows' scales do not matter."""
    size = upper.shape[-1]
    is_deep_stack = upper.ndim > 2 and len(upper) >= 4 * size
    if size <= 48 and not is_deep_stack:
        return invert(upper)
    if size > 48:  # halving spares most of the zeros
        inverse = np.zeros(upper.shape)
        first, last = slice(size // 2), slice(size // 2, size)
        for half in (first, last):
            inverse[..., half, half] = invert_upper(upper[..., half, half])
        inverse[..., first, last] = -inverse[..., first, first] @ upper[..., first, last] @ inverse[..., last, last]
        return inverse
    inverse = upper.transpose(1, 2, 0).copy()  # so that the inner loops run along the stack
    for i in reversed(range(size)):
        inverse[i, i] = 1 / inverse[i, i]
        later = slice(i + 1, size)
        inverse[i, later] = np.einsum("jg,jkg->kg", -inverse[i, i] * inverse[i, later], inverse[later, later])
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))


class Factor:
    """Cholesky's. Raises LinAlgError unless the matrix is positive definite."""

    def __init__(self, matrix: Floats, *, overwrite: bool = False) -> None:
        self._is_small, self._blocks = len(matrix) < _SMALL, eliminate_blocks(matrix)
        if self._blocks:
            self._rest = Factor(self._blocks.schur_complement, overwrite=True)
            return
        if self._is_small:
            self._upper: Floats = np.asarray(np.linalg.cholesky(matrix).T, dtype=np.float64)
        else:
            from scipy.linalg import cholesky

            self._upper = cholesky(matrix.T, overwrite_a=overwrite, check_finite=False)
        if not isfinite(self._upper.trace()):
            raise np.linalg.LinAlgError

    @cached_property
    def _inverse_root(self) -> Floats:
        return invert_upper(self._upper)

    def solve(self, right: Floats) -> Floats:
        if self._blocks:
            inner, others, _ = self._blocks
            return np.asarray(inner @ (inner.T @ right) + others @ self._rest.solve(others.T @ right))
        if self._is_small:
            return self._inverse_root @ (self._inverse_root.T @ right)
        from scipy.linalg import cho_solve

        return np.asarray(cho_solve((self._upper, False), right, check_finite=False))

    def inverse(self) -> Floats:
        if self._blocks:
            inner, others, _ = self._blocks
            inverse: Floats = others @ (others @ self._rest.inverse()).T
            within = (inner @ inner.T).tocoo()
            inverse[within.coords] += within.data
            return inverse
        if self._is_small:
            return self._inverse_root @ self._inverse_root.T
        from scipy.linalg.lapack import dpotri

        half = dpotri(self._upper)[0].T
        half.flat[:: len(half) + 1] /= 2
        return np.asarray(half + half.T)

    def unit_directions(self) -> Floats:
        """Columns that are orthonormal in this matrix."""
        if self._blocks:
            inner, others, _ = self._blocks
            return np.hstack([inner.toarray(), others @ self._rest.unit_directions()])
        if self._is_small:
            return self._inverse_root
        from scipy.linalg.lapack import dtrtri

        return np.asarray(dtrtri(self._upper)[0])

    def eigen(self, other: Floats) -> tuple[Floats, Floats]:
        """The eigenvalues, ascending, and the eigenvectors of `other` relative to this matrix."""
        basis = self.unit_directions()
        values, vectors = np.linalg.eigh(basis.T @ other @ basis)
        return values, basis @ vectors
