"""Level 2: the normal distribution of the effects, and the derivatives of the likelihood in its cells.

The effects are `impact @ (known part + disturbances)`. In the disturbances' coordinates, a cell of equation `l` moves
the mean by `level * e_l` and the covariance by `e_l s' + s e_l'`, where `s` is its *partner*: the covariance of its
cause with the disturbances, or a unit vector for a covariance. With the gradient `g` and information `A` of `sites`,
its score is `g_l (level + s' g) - (A s)_l`. Person-level outcomes are conditioned on first, as in a Kalman update.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...system import Floats, Integers, multipliers
from ..multilevel import Cells
from .sites import Prior, outer, times

_CHUNK_CELLS = 300_000


class Group(NamedTuple):
    """The units of one group, and the free cells of its `[omega, paths]`, with each covariance once."""

    units: Integers
    matrix: Integers
    equation: Integers
    column: Integers

    @property
    def places(self) -> Integers:
        return self.matrix[self.equation, self.column]


def groups_of(cells: Cells) -> list[Group]:
    groups = []
    for number, matrix in enumerate(cells.places.between):
        equation, column = np.nonzero(np.triu(cells.is_free[matrix]))
        groups.append(Group(np.flatnonzero(cells.panel.study.unit_group == number), matrix, equation, column))
    return groups


class Between:
    """One group at one value of the parameters. `prior` is that of `selected`, the effects that level 1 uses."""

    def __init__(self, cells: Cells, values: Floats, group: Group, selected: Integers) -> None:
        self.group, matrix, size = group, values[group.matrix], len(group.matrix)
        self.omega, self.impact = matrix[:, :size], multipliers(matrix[:, size : 2 * size])
        self._known = cells.panel.unit_known_values[group.units]
        self.mean = self._known @ (self.impact @ matrix[:, 2 * size :]).T
        self.covariance = self.impact @ self.omega @ self.impact.T

        data = cells.panel.unit_values[group.units]
        outcomes = np.flatnonzero(~np.isnan(data).all(axis=0))
        is_seen = ~np.isnan(data[:, outcomes])
        pair_is_seen = is_seen[:, :, None] & is_seen[:, None]
        covariance = np.where(pair_is_seen, self.covariance[np.ix_(outcomes, outcomes)], np.eye(len(outcomes)))
        log_root = np.log(np.linalg.cholesky(covariance).diagonal(axis1=1, axis2=2))
        self._precision = np.linalg.inv(covariance) * pair_is_seen
        errors = np.where(is_seen, data[:, outcomes] - self.mean[:, outcomes], 0.0)
        self._weighted_errors, cross = times(self._precision, errors), self.covariance[np.ix_(selected, outcomes)]
        self.value = -(errors * self._weighted_errors).sum(axis=1) / 2 - log_root.sum(axis=1)
        gain = cross @ self._precision
        self.prior = Prior(
            self.mean[:, selected] + self._weighted_errors @ cross.T,
            self.covariance[np.ix_(selected, selected)] - gain @ cross.T,
        )
        self._to_outcomes = self.impact[outcomes]
        self._to_selected = self.impact[selected] - gain @ self._to_outcomes

    def gradient(self, of_selected: Floats) -> Floats:
        """In the disturbances' means, from a site's gradient and the person-level outcomes."""
        return self._weighted_errors @ self._to_outcomes + times(self._to_selected.mT, of_selected)

    def information(self, of_selected: Floats) -> Floats:
        information = self._to_selected.mT @ of_selected @ self._to_selected
        if len(self._to_outcomes):
            information += self._to_outcomes.T @ self._precision @ self._to_outcomes
        return information

    def posterior(self, gradient: Floats, information: Floats) -> Prior:
        reach = self.impact @ self.omega
        return Prior(self.mean + gradient @ reach.T, self.covariance - reach @ information @ reach.T)

    @cached_property
    def _partners(self) -> Floats:
        size, group = len(self.omega), self.group
        partners = np.hstack([np.eye(size), self.omega @ self.impact.T, np.zeros((size, self._known.shape[1]))])
        return np.asarray(partners[:, group.column] * np.where(group.column == group.equation, 0.5, 1.0))

    @cached_property
    def _levels(self) -> Floats:
        return np.hstack([np.zeros_like(self.mean), self.mean, self._known])[:, self.group.column]

    def scores(self, gradient: Floats, information: Floats) -> Floats:
        """(units, cells)"""
        equation = self.group.equation
        shrunk = np.einsum("uaj,ja->ua", information[:, equation], self._partners)
        return np.asarray(gradient[:, equation] * (self._levels + gradient @ self._partners) - shrunk)

    def expected_information(self, information: Floats) -> Floats:
        equation = self.group.equation
        of_means = np.zeros((len(equation), len(equation)))
        for row in np.unique(equation):
            of_means[equation == row] = self._levels[:, equation == row].T @ (
                information[:, row, equation] * self._levels
            )
        return of_means + self._of_covariance(information)

    def _of_covariance(self, information: Floats) -> Floats:
        """`sum(trace(A dS A dS)) / 2` for each pair of cells."""
        moving = np.flatnonzero(self._partners.any(axis=0))
        equation, partners = self.group.equation[moving], self._partners[:, moving]
        block = np.zeros((len(moving), len(moving)))
        for part in np.array_split(
            information, min(len(information), 1 + len(information) * block.size // _CHUNK_CELLS)
        ):
            images = part @ partners
            crossed = images[:, equation]
            block += (part[:, equation][:, :, equation] * (partners.T @ images) + crossed * crossed.mT).sum(axis=0)
        total = np.zeros((len(self.group.equation),) * 2)
        total[np.ix_(moving, moving)] = block
        return total

    def observed_information(self, gradient: Floats, information: Floats, cross: Floats) -> tuple[Floats, Floats]:
        """Among the cells, without `curvature`, and between them and the parameters of a site's `cross` information."""
        equation, partners = self.group.equation, self._partners
        moves = partners * gradient[:, None, equation]
        moves[:, equation, np.arange(len(equation))] += self._levels + gradient @ partners
        among = np.tensordot(moves, information @ moves, ([0, 1], [0, 1])) - self._of_covariance(information)
        across = np.tensordot(self._to_selected @ moves, cross, ([0, 1], [0, 1]))
        return among, across

    def curvature(self, gradient: Floats, information: Floats) -> Floats:
        """The part of the Hessian that is due to the moments being nonlinear in paths between effects."""
        size, equation, column = len(self.omega), self.group.equation, self.group.column
        is_path = (column >= size) & (column < 2 * size)
        reach = np.where(is_path[:, None], self.impact[column % size], 0.0)
        by_covariance = (outer(gradient, gradient) - information).sum(axis=0)
        scores = gradient.T @ self._levels + by_covariance @ self._partners
        chained, joint = reach[:, equation] * scores[equation], reach @ self._partners
        return np.asarray(
            chained + chained.T + by_covariance[np.ix_(equation, equation)] * np.where(is_path[:, None], joint, joint.T)
        )
