"""Fits with rv() beside lavaan, lme4 and JAGS, whose scripts and output are in tests/references/random_effects."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from varying_panels import URGE

import semopy_dsem as dsem

FOLDER = Path(__file__).parents[1] / "references" / "random_effects"
SLOPES = pd.read_csv(FOLDER / "slopes.csv")
RECORDED = json.loads((FOLDER / "slopes.json").read_text())


def key_of(row):
    left, operator, right = row["lhs"], row["op"], row["rhs"]
    cell = {"=~": (right, "~", left), "~1": (left, "~", "1"), "~~": (min(left, right), "~~", max(left, right))}
    return *cell.get(operator, (left, operator, right)), int(row["level"])


@pytest.mark.parametrize("case", RECORDED["lavaan"])
def test_slopes_without_lags_equal_lavaans(case):
    recorded = RECORDED["lavaan"][case]
    result = dsem.Model(recorded["text"]).fit(SLOPES, unit="id", se="observed")
    ours = result.inspect().set_index(["lval", "op", "rval", "level"]).loc[list(map(key_of, recorded["rows"]))]
    theirs = pd.DataFrame(recorded["rows"], ours.index)
    assert ((ours["Estimate"] - theirs["est"]).abs() < 0.01 * theirs["se"]).all()
    assert ((ours["Std. Err"] / theirs["se"] - 1).abs() < 0.01).all()
    assert result.loglik == pytest.approx(recorded["loglik"], abs=0.005)


def test_correlated_slopes_and_each_units_effects_equal_lme4s():
    text = "level: 1\n y ~ rv(s1)*x1 + rv(s2)*x2\nlevel: 2\n y + s1 ~ w\n y ~~ s1 + s2\n s1 ~~ s2"
    result, recorded = dsem.Model(text).fit(SLOPES, unit="id", se="observed"), RECORDED["lme4"]["correlated"]
    fixed, covariance = recorded["fixed"], np.array(recorded["covariance"])
    names = {"y ~ 1": "(Intercept)", "s1 ~ 1": "x1", "s2 ~ 1": "x2", "y ~ w": "w", "s1 ~ w": "x1:w"}
    theirs = {f"{row} [between]": fixed[term] for row, term in names.items()} | {"y ~~ y": recorded["residual"]}
    for (i, one), (j, other) in [(a, b) for a in enumerate(["y", "s1", "s2"]) for b in enumerate(["y", "s1", "s2"])]:
        theirs[f"{min(one, other)} ~~ {max(one, other)} [between]"] = covariance[i, j]
    theirs = pd.Series(theirs)
    assert ((result.params[theirs.index] - theirs).abs() < 0.01 * result.std_errors[theirs.index]).all()
    assert result.loglik == pytest.approx(recorded["loglik"], abs=1e-3)

    w = SLOPES.groupby("id")["w"].first()
    explained = np.outer(w, [fixed["w"], fixed["x1:w"], 0]) + np.array([fixed["(Intercept)"], fixed["x1"], fixed["x2"]])
    means, errors = (frame[["y", "s1", "s2"]] for frame in result.unit_effects())
    assert np.abs(means.to_numpy() - explained - recorded["effects"]).max() < 1e-3
    assert np.abs(errors.to_numpy() - recorded["effect_errors"]).max() < 1e-3


def test_a_correlation_of_one_is_lme4s_singular_fit_with_a_note():
    recorded = RECORDED["lme4"]["singular"]
    assert recorded["is_singular"]
    with pytest.warns(dsem.DsemWarning, match="estimated as singular"):
        result = dsem.Model("level: 1\n aligned ~ rv(s)*x2\nlevel: 2\n aligned ~~ s").fit(SLOPES, unit="id")
    rows = ["aligned ~~ aligned [between]", "aligned ~~ s [between]", "s ~~ s [between]"]
    theirs = np.array(recorded["covariance"])[[0, 0, 1], [0, 1, 1]]
    assert ((result.params[rows] - theirs).abs() < 0.01 * result.std_errors[rows]).all()
    assert result.params[rows[1]] ** 2 <= result.params[rows[0]] * result.params[rows[2]]
    assert result.loglik == pytest.approx(recorded["loglik"], abs=1e-3)


def test_a_diary_model_is_within_half_a_posterior_deviation_of_jags():
    posterior = pd.DataFrame(json.loads((FOLDER / "urges.json").read_text()))
    result = dsem.Model(URGE).fit(pd.read_csv(FOLDER / "urges.csv"), unit="id", time="time", se="observed")
    assert ((result.params[posterior.index] - posterior["mean"]).abs() < 0.5 * posterior["sd"]).all()
    assert (result.std_errors[posterior.index] / posterior["sd"]).between(0.85, 1.1).all()
