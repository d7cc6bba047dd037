"""What a user may rely on in a fit with rv(): the truth, boundaries, invariance and refusals."""

import numpy as np
import pandas as pd
import pytest
from varying_panels import autoregressions, coupled_pairs, diary, multilevel_var, responding_source, small_study, urges

import semopy_dsem as dsem
from semopy_dsem.data import series_for
from semopy_dsem.estimation.multilevel import PanelData, PanelProblem
from semopy_dsem.estimation.random_effects.starting_values import starts
from semopy_dsem.options import FitOptions
from semopy_dsem.syntax import read_model

KEYS = {"unit": "id", "time": "time"}
SLOPE = "y ~ rv(phi)*L1(y)"
BOTH = SLOPE + "\ny ~~ rv(v)*y"


def test_ten_waves_with_missed_prompts_recover_the_slopes():
    frame = autoregressions(1, 600, 10, log_variance_sd=0, missed=0.3)
    result = dsem.Model(SLOPE).fit(frame, **KEYS)
    for row, truth in {"y ~ L1(y)": 0.4, "phi ~~ phi [between]": 0.04, "y ~~ y": 1.0}.items():
        assert abs(result.params[row] - truth) < 3 * result.std_errors[row] < 0.15
    means, errors = result.unit_effects()
    misses = (means["phi"] - frame.groupby("id")["true_slope"].first()).abs() / errors["phi"]
    assert 0.9 < (misses < 1.96).mean() < 0.99


def test_a_variance_of_zero_is_the_common_model_with_a_note():
    frame = autoregressions(2, 60, 25, slope_sd=0, log_variance_sd=0)
    with pytest.warns(dsem.DsemWarning, match="Estimated at zero: the variance of `phi`"):
        result = dsem.Model(SLOPE).fit(frame, **KEYS)
    common = dsem.Model("y ~ L1(y)").fit(frame, **KEYS)
    assert result.params["phi ~~ phi [between]"] == 0
    assert result.loglik == pytest.approx(common.loglik, abs=0.005)
    assert result.params["y ~ L1(y)"] == pytest.approx(common.params["y ~ L1(y)"], abs=1e-3)


def test_explosive_units_and_equal_means_are_fitted():
    values = {"phi ~ 1 [between]": 0.7, "phi ~~ phi [between]": 0.04}
    result = dsem.Model(SLOPE).fit(dsem.simulate(SLOPE, 12, units=150, values=values, seed=0))
    for row, truth in values.items():
        assert abs(result.params[row] - truth) < 3 * result.std_errors[row] < 0.15
    assert 0 < result.unstable_share < 0.2


@pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")
def test_draws_do_not_depend_on_the_run_the_labels_or_the_order_of_lines():
    frame, text = diary(4, 30, 6, 6, 2, 0.2, 0.15), multilevel_var(2)
    first, again = (dsem.Model(text).fit(frame, **KEYS, day="day") for _ in range(2))
    pd.testing.assert_frame_equal(first.inspect(), again.inspect(), check_exact=True)
    relabelled = frame.assign(id=(7 * frame["id"]) % 30).sort_values(["id", "day", "time"])
    other = dsem.Model("y2 ~~ y1\ny2, y1 ~ rv()*L1(y2 + y1)").fit(relabelled, **KEYS, day="day")
    assert other.loglik == pytest.approx(first.loglik, abs=1e-3)
    assert (other.params - first.params).abs().max(skipna=False) < 1e-3


def test_the_units_of_a_column_only_rescale_the_result():
    frame = autoregressions(5, 50, 20)
    plain, scaled = (dsem.Model(BOTH).fit(one, **KEYS) for one in (frame, frame.assign(y=1e4 * (frame["y"] + 1e3))))
    rows = ["y ~ L1(y)", "phi ~~ phi [between]", "v ~~ v [between]"]
    assert scaled.params[rows].to_numpy() == pytest.approx(plain.params[rows].to_numpy(), abs=1e-3)
    assert scaled.std_errors[rows].to_numpy() == pytest.approx(plain.std_errors[rows].to_numpy(), rel=0.01)
    assert scaled.params["y ~~ y"] == pytest.approx(1e8 * plain.params["y ~~ y"], rel=1e-3)
    assert scaled.loglik == pytest.approx(plain.loglik - len(frame) * np.log(1e4), abs=0.01)


def test_groups_without_ties_are_separate_fits():
    parts = {"a": autoregressions(6, 40, 20), "b": autoregressions(7, 40, 20)}
    frame = pd.concat([parts["a"].assign(arm="a"), parts["b"].assign(arm="b", id=parts["b"]["id"] + 40)])
    joint = dsem.Model(SLOPE).fit(frame, **KEYS, group="arm")
    alone = {arm: dsem.Model(SLOPE).fit(part, **KEYS) for arm, part in parts.items()}
    assert joint.loglik == pytest.approx(sum(one.loglik for one in alone.values()), abs=0.01)
    assert joint.params["y ~ L1(y) [group b]"] == pytest.approx(alone["b"].params["y ~ L1(y)"], abs=1e-3)


def test_the_same_data_have_the_same_likelihood_when_applied():
    frame = urges(3, 40, 20, missed=0.2)
    result = dsem.Model("urge ~ L1(urge) + rv()*stress").fit(frame, **KEYS)
    assert result.apply(frame).loglik == pytest.approx(result.loglik, abs=0.01)


@pytest.mark.parametrize("first_rows_vary", [False, True])
def test_a_unit_that_never_varies_is_named(first_rows_vary):
    frame = autoregressions(8, 30, 20)
    frame.loc[(frame["id"] == 17) & (frame["time"] >= first_rows_vary), "y"] = 3.0
    with pytest.raises(dsem.DataError, match="'y' never varies in unit 17"):
        dsem.Model(BOTH).fit(frame, **KEYS)


def test_one_explosive_unit_does_not_spoil_the_start():
    """It pulls the common autoregression to 1."""
    frame = autoregressions(3, 100, 40)
    assert frame["true_slope"].max() > 1
    slope = dsem.Model(BOTH).fit(frame, **KEYS).params["y ~ L1(y)"]
    assert slope == pytest.approx(frame["true_slope"].mean(), abs=0.04)


def test_a_unit_that_outweighs_all_others_is_fitted():
    frame = autoregressions(410, 100, 40)
    result = dsem.Model(BOTH).fit(frame, **KEYS)
    assert frame["y"].abs().max() > 1000
    assert abs(result.params["y ~ L1(y)"] - frame["true_slope"].mean()) < 2 * result.std_errors["y ~ L1(y)"] < 0.07
    assert result.unit_effects().mean["phi"].max() == pytest.approx(frame["true_slope"].max(), abs=0.005)


def test_four_slopes_with_units_near_a_unit_root_are_recovered():
    result = dsem.Model(multilevel_var(2)).fit(coupled_pairs(4, 100, 30), **KEYS)
    for row in ("y1 ~ L1(y1)", "y2 ~ L1(y2)"):
        assert abs(result.params[row] - 0.4) < 3 * result.std_errors[row] < 0.12


def test_the_start_is_definite_where_the_common_models_level_2_is_not():
    written, options = read_model("y ~ L1(y) + rv()*x"), FitOptions("time", "id")
    problem = PanelProblem(PanelData(written, series_for(written, responding_source(0, 150, 6), options), options))
    between = problem.cells.split(problem.cells(next(starts(problem, {})).internal)).between[0]
    assert np.linalg.eigvalsh(between[:, : len(between)]).min() > 0


def test_a_stationary_start_is_refused():
    with pytest.raises(dsem.DsemError, match="cannot be used with rv"):
        dsem.Model(SLOPE).fit(autoregressions(9, 30, 10), **KEYS, initial="stationary")


@pytest.mark.parametrize("seed", [4, 10])
def test_steps_that_swing_to_and_fro_settle(seed):
    frame = small_study(30, 30, seed).rename(columns={"t": "time"})
    common, varying = (dsem.Model(f"y, w ~ {rv}L1(y + w); y ~~ w").fit(frame, **KEYS) for rv in ("", "rv()*"))
    assert 0 < varying.loglik - common.loglik < 10


def test_effects_that_are_perfectly_correlated_have_a_maximum():
    text = "level: 1\n y ~ rv(p)*L1(y); y ~~ rv(v)*y\nlevel: 2\n y, p, v ~ arm; y ~~ p + v; p ~~ v"
    result = dsem.Model(text).fit(small_study(40, 5, 9, days=5), unit="id", time="t", day="day")
    assert any("singular" in warning for warning in result.warnings)
    assert 0.03 < result.std_errors["y ~ L1(y)"] < 0.07
