"""Warnings about a panel's fit, and the causes of one that fails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...errors import ConvergenceError
from ...graph import reachable
from ...phrases import counted
from ...syntax import quote
from ...system import Floats
from ..linear_algebra import Factor
from ..optimize import OptimizeResult
from ..prepare.structure import correlated_with_disturbance
from ..troubleshooting import NO_START, boundary_warnings, flattest_rows, listing, system_warnings, weak_instruments
from .exogeneity import feedback_warnings
from .panel_fit import PanelFit
from .problem import PanelProblem

_PERSISTENT, _VERY_PERSISTENT = 0.6, 0.8  # of a source, as the cause of a failure and as a warning


def panel_warnings(fit: PanelFit, optimum: OptimizeResult) -> Iterator[str]:
    problem, working = fit.problem, fit.problem.panel.table
    effects = {row.random for row in problem.random_rows}  # their engine speaks of those without variance
    working = replace(working, rows=tuple(row for row in working.rows if not (row.is_variance and row.left in effects)))
    yield from boundary_warnings(working, problem.constraints, optimum)
    yield from _concerns(fit)
    yield from _weak_instruments(fit, optimum.metric)
    within_the_study = max(_VERY_PERSISTENT, 1 - fit.counts.units / max(fit.nobs, 1))
    if wandering := _without_a_unit_mean(problem, fit.internal, within_the_study):
        yield wandering
    if fit.options.feedback and fit.has_unit_means and problem.start == "none" and not fit.table.has_level_blocks:
        yield from feedback_warnings(problem.data)


def _concerns(fit: PanelFit) -> Iterator[str]:
    problem, table = fit.problem, fit.table
    scale, values = problem.panel.scale, fit.named(fit.theta)
    if references := problem.design.references:
        yield (
            f"{listing(references)} {'is' if len(references) == 1 else 'are'} set to 0 as the reference, "
            "because the first waves have means of their own."
        )
    if problem.factors is not None:
        variances = (row for row in table.covariances if row.level == 2 and row.is_variance)
        modelled = [row for row in variances if row.left in fit.written.modelled]
        if same := [row.left for row in modelled if values[str(row.value)] < 1e-8 * scale[1, row.left] ** 2]:
            names = listing(same, "'")
            yield (
                f"The between-unit variance of {names} is estimated at zero. If the data were centred on each unit's "
                "mean, fit the raw values instead: centring biases autoregressions downwards."
            )
    for group in problem.panel.groups:
        for level in (1, 2) if table.has_level_blocks else (1,):
            regime = fit.regime(level, group)
            scales = np.array([scale[level, name] for name in regime.specification.variables])
            yield from system_warnings(regime, scales)


def _weak_instruments(fit: PanelFit, metric: Floats) -> Iterator[str]:
    """Shea's partial R-squared is the ratio of a path's variance under least squares to its actual one."""
    problem, within = fit.problem, fit.problem.data.within
    paths = [row for row in within.paths if not row.lag]
    is_correlated, place = correlated_with_disturbance(within, reachable(within, paths)), within.position
    endogenous = {(row.left, row.right) for row in paths if is_correlated[place[row.right], place[row.left]]}
    endogenous = {pair for pair in endogenous if set(pair).isdisjoint(within.latent)}
    if not endogenous:
        return
    ordinary, actual = Factor(metric).inverse().diagonal(), fit.information_covariance.diagonal()[problem.free]
    odds, strengths = ordinary / np.maximum(actual - ordinary, 1e-300 * ordinary), {}
    for row in fit.table.paths:
        at = problem.panel.parameter_place.get(row.value)
        is_at_once = row.level == 1 and not row.lag and not row.is_cross_level
        if (row.left, row.right) in endogenous and is_at_once and at is not None:
            rows = fit.counts.segments if row.wave else fit.nobs
            strengths[row.name] = rows / len(problem.panel.groups) * odds[at]
    yield from weak_instruments(strengths, fit)


def _without_a_unit_mean(problem: PanelProblem, internal: Floats, persistence: float = _PERSISTENT) -> str | None:
    """Of a source at both levels whose persistence leaves nothing to its unit mean."""
    written, working = problem.data.written, problem.panel.table
    values = dict(zip(problem.panel.parameter_place, internal.tolist(), strict=True))
    for name in written.sources if written.has_level_blocks else ():
        own_lags = (row for row in working.regime().paths if row.left == row.right == name and row.lag)
        if name in problem.panel.effects and sum(values.get(row.value, 0.0) for row in own_lags) > persistence:
            return (
                f"'{name}' does not return to a level of each unit's own within these waves, as with a random walk or "
                f"a treatment that starts and stays, so it has no unit mean. Name {quote(name)} at level 1 alone, and "
                "for level 2 make a column of each unit's average or first value."
            )
    return None


def undetermined(fit: PanelFit, names: list[str]) -> str:
    problem, design = fit.problem, fit.problem.design
    if all("[between]" in name for name in names) and (wandering := _without_a_unit_mean(problem, fit.internal)):
        cause = wandering
    elif design.waves is not None and design.waves <= 2 * problem.data.written.max_lag + 2 and design.is_panel:
        cause = f"the longest run has {counted(design.waves, 'row')}, too few waves for this model. "
        cause += "Add waves or simplify it"
        cause += ", or pass intercepts='pooled' if the units share their means." if problem.factors else "."
    else:
        cause = (
            "the likelihood is flat in them at the estimate, because a column is constant or collinear with others, "
            "too few values are observed, or a path or variance that they rely on is estimated at zero. Fix or "
            "remove one."
        )
    return f"This data set cannot determine {listing(names)}: {cause}"


def failure(problem: PanelProblem, optimum: OptimizeResult | None) -> ConvergenceError:
    if optimum is None:
        return ConvergenceError(NO_START)
    if wandering := _without_a_unit_mean(problem, optimum.point.internal):
        return ConvergenceError(f"No maximum of the likelihood was found: {wandering}")
    rows = flattest_rows(problem.table, (parameter.name for parameter in problem.panel.table.parameters), optimum)
    if problem.start == "conditional" and all(row.wave and row.wave <= problem.table.start_waves for row in rows):
        otherwise = "" if problem.random_rows else ", or pass initial='stationary' if the units begin in equilibrium"
        return ConvergenceError(
            f"No maximum of the likelihood was found: it is still rising in {listing(row.name for row in rows)}. Too "
            "few units have their first rows complete for those to have a distribution of their own. Use fewer "
            f"variables or lags{otherwise}."
        )
    return ConvergenceError(
        "No maximum of the likelihood was found from any start: it is flattest or still rising in "
        f"{listing(row.name for row in rows)}. The data may say too little about them, as with few units or waves, or "
        "the columns may be collinear. Simplify the model, bound or fix one of them, or suggest a value with start()."
    )
