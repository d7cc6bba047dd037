"""Predictions, smoothed cells and final states against a dense normal law, and the fits that start from a fit."""

from dataclasses import replace

import numpy as np
import pytest
from dense_reference import Unit
from simulated import simulate, with_holes

from semopy_dsem.data import series_for
from semopy_dsem.estimation import fit_at, fit_series
from semopy_dsem.identifiability import check
from semopy_dsem.options import FitOptions
from semopy_dsem.syntax import read_model

FACTOR = ("f =~ 1*a + 0.8*b + 0.7*c\nf ~ 0.4*L1(f) + 0.2*L2(f)", "f =~ a + b + c\nf ~ L1:2(f)")
PAIR = ("a ~ 0.4*L1(a) + 0.3*L2(b)\nb ~ 0.5*a + 0.2*L1(b)", "a ~ L1(a) + L2(b)\nb ~ a + L1(b)")
STATIC = ("f =~ 1*a + 0.8*b + 0.7*c\nf ~ 0.5*x", "f =~ a + b + c\nf ~ x")
LOOP = ("a ~ 0.4*b + 0.5*L1(a)\nb ~ -0.5*a + 0.6*x", "a ~ b + L1(a)\nb ~ a + x")


def fit(text, frame, **options):
    specification, options = read_model(text), FitOptions(**options)
    return fit_series(check(specification), series_for(specification, frame, options), options)


@pytest.mark.parametrize(("texts", "units"), [(FACTOR, None), (PAIR, None), (STATIC, None), (FACTOR, 30), (PAIR, 30)])
def test_smoother_and_filter_are_conditional_normal_laws(texts, units):
    frame = simulate(texts[0], 6 if units else 60, units=units)
    holed = with_holes(frame, 0.2, columns=[name for name in "abc" if name in frame])
    frame = frame.iloc[:2].combine_first(holed)[frame.columns]
    frame.loc[5 if units else 59, "b"] = np.nan
    fitted = fit(
        texts[1],
        frame,
        **({"unit": "id", "time": "t", "intercepts": "pooled", "initial": "stationary"} if units else {}),
    )
    specification, length = fitted.specification, fitted.series.segment_bounds[1]
    dense = Unit(specification, fitted.theta, [fitted.series.values[:length]], fitted.initial)
    mean, covariance = dense.given()
    assert fitted.smoothed()[0][:length].ravel() == pytest.approx(mean, abs=1e-5)
    assert fitted.smoothed()[1][:length].ravel() ** 2 == pytest.approx(covariance.diagonal(), abs=1e-5)

    modelled = [specification.position[name] for name in specification.modelled]
    for row in (2, length - 1):
        expected = dense.given(row)[0].reshape(dense.shape)[row, modelled]
        assert fitted.predictions()[row, modelled] == pytest.approx(expected, abs=1e-5)

    final, size = fitted.final_state(fitted.series.last_segments), dense.shape[1]
    read = sorted({(back, specification.position[row.right]) for row in specification.paths for back in range(row.lag)})
    entries, cells = [back * size + j for back, j in read], [(length - 1 - back) * size + j for back, j in read]
    assert final.mean[0, entries] == pytest.approx(mean[cells], abs=1e-5)
    assert final.covariance[0][np.ix_(entries, entries)] == pytest.approx(covariance[np.ix_(cells, cells)], abs=1e-5)


@pytest.mark.parametrize(("texts", "holes"), [(PAIR, 0), (LOOP, 0), (FACTOR, 0), (PAIR, 0.1)])
def test_many_refits_are_single_fits(texts, holes):
    frames = [with_holes(simulate(texts[0], 300, seed), holes) + 10 * seed for seed in range(3)]
    fitted = fit(texts[1], frames[0])
    draws = np.array([frame[list(fitted.series.columns)] for frame in frames])
    for values, theta in zip(draws, fitted.refit_many(draws), strict=True):
        single = fit_series(fitted.verdicts, replace(fitted.series, values=values), fitted.options)
        assert theta == pytest.approx(single.theta, abs=1e-4)


def test_smaller_model_on_the_same_rows():
    frame = simulate(PAIR[0], 100)
    smaller = fit(PAIR[1], frame).refit(read_model("a ~ L1(a)"))
    assert (smaller.loglik, smaller.nobs) == pytest.approx((fit("a ~ L1(a)", frame[1:]).loglik, 98))


@pytest.mark.parametrize("holes", [0, 0.1])
def test_estimates_applied_to_new_data_give_its_density(holes):
    fitted, new = fit(FACTOR[1], simulate(FACTOR[0], 100)), with_holes(simulate(FACTOR[0], 30, seed=1) + 1, holes)
    series = series_for(fitted.written, new, fitted.options)
    applied = fitted.apply(series)
    assert applied.loglik == pytest.approx(Unit(fitted.written, fitted.theta, [series.values], "stationary").loglik())
    assert applied.nobs == 30 and applied.covariance is fitted.covariance


@pytest.mark.parametrize("texts", [LOOP, FACTOR])
def test_information_at_the_estimates_is_the_expected_one(texts):
    fitted = fit(texts[1], simulate(texts[0], 100), se="expected")
    there = fit_at(fitted.verdicts, fitted.series, fitted.options, fitted.named(fitted.theta))
    assert there.covariance == pytest.approx(fitted.covariance, abs=1e-7)
