"""On published data, the dynamics are those that other programs' estimates imply."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dynamics_zoo import fit
from numpy.testing import assert_allclose
from shared_cases import SHARED, needs_shared, read_cases, shared_cases
from statsmodels.tsa.api import VAR

CASES = {case["name"]: case for case in read_cases(SHARED / "cases" / "fits.jsonl")}


@cache
def real(name):
    frame = pd.read_csv(SHARED / "data" / CASES[name]["data"])
    return fit(CASES[name]["model"], frame, **CASES[name]["options"]), frame


def reference_paths(case, specification):
    """(lags, effects, causes), with the reference's estimate of each free path."""
    position = specification.position
    paths = np.zeros((specification.max_lag + 1, len(position), len(position)))
    for row in specification.paths:
        value = float(row.value) if row.is_fixed else case["parameters"][row.name][0]
        paths[row.lag, position[row.left], position[row.right]] = value
    return paths


@pytest.mark.parametrize("case", shared_cases("fits"))
def test_responses_and_their_sums_are_those_of_the_reference_estimates(case):
    result, frame = real(case["name"])
    names, paths = result.specification.variables, reference_paths(case, result.specification)
    operator = np.eye(5 * len(names)) - sum(np.kron(np.eye(5, k=-lag), path) for lag, path in enumerate(paths))
    expected = np.linalg.inv(operator)[:, : len(names)].reshape(5, len(names), -1).mT.reshape(5, -1)
    ours = result.impulse_responses(4, effect=names)
    assert (np.abs(ours.estimate - expected) <= 0.01 * ours.std_err + 1e-6).all(axis=None)
    if result.is_stable():
        sums = result.long_run_effects(effect=names)
        gaps = np.abs(sums.estimate - np.linalg.inv(np.eye(len(names)) - paths.sum(axis=0)))
        assert (gaps <= 0.01 * sums.std_err + 1e-6).all(axis=None)
    assert result.residuals().index.equals(frame.index)
    assert fit(case["model"], result.simulate(seed=0), **case["options"]).nobs == result.nobs


@needs_shared
def test_the_west_german_var_is_forecast_as_by_statsmodels():
    (result, frame), names = real("var2"), ["invest", "income", "cons"]
    reference = VAR(frame[names].to_numpy()).fit(2)
    reference._results.sigma_u = reference.sigma_u_mle
    ours, expected = result.forecast(4), reference.forecast_interval(frame[names].to_numpy()[-2:], 4)
    assert_allclose([part[names] for part in (ours.mean, ours.lower, ours.upper)], expected)
    shares = result.variance_decomposition(4, order=names).estimate
    assert_allclose([shares[name][names] for name in names], reference.fevd(4).decomp, atol=1e-10)


@needs_shared
def test_the_west_german_factor_is_forecast_as_by_statsmodels():
    (result, frame), names = real("dynamic-factor"), ["invest", "income", "cons"]
    rows = [*(f"{name} ~ f" for name in names), *(f"{name} ~~ {name}" for name in names), "f ~ L1(f)", "f ~ L2(f)"]
    estimates = [CASES["dynamic-factor"]["parameters"][row][0] for row in rows]
    expected = sm.tsa.DynamicFactor(frame[names].to_numpy(), 1, 2).filter(estimates).get_forecast(4)
    ours = result.forecast(4)
    assert_allclose([ours.mean[names], ours.std_err[names]], [expected.predicted_mean, expected.se_mean], rtol=2e-3)
