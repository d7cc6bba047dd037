"""The observed information that the normal approximations lack.

By Louis's identity it is the posterior mean of the information given the effects, less the posterior variance of the
score (Louis 1982, Finding the observed information matrix when using the EM algorithm). `with_curvature` supplies the
part of level 1. What is still missed comes from the units' likelihoods not being normal, and is found from differences
of the exact score, or where that is dear from the third derivatives.
"""

from __future__ import annotations

import numpy as np

from ...system import Floats
from ..linear_algebra import Factor, invert, regularised, symmetric, zero_filled
from ..multilevel import times
from ..optimize import DIFFERENCE_STEP, report_step
from .approximate_likelihood import ApproximatePoint, point_of
from .marginal_likelihood import Integration, MarginalLikelihood
from .quadrature_rules import Rule
from .refinement import are_differences_cheap, has_long_series, rule_for_differences

_LEVEL_1_STEP = 1e-5  # in standard errors of complete data
_AXIS_LENGTH = 0.5  # in sampling errors
_FEW_AXES, _ROWS_FOR_ALL_AXES = 12, 60
_NEARLY_NORMAL = 0.01  # a variance of the log weights
_WEAK = 0.6  # a share of the complete data's information


def with_curvature(model: MarginalLikelihood, integration: Integration, scales: Floats) -> Integration:
    """The mean comes from differences of the score at one posterior draw for each unit. The variance comes from the
    nodes, where the score is a linear function of the effects and a remainder."""
    integral, count, size = integration.integral, model.within.random, len(model.within.effects)
    if integration.rule.is_simplex:  # its nodes are too few to say how the score varies
        given = _information_given(model, integration, integral.centre, scales)
        cross, among = np.ascontiguousarray(given[:, :size]), given[:, size:].sum(axis=0)
    else:
        draws = Rule(count, rotations=1).nodes_and_weights(model.seeds)[0][:, :, 0]
        given = _information_given(model, integration, integral.centre + times(integral.axes, draws), scales)
        of_means = given[:, count:size]
        along_axes = -integral.score_changes.mT - integral.axes[:, count:].mT @ of_means
        cross = np.concatenate([invert(integral.axes[:, :count].mT) @ along_axes, of_means], axis=1)
        among = given[:, size:].sum(axis=0) - integration.remainder
    explained = np.tensordot(cross, integral.covariance @ cross, ([0, 1], [0, 1]))
    return integration.with_curvature(integral.shrinkage @ cross, symmetric(among) - explained)


def _information_given(model: MarginalLikelihood, integration: Integration, effects: Floats, scales: Floats) -> Floats:
    """Minus the derivatives of each unit's gradient at these effects, (units, gradient, parameters)."""
    within, internal = model.within, integration.internal
    steps = _LEVEL_1_STEP * scales[within.parameters]
    moves = np.zeros((1 + len(steps), len(internal)))
    moves[np.arange(1, len(moves)), within.parameters] = steps
    if model.cells.is_linear:
        slopes = within.slopes(internal)
        trials = [(within.fixed_cells(internal)[:, None] + slopes @ moves[:, within.parameters].T, slopes)]
    else:
        trials = [(within.fixed_cells(point)[:, None], within.slopes(point)) for point in internal + moves]
    copies = effects[:, :, None].repeat(len(moves) // len(trials), axis=2)
    gradient = np.concatenate([_gradient(model, integration, copies, *trial) for trial in trials], axis=2)
    return np.asarray((gradient[:, :, :1] - gradient[:, :, 1:]) / steps)


def _gradient(
    model: MarginalLikelihood, integration: Integration, effects: Floats, cells: Floats, slopes: Floats
) -> Floats:
    """(units, gradient, points), from `effects` as (units, effects, points)."""
    parts = []
    for block in model.blocks:
        report_step()
        own = np.ascontiguousarray(effects[block.units].transpose(1, 2, 0))
        root = integration.proposal.of_units(block.units).mean_root
        parts.append(block.evaluate(cells, slopes, own, root).gradient.transpose(2, 0, 1))
    return np.concatenate(parts)


def missed_information(
    model: MarginalLikelihood, integration: Integration, scales: Floats, *, is_rough: bool = False
) -> Floats:
    """The observed information less that of the approximate likelihood, which must have its curvature.

    If it `is_rough`, short series get it only in the directions of which the data say little, where it matters most.
    """
    if has_long_series(model) and (model.within.random > 2 or not are_differences_cheap(model, integration.rule)):
        return _by_third_derivatives(model, integration)
    rule = rule_for_differences(model, integration.rule)
    if not is_rough or has_long_series(model) or (point := point_of(model, integration)) is None:
        return _by_differences(model, integration, rule, np.diag(scales), np.diag(1 / scales))
    if integration.integral.weight_variance.max() < _NEARLY_NORMAL:
        rule = rule._replace(points=min(rule.points, 3))
    metric = regularised(point.metric())
    shares, directions = Factor(metric).eigen(point.observed_information())
    weak = directions[:, shares < _WEAK]
    return _by_differences(model, integration, rule, weak, metric @ weak)


def _by_differences(
    model: MarginalLikelihood, integration: Integration, rule: Rule, directions: Floats, duals: Floats
) -> Floats:
    """Right along the `directions` and between them and all others. `duals.T @ directions` is the identity."""

    def exact_at(internal: Floats) -> ApproximatePoint | None:
        return point_of(model, model.integrate(internal, integration.proposals, rule, is_near=True))

    along, base = np.zeros(directions.shape), exact_at(integration.internal)
    if base is None:
        return np.zeros((len(directions),) * 2)
    for j, direction in enumerate(directions.T):
        internal = base.internal + DIFFERENCE_STEP * direction
        exact, modelled = exact_at(internal), base.likelihood.at(internal)
        if exact is not None and modelled is not None:
            along[:, j] = (modelled.score - exact.score) / DIFFERENCE_STEP
    return symmetric((2 * along - duals @ (directions.T @ along)) @ duals.T)


def _by_third_derivatives(model: MarginalLikelihood, integration: Integration) -> Floats:
    """A change in the covariance of level 2 widens a unit's posterior, which moves any score that is curved in the
    effects, by `trace(T M) / 2`. `T` is the Hessian of that score, and `M` the change in the posterior covariance.

    Along `d` random orthogonal axes `z` of length `sqrt(d)`, that is `((d + 2) cov + 2 mean * mean) / d` of
    `z' T z / 2` and `z' M z / 2`, up to an error that averages out over the units. In longer series fewer axes serve.
    """
    internal, within, integral = integration.internal, model.within, integration.integral
    count, size, missed = within.random, len(within.effects), np.zeros((len(internal),) * 2)
    if (point := point_of(model, integration)) is None:
        return missed
    # The effects are scaled by their sampling errors, because their posterior variances may be zero.
    posterior, kept, information = (
        matrices.diagonal(axis1=1, axis2=2)[:, :count, None]
        for matrices in (integral.covariance, integral.shrinkage, integral.information)
    )
    scale = _AXIS_LENGTH * np.sqrt(posterior + kept**2 / information.clip(1.0))
    used = min(count, max(_FEW_AXES, int(count * _ROWS_FOR_ALL_AXES / model.median_rows)))
    axes = Rule(count, rotations=1).nodes_and_weights(model.seeds)[0][:, :, :used]
    steps = integral.axes @ np.linalg.solve(integral.axes[:, :count], scale * axes)
    effects = integral.centre[:, :, None] + np.concatenate([steps, -steps, 0 * steps[:, :, :1]], axis=2)
    gradient = _gradient(model, integration, effects, within.fixed_cells(internal)[:, None], within.slopes(internal))
    curved = zero_filled((gradient[:, :, :used] + gradient[:, :, used:-1]) / 2 - gradient[:, :, -1:])
    of_effects, cross = curved[:, :size], integration.approximation.cross_information
    of_level_1 = curved[:, size:] - cross.mT @ point.prior.covariance @ of_effects
    of_covariance = (count + 2) * (count - 1) / count**2 / max(used - 1, 1)
    for one, slopes in zip(point.derivatives, point.slopes, strict=True):
        units = one.group.units
        back = one.moments.to_selected.mT @ integral.shrinkage[units]
        quadratic = one.covariance_scores(back[:, :, :count] @ (axes / scale)[units])
        mean = quadratic.mean(axis=2, keepdims=True)
        weights = of_covariance * (quadratic - mean) + 2 / count * mean / used
        of_level_2 = one.shifts().mT @ (back @ of_effects[units])
        missed -= slopes.T @ np.tensordot(of_level_2, weights, ([0, 2], [0, 2])) @ slopes
        missed[within.parameters] -= np.tensordot(of_level_1[units], weights, ([0, 2], [0, 2])) @ slopes
    return missed + missed.T
