"""Monte Carlo intervals: a quantity's percentiles over normal draws of the estimates, with no refit.

A response at lag k is a polynomial of degree k in the paths, and is far from normal long after they are. Draws from
their estimated distribution give its shape (Krinsky and Robb 1986). Its tangent, whose percentiles are known, takes the
noise of the draws off as a control variate, so that a linear quantity has the width of the delta method.

The draws are centred where the bias of lagged paths is taken off. For a VAR with a mean that bias is `V grad(f)`, where
V is the covariance of the estimates and, over the roots r and s,

    f = sum(log(1 - r)) + sum(log(1 - r^2)) / 2 + sum(log(1 - r s)) / 2.

This restates Pope (1990), and is Kendall's `-(1 + 3 rho) / T` for one autoregression.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..errors import LimitError
from ..options import normal_multiple
from ..system import Floats
from .covariances import covariance_root
from .delta_method import CELLS, Quantity, summed_by
from .submodel import Submodel

_TANGENT_STEP = 1e-6
_BIAS_LAGS = 100


def monte_carlo_limits(quantity: Quantity, errors: Floats, level: float, draws: int, seed: int | None) -> Floats:
    """They hold the delta method's too: draws of a power such as `rho^2` never reach its true value if that is 0."""
    submodel, fit, estimate = quantity.submodel, quantity.fit, quantity.estimate
    multiple, pairs = fit.critical_value(level), draws // 2
    expected = pairs * (1 - level)  # the draws in each tail
    depth = min(pairs, int(2 * expected) + 4)
    if 3 * depth * quantity.size > 5 * CELLS:
        raise LimitError(
            f"The draws would hold more than {5 * CELLS:,} numbers. Ask for fewer draws or steps, choose variables "
            "with cause= and effect=, or pass intervals='delta'."
        )
    values, root = submodel.values(fit.theta), _root_of_rows(submodel)
    steps = np.random.default_rng(seed).standard_normal((pairs, root.shape[1])) @ root.T
    steps *= multiple / normal_multiple(level)
    points = values - _bias(submodel, root) + np.concatenate([steps, -steps])
    points[:, submodel.is_variance] = np.abs(points[:, submodel.is_variance])
    lowest, highest = _tails(map(quantity.draws, quantity.batches(points)), 2 * pairs, estimate, depth)
    nearby = map(quantity.draws, quantity.batches(values + _TANGENT_STEP * steps))
    tangents = _tails((np.abs(batch - estimate) for batch in nearby), pairs, estimate, depth)[1] / _TANGENT_STEP

    # The percentiles are read at the rank where these draws of the tangent pass its known limit.
    reach, is_flat = multiple * errors, errors == 0
    passed = np.where(is_flat, int(expected), (tangents > reach).sum(axis=0))
    ranks = np.clip([passed - 1, passed], 0, depth - 1)
    outer, inner = np.take_along_axis(tangents, ranks, axis=0)
    share = np.where(~is_flat & (outer > inner), (outer - reach) / (outer - inner), 0.0)
    beyond = np.where(is_flat | (outer > inner), 0.0, reach - outer)  # where the draws end before the limit

    def percentile(tail: Floats) -> Floats:
        far, near = np.take_along_axis(tail, ranks, axis=0)
        return np.asarray(np.where(np.isfinite(far), far + share * (near - far), far))

    lower = np.fmin(percentile(lowest) - beyond, estimate - reach)
    upper = np.fmax(percentile(highest) + beyond, estimate + reach)
    return np.where(is_flat & (upper - lower <= 1e-13 * np.abs(estimate)), estimate, [lower, upper])


def _root_of_rows(submodel: Submodel) -> Floats:
    """Of the covariance of its rows. Its columns are the whole model's, so `cause=` and `effect=` change no draw."""
    fit, layout = submodel.fit, submodel.fit.layout
    rows, parameters, slopes = submodel.slopes(fit.theta)
    every_row, every_parameter, _ = layout.row_values.jacobian_entries(fit.theta)
    used = np.union1d(parameters, every_parameter[~np.isin(every_row, layout.intercept_rows)])
    root = covariance_root(fit.covariance.take(used, axis=0).take(used, axis=1))
    free, of_free = summed_by(rows, slopes, root, np.searchsorted(used, parameters))
    of_rows = np.zeros((len(submodel.is_path), root.shape[1]))
    of_rows[free] = of_free
    return of_rows


def _bias(submodel: Submodel, root: Floats) -> Floats:
    """Of the paths within each feedback group. It does not apply to panels with unit means or waves.

    The logarithms are expanded in powers, so `grad(f)` is a weighted sum of the responses. It ends within the series,
    and thus stays finite at a unit root.
    """
    fit, bias = submodel.fit, np.zeros(len(root))
    if len(submodel.lags) == 1 or fit.has_unit_means or fit.seen_in.wave is not None:
        return bias
    together = submodel.reach & submodel.reach.T
    rows = np.flatnonzero(submodel.is_path & together[submodel.left, submodel.right])
    left, right, lags = submodel.left[rows], submodel.right[rows], submodel.path_lags[rows]
    values, last = submodel.values(fit.theta), min(fit.nobs // 2, _BIAS_LAGS)
    responses = submodel.responses(submodel.systems(values[None]), lambda _: np.eye(submodel.size), last)[:, 0]
    # For each length m, how much of a walk of m steps from a variable back to itself is owed to each path.
    lengths = np.arange(1, last + 1)[:, None]
    returns = responses[np.maximum(lengths - lags, 0), left, right] * (lengths >= lags)
    groups, group = np.unique(together.argmax(axis=1)[left], return_inverse=True)
    is_member = group[:, None] == np.arange(len(groups))
    power_sums = (returns * lags * values[rows]) @ is_member
    gradient = -((1 + (lengths % 2 == 0) + power_sums[:, group]) * returns).sum(axis=0)
    directions = (is_member.T * gradient) @ root[rows]
    errors = np.linalg.norm(root[rows], axis=1)
    # The expansion holds for a bias that is small beside the error, which it is not where the data say little.
    bias[rows] = np.clip(np.nan_to_num(np.einsum("ij,ij->i", root[rows], directions[group])), -errors, errors)
    return bias


def _tails(batches: Iterable[Floats], count: int, estimate: Floats, depth: int) -> Floats:
    """The lowest and the highest of `count` draws, outermost first. One without a value is infinitely far out."""
    room = min(count, max(3 * depth, CELLS // 4 // max(estimate.size, 1)))
    table, filled = np.empty((estimate.size, room)), 0

    def keep_extremes() -> int:
        held = table[:, :filled]
        held.sort()
        if np.isnan(held[:, -1]).any():
            np.copyto(held, np.copysign(np.inf, estimate).reshape(-1, 1), where=np.isnan(held))
            held.sort()
        if filled > 2 * depth:
            table[:, depth : 2 * depth] = held[:, -depth:].copy()
        return min(filled, 2 * depth)

    for batch in batches:
        left = batch.reshape(len(batch), estimate.size)
        while len(left):
            filled = keep_extremes() if filled == room else filled
            taken, left = left[: room - filled], left[room - filled :]
            table[:, filled : filled + len(taken)] = taken.T
            filled += len(taken)
    filled = keep_extremes()
    ends = np.concatenate([np.arange(depth), filled - 1 - np.arange(depth)])
    return np.asarray(table.T[ends].reshape(2, depth, *estimate.shape))
