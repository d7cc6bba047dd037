"""The estimates of a fit, as labelled tables."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..display.summary import Summary, summarise
from ..errors import OptionError, UnidentifiedError
from ..estimation import (
    Fit,
    Smoother,
    estimate_columns,
    estimates_and_errors,
    listing,
    row_function,
    row_names,
    standardised_estimates,
)
from ..options import normal_multiple


class Smoothed(NamedTuple):
    """Estimates given all the data, and their standard errors with the parameters taken as known."""

    mean: pd.DataFrame
    std_err: pd.DataFrame


class Estimates:
    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        object.__setattr__(self, "_fit", fit)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A result cannot be changed, so '{name}' cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result cannot be changed, so '{name}' cannot be deleted.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._fit,)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def loglik(self) -> float:
        """Conditional on the sources and, under a conditional start, on the first rows."""
        return self._fit.loglik

    @property
    def nobs(self) -> int:
        """The number of time points in the likelihood."""
        return self._fit.nobs

    @property
    def converged(self) -> bool:
        """Always true: a fit that finds no maximum raises ConvergenceError."""
        return True

    @property
    def initial(self) -> str:
        """The start that was used: "conditional", "stationary", "zero", or "none" without lags."""
        return self._fit.initial

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._fit.warnings

    def inspect(self, std_est: bool = False) -> pd.DataFrame:
        """One row for each parameter, fixed ones included, and for each `:=` name."""
        columns = estimate_columns(self._fit)
        table = pd.DataFrame(columns, copy=False)
        if std_est:
            table.insert(4, "Est. Std", standardised_estimates(self._fit, columns["Estimate"]))
        return table

    def summary(self) -> Summary:
        return summarise(self._fit)

    @property
    def params(self) -> pd.Series[float]:
        """The estimates by row name, such as "y ~ L1(y)"."""
        return pd.Series(estimates_and_errors(self._fit)[0], row_names(self._fit), name="Estimate")

    @property
    def std_errors(self) -> pd.Series[float]:
        return pd.Series(estimates_and_errors(self._fit)[1], row_names(self._fit), name="Std. Err")

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`: zero for fixed rows, NaN for unidentified ones."""
        fit, names = self._fit, row_names(self._fit)
        jacobian = row_function(fit).jacobian(fit.theta)
        jacobian[[name in fit.unidentified for name in names]] = np.nan
        return pd.DataFrame(jacobian @ fit.covariance @ jacobian.T, names, names)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Normal intervals for `params`."""
        estimates, errors = estimates_and_errors(self._fit)
        margins = normal_multiple(level) * errors
        return pd.DataFrame({"lower": estimates - margins, "upper": estimates + margins}, row_names(self._fit))

    @property
    def between_covariance(self) -> pd.DataFrame | None:
        """The covariance of the units' means, or None without random intercepts."""
        effects = self._fit.unit_effects
        return effects and pd.DataFrame(effects.covariance.copy(), list(effects.variables), list(effects.variables))

    def unit_effects(self) -> Smoothed:
        """How far each unit's mean lies from the common one."""
        fit = self._fit
        if fit.unit_effects is None:
            raise OptionError("This fit has no random intercepts. Pass unit=, and leave intercepts='random'.")
        self._require_determined("The units' effects", fit.unidentified)
        if np.isnan(fit.unit_effects.covariance).any():
            raise UnidentifiedError("The units' effects cannot be told from the diffuse level of a latent variable.")
        names = list(fit.unit_effects.variables)
        return Smoothed(*(pd.DataFrame(part.copy(), fit.series.units, names) for part in self._smoother.unit_effects))

    def factor_scores(self) -> Smoothed:
        """The latent variables, on the index of the fitted frame."""
        if not self._fit.specification.latent:
            raise OptionError("This model has no latent variable. For missing cells, use imputed().")
        # Setting a marker's intercept to zero gives a diffuse level its origin.
        levels = {row.name for row in self._fit.specification.intercepts if self._fit.normalised}
        self._require_determined("Factor scores", tuple(name for name in self._fit.unidentified if name not in levels))
        return self._smoothed(self._fit.specification.latent)

    def imputed(self) -> Smoothed:
        """The model's columns with their missing cells filled in, on the index of the fitted frame."""
        fit = self._fit
        # What the model itself leaves open does not change the law of the observed columns.
        foreseen = {*fit.verdicts.unidentifiable, *fit.verdicts.derived}
        self._require_determined("Missing cells", tuple(name for name in fit.unidentified if name not in foreseen))
        return self._smoothed(fit.specification.observed)

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self._fit)

    def _smoothed(self, names: tuple[str, ...]) -> Smoothed:
        places = [self._fit.specification.position[name] for name in names]
        return Smoothed(*(self._fit.series.label(part[:, places], names) for part in self._smoother.cells))

    @staticmethod
    def _require_determined(what: str, open_rows: tuple[str, ...]) -> None:
        if open_rows:
            raise UnidentifiedError(f"{what} depend on what is not identified: {listing(open_rows)}. Repair the model.")
