"""Simulated studies with levels, random effects, days, groups and waves have the moments that their values imply."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import semopy_dsem as dsem

RANDOM = """
level: 1
  y ~ rv("phi")*L1(y) + rv("beta")*x
  y ~~ rv("logv")*y
level: 2
  y ~ 3*1 + 0.5*trait; y ~~ 0.8*y
  phi ~ 0.4*1 + 0.1*trait; phi ~~ 0.01*phi
  beta ~ 0.3*1; beta ~~ 0.04*beta
  logv ~~ 0.25*logv
  outcome ~ 2*phi
"""


def simulate(text, steps, **options):
    return dsem.simulate(text, steps, **{"seed": 0, **options})


def slope(frame, outcome, cause):
    return frame[outcome].cov(frame[cause]) / frame[cause].var()


def test_level_two_has_its_own_equations():
    frame = simulate(RANDOM, 1, units=40_000, latent=True)
    assert set(frame) == {"y", "x", "phi", "beta", "logv", "trait", "outcome"}
    assert_allclose(frame[["y", "phi", "beta", "logv"]].mean(), [3, 0.4, 0.3, 0], atol=0.03)
    assert_allclose(frame[["phi", "beta", "logv"]].var(), [0.02, 0.04, 0.25], rtol=0.04)
    assert_allclose([slope(frame, "y", "trait"), slope(frame, "outcome", "phi")], [0.5, 2], atol=0.08)
    assert set(simulate(RANDOM, 3, units=2)) == {"y", "x", "trait", "outcome"}


def test_each_unit_follows_its_own_slopes_and_variance():
    for _, unit in simulate(RANDOM, 6000, units=4, latent=True).groupby("unit"):
        causes = np.column_stack([unit.y[:-1], unit.x[1:], np.ones(5999)])
        slopes, squares = np.linalg.lstsq(causes, unit.y[1:])[:2]
        assert_allclose([*slopes[:2], np.log(squares[0] / 5999)], unit[["phi", "beta", "logv"]].iloc[0], atol=0.06)


def test_each_day_starts_anew_from_the_stationary_law_of_its_unit():
    values = {"y ~ L1(y)": 0.6, "slope(y ~ L1(y)) ~~ slope(y ~ L1(y)) [between]": 0.02}
    frame = simulate("y ~ rv()*L1(y)", 2, units=5, days=8000, values=values, latent=True)
    assert frame.index.names == ["unit", "day", "time"]
    for _, unit in frame.groupby("unit"):
        days, phi = unit.y.unstack(), unit["slope(y ~ L1(y))"].iloc[0]
        assert_allclose(days.var(), 1 / (1 - phi**2), rtol=0.06)
        assert_allclose([days[0].corr(days[1]), days[0].corr(days[1].shift())], [phi, 0], atol=0.04)


def test_the_row_of_a_random_variance_takes_its_average():
    values = {"y ~~ y": 2.0, "v ~~ v [between]": 0.5}
    frame = simulate('y ~ 0*L1(y); y ~~ rv("v")*y', 5, units=20_000, values=values)
    assert_allclose(frame.y.var(), 2, rtol=0.04)


def test_a_random_slope_takes_its_numbers_in_any_spelling():
    text, options = 'y ~ rv("s")*x', {"units": 4000, "latent": True}
    frames = [
        simulate(text, 1, values={"s ~ 1 [between]": 0.3, "s ~~ s [between]": 0.1}, **options),
        simulate(text, 1, values={"s ~ 1": 0.3, "s ~~ s": 0.1}, **options),
        simulate(text, 1, values={"y ~ x": 0.3}, between={"s": 0.1}, **options),
    ]
    assert_allclose([frame.s.agg(["mean", "var"]) for frame in frames], [[0.3, 0.1]] * 3, atol=0.015)


def test_missed_prompts_and_dropout_leave_the_traits():
    frame = simulate(RANDOM, 4, units=5000, missing_rate=0.2, dropout=0.1)
    assert_allclose(frame.y.notna().groupby("time").mean(), 0.8 * 0.9 ** np.arange(4), atol=0.02)
    assert frame.y.isna().equals(frame.x.isna())
    assert frame[["trait", "outcome"]].notna().all(axis=None)


def test_groups_are_sets_of_units_or_periods():
    frame = simulate("y ~ c(0.2, 0.7)*L1(y)", 2, units=30_000, groups={"a": 10_000, "b": 20_000}, group="arm")
    for (label, part), rho, size in zip(frame.groupby("arm"), (0.2, 0.7), (10_000, 20_000), strict=True):
        waves = part.y.unstack()
        assert len(waves) == size, label
        assert_allclose([slope(waves, 1, 0), waves[0].var()], [rho, 1 / (1 - rho**2)], rtol=0.03, atol=0.03)
    values = {"y ~ x": 1.0, "y ~ x [group 2]": -2.0}
    series = simulate("y ~ 0.5*L1(y) + x; y ~~ 0*y", 6, groups=2, values=values)
    assert series.group.tolist() == list("111222")
    assert_allclose((series.y - 0.5 * series.y.shift())[1:], (series.x * [1, 1, 1, -2, -2, -2])[1:])


def test_waves_and_a_free_start_have_their_own_values():
    values = {"y ~ L1(y)": 0.2, "y ~ L1(y) [wave 3]": 0.8, "y ~~ y [wave 1]": 4.0, "y ~ 1 [wave 1]": 5.0}
    options = {"by_wave": ["paths"], "initial": "free", "values": values | {"y ~~ y [between]": 0.5}}
    waves = simulate("y ~ L1(y)", 3, units=60_000, **options).y.unstack()
    within = np.array([[4, 0.8, 0.64], [0.8, 1.16, 0.928], [0.64, 0.928, 1.7424]])
    assert_allclose(waves.cov(), within + 0.5, atol=0.06)
    assert_allclose(waves.mean(), [5, 1, 0.8], atol=0.03)


def test_a_source_may_differ_between_units_without_changing_the_outcome():
    frame = simulate("y ~ 1*x", 50, units=2000, between={"x": 4.0})
    assert_allclose(frame.groupby("unit").mean().var(), [0.04, 4.02], rtol=0.1)


def test_a_trait_can_be_given():
    arms = np.arange(2000) % 2
    frame = simulate(RANDOM, 2, units=2000, sources={"trait": arms}, latent=True)
    assert (frame.trait == arms.repeat(2)).all()
    assert_allclose(frame.groupby("trait").phi.mean(), [0.4, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (RANDOM, {"units": None}, "Pass units="),
        ("y ~ rv()*x", {}, r"number for .*slope\(y ~ x\)"),
        (RANDOM, {"values": {"y ~ L1(y)": 0.9}}, "cannot have the average"),
        (RANDOM, {"between": 1.0}, "the text fixes"),
        (RANDOM, {"sources": pd.DataFrame({"trait": range(4)})}, "constant within"),
        ("y ~ 1*x", {"missing_rate": 1}, "missing_rate=1"),
        ("y ~ 1*x", {"dropout": 0.1, "units": None}, "Pass units="),
        ("y ~ 1*x", {"days": 0}, "days=0"),
        ("y ~ 1*x", {"groups": 7}, "shared out"),
        ("y ~ 1*x", {"groups": "ab"}, "groups="),
        ("y ~ 1*x", {"groups": 2, "group": "x"}, "another name"),
        ("y ~ 1*x", {"group_equal": "regressions"}, "groups="),
        ("y ~ 1*x", {"by_wave": "slopes"}, "by_wave="),
    ],
)
def test_a_design_that_cannot_be_drawn_is_refused(text, options, message):
    with pytest.raises(dsem.DsemError, match=message):
        simulate(text, **{"steps": 4, "units": 6, **options})
