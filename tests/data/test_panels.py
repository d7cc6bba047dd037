import pickle

import numpy as np
import pandas as pd
import pytest
from shared_cases import SHARED, needs_shared

from semopy_dsem.data import build_series
from semopy_dsem.errors import DataError, OptionError

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


@pytest.fixture
def panel():
    return pd.DataFrame({"id": list("bbbaa"), "year": [2001, 2002, 2004, 1999, 2000], "y": [3.0, 4, 5, 1, 2]})


@pytest.fixture
def diary():
    return pd.DataFrame(
        {"id": list("aaaabb"), "day": [1, 1, 2, 2, 1, 1], "beep": [1, 2, 1, 3, 2, 3], "y": [1.0, 2, 3, 4, 5, 6]}
    )


@pytest.mark.parametrize(
    ("index", "keywords"),
    [
        (None, {"unit": "id", "time": "year"}),
        (["id", "year"], {}),
        (["year", "id"], {"unit": "id"}),
        (["year", "id"], {"time": "year"}),
        (["id"], {"unit": "id", "time": "year"}),
        (["year"], {"unit": "id"}),
    ],
)
def test_ways_to_name_the_keys(panel, index, keywords):
    frame = panel.sample(frac=1, random_state=0)
    frame = frame.set_index(index) if index else frame
    series = build_series(frame, ["y"], **keywords)
    np.testing.assert_array_equal(series.values[:, 0], [1, 2, 3, 4, NAN, 5])
    assert series.segment_bounds.tolist() == [0, 2, 6]
    assert list(series.units) == ["a", "b"]
    assert list(series.grid_index)[3:5] == [("b", 2002), ("b", 2003)]
    assert list(series.future_index(2)) == [("a", 2001), ("a", 2002), ("b", 2005), ("b", 2006)]
    assert series.future_index(1).names == ["id", "year"]
    assert series.describe_row(4) == "unit 'b', time 2003"
    pd.testing.assert_frame_equal(series.label(series.values, ["y"]), frame[["y"]])


def test_days(diary):
    for series in (
        build_series(diary[::-1], ["y"], unit="id", day="day", time="beep"),
        build_series(diary.set_index(["id", "day", "beep"]), ["y"]),
    ):
        np.testing.assert_array_equal(series.values[:, 0], [1, 2, 3, NAN, 4, 5, 6])
        assert series.segment_bounds.tolist() == [0, 2, 5, 7]
        assert series.segment_unit.tolist() == [0, 0, 1]
        assert series.describe_row(3) == "unit 'a', day 2, time 2"
        assert list(series.future_index(1)) == [("a", 2, 4), ("b", 1, 4)]


def test_days_with_timestamps_have_their_own_start():
    times = pd.to_datetime(["2020-01-01 09:00", "2020-01-01 12:00", "2020-01-02 08:15", "2020-01-02 11:15"])
    series = build_series(pd.DataFrame({"d": times.date, "y": 1.0}, index=times), ["y"], day="d")
    assert (series.step, series.segment_bounds.tolist(), series.units) == ("3 hours", [0, 2, 4], None)


def test_units_may_be_out_of_phase():
    series = build_series(
        pd.DataFrame({"u": [1, 1, 2, 2], "y": 1.0}, index=pd.Index([1990, 1995, 1992, 1997], name="t")), ["y"], unit="u"
    )
    assert list(series.future_index(1)) == [(1, 2000), (2, 2002)]


@pytest.mark.parametrize("ordered", [True, False])
def test_split_units_equals_building_each(diary, ordered):
    frame = diary.sample(frac=1, random_state=3)
    keys = {"day": "day", "time": "beep", "ordered": ordered}
    parts = dict(build_series(frame, ["y"], unit="id", **keys).split_units())
    assert list(parts) == ["a", "b"]
    for label, part in parts.items():
        part, alone = pickle.loads(pickle.dumps(part)), build_series(frame[frame["id"] == label], ["y"], **keys)
        assert not part.values.flags.writeable
        for field in ("values", "segment_bounds", "segment_unit", "frame_rows", "frame_index", "grid_index"):
            np.testing.assert_array_equal(getattr(part, field), getattr(alone, field))
        assert part.future_index(2).equals(alone.future_index(2))


def test_row_order_is_time_within_blocks():
    frame = pd.DataFrame({"id": list("bbbaa"), "y": [1.0, 2, 3, 4, 5]})
    np.testing.assert_array_equal(build_series(frame.drop(1), ["y"], unit="id").values[:, 0], [4, 5, 1, NAN, 3])
    restarting = frame.set_axis([0, 1, 2, 0, 1]).sort_index()
    assert build_series(restarting, ["y"], unit="id").values[:, 0].tolist() == [4, 5, 1, 2, 3]


def test_row_order_is_not_trusted_otherwise(panel):
    with pytest.raises(DataError, match="interleaved"):
        build_series(pd.DataFrame({"id": list("abab"), "y": 1.0}), ["y"], unit="id")
    with pytest.raises(DataError, match="time='year'"):
        build_series(panel, ["y"], unit="id")
    with pytest.raises(DataError, match="time="):
        build_series(panel.set_index("id"), ["y"], unit="id")


def test_a_time_level_is_not_taken_for_the_unit(panel):
    with pytest.raises(DataError, match="looks like a time"):
        build_series(panel.set_index(["year", "id"]), ["y"])


def test_unordered_rows_take_any_index():
    frame = pd.DataFrame({"id": [2, 1, 2], "y": [1.0, 2, 3]}, index=["x", "x", None])
    assert build_series(frame, ["y"], ordered=False).values[:, 0].tolist() == [1, 2, 3]
    series = build_series(frame, ["y"], unit="id", ordered=False)
    assert (series.values[:, 0].tolist(), series.step) == ([2, 1, 3], None)
    assert series.describe_row(1) == "unit 2, row 'x'"
    assert list(series.future_index(1)) == [(1, 1), (2, 1)]


def test_unordered_rows_continue_regular_times():
    quarters = pd.period_range("2000Q1", periods=5, freq="Q")
    series = build_series(pd.DataFrame({"y": 1.0}, index=quarters[3::-1]), ["y"], ordered=False)
    assert series.future_index(1)[0] == quarters[4]


def test_wholly_empty_rows_need_no_keys(panel):
    frame = panel.reindex([0, 1, 9, 2, 3, 4])
    series = build_series(frame, ["y"], unit="id", time="year")
    assert series.frame_rows.tolist() == [2, 3, -1, 5, 0, 1]
    pd.testing.assert_frame_equal(series.label(series.values, ["y"]), frame[["y"]])


@pytest.mark.parametrize(
    ("ids", "message"),
    [(["b", None, "b", "a", "a"], "unit .* missing .* row 1"), (["b", "b ", "b", "a", "a"], "spacing")],
)
def test_bad_units(panel, ids, message):
    with pytest.raises(DataError, match=message):
        build_series(panel.assign(id=ids), ["y"], unit="id", time="year")


def test_bad_key_names(panel):
    with pytest.raises(DataError, match="Did you mean 'year'"):
        build_series(panel, ["y"], time="Yaer")
    with pytest.raises(OptionError, match="both name"):
        build_series(panel, ["y"], time="id", unit="id")
    with pytest.raises(OptionError, match="name of one column"):
        build_series(panel, ["y"], time=panel["year"])


def test_one_mistyped_year_among_many_units():
    frame = pd.DataFrame({"id": np.repeat(range(500), 4), "year": np.tile(range(2001, 2005), 500), "y": 1.0})
    frame.loc[41, "year"] = 2092
    with pytest.raises(DataError, match=r"2092 \(row 41 of unit 10\)"):
        build_series(frame, ["y"], unit="id", time="year")


def test_a_late_answer_within_the_study_is_no_outlier():
    frame = pd.DataFrame({"id": [1] * 100 + [2] * 3, "prompt": [*range(100), 0, 1, 95], "y": 1.0})
    assert build_series(frame, ["y"], unit="id", time="prompt").absent_rows == 93


@needs_shared
def test_published_diary_has_33_repeats():
    with pytest.raises(DataError, match=r"repeated, in 33 extra rows"):
        build_series(pd.read_csv(SHARED / "data" / "mood_raw.csv"), ["Q1"], unit="id", day="day", time="beep")


QUARTERLY = pd.DataFrame({"quarter": ["2000Q1", "2000Q2"], "y": 1.0})


@pytest.mark.parametrize(
    "future",
    [
        {"x": [7, 8]},
        pd.Series([7, 8], name="x"),
        pd.DataFrame({"quarter": ["2000Q4", "2000Q2", "2000Q3"], "x": [8, NAN, 7]}),
        pd.DataFrame({"x": [7, 8, 9]}, index=pd.period_range("2000Q3", periods=3, freq="Q")),
        pd.DataFrame({"x": [7, 8]}, index=pd.date_range("2000-07-01", periods=2, freq="QS")),
    ],
)
def test_future_values(future):
    assert build_series(QUARTERLY, ["y"], time="quarter").future_values(future, ["x"], 2).tolist() == [[7], [8]]


@pytest.mark.parametrize(
    ("future", "message"),
    [
        ({"x": [7]}, "no row for 2000Q4"),
        ({"x": [7, 8, 9]}, "Give exactly 2"),
        ({"x": [7, NAN]}, "'x' at 2000Q4"),
        ({"xx": [7, 8]}, "Did you mean 'xx'"),
        ({"quarter": ["2001Q1", "2001Q2"], "x": [7, 8]}, "no row for 2000Q3 and 2000Q4"),
        ({"quarter": ["2000Q3", "2000Q3"], "x": [7, 8]}, "repeat"),
        ([7, 8], "DataFrame"),
    ],
)
def test_bad_future_values(future, message):
    with pytest.raises(DataError, match=message):
        build_series(QUARTERLY, ["y"], time="quarter").future_values(future, ["x"], 2)


def test_future_values_by_row_number():
    series = build_series(pd.DataFrame({"y": [1.0, 2, 3]}), ["y"])
    for future in ({"x": [7, 8]}, pd.DataFrame({"x": [0, 0, 0, 7, 8]}), pd.DataFrame({"x": [8, 7]}, index=[4, 3])):
        assert series.future_values(future, ["x"], 2).tolist() == [[7], [8]]


def test_future_values_of_a_panel(panel):
    series = build_series(panel, ["y"], unit="id", time="year")

    def aligned(future):
        return series.future_values(future, ["x"], 2)[:, 0].tolist()

    labelled = pd.DataFrame({"x": [1, 2, 3, 4]}, index=series.future_index(2))[::-1]
    assert aligned(labelled) == aligned(labelled.reset_index()) == [1, 2, 3, 4]
    assert aligned({"id": list("baba"), "x": [3, 1, 4, 2]}) == [1, 2, 3, 4]
    assert aligned({"x": [1, 2]}) == [1, 2, 1, 2]
    assert aligned({"x": 5}) == [5, 5, 5, 5]
    assert aligned({"year": range(2000, 2010), "x": range(10)}) == [1, 2, 5, 6]
