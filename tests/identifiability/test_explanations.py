import json
import pickle

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov

import semopy_dsem as dsem
from semopy_dsem.system import Layout


def reasons(text):
    return {f"{row.lval} {row.op} {row.rval}": row.reason for row in dsem.identify(text).table.itertuples()}


@pytest.mark.parametrize(
    ("text", "row", "words"),
    [
        ("m ~ x; y ~ m + L1(y)", "y ~ m", "recursive with uncorrelated disturbances"),
        ("y ~ p + q; p ~ L1(x); q ~ z; y ~~ p + q", "y ~ p", "instruments: L1(x), z"),
        ("x ~ y; y ~ x", "x ~ y", "the loop through x and y lacks an instrument; confounded with y ~ x"),
        ("y ~ x; y ~~ x", "y ~ x", "share both a path and a covariance"),
        ("f =~ NA*a + b + c", "a ~ f", "no scale is set for the latent variable f"),
        ("f =~ a + b", "b ~ f", "too few indicators for f"),
        ("DEFINE(latent) f; f ~ x", "f ~ x", "no effect on anything observed"),
        ("s ~ 1*a + 1*b; s ~~ 0*s; y ~ s + a + b", "y ~ s", "identity"),
        ("f =~ NA*a + b + c; f ~~ 1*f", "a ~ f", "sign of f: harmless"),
        ("a ~ b; b ~ c; c ~ a", "a ~ b", "2 solutions"),
    ],
)
def test_reasons(text, row, words):
    assert words in reasons(text)[row]


def test_groups_are_separate_and_count_what_they_lack():
    report = dsem.identify("f =~ NA*a + b + c\np ~ q + r; q ~ p + r; r ~ p + q")
    groups = {frozenset(name[0] for name in group.rows): group.missing_restrictions for group in report.confounded}
    assert groups == {frozenset("abcf"): 1, frozenset("pqr"): 3}


def test_identifiable_combinations_are_identifiable():
    text = "f =~ NA*x + a*x + b*y + c*z; f ~~ v*f; f ~ g*w"
    (group,) = dsem.identify(text).confounded
    assert {"a*g", "b*g", "a^2*v"} <= set(group.identifiable_combinations)
    rows = "".join(f"\nt{i} := {combination}" for i, combination in enumerate(group.identifiable_combinations))
    assert set(dsem.identify(text + rows).table.query("op == ':='").status) == {"global"}


@pytest.mark.parametrize(
    ("text", "solutions", "only_signs"),
    [
        ("f =~ NA*a + b + c; g =~ NA*d + e + h; f ~~ 1*f; g ~~ 1*g", 4, True),
        ("f =~ NA*a + l*b + c; g =~ NA*d + l*e + h; f ~~ 1*f; g ~~ 1*g", 2, True),
        ("DEFINE(latent) e; y ~~ 0*y; e ~~ 1*e; y ~ e + L1(e)", 4, False),
        ("y ~ a*x + b*z; y ~~ z; a == b^2", 2, False),
    ],
)
def test_solutions_are_counted_and_signs_told_apart(text, solutions, only_signs):
    (group,) = dsem.identify(text).ambiguities
    assert (group.solutions, group.only_signs) == (solutions, only_signs)


def law(specification, values):
    """Autocovariances of a model with lags up to 1, by SciPy's Lyapunov solver, with sources as unit white noise."""
    system = Layout(specification).system(np.array([float(values.get(r.name, r.value)) for r in specification.rows]))
    omega = system.omega + np.diag([name in specification.sources for name in specification.variables])
    impact = np.linalg.inv(np.eye(len(omega)) - system.paths[0])
    transition = impact @ system.paths[1:].sum(axis=0)
    assert np.abs(np.linalg.eigvals(transition)).max() < 1
    assert np.linalg.eigvalsh(omega).min() > -1e-9
    covariance = solve_discrete_lyapunov(transition, impact @ omega @ impact.T)
    mean = np.linalg.solve(np.eye(len(omega)) - system.paths.sum(axis=0), system.intercepts)
    seen = [specification.position[name] for name in specification.observed]
    lagged = [(np.linalg.matrix_power(transition, h) @ covariance)[np.ix_(seen, seen)] for h in range(6)]
    return np.concatenate([mean[seen], *map(np.ravel, lagged)])


@pytest.mark.parametrize(
    "text",
    [
        "a ~ b; b ~ c; c ~ a; y ~ a + x + L1(y)",
        "a ~ b; b ~ c; c ~ d; d ~ e; e ~ a",
        "DEFINE(latent) e; y ~~ 0*y; y ~ 1*e + L1(e) + L1(y) + x",
        "f =~ y; DEFINE(latent) g; y ~ 1*g; f ~ L1(f); g ~ L1(g)",
    ],
)
def test_twins_are_admissible_and_have_the_same_law(text):
    report = dsem.identify(text)
    (twins,) = report.twins()
    assert (twins.one - twins.other).abs().max() > 0.01
    assert law(report.specification, twins.one) == pytest.approx(law(report.specification, twins.other), abs=1e-6)
    assert "give the same autocovariances" in str(report)


def test_the_report_says_when_no_twin_is_admissible():
    report = dsem.identify("DEFINE(latent) e; y ~~ 0*y; y ~ 1*e + a*L1(e); -1 < a < 1")
    assert report.twins() == []
    assert "No second solution" in str(report)


@pytest.mark.parametrize(
    ("text", "question", "status"),
    [
        ("DEFINE(latent) m; m ~ x; y ~ m", ("x", "y"), "global"),
        ("DEFINE(latent) m; m ~ x; y ~ m", ("m", "y"), "unidentifiable"),
        ("DEFINE(latent) m; m ~ x + L1(m); y ~ L1(m)", ("x", "y", 3), "global"),
        ("DEFINE(latent) m; m ~ x + L1(m); y ~ L1(m)", ("x", "y", "long-run"), "global"),
        ("p ~ q + z; q ~ p + z", ("z", "p"), "global"),
        ("p ~ q + z; q ~ p + z", ("q", "p"), "unidentifiable"),
        ("a ~ b; b ~ c; c ~ a", ("a", "b"), "local"),
        ("f =~ NA*a + b + c; f ~~ 1*f; f ~ x", ("f", "a"), "local"),
        ("f =~ NA*a + b + c; f ~~ 1*f; f ~ x", ("x", "a"), "global"),
        ("y ~ x; y ~~ x", ("y", "x"), "global"),
    ],
)
def test_effects(text, question, status):
    assert dsem.identify(text).effect(*question).status == status


def test_bad_questions_about_effects():
    report = dsem.identify("income ~ x + 1*L1(income)")
    with pytest.raises(dsem.OptionError, match="Did you mean 'income'"):
        report.effect("x", "incme")
    with pytest.raises(dsem.UnidentifiedError, match="unit root"):
        report.effect("x", "income", "long-run")


def test_a_report_puts_problems_first_and_survives_pickling():
    report = dsem.identify("y ~ L1(y)\n`<b>` ~ q; q ~ `<b>`\na ~ b; b ~ c; c ~ a")
    text = str(report)
    assert text.index("Unidentifiable") < text.index("Repairs") < text.index("Local") < text.index("y ~ L1(y)")
    assert "<b>" not in report._repr_html_() and "&lt;b&gt;" in report._repr_html_()
    assert list(report.table.columns) == ["lval", "op", "rval", "label", "status", "reason"]
    copy = pickle.loads(pickle.dumps(report))
    assert json.dumps(copy.to_dict()) == json.dumps(report.to_dict())
    assert copy.effect("a", "b").status == "local"
    with pytest.raises(AttributeError):
        report.status = "global"
