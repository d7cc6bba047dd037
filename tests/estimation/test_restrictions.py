"""Ties, constraints, bounds and identities, against a general optimiser on a likelihood written out here."""

import numpy as np
import pytest
from scipy.optimize import minimize
from simulated import simulate, with_holes

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")
FRAME = simulate("y ~ 0.5*L1(y) + 0.8*x + -0.3*z + 1*1", 300, persistence=0.5)
MODEL = "y ~ a*L1(y) + b*x + c*z + d*1\n"


@pytest.mark.parametrize(
    ("line", "kind", "rule"),
    [
        ("a == b", "eq", lambda a, b, c, d: a - b),
        ("a == d", "eq", lambda a, b, c, d: a - d),
        ("c == -a*b", "eq", lambda a, b, c, d: c + a * b),
        ("b == exp(c)", "eq", lambda a, b, c, d: b - np.exp(c)),
        ("d == 0", "eq", lambda a, b, c, d: d),
        ("BOUND(0, 0.3) a", "ineq", lambda a, b, c, d: 0.3 - a),
        ("d > 2", "ineq", lambda a, b, c, d: d - 2),
        ("a + b < 1", "ineq", lambda a, b, c, d: 1 - a - b),
        ("a + b < 2", "ineq", lambda a, b, c, d: 2 - a - b),
        ("a^2 + b^2 < 0.5", "ineq", lambda a, b, c, d: 0.5 - a**2 - b**2),
    ],
)
def test_restricted_regression(line, kind, rule):
    causes = np.column_stack([FRAME.y.shift(), FRAME.x, FRAME.z, np.ones(len(FRAME))])[1:]
    peer = minimize(
        lambda v: np.mean((FRAME.y[1:] - causes @ v) ** 2),
        [0.3, 0.5, -0.3, 1.0],
        constraints={"type": kind, "fun": lambda v: rule(*v)},
        method="SLSQP",
        tol=1e-13,
    )
    result = dsem.Model(MODEL + line).fit(FRAME)
    names = ["y ~ L1(y)", "y ~ x", "y ~ z", "y ~ 1", "y ~~ y"]
    assert result.params[names].to_numpy() == pytest.approx([*peer.x, peer.fun], abs=1e-5)


@pytest.mark.parametrize("holes", [0, 0.1])
def test_binding_limit_is_named_and_treated_as_an_equality(holes):
    frame = with_holes(FRAME, holes)
    limited, equal = (dsem.Model(f"{MODEL}a + b {sign} 1").fit(frame) for sign in ("<", "=="))
    assert "a + b < 1" in limited.warnings[0]
    assert limited.loglik == pytest.approx(equal.loglik, abs=1e-6)
    assert limited.std_errors.to_numpy() == pytest.approx(equal.std_errors.to_numpy(), rel=1e-3)


def test_defined_row_has_the_error_of_the_same_model_written_in_it():
    defined = dsem.Model(MODEL + "total := b / (1 - a)").fit(FRAME)
    direct = dsem.Model("y ~ a*L1(y) + b*x + total*z\nb == total*(1 - a)").fit(FRAME.assign(z=0.0))
    other = dsem.Model("y ~ a*L1(y) + b*x\ntotal := b / (1 - a)").fit(FRAME)
    assert (other.params["total"], other.std_errors["total"]) == pytest.approx(
        (direct.params["y ~ z"], direct.std_errors["y ~ z"]), rel=1e-5
    )
    assert tuple(defined.inspect().iloc[-1, :3]) == ("total", ":=", "b / (1 - a)")


def test_undefined_row_has_no_error():
    result = dsem.Model(MODEL + "logarithm := log(c)").fit(FRAME)
    assert result.params["y ~ z"] < 0
    assert result.inspect().iloc[-1, 3:].isna().all()


def test_model_without_free_parameters_has_a_likelihood():
    errors = (FRAME.y - 0.5 * FRAME.y.shift())[1:]
    result = dsem.Model("y ~ 0.5*L1(y) + 0*1\ny ~~ 1*y").fit(FRAME)
    assert result.loglik == pytest.approx(-0.5 * (errors**2 + np.log(2 * np.pi)).sum())


def test_written_moments_of_sources_are_the_samples_and_change_nothing_else():
    plain, written = (dsem.Model(MODEL + line).fit(FRAME) for line in ("", "x ~~ z"))
    assert written.loglik == plain.loglik
    assert written.params["x ~~ z"] == pytest.approx(np.cov(FRAME.x[1:], FRAME.z[1:], ddof=0)[0, 1])


def test_source_that_covaries_with_a_modelled_variable_is_still_conditioned_on():
    tied = dsem.Model("y ~ x + L1(y)\nz ~~ 0*y").fit(FRAME)
    assert tied.loglik == pytest.approx(dsem.Model("y ~ x + L1(y)\nz ~ x").fit(FRAME).loglik, abs=1e-6)


ACCOUNTS = simulate("c ~ 0.5*g + 0.2*L1(c)\ng ~ 1*c + 1*i\ng ~~ 0*g", 300, persistence=0.5)
KEYNES = "c ~ g + L1(c)\ng ~ 1*c + 1*i\ng ~~ 0*g"


@pytest.mark.parametrize("holes", [0, 0.15])
def test_identity_equals_the_model_with_it_substituted(holes):
    frame = with_holes(ACCOUNTS, holes, columns=["c"])
    reduced = dsem.Model("c ~ b*i + L1(c)\nslope := b / (1 + b)").fit(frame)
    result = dsem.Model(KEYNES).fit(frame.assign(g=frame.c + frame.i))
    assert result.loglik == pytest.approx(reduced.loglik, abs=1e-6)
    assert result.params["c ~ g"] == pytest.approx(reduced.params["slope"], abs=1e-6)
    assert result.std_errors["c ~ g"] == pytest.approx(reduced.std_errors["slope"], rel=1e-3)


def test_identity_restores_a_missing_term_and_gives_its_own_free_terms():
    whole = dsem.Model(KEYNES).fit(ACCOUNTS)
    holed = dsem.Model("c ~ g + L1(c)\ng ~ c + i\ng ~~ 0*g").fit(with_holes(ACCOUNTS, 0.2, columns=["c"]))
    assert holed.loglik == pytest.approx(whole.loglik, abs=1e-6)
    assert holed.params[["g ~ c", "g ~ i", "g ~ 1"]].to_numpy() == pytest.approx([1, 1, 0], abs=1e-10)


def test_broken_identity_is_shown_by_row():
    with pytest.raises(dsem.DataError, match=r"'g' an exact identity.* time 7 "):
        dsem.Model(KEYNES).fit(ACCOUNTS.assign(g=ACCOUNTS.g + (ACCOUNTS.index == 7)))
