"""From parameters to the standardised matrices of every regime and of level 2, with derivatives.

All matrices are views of one vector of *cells*, which is linear in the rows of the table. Each is `[omega, paths]`: the
covariance of the disturbances, then the coefficients of the columns that `Panel` lists. The likelihoods give their
gradients in the cells, and `slopes` carries those to the parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...syntax import is_affine
from ...system import Flags, Floats, VectorFunction, multipliers
from .intercepts import Intercepts, RegimeRows
from .panel import Panel
from .unit_factors import STANDARDISED

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The last cells are these numbers, so that a table of places among the cells can hold them too.
ZERO_CELL, ONE_CELL, MINUS_ONE_CELL = -3, -2, -1
COMPLEX_STEP = 1e-30
_DIFFUSE_VARIANCE = 1e5


class Matrices(NamedTuple):
    """With any leading axes of the cells."""

    within: Any  # (regimes, variables, variables + columns)
    between: Any  # (groups, effects, effects + effects + unit_known)
    presample: Any  # (groups, lagged, lagged + known + effects) under a stationary or zero start, and else empty


class ReducedForm(NamedTuple):
    """Equations solved for their own variables: `slopes` of the other columns, and the covariance of the errors."""

    impact: Any
    slopes: Any
    covariance: Any

    @classmethod
    def of(cls, equations: Any) -> ReducedForm:
        size = equations.shape[-2]
        impact = multipliers(equations[..., size : 2 * size])
        return cls(impact, impact @ equations[..., 2 * size :], impact @ equations[..., :size] @ impact.mT)

    def gradient(self, by_slopes: Any, by_covariance: Any) -> Any:
        """In the equations' `[omega, paths]`, from gradients in the reduced form."""
        by_current = by_slopes @ self.slopes.mT + 2 * by_covariance @ self.covariance
        return self.impact.mT @ np.concatenate([by_covariance @ self.impact, by_current, by_slopes], axis=-1)


def _regime_rows(panel: Panel, level: int, group: str | None, wave: int | None) -> RegimeRows:
    held = set(map(id, panel.table.regime(level, group, wave).rows))
    return RegimeRows(
        level, panel.groups.index(group), [i for i, row in enumerate(panel.table.rows) if id(row) in held]
    )


class Cells:
    def __init__(self, panel: Panel, start: str, diffuse: tuple[str, ...]) -> None:
        from scipy.sparse import csr_array

        self.panel, table = panel, panel.table
        size, lags, known, effects = map(len, (panel.variables, panel.lagged, panel.known, panel.effects))
        self.has_presample = start in ("stationary", "zero")
        groups, presample = len(panel.groups), lags if self.has_presample else 0
        self._shapes = (
            (len(panel.regimes), size, 2 * size + lags + known + effects),
            (groups, effects, 2 * effects + len(panel.unit_known)),
            (groups, presample, presample + known + effects),
        )
        self._ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        self.size = int(self._ends[-1]) + 3
        self.places = self.split(np.arange(self.size))
        self.constant_column, self.effect_column = 2 * size + lags, 2 * size + lags + known
        self.parameters = len(table.parameters)
        self.row_values = VectorFunction([row.value for row in table.rows], table)
        self.is_linear = not self.has_presample and all(is_affine(row.value) for row in table.rows)
        self._presample = _Presample(panel, start == "zero", diffuse) if self.has_presample else None

        self._base = np.zeros(self.size)
        self._base[[ONE_CELL, MINUS_ONE_CELL]] = 1.0, -1.0
        self._entries: list[tuple[int, int, float]] = []
        # For each row, its cells in the regimes where it holds, and what its value is multiplied by there.
        self.row_cells: list[list[int]] = [[] for _ in table.rows]
        self.row_factor = np.ones(len(table.rows))
        within = [_regime_rows(panel, 1, *regime) for regime in panel.regimes]
        between = [_regime_rows(panel, 2, group, None) for group in panel.groups]
        self.intercepts = Intercepts(panel, within + between, diffuse)
        for regime, places in zip(within + between, [*self.places.within, *self.places.between], strict=True):
            self._place_rows(regime, places)
        self.has_prior = np.array(list(map(self._give_start_a_prior, within, self.places.within)))
        cells, rows, factors = np.array(self._entries).reshape(-1, 3).T
        self._linear = csr_array((factors, (cells.astype(int), rows.astype(int))), (self.size, len(table.rows)))
        self.is_free: Flags = abs(self._linear) @ np.array([not row.is_fixed for row in table.rows], float) > 0
        self.is_free[self.places.presample] = True
        self._constant_slopes = self._row_slopes(np.ones(self.parameters)) if self.is_linear else None

    def _place_rows(self, regime: RegimeRows, places: Any) -> None:
        panel, level, rows = self.panel, regime.level, self.panel.table.rows
        names = panel.variables if level == 1 else panel.effects
        constant = self.constant_column if level == 1 else 2 * len(names)
        equation, column = {name: i for i, name in enumerate(names)}, self._columns(level)
        is_centred = {rows[at].left for at in regime.rows if at in self.intercepts.unrestricted}
        is_centred |= self.intercepts.absorbed if level == 1 else set()
        for name in equation.keys() - is_centred:
            self._base[places[equation[name], constant]] = -panel.centre[level, name] / panel.scale[level, name]
        for at, row in ((at, rows[at]) for at in regime.rows if rows[at].left in equation):
            i, scale = equation[row.left], panel.scale[level, row.left]
            if row.kind == "covariance":
                j = equation[row.right]
                self._enter(at, {places[i, j], places[j, i]}, 1 / (scale * panel.scale[level, row.right]))
            elif row.kind == "path":
                cause = (2 if row.is_cross_level else level, row.right)
                key = (row.right, None if row.is_cross_level else row.lag)
                self._enter(at, {places[i, column[key]]}, panel.scale[cause] / scale)
                if row.left not in is_centred:
                    self._entries.append((places[i, constant], at, panel.centre[cause] / scale))
            elif at in self.intercepts.unrestricted:
                self._enter(at, {places[i, constant]}, 1.0)
            elif row.left not in is_centred:
                self._enter(at, {places[i, constant]}, 1 / scale)

    def _give_start_a_prior(self, regime: RegimeRows, places: Any) -> Flags:
        """A first row without equations gets the mean and the variance of its whole column."""
        modelled = {row.left for row in map(self.panel.table.rows.__getitem__, regime.rows) if row.is_variance}
        has_prior = np.array([name not in modelled for name in self.panel.variables], np.bool_)
        self._base[places.diagonal()[has_prior]], self._base[places[has_prior, self.constant_column]] = 1.0, 0.0
        return has_prior

    def _enter(self, at: int, cells: set[int], factor: float) -> None:
        self.row_factor[at] = 1.0 if self.panel.table.rows[at].label == STANDARDISED else factor
        self._entries += [(cell, at, self.row_factor[at]) for cell in cells]
        self.row_cells[at] += sorted(cells)

    def _columns(self, level: int) -> dict[tuple[str, int | None], int]:
        """The column of each cause and lag. A level 2 cause at level 1 has the lag None."""
        panel = self.panel
        if level == 2:
            return {(name, 0): len(panel.effects) + j for j, name in enumerate([*panel.effects, *panel.unit_known])}
        keys: list[tuple[str, int | None]] = [*((name, 0) for name in panel.variables), *panel.lagged, *panel.known]
        columns = {key: len(panel.variables) + j for j, key in enumerate(keys)}
        columns |= {(name, None): columns[name, 0] for name, _ in panel.known if name in panel.unit_known}
        return columns | {(name, None): self.effect_column + j for j, name in enumerate(panel.effects)}

    def split(self, cells: Any) -> Matrices:
        starts = [0, *self._ends[:-1]]
        return Matrices(
            *(
                cells[..., start:end].reshape(*cells.shape[:-1], *shape)
                for start, end, shape in zip(starts, self._ends, self._shapes, strict=True)
            )
        )

    def __call__(self, internal: Floats) -> Floats:
        """Raises LinAlgError where a stationary start has no law."""
        return np.asarray(self.with_presample(self.without_presample(internal)))

    def without_presample(self, internal: Floats) -> Floats:
        return np.asarray(self._base + self._linear @ self.row_values(internal))

    def with_presample(self, cells: Any) -> Any:
        """Fills in the presample from the equations, in place. The cells may have leading axes."""
        if self._presample is not None:
            equations = self.split(cells).within[..., self.panel.first_regimes, :, :]
            cells[..., self.places.presample] = self._presample.law(equations)[0]
        return cells

    def through_presample(self, cells: Any, gradient: Any) -> Any:
        """The gradient with its part in the presample moved to the equations that it follows from."""
        if self._presample is None:
            return gradient
        first, moved = self.panel.first_regimes, gradient + np.zeros_like(cells)
        pull_back = self._presample.law(self.split(cells).within[..., first, :, :])[1]
        moved[..., self.places.within[first]] += pull_back(self.split(gradient).presample)
        moved[..., self.places.presample] = 0.0
        return moved

    def _row_jacobian(self, internal: Floats) -> csr_array:
        from scipy.sparse import csr_array

        rows, parameters, slopes = self.row_values.jacobian_entries(internal)
        return csr_array((slopes, (rows, parameters)), (self._linear.shape[1], self.parameters))

    def _row_slopes(self, internal: Floats) -> csr_array:
        slopes: csr_array = self._linear @ self._row_jacobian(internal)
        return slopes

    def row_slopes(self, internal: Floats) -> csr_array:
        """(cells, parameters), without the presample."""
        return self._row_slopes(internal) if self._constant_slopes is None else self._constant_slopes

    def slopes(self, internal: Floats) -> csr_array:
        """(cells, parameters)"""
        if self._presample is None:
            return self.row_slopes(internal)
        from scipy.sparse import csr_array

        return csr_array(self.with_presample(self.stepped(internal)).imag.T / COMPLEX_STEP)

    def stepped(self, internal: Floats) -> Any:
        """The cells after an imaginary step in each parameter, which differentiates any analytic function of them."""
        return self(internal) + 1j * COMPLEX_STEP * self.row_slopes(internal).T.toarray()

    def score(self, internal: Floats, cells: Floats, gradient: Floats) -> Floats:
        """From a gradient in the cells, which may have a leading axis."""
        return np.asarray((self.row_slopes(internal).T @ self.through_presample(cells, gradient).T).T)

    def curvature(self, internal: Floats, cells: Floats, gradient: Floats) -> Floats:
        """The Hessian of `gradient @ self(internal)`."""
        curvature = self.row_values.curvature(internal, self._linear.T @ self.through_presample(cells, gradient))
        if self._presample is not None:
            changes = self.through_presample(self.stepped(internal), gradient).imag / COMPLEX_STEP
            curvature += self.row_slopes(internal).T @ changes.T
        return curvature


class _Presample:
    """The law of the lagged cells before a first row: stationary, or at their means. Unit roots start diffuse.

    With companion matrix `T`, the mean is `inv(I - T) D` times the other columns, and the covariance solves the
    Lyapunov equation `P = T P T' + Q`. Repeated squaring solves it for many matrices at once, complex ones too.
    """

    def __init__(self, panel: Panel, is_zero: bool, diffuse: tuple[str, ...]) -> None:
        is_diffuse = np.array([name in diffuse for name, _ in panel.lagged])
        is_newest = panel.lag_length == 1
        self._newest = np.eye(len(panel.variables))[panel.lag_variable] * (is_newest & ~is_diffuse)[:, None]
        self._shift = np.eye(len(is_newest), k=-1) * ~is_newest[:, None]
        self._is_zero = is_zero
        self._diffuse = np.diag(is_diffuse * _DIFFUSE_VARIANCE)

    def law(self, equations: Any) -> tuple[Any, Callable[[Any], Any]]:
        """`[covariance, slopes]`, and the map from a gradient in those to one in the equations."""
        newest, size, reduced = self._newest, len(self._shift), ReducedForm.of(equations)
        transition = self._shift + newest @ reduced.slopes[..., :size]
        long_run = multipliers(transition)
        means = long_run @ newest @ reduced.slopes[..., size:]
        powers = [] if self._is_zero else _squarings(transition)
        covariance = _lyapunov(powers, newest @ reduced.covariance @ newest.T * (not self._is_zero))

        def pull_back(gradient: Any) -> Any:
            by_covariance = (gradient[..., :size] + gradient[..., :size].mT) / 2 * (not self._is_zero)
            adjoint, by_inputs = (
                _lyapunov([power.mT for power in powers], by_covariance),
                long_run.mT @ gradient[..., size:],
            )
            by_transition = 2 * adjoint @ transition @ covariance + by_inputs @ means.mT
            by_slopes = newest.T @ np.concatenate([by_transition, by_inputs], axis=-1)
            return reduced.gradient(by_slopes, newest.T @ adjoint @ newest)

        return np.concatenate([covariance + self._diffuse, means], axis=-1), pull_back


def _squarings(transition: Any) -> list[Any]:
    """The powers 1, 2, 4, ... until they vanish. Raises LinAlgError if they never do."""
    powers = [transition]
    while (size := np.abs(powers[-1]).max(initial=0.0)) > 1e-12:
        if len(powers) > 36 or not size < 1e12:
            raise np.linalg.LinAlgError
        powers.append(powers[-1] @ powers[-1])
    return powers


def _lyapunov(powers: list[Any], noise: Any) -> Any:
    for power in powers:
        noise = noise + power @ noise @ power.mT
    return noise
