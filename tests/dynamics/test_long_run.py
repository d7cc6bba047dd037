import numpy as np
import pandas as pd
import pytest
from dynamics_zoo import fit, fitted
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import semopy_dsem as dsem


def persistent(rho, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=300)
    frame = pd.DataFrame({"x": x, "y": lfilter([1], [1, -rho], 0.5 * x + random.normal(size=300))})
    return fit("y ~ L1(y) + x", frame[200:])


@pytest.mark.parametrize(("rho", "seed", "is_bounded"), [(0.5, 0, True), (0.8, 2, True), (0.9, 1, False)])
def test_the_default_limits_are_where_a_wald_test_starts_to_reject(rho, seed, is_bounded):
    result = persistent(rho, seed)
    row = result.long_run_effects(cause="x", effect="y").table.iloc[0]
    assert row.lower < row.estimate < row.upper
    assert np.isfinite(row.upper) == is_bounded
    names = ["y ~ x", "y ~ L1(y)"]
    covariance, estimates = result.cov_params().loc[names, names].to_numpy(), result.params[names].to_numpy()
    bias = covariance @ [0, -1 / (1 - estimates[1])]
    for limit, values in [(row.lower, estimates), (row.upper, estimates - bias)][: 1 + is_bounded]:
        weights = np.array([1, limit])
        assert_allclose((weights @ values - limit) ** 2 / (weights @ covariance @ weights), 3.841459, rtol=1e-6)


def test_in_a_loop_the_denominator_is_the_determinant_of_its_feedback():
    result = fitted("loop")
    names = ["a ~ x", "b ~ a", "a ~ b", "a ~ L1(a)", "b ~ L1(b)", "b ~ L2(b)"]
    theta, effects = result.params[names].to_numpy(), result.long_run_effects()

    def gap(values, limit):
        x, ba, ab, aa, bb, second = values
        return x * ba - limit * ((1 - aa) * (1 - bb - second) - ab * ba)

    limit = effects.lower.loc["b", "x"]
    slopes = np.array([gap(theta + step, limit) - gap(theta - step, limit) for step in 1e-6 * np.eye(6)]) / 2e-6
    variance = slopes @ result.cov_params().loc[names, names] @ slopes
    assert_allclose(gap(theta, limit) ** 2 / variance, 3.841459, rtol=1e-6)


def test_feedback_off_the_paths_of_an_effect_does_not_widen_it():
    frame = dsem.simulate("m ~ 0.5*x; y ~ 0.5*m + 0.97*L1(y)", 80, seed=0)
    result = fit("m ~ x; y ~ m + L1(y)", frame)
    assert_allclose(result.long_run_effects().upper.loc["m", "x"], result.conf_int().upper["m ~ x"])


@pytest.mark.parametrize(("intervals", "samples", "least"), [("fieller", 200, 0.86), ("bootstrap", 40, 0.85)])
def test_intervals_cover_near_a_unit_root(intervals, samples, least):
    options = {"cause": "x", "effect": "y", "intervals": intervals, "draws": 99}
    table = pd.concat([persistent(0.97, seed).long_run_effects(**options).table for seed in range(samples)])
    truth = 0.5 / 0.03
    assert ((table.lower < truth) & (truth < table.upper)).mean() >= least
    assert (table.lower > 0).mean() > 0.8
