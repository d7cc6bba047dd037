"""Fisher scoring with Levenberg-Marquardt damping from many starts at once, within bounds.

Each step is one call of the objective for all climbs that are still rising, which spreads the cost of Python over them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...system import Floats
from .progress import report_step

_MOST_STEPS = 80
_LEAST_GAIN = 1e-3
_MARGIN = 10


def maximise_together(
    objective: Callable[[Floats, Floats], tuple[Floats, Floats, Floats]],
    starts: Floats,
    metric: Floats,
    bounds: tuple[Floats, Floats],
) -> tuple[Floats, Floats]:
    """The points reached and their values. `metric` is the diagonal by which steps are damped.

    `objective` takes rows of points and the values to beat. It gives minus infinity for those that do not, and the
    scores and informations of the others.
    """
    points = np.clip(starts, *bounds)
    scores, informations = np.zeros(points.shape), np.zeros((*points.shape, len(metric)))
    values, *slopes = objective(points, np.full(len(points), -np.inf))
    damping, rising = np.full(len(points), 0.1), np.flatnonzero(np.isfinite(values))
    scores[rising], informations[rising] = slopes
    metric = np.diag(np.where(metric > 0, metric, 1.0))
    for step in range(_MOST_STEPS):
        if not len(rising):
            break
        report_step()
        point, score = points[rising], scores[rising]
        is_free = ~((point <= bounds[0]) & (score < 0) | (point >= bounds[1]) & (score > 0))
        curvature = (
            informations[rising] * (is_free[:, :, None] & is_free[:, None]) + damping[rising, None, None] * metric
        )
        steps = np.linalg.solve(curvature, (score * is_free)[:, :, None])[:, :, 0]
        trials = np.clip(point + steps, *bounds)
        trial_values, trial_scores, trial_informations = objective(trials, values[rising])
        gains = trial_values - values[rising]
        is_better, is_finite = np.isfinite(trial_values), np.isfinite(trial_informations).all(axis=(1, 2))
        is_better[is_better.copy()] = is_finite
        moved = rising[is_better]
        points[moved], values[moved] = trials[is_better], trial_values[is_better]
        scores[moved], informations[moved] = trial_scores[is_finite], trial_informations[is_finite]
        promised = (steps * score).sum(axis=1)
        factors = np.where(is_better, np.where(gains > 0.25 * promised, 0.2, 1.5), 6.0)
        damping[rising] = np.maximum(damping[rising] * factors, 1e-9)
        # A climb is given up once it could not catch the best, even at its present pace in every remaining step.
        can_win = values[rising] + promised * (_MOST_STEPS - step) > values.max() - _MARGIN
        rising = rising[(promised > _LEAST_GAIN) & can_win]
    return points, values
