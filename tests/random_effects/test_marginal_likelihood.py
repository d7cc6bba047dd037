"""The marginal likelihood, its maximum and its curvature, beside a sum over a plain grid."""

import numpy as np
import pytest
from brute_force_quadrature import unit_integrals
from varying_panels import autoregressions, diary, mixed_bag, multilevel_var

import semopy_dsem as dsem
from semopy_dsem.estimation.random_effects import information, maximisation, refinement

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")

KEYS = {"unit": "id", "time": "time"}
TEXTS = {
    "second lag": "y ~ L1(y) + rv()*L2(y)",
    "source with gaps": "y ~ L1(y) + rv()*x",
    "one effect on two paths": "x ~ rv(s)*L1(x)\ny ~ rv(s)*L1(y) + L1(x)\nx ~~ y",
    "variance beside a covariance": "x, y ~ L1(x + y)\nx ~~ y\ny ~~ rv()*y",
    "loop": "level: 1\ny ~ rv(s)*x + q\nx ~ y + p\nlevel: 2\nx ~~ y",
    "lagged factor": "level: 1\nf =~ a + b + c\nf ~ rv(s)*L1(f)\nlevel: 2\na ~~ a\nb ~~ b\nc ~~ c",
    "loading": "f =~ a + rv()*b + c",
    "predictor and outcome": "level: 1\ny ~ rv(s)*L1(y)\nlevel: 2\ny + s ~ trait\noutcome ~ 3*s + y",
    "constraint": "level: 1\ny ~ rv(s)*p + a*q + b*x\nlevel: 2\ny ~~ y\nb == a^2",
}


def brute_force(result, frame, points=31, **changes):
    fit = result._fit
    return unit_integrals(fit.table, fit.named(fit.theta) | changes, frame, points)


@pytest.mark.parametrize("kind", [kind for kind in TEXTS if kind != "constraint"])
def test_the_likelihood_and_each_units_effect_equal_brute_force(kind):
    frame = mixed_bag(5, units=30, waves=4, days=2)
    result = dsem.Model(TEXTS[kind]).fit(frame, **KEYS, day="day")
    logliks, means, errors = brute_force(result, frame)
    assert result._fit.joint_loglik == pytest.approx(logliks.sum(), abs=0.01)
    effect = next(row.random for row in result._fit.table.rows if row.random)
    ours = result.unit_effects()
    assert np.abs(ours[0][effect].to_numpy() - means[:, 0]).max() < 0.002
    assert np.abs(ours[1][effect].to_numpy() - errors[:, 0]).max() < 0.002


def test_two_effects_in_short_series_equal_brute_force():
    frame = autoregressions(3, 60, 8, slope_sd=0.25, log_variance_sd=0.8, missed=0.2)
    text = "level: 1\ny ~ rv(phi)*L1(y)\ny ~~ rv(v)*y\nlevel: 2\ny ~~ phi"
    result = dsem.Model(text).fit(frame, **KEYS)
    assert result.params[["phi ~~ phi [between]", "v ~~ v [between]"]].min() > 0.02
    assert result.loglik == pytest.approx(brute_force(result, frame)[0].sum(), abs=0.01)


def test_units_with_two_modes_near_a_unit_root_equal_brute_force():
    frame = autoregressions(495, 100, 10, missed=0.3)
    result = dsem.Model("y ~ rv(phi)*L1(y)").fit(frame, **KEYS)
    logliks, means, _ = brute_force(result, frame, 161)
    assert result.loglik == pytest.approx(logliks.sum(), abs=0.002)
    assert np.abs(result.unit_effects().mean["phi"].to_numpy() - means[:, 0]).max() < 0.002


@pytest.mark.parametrize("initial", [None, "free"])
def test_the_estimate_is_brute_forces_maximum_with_its_curvature(initial):
    """A step of one standard error along a column of the covariance matrix lowers the log-likelihood by a half."""
    frame = autoregressions(4, 60, 8, slope_sd=0.3, log_variance_sd=0)
    result = dsem.Model("y ~ rv(phi)*L1(y)").fit(frame, **KEYS, se="observed", initial=initial)
    fit, step = result._fit, 0.1
    names, top = [parameter.name for parameter in fit.table.parameters], brute_force(result, frame, 61)[0].sum()
    for name in ("phi ~ 1 [between]", "phi ~~ phi [between]", "y ~~ y"):
        direction = fit.covariance[names.index(name)] / result.std_errors[name]
        ahead, behind = (
            brute_force(result, frame, 61, **fit.named(fit.theta + size * direction))[0].sum() for size in (step, -step)
        )
        assert abs(ahead - behind) / (2 * step) < 0.02
        assert (2 * top - ahead - behind) / step**2 == pytest.approx(1, abs=0.03), name


def test_a_nonlinear_constraint_holds_at_the_maximum():
    frame = mixed_bag(6, missed=0)
    result = dsem.Model(TEXTS["constraint"]).fit(frame, unit="id")
    a, b = result.params[["y ~ q", "y ~ x"]]
    assert b == pytest.approx(a**2)
    for step in (-0.02, 0.02):
        fixed = TEXTS["constraint"].replace("a*q + b*x", f"{a + step}*q + {(a + step) ** 2}*x").removesuffix("b == a^2")
        drop = result.loglik - dsem.Model(fixed).fit(frame, unit="id").loglik
        assert 0 < drop < 1


def test_draws_agree_with_a_grid(monkeypatch):
    frame, model = diary(2, 40, 3, 5, 2, 0.0, 0.25), dsem.Model(multilevel_var(2))
    drawn = model.fit(frame, **KEYS, day="day")
    monkeypatch.setitem(refinement._GRIDS, 4, (3, 5))
    monkeypatch.setitem(refinement._GRID_TOLERANCE, 4, 0.0)
    monkeypatch.setattr(information, "has_long_series", lambda model: True)
    grid = model.fit(frame, **KEYS, day="day")
    errors = grid.std_errors[grid.std_errors > 0]
    assert ((drawn.params - grid.params)[errors.index].abs() < 0.1 * errors).all()
    assert drawn.loglik == pytest.approx(grid.loglik, abs=0.2)


def test_the_shortcuts_for_costly_fits_change_little(monkeypatch):
    frame, model = diary(3, 60, 20, 6, 2, 0.25, 0.12), dsem.Model(multilevel_var(2))
    full = model.fit(frame, **KEYS, day="day")
    monkeypatch.setattr(refinement, "_CHEAP_WORK", 1)
    quick = model.fit(frame, **KEYS, day="day")
    errors = full.std_errors[full.std_errors > 0]
    assert ((quick.params - full.params)[errors.index].abs() < 0.1 * errors).all()
    assert (quick.std_errors[errors.index] / errors).between(0.95, 1.05).all()


def test_third_derivatives_give_the_standard_errors_of_differences(monkeypatch):
    """Without them those of the variances are up to 16% too large here."""
    frame, model = diary(4, 60, 6, 6, 2, 0.2, 0.15), dsem.Model(multilevel_var(2))
    quick = model.fit(frame, **KEYS, day="day")
    for module in (information, maximisation):
        monkeypatch.setattr(module, "has_long_series", lambda model: False)
    exact = model.fit(frame, **KEYS, day="day").std_errors
    assert (quick.std_errors / exact)[exact > 0].between(0.97, 1.03).all()
