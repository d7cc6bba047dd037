"""The estimate and the standard error of every row of a fit, by the delta method."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from ..syntax import Row
from ..system import Floats, VectorFunction
from .fit import Fit

COLUMNS = ("lval", "op", "rval", "Estimate", "Std. Err", "z-value", "p-value")


def shown_rows(fit: Fit, implicit: bool = False) -> list[Row]:
    """Those of `fit.table`, in every regime. The functions here follow them with the `:=` names."""
    return [row for row in fit.table.rows if implicit or not row.is_implicit]


def row_names(fit: Fit, implicit: bool = False) -> list[str]:
    return [*(row.name for row in shown_rows(fit, implicit)), *(one.name for one in fit.table.derived)]


def row_function(fit: Fit, implicit: bool = False) -> VectorFunction:
    if fit.table is fit.specification and not fit.table.derived:
        return fit.layout.row_values
    values = [*(row.value for row in shown_rows(fit, implicit)), *(one.expression for one in fit.table.derived)]
    return VectorFunction(values, fit.table)


def estimates_and_errors(fit: Fit, implicit: bool = False) -> tuple[Floats, Floats]:
    """NaN for what is not identified. What is fixed, undefined or rests on a bound has no error."""
    function = row_function(fit, implicit)
    estimates, (rows, parameters, slopes) = function(fit.theta), function.jacobian_entries(fit.theta)
    with np.errstate(all="ignore"):
        separate = np.bincount(rows, slopes**2 * fit.covariance.diagonal()[parameters], len(estimates))
        variances = separate.astype(np.float64)
        for row in np.flatnonzero(np.bincount(rows) > 1):
            at, slope = parameters[rows == row], slopes[rows == row]
            variances[row] = slope @ fit.covariance[np.ix_(at, at)] @ slope
        errors = np.sqrt(np.where(variances > 1e-14 * separate, variances, np.nan))
    if fit.unidentified:
        estimates[np.isin(np.array(row_names(fit, implicit), dtype=object), fit.unidentified)] = np.nan
    if implicit and fit.flat_directions.size:
        estimates[~fit.determines(function.jacobian(fit.theta))] = np.nan
    errors[~np.isfinite(estimates)] = np.nan
    return estimates, errors


def p_values(statistics: Floats, degrees_of_freedom: float) -> Floats:
    """Two-sided, of estimates over their standard errors."""
    if math.isinf(degrees_of_freedom):
        return np.array([math.erfc(abs(value) / 2**0.5) for value in statistics.tolist()])
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(degrees_of_freedom, -np.abs(statistics)))


def estimate_columns(fit: Fit, implicit: bool = False) -> dict[str, Any]:
    """`COLUMNS`, with `level`, `group` and `wave` before the estimates if they tell any rows apart."""
    rows, derived = shown_rows(fit, implicit), fit.table.derived
    sides = [(row.left, row.op, row.rval) for row in rows] + [(one.name, ":=", one.text) for one in derived]
    columns: dict[str, Any] = dict(zip(COLUMNS[:3], map(list, zip(*sides, strict=True)), strict=True))
    blanks = [None] * len(derived)
    if any(row.level == 2 for row in rows):
        columns["level"] = pd.array([row.level for row in rows] + blanks, dtype="Int64")
    if fit.table.groups:
        columns["group"] = [row.group for row in rows] + blanks
    if any(row.wave for row in rows):
        columns["wave"] = pd.array([row.wave for row in rows] + blanks, dtype="Int64")
    estimates, errors = estimates_and_errors(fit, implicit)
    with np.errstate(all="ignore"):
        z = estimates / errors
    return columns | dict(zip(COLUMNS[3:], (estimates, errors, z, p_values(z, fit.degrees_of_freedom)), strict=True))
