import numpy as np
import pandas as pd
import pytest

import semopy_dsem as dsem
from semopy_dsem.data import build_series

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "rating": RANDOM.integers(1, 6, 200),
    "dummy": RANDOM.integers(0, 2, 200),
    "slider": RANDOM.integers(0, 101, 200),
    "normal": RANDOM.normal(size=200),
    "income": RANDOM.lognormal(10, 1, 200).round(),
    "ppm": RANDOM.uniform(313, 400, 200).round(2),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("name", "codes"),
    [
        *(("rating", codes) for codes in ([-99], [99], [-9], [9, 9, 9], [97, 98, 99], [-999, 999], [-8, -9], [88])),
        *(("normal", codes) for codes in ([-99], [999.99], [-99.9], [1e20], [-32768], [-100, -100, -100])),
        *(("slider", codes) for codes in ([-99], [999], [-999], [888, 888, 888])),
        *(("income", codes) for codes in ([-99], [9999999], [-9, -9, -9])),
        ("dummy", [9, 9, 9]),
        ("dummy", [-99]),
        ("ppm", [-99.99]),
    ],
)
def test_codes_are_refused(name, codes, dtype):
    frame = pd.DataFrame({"y": np.insert(COLUMNS[name].astype(float), 5, codes)}, dtype=dtype)
    with pytest.raises(dsem.DataError, match=r"first in row 5.*allow_extremes"):
        build_series(frame, ["y"])


def test_ordinary_columns_are_not():
    random, size = np.random.default_rng(1), (100, 300)
    tables = [
        random.standard_cauchy(size),
        random.lognormal(0, 2, size),
        random.poisson(2, size),
        random.poisson(80, size),
        random.negative_binomial(0.5, 0.05, size),
        random.integers(0, 11, size),
        random.integers(-3, 4, size),
        random.normal(70, 20, size).round().clip(18, 99),
        random.normal(0, 40, size).round(),
        random.choice([1, 2, 7], size, p=[0.7, 0.25, 0.05]),
        random.choice([0, 1, 3, 100], size),
        random.choice([0, 1, 4, 9], size),
        random.choice([0, 1, 7, 365], size),
        100 * random.integers(0, 2, size),
        random.integers(0, 2, size) * random.normal(2000, 10, size).round(),
    ]
    for table in tables:
        frame = pd.DataFrame(table).add_prefix("y")
        np.testing.assert_array_equal(build_series(frame, list(frame)).values, table)


def test_insisting():
    frame = pd.DataFrame({"y": [*COLUMNS["rating"], 99]})
    assert dsem.Model("y ~ 1").fit(frame, allow_extremes=True).params["y ~ 1"] == pytest.approx(frame.y.mean())


def test_categories_are_no_slope_unless_they_are_ordered_or_two():
    codes = pd.Series([1, 2, 3, 1])
    with pytest.raises(dsem.DataError, match=r"C\(q\)"):
        build_series(codes.astype("category").to_frame("q"), ["q"])
    for column in (codes.astype("category").cat.as_ordered(), codes.clip(1, 2).astype("category")):
        assert build_series(column.to_frame("q"), ["q"]).values[:, 0].tolist() == column.tolist()
