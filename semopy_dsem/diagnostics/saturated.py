"""The saturated and the baseline model of a fit, on its rows and with its start.

Without lagged latent variables, a model's reduced form is a regression of its outcomes on the source and lag columns
that it reads. The saturated model leaves that regression free, and the baseline makes the outcomes independent of
everything. Identities, random unit means and the treatment of missing cells are the same in all three.
"""

from __future__ import annotations

from fractions import Fraction
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ..data import Column, centred_root, triangular_root
from ..errors import DsemError
from ..estimation import Fit, covarying_sources, independent_columns
from ..phrases import listed
from ..syntax import ZERO, Cell, Row, Specification
from .chi_square import InapplicableError
from .columns import (
    at_present,
    given_columns,
    has_full_rank,
    has_latent_dynamics,
    identity_names,
    read_columns,
    regression_loglik,
    regression_parameters,
    with_free_cells,
)
from .likelihood_ratio import likelihood_ratio

_NO_MAXIMUM = "the data are too few or too collinear for the saturated model to have a maximum"
# Not zero, so that the baseline keeps the equations of sources that the other two models have.
_NEGLIGIBLE = Fraction(1, 10**100)


class Misfit(NamedTuple):
    """A likelihood ratio against the saturated model."""

    chi2: float
    df: int


def misfits(fit: Fit, max_parameters: int) -> tuple[Misfit, Misfit]:
    """Of the model and of its baseline."""
    if has_latent_dynamics(fit.specification):
        raise InapplicableError(
            "a lagged latent variable makes each row depend on the whole past, so no regression on a finite number "
            "of lags contains the model; use test_whiteness() and compare()"
        )
    if fit.diffuse:
        raise InapplicableError(
            f"the start of {listed(fit.diffuse)} is diffuse and the saturated model's is not, so their likelihoods "
            "cannot be compared; fit with initial='conditional'"
        )
    model, baseline = _by_least_squares(fit) or _by_search(fit, max_parameters)
    rounding = 1e-4 + 1e-10 * abs(fit.loglik)
    if model.chi2 < -rounding or model.df < 0:
        raise InapplicableError("no maximum of the saturated model was found that is as high as this model's")
    return Misfit(model.chi2 if model.chi2 > rounding * (not model.df) else 0.0, model.df), baseline


def _by_least_squares(fit: Fit) -> tuple[Misfit, Misfit] | None:
    """None unless the rows are complete, and independent given their lags."""
    if fit.modelled_sources or fit.has_unit_means or fit.initial not in ("conditional", "none"):
        return None
    outcomes, given = fit.outcomes, given_columns(fit.specification)
    root = centred_root(fit.series, np.flatnonzero(fit.rows), [*given, *at_present(outcomes)])
    if root is None:
        return None
    size = len(outcomes)
    if not has_full_rank(root):
        kept = independent_columns(root)
        if kept[-size:] != list(range(len(given), len(given) + size)):
            raise InapplicableError(_NO_MAXIMUM)
        root = triangular_root(root[:, kept])
    saturated = regression_loglik(root[-size:, -size:], fit.nobs)
    baseline = sum(regression_loglik(column[:, None], fit.nobs) for column in root[:, -size:].T)
    parameters = regression_parameters(size, len(root) - size)
    return (
        Misfit(float(2 * (saturated - fit.loglik)), parameters - fit.free_parameters),
        Misfit(float(2 * (saturated - baseline)), parameters - 2 * size),
    )


def _by_search(fit: Fit, max_parameters: int) -> tuple[Misfit, Misfit]:
    outcomes, columns = fit.outcomes, given_columns(fit.specification)
    size = regression_parameters(len(outcomes), len(columns))
    if size > max_parameters:
        raise InapplicableError(
            f"the saturated model has {size:,} parameters and no closed form; to fit it, pass max_parameters={size}"
        )
    seen = ~np.isnan(read_columns(fit, at_present(outcomes)))
    if seen.sum(axis=0).min() <= len(columns) + len(outcomes):
        raise InapplicableError(_NO_MAXIMUM)
    try:
        saturated = fit.refit(_reference(fit, is_saturated=True))
        places = [saturated.specification.position[name] for name in outcomes]
        omega = saturated.system.omega[np.ix_(places, places)]
        if not np.linalg.eigvalsh(omega / np.sqrt(np.outer(omega.diagonal(), omega.diagonal())))[0] > 1e-6:
            raise InapplicableError(_NO_MAXIMUM)
        baseline = fit.refit(_reference(fit, is_saturated=False))
    except (DsemError, np.linalg.LinAlgError):
        raise InapplicableError("no maximum of the saturated or of the baseline model was found") from None
    if not np.array_equal(saturated.rows, fit.rows):
        raise InapplicableError("the saturated model cannot be fitted to the same rows")
    model, null = (
        Misfit(likelihood_ratio(one, saturated), saturated.free_parameters - one.free_parameters)
        for one in (fit, baseline)
    )
    return model, null


def _repeated_columns(fit: Fit, columns: list[Column]) -> set[Column]:
    """Those that follow from the others, as the lags of an identity can."""
    table = read_columns(fit, columns)
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) <= 2 * len(columns):
        return set()
    return set(columns) - {columns[i] for i in independent_columns(table - table.mean(axis=0))}


def _reference(fit: Fit, *, is_saturated: bool) -> Specification:
    specification = fit.specification
    outcomes, exact, columns = fit.outcomes, identity_names(specification), given_columns(specification)
    # White noise depends on this row's sources through covariances, as it does in the model.
    noise = [name for name in specification.white_noise if covarying_sources(specification)]
    ties = [Cell.covariance(name, source) for name in noise for source in specification.sources]
    paths = [Cell("path", name, *column) for name in outcomes for column in columns if column[1] or name not in noise]
    covariances = [Cell.covariance(*pair) for pair in combinations_with_replacement(outcomes, 2)]
    intercepts = [Cell("intercept", name, "1") for name in outcomes]
    if is_saturated:
        repeats = _repeated_columns(fit, columns)
        free = [*(cell for cell in paths if cell[2:] not in repeats), *ties, *covariances, *intercepts]
        rows = [Row(*cell, ZERO) for cell in paths if cell[2:] in repeats]
    else:
        free = [*(cell for cell in covariances if cell.left == cell.right), *intercepts]
        rows = [*(Row(*cell, ZERO) for cell in paths), *(Row(*cell, _NEGLIGIBLE) for cell in ties)]
    for row, value in zip(specification.rows, fit.layout.row_values(fit.theta).tolist(), strict=True):
        if row.left in exact and row.right not in specification.latent:
            rows.append(row._replace(value=Fraction(value)))
    fixed = Specification("", specification.observed, (), specification.sources, tuple(noise), tuple(rows), ())
    return with_free_cells(fixed, (Row(*cell, "") for cell in free))
