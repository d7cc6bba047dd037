import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dynamics_zoo import PANEL, case, fit, fitted
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tsa.api import AutoReg

import semopy_dsem as dsem

MACRO = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "tbilrate", "unemp"]]
MACRO = MACRO.set_axis(pd.period_range("1959Q1", periods=len(MACRO), freq="Q"))
CORRECTION = "diff(y) ~ {}L1(y) + {}L1(x) + {}diff(x)"


@pytest.mark.parametrize("season", [1, 4])
def test_a_forecast_in_levels_agrees_with_statsmodels_arima(season):
    term = "diff(log(realgdp))" if season == 1 else "diff(log(realgdp), 4)"
    result = fit(f"{term} ~ L1({term})", MACRO)
    slope, variance, constant = result.params
    orders = {"order": (1, 1, 0)} if season == 1 else {"order": (1, 0, 0), "seasonal_order": (0, 1, 0, 4)}
    model = sm.tsa.SARIMAX(np.log(MACRO.realgdp), trend="c", **orders)
    ours, expected = result.forecast(9), model.filter([constant, slope, variance]).get_forecast(9)
    assert ours.raw_columns == ("realgdp",)
    assert_allclose(ours.median.realgdp, np.exp(expected.predicted_mean), rtol=1e-7)
    log_normal = stats.lognorm(expected.se_mean, scale=np.exp(expected.predicted_mean))
    assert_allclose([ours.mean.realgdp, ours.std_err.realgdp], [log_normal.mean(), log_normal.std()], rtol=1e-6)
    assert ours.table["median"].tolist() == ours.median.to_numpy().ravel().tolist()
    assert_allclose(np.array([ours.lower.realgdp, ours.upper.realgdp]).T, np.exp(expected.conf_int()), rtol=1e-6)


def test_trends_and_seasons_go_on_and_future_sources_are_raw():
    result = fit("unemp ~ L1(unemp) + trend() + season() + diff(log(realgdp))", MACRO)
    gdp = MACRO.realgdp.iloc[-1] * np.exp(np.cumsum([0.01, 0.02, -0.01, 0.0, 0.01]))
    growth = np.log(MACRO.realgdp).diff().fillna(0.0)
    reference = AutoReg(MACRO.unemp, 1, trend="ct", seasonal=True, exog=growth).fit()
    expected = reference.get_prediction(203, 207, exog_oos=np.array([[0.01, 0.02, -0.01, 0.0, 0.01]]).T)
    ours = result.forecast(5, {"realgdp": gdp})
    assert_allclose([ours.mean.unemp, ours.std_err.unemp], [expected.predicted_mean, expected.se_mean], rtol=1e-6)
    with pytest.raises(dsem.OptionError, match="how 'realgdp' will move"):
        result.forecast(5)
    assert fit("unemp ~ L1(unemp) + trend() + season()", MACRO).forecast(2).mean.notna().all(axis=None)


def test_an_error_correction_model_moves_as_its_form_in_levels():
    frame = dsem.simulate(CORRECTION.format("-0.3*", "0.6*", "0.5*"), 400, seed=0)
    ours, levels = fit(CORRECTION.format("", "", ""), frame), fit("y ~ L1(y) + x + L1(x)", frame)
    assert_allclose(levels.params[["y ~ L1(y)", "y ~ x", "y ~ L1(x)"]], [0.7, 0.5, 0.1], atol=0.12)
    for method in (dsem.Result.impulse_responses, dsem.Result.long_run_effects):
        one, other = (method(result, cause="x", effect="y", intervals="delta") for result in (ours, levels))
        assert_allclose(one.upper, other.upper, rtol=1e-6)
    assert_allclose(ours.roots().modulus, levels.roots().modulus)
    future = {"x": [1.0, 2, 0, 1]}
    assert_allclose(ours.forecast(4, future).upper.y, levels.forecast(4, future).upper.y, rtol=1e-6)
    one, other = (
        result.long_run_effects(cause="x", effect="y", intervals="bootstrap", draws=200) for result in (ours, levels)
    )
    assert_allclose(one.std_err, other.std_err, rtol=0.25)


def test_simulated_data_have_raw_columns_that_a_fit_reads():
    text = "diff(log(y)) ~ {}L1(diff(log(y))) + {}x + {}x:z + {}log(w) + {}trend() + {}season(3)"
    frame = dsem.simulate(text.format("0.4*", "0.3*", "-0.2*", "0.5*", "0.0001*", "0.2*"), 600, seed=0)
    assert set(frame) == {"y", "x", "z", "w"}
    result = fit(text.format(*[""] * 6), frame, allow_extremes=True)
    truth = np.array([0.4, 0.3, -0.2, 0.5, 0.0001, 0.2, 0.2])
    assert (np.abs(result.params[:7] - truth) < 3.5 * result.std_errors[:7]).all()
    for drawn in (result.simulate(seed=1), result.simulate(500, seed=1)):
        again = fit(result.specification.text, drawn, allow_extremes=True)
        assert (np.abs(again.params - result.params) < 4 * again.std_errors).all()
    replica = result.simulate(seed=1)
    assert_allclose(replica[["x", "z", "w"]], frame[["x", "z", "w"]])
    assert_allclose(replica.y[:2], frame.y[:2])


def test_categories_are_kept_in_simulations_and_forecasts():
    frame = case("panel")[1].assign(arm=lambda frame: np.array(["u", "v", "w"])[frame.id % 3])
    result = fit("a ~ L1(a) + C(arm)", frame, **PANEL)
    assert result.simulate(seed=0).arm.tolist() == frame.arm.tolist()
    assert (result.simulate(5, units=20, seed=0).groupby("unit").arm.nunique() == 1).all()
    stated = frame.query("t == 9").assign(t=10)[["id", "t", "arm"]]
    assert_allclose(result.forecast(1).mean, result.forecast(1, stated).mean)


def test_applied_estimates_predict_and_score_new_data():
    text = "unemp ~ L1(unemp) + trend() + tbilrate"
    result = fit(text, MACRO[:150])
    applied, later = result.apply(MACRO[149:]), MACRO[150:]
    slope, trend, rate, variance, constant = result.params
    first = result.forecast(1, later[:1]).mean.unemp.iloc[0]
    expected = slope * MACRO.unemp.shift()[150:] + trend * np.arange(53) + rate * later.tbilrate + constant
    expected += first - expected.iloc[0]
    assert_allclose(applied.fitted_values().unemp[1:], expected)
    assert_allclose(
        applied.loglik, -0.5 * (np.log(2 * np.pi * variance) + (later.unemp - expected) ** 2 / variance).sum()
    )
    assert applied.params.equals(result.params)
    drawn = [one.effects(intervals="bootstrap", draws=20).upper for one in (applied, result)]
    assert drawn[0].equals(drawn[1])
    assert applied.forecast(1, {"tbilrate": 1.0}).mean.index[0] == MACRO.index[-1] + 1
    with pytest.raises(dsem.DataError, match="tbilrate"):
        result.apply(MACRO[["unemp"]])


@pytest.mark.parametrize("kind", ["factor with gaps", "panel", "two levels", "groups"])
def test_applying_a_fit_to_its_own_data_changes_nothing(kind):
    result = fitted(kind)
    applied = result.apply(case(kind)[1])
    assert_allclose(applied.loglik, result.loglik)
    assert_allclose(applied.imputed().mean.fillna(0), result.imputed().mean.fillna(0), atol=1e-8)


def test_a_sum_of_log_normal_steps_has_a_mean_and_no_interval():
    frame = pd.DataFrame({"y": np.exp(dsem.simulate("g ~ 0.5*L1(g)", 200, seed=0).g).cumsum()})
    ours = fit("log(diff(y)) ~ L1(log(diff(y)))", frame).forecast(4)
    steps = np.exp(ours.mean["log(diff(y))"] + ours.std_err["log(diff(y))"] ** 2 / 2)
    assert_allclose(ours.mean.y, frame.y.iloc[-1] + steps.cumsum(), equal_nan=False)
    assert ours.upper.y.isna().all()
    assert "median" not in fitted("var").forecast().table
