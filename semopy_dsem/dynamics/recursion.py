"""The linear algebra of a model in motion. Matrices may have leading axes, and numbers may be complex."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..system import Floats, Integers

_LONG_SERIES = 600
_FEW_CELLS = 200


def cholesky(omega: Floats, order: Integers) -> Floats:
    """Column j is the part of j's disturbance that those earlier in `order` do not explain; zero if nothing is left."""
    variances = omega.diagonal(axis1=-2, axis2=-1)
    root = np.sqrt(np.where(variances.real > 0, variances, 0.0))[..., None] * np.eye(len(order))
    is_linked = (
        np.asarray(omega.any(axis=tuple(range(omega.ndim - 2))) & ~np.eye(len(order), dtype=np.bool_)).sum(axis=0) > 0
    )
    linked = order[is_linked[order]]
    block = omega[..., linked[:, None], linked]
    triangle = np.zeros_like(block)
    for j in range(len(linked)):
        rest = block[..., j:, j] - (triangle[..., j:, :j] @ triangle[..., j, :j, None])[..., 0]
        is_left = rest[..., :1].real > 1e-12 * np.abs(block[..., j, j, None])
        triangle[..., j:, j] = rest * is_left / np.sqrt(np.where(is_left, rest[..., :1], 1.0))
    root[..., linked[:, None], linked] = triangle
    return np.asarray(root)


def is_root_of(root: Floats, omega: Floats) -> bool:
    """False if `omega` is no covariance matrix, so that `cholesky` had to drop a negative part."""
    sizes = np.sqrt(np.abs(omega.diagonal(axis1=-2, axis2=-1)))[..., None]
    return bool((np.abs(root @ root.mT - omega) <= 1e-5 * sizes * sizes.mT).all())


def run(lags: Sequence[int], slopes: Floats, table: Floats, start: int = 0) -> Floats:
    """In place, from time `start` on, add `table[t - lag] @ slope` to `table[t]`. Before time 0 all is zero."""
    if not lags:
        return table
    is_narrow = table.ndim == 3 and max(table.shape[1], lags[-1]) * table.shape[2] <= _FEW_CELLS
    if is_narrow and len(table) > max(_LONG_SERIES, 10 * lags[-1]) and start >= lags[-1]:
        return _run_in_blocks(lags, slopes, table, start)
    return _step_by_step(lags, slopes, table, start)


def _step_by_step(lags: Sequence[int], slopes: Floats, table: Floats, start: int) -> Floats:
    terms = list(zip(lags, slopes, strict=True))
    for time in range(start, len(table)):
        now = table[time]
        for lag, slope in terms:
            if lag <= time:
                now += table[time - lag] @ slope
    return table


def _run_in_blocks(lags: Sequence[int], slopes: Floats, table: Floats, start: int) -> Floats:
    """All blocks of a long series run at once from rest. What each inherits from the one before is added afterwards."""
    depth, (total, paths, size) = lags[-1], table[start:].shape
    length = max(math.isqrt(total), depth)
    count, state = -(-total // length), depth * size
    padded = np.zeros((count * length, paths, size))
    padded[:total] = table[start:]
    blocks = np.zeros((depth + length, count * paths + state, size))
    blocks[depth:, :-state] = padded.reshape(count, length, paths, size).swapaxes(0, 1).reshape(length, -1, size)
    blocks[:depth, -state:] = np.eye(state).reshape(state, depth, size).swapaxes(0, 1)
    _step_by_step(lags, slopes, blocks, depth)
    ends = blocks[-depth:].swapaxes(0, 1).reshape(-1, state)
    inherited = np.empty((count, paths, state))
    inherited[0] = table[start - depth : start].swapaxes(0, 1).reshape(paths, state)
    for block in range(1, count):
        inherited[block] = inherited[block - 1] @ ends[-state:] + ends[(block - 1) * paths : block * paths]
    whole = blocks[depth:, :-state] + inherited.reshape(-1, state) @ blocks[depth:, -state:]
    table[start:] = whole.reshape(length, count, paths, size).swapaxes(0, 1).reshape(-1, paths, size)[:total]
    return table
