"""The integral over each unit's level 2 variables: its random intercepts, factors and person-level columns.

Given those variables `b`, the log-density of a unit's rows is `constant + l'b - b' L b / 2`, and `b` is normal with
mean `m` and covariance `Psi`, some entries being observed. Nothing here inverts `Psi`, so it may be singular. With the
posterior mean `b` and covariance `V`, the gradient `a` in `m` and minus its derivative `W`, the integral changes by

    a' dm + tr((a a' - W) dPsi) / 2 + b' dl - tr((V + b b') dL) / 2

(Raudenbush and Bryk 2002, Hierarchical Linear Models). Its second derivative is in `information`.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...system import Floats, Integers
from ..linear_algebra import LOG_TWO_PI, is_positive_definite
from .implied_moments import ImpliedMoments, PathModel, masked_inverse
from .matrices import Cells

if TYPE_CHECKING:
    from scipy.sparse import csr_array


_ALL = slice(None)


class AlikeUnits(NamedTuple):
    """Units of one kind have the same group and the same cells observed, and so the same posterior covariance."""

    kind: Integers
    firsts: Integers  # one unit of each kind
    counts: Integers


def between_models(cells: Cells) -> list[PathModel]:
    """Level 2 of each group, with every effect as an outcome."""
    size, known = len(cells.panel.effects), len(cells.panel.unit_known)
    return [
        PathModel(places[:, size:], places[:, :size], np.eye(size, size + known), np.eye(known), cells.is_free)
        for places in cells.places.between
    ]


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("uij,uj->ui", matrices, vectors))


class UnitIntegrals:
    """`precision` is `L` and `pull` is `l`, for each unit. Raises LinAlgError where the data have no density."""

    def __init__(self, cells: Cells, moments: list[ImpliedMoments], precision: Floats, pull: Floats) -> None:
        panel = cells.panel
        self._moments, self._known, self._group = moments, panel.unit_known_values, panel.study.unit_group
        self.prior_covariance = prior = np.array([one.covariance for one in moments])[self._group]
        self.prior_mean = mean = _times(np.array([one.mean for one in moments])[self._group], self._known)
        identity, seen = np.eye(pull.shape[1]), ~np.isnan(panel.unit_values)
        self.values = np.zeros(len(pull))
        self._seen_precision, self._seen_pull = np.zeros_like(precision), np.zeros_like(pull)
        if seen.any():
            self._seen_precision, log_determinants = masked_inverse(prior, seen)
            errors = np.where(seen, panel.unit_values - mean, 0.0)
            self._seen_pull = _times(self._seen_precision, errors)
            self.values -= (
                log_determinants + (errors * self._seen_pull).sum(axis=1) + seen.sum(axis=1) * LOG_TWO_PI
            ) / 2
            mean, prior = mean + _times(prior, self._seen_pull), prior - prior @ self._seen_precision @ prior

        spread = identity + prior @ precision
        is_proper = all(is_positive_definite(one.covariance + 1e-10 * identity) for one in moments)
        if not is_proper and (np.linalg.eigvals(spread).real <= 0).any():
            raise np.linalg.LinAlgError
        self._precision, self._shrinkage = precision, np.linalg.inv(spread)
        self.covariance: Floats = self._shrinkage @ prior
        surprise = pull - _times(precision, mean)
        step = _times(self.covariance, surprise)
        self.mean: Floats = mean + step
        self._pull = surprise - _times(precision, step)
        self.values += (((pull + surprise) * mean + surprise * step).sum(axis=1) - np.linalg.slogdet(spread)[1]) / 2

    @cached_property
    def _sensitivities(self) -> tuple[Floats, Floats]:
        """`a` and `W`."""
        unexplained = np.eye(self.mean.shape[1]) - self._seen_precision @ self.prior_covariance
        weight = self._seen_precision + unexplained @ self._precision @ self._shrinkage @ unexplained.mT
        return self._seen_pull + _times(unexplained, self._pull), weight

    @cached_property
    def _carried(self) -> Floats:
        """`T`, the derivative of the posterior mean in `m`."""
        return np.eye(self.mean.shape[1]) - self.prior_covariance @ self._sensitivities[1]

    @cached_property
    def _unit_gradients(self) -> Floats:
        """In level 2's `[covariance, mean]`."""
        slope, weight = self._sensitivities
        by_covariance = (slope[:, :, None] * slope[:, None, :] - weight) / 2
        return np.concatenate([by_covariance, slope[:, :, None] * self._known[:, None, :]], axis=2)

    def _groups(self, among: Integers | slice = _ALL) -> list[tuple[ImpliedMoments, Integers]]:
        free = [(group, one) for group, one in enumerate(self._moments) if len(one.model.free_cells)]
        return [(one, np.flatnonzero(self._group[among] == group)) for group, one in free]

    def add_gradient(self, by_cells: Floats) -> None:
        for moments, units in self._groups():
            moments.add_gradient(self._unit_gradients[units].sum(axis=0), by_cells)

    def add_unit_scores(self, slopes: csr_array, scores: Floats) -> None:
        for moments, units in self._groups():
            active, jacobian = moments.jacobian(slopes)
            scores[np.ix_(units, active)] += np.tensordot(self._unit_gradients[units], jacobian, ((1, 2), (1, 2)))

    def _trace_terms(self, slopes: csr_array, alike: AlikeUnits, precisions: Floats) -> Floats:
        """The part of the Hessian that no unit's values enter, and that units alike therefore share."""
        counts, turned = alike.counts[:, None, None, None], precisions @ self.covariance[alike.firsts, None]
        hessian = _summed_products(counts * turned, turned.mT) / 2
        for moments, kinds in self._groups(alike.firsts):
            (active, jacobian), weight = moments.jacobian(slopes), self._sensitivities[1][alike.firsts[kinds], None]
            changes, carried = jacobian[:, :, : len(moments.covariance)], self._carried[alike.firsts[kinds], None]
            weighted = changes @ weight
            hessian[np.ix_(active, active)] += _summed_products(counts[kinds] * weighted, weighted.mT) / 2
            cross = _summed_products(counts[kinds] * precisions[kinds], carried @ changes @ carried.mT) / 2
            _add_both_ways(hessian, active, -cross)
        return hessian

    def information(self, slopes: csr_array, alike: AlikeUnits, pulls: Floats, precisions: Floats) -> Floats:
        """What the integral adds to the information of the rows given `b`.

        For each parameter, `pulls` is each unit's `g = dl - dL b`, and `precisions` is each kind's `dL`. With
        `h = dm + dPsi a` and `T = I - Psi W`, the Hessian of the integral has the parts

            g' V g + tr(dL V dL V) / 2,   g' T h - tr(dL T dPsi T') / 2,   -h' W h + tr(dPsi W dPsi W) / 2.
        """
        hessian = _summed_products(pulls @ self.covariance, pulls) + self._trace_terms(slopes, alike, precisions)
        for moments, units in self._groups():
            active, jacobian = moments.jacobian(slopes)
            slope, weight = (part[units] for part in self._sensitivities)
            shifts = np.tensordot(np.hstack([slope, self._known[units]]), jacobian, (1, 2))
            curvature = moments.curvature(self._unit_gradients[units].sum(axis=0), slopes)
            hessian[np.ix_(active, active)] += curvature - _summed_products(shifts @ weight, shifts)
            _add_both_ways(hessian, active, _summed_products(pulls[units] @ self._carried[units], shifts))
        return -hessian

    def expected_information(
        self, slopes: csr_array, alike: AlikeUnits, pulls: Floats, loadings: Floats, precisions: Floats
    ) -> Floats:
        """The same on average, less the part that the rows' own noise makes.

        Without that noise `g` would be the posterior mean of `-f - F (b - m)`. `pulls` is each unit's `f`, and
        `loadings` is each kind's `F`.
        """
        firsts, counted = alike.firsts, alike.counts[:, None, None, None] * loadings
        information = self._trace_terms(slopes, alike, precisions) - _summed_products(pulls @ self.covariance, pulls)
        information -= _summed_products(
            self.covariance[firsts, None] @ loadings @ self.prior_covariance[firsts, None], counted
        )
        for (moments, units), (_, kinds) in zip(self._groups(), self._groups(firsts), strict=True):
            (active, jacobian), weight = moments.jacobian(slopes), self._sensitivities[1][units]
            changes, by_known = np.split(jacobian, [jacobian.shape[1]], axis=2)
            shifts = np.tensordot(self._known[units], by_known, (1, 2))
            information[np.ix_(active, active)] += _summed_products(shifts @ weight, shifts)
            cross = _summed_products(pulls[units] @ self._carried[units], shifts)
            cross += _summed_products(counted[kinds], self._carried[firsts[kinds], None] @ changes)
            _add_both_ways(information, active, cross)
        return information


def _add_both_ways(matrix: Floats, active: Integers, cross: Floats) -> None:
    matrix[:, active] += cross
    matrix[active] += cross.T


def _summed_products(one: Floats, other: Floats) -> Floats:
    """Between the parameters on the second axis of each, summed over the units and all further axes."""
    axes = [0, *range(2, one.ndim)]
    return np.tensordot(one, other, (axes, axes))
