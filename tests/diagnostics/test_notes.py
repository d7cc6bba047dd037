"""The summary's notes find faults, and keep quiet about sound fits."""

import numpy as np
import pytest
from judging_data import TRUE, diary, panel, series, with_holes
from scipy.signal import lfilter
from semopy.examples import holzinger39

import semopy_dsem as dsem
from semopy_dsem.diagnostics import fit_notes

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning", "error::RuntimeWarning")
PANEL = {"unit": "id", "time": "t"}


def notes(text, frame, **options):
    return fit_notes(dsem.Model(text).fit(frame, **options)._fit)


@pytest.mark.parametrize(
    ("text", "make", "options"),
    [
        (TRUE, lambda seed: series(40, seed), {}),
        (TRUE, lambda seed: with_holes(series(200, seed), "abc", 0.1, seed), {"missing": "drop"}),
        ("x ~ z", lambda seed: series(100, seed), {}),
        ("y ~ L1(y) + x", lambda seed: diary(30, 25, seed, volatility_sd=0.3), PANEL),
    ],
)
def test_a_sound_fit_has_none(text, make, options):
    assert [note for seed in range(5) for note in notes(text, make(seed), **options)] == []


def test_cases_sorted_by_school_are_not_called_autocorrelated():
    assert notes(holzinger39.get_model(), holzinger39.get_data()) == ()


def test_autocorrelation_is_noted_with_what_to_try():
    frame = series().assign(t=range(300))
    (static,) = notes("a ~ x", frame, time="t")
    assert "se='hac'" in static
    assert "`a ~ L1(a)`" in static
    assert notes("a ~ x", frame)[0].startswith("If the rows are in time order")
    assert notes("a ~ x", frame, time="t", se="hac") == ()
    seasonal = frame.assign(y=lfilter([1], [1, 0, 0, 0, -0.6], frame.x))
    assert "`y ~ L4(y)` or a season()" in notes("y ~ L1(y)", seasonal)[0]
    assert "autocorrelated" in str(dsem.Model("y ~ L1(y)").fit(seasonal).summary())
    assert "intercepts='random'" in notes("a ~ L1(a)", panel(200, 20), intercepts="pooled", **PANEL)[0]


def test_rows_that_dominate_are_named():
    frame = series(200).assign(dummy=lambda f: 1.0 * (f.index == 7))
    frame.loc[[120, 121], "x"] = -12, 11
    (residuals,) = notes("x ~ z + dummy", frame)
    assert residuals.startswith("2 rows dominate")
    assert "row 120 and row 121" in residuals
    frame.loc[120, "x"] = 25
    assert "variation in 'x'" in notes("a ~ L1(a) + L1(b) + x", frame, allow_extremes=True)[0]


def test_differing_slopes_are_found_and_their_text_is_given():
    frame = diary(60, 30, slope_sd=0.25)
    result = dsem.Model("y ~ L1(y) + x").fit(frame, **PANEL)
    test = result.test_slopes()
    assert test.pvalue < 1e-4
    assert test.by_variable.pvalue["y ~ L1(y)"] > 0.01
    assert test.note.endswith("y ~ L1(y) + rv()*x")
    assert "rv()*x" in str(result.summary())


def test_variances_that_differ_are_taken_neither_for_slopes_nor_for_autocorrelation():
    results = [dsem.Model("y ~ L1(y) + x").fit(diary(30, 25, seed, volatility_sd=0.6), **PANEL) for seed in range(10)]
    for test in (dsem.Result.test_slopes, dsem.Result.test_whiteness):
        assert 0.3 < np.mean([test(result).pvalue for result in results]) < 0.8
    assert "random intercepts" in dsem.Model(TRUE).fit(series()).test_slopes().note
