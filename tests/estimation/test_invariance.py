"""What must not change an estimate, and what the estimates recover."""

import numpy as np
import pandas as pd
import pytest
from simulated import simulate, with_holes

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")
PANEL = {"unit": "id", "time": "t"}
CASES = {
    "loop": ("a ~ 0.4*b + 0.5*L1(a)\nb ~ -0.5*a + 0.6*x\na ~~ 0.3*b", "a ~ b + L1(a)\nb ~ a + x\na ~~ b"),
    "factor": ("f =~ 1*a + 0.8*b + 0.7*c\nf ~ 0.6*L1(f) + 0.5*x", "f =~ a + b + c\nf ~ L1(f) + x"),
    "static": ("f =~ 1*a + 0.8*b + 0.7*c\nf ~ 0.5*x", "f =~ a + b + c\nf ~ x"),
}


def slopes_z(result):
    return result.inspect().query("rval != '1'")["z-value"].to_numpy()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("holes", "units"), [(0, None), (0.1, None), (0.1, 25)])
def test_units_origins_and_row_order_change_no_conclusion(name, holes, units):
    truth, text = CASES[name]
    frame = with_holes(simulate(truth, 10 if units else 250, units=units, between=0.7 * bool(units)), holes)
    model, keys = dsem.Model(text), PANEL if units else {}
    moved = frame.assign(a=frame.a * 1e-30, b=frame.b * 1e5 + 1e12, x=frame.x + 1e8).sample(frac=1, random_state=0)
    assert slopes_z(model.fit(moved, **keys)) == pytest.approx(
        slopes_z(model.fit(frame, **keys)), abs=2e-3, nan_ok=True
    )


@pytest.mark.parametrize("holes", [0, 0.05])
def test_steep_trend_loses_no_precision(holes):
    frame = with_holes(simulate("y ~ 0.5*L1(y)", 300), holes).assign(trend=np.arange(300.0))
    model = dsem.Model("y ~ L1(y) + trend")
    flat, steep = model.fit(frame), model.fit(frame.assign(y=frame.y + 3000 * frame.trend))
    assert steep.loglik == pytest.approx(flat.loglik, abs=1e-5)
    assert steep.params["y ~ L1(y)"] == pytest.approx(flat.params["y ~ L1(y)"], abs=1e-5)
    assert steep.std_errors["y ~ L1(y)"] == pytest.approx(flat.std_errors["y ~ L1(y)"], rel=5e-3)


@pytest.mark.parametrize("missing", ["ml", "drop"])
@pytest.mark.parametrize("intercepts", ["random", "pooled"])
def test_absent_row_equals_an_empty_one(intercepts, missing):
    frame = simulate("y ~ 0.4*L1(y) + 0.5*x", 20, units=15, between=1.0)
    frame = frame.assign(day=frame.t // 5, t=frame.t % 5)
    empty = np.random.default_rng(0).random(len(frame)) < 0.2
    options = {**PANEL, "day": "day", "intercepts": intercepts, "missing": missing}
    model = dsem.Model("y ~ L1(y) + x")
    absent, blank = (
        model.fit(frame[~empty], **options),
        model.fit(frame.assign(**frame[["y", "x"]].mask(pd.Series(empty), axis=0)), **options),
    )
    assert (absent.loglik, absent.nobs) == pytest.approx((blank.loglik, blank.nobs), abs=1e-6)
    assert absent.params.to_numpy() == pytest.approx(blank.params.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("cell", [(0, "a"), (1, "b"), (100, "a"), (100, "x"), (399, "b")])
def test_one_missing_cell_changes_little_and_keeps_the_start(cell):
    frame, model = simulate(CASES["loop"][0], 400), dsem.Model(CASES["loop"][1])
    whole = model.fit(frame)
    frame.loc[cell] = np.nan
    holed = model.fit(frame)
    assert holed.initial == whole.initial == "conditional"
    assert ((holed.params - whole.params).abs() < 0.3 * whole.std_errors).all()


def test_drop_is_least_squares_on_complete_windows():
    frame = with_holes(simulate("y ~ 0.5*L2(y) + 0.5*L1(x)", 200), 0.1)
    table = pd.DataFrame({"y": frame.y, "a": frame.y.shift(2), "b": frame.x.shift(), "one": 1.0}).dropna()
    result = dsem.Model("y ~ L2(y) + L1(x)").fit(frame, missing="drop")
    assert result.nobs == len(table)
    slopes = np.linalg.lstsq(table.iloc[:, 1:], table.y, rcond=None)[0]
    assert result.params[["y ~ L2(y)", "y ~ L1(x)", "y ~ 1"]].to_numpy() == pytest.approx(slopes)


def test_gaps_in_trends_and_seasons_are_filled_exactly():
    frame = simulate("y ~ 0.5*L1(y)", 200).assign(trend=np.arange(200.0) ** 2, winter=np.arange(200) % 12 == 0)
    gaps, model = [10, 11, 12, 13, 90], dsem.Model("y ~ L1(y) + trend + winter")
    known = model.fit(frame.assign(y=frame.y.drop(gaps)))
    assert model.fit(frame.drop(gaps)).loglik == pytest.approx(known.loglik, abs=1e-6)


def assert_recovers(result, truth):
    for name, value in truth.items():
        assert result.params[name] == pytest.approx(value, abs=3 * result.std_errors[name]), name


def test_missing_cells_of_a_persistent_source_bias_nothing():
    frame = with_holes(simulate("y ~ 0.5*L1(y) + 0.8*x + -0.4*L1(x)", 8000, persistence=0.9), 0.3)
    result = dsem.Model("y ~ L1(y) + x + L1(x)").fit(frame)
    assert_recovers(result, {"y ~ L1(y)": 0.5, "y ~ x": 0.8, "y ~ L1(x)": -0.4, "y ~~ y": 1.0})


@pytest.mark.parametrize("options", [{}, {"initial": "conditional"}, {"missing": "drop"}])
def test_short_panel_with_means_that_follow_the_source(options):
    frame = simulate("y ~ 0.5*L1(y) + 0.5*x", 8, units=1500, between=1.0, persistence=0.5)
    level = np.random.default_rng(1).standard_normal(1500)[frame.id]
    frame = with_holes(frame.assign(x=frame.x + level, y=frame.y + 3 * level), 0.1, columns=["y"])
    result = dsem.Model("y ~ L1(y) + x").fit(frame, **PANEL, **options)
    assert_recovers(result, {"y ~ L1(y)": 0.5, "y ~ x": 0.5})
    assert result.between_covariance.iloc[0, 0] == pytest.approx(10.0, rel=0.25)


def test_missing_cells_of_a_source_that_responds_to_the_outcome_bias_nothing():
    frame = with_holes(simulate("y ~ 0.5*L1(y) + 0.5*x\nx ~ 0.3*L1(x) + 0.4*L1(y)", 30000), 0.3)
    assert_recovers(dsem.Model("y ~ L1(y) + x").fit(frame), {"y ~ L1(y)": 0.5, "y ~ x": 0.5, "y ~~ y": 1.0})


@pytest.mark.parametrize(("initial", "holes"), [(None, 0), ("conditional", 0), (None, 0.2)])
def test_four_waves_with_a_persistent_source(initial, holes):
    frame = simulate("y ~ 0.5*L1(y) + 0.5*x", 4, units=6000, between=1.0, persistence=0.6, burn=30)
    level = np.random.default_rng(1).standard_normal(6000)[frame.id]
    frame = with_holes(frame.assign(x=frame.x + level, y=frame.y + 3 * level), holes)
    result = dsem.Model("y ~ L1(y) + x").fit(frame, **PANEL, initial=initial)
    assert_recovers(result, {"y ~ L1(y)": 0.5, "y ~ x": 0.5})


def test_year_long_lag_with_a_gap():
    frame = simulate("y ~ 0.4*L1(y) + 0.3*L365(y)", 2000).drop([100, *range(900, 910)])
    result = dsem.Model("y ~ L1(y) + L365(y)").fit(frame)
    assert result.nobs == 2000 - 365
    assert_recovers(result, {"y ~ L1(y)": 0.4, "y ~ L365(y)": 0.3})


def test_first_loading_is_reported_positive():
    frame = simulate("f =~ -1*a + 0.8*b + 0.7*c\nf ~ 0.6*L1(f) + 0.5*x", 400)
    result = dsem.Model("f =~ start(-1)*a + NA*a + b + c\nf ~ L1(f) + x\nf ~~ 1*f").fit(frame)
    assert_recovers(result, {"a ~ f": 1.0, "b ~ f": -0.8, "f ~ x": -0.5, "f ~ L1(f)": 0.6})


def test_of_two_equally_likely_loops_the_one_that_settles_is_reported():
    text = "a ~ {}c\nb ~ {}a\nc ~ {}b"
    result = dsem.Model(text.format("", "", "")).fit(simulate(text.format("0.5*", "0.6*", "-0.7*"), 2000))
    assert_recovers(result, {"a ~ c": 0.5, "b ~ a": 0.6, "c ~ b": -0.7})
