"""From parameters to the standardised matrices of every regime and of level 2, with derivatives.

All matrices are views of one vector of *cells*, which is linear in the rows of the table. Each is `[omega, paths]`: the
covariance of the disturbances, then the coefficients of the columns that `Panel` lists. The likelihoods give their
gradients in the cells, and `slopes` carries those to the parameters.

An intercept that nothing restricts is replaced by that of the centred equation, so large means cost no precision.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...syntax import Call, Row, names_in
from ...system import Flags, Floats, VectorFunction, multipliers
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
        self.is_linear = not self.has_presample and not any(isinstance(row.value, Call) for row in table.rows)
        self._presample = _Presample(panel, start == "zero", diffuse) if self.has_presample else None

        self._base = np.zeros(self.size)
        self._base[[ONE_CELL, MINUS_ONE_CELL]] = 1.0, -1.0
        self._entries: list[tuple[int, int, float]] = []
        self._shifts: list[tuple[int, int, float]] = []
        self._loose_scale, self._loose_centre = np.ones(self.parameters), np.zeros(self.parameters)
        self._row_place = {id(row): i for i, row in enumerate(table.rows)}
        self._parameter_place = {parameter.name: i for i, parameter in enumerate(table.parameters)}
        # For each row, its cells in the regimes where it holds, and what its value is multiplied by there.
        self.row_cells: list[list[int]] = [[] for _ in table.rows]
        self.row_factor = np.ones(len(table.rows))
        self.has_prior = np.zeros((len(panel.regimes), size), np.bool_)
        self._place_rows()
        cells, rows, factors = np.array(self._entries).reshape(-1, 3).T
        self._linear = csr_array((factors, (cells.astype(int), rows.astype(int))), (self.size, len(table.rows)))
        loose, rows, centres = np.array(self._shifts).reshape(-1, 3).T
        self._shift = csr_array((centres, (loose.astype(int), rows.astype(int))), (self.parameters, len(table.rows)))
        self.is_free: Flags = abs(self._linear) @ np.array([not row.is_fixed for row in table.rows], float) > 0
        self.is_free[self.places.presample] = True
        self._constant_slopes = self._row_slopes(np.ones(self.parameters)) if self.is_linear else None

    def _place_rows(self) -> None:
        panel, table = self.panel, self.panel.table
        regimes = [
            (1, table.regime(1, group, wave).rows, places)
            for (group, wave), places in zip(panel.regimes, self.places.within, strict=True)
        ]
        regimes += [
            (2, table.regime(2, group).rows, places)
            for group, places in zip(panel.groups, self.places.between, strict=True)
        ]
        loose = self._loose_intercepts([rows for _, rows, _ in regimes])
        shifted: set[int] = set()
        for regime, (level, rows, places) in enumerate(regimes):
            names = panel.variables if level == 1 else panel.effects
            constant = self.constant_column if level == 1 else 2 * len(names)
            equation, column = {name: i for i, name in enumerate(names)}, self._columns(level)
            own = {row.left: row for row in rows if id(row) in loose}
            for name, i in equation.items():
                if name not in own:
                    self._base[places[i, constant]] = -panel.centre[level, name] / panel.scale[level, name]
            for row in rows:
                if row.left not in equation:
                    continue
                i, scale = equation[row.left], panel.scale[level, row.left]
                if row.kind == "covariance":
                    j, factor = equation[row.right], 1 / (scale * panel.scale[level, row.right])
                    self._enter(row, {places[i, j], places[j, i]}, factor)
                elif row.kind == "intercept":
                    self._enter(row, {places[i, constant]}, 1.0 if row.left in own else 1 / scale)
                else:
                    cause = (2 if row.is_cross_level else level, row.right)
                    factor = panel.scale[cause] / scale
                    key = (row.right, None) if row.is_cross_level else (row.right, row.lag)
                    self._enter(row, {places[i, column[key]]}, factor)
                    place, centre = self._row_place[id(row)], panel.centre[cause]
                    if row.left not in own:
                        self._entries.append((places[i, constant], place, centre / scale))
                    elif id(own[row.left]) not in shifted:
                        self._shifts.append((self._parameter_place[str(own[row.left].value)], place, centre))
            for name, row in own.items():
                shifted.add(id(row))
                at = self._parameter_place[str(row.value)]
                self._loose_scale[at], self._loose_centre[at] = panel.scale[level, name], panel.centre[level, name]
            if level == 1:
                self._give_start_a_prior(rows, regime)

    def _give_start_a_prior(self, rows: tuple[Row, ...], regime: int) -> None:
        """A first row without equations gets the mean and the variance of its whole column."""
        modelled, places = {row.left for row in rows if row.is_variance}, self.places.within[regime]
        for i, name in enumerate(self.panel.variables):
            if name not in modelled:
                self.has_prior[regime, i] = True
                self._base[places[i, i]], self._base[places[i, self.constant_column]] = 1.0, 0.0

    def _enter(self, row: Row, cells: set[int], factor: float) -> None:
        place, factor = self._row_place[id(row)], 1.0 if row.label == STANDARDISED else factor
        self._entries += [(cell, place, factor) for cell in cells]
        self.row_cells[place] += sorted(cells)
        self.row_factor[place] = factor

    def _columns(self, level: int) -> dict[tuple[str, int | None], int]:
        """The column of each cause and lag. A level 2 cause at level 1 has the lag None."""
        panel = self.panel
        if level == 2:
            return {(name, 0): len(panel.effects) + j for j, name in enumerate([*panel.effects, *panel.unit_known])}
        keys: list[tuple[str, int | None]] = [*((name, 0) for name in panel.variables), *panel.lagged, *panel.known]
        columns = {key: len(panel.variables) + j for j, key in enumerate(keys)}
        columns |= {(name, None): columns[name, 0] for name, _ in panel.known if name in panel.unit_known}
        return columns | {(name, None): self.effect_column + j for j, name in enumerate(panel.effects)}

    def _loose_intercepts(self, regimes: list[tuple[Row, ...]]) -> set[int]:
        """The intercepts that are tied to nothing, and have the same paths beside them wherever they hold."""
        table = self.panel.table
        expressions = [*(row.value for row in table.rows), *(rule.expression for rule in table.inequalities)]
        uses = Counter(name for one in expressions if not isinstance(one, Fraction) for name in names_in(one))
        free = {one.name for one in table.parameters if uses[one.name] == 1 and one.upper == -one.lower == np.inf}
        company: dict[int, set[frozenset[int]]] = {}
        for rows in regimes:
            paths: dict[str, list[int]] = {}
            for row in rows:
                if row.kind == "path":
                    paths.setdefault(row.left, []).append(id(row))
            for row in rows:
                if row.kind == "intercept" and isinstance(row.value, str) and row.value in free:
                    company.setdefault(id(row), set()).add(frozenset(paths.get(row.left, ())))
        return {row for row, kinds in company.items() if len(kinds) == 1}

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
        return self._linear @ self._row_jacobian(internal)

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

    def to_user(self, internal: Floats) -> Floats:
        """The parameters with every intercept in the user's units."""
        return np.asarray(internal * self._loose_scale + self._loose_centre - self._shift @ self.row_values(internal))

    def to_user_jacobian(self, internal: Floats) -> Floats:
        return np.asarray(np.diag(self._loose_scale) - (self._shift @ self._row_jacobian(internal)).toarray())

    def from_user(self, theta: Floats) -> Floats:
        return np.asarray((theta + self._shift @ self.row_values(theta) - self._loose_centre) / self._loose_scale)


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
