"""What the likelihoods of a panel share: the score from a gradient in the cells, and the optimiser's metric.

The metric is the information of complete data: `X'X / variance` for the paths of each equation, and
`n / (2 variance_i variance_j)` for the covariances.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...syntax import random_intercept
from ...system import Floats, Integers
from ..points import point_if_any
from .matrices import Cells
from .panel import ColumnMoments
from .unit_factors import LEAST_SHARE_UNEXPLAINED, STANDARDISED

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SHARE_OF_ROUGHNESS = 0.05
_FEW_CELLS = 20_000


def sums_by(index: Integers, rows: Floats, size: int) -> Floats:
    """The sum of the rows that share each index."""
    width = math.prod(rows.shape[1:])
    if width > 1 and rows.size > _FEW_CELLS:
        from scipy.sparse import csc_array

        members = csc_array((np.ones(len(index)), index, np.arange(len(index) + 1)), (size, len(index)))
        return np.asarray(members @ rows.reshape(len(index), width)).reshape(size, *rows.shape[1:])
    places = (index[:, None] * width + np.arange(width)).ravel()
    return np.asarray(np.bincount(places, rows.ravel(), size * width), np.float64).reshape(size, *rows.shape[1:])


class RegressionMetric:
    """The information if every equation were a regression on observed columns: the optimiser's yardstick."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.panel = cells, cells.panel

    @cached_property
    def _at_unit_variances(self) -> csr_array:
        """Between the free cells."""
        from scipy.sparse import csr_array

        panel, cells, study = self.panel, self.cells, self.panel.study
        unseen = np.flatnonzero(np.isnan(panel.unit_values).all(axis=0)) - len(panel.effects)
        blocks = list(zip(cells.places.between, panel.group_moments, strict=True))
        for regime, (places, moments) in enumerate(zip(cells.places.within, panel.regime_moments, strict=True)):
            products, counts = moments.products.copy(), np.bincount(study.unit[panel.rows_of(regime)])
            products[unseen, unseen] = (counts / (counts + 1)).sum()
            blocks.append((places, moments._replace(products=products)))
        ones, others, entries = [], [], []
        for places, (count, _, of_columns) in blocks:
            products = np.zeros((places.shape[1],) * 2)
            products[: len(places), : len(places)] = np.eye(len(places)) * max(count, 1) / 2
            products[len(places) :, len(places) :] = of_columns + 1e-6 * np.eye(len(of_columns))
            is_free = cells.is_free[places]
            equation, one, other = np.nonzero(is_free[:, :, None] & is_free[:, None, :] & (products != 0))
            ones.append(places[equation, one])
            others.append(places[equation, other])
            entries.append(products[one, other])
        return csr_array((np.concatenate(entries), (np.concatenate(ones), np.concatenate(others))), (cells.size,) * 2)

    @cached_property
    def least_variances(self) -> tuple[Floats, Floats]:
        """What the data cannot tell from zero at each level, which keeps the metric finite at a variance of zero."""
        panel, study = self.panel, self.panel.study
        steps = np.diff(panel.given, axis=0)[np.diff(study.unit) == 0]
        roughness = ColumnMoments.of(steps**2 / 2).means
        usual = np.median(roughness[roughness > 0]) if roughness.any() else 1.0
        roughness = np.where(roughness > 0, roughness, usual).clip(max=1.0)
        within = np.tile(_SHARE_OF_ROUGHNESS * roughness, (len(panel.regimes), 1))
        of_means = dict(zip(panel.variables, roughness * study.units / len(study.place), strict=True))
        between = np.array([of_means.get(name, _SHARE_OF_ROUGHNESS * usual) for name in panel.effects])
        supplied = []
        for row, places in zip(panel.table.rows, self.cells.row_cells, strict=True):
            if not (row.is_variance and row.is_implicit):
                continue
            if row.level == 1 and row.left not in panel.table.latent:
                supplied += places
            elif row.level == 2 and row.label == STANDARDISED:
                between[panel.effects.index(row.left)] = LEAST_SHARE_UNEXPLAINED
            elif row.level == 2 and row.left in map(random_intercept, panel.variables):
                between[panel.effects.index(row.left)] = LEAST_SHARE_UNEXPLAINED * study.units / len(study.place)
        within[np.isin(self.cells.places.within.diagonal(axis1=1, axis2=2), supplied)] = LEAST_SHARE_UNEXPLAINED
        return within, between

    def __call__(self, internal: Floats, cell_values: Floats) -> Floats:
        cells, weights = self.cells, np.zeros(len(cell_values))
        within, between, _ = cells.split(cell_values)
        between_variances = between.diagonal(axis1=1, axis2=2).clip(0)
        # Level 2 may stand in for the disturbance of an equation that holds in one wave.
        is_once = np.array([wave is not None for _, wave in self.panel.regimes])[:, None]
        is_supplied = is_once & (self.least_variances[0] == LEAST_SHARE_UNEXPLAINED)
        loadings = np.where(cells.split(cells.is_free).within & ~is_supplied[:, :, None], 0.0, within)
        loadings = loadings[:, :, cells.effect_column :]
        variances = within.diagonal(axis1=1, axis2=2).clip(0) + loadings**2 @ between_variances.mean(axis=0)
        for own, variance, least in zip(
            cells.split(weights), (variances, between_variances), self.least_variances, strict=False
        ):
            inverse_sd = (variance + least) ** -0.5
            own[:] = inverse_sd[:, :, None]
            own[:, :, : own.shape[1]] *= inverse_sd[:, None, :]
        slopes = cells.row_slopes(internal).copy()
        slopes.data *= np.repeat(weights, np.diff(slopes.indptr))
        return np.asarray((slopes.T @ (self._at_unit_variances @ slopes)).toarray())


class PanelLikelihood(ABC):
    has_cheap_information: bool
    has_analytic_information: bool
    has_exact_expectation = False  # lags that depend on the unit means make the expected information approximate

    def __init__(self, cells: Cells) -> None:
        self.cells, self.panel = cells, cells.panel
        self.metric = RegressionMetric(cells)
        self.rows = int(self.panel.is_seen.sum())

    @abstractmethod
    def _point(self, internal: Floats) -> PanelPoint: ...

    def at(self, internal: Floats) -> PanelPoint | None:
        return point_if_any(lambda: self._point(internal))


class PanelPoint(ABC):
    """The log-likelihood of the standardised data."""

    value: float

    def __init__(self, likelihood: PanelLikelihood, internal: Floats) -> None:
        self.likelihood, self.internal = likelihood, internal
        self.cell_values = likelihood.cells(internal)

    @abstractmethod
    def _cell_gradient(self) -> Floats: ...

    @abstractmethod
    def observed_information(self) -> Floats: ...

    @abstractmethod
    def scores(self, by_unit: bool = True) -> Floats:
        """Of each unit, or else of the smallest sets of rows that are independent given the past."""

    def expected_information(self) -> Floats:
        """Where it has no closed form, the observed one estimates it."""
        return self.observed_information()

    @cached_property
    def cell_gradient(self) -> Floats:
        return self._cell_gradient()

    @cached_property
    def score(self) -> Floats:
        return self.likelihood.cells.score(self.internal, self.cell_values, self.cell_gradient)

    def metric(self) -> Floats:
        return self.likelihood.metric(self.internal, self.cell_values)
