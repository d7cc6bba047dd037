import numpy as np
import pytest
import statsmodels.api as sm
from judging_data import TRUE, VAR1, factor_series, panel, series, with_holes
from lavaan_cases import lavaan_cases, row_name
from semopy.examples import holzinger39

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning", "error::RuntimeWarning")
PANEL = {"unit": "id", "time": "t"}


def by_name(table):
    return table.set_axis(table.lval + " " + table.op + " " + table.rval)


def test_lavaans_indices_for_holzinger_and_swineford():
    table = by_name(dsem.Model(holzinger39.get_model()).fit(holzinger39.get_data()).modification_indices(4))
    expected = lavaan_cases("static")["factors"]["indices"]
    assert list(table.index) == [row_name(*row[:3]) for row in expected]
    np.testing.assert_allclose(table[["mi", "epc"]], [row[3:] for row in expected], atol=1e-3)


def test_a_regressions_index_is_the_lagrange_multiplier_statistic():
    frame = series() * [1e3, 1e-3, 1, 1, 1]
    table = by_name(dsem.Model("a ~ L1(a) + 0*b").fit(frame).modification_indices(max_lag=2))
    assert set(table.index) == {"a ~ b", "a ~ L1(b)", "a ~ L2(b)", "a ~ L2(a)"}
    columns = sm.add_constant(frame.a.shift().to_frame())[2:]
    small = sm.OLS(frame.a[2:], columns).fit()
    for name, added in (("a ~ b", frame.b), ("a ~ L2(a)", frame.a.shift(2))):
        large = sm.OLS(frame.a[2:], columns.assign(added=added)).fit()
        expected = 298 * (1 - large.ssr / small.ssr), large.params.added
        assert (table.mi[name], table.epc[name]) == pytest.approx(expected)


def test_nothing_is_offered_that_loses_identifiability():
    assert dsem.Model(VAR1).fit(series()).modification_indices().empty
    assert dsem.Model("f =~ a + b + c").fit(factor_series()).modification_indices().empty
    table = by_name(dsem.Model("a ~ L1(a)\nb ~ a + L1(a) + L1(b)").fit(series()).modification_indices(None))
    assert set(table.index) == {"a ~ b", "a ~ L1(b)"}  # a ~~ b would have no instrument


@pytest.mark.parametrize(
    ("text", "frame", "options"),
    [
        (TRUE, series(1000), {}),
        (TRUE, with_holes(series(600), "abc"), {}),
        (TRUE, with_holes(series(1000), "abc"), {"missing": "drop"}),
        (TRUE + "\na ~ x", with_holes(series(600), "x"), {}),
        (TRUE + "\na ~ x", panel(400), PANEL),
        (TRUE, panel(400, 8), PANEL | {"initial": "stationary"}),
        ("f =~ a + b + c + d\nf ~ L1(f)", factor_series(600), {}),
        ("f =~ NA*a + b + c + d", factor_series(600), {"allow_unidentified": True}),
        (TRUE + "\ns ~ 1*a + 1*b + 0*1\ns ~~ 0*s", series(1000).assign(s=lambda f: f.a + f.b), {}),
    ],
)
def test_an_index_predicts_the_gain_of_its_description(text, frame, options):
    result = dsem.Model(text).fit(frame, **options)
    table = result.modification_indices(4)
    assert len(table) > 2
    for row in table.itertuples():
        larger = dsem.Model(row.description).fit(frame, **options)
        assert larger.nobs == result.nobs
        assert larger.fit_statistics(0).parameters == result.fit_statistics(0).parameters + 1
        assert row.mi == pytest.approx(2 * (larger.loglik - result.loglik), rel=0.2, abs=0.1)


@pytest.mark.parametrize("initial", [None, "zero"])
def test_a_unit_root_is_left_alone(initial):
    result = dsem.Model("f =~ a + b + c\nf ~ 1*L1(f)\na ~ 0*1").fit(factor_series(), initial=initial)
    table = result.modification_indices(None)
    assert len(table)
    assert "f" not in set(table.lval)


def test_nothing_depends_on_an_arbitrary_point_of_an_unidentified_model():
    frame = factor_series().assign(x=series().x)
    scaled = by_name(dsem.Model("f =~ a + b + c + d\nf ~ 0*x").fit(frame).modification_indices(None))
    result = dsem.Model("f =~ NA*a + b + c + d\nf ~ 0*x").fit(frame, allow_unidentified=True)
    table = by_name(result.modification_indices(None))
    np.testing.assert_allclose(table.mi[scaled.index], scaled.mi, atol=1e-4)
    assert list(table.index[table.epc.isna()]) == ["f ~ x"]
    loop = dsem.Model("a ~ b\nb ~ a\nc ~ L1(c)").fit(frame, allow_unidentified=True)
    assert "a ~ c" not in by_name(loop.modification_indices(None)).index


def test_a_large_omission_comes_first_in_a_panel():
    frame = panel(200).assign(b=lambda f: f.a + 0.3 * f.b)
    table = dsem.Model("a ~ L1(a)\nb ~ L1(b)").fit(frame, **PANEL).modification_indices(3)
    assert set(by_name(table).index) == {"a ~ b", "b ~ a", "a ~~ b"}
    assert (table.mi > 300).all()


def test_a_factor_that_gains_a_cause_keeps_its_covariances():
    text = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nx7 ~ x8"
    table = by_name(dsem.Model(text).fit(holzinger39.get_data()).modification_indices(None))
    assert "textual ~~ visual" in table.description["visual ~ x8"]
