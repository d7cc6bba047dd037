"""Any model with terms, any frame and any keywords give a result or a DsemError, and leave the frame as it was."""

import datetime

import numpy as np
import pandas as pd
import pytest

import semopy_dsem as dsem
from semopy_dsem.data import prepare, series_for
from semopy_dsem.options import FitOptions

pytestmark = pytest.mark.filterwarnings("error", "ignore::semopy_dsem.DsemWarning")

TEXTS = [
    "y ~ L1(y) + x",
    "y ~ x + C(g)",
    "diff(log(y)) ~ L1(diff(log(y))) + trend()",
    "y ~ L1(y) + season() + x:C(g)",
    "diff(y, 3) ~ season(2) + x:L1(x)",
    "y ~ L1(C(g)) + log(x)",
]
ODD = [None, "", "absent", "y", 0, -1, 1.5, np.nan, np.inf, True, [], [None], ["t", "t"], ("t", "id"), {}, b"t", 10**30]
ODD += [np.array([1, 2]), pd.Series(["t"]), datetime.timedelta(0), "1e999h", object()]
KEYWORDS = {
    "time": ["t", "stamp", ["year", "month"], ["day", "t"]],
    "unit": ["id", ["g", "id"]],
    "day": ["day", ["year", "day"]],
    "group": ["g", "id", "year"],
    "interval": ["90min", "40D", 2, 0.7],
    "by_wave": ["intercepts"],
    "group_equal": ["regressions"],
    "initial": ["free", "zero", "stationary"],
    "se": ["hac", "cluster"],
    "intercepts": ["pooled"],
    "missing": ["drop"],
    "feedback": [False],
    "allow_extremes": [True],
    "progress": [False],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_frame(rng):
    units, steps = pick(rng, [(1, 1), (1, 3), (1, 30), (1, 30), (3, 6), (12, 1), (12, 4)])
    frame = pd.MultiIndex.from_product([range(units), range(steps)], names=["id", "t"]).to_frame(index=False)
    months = pd.date_range("2019-11-01", periods=steps, freq="MS")[frame["t"]]
    frame = frame.assign(stamp=months, year=months.year, month=months.month, day=frame["t"] // 3)
    frame = frame.assign(y=rng.lognormal(size=len(frame)), x=rng.lognormal(size=len(frame)))
    frame["g"] = rng.choice(["a", "b"], len(frame))
    for name in rng.choice(frame.columns, rng.integers(3)):
        column = frame[name]
        frame[name] = pick(
            rng,
            [
                column.where(rng.random(len(frame)) < 0.8),
                column.astype(object).where(frame.index > 0, pick(rng, ["", "x", -99, 0, 1e300, np.inf, True])),
                column.astype("category"),
                column.astype(str),
                column.convert_dtypes(),
                column.iloc[0],
                np.nan,
            ],
        )
    shape = rng.integers(10)
    if shape == 0:
        return frame.rename(columns={"y": "y1", "x": "y2", "month": "x_1"}).drop(columns=["t", "stamp"])
    return frame.sample(frac=0.9, random_state=rng) if shape == 1 else frame


def random_keywords(rng):
    chances = {"time": 0.8, "unit": 0.6, "day": 0.15, "group": 0.15, "interval": 0.15}
    names = [name for name in KEYWORDS if rng.random() < chances.get(name, 0.04)]
    return {name: pick(rng, ODD if rng.random() < 0.06 else KEYWORDS[name]) for name in names}


def succeeds(seed, use):
    rng = np.random.default_rng(seed)
    model, frame, keywords = dsem.Model(pick(rng, TEXTS)), random_frame(rng), random_keywords(rng)
    before = frame.copy()
    try:
        use(model, frame, keywords)
    except dsem.DsemError:
        return False
    finally:
        pd.testing.assert_frame_equal(frame, before)
    return True


def prepare_twice(model, frame, keywords):
    options = FitOptions(**keywords)
    specification, series = prepare(model.specification, frame, options)
    assert series.columns == specification.all_observed and not np.isinf(series.values).any()
    np.testing.assert_array_equal(series_for(specification, frame, options, like=series).values, series.values)
    future = series.future_values({"x": 2.0, "g": "a"}, specification.sources, 2)
    assert np.isfinite(future).all()


def fit(model, frame, keywords):
    assert np.isfinite(model.fit(frame, **keywords).loglik)


@pytest.mark.parametrize(("use", "cases"), [(prepare_twice, 120), (fit, 30)])
def test_any_frame_and_keywords(use, cases):
    assert 0.1 * cases < sum(succeeds(seed, use) for seed in range(cases)) < 0.9 * cases


@pytest.mark.parametrize("value", ODD, ids=lambda value: type(value).__name__)
def test_any_keyword_of_the_check_and_the_reader(value, tmp_path):
    (path := tmp_path / "data.csv").write_text("t,y\n1,2\n2,3\n")
    checked = "method timeout variances seed waves groups group_equal by_wave initial intercepts feedback"
    read = "keys row_order_is_time empty_rows separator decimal encoding sheet na_values names skip_lines date_format"
    for keywords, call, kind in (
        (checked, lambda **keyword: dsem.identify("y ~ L1(y)", **keyword), dsem.Report),
        (f"{read} as_numbers allow_absent", lambda **keyword: dsem.read_table(path, ["y"], **keyword), pd.DataFrame),
        ("path columns", lambda path=path, columns=("y",): dsem.read_table(path, columns), pd.DataFrame),
    ):
        for name in keywords.split():
            try:
                assert isinstance(call(**{name: value}), kind)
            except dsem.DsemError as error:
                assert len(str(error)) < 1_000
