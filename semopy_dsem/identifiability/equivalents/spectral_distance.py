"""How far, in floating point, the law of a district is from that at a target."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ...syntax import Specification, names_in
from ...system import Floats, Layout, roots
from ..local.districts import District

_MOST_FREQUENCIES = 64


def _spread(spectrum: Any) -> Floats:
    variances = np.einsum("fii->i", spectrum).real / len(spectrum)
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _sandwich(outer: Any, inner: Any) -> Any:
    return outer @ inner @ outer.conj().swapaxes(1, 2)


class DistrictLaw:
    """Spectra on the unit circle and means, in units of the target's spread. Outside causes are white noise."""

    def __init__(self, district: District, specification: Specification, target: Floats) -> None:
        listed = {row.name for row in specification.rows}
        # The moments of sources that have no row are data, for which any valid values serve.
        rows = tuple(r if r.name in listed else r._replace(value=Fraction(r.is_variance)) for r in district.rows)
        self._rows = rows
        self._layout = layout = Layout(replace(specification, variables=tuple(district.position), rows=rows))
        self._own, inputs = list(district.observed), list(range(len(district.variables), layout.size))
        self._seen = [*self._own, *inputs]
        self._can_whiten = not district.latent and not district.is_singular
        count = min(layout.size * layout.lags[-1] + 1, _MOST_FREQUENCIES)
        self._delays = np.exp(1j * np.outer((np.arange(count) + 0.4) * np.pi / count, layout.lags))
        # Roughly in microseconds.
        self.cost = 100 + count * layout.size**3 // 100
        self._target = layout.system(layout.row_values(target))
        transfer = np.linalg.inv(self._operator(self._target.paths))
        # Each outside cause gets the variance that makes it matter about as much as the disturbances.
        noise = _spread(_sandwich(transfer, self._target.omega))
        gains = np.abs(transfer / noise[:, None])[:, self._own].max(axis=(0, 1))
        self._input_variances = np.zeros((layout.size, layout.size))
        self._input_variances[inputs, inputs] = np.where(gains > 0, gains, 1.0)[inputs] ** -2
        self._spectrum = _sandwich(transfer, self._target.omega + self._input_variances)
        self._spread = _spread(self._spectrum)
        steady = np.eye(layout.size) - self._target.paths.sum(axis=0)
        self._mean = np.linalg.lstsq(steady, self._target.intercepts, rcond=None)[0]

    def _operator(self, paths: Floats) -> Any:
        return np.eye(self._layout.size) - np.tensordot(self._delays, paths, 1)

    def natural_sizes(self) -> dict[str, float]:
        """For each parameter, the value that is 1 when the variables are standardised."""
        left, right = self._spread[self._layout.left], self._spread[self._layout.right]
        sizes = {"path": left / right, "covariance": left * right, "intercept": left}
        return {name: sizes[row.kind][i] for i, row in enumerate(self._rows) for name in names_in(row.value)}

    def distance(self, theta: Floats, may_whiten: bool) -> Floats:
        """Whitening the target's spectrum has no pole at a singular I - C, which a search could not cross."""
        system = self._layout.system(self._layout.row_values(theta))
        operator, omega = self._operator(system.paths), system.omega + self._input_variances
        if may_whiten and self._can_whiten:
            whitened = _sandwich(operator, self._spectrum)
            gap, spread = whitened - omega, _spread(whitened)
        else:
            gap, spread = _sandwich(np.linalg.inv(operator), omega) - self._spectrum, self._spread
        gap = (gap / np.outer(spread, spread))[:, self._own][:, :, self._seen].ravel()
        steady = np.eye(self._layout.size) - system.paths.sum(axis=0)
        shortfall = (system.intercepts - steady @ self._mean) / spread
        if len(self._seen) < self._layout.size:
            hidden = np.delete(steady / spread[:, None], self._seen, axis=1)  # latent means are free to adjust
            shortfall -= hidden @ np.linalg.lstsq(hidden, shortfall, rcond=None)[0]
        return np.concatenate([gap.real, gap.imag, shortfall / (1 + np.abs(self._mean / self._spread).max())])

    def keeps_poles(self, theta: Floats) -> bool:
        """The spectrum cannot tell a root from its reciprocal, but the autocovariances can."""
        systems = (self._target, self._layout.system(self._layout.row_values(theta)))
        moduli = (np.sort(np.abs(roots(system, range(self._layout.size)))) for system in systems)
        old, new = (values[values > 1 + 1e-6] for values in moduli)
        return len(old) == len(new) and np.allclose(old, new, rtol=1e-5)
