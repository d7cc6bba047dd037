"""The integral over a unit's random slopes and variances, by an adaptive rule.

The nodes follow a normal *proposal*. The gradients at the nodes give the best quadratic approximation to the
log-likelihood there. What it leaves over gives the nodes importance weights, which correct the value, and through
Stein's identity its derivatives.

With few nodes the next proposal is that quadratic's posterior. At its fixed point this is Laplace's method with the
slope and curvature averaged over the posterior (Opper and Archambeau 2009, The variational Gaussian approximation
revisited). That clings to one mode, and near a unit root an autoregression may have two. So a fine rule
takes the posterior's own mean and covariance instead (Naylor and Smith 1982, Applied Statistics 31).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...system import Flags, Floats, Integers
from ..linear_algebra import invert, symmetric
from ..multilevel import Normal, times
from .conditional_likelihood import Block
from .normal_approximation import Extrapolation, NormalApproximation, cholesky

LEAST_SPREAD = 1e-3
_LEAST_KEPT = 0.5  # of that spread, in any direction
_LEAST_PRECISION = 0.2  # a proposal widens by at most this factor at a time
_REWEIGHED_DIVERGENCE = 2.0
_LONGEST_MOVE = 1.0  # of a standardised slope or a log variance
_NEGLIGIBLE_WEIGHT = 1e-3


class Proposal(NamedTuple):
    """The effects are `prior mean + prior_root @ v`, and the leading `v` are `mean + root @ node`."""

    prior: Normal
    prior_root: Floats
    mean: Floats
    root: Floats
    gradient: Floats  # these two are the approximation that it comes from, at this prior
    information: Floats

    @classmethod
    def of(
        cls, approximation: NormalApproximation, prior: Normal, parameters: Floats, count: int, least_spread: float
    ) -> Proposal:
        """For the first `count` effects. Their prior variances are raised by `least_spread` sampling variances, so
        that the nodes stay apart where a variance is zero; extrapolating to the true prior undoes that."""
        added = least_spread / np.maximum(approximation.information.diagonal(axis1=1, axis2=2), 1.0)
        added[:, count:] *= LEAST_SPREAD / least_spread
        # A singular prior may be slightly indefinite. The remedy must be continuous, or differences would see a jump.
        spread = np.sqrt(added)[:, :, None]
        in_spreads = _at_least(prior.covariance / (spread * spread.mT) + np.eye(spread.shape[1]), _LEAST_KEPT)
        prior_root = spread * _root(in_spreads, _LEAST_KEPT)
        raised = Normal(prior.mean, prior_root @ prior_root.mT)
        moved, leading = Extrapolation(approximation, raised, parameters), prior_root[:, :, :count]
        root = _root(np.eye(count) - leading.mT @ moved.information @ leading, 1e-4)
        return cls(raised, prior_root, times(leading.mT, moved.gradient), root, moved.gradient, moved.information)

    def of_units(self, units: Integers) -> Proposal:
        prior = Normal(self.prior.mean[units], self.prior.covariance[units])
        return Proposal(prior, *(field[units] for field in self[1:]))

    @property
    def mean_root(self) -> Floats:
        """A root of the unit means' covariance given the other effects, as `Block.evaluate` takes it."""
        count = self.mean.shape[1]
        return np.ascontiguousarray(self.prior_root[:, count:, count:].transpose(1, 2, 0)[:, :, None])

    def posterior(self, gradient: Floats, information: Floats) -> Normal:
        """That of the nodes, which is standard normal if the proposal has the right moments."""
        count, back = self.mean.shape[1], invert(self.root)
        leading = self.prior_root[:, :, :count]
        mean = times(back, times(leading.mT, gradient[:, : leading.shape[1]]) - self.mean)
        return Normal(mean, back @ (np.eye(count) - leading.mT @ information @ leading) @ back.mT)


def _root(matrices: Floats, least: float) -> Floats:
    try:
        return cholesky(matrices)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        raised = np.where(values > 0, values, least) + 1e-14 * values[:, -1:]
        return cholesky((vectors * raised[:, None]) @ vectors.mT)


class Integral(NamedTuple):
    """For each unit. Gradients are in the prior mean and then the level 1 parameters, and information in that mean."""

    value: Floats
    gradient: Floats
    information: Floats
    weight_variance: Floats  # of the log weights, which is 0 for a normal posterior
    next_gradient: Floats  # these two give the next proposal
    next_information: Floats
    divergence: Floats  # how far that is from this one, as twice the Kullback-Leibler divergence
    is_cut_short: Flags  # the next proposal is only part of the way
    offset: Floats  # its means and variances in the nodes, less this one's
    centre: Floats  # the mean and covariance of the quadratic's posterior, as effects
    covariance: Floats
    shrinkage: Floats  # turns second derivatives given the effects into those of the integral
    axes: Floats  # the effects' change for a unit step of the nodes
    score_changes: Floats  # that of the score of the level 1 parameters


class Nodes:
    """The log-density and its gradient at a block's nodes, and the quadratic that fits them best.

    Raises LinAlgError if the likelihood does not exist at nodes that matter.
    """

    def __init__(
        self, block: Block, cells: Floats, slopes: Floats, proposal: Proposal, nodes: Floats, weights: Floats
    ) -> None:
        self.units, self.proposal, self.nodes, self.weights = block.units, proposal, nodes, weights
        self.count, self.size = proposal.mean.shape[1], proposal.prior.mean.shape[1]
        leading = proposal.prior_root[:, :, : self.count]
        self.centre, self.axes = proposal.prior.mean + times(leading, proposal.mean), leading @ proposal.root
        self.inverse_axes = invert(self.axes[:, : self.count])
        effects = np.ascontiguousarray((self.centre[:, :, None] + self.axes @ nodes).transpose(1, 2, 0))
        found = block.evaluate(cells[:, None], slopes, effects, proposal.mean_root)
        log_prior = -((proposal.mean[:, :, None] + proposal.root @ nodes) ** 2).sum(axis=1) / 2
        self.log_density, self.gradients = found.value.T + log_prior, found.gradient.transpose(2, 0, 1).copy()
        self.mean_hessians = -found.mean_information.transpose(3, 0, 1, 2)
        self.is_lost = ~(np.isfinite(self.log_density) & np.isfinite(self.gradients).all(axis=1))
        if (self.is_lost @ weights).max() > _NEGLIGIBLE_WEIGHT:
            raise np.linalg.LinAlgError
        if self.is_lost.any():
            for at_nodes in (self.log_density, self.gradients, self.mean_hessians):
                _fill(at_nodes, self.is_lost, weights)

        # The regression of the gradients on the nodes, and its log posterior `slope' z - z' precision z / 2`.
        self.gradient, self.changes = self.gradients @ weights, self.gradients @ (nodes * weights).mT
        self.mean_hessian = self.mean_hessians @ weights
        self.precision = proposal.root.mT @ proposal.root - symmetric(self.axes.mT @ self.changes[:, : self.size])
        self.slope = times(self.axes.mT, self.gradient[:, : self.size]) - times(proposal.root.mT, proposal.mean)

    def completed(self, along_axes: Floats, of_means: Floats) -> Floats:
        """A Hessian in all effects, from its product with the axes and its block for the unit means."""
        count, axes = self.count, self.axes
        cross = (along_axes[:, count:] - of_means @ axes[:, count:]) @ self.inverse_axes
        leading = (along_axes[:, :count] - cross.mT @ axes[:, count:]) @ self.inverse_axes
        return np.block([[symmetric(leading), cross.mT], [cross, of_means]])

    def remainder(self) -> Floats:
        """The covariance of the part of the level 1 score that is not linear in the nodes, summed over the units."""
        own = slice(self.size, None)
        left = self.gradients[:, own] - self.gradient[:, own, None] - self.changes[:, own] @ self.nodes
        return np.tensordot(left * self.weights, left, ([0, 2], [0, 2]))

    def integral(self, *, reweighs: bool, matches_moments: bool = False) -> Integral:
        """If it `reweighs`, the weights also undo a small error of the proposal. Otherwise the nodes are treated as if
        they came from the quadratic's posterior, which is the next proposal unless it `matches_moments`."""
        identity, precision = np.eye(self.count), _at_least(self.precision, _LEAST_PRECISION)
        move = times(invert(precision), self.slope)
        share = np.minimum(1.0, _LONGEST_MOVE / np.abs(times(self.axes[:, : self.count], move)).max(axis=1))
        best = _Quadratic(self, precision, share[:, None] * self.slope)
        divergence = (move**2).sum(axis=1) + ((self.precision - identity) ** 2).sum(axis=(1, 2)) / 2
        is_cut_short = (share < 1) | (precision != self.precision).any(axis=(1, 2))
        following = [best.moved_gradient, best.information, divergence, is_cut_short, _offset(best.posterior)]
        if reweighs:
            present = _Quadratic(self, np.broadcast_to(identity, precision.shape), np.zeros_like(self.slope))
            found = present.corrected(present)
            posterior = self.proposal.posterior(*found[1:3])
            mismatch = _divergence(posterior)
            is_covered = np.minimum(divergence, mismatch) < _REWEIGHED_DIVERGENCE
            if not is_covered.all():
                found = _where(is_covered, found, best.corrected(self))
            if matches_moments:
                matched = [*found[1:3], mismatch, np.zeros_like(is_cut_short), _offset(posterior)]
                following = _where(is_covered & np.isfinite(mismatch), matched, following)
        else:
            found = best.corrected(self)
        centre = self.centre + times(self.axes, best.posterior.mean)
        rest = centre, best.covariance, best.shrinkage, self.axes, self.changes[:, self.size :]
        return Integral._make([*found, *following, *rest])


class _Quadratic:
    """The nodes' best quadratic, changed in the random slopes and variances so as to give this posterior."""

    def __init__(self, nodes: Nodes, precision: Floats, slope: Floats) -> None:
        self._nodes, self.precision, self.slope = nodes, precision, slope
        count, size, axes, back = nodes.count, nodes.size, nodes.axes, nodes.inverse_axes.mT
        self.gradient, self.changes = nodes.gradient.copy(), nodes.changes.copy()
        self.gradient[:, :count] += times(back, slope - nodes.slope)
        self.changes[:, :count] -= back @ (precision - nodes.precision)
        hessian = nodes.completed(self.changes[:, :size], nodes.mean_hessian)
        self.changes[:, :size] = hessian @ axes
        spread = invert(precision)
        self.posterior = Normal(times(spread, slope), spread)  # of the nodes
        self.moved_gradient = self.gradient + times(self.changes, self.posterior.mean)
        self.covariance = axes @ spread @ axes.mT
        self.shrinkage = np.eye(size) + hessian @ self.covariance
        self.information = -symmetric(self.shrinkage @ hessian)

    def corrected(self, fitted: Nodes | _Quadratic) -> list[Floats]:
        """The first four fields of an `Integral`, with weights from what `fitted` leaves over."""
        at, count, size = self._nodes, self._nodes.count, self._nodes.size
        log_weights = at.log_density - times(at.nodes.mT, fitted.slope)
        log_weights += ((fitted.precision @ at.nodes) * at.nodes).sum(axis=1) / 2
        level = log_weights @ at.weights
        log_weights = np.where(at.is_lost, 0.0, log_weights - level[:, None])
        highest = log_weights.max(axis=1, keepdims=True)
        tilted = np.where(at.is_lost, 0.0, at.weights * np.exp(log_weights - highest))
        total = tilted.sum(axis=1, keepdims=True)
        tilted /= total
        log_volume = np.log(at.proposal.root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        log_volume -= np.linalg.slogdet(self.precision)[1] / 2
        value = (
            level + (self.slope * self.posterior.mean).sum(axis=1) / 2 + log_volume + (np.log(total) + highest)[:, 0]
        )

        residuals = at.gradients - fitted.gradient[:, :, None] - fitted.changes @ at.nodes
        weighted = residuals * tilted[:, None]
        extra = weighted.sum(axis=2)
        of_means = times(at.mean_hessians, tilted[:, None]) - at.mean_hessian
        of_means += weighted[:, count:size] @ residuals[:, count:size].mT
        hessian = at.completed(weighted[:, :size] @ at.nodes.mT, of_means)
        hessian -= extra[:, :size, None] * extra[:, None, :size]
        move = times(self.posterior.covariance, times(at.axes.mT, extra[:, :size]))
        gradient = self.moved_gradient + extra + times(self.changes, move)
        information = self.information - self.shrinkage @ hessian @ self.shrinkage.mT
        return [value, gradient, information, log_weights**2 @ at.weights]


def _offset(normal: Normal) -> Floats:
    return np.hstack([normal.mean, normal.covariance.diagonal(axis1=1, axis2=2) - 1])


def _divergence(normal: Normal) -> Floats:
    """Twice the Kullback-Leibler divergence from the standard normal distribution."""
    variances = np.linalg.eigvalsh(normal.covariance)
    logs = np.log(variances, out=np.full_like(variances, -np.inf), where=variances > 0)
    return np.asarray((normal.mean**2 + variances - 1 - logs).sum(axis=1))


def _where(is_first: Flags, first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [np.where(is_first, one.T, other.T).T for one, other in zip(first, second, strict=True)]


def _fill(at_nodes: Floats, is_lost: Flags, weights: Floats) -> None:
    """Far nodes at which an explosive unit overflows take the mean of the others."""
    is_lost = np.expand_dims(is_lost, tuple(range(1, at_nodes.ndim - 1)))
    mean = (np.where(is_lost, 0.0, at_nodes) @ weights) / (~is_lost @ weights)
    np.copyto(at_nodes, mean[..., None], where=is_lost)


def _at_least(matrices: Floats, least: float) -> Floats:
    """With eigenvalues raised to `least`. Matrices that need no change are returned as they are."""
    try:
        np.linalg.cholesky(matrices - least * np.eye(matrices.shape[1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        return np.asarray(matrices + (vectors * np.maximum(least - values, 0.0)[:, None]) @ vectors.mT)
    return matrices
