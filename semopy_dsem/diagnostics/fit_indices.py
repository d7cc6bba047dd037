"""The chi-square test of a model, and the indices that follow from it and from the likelihood."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..estimation import Fit, estimates_and_errors, standardised_estimates
from ..options import require_whole_number
from ..phrases import listed
from ..syntax import lagged_name
from .chi_square import InapplicableError, upper_tail
from .columns import given_columns
from .saturated import Misfit, misfits

MAX_PARAMETERS = 500

_FIGURES = (
    *("loglik", "nobs", "parameters", "aic", "bic"),
    *("chi2", "df", "pvalue", "baseline_chi2", "baseline_df", "cfi", "tli", "rmsea", "rmsea_lower", "rmsea_upper"),
)


@dataclass(frozen=True, repr=False)
class FitStatistics:
    """What has no valid meaning for the fit is NaN, and `notes` say why. The RMSEA's interval is a 90% one."""

    loglik: float
    nobs: int
    parameters: int
    aic: float
    bic: float
    saturated: str = ""
    baseline: str = ""
    notes: tuple[str, ...] = ()
    chi2: float = math.nan
    df: float = math.nan
    pvalue: float = math.nan
    baseline_chi2: float = math.nan
    baseline_df: float = math.nan
    cfi: float = math.nan
    tli: float = math.nan
    rmsea: float = math.nan
    rmsea_lower: float = math.nan
    rmsea_upper: float = math.nan

    def to_series(self) -> pd.Series[float]:
        return pd.Series({name: getattr(self, name) for name in _FIGURES}, dtype=float, name="Value")

    def __repr__(self) -> str:
        figures = {name: getattr(self, name) for name in _FIGURES}
        lines = [f"{name:14}{value:>14{'d' if isinstance(value, int) else '.4f'}}" for name, value in figures.items()]
        models = {"Saturated model": self.saturated, "Baseline model": self.baseline}
        remarks = [*(f"{title}: {text}." for title, text in models.items() if text), *self.notes]
        return "\n".join([*lines, *(textwrap.fill(remark, 100, subsequent_indent="  ") for remark in remarks)])


def aic(loglik: float, parameters: float) -> float:
    return 2 * parameters - 2 * loglik


def bic(loglik: float, parameters: float, nobs: int) -> float:
    return math.log(nobs) * parameters - 2 * loglik


def fit_statistics(fit: Fit, max_parameters: int) -> FitStatistics:
    require_whole_number("max_parameters", max_parameters, 0)
    loglik, count = float(fit.loglik), int(fit.free_parameters)
    likelihood = (loglik, fit.nobs, count, aic(loglik, count), bic(loglik, count, fit.nobs))
    try:
        model, baseline = misfits(fit, max_parameters)
    except InapplicableError as reason:
        return FitStatistics(*likelihood, notes=(f"There is no chi-square, CFI, TLI or RMSEA: {reason}.",))

    excess = max(model.chi2 - model.df, 0.0)
    figures: dict[str, Any] = {"cfi": 1 - excess / max(excess, baseline.chi2 - baseline.df) if excess else 1.0}
    notes = []
    if not model.df:
        notes.append("The model has no degrees of freedom, so it has no p-value, TLI or RMSEA.")
    else:
        figures |= _rmsea(model, fit.nobs)
        if baseline.chi2 > baseline.df > 0:
            figures["tli"] = (baseline.chi2 / baseline.df - model.chi2 / model.df) / (baseline.chi2 / baseline.df - 1)
        else:
            notes.append("There is no TLI: the baseline model leaves no misfit to improve on.")
        if fit.se in ("robust", "cluster"):
            notes.append(f"The chi-square assumes normal, independent disturbances; se={fit.se!r} leaves it so.")
    figures |= {"chi2": model.chi2, "df": int(model.df), "pvalue": upper_tail(*model)}
    figures |= {"baseline_chi2": max(baseline.chi2, 0.0), "baseline_df": int(baseline.df)}
    return FitStatistics(*likelihood, *_descriptions(fit), notes=tuple(notes), **figures)


def _rmsea(model: Misfit, nobs: int) -> dict[str, float]:
    def noncentrality(below: float) -> float:
        from scipy.special import chndtrinc, ndtri

        if 1 - upper_tail(*model) <= below:
            return 0.0
        if model.chi2 > 1e4:  # the search is limited, and the noncentral law is by now close to normal
            z = float(ndtri(below))
            shift = model.chi2 - model.df + 2 * z**2 - z * math.sqrt(max(4 * (model.chi2 + z**2) - 2 * model.df, 0))
            return max(shift, 0.0)
        return float(chndtrinc(model.chi2, model.df, below))

    shifts = {"": max(model.chi2 - model.df, 0), "_lower": noncentrality(0.95), "_upper": noncentrality(0.05)}
    return {f"rmsea{end}": math.sqrt(shift / (model.df * nobs)) for end, shift in shifts.items()}


def _descriptions(fit: Fit) -> tuple[str, str]:
    outcomes = listed(fit.outcomes, 12, "`")
    given = listed((lagged_name(*column) for column in given_columns(fit.written)), 12, "`")
    within = ", within units that keep their random means" if fit.has_unit_means else ""
    centre = f"the regression of {outcomes} on {given}" if given else f"the means of {outcomes}"
    return f"{centre}, with free covariances{within}", f"{outcomes} as independent white noise{within}"


def r_squared(fit: Fit) -> pd.Series[float]:
    specification = fit.specification
    standardised = standardised_estimates(fit, estimates_and_errors(fit)[0])
    unexplained = {row.left: standardised[i] for i, row in enumerate(specification.rows) if row.is_variance}
    caused = {row.left for row in specification.paths}
    shares = {name: 1 - unexplained[name] for name in specification.variables if name in caused}
    return pd.Series(shares, dtype=float, name="R2")
