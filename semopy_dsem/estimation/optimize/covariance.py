"""The covariance of maximum likelihood estimates, and the directions in which the data say nothing.

The covariance is the inverse of the information `H`, within the constraints that bind and off the flat directions. The
sandwich is `inv(H) S inv(H)`, with `S` the cross-products of independent scores (White 1982, Econometrica 50).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...system import Floats, Integers
from ..linear_algebra import Factor, diagonal_scale, exceeds, is_positive_definite, regularised, semidefinite, symmetric
from .constraints import Constraints
from .newton import OptimizeResult
from .progress import report_step
from .protocol import Likelihood, Point

DIFFERENCE_STEP = 1e-4  # in standard errors of complete data
# Shares of the complete-data information below which a direction is flat: what rounding, and differences, leave.
_FLAT_ANALYTIC, _FLAT_NUMERIC = 1e-8, 1e-6
_MEAN_METRIC = 1e4
_LARGEST_CURVATURE = 100


class Uncertainty(NamedTuple):
    """In the optimiser's parameters. The flat directions are orthonormal in units of `scales`."""

    covariance: Floats
    flat: Floats
    scales: Floats


def information_by_differences(
    likelihood: Likelihood, point: Point, visit: Callable[[Any], None] | None = None
) -> Floats:
    """The observed information from differences of the score, with steps measured in the metric.

    Near a variance of zero the data may say far more than the metric does, and the steps are then shortened.
    `visit` is shown each nearby point.
    """
    metric = regularised(point.metric())
    for _ in range(3):
        directions = Factor(metric).unit_directions()
        curvatures, back = _curvatures(likelihood, point, directions, visit), metric @ directions
        information = back @ curvatures @ back.T
        if not np.abs(curvatures).max(initial=0.0) > _LARGEST_CURVATURE or not np.isfinite(information).all():
            break
        metric = regularised(metric + semidefinite(information))
    return information


def _curvatures(
    likelihood: Likelihood, point: Point, directions: Floats, visit: Callable[[Any], None] | None
) -> Floats:
    """The information along these directions. One side suffices unless one is nearly flat."""

    def score_changes(step: float) -> Floats:
        changes = np.full(directions.shape, np.nan)
        for j, direction in enumerate(directions.T):
            report_step()
            if nearby := likelihood.at(point.internal + step * direction):
                changes[:, j] = (nearby.score - point.score) / step
                if visit:
                    visit(nearby)
        return changes

    ahead = score_changes(DIFFERENCE_STEP)
    curvatures = -directions.T @ ahead
    if not is_positive_definite(np.nan_to_num(symmetric(curvatures), nan=-0.5) - 1e-3 * np.eye(len(curvatures))):
        behind = score_changes(-DIFFERENCE_STEP)
        central = np.where(np.isnan(behind), ahead, (ahead + behind) / 2)
        curvatures = -directions.T @ np.where(np.isnan(ahead), behind, central)
    return symmetric(curvatures)


def uncertainty(
    likelihood: Likelihood,
    constraints: Constraints,
    optimum: OptimizeResult,
    *,
    expected: bool = False,
    means: Integers | None = None,
) -> Uncertainty:
    """From the observed information, or the expected one.

    `means` are the places of parameters about which the data may say far less than the metric does without their being
    flat, such as the mean of a persistent series.
    """
    point, metric, binding = optimum.point, optimum.metric, optimum.binding
    scales = 1 / diagonal_scale(metric)
    information = point.expected_information() if expected else optimum.information
    if optimum.factor and not expected:
        return Uncertainty(optimum.factor.inverse(), np.zeros((len(scales), 0)), scales)
    if not len(binding) and exceeds(information, 10 * _FLAT_NUMERIC, metric):
        return Uncertainty(Factor(information).inverse(), np.zeros((len(scales), 0)), scales)

    basis = Factor(metric).unit_directions()
    if means is not None:
        axes, sizes, _ = np.linalg.svd(basis.T @ metric[:, means], full_matrices=False)
        basis = basis + basis @ axes * (np.sqrt(1 + sizes**2 / _MEAN_METRIC) - 1) @ axes.T
    if len(binding):
        basis = basis @ null_space(constraints.normals(point.internal, binding) @ basis)
    is_exact, is_curved = likelihood.has_analytic_information, len(constraints.bounded(binding)) < len(binding)
    judge = point.expected_information() if is_exact and not is_curved else optimum.information
    shares, axes = np.linalg.eigh(basis.T @ judge @ basis)
    is_flat = shares < (_FLAT_ANALYTIC if is_exact else _FLAT_NUMERIC)
    flat, basis = basis @ axes[:, is_flat], basis @ axes[:, ~is_flat]
    curvatures, axes = np.linalg.eigh(basis.T @ information @ basis)
    is_flat = curvatures < 0.1 * _FLAT_ANALYTIC
    flat, basis = np.hstack([flat, basis @ axes[:, is_flat]]), basis @ axes[:, ~is_flat] / np.sqrt(curvatures[~is_flat])
    basis[constraints.bounded(binding)] = 0.0
    basis[np.linalg.norm(basis, axis=1) < 1e-12 * scales] = 0.0  # held by several limits together
    if flat.size:
        flat = np.linalg.qr(flat / scales[:, None])[0] * scales[:, None]
    return Uncertainty(basis @ basis.T, flat, scales)


def null_space(normals: Floats) -> Floats:
    """Orthonormal columns at right angles to every row."""
    _, sizes, axes = np.linalg.svd(normals / np.linalg.norm(normals, axis=1, keepdims=True))
    return np.asarray(axes[(sizes > 1e-9).sum() :].T)


def sandwich(scores: Floats, covariance: Floats) -> Floats:
    """`scores` has a row for each independent observation or cluster. No small-sample correction is made."""
    influence = scores @ covariance
    return influence.T @ influence
