"""From a panel's problem to its Fit: the search, the standard errors and the warnings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ...errors import ConvergenceError, OptionError, UnidentifiedError
from ...graph import reachable
from ...identifiability import Verdicts
from ...options import FitOptions
from ...phrases import counted, listed
from ...syntax import names_in
from ...system import Floats
from ..identification import conventional_signs, unidentified_rows
from ..linear_algebra import Factor, regularised
from ..optimize import Likelihood, OptimizeResult, maximise_from, multistart, sandwich, uncertainty
from ..prepare.structure import correlated_with_disturbance
from ..robust_errors import clustered_with_many_parameters, default_errors
from ..troubleshooting import SURPASSED, boundary_warnings, system_warnings, weak_instruments
from .given_sources import source_parameters
from .likelihood import PanelLikelihood
from .panel_fit import PanelFit, point_at, used_rows
from .problem import PanelProblem
from .starting_values import PanelStarts

_LISTED = 12
_PLAIN_STARTS, _RUGGED_STARTS = 3, 12
_CELLS_PER_PARAMETER = 100


def fit_panel(
    verdicts: Verdicts, problem: PanelProblem, options: FitOptions, start: Mapping[str, float] | None = None
) -> PanelFit:
    kind, notes = _kind_of_errors(problem, options)
    cells = int((~np.isnan(problem.panel.values)).sum())
    if cells <= len(problem.free):
        raise UnidentifiedError(
            f"This data set cannot determine the model: it has {counted(cells, 'value')} for {len(problem.free):,} "
            "parameters, those of the unit means and first waves included. Use more rows or fewer parameters."
        )
    likelihood: Likelihood | None
    if problem.random_rows:
        from ..random_effects import maximise_marginal_likelihood

        likelihood, optimum, own_notes = maximise_marginal_likelihood(problem, start)
        notes += own_notes
    else:
        likelihood, (optimum, is_surpassed) = problem.likelihood, _search(problem, start)
        notes += [SURPASSED] if is_surpassed else []
    if likelihood is None or optimum is None or not optimum.is_maximum:
        raise _failure(problem, optimum)
    fit = _assemble(verdicts, problem, options, likelihood, optimum, kind)
    # The notes speak of random effects without variance.
    effects, working = {row.random for row in problem.random_rows}, problem.panel.table
    working = replace(working, rows=tuple(row for row in working.rows if not (row.is_variance and row.left in effects)))
    warnings = [*boundary_warnings(working, problem.constraints, optimum), *_concerns(fit), *notes]
    warnings += _weak_instruments(fit, optimum.metric)
    if unforeseen := [name for name in fit.unidentified if name not in (*verdicts.unidentifiable, *verdicts.derived)]:
        cause = _undetermined(problem, unforeseen)
        if not options.allow_unidentified:
            raise UnidentifiedError(f"{cause} With allow_unidentified=True they are left as NaN.")
        warnings.insert(0, cause)
    return replace(fit, warnings=tuple(dict.fromkeys(warnings)))


def panel_at(verdicts: Verdicts, problem: PanelProblem, options: FitOptions, values: Mapping[str, float]) -> PanelFit:
    """The Fit at these values, with the other parameters at their maximum."""
    if problem.random_rows:
        point = point_at(problem, PanelStarts(problem).given(values))
    else:
        rest = problem.holding(values)
        optimum = _search(rest, values)[0] if len(rest.free) else None
        if len(rest.free) and (optimum is None or not optimum.is_maximum):
            raise _failure(rest, optimum)
        theta = rest.theta(np.zeros(0) if optimum is None else optimum.point.internal)
        point = point_at(problem, problem.internal(theta))
    at_floor = np.flatnonzero(problem.constraints.slack(point.internal) <= 0)
    information = point.expected_information() if _has_expectation(point.likelihood) else point.observed_information()
    there = OptimizeResult(point, True, at_floor, information, regularised(point.metric()))
    return _assemble(verdicts, problem, options, point.likelihood, there, "observed")


def _has_expectation(likelihood: Likelihood) -> bool:
    """Where the expected information is only approximate, the observed one estimates it better."""
    return not isinstance(likelihood, PanelLikelihood) or likelihood.has_exact_expectation


def _search(problem: PanelProblem, start: Mapping[str, float] | None) -> tuple[OptimizeResult | None, bool]:
    likelihood, constraints = problem.likelihood, problem.constraints
    if start is not None:
        names = [parameter.name for parameter in problem.table.parameters]
        is_whole = all(name in start for name in names)
        warm = problem.internal(np.array([start[n] for n in names])) if is_whole else PanelStarts(problem).given(start)
        if optimum := maximise_from(likelihood, constraints, warm):
            return optimum, False
    starts = PanelStarts(problem)
    hints = starts.hints
    if not hints.has_endogenous_causes and hints.cells > _CELLS_PER_PARAMETER * len(problem.free):
        hints = replace(hints, has_latents=False)  # on so much data, the start from principal components is near
    is_rugged = hints.is_nonlinear or (hints.has_endogenous_causes and (hints.has_latents or not hints.is_instrumented))
    return multistart(likelihood, constraints, islice(starts, _RUGGED_STARTS if is_rugged else _PLAIN_STARTS), hints)


def _kind_of_errors(problem: PanelProblem, options: FitOptions) -> tuple[str, list[str]]:
    study, has_unit_means = problem.data.study, problem.table.between is not None
    units = len(np.unique(study.unit[problem.panel.is_seen]))
    if options.se == "hac":
        raise OptionError(
            "se='hac' is for one series without groups. In a panel, se='cluster' allows for autocorrelation."
        )
    if options.se == "cluster" and units < 2:
        raise OptionError("se='cluster' needs at least two units. Pass unit=, or use se='robust' for one series.")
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
    return (
        optimum
        if point is None
        else OptimizeResult(point, True, binding.astype(np.intp), point.expected_information(), optimum.metric)
    )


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
        has_data = np.bincount(problem.data.study.unit, problem.panel.is_seen, problem.data.study.units) > 0
        between = table.between.sources if table.between else ()
        unit_regressors = 1 + len({*problem.design.traits, *between})
        cells = int((~np.isnan(problem.panel.values)).sum())
        covariance, degrees_of_freedom = clustered_with_many_parameters(
            point.scores()[has_data], covariance, unit_regressors, cells
        )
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


def _concerns(fit: PanelFit) -> Iterator[str]:
    problem, table = fit.problem, fit.table
    scale, values = problem.panel.scale, fit.named(fit.theta)
    if problem.design.references:
        yield (
            f"{listed(problem.design.references, _LISTED, '`')} is set to 0 as the reference, because "
            "the first waves have means of their own."
        )
    if problem.factors is not None:
        variances = (row for row in table.covariances if row.level == 2 and row.is_variance)
        modelled = [row for row in variances if row.left in fit.written.modelled]
        if same := [row.left for row in modelled if values[str(row.value)] < 1e-8 * scale[1, row.left] ** 2]:
            yield (
                f"The between-unit variance of {listed(same, _LISTED, chr(39))} is estimated at zero. If the data were "
                "centred on each unit's mean, fit the raw values instead: centring biases autoregressions downwards."
            )
    for group in problem.panel.groups:
        for level in (1, 2) if table.has_level_blocks else (1,):
            regime = fit.regime(level, group)
            yield from system_warnings(
                regime, np.array([scale[level, name] for name in regime.specification.variables])
            )


def _weak_instruments(fit: PanelFit, metric: Floats) -> Iterator[str]:
    """Shea's partial R-squared is the ratio of a path's variance under least squares to its actual one."""
    problem, within = fit.problem, fit.problem.data.within
    paths = [row for row in within.paths if not row.lag]
    is_correlated, place = correlated_with_disturbance(within, reachable(within, paths)), within.position
    endogenous = {(row.left, row.right) for row in paths if is_correlated[place[row.right], place[row.left]]}
    endogenous = {pair for pair in endogenous if set(pair).isdisjoint(within.latent)}
    if not endogenous:
        return
    names = (parameter.name for parameter in problem.panel.table.parameters)
    variances = zip(
        Factor(metric).inverse().diagonal(), fit.information_covariance.diagonal()[problem.free], strict=True
    )
    by_name, strengths = dict(zip(names, variances, strict=True)), {}
    for row in fit.table.paths:
        if (row.left, row.right) in endogenous and row.level == 1 and not row.lag and row.value in by_name:
            ordinary, actual = by_name[str(row.value)]
            rows = fit.counts.segments if row.wave else fit.nobs
            strengths[row.name] = (
                rows / len(problem.panel.groups) * ordinary / max(actual - ordinary, 1e-300 * ordinary)
            )
    yield from weak_instruments(strengths, fit)


def _undetermined(problem: PanelProblem, names: list[str]) -> str:
    design = problem.design
    if design.waves is not None and design.waves <= 2 * problem.data.written.max_lag + 2 and design.is_panel:
        cause = f"the longest run has {counted(design.waves, 'row')}, too few waves for this model. "
        cause += "Add waves or simplify it"
        cause += ", or pass intercepts='pooled' if the units share their means." if problem.factors else "."
    else:
        cause = (
            "the likelihood is flat in them at the estimate, because a column is constant or collinear with others, "
            "too few values are observed, or a path or variance that they rely on is estimated at zero. Fix or "
            "remove one."
        )
    return f"This data set cannot determine {listed(names, _LISTED, '`')}: {cause}"


def _failure(problem: PanelProblem, optimum: OptimizeResult | None) -> ConvergenceError:
    if optimum is None:
        return ConvergenceError(
            "No values of the parameters were found that obey the constraints and give the data a density. Check that "
            "fixed values and bounds leave the variances positive, and under a stationary start the dynamics stable."
        )
    working = problem.panel.table
    information = np.nan_to_num(optimum.information, posinf=0.0, neginf=0.0)
    direction = np.abs(Factor(optimum.metric).eigen(information)[1][:, 0]) * np.sqrt(optimum.metric.diagonal().clip(0))
    moving = {one.name for one, size in zip(working.parameters, direction, strict=True) if size > 0.2 * direction.max()}
    rows = (row.name for row in problem.table.rows if not moving.isdisjoint(names_in(row.value)))
    return ConvergenceError(
        f"No maximum of the likelihood was found from any start: it is flattest or still rising in "
        f"{listed(rows, _LISTED, '`')}. The data may say too little about them, as with few units or waves, or the "
        "columns may be collinear. Simplify the model, bound or fix one of them, or suggest a value with start()."
    )
