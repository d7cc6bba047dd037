"""Every form of a panel's likelihood against a dense reference, and its derivatives against differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from panel_reference import dense_loglik

from semopy_dsem.data import series_for
from semopy_dsem.estimation.linear_algebra import masked_inverse
from semopy_dsem.estimation.multilevel import BetweenLevel, PanelData, PanelProblem, PanelStarts, cut, groups_of
from semopy_dsem.estimation.multilevel.banded import BandedLikelihood
from semopy_dsem.estimation.multilevel.fiml import PatternLikelihood
from semopy_dsem.estimation.multilevel.smoothing import PanelSmoother
from semopy_dsem.options import FitOptions
from semopy_dsem.syntax import read_model

FACTOR = "f =~ a + b + c; f ~ L1(f) + x"
LEVELS = "level: 1\n y ~ L1(y) + x\n a ~ y\nlevel: 2\n y ~ arm + a\n score ~ y"
# The text, then units, days, waves and options.
CASES = {
    "unrestricted source": ("y ~ L1(y) + x + arm + clock", 48, 1, 3, {}),
    "no feedback": ("y ~ L1(y) + x + score", 44, 1, 4, {"feedback": False}),
    "long, two lags": ("y ~ L1:2(y) + x + score + L1(clock)", 14, 1, 14, {}),
    "diary": ("y ~ L1(y) + x + arm", 8, 3, 4, {}),
    "stationary": ("y ~ L1(y) + x + arm", 4, 2, 4, {"initial": "stationary"}),
    "stationary factor": (FACTOR, 3, 1, 5, {"initial": "stationary"}),
    "factor diary": (FACTOR, 8, 2, 3, {}),
    "factor panel": (FACTOR, 10, 1, 7, {}),
    "no measurement error": ("f =~ a; a ~~ 0*a; f ~ L1(f)", 8, 1, 6, {}),
    "static": ("y ~ x + score", 10, 1, 4, {}),
    "loop by wave": ("y ~ x + L1(y); x ~ y + L1(x)", 12, 1, 4, {"initial": "free", "by_wave": ("paths", "intercepts")}),
    "variances by wave": ("y ~ L1(y + x); x ~ L1(x)", 12, 1, 4, {"by_wave": ("variances",)}),
    "two levels": (LEVELS, 12, 2, 4, {}),
    "two levels, one day": (LEVELS, 14, 1, 3, {}),
    "groups": ("y ~ L1(y) + x", 16, 1, 4, {"group": "g"}),
    "pooled groups": ("y ~ L1(y) + x", 16, 1, 4, {"group": "g", "intercepts": "pooled"}),
    "random walk": ("y ~ 1*L1(y) + a; a ~ L1(a) + x", 12, 1, 5, {}),
    "nonlinear tie": ("y ~ p*L1(y) + q*a; a ~ L1(a); q == p^2", 10, 1, 14, {}),
}


def noise(units, days, waves, random):
    keys = pd.MultiIndex.from_product([range(units), range(days), range(waves)], names=["id", "day", "t"])
    frame = keys.to_frame(index=False)
    for name in "xyabc":
        frame[name] = 3 + random.normal(size=len(frame)) + random.normal(size=units)[frame.id]
        frame.loc[(random.random(len(frame)) < 0.15) & (frame.index % 5 > 0), name] = np.nan
    score = np.where(np.arange(units) % 5, random.normal(size=units), np.nan)
    return frame.assign(
        arm=random.normal(size=units)[frame.id], score=score[frame.id], clock=frame.t**1.5, g=frame.id % 2
    )


@pytest.fixture(params=CASES, scope="module")
def case(request):
    text, units, days, waves, keywords = CASES[request.param]
    random = np.random.default_rng(0)
    frame, options = noise(units, days, waves, random), FitOptions("t", "id", "day", **keywords)
    written = read_model(text, groups=("0", "1") if "group" in keywords else ())
    problem = PanelProblem(PanelData(written, series_for(written, frame, options), options))
    start = next(next(iter(PanelStarts(problem))))
    return problem, start + 0.02 * random.normal(size=len(start)), frame


def likelihoods(problem):
    yield PatternLikelihood(problem.cells, cut(problem.panel))
    yield PatternLikelihood(problem.cells, cut(problem.panel, always=True))
    if problem.panel.lagged:
        yield BandedLikelihood(problem.cells)


def filtered_logliks(problem, internal):
    """Of each unit, from the Kalman filter's predictions."""
    panel, cells = problem.panel, problem.cells(internal)
    mean, covariance = PanelSmoother(problem, internal, cells).predicted
    seen = ~np.isnan(panel.values)
    precision, log_determinants = masked_inverse(covariance, seen)
    errors = np.where(seen, panel.values - mean, 0.0)
    squares = np.einsum("ri,rij,rj->r", errors, precision, errors)
    rows = np.bincount(panel.study.unit, log_determinants + squares + seen.sum(axis=1) * np.log(2 * np.pi))
    return BetweenLevel(groups_of(problem.cells), cells, np.zeros(0, int)).logliks - rows / 2


def test_value_is_the_density_of_the_explicit_table(case):
    problem, internal, frame = case
    expected = dense_loglik(problem.table, problem.theta(internal), frame, stationary=problem.start == "stationary")
    values = [likelihood.at(internal).value for likelihood in likelihoods(problem)]
    values.append(filtered_logliks(problem, internal).sum())
    assert np.array(values) + problem.loglik_constant == pytest.approx(expected, abs=1e-5)


def test_score_and_information_are_its_derivatives(case):
    problem, internal, _ = case
    direction = 1e-5 * np.random.default_rng(1).normal(size=len(internal))
    for likelihood in likelihoods(problem):
        behind, here, ahead = (likelihood.at(internal + step * direction) for step in (-1, 0, 1))
        assert here.score @ direction == pytest.approx((ahead.value - behind.value) / 2, abs=3e-8)
        if likelihood.has_analytic_information:
            assert here.observed_information() @ direction == pytest.approx((behind.score - ahead.score) / 2, abs=1e-6)


def test_scores_of_units_are_the_derivatives_of_the_filters_likelihoods(case):
    problem, internal, _ = case
    direction = 1e-5 * np.random.default_rng(1).normal(size=len(internal))
    changes = (filtered_logliks(problem, internal + direction) - filtered_logliks(problem, internal - direction)) / 2
    for likelihood in likelihoods(problem):
        assert likelihood.at(internal).scores() @ direction == pytest.approx(changes, abs=2e-7)


def test_the_table_and_the_optimisers_parameters_convert_both_ways(case):
    problem, internal, _ = case
    theta, step = problem.theta(internal), 1e-6 * np.random.default_rng(2).normal(size=len(internal))
    assert problem.theta(problem.internal(theta)) == pytest.approx(theta, abs=1e-7)
    change = (problem.theta(internal + step) - problem.theta(internal - step)) / 2
    assert problem.theta_jacobian(internal) @ step == pytest.approx(change, abs=1e-10)


@pytest.mark.parametrize(
    "text", ["y ~ x + arm", "level: 1\n y ~ x\n a ~ y\nlevel: 2\n y ~ arm + a\n score ~ y", LEVELS]
)
def test_expected_information_with_unit_means_is_that_of_the_wide_form(text):
    random, options = np.random.default_rng(3), FitOptions("t", "id", by_wave=("variances",))
    written = read_model(text)
    problem = PanelProblem(PanelData(written, series_for(written, noise(20, 1, 3, random), options), options))
    internal = next(next(iter(PanelStarts(problem)))) + 0.02 * random.normal(size=len(problem.free))
    whole = cut(problem.panel)
    wide, nested = (PatternLikelihood(problem.cells, replace(whole, is_wide=one)).at(internal) for one in (True, False))
    assert nested.expected_information() == pytest.approx(wide.expected_information(), abs=1e-7)


def test_a_covariance_that_only_rounding_keeps_regular_has_no_density():
    covariance = np.array([[1.0, 1.0], [1.0, 1.0 + 4e-16]])
    assert masked_inverse(covariance, np.array([[True, False]]))[0][0, 0, 0] == 1
    with pytest.raises(np.linalg.LinAlgError):
        masked_inverse(covariance, np.array([[True, True]]))
