"""Linear algebra on batches of small matrices, held with the two matrix axes first.

NumPy's `matmul` and `inv` pay for each matrix in turn. With the batch's axes last, the inner loops run along the batch,
which is several times faster at the sizes of a unit's equations. Larger matrices are left to `matmul`.
"""

from __future__ import annotations

import numpy as np

from ..system import Floats

_LARGE = 9


def product(left: Floats, right: Floats) -> Floats:
    if left.shape[2:] == (1, 1) and left.size:  # one matrix for the whole batch makes one large product
        return (left[:, :, 0, 0] @ right.reshape(len(right), -1)).reshape(len(left), *right.shape[1:])
    if right.shape[2:] == (1, 1) and left.size:
        return (right[:, :, 0, 0].T @ left.reshape(*left.shape[:2], -1)).reshape(
            len(left), right.shape[1], *left.shape[2:]
        )
    if min(left.shape[:2]) >= _LARGE:
        return np.asarray(np.matmul(left, right, axes=[(0, 1)] * 3))
    return np.asarray(np.einsum("ij...,jk...->ik...", left, right))


def transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(0, 1)


def identity(size: int) -> Floats:
    return np.eye(size)[:, :, None, None]


def inverse_and_log_determinant(matrices: Floats) -> tuple[Floats, Floats]:
    """By Gauss-Jordan elimination. A Hermitian matrix has a finite log-determinant only if it is positive definite."""
    inverse, pivots = matrices.copy(), np.empty(matrices.shape[1:])
    for j in range(len(inverse)):
        pivots[j], column = inverse[j, j].real, inverse[:, j, None].copy()
        inverse[:, j], inverse[j, j] = 0.0, 1.0
        row = inverse[j] / pivots[j]
        inverse -= column * row
        inverse[j] = row
    return inverse, np.log(pivots).sum(axis=0)
