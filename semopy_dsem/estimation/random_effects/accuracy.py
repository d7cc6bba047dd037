"""How finely to integrate, and when the surrogate's curvature needs correcting.

Long series have nearly normal posteriors, and the smallest rule serves. Short ones get a finer one: a grid is refined
until the log-likelihood stops changing, and draws are added in proportion to the variance of their log weights. Costs
are counted in operations and never timed, so every run makes the same choices.
"""

from __future__ import annotations

import numpy as np

from ...syntax import names_in
from ...system import Floats
from ..optimize import DIFFERENCE_STEP
from .model import Integration, RandomEffectsModel
from .quadrature import Rule
from .surrogate import SurrogatePoint, point_of

# By the number of effects: the points in each dimension, and the change in the log-likelihood that ends the refinement.
_GRIDS = {1: (5, 9, 15, 25, 41, 71), 2: (3, 5, 7, 11, 17, 25, 37), 3: (3, 5, 7, 9, 13)}
_GRID_TOLERANCE = {1: 0.002, 2: 0.004, 3: 0.4}
_PAIRS_PER_ROUGHNESS, _USUAL_ROTATIONS, _MOST_ROTATIONS = 400, 8, 64
_NORMAL = 1e-10  # a roughness that is only rounding
_CHEAP_WORK = 3e6  # of one pass over the data, in the units of `Block.work`
_SHORT_SERIES = 25  # rows of the median unit


def first_rule(model: RandomEffectsModel) -> Rule:
    count = model.within.random
    return Rule(count, points=_GRIDS[count][0]) if count in _GRIDS else Rule(count, rotations=1)


def is_costly(model: RandomEffectsModel) -> bool:
    """Whether passes over the data take most of the time, and the series are long enough to need few."""
    return bool(model.work * first_rule(model).size > _CHEAP_WORK and np.median(model.rows) >= _SHORT_SERIES)


def refined(model: RandomEffectsModel, integration: Integration) -> Integration:
    """The same integral by a rule that is accurate enough."""
    count, roughness = model.within.random, integration.integral.roughness
    if roughness.max() < _NORMAL:
        return integration
    if count not in _GRIDS:
        needed = np.ceil(_PAIRS_PER_ROUGHNESS * roughness.mean() / count)
        affordable = min(_CHEAP_WORK / (model.work * first_rule(model).size), _USUAL_ROTATIONS)
        rule = Rule(count, rotations=int(np.clip(max(needed, affordable), 1, _MOST_ROTATIONS)))
        finer = None if rule == integration.rule else model.integrate(integration.internal, integration.proposals, rule)
        return finer or integration
    for points in (points for points in _GRIDS[count] if points > integration.rule.points):
        finer = model.integrate(integration.internal, integration.proposals, Rule(count, points))
        if finer is None:
            break
        change = finer.sites.value - integration.sites.value
        error = max(abs(change.sum()), np.linalg.norm(change)) / _GRID_TOLERANCE[count]
        if error < 1:
            return integration if integration.rule.is_fine and error < 0.2 else finer
        integration = finer
    return integration


def _rule_for_differences(model: RandomEffectsModel, rule: Rule) -> Rule:
    """Coarser than `rule` where that is dear, since it is used once for each parameter."""
    if rule.dimensions > 2 and np.median(model.rows) >= _SHORT_SERIES:
        return first_rule(model)
    if not rule.points:
        return rule._replace(rotations=min(rule.rotations, 4))
    affordable = (_CHEAP_WORK / (10 * model.work)) ** (1 / rule.dimensions)
    return rule._replace(points=min(rule.points, max(int(affordable), 9 if rule.dimensions == 1 else 5)))


def missed_information(model: RandomEffectsModel, integration: Integration, scales: Floats) -> Floats:
    """The observed information less the surrogate's, from differences of the gap between their scores.

    With many effects and long series, implicit rows and the means of level 2 are not varied: it misses little there.
    """
    size, rule = len(scales), _rule_for_differences(model, integration.rule)

    def exact_at(internal: Floats) -> SurrogatePoint | None:
        return point_of(model, model.integrate(internal, integration.proposals, rule, is_near=True))

    missed, base = np.zeros((size, size)), None if is_costly(model) else exact_at(integration.internal)
    if base is None:
        return missed
    panel = model.cells.panel
    rows = (row for row in panel.table.rows if not row.is_implicit and (row.level == 1 or row.right in panel.effects))
    varied = {name for row in rows for name in names_in(row.value)}
    is_varied = np.array([parameter.name in varied for parameter in panel.table.parameters])
    is_varied |= rule.dimensions < 3 or np.median(model.rows) < _SHORT_SERIES
    for j in np.flatnonzero(is_varied):
        step = DIFFERENCE_STEP * scales[j]
        internal = base.internal + step * (np.arange(size) == j)
        exact, modelled = exact_at(internal), base.likelihood.at(internal)
        if exact is not None and modelled is not None:
            missed[:, j] = (modelled.score - exact.score) / step
    return (missed + missed.T) / np.where(np.outer(is_varied, is_varied), 2, 1)
