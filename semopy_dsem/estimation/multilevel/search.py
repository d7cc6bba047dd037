"""The search for the maximum of a panel's likelihood: how many starts it gets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from ...syntax import random_intercept
from ..optimize import OptimizeResult, SearchResult, maximise_from, multistart
from .problem import PanelProblem
from .starting_values import PanelStarts, start_with

_PLAIN_STARTS, _MULTIMODAL_STARTS = 3, 12
_CELLS_PER_PARAMETER = 100


def search(problem: PanelProblem, start: Mapping[str, float] | None = None) -> SearchResult:
    likelihood, constraints = problem.likelihood, problem.constraints
    if start is not None and (optimum := maximise_from(likelihood, constraints, start_with(problem, start))):
        return SearchResult(optimum)
    starts = PanelStarts(problem)
    hints = starts.hints
    if not hints.has_endogenous_causes and hints.cells > _CELLS_PER_PARAMETER * len(problem.free):
        hints = replace(hints, has_latents=False)  # on so much data, the start from principal components is near
    is_multimodal = hints.is_nonlinear or (
        hints.has_endogenous_causes and (hints.has_latents or not hints.is_instrumented)
    )
    queue = islice(starts, _MULTIMODAL_STARTS if is_multimodal else _PLAIN_STARTS)
    found = multistart(likelihood, constraints, queue, hints)
    if found.optimum is not None and has_lost_a_unit_mean(problem, found.optimum):
        other = multistart(likelihood, constraints, queue, hints)
        if other.optimum and other.optimum.is_maximum and other.optimum.point.value > found.optimum.point.value + 1e-6:
            return other
    return found


def has_lost_a_unit_mean(problem: PanelProblem, optimum: OptimizeResult) -> bool:
    """A high autoregression can take its place, at a maximum that need not be the highest."""
    panel = problem.panel
    of_sources = set(map(random_intercept, problem.data.written.sources))
    variances = (row for row in panel.table.covariances if row.level == 2 and row.is_variance)
    variances = (row for row in variances if not row.is_implicit or row.left in of_sources)
    return bool(panel.lagged) and any(panel.parameter_place.get(row.value, -1) in optimum.binding for row in variances)
