import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dense_reference import Unit
from dynamics_zoo import FREE_PAIR, KINDS, PANEL, case, fit, fitted, future_of, growth, nile
from numpy.testing import assert_allclose
from simulated import simulate
from statsmodels.tsa.api import VAR, AutoReg
from statsmodels.tsa.stattools import acf

import semopy_dsem as dsem
from semopy_dsem.data import series_for

NAMES = list(growth())


def test_forecasts_and_residuals_agree_with_statsmodels_var():
    result, reference = fitted("var"), VAR(growth()).fit(2)
    reference._results.sigma_u = reference.sigma_u_mle
    ours = result.forecast(8, level=0.9)
    expected = reference.forecast_interval(growth().to_numpy()[-2:], 8, alpha=0.1)
    assert_allclose([frame[NAMES] for frame in (ours.mean, ours.lower, ours.upper)], expected)
    assert ours.mean.index.equals(pd.period_range("2009Q4", periods=8, freq="Q"))
    assert list(ours.table) == ["time", "variable", "mean", "std_err", "lower", "upper"]
    assert result.residuals().index.equals(growth().index)
    assert_allclose(result.residuals()[NAMES].dropna(), reference.resid, atol=1e-9)
    assert_allclose(result.fitted_values()[NAMES].dropna(), reference.fittedvalues, atol=1e-9)
    assert_allclose(result.residual_autocorrelations(7).realinv, acf(reference.resid.realinv, nlags=7)[1:])


def test_future_sources_agree_with_statsmodels_autoreg():
    frame = simulate("y ~ 0.5*L1(y) + 0.2*L3(y) + 1*x", 120)
    future = pd.DataFrame({"x": [1.0, -2, 0.5, 3, 0]}, range(120, 125))
    ours = fit("y ~ L1(y) + L3(y) + x", frame).forecast(5, future[::-1])
    expected = AutoReg(frame.y, [1, 3], exog=frame[["x"]]).fit().get_prediction(120, 124, exog_oos=future)
    assert_allclose([ours.mean.y, ours.std_err.y], [expected.predicted_mean, expected.se_mean])


def test_a_local_level_agrees_with_statsmodels():
    result = fitted("local level")
    model = sm.tsa.UnobservedComponents(nile().flow.to_numpy(), "llevel", use_exact_diffuse=True)
    reference = model.smooth(result.params[["flow ~~ flow", "level ~~ level"]].to_numpy())
    ours, expected = result.forecast(6, latent=True), reference.get_forecast(6)
    assert_allclose([ours.mean.flow, ours.std_err.flow], [expected.predicted_mean, expected.se_mean], rtol=1e-6)
    assert_allclose(ours.std_err.level**2, expected.se_mean**2 - result.params["flow ~~ flow"], rtol=1e-6)
    assert ours.mean.index[0] == 1971
    assert_allclose(result.residuals().flow.iloc[1:], reference.resid[1:], atol=1e-2)
    assert_allclose(result.disturbances().flow, reference.smoothed_measurement_disturbance[0], atol=1e-3)


@pytest.mark.parametrize(
    "kind",
    ["factor", "factor with gaps", "zero start", "stationary panel", "stationary diary", "loop", "static factor"],
)
def test_forecasts_are_the_conditional_law_of_the_future(kind):
    result, steps = fitted(kind), 3
    state, specification = result._fit, result.specification
    series, between = state.series, result.between_covariance
    bounds, last = series.segment_bounds, series.segment_unit == series.segment_unit[-1]
    runs = [series.values[bounds[k] : bounds[k + 1]] for k in np.flatnonzero(last)]
    ahead = [2.0 if name in specification.sources else np.nan for name in specification.observed]
    runs[-1] = np.vstack([runs[-1], *[ahead] * steps])
    random = () if between is None else (list(between), between.to_numpy())
    unit = Unit(state.specification, state.theta, runs, state.initial, *random)
    mean, covariance = unit.given()
    ours = result.forecast(steps, future_of(result), latent=True)
    places = [specification.position[name] for name in ours.mean]
    assert_allclose(ours.mean.tail(steps), mean.reshape(unit.shape)[-steps:, places], atol=1e-6)
    assert_allclose(
        ours.std_err.tail(steps) ** 2, covariance.diagonal().reshape(unit.shape)[-steps:, places], atol=1e-6
    )


@pytest.mark.parametrize("kind", ["var", "loop", "identity", "constrained", "covarying source", "unit root"])
def test_orthogonal_responses_add_up_to_the_forecast_variance(kind):
    result = fitted(kind)
    modelled = result.specification.modelled
    squares = result.impulse_responses(4, cause=modelled, impulse="cholesky", order=modelled[::-1]).estimate ** 2
    variances = result.forecast(5, future_of(result)).std_err ** 2
    assert_allclose(squares.T.groupby("effect").sum().T.cumsum()[variances.columns], variances)


def test_missing_last_cells_are_forecast_too():
    text, frame, _ = case("var")
    frame = frame.copy()
    frame.iloc[-2:] = np.nan
    ours, expected = fit(text, frame).forecast(3), fit(text, frame[:-2]).forecast(5)
    pd.testing.assert_frame_equal(ours.upper, expected.upper[2:], rtol=1e-6)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "constant source"])
def test_a_one_step_forecast_is_the_fitted_value_of_the_next_row(kind):
    """With every parameter held at its estimate, so that only the data differ."""
    result, (_, frame, _) = fitted(kind), case(kind)
    specification, state = result.specification, result._fit
    future = frame[list(specification.sources)].iloc[-1].fillna(0.0).to_dict() or None
    shorter = series_for(specification, frame[:-1], state.options)
    earlier = dsem.Result(state.apply(shorter))
    expected, ours = result.fitted_values().iloc[-1], earlier.forecast(1, future).mean.iloc[-1]
    if state.rows[-1] and frame[list(specification.sources)].iloc[-1].notna().all():
        # The moments of the sources, and the scale of the unit effects, move a little with the last row.
        tolerance = 0.05 if (specification.sources and not state.is_complete) or kind == "covarying source" else 1e-5
        assert_allclose(ours, expected, atol=tolerance, rtol=1e-6)
    assert np.isfinite(result.forecast(3, future_of(result)).upper).all(axis=None)


@pytest.mark.parametrize("kind", ["identity", "panel with identity"])
def test_identities_hold_in_forecasts_and_fitted_values(kind):
    result = fitted(kind)
    for frame in (result.forecast(4, future_of(result)).mean, result.fitted_values().dropna()):
        assert_allclose(frame.s, frame.a + frame.b, atol=1e-8)
    assert_allclose(result.disturbances().s.dropna(), 0, atol=1e-8)
    assert list(result.residual_autocorrelations()) == ["a", "b"]


def test_an_identity_in_a_panel_changes_no_other_forecast():
    with_sum, without = fitted("panel with identity"), fit(FREE_PAIR, case("panel with identity")[1], **PANEL)
    assert_allclose(with_sum.forecast(3).upper[["a", "b"]], without.forecast(3).upper, atol=1e-4)
    lagged = fit("a ~ L1(s)\nb ~ L1(b)\ns ~ 1*a + 1*b + 0*1\ns ~~ 0*s", case("panel with identity")[1], **PANEL)
    expanded = fit("a ~ k*L1(a) + k*L1(b)\nb ~ L1(b)", case("panel with identity")[1], **PANEL)
    assert_allclose(lagged.forecast(3).upper[["a", "b"]], expanded.forecast(3).upper, atol=1e-4)


def test_a_disturbance_that_covaries_with_a_source_is_predicted_from_it():
    frame = case("covarying source")[1]
    result = fit("y ~ w + x + L1(y)\nw ~~ v*w", frame)
    regression = sm.OLS(frame.w[1:], sm.add_constant(frame.x[1:])).fit()
    ours = result.forecast(1, {"x": 8.0})
    assert_allclose(ours.mean.w, regression.params @ [1, 8], rtol=1e-5)
    assert_allclose(ours.std_err.w**2, regression.ssr / regression.nobs, rtol=1e-5)


def test_disturbances_are_the_residuals_of_each_regression():
    frame = case("mediation")[1].sample(frac=1, random_state=0)
    ours = fit("m ~ x\ny ~ m + x", frame).disturbances()
    pd.testing.assert_series_equal(ours.y, sm.OLS(frame.y, sm.add_constant(frame[["m", "x"]])).fit().resid.rename("y"))


def test_autocorrelations_never_cross_a_unit_and_allow_for_short_ones():
    frame = simulate("y ~ 0.6*L1(y) + 1*x", 3, units=3000).assign(x=lambda frame: frame.y * 0 + np.cos(frame.index))
    values = fit("y ~ x", frame, unit="id", intercepts="pooled").residual_autocorrelations()
    assert_allclose(values.y, [0.6, 0.36], atol=0.03)


def test_only_what_is_identified_is_forecast():
    assert_allclose(fitted("open scale").forecast(3).upper, fitted("factor").forecast(3).upper, rtol=1e-4)
    with pytest.raises(dsem.UnidentifiedError, match="Latent forecasts"):
        fitted("open scale").forecast(3, latent=True)
    assert fitted("open scale").disturbances().isna().all(axis=None)
    ours = fitted("constant source").forecast(3, {"k": [2, 2, 3]}).mean.a
    assert_allclose(ours.iloc[:2], fitted("autoregression").forecast(2).mean.a, atol=1e-5)
    assert np.isnan(ours.iloc[2])


def test_a_source_is_asked_for_only_when_it_acts():
    result = fitted("lagged source")
    assert_allclose(result.forecast(1).mean, result.forecast(2, {"x": 9}).mean[:1])
    with pytest.raises(dsem.OptionError, match=r"how 'x' will move.*future="):
        result.forecast(2)


def test_an_empty_last_day_is_continued_from_the_stationary_law():
    frame = pd.concat([simulate("y ~ 0.6*L1(y) + 2*1", 10, units=9), pd.DataFrame({"id": [9, 9], "t": [0, 1]})])
    result = fit("y ~ L1(y)", frame, day="id", time="t")
    slope, constant, variance = result.params[["y ~ L1(y)", "y ~ 1", "y ~~ y"]]
    ours = result.forecast(2)
    assert_allclose([ours.mean.y, ours.std_err.y**2], [[constant / (1 - slope)] * 2, [variance / (1 - slope**2)] * 2])


def test_a_unit_too_short_to_start_from_is_named():
    frame = pd.concat([case("pooled")[1], pd.DataFrame({"id": [99], "t": [0], "a": [1.0]})], ignore_index=True)
    with pytest.warns(dsem.DsemWarning, match="unit 99"):
        mean = fit("a ~ L1:2(a)", frame, **PANEL).forecast(2).mean
    assert mean.isna().any(axis=1).tolist() == [False] * 60 + [True] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps=0"),
        ({"steps": 10**10}, "fewer steps"),
        ({"level": 1}, "level=1"),
        ({"future": {"x": 1}}, "has none"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(dsem.DsemError, match=message):
        fitted("var").forecast(**options)
