import pickle

import numpy as np
import pytest

from semopy_dsem.identifiability import check
from semopy_dsem.identifiability.equivalents import equivalent_solutions, search
from semopy_dsem.syntax import read_model
from semopy_dsem.system import Layout, reduced_form

MOVING_AVERAGE = "DEFINE(latent) e; y ~~ 0*y; y ~ 1*e + "


def ring(size, name="v"):
    return "\n".join(f"{name}{i} ~ {name}{(i + 1) % size}" for i in range(size))


def solutions_at(text, seed=0, **values):
    verdicts = pickle.loads(pickle.dumps(check(read_model(text), 120)))
    specification, random = verdicts.specification, np.random.default_rng(seed)
    variances = {row.value for row in specification.rows if row.is_variance}
    names = [parameter.name for parameter in specification.parameters]
    usual = [random.uniform(0.5, 2) if name in variances else random.uniform(0.1, 0.4) for name in names]
    theta = np.array([values.get(name, value) for name, value in zip(names, usual, strict=True)])
    return specification, theta, equivalent_solutions(verdicts, theta)


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("b ~ a; c ~ b; a ~ c; a, b, c ~ L1:2(a + b + c) + x", 1),
        (ring(100), 1),
        ("\n".join(f"{ring(3, name)}; u ~~ {name}0 + {name}1 + {name}2" for name in "abc"), 7),
        ("x ~ a*y; y ~ b*x; a == 2*b", 1),
        ("y ~ a*x + b*z; y ~~ z; x ~~ 0*z; a == b^2", 1),
    ],
)
def test_every_twin_of_an_observed_loop_is_found_and_has_the_same_reduced_form(text, others):
    specification, theta, found = solutions_at(text, **{"u ~~ u": 30.0})
    layout = Layout(specification)
    assert (len(found.solutions), len(found.warnings)) == (others, 1)
    forms = [reduced_form(layout.system(layout.row_values(values))) for values in (theta, *found.solutions)]
    for form in forms[1:] if not specification.white_noise else ():
        for one, other in zip(form[1:], forms[0][1:], strict=True):
            assert one == pytest.approx(other, abs=1e-7)


def test_each_root_of_a_moving_average_can_be_inverted():
    specification, _, found = solutions_at(MOVING_AVERAGE + "a*L1(e) + b*L2(e)", a=0.9, b=0.2)
    assert [parameter.name for parameter in specification.parameters[:2]] == ["a", "b"]
    pairs = sorted((round(twin[0], 6), round(twin[1], 6)) for twin in found.solutions)
    assert pairs == [(2.4, 0.8), (3.0, 1.25), (4.5, 5.0)]


def test_a_drift_does_not_hide_the_twin():
    _, _, found = solutions_at(MOVING_AVERAGE + "a*L1(e) + 1*L1(y)", a=0.5)
    assert [twin[0] for twin in found.solutions] == [pytest.approx(2)]


def test_solutions_that_were_not_found_are_still_warned_of(monkeypatch):
    monkeypatch.setattr(search, "_EFFORT", 0)
    _, _, found = solutions_at(ring(3))
    assert found.solutions == ()
    assert "Of the 2 that the check counts, 1 was not found" in found.warnings[0]


def test_a_twin_that_a_written_bound_excludes_is_no_concern():
    assert solutions_at(MOVING_AVERAGE + "a*L1(e); -1 < a < 1", a=0.5)[2] == ((), ())


@pytest.mark.parametrize("seed", range(2))
def test_all_four_solutions_of_a_tangle_of_loops_are_accounted_for(seed):
    text = "v1 ~ v3; v2 ~ v3; v3 ~ v4 + v6; v4 ~ v1 + v6; v5 ~ v4; v6 ~ v1 + v3 + v5; v7 ~ v2 + v5; v4 ~~ v5"
    (warning,) = solutions_at(text, seed)[2].warnings
    assert "not found" not in warning
