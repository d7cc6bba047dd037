"""The default fit of a panel on truths that break convenient assumptions, and on awkward designs."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from panels import (
    BROKEN_ASSUMPTIONS,
    CENTRED,
    CENTRED_TRUTH,
    KEYS,
    SECOND_ORDER,
    TEXT,
    TRUTH,
    broken_panel,
    long,
    second_order_panel,
)
from scipy.signal import lfilter
from statsmodels.datasets import grunfeld
from varying_panels import diary, small_study

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")

PLAIN = "y ~ L1(y) + arm"


def ar(rho, shocks):
    return lfilter([1], [1, -rho], shocks)


def assert_near(result, truth, widest=0.1):
    for row, value in truth.items():
        assert 0 < result.std_errors[row] < widest, row
        assert result.params[row] == pytest.approx(value, abs=3.5 * result.std_errors[row]), row


@pytest.mark.parametrize("kind", BROKEN_ASSUMPTIONS)
@pytest.mark.parametrize(("units", "waves"), [(4000, 4), (300, 40)])
def test_paths_are_recovered(kind, units, waves):
    assert_near(dsem.Model(TEXT).fit(broken_panel(kind, units, waves, np.random.default_rng(0)), **KEYS), TRUTH)


def test_assuming_no_feedback_is_more_precise_where_it_holds_and_biased_where_not():
    model, random = dsem.Model(TEXT), np.random.default_rng(0)
    frame = broken_panel("intake is shifted", 3000, 4, random, ragged=False)
    strict = model.fit(frame, **KEYS, feedback=False)
    assert_near(strict, TRUTH)
    assert strict.std_errors["y ~ x"] < 0.8 * model.fit(frame, **KEYS).std_errors["y ~ x"]
    frame = broken_panel("x responds to y", 3000, 4, random, ragged=False)
    assert model.fit(frame, **KEYS, feedback=False).params["y ~ x"] < 0.25


def test_default_error_is_that_of_the_units_own_slopes():
    random = np.random.default_rng(0)
    x, slopes = random.normal(size=(200, 50)), 0.25 * random.normal(size=(200, 1))
    frame = long(x=x, y=ar(0.3, slopes * x + random.normal(size=x.shape)) + random.normal(size=(200, 1)))
    model = dsem.Model("y ~ L1(y) + x")
    assert model.fit(frame, **KEYS).std_errors["y ~ x"] == pytest.approx(np.sqrt((0.25**2 + 1 / 49) / 200), rel=0.15)
    assert model.fit(frame, **KEYS, se="observed").std_errors["y ~ x"] == pytest.approx(0.0104, rel=0.1)


def test_intervals_of_a_small_var_cover():
    random, covered = np.random.default_rng(0), []
    model, paths = dsem.Model("a, b ~ L1(a + b); a ~~ b"), np.array([[0.4, 0.1], [0.2, 0.3]])
    for _ in range(40):
        values = random.normal(size=(20, 30, 2))
        for t in range(1, 20):
            values[t] += values[t - 1] @ paths.T
        a, b = (values[14:] + random.normal(size=(30, 2))).T
        intervals = model.fit(long(a=a, b=b), **KEYS).conf_int().iloc[:4]
        covered += list((intervals.lower < paths.ravel()) & (paths.ravel() < intervals.upper))
    assert 0.91 < np.mean(covered) < 0.99


def test_few_units_get_t_intervals_and_very_few_the_information():
    frame = broken_panel("slopes differ", 12, 30, np.random.default_rng(0))
    result = dsem.Model("y ~ L1(y) + x").fit(frame, **KEYS)
    assert (result.conf_int().upper - result.params)["y ~ x"] / result.std_errors["y ~ x"] == pytest.approx(
        2.201, abs=1e-3
    )
    few = dsem.Model("y ~ L1(y) + x").fit(frame[frame.id < 3], **KEYS)
    assert any("3 units are too few to cluster" in warning for warning in few.warnings)
    assert_near(few, {"y ~ L1(y)": 0.4}, widest=0.15)


@pytest.mark.parametrize("waves", [5, 30])
def test_levels_are_told_apart(waves):
    random, units = np.random.default_rng(0), 12000 // waves
    x = random.normal(size=(units, 30 + waves))
    y = ar(0.4, 0.5 * x + random.normal(size=x.shape))
    frame = long(x=x[:, 30:] + 3 * random.normal(size=(units, 1)), y=y[:, 30:] + random.normal(size=(units, 1)))
    result = dsem.Model("y ~ L1(y) + x").fit(frame, **KEYS)
    assert result.inspect(std_est=True)["Est. Std"][1] == pytest.approx(0.41, abs=0.04)
    assert result.r_squared().y == pytest.approx(0.33, abs=0.04)
    assert result.between_covariance.y.y == pytest.approx(1.0, abs=0.2)


def test_static_slope_is_the_within_estimator():
    firms = grunfeld.load_pandas().data
    centred = firms[["invest", "value", "capital"]] - firms.groupby("firm")[["invest", "value", "capital"]].transform(
        "mean"
    )
    within = np.linalg.lstsq(centred[["value", "capital"]], centred.invest)[0]
    result = dsem.Model("invest ~ value + capital").fit(firms, unit="firm")
    assert result.params[["invest ~ value", "invest ~ capital"]].tolist() == pytest.approx(within, rel=1e-5)


@pytest.mark.parametrize("units", [15, 400])
@pytest.mark.parametrize("source", ["age", "untreated at first", "random walk", "no unit mean", "trend"])
def test_degenerate_sources_fit(source, units):
    random, waves = np.random.default_rng(2), 8
    x = {
        "age": random.uniform(0, 3, (units, 1)) + np.arange(waves),
        "untreated at first": 2.0 * (np.arange(waves) >= random.integers(2, 10, (units, 1))),
        "random walk": random.normal(size=(units, waves)).cumsum(axis=1),
        "no unit mean": random.permuted(np.tile(np.arange(waves) % 2 * 2.0, (units, 1)), axis=1),
        "trend": np.tile(np.arange(waves) * 1.0, (units, 1)),
    }[source]
    frame = long(x=x, y=ar(0.4, 0.3 * x + random.normal(size=x.shape) + 0.5 * random.normal(size=(units, 1))))
    result = dsem.Model("y ~ L1(y) + x").fit(frame.sample(frac=0.93, random_state=0), **KEYS)
    assert_near(result, {"y ~ L1(y)": 0.4, "y ~ x": 0.3}, widest=1.2 / units**0.5)


def test_a_root_past_one_is_reached():
    random = np.random.default_rng(0)
    frame = long(y=ar(1.1, random.normal(size=(500, 8)) + random.normal(size=(500, 1))))
    assert_near(dsem.Model("y ~ L1(y)").fit(frame, **KEYS), {"y ~ L1(y)": 1.1})


def test_an_identity_adds_nothing():
    frame = broken_panel("x responds to y", 80, 6, np.random.default_rng(0)).eval("total = x + y")
    plain = dsem.Model("y ~ L1(y) + x").fit(frame, **KEYS)
    exact = dsem.Model("y ~ L1(y) + x; total ~ 1*y + 1*x; total ~~ 0*total").fit(frame, **KEYS)
    assert exact.loglik == pytest.approx(plain.loglik, abs=1e-5)
    assert exact.params[plain.params.index].tolist() == pytest.approx(plain.params.tolist(), abs=1e-4)


def test_a_missed_first_wave_equals_an_empty_one():
    frame = broken_panel("intake is shifted", 200, 5, np.random.default_rng(0), ragged=False)
    is_missed = (frame.t == 0) & (frame.id % 4 == 0)
    absent = dsem.Model(TEXT).fit(frame[~is_missed], **KEYS)
    empty = dsem.Model(TEXT).fit(frame.assign(x=frame.x.mask(is_missed), y=frame.y.mask(is_missed)), **KEYS)
    assert absent.params.tolist() == pytest.approx(empty.params.tolist(), abs=1e-6)


def test_units_that_enter_at_different_times_have_their_own_starts():
    frame = broken_panel("intake is shifted", 200, 5, np.random.default_rng(0), ragged=False)
    staggered = dsem.Model(TEXT).fit(frame.assign(t=frame.t + frame.id % 7), **KEYS)
    assert staggered.loglik == pytest.approx(dsem.Model(TEXT).fit(frame, **KEYS).loglik, abs=1e-6)


def test_each_day_of_a_diary_starts_anew():
    frame = diary(0, 60, 10, variables=2, slope_sd=0.0)
    result = dsem.Model("y1, y2 ~ L1(y1 + y2); y1 ~~ y2").fit(frame, unit="id", day="day", time="time")
    assert_near(result, {"y1 ~ L1(y1)": 0.3, "y1 ~ L1(y2)": 0.03, "y1 ~~ y2": 0.3})
    assert result.between_covariance.to_numpy() == pytest.approx(np.array([[1, 0.3], [0.3, 1]]), abs=0.45)


def test_long_panel_of_a_factor():
    random = np.random.default_rng(0)
    factor = ar(0.6, random.normal(size=(30, 80)))
    items = {
        name: 0.8 * factor + 0.6 * random.normal(size=factor.shape) + random.normal(size=(30, 1)) for name in "abc"
    }
    assert_near(dsem.Model("f =~ a + b + c; f ~ L1(f)").fit(long(**items), **KEYS), {"f ~ L1(f)": 0.6, "b ~ f": 1})


def test_an_outcome_that_level_2_leaves_out_still_has_a_unit_mean():
    frame = diary(0, 80, 6, variables=2, slope_sd=0.0)
    result = dsem.Model("level: 1\n y1, y2 ~ L1(y1 + y2)\nlevel: 2\n y1 ~~ y1").fit(
        frame, unit="id", day="day", time="time"
    )
    assert_near(result, {"y1 ~ L1(y1)": 0.3, "y2 ~ L1(y2)": 0.3})


def test_a_person_level_outcome_is_refused_with_a_text_that_fits():
    frame = broken_panel("slopes differ", 60, 8, np.random.default_rng(0), ragged=False)
    frame["health"] = frame.groupby("id").y.transform("mean") + np.random.default_rng(1).normal(size=60)[frame.id]
    with pytest.raises(dsem.DataError, match="'health' is constant within each unit") as caught:
        dsem.Model("y ~ L1(y) + x; health ~ y").fit(frame, **KEYS)
    result = dsem.Model(str(caught.value).split("\n", 1)[1]).fit(frame, **KEYS)
    assert result.params["health ~ y [between]"] == pytest.approx(1.0, abs=0.4)


def test_a_level_2_column_that_varies_is_refused_with_its_unit():
    frame = pd.DataFrame({"id": [1, 1, 2, 2, 3, 3], "y": [1.0, 2, 3, 5, 1, 0], "w": [1.0, 1, 2, 4, 0, 0]})
    with pytest.raises(dsem.DataError, match="in unit 2 it is both 2 and 4"):
        dsem.Model("level: 1\n y ~~ y\nlevel: 2\n y ~ w").fit(frame, unit="id")


def test_wave_dummies_are_intercepts_by_wave():
    frame = broken_panel("intake is shifted", 200, 5, np.random.default_rng(0))
    dummies = dsem.Model("y ~ L1(y) + C(t)").fit(frame, **KEYS)
    by_wave = dsem.Model("y ~ L1(y)").fit(frame, **KEYS, by_wave="intercepts")
    assert dummies.loglik == pytest.approx(by_wave.loglik, abs=1e-6)
    gap = by_wave.params["y ~ 1 [wave 3]"] - by_wave.params["y ~ 1 [wave 2]"]
    assert dummies.params[["y ~ C(t)[1]", "y ~ C(t)[2]"]].tolist() == pytest.approx([0, gap], abs=1e-5)


@pytest.mark.parametrize(("relevance", "is_weak"), [(0.03, True), (0.6, False)])
def test_weak_instruments_are_named(relevance, is_weak):
    z, common, e, v = np.random.default_rng(0).normal(size=(4, 100, 20))
    x = relevance * z + common + v
    frame = long(z=z, x=x, y=0.5 * x + common + e + np.arange(100)[:, None] % 3)
    warnings = dsem.Model("y ~ x; x ~ z; x ~~ y").fit(frame, **KEYS).warnings
    assert any("Weak instruments for `y ~ x`" in warning for warning in warnings) == is_weak


def test_static_likelihood_is_that_of_mundlaks_mixed_model():
    frame = broken_panel("x responds to y", 60, 6, np.random.default_rng(0), ragged=False)
    frame["mean"] = frame.groupby("id").x.transform("mean")
    peer = smf.mixedlm("y ~ x + mean", frame, groups=frame.id).fit(reml=False, method="bfgs", gtol=1e-9)
    result = dsem.Model("y ~ x").fit(frame, unit="id")
    assert (result.loglik, result.aic) == pytest.approx((peer.llf, peer.aic), abs=1e-4)


@pytest.mark.parametrize(("text", "waves"), [(PLAIN, 4), (PLAIN, 30), ("y ~ rv()*L1(y) + arm", 30)])
def test_criteria_of_models_with_other_sources_can_be_compared(text, waves):
    random = np.random.default_rng(0)
    frame = broken_panel("intake is shifted", 2400 // waves, waves, random, ragged=False)
    frame["noise"], frame["score"] = 50 * random.normal(size=len(frame)), (frame.id * 7 % 5).where(frame.id % 9 > 0)
    plain, right, idle = (dsem.Model(text + more).fit(frame, **KEYS) for more in ("", " + x", " + noise + score"))
    assert right.aic < plain.aic - 50
    assert -1 < idle.loglik - plain.loglik < 12
    assert right.apply(frame).loglik == pytest.approx(right.loglik, abs=0.01)


def test_a_random_slope_costs_no_likelihood_where_the_sources_equations_differ():
    frame = broken_panel("x responds to y", 120, 5, np.random.default_rng(0), ragged=False)
    common, varying = (dsem.Model(f"y ~ L1(y) + {slope}x").fit(frame, **KEYS) for slope in ("", "rv()*"))
    assert varying.loglik == pytest.approx(common.loglik, abs=4)


def test_errors_do_not_shrink_where_the_unit_means_covariance_is_singular():
    model, random = dsem.Model(TEXT), np.random.default_rng([500, 4])
    results = [model.fit(broken_panel("x responds to y", 500, 4, random), **KEYS) for _ in range(20)]
    estimates, errors = np.array([(one.params.iloc[0], one.std_errors.iloc[0]) for one in results]).T
    assert estimates.max() > 0.47  # where it is
    assert errors.min() > 0.05  # the estimates' own standard deviation is 0.07


def test_a_seasonal_start_out_of_equilibrium():
    random = np.random.default_rng(1)
    mean = random.normal(size=(1500, 1))
    x = ar(0.5, random.normal(size=(1500, 136))) + mean
    shocks = 0.3 * x + random.normal(size=x.shape)
    shocks[:, 100:112] -= 2 + mean
    y = lfilter([1], [1, -0.3, *[0] * 10, -0.4], shocks) + mean + random.normal(size=(1500, 1))
    result = dsem.Model("y ~ L1(y) + L12(y) + x").fit(long(x=x[:, 100:], y=y[:, 100:]), **KEYS, se="observed")
    assert_near(result, {"y ~ L1(y)": 0.3, "y ~ L12(y)": 0.4, "y ~ x": 0.3}, widest=0.006)


@pytest.mark.parametrize("is_untreated_at_first", [False, True])
def test_a_treatment_that_is_centred_at_level_2(is_untreated_at_first):
    random = np.random.default_rng(0)
    mean = random.normal(size=(12000, 1))
    onset = random.integers(1, 6, mean.shape) - mean.round()
    x = 2.0 * (np.arange(-20, 4) >= (onset.clip(1) if is_untreated_at_first else onset))
    y = ar(0.4, 0.3 * x + random.normal(size=x.shape)) + mean
    result = dsem.Model(CENTRED).fit(long(x=x[:, 20:], y=y[:, 20:]), **KEYS, allow_unidentified=True)  # at level 2
    assert_near(result, {"y ~ L1(y)": 0.4, "y ~ x": 0.3}, widest=0.014)


@pytest.mark.parametrize("kind", SECOND_ORDER)
@pytest.mark.parametrize("waves", [4, 6, 10])
def test_a_second_order_source_that_is_centred_at_level_2(kind, waves):
    result = dsem.Model(CENTRED).fit(second_order_panel(kind, 60_000 // waves, waves), **KEYS)
    assert_near(result, CENTRED_TRUTH, widest=0.08)
    assert not result.warnings


def test_a_second_order_source_beside_a_random_slope():
    result = dsem.Model("y ~ L1(y) + rv()*x").fit(second_order_panel("answers late", 1000, 6), **KEYS)
    assert_near(result, {"y ~ L1(y)": 0.4, "y ~ x": 0.3}, widest=0.025)  # with one lag, 0.19 for 0.3


def test_the_unit_means_of_a_second_order_source():
    result = dsem.Model("y ~ L1(y) + x").fit(second_order_panel("cycles", 5000, 6), **KEYS)
    assert result.between_covariance.y.y == pytest.approx(1.25, abs=0.1)
    assert result.intraclass_correlations().x == pytest.approx(1 / (1 + 2.083), abs=0.03)


def test_a_second_order_source_is_one_model_with_and_without_level_blocks():
    frame = second_order_panel("answers late", 400, 6).sample(frac=0.9, random_state=0)
    texts = ("y ~ L1(y) + x", "level: 1\n y ~ L1(y) + x\nlevel: 2\n y ~~ x")
    plain, written = (dsem.Model(text).fit(frame, **KEYS) for text in texts)
    one, other = (result._fit.with_source_form("second order") for result in (plain, written))
    assert one.table.source_form == other.table.source_form == "second order"
    assert one.joint_loglik == pytest.approx(other.joint_loglik, abs=1e-3)
    table = dsem.compare({"plain": plain, "written": written})
    assert table.iloc[0, :2].tolist() == pytest.approx(table.iloc[1, :2].tolist(), abs=1e-3)


def test_a_second_order_source_goes_on_beyond_the_study():
    drawn = dsem.Model(CENTRED).fit(second_order_panel("cycles", 2000, 6), **KEYS).simulate(30, units=2000, seed=0)
    late = drawn.x.to_numpy().reshape(2000, 30)[:, 20:]
    steps = np.diff(late)  # free of the unit means; an autocorrelation of r gives 2 * (1 - r) times the variance
    assert steps.var() == pytest.approx(2 * (1 - 0.6) * 2.083, rel=0.05)
    assert (late[:, 3:] - late[:, :-3]).var() == pytest.approx(2 * (1 + 0.264) * 2.083, rel=0.05)


@pytest.mark.parametrize(("units", "waves"), [(200, 6), (40, 30)])
def test_an_age_at_level_1_beside_a_source_at_both_levels(units, waves):
    random = np.random.default_rng(0)
    age, x = random.uniform(20, 60, (units, 1)) + np.arange(waves), random.normal(size=(units, waves))
    y = ar(0.4, 0.3 * x + 0.02 * age + random.normal(size=x.shape))
    frame = long(age=age, x=x + random.normal(size=(units, 1)), y=y + random.normal(size=(units, 1)))
    result = dsem.Model(CENTRED.replace("+ x", "+ x + age")).fit(frame, **KEYS)
    assert_near(result, {"y ~ L1(y)": 0.4, "y ~ x": 0.3, "y ~ age": 0.02})


def test_an_uncentred_source_keeps_its_random_intercept():
    """There is a maximum without it, 4.5 lower, where the source's lag and the outcome's mean stand in for it."""
    frame = broken_panel("x responds to y", 22, 8, np.random.default_rng(32), ragged=False)
    fit = dsem.Model("level: 1\n y ~ L1(y) + x\nlevel: 2\n y ~~ y").fit(frame, **KEYS)._fit
    row = "intercept(x) ~~ intercept(x) [between]"
    assert fit.named(fit.theta)[row] > 0.05


def test_an_uncentred_source_beside_large_means():
    frame = broken_panel("x responds to y", 40, 8, np.random.default_rng(0), ragged=False)
    model = dsem.Model("level: 1\n y ~ L1(y) + x\nlevel: 2\n y ~ arm")
    plain, shifted = (model.fit(one, **KEYS).params.iloc[:2] for one in (frame, frame.eval("y = y + 1000")))
    assert shifted.tolist() == pytest.approx(plain.tolist(), abs=1e-4)


def test_a_random_walk_is_said_to_have_no_unit_mean():
    random = np.random.default_rng(0)
    x = np.hstack([np.zeros((300, 1)), random.normal(size=(300, 29)).cumsum(axis=1)])
    frame = long(x=x, y=ar(0.4, 0.3 * x + random.normal(size=x.shape)) + random.normal(size=(300, 1)))
    warnings = dsem.Model(CENTRED).fit(frame, **KEYS, allow_unidentified=True).warnings
    assert sum("'x' does not return to a level of each unit's own" in warning for warning in warnings) == 1
    advised = dsem.Model("level: 1\n y ~ L1(y) + x\nlevel: 2\n y ~~ y").fit(frame, **KEYS)
    assert_near(advised, {"y ~ L1(y)": 0.4, "y ~ x": 0.3})


@pytest.mark.parametrize("response", [0.0, 0.3])
def test_a_text_without_lags_is_told_of_feedback_and_its_cure(response):
    random = np.random.default_rng(0)
    mean, (x, noise, y) = random.normal(size=3000), np.zeros((3, 3000, 24))
    for t in range(1, 24):
        x[:, t] = 0.4 * x[:, t - 1] + response * y[:, t - 1] + 0.4 * mean + random.normal(size=3000)
        noise[:, t] = 0.5 * noise[:, t - 1] + random.normal(size=3000)
        y[:, t] = 0.3 * x[:, t] + noise[:, t]
    frame = long(x=x[:, 18:], y=y[:, 18:] + mean[:, None]).sample(frac=1, random_state=0)
    result = dsem.Model("y ~ x").fit(frame, **KEYS)
    assert any("Add `y ~ L1(y + x)`" in warning for warning in result.warnings) == bool(response)
    assert_near(dsem.Model("y ~ x; y ~ L1(y + x)").fit(frame, **KEYS) if response else result, {"y ~ x": 0.3})


def test_a_seasonal_lag_with_gaps():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 132))
    y = lfilter([1], [1, -0.3, *[0] * 10, -0.4], 0.3 * x + random.normal(size=x.shape)) + 2 * random.normal(
        size=(100, 1)
    )
    result = dsem.Model("y ~ L1(y) + L12(y) + x").fit(
        long(x=x[:, 72:], y=y[:, 72:]).sample(frac=0.95, random_state=0), **KEYS
    )
    assert_near(result, {"y ~ L1(y)": 0.3, "y ~ L12(y)": 0.4, "y ~ x": 0.3})


def test_a_first_waves_path_from_a_unit_mean_is_not_taken_for_a_weakly_instrumented_one():
    truth = "a ~ 0.3*b + 0.6*L1(a); b ~ -0.4*a + 0.6*L1(b)"
    frame = dsem.simulate(truth, 30, units=20, between=0.3, seed=0)
    with warnings.catch_warnings(action="ignore", category=dsem.DsemWarning):
        result = dsem.Model("a ~ b + L1(a); b ~ a + L1(b)").fit(frame)
    assert not [warning for warning in result.warnings if "between(" in warning]


def test_a_loop_has_one_maximum_by_newton_steps_and_by_bfgs(monkeypatch):
    frame = dsem.simulate("a ~ 0.3*b + 0.5*L1(a); b ~ -0.4*a + 0.5*L1(b)", 14, units=60, between=1.0, seed=0)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    model = dsem.Model("a ~ b + L1(a); b ~ a + L1(b)")
    newton = model.fit(frame)
    monkeypatch.setattr("semopy_dsem.estimation.multilevel.fiml._CHEAP_OPERATIONS", 0)
    bfgs = model.fit(frame)
    assert [one._fit.problem.likelihood.has_cheap_information for one in (newton, bfgs)] == [True, False]
    np.testing.assert_allclose([bfgs.params, bfgs.std_errors], [newton.params, newton.std_errors], atol=1e-5)


def test_first_waves_that_are_too_sparse_are_named_as_the_cause():
    frame = dsem.simulate("a, b, c ~ 0.2*L1(a + b) + 0.1*L2(c)", 8, units=12, between=1.0, seed=1)
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.3)
    with pytest.raises(dsem.ConvergenceError, match="first rows complete"):
        dsem.Model("a, b, c ~ L1(a + b) + L2(c)").fit(frame)


@pytest.mark.parametrize("seed", [4, 7, 10])
def test_a_first_wave_that_the_unit_means_explain_in_some_direction(seed):
    """The covariance that they leave is singular at the maximum. Without level blocks it has other parameters."""
    frame, within = small_study(60, 10, seed), "y, w, x ~ L1(y + w + x); y ~~ w + x; w ~~ x"
    written = dsem.Model(f"level: 1\n{within}\nlevel: 2\ny ~~ w + x; w ~~ x").fit(frame, **KEYS)
    plain = dsem.Model(within).fit(frame, **KEYS)
    assert written.loglik == pytest.approx(plain.loglik, abs=0.02)
    assert written.params.iloc[:9].tolist() == pytest.approx(plain.params.iloc[:9].tolist(), abs=0.003)


def test_a_second_order_source_beside_rows_by_wave():
    frame = second_order_panel("answers late", 4000, 6)
    result = dsem.Model(CENTRED).fit(frame, **KEYS, by_wave=["intercepts", "variances", "paths"])
    assert_near(result, {f"y ~ x [wave {wave}]": 0.3 for wave in range(2, 7)}, widest=0.03)
    rows = result._fit.table.rows
    assert len({row.name for row in rows}) == len(rows)
    assert all(row.lag < row.wave for row in rows if row.wave)
