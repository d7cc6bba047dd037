"""The default intervals of responses, effects and shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import semopy_dsem as dsem
from semopy_dsem.dynamics import monte_carlo
from semopy_dsem.dynamics.submodel import whole_model

Z = 1.959964
FEEDBACK = "m ~ 0.5*L1(m) + 0.25*L1(y); y ~ 0.6*L1(y) + 0.4*L1(m) + 0.5*x", "m ~ L1(m + y); y ~ L1(y + m) + x"


def fitted(truth, text, rows, seed=0):
    return dsem.Model(text).fit(dsem.simulate(truth, rows, seed=seed))


def test_the_limit_of_a_power_is_the_power_of_the_limit():
    result = fitted("y ~ 0.6*L1(y)", "y ~ L1(y)", 150)
    rho, error = result.params["y ~ L1(y)"], result.impulse_responses(1).std_err.iloc[1, 0]
    found, lags = result.impulse_responses(12), np.arange(13)
    kendall = (1 + 3 * rho) / 149
    assert_allclose(found.upper["y", "y"] ** (1 / np.maximum(lags, 1)), [1, *[rho + kendall + Z * error] * 12], 5e-3)
    assert_allclose(found.lower, found.estimate - Z * found.std_err, rtol=1e-6)


def test_the_bias_is_popes():
    result = fitted("a ~ 0.5*L1(a) + 0.3*L1(b); b ~ -0.2*L1(a) + 0.6*L1(b)", "a, b ~ L1(a + b); a ~~ b", 400)
    fit, identity = result._fit, np.eye(2)
    turned, omega = fit.system.paths[1].T, fit.system.omega
    inner = np.linalg.inv(identity - turned) + turned @ np.linalg.inv(identity - turned @ turned)
    inner = inner + sum(root * np.linalg.inv(identity - root * turned) for root in np.linalg.eigvals(turned)).real
    spread = np.linalg.solve(np.eye(4) - np.kron(turned.T, turned.T), omega.ravel()).reshape(2, 2)
    submodel = whole_model(fit)
    ours = monte_carlo._bias(submodel, monte_carlo._root_of_rows(submodel))
    assert_allclose(ours, (-omega @ inner @ np.linalg.inv(spread) / 399)[submodel.left, submodel.right], atol=2e-4)


def test_a_mediated_effect_has_the_percentiles_of_a_product():
    result = fitted("m ~ 0.3*x; y ~ 0.3*m + 0.1*x", "m ~ x; y ~ m + x", 80)
    found = result.effects(draws=40_000)
    value, error = found.estimate.direct, found.std_err.direct
    random = np.random.default_rng(1)
    first, second = (random.normal(value[path], error[path], 400_000) for path in (("x", "m", 0), ("m", "y", 0)))
    assert found.upper.indirect["x", "y", 0] == pytest.approx(np.quantile(first * second, 0.975), rel=0.01)
    assert_allclose(found.upper.direct, value + Z * error, rtol=1e-6)
    assert_allclose(found.lower.direct, value - Z * error, rtol=1e-6)


def test_late_responses_of_a_short_series_are_covered():
    truth = np.linalg.matrix_power([[0.5, 0.25], [0.4, 0.6]], 12)[1, 0]
    held = {"montecarlo": 0, "delta": 0}
    for seed in range(100):
        result = fitted(*FEEDBACK, 100, seed)
        for intervals in held:
            found = result.impulse_responses(12, cause="m", effect="y", intervals=intervals)
            held[intervals] += found.lower.iloc[12, 0] < truth < found.upper.iloc[12, 0]
    assert held["montecarlo"] >= 92
    assert held["delta"] < 85


@pytest.mark.parametrize(("level", "draws"), [(0.5, 2), (0.9999, 3), (0.9999, 400), (0.01, 400)])
def test_a_linear_effect_has_the_symmetric_interval_at_any_level(level, draws):
    result = fitted("y ~ 0.3*x", "y ~ x", 50)
    ours, delta = result.effects(level=level, draws=draws), result.effects(level=level, intervals="delta")
    assert_allclose([ours.lower, ours.upper], [delta.lower, delta.upper], atol=1e-8)


def test_a_response_of_zero_can_be_covered():
    assert (fitted("y ~ 0*L1(y)", "y ~ L1(y)", 100).impulse_responses(6).lower.iloc[1:] < 0).all(axis=None)


def test_a_choice_of_variables_or_of_memory_changes_no_limit(monkeypatch):
    result = fitted(FEEDBACK[0] + "; z ~ 0.5*L1(z) + 0.4*y", FEEDBACK[1] + "; z ~ L1(z) + y", 100)
    whole, part = result.impulse_responses(), result.impulse_responses(cause="y", effect="z")
    assert_allclose(part.upper["y", "z"], whole.upper["y", "z"], rtol=1e-6)
    monkeypatch.setattr(monte_carlo, "CELLS", 4000)
    monkeypatch.setattr("semopy_dsem.dynamics.delta_method._BATCH_CELLS", 3000)
    assert_allclose(result.impulse_responses().upper, whole.upper, rtol=1e-9)
    with pytest.raises(dsem.LimitError, match="intervals='delta'"):
        result.impulse_responses(40)


def test_a_variance_near_zero_leaves_finite_limits():
    result = fitted("f =~ 1*a + 1*b + 1*c; f ~ 0.6*L1(f); a ~~ 0.1*a", "f =~ a + b + c; f ~ L1(f)", 100, 1)
    found = result.impulse_responses(3, impulse="sd")
    assert result.inspect().query("lval == 'a' and op == '~~'")["z-value"].item() < 1.9
    assert np.isfinite(found.upper).all(axis=None)
