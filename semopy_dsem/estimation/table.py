"""The estimate and the standard error of every row of a fit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..system import Floats, VectorFunction
from .fit import Fit

COLUMNS = ("lval", "op", "rval", "Estimate", "Std. Err", "z-value", "p-value")


def row_names(fit: Fit) -> list[str]:
    """The rows of the specification, then its `:=` names."""
    return [*(row.name for row in fit.specification.rows), *(one.name for one in fit.specification.derived)]


def row_function(fit: Fit) -> VectorFunction:
    specification = fit.specification
    if not specification.derived:
        return fit.layout.row_values
    values = [*(row.value for row in specification.rows), *(one.expression for one in specification.derived)]
    return VectorFunction(values, specification)


def estimates_and_errors(fit: Fit) -> tuple[Floats, Floats]:
    """NaN for what is not identified. What is fixed, or rests on a bound, has no error."""
    function = row_function(fit)
    estimates, (rows, parameters, slopes) = function(fit.theta), function.jacobian_entries(fit.theta)
    with np.errstate(all="ignore"):
        separate = np.bincount(rows, slopes**2 * fit.covariance.diagonal()[parameters], len(estimates))
        variances = separate.astype(np.float64)
        for row in np.flatnonzero(np.bincount(rows) > 1):
            at, slope = parameters[rows == row], slopes[rows == row]
            variances[row] = slope @ fit.covariance[np.ix_(at, at)] @ slope
        errors = np.sqrt(np.where(variances > 1e-14 * separate, variances, np.nan))
    if fit.unidentified:
        is_open = np.isin(np.array(row_names(fit), dtype=object), fit.unidentified)
        estimates[is_open] = errors[is_open] = np.nan
    return estimates, errors


def estimate_columns(fit: Fit) -> dict[str, Any]:
    specification, (estimates, errors) = fit.specification, estimates_and_errors(fit)
    sides = [(row.left, row.op, row.rval) for row in specification.rows]
    sides += [(one.name, ":=", one.text) for one in specification.derived]
    with np.errstate(all="ignore"):
        z = estimates / errors
    p = np.array([math.erfc(abs(value) / 2**0.5) for value in z.tolist()])
    return dict(zip(COLUMNS, (*map(list, zip(*sides, strict=True)), estimates, errors, z, p), strict=True))
