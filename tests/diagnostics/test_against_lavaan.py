"""Groups, two levels and long panels against lavaan's fits of the same models, the panels written out wide."""

import re

import numpy as np
import pytest
from lavaan_cases import estimates, fitted, lavaan_cases, measures, row_name

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning", "error::RuntimeWarning")
CASES = [(topic, name) for topic in ("static", "levels", "waves") for name in lavaan_cases(topic)]

# lavaan counts no means without a mean structure, and no moments of a cause that varies at both levels.
OTHER_COUNT = {"factors", "paths", "regression", "mediation", "outcome"}


@pytest.mark.parametrize(("topic", "name"), CASES)
def test_fit_statistics(topic, name):
    found, expected = fitted(topic, name).fit_statistics().to_series(), measures(lavaan_cases(topic)[name])
    skipped = {"parameters", "aic", "bic"} if name in OTHER_COUNT else set()
    if not expected["df"]:
        skipped |= {"tli", "rmsea", "rmsea_lower", "rmsea_upper"}
    if (topic, name) == ("levels", "gaps"):  # lavaan counts rows without any outcome
        skipped |= {"bic", "rmsea_upper"}
    for figure in expected.keys() - skipped:
        is_index = figure.startswith(("cfi", "tli", "rmsea", "srmr"))
        assert found[figure] == pytest.approx(expected[figure], abs=2e-4 if is_index else 0.01), figure


@pytest.mark.parametrize(("topic", "name"), CASES)
def test_estimates_and_observed_standard_errors(topic, name):
    result, (expected, _) = fitted(topic, name), estimates(topic, name)
    if topic == "waves":  # lavaan's intercepts are the waves' means, and ours those of their equations
        expected = expected[~expected.index.str.contains(" ~ 1")]
    names = [row if row in result.params else re.sub(r" \[wave \d\]", "", row) for row in expected.index]
    assert len(names) > 5
    assert (np.abs(result.params[names].to_numpy() - expected.estimate) < 0.01 * expected.std_err).all()
    np.testing.assert_allclose(result.std_errors[names], expected.std_err, rtol=0.02)


@pytest.mark.parametrize(("topic", "name"), [case for case in CASES if case[0] != "waves"])
def test_r_squared_is_within_each_level_and_group(topic, name):
    assert fitted(topic, name).r_squared().to_dict() == pytest.approx(estimates(topic, name)[1].to_dict(), abs=1e-3)


def test_r_squared_of_each_wave_is_that_of_the_within_part():
    rows = lavaan_cases("waves")["free_paths"]["rows"]
    expected = {f"{row[0][1]} [wave {row[0][2]}]": row[5] for row in rows if row[1] == "r2" and row[0][0] == "w"}
    assert fitted("waves", "free_paths").r_squared().to_dict() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("topic", "names"),
    [
        ("static", ["scalar", "metric", "configural"]),
        ("static", ["paths", "unmoderated", "moderated"]),
        ("levels", ["equal_loadings", "factors"]),
        ("waves", ["equal_paths_and_variances", "equal_paths", "free_paths", "two_groups"]),
        ("waves", ["no_random_intercepts", "free_paths"]),
    ],
)
def test_each_model_is_tested_against_the_one_before(topic, names):
    table = dsem.compare({name: fitted(topic, name) for name in names})
    theirs = [measures(lavaan_cases(topic)[name]) for name in names]
    assert list(table.against[1:]) == names[:-1]
    assert not table.refitted.any()
    np.testing.assert_allclose(table.chi2[1:], 2 * np.diff([one["loglik"] for one in theirs]), atol=0.01)
    counts = [one["parameters"] + 3 * (name == "paths") for name, one in zip(names, theirs, strict=True)]
    assert list(table.df[1:]) == list(np.diff(counts))
    assert table.note.str.contains("boundary").any() == ("no_random_intercepts" in names)


def test_modification_indices_of_each_group():
    table, expected = fitted("static", "configural").modification_indices(4), lavaan_cases("static")["configural"]
    names = [(row_name(*row[:3]), ["Pasteur", "Grant-White"][row[3] - 1]) for row in expected["indices"]]
    assert list(zip(table.lval + " " + table.op + " " + table.rval, table.group, strict=True)) == names
    np.testing.assert_allclose(table[["mi", "epc"]], [row[4:] for row in expected["indices"]], atol=2e-3)
