"""The likelihood of a panel by the Kalman filter, for long runs of rows that lagged latent variables link."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...system import Floats
from ..optimize import information_by_differences
from .kalman_filter import Chains, KalmanFilter
from .likelihood import PanelLikelihood, PanelPoint
from .matrices import Cells


class FilterLikelihood(PanelLikelihood):
    has_cheap_information = has_analytic_information = False

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.chains = Chains(cells)

    def _point(self, internal: Floats) -> FilterPoint:
        return FilterPoint(self, internal)


class FilterPoint(PanelPoint):
    def __init__(self, likelihood: FilterLikelihood, internal: Floats) -> None:
        super().__init__(likelihood, internal)
        self._filter = KalmanFilter(likelihood.chains, self.cell_values)
        self.value = float(self._filter.logliks.sum())

    @cached_property
    def _gradients(self) -> Floats:
        return self._filter.gradients()

    def _cell_gradient(self) -> Floats:
        return np.asarray(self._gradients.sum(axis=0))

    def observed_information(self) -> Floats:
        return information_by_differences(self.likelihood, self)

    def scores(self, by_unit: bool = True) -> Floats:
        scores = self.likelihood.cells.score(self.internal, self.cell_values, self._gradients)
        if not by_unit:
            return scores
        by_units = np.zeros((self.likelihood.panel.study.units, len(self.internal)))
        np.add.at(by_units, self._filter.chains.unit, scores)
        return by_units
