"""Local maximisation: Fisher scoring or BFGS to get near, then damped Newton steps, within bounds and inequalities.

A step solves `(H + damping * M) step = score`, as in Levenberg and Marquardt's method. `H` is the expected information,
its BFGS approximation with Powell's damping, or the observed information, and `M` is the likelihood's own metric, so no
choice of units changes the path (Nocedal and Wright 2006, Numerical Optimization). A maximum is
accepted when the remaining step is a small fraction of a standard error and no direction curves upwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...system import Floats, Integers
from ..linear_algebra import Factor, exceeds, regularised
from .constraints import Constraints
from .progress import report_step
from .protocol import Likelihood, Point

_LEAST_DAMPING = 1e-9
_CONVERGED = 1e-11  # squared distance to the maximum, in standard errors
_NEARLY, _LEVEL = 1e-6, 1e-2
_MANY_PARAMETERS = 300
_STALLED, _MOST_STALLS = 1e-8, 8  # along a flat ridge, rounding alone keeps the steps going
_ROUNDING = 1e-11  # what each row adds to that distance
_PACE_STEPS, _CRAWL_STEPS = 8, 30


class OptimizeResult(NamedTuple):
    point: Point
    is_maximum: bool
    binding: Integers  # the constraints that hold it back, as places in Constraints.slack
    information: Floats  # observed, with the curvature of binding inequalities, if `is_maximum`
    metric: Floats
    sharpness: float = 0.0  # a share of the metric that the information is known to exceed in every direction
    factor: Factor | None = None  # of the information, if that is at hand
    distance: float = 0.0  # the squared length of the remaining step, in standard errors
    differenced: Point | None = None  # where the information was taken by differences, at most a last small step away

    @property
    def has_levelled_off(self) -> bool:
        """Unlike a climb towards a point where the density is infinite."""
        return self.distance < _LEVEL


def _is_crawling(distances: list[float]) -> bool:
    """Near a maximum the remaining distance shrinks fast. Along a ridge that has levelled off, it stays as it is."""
    recent = distances[-3:]
    return len(distances) >= 7 and max(min(distances[-7:-3]) / 2, _STALLED) < min(recent) and max(recent) < _LEVEL


def _is_hopeless(values: list[float], rival: float) -> bool:
    """Whether Newton or scoring steps would stay well below the rival if they kept their pace for ten times as long."""
    return len(values) > _PACE_STEPS and values[-1] + 10 * (values[-1] - values[-1 - _PACE_STEPS]) < rival - 2


class NewtonOptimizer:
    def __init__(self, likelihood: Likelihood, constraints: Constraints, point: Point) -> None:
        self.likelihood, self.constraints, self.point = likelihood, constraints, point
        self.metric, self._measured = regularised(point.metric()), point
        self.binding, self.multipliers = np.zeros(0, dtype=np.intp), np.zeros(0)
        self.damping, self.distance = _LEAST_DAMPING, np.inf
        self.curvature: Floats | None = None  # BFGS's estimate of the information
        self._factor: Factor | None = None  # of the last step, if it was undamped and met no constraint
        # The squared distance from a consistent estimate to the maximum, in standard errors, where that matters.
        self._by_chance = len(self.metric) if len(self.metric) > _MANY_PARAMETERS else 0

    def _measure(self) -> None:
        """Renew the metric, unless the point has moved so little that it would hardly change."""
        step = self.point.internal - self._measured.internal
        if step @ self.metric @ step > 0.04 * self.likelihood.rows + self._by_chance:
            self.metric, self._measured = regularised(self.point.metric()), self.point

    def _is_near(self) -> bool:
        """Whether the slope is small beside what the data can tell, so that Newton steps are safe."""
        score = self.point.score
        return bool(score @ (score / self.metric.diagonal()) < 0.02 * self.likelihood.rows + self._by_chance)

    def approach(
        self,
        tolerance: float = 1e-5,
        rival: float = -np.inf,
        least_rise: float = 0.0,
        earlier: Sequence[NewtonOptimizer] = (),
    ) -> None:
        """Get near a maximum without the observed information: by Fisher scoring if that is cheap, or else by BFGS.

        It pauses once its pace is too slow to catch the `rival` value, or many steps of BFGS gain under `least_rise`.
        If it comes near where an `earlier` climb ended, it takes over what that has learnt of the curvature.
        """
        if self.likelihood.has_cheap_information:
            values = []
            for _ in range(25):
                values.append(self.point.value)
                if self._is_near() or _is_hopeless(values, rival):
                    return
                if not self._advance(self.point.expected_information(), 0.1):
                    return
                self._measure()
            return
        if self.curvature is None:
            for _ in range(6):  # far from it the metric itself changes, and steps in it are those of EM
                before = self.point
                if not self._advance(self.metric, tolerance):
                    return
                self._measure()
                if self.point.value - before.value < 0.01 * abs(before.value) / len(self.metric):
                    break
            self.curvature = self.metric.copy()
        self._bfgs(self.curvature, tolerance, rival, least_rise, list(earlier))

    def is_beside(self, point: Point, squared_errors: float) -> bool:
        """Whether the point lies within this squared distance of the end of this climb, and on its slope."""
        step = point.internal - self.point.internal
        distance = np.inf if self.curvature is None else step @ self.curvature @ step
        drop = 2 * (self.point.value - point.value)
        return bool(distance < squared_errors and distance / 3 - 0.01 < drop < 3 * distance + 0.01)

    def _bfgs(
        self, curvature: Floats, tolerance: float, rival: float, least_rise: float, earlier: list[NewtonOptimizer]
    ) -> None:
        values: list[float] = []
        for _ in range(150 + 5 * len(curvature)):
            before = self.point
            values.append(before.value)
            if len(values) > _PACE_STEPS and rival - values[-1] > 0.05 + 5 * (values[-1] - values[-1 - _PACE_STEPS]):
                return
            if least_rise and len(values) > _CRAWL_STEPS and values[-1] - values[-1 - _CRAWL_STEPS] < least_rise:
                return
            if guide := next((one for one in earlier if one.is_beside(before, len(curvature))), None):
                curvature[:], earlier = guide.curvature, []
            if not self._advance(curvature, tolerance):
                return
            step, change = self.point.internal - before.internal, before.score - self.point.score
            image = curvature @ step
            bend, seen = step @ image, step @ change
            if not bend > 0:
                return
            if seen < 0.2 * bend:  # Powell's damping keeps the matrix positive definite
                change += (1 - 0.8 * bend / (bend - seen)) * (image - change)
            curvature += np.outer(change, change / (step @ change)) - np.outer(image, image / bend)

    def finish(self, most_steps: int | None = None, rival: float = -np.inf) -> OptimizeResult:
        """Newton steps, until the slope and the curvature show a maximum, or the pace cannot catch the `rival`."""
        information, is_cheap, is_settled = self.metric, self.likelihood.has_cheap_information, False
        is_costly = not is_cheap or len(self.metric) > _MANY_PARAMETERS
        stalls, stalled = 0, min(max(_STALLED, _ROUNDING * self.likelihood.rows), _NEARLY)
        distances: list[float] = []
        values = []
        for _ in range(most_steps or (200 if is_cheap else 30)):
            values.append(self.point.value)
            if (not is_cheap and _is_crawling(distances)) or _is_hopeless(values, rival):
                break
            self._measure()
            information = self.point.observed_information()
            differenced = None if self.likelihood.has_analytic_information else self.point
            if not np.isfinite(information).all():
                break
            if self.constraints.texts:
                information -= self.constraints.curvature(self.point.internal, self.binding, self.multipliers)
            self.damping = max(self.damping / 100, _LEAST_DAMPING)
            stalls = stalls + 1 if self.distance < stalled else 0
            has_moved = stalls < _MOST_STALLS and self._advance(information, _CONVERGED)
            distances.append(self.distance)
            is_close = self.distance <= self.likelihood.rows * (1e-10 if is_cheap else 1e-8)
            sharpness = self._sharpness(information) if self.distance < 1e-4 and (is_close or not has_moved) else 0.0
            if has_moved:
                has_converged = (sharpness or is_costly) and self._polish(information)
                if not (has_converged and sharpness):
                    continue
            elif self._escape(information):
                continue
            elif not (sharpness or is_cheap or is_settled) and self.distance < _NEARLY:
                # The observed information is only singular on the very crest of a ridge.
                self._advance(information + 1e-5 * self.metric, 0.0)
                is_settled = True
                continue
            binding, factor = self._resting()[0], self._factor if sharpness else None
            return OptimizeResult(
                self.point,
                self.distance < _NEARLY,
                binding,
                information,
                self.metric,
                sharpness,
                factor,
                self.distance,
                differenced,
            )
        return OptimizeResult(self.point, False, self.binding, information, self.metric, distance=self.distance)

    def _sharpness(self, information: Floats) -> float:
        stiffened = self._stiffened(information)
        return next((share for share in (1e-2, 1e-3) if exceeds(stiffened, share, self.metric)), 0.0)

    def _polish(self, information: Floats) -> bool:
        """Near a maximum the information hardly changes, so it is used again for as long as the steps shrink fast."""
        for _ in range(15):
            before = self.distance
            if not self._advance(information, _CONVERGED, self._factor) or self.distance > before / 4:
                break
        return self.distance < _CONVERGED and self.damping < 1e-6

    def _resting(self) -> tuple[Integers, Floats]:
        """The constraints that the point presses against, and their normals, of length 1 in the metric."""
        if not len(self.binding):
            return self.binding, np.zeros((0, 0))
        normals = self.constraints.normals(self.point.internal, self.binding)
        reach = np.sqrt(np.einsum("ij,ji->i", normals, Factor(self.metric).solve(normals.T)))
        resting = self.constraints.slack(self.point.internal)[self.binding] < 1e-6 * reach
        resting &= self.multipliers * reach > 1e-5
        return self.binding[resting], normals[resting] / reach[resting, None]

    def _stiffened(self, curvature: Floats) -> Floats:
        """Curvature across such a constraint is irrelevant, and may be negative."""
        normals = self._resting()[1]
        return curvature + 1e3 * normals.T @ normals if len(normals) else curvature

    def _advance(self, curvature: Floats, tolerance: float, factor: Factor | None = None) -> bool:
        """One step uphill, unless the maximum is within `tolerance` or no step helps. `factor` is tried first."""
        point, constraints, is_plain = self.point, self.constraints, not len(self.binding)
        curvature, self.distance, self._factor, has_relaxed = self._stiffened(curvature), np.inf, None, False
        report_step()
        while self.damping < 1e12:
            try:
                if factor is None or self.damping > _LEAST_DAMPING:
                    damped = self.damping * self.metric
                    damped += curvature
                    factor = Factor(damped, overwrite=True)
                step, self.binding, self.multipliers = constraints.step(point.internal, factor, point.score)
            except np.linalg.LinAlgError:
                self.damping, has_relaxed = self.damping * 10, True
                continue
            gain = float(point.score @ step)
            self._factor = factor if self.damping == _LEAST_DAMPING and is_plain and not len(self.binding) else None
            if gain < tolerance and self.damping > _LEAST_DAMPING and not has_relaxed:
                self.damping, has_relaxed, factor = _LEAST_DAMPING, True, None
                continue
            if self.distance == np.inf:
                self.distance = gain
            if not gain > tolerance:
                return False
            for share in (1.0, 0.4, 0.1):
                target = point.internal + share * step
                if self._try(constraints.snap(target, self.binding) if share == 1 else target, factor, share * gain):
                    self.damping = max(self.damping / 10 if share == 1 else self.damping * 3, _LEAST_DAMPING)
                    return True
            self.damping, has_relaxed = max(self.damping * 10, 1e-3), True
        self.damping = _LEAST_DAMPING
        return False

    def _try(self, internal: Floats, factor: Factor, gain: float) -> bool:
        feasible = self.constraints.restore(internal, factor, most_steps=8)
        trial = None if feasible is None else self.likelihood.at(feasible)
        rounding = 1e-11 * (100 + abs(self.point.value)) if gain < 1e-4 else 0.0
        if (
            trial is None
            or trial.value - self.point.value < 1e-3 * gain - rounding
            or not np.isfinite(trial.score).all()
        ):
            return False
        self.point = trial
        return True

    def _escape(self, information: Floats) -> bool:
        """Leave a saddle along its direction of most negative curvature."""
        if self.damping < 1e-6:
            return False
        factor = Factor(self.metric)
        curvatures, directions = factor.eigen(self._stiffened(information))
        if curvatures[0] > -1e-5:
            return False
        origin = self.point.internal
        if any(self._try(origin + size * directions[:, 0], factor, 1e-3) for size in (3, -3, 1, -1, 0.2, -0.2)):
            return True
        if curvatures[0] < -1e-2 and (self.constraints.slack(origin) > 0).all():
            self.distance = np.inf
        return False
