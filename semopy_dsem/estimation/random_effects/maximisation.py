"""The maximum of the marginal likelihood, by turns of integrating and of maximising the approximate likelihood.

Each turn has the true score, so the turns stop where that is zero. They start with a small rule. Near the maximum the
rule is refined and the approximation's curvature corrected. A step that lowers the likelihood is damped and tried
again, as in Levenberg and Marquardt's method.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...system import Floats
from ..linear_algebra import Factor, diagonal_scale, regularised, semidefinite
from ..optimize import Constraints, NewtonOptimizer, OptimizeResult
from .approximate_likelihood import ApproximateLikelihood, ApproximatePoint, point_of
from .augmented_lagrangian import Multiplier
from .information import missed_information, with_curvature
from .marginal_likelihood import Integration, MarginalLikelihood, Proposals
from .normal_approximation import Extrapolation
from .quadrature_rules import Rule
from .refinement import LONG_SERIES, has_long_series, is_costly, refined

_ADAPTATIONS, _ROUGH_TURNS, _TURNS, _MULTIPLIER_UPDATES, _NEWTON_STEPS, _MOST_FAILURES = 25, 10, 30, 12, 20, 12
# Distances, in standard errors.
_FAR, _NEAR, _MOVED, _GRID_NOISE, _DRAWS_NOISE = 1.0, 0.3, 0.12, 0.03, 0.1
_GRID_TOLERANCE, _DRAWS_TOLERANCE, _COSTLY_TOLERANCE = 0.002, 0.01, 0.1
# Changes in the log-likelihood.
_SLACK, _COARSE_SLACK = 0.05, 2.0  # how far a step may seem to lower it
_NO_GAIN, _SHORT_GAIN, _CREDIBLE_GAIN = 0.002, 0.1, 10.0
_LOCAL_STEPS = 3
_FIRST_TURNS, _LEAST_SHARE = 4, 0.2
_USUAL_TURNS = 12  # after which no gain ends the search
FAR_DIVERGENCE, _OUTLYING, _RUNAWAY = 0.05, 20, 100  # see `adapted`
_FAR_FROM_NORMAL = 0.1  # a variance of the log weights that three points cannot follow
_SLOW = 0.6  # the ratio of a step to the one before it
_STALE = 0.01  # the relative change of a variance that calls for a new curvature
_LEAST_DAMPING, _MOST_DAMPING = 0.001, 1e4


class _StuckError(Exception):
    """No step raises the likelihood."""


def adapted(
    model: MarginalLikelihood, internal: Floats, proposals: Proposals, rule: Rule, tolerance: float = FAR_DIVERGENCE
) -> Integration | None:
    """Integrates until the proposals' mean divergence for each effect is within `tolerance`, and none is far more."""
    for passes in range(_ADAPTATIONS):
        integration = model.integrate(internal, proposals, rule)
        if integration is None:
            return None
        divergence, proposals = integration.integral.divergence / rule.dimensions, integration.proposals
        if rule.is_fine and passes > 2 and divergence.max() > _RUNAWAY:
            return None
        if (
            not integration.integral.is_cut_short.any()
            and divergence.mean() <= tolerance >= divergence.max() / _OUTLYING
        ):
            break
    return integration if divergence.mean() <= max(tolerance, 4 * FAR_DIVERGENCE) else None


class Maximiser:
    """It stands at one integration. Its last step was `distance` standard errors, or `rate` times the one before."""

    def __init__(self, model: MarginalLikelihood, constraints: Constraints, integration: Integration) -> None:
        self._model, self._constraints, self._integration = model, constraints, integration
        self._metric = regularised(self._here().metric())
        self._scales = 1 / diagonal_scale(self._metric)
        self._missed = np.zeros_like(self._metric)
        self._measured_at = np.full(len(self._scales), np.inf)
        self._multipliers: list[Multiplier] = []
        self._damping = self._last_damping = 0.0
        self._distance, self._rate, self._turns = np.inf, 0.0, 0
        self._last_step = np.zeros(len(self._scales))
        self._travelled = 0.0  # since the curvature was corrected
        self._is_local = False  # whether the approximation is trusted for a few Newton steps only
        self._share = 1.0  # of each step that is taken
        self._settled_at = -np.inf  # the value at the last short step that needed no damping
        self._failures = 0  # steps to where the integral could not be found

    def _here(self) -> ApproximatePoint:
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
            self._refine()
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
            is_rough = self._integration.integral.weight_variance.max() > _FAR_FROM_NORMAL
            if is_rough and self._integration.rule.points == 3 and self._distance < 3 * _FAR:
                self._refine()
            self._step(self._integration.rule)
            if self._distance < _NEAR and self._damping < 2 * _LEAST_DAMPING:
                return

    def _approach_cheaply(self) -> None:
        """By simplex rules while the proposals are far off, with the curvature that the start came with."""
        rule = self._model.first_rule
        if not self._integration.approximation.parameter_information.any():
            self._measure()
        for _ in range(_ROUGH_TURNS):
            if self._integration.integral.divergence.mean() < FAR_DIVERGENCE * rule.dimensions:
                break
            self._step(self._integration.rule)
        self._step(rule)

    def _finish(self) -> OptimizeResult | None:
        costly, self._distance = is_costly(self._model), np.inf
        tolerance = _GRID_TOLERANCE if self._integration.rule.points else _DRAWS_TOLERANCE
        for turn in range(_TURNS):
            if turn and self._travelled > _FAR and self._distance < _NEAR:
                self._refine()
            if not turn or not costly or self._is_curvature_stale():
                self._measure()
            has_moved = self._travelled > _MOVED and self._distance < _NEAR
            if not turn or has_moved or (self._rate > _SLOW and self._distance > _DRAWS_NOISE):
                self._correct()
            if optimum := self._step(self._integration.rule, _COSTLY_TOLERANCE if costly else tolerance):
                return self._with_final_information(optimum)
        return None

    def _with_final_information(self, optimum: OptimizeResult) -> OptimizeResult:
        """Without any damping. In short series it changes by much within a fraction of a standard error.

        Just beside the crest of a bent ridge it is even negative. There the units' squared scores estimate it.
        """
        information = optimum.information - self._damping * self._metric
        if not has_long_series(self._model):
            information += missed_information(self._model, self._integration, self._scales) - self._missed
        elif not self._damping:
            return optimum
        free = np.setdiff1d(np.arange(len(information)), self._constraints.bounded(optimum.binding))
        metric = optimum.metric[np.ix_(free, free)]
        curvatures, directions = Factor(metric).eigen(information[np.ix_(free, free)])
        squares = ((self._here().scores()[:, free] @ directions) ** 2).sum(axis=0)
        lacking, duals = np.where(curvatures < 0, squares - curvatures, 0.0), metric @ directions
        information[np.ix_(free, free)] += (duals * lacking) @ duals.T
        return optimum._replace(information=information, sharpness=0.0, factor=None)

    def _is_curvature_stale(self) -> bool:
        moved = (np.abs(self._integration.internal - self._measured_at) / self._scales)[self._model.within.parameters]
        return bool(moved.max(initial=0) > _STALE * np.sqrt(self._model.rows.sum() / 2))

    def _refine(self) -> bool:
        """Whether the rule has changed."""
        before, after = self._integration, refined(self._model, self._integration)
        if point_of(self._model, after) is not None:
            self._integration = after
        return self._integration.rule != before.rule

    def _measure(self) -> None:
        self._integration = with_curvature(self._model, self._integration, self._scales)
        self._measured_at = self._integration.internal

    def _correct(self) -> None:
        self._missed = missed_information(self._model, self._integration, self._scales, is_rough=True)
        self._distance, self._rate, self._travelled = np.inf, 0.0, 0.0

    def _step(self, rule: Rule, tolerance: float = 0.0) -> OptimizeResult | None:
        """Moves to the approximation's maximum, or returns that if the likelihood's is within `tolerance` of it."""
        here = self._here()
        self._turns, has_refined = self._turns + 1, False
        while self._damping < _MOST_DAMPING and self._failures < _MOST_FAILURES:
            if found := self._maximise_approximation(here):
                optimum, point = found
                gain = point.objective - here.value
                step = point.internal - here.internal
                distance = _in_standard_errors(step, optimum)
                if self._damping < 2 * _LEAST_DAMPING and distance < _DRAWS_NOISE:
                    self._settled_at = here.value
                if tolerance and self._has_arrived(here.value, step, distance, gain, tolerance):
                    return optimum._replace(is_maximum=True)
                # From a start whose covariance matrix is not semidefinite, the maximum lies downhill.
                is_credible = optimum.is_maximum or -_NO_GAIN < gain < _CREDIBLE_GAIN
                if is_credible and self._try(self._shortened(point, step, distance), rule, here.value + min(gain, 0.0)):
                    self._multipliers = [penalty.updated for penalty in point.penalties]
                    # Steps lengthen as a damping wears off, which says nothing of the curvature.
                    self._rate = 0.0 if self._damping < self._last_damping else distance / max(self._distance, 1e-300)
                    self._distance = distance
                    self._travelled = abs(self._travelled + (-distance if self._turns_back(step) else distance))
                    self._last_damping, self._last_step = self._damping, step
                    self._damping = self._damping / 10 if self._damping > 2 * _LEAST_DAMPING else 0.0
                    return None
                if not is_credible and not self._is_local and self._last_damping:
                    self._is_local = True
                    continue
                # So short a step can only seem to fall if the integral is too coarse.
                if is_credible and gain < _SHORT_GAIN and not has_refined and (has_refined := self._refine()):
                    here, rule, self._damping = self._here(), self._integration.rule, 0.0
                    continue
            self._damping = max(10 * self._damping, _LEAST_DAMPING)
        raise _StuckError

    def _shortened(self, point: ApproximatePoint, step: Floats, distance: float) -> ApproximatePoint:
        """A coarse rule lets steps overshoot, and they may then swing to and fro for ever."""
        is_long = distance > max(_SLOW * self._distance, _DRAWS_NOISE)
        if not self._turns_back(step):
            self._share = min(1.5 * self._share, 1.0)
        elif is_long and self._turns > _FIRST_TURNS and not (self._damping or self._last_damping):
            self._share = max(self._share / 2, _LEAST_SHARE)
        return point if self._share == 1 else point.likelihood.at(point.internal - (1 - self._share) * step) or point

    def _has_arrived(self, value: float, step: Floats, distance: float, gain: float, tolerance: float) -> bool:
        """Steps that shrink at a steady rate have a known sum. On the crest of a ridge only the gains shrink."""
        if self._turns > 2 * _USUAL_TURNS and abs(value - self._settled_at) < 5 * _NO_GAIN:
            return True
        patience = 1 if self._turns < 2 * _USUAL_TURNS else 10
        if self._turns > _USUAL_TURNS and self._damping < 2 * patience * _LEAST_DAMPING and abs(gain) < _NO_GAIN:
            return True
        if self._damping:
            return False
        # Short steps to and fro only follow the error of the integral.
        noise = _GRID_NOISE if self._integration.rule.points else _DRAWS_NOISE
        noise *= 1 if self._turns < 2 * _USUAL_TURNS else 3
        if max(distance, self._distance) < noise and self._turns_back(step):
            return True
        rate = distance / max(self._distance, 1e-300) if np.isfinite(self._distance) else 0.3
        integral = self._integration.integral
        if is_costly(self._model):  # the error of the curvature falls with the rows of a unit
            rate = min((LONG_SERIES / self._model.median_rows) ** 1.5, 0.5)
        elif (
            not self._integration.rule.is_fine
            and integral.divergence.sum() > integral.weight_variance.sum() / 20 + 1e-4
        ):
            return False  # under a coarse rule the score has an error that grows with the proposals'
        rate = min(max(rate, 0.05), 0.9)
        return distance * rate / (1 - rate) < tolerance

    def _turns_back(self, step: Floats) -> bool:
        return bool(step @ self._metric @ self._last_step < 0)

    def _try(self, point: ApproximatePoint, rule: Rule, least_value: float) -> bool:
        """The value is only as good as the rule and the proposals, so it may seem to fall a little."""
        before = self._integration
        proposals, tolerance = before.proposals, np.inf if rule.is_simplex else FAR_DIVERGENCE
        try:
            Extrapolation(proposals.approximation, point.prior, point.internal[self._model.within.parameters])
        except np.linalg.LinAlgError:  # the approximation that led to this point does reach it
            proposals = proposals._replace(approximation=before.approximation)
        trial = adapted(self._model, point.internal, proposals, rule, tolerance)
        there = point_of(self._model, trial)
        slack = (_SLACK if rule.is_fine else _COARSE_SLACK) + 0.1 * float(before.integral.divergence.sum())
        is_comparable = rule == before.rule and not rule.is_simplex
        self._failures += 0 if there is not None else 2 if rule.finer else 1  # a dear pass counts for more
        if trial is None or there is None or (is_comparable and there.value < least_value - slack):
            return False
        self._integration = trial
        return True

    def _maximise_approximation(self, here: ApproximatePoint) -> tuple[OptimizeResult, ApproximatePoint] | None:
        multipliers, added = here.multipliers(), self._missed + self._damping * self._metric
        for number, earlier in enumerate(self._multipliers):
            multipliers[number] = multipliers[number]._replace(matrix=earlier.matrix)
        start, found = here.internal, None
        for _ in range(_MULTIPLIER_UPDATES):
            optimum = _climb(
                replace(here.likelihood, added=added, multipliers=multipliers), self._constraints, start, self._is_local
            )
            if optimum is None or not isinstance(point := optimum.point, ApproximatePoint):
                return None
            multipliers, start, found = (
                [penalty.updated for penalty in point.penalties],
                point.internal,
                (optimum, point),
            )
            if not optimum.is_maximum or max(penalty.violation for penalty in point.penalties) < 0.5:
                break
        return found


def _climb(
    likelihood: ApproximateLikelihood, constraints: Constraints, start: Floats, is_local: bool
) -> OptimizeResult | None:
    """Gives up early, because far from its origin an approximation may rise without end."""
    point = likelihood.at(start)
    if point is None:
        return None
    optimizer = NewtonOptimizer(likelihood, constraints, point)
    if not is_local:
        optimizer.approach()
    optimum = optimizer.finish(_LOCAL_STEPS if is_local else _NEWTON_STEPS)
    return optimum if np.isfinite(optimum.information).all() else None


def _in_standard_errors(step: Floats, optimum: OptimizeResult) -> float:
    """The largest move of any parameter."""
    information = semidefinite(optimum.information) + 1e-7 * optimum.metric
    return float((np.abs(step) / np.sqrt(Factor(regularised(information)).inverse().diagonal())).max(initial=0.0))
