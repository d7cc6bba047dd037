"""The log-likelihood that the sites imply, as a function of all parameters.

It has the marginal likelihood's value and score where the sites were taken, and costs no pass over the data, so
Newton's method can maximise it between two integrations. It is exact in level 2 if the units' likelihoods are normal.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...system import Floats
from ..linear_algebra import semidefinite
from ..points import point_if_any
from .model import Integration, RandomEffectsModel
from .semidefinite import Cone, Penalty
from .sites import MovedSites, Prior, Sites


@dataclass(eq=False)
class Surrogate:
    """`added` is further information about steps from `origin`: a damping, and what the sites are found to miss."""

    model: RandomEffectsModel
    sites: Sites
    origin: Floats
    added: Floats
    cones: Sequence[Cone] = ()

    has_cheap_information = True
    has_analytic_information = False

    def __post_init__(self) -> None:
        self.rows = self.model.units

    def at(self, internal: Floats) -> SurrogatePoint | None:
        return point_if_any(lambda: SurrogatePoint(self, internal))


def point_of(model: RandomEffectsModel, integration: Integration | None) -> SurrogatePoint | None:
    """The marginal likelihood where it was integrated."""
    if integration is None:
        return None
    internal = integration.internal
    return Surrogate(model, integration.sites, internal, np.zeros((len(internal), len(internal)))).at(internal)


class SurrogatePoint:
    def __init__(self, surrogate: Surrogate, internal: Floats) -> None:
        self.likelihood, self.internal, model = surrogate, internal, surrogate.model
        self._model, self._values = model, model.cells(internal)
        self.levels = model.between(self._values)
        self._moved = MovedSites(surrogate.sites, model.prior(self.levels), internal[model.within.parameters])
        self.penalties = [
            Penalty(cone, level.group, level.omega) for cone, level in zip(surrogate.cones, self.levels, strict=False)
        ]
        of_outcomes = sum(level.value.sum() for level in self.levels)
        self.log_likelihood = float(self._moved.value.sum() + of_outcomes + model.constant)
        step = internal - surrogate.origin
        self.objective = self.log_likelihood - float(model.shrinkage @ internal**2) / 2
        self.value = (
            self.objective - float(step @ surrogate.added @ step) / 2 - sum(one.value for one in self.penalties)
        )
        self._added_pull = surrogate.added @ step + model.shrinkage * internal

    @cached_property
    def _derivatives(self) -> list[tuple[Floats, Floats]]:
        """For each group, the gradient and the information in the means of its disturbances."""
        gradient, information = self._moved.gradient, self._moved.information
        return [
            (level.gradient(gradient[level.group.units]), level.information(information[level.group.units]))
            for level in self.levels
        ]

    @cached_property
    def _concave(self) -> list[Floats]:
        """For each group, the part of that information which bends the surrogate."""
        if self._moved.concave is self._moved.information:
            return [information for _, information in self._derivatives]
        return [level.information(self._moved.concave[level.group.units]) for level in self.levels]

    @cached_property
    def _slopes(self) -> list[Floats]:
        return self._model.between_slopes(self.internal)

    @cached_property
    def _cell_scores(self) -> list[Floats]:
        return [level.scores(*derivatives) for level, derivatives in zip(self.levels, self._derivatives, strict=True)]

    def scores(self) -> Floats:
        scores = np.zeros((self._model.units, len(self.internal)))
        scores[:, self._model.within.parameters] = self._moved.parameter_gradient
        for level, of_cells, slopes in zip(self.levels, self._cell_scores, self._slopes, strict=True):
            scores[level.group.units] += of_cells @ slopes
        return scores

    @cached_property
    def score(self) -> Floats:
        score = self.scores().sum(axis=0) - self._added_pull
        for penalty, slopes in zip(self.penalties, self._slopes, strict=False):
            score -= penalty.gradient() @ slopes
        return np.asarray(score)

    def metric(self) -> Floats:
        return self._model.metric(self.internal, self._values, self.likelihood.sites.prior)

    def _with_common_terms(self, of_level_1: Floats) -> Floats:
        own = self._model.within.parameters
        information = self.likelihood.added + np.diag(self._model.shrinkage)
        information[np.ix_(own, own)] += of_level_1
        for penalty, slopes in zip(self.penalties, self._slopes, strict=False):
            if penalty.is_active:
                information += slopes.T @ penalty.hessian() @ slopes
        return np.asarray(information)

    def expected_information(self) -> Floats:
        """Without the terms between the levels; it only steers."""
        information = self._with_common_terms(semidefinite(self.likelihood.sites.parameter_information))
        for level, concave, slopes in zip(self.levels, self._concave, self._slopes, strict=True):
            information += slopes.T @ level.expected_information(concave) @ slopes
        return information

    def observed_information(self) -> Floats:
        model, own = self._model, self._model.within.parameters
        information, by_cell = self._with_common_terms(self._moved.parameter_information), np.zeros(len(self._values))
        for number, level in enumerate(self.levels):
            slopes, cross = self._slopes[number], self._moved.cross_information[level.group.units]
            among, across = level.observed_information(self._derivatives[number][0], self._concave[number], cross)
            information += slopes.T @ (among - level.curvature(*self._derivatives[number])) @ slopes
            information[:, own] += slopes.T @ across
            information[own] += across.T @ slopes
            by_cell[level.group.places] = self._cell_scores[number].sum(axis=0)
        if not model.cells.is_linear:
            information -= model.cells.curvature(self.internal, self._values, by_cell)
        return information

    def scales(self) -> list[Floats]:
        """For each group, the roots of the standard errors that its variances would have, each estimated alone."""
        return [((one.diagonal(axis1=1, axis2=2) ** 2).sum(axis=0) / 2 + 1e-12) ** -0.25 for one in self._concave]

    def cones(self) -> list[Cone]:
        return [
            Cone(variables, scale[variables], np.zeros((len(variables), len(variables))))
            for scale, variables in zip(self.scales(), self._model.covarying, strict=True)
        ]

    def unit_effects(self) -> Prior:
        """Of every level 2 variable of each unit, in standard units."""
        size = len(self._model.cells.panel.effects)
        mean, covariance = np.zeros((self._model.units, size)), np.zeros((self._model.units, size, size))
        for level, derivatives in zip(self.levels, self._derivatives, strict=True):
            mean[level.group.units], covariance[level.group.units] = level.posterior(*derivatives)
        return Prior(mean, covariance)
