"""Likelihoods on which a plain search stalls, or stops too low."""

import re

import numpy as np
import pytest
from judging_data import VAR1, panel
from latent_loops import latent_loop
from random_models import network_model

import semopy_dsem as dsem
from semopy_dsem.estimation.likelihood.whittle import WhittleLikelihood

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")


def test_a_nearly_singular_between_covariance_is_found_in_any_order_of_variables():
    frame, options = panel(200, 5, 3), {"unit": "id", "time": "t", "initial": "conditional"}
    stalling = dsem.Model(VAR1).fit(frame, **options)
    regular = dsem.Model(f"c ~~ c; a ~~ a\n{VAR1}").fit(frame, **options)
    assert stalling.loglik == pytest.approx(regular.loglik, abs=1e-5)
    names = stalling.params.index
    np.testing.assert_allclose(stalling.std_errors, regular.std_errors[names], rtol=0.01)


def test_a_latent_loop_reaches_the_maximum_near_the_truth():
    text = "DEFINE(latent) f; f ~~ 1*f; "
    text += "f ~ {}x + {}L1(f) + {}L1(a) + {}L1(b); a ~ {}f + {}b + {}L1(a); b ~ {}f + {}L1(f)"
    truth = [0.63, 0.3, -0.56, 0.37, -0.59, 0.52, 0.54, -0.46, 0.58]
    frame = dsem.simulate(text.format(*(f"{value}*" for value in truth)), 500, seed=1)  # most starts end 31 lower
    guided = dsem.Model(text.format(*(f"start({value})*" for value in truth))).fit(frame)
    assert dsem.Model(text.format(*[""] * 9)).fit(frame).loglik >= guided.loglik - 1e-4


@pytest.mark.parametrize("seed", [2, 13, 14, 4076, 4451, 9427, 20341, 30211])
def test_random_latent_loop_is_no_lower_than_the_climb_from_the_truth(seed):
    text, values, frame = latent_loop(seed)
    fit = dsem.Model(text).fit(frame)._fit
    truth = np.array([values[parameter.name] for parameter in fit.table.parameters])
    assert fit.loglik >= fit.refit(start=truth).loglik - 1e-4


def test_a_distant_solution_that_fits_about_as_well_is_named():
    text, _, frame = latent_loop(20341)
    result = dsem.Model(text).fit(frame)
    (warning,) = result.warnings
    drop, value = map(float, re.search(r"only (\S+) lower, with `v1 ~ L1\(v2\)` at (\S+) ", warning).groups())
    assert abs(value - result.params["v1 ~ L1(v2)"]) > 4 * result.std_errors["v1 ~ L1(v2)"]
    there = dsem.Model(text.replace("v1 ~ L1(v2)", f"v1 ~ {value}*L1(v2)")).fit(frame)
    assert result.loglik - there.loglik == pytest.approx(drop, abs=0.01)


def test_a_mirror_image_is_not_another_solution():
    text, _, frame = latent_loop(105)
    result = dsem.Model(text).fit(frame)
    assert result._fit.verdicts.sign_flips
    assert not result.warnings


def test_whittles_score_and_information_are_near_the_exact_ones():
    text = "f =~ a + b\nf ~ L1(f) + c + x\nc ~ f + L1(x) + L2(c)\na ~~ c"
    values = {row.name: 0.3 for row in dsem.Model(text).specification.paths if not row.is_fixed}
    values["a ~~ c"] = 0.2
    fit = dsem.Model(text).fit(dsem.simulate(text, 600, seed=0, values=values))._fit
    problem = fit.problem
    whittle, point = WhittleLikelihood(problem.main, problem.sample), problem.internal(fit.named(fit.theta))
    step = 1e-6 * np.random.default_rng(0).standard_normal(len(point))
    heights, scores, informations = whittle.at(np.array([point, point + step, point - step]))
    assert scores[0] @ step == pytest.approx((heights[1] - heights[2]) / 2, rel=1e-4)
    exact, has = problem.likelihood.at(point).expected_information().diagonal(), whittle.metric > 0
    assert informations[0].diagonal()[has] == pytest.approx(exact[has], rel=0.1)


def test_many_parameters_give_the_estimates_of_few(monkeypatch):
    """Large matrices take other routes through the algebra."""
    text = network_model(0, 75)
    values = {row.name: 0.2 for row in dsem.Model(text).specification.paths}
    frame = dsem.simulate(text, 600, seed=0, values=values)
    monkeypatch.setattr("semopy_dsem.estimation.linear_algebra._SMALL", 20)
    monkeypatch.setattr("semopy_dsem.estimation.linear_algebra._SPARSE_SHARE", 0.1)
    large = dsem.Model(text).fit(frame)
    monkeypatch.setattr("semopy_dsem.estimation.linear_algebra._SMALL", 10_000)
    monkeypatch.setattr("semopy_dsem.estimation.optimize.newton._MANY_PARAMETERS", 10_000)
    small = dsem.Model(text).fit(frame)
    assert large.params.to_numpy() == pytest.approx(small.params.to_numpy(), abs=1e-6)
    assert large.std_errors.to_numpy() == pytest.approx(small.std_errors.to_numpy(), rel=1e-4)


def test_a_maximum_far_below_a_ridge_is_refused_with_the_remedy():
    """The latent variable's own disturbance vanishes, which its fixed variance turns into a path without end."""
    text, _, frame = latent_loop(1046)
    with pytest.raises(dsem.ConvergenceError, match="'v2' has no disturbance of its own"):
        dsem.Model(text).fit(frame)
