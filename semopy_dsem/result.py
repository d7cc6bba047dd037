"""The result of a fit: a thin front for estimation/, dynamics/, diagnostics/ and display/."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from . import diagnostics, dynamics
from .data import series_for
from .diagnostics import ChiSquareTest, FitStatistics, LagOrders
from .display import summary
from .display.document import Summary
from .display.fit_page import fit_page
from .dynamics import (
    Decomposition,
    Estimated,
    Forecast,
    Impulses,
    Intervals,
    Names,
    Networks,
    ReducedForm,
    Responses,
    Smoothed,
    Where,
)
from .errors import OptionError, warn
from .estimation import Fit, estimate_columns, estimates_and_errors, row_function, row_names
from .files import saved
from .interop import Drawable, to_mle_results, with_drawable_names
from .options import FitOptions, normal_multiple, require_flag
from .report import Report
from .syntax import Specification, read_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Found = TypeVar("Found", bound=dynamics.Tables)


class Result:
    """A fitted model, as `Model.fit` returns it. It is immutable, and can be pickled.

    Examples
    --------
    >>> frame = dsem.simulate("y ~ 0.5*L1(y) + 0.3*x", 200, seed=0)
    >>> result = dsem.Model("y ~ L1(y) + x").fit(frame)
    >>> table = result.inspect()
    >>> responses = result.impulse_responses(8, cause="x")
    """

    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        object.__setattr__(self, "_fit", fit)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A result cannot be changed, so '{name}' cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result cannot be changed, so '{name}' cannot be deleted.")

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    # The fit

    @property
    def specification(self) -> Specification:
        """The parameter table of the text, with every default added."""
        return self._fit.written

    @property
    def report(self) -> Report:
        """The check that preceded the fit."""
        return Report(self._fit.verdicts)

    @property
    def loglik(self) -> float:
        """The log-likelihood at its maximum, given the sources and first rows that the fit conditions on."""
        return self._fit.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return diagnostics.aic(self.loglik, self._fit.free_parameters)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return diagnostics.bic(self.loglik, self._fit.free_parameters, diagnostics.sample_size(self._fit))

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
        """The start that was used: "conditional", "stationary", "zero", "free", or "none" without lags."""
        return self._fit.initial

    @property
    def warnings(self) -> tuple[str, ...]:
        """Every warning that the fit gave. Responses, effects, networks and forecasts keep their own `warnings`."""
        return self._fit.warnings

    # Estimates

    def summary(self, *, level: float = 0.95, std_est: bool = False) -> Summary:
        """The facts of the fit, its estimates with confidence intervals, its warnings and notes.

        Parameters
        ----------
        level : float
            The coverage of each interval.
        std_est : bool
            Whether to add the standardised estimates.

        Returns
        -------
        Summary
            A text, which a notebook shows as tables. It has `to_latex`, `to_markdown` and `to_html`.
        """
        return summary.summarise(self._fit, level, std_est)

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """The summary as LaTeX tables, which need no package.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to.

        Returns
        -------
        str
            To paste or input into a document.
        """
        return self.summary().to_latex(path)

    def to_markdown(self, path: str | PathLike[str] | None = None) -> str:
        """The summary as Markdown tables.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to.

        Returns
        -------
        str
            To paste into a document.
        """
        return self.summary().to_markdown(path)

    def inspect(self, std_est: bool = False, *, implicit: bool = False) -> pd.DataFrame:
        """The estimates, in semopy's layout.

        Parameters
        ----------
        std_est : bool
            Whether to add the column `Est. Std`, standardised within each row's own level, group and wave. With
            `rv`, level 1 rows are standardised within each unit and then averaged.
        implicit : bool
            Whether to add the rows that the fit supplied: unit means, first waves and the equations of sources.

        Returns
        -------
        DataFrame
            One row for each parameter, fixed ones included, and for each `:=` name. What is not identified is NaN.
        """
        require_flag("implicit", implicit)
        columns = estimate_columns(self._fit, implicit)
        table = dynamics.frame_of(columns, ("lval", "op", "rval"))
        if std_est:
            standardised = dynamics.standardised_estimates(self._fit, columns["Estimate"], implicit)
            table.insert(list(columns).index("Estimate") + 1, "Est. Std", standardised)
        return with_drawable_names(table) if ":" in "".join(columns["lval"] + columns["rval"]) else table

    @property
    def params(self) -> pd.Series[float]:
        """The estimates by row name, such as "y ~ L1(y)" or "y ~~ y [between]"."""
        return pd.Series(estimates_and_errors(self._fit)[0], row_names(self._fit), name="Estimate")

    @property
    def std_errors(self) -> pd.Series[float]:
        """The standard errors of `params`. A fixed row has NaN."""
        return pd.Series(estimates_and_errors(self._fit)[1], row_names(self._fit), name="Std. Err")

    def cov_params(self) -> pd.DataFrame:
        """The sampling covariance of `params`.

        Returns
        -------
        DataFrame
            By row name. It is zero for fixed rows, and NaN for unidentified ones.
        """
        fit, names = self._fit, row_names(self._fit)
        jacobian = row_function(fit).jacobian(fit.theta)
        jacobian[[name in fit.unidentified for name in names]] = np.nan
        return pd.DataFrame(jacobian @ fit.covariance @ jacobian.T, names, names)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals for `params`: normal ones, or t intervals where errors are clustered by unit.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`, by row name.
        """
        estimates, errors = estimates_and_errors(self._fit)
        margins = self._fit.critical_value(level) * errors
        return pd.DataFrame({"lower": estimates - margins, "upper": estimates + margins}, row_names(self._fit))

    def equivalent_solutions(self) -> list[pd.DataFrame]:
        """Other admissible estimates that fit any data equally well, apart from signs of latent variables.

        Returns
        -------
        list of DataFrame
            One table for each, with the rows of `inspect()`. It is empty if the model is globally identified.
        """
        tables = (pd.DataFrame(estimate_columns(replace(self._fit, theta=theta))) for theta in self._fit.equivalents)
        return [table.loc[:, :"Estimate"] for table in tables]

    # Units and unobserved cells

    @property
    def between_covariance(self) -> pd.DataFrame | None:
        """The covariance of the units' means, or None without random intercepts."""
        return dynamics.between_covariance(self._fit)

    @property
    def unstable_share(self) -> float | None:
        """The share of units whose own dynamics are unstable, or None without random slopes."""
        return dynamics.unstable_share(self._fit)

    def means(self, *, group: Hashable = None, wave: int | None = None) -> pd.Series[float]:
        """The mean that the model implies for each observed variable. The intercept of an autoregression is not one.

        Parameters
        ----------
        group, wave
            As in `impulse_responses`.

        Returns
        -------
        Series
            By variable. In a single series, one that unstable dynamics reach has NaN.
        """
        return dynamics.means(self._fit, group, wave)

    def intraclass_correlations(self, *, group: Hashable = None) -> pd.Series[float]:
        """The share of each observed variable's variance that lies between units.

        Parameters
        ----------
        group : str, optional
            By default every group, under an outer index level.

        Returns
        -------
        Series
            By variable.

        Raises
        ------
        OptionError
            If the fit has no random intercepts.
        """
        return dynamics.level_table(self._fit, group)["icc"]

    def unit_effects(self) -> Smoothed:
        """What the data say about each unit's means, and about its slopes, log variances and level 2 factors.

        Where the text has neither `level:` nor `rv`, the means are differences from the common ones.

        Returns
        -------
        Smoothed
            The frames `mean` and `std_err`, with a row for each unit. The parameters are taken as known.

        Raises
        ------
        OptionError
            If the fit has no random effects.
        UnidentifiedError
            If they depend on what is not identified.
        """
        return dynamics.unit_effects(self._fit)

    def factor_scores(self) -> Smoothed:
        """The latent variables given all the data, as a Kalman smoother gives them.

        Returns
        -------
        Smoothed
            The frames `mean` and `std_err`, on the index of the fitted frame.

        Raises
        ------
        OptionError
            If the model has no latent variable.
        UnidentifiedError
            If they depend on what is not identified.
        """
        return dynamics.factor_scores(self._fit)

    def imputed(self) -> Smoothed:
        """The model's columns with their missing cells filled in.

        Returns
        -------
        Smoothed
            The frames `mean` and `std_err`, on the index of the fitted frame. Observed cells have an error of 0.

        Raises
        ------
        UnidentifiedError
            If the missing cells depend on something that these data leave open.
        """
        return dynamics.imputed(self._fit)

    # Responses and effects

    def roots(self, *, group: Hashable = None, wave: int | None = None, unit: Hashable = None) -> pd.DataFrame:
        """The eigenvalues of the companion matrix. statsmodels' `roots` are their reciprocals.

        Parameters
        ----------
        group, wave, unit
            As in `impulse_responses`.

        Returns
        -------
        DataFrame
            `real`, `imag`, `modulus`, `period` and the `variables` of the feedback group, largest first.
        """
        return dynamics.root_table(self._fit, Where(False, group, wave, unit))

    def is_stable(self, *, group: Hashable = None, wave: int | None = None, unit: Hashable = None) -> bool:
        """Whether the effect of an impulse dies out.

        Parameters
        ----------
        group, wave, unit
            As in `impulse_responses`.

        Returns
        -------
        bool
            Whether every root has a modulus below 1.

        Raises
        ------
        UnidentifiedError
            If the answer depends on roots that are not identified.
        """
        return dynamics.has_stable_roots(self._fit, Where(False, group, wave, unit))

    def impulse_responses(
        self,
        steps: int = 10,
        *,
        cause: Names = None,
        effect: Names = None,
        impulse: str = "unit",
        order: Names = None,
        cumulative: bool = False,
        between: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
        intervals: str | None = "montecarlo",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Responses:
        """How each variable responds over time to an impulse in the equation of each cause.

        Parameters
        ----------
        steps : int
            The last lag.
        cause, effect : str or list of str, optional
            By default every variable is a cause, and every modelled one an effect.
        impulse : {"unit", "sd", "cholesky"}
            An impulse of 1, of one standard deviation of the disturbance, or of its part that is orthogonal to
            earlier disturbances.
        order : list of str, optional
            The Cholesky order of disturbances that covary.
        cumulative : bool
            Whether to sum the responses up to each lag.
        between : bool
            Whether to follow the equations of level 2, in place of those within units.
        group : str, optional
            By default every group, under an outer index level.
        wave : int, optional
            The wave that responds, to impulses in the waves before it. By default every wave if the rows differ.
        unit : optional
            The unit whose own `rv` effects to use, by default the average one.
        intervals : {"montecarlo", "delta", "bootstrap", None}
            Monte Carlo intervals come from normal draws of the estimates, and allow for skewness and for the bias of
            lagged paths. The delta method's are symmetric. The bootstrap refits the model to each draw.
        level : float
            The coverage of each interval.
        draws : int, optional
            By default 400 for Monte Carlo intervals, and 1,000 for the bootstrap.
        seed : int or None
            Of those draws. None draws anew each time.
        n_jobs : int, optional
            joblib's number of processes. The result does not depend on it.
        progress : bool, optional
            Whether to show a bar. By default a terminal or a notebook does.

        Returns
        -------
        Responses
            The frames `estimate`, `std_err`, `lower` and `upper`, with a row for each lag and the columns
            (cause, effect), and their tidy `table`. What is not identified is NaN.

        Raises
        ------
        OptionError
            If a name or a choice is not offered.
        LimitError
            If the table or its intervals would be too large.

        Examples
        --------
        >>> result.impulse_responses(8, impulse="sd").estimate["x", "y"]
        """
        where = Where(between, group, wave, unit)
        method = Intervals(intervals, level, draws, seed, n_jobs, progress)
        asked = Impulses(cause, effect, impulse, order, cumulative)
        return _warned(dynamics.impulse_responses(self._fit, steps, asked, where, method))

    def effects(
        self,
        steps: int | None = None,
        *,
        cause: Names = None,
        effect: Names = None,
        cumulative: bool = False,
        between: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
        intervals: str | None = "montecarlo",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimated:
        """Direct, indirect (mediated) and total effects at each lag.

        Parameters
        ----------
        steps : int, optional
            The last lag, by default the model's longest.
        cause, effect, cumulative
            As in `impulse_responses`.
        between, group, wave, unit, intervals, level, draws, seed, n_jobs, progress
            As in `impulse_responses`.

        Returns
        -------
        Estimated
            With the rows (cause, effect, lag) and the columns `direct`, `indirect` and `total`.

        Raises
        ------
        OptionError, LimitError
            As in `impulse_responses`.
        """
        where = Where(between, group, wave, unit)
        method = Intervals(intervals, level, draws, seed, n_jobs, progress)
        return _warned(dynamics.effects_by_lag(self._fit, steps, cause, effect, cumulative, where, method))

    def long_run_effects(
        self,
        *,
        cause: Names = None,
        effect: Names = None,
        between: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
        intervals: str | None = "fieller",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimated:
        """Total effects summed over all lags.

        Parameters
        ----------
        cause, effect, between, group, wave, unit
            As in `impulse_responses`.
        intervals : {"fieller", "montecarlo", "delta", "bootstrap", None}
            A long-run effect is a ratio. Fieller's interval and the bias-corrected bootstrap allow for that, and are
            unbounded where the data cannot rule out a unit root. The delta method covers too seldom there.
        level, draws, seed, n_jobs, progress
            As in `impulse_responses`.

        Returns
        -------
        Estimated
            With a row for each effect and a column for each cause. NaN where a path leads through unstable dynamics.

        Raises
        ------
        OptionError, LimitError
            As in `impulse_responses`.
        """
        where = Where(between, group, wave, unit)
        method = Intervals(intervals, level, draws, seed, n_jobs, progress)
        return _warned(dynamics.long_run_effects(self._fit, cause, effect, where, method))

    def variance_decomposition(
        self,
        steps: int = 10,
        *,
        effect: Names = None,
        order: Names = None,
        between: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
        intervals: str | None = "montecarlo",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Decomposition:
        """Each disturbance's share of the forecast error variance, given the sources.

        Parameters
        ----------
        steps : int
            The longest horizon.
        effect, order
            As in `impulse_responses`. Without `order`, disturbances that covary take the model's, with a warning.
        between, group, wave, unit, intervals, level, draws, seed, n_jobs, progress
            As in `impulse_responses`.

        Returns
        -------
        Decomposition
            With a row for each step and the columns (effect, cause).

        Raises
        ------
        OptionError, LimitError
            As in `impulse_responses`.
        """
        where = Where(between, group, wave, unit)
        method = Intervals(intervals, level, draws, seed, n_jobs, progress)
        return _warned(dynamics.variance_decomposition(self._fit, steps, effect, order, where, method))

    def reduced_form(
        self,
        *,
        between: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
        intervals: str | None = "delta",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> ReducedForm:
        """The model solved for its current values: a vector autoregression with the sources as regressors.

        Parameters
        ----------
        between, group, wave, unit, intervals, level, draws, seed, n_jobs, progress
            As in `impulse_responses`.

        Returns
        -------
        ReducedForm
            Its `coefficients`, and the `covariance` of its errors.

        Raises
        ------
        OptionError, LimitError
            As in `impulse_responses`.
        """
        where = Where(between, group, wave, unit)
        method = Intervals(intervals, level, draws, seed, n_jobs, progress)
        form = dynamics.reduced_form_tables(self._fit, where, method)
        return form._replace(coefficients=_warned(form.coefficients))

    def networks(
        self,
        *,
        variables: Names = None,
        lag: int = 1,
        std_est: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
    ) -> Networks:
        """The temporal, contemporaneous and between-person networks.

        Parameters
        ----------
        variables : str or list of str, optional
            The nodes to show. By default every variable but indicators, identities and traits.
        lag : int
            Of the temporal network.
        std_est : bool
            Whether to standardise the temporal network, as `inspect` does.
        group, wave, unit
            As in `impulse_responses`. By default the first group, with a warning, and the last wave.

        Returns
        -------
        Networks
            The frames `temporal`, `contemporaneous` and `between`, their `std_err` and `p_values`, and their `graphs`.

        Raises
        ------
        OptionError
            If a name or a choice is not offered.

        Examples
        --------
        >>> result.networks().graphs["temporal"].edges["x", "y"]["weight"]
        """
        return _warned(dynamics.networks(self._fit, variables, lag, std_est, Where(False, group, wave, unit)))

    # Forecasts, residuals and simulation

    def forecast(
        self, steps: int = 1, future: object = None, *, level: float = 0.95, latent: bool = False, unit: Hashable = None
    ) -> Forecast:
        """The next time points of each unit, with the parameters taken as known.

        Parameters
        ----------
        steps : int
            How many.
        future : DataFrame or dict, optional
            The sources at those times: `steps` rows, rows labelled with times and units, or one number for each.
            It has raw columns. Trends, seasons and traits go on without it.
        level : float
            The coverage of each interval.
        latent : bool
            Whether to add the latent variables.
        unit : optional
            Only this unit. Each unit's forecast uses its own means and `rv` effects, and allows for their errors.

        Returns
        -------
        Forecast
            The frames `mean`, `std_err`, `lower` and `upper` on the continued index, and their tidy `table`.
            Logs and differences are also given in the units of their raw columns, where `median` differs from `mean`.

        Raises
        ------
        OptionError, DataError
            If `future` lacks a source that acts within the horizon.

        Examples
        --------
        >>> result.forecast(4, future={"x": [1, 1, 0, 0]}).mean
        """
        return _warned(dynamics.forecast(self._fit, steps, future, level, latent, unit))

    def apply(self, frame: pd.DataFrame) -> Result:
        """These estimates on new data, without fitting again.

        Parameters
        ----------
        frame : DataFrame
            With the columns of the fitted one. Its times and units may be others.

        Returns
        -------
        Result
            Whose `fitted_values`, `residuals`, `factor_scores`, `unit_effects` and `forecast` are those of the new
            data, and whose `loglik` is the out-of-sample log-likelihood.

        Raises
        ------
        DataError
            If the frame lacks a column, or has another time step, or a group or a category that the fit has not seen.

        Examples
        --------
        >>> model.fit(frame[:150]).apply(frame).residuals()[150:].std()
        """
        fit = self._fit
        return Result(fit.apply(series_for(fit.written, frame, fit.options, like=fit.series)))

    def fitted_values(self, *, unit: Hashable = None) -> pd.DataFrame:
        """Each modelled column as predicted from the unit's earlier rows and this row's sources.

        Parameters
        ----------
        unit : optional
            Only the rows of this unit.

        Returns
        -------
        DataFrame
            On the index of the fitted frame, with NaN in rows that are not in the likelihood.
        """
        return dynamics.on_frame(self._fit, dynamics.fitted_values(self._fit), dynamics.outcomes(self._fit), unit)

    def residuals(self, *, unit: Hashable = None) -> pd.DataFrame:
        """The one-step prediction errors, which are white noise if the model is right.

        Parameters
        ----------
        unit : optional
            Only the rows of this unit.

        Returns
        -------
        DataFrame
            The data less `fitted_values()`.
        """
        return dynamics.on_frame(self._fit, dynamics.prediction_errors(self._fit), dynamics.outcomes(self._fit), unit)

    def disturbances(self, *, unit: Hashable = None) -> pd.DataFrame:
        """The error of each structural equation, with unobserved terms at their mean given all the data.

        Parameters
        ----------
        unit : optional
            Only the rows of this unit.

        Returns
        -------
        DataFrame
            On the index of the fitted frame, with NaN in rows that are not in the likelihood.
        """
        return dynamics.on_frame(self._fit, dynamics.disturbances(self._fit), self._fit.written.modelled, unit)

    def residual_autocorrelations(self, lags: int | None = None) -> pd.DataFrame:
        """The autocorrelations of `residuals()`. No pair of rows crosses a unit or a day.

        Parameters
        ----------
        lags : int, optional
            The last lag, by default up to 20.

        Returns
        -------
        DataFrame
            With a row for each lag.

        Raises
        ------
        OptionError
            If no two rows are that far apart.
        """
        return diagnostics.autocorrelation_tables(self._fit, lags)[0]

    def simulate(
        self,
        steps: int | None = None,
        *,
        seed: int | None = None,
        units: int | None = None,
        days: int | None = None,
        sources: object = None,
        latent: bool = False,
        missing_rate: float = 0.0,
        dropout: float = 0.0,
        groups: dict[str, int] | None = None,
    ) -> pd.DataFrame:
        """Data drawn from the estimates.

        Parameters
        ----------
        steps : int, optional
            The length of new series. Without it, a replica of the data, with their times, units, sources and gaps.
        seed : int, optional
            By default each call draws new data.
        units, days, sources, latent, missing_rate, dropout
            As in `simulate`. Sources that are not given follow their equations, or else keep their means and their
            variances within and between units.
        groups : dict, optional
            The size of each of the fit's groups, by default equal.

        Returns
        -------
        DataFrame
            With a column for each observed variable.

        Raises
        ------
        UnidentifiedError
            If the data would depend on what is not identified.
        """
        return dynamics.simulate_fit(
            self._fit,
            steps,
            seed=seed,
            units=units,
            days=days,
            sources=sources,
            latent=latent,
            missing_rate=missing_rate,
            dropout=dropout,
            groups=groups,
        )

    # Judging the model

    def fit_statistics(self, max_parameters: int = diagnostics.MAX_PARAMETERS) -> FitStatistics:
        """How far the model is from the saturated one.

        Parameters
        ----------
        max_parameters : int
            A saturated model without a closed form is fitted only if it has at most this many.

        Returns
        -------
        FitStatistics
            The chi-square test, CFI, TLI, RMSEA, SRMR, AIC and BIC.
        """
        return diagnostics.fit_statistics(self._fit, max_parameters)

    def r_squared(self) -> pd.Series[float]:
        """The explained share of the variance of each variable that has a cause, within its own level.

        Returns
        -------
        Series
            One less the standardised variance of the disturbance. NaN if that is not identified.
        """
        return diagnostics.r_squared(self._fit)

    def test_whiteness(self, lags: int | None = None) -> ChiSquareTest:
        """A portmanteau test that the one-step prediction errors are uncorrelated over time.

        Parameters
        ----------
        lags : int, optional
            The last lag, usually 10.

        Returns
        -------
        ChiSquareTest
            Of all variables together, and of each.
        """
        return diagnostics.whiteness_test(self._fit, lags)

    def test_normality(self) -> ChiSquareTest:
        """A test that the one-step prediction errors have normal skewness and kurtosis.

        Returns
        -------
        ChiSquareTest
            Of all variables together, and of each.
        """
        return diagnostics.normality_test(self._fit)

    def test_slopes(self) -> ChiSquareTest:
        """A test that the paths are the same in all units.

        Returns
        -------
        ChiSquareTest
            Of all paths together, and of each. Where they differ, its note has the `rv` text to use.
        """
        return diagnostics.slope_test(self._fit)

    def wald_test(self, *restrictions: str | Sequence[str]) -> ChiSquareTest:
        """A joint Wald test of restrictions on the parameters.

        Parameters
        ----------
        *restrictions : str or list of str
            Equations such as "a == b" or "y ~ L1(x) == 0". With none, that every free path is zero. A row may
            have a suffix, as in "y ~ x [group a] == y ~ x [group b]".

        Returns
        -------
        ChiSquareTest
            With its statistic, degrees of freedom and p-value.

        Raises
        ------
        ModelError
            If a restriction cannot be read.
        """
        return diagnostics.wald_test(self._fit, restrictions)

    def granger_test(
        self,
        cause: str | Iterable[str],
        effect: str | Iterable[str],
        *,
        group: str | None = None,
        wave: int | None = None,
    ) -> ChiSquareTest:
        """Whether the past of `cause` helps to predict `effect`, given the past of the model's other variables.

        Parameters
        ----------
        cause, effect : str or list of str
            Variables of the model.
        group, wave : optional
            By default the test is of all groups and waves together.

        Returns
        -------
        ChiSquareTest
            A Wald test on the reduced form.

        Raises
        ------
        OptionError
            If a name is not among the variables.
        """
        return diagnostics.granger_test(self._fit, cause, effect, group=group, wave=wave)

    def granger_table(self, *, group: str | None = None, wave: int | None = None) -> pd.DataFrame:
        """The Granger test of every pair of variables that the model links over time.

        Parameters
        ----------
        group, wave : optional
            By default the test is of all groups and waves together.

        Returns
        -------
        DataFrame
            With a row for each cause and effect.
        """
        return diagnostics.granger_table(self._fit, group=group, wave=wave)

    def modification_indices(self, top: int | None = 20, max_lag: int | None = None) -> pd.DataFrame:
        """The additions that would gain most and keep the model identified.

        Parameters
        ----------
        top : int or None
            How many to list. None lists all.
        max_lag : int, optional
            The longest lag to try. One beyond the model's own refits it on the rows that allow such lags.

        Returns
        -------
        DataFrame
            Each addition with its score test, its expected value and the whole text of the larger model.
        """
        return diagnostics.modification_indices(self._fit, top, max_lag)

    # Pictures and pages

    def plot_diagram(self, steps: int | None = None, *, ax: Axes | None = None) -> Figure:
        """The path diagram, with the estimates on its edges.

        Parameters
        ----------
        steps : int, optional
            Unrolls the diagram over this many time steps.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure.

        Returns
        -------
        Figure
            Which shows in a notebook, and has `savefig`.
        """
        from .display.diagram import draw_diagram

        return draw_diagram(self.specification, steps=steps, ax=ax, estimates=self._edge_labels())

    def to_dot(self, steps: int | None = None) -> str:
        """The path diagram for Graphviz.

        Parameters
        ----------
        steps : int, optional
            Unrolls the diagram over this many time steps.

        Returns
        -------
        str
            In the DOT language.
        """
        from .display.dot import to_dot

        return to_dot(self.specification, steps=steps, estimates=self._edge_labels())

    def _edge_labels(self) -> dict[str, tuple[float, float]]:
        columns = estimate_columns(self._fit)
        pairs = zip(columns["Estimate"].tolist(), columns["p-value"].tolist(), strict=True)
        return dict(zip(row_names(self._fit), pairs, strict=True))

    def plot_responses(
        self,
        steps: int | Responses = 10,
        *,
        cause: Names = None,
        effect: Names = None,
        impulse: str = "unit",
        order: Names = None,
        cumulative: bool = False,
        between: bool = False,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
        intervals: str | None = "montecarlo",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Figure:
        """A grid of impulse responses with their bands, by default of the first group and the last wave.

        Parameters
        ----------
        steps : int or Responses
            The last lag, or what `impulse_responses` returned.
        cause, effect, impulse, order, cumulative
            As in `impulse_responses`.
        between, group, wave, unit, intervals, level, draws, seed, n_jobs, progress
            As in `impulse_responses`.

        Returns
        -------
        Figure
            With a column for each impulse.

        Raises
        ------
        OptionError
            If the model has no lags, or every response is zero.
        """
        from .display.charts import draw_responses

        where = Where(between, group, wave, unit)
        method = Intervals(intervals, level, draws, seed, n_jobs, progress)
        asked = Impulses(cause, effect, impulse, order, cumulative)
        responses = dynamics.responses_to_draw(self._fit, steps, asked, where, method)
        return draw_responses(responses if responses is steps else _warned(responses))

    def plot_forecast(
        self,
        steps: int = 10,
        future: object = None,
        *,
        variables: Names = None,
        unit: Hashable = None,
        history: int | None = None,
        level: float = 0.95,
    ) -> Figure:
        """The last observations, and then the forecast with its intervals.

        Parameters
        ----------
        steps, future, level
            As in `forecast`.
        variables : str or list of str, optional
            By default every modelled column.
        unit : optional
            Which unit of a panel to show, by default the first.
        history : int, optional
            How many observations to show.

        Returns
        -------
        Figure
            With a panel for each variable.

        Raises
        ------
        OptionError
            If the model has no lags, or `future` lacks a source.
        """
        from .display.charts import draw_forecast

        past, ahead, unit = dynamics.forecast_trajectory(self._fit, steps, future, variables, unit, history, level)
        _warned(ahead)
        parts = [frame[past.columns] for frame in (ahead.mean, ahead.lower, ahead.upper)]
        return draw_forecast(past, parts, level, unit)

    def plot_latent(self, *, variables: Names = None, unit: Hashable = None, level: float = 0.95) -> Figure:
        """The course of the latent variables, given all the data.

        Parameters
        ----------
        variables : str or list of str, optional
            By default every latent variable.
        unit : optional
            Which unit of a panel to show, by default the first.
        level : float
            The coverage of the band.

        Returns
        -------
        Figure
            With a panel for each variable.

        Raises
        ------
        OptionError
            If the model has no lags or no latent variable.
        UnidentifiedError
            If they depend on what is not identified.
        """
        from .display.charts import draw_trajectories

        parts, unit = dynamics.latent_trajectory(self._fit, variables, unit, level)
        return draw_trajectories(parts, level, unit)

    def plot_networks(
        self,
        alpha: float | None = 0.05,
        *,
        variables: Names = None,
        lag: int = 1,
        std_est: bool = True,
        group: Hashable = None,
        wave: int | None = None,
        unit: Hashable = None,
    ) -> Figure:
        """The networks side by side, with their nodes in the same places.

        Parameters
        ----------
        alpha : float or None
            Edges with a larger p-value are left out. None draws all.
        variables, lag, std_est, group, wave, unit
            As in `networks`.

        Returns
        -------
        Figure
            With a panel for each network.
        """
        from .display.networks import draw_networks

        networks = dynamics.networks(self._fit, variables, lag, std_est, Where(False, group, wave, unit))
        return draw_networks(_warned(networks), alpha)

    def plot_unit_effects(self, *, variables: Names = None, level: float = 0.95) -> Figure:
        """The units in order of each of their `unit_effects`, with intervals.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of `unit_effects`, by default all.
        level : float
            The coverage of each interval.

        Returns
        -------
        Figure
            With a panel for each effect.

        Raises
        ------
        OptionError
            If the fit has no random effects.
        """
        from .display.charts import draw_unit_effects

        mean, std_err = self.unit_effects()
        names = list(dynamics.chosen("variables", variables, list(mean.columns)))
        return draw_unit_effects(mean[names], std_err[names], level)

    def plot_residual_autocorrelations(
        self, lags: int | None = None, *, variables: Names = None, level: float = 0.95
    ) -> Figure:
        """`residual_autocorrelations`, each with the range in which white noise would stay.

        Parameters
        ----------
        lags : int, optional
            The last lag, by default up to 20.
        variables : str or list of str, optional
            By default every modelled column.
        level : float
            The coverage of that range.

        Returns
        -------
        Figure
            With a panel for each variable.
        """
        from .display.charts import draw_autocorrelations

        values, errors = diagnostics.autocorrelation_tables(self._fit, lags, variables)
        return draw_autocorrelations(values, normal_multiple(level) * errors, level)

    def to_html(
        self, path: str | PathLike[str] | None = None, *, steps: int | None = None, future: object = None
    ) -> str:
        """One self-contained page with the verdict, the estimates, tests and plots.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to.
        steps, future : optional
            Of a forecast to show, as in `forecast`. By default a single series that needs no future values gets one.

        Returns
        -------
        str
            The page.
        """
        return saved(fit_page(self, self._fit, steps, future), path)

    def to_statsmodels(self) -> Any:
        """statsmodels' state space results at these estimates, for its smoother, `news`, simulation and plots.

        Returns
        -------
        statsmodels.tsa.statespace.mlemodel.MLEResults
            With the same log-likelihood and standard errors.

        Raises
        ------
        DataError, ModelError
            If statsmodels would compute something else, as for a panel or a source with missing cells.
        """
        return to_mle_results(self._fit)

    # What `semopy.semplot` reads, besides `inspect`

    vars = Drawable.vars
    last_result = Drawable.last_result


def _warned(found: Found) -> Found:
    """Issues the warnings that it keeps."""
    for message in found.warnings:
        warn(message)
    return found


def compare(*results: Result | Mapping[str, Result] | Sequence[Result], refit: bool = True) -> pd.DataFrame:
    """AIC, BIC and likelihood ratio tests of models of the same data.

    Parameters
    ----------
    *results : Result, list of Result or dict of Result
        Two or more, given one by one, in a list, or in a dict by name.
    refit : bool
        Whether fits whose rows or starts differ are fitted again on common ones. Otherwise they are refused.

    Returns
    -------
    DataFrame
        With a row for each model. One that is nested in another has a test against it.

    Raises
    ------
    OptionError, DataError
        If the likelihoods cannot be compared.

    Examples
    --------
    >>> dsem.compare({"one lag": short, "two lags": long})
    """
    return diagnostics.compare_fits(_fits_by_name(results, 2, "compare takes two or more"), refit)


def side_by_side(*results: Result | Mapping[str, Result] | Sequence[Result], std_est: bool = False) -> Summary:
    """The estimates of several models in one table, as a paper shows them.

    Parameters
    ----------
    *results : Result, list of Result or dict of Result
        Given one by one, in a list, or in a dict by the names of their columns.
    std_est : bool
        Whether to show standardised estimates in place of estimates with their standard errors.

    Returns
    -------
    Summary
        With `to_latex`, `to_markdown` and `to_html`.

    Raises
    ------
    OptionError
        If an argument is no result.

    Examples
    --------
    >>> dsem.side_by_side({"one lag": short, "two lags": long}).to_latex("table.tex")
    """
    fits = _fits_by_name(results, 1, "side_by_side takes one or more")
    return summary.side_by_side({str(name): fit for name, fit in fits.items()}, std_est)


def _fits_by_name(results: Sequence[Any], least: int, needs: str) -> dict[str, Fit]:
    given = results[0] if len(results) == 1 and isinstance(results[0], Mapping | list | tuple) else results
    named = given if isinstance(given, Mapping) else {f"model {i}": one for i, one in enumerate(given, 1)}
    fits = {name: result._fit for name, result in named.items() if isinstance(result, Result)}
    if len(fits) < max(len(named), least):
        raise OptionError(f"{needs} results of `Model.fit`, or one dict of them by name.")
    return fits


def select_lags(
    model: str | Drawable | Result | Sequence[str],
    frame: pd.DataFrame,
    max_lag: int = 4,
    *,
    time: Hashable | Sequence[str] | None = None,
    unit: Hashable | Sequence[str] | None = None,
    day: Hashable | Sequence[str] | None = None,
    intercepts: str = "random",
    missing: str = "ml",
    initial: str | None = None,
    se: str | None = None,
    feedback: bool = True,
    by_wave: Sequence[str] = (),
    group: Hashable | None = None,
    group_equal: Sequence[str] = (),
    interval: str | float | None = None,
    allow_extremes: bool = False,
) -> LagOrders:
    """Information criteria and tests of the lag orders 0 to `max_lag`, on the same rows.

    Parameters
    ----------
    model : str, Model or list of str
        A model, in which each free lagged path gets the lags 1 to p at order p, or a list of columns for their
        unrestricted vector autoregression.
    frame : DataFrame
        The data.
    max_lag : int
        The highest order.
    time, unit, day, intercepts, missing, initial, se, feedback, by_wave, group, group_equal, interval, allow_extremes
        As in `Model.fit`.

    Returns
    -------
    LagOrders
        The criteria of each order, and the order that each of them selects.

    Raises
    ------
    OptionError, DataError
        If the model or the frame cannot be used.
    """
    keys: Any = {"time": time, "unit": unit, "day": day, "by_wave": by_wave, "group_equal": group_equal}
    options = FitOptions(
        intercepts=intercepts,
        missing=missing,
        initial=initial,
        se=se,
        feedback=feedback,
        group=group,
        interval=interval,
        allow_extremes=allow_extremes,
        **keys,
    )
    if isinstance(model, str):
        return diagnostics.select_order(read_model(model), frame, max_lag, options)
    if isinstance(model, Drawable | Result):
        return diagnostics.select_order(model.specification, frame, max_lag, options)
    names = list(model) if isinstance(model, list | tuple | pd.Index) else []
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise OptionError("select_lags takes a model's text, a Model, or a list of distinct column names.")
    return diagnostics.select_order(names, frame, max_lag, options)
