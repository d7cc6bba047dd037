"""The unit means that a fit supplies, as loadings on standard normal factors `f`.

A free covariance is maximised through its symmetric root, `u = U f`, which keeps it positive semidefinite and has no
boundary. Where the paths are the same in every wave, the factors enter the equations instead, as random intercepts:

    y[t] = sum(B[k] y[t - k]) + H f + e[t],   so that   u = inv(I - sum(B)) H f.

It is the same model, but it stays regular where a root passes through 1, as those of short panels and of trending
sources do, and where a unit mean has no variance for the first wave to depend on.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...syntax import ONE, Level, Parameter, Row, Specification
from ...system import Floats
from .matrices import COMPLEX_STEP, Cells

_RIDGE = 1e-14


def factor_of(name: str) -> str:
    return f"`factor {name}"  # no name in a model text can hold a backtick


def with_factors(table: Specification, means: tuple[str, ...], in_equations: bool) -> Specification:
    """The table over the same parameters, of which the covariances of `means` are now loadings."""
    assert table.between is not None
    rows, roots = [], set()
    for row in table.rows:
        if row.level == 2 and row.kind == "covariance" and row.left in means:
            roots.add(row.value)
            loading = row._replace(kind="path", level=1 if in_equations else 2, is_cross_level=in_equations)
            for name, other in dict.fromkeys([(row.left, row.right), (row.right, row.left)]):
                rows.append(loading._replace(left=name, right=factor_of(other)))
        elif not in_equations or not (row.level == 2 or row.is_cross_level) or row.right not in table.variables:
            rows.append(row)
        elif row.wave is not None:
            rows.append(row._replace(right=factor_of(row.right)))
    factors = tuple(map(factor_of, means))
    rows += [Row("covariance", name, name, 0, ONE, level=2) for name in factors]
    kept = tuple(name for name in table.between.variables if not in_equations or name not in table.variables)
    return replace(
        table,
        rows=tuple(rows),
        parameters=tuple(Parameter(one.name) if one.name in roots else one for one in table.parameters),
        between=Level((*factors, *kept), factors),
    )


def _symmetric_root(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray((axes * np.sqrt(variances.clip(0))) @ axes.T)


class UnitFactors:
    """Converts between the table's covariances and first-wave paths, and the loadings that stand in their places."""

    def __init__(
        self, table: Specification, cells: Cells, means: tuple[str, ...], in_equations: bool, walks: tuple[str, ...]
    ) -> None:
        assert table.between is not None
        self._cells, self.in_equations, panel = cells, in_equations, cells.panel
        place = {parameter.name: i for i, parameter in enumerate(panel.table.parameters)}
        self._means = np.array([panel.variables.index(name) for name in means], np.intp)
        have_means = {*table.between.variables, *table.latent}.difference(walks)
        self._centred = np.flatnonzero([name in have_means for name in panel.variables])
        self._factor_columns = slice(cells.effect_column, cells.effect_column + len(means))
        self._lag_sums = np.eye(len(panel.variables))[[*range(len(panel.variables)), *panel.lag_variable]]
        scale = np.array([panel.scale[1, name] for name in panel.variables])
        self._variance_scale = np.outer(scale[self._means], scale[self._means])

        self._roots = np.zeros((len(panel.groups), len(means), len(means)), np.intp)
        starts = []
        for row in table.rows:
            if row.level == 2 and row.kind == "covariance" and row.left in means:
                group = slice(None) if row.group is None else panel.groups.index(row.group)
                one, other = means.index(row.left), means.index(row.right)
                self._roots[group, one, other] = self._roots[group, other, one] = place[str(row.value)]
            elif in_equations and row.is_cross_level and row.wave is not None and row.right in means:
                regime, effect = panel.regimes.index((row.group, row.wave)), panel.variables.index(row.left)
                starts.append((place[str(row.value)], regime, effect, means.index(row.right)))
        self._starts, *start_cells = np.array(starts, np.intp).reshape(-1, 4).T
        self._start_cells = tuple(start_cells)
        self._start_scale = scale[start_cells[1]] / scale[self._means[start_cells[2]]]
        self._regime_group = np.arange(len(panel.regimes)) * len(panel.groups) // len(panel.regimes)
        self.parameters = np.union1d(self._roots, self._starts)

    def _long_run(self, within: Any) -> Any:
        """`I - sum(B)` of each regime."""
        size = within.shape[-2]
        return np.eye(size) - within[..., size : size + len(self._lag_sums)] @ self._lag_sums

    def mean_loadings(self, cell_values: Any) -> Any:
        """(groups, variables, factors): each variable's unit mean, if the factors are in the equations."""
        steady = self._cells.split(cell_values).within[..., self._cells.panel.steady_regimes, :, :]
        at, loadings = self._centred, np.zeros_like(steady[..., self._factor_columns])
        long_run = self._long_run(steady)[..., at[:, None], at] + _RIDGE * np.eye(len(at))
        loadings[..., at, :] = np.linalg.solve(long_run, steady[..., at, self._factor_columns])
        return loadings

    def _converted(self, internal: Any, cell_values: Any) -> Any:
        converted, root = internal.copy(), internal[..., self._roots]
        if self.in_equations:
            loadings, within = self.mean_loadings(cell_values), self._cells.split(cell_values).within
            root = loadings[..., self._means, :]
            inverse = root.mT @ np.linalg.inv(root @ root.mT + _RIDGE * np.eye(len(self._means)))
            beyond_means = (
                within[..., self._factor_columns] - self._long_run(within) @ loadings[..., self._regime_group, :, :]
            )
            paths = beyond_means @ inverse[..., self._regime_group, :, :]
            converted[..., self._starts] = paths[(..., *self._start_cells)] * self._start_scale
        converted[..., self._roots] = root @ root.mT * self._variance_scale
        return converted[..., self.parameters]

    def to_table(self, internal: Floats) -> Floats:
        """The table's values of `parameters`."""
        return np.asarray(self._converted(internal, self._cells(internal)))

    def to_table_jacobian(self, internal: Floats) -> Floats:
        stepped = internal + 1j * COMPLEX_STEP * np.eye(len(internal))
        return np.asarray(self._converted(stepped, self._cells.stepped(internal)).imag.T / COMPLEX_STEP)

    def from_table(self, internal: Floats) -> Floats:
        """`internal` has the table's values at `parameters`, and the result has the loadings."""
        converted = internal.copy()
        root = np.array([_symmetric_root(one) for one in internal[self._roots] / self._variance_scale])
        if self.in_equations:
            long_run = self._long_run(self._cells.split(self._cells(internal)).within)
            steady, others = long_run[self._cells.panel.steady_regimes], np.setdiff1d(self._centred, self._means)
            loadings = np.zeros((len(root), long_run.shape[1], len(self._means)))
            loadings[:, self._means] = root
            among_others = steady[:, others[:, None], others] + _RIDGE * np.eye(len(others))
            loadings[:, others] = -np.linalg.solve(among_others, steady[:, others] @ loadings)
            left, sizes, right = np.linalg.svd((steady @ loadings)[:, self._means])
            loadings = (loadings @ right.mT @ left.mT)[self._regime_group]  # turned so that H is symmetric
            root = (left * sizes[:, None, :]) @ left.mT
            paths = np.zeros_like(loadings)
            paths[self._start_cells] = internal[self._starts] / self._start_scale
            converted[self._starts] = (paths @ loadings[:, self._means] + long_run @ loadings)[self._start_cells]
        converted[self._roots] = root
        return converted
