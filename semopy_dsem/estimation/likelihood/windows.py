"""The standardised columns that a set of equations reads, for rows of the grid."""

from __future__ import annotations

import numpy as np

from ...system import Flags, Floats, Integers
from ..linear_algebra import triangular_root
from ..prepare.equations import Equations

_CHUNK_CELLS = 100_000


class Windows:
    def __init__(self, equations: Equations, values: Floats, redundant: Flags | None, rows: Integers) -> None:
        coordinates = equations.coordinates
        slot = np.full(len(coordinates.scale), -1)
        slot[coordinates.places(coordinates.specification.observed)] = np.arange(values.shape[1])
        variables = equations.column_variable[:-1]
        self.values, self.redundant, self.rows, self.size = values, redundant, rows, equations.size
        self.slots, self.lags = slot[variables], equations.column_lag[:-1]
        self.observed = np.flatnonzero(self.slots >= 0)
        self.centre, self.scale = coordinates.centre[variables], coordinates.scale[variables]
        self.has_gaps = bool(np.isnan(values.sum()))

    def seen(self, size: int) -> Flags:
        """Which of the first `size` columns are observed: for each row, or once for all."""
        slots = self.slots[:size]
        if not self.has_gaps and self.redundant is None:
            return np.atleast_2d(slots >= 0)
        unseen = np.isnan(self.values) if self.redundant is None else np.isnan(self.values) | self.redundant
        return np.asarray(~unseen[self.rows][:, slots] & (slots >= 0))

    def read(self, members: Integers | slice) -> Floats:
        """Zero stands for what is not observed."""
        rows = self.rows[members]
        table = np.zeros((len(rows), len(self.slots) + 1), order="F")
        if len(rows) > 500 and rows[-1] - rows[0] == len(rows) - 1:
            for j in self.observed:
                first = rows[0] - self.lags[j]
                np.subtract(self.values[first : first + len(rows), self.slots[j]], self.centre[j], out=table[:, j])
        else:
            at = self.observed
            table[:, at] = self.values[rows[:, None] - self.lags[at], self.slots[at]] - self.centre[at]
        table[:, :-1] *= 1 / self.scale
        table[:, -1] = 1.0
        if self.redundant is not None:
            table[:, : self.size][self.redundant[rows][:, self.slots[: self.size]]] = 0.0
        if self.has_gaps:
            table[np.isnan(table)] = 0.0
        return table


def cross_product_root(windows: Windows, members: Integers | slice) -> Floats:
    """A matrix with the cross-products of these rows and no more rows than columns."""
    places, width = np.arange(len(windows.rows))[members], len(windows.slots) + 1
    if len(places) <= width:
        return windows.read(places)
    step = max(_CHUNK_CELLS // width, 4 * width)
    chunks = [places[first : first + step] for first in range(0, len(places), step)]
    products = np.zeros((width, width))
    for table in map(windows.read, chunks):
        products += table.T @ table
    used = np.flatnonzero(products.diagonal())
    try:
        triangle = np.linalg.cholesky(products[np.ix_(used, used)]).T
    except np.linalg.LinAlgError:
        triangle = np.zeros((1, 1))
    if (triangle.diagonal() ** 2 > 1e-5 * products.diagonal()[used]).all():
        root = np.zeros((len(used), width))
        root[:, used] = triangle
        return root
    # Cross-products of trending or collinear columns lose twice the digits that an orthogonal reduction does.
    root = np.zeros((0, width))
    for table in map(windows.read, chunks):
        root = triangular_root(np.vstack([root, table]))
    return root
