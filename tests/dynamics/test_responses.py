import pickle

import numpy as np
import pandas as pd
import pytest
from dynamics_zoo import KINDS, case, fit, fitted, growth
from numpy.testing import assert_allclose
from simulated import simulate
from statsmodels.tsa.api import VAR

import semopy_dsem as dsem
from semopy_dsem.identifiability import judge_effect

NAMES = list(growth())
IDENTIFIED = [kind for kind in KINDS if kind not in ("unidentified", "open scale", "constant source")]


@pytest.fixture(scope="module")
def reference():
    """statsmodels' VAR, with the maximum likelihood covariance in place of its corrected one."""
    result = VAR(growth()).fit(2)
    result._results.sigma_u = result.sigma_u_mle
    return result


def cube(frame, outer="cause"):
    """(lags, effects, causes), in the order of NAMES."""
    key = (lambda c, e: (c, e)) if outer == "cause" else (lambda c, e: (e, c))
    return np.array([[frame[key(cause, effect)] for cause in NAMES] for effect in NAMES]).transpose(2, 0, 1)


@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize("orthogonal", [False, True])
def test_responses_and_errors_agree_with_statsmodels(reference, cumulative, orthogonal):
    options = {"impulse": "cholesky", "order": NAMES} if orthogonal else {}
    ours, irf = (
        fitted("var").impulse_responses(8, cumulative=cumulative, intervals="delta", **options),
        reference.irf(8),
    )
    expected = irf.orth_irfs if orthogonal else irf.irfs
    errors = irf.cum_effect_stderr(orth=orthogonal) if cumulative else irf.stderr(orth=orthogonal)
    assert_allclose(cube(ours.estimate), expected.cumsum(axis=0) if cumulative else expected, atol=1e-9)
    assert_allclose(cube(ours.std_err), errors, rtol=1e-6, atol=1e-9)
    assert_allclose(ours.upper - ours.estimate, 1.959964 * ours.std_err, rtol=1e-6)


def test_long_run_effects_roots_and_reduced_form_agree_with_statsmodels(reference):
    result, irf = fitted("var"), reference.irf(2)
    effects, roots, form = result.long_run_effects(), result.roots(), result.reduced_form()
    assert_allclose(effects.estimate.loc[NAMES, NAMES], irf.lr_effects)
    assert_allclose(effects.std_err.loc[NAMES, NAMES], irf.lr_effect_stderr(), rtol=1e-6)
    assert_allclose(np.sort_complex(roots.real + 1j * roots.imag), np.sort_complex(1 / reference.roots))
    assert result.is_stable()
    terms = ["1", *(f"L{lag}({name})" for lag in (1, 2) for name in NAMES)]
    assert_allclose(form.coefficients.estimate.loc[NAMES, terms], reference.params.T)
    assert_allclose(form.coefficients.std_err.loc[NAMES, terms], reference.stderr.T, rtol=1e-6)
    assert_allclose(form.covariance.estimate.loc[NAMES, NAMES], reference.sigma_u_mle)


@pytest.mark.parametrize("order", [NAMES, NAMES[::-1]])
def test_variance_decomposition_agrees_with_statsmodels(order):
    shares = fitted("var").variance_decomposition(6, order=order)
    expected = VAR(growth()[order]).fit(2).fevd(6).decomp
    assert_allclose([shares.estimate[name][order] for name in order], expected, atol=1e-10)
    assert shares.order == tuple(order)
    assert ", ".join(order) in repr(shares)
    assert 0 <= shares.lower.min(axis=None) <= shares.upper.max(axis=None) <= 1


def test_a_recursive_model_gives_the_cholesky_responses_of_its_var(reference):
    lags = " + ".join(f"L{lag}({name})" for lag in (1, 2) for name in NAMES)
    result = fit("\n".join(f"{name} ~ {' + '.join([lags, *NAMES[:i]])}" for i, name in enumerate(NAMES)), growth())
    ours = result.impulse_responses(5, impulse="sd")
    assert_allclose(cube(ours.estimate), reference.irf(5).orth_irfs, atol=1e-9)
    assert_allclose(cube(ours.std_err), reference.irf(5).stderr(orth=True), rtol=1e-6, atol=1e-9)
    assert_allclose(result.reduced_form().covariance.estimate.loc[NAMES, NAMES], reference.sigma_u_mle)
    assert result.variance_decomposition().order == ()


def test_correlated_disturbances_need_a_stated_order():
    with pytest.warns(dsem.DsemWarning, match="depends on their order") as caught:
        shares = fitted("var").variance_decomposition()
    assert caught[0].filename == __file__
    assert shares.warnings == (str(caught[0].message),)
    assert "depends on their order" in repr(shares)
    assert "depends on their order" in shares._repr_html_()
    assert not fitted("var").variance_decomposition(order=NAMES).warnings
    assert set(shares.order) == set(NAMES)
    with pytest.raises(dsem.OptionError, match="leaves out realinv"):
        fitted("var").variance_decomposition(order=NAMES[:2])


def series_of(result, theta, steps):
    """The power series of the inverse of A(z), from one triangular system over time."""
    layout = result._fit.layout
    lags, paths, _, _ = layout.system(layout.row_values(theta))
    stacked = sum(np.kron(np.eye(steps + 1, k=-lag), path) for lag, path in zip(lags, paths, strict=True))
    return np.linalg.inv(np.eye(len(stacked)) - stacked)[:, : layout.size].reshape(steps + 1, layout.size, -1)


@pytest.mark.parametrize("kind", IDENTIFIED)
def test_responses_are_the_power_series_with_its_numerical_derivative(kind):
    result = fitted(kind)
    names, theta = result.specification.variables, result._fit.theta
    ours = result.impulse_responses(5, effect=names)
    assert_allclose(ours.estimate, series_of(result, theta, 5).swapaxes(1, 2).reshape(6, -1), atol=1e-10)
    steps = 1e-6 * np.eye(len(theta))
    slopes = np.array([series_of(result, theta + h, 5) - series_of(result, theta - h, 5) for h in steps]) / 2e-6
    variances = np.einsum("plec,pq,qlec->lce", slopes, result._fit.covariance, slopes)
    assert_allclose(ours.std_err, np.sqrt(variances).reshape(6, -1), rtol=1e-5, atol=1e-7)
    for cause, effect in ours.estimate.columns:
        alone = result.impulse_responses(5, cause=cause, effect=effect)
        assert_allclose(alone.upper[cause, effect], ours.upper[cause, effect], atol=1e-10)


@pytest.mark.parametrize("kind", IDENTIFIED)
def test_effects_shares_and_sums_are_consistent(kind):
    result = fitted(kind)
    responses, effects = result.impulse_responses(400), result.effects(3)
    for (cause, effect, lag), row in effects.estimate.iterrows():
        name = f"{effect} ~ L{lag}({cause})" if lag else f"{effect} ~ {cause}"
        assert_allclose([row.direct, row.total], [result.params.get(name, 0), responses.estimate[cause, effect][lag]])
    sums = result.long_run_effects().table.dropna().set_index(["cause", "effect"]).estimate
    assert_allclose(sums, responses.estimate.sum()[sums.index], atol=1e-8)
    shares = result.variance_decomposition(4, order=result.specification.modelled).estimate
    assert_allclose(shares.T.groupby("effect").sum(), 1)


def test_mediation_has_sobel_errors():
    result = fitted("mediation")
    (a, b, c), (sa, sb, sc) = (part[["m ~ x", "y ~ m", "y ~ x"]] for part in (result.params, result.std_errors))
    effects = result.effects()
    assert_allclose(effects.estimate.loc["x", "y", 0], [c, a * b, c + a * b])
    assert_allclose(effects.std_err.loc["x", "y", 0][:2], [sc, np.hypot(a * sb, b * sa)])
    assert set(effects.estimate.index) == {("x", "m", 0), ("x", "y", 0), ("m", "y", 0)}
    assert result.roots().empty
    assert result.is_stable()


def test_cumulative_effects_approach_the_long_run():
    result = fitted("loop")
    last = result.effects(300, cause="x", effect="b", cumulative=True, intervals="delta").upper.total.iloc[-1]
    assert_allclose(last, result.long_run_effects(intervals="delta").upper.loc["b", "x"])


def test_only_paths_through_a_unit_root_have_no_long_run_effect():
    result = fitted("unit root")
    effects = result.long_run_effects()
    absent = {(row.cause, row.effect) for row in effects.table.itertuples() if np.isnan(row.estimate)}
    assert absent == {("a", "a"), ("a", "b"), ("z", "a"), ("z", "b")}
    assert_allclose(effects.estimate.loc["b", "b"], 1 / (1 - result.params["b ~ L1(b)"]))
    assert effects.estimate.loc["z", "a"] == 0
    assert "unstable dynamics of a" in effects.description
    assert not result.is_stable()
    assert result.roots().iloc[0][["modulus", "variables"]].tolist() == [1, "a"]


@pytest.mark.parametrize(
    ("daily", "weekly", "total"), [(0.4, 0.4, 5), (0.7, 0.3, np.nan), (0.7, -0.6, np.nan), (0.5, -0.505, 1 / 1.005)]
)
def test_long_lags_have_a_long_run_effect_only_if_stable(daily, weekly, total):
    result = fit(f"y ~ {daily}*L1(y) + {weekly}*L14(y)", simulate("y ~ 0.5*L1(y)", 60))
    assert_allclose(result.long_run_effects().estimate, total)
    assert result.is_stable() == (np.abs(np.roots([1, -daily, *[0] * 12, -weekly])).max() < 1 - 1e-9)


def test_roots_give_the_period_of_a_cycle():
    frame = simulate("y ~ 0.9*L1(y) + -0.81*L2(y)", 50)
    assert_allclose(fit("y ~ 0.9*L1(y) + -0.81*L2(y)", frame).roots()[["modulus", "period"]], [[0.9, 6]] * 2)


def test_an_open_scale_hides_only_what_depends_on_it():
    result, scaled = fitted("open scale"), fitted("factor")
    unit = result.impulse_responses(3, cause="f")
    assert unit.table.query("effect != 'f'").drop(columns=["cause", "effect", "lag"]).isna().all(axis=None)
    assert_allclose(unit.upper["f", "f"], scaled.impulse_responses(3).upper["f", "f"], rtol=1e-2)
    one_sd = [each.impulse_responses(3, cause="f", effect=["a", "b"], impulse="sd") for each in (result, scaled)]
    assert_allclose(one_sd[0].std_err, one_sd[1].std_err, rtol=2e-3)
    assert_allclose(one_sd[0].upper, one_sd[1].upper, rtol=0.05)  # the two differ in their draws
    assert_allclose(result.variance_decomposition().std_err, scaled.variance_decomposition().std_err, atol=5e-4)
    assert_allclose(result.roots().modulus, scaled.roots().modulus, rtol=1e-4)


OPEN_MODELS = [
    "a ~ b\nb ~ a\nc ~ a + L1(c)",
    "a ~ L1(a)\nb ~ a + L1(a) + L1(b)\na ~~ b\nc ~ L1(b)",
    "a ~ b + L1(a) + L1(b)\nb ~ a + L1(a) + L1(b)\nc ~ L1(c) + a",
    "DEFINE(latent) m\nm ~ L1(a)\nb ~ m + L1(b)\na ~ L1(a)\nc ~ L2(b)",
]


@pytest.mark.parametrize("text", OPEN_MODELS)
def test_a_response_is_nan_exactly_where_the_exact_check_finds_it_unidentifiable(text):
    result = fit(text, case("unidentified")[1], allow_unidentified=True)
    table = pd.concat([result.impulse_responses(3).table, result.long_run_effects().table.assign(lag="long-run")])
    assert table.estimate.isna().any()
    for row in table.itertuples():
        status = judge_effect(result._fit.verdicts, row.cause, row.effect, row.lag).status
        assert np.isnan([row.estimate, row.lower]).tolist() == [status == "unidentifiable"] * 2, row


def test_a_product_of_open_parameters_is_open_at_a_symmetric_maximum():
    result = fit("a ~ b\nb ~ a", case("unidentified")[1], allow_unidentified=True)
    assert result.impulse_responses(0).estimate.isna().all(axis=None)


def test_the_reduced_form_of_an_unidentified_model_is_still_given():
    frame = case("unidentified")[1][["a", "b"]]
    result = fit("a ~ b + L1(a) + L1(b)\nb ~ a + L1(a) + L1(b)", frame, allow_unidentified=True)
    expected = VAR(frame).fit(1)
    assert_allclose(result.reduced_form().coefficients.estimate[["1", "L1(a)", "L1(b)"]], expected.params.T, atol=1e-5)
    assert_allclose(result.roots().modulus, np.sort(1 / np.abs(expected.roots))[::-1], atol=1e-5)


def test_what_the_data_leave_open_is_nan():
    responses = fitted("constant source").impulse_responses(2).estimate
    assert responses["k", "a"].isna().all()
    assert responses["a", "a"].notna().all()
    twins = simulate("a ~ 0.5*L1(a)", 80).assign(b=lambda frame: frame.a.shift(1)).dropna()
    result = fit("a ~ L1(a) + b", twins, allow_unidentified=True)
    assert result.roots().modulus.isna().all()
    with pytest.raises(dsem.UnidentifiedError, match="dynamics of a"):
        result.is_stable()


def test_units_of_measurement_only_scale_the_results():
    text, frame, _ = case("loop")
    scales = pd.Series({"a": 1e9, "b": 1e-6, "x": 1e3})
    plain, scaled = fitted("loop"), fit(text, frame * scales)
    for impulse in ("unit", "sd"):
        one, other = (each.impulse_responses(4, impulse=impulse).table for each in (plain, scaled))
        factor = one.effect.map(scales) / (one.cause.map(scales) if impulse == "unit" else 1)
        assert_allclose(other.lower / factor, one.lower, rtol=1e-5)
    assert_allclose(scaled.variance_decomposition().lower, plain.variance_decomposition().lower, atol=1e-6)


def test_results_can_be_pickled_and_show_names_as_text():
    responses = pickle.loads(pickle.dumps(fitted("loop").impulse_responses(2, intervals=None)))
    assert list(responses.table) == ["cause", "effect", "lag", "estimate", "std_err", "lower", "upper"]
    assert responses.lower.isna().all(axis=None)
    assert "<table" in responses._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps=-1"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 10**12}, "fewer steps"),
        ({"cause": "X"}, "Did you mean 'x'"),
        ({"effect": []}, "one or more"),
        ({"effect": 3}, "effect=3"),
        ({"cause": ["a", "a"]}, "each once"),
        ({"impulse": "orth"}, "'cholesky'"),
        ({"order": ["a", "b"]}, "no effect"),
        ({"cumulative": "no"}, "True or False"),
        ({"level": 95}, "between 0 and 1"),
        ({"intervals": "boot"}, "Did you mean 'bootstrap'"),
        ({"draws": 1}, "draws=1"),
        ({"intervals": "bootstrap", "draws": 10**9}, "fewer draws"),
        ({"seed": -1}, "seed=-1"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"intervals": "fieller"}, "long_run_effects"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(dsem.DsemError, match=message):
        fitted("loop").impulse_responses(**options)
