"""The equations, in floating point, that say that a district has the same law as at given estimates.

Without latent variables the data fix the reduced form `Pi = (I - C)^-1 B` and `Sigma = cov(one-step errors)`. With
`A = I - C`, the equivalent values are exactly the solutions of `A Pi = B` and `A Sigma A' = Omega`. A free cell of B
or Omega only takes the value that its equation gives it, so just the restrictions remain, and they are quadratic in C.

With latent variables the data fix the means and the spectral density `S(z) = T(z) Omega T(z)*` of the observed series,
where `T(z) = (I - C - sum(Bk z^k))^-1`. It is compared at enough points of the unit circle to determine it.

Both kinds take many trial values at once, along a leading axis, and give residuals with their exact derivatives.

Reference: Rothenberg (1971), Identification in parametric models, Econometrica 39.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction
from math import comb
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...graph import longest_lags
from ...syntax import Specification, names_in
from ...system import Floats, Layout, multipliers, roots
from ..local.districts import District

Array: TypeAlias = NDArray[Any]  # real or complex

_MOST_FREQUENCIES = 64
_HIGHEST_TREND = 3
_LARGE_LOOP, _PARTNERS = 40, 8


def _spread(variances: Array) -> Floats:
    return np.sqrt(np.where(variances.real > 0, variances.real, 1.0))


def _adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


class MomentEquations:
    """A district's rows as cells of its matrices. `cells` numbers those that move, and `spread` is each variable's."""

    spread: Floats
    count: int  # of residuals
    is_polynomial = False  # set to leave out a scaling that helps least squares, but is not analytic
    followers: Collection[str] = ()  # parameters that `complete` fills in

    def __init__(self, district: District, specification: Specification, theta: Floats, moving: Collection[str]):
        listed = {parameter.name for parameter in specification.parameters}
        # The moments of sources that have no row are data, for which any valid values serve.
        self.rows = [
            row if listed.issuperset(names_in(row.value)) else row._replace(value=Fraction(row.is_variance))
            for row in district.rows
        ]
        self.layout = Layout(replace(specification, variables=tuple(district.position), rows=tuple(self.rows)))
        self.values = self.layout.row_values(theta)
        self.target = self.layout.system(self.values)
        self.cells = [i for i, row in enumerate(self.rows) if any(name in moving for name in names_in(row.value))]

    def natural_sizes(self) -> dict[str, float]:
        """For each parameter, the value that is 1 when the variables are standardised."""
        left, right = self.spread[self.layout.left], self.spread[self.layout.right]
        sizes = {"path": left / right, "covariance": left * right, "intercept": left}
        return {name: sizes[row.kind][i] for i, row in enumerate(self.rows) for name in names_in(row.value)}

    def evaluate(self, cell_values: Array) -> tuple[Array, Array]:
        """Residuals by trial, and their derivatives by trial and cell."""
        raise NotImplementedError

    def complete(self, theta: Floats) -> dict[str, float]:
        """The values of the followers at a solution."""
        return {}

    def accepts(self, cell_values: Array) -> bool:
        """Whether a solution of the equations has the same law. They have a few other solutions."""
        raise NotImplementedError


class ReducedFormEquations(MomentEquations):
    """Each equation of the model is scaled to a disturbance of variance 1, so that large paths are found as easily."""

    def __init__(
        self,
        district: District,
        specification: Specification,
        theta: Floats,
        moving: Collection[str],
        unshared: Collection[str],
    ) -> None:
        super().__init__(district, specification, theta, moving)
        size = self._size = len(district.variables)
        layout = self.layout
        # Every row is a cell of `[C | Omega | B]`, where B has a column for each predetermined regressor.
        regressors: dict[tuple[str, int], int] = {}
        columns = []
        for row, right in zip(self.rows, layout.right, strict=True):
            if row.kind == "covariance":
                columns.append(size + right)
            elif row.kind == "path" and not row.lag and right < size:
                columns.append(right)
            else:
                columns.append(2 * size + regressors.setdefault((row.right, row.lag), len(regressors)))
        self._columns = np.array(columns)
        self._table = np.zeros((size, 2 * size + len(regressors)))
        self._table[layout.left, self._columns] = self.values
        self._table[:, size : 2 * size] = self.target.omega[:size, :size]

        impact = multipliers(self._table[:, :size])
        self._sigma = impact @ self._table[:, size : 2 * size] @ impact.T
        self._pi = impact @ self._table[:, 2 * size :]
        own_spread = _spread(self._sigma.diagonal())
        reach = np.abs(self._pi / own_spread[:, None]).max(axis=0)
        self._column_scale = 1 / np.where(reach > 0, reach, 1.0)
        self.spread = np.ones(layout.size)
        self.spread[:size] = own_spread
        for (name, _), column in regressors.items():
            if district.position.get(name, 0) >= size:
                self.spread[district.position[name]] = self._column_scale[column]

        self._following = [i for i in self.cells if columns[i] >= size and self.rows[i].value in unshared]
        self.followers = {str(self.rows[i].value) for i in self._following}
        self.cells = sorted(set(self.cells).difference(self._following))
        binding = np.ones((size, size + len(regressors)), dtype=np.bool_)
        binding[layout.left[self._following], self._columns[self._following] - size] = False
        binding[:, :size] &= binding[:, :size].T.copy()
        is_moving = np.isin(np.arange(size), layout.left[self.cells])
        binding[:, :size] &= is_moving | is_moving[:, None]
        binding[:, size:] &= is_moving[:, None]
        self._restrictions = np.nonzero(binding)
        if size > _LARGE_LOOP:
            # The most correlated pairs guide the search, and `accepts` tests the others.
            closeness = np.abs(self._sigma / own_spread) * binding[:, :size]
            is_close = closeness >= np.sort(closeness, axis=1)[:, -_PARTNERS, None]
            binding[:, :size] &= is_close | is_close.T
        binding[:, :size] = np.triu(binding[:, :size])
        self._binding = np.nonzero(binding)
        self.count = int(binding.sum())

    def _residuals(self, cell_values: Array, places: tuple[Array, ...]) -> tuple[Array, Array, Array, Array]:
        """Also their scales, the covariances of the disturbances with the variables, and their variances."""
        size, trials = self._size, len(cell_values)
        lefts, columns = self.layout.left[self.cells], self._columns[self.cells]
        is_covariance = (columns >= size) & (columns < 2 * size)
        table = np.repeat(self._table[None].astype(cell_values.dtype), trials, axis=0)
        table[:, lefts, columns] = cell_values
        table[:, columns[is_covariance] - size, size + lefts[is_covariance]] = cell_values[:, is_covariance]

        weights = np.eye(size) - table[:, :, :size]
        with_variables = weights @ self._sigma
        variances = (with_variables * weights.conj()).sum(axis=2).real
        if self.is_polynomial:
            variances[:] = self.spread[:size] ** 2
        implied = np.concatenate([with_variables @ weights.swapaxes(1, 2), weights @ self._pi], axis=2)
        scale = np.concatenate([variances**-0.5, np.tile(self._column_scale, (trials, 1))], axis=1)
        i, k = places
        scale = scale[:, i] * scale[:, k]
        return (implied - table[:, :, size:])[:, i, k] * scale, scale, with_variables, variances

    def evaluate(self, cell_values: Array) -> tuple[Array, Array]:
        size, trials = self._size, len(cell_values)
        lefts, columns = self.layout.left[self.cells], self._columns[self.cells]
        is_path, is_covariance = columns < size, (columns >= size) & (columns < 2 * size)
        residuals, scale, with_variables, variances = self._residuals(cell_values, self._binding)
        i, k = self._binding

        # A path of equation i moves row i of the residuals and, for covariances, column i too. Either moves the scale.
        slopes = np.zeros((trials, len(self.cells), self.count), dtype=cell_values.dtype)
        moments = np.concatenate([with_variables.swapaxes(1, 2), np.tile(self._pi, (trials, 1, 1))], axis=2)
        for own, other in ((i, k), (k, i)):
            cell, at = np.nonzero((lefts[:, None] == own) & is_path[:, None])
            left, cause = lefts[cell], columns[cell]
            stretch = 0.0 if self.is_polynomial else with_variables[:, left, cause].conj() / variances[:, left]
            slopes[:, cell, at] += residuals[:, at] * stretch - moments[:, cause, other[at]] * scale[:, at]
        is_own = (lefts[:, None] == i) & (columns[:, None] - size == k)
        is_mirrored = (lefts[:, None] == k) & (columns[:, None] - size == i) & is_covariance[:, None]
        cell, at = np.nonzero(is_own | is_mirrored)
        slopes[:, cell, at] = -scale[:, at]
        return residuals, slopes

    def accepts(self, cell_values: Array) -> bool:
        """Not if it breaks a restriction that was left out, or has a singular I - C."""
        if not np.abs(self._residuals(cell_values[None], self._restrictions)[0]).max(initial=0) < 1e-7:
            return False
        table = self._table.astype(cell_values.dtype)
        table[self.layout.left[self.cells], self._columns[self.cells]] = cell_values
        weights = (np.eye(self._size) - table[:, : self._size]) * self.spread[: self._size]
        return bool(np.linalg.cond(weights / np.linalg.norm(weights, axis=1, keepdims=True)) < 1e6)

    def complete(self, theta: Floats) -> dict[str, float]:
        size, layout = self._size, self.layout
        weights = np.eye(size) - layout.system(layout.row_values(theta)).paths[0, :size, :size]
        table = np.hstack([weights @ self._sigma @ weights.T, weights @ self._pi])
        return {str(self.rows[i].value): table[layout.left[i], self._columns[i] - size] for i in self._following}


class SpectralEquations(MomentEquations):
    """Outside causes are white noise. Residuals are whitened by the target's spectrum, so every frequency counts."""

    def __init__(self, district: District, specification: Specification, theta: Floats, moving: Collection[str]):
        super().__init__(district, specification, theta, moving)
        size, lags = self.layout.size, self.layout.lags
        own, inputs = list(district.observed), list(range(len(district.variables), size))
        self._seen = [*own, *inputs]
        self._latent = [i for i in range(size) if i not in self._seen]
        state = sum(longest_lags(district.paths).values())
        count = min(2 * state + 1, _MOST_FREQUENCIES)
        # Each series adds conditions, so with several a few frequencies guide the search, and `accepts` tests all.
        self._guiding = slice(None, None, max(1, min(len(own), count // 4)))
        self._delays = np.exp(1j * np.outer((np.arange(count) + 0.4) * np.pi / count, lags))
        transfer = multipliers(np.tensordot(self._delays, self.target.paths, 1))

        # Each outside cause gets the variance that makes it matter about as much as the disturbances.
        noise = _spread(np.einsum("fii->i", transfer @ self.target.omega @ _adjoint(transfer)) / count)
        gains = np.abs(transfer / noise[:, None])[:, own].max(axis=(0, 1))
        self._input_variances = np.zeros((size, size))
        self._input_variances[inputs, inputs] = np.where(gains > 0, gains, 1.0)[inputs] ** -2
        spectrum = transfer @ (self.target.omega + self._input_variances) @ _adjoint(transfer)
        self.spread = _spread(np.median(np.einsum("fii->fi", spectrum).real, axis=0))
        seen = spectrum[:, self._seen][:, :, self._seen]
        # The ridge keeps an identity, whose spectrum is singular, from getting an infinite weight.
        ridge = 1e-2 * np.eye(len(self._seen)) * _spread(np.einsum("fii->fi", seen))[:, None] ** 2
        self._whitener = np.linalg.inv(np.linalg.cholesky(seen + ridge))
        self._whitened = self._whitener @ seen @ _adjoint(self._whitener)
        self._upper = np.triu(np.ones(seen.shape[1:], dtype=np.bool_))
        self._fit_means()
        self.count = seen[self._guiding].size + self._mean.size

    def _fit_means(self) -> None:
        """With a unit root and a drift the mean is a polynomial in time, held as in local/means.py."""
        size, lags = self.layout.size, self.layout.lags
        for degrees in range(1, _HIGHEST_TREND + 2):
            self._differences = np.zeros((len(lags), degrees, degrees))
            for order in range(degrees):
                for slot, lag in enumerate(lags):
                    self._differences[slot] += (-1) ** order * comb(lag, order) * np.eye(degrees, k=order)
            operator = self._mean_operator(self.target.paths[None])[0]
            intercepts = np.pad(self.target.intercepts / self.spread, (0, (degrees - 1) * size))
            self._mean = np.linalg.lstsq(operator, intercepts, rcond=1e-11)[0]
            if np.abs(operator @ self._mean - intercepts).max() <= 1e-9 * np.abs(intercepts).max():
                break

    def _mean_operator(self, paths: Floats) -> Floats:
        """What takes the coefficients of the standardised means to the intercepts."""
        standardised = paths * self.spread / self.spread[:, None]
        blocks = np.einsum("lde,tlij->tdiej", self._differences, standardised)
        width = blocks.shape[1] * blocks.shape[2]
        return np.asarray(np.eye(width) - blocks.reshape(len(paths), width, width))

    def _matrices(self, cell_values: Array) -> tuple[Array, Array, Array]:
        """The paths, Omega and intercepts of each trial."""
        paths, omega, intercepts = (
            np.repeat(matrix[None].astype(cell_values.dtype), len(cell_values), axis=0) for matrix in self.target[1:]
        )
        layout = self.layout
        for cell, values in zip(self.cells, cell_values.T, strict=True):
            left, right, kind = layout.left[cell], layout.right[cell], self.rows[cell].kind
            if kind == "path":
                paths[:, layout.lag_slot[cell], left, right] = values
            elif kind == "covariance":
                omega[:, left, right] = omega[:, right, left] = values
            else:
                intercepts[:, left] = values
        return paths, omega, intercepts

    def evaluate(self, cell_values: Array) -> tuple[Array, Array]:
        paths, omega, intercepts = self._matrices(cell_values)
        spectra, means = self._spectra(paths, omega, self._guiding), self._means(paths, intercepts)
        return np.concatenate([spectra[0], means[0]], axis=-1), np.concatenate([spectra[1], means[1]], axis=-1)

    def _spectra(self, paths: Floats, omega: Floats, frequencies: slice) -> tuple[Floats, Floats]:
        layout, trials = self.layout, len(paths)
        transfer = multipliers(np.einsum("fl,tlij->tfij", self._delays[frequencies], paths))
        shocks = self._whitener[frequencies] @ transfer[:, :, self._seen]
        moved = shocks @ (omega + self._input_variances)[:, None]
        gap = moved @ _adjoint(shocks) - self._whitened[frequencies]

        # Each derivative is `u v* + v u*`, with u the response to the cell's own equation.
        kinds = np.array([self.rows[cell].kind for cell in self.cells])
        left, right = layout.left[self.cells], layout.right[self.cells]
        delays = self._delays[frequencies, None, layout.lag_slot[self.cells]].conj()
        through_path = (moved @ _adjoint(transfer))[..., right] * delays
        share = np.where(left == right, 0.5, 1.0) * (kinds == "covariance")
        u = shocks[..., left].transpose(0, 3, 1, 2)
        v = np.where(kinds == "path", through_path, shocks[..., right] * share).transpose(0, 3, 1, 2)
        half = u[..., None] * v.conj()[..., None, :]
        slopes = half + _adjoint(half)
        # A Hermitian matrix is as many real numbers as it has cells.
        return (
            np.where(self._upper, gap.real, gap.imag).reshape(trials, -1),
            np.where(self._upper, slopes.real, slopes.imag).reshape(trials, len(self.cells), -1),
        )

    def _means(self, paths: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """The latent means adjust by least squares, and are projected out of the derivatives (Kaufman, 1975)."""
        layout, size, degrees = self.layout, self.layout.size, self._differences.shape[1]
        operator = self._mean_operator(paths)
        shortfall = -operator @ self._mean
        shortfall[:, :size] += intercepts / self.spread
        hidden = [degree * size + i for degree in range(degrees) for i in self._latent]
        solver = np.linalg.pinv(operator[:, :, hidden], rcond=1e-11)
        means = np.tile(self._mean, (len(paths), 1))
        means[:, hidden] += (solver @ shortfall[..., None])[..., 0]
        means = means.reshape(len(paths), degrees, size)

        slopes = np.zeros((len(paths), len(self.cells), degrees, size))
        for place, cell in enumerate(self.cells):
            left, right = layout.left[cell], layout.right[cell]
            if self.rows[cell].kind == "intercept":
                slopes[:, place, 0, left] = 1 / self.spread[left]
            elif self.rows[cell].kind == "path":
                lagged = means[:, :, right] @ self._differences[layout.lag_slot[cell]].T
                slopes[:, place, :, left] = lagged * self.spread[right] / self.spread[left]
        remainder = (np.eye(degrees * size) - operator[:, :, hidden] @ solver) / (1 + np.abs(self._mean).max())
        return (remainder @ shortfall[..., None])[..., 0], slopes.reshape(*slopes.shape[:2], -1) @ remainder

    def accepts(self, cell_values: Array) -> bool:
        """The spectrum cannot tell a root from its reciprocal, but the autocovariances can."""
        paths, omega, _ = self._matrices(cell_values[None].real)
        if not np.abs(self._spectra(paths, omega, slice(None))[0]).max() < 1e-7:
            return False
        systems = (self.target, self.target._replace(paths=paths[0]))
        moduli = (np.sort(np.abs(roots(system))) for system in systems)
        old, new = (values[values > 1 + 1e-4] for values in moduli)
        return len(old) == len(new) and np.allclose(old, new, rtol=1e-5)
