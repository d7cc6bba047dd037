"""Multi-start search: local maximisations from one start after another, until enough agree on the highest maximum."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ...system import Floats
from ..linear_algebra import Factor, exceeds
from .constraints import Constraints
from .newton import NewtonOptimizer, OptimizeResult
from .protocol import Likelihood, Point

_SAME_HEIGHT = 1e-6
_SAME_ROUGH_HEIGHT, _WITHIN_REACH = 0.02, 0.2
_APPROXIMATION_MARGIN = 6.0  # how far an approximate maximum may lie below the exact one, before any is seen to
# By chance, a ridge often rises a few points above the maximum near the truth. One this far below is no estimate.
_DECISIVE = 10.0
_AS_GOOD = 1.92  # a likelihood-ratio test at 5% accepts any one estimate of a point this far below
_MOST_TRIES, _MOST_FAILURES, _FEW_STEPS, _SPARE_STARTS = 20, 3, 8, 4
_BROKEN_DOWN = 1e4  # squared standard errors still to go where no step rises
_LEADING_MAXIMA, _LEAST_ERROR = 7, 0.5
_PENALTIES = (1.0, 3.0, 9.0)
_SHORT_CELLS = 10_000
_CELLS_PER_PARAMETER = 40  # fewer make a small sample


class ApproximateMaximum(NamedTuple):
    """A maximum of a cheap approximation to the likelihood."""

    point: Floats
    information: Floats  # zero for parameters that the approximation lacks
    shortfall: float  # below the approximation's highest


@dataclass(frozen=True)
class SearchHints:
    """What makes several maxima likely, and so decides how many starts are tried."""

    cells: int  # rows times observed variables
    has_latents: bool = False
    has_endogenous_causes: bool = False  # as in a loop
    has_latent_feedback: bool = False  # a latent variable and another affect each other, at any lags
    is_instrumented: bool = True  # the first start has instruments for all such causes
    is_nonlinear: bool = False  # constraints make some rows nonlinear in the parameters
    is_static: bool = False
    share_observed: float = 1.0
    has_suggested_start: bool = False
    reflect: Callable[[Floats], Floats | None] | None = None  # another start, from where a climb found no maximum
    is_unwanted: Callable[[Floats], bool] | None = None  # of equally high maxima, one that is not is reported
    # Under a penalty on the squares of standardised paths. They replace the starts in doubtful cases.
    approximate_maxima: Callable[[float], list[ApproximateMaximum]] | None = None


class SearchResult(NamedTuple):
    optimum: OptimizeResult | None  # the best maximum, or else where the search failed; None if no start has a density
    is_surpassed: bool = False  # a climb that found no maximum got higher
    rivals: tuple[Point, ...] = ()  # where climbs ended that fit about as well, highest first


def maximise_from(likelihood: Likelihood, constraints: Constraints, start: Floats) -> OptimizeResult | None:
    """The maximum that this start leads to, if any."""
    optimizer = _optimizer(likelihood, constraints, [start])
    if optimizer is None:
        return None
    optimizer.approach()
    optimum = optimizer.finish()
    return optimum if optimum.is_maximum else None


def multistart(
    likelihood: Likelihood,
    constraints: Constraints,
    starts: Iterable[Iterable[Floats]],
    hints: SearchHints,
    warm: Floats | None = None,
) -> SearchResult:
    """`starts` may be endless. Each is a series of ever more cautious versions; the first with a density is used.

    A `warm` start that leads to a maximum is believed at once.
    """
    if warm is not None and (optimum := maximise_from(likelihood, constraints, warm)):
        return SearchResult(optimum)
    search = _Search(likelihood, constraints, starts, hints)
    optima = search.finish_each() if likelihood.has_cheap_information else search.finish_best()
    maxima = [optimum for optimum in optima if optimum.is_maximum]
    highest = max(optima, key=lambda optimum: optimum.point.value, default=None)
    if not maxima or highest is None:
        return SearchResult(highest)
    top = max(optimum.point.value for optimum in maxima)
    if _highest_ridge(optima) > top + _DECISIVE:
        return SearchResult(max((one for one in optima if one.has_levelled_off), key=lambda one: one.point.value))
    twins = [optimum for optimum in maxima if optimum.point.value > top - _SAME_HEIGHT]
    if len(twins) > 1 and (is_unwanted := hints.is_unwanted):
        twins.sort(key=lambda optimum: is_unwanted(optimum.point.internal))
    return SearchResult(twins[0], highest.point.value > top + 0.01, search.rivals_of(twins[0]))


def _highest_ridge(optima: Iterable[OptimizeResult]) -> float:
    """The height towards which the likelihood rises as some parameters run off."""
    return max((one.point.value for one in optima if one.has_levelled_off and not one.is_maximum), default=-np.inf)


def _optimizer(likelihood: Likelihood, constraints: Constraints, versions: Iterable[Floats]) -> NewtonOptimizer | None:
    for internal in versions:
        feasible = constraints.restore(internal, _relative_distance(internal) if constraints.texts else None)
        point = None if feasible is None else likelihood.at(feasible)
        if point is not None and np.isfinite(point.score).all():
            return NewtonOptimizer(likelihood, constraints, point)
    return None


def _relative_distance(internal: Floats) -> Factor:
    sizes = np.abs(internal) + 1e-3 * np.abs(internal).max(initial=0.0) + 1e-100
    return Factor(np.diag(sizes**-2))


class _Search:
    def __init__(
        self, likelihood: Likelihood, constraints: Constraints, starts: Iterable[Iterable[Floats]], hints: SearchHints
    ) -> None:
        self.likelihood, self.constraints, self.hints = likelihood, constraints, hints
        self.approximate_maxima = hints.approximate_maxima
        self.approximation_error = 0.0  # the most that a climb from an approximate maximum has gained
        self.is_small = hints.cells < _CELLS_PER_PARAMETER * constraints.size
        if likelihood.has_cheap_information:
            is_cheap = constraints.size < 150
        else:
            is_cheap = hints.cells <= _SHORT_CELLS and constraints.size < 40
        self.optimizers = self._optimizers(islice(starts, 40 if is_cheap else 12))
        self.spare: Iterator[NewtonOptimizer] = iter(())  # the starts that approximate maxima replaced
        self.begun: list[NewtonOptimizer] = []

    def _begin(self, versions: Iterable[Floats]) -> NewtonOptimizer | None:
        if optimizer := _optimizer(self.likelihood, self.constraints, versions):
            self.begun.append(optimizer)
        return optimizer

    def rivals_of(self, best: OptimizeResult) -> tuple[Point, ...]:
        def is_rival(point: Point) -> bool:
            step = point.internal - best.point.internal
            return point.value > best.point.value - _AS_GOOD and bool(step @ best.metric @ step > 1)

        return tuple(sorted(filter(is_rival, (one.point for one in self.begun)), key=lambda point: -point.value))

    def _optimizers(self, starts: Iterable[Iterable[Floats]]) -> Iterator[NewtonOptimizer]:
        """Each is run by the caller before the next is chosen."""
        reflections = 0
        for versions in starts:
            optimizer = self._begin(versions)
            if optimizer is None:
                continue
            yield optimizer
            if reflections < 3 and optimizer.distance > 1e-7 and (other_side := self._reflected(optimizer)):
                reflections += 1
                yield other_side

    def _reflected(self, climb: NewtonOptimizer) -> NewtonOptimizer | None:
        start = self.hints.reflect(climb.point.internal) if self.hints.reflect else None
        return None if start is None else self._begin([start])

    def _repeats_before_finishing(self) -> int:
        """How many further rough climbs must reach the best height before it is believed."""
        hints = self.hints
        if not (hints.has_latents or hints.has_endogenous_causes or hints.is_nonlinear):
            return 2 if self.is_small and hints.share_observed < 0.8 else 0
        if self.is_small:
            return 3
        return 1 if hints.is_static else 2

    def _repeats_of(self, best: OptimizeResult, first_rise: float) -> int:
        """How many further starts must reach this maximum before it is believed."""
        hints, rows = self.hints, self.likelihood.rows
        if hints.is_nonlinear or self.constraints.texts or (hints.has_endogenous_causes and not hints.is_instrumented):
            return 3
        if not hints.has_latents and not hints.has_endogenous_causes:
            return 1 if self.is_small and hints.share_observed < 1 else 0
        share = max(0.01, 10 / rows if hints.has_endogenous_causes else 0.0)
        if len(best.binding) or not (best.sharpness >= share or exceeds(best.information, share, best.metric)):
            return 3
        # Strong instruments give a consistent start. A maximum that lies as near it as chance would have it is the one.
        is_far = first_rise > max(self.constraints.size, 0.1 * rows)
        return 1 if hints.has_endogenous_causes and (hints.has_latents or is_far) else 0

    def _is_multimodal(self, climbs: Iterable[OptimizeResult | NewtonOptimizer]) -> bool:
        """With latent variables, loops and variances at zero give lower maxima that attract most starts."""
        hints = self.hints
        return hints.has_latents and (hints.has_endogenous_causes or any(len(climb.binding) for climb in climbs))

    def finish_each(self) -> list[OptimizeResult]:
        optima: list[OptimizeResult] = []
        rises, least = [], 2 if self.hints.has_suggested_start else 1
        for optimizer in self.optimizers:
            bottom = optimizer.point.value
            rival = max((optimum.point.value for optimum in optima if optimum.is_maximum), default=-np.inf)
            optimizer.approach(rival=rival)
            optima.append(optimizer.finish(rival=rival))
            rises.append(optimizer.point.value - bottom)
            top = max(optimum.point.value for optimum in optima)
            best = [optimum for optimum in optima if optimum.is_maximum and optimum.point.value > top - _SAME_HEIGHT]
            disputes = min(sum(optimum.is_maximum for optimum in optima) - len(best), 2)
            # Once three starts agree, two that run off far below stand for one more.
            lost = sum(not optimum.is_maximum and optimum.point.value < top - _DECISIVE for optimum in optima)
            support = len(best) + (lost // 2 if len(best) >= 3 else 0)
            if (
                best
                and not self._is_multimodal(best)
                and support >= least + self._repeats_of(best[0], rises[0]) + disputes
            ):
                break
        return optima

    def finish_best(self) -> list[OptimizeResult]:
        """Where the information is costly, only the highest of several rough climbs is finished."""
        optima: list[OptimizeResult] = []
        waiting: list[NewtonOptimizer] = []
        for _ in range(_MOST_TRIES):
            self._add_climbs(waiting)
            if not waiting:
                break
            top = max(optimizer.point.value for optimizer in waiting)
            best = next(optimizer for optimizer in waiting if optimizer.point.value > top - 1e-3)
            waiting.remove(best)
            best.approach(1e-8, least_rise=1e-3 if optima else 0.0)
            gains = [best.point.value - failed.point.value for failed in optima]
            is_highest = all(gain > 1e-3 for gain in gains)
            # A climb as high as one that failed is on the same ridge, unless it has settled on a twin.
            has_settled, is_patient = best.distance < 1e-7, len(optima) < _MOST_FAILURES
            is_twin = has_settled and self._reflected(best) is None
            is_new = is_highest or is_twin or all(abs(gain) > _SAME_ROUGH_HEIGHT for gain in gains)
            if optima and best.distance > _BROKEN_DOWN:  # as on the way to an infinite density
                continue
            if not (is_new and (is_patient or has_settled)) or best.point.value < _highest_ridge(optima) - _DECISIVE:
                continue
            optima.append(best.finish(None if is_highest and is_patient else _FEW_STEPS))
            if optima[-1].is_maximum:
                return optima + self._overtaking(waiting, best)
            for further in filter(None, [self._reflected(best), *self.spare] if is_highest and is_patient else []):
                further.approach(1e-4)
                waiting.append(further)
        return optima

    @staticmethod
    def _overtaking(waiting: list[NewtonOptimizer], best: NewtonOptimizer) -> list[OptimizeResult]:
        """Where the likelihood is flat, a rough climb that paused just below a maximum may lead to a higher one."""
        optima, ended, top = [], [best], best.point.value
        for climb in waiting:
            is_close = 1e-4 < top - climb.point.value < _WITHIN_REACH
            if is_close and not any(one.is_beside(climb.point, 1.0) for one in ended):
                climb.approach(1e-6, least_rise=1e-3)
                ended.append(climb)
                if climb.point.value > top + 1e-3:
                    optima.append(climb.finish(_FEW_STEPS))
                    top = climb.point.value
        return optima

    def _add_climbs(self, climbs: list[NewtonOptimizer]) -> None:
        while not self._do_agree(climbs):
            tied = self._highest(climbs)
            is_doubtful = self.hints.has_latent_feedback or len(tied) < len(climbs) or self._is_multimodal(tied)
            if self.approximate_maxima and is_doubtful:
                maxima, self.approximate_maxima = self.approximate_maxima(0.0), None
                leading, further = maxima[:_LEADING_MAXIMA], maxima[_LEADING_MAXIMA:]
                # The worse the approximation has proved, the less its ranking says.
                further_in_reach = (
                    one for one in further if one.shortfall < _LEAST_ERROR + self.approximation_error / 2
                )
                if sum(self._refine(maximum, climbs) for maximum in chain(leading, further_in_reach)):
                    self.spare = chain(self._below_ridges(), islice(self.optimizers, _SPARE_STARTS))
                    self.optimizers = iter(())
            optimizer = next(self.optimizers, None)
            if optimizer is None:
                return
            optimizer.approach(1e-4, earlier=self._highest(climbs)[:3])
            climbs.append(optimizer)

    def _below_ridges(self) -> Iterator[NewtonOptimizer]:
        """A maximum at the foot of a ridge attracts few starts. With a penalty that levels the ridge, it draws many."""
        assert self.hints.approximate_maxima
        for penalty in _PENALTIES:
            yield from filter(None, map(self._climb_from, self.hints.approximate_maxima(penalty)[:2]))

    def _climb_from(self, maximum: ApproximateMaximum) -> NewtonOptimizer | None:
        optimizer = self._begin([maximum.point])
        if optimizer is not None:
            is_lacking = maximum.information.diagonal() == 0
            shares = np.where(np.outer(is_lacking, is_lacking), 1.0, 1e-6)
            optimizer.curvature = maximum.information + shares * optimizer.metric
        return optimizer

    def _refine(self, maximum: ApproximateMaximum, climbs: list[NewtonOptimizer]) -> bool:
        optimizer = self._climb_from(maximum)
        if optimizer is None:
            return False
        rival = max((climb.point.value for climb in climbs), default=-np.inf)
        bottom = optimizer.point.value
        if bottom > rival - _APPROXIMATION_MARGIN - 2 * self.approximation_error:
            optimizer.approach(1e-4, rival)
            self.approximation_error = max(self.approximation_error, optimizer.point.value - bottom)
        climbs.append(optimizer)
        return True

    @staticmethod
    def _highest(climbs: list[NewtonOptimizer]) -> list[NewtonOptimizer]:
        top = max((climb.point.value for climb in climbs), default=0.0)
        return [climb for climb in climbs if climb.point.value > top - _SAME_ROUGH_HEIGHT]

    def _do_agree(self, climbs: list[NewtonOptimizer]) -> bool:
        tied = self._highest(climbs)
        needed = (2 if self.hints.has_suggested_start else 1) + self._repeats_before_finishing()
        if len(tied) < len(climbs):
            needed += 1
        if any(len(climb.binding) for climb in tied):
            needed += 2
        return len(tied) >= needed and not self._is_multimodal(tied)
