import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import co2, macrodata, nile
from statsmodels.tsa.api import VAR
from statsmodels.tsa.statespace.mlemodel import MLEModel

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")

FACTOR = "f =~ 1*a + 0.8*b + 0.6*c; f ~ 0.6*L1(f) + 0.4*x; a ~ 0.3*L1(x) + 2*1; z ~ 0.5*L1(z) + 0.3*a + 0.2*L2(b)"
TREND = "DEFINE(latent) level slope; level ~ 1*L1(level + slope); slope ~ 1*L1(slope)"


@pytest.fixture(scope="module")
def frame():
    data = dsem.simulate(FACTOR, 150, seed=1)[["a", "b", "c", "z", "x"]]
    data["total"] = data.a + data.b
    data["walk"] = data.a.cumsum() / 3 + 2 * data.c
    return (
        (data * [1, 100, 1e-3, 1, 10, 1, 1]).assign(b=data.b).set_axis(pd.period_range("1980Q1", periods=150, freq="Q"))
    )


def with_holes(frame):
    frame = frame.drop(frame.index[[40, 41]])
    frame.iloc[[10, 77], 0] = frame.iloc[90, 1] = np.nan
    return frame


CASES = [
    ("a ~ x", None),
    ("a ~ b + x; z ~ a; a ~~ z", None),
    ("f =~ a + b + c; z ~ f + x", None),
    ("a, b, z ~ L1:2(a + b + z) + x + L3(x)", None),
    ("a ~ z + L1(a) + x; z ~ a + L1(z)", None),
    ("a ~ L1(a) + L0:2(x); z ~ a + L1(z)", "stationary"),
    ("a ~ L1(a) + L1(x)", "zero"),
    ("f =~ a + b + c; f ~ L1(f)", None),
    ("f =~ a + b + c; f ~ L1:2(f) + x; a ~ L1(x); b ~~ c", None),
    ("f =~ a + b + c; f ~ L1(f + z); z ~ L1(z) + f", "conditional"),
    ("f =~ a + b + c; f ~ L1(f) + x", "conditional"),
    ("e =~ 1*z; z ~ L1(z) + L1(e); z ~~ 0*z", None),
    ("a ~ p*L1(a) + q*b; z ~ r*L1(z); r == p^2; 0 < q < 0.2; s := p*q", None),
    ("total ~ 1*a + 1*b; total ~~ 0*total; a ~ L1(total); b ~ L1(b)", None),
    ("level =~ walk; level ~ 1*L1(level) + 1 + x", None),
    ("level =~ walk; level ~ 1*L1(level); f =~ a + b; f ~ L1(f); walk ~ f", None),
    ("level =~ walk; level ~ 1*L1(level); walk ~ L0:2(x)", None),
    ("level =~ walk; level ~ 1*L1(level)", "zero"),
    ("diff(walk) ~ L1(diff(walk)) + trend() + season()", None),
]


@pytest.mark.parametrize(("text", "initial"), CASES)
def test_statsmodels_has_the_same_likelihood_smoother_and_forecasts(frame, text, initial):
    result = dsem.Model(text).fit(frame, initial=initial)
    theirs = pickle.loads(pickle.dumps(result.to_statsmodels()))
    assert theirs.llf == pytest.approx(result.loglik, abs=1e-6)
    assert theirs.llf_obs.sum() == pytest.approx(result.loglik, abs=1e-6)
    for name in result.specification.latent:
        smoothed = theirs.states.smoothed[name]
        assert smoothed.to_numpy() == pytest.approx(result.factor_scores().mean[name][smoothed.index], abs=1e-6)
    if result.specification.terms:
        return
    future = pd.DataFrame({"x": [3.0, -5, 8]}, index=pd.period_range(frame.index[-1] + 1, periods=3))
    whole = pd.concat([frame.x, future.x])
    exog = pd.DataFrame({f"L{lag}(x)" if lag else "x": whole.shift(lag) for lag in range(4)}).tail(3)
    has_sources = bool(result.specification.sources)
    if result.specification.sources in ((), ("x",)):
        ours = result.forecast(3, future=future if has_sources else None).mean
        forecast = pd.DataFrame(theirs.forecast(3, exog=exog[theirs.model.exog_names] if has_sources else None))
        names = np.atleast_1d(theirs.model.endog_names)
        assert forecast.to_numpy() == pytest.approx(ours[names].to_numpy(), rel=1e-5)


@pytest.mark.parametrize("text", ["f =~ a + b; f ~ L1(f)", "level =~ walk; level ~ 1*L1(level) + 1"])
def test_its_own_fit_reaches_our_maximum_from_elsewhere_and_across_gaps(frame, text):
    data, model = with_holes(frame), dsem.Model(text)
    result, theirs = model.fit(data), model.to_statsmodels(data)
    assert isinstance(theirs, MLEModel)
    for start in (None, theirs.start_params * 0.7):
        fitted = theirs.fit(start, disp=False, maxiter=300, cov_type="approx")
        assert fitted.llf == pytest.approx(result.loglik, abs=2e-3)
    assert fitted.bse.to_numpy() == pytest.approx(result.std_errors[theirs.param_names].to_numpy(), rel=0.03)


def test_diffuse_trends_and_seasons_on_real_data():
    quarterly = co2.load_pandas().data.resample("QS").mean()
    for text, data, time in (
        ("level =~ volume; level ~ 1*L1(level)", nile.load_pandas().data, "year"),
        (f"{TREND}; DEFINE(latent) s; s ~ -1*L1:3(s); co2 ~ 1*level + 1*s", quarterly, None),
    ):
        result = dsem.Model(text).fit(data, time=time)
        assert result.to_statsmodels().llf == pytest.approx(result.loglik, abs=1e-5)
        assert dsem.Model(text).to_statsmodels(data, time=time).fit(disp=False).llf == pytest.approx(
            result.loglik, abs=1e-3
        )


def test_an_explosive_root_is_not_rewarded(frame):
    theirs = dsem.Model("f =~ z; f ~ r*L1(f)").to_statsmodels(frame)
    explosive = np.where(np.array(theirs.param_names) == "r", 1.3, theirs.start_params)
    assert theirs.loglike(explosive) < -1e9


@pytest.mark.parametrize("text", ["f =~ a + b; f ~ L1(f) + x", "a, b ~ L1(a + b) + x"])
def test_news_simulation_and_plots_work(frame, text):
    early = dsem.Model(text).fit(frame[:-2]).to_statsmodels()
    new, sources = frame[["a", "b"]][-2:], frame[["x"]][-2:]
    appended, extended = early.append(new, exog=sources), early.extend(new, exog=sources)
    assert appended.llf == pytest.approx(early.llf + extended.llf)
    news = appended.news(early, start=frame.index[-1], end=frame.index[-1], comparison_type="previous")
    assert news.prev_impacted_forecasts.to_numpy()[0] == pytest.approx(early.forecast(2, exog=sources).iloc[-1])
    change = news.post_impacted_forecasts - news.prev_impacted_forecasts
    assert news.total_impacts.to_numpy() == pytest.approx(change.to_numpy())
    assert np.isfinite(early.simulate(2, anchor="end", exog=sources).to_numpy()).all()
    assert len(early.plot_diagnostics().axes) == 4
    assert "L1(" in str(early.summary())


def test_a_conditional_start_is_not_carried_to_other_data(frame):
    theirs = dsem.Model("a ~ L1(a)").fit(frame).to_statsmodels()
    with pytest.raises(dsem.DataError, match="begins elsewhere"):
        theirs.apply(frame.a[50:])


@pytest.mark.parametrize(
    ("text", "change", "options", "reason"),
    [
        ("a ~ L1(a)", lambda f: f.reset_index(drop=True).assign(id=np.arange(150) // 50), {"unit": "id"}, "one unit"),
        ("z ~ L1(z) + a", with_holes, {}, "missing cells in a regressor"),
        ("a ~ L1(a)", with_holes, {"missing": "drop"}, "dropped row"),
        ("a ~ b + x; z ~~ a", lambda f: f, {}, "unrelated to every disturbance"),
        ("a ~ z; z ~ a", lambda f: f, {"allow_unidentified": True}, "do not determine"),
    ],
)
def test_what_statsmodels_would_get_wrong_is_refused(frame, text, change, options, reason):
    result = dsem.Model(text).fit(change(frame), **options)
    with pytest.raises(dsem.DsemError, match=reason):
        result.to_statsmodels()


def test_the_var_is_statsmodels_own_on_the_models_columns_lags_and_sources():
    levels = macrodata.load_pandas().data[["realgdp", "realcons", "tbilrate"]]
    growth = np.log(levels).diff().dropna().reset_index(drop=True)
    found = dsem.Model("realgdp ~ realcons + L2(realgdp); realcons ~ tbilrate").to_var(
        growth[::-1].reset_index(), "index"
    )
    expected = VAR(growth[["realgdp", "realcons"]], exog=growth[["tbilrate"]]).fit(2)
    pd.testing.assert_frame_equal(found.params, expected.params)

    full = dsem.Model(
        "diff(log(realgdp)), diff(log(realcons)) ~ L1(diff(log(realgdp)) + diff(log(realcons))) + L1(tbilrate)"
    )
    free = dsem.Model(f"{full.description}; diff(log(realgdp)) ~~ diff(log(realcons))")
    assert full.to_var(levels).llf == pytest.approx(free.fit(levels).loglik)


@pytest.mark.parametrize(
    ("text", "change", "reason"),
    [
        ("a, b ~ L1(a + b)", with_holes, "either side of the gap or missing cell at .*1982Q3"),
        ("a, b ~ L1(a + b)", lambda f: f.drop(f.index[40]), "either side of the gap"),
        ("a ~ L1(a) + x", lambda f: f, "two observed variables"),
        ("a, b, total ~ L1(a)", lambda f: f, "follows from the other columns"),
        ("a, b ~ L1:4(a + b)", lambda f: f[:12], "needs more than"),
    ],
)
def test_a_var_that_would_be_wrong_is_refused(frame, text, change, reason):
    with pytest.raises(dsem.DsemError, match=reason):
        dsem.Model(text).to_var(change(frame))
