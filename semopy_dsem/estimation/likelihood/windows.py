"""The standardised columns that a set of equations reads, for rows of the grid."""

from __future__ import annotations

import numpy as np

from ...data import cross_product_root
from ...system import Flags, Floats, Integers
from ..prepare.equations import Equations


class Windows:
    def __init__(self, equations: Equations, values: Floats, redundant: Flags | None, rows: Integers) -> None:
        scaling = equations.scaling
        slot = np.full(len(scaling.scale), -1)
        slot[scaling.places(scaling.specification.observed)] = np.arange(values.shape[1])
        variables = equations.column_variable[:-1]
        self.values, self.redundant, self.rows, self.size = values, redundant, rows, equations.size
        self.slots, self.lags = slot[variables], equations.column_lag[:-1]
        self.observed = np.flatnonzero(self.slots >= 0)
        self.centre, self.scale = scaling.centre[variables], scaling.scale[variables]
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

    def root(self, members: Integers | slice) -> Floats:
        """A matrix with the cross-products of these rows, and no more rows than columns."""
        return cross_product_root(self.read, np.arange(len(self.rows))[members], len(self.slots) + 1)
