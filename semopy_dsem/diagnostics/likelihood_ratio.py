"""Whether one fitted model is a special case of another, and the likelihood ratio test between them."""

from __future__ import annotations

import numpy as np

from ..estimation import Fit, covarying_sources, moment_rows
from ..syntax import Cell, Specification
from ..system import VectorFunction
from .chi_square import ChiSquareTest
from .columns import given_columns, has_latent_dynamics, identity_names, regression_parameters, without_disturbance

_HYPOTHESIS = "the smaller model holds"


def is_nested(small: Fit, large: Fit) -> bool:
    """True only if that is certain: the smaller restricts the larger's rows, or the larger is saturated."""
    if small.has_unit_means and not large.has_unit_means:
        return False
    inner, outer = small.specification, large.specification
    if _is_saturated(large) and not has_latent_dynamics(inner) and not covarying_sources(inner):
        return set(given_columns(inner)) <= set(given_columns(outer))
    return set(inner.latent) <= set(outer.latent) and _restricts(small, outer)


def _is_saturated(fit: Fit) -> bool:
    specification = fit.specification
    if specification.latent or specification.inequalities or identity_names(specification) or fit.unidentified:
        return False
    variances = {row.value for row in specification.covariances if row.is_variance}
    if any(p.upper < np.inf or p.lower != (0 if p.name in variances else -np.inf) for p in specification.parameters):
        return False
    saturated = regression_parameters(len(fit.outcomes), len(given_columns(specification)))
    return len(specification.parameters) - len(moment_rows(specification)) == saturated


def _restricts(small: Fit, outer: Specification) -> bool:
    """Whether the larger model can take the smaller's rows, at the estimates and at a random point near them."""
    inner = small.specification
    ignored = {Cell.of(row) for row in (*moment_rows(inner), *moment_rows(outer))}
    cells, rows = [Cell.of(row) for row in outer.rows], VectorFunction([row.value for row in outer.rows], outer)
    place = {row.value: i for i, row in enumerate(outer.rows)}
    if any(parameter.name not in place for parameter in outer.parameters):
        return False
    own = [place[parameter.name] for parameter in outer.parameters]
    extra = set(outer.latent) - set(inner.latent)
    shift = np.random.default_rng(0).uniform(0.01, 0.02, len(small.theta)) * (small.parameter_scales + abs(small.theta))
    for theta in (small.theta + shift, small.theta):
        values = dict(zip(map(Cell.of, inner.rows), small.layout.row_values(theta).tolist(), strict=True))
        wanted = np.array([values.pop(cell, 0.0) for cell in cells])
        is_met = np.isclose(rows(wanted[own]), wanted, rtol=1e-9, atol=0)
        # A further latent variable without variance is zero, whatever its loadings.
        is_idle = [cell in ignored or (cell.kind == "path" and cell.right in extra) for cell in cells]
        if not (is_met | is_idle).all() or any(value for cell, value in values.items() if cell not in ignored):
            return False
    lower, upper = np.array([(p.lower, p.upper) for p in outer.parameters]).T
    rules = VectorFunction([rule.expression for rule in outer.inequalities], outer)(wanted[own])
    return bool((lower <= wanted[own]).all() and (wanted[own] <= upper).all() and (rules >= -1e-9).all())


def likelihood_ratio(small: Fit, large: Fit) -> float:
    """Twice the gain in what was maximised. If sources have equations, that is the density of their cells too."""
    if set(small.modelled_sources) == set(large.modelled_sources):
        return 2 * (large.joint_loglik - small.joint_loglik)
    return 2 * (large.loglik - small.loglik)


def nested_test(small: Fit, large: Fit) -> ChiSquareTest:
    inner, outer = small.specification, large.specification
    statistic, df = likelihood_ratio(small, large), large.free_parameters - small.free_parameters
    if statistic < -1e-4 - 1e-10 * abs(large.loglik):
        return ChiSquareTest(_HYPOTHESIS, note="The larger model's maximum is the lower, so it is only a local one.")
    if set(outer.latent) - set(inner.latent) or (outer.latent and small.unidentified and not large.unidentified):
        note = "Under the smaller model the larger is not identified, so the ratio has no chi-square law."
        return ChiSquareTest(_HYPOTHESIS, note=note)
    if df <= 0:
        return ChiSquareTest(_HYPOTHESIS, note="The larger model identifies no more parameters.")
    notes = []
    if without_disturbance(inner) - without_disturbance(outer) or (large.has_unit_means and not small.has_unit_means):
        notes.append("Conservative: the smaller model puts a variance on its bound.")
    if {small.se, large.se} & {"robust", "cluster"}:
        notes.append("The ratio assumes normal, independent disturbances; wald_test() uses the robust errors.")
    return ChiSquareTest(_HYPOTHESIS, max(statistic, 0.0), df, " ".join(notes))
