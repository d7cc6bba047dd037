"""Climbing from as many starts as the model needs, and choosing the best maximum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..system import Floats
from .algebra import Factor, is_positive_definite
from .independent import IndependentLikelihood
from .likelihood import Point
from .maximise import Climber, Summit
from .problem import Problem

_SAME_HEIGHT = 1e-6
_SAME_ROUGH_HEIGHT = 0.02
_SHORT_CELLS = 10_000
_FAR = 10  # for a standardised path


class Outcome(NamedTuple):
    summit: Summit | None  # a maximum if one was found, else the highest point; None if no start has a density
    is_surpassed: bool  # a climb that found no maximum got higher


def _climber(problem: Problem, versions: Iterable[Floats]) -> Climber | None:
    restrictions = problem.restrictions
    for internal in versions:
        sizes = np.abs(internal) + 1e-3 * np.abs(internal).max(initial=0.0) + 1e-100
        try:
            feasible = restrictions.restore(internal, Factor(np.diag(sizes**-2)) if restrictions.texts else None)
        except np.linalg.LinAlgError:
            continue
        point = None if feasible is None else problem.likelihood.at(feasible)
        if point is not None and np.isfinite(point.score).all():
            return Climber(problem.likelihood, restrictions, point)
    return None


def _candidates(problem: Problem) -> Iterator[Iterable[Floats]]:
    suggested = {i: p.start for i, p in enumerate(problem.working.parameters) if p.start is not None}
    for i in problem.coordinates.loose_parameters.tolist():
        suggested.pop(i, None)
    if suggested:
        internal = problem.starts.plain.copy()
        internal[list(suggested)] = list(suggested.values())
        yield [internal]
    yield from problem.starts.candidates()


def _agreements_needed(problem: Problem, best: Summit | None, climb: float = np.inf) -> int:
    """How many starts must reach the best height before it is believed. `climb` is the first start's rise."""
    working, likelihood, main = problem.working, problem.likelihood, problem.starts.regressions[0]
    is_small = len(problem.design.rows) * len(working.observed) < 40 * len(problem.names)
    needed = 1 + any(parameter.start is not None for parameter in working.parameters)
    if best is None:
        if working.latent or main.endogenous.any() or not problem.main.is_linear:
            return needed + (3 if is_small else 1 if problem.design.is_static else 2)
        return needed + (2 if is_small and problem.design.known.mean() < 0.8 else 0)
    if not problem.main.is_linear or problem.restrictions.texts or (main.endogenous.any() and not main.is_instrumented):
        return needed + 3
    if not working.latent and not main.endogenous.any():
        return needed + (isinstance(likelihood, IndependentLikelihood) and is_small and len(likelihood.patterns) > 1)
    share = max(0.01, 10 / likelihood.rows if main.endogenous.any() else 0.0)
    if len(best.binding) or not is_positive_definite(best.information - share * best.metric):
        return needed + 3
    # Strong instruments give a consistent start. A maximum that lies as near it as chance would have it is the one.
    return needed + bool(
        main.endogenous.any() and (working.latent or climb > max(len(problem.names), 0.1 * likelihood.rows))
    )


def _loop_gain(problem: Problem, summit: Summit) -> float:
    weights = problem.main.matrices(summit.point.internal[: problem.main.parameters])[0]
    return float(np.abs(1 - np.linalg.eigvals(weights[:, : len(weights)])).max())


def _beyond_infinity(problem: Problem, point: Point) -> Floats | None:
    """A path that runs off to infinity often comes back from the other side, to a maximum there."""
    main, internal = problem.main, point.internal.copy()
    a, b, parameter, slope = main.slopes(internal[: main.parameters])
    is_far = (np.abs(slope * internal[parameter]) > _FAR) & (a != b)
    if not (is_far & (b >= main.size) & (b < main.size + len(main.columns) - 1)).any():
        return None
    is_far |= np.isin(a, a[is_far]) & (b >= main.size) | (np.isin(a, a[is_far]) != np.isin(b, a[is_far])) & (
        b < main.size
    )
    internal[np.unique(parameter[is_far])] *= -1
    return internal


def _climbers(problem: Problem, candidates: Iterator[Iterable[Floats]]) -> Iterator[Climber]:
    """Each is climbed by the caller before the next is chosen."""
    reflections = 0
    for versions in candidates:
        if climber := _climber(problem, versions):
            yield climber
            other_side = (
                _beyond_infinity(problem, climber.point) if reflections < 3 and climber.distance > 1e-7 else None
            )
            if other_side is not None and (climber := _climber(problem, [other_side])):
                reflections += 1
                yield climber


def climb_from(problem: Problem, start: Floats) -> Summit | None:
    """The maximum that this start leads to, if any."""
    if (climber := _climber(problem, [start])) is None:
        return None
    climber.approach()
    return summit if (summit := climber.finish()).is_maximum else None


def _is_rugged(problem: Problem, climbs: Iterable[Summit | Climber]) -> bool:
    """With latent variables, loops and variances at zero give lower maxima that attract most starts."""
    has_loop = bool(problem.starts.regressions[0].endogenous.any())
    return bool(problem.working.latent) and (has_loop or any(len(climb.binding) for climb in climbs))


def search(problem: Problem, warm: Floats | None) -> Outcome:
    """A warm start that leads to a maximum is believed at once."""
    if warm is not None and (summit := climb_from(problem, warm)):
        return Outcome(summit, False)
    is_short = len(problem.design.rows) * len(problem.working.observed) <= _SHORT_CELLS
    is_cheap = (
        len(problem.names) < 150 if problem.likelihood.has_cheap_information else is_short and len(problem.names) < 40
    )
    most = 40 if is_cheap else 12
    climbers = _climbers(problem, islice(_candidates(problem), most))
    summits = (_finish_each if problem.likelihood.has_cheap_information else _finish_best)(problem, climbers)
    maxima = [summit for summit in summits if summit.is_maximum]
    highest = max(summits, key=lambda summit: summit.point.value, default=None)
    if not maxima or highest is None:
        return Outcome(highest, False)
    top = max(summit.point.value for summit in maxima)
    twins = [summit for summit in maxima if summit.point.value > top - _SAME_HEIGHT]
    if len(twins) > 1 and len(problem.names) < 500:  # of equally likely loops, report one that settles
        twins.sort(key=lambda summit: _loop_gain(problem, summit) >= 1)
    return Outcome(twins[0], highest.point.value > top + 0.01)


def _finish_each(problem: Problem, climbers: Iterator[Climber]) -> list[Summit]:
    summits: list[Summit] = []
    rises = []
    for climber in climbers:
        bottom = climber.point.value
        climber.approach()
        summits.append(climber.finish())
        rises.append(climber.point.value - bottom)
        top = max(summit.point.value for summit in summits)
        best = [summit for summit in summits if summit.is_maximum and summit.point.value > top - _SAME_HEIGHT]
        disputes = min(sum(summit.is_maximum for summit in summits) - len(best), 2)
        if _is_rugged(problem, best):
            continue
        if best and len(best) >= _agreements_needed(problem, best[0], rises[0]) + disputes:
            break
    return summits


def _finish_best(problem: Problem, climbers: Iterator[Climber]) -> list[Summit]:
    """Where the information is costly, only the highest of several rough climbs is finished."""
    summits: list[Summit] = []
    waiting: list[Climber] = []
    needed, is_exhausted = _agreements_needed(problem, None), False
    while len(summits) < 3 and not any(summit.is_maximum for summit in summits):
        while not is_exhausted:
            top = max((climber.point.value for climber in waiting), default=0.0)
            tied = [climber for climber in waiting if climber.point.value > top - _SAME_ROUGH_HEIGHT]
            doubts = min(len(waiting) - len(tied), 1) + 2 * any(len(climber.binding) for climber in tied)
            if len(tied) >= needed + doubts and not _is_rugged(problem, tied):
                break
            if climber := next(climbers, None):
                climber.approach(1e-4)
                waiting.append(climber)
            is_exhausted = climber is None
        if not waiting:
            break
        top = max(climber.point.value for climber in waiting)
        best = next(climber for climber in waiting if climber.point.value > top - 1e-3)
        best.approach(1e-8)
        summits.append(best.finish())
        waiting = [
            climber for climber in waiting if climber.point.value < top - _SAME_ROUGH_HEIGHT and climber is not best
        ]
    return summits
