"""From verdicts and data to a Fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ..data import Series, series_for
from ..errors import UnidentifiedError
from ..identifiability import Verdicts
from ..options import FitOptions
from ..syntax import Specification, names_in
from ..system import Floats, Layout, VectorFunction
from .fit import Fit, Flags, UnitEffects, is_determined
from .least_squares import closed_form
from .likelihood.fiml import FimlLikelihood
from .linear_algebra import guarded
from .optimize import OptimizeResult, Uncertainty, maximise_from, sandwich, uncertainty
from .prepare.sample import count
from .problem import Conversion, Problem
from .search import search
from .troubleshooting import concerns, failure, require_disturbances, undetermined


def fit_frame(verdicts: Verdicts, frame: pd.DataFrame, options: FitOptions) -> Fit:
    return fit_series(verdicts, series_for(verdicts.specification, frame, options), options)


def fit_series(
    verdicts: Verdicts, series: Series, options: FitOptions, start: Floats | None = None, rows: Flags | None = None
) -> Fit:
    """`start` is a value of `theta`. `rows`, if given, are the only grid rows that may contribute.

    The series may have more columns than the model. Nothing is warned of: see `Fit.warnings`.
    """
    with guarded():
        problem = Problem(verdicts.specification, series, options, rows)
        require_disturbances(problem)
        optimum, spread, is_surpassed = _maximum(problem, start)
        if options.se in ("robust", "cluster"):
            spread = spread._replace(covariance=_robust(problem, optimum, spread.covariance))
        variances = spread.covariance.diagonal().copy()
        fit = _assemble(verdicts, problem, optimum, spread)
        warnings = list(concerns(problem, optimum, variances, fit))
    if unforeseen := [name for name in fit.unidentified if name not in (*verdicts.unidentifiable, *verdicts.derived)]:
        if not options.allow_unidentified:
            raise UnidentifiedError(
                f"{undetermined(problem, unforeseen)} With allow_unidentified=True they are left as NaN."
            )
        warnings.insert(0, undetermined(problem, unforeseen))
    if is_surpassed:
        warnings.append(
            "This is the best maximum found, but from another start the likelihood rose higher without reaching one. "
            "The data say little about some parameters: treat the estimates with caution."
        )
    return replace(fit, warnings=tuple(warnings))


def _maximum(problem: Problem, start: Floats | None) -> tuple[OptimizeResult, Uncertainty, bool]:
    if solved := closed_form(problem):
        return *solved, False
    optimum, is_surpassed = search(problem, None if start is None else problem.internal(start, {}))
    if optimum is not None and not optimum.is_maximum and problem.effects.size > 1:
        optimum = _with_pivoting(problem, optimum)
    if optimum is None or not optimum.is_maximum:
        raise failure(problem, optimum)
    likelihood, expected = problem.likelihood, problem.options.se == "expected"
    means = None if likelihood.has_analytic_information else problem.coordinates.loose_parameters
    return optimum, uncertainty(likelihood, problem.restrictions, optimum, expected=expected, means=means), is_surpassed


def _robust(problem: Problem, optimum: OptimizeResult, covariance: Floats) -> Floats:
    scores = problem.own(optimum.point).row_scores()
    if problem.options.se != "cluster" and not problem.design.random:
        return sandwich(scores, covariance)
    firsts = np.flatnonzero(np.diff(problem.design.row_unit, prepend=-1))
    return len(firsts) / max(len(firsts) - 1, 1) * sandwich(np.add.reduceat(scores, firsts), covariance)


def _with_pivoting(problem: Problem, stuck: OptimizeResult) -> OptimizeResult:
    """A small early pivot of the between-unit root makes a curved ridge, along which Newton steps only crawl."""
    own, internal = problem.effects, stuck.point.internal
    order = own.largest_first(internal)
    pivoted = Problem(problem.specification, problem.series, problem.options, problem.rows, effect_order=order)
    found = maximise_from(
        pivoted.likelihood,
        pivoted.restrictions,
        pivoted.effects.with_coefficients(internal, own.coefficients(internal)),
    )
    if found is None:
        return stuck
    internal = found.point.internal
    return (
        maximise_from(
            problem.likelihood,
            problem.restrictions,
            own.with_coefficients(internal, pivoted.effects.coefficients(internal)),
        )
        or stuck
    )


def _assemble(verdicts: Verdicts, problem: Problem, optimum: OptimizeResult, spread: Uncertainty) -> Fit:
    specification, design, internal = problem.specification, problem.design, optimum.point.internal
    theta = problem.theta(internal)
    change = Conversion(problem, internal)
    covariance, flat, scales = (
        change.covariance(spread.covariance),
        change.apply(spread.flat),
        change.scales(spread.scales),
    )
    flat, scales = _with_unbridged(problem, flat, scales)
    if problem.moments:
        places = [[parameter.name for parameter in specification.parameters].index(name) for name in problem.moments]
        covariance[np.ix_(places, places)] = problem.moment_covariance
    layout = problem.coordinates.layout if problem.working is specification else Layout(specification)
    signs = _signs(verdicts, problem, layout.row_values, theta)
    theta, flat = theta * signs + 0.0, flat * signs[:, None]
    if (signs < 0).any():
        covariance *= np.outer(signs, signs)

    rank = 0
    if flat.size:
        sizes = np.linalg.svd(flat[problem.free] / scales[problem.free, None], compute_uv=False)
        rank = int((sizes > 1e-4).sum())
    likelihood, own, used = problem.likelihood, len(problem.free), design.mask()
    return Fit(
        verdicts=verdicts,
        layout=layout,
        series=problem.series,
        options=problem.options,
        theta=theta,
        covariance=covariance,
        flat_directions=flat,
        parameter_scales=scales,
        unidentified=_unidentified(verdicts, theta, flat, scales),
        loglik=problem.own(optimum.point).loglik(),
        free_parameters=own
        + len(problem.effects.parameters)
        - max(rank, verdicts.missing_restrictions - len(problem.normalised)),
        initial=design.initial,
        diffuse=design.diffuse,
        rows=used,
        counts=count(specification, problem.series, design, used),
        unit_effects=_unit_effects(problem, internal, spread) if design.random else None,
        nuisance=dict(zip(problem.names[own:], internal[own:].tolist(), strict=True)),
        normalised=tuple(row.name for row in specification.intercepts if row.value in problem.normalised),
        is_complete=isinstance(likelihood, FimlLikelihood)
        and not specification.latent
        and (design.known.all() or bool(design.known[design.rows][:, _modelled_slots(specification)].all()))
        and (likelihood.sources is None or bool(design.known[design.rows].all())),
    )


def _modelled_slots(specification: Specification) -> list[int]:
    return [slot for slot, name in enumerate(specification.observed) if name not in specification.sources]


def _with_unbridged(problem: Problem, flat: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """Such a row was held at zero. If it is a path, the rest of its equation has taken up its share."""
    if not problem.unbridged:
        return flat, scales
    equations = {row.left for row in problem.unbridged if row.kind == "path"}
    rows = [row for row in problem.specification.rows if row.left in equations or row in problem.unbridged]
    names = {name for row in rows for name in names_in(row.value)}
    is_open = np.array([parameter.name in names for parameter in problem.specification.parameters])
    scales = np.where(is_open & (scales == 0), 1.0, scales)
    return np.hstack([flat, np.diag(scales)[:, is_open]]), scales


def _unidentified(verdicts: Verdicts, theta: Floats, flat: Floats, scales: Floats) -> tuple[str, ...]:
    specification = verdicts.specification
    found = {*verdicts.unidentifiable, *(n for n, v in verdicts.derived.items() if v.status == "unidentifiable")}
    if not found and not flat.size:
        return ()
    names = [*(row.name for row in specification.rows), *(one.name for one in specification.derived)]
    if flat.size:
        values = [*(row.value for row in specification.rows), *(one.expression for one in specification.derived)]
        determined = is_determined(VectorFunction(values, specification).jacobian(theta), flat, scales)
        found.update(name for name, is_known in zip(names, determined, strict=True) if not is_known)
    return tuple(name for name in names if name in found)


def _signs(verdicts: Verdicts, problem: Problem, rows: VectorFunction, theta: Floats) -> Floats:
    """-1 for the parameters to negate so that each latent variable of open sign has a positive first loading."""
    specification, signs = verdicts.specification, np.ones(len(theta))
    if not verdicts.sign_flips:
        return signs
    limits, own = problem.restrictions, len(problem.free)
    order = sorted(range(len(specification.paths)), key=lambda i: not specification.rows[i].is_loading)
    for flip in verdicts.sign_flips:
        flipped = signs * [-1.0 if parameter.name in flip.parameters else 1.0 for parameter in specification.parameters]
        before, after = rows(theta * signs), rows(theta * flipped)
        first = next(
            (i for i in order if specification.rows[i].right in flip.variables and before[i] * after[i] < 0), None
        )
        trial = np.concatenate([(theta * flipped)[problem.free], np.maximum(limits.lower[own:], 0.0)])
        if first is not None and before[first] < 0 and (limits.slack(trial) > -1e-9).all():
            signs = flipped
    return signs


def _unit_effects(problem: Problem, internal: Floats, spread: Uncertainty) -> UnitEffects:
    effects = problem.effects
    coefficients, moments = effects.coefficients(internal), effects.second_moments()
    covariance = coefficients @ moments @ coefficients.T
    for direction in spread.flat.T:
        change = effects.coefficients(direction) @ moments @ coefficients.T
        covariance[np.abs(change + change.T) > 1e-3 * effects.coefficients(spread.scales).max(initial=0.0)] = np.nan
    scale = problem.coordinates.scale[effects.variables]
    slopes, root = np.split(coefficients * scale[:, None], [effects.width - effects.size], axis=1)
    return UnitEffects(effects.names, covariance * np.outer(scale, scale), root, slopes, effects.covariates)
