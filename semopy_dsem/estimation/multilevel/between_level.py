"""Level 2: the normal distribution of each unit's effects, and the derivatives of the likelihood in its parameters.

The effects are `impact @ (known part + disturbances)`, and person-level outcomes are conditioned on first. Let `g` and
`-A` be the gradient and the Hessian of a unit's log-likelihood in the mean `m` of its effects. Then its gradient in
their covariance `S` is `(g g' - A) / 2`, and their posterior is `N(m + S g, S - S A S)`. `S` may be singular.

In the disturbances' coordinates, a cell of equation `l` moves the mean by `level * e_l` and the covariance by
`e_l s' + s e_l'`, where `s` is the covariance of its cause with the disturbances, or a unit vector for a covariance. So
its score is `g_l (level + s' g) - (A s)_l`, and no derivative of a whole matrix is formed.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...system import Floats, Integers, multipliers
from ..linear_algebra import LOG_TWO_PI, masked_inverse
from .matrices import Cells

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CHUNK_ENTRIES = 300_000


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))


class Normal(NamedTuple):
    """One distribution for each unit or row."""

    mean: Floats
    covariance: Floats


class Group:
    """The units of one group, and the free cells of its `[omega, paths]`, with each covariance once."""

    def __init__(self, cells: Cells, number: int) -> None:
        panel, self.matrix = cells.panel, cells.places.between[number]
        self.units = np.flatnonzero(panel.study.unit_group == number)
        self.equation, self.column = np.nonzero(np.triu(cells.is_free[self.matrix]))
        self.places = self.matrix[self.equation, self.column]
        self.known, values = panel.unit_known_values[self.units], panel.unit_values[self.units]
        self.outcomes = np.flatnonzero(~np.isnan(values).all(axis=0))
        self.values = values[:, self.outcomes]
        self._latest: tuple[csr_array, Floats] | None = None

    def slopes(self, of_cells: csr_array) -> Floats:
        """(free cells, parameters)"""
        latest = self._latest
        if latest is None or latest[0] is not of_cells:
            latest = self._latest = of_cells, of_cells[self.places].toarray()
        return latest[1]


def groups_of(cells: Cells) -> list[Group]:
    return [Group(cells, number) for number in range(len(cells.panel.groups))]


class GroupMoments:
    """`conditional` is the law of the `selected` effects given the person-level outcomes, which have `logliks`."""

    def __init__(self, group: Group, cell_values: Floats, selected: Integers) -> None:
        self.group, matrix, size, outcomes = group, cell_values[group.matrix], len(group.matrix), group.outcomes
        self.omega, self.impact = matrix[:, :size], multipliers(matrix[:, size : 2 * size])
        self.mean = group.known @ (self.impact @ matrix[:, 2 * size :]).T
        self.covariance = self.impact @ self.omega @ self.impact.T
        mean, covariance = self.mean[:, selected], self.covariance[selected][:, selected]
        self.to_selected = self.impact[selected]  # from the disturbances' means
        self.logliks = self.outcome_gradient = self.outcome_information = np.zeros(1)
        if len(outcomes):
            seen, cross = ~np.isnan(group.values), self.covariance[selected][:, outcomes]
            precision, log_determinants = masked_inverse(self.covariance[outcomes][:, outcomes], seen)
            errors = np.where(seen, group.values - self.mean[:, outcomes], 0.0)
            whitened, gain, to_outcomes = times(precision, errors), cross @ precision, self.impact[outcomes]
            self.logliks = -(log_determinants + (errors * whitened + seen * LOG_TWO_PI).sum(axis=1)) / 2
            self.outcome_gradient = whitened @ to_outcomes
            self.outcome_information = to_outcomes.T @ precision @ to_outcomes
            mean, covariance = mean + whitened @ cross.T, covariance - gain @ cross.T
            self.to_selected = self.to_selected - gain @ to_outcomes
        self.conditional = Normal(mean, covariance)


class BetweenLevel:
    """At one value of the cells. Raises LinAlgError where the person-level outcomes have no density."""

    def __init__(self, groups: list[Group], cell_values: Floats, selected: Integers) -> None:
        self.groups = [GroupMoments(group, cell_values, selected) for group in groups]
        units, size = sum(len(group.units) for group in groups), len(selected)
        self.logliks, self.prior = np.empty(units), Normal(np.empty((units, size)), np.empty((units, size, size)))
        for one in self.groups:
            at = one.group.units
            self.logliks[at], (self.prior.mean[at], self.prior.covariance[at]) = one.logliks, one.conditional

    def derivatives(self, gradient: Floats, information: Floats) -> list[GroupDerivatives]:
        """From each unit's `g` and `A` in the mean of `prior`."""
        return [GroupDerivatives(one, gradient[one.group.units], information[one.group.units]) for one in self.groups]


class GroupDerivatives:
    """In a group's free cells. `gradient` and `information` are each unit's `g` and `A` in the disturbances' means."""

    def __init__(self, moments: GroupMoments, gradient: Floats, information: Floats) -> None:
        self.moments, self.group, to_selected = moments, moments.group, moments.to_selected
        self.gradient = moments.outcome_gradient + times(to_selected.mT, gradient)
        self.information = moments.outcome_information + to_selected.mT @ information @ to_selected
        size, known, column = len(moments.omega), self.group.known, self.group.column
        partners = np.hstack([np.eye(size), moments.omega @ moments.impact.T, np.zeros((size, known.shape[1]))])
        self._partners = partners[:, column] * np.where(column == self.group.equation, 0.5, 1.0)  # each cell's `s`
        self._levels = np.hstack([np.zeros_like(moments.mean), moments.mean, known])[:, column]

    def posterior(self) -> Normal:
        """Of all effects."""
        moments, reach = self.moments, self.moments.impact @ self.moments.omega
        return Normal(moments.mean + self.gradient @ reach.T, moments.covariance - reach @ self.information @ reach.T)

    @cached_property
    def scores(self) -> Floats:
        """(units, cells)"""
        equation = self.group.equation
        shrunk = np.einsum("uaj,ja->ua", self.information[:, equation], self._partners)
        return np.asarray(self.gradient[:, equation] * (self._levels + self.gradient @ self._partners) - shrunk)

    def covariance_scores(self, gradients: Floats) -> Floats:
        """(units, cells, points): `w' dS w / 2` for each point's gradient `w` in the disturbances."""
        return np.asarray(gradients[:, self.group.equation] * (self._partners.T @ gradients))

    def shifts(self, *, expected: bool = False) -> Floats:
        """(units, disturbances, cells): `dm + dS g`, whose expectation is `dm`."""
        equation, gradient = self.group.equation, 0 * self.gradient if expected else self.gradient
        shifts = self._partners * gradient[:, None, equation]
        shifts[:, equation, np.arange(len(equation))] += self._levels + gradient @ self._partners
        return np.asarray(shifts)

    def traces(self, matrices: Floats) -> Floats:
        """(matrices, cells): `trace(matrix @ dS)`"""
        both_ways = matrices + matrices.mT
        return np.asarray(np.einsum("maj,ja->ma", both_ways[:, self.group.equation], self._partners))

    def of_covariance(self, units: Integers | slice = slice(None), counts: Integers | int = 1) -> Floats:
        """`trace(A dS A dS) / 2` for each pair of cells, summed over these units, which each stand for `counts`."""
        moving = np.flatnonzero(self._partners.any(axis=0))
        equation, partners = self.group.equation[moving], self._partners[:, moving]
        weighted = (self.information[units].T * np.sqrt(counts)).T
        total = np.zeros((len(self.group.equation),) * 2)
        for part in np.array_split(weighted, 1 + len(weighted) * len(moving) ** 2 // _CHUNK_ENTRIES):
            images = part @ partners
            crossed = images[:, equation]
            products = part[:, equation][:, :, equation] * (partners.T @ images) + crossed * crossed.mT
            total[np.ix_(moving, moving)] += products.sum(axis=0)
        return total

    def of_shifts(self, shifts: Floats) -> Floats:
        """`shifts' A shifts`. With `of_covariance` it is the expected information, and less that the observed one."""
        return np.tensordot(shifts, self.information @ shifts, ([0, 1], [0, 1]))

    def curvature(self) -> Floats:
        """The rest of the Hessian, which is due to the moments being nonlinear in paths between effects."""
        size, equation, column = len(self.moments.omega), self.group.equation, self.group.column
        is_path = (column >= size) & (column < 2 * size)
        reach = np.where(is_path[:, None], self.moments.impact[column % size], 0.0)
        by_covariance = self.gradient.T @ self.gradient - self.information.sum(axis=0)
        scores = self.gradient.T @ self._levels + by_covariance @ self._partners
        chained, joint = reach[:, equation] * scores[equation], reach @ self._partners
        paired = by_covariance[np.ix_(equation, equation)] * np.where(is_path[:, None], joint, joint.T)
        return np.asarray(chained + chained.T + paired)
