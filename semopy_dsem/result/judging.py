"""The methods of a result that judge how well the model fits, and the functions that judge several models."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence

import pandas as pd

from ..diagnostics import granger, indices, modifications, residual_tests, wald
from ..diagnostics.comparison import compare_fits
from ..diagnostics.lag_orders import LagOrders, select_order
from ..diagnostics.outcome import ChiSquareTest
from ..errors import OptionError
from ..estimation import FitOptions
from ..interop import Drawable
from ..syntax import Specification, read_model
from .estimates import Estimates


class Judging(Estimates, Drawable):
    @property
    def specification(self) -> Specification:
        return self._fit.specification

    @property
    def aic(self) -> float:
        return indices.aic(self._fit.loglik, self._fit.free_parameters)

    @property
    def bic(self) -> float:
        return indices.bic(self._fit.loglik, self._fit.free_parameters, self._fit.nobs)

    def fit_statistics(self, max_parameters: int = indices.MAX_PARAMETERS) -> indices.FitStatistics:
        """The chi-square against the saturated model, CFI, TLI, RMSEA, AIC and BIC.

        A saturated model without a closed form is fitted only if it has at most `max_parameters`.
        """
        return indices.fit_statistics(self._fit, max_parameters)

    def r_squared(self) -> pd.Series[float]:
        """One less the standardised disturbance variance of each variable that has a cause. NaN if not identified."""
        return indices.r_squared(self._fit)

    def test_whiteness(self, lags: int | None = None) -> ChiSquareTest:
        """Whether the one-step-ahead errors are uncorrelated up to this lag, usually 10."""
        return residual_tests.whiteness(self._fit, lags)

    def test_normality(self) -> ChiSquareTest:
        """Whether the one-step-ahead errors have normal skewness and kurtosis."""
        return residual_tests.normality(self._fit)

    def wald_test(self, *restrictions: str | Sequence[str]) -> ChiSquareTest:
        """A joint test of equations such as "a == b" or "y ~ L1(x) == 0". With none, that the free paths are zero."""
        return wald.wald_test(self._fit, restrictions)

    def granger_test(self, cause: str | Iterable[str], effect: str | Iterable[str]) -> ChiSquareTest:
        """Whether the past of `cause` helps to predict `effect`, given the past of the model's other variables."""
        return granger.granger_test(self._fit, cause, effect)

    def granger_table(self) -> pd.DataFrame:
        """The Granger test of every pair of variables that the model links over time."""
        return granger.granger_table(self._fit)

    def modification_indices(self, top: int | None = 20, max_lag: int | None = None) -> pd.DataFrame:
        """The additions that would gain most and keep the model identified, each with its whole text.

        `top=None` lists all. A `max_lag` beyond the model's own refits it on the rows that allow such lags.
        """
        return modifications.modification_indices(self._fit, top, max_lag)


def compare(*results: Estimates | Mapping[str, Estimates] | Sequence[Estimates], refit: bool = True) -> pd.DataFrame:
    """AIC, BIC and likelihood ratio tests of two or more results, given one by one, in a list or in a dict by name.

    Fits whose rows or starts differ are fitted again on common ones, or refused with `refit=False`.
    """
    given = results[0] if len(results) == 1 and isinstance(results[0], Mapping | list | tuple) else results
    named = given if isinstance(given, Mapping) else {f"model {i}": one for i, one in enumerate(given, 1)}
    fits = {name: result._fit for name, result in named.items() if isinstance(result, Estimates)}
    if len(fits) < max(len(named), 2):
        raise OptionError("compare takes two or more results of `Model.fit`, or one dict of them by name.")
    return compare_fits(fits, refit)


def select_lags(
    model: str | Drawable | Sequence[str],
    frame: pd.DataFrame,
    max_lag: int = 4,
    *,
    time: Hashable | None = None,
    unit: Hashable | None = None,
    day: Hashable | None = None,
    intercepts: str = "random",
    missing: str = "ml",
    initial: str | None = None,
) -> LagOrders:
    """Orders 0 to `max_lag` on the same rows. At order p, each free lagged path of the model has the lags 1 to p.

    `model` is a text, a Model, or a list of columns for their unrestricted vector autoregression.
    """
    options = FitOptions(time, unit, day, intercepts, missing, initial)
    if isinstance(model, str | Drawable):
        return select_order(
            read_model(model) if isinstance(model, str) else model.specification, frame, max_lag, options
        )
    names = list(model) if isinstance(model, list | tuple | pd.Index) else []
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise OptionError("select_lags takes a model's text, a Model, or a list of distinct column names.")
    return select_order(names, frame, max_lag, options)
