"""The tables of a result, and fits unit by unit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from simulated import simulate, with_holes

import semopy_dsem as dsem

FRAME = with_holes(simulate("f =~ 1*a + 0.8*b + 0.7*c\nf ~ 0.6*L1(f)", 200), 0.1)
PANEL = simulate("y ~ 0.5*L1(y)", 40, units=5, between=1.0)


@pytest.fixture(scope="module")
def result():
    return dsem.Model("f =~ a + b + c\nf ~ L1(f)").fit(FRAME)


def test_inspect_has_semopys_columns_as_numbers(result):
    table = result.inspect(std_est=True)
    assert list(table) == ["lval", "op", "rval", "Estimate", "Est. Std", "Std. Err", "z-value", "p-value"]
    assert (table.dtypes.iloc[3:] == np.float64).all()
    assert table.set_index(["lval", "op", "rval"]).loc["a", "~", "f"]["Est. Std"] == pytest.approx(0.78, abs=0.08)


def test_intervals_and_covariance_agree_with_the_errors(result):
    errors, intervals = result.std_errors, result.conf_int(0.9)
    assert np.sqrt(np.diag(result.cov_params())) == pytest.approx(errors.fillna(0).to_numpy())
    assert (intervals.upper - intervals.lower).to_numpy() == pytest.approx(3.289707 * errors.to_numpy(), nan_ok=True)


def test_result_is_immutable_and_can_be_pickled(result):
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.inspect(), result.inspect())
    with pytest.raises(AttributeError):
        result.loglik = 0
    table = result.inspect()
    table["Estimate"] = 0.0
    assert result.params["a ~ f"] == 1
    assert pickle.loads(pickle.dumps(result.summary())) == result.summary()


def test_scores_and_imputations_follow_the_callers_rows(result):
    shuffled = FRAME.assign(t=range(200)).set_axis([f"r{i}" for i in range(200)]).sample(frac=1, random_state=0)
    other = dsem.Model("f =~ a + b + c\nf ~ L1(f)").fit(shuffled, time="t")
    scores, imputed = other.factor_scores(), other.imputed()
    assert scores.mean.index.equals(shuffled.index)
    assert scores.mean.f.to_numpy() == pytest.approx(result.factor_scores().mean.f[shuffled.t].to_numpy(), abs=1e-6)
    given = shuffled[["a", "b", "c"]]
    pd.testing.assert_frame_equal(imputed.mean.where(given.notna()), given)
    pd.testing.assert_frame_equal(imputed.std_err > 0, given.isna())


def test_summary_counts_what_was_used_and_escapes_names():
    frame = PANEL.rename(columns={"y": "<b>"}).drop([5, 45])
    summary = (
        dsem.Model("`<b>` ~ L1(`<b>`)").fit(frame, unit="id", time="t", intercepts="pooled", missing="drop").summary()
    )
    assert "191 used of 200, 7 conditioned on, 2 not used" in summary
    assert "<b>" not in summary._repr_html_() and "&lt;b&gt;" in summary._repr_html_()


def test_unit_effects_follow_the_units_means():
    effects = dsem.Model("y ~ L1(y)").fit(PANEL, unit="id", time="t").unit_effects()
    assert np.corrcoef(effects.mean.y, PANEL.groupby("id").y.mean())[0, 1] > 0.99


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_unit_alone_and_a_failing_one(n_jobs, capsys):
    frame, model = PANEL.assign(y=PANEL.y.where(PANEL.id != 2, 1.0)), dsem.Model("y ~ L1(y)")
    table = model.fit_units(frame, unit="id", time="t", n_jobs=n_jobs, progress=n_jobs == 2)
    assert list(table.id) == [0] * 3 + [1] * 3 + [2] + [3] * 3 + [4] * 3
    assert "'y' is constant" in table.error[table.id == 2].item()
    alone = model.fit(frame[frame.id == 3], time="t")
    assert table.Estimate[table.id == 3].to_numpy() == pytest.approx(alone.params.to_numpy())
    assert ("/5" in capsys.readouterr().err) == (n_jobs == 2)


def test_each_unit_is_standardised_by_its_own_variances():
    model = dsem.Model("y ~ L1(y)")
    table = model.fit_units(PANEL, unit="id", time="t", std_est=True)
    alone = model.fit(PANEL[PANEL.id == 3], time="t").inspect(std_est=True)
    assert table["Est. Std"][table.id == 3].to_list() == pytest.approx(alone["Est. Std"].to_list())


def test_each_unit_on_the_multiprocessing_backend():
    from joblib import parallel_config

    model = dsem.Model("y ~ L1(y)")
    with parallel_config(backend="multiprocessing"):
        table = model.fit_units(PANEL, unit="id", time="t", n_jobs=2)
    pd.testing.assert_frame_equal(table, model.fit_units(PANEL, unit="id", time="t"))


@pytest.mark.parametrize("progress", [True, None])
def test_long_fit_counts_its_steps_where_asked(progress, capsys, monkeypatch):
    monkeypatch.setattr("semopy_dsem.estimation.optimize.progress._DELAY", -1.0)
    dsem.Model("f =~ a + b + c").fit(FRAME, progress=progress)
    assert ("Fitting" in capsys.readouterr().err) == bool(progress)


def test_fit_units_needs_units():
    with pytest.raises(dsem.OptionError, match="unit="):
        dsem.Model("y ~ L1(y)").fit_units(PANEL[["y"]])
