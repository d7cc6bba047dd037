"""The maximum of the marginal likelihood, by turns of integrating and of maximising the surrogate.

Each turn has the true score, so the turns stop where that is zero. They start with a small rule. Near the maximum the
rule is refined and the surrogate's curvature corrected. A step that lowers the likelihood is damped and tried again,
as in Levenberg and Marquardt's method.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...system import Floats
from ..linear_algebra import Factor, diagonal_scale, regularised, semidefinite
from ..optimize import Constraints, NewtonOptimizer, OptimizeResult
from .accuracy import first_rule, is_costly, missed_information, refined
from .curvature import with_curvature
from .model import Integration, RandomEffectsModel
from .quadrature import Rule
from .semidefinite import Cone
from .sites import Sites
from .surrogate import Surrogate, SurrogatePoint, point_of

_ADAPTATIONS, _ROUGH_TURNS, _TURNS, _MULTIPLIER_UPDATES, _NEWTON_STEPS = 25, 10, 30, 12, 20
_NEAR, _MOVED, _TOLERANCE, _COSTLY_TOLERANCE = 0.3, 0.12, 0.002, 0.1  # in standard errors
FAR_DRIFT, _OUTLYING = 0.05, 20  # see `adapted`
_SLOW = 0.6  # the ratio of a step to the one before it
_STALE = 0.01  # the relative change of a variance that calls for a new curvature
_SLACK, _COARSE_SLACK = 0.05, 2.0  # how far a step may seem to lower the log-likelihood
_USUAL_TURNS, _NO_GAIN = 12, 0.002  # after so many turns, so small a gain ends the search
_NO_DRIFT = 1e-4
_MOST_FAILURES = 12
_CREDIBLE_GAIN = 10.0  # of a surrogate that is still rising
_LEAST_DAMPING, _MOST_DAMPING = 0.001, 1e4


class _StuckError(Exception):
    """No step raises the likelihood."""


def adapted(
    model: RandomEffectsModel, internal: Floats, proposals: Sites, rule: Rule, tolerance: float = FAR_DRIFT
) -> Integration | None:
    """Integrates until the proposals' mean drift for each effect is within `tolerance`, and no unit's is far more.

    A unit whose proposal swings to and fro, as it may near a unit root, takes shorter steps.
    """
    pace, before = np.ones(model.units), np.full(model.units, np.inf)
    for _ in range(_ADAPTATIONS):
        integration = model.integrate(internal, proposals, rule, pace)
        if integration is None:
            return None
        drift = integration.integral.drift / rule.dimensions
        if not integration.integral.is_cut_short.any() and drift.mean() <= tolerance >= drift.max() / _OUTLYING:
            break
        is_swinging = (drift > _SLOW * before) & (drift > tolerance) & ~integration.integral.is_cut_short
        pace = np.where(is_swinging, np.maximum(pace / 2, 0.1), pace)
        proposals, before = integration.proposals, drift
    return integration if drift.mean() <= max(tolerance, 4 * FAR_DRIFT) else None


class Maximiser:
    """It stands at one integration. Its last step was `distance` standard errors, or `rate` times the one before."""

    def __init__(self, model: RandomEffectsModel, constraints: Constraints, integration: Integration) -> None:
        self._model, self._constraints, self._integration = model, constraints, integration
        self._metric = regularised(self._here().metric())
        self._scales = 1 / diagonal_scale(self._metric)
        self._missed = np.zeros_like(self._metric)
        self._measured_at = np.full(len(self._scales), np.inf)
        self._cones: list[Cone] = []
        self._damping = self._last_damping = 0.0
        self._distance, self._rate, self._turns = np.inf, 0.0, 0
        self._travelled = 0.0  # since the curvature was corrected
        self._failures = 0  # steps to where the integral could not be found

    def _here(self) -> SurrogatePoint:
        point = point_of(self._model, self._integration)
        if point is None:
            raise np.linalg.LinAlgError
        return point

    def maximise(self) -> OptimizeResult:
        try:
            if is_costly(self._model):
                self._approach_cheaply()
            else:
                self._approach()
            self._integration = refined(self._model, self._integration)
            if optimum := self._finish():
                return optimum
        except _StuckError:
            pass
        here = self._here()
        return OptimizeResult(here, False, np.zeros(0, np.intp), here.observed_information(), self._metric)

    def _approach(self) -> None:
        for _ in range(_ROUGH_TURNS):
            self._measure()
            if self._rate > _SLOW:
                self._correct()
            self._step(self._integration.rule)
            if self._distance < _NEAR and self._damping < 2 * _LEAST_DAMPING:
                return

    def _approach_cheaply(self) -> None:
        """By simplex rules while the proposals are far off, with the curvature that the start came with."""
        rule = first_rule(self._model)
        if not self._integration.sites.parameter_information.any():
            self._measure()
        for _ in range(_ROUGH_TURNS):
            if self._integration.integral.drift.mean() < FAR_DRIFT * rule.dimensions:
                break
            self._step(self._integration.rule)
        self._step(rule)

    def _finish(self) -> OptimizeResult | None:
        costly, self._distance = is_costly(self._model), np.inf
        for turn in range(_TURNS):
            is_first = turn == 0
            if is_first or not costly or self._is_curvature_stale():
                self._measure()
            has_moved = self._travelled > _MOVED and self._distance < _NEAR
            if not costly and (is_first or self._rate > _SLOW or has_moved):
                self._correct()
            if optimum := self._step(self._integration.rule, _COSTLY_TOLERANCE if costly else _TOLERANCE):
                return optimum
        return None

    def _is_curvature_stale(self) -> bool:
        moved = (np.abs(self._integration.internal - self._measured_at) / self._scales)[self._model.within.parameters]
        return bool(moved.max(initial=0) > _STALE * np.sqrt(self._model.rows.sum() / 2))

    def _measure(self) -> None:
        self._integration = with_curvature(self._model, self._integration, self._scales)
        self._measured_at = self._integration.internal

    def _correct(self) -> None:
        self._missed = missed_information(self._model, self._integration, self._scales)
        self._distance, self._rate, self._travelled = np.inf, 0.0, 0.0

    def _step(self, rule: Rule, tolerance: float = 0.0) -> OptimizeResult | None:
        """Moves to the surrogate's maximum, or returns that if the likelihood's is within `tolerance` of it."""
        here = self._here()
        self._turns += 1
        while self._damping < _MOST_DAMPING and self._failures < _MOST_FAILURES:
            if found := self._maximise_surrogate(here):
                optimum, point = found
                gain = point.objective - here.value
                distance = _in_standard_errors(point.internal - here.internal, optimum)
                if tolerance and self._has_arrived(distance, gain, tolerance):
                    return optimum._replace(is_maximum=True)
                # From a start whose covariance matrix is not semidefinite, the maximum lies downhill.
                is_credible = optimum.is_maximum or -_NO_GAIN < gain < _CREDIBLE_GAIN
                if is_credible and self._try(point, rule, here.value + min(gain, 0.0)):
                    self._cones = [penalty.updated for penalty in point.penalties]
                    # Steps lengthen as a damping wears off, which says nothing of the curvature.
                    self._rate = 0.0 if self._damping < self._last_damping else distance / max(self._distance, 1e-300)
                    self._distance, self._travelled = distance, self._travelled + distance
                    self._last_damping = self._damping
                    self._damping = self._damping / 10 if self._damping > 2 * _LEAST_DAMPING else 0.0
                    return None
            self._damping = max(10 * self._damping, _LEAST_DAMPING)
        raise _StuckError

    def _has_arrived(self, distance: float, gain: float, tolerance: float) -> bool:
        """Steps that shrink at a steady rate have a known sum. On the crest of a ridge only the gains shrink."""
        if self._turns > _USUAL_TURNS and self._damping < 2 * _LEAST_DAMPING and abs(gain) < _NO_GAIN:
            return True
        # Under a coarse rule the score has an error that grows with the proposals'.
        integral, is_coarse = self._integration.integral, not self._integration.rule.is_fine
        if (
            is_coarse
            and not is_costly(self._model)
            and integral.drift.sum() > _NO_DRIFT + integral.roughness.sum() / 100
        ):
            return False
        rate = distance / max(self._distance, 1e-300) if np.isfinite(self._distance) else None
        if is_costly(self._model):  # the error of a curvature that is not corrected falls with the rows of a unit
            rate = max(rate or 0.0, min((25 / float(np.median(self._model.rows))) ** 1.5, 0.7))
        rate = 0.3 if rate is None else min(max(rate, 0.05), 0.9)
        return not self._damping and distance * rate / (1 - rate) < tolerance

    def _try(self, point: SurrogatePoint, rule: Rule, least_value: float) -> bool:
        """The value is only as good as the rule and the proposals, so it may seem to fall a little."""
        before = self._integration
        trial = adapted(self._model, point.internal, before.proposals, rule, np.inf if rule.is_simplex else FAR_DRIFT)
        there = point_of(self._model, trial)
        slack = (_SLACK if rule.is_fine else _COARSE_SLACK) + 0.1 * float(before.integral.drift.sum())
        is_comparable = rule == before.rule and not rule.is_simplex
        self._failures += there is None
        if trial is None or there is None or (is_comparable and there.value < least_value - slack):
            return False
        self._integration = trial
        return True

    def _maximise_surrogate(self, here: SurrogatePoint) -> tuple[OptimizeResult, SurrogatePoint] | None:
        cones, added = here.cones(), self._missed + self._damping * self._metric
        for number, earlier in enumerate(self._cones):
            cones[number] = cones[number]._replace(multiplier=earlier.multiplier)
        start, found = here.internal, None
        for _ in range(_MULTIPLIER_UPDATES):
            optimum = _climb(replace(here.likelihood, added=added, cones=cones), self._constraints, start)
            if optimum is None or not isinstance(point := optimum.point, SurrogatePoint):
                return None
            cones, start, found = [penalty.updated for penalty in point.penalties], point.internal, (optimum, point)
            if not optimum.is_maximum or max(penalty.violation for penalty in point.penalties) < 0.5:
                break
        return found


def _climb(surrogate: Surrogate, constraints: Constraints, start: Floats) -> OptimizeResult | None:
    """Gives up early, because far from its origin a surrogate may rise without end."""
    point = surrogate.at(start)
    if point is None:
        return None
    optimizer = NewtonOptimizer(surrogate, constraints, point)
    optimizer.approach()
    optimum = optimizer.finish(_NEWTON_STEPS)
    return optimum if np.isfinite(optimum.information).all() else None


def _in_standard_errors(step: Floats, optimum: OptimizeResult) -> float:
    """The largest move of any parameter."""
    information = semidefinite(optimum.information) + 1e-7 * optimum.metric
    return float((np.abs(step) / np.sqrt(Factor(regularised(information)).inverse().diagonal())).max(initial=0.0))
