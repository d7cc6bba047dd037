"""The Cholesky factor of a symmetric banded matrix: its determinant, solutions, and the band of its inverse.

With `Q = L L'`, the inverse `S` obeys `L' S = inv(L)`, which gives its band from the last row backwards without any
entry outside it (Takahashi, Fagan and Chen 1973; Rue and Held 2005, Gaussian Markov Random Fields).
"""

from __future__ import annotations

import numpy as np

from ...system import Floats
from ..linear_algebra import invert_upper


class BandedFactor:
    """`L diag(signs) L'`. `band[d, j]` is entry `[j + d, j]`, for the matrix, for `L` and for the inverse alike.

    Raises LinAlgError unless exactly `negatives` eigenvalues are negative. There is no pivoting: the caller's order
    must keep every leading block regular.
    """

    def __init__(self, band: Floats, negatives: int) -> None:
        from scipy.linalg.lapack import dpbtrf

        self.signs = np.ones(band.shape[1])
        if negatives:
            self.root, self.signs = _indefinite_root(band)
            failed = (self.signs < 0).sum() != negatives
        else:
            self.root, failed = dpbtrf(band, lower=1) if band.size else (band, 0)
        if failed:
            raise np.linalg.LinAlgError
        self.log_determinant = 2 * float(np.log(self.root[0]).sum())

    def solve(self, right: Floats) -> Floats:
        from scipy.linalg.lapack import dtbtrs

        if not right.size:
            return right
        half = dtbtrs(self.root, right, uplo="L")[0] * self.signs[:, None]
        return np.asarray(dtbtrs(self.root, half, uplo="L", trans="T")[0])

    def inverse_band(self) -> Floats:
        """Takahashi's recurrence on square blocks, run by odd-even reduction so that no loop is over time."""
        height, length = self.root.shape
        if height == 1 or not length:
            return self.signs / self.root**2
        size = height - 1
        count = -(-length // size)
        root, signs = np.zeros((count * size, height)), np.ones(count * size)
        root[:length], root[length:, 0], signs[:length] = self.root.T, 1.0, self.signs
        # Row j of a block's strip holds column j of L, shifted to start at the diagonal.
        strips = np.zeros((count, size, 2 * size))
        _skewed(strips)[:] = root.reshape(count, size, height)
        inverse = invert_upper(strips[:, :, :size])
        carry = -inverse @ strips[:, :, size:]
        own = (inverse * signs.reshape(count, 1, size)) @ inverse.mT.copy()
        strips[:, :, :size] = diagonal = _accumulate(own, carry)
        strips[:-1, :, size:] = carry[:-1] @ diagonal[1:]
        return _skewed(strips).reshape(-1, height)[:length].T


def _skewed(strips: Floats) -> Floats:
    (count, size, _), (block, row, entry) = strips.shape, strips.strides
    return np.lib.stride_tricks.as_strided(strips, (count, size, size + 1), (block, row + entry, entry))


def _accumulate(own: Floats, carry: Floats) -> Floats:
    """Solves `x[i] = own[i] + carry[i] @ x[i + 1] @ carry[i]'`, with nothing after the last."""
    if len(own) == 1 or np.abs(carry).max() < 1e-16:  # the filter has forgotten what lies so far apart
        return own
    pairs = len(own) // 2
    even_own, even_carry, leading = own[::2].copy(), carry[::2].copy(), carry[: 2 * pairs : 2]
    even_own[:pairs] += leading @ own[1::2] @ leading.mT.copy()
    even_carry[:pairs] = leading @ carry[1::2]
    solution = own.copy()
    solution[::2] = _accumulate(even_own, even_carry)
    between = carry[1:-1:2]
    solution[1:-1:2] += between @ solution[2::2] @ between.mT.copy()
    return solution


def _indefinite_root(band: Floats) -> tuple[Floats, Floats]:
    """LAPACK has no banded LDL'. SuperLU, told not to pivot, gives one, with D on the diagonal of U."""
    from scipy.sparse import csc_matrix
    from scipy.sparse.linalg import splu

    height, length = band.shape
    below = np.zeros((height - 1 + length, height))
    below[height - 1 :] = band.T
    row, entry = below.strides
    above = np.lib.stride_tricks.as_strided(below[:, -1:], (length, height - 1), (row, row - entry))
    whole = np.hstack([above, band.T])  # row j holds column j, with its diagonal entry in the middle
    entries, places = np.flatnonzero(whole != 0), np.arange(length + 1)
    columns, offsets = np.divmod(entries, whole.shape[1])
    rows, firsts = columns + offsets - (height - 1), np.searchsorted(columns, places)
    matrix = csc_matrix((whole.take(entries), rows.astype(np.intc), firsts.astype(np.intc)), shape=(length, length))
    try:
        factors = splu(matrix, "NATURAL", diag_pivot_thresh=0.0, relax=1, panel_size=1, options={"SymmetricMode": True})
    except RuntimeError:
        raise np.linalg.LinAlgError from None
    if (factors.perm_r != places[:-1]).any() or (factors.perm_c != places[:-1]).any():
        raise np.linalg.LinAlgError
    upper, root = factors.U, np.zeros((length, height))
    offsets = np.repeat(places[:-1], np.diff(upper.indptr)) - upper.indices
    inside = offsets < height
    root.put((upper.indices * height + offsets)[inside], upper.data[inside])
    pivots = root[:, 0]
    # The pivot of a multiplier is a predictive variance. If only rounding is left of it, the data have no density.
    if ((pivots < 1e-13) & (pivots > -1e-10)).any():
        raise np.linalg.LinAlgError
    return root.T * (np.sign(pivots) / np.sqrt(np.abs(pivots))), np.sign(pivots)
