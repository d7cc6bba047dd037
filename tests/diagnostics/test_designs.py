"""Tests and comparisons of fits with random intercepts, levels, groups, waves and random slopes."""

import math

import numpy as np
import pytest
from judging_data import TRUE, VAR1, diary, panel, series
from lavaan_cases import fitted, frame_of

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning", "error::RuntimeWarning")
PANEL = {"unit": "id", "time": "t"}


def fit(text, frame, **options):
    return dsem.Model(text).fit(frame, **PANEL | options)


def wide_loglik(frame, names):
    table = frame.pivot(index="id", columns="t", values=names)
    return -len(table) / 2 * (np.linalg.slogdet(2 * np.pi * table.cov(ddof=0))[1] + table.shape[1])


@pytest.mark.parametrize("options", [{}, {"initial": "stationary"}, {"initial": "free"}])
def test_a_short_panel_is_tested_against_its_wave_by_wave_moments(options):
    frame = panel(300, 4)
    result = fit(VAR1, frame, **options)
    statistics = result.fit_statistics()
    assert statistics.chi2 == pytest.approx(2 * (wide_loglik(frame, list("abc")) - result.loglik))
    assert statistics.df == 12 * 15 // 2 - statistics.parameters
    assert statistics.pvalue > 0.01
    assert 0 < statistics.srmr < 0.06
    assert statistics.bic == pytest.approx(result.bic)
    drifting = fit(VAR1, frame.assign(a=frame.a * (1 + 0.3 * frame.t**0.5) + 0.5 * (frame.t == 2)), **options)
    assert drifting.fit_statistics().pvalue < 1e-4


def test_a_pooled_panel_is_tested_given_its_first_wave():
    frame = panel(300, 4)
    result = fit(VAR1, frame, intercepts="pooled")
    saturated = wide_loglik(frame, list("abc")) - wide_loglik(frame[frame.t == 0], list("abc"))
    statistics = result.fit_statistics()
    assert (statistics.chi2, statistics.df) == pytest.approx((2 * (saturated - result.loglik), 90 - 9 - 18))
    assert statistics.pvalue < 0.01


def test_traits_and_shared_sources_are_conditioned_on():
    frame = panel(400, 4).assign(arm=lambda f: f.id % 2, age=lambda f: np.sqrt(f.t))
    frame["a"] += frame.arm
    result = fit(TRUE + "\na ~ x + arm + age", frame)
    statistics = result.fit_statistics()
    assert statistics.df == 16 * 19 // 2 + 16 - result._fit.joint_parameters
    assert statistics.srmr < 0.06


def test_a_break_in_one_series_is_tested_in_each_period():
    frame = series(400).assign(period=np.repeat(["early", "late"], 200))
    whole, split, free = (
        dsem.Model(text).fit(frame, group=group) for text, group in ((TRUE, None), (TRUE, "period"), (VAR1, "period"))
    )
    statistics = split.fit_statistics()
    assert (statistics.chi2, statistics.df) == pytest.approx((2 * (free.loglik - split.loglik), 6))
    assert statistics.srmr < 0.06
    table = dsem.compare(whole, split)
    assert (table.chi2.iloc[1], table.df.iloc[1]) == pytest.approx((2 * (split.loglik - whole.loglik), 15))


@pytest.mark.parametrize(("length", "text"), [(5, "a ~ L1(a) + x"), (25, "a ~ L1(a) + x"), (5, "a ~ x")])
def test_panels_with_other_sources_are_put_on_common_columns(length, text):
    frame = panel(100, length)
    large = fit(text, frame)
    table = dsem.compare(fit(text.replace("x", "1"), frame), large)
    assert table.refitted.all()
    assert table.df.iloc[1] == 1
    assert table.chi2.iloc[1] == pytest.approx(
        2 * (large.loglik - fit(text.replace("x", "0*x"), frame).loglik), abs=1e-4
    )


@pytest.mark.parametrize("text", ["a ~ L1(a)", "a ~ L1(a) + x", "a ~ x"])
def test_random_intercepts_are_tested_against_pooling(text):
    frame = panel(60, 25)
    table = dsem.compare(fit(text, frame, intercepts="pooled"), fit(text, frame))
    assert table.pvalue.iloc[1] < 1e-4
    assert "boundary" in table.note.iloc[1]


def test_a_predictor_at_level_2_is_tested_on_one_degree_of_freedom():
    frame = frame_of("levels", "regression")
    text = "level: 1\ny ~ prompt\nlevel: 2\ny ~~ y"
    small, large = (dsem.Model(one).fit(frame, unit="id", se="observed") for one in (text, text + "\ny ~ trait"))
    table = dsem.compare(small, large)
    assert (table.chi2.iloc[1], table.df.iloc[1]) == pytest.approx((2 * (large.loglik - small.loglik), 1))


def test_a_ratio_is_no_more_confident_than_the_clustered_errors():
    frame = diary(60, 40, slope_sd=0.5)
    small, large = (fit(text, frame) for text in ("y ~ L1(y) + 0*x", "y ~ L1(y) + x"))
    row = dsem.compare(small, large).iloc[1]
    naive = fit("y ~ L1(y) + x", frame, se="observed")
    assert row.scale == pytest.approx((large.std_errors["y ~ x"] / naive.std_errors["y ~ x"]) ** 2, rel=1e-3)
    assert row.scale > 4
    table = large.inspect().query("rval == 'x'")
    assert row.pvalue == pytest.approx(table["p-value"].item(), rel=0.05)
    assert large.wald_test("y ~ x").pvalue == pytest.approx(table["p-value"].item())


def test_a_random_slope_is_tested_on_the_boundary():
    frame = diary(40, 30, slope_sd=0.3)
    common, random = (fit(text, frame) for text in ("y ~ L1(y) + x", "y ~ L1(y) + rv()*x"))
    row = dsem.compare(common, random).iloc[1]
    assert (row.chi2, row.df) == pytest.approx((2 * (random.loglik - common.loglik), 1))
    assert row.pvalue < 0.01
    assert "boundary" in row.note
    assert math.isnan(random.fit_statistics().chi2)
    assert random.test_whiteness().pvalue > 0.01
    assert random.granger_test("y", "y").pvalue < 1e-6
    assert 0 < random.r_squared()["y"] < 1
    assert (random.modification_indices(2).mi >= 0).all()


def test_wald_tests_name_groups_waves_and_levels():
    groups = fitted("static", "moderated")
    first, second = (f"x4 ~ x1 [group {school}]" for school in ("Pasteur", "Grant-White"))
    p, e = groups.params, groups.std_errors
    equal = (p[first] - p[second]) ** 2 / (e[first] ** 2 + e[second] ** 2)
    assert groups.wald_test(f"{first} == {second}").statistic == pytest.approx(equal)
    assert groups.wald_test(f"`{first}` - `{second}` == 0").statistic == pytest.approx(equal)
    both = groups.wald_test("x4 ~ x1")
    assert (both.statistic, both.df) == pytest.approx(((p[first] / e[first]) ** 2 + (p[second] / e[second]) ** 2, 2))
    assert groups.wald_test("x4 ~ x1 == x4 ~ x2").df == 2
    levels = fitted("levels", "mediation")
    for restriction, row in (("m ~ x", "m ~ x"), ("m ~ x [between]",) * 2, ("y ~ trait", "y ~ trait [between]")):
        z = levels.params[row] / levels.std_errors[row]
        assert levels.wald_test(restriction).statistic == pytest.approx(z**2)
    with pytest.raises(dsem.OptionError, match=r"has no `x4 ~ x1 \[wave 2\]`"):
        groups.wald_test("x4 ~ x1 [wave 2]")


def test_a_granger_test_covers_every_group_and_wave():
    result = fitted("waves", "two_groups")
    test, expected = result.granger_test("x", "y"), result.wald_test("y ~ L1(x)")
    assert (test.statistic, test.df) == pytest.approx((expected.statistic, 6))
    one = result.granger_test("x", "y", group="b", wave=3)
    assert one.statistic == pytest.approx(result.wald_test("y ~ L1(x) [group b] [wave 3]").statistic)
    assert list(result.granger_table().df) == [6, 6]


def test_modification_indices_reach_level_2():
    frame = frame_of("levels", "outcome")
    text = "level: 1\ny ~ m\nlevel: 2\ny ~ 0*m + trait\nm ~ trait\ny ~~ 0*m"
    result = dsem.Model(text).fit(frame, unit="id")
    best = result.modification_indices(1).iloc[0]
    assert best.level == 2
    gain = 2 * (dsem.Model(best.description).fit(frame, unit="id").loglik - result.loglik)
    assert best.mi == pytest.approx(gain, rel=0.25)


def test_lag_orders_with_groups_levels_and_random_slopes():
    frame = diary(40, 30, slope_sd=0.3).assign(arm=lambda f: f.id % 2)
    for text, options in [
        ("y ~ L1(y) + x", {"group": "arm"}),
        ("level: 1\ny ~ L1(y)\nlevel: 2\ny ~ arm", {}),
        ("y ~ rv()*L1(y)", {}),
    ]:
        orders = dsem.select_lags(text, frame, 2, **PANEL, **options)
        assert orders.bic == 1
        assert orders.table.loglik.is_monotonic_increasing


def test_groups_from_different_columns_are_not_nested():
    frame = series().assign(odd=lambda f: f.index % 2, late=lambda f: f.index // 150)
    model = dsem.Model("a ~ x")
    table = dsem.compare(model.fit(frame, group="odd", group_equal="regressions"), model.fit(frame, group="late"))
    assert list(table.against) == ["", ""]
