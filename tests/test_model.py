import pickle
import warnings

import numpy as np
import pytest
from statsmodels.tsa.arima.model import ARIMA

import semopy_dsem as dsem


def test_fit_names_the_unidentifiable_parameters_and_offers_repairs():
    frame = dsem.simulate("y ~ 0.5*x; z ~ 0.5*L1(z)", 100, seed=0)
    with pytest.raises(dsem.UnidentifiedError, match=r"(?s)x ~ y, y ~ x.*add an instrument") as caught:
        dsem.Model("x ~ y; y ~ x; z ~ L1(z)").fit(frame)
    assert "L1(z)" not in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_label_that_is_a_column_is_refused_unless_it_is_used_as_a_label():
    frame = dsem.simulate("y ~ 0.5*x + 0.5*z", 50, seed=0)
    with pytest.raises(dsem.ModelError, match="interaction"):
        dsem.Model("y ~ x*z").fit(frame)
    assert dsem.Model("y ~ x*z; twice := 2*x").fit(frame).nobs == 50


def test_a_latent_random_walk_absorbs_a_default_intercept_but_not_a_written_one():
    frame = dsem.simulate("f =~ y; f ~ 1*L1(f)", 200, seed=0)
    fixed = dsem.Model("f =~ y; f ~ 1*L1(f); y ~ 0*1").fit(frame)
    default = dsem.Model("f =~ y; f ~ 1*L1(f)").fit(frame)
    assert default.params["f ~~ f"] == pytest.approx(fixed.params["f ~~ f"], rel=1e-5)
    assert default.params["y ~ 1"] == 0
    with pytest.raises(dsem.UnidentifiedError):
        dsem.Model("f =~ y; f ~ 1*L1(f); y ~ 1").fit(frame)


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_three_cycle_warns_of_a_twin_with_the_same_likelihood(scale):
    frame = dsem.simulate("a ~ 0.5*b; b ~ 0.4*c; c ~ -0.6*a", 500, seed=0) * [1, scale, 1 / scale] + 10
    with pytest.warns(dsem.DsemWarning, match="equivalent_solutions"):
        result = dsem.Model("a ~ b; b ~ c; c ~ a").fit(frame)
    (twin,) = pickle.loads(pickle.dumps(result)).equivalent_solutions()
    assert twin.Estimate[0] != pytest.approx(result.params.iloc[0], rel=0.1)
    fixed = "\n".join(f"{row.lval} {row.op} {row.Estimate!r}*{row.rval}" for row in twin.itertuples())
    assert dsem.Model(fixed).fit(frame).loglik == pytest.approx(result.loglik, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_moving_average_is_reported_invertible_with_its_reciprocal_as_twin(seed):
    text = "DEFINE(latent) e; y ~~ 0*y; y ~ 1*e + {}L1(e)"
    frame = dsem.simulate(text.format("0.7*"), 300, seed=seed)
    with pytest.warns(dsem.DsemWarning, match="Another admissible solution"):
        result = dsem.Model(text.format("")).fit(frame)
    estimate = result.params["y ~ L1(e)"]
    assert estimate == pytest.approx(ARIMA(frame.y.to_numpy(), order=(0, 0, 1)).fit().params[1], abs=1e-3)
    assert result.equivalent_solutions()[0].Estimate[1] == pytest.approx(1 / estimate)


@pytest.mark.parametrize(
    ("truth", "text"),
    [
        ("f =~ 1*a + 0.8*b + 0.7*c", "f =~ NA*a + b + c; f ~~ 1*f"),
        ("a ~ 0.5*b; b ~ 0.4*c; c ~ 0.6*a", "a ~ p*b; b ~ q*c; c ~ r*a; p*q*r < 1"),
    ],
)
def test_signs_and_excluded_twins_do_not_warn(truth, text):
    with warnings.catch_warnings(action="error"):
        assert dsem.Model(text).fit(dsem.simulate(truth, 500, seed=0)).equivalent_solutions() == []


def test_a_parameter_held_by_two_limits_has_no_standard_error():
    frame = dsem.simulate("y ~ 0.5*x + 0.3*z", 300, seed=2)
    with pytest.warns(dsem.DsemWarning, match="rests on"):
        result = dsem.Model("y ~ a*x + b*z; a < 0.2; a + b > 0.9; t := a*b").fit(frame)
    assert result.params["y ~ z"] == pytest.approx(0.7)
    assert result.std_errors[["y ~ x", "y ~ z", "t"]].isna().all()


def test_an_unidentified_product_is_not_tested_even_where_it_is_level():
    frame = dsem.simulate("p ~ 0.5*q", 300, seed=0)
    result = dsem.Model("p ~ a*q; q ~ b*p").fit(frame / frame.std(), allow_unidentified=True)
    assert np.isnan(result.wald_test("a*b == 0").statistic)
