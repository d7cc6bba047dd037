"""Wide panels, groups, and keys of several columns."""

import numpy as np
import pandas as pd
import pytest

import semopy_dsem as dsem
from semopy_dsem.data import build_series, prepare
from semopy_dsem.options import FitOptions

NAN = np.nan
MONTHS = pd.period_range("1998-11", periods=40, freq="M")
QUARTERS = pd.period_range("1998Q3", periods=40, freq="Q")
HOURS = pd.date_range("2020-12-30", periods=40, freq="6h")
DAYS = pd.date_range("2020-12-10", periods=40)
WEEKS = pd.period_range("2020-10-05", periods=40, freq="W")


def prepared(text, frame, **options):
    return prepare(dsem.Model(text).specification, frame, FitOptions(**options))


@pytest.mark.parametrize("form", ["{}{}", "{}_{}", "{}.{}", "{}_T{}", "{}w{}", "{} wave {}", "T{1}_{0}", "{}_200{}"])
@pytest.mark.parametrize("suffix", [None, ".csv", ".xlsx", ".parquet"])
def test_wide_frames_and_files(form, suffix, tmp_path):
    cells = {("y", 1): [1, 4], ("y", 3): [3, 6], ("y", 2): [2, NAN], ("x", 1): [7, 9], ("x", 2): [8, 10]}
    frame = pd.DataFrame({"id": list("pq"), "age": [30, 40]} | {form.format(*k): v for k, v in cells.items()})
    if suffix:
        getattr(frame, {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[suffix])(
            tmp_path / f"a{suffix}"
        )
        frame = dsem.read_table(tmp_path / f"a{suffix}", ["y", "x", "age"], keys=["id"], row_order_is_time=True)
    for keys in ({}, {"unit": "id"}, {"unit": "id", "time": "occasion"}):
        series = prepared("y ~ L1(y) + x + age", frame, **keys)[1]
        expected = [[1, 2, 3, 4, NAN, 6], [7, 8, NAN, 9, 10, NAN], [30, 30, 30, 40, 40, 40]]
        np.testing.assert_array_equal(series.values.T, expected)
        assert list(series.units) == (["p", "q"] if keys else [0, 1])


def test_a_wide_fit_equals_the_long_one():
    long = dsem.simulate("x ~ 0.4*L1(x); y ~ 0.3*L1(y) + 0.2*L1(x)", 4, units=150, between=1, seed=0)
    wide = long.unstack()
    model = dsem.Model("x, y ~ L1(x + y); x ~~ y")
    assert model.fit(wide, initial="free").loglik == pytest.approx(model.fit(long, initial="free").loglik, abs=1e-7)


@pytest.mark.parametrize(
    ("text", "columns", "keys", "message"),
    [
        ("x ~ L1(x + x1)", ["x2", "x11", "x12"], {}, "wave of 'x' or of 'x1'"),
        ("y ~ L1(y)", ["y1", "y_1", "y2"], {}, "both be wave 1"),
        ("y ~ L1(y)", ["id", "y1", "y2"], {"unit": "id"}, "one row for each unit"),
        ("y ~ L1(y)", ["t", "y1", "y2"], {"time": "t"}, "no column 'y'"),
        ("y ~ x", ["y", "x1", "x2"], {}, "no column 'x'"),
    ],
)
def test_what_is_not_plainly_wide(text, columns, keys, message):
    with pytest.raises(dsem.DataError, match=message):
        prepared(text, pd.DataFrame(1.0, range(3), columns), **keys)


def test_wide_categories_stay_categories():
    frame = pd.DataFrame({"y1": pd.Categorical([1, 2]), "y2": pd.Categorical([2, 3])})
    with pytest.raises(dsem.DataError, match="categories"):
        prepared("y ~ L1(y)", frame)


def test_groups_of_units_of_rows_and_of_times():
    frame = pd.DataFrame({"id": [2, 2, 1, 1], "t": [1, 2, 4, 5], "g": [2.0, 2, 1, 1], "y": 1.0})
    for text, keys, expected in (
        ("y ~ L1(y)", {"unit": "id", "time": "t"}, [1, 1, 0, 0]),
        ("y ~ 1", {}, [0, 0, 1, 1]),
        ("y ~ L1(y)", {"time": "t"}, [0, 0, 0, 1, 1]),
    ):
        specification, series = prepared(text, frame, group="g", **keys)
        assert specification.groups == series.groups == ("2", "1")
        assert series.row_group.tolist() == expected
    with pytest.raises(dsem.DataError, match=r"group \('g'\) is missing .* row 1"):
        prepared("y ~ 1", frame.assign(g=["a", None, "b", "b"]), group="g")


def test_groups_of_a_cross_section_equal_separate_fits():
    frame = dsem.simulate("y ~ c(0.2, 0.7)*x", 200, groups=["f", "m"], seed=0).sample(frac=1, random_state=0)
    model = dsem.Model("y ~ x")
    joint = model.fit(frame, group="group")
    for label, rows in frame.groupby("group"):
        assert joint.params[f"y ~ x [group {label}]"] == pytest.approx(model.fit(rows).params["y ~ x"], abs=1e-5)


@pytest.mark.parametrize(
    ("columns", "meant"),
    [
        ({"year": MONTHS.year, "month": MONTHS.month}, MONTHS),
        ({"b": MONTHS.month + 0.0, "a": MONTHS.year + 0.0}, MONTHS),
        ({"a": MONTHS.year, "b": MONTHS.strftime("%b")}, MONTHS),
        ({"a": MONTHS.year, "b": MONTHS.strftime("M%m")}, MONTHS),
        ({"a": MONTHS.year.astype(str), "b": MONTHS.strftime("%m")}, MONTHS),
        ({"a": pd.Categorical(QUARTERS.year), "b": QUARTERS.quarter}, QUARTERS),
        ({"a": QUARTERS.year, "b": QUARTERS.strftime("Q%q")}, QUARTERS),
        ({"a": DAYS.year, "b": DAYS.month, "c": DAYS.day}, DAYS),
        ({"a": DAYS.day, "b": DAYS.month, "c": DAYS.year}, DAYS),
        ({"a": DAYS.year, "b": DAYS.day_of_year}, DAYS),
        ({"a": WEEKS.start_time.isocalendar().year.to_numpy(), "b": WEEKS.week}, WEEKS),
        ({"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour}, HOURS),
        ({"a": HOURS.date, "b": HOURS.strftime("%H:%M")}, HOURS),
        ({"block": np.arange(40) // 4, "trial": np.arange(40) % 4}, range(1, 41)),
    ],
)
def test_a_time_in_several_columns(columns, meant):
    frame = pd.DataFrame(columns).assign(y=np.arange(40.0))
    series = build_series(frame[:37].drop([5, 6]).sample(frac=1, random_state=0), ["y"], time=list(columns))
    np.testing.assert_array_equal(series.values[:, 0], [*range(5), NAN, NAN, *range(7, 37)])
    assert [*series.grid_index, *series.future_index(3)] == list(meant)


def test_future_values_by_year_and_month():
    frame = pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "y": np.arange(40.0)})
    series = build_series(frame[:36], ["y"], time=["year", "month"])
    assert series.future_values(frame[:35:-1], ["y"], 2)[:, 0].tolist() == [36, 37]


def test_days_and_units_in_several_columns():
    keys = pd.MultiIndex.from_product([list("pq"), [1, 2], [1, 2], [1, 2], [1, 2, 3]])
    frame = keys.to_frame(index=False, name=["site", "id", "period", "day", "beep"]).assign(y=np.arange(48.0))
    series = build_series(frame[::-1], ["y"], unit=["site", "id"], day=["period", "day"], time="beep")
    assert series.values[:, 0].tolist() == list(range(48))
    assert series.segment_bounds.tolist() == list(range(0, 49, 3))
    assert series.future_index(1)[0] == (("p", 1), (2, 2), 4)
