"""How the level 1 matrices depend on a unit's random slopes and log variances.

A cell is `(fixed + loadings @ effects) * exp(exponents @ effects)`. A covariance grows with the standard deviations on
its two sides, so all units share the correlation, and no unit's matrix can stop being positive definite.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...syntax import names_in
from ...system import Flags, Floats, Integers
from ..multilevel import Cells, entries, scaled_covariances


class Family(NamedTuple):
    """Regimes that differ only in the slopes of their inputs, as waves with means of their own do.

    These are places among the cells that `WithinLevel` keeps.
    """

    omega: Integers
    current: Integers | None  # None without simultaneous paths
    slopes: Integers  # of the lagged cells, and then of the inputs that each of the regimes uses


class Regime(NamedTuple):
    family: int
    inputs: slice  # among those of its family


def _families(cells: Cells, inputs: list[Integers], is_used: Flags) -> tuple[list[Family], list[Regime], Integers]:
    """With places among all cells. The last result is, for each cell, the one that stands for it in its family."""
    row_of, twin = np.full(cells.size, -1), np.arange(cells.size)
    for row, places in enumerate(cells.row_cells):
        row_of[places] = row
    size, numbers, members, regimes = len(cells.panel.variables), dict[bytes, int](), list[Integers](), []
    for places, columns in zip(cells.places.within, inputs, strict=True):
        shared = places[:, : cells.constant_column]
        family = numbers.setdefault(row_of[shared].tobytes(), len(members))
        if family == len(members):
            members.append(shared)
        twin[shared], before = members[family][:, : shared.shape[1]], members[family].shape[1] - shared.shape[1]
        members[family] = np.hstack([members[family], places[:, columns]])
        regimes.append(Regime(family, slice(before, before + len(columns))))
    parts = (np.split(places, [size, 2 * size], axis=1) for places in members)
    families = [Family(omega, current if is_used[current].any() else None, slopes) for omega, current, slopes in parts]
    return families, regimes, twin


class WithinLevel:
    def __init__(self, cells: Cells) -> None:
        panel, table = cells.panel, cells.panel.table
        self._cells = cells
        names = sorted({row.random for row in table.rows if row.random is not None})
        self.random = len(names)
        loadings, exponents, offset, log_units = self._links(names)

        is_used = cells.is_free | (cells(np.ones(cells.parameters)) != 0) | loadings.any(axis=1)
        size, lags, places = len(panel.variables), len(panel.lagged), cells.places.within
        is_linear = panel.unit_means.any(axis=0) | is_used[places[:, :, cells.effect_column :]].any(axis=(0, 1))
        self.linear = np.array(sorted(np.flatnonzero(is_linear), key=panel.effects.__getitem__), dtype=np.intp)
        self.effects = np.array([*map(panel.effects.index, names), *self.linear], dtype=np.intp)
        input_columns = np.append(
            np.arange(cells.constant_column, cells.effect_column), cells.effect_column + self.linear
        )
        self.inputs = [np.flatnonzero(is_used[regime[:, input_columns]].any(axis=0)) for regime in places]
        whole, self.regimes, self._twin = _families(cells, [input_columns[one] for one in self.inputs], is_used)
        self.kept = np.unique(np.concatenate([part.ravel() for parts in whole for part in parts if part is not None]))
        self.families = [
            Family(
                self._among_kept(omega),
                None if current is None else self._among_kept(current),
                self._among_kept(slopes),
            )
            for omega, current, slopes in whole
        ]
        self.loadings = loadings[self.kept]
        self.scaled = np.flatnonzero(exponents[self.kept].any(axis=1))
        self.exponents = exponents[self.kept[self.scaled]]
        self._offset, self._scale = offset[self.kept], np.exp(log_units[self.kept])

        used = {name for row in table.rows if row.level == 1 for name in names_in(row.value)}
        self.parameters = np.flatnonzero([parameter.name in used for parameter in table.parameters])
        is_older = panel.lag_length > 1
        self.shift = np.eye(lags, k=-1)[is_older]  # the rows of the transition that only age a lag
        self.next_state = entries(np.where(is_older, size + np.cumsum(is_older) - 1, panel.lag_variable))
        self.outputs = size + len(self.shift)

    def _among_kept(self, places: Integers) -> Integers:
        return np.searchsorted(self.kept, places)

    def _links(self, names: list[str]) -> tuple[Floats, Floats, Floats, Floats]:
        """The loadings and exponents, a 1 in each random variance, and the log of what standardises each cell."""
        cells, panel, table = self._cells, self._cells.panel, self._cells.panel.table
        loadings, exponents = np.zeros((2, cells.size, len(names)))
        (offset, log_units), scaled = np.zeros((2, cells.size)), scaled_covariances(table)
        for row, places, factor in zip(table.rows, cells.row_cells, cells.row_factor, strict=True):
            for variance in scaled.get(row, ()):
                exponents[places, names.index(str(variance.random))] += 0.5
                log_units[places] -= np.log(panel.scale[1, variance.left])
            if row.random is not None and row.is_variance:
                exponents[places, names.index(row.random)], offset[places], log_units[places] = 1.0, 1.0, np.log(factor)
            elif row.random is not None:
                loadings[places, names.index(row.random)] = factor * panel.scale[2, row.random]
        return loadings, exponents, offset, log_units

    def fixed_cells(self, internal: Floats) -> Floats:
        return np.asarray((self._cells(internal)[self.kept] + self._offset) * self._scale)

    def slopes(self, internal: Floats) -> Floats:
        """The derivatives of the fixed cells in `parameters`."""
        return np.asarray(self._cells.slopes(internal)[self.kept][:, self.parameters].toarray() * self._scale[:, None])

    def all_cells_at(self, internal: Floats, values: Floats, effects: Floats) -> Floats:
        """The `values` of all cells, with those of level 1 as they are for a unit with these effects."""
        values = values.copy()
        values[self.kept] = self.cells_at(self.fixed_cells(internal), effects)[0]
        return values[self._twin]

    def cells_at(self, fixed: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """The cells, and the factor by which the scaled ones were multiplied. Effects may have trailing axes."""
        multiplier = np.exp(np.tensordot(self.exponents, effects, 1))
        cells = fixed + np.tensordot(self.loadings, effects, 1)
        cells[self.scaled] *= multiplier
        return cells, multiplier
