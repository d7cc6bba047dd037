"""Each term equals the same fit on columns made with pandas, and is continued into the future."""

import pickle

import numpy as np
import pandas as pd
import pytest

import semopy_dsem as dsem
from semopy_dsem.data import prepare, series_for
from semopy_dsem.options import FitOptions

pytestmark = pytest.mark.filterwarnings("ignore::semopy_dsem.DsemWarning")

QUARTERS = pd.period_range("1990Q2", periods=60, freq="Q")


def prepared(text, frame, **options):
    specification, series = prepare(dsem.Model(text).specification, frame, FitOptions(**options))
    return specification, pickle.loads(pickle.dumps(series))


def table(text, frame, **options):
    series = prepared(text, frame, **options)[1]
    return series.label(series.values, series.columns)


def study(units, days):
    """Complete rows, with the columns that the terms stand for."""
    rng = np.random.default_rng(units + days)
    frame = pd.MultiIndex.from_product([range(units), range(days), range(60 // days)], names=["id", "day", "t"])
    frame = frame.to_frame(index=False)
    frame = frame.assign(y=np.exp(rng.normal(size=len(frame))), g=rng.choice(list("cab"), len(frame)))
    frame[["x", "z"]] = rng.normal(size=(len(frame), 2))
    frame.loc[[7, 31, 32], ["x", "y"]] = np.nan
    segments = [frame["id"], frame["day"]]
    return frame.assign(
        growth=np.log(frame.y).groupby(segments).diff(),
        dx4=frame.x.groupby(segments).diff(4),
        xz=frame.x * frame.z,
        xlz=frame.x * frame.z.groupby(segments).shift(),
        line=frame.groupby("id").cumcount() + 1,
        gb=frame.g == "b",
        gc=frame.g == "c",
        s2=frame.t % 3 == 1,
        s3=frame.t % 3 == 2,
    )


@pytest.mark.parametrize(("units", "days"), [(1, 1), (1, 4), (5, 1), (5, 4)])
@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("diff(log(y)) ~ L1(diff(log(y))) + diff(x, 4)", "growth ~ L1(growth) + dx4"),
        ("y ~ x:z + x:L1(z) + C(g)", "y ~ xz + xlz + gb + gc"),
        ("y ~ L1(y) + trend() + season(3)", "y ~ L1(y) + line + s2 + s3"),
    ],
)
def test_terms_equal_columns_made_with_pandas(terms, columns, units, days):
    frame = study(units, days).sample(frac=1, random_state=0)
    options = {"time": "t", "unit": "id" if units > 1 else None, "day": "day" if days > 1 else None}
    ours, theirs = (dsem.Model(text).fit(frame, intercepts="pooled", **options) for text in (terms, columns))
    assert ours.loglik == pytest.approx(theirs.loglik, abs=1e-6)
    np.testing.assert_allclose(np.sort(ours.params), np.sort(theirs.params), atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("lag", ["", "L1(x) + "])
def test_trends_and_seasons_in_a_panel_with_absent_rows(lag):
    frame = study(20, 1).query("t < 9").sample(frac=0.9, random_state=0)
    ours, theirs = (
        dsem.Model(f"x ~ {lag}{terms}").fit(frame, "t", "id") for terms in ("trend() + season(3)", "line + s2 + s3")
    )
    assert (ours.loglik, ours.nobs) == pytest.approx((theirs.loglik, theirs.nobs), abs=1e-6)


def test_a_difference_never_crosses_an_absent_row():
    frame = pd.DataFrame({"t": [1, 2, 4, 5], "y": [1.0, 3, 6, 10]})
    found = table("diff(y) ~ trend()", frame, time="t")
    np.testing.assert_array_equal(found, [[np.nan, 1], [2, 2], [np.nan, 4], [4, 5]])


def test_a_trend_is_calendar_time_unless_rows_are_only_numbered():
    frame = pd.DataFrame({"id": list("aabb"), "year": [2000, 2001, 2002, 2003], "y": [1.0, 2, 4, 3]})
    assert table("y ~ trend()", frame, unit="id", time="year")["trend()"].tolist() == [1, 2, 3, 4]
    assert table("y ~ trend()", frame[["id", "y"]], unit="id")["trend()"].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("times", "seasons"),
    [
        (QUARTERS, QUARTERS.quarter),
        (QUARTERS.astype(str), QUARTERS.quarter),
        (QUARTERS.to_timestamp(how="end").normalize(), QUARTERS.quarter),
        (QUARTERS.year + (QUARTERS.quarter - 1) / 4, QUARTERS.quarter),
        (QUARTERS.year * 10 + QUARTERS.quarter, QUARTERS.quarter),
        *((times, times.month) for times in [pd.date_range("2000-05-31", periods=60, freq="ME")]),
        *((times, times.day_of_week + 1) for times in (pd.date_range("2020", periods=60, freq=f) for f in "DB")),
        *((times, times.hour) for times in [pd.date_range("2020", periods=60, freq="6h")]),
    ],
)
def test_seasons_come_from_the_calendar(times, seasons):
    frame = pd.DataFrame({"t": times, "y": np.arange(60.0)})
    specification, series = prepared("y ~ season()", frame[:-5], time="t")
    expected = pd.get_dummies(seasons, drop_first=True)
    names = [f"season()[{season}]" for season in expected]
    assert list(specification.sources) == names
    np.testing.assert_array_equal(series.values[:, 1:], expected[:-5])
    np.testing.assert_array_equal(series.future_values(None, names, 5), expected[-5:])


def test_categories_keep_their_declared_order():
    frame = pd.DataFrame({"g": pd.Categorical(["low", "high", None, "mid"], ["low", "mid", "none", "high"]), "y": 1.0})
    found = table("y ~ C(g)", frame)
    assert list(found) == ["y", "C(g)[mid]", "C(g)[high]"]
    np.testing.assert_array_equal(found["C(g)[high]"], [0, 1, np.nan, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(x) ~ y", r"log\(x\) needs positive values, but x is -1 in row 2"),
        ("y ~ season()", r"season\(4\)"),
        ("y ~ C(absent)", "no column 'absent'"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(dsem.DataError, match=message):
        prepared(text, pd.DataFrame({"x": [1.0, 2, -1, 3], "y": 1.0}))


def test_future_terms_come_from_raw_columns():
    frame, text = study(2, 1).dropna(subset="x"), "z ~ diff(x, 4) + x:C(g) + trend() + diff(log(y))"
    past, future = frame[frame.t < 54], frame[frame.t >= 54]
    series = prepared(text, past, unit="id", time="t")[1]
    names = list(series.columns[1:])
    assert series.raw_sources(names) == ["x", "y", "g"]
    expected = table(text, frame, unit="id", time="t").loc[future.index, names]
    np.testing.assert_allclose(series.future_values(future[::-1], names, 6), expected, equal_nan=False)
    with pytest.raises(dsem.DataError, match="category 'd'"):
        series.future_values(future.assign(g="d"), names, 6)


@pytest.mark.parametrize("term", ["log(y)", "diff(y)", "diff(log(y))", "diff(diff(log(y), 4))"])
def test_paths_return_to_the_columns_own_units(term):
    frame = study(2, 1)
    future = frame[frame.t >= 54]
    paths = table(f"{term} ~ z", frame, unit="id", time="t").loc[future.index, term].to_numpy().reshape(2, 6).T
    series = prepared(f"{term} ~ z", frame[frame.t < 54], unit="id", time="t")[1]
    assert (series.own_column(term), series.own_column("z")) == ("y", None)
    np.testing.assert_allclose(series.in_own_units(term, paths[None])[0].T.ravel(), future.y, equal_nan=False)


@pytest.mark.parametrize("times", [QUARTERS, QUARTERS.to_timestamp(), 1990.25 + np.arange(60) / 4, np.arange(60)])
@pytest.mark.parametrize("first", [45, 59])
def test_new_data_keep_the_trend_seasons_and_categories(times, first):
    frame, text = study(1, 1).assign(t=times), "z ~ trend() + season(4) + C(g)"
    specification, series = prepared(text, frame[:40], time="t")
    new = series_for(specification, frame[first:], FitOptions("t"), like=series)
    np.testing.assert_allclose(new.values, table(text, frame, time="t")[first:], atol=1e-9, equal_nan=False)


def test_new_data_must_have_the_same_step():
    frame = study(1, 1)
    specification, series = prepared("z ~ L1(z)", frame, time="t")
    with pytest.raises(dsem.DataError, match="One step is 2"):
        series_for(specification, frame[::2], FitOptions("t"), like=series)
