from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import semopy_dsem as dsem
from semopy_dsem.data import build_series
from semopy_dsem.options import FitOptions

START = pd.Timestamp("2024-03-04 09:00")


def on_grid(times, interval, y=None, **keys):
    frame = pd.DataFrame({"t": times, "y": np.arange(len(times)) if y is None else y} | keys)
    return build_series(frame, ["y"], FitOptions("t", interval=interval, **{role: role for role in keys}))


def after(*minutes):
    return START + pd.to_timedelta(minutes, "min")


@pytest.mark.parametrize("interval", ["90min", "1.5h", pd.Timedelta(90, "min"), np.timedelta64(90, "m")])
@pytest.mark.parametrize("written", [lambda t: t, lambda t: t.astype(str), lambda t: t.tz_localize("Asia/Tokyo")])
def test_rows_go_to_the_nearest_step(interval, written):
    series = on_grid(written(after(0, 100, 250, 360)), interval)
    assert series.frame_rows.tolist() == [0, 1, 3, 4]
    assert series.future_index(1)[0].tz_localize(None) == after(450)[0]
    assert series.warnings == (
        "To fit steps of 90 minutes, rows moved by 8 minutes on average and 20 minutes at most.",
    )


@pytest.mark.parametrize("seed", range(10))
def test_collisions_move_rows_as_little_as_possible(seed):
    random = np.random.default_rng(seed)
    times = np.sort(random.uniform(0, 5, (3, 5)))
    series = on_grid(times.ravel(), 1.0, unit=np.repeat(range(3), 5))
    placed = series.grid_index.get_level_values("t")[series.frame_rows].to_numpy().reshape(3, 5)
    steps = np.array(list(combinations(range(-3, 9), 5)))
    for own, found in zip(times, placed, strict=True):
        best = steps[((steps - (own - own[0])) ** 2).sum(axis=1).argmin()]
        np.testing.assert_allclose(found, own[0] + best, atol=1e-5)
    assert np.count_nonzero(~np.isnan(series.values)) == 15
    assert "none was dropped" in series.warnings[0]


def test_a_missed_prompt_moves_no_answer():
    series = on_grid(after(0, 80, 95, 180), "90min", y=[1, np.nan, 2, 3])
    assert series.values[:, 0].tolist() == [1, 2, 3]
    assert series.label(series.values, ["y"])["y"].isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize("day", [None, "day"])
def test_a_jittered_diary_equals_the_regular_one(day):
    random = np.random.default_rng(0)
    frame = dsem.simulate("y ~ 0.5*L1(y)", 6, units=4, days=8, seed=0).reset_index().sample(frac=0.8, random_state=0)
    frame["step"] = 16 * frame["day"] + frame["time"]
    frame["sent"] = START + pd.to_timedelta(90 * frame["step"] + random.uniform(-20, 20, len(frame)), "min")
    model, keys = dsem.Model("y ~ L1(y)"), {"unit": "unit", "day": day, "intercepts": "pooled"}
    with pytest.warns(dsem.DsemWarning, match="rows moved by"):
        result = model.fit(frame, time="sent", interval="90min", **keys)
    assert result.loglik == pytest.approx(model.fit(frame, time="step", **keys).loglik, abs=1e-8)
    assert "rows moved by" in " ".join(result.summary().split())
    with pytest.raises(dsem.DataError, match="interval="):
        model.fit(frame, time="sent", **keys)


@pytest.mark.parametrize(
    ("times", "interval", "message"),
    [
        *((after(0, 90), bad, "no length of time") for bad in (90, "90", "soon", "-1h", "0min", "1ME", [1], "NaT")),
        ([1.5, 2.7], "90min", "plain numbers"),
        ([1.5, 2.7], np.nan, "plain numbers"),
        (after(0, 10**6), "1s", "longer interval="),
        (after(*range(60)), "1h", "more rows than steps"),
    ],
)
def test_refusals(times, interval, message):
    with pytest.raises(dsem.DsemError, match=message):
        on_grid(times, interval)
