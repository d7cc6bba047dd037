"""Fits against other programs: the shared cases, statsmodels and semopy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shared_cases import SHARED, needs_shared, shared_cases
from simulated import simulate, with_holes

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")


@pytest.mark.parametrize("case", shared_cases("fits"))
def test_shared_fit(case):
    model, frame = dsem.Model(case["model"]), pd.read_csv(SHARED / "data" / case["data"])
    result = model.fit(frame, **case["options"], se="observed")
    assert result.loglik == pytest.approx(case["loglik"], abs=1e-3)
    assert result.nobs == case["nobs"]
    estimates, errors = result.params, result.std_errors
    for name, (estimate, error) in case["parameters"].items():
        assert estimates[name] == pytest.approx(estimate, abs=0.002 * errors[name]), name
        assert error is None or errors[name] == pytest.approx(error, rel=0.01), name
    if "cluster_se" in case:
        clustered = model.fit(frame, **case["options"], se="cluster").std_errors
        assert clustered[list(case["cluster_se"])].to_dict() == pytest.approx(case["cluster_se"], rel=1e-4)


@needs_shared
def test_weak_feedback_loop_is_the_same_on_both_scales():
    model = dsem.Model("cons ~ income + L1(cons) + L2(income)\nincome ~ cons + L1(cons) + L1(invest)\ncons ~~ income")
    one, other = (
        model.fit(pd.read_csv(SHARED / "data" / f"west_germany_{scale}.csv"), time="quarter")
        for scale in ("growth", "percent")
    )
    assert one.inspect()["z-value"].to_numpy() == pytest.approx(other.inspect()["z-value"].to_numpy(), abs=1e-4)
    assert "Weak instruments for `cons ~ income`" in one.warnings[0]


@needs_shared
def test_person_centred_diary_converges_with_no_variance_between_people():
    frame = pd.read_csv(SHARED / "data" / "mood_centred.csv")
    model = dsem.Model("Q3 ~ L1(Q3) + L1(Q4)\nQ4 ~ Q3 + L1(Q4)\nQ1 ~ Q3 + Q4 + L1(Q1)")
    random, pooled = (
        model.fit(frame, unit="id", day="day", time="beep", initial="stationary", intercepts=intercepts)
        for intercepts in ("random", "pooled")
    )
    assert random.loglik == pytest.approx(pooled.loglik, abs=1e-6)
    assert np.abs(random.between_covariance.to_numpy()).max() < 1e-8
    assert "between-unit variance" in random.warnings[0]


VAR = "a, b, c ~ L1:2(a + b + c)\na ~~ b + c\nb ~~ c"


def macro():
    from statsmodels.datasets import macrodata

    return np.log(macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]).set_axis(list("abc"), axis=1)


@pytest.mark.parametrize("se", ["observed", "expected"])
def test_unrestricted_model_is_statsmodels_var(se):
    from statsmodels.tsa.api import VAR as Peer

    frame = macro()
    result, peer = dsem.Model(VAR).fit(frame, se=se), Peer(frame.to_numpy()).fit(2)
    causes = ["1", *(f"L{lag}({name})" for lag in (1, 2) for name in "abc")]
    names = [f"{effect} ~ {cause}" for cause in causes for effect in "abc"]
    assert (result.loglik, result.nobs) == pytest.approx((peer.llf, peer.nobs))
    assert result.params[names].to_numpy() == pytest.approx(peer.params.ravel(), abs=1e-8)
    errors = peer.stderr.ravel() * (peer.df_resid / peer.nobs) ** 0.5
    assert result.std_errors[names].to_numpy() == pytest.approx(errors, rel=1e-5)


def test_robust_errors_are_whites():
    import statsmodels.api as sm

    frame = macro()
    peer = sm.OLS(frame.a[1:], sm.add_constant(frame.shift()[["a", "b"]][1:])).fit(cov_type="HC0")
    errors = dsem.Model("a ~ L1(a) + L1(b)").fit(frame, se="robust").std_errors
    assert errors[["a ~ 1", "a ~ L1(a)", "a ~ L1(b)"]].to_numpy() == pytest.approx(peer.bse.to_numpy(), rel=1e-6)


@pytest.mark.parametrize("lagged", [False, True])
def test_hac_errors_are_newey_and_wests(lagged):
    import statsmodels.api as sm

    frame = macro()
    frame = frame.assign(c=frame.c.shift() if lagged else frame.c).dropna()
    peer = sm.OLS(frame.a, sm.add_constant(frame[["b", "c"]])).fit(cov_type="HAC", cov_kwds={"maxlags": None})
    errors = dsem.Model("a ~ b + L1(c)" if lagged else "a ~ b + c").fit(macro(), se="hac").std_errors
    assert errors.iloc[[-1, 0, 1]].to_numpy() == pytest.approx(peer.bse.to_numpy(), rel=1e-6)


def test_pooled_panel_is_clustered_by_default():
    import statsmodels.api as sm

    frame = simulate("y ~ 0.5*x", 6, units=200, between=1.0, persistence=0.8)
    result = dsem.Model("y ~ x").fit(frame, unit="id", intercepts="pooled")
    peer = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(cov_type="cluster", cov_kwds={"groups": frame.id})
    assert result.std_errors[["y ~ 1", "y ~ x"]].to_numpy() == pytest.approx(peer.bse.to_numpy(), rel=0.02)


def test_cross_lagged_panel_with_standardised_within_parts_is_lavaans():
    folder = Path(__file__).parents[1] / "references" / "nonlinear"
    peer = json.loads((folder / "riclpm.json").read_text())
    result = dsem.Model((folder / "riclpm.txt").read_text()).fit(pd.read_csv(folder / "riclpm.csv"))
    assert result.loglik == pytest.approx(peer["loglik"], abs=1e-5)
    for path in peer["paths"]:
        name = f"{path['lhs']} ~ {path['rhs']}"
        assert (result.params[name], result.std_errors[name]) == pytest.approx((path["est"], path["se"]), abs=2e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("se", "kind", "holes"), [("observed", "approx", 0.1), ("expected", "oim", 0), ("robust", "robust_approx", 0.1)]
)
def test_arma_is_statsmodels_sarimax(se, kind, holes):
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    frame = with_holes(simulate("e =~ 1*y\ny ~ 0.4*L1(e) + 0.6*L1(y) + 1*1\ny ~~ 0*y", 300), holes)
    result = dsem.Model("e =~ 1*y\ny ~ L1(e) + L1(y)\ny ~~ 0*y").fit(frame, se=se)
    names = ["y ~ 1", "y ~ L1(y)", "y ~ L1(e)", "e ~~ e"]
    peer = SARIMAX(frame.y, order=(1, 0, 1), trend="c").smooth(result.params[names].to_numpy(), cov_type=kind)
    assert result.loglik == pytest.approx(peer.llf, abs=1e-5)
    assert np.abs(peer.model.score(peer.params)).max() < 1e-3
    assert result.std_errors[names].to_numpy() == pytest.approx(peer.bse.to_numpy(), rel=0.02)


@pytest.mark.filterwarnings("ignore")
def test_latent_random_walk_is_statsmodels_local_level():
    from statsmodels.datasets import nile
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    frame = nile.load_pandas().data
    result = dsem.Model("level =~ volume\nlevel ~ 1*L1(level)\nvolume ~ 0*1").fit(frame, time="year")
    variances = result.params[["volume ~~ volume", "level ~~ level"]].to_numpy()
    assert variances == pytest.approx([15099, 1469.1], rel=1e-3)  # Durbin and Koopman's
    peer = UnobservedComponents(frame.volume, "llevel", use_exact_diffuse=True).smooth(variances)
    assert result.loglik == pytest.approx(peer.llf + np.log(2 * np.pi) / 2, abs=1e-5)
    scores = result.factor_scores()
    assert scores.mean.level.to_numpy() == pytest.approx(peer.smoothed_state[0], rel=1e-6)
    assert scores.std_err.level.to_numpy() == pytest.approx(peer.smoothed_state_cov[0, 0] ** 0.5, rel=1e-6)
    assert "diffuse for level" in result.summary()

    free = dsem.Model("level =~ volume\nlevel ~ 1*L1(level)").fit(frame, time="year")
    assert free.loglik == pytest.approx(result.loglik)
    assert free.factor_scores().mean.level.to_numpy() == pytest.approx(peer.smoothed_state[0], rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["univariate_regression_many", "multivariate_regression", "holzinger39", "political_democracy"]
)
def test_bundled_example_is_semopys(name):
    import semopy

    example = getattr(semopy.examples, name)
    peer = semopy.Model(example.get_model())
    peer.fit(example.get_data(), options={"ftol": 1e-14, "maxiter": 5000})
    table = dsem.Model(example.get_model()).fit(example.get_data(), se="expected").inspect(std_est=True)
    ours = {(frozenset(row[:3:2]), row[1]): row[3:6] for row in table.itertuples(index=False)}
    for left, op, right, estimate, standardised, error, *_ in peer.inspect(std_est=True).itertuples(index=False):
        found = ours[frozenset((left, right)), op]
        assert found[:2] == pytest.approx((estimate, standardised), abs=2e-3), (left, op, right)
        assert np.isnan(found[2]) if error == "-" else found[2] == pytest.approx(error, rel=0.01)


def test_static_model_with_missing_sources_is_the_joint_normal_fit():
    frame = simulate("y ~ 0.5*x + 0.3*z", 300)
    frame.loc[frame.y > 0.7, "x"] = np.nan
    conditional = dsem.Model("y ~ x + z").fit(frame)
    moments = dsem.Model("y ~~ x + z\nx ~~ z").fit(frame).params
    causes = [[moments["x ~~ x"], moments["x ~~ z"]], [moments["x ~~ z"], moments["z ~~ z"]]]
    slopes = np.linalg.solve(causes, moments[["x ~~ y", "y ~~ z"]])
    assert conditional.params[["y ~ x", "y ~ z"]].to_numpy() == pytest.approx(slopes, abs=1e-6)
