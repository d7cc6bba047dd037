"""From a panel's problem to its Fit: the search, the standard errors and the warnings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import OptionError, UnidentifiedError
from ...identifiability import Verdicts
from ...options import FitOptions
from ...phrases import counted
from ...system import Floats
from ..identification import conventional_signs, unidentified_rows
from ..linear_algebra import regularised
from ..optimize import Likelihood, OptimizeResult, SearchResult, sandwich, uncertainty
from ..robust_errors import clustered, default_errors, lost_cells_factor, require_clusters
from ..troubleshooting import left_open_by_data, search_warnings
from .given_sources import source_parameters
from .likelihood import PanelLikelihood
from .panel_fit import PanelFit, point_at, used_rows
from .problem import PanelProblem
from .search import search
from .starting_values import start_with
from .troubleshooting import failure, panel_warnings, undetermined


def fit_panel(
    verdicts: Verdicts, problem: PanelProblem, options: FitOptions, start: Mapping[str, float] | None = None
) -> PanelFit:
    kind, notes = _kind_of_errors(problem, options)
    cells = problem.panel.observed_cells
    if cells <= len(problem.free):
        raise UnidentifiedError(
            f"This data set cannot determine the model: it has {counted(cells, 'value')} for {len(problem.free):,} "
            "parameters, those of the unit means and first waves included. Use more rows or fewer parameters."
        )
    likelihood: Likelihood | None
    if problem.random_rows:
        from ..random_effects import maximise_marginal_likelihood

        likelihood, optimum, own_notes = maximise_marginal_likelihood(problem, start)
        found, notes = SearchResult(optimum), notes + own_notes
    else:
        likelihood, found = problem.likelihood, search(problem, start)
    if likelihood is None or (optimum := found.optimum) is None or not optimum.is_maximum:
        raise failure(problem, found.optimum)
    fit = _assemble(verdicts, problem, options, likelihood, optimum, kind)
    notes += search_warnings(found, fit, problem.theta)
    causes = left_open_by_data(fit, partial(undetermined, fit))
    others = (warning for warning in (*panel_warnings(fit, optimum), *notes) if warning not in "".join(causes))
    return replace(fit, warnings=tuple(dict.fromkeys([*causes, *others])))


def panel_at(verdicts: Verdicts, problem: PanelProblem, options: FitOptions, values: Mapping[str, float]) -> PanelFit:
    """The Fit at these values, with the other parameters at their maximum."""
    if problem.random_rows:
        point = point_at(problem, start_with(problem, values))
    else:
        rest = problem.holding(values)
        optimum = search(rest, values).optimum if len(rest.free) else None
        if len(rest.free) and (optimum is None or not optimum.is_maximum):
            raise failure(rest, optimum)
        theta = rest.theta(np.zeros(0) if optimum is None else optimum.point.internal)
        point = point_at(problem, problem.internal(theta))
    at_floor = np.flatnonzero(problem.constraints.slack(point.internal) <= 0)
    information = point.expected_information() if _has_expectation(point.likelihood) else point.observed_information()
    there = OptimizeResult(point, True, at_floor, information, regularised(point.metric()))
    return _assemble(verdicts, problem, options, point.likelihood, there, "observed")


def _has_expectation(likelihood: Likelihood) -> bool:
    """Where the expected information is only approximate, the observed one estimates it better."""
    return not isinstance(likelihood, PanelLikelihood) or likelihood.has_exact_expectation


def _kind_of_errors(problem: PanelProblem, options: FitOptions) -> tuple[str, list[str]]:
    units, has_unit_means = int(problem.panel.unit_is_seen.sum()), problem.table.between is not None
    if options.se == "hac":
        raise OptionError(
            "se='hac' is for one series without groups. In a panel, se='cluster' allows for autocorrelation."
        )
    if options.se == "cluster":
        require_clusters(units)
    if options.se is not None:
        return "cluster" if options.se == "robust" and has_unit_means and units > 1 else options.se, []
    return default_errors(units)


def _for_errors(problem: PanelProblem, likelihood: Likelihood, optimum: OptimizeResult) -> OptimizeResult:
    """The point and the information that the standard errors are taken from.

    In a short panel a persistent process and a unit mean are hard to tell apart, so the means' covariance often comes
    out singular. The curvature there would take that as known, and halve the errors of the lagged paths. The expected
    information just inside the boundary does not.
    """
    if problem.random_rows or not problem.panel.lagged or not problem.likelihood.has_exact_expectation:
        return optimum
    binding, point = optimum.binding, None
    if problem.factors is not None:
        least = 0.1 * float(np.sqrt(problem.likelihood.metric.least_variances[0].max()))
        inside = problem.factors.off_the_boundary(optimum.point.internal, least)
        point = None if inside is None else likelihood.at(inside)
    else:  # with level blocks, the same boundary shows as limits that the supplied equations rest on
        working = problem.panel.table
        supplied = {row.value for row in working.rows if row.is_implicit and row.wave}
        at = np.flatnonzero([parameter.name in supplied for parameter in working.parameters])
        binding = np.setdiff1d(binding, [at, at + len(working.parameters)])
        point = optimum.point if len(binding) < len(optimum.binding) else None
    if point is None:
        return optimum
    return OptimizeResult(point, True, binding.astype(np.intp), point.expected_information(), optimum.metric)


def _assemble(
    verdicts: Verdicts,
    problem: PanelProblem,
    options: FitOptions,
    likelihood: Likelihood,
    optimum: OptimizeResult,
    kind: str,
) -> PanelFit:
    table, internal, constraints = problem.table, optimum.point.internal, problem.constraints
    loglik, judged = optimum.point.value + problem.loglik_constant, _for_errors(problem, likelihood, optimum)
    point: Any = judged.point
    spread = uncertainty(likelihood, constraints, judged, expected=kind == "expected" and _has_expectation(likelihood))
    covariance, degrees_of_freedom = spread.covariance, np.inf
    if kind == "cluster":
        between = table.between.sources if table.between else ()
        unit_regressors = 1 + len({*problem.design.traits, *between})
        scored: Any = point if problem.random_rows else judged.differenced or point
        scores = scored.scores()[problem.panel.unit_is_seen]
        covariance, degrees_of_freedom = clustered(scores, covariance, unit_regressors)
        widened = lost_cells_factor(table, problem.panel.observed_cells)
        factors = np.array([widened.get(parameter.name, 1.0) for parameter in problem.panel.table.parameters])
        covariance *= np.outer(factors, factors)
    elif kind == "robust":
        covariance = sandwich(point.scores(by_unit=False), covariance)

    def is_admissible(trial: Floats) -> bool:
        return bool((constraints.slack(problem.internal(trial)) > -1e-9).all())

    theta, jacobian = problem.theta(internal), problem.theta_jacobian(point.internal)
    signs = conventional_signs(verdicts, table, theta, is_admissible)
    if (signs < 0).any():
        theta, jacobian = theta * signs + 0.0, jacobian * signs[:, None]
        internal = problem.internal(theta)
    flat, scales = jacobian @ spread.flat, np.linalg.norm(jacobian * spread.scales, axis=1)
    rows, counts = used_rows(problem)
    own = ~source_parameters(problem)
    own_flat = spread.flat[own] / spread.scales[own, None]
    return PanelFit(
        verdicts=verdicts,
        table=table,
        series=problem.data.series,
        options=options,
        theta=theta,
        covariance=jacobian @ covariance @ jacobian.T,
        information_covariance=jacobian @ spread.covariance @ jacobian.T,
        se=kind,
        degrees_of_freedom=degrees_of_freedom,
        flat_directions=flat,
        parameter_scales=scales,
        unidentified=unidentified_rows(verdicts, table, theta, flat, scales),
        joint_loglik=loglik,
        free_parameters=int(own.sum() - (np.linalg.svd(own_flat, compute_uv=False) > 1e-4).sum()),
        dimensions=len(internal) - spread.flat.shape[1],
        initial=problem.start,
        diffuse=problem.diffuse,
        rows=rows,
        counts=counts,
        problem=problem,
        internal=internal,
        random_effects=point.unit_effects() if problem.random_rows else None,
    )
