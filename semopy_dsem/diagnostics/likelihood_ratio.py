"""Whether one fitted model is a special case of another, and the likelihood ratio test between them.

Where the standard errors are robust or clustered, the ratio is a weighted sum of chi-squares. With A the derivative of
the restrictions, V the inverse information and S the sandwich, the weights are the eigenvalues of
inv(A V A') A S A' (Satorra, 2000). The p-value matches their mean and variance, and is never below the plain one.
"""

from __future__ import annotations

from collections import Counter
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from ..estimation import Fit, covarying_sources, moment_rows
from ..syntax import ZERO, Cell, Row, effect_name, names_in
from ..system import Floats, VectorFunction
from .chi_square import upper_tail
from .columns import (
    all_outcomes,
    given_columns,
    has_latent_dynamics,
    has_random_effects,
    identity_names,
    regression_parameters,
)

Place: TypeAlias = tuple[int, str | None, int | None, Cell]  # a level, a group and a wave


class RatioTest(NamedTuple):
    """`statistic` is the plain ratio, and `scale` the factor by which it runs high."""

    statistic: float = np.nan
    df: float = np.nan
    pvalue: float = np.nan
    note: str = ""
    scale: float = np.nan


def is_nested(small: Fit, large: Fit) -> bool:
    """True only if that is certain: the smaller restricts the larger's rows, or the larger is saturated."""
    inner, outer = small.written, large.written
    if not _has_design_within(small, large):
        return False
    is_regression = not (has_latent_dynamics(inner) or covarying_sources(inner) or inner.between)
    if is_saturated(large) and is_regression and not small.options.by_wave:
        return set(given_columns(inner)) <= set(given_columns(outer))
    return set(inner.latent) <= set(outer.latent) and _restricts(small, large)


def _has_design_within(small: Fit, large: Fit) -> bool:
    """Whether the rows that the design adds to the smaller model are a special case of the larger's."""
    starts = {small.initial, large.initial} - {"none"}
    has_start = len(starts) < 2 or large.initial == "conditional"
    has_groups = not small.table.groups or set(small.table.groups) == set(large.table.groups)
    has_feedback = large.options.feedback or not small.options.feedback or not small.modelled_sources
    return has_start and has_groups and has_feedback and (large.has_unit_means or not small.has_unit_means)


def is_saturated(fit: Fit) -> bool:
    """Whether the text is a free regression on the columns that it reads, in each group."""
    written = fit.written
    if written.latent or written.between or written.inequalities or identity_names(written) or fit.unidentified:
        return False
    variances = {row.value for row in written.covariances if row.is_variance}
    if any(p.upper < np.inf or p.lower != (0 if p.name in variances else -np.inf) for p in written.parameters):
        return False
    saturated = regression_parameters(len(fit.outcomes), len(given_columns(written))) * max(len(written.groups), 1)
    return len(written.parameters) - len(moment_rows(written)) == saturated


def _rows_by_place(fit: Fit, small: Fit, large: Fit) -> dict[Place, Row]:
    """The rows after the start in every regime of either model, without those of the sources' own equations."""
    table, places = fit.table, {}
    names = {row.random: effect_name(*_effect(row)) for row in fit.written.rows if row.random}
    first, last = large.table.start_waves + 1, max(small.table.last_wave, large.table.last_wave)
    ignored = set(moment_rows(fit.written))
    for group in large.table.groups or (None,):
        for level, wave in [(2, None), *((1, wave) for wave in range(first, last + 1) or (None,))]:
            for row in table.regime(level, group, wave).rows:
                is_unit_mean = level == 2 and row.kind == "covariance" and {row.left, row.right} <= set(fit.outcomes)
                if (row.is_implicit and not is_unit_mean) or row.is_cross_level or row in ignored:
                    continue
                left, right = (names.get(side, side) if level == 2 else side for side in (row.left, row.right))
                cell = Cell.covariance(left, right) if row.op == "~~" else Cell(row.kind, left, right, row.lag)
                places[level, group, wave, cell] = row
    return places


def _effect(row: Row) -> tuple[str, str | None, int]:
    return row.left, None if row.is_variance else row.right, row.lag


def _restricts(small: Fit, large: Fit) -> bool:
    """Whether the larger model can take the smaller's rows, at the estimates and at a random point near them."""
    inner, outer = _rows_by_place(small, small, large), _rows_by_place(large, small, large)
    # The same means can be written with other intercepts: at the other level, or of latent variables.
    if _has_free_means(large) and ("intercepts" in large.options.by_wave or not small.options.by_wave):
        inner, outer = ({at: row for at, row in rows.items() if row.kind != "intercept"} for rows in (inner, outer))
    place = {row.value: i for i, row in enumerate(outer.values())}
    needed = {name for row in outer.values() for name in names_in(row.value)}
    if not needed.issubset(place):
        return False
    parameters, table = large.table.parameters, large.table
    own = [i for i, parameter in enumerate(parameters) if parameter.name in needed]
    rows = VectorFunction([row.value for row in outer.values()], table)
    small_rows = VectorFunction([row.value for row in inner.values()], small.table)
    # A further latent variable without variance is zero, whatever its loadings.
    is_idle = [cell.kind == "path" and cell.right in _further_latent(small, large, at) for at, _, _, cell in outer]
    shift = np.random.default_rng(0).uniform(0.01, 0.02, len(small.theta)) * (small.parameter_scales + abs(small.theta))
    trial = large.theta.copy()
    for theta in (small.theta + shift, small.theta):
        values = dict(zip(inner, small_rows(theta).tolist(), strict=True))
        wanted = np.array([values.pop(at, 0.0) for at in outer])
        trial[own] = wanted[[place[parameters[i].name] for i in own]]
        if not (np.isclose(rows(trial), wanted, rtol=1e-9, atol=0) | is_idle).all() or any(values.values()):
            return False
    rules = VectorFunction([rule.expression for rule in table.inequalities], table)(trial)
    return all(parameters[i].lower <= trial[i] <= parameters[i].upper for i in own) and bool((rules >= -1e-9).all())


def _has_free_means(fit: Fit) -> bool:
    """Whether every outcome has an intercept of its own in every group."""
    table = fit.table
    uses = Counter(name for row in table.rows for name in names_in(row.value))
    unbounded = {one.name for one in table.parameters if (one.lower, one.upper) == (-np.inf, np.inf)}
    free = {(row.left, row.group) for row in table.intercepts if row.value in unbounded and uses[str(row.value)] == 1}
    free -= {(row.left, row.group) for row in table.intercepts if not row.is_fixed and uses[str(row.value)] != 1}
    held = {row.left for row in table.intercepts if row.is_written and (row.is_fixed or row.label)}
    wanted = set(product(all_outcomes(fit), table.groups or (None,)))
    return wanted <= free and not held and not table.inequalities


def _further_latent(small: Fit, large: Fit, level: int) -> set[str]:
    """Random effects are not counted: they have a scale even where they have no variance."""
    inner, outer = (fit.written.between if level == 2 else fit.written for fit in (small, large))
    effects = {row.random for row in large.written.rows if row.random}
    return set(outer.latent if outer else ()).difference(inner.latent if inner else (), effects)


def likelihood_ratio(small: Fit, large: Fit) -> float:
    """Twice the gain in what was maximised. If sources have equations, that is the density of their cells too."""
    if set(small.modelled_sources) == set(large.modelled_sources):
        return 2 * (large.joint_loglik - small.joint_loglik)
    return 2 * (large.loglik - small.loglik)


def parameters_gained(small: Fit, large: Fit) -> int:
    """The degrees of freedom of `likelihood_ratio`."""
    if small.table.is_single_regime and large.table.is_single_regime:
        return large.free_parameters - small.free_parameters
    return large.joint_parameters - small.joint_parameters


def nested_test(small: Fit, large: Fit) -> RatioTest:
    statistic, df = likelihood_ratio(small, large), parameters_gained(small, large)
    # With random effects the likelihood is approximate.
    if statistic < -(0.1 if has_random_effects(large) else 1e-4) - 1e-10 * abs(large.joint_loglik):
        return RatioTest(note="The larger model's maximum is the lower, so it is only a local one.")
    is_scale_lost = large.written.latent and small.unidentified and not large.unidentified
    if _further_latent(small, large, 1) or _further_latent(small, large, 2) or is_scale_lost:
        return RatioTest(note="Under the smaller model the larger is not identified, so the ratio is no chi-square.")
    if df <= 0:
        return RatioTest(note="The larger model identifies no more parameters.")
    inner, outer = _rows_by_place(small, small, large), _rows_by_place(large, small, large)
    statistic, scale, notes = max(statistic, 0.0), 1.0, []
    pvalue = upper_tail(statistic, df)
    if any(row.is_variance and not row.is_zero and (at not in inner or inner[at].is_zero) for at, row in outer.items()):
        half = ", so half this p-value is nearer the truth" if df == 1 else ""
        notes.append(f"Conservative: the smaller model puts a variance on its boundary at zero{half}.")
    if large.se not in ("observed", "expected") and len(weights := _weights(small, large, inner, outer)):
        scale, share = max(float(weights.mean()), 1.0), float(weights.mean() ** 2 / (weights**2).mean())
        pvalue = max(pvalue, upper_tail(statistic * share / weights.mean(), df * share, large.degrees_of_freedom))
        notes.append(f"The p-value allows for se={large.se!r}.")
    return RatioTest(statistic, df, pvalue, " ".join(notes), scale)


def _weights(small: Fit, large: Fit, inner: dict[Place, Row], outer: dict[Place, Row]) -> Floats:
    """If the two models are written in different rows, those of all the larger's rows stand in."""
    own = VectorFunction([row.value for row in outer.values()], large.table).jacobian(large.theta)
    kept = VectorFunction([inner[at].value if at in inner else ZERO for at in outer], small.table).jacobian(small.theta)
    errors = np.sqrt(np.einsum("ij,ij->i", own @ large.information_covariance, own).clip(0))
    own, kept = (part[errors > 0] / errors[errors > 0, None] for part in (own, kept))
    lengths = np.linalg.norm(kept, axis=0)
    axes, sizes, _ = np.linalg.svd(kept[:, lengths > 0] / lengths[lengths > 0])
    restrictions = axes[:, (sizes > 1e-8).sum() :].T @ own
    if any(at not in outer and not row.is_zero and row.kind != "intercept" for at, row in inner.items()):
        restrictions = own
    variances, axes = np.linalg.eigh(restrictions @ large.information_covariance @ restrictions.T)
    restrictions = (axes[:, variances > 1e-8] / np.sqrt(variances[variances > 1e-8])).T @ restrictions
    return np.linalg.eigvalsh(restrictions @ large.covariance @ restrictions.T)
