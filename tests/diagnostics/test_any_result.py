"""Every default call gives a number, or NaN with a reason, whatever was fitted."""

import math
import random

import pytest
from judging_data import factor_series, panel, series, with_holes

import semopy_dsem as dsem

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning", "error::RuntimeWarning")

MODELS = [
    "a ~~ a",
    "a ~~ b",
    "a ~ 0*1",
    "a ~ 0.5*L1(a) + 0*1\na ~~ 1*a",
    "a ~ x\nb ~ a\nx ~~ x",
    "a ~ L1(x)",
    "a ~ L1(a) + x + L2(x)\nb ~ a + L1(b)",
    "a ~ b + L1(a)\nb ~ a + L1(b)\na ~~ b",
    "a ~ b\nb ~ a\nc ~ L1(c)",
    "a ~ L1(a) + x\nc ~ a + b\nb ~~ c",
    "a ~ p*L1(a) + q*L1(b)\nb ~ L1(b)\np + q == 0.6\nq > 0.3",
    "a ~ L1(a)\nb ~ L1(s)\ns ~ 1*a + 1*b + 0*1\ns ~~ 0*s",
    "a ~ 1*L1(a)\nb ~ a + L1(b)",
    "f =~ a + b + c\nf ~ x",
    "f =~ a + b + c\nf ~ L1(f) + x",
    "f =~ NA*a + b + c\nf ~ L1(f)",
    "f =~ a + b + c\nf ~ 1*L1(f)",
    "f =~ a + b + c\na ~ L1(a)",
    "e =~ a\ne ~ L1(e)\na ~~ 0*a\na ~ x",
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("text", MODELS)
def test_default_calls(text, seed):
    rng = random.Random(f"{text}{seed}")
    options = {
        "allow_unidentified": True,
        "missing": rng.choice(["ml", "drop"]),
        "se": rng.choice(["observed", "robust"]),
    }
    if rng.random() < 0.5:
        frame = panel(50, 7, seed)
        options |= {"unit": "id", "time": "t", "intercepts": rng.choice(["random", "pooled"])}
    else:
        frame = factor_series(120, seed).assign(x=series(120, seed).x)
    options["initial"] = rng.choice([None, None, "conditional", "stationary", "zero"]) if "L" in text else None
    frame = with_holes(frame.assign(s=frame.a + frame.b), rng.choice(["", "", "ab", "abcx"]), 0.08, seed)
    result = dsem.Model(text).fit(frame, **options)

    statistics = result.fit_statistics()
    assert statistics.chi2 >= 0, (options, statistics.notes)
    assert statistics.baseline_chi2 >= 0
    assert statistics.srmr >= 0
    assert str(result.summary())
    for test in (result.test_whiteness(), result.test_normality(), result.wald_test()):
        assert 0 <= test.pvalue <= 1 or (math.isnan(test.statistic) and test.note)
    granger = result.granger_table()
    assert (granger.pvalue.notna() | (granger.note != "")).all()
    shares = result.r_squared()
    assert (shares <= 1).all() or ((result.params.isna().any() or "1*L1" in text) and (shares.dropna() <= 1).all())
    assert (result.modification_indices(3).mi >= 0).all()
    assert dsem.compare(result, result).aic.tolist() == [result.aic] * 2
