"""Algebra on stacks of small matrices, held with the matrix axes first.

NumPy's `matmul` and `inv` pay for each matrix in turn. With the stack's axes last, the inner loops run along the stack,
which is several times faster at the sizes of a unit's equations.
"""

from __future__ import annotations

import numpy as np

from ...system import Floats


def product(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,jk...->ik...", left, right))


def transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(0, 1)


def identity(size: int) -> Floats:
    return np.eye(size)[:, :, None, None]


def inverse_and_log_determinant(matrices: Floats) -> tuple[Floats, Floats]:
    """By Gauss-Jordan elimination. A symmetric matrix has a finite log-determinant only if it is positive definite."""
    inverse, log_determinant = matrices.copy(), np.zeros(matrices.shape[2:])
    for j in range(len(inverse)):
        pivot, column = inverse[j, j].copy(), inverse[:, j].copy()
        log_determinant += np.log(pivot)
        inverse[:, j], inverse[j, j] = 0.0, 1.0
        row = inverse[j] / pivot
        inverse -= column[:, None] * row
        inverse[j] = row
    return inverse, log_determinant
