"""Estimates in standard deviations of the variables."""

from __future__ import annotations

import numpy as np

from ..system import Floats
from .fit import Fit
from .prepare.sample import observed_values
from .prepare.sources import pairwise_products


def standardised_estimates(fit: Fit, estimates: Floats) -> Floats:
    """`estimates` are those of the specification's rows, then of its `:=` names, which have no standardised value."""
    layout, specification = fit.layout, fit.specification
    with np.errstate(all="ignore"):
        deviations = np.sqrt(_variances(fit))
        if fit.unidentified:
            deviations[[specification.position[name] for name in specification.latent]] = np.nan
        left, right = deviations[layout.left], deviations[layout.right]
        factors = np.where(layout.left == layout.right, 1.0, right / left)
        factors[layout.covariance_rows] = 1 / (left * right)[layout.covariance_rows]
        factors[layout.intercept_rows] = 1 / left[layout.intercept_rows]
        standardised = np.concatenate(
            [estimates[: len(factors)] * factors, np.full(len(specification.derived), np.nan)]
        )
    return np.where(np.isfinite(standardised), standardised, np.nan)


def _variances(fit: Fit) -> Floats:
    """Those that the model implies if it has no lags, and else the series' own. Both are within units."""
    specification, position = fit.specification, fit.specification.position
    observed = [position[name] for name in specification.observed]
    values = np.full((fit.nobs, len(position)), np.nan)
    values[:, observed] = observed_values(specification, fit.series)[fit.rows]
    uncertain = np.zeros(len(position))
    if specification.max_lag and specification.latent:
        latent, (means, errors) = [position[name] for name in specification.latent], fit.smoothed()
        values[:, latent], uncertain[latent] = (
            means[fit.rows][:, latent],
            (errors[fit.rows][:, latent] ** 2).mean(axis=0),
        )
    seen = ~np.isnan(values)
    values -= np.nansum(values, axis=0) / seen.sum(axis=0)
    if specification.max_lag:
        variances = np.nansum(values**2, axis=0) / seen.sum(axis=0) + uncertain
        return np.asarray(variances)
    system, sources = fit.system, [position[name] for name in specification.sources]
    system.omega[np.ix_(sources, sources)] = pairwise_products(values[:, sources])[0]
    response = np.linalg.inv(np.eye(len(position)) - system.paths[0])
    return np.asarray(((response @ system.omega) * response).sum(axis=1))
